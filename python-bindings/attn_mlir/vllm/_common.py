"""What vLLM's settings mean to both back ends."""

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.platforms import current_platform

DTYPES = [torch.float16, torch.bfloat16, torch.float32]
PLAIN_CACHES = ["auto", "float16", "bfloat16"]
E4M3_CACHES = ["fp8", "fp8_e4m3"]


def eight_bit_type(kv_cache_dtype: str) -> Any:
    """What the bytes of a quantised cache hold, or None for a plain one."""
    if kv_cache_dtype in PLAIN_CACHES:
        return None
    if kv_cache_dtype in E4M3_CACHES:
        return current_platform.fp8_dtype()
    if kv_cache_dtype == "fp8_e5m2":
        return torch.float8_e5m2
    raise NotImplementedError(f"attn_mlir has no cache of type '{kv_cache_dtype}'")


def packed(scale: float) -> dict[str, Any]:
    """The clauses of every call. A request's queries are the last of its tokens."""
    splits = 1 if envs.VLLM_BATCH_INVARIANT else None
    return {"layout": "thd", "align": "bottom_right", "scale": scale, "split_kv": splits}


def window(size: int | None, is_causal: bool) -> dict[str, Any]:
    """vLLM's window counts the token itself, and reaches both ways unless it is causal."""
    reach = None if size is None else size - 1
    return {"causal": is_causal, "window_left": reach, "window_right": None if is_causal else reach}


def refuse(**arguments: Any) -> None:
    """Each of these must be None."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"attn_mlir's back end for vLLM does not take '{name}'")


def first_rows(tensor: Tensor, count: int) -> Tensor:
    """A graph pads the tokens, and not always their slots."""
    return tensor if len(tensor) == count else tensor[:count]

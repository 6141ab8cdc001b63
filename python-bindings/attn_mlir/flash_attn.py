"""FlashAttention 2's functions, so that changing one import replaces it.

Results are always deterministic, so either value of `deterministic` is honoured.
"""

from typing import Any

import torch
from torch import Tensor

from ._append_operator import append_op
from ._arguments import attention_on_operator
from ._dropout import draw_seed
from ._kv_cache import check_room, rotate, slots_of
from ._problem import bound_on_queries
from ._replay import replayed

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]

Window = tuple[int, int]
_NO_WINDOW = (-1, -1)


def _alibi(s: Any, b: Any, h: Any, i: Any, j: Any, p: Any, slopes: Any) -> Any:
    return s - slopes[b, h] * abs(p - j)


def _scoring(
    sizes: tuple[int, int],
    scale: float | None,
    causal: bool,
    window: Window,
    softcap: float,
    slopes: Tensor | None,
) -> dict[str, Any]:
    """The clauses that all the functions have. `sizes` are batch_size and n_head."""
    left, right = (None if side < 0 else side for side in window)
    clauses = {"scale": scale, "softcap": softcap if softcap > 0 else None, "align": "bottom_right"}
    clauses |= {"causal": bool(causal), "window_left": left, "window_right": right}
    if slopes is None:
        return clauses
    if slopes.shape not in (sizes, sizes[1:]):
        raise ValueError(
            f"alibi_slopes must have shape {list(sizes[1:])} or {list(sizes)}, "
            f"not {list(slopes.shape)}"
        )
    return {**clauses, "score": _alibi, "score_tables": [slopes.detach().expand(sizes)]}


def _check_rank(rank: int, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.dim() != rank:
            raise ValueError(f"{name} must have {rank} dimensions, not {tensor.dim()}")


def _unpack(name: str, packed: Tensor, count: int) -> tuple[Tensor, ...]:
    if packed.dim() < 3 or packed.size(-3) != count:
        raise ValueError(f"{name} must end in [{count}, heads, d], not {list(packed.shape)}")
    return tuple(packed.unbind(-3))


def _attend(
    q: Tensor, k: Tensor, v: Tensor, dropout: float, wants_more: bool, clauses: dict[str, Any]
) -> Any:
    if wants_more and dropout:
        raise NotImplementedError(
            "attn never forms the attention weights, so return_attn_probs needs dropout_p=0"
        )
    clauses |= {"dropout": dropout, "seed": draw_seed(q) if dropout else None}
    results = attention_on_operator(q, k, v, wants_more, clauses)
    return (*results, q.new_empty(0)) if wants_more else results


@replayed
def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = _NO_WINDOW,
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """q, k and v are [batch_size, n_ctx, heads, d]."""
    _check_rank(4, q=q, k=k, v=v)
    sizes = q.size(0), q.size(2)
    clauses = _scoring(sizes, softmax_scale, causal, window_size, softcap, alibi_slopes)
    return _attend(q, k, v, dropout_p, return_attn_probs, clauses | {"layout": "bshd"})


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = _NO_WINDOW,
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """q, k and v are [tokens, heads, d]. The kernels need no bound such as `max_seqlen_k`."""
    _check_rank(3, q=q)
    sizes = cu_seqlens_q.numel() - 1, q.size(1)
    clauses = _scoring(sizes, softmax_scale, causal, window_size, softcap, alibi_slopes)
    clauses |= {"layout": "thd", "cu_seqlens_q": cu_seqlens_q}
    clauses["max_n_ctx_q"] = bound_on_queries(max(int(max_seqlen_q), 1))
    if block_table is None:
        clauses["cu_seqlens_kv"] = cu_seqlens_k
    else:
        clauses |= {"block_table": block_table, "kv_lens": cu_seqlens_k.diff()}
    return _attend(q, k, v, dropout_p, return_attn_probs, clauses)


def flash_attn_qkvpacked_func(qkv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """The other arguments are those of `flash_attn_func`."""
    return flash_attn_func(*_unpack("qkv", qkv, 3), *arguments, **keywords)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """The other arguments are those of `flash_attn_func`."""
    return flash_attn_func(q, *_unpack("kv", kv, 2), *arguments, **keywords)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *arguments: Any, **keywords: Any
) -> Any:
    """The other arguments are those of `flash_attn_varlen_func`, from `dropout_p` on."""
    q, k, v = _unpack("qkv", qkv, 3)
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *arguments, **keywords
    )


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """The other arguments are those of `flash_attn_varlen_func`."""
    return flash_attn_varlen_func(q, *_unpack("kv", kv, 2), *arguments, **keywords)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = _NO_WINDOW,
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes k and v to the caches at `cache_seqlens`, and attends. It has no gradients."""
    _check_rank(4, q=q, k_cache=k_cache, v_cache=v_cache)
    if (k is None) != (v is None) or (rotary_cos is None) != (rotary_sin is None):
        raise ValueError("k and v go together, and so do rotary_cos and rotary_sin")
    if (k is None and rotary_cos is not None) or (k is not None and cache_seqlens is None):
        raise ValueError("rotary_cos needs k, and k needs cache_seqlens")
    if cache_batch_idx is not None and block_table is not None:
        raise ValueError("give either cache_batch_idx or block_table")
    batch = q.size(0)
    clauses = _scoring(
        (batch, q.size(2)), softmax_scale, causal, window_size, softcap, alibi_slopes
    )
    if cache_batch_idx is not None:  # Each sequence of the cache is then one page.
        block_table = cache_batch_idx[:, None]
    if block_table is None and k_cache.size(0) != batch:
        k_cache, v_cache = k_cache[:batch], v_cache[:batch]
    capacity = k_cache.size(1) * (1 if block_table is None else block_table.size(1))
    lengths: Any = capacity if cache_seqlens is None and block_table is not None else cache_seqlens
    if isinstance(lengths, int):
        lengths = q.new_full((batch,), lengths, dtype=torch.int32)
    with torch.no_grad():
        if k is not None and v is not None:
            check_room(lengths, k, v, k_cache, v_cache, batch, capacity)
            places = lengths[:, None] + torch.arange(k.size(1), device=k.device)
            if rotary_cos is not None:
                # Queries that see no diagonal all stand at the first new place.
                step = int(causal or max(window_size) >= 0)
                of_queries = lengths[:, None] + step * torch.arange(q.size(1), device=q.device)
                q = rotate(q, rotary_cos, rotary_sin, of_queries, rotary_interleaved)
                k = rotate(k, rotary_cos, rotary_sin, places, rotary_interleaved)
            slots = slots_of(places, k_cache.size(1), block_table)
            append_op(k_cache, v_cache, k, v, slots, layout="bshd")
            lengths = lengths + k.size(1)
        clauses |= {"layout": "bshd", "kv_lens": lengths, "kv_starts": cache_leftpad}
        clauses |= {"block_table": block_table, "split_kv": num_splits or None}
        return attention_on_operator(q, k_cache, v_cache, return_softmax_lse, clauses)

"""PyTorch's scaled_dot_product_attention and flex_attention, on `attn_mlir::attention_forward`.

GPU tensors run in place, on the current stream. CPU tensors run on `attn_mlir.default_device`.
Importing this also lists "attn_mlir" for `torch.nn.attention.activate_flash_attention_impl`.
"""

import math

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias, CausalVariant
from torch.nn.functional import pad

from ._append_operator import append_op
from ._arguments import attend
from ._flash_provider import register_flash_provider
from ._flex import flex_attention
from ._operator import attention_op, backward_op, forward_op
from ._replay import replayed
from ._tensors import autocast

__all__ = [
    "append_op",
    "attention_op",
    "backward_op",
    "flex_attention",
    "forward_op",
    "scaled_dot_product_attention",
]

register_flash_provider()

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def _check_kinds(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is None and name == "attn_mask":
            continue
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.is_nested:
            raise NotImplementedError(
                f"{name} is a nested tensor: give its values and offsets to attn_mlir.attention, "
                'with layout="thd"'
            )
        if tensor.layout != torch.strided:
            raise NotImplementedError(f"{name} must be a strided tensor, not {tensor.layout}")


def _check_types(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    if query.dtype not in _DTYPES or not query.dtype == key.dtype == value.dtype:
        raise TypeError(
            "query, key and value must all be float16, bfloat16 or float32, not "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    if mask is not None and mask.dtype not in (torch.bool, *_DTYPES):
        raise TypeError(f"attn_mask must be bool, float16, bfloat16 or float32, not {mask.dtype}")
    for name, tensor in (("key", key), ("value", value), ("attn_mask", mask)):
        if tensor is not None and tensor.device != query.device:
            raise ValueError(f"{name} is on {tensor.device}, but query is on {query.device}")


def _corner(bias: CausalBias, query: Tensor, key: Tensor) -> str:
    if bias.variant == CausalVariant.UPPER_LEFT:
        return "top_left"
    if bias.seq_len_kv - bias.seq_len_q != key.size(-2) - query.size(-2):
        raise ValueError(
            f"the CausalBias is for {bias.seq_len_q} queries and {bias.seq_len_kv} keys, not "
            f"{query.size(-2)} and {key.size(-2)}"
        )
    return "bottom_right"


def _heads(tensor: Tensor) -> int:
    return tensor.size(-3) if tensor.dim() > 2 else 1


def _match_heads(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> tuple[int, int]:
    """n_head and n_kv_head."""
    counts = [_heads(tensor) for tensor in (query, key, value)]
    heads = counts[0] if enable_gqa else max(counts)
    if enable_gqa and any(count == 0 or heads % count for count in counts):
        raise ValueError(f"the heads of key and value must divide those of query, not {counts}")
    if not enable_gqa and any(count not in (1, heads) for count in counts):
        raise ValueError(f"query, key and value have {counts} heads: pass enable_gqa=True")
    _, of_key, of_value = counts
    return heads, of_key if of_key == of_value else heads


def _with_heads(tensor: Tensor, heads: int) -> Tensor:
    own = _heads(tensor)
    return tensor if own in (1, heads) else tensor.repeat_interleave(heads // own, dim=-3)


def _as_bhsd(tensor: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    if tensor.dim() == 4 and tensor.shape[:2] == (*batch, heads):
        return tensor
    tail = (heads, *tensor.shape[-2:])
    return tensor.expand(*batch, *tail).reshape(math.prod(batch), *tail)


def _check_mask(mask: Tensor, scores: tuple[int, ...]) -> None:
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.dim() > len(scores) or any(own != 1 and own != size for own, size in pairs):
        raise ValueError(f"attn_mask of shape {list(mask.shape)} does not fit {list(scores)}")


def _zeros(shape: tuple[int, ...], query: Tensor, *others: Tensor | None) -> Tensor:
    """It adds an empty sum of each input, so that each gets a gradient of 0."""
    out = query.new_zeros(shape)
    for tensor in (query, *others):
        if tensor is not None and tensor.requires_grad:
            out = out + tensor[None][:0].sum().to(out.dtype)
    return out


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    align: str | None,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    rank = max(query.dim(), key.dim(), value.dim())
    heads, kv_heads = _match_heads(query, key, value, enable_gqa)
    batch = tuple(query.shape[:-3])
    if not key.shape[:-3] == value.shape[:-3] == batch:
        batch = tuple(torch.broadcast_shapes(batch, key.shape[:-3], value.shape[:-3]))
    leading = (*batch, heads) if rank > 2 else ()
    # These are the calls for which PyTorch's result is laid out as the query is.
    like_q = rank <= 4 and all(
        x.dim() == rank and x.shape[:-3] == batch and x.stride(-1) == 1 for x in (query, key, value)
    )
    # The first of three dimensions may as well be the batch, which is not compiled in as heads are.
    is_batch = rank == 3 and (heads == kv_heads or not enable_gqa)
    kv_heads = heads if is_batch else kv_heads
    q = _as_bhsd(query, batch, heads)
    k, v = (_as_bhsd(_with_heads(x, kv_heads), batch, kv_heads) for x in (key, value))
    if mask is not None:
        _check_mask(mask, (*leading, query.size(-2), key.size(-2)))
        mask = torch.atleast_2d(mask)
        mask = _as_bhsd(mask, batch, _heads(mask)) if len(batch) > 1 else mask
    if is_batch:
        q, k, v = q.transpose(0, 1), k.transpose(0, 1), v.transpose(0, 1)
        mask = mask if mask is None else mask.unsqueeze(-3)
    mask, bias = (None, mask) if mask is not None and mask.is_floating_point() else (mask, None)
    out = attend(q, k, v, mask, bias, None, align, scale, None, like_q, dropout)
    return out if rank == 4 else out.view(*leading, *out.shape[2:])


@replayed
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As `torch.nn.functional.scaled_dot_product_attention`."""
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be from 0 to 1, not {dropout_p}")
    _check_kinds(query=query, key=key, value=value, attn_mask=attn_mask)
    if min(query.dim(), key.dim(), value.dim()) < 2:
        raise ValueError("query, key and value must have at least 2 dimensions")
    align = "top_left" if is_causal else None
    if isinstance(attn_mask, CausalBias):
        if is_causal:
            raise ValueError("give either is_causal or a CausalBias")
        align, attn_mask = _corner(attn_mask, query, key), None
    query, key, value = autocast(query, torch), autocast(key, torch), autocast(value, torch)
    _check_types(query, key, value, attn_mask)

    if any(size == 0 for size in (*query.shape[:-1], *value.shape)):
        return _zeros((*query.shape[:-1], value.size(-1)), query, key, value, attn_mask)
    if query.size(-1) != key.size(-1) or key.size(-2) != value.size(-2):
        raise ValueError(
            f"key of shape {list(key.shape)} must have the features of query, {query.size(-1)}, "
            f"and the length of value, {value.size(-2)}"
        )
    if query.size(-1) == 0:  # Every dot product is 0.
        query, key = pad(query, (0, 1)), pad(key, (0, 1))
    return _attend(query, key, value, attn_mask, dropout_p, align, scale, enable_gqa)

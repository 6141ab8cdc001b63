"""PyTorch's scaled_dot_product_attention, on the custom op `attn_mlir::attention`.

GPU tensors run in place, on the current stream. CPU tensors run on `attn_mlir.default_device`.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias, CausalVariant

import attn_mlir

__all__ = ["attention_op", "scaled_dot_product_attention"]

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_WIDEST_LOAD = 16  # Bytes.


def _is_loadable(tensor: Tensor, has_rows: bool) -> bool:
    """Kernels load a row of q, k or v in the widest pieces that divide it."""
    if tensor.size(-1) > 1 and tensor.stride(-1) != 1:
        return False
    alignment = math.gcd(_WIDEST_LOAD, tensor.size(-1) * tensor.itemsize) if has_rows else 1
    steps = (step * tensor.itemsize for step in tensor.stride()[:-1])
    return math.gcd(tensor.data_ptr(), *steps) % alignment == 0


def _usable(tensor: Tensor | None, has_rows: bool = False) -> Tensor | None:
    """PyTorch's functions take any strides, so the rare layouts that kernels cannot are copied."""
    if tensor is None or _is_loadable(tensor, has_rows):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("attn_mlir::attention", mutates_args=())
def attention_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    sinks: Tensor | None,
    causal_align: str | None,
    scale: float | None,
    softcap: float | None,
) -> Tensor:
    """`attn_mlir.attention` in layout bhsd. It is causal if `causal_align` names a corner."""
    clauses: Any = {"causal": causal_align is not None, "align": causal_align}
    clauses |= {"mask": _usable(mask), "bias": _usable(bias), "sinks": _usable(sinks)}
    q_k_v = (_usable(tensor, has_rows=True) for tensor in (q, k, v))
    out: Tensor = attn_mlir.attention(*q_k_v, scale=scale, softcap=softcap, **clauses)
    return out


@attention_op.register_fake
def _attention_shape(q: Tensor, k: Tensor, v: Tensor, *clauses: Any) -> Tensor:
    return q.new_empty((*q.shape[:-1], v.size(-1)))


# torch.compile traces the backward pass even if it never runs, so only running it may fail.
@torch.library.custom_op("attn_mlir::attention_backward", mutates_args=())
def _backward_op(gradient: Tensor) -> Tensor:
    raise NotImplementedError("attn_mlir's attention is forward only: it has no gradients")


@_backward_op.register_fake
def _backward_shape(gradient: Tensor) -> Tensor:
    return gradient.new_empty(())


def _note_shapes(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shapes = [
        x.shape if isinstance(x, Tensor) and x.is_floating_point() else None for x in inputs
    ]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    never = _backward_op(gradient)
    return tuple(None if shape is None else never.expand(shape) for shape in ctx.shapes)


attention_op.register_autograd(_backward, setup_context=_note_shapes)


def refuse_dropout(probability: float) -> None:
    if probability != 0:
        raise NotImplementedError(f"attn_mlir's attention has no dropout, but it is {probability}")


def _autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if torch.is_autocast_enabled(device) and tensor.dtype in _DTYPES:
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


def _heads(tensor: Tensor) -> int:
    return tensor.size(-3) if tensor.dim() > 2 else 1


def _as_bhsd(tensor: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    tail = (heads, *tensor.shape[-2:])
    return tensor.expand(*batch, *tail).reshape(math.prod(batch), *tail)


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
    """As `torch.nn.functional.scaled_dot_product_attention`, without dropout or gradients."""
    refuse_dropout(dropout_p)
    query, key, value = _autocast(query), _autocast(key), _autocast(value)
    if query.dtype not in _DTYPES or not query.dtype == key.dtype == value.dtype:
        raise TypeError(
            "query, key and value must all be float16, bfloat16 or float32, not "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    if min(query.dim(), key.dim(), value.dim()) < 2:
        raise ValueError("query, key and value must have at least 2 dimensions")
    align = "top_left" if is_causal else None
    if isinstance(attn_mask, CausalBias):
        if is_causal:
            raise ValueError("give either is_causal or a CausalBias")
        is_lower = attn_mask.variant == CausalVariant.LOWER_RIGHT
        align, attn_mask = "bottom_right" if is_lower else "top_left", None

    heads, kv_heads = _match_heads(query, key, value, enable_gqa)
    batch = tuple(torch.broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3]))
    q = _as_bhsd(query, batch, heads)
    k, v = (_as_bhsd(_with_heads(x, kv_heads), batch, kv_heads) for x in (key, value))
    mask = bias = None
    if attn_mask is not None:
        attn_mask = torch.atleast_2d(attn_mask)
        if len(batch) > 1:
            attn_mask = _as_bhsd(attn_mask, batch, _heads(attn_mask))
        mask, bias = (attn_mask, None) if attn_mask.dtype == torch.bool else (None, attn_mask)
    out: Tensor = attention_op(q, k, v, mask, bias, None, align, scale, None)
    has_heads = max(query.dim(), key.dim(), value.dim()) > 2
    return out.view(*batch, *out.shape[1 if has_heads else 2 :])

"""attn as the kernels of aten's flash attention ops, for PyTorch's registry of implementations.

PyTorch's autograd ties each forward op to its backward op, so these only compute. The parameters
are those of the ops' schemas. As in FlashAttention, the diagonal ends at the bottom right.
"""

from typing import Any

import torch
from torch import Tensor

from ._attention import attention
from ._backward import attention_backward
from ._dropout import draw_seed
from ._tensors import needs_gradient

NAME = "attn_mlir"


def _alibi(s: Any, b: Any, h: Any, i: Any, j: Any, p: Any, slopes: Any) -> Any:
    return s - slopes[b, h] * abs(p - j)


def _clauses(
    layout: str,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    left: int | None = None,
    right: int | None = None,
) -> dict[str, Any]:
    """Those that both passes have. A negative window is none."""
    clauses = {"layout": layout, "align": "bottom_right", "causal": is_causal, "scale": scale}
    for name, side in (("window_left", left), ("window_right", right)):
        if side is not None and side >= 0:
            clauses[name] = side
    return {**clauses, "dropout": dropout_p} if dropout_p else clauses


def _like(model: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A result has the strides that PyTorch's tracers expect of these ops."""
    if model.size(-1) > 1 and model.stride(-1) != 1:
        raise ValueError("flash attention needs an innermost stride of 1")
    return torch.empty_like(model, dtype=dtype)


def _as_rng_state(seed: Tensor | None, q: Tensor) -> tuple[Tensor, Tensor]:
    """The two tensors that PyTorch hands on to the backward op. ROCm's have a word each."""
    seed = q.new_empty(2, dtype=torch.int64) if seed is None else seed
    if torch.version.hip:
        return seed[0].clone(), seed[1].clone()
    return seed.view(torch.uint64), q.new_empty((), dtype=torch.uint64)


def _forward(
    arrays: tuple[Tensor, Tensor, Tensor], wants_weights: bool, out: Tensor | None, **clauses: Any
) -> tuple[Tensor, ...]:
    """(out, lse, the random state's two tensors, the weights)"""
    if wants_weights:
        raise NotImplementedError("attn never forms the weights that return_debug_mask asks for")
    q, k, v = arrays
    if v.size(-1) != q.size(-1):
        raise ValueError(f"value must have query's {q.size(-1)} features, not {v.size(-1)}")
    out = _like(q, torch.bfloat16 if q.itemsize == 1 else None) if out is None else out
    seed = draw_seed(q) if "dropout" in clauses else None
    with torch.no_grad():
        _, lse = attention(q, k, v, out=out, return_lse=True, seed=seed, **clauses)
    return out, lse, *_as_rng_state(seed, q), q.new_empty(0)


def _backward(
    d_out: Tensor, saved: tuple[Tensor, ...], state: tuple[Tensor, Tensor], **clauses: Any
) -> tuple[Tensor, ...]:
    """`saved` is q, k, v, out and lse."""
    if "dropout" in clauses:
        clauses["seed"] = torch.stack(state) if torch.version.hip else state[0].view(torch.int64)
    q, k, v, out, lse = saved
    # Autograd and `torch.compile` choose d_out's strides, and a sum makes them all 0.
    d_out = d_out if d_out.stride() == out.stride() else d_out.contiguous()
    with torch.no_grad():
        gradients: dict[str, Any] = {"dq": _like(q), "dk": _like(k), "dv": _like(v)}
        return attention_backward(q, k, v, out, lse.contiguous(), d_out, **gradients, **clauses)


def _descales(q_heads: int, q: Tensor | None, k: Tensor | None, v: Tensor | None) -> dict[str, Any]:
    """All three have a factor for each sequence and KV head."""
    q = q if q is None else q.repeat_interleave(q_heads // q.size(-1), -1)
    return {"q_scale": q, "k_scale": k, "v_scale": v}


def _sdpa(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
    **descales: Any,
) -> tuple[Any, ...]:
    clauses = _clauses("bhsd", dropout_p, is_causal, scale) | descales
    out, lse, *rest = _forward((query, key, value), return_debug_mask, None, **clauses)
    return out, lse, None, None, query.size(2), key.size(2), *rest


def _sdpa_quantized(query: Tensor, key: Tensor, value: Tensor, *rest: Any, **named: Any) -> Any:
    named |= _descales(query.size(1), *rest[:3])
    return _sdpa(query, key, value, *rest[3:], **named)


def _sdpa_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    philox_seed: Tensor,
    philox_offset: Tensor,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    if cum_seq_q is not None or cum_seq_k is not None:
        raise NotImplementedError("packed sequences go to _flash_attention_backward")
    saved, clauses = (
        (query, key, value, out, logsumexp),
        _clauses("bhsd", dropout_p, is_causal, scale),
    )
    return _backward(grad_out, saved, (philox_seed, philox_offset), **clauses)


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
    seqused_k: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    block_table: Tensor | None = None,
    num_splits: int | None = None,
    out: Tensor | None = None,
    **descales: Any,
) -> tuple[Tensor, ...]:
    forgotten = {"seqused_k": seqused_k, "alibi_slopes": alibi_slopes, "block_table": block_table}
    for name, given in forgotten.items():
        if given is not None and needs_gradient((query, key, value), torch):
            raise NotImplementedError(f"PyTorch does not pass {name} on to the backward op")
    layout = "bshd" if cum_seq_q is None else "thd"
    clauses = _clauses(layout, dropout_p, is_causal, scale, window_size_left, window_size_right)
    clauses |= {"kv_lens": seqused_k, "block_table": block_table, "split_kv": num_splits or None}
    if cum_seq_q is not None:
        clauses |= {"cu_seqlens_q": cum_seq_q, "max_n_ctx_q": max(max_q, 1)}
    if cum_seq_k is not None:
        if block_table is None and seqused_k is None:
            clauses["cu_seqlens_kv"] = cum_seq_k
        elif block_table is None:  # The op takes gaps between sequences only as pages, of one key.
            places = torch.arange(max(max_k, 1), dtype=torch.int32, device=key.device)
            key, value = key[:, None], value[:, None]
            clauses["block_table"] = cum_seq_k[:-1, None] + places
        elif seqused_k is None:
            clauses["kv_lens"] = cum_seq_k.diff()
    if alibi_slopes is not None:
        batch = len(query) if cum_seq_q is None else len(cum_seq_q) - 1
        slopes = alibi_slopes.expand(batch, query.size(-2))
        clauses |= {"score": _alibi, "score_tables": [slopes]}
    return _forward((query, key, value), return_debug_mask, out, **clauses, **descales)


def _flash_quantized(query: Tensor, *rest: Any, **named: Any) -> Any:
    named |= _descales(query.size(-2), *rest[9:])
    return _flash(query, *rest[:9], **named)


def _flash_in_place(out: Tensor, *arguments: Any, **named: Any) -> Tensor:
    if arguments[7]:
        raise ValueError("_flash_attention_forward_no_dropout_inplace needs a dropout_p of 0")
    return _flash(*arguments, out=out, **named)[1]


def _flash_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    rng_state: Tensor,
    unused: Tensor,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
) -> tuple[Tensor, ...]:
    layout = "bshd" if cum_seq_q is None else "thd"
    clauses = _clauses(layout, dropout_p, is_causal, scale, window_size_left, window_size_right)
    clauses |= {"cu_seqlens_q": cum_seq_q, "cu_seqlens_kv": cum_seq_k}
    return _backward(grad_out, (query, key, value, out, logsumexp), (rng_state, unused), **clauses)


_KERNELS = {
    "_scaled_dot_product_flash_attention": _sdpa,
    "_scaled_dot_product_flash_attention.quantized": _sdpa_quantized,
    "_scaled_dot_product_flash_attention_backward": _sdpa_backward,
    "_flash_attention_forward": _flash,
    "_flash_attention_forward.quantized": _flash_quantized,
    "_flash_attention_forward_no_dropout_inplace": _flash_in_place,
    "_flash_attention_backward": _flash_backward,
}


def _exists(name: str) -> bool:
    """Older versions of PyTorch lack some of the ops."""
    op, _, overload = name.partition(".")
    return hasattr(getattr(torch.ops.aten, op, None), overload or "default")


class _Activation:
    """The kernels are PyTorch's own again once their library is gone."""

    def __init__(self) -> None:
        self.library = torch.library.Library("aten", "IMPL")
        for name in filter(_exists, _KERNELS):
            for key in ("CUDA", "CPU"):  # ROCm's key is CUDA too.
                self.library.impl(name, _KERNELS[name], key)

    def remove(self) -> None:
        self.library = None


def register_flash_provider() -> None:
    """It only lists the name. PyTorch has had the registry since 2.10."""
    if register := getattr(torch.nn.attention, "register_flash_attention_impl", None):
        register(NAME, register_fn=_Activation)

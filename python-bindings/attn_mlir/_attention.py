"""`attention`, which works on the arrays' memory unless PyTorch has to see the call."""

from typing import Any, Literal, Unpack, overload

from ._calls import Buffers, Keywords, attention_on_memory
from ._dropout import draw_seed
from ._replay import replayed
from ._tensors import autocast_if_mixed, is_watched, torch_of

_BUFFERS = tuple(Buffers.__annotations__)


def _needs_operator(arrays: tuple[Any, ...], keywords: Keywords, torch: Any) -> bool:
    """The operator makes its own results, so it cannot serve a caller who supplies buffers."""
    tables = keywords.get("score_tables")
    values = (*arrays, *keywords.values(), *(tables if isinstance(tables, list | tuple) else ()))
    return is_watched(values, torch) and all(keywords.get(name) is None for name in _BUFFERS)


@overload
def attention(
    q: Any, k: Any, v: Any, *, return_lse: Literal[True], **keywords: Unpack[Keywords]
) -> tuple[Any, Any]: ...
@overload
def attention(
    q: Any, k: Any, v: Any, *, return_lse: bool = False, **keywords: Unpack[Keywords]
) -> Any: ...
@replayed
def attention(
    q: Any, k: Any, v: Any, *, return_lse: bool = False, **keywords: Unpack[Keywords]
) -> Any:
    """softmax(scale * q @ k^T) @ v, as an array of q's kind. A row with no visible key gives 0.

    q, k and v are NumPy arrays, or anything with DLPack, by default of shape
    [batch_size, n_head, n_ctx, d_head]. Every clause of the op is a keyword:

        layout, scale, softcap, causal, align, window_left, window_right, max_n_ctx_q, split_kv
        mask, bias, q_lens, kv_lens, kv_starts, cu_seqlens_q, cu_seqlens_kv, block_table, sinks
        kv_layout, q_scale, k_scale, v_scale, score and score_tables (see `attn_mlir.score`)
        visible and visible_tables (likewise), blocks (see `block_map`)
        dropout and seed (two integers, or an array), origin (four integers)

    device      "ref", "cpu", "sim:CHIP", "hip" or "cuda". Arrays on a GPU run there, in place.
    options     of the pipeline, such as "exp=exact"
    return_lse  return (out, lse), with each row's log-sum-exp
    out_dtype   by default q's, and bf16 for fp8; under an int8 q, likewise by v's
    out, lse    arrays to write to; `lse` implies `return_lse`
    workspace   on a GPU: at least `AttentionKernel.workspace_bytes()` of memory
    stream      on a GPU: by default PyTorch's current stream, or else the default stream

    On PyTorch's tensors it has gradients, through out and lse, in q, k, v, bias, sinks and
    score_tables. There, dropout without a seed draws one from PyTorch's generator.
    """
    if torch := torch_of(q):
        q, k, v = autocast_if_mixed((q, k, v), torch)
        if keywords.get("dropout") and keywords.get("seed") is None:
            keywords["seed"] = draw_seed(q)
        if _needs_operator((q, k, v), keywords, torch):
            from ._arguments import attention_on_operator  # It imports PyTorch.

            return attention_on_operator(q, k, v, return_lse, keywords)
    return attention_on_memory(q, k, v, return_lse, keywords)

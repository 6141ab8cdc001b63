"""Importing this registers `attn_implementation="attn_mlir"` with Transformers.

A model then gives what it gives with eager attention, or is refused with the reason.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface, AttentionMaskInterface

from ._arguments import attention_on_operator
from ._batching import serve_continuous_batching
from ._dropout import draw_seed
from ._masks import LazyMask, is_unread, make_mask
from ._models import (
    NAME,
    NO_WEIGHTS,
    check_models_on_loading,
    may_be_causal_without_mask,
    only_passes_on,
    refusal,
)
from ._selection import as_paged, keep_only
from ._tensors import needs_gradient

__all__ = ["attention_forward"]

# Keywords that leave attention's result alone, or whose effect is in q, k and the mask already.
_WITHOUT_EFFECT = frozenset(
    {
        "cache_position",
        "deterministic",
        "max_length_k",
        "max_length_q",
        "num_items_in_batch",
        "output_hidden_states",
        "output_router_logits",
        "position_ids",
        "return_dict",
        "seq_idx",
        "use_cache",
    }
)
_HIDDEN = -1e4  # An additive mask at or below this leaves a key no weight.
_LONG_CACHE = 1024  # Keys. From here on, reading only the used part pays for finding it.
_REFUSALS = {
    "output_attentions": NO_WEIGHTS,
    "head_mask": f"{NO_WEIGHTS}, so it cannot mask them",
    "cache": "takes a paged cache only from the manager of continuous batching",
}


def _check_keywords(module: torch.nn.Module, keywords: dict[str, Any]) -> None:
    if getattr(getattr(module, "config", None), "output_attentions", False):
        keywords = {"output_attentions": True} | keywords
    for name, value in keywords.items():
        if value is None or value is False or name in _WITHOUT_EFFECT:
            continue
        if name in _REFUSALS:
            raise refusal(_REFUSALS[name])
        if not only_passes_on(type(module), name):
            raise refusal(f"does not know the argument '{name}' of {type(module).__name__}")


def _dense_mask(mask: Tensor | None, is_causal: bool, query: Tensor, key: Tensor) -> Tensor:
    """The additive form of any mask, or of the lack of one."""
    if mask is not None and mask.dtype != torch.bool:
        return mask
    if mask is None:
        mask = query.new_ones((1, 1, query.size(2), key.size(2)), dtype=torch.bool)
        mask = mask.tril() if is_causal else mask
    return torch.where(mask, query.new_zeros(()), torch.finfo(query.dtype).min)


def _mixes_sequences(mask: Tensor, starts_q: Tensor, starts_k: Tensor) -> Tensor:
    if is_unread(mask) and mask.size(2) == mask.size(3) and torch.equal(starts_q, starts_k):
        # Transformers' own masks let a token see its neighbour if they let it see any other.
        firsts = (
            starts_q[(starts_q > 0) & (starts_q < mask.size(2))].to(mask.device).long()[:, None]
        )
        return mask.sees(torch.cat([firsts, firsts - 1]), torch.cat([firsts - 1, firsts])).any()
    of_query, of_key = (
        torch.bucketize(
            torch.arange(length, device=mask.device), starts.to(mask.device), right=True
        )
        for length, starts in zip(mask.shape[-2:], (starts_q, starts_k), strict=True)
    )
    return ((mask > _HIDDEN) & (of_query[:, None] != of_key)).any()


def _check_packing(mask: Tensor, starts_q: Tensor, starts_k: Tensor) -> None:
    """Eager attention knows packed sequences only by the mask, so that must keep them apart."""
    if _mixes_sequences(mask, starts_q, starts_k):
        raise NotImplementedError(
            f"{NAME} takes packed sequences only if the mask keeps them apart: beside "
            "cu_seq_lens_q, pass position_ids, use_cache=False and no attention_mask"
        )


def _sinks_as_key(
    key: Tensor, value: Tensor, bias: Tensor, sinks: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A sink for each row, which the op does not take, is the bias of one more key of zeros."""
    rows = torch.broadcast_shapes(bias.shape[:-1], sinks.shape[:-1])
    bias = torch.cat([bias.expand(*rows, key.size(2)), sinks.expand(*rows, 1)], dim=-1)
    return pad(key, (0, 0, 0, 1)), pad(value, (0, 0, 0, 1)), bias


def _attend(q: Tensor, k: Tensor, v: Tensor, return_lse: bool = False, **clauses: Any) -> Any:
    clauses["seed"] = draw_seed(q) if clauses["dropout"] else None
    return attention_on_operator(q, k, v, return_lse, clauses, like_q=True)


def _used_length(bias: Tensor, batch: int) -> Tensor:
    """Of a static cache, from one query's mask. A row that sees no key weighs them all."""
    positions = torch.arange(1, bias.size(-1) + 1, device=bias.device, dtype=torch.int32)
    lengths = (positions * (bias > torch.finfo(bias.dtype).min)).amax((1, 2, 3))
    return torch.where(lengths > 0, lengths, bias.size(-1)).expand(batch)


def _fill_padding(out: Tensor, lse: Tensor, value: Tensor) -> Tensor:
    """Under eager attention's mask a row of padding, which sees no key, is the mean of v."""
    mean = value.mean(2, keepdim=True).repeat_interleave(out.size(1) // value.size(1), 1)
    return torch.where(lse.isneginf()[..., None], mean, out)


def _attend_under(mask: LazyMask, arrays: tuple[Tensor, ...], clauses: dict[str, Any]) -> Tensor:
    query, key, value = arrays
    results = _attend(query, key, value, mask.has_padding, **clauses, **mask.clauses(query, key))
    return _fill_padding(results[0], results[1], value) if mask.has_padding else results


def _attend_to(
    indices: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    arrays: tuple[Tensor, ...],
    clauses: dict[str, Any],
) -> Tensor:
    query, key, value = arrays
    pages, own = as_paged(query, key, value, mask, is_causal, indices)
    out, lse = (
        x.unflatten(0, indices.shape[:2]).squeeze(3).transpose(1, 2)
        for x in _attend(pages[0], pages[1], pages[2], True, **clauses, **own)
    )
    has_padding = mask.has_padding if is_unread(mask) else mask is not None and query.size(2) > 1
    return _fill_padding(out, lse, value) if has_padding else out


def attention_forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    *,
    sinks: Tensor | None = None,
    indices: Tensor | None = None,
    block_indices: Tensor | None = None,
    sliding_window: int | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Padding, windows and documents are in the mask. Grouped heads are read in place."""
    dropout = dropout if getattr(module, "training", True) else 0.0
    _check_keywords(module, others)
    mask, heads = attention_mask, query.size(1)
    if mask is None and sliding_window and key.size(2) > sliding_window:
        raise refusal(f"takes a window only in the mask, and {type(module).__name__} gave none")
    if is_unread(mask) and mask.is_causal:
        mask, is_causal = None, True
    elif is_causal is None:
        is_causal = getattr(module, "is_causal", False) and may_be_causal_without_mask(type(module))
    is_causal = bool(is_causal and mask is None and query.size(2) > 1)
    # Under autocast, rotary embeddings leave q and k wider than v.
    if not query.dtype == key.dtype == value.dtype:
        query, key = query.to(value.dtype), key.to(value.dtype)
    # Learned queries, and keys from one image, are shared by the batch.
    if not query.size(0) == key.size(0) == value.size(0):
        batch = torch.broadcast_shapes(query.shape[:1], key.shape[:1])
        query, key, value = (x.expand(*batch, -1, -1, -1) for x in (query, key, value))
    if mask is not None and not (is_unread(mask) and mask.can_be_clauses(query, key)):
        mask = mask[..., : key.size(2)]

    if s_aux is not None and sinks is not None:
        raise refusal("takes either s_aux or sinks")
    sinks = s_aux if sinks is None else sinks
    has_row_sinks = sinks is not None and sinks.dim() == 4
    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        if cu_seq_lens_q is None or cu_seq_lens_k is None:
            raise ValueError("give both cu_seq_lens_q and cu_seq_lens_k, or neither")
        _check_packing(_dense_mask(mask, is_causal, query, key), cu_seq_lens_q, cu_seq_lens_k)
    clauses: dict[str, Any] = {"scale": scaling, "softcap": softcap, "dropout": dropout}
    clauses["sinks"] = None if has_row_sinks else sinks
    has_more = block_indices is not None or has_row_sinks or position_bias is not None
    # Pages have no gradient.
    if indices is not None and not (
        has_more or dropout or needs_gradient((query, key, value, sinks, mask), torch)
    ):
        out = _attend_to(indices, mask, is_causal, (query, key, value), clauses)
        return out.transpose(1, 2).contiguous(), None
    if indices is not None or block_indices is not None or has_row_sinks:
        mask, is_causal = _dense_mask(mask, is_causal, query, key)[...], False
    if indices is not None:
        mask = keep_only(mask, indices.unsqueeze(1), 1, heads)
    if block_indices is not None:
        if not hasattr(getattr(module, "indexer", None), "block_size"):
            raise refusal(f"does not know the size of {type(module).__name__}'s block_indices")
        mask = keep_only(mask, block_indices, module.indexer.block_size, heads)

    if is_unread(mask):
        out = _attend_under(mask, (query, key, value), clauses | {"bias": position_bias})
        return out.transpose(1, 2).contiguous(), None

    bias = position_bias
    if mask is not None and mask.dtype != torch.bool:
        if query.size(2) == 1 and mask.dim() == 4 and mask.size(3) >= _LONG_CACHE and not has_more:
            clauses["kv_lens"] = _used_length(mask, query.size(0))
        mask, bias = None, mask if bias is None else bias + mask
    if has_row_sinks:
        key, value, bias = _sinks_as_key(key, value, bias, sinks)
    clauses |= {"causal": True, "align": "top_left"} if is_causal else {}
    out = _attend(query, key, value, mask=mask, bias=bias, **clauses)
    return out.transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, attention_forward)
AttentionMaskInterface.register(NAME, make_mask)
check_models_on_loading()
serve_continuous_batching(_check_keywords)

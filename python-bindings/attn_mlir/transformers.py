"""Importing this registers `attn_implementation="attn_mlir"` with Transformers."""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from .torch import attention_op, refuse_dropout

__all__ = ["attention_forward"]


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
    **others: Any,
) -> tuple[Tensor, None]:
    """Padding and windows are in the mask. Grouped heads are read in place, never repeated."""
    refuse_dropout(dropout)
    if others.get("output_attentions") or others.get("head_mask") is not None:
        raise NotImplementedError(
            'attn_mlir never forms the attention weights: use attn_implementation="eager"'
        )
    if others.get("cache") is not None:
        raise NotImplementedError("attn_mlir does not take the paged cache of continuous batching")
    # `sdpa_mask` gives None where a diagonal from the top left would do, and for one query.
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    align = "top_left" if is_causal and attention_mask is None and query.size(2) > 1 else None
    mask, bias = None, position_bias
    if attention_mask is not None:
        attention_mask = attention_mask[..., : key.size(2)]
        if attention_mask.dtype == torch.bool:
            mask = attention_mask
        else:
            bias = attention_mask if bias is None else bias + attention_mask
    sinks = None if s_aux is None else s_aux.float()
    # Under autocast, rotary embeddings leave q and k wider than v.
    query, key = query.to(value.dtype), key.to(value.dtype)
    out = attention_op(query, key, value, mask, bias, sinks, align, scaling, softcap)
    return out.transpose(1, 2).contiguous(), None


AttentionInterface.register("attn_mlir", attention_forward)
AttentionMaskInterface.register("attn_mlir", sdpa_mask)

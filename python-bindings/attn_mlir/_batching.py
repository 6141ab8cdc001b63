"""Transformers' continuous batching: attention on its paged cache, and the switch to that.

Its manager knows implementations only by name. It would refuse ours, or replace it with
FlashAttention, so `serve_continuous_batching` wraps the places that decide. They change nothing for
a model that does not ask for "attn_mlir".
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.generation import continuous_batching

from ._append import append_kv
from ._attention import attention
from ._models import NAME, refusal

# A model has this while a manager runs it. No mask is registered for it, so none is made.
PAGED = f"{NAME}_paged"
_OF_THE_STEP = ("read_index", "write_index", "block_table", "cu_seq_lens_q", "cu_seq_lens_k")


class _Layer(NamedTuple):
    """A layer's share of the cache."""

    group: int  # Its place in a step's lists.
    kind: str  # Its key in a step's dictionaries.
    window: int | None


class _Decodes(NamedTuple):
    """What a layer has worked out from a block table."""

    layer: int
    table: tuple[int, int]  # Its address and rows.
    lengths: Tensor
    slots: Tensor


def _has_allocators(cache: Any) -> bool:
    """Transformers 5.20 keeps an object for each kind of layer, where 5.17 keeps tables."""
    return hasattr(cache, "layer_to_allocator")


def _find_layer(cache: Any, index: int) -> _Layer:
    if _has_allocators(cache):
        own = cache.layer_to_allocator[index]
        return _Layer(own.index, own.layer_type, getattr(own, "sliding_window", None))
    group, window = cache.layer_index_to_group_indices[index][0], cache.sliding_windows[index]
    if window == 1:
        return _Layer(group, "full_attention", None)
    return _Layer(group, "sliding_attention", window)


def _pages(cache: Any, index: int) -> tuple[Tensor, ...]:
    if _has_allocators(cache):
        return tuple(cache.layer_to_allocator[index].get_cache_for_block_table(index))
    place = cache.layer_index_to_group_indices[index][1]
    both = cache.key_cache[place], cache.value_cache[place]
    return tuple(tokens.unflatten(0, (-1, cache.block_size)) for tokens in both)


def _write_and_gather(
    cache: Any, index: int, group: int, k: Tensor, v: Tensor, step: dict[str, Any]
) -> tuple[Tensor, ...]:
    """A step with a prefill has no block table, so Transformers copies out each request's keys."""
    reads, writes = step["read_index"], step["write_index"]
    if _has_allocators(cache):
        own = cache.layer_to_allocator[index]
        return tuple(own.update(k, v, index, reads[group], writes[group]))
    return tuple(
        cache.update(k.transpose(0, 1)[None], v.transpose(0, 1)[None], index, reads, writes)
    )


def _lengths_and_slots(
    cache: Any, index: int, table: Tensor, starts: Tensor, page_size: int
) -> tuple[Tensor, Tensor]:
    """Of a step of decodes, whose padding has no keys. The first layer works them out for the
    rest, and does so at each pass, since a graph's capture repeats one with the same tensors."""
    identity, known = (table.data_ptr(), len(table)), getattr(cache, "_attn_mlir_step", None)
    if known is None or index <= known.layer or known.table != identity:
        lengths = starts.diff()
        last = (lengths - 1).clamp(min=0)
        pages = table.gather(1, (last // page_size).long()[:, None])[:, 0].long()
        slots = torch.where(lengths > 0, pages * page_size + last % page_size, -1)
        known = cache._attn_mlir_step = _Decodes(index, identity, lengths, slots)
    return known.lengths, known.slots


@torch.compiler.disable
def _paged_forward(
    check_keywords: Callable[[Any, dict[str, Any]], None],
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    *,
    sinks: Tensor | None = None,
    sliding_window: int | None = None,
    cache: Any = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """The requests lie end to end, in a batch of one."""
    if cache is None:
        raise ValueError(
            "this call has no paged cache: either the layer drops its keywords, or the model was "
            "called while a manager of continuous batching has it"
        )
    step = {name: others.pop(name) for name in _OF_THE_STEP}
    longest = others.pop("max_length_q", None) or others.pop("max_seqlen_q")
    others.pop("max_seqlen_k", None)  # The kernels need no such bound.
    check_keywords(module, others)
    index = module.layer_idx
    layer = _find_layer(cache, index)
    if attention_mask is not None or is_causal is False or (dropout and module.training):
        raise refusal("takes only causal attention, with no mask or dropout, on a paged cache")
    if s_aux is not None and sinks is not None:
        raise refusal("takes either s_aux or sinks")
    if layer.window and sliding_window and sliding_window > layer.window:
        raise ValueError(f"the cache keeps {layer.window} keys, for a window of {sliding_window}")

    window = sliding_window or layer.window
    q, k, v = (x[0].transpose(0, 1) for x in (query, key, value))
    starts = step["cu_seq_lens_k"]
    starts = starts[layer.kind] if isinstance(starts, dict) else starts
    keys: dict[str, Any]
    if step["block_table"] is None:
        k, v = _write_and_gather(cache, index, layer.group, k, v, step)
        keys = {"cu_seqlens_kv": starts}
    else:
        table, (k_pages, v_pages) = step["block_table"][layer.group], _pages(cache, index)
        lengths, slots = _lengths_and_slots(cache, index, table, starts, k_pages.size(1))
        # The two may be one array, a page apart, which one call would refuse to write.
        append_kv(k_pages, None, k, None, slots, layout="thd")
        append_kv(v_pages, None, v, None, slots, layout="thd")
        k, v, keys = k_pages, v_pages, {"block_table": table, "kv_lens": lengths}
    out = q.new_empty((*q.shape[:2], v.size(-1)))
    attention(
        q,
        k,
        v,
        out=out,
        layout="thd",
        cu_seqlens_q=step["cu_seq_lens_q"],
        max_n_ctx_q=longest,
        causal=True,
        align="bottom_right",
        window_left=window - 1 if window else None,
        scale=scaling,
        softcap=softcap,
        sinks=s_aux if sinks is None else sinks,
        **keys,
    )
    return out[None], None


def _is_paged(config: Any) -> bool:
    return getattr(config, "_attn_implementation", None) == PAGED


def _wrap_switch(manager: Any) -> None:
    switch = manager.switch_to_cb_friendly_attn

    @functools.wraps(switch)
    def switch_to_cb_friendly_attn(self: Any, model: Any, *rest: Any, **more: Any) -> None:
        if model.config._attn_implementation == NAME:
            model.set_attn_implementation(PAGED)
            if not _is_paged(model.config):
                raise ValueError(f"Transformers cannot switch {type(model).__name__}'s attention")
            self._original_attn_impl = NAME  # The manager restores it when it stops.
        if not _is_paged(model.config):
            switch(self, model, *rest, **more)
            return
        # The manager's thread takes on this one's `default_device`.
        loop = type(self)._run_generation_loop
        self._run_generation_loop = functools.partial(contextvars.copy_context().run, loop, self)

    manager.switch_to_cb_friendly_attn = switch_to_cb_friendly_attn


def _count_as_flash(module: Any) -> None:
    """So no memory is set aside for masks, and steps are captured in graphs by default."""
    is_flash = module.is_flash_attention_requested

    @functools.wraps(is_flash)
    def is_flash_attention_requested(config: Any = None, *rest: Any, **more: Any) -> Any:
        return (_is_paged(config) and not rest and not more) or is_flash(config, *rest, **more)

    module.is_flash_attention_requested = is_flash_attention_requested


def _has_only_full_layers(config: Any) -> bool:
    if (kinds := getattr(config, "layer_types", None)) is not None:
        return set(kinds) == {"full_attention"}
    return getattr(config, "sliding_window", None) is None


def _allow_block_tables(module: Any) -> None:
    """A window's cache is a ring, which Transformers has no block table for."""
    ensure = module.ensure_decode_fast_path_is_available

    @functools.wraps(ensure)
    def ensure_decode_fast_path_is_available(config: Any, *rest: Any, **more: Any) -> None:
        if not (_is_paged(config) and _has_only_full_layers(config)):
            ensure(config, *rest, **more)

    module.ensure_decode_fast_path_is_available = ensure_decode_fast_path_is_available


def serve_continuous_batching(check_keywords: Callable[[Any, dict[str, Any]], None]) -> None:
    """Versions of Transformers without these places refuse the name themselves."""
    manager = continuous_batching.ContinuousBatchingManager
    if hasattr(manager, "switch_to_cb_friendly_attn"):
        AttentionInterface.register(PAGED, functools.partial(_paged_forward, check_keywords))
        _wrap_switch(manager)
        _count_as_flash(continuous_batching.initialization)
        _count_as_flash(continuous_batching.cache)
        _allow_block_tables(continuous_batching.initialization)

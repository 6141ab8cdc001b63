"""`append_kv`: the op `attn.append_kv`, on arrays of any library."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ._arrays import stream_for, view_of
from ._calls import solve
from ._problem import (
    VECTORIZED_RANK,
    Layout,
    Operand,
    Pattern,
    Problem,
    checked_attribute,
    clause_view,
)
from ._replay import replayed
from ._tensors import is_watched, outside_torch_compile, torch_of
from ._view import HOST, View

_SCALES = ("k_scale", "v_scale")


def _slots_view(slots: Any, stream: int) -> View:
    """On the host they may be a list, or integers of any width."""
    if isinstance(slots, list | tuple):
        slots = np.asarray(slots, None if len(slots) else np.int64)
    view = view_of("slots", slots, stream)
    if (
        view.place == HOST
        and "int" in view.element.name
        and view.element.mlir not in ("i32", "i64")
    ):
        # What is past the cache stays so.
        wide = view.numpy().astype(np.float64).clip(-1, 2**62)
        return view_of("slots", wide.astype(np.int64), stream)
    return view


def _find_layout(views: Mapping[str, View]) -> str:
    """Packed rows go with any layout, so there the cache's shape has to say which."""
    k, cache = views["k"].shape, views["k_cache"].shape
    if len(k) != 3 or len(views["slots"].shape) != 1 or len(cache) not in (3, 4):
        return "bhsd"
    if len(cache) == 4 and cache[1] == cache[2] > 1:
        raise ValueError(
            f'k_cache has {cache[1]} heads and pages of as many: say layout="bhsd" if the heads '
            'come first, or else layout="thd"'
        )
    return "thd" if cache[-2] == k[1] else "bhsd"


def _pattern(name: str, shape: tuple[int, ...], layout: str, views: Mapping[str, View]) -> Pattern:
    """Only heads and features are compiled in, and a vectorized cache's page size."""
    rank = len(shape)
    if name == "slots":
        return (None,) * rank
    if name in _SCALES:
        return tuple(1 if size == 1 else None for size in shape)
    if rank == VECTORIZED_RANK:
        return (None, *shape[1:])
    if name in ("k", "v") and len(views["slots"].shape) == 1:
        layout = "thd"
    head = rank - 2 if layout != "bhsd" and rank > 2 else 1 if rank == 4 else None
    return tuple(size if axis in (head, rank - 1) else None for axis, size in enumerate(shape))


@outside_torch_compile
def append_on_memory(
    arrays: Mapping[str, Any],
    layout: str | None,
    kv_layout: str | None,
    compute_scales: bool,
    device: str | None,
    stream: Any,
) -> None:
    handle = stream_for(arrays["k"], stream)
    written = ("k_cache", "v_cache", *(_SCALES if compute_scales else ()))
    views = {
        name: _slots_view(array, handle)
        if name == "slots"
        else (view_of if name in written else clause_view)(name, array, handle)
        for name, array in arrays.items()
    }
    layout = _find_layout(views) if layout is None else layout
    words = {"layout": layout, "kv_layout": kv_layout}
    attributes = [f"{n}({checked_attribute(n, w)})" for n, w in words.items() if w is not None]
    patterns = {name: _pattern(name, view.shape, layout, views) for name, view in views.items()}
    inputs = {name: view for name, view in views.items() if name not in written}
    outputs = {
        n: Operand(views[n].element, views[n].shape, patterns[n]) for n in written if n in views
    }
    problem = Problem("append_kv", 1 + ("v" in views), inputs, patterns, outputs, attributes)
    solve(problem, arrays["k"], device, None, arrays, handle)


@replayed
def append_kv(
    k_cache: Any,
    v_cache: Any,
    k: Any,
    v: Any,
    slots: Any,
    *,
    layout: Layout | None = None,
    kv_layout: Literal["vectorized"] | None = None,
    k_scale: Any = None,
    v_scale: Any = None,
    compute_scales: bool = False,
    device: str | None = None,
    stream: Any = None,
) -> None:
    """Writes each token of k and v into the caches, at `page * page_size + offset` of its slot.

    A negative slot is skipped. For a latent cache, v and v_cache are None.

    slots           int32 or int64. As [tokens], k is [tokens, n_kv_head, d_head]. As
                    [batch_size, tokens], k has the layout of `attention`.
    layout          that of the attention which reads the cache. For a list of slots the
                    cache's shape says it, unless the page size is also the number of heads.
    kv_layout       likewise
    k_scale,        those of that attention. k and v are divided by them, and saturate in an
    v_scale         8-bit cache.
    compute_scales  the scales have a factor for each token and head of the cache, and are
                    written, so that each new row fills the cache's 8-bit type
    device, stream  as in `attention`
    """
    if (v is None) != (v_cache is None):
        raise ValueError("v and v_cache go together")
    if v is None and v_scale is not None:
        raise ValueError("v_scale needs v")
    if compute_scales and (k_scale is None or (v is not None and v_scale is None)):
        raise ValueError("compute_scales needs a scale to write for each cache")
    arrays = {"k": k, "v": v, "slots": slots, "k_scale": k_scale, "v_scale": v_scale}
    arrays |= {"k_cache": k_cache, "v_cache": v_cache}
    optional = ("v", "v_cache", *_SCALES)
    arrays = {name: x for name, x in arrays.items() if x is not None or name not in optional}
    if (torch := torch_of(k)) and stream is None and is_watched((), torch):
        from ._append_operator import append_on_operator  # It imports PyTorch.

        append_on_operator(arrays, layout, kv_layout, compute_scales, device)
    else:
        append_on_memory(arrays, layout, kv_layout, compute_scales, device, stream)

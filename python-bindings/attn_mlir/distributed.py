"""Attention over a sequence whose keys, or whose keys and queries, are shared among ranks."""

import math
from typing import Any, Unpack

import torch
import torch.distributed as dist
from torch import Tensor

import attn_mlir

from ._devices import choose_device
from ._dropout import draw_seed
from ._elements import element_of
from ._problem import (
    Clauses,
    check_keywords,
    given_clauses,
    out_element,
    position_axis,
    uses_diagonal,
)
from ._ring import Ring, RingAttention
from ._shards import Shards, in_rank_order, in_zigzag, length_of
from ._tensors import autocast_if_mixed, needs_gradient, outside_torch_compile
from ._view import HOST
from .score import Table, Value, where

__all__ = ["context_parallel_attention", "ring_attention", "zigzag_positions"]

_FAR = 2**30  # No position is this far from another.


def _gather(tensor: Tensor, group: Any) -> Tensor:
    """Each rank's tensor, stacked."""
    stacked = tensor.new_empty((dist.get_world_size(group), *tensor.shape))
    dist.all_gather(list(stacked.unbind()), tensor, group=group)
    return stacked


def _reach(clauses: Clauses) -> tuple[int | None, int | None]:
    """Takes out how far a row sees before its diagonal, and after it. None is no limit."""
    left, right = clauses.pop("window_left", None), clauses.pop("window_right", None)
    if min(left or 0, right or 0) < 0:
        raise ValueError("a window is negative; for no limit, leave it out")
    if clauses.pop("causal", False):
        right = 0
    return (None if left is None else min(left, _FAR), None if right is None else min(right, _FAR))


def _localise(
    clauses: Clauses, batch: int, queries: int, start: Tensor, keys: int, total: Tensor
) -> None:
    """Rewrites clauses about the whole sequence as clauses about its `keys` keys from `start`."""

    def of_sequences(name: str, absent: Any) -> Tensor:
        value = clauses.get(name)
        return torch.as_tensor(absent if value is None else value, device=start.device).expand(
            batch
        )

    rows = of_sequences("q_lens", queries)
    first, end = of_sequences("kv_starts", 0), of_sequences("kv_lens", total)
    left, right = _reach(clauses)
    align, own_score = clauses.pop("align", None), clauses.get("score")
    if left is not None or right is not None or own_score:
        if align not in ("top_left", "bottom_right"):
            raise ValueError('causal, windows and score need align="top_left" or "bottom_right"')
        diagonal = end - rows if align == "bottom_right" else torch.zeros_like(end)
        first = first if left is None else torch.maximum(first, diagonal - left)
        end = end if right is None else torch.minimum(end, diagonal + rows + right)

        # The op's own diagonal starts in a corner, and a shard's may start anywhere.
        def score(
            s: Value, b: Value, h: Value, i: Value, j: Value, _: Value, *tables: Table
        ) -> Any:
            p, j = i + tables[0][0, b], j + tables[0][1, b]
            s = own_score(s, b, h, i, j, p, *tables[1:]) if own_score else s
            s = s if left is None else where(p - j <= left, s, -math.inf)
            return s if right is None else where(j - p <= right, s, -math.inf)

        shifts = torch.stack([diagonal, start.expand(batch)]).int()
        clauses["score"], clauses["score_tables"] = (
            score,
            [shifts, *(clauses.get("score_tables") or ())],
        )
    clauses["kv_starts"] = (first - start).clamp(0, keys).int()
    clauses["kv_lens"] = (end - start).clamp(0, keys).int()


def _checked_layout(q: Tensor, k: Tensor, clauses: Clauses) -> Any:
    layout = clauses.get("layout") or "bhsd"
    if layout not in ("bhsd", "bshd") or clauses.get("block_table") is not None:
        raise ValueError("context-parallel attention takes layout bhsd or bshd, without pages")
    if q.dim() != k.dim() or q.dim() not in (3, 4):
        raise ValueError(f"q and k must both have rank 3 or 4, not {q.dim()} and {k.dim()}")
    return layout


def context_parallel_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: Any = None,
    return_lse: bool = False,
    device: str | None = None,
    options: str | None = None,
    **clauses: Unpack[Clauses],
) -> Any:
    """As `attn_mlir.attention` on the ranks' k and v joined in rank order, on every rank.

    A shard may have any length, 0 included. Positions and lengths count in the whole sequence,
    and `mask` and `bias` cover this rank's keys. Packed and paged layouts are not supported.
    """
    layout = _checked_layout(q, k, clauses)
    for name in ("dropout", "origin", "visible", "blocks"):
        if clauses.get(name):
            raise ValueError(f"context_parallel_attention takes no {name}")
    # Autograd does not see the gathers, and would lose the gradients without a word.
    if needs_gradient((q, k, v, *clauses.values(), *(clauses.get("score_tables") or ())), torch):
        raise ValueError(
            "an input requires grad, but context-parallel attention has no gradients: "
            "use torch.no_grad(), or ring_attention"
        )
    axis = position_axis(layout, q.dim())
    lengths = _gather(torch.full((), k.size(axis), device=q.device), group)
    start = lengths[: dist.get_rank(group)].sum()
    _localise(clauses, q.size(0), q.size(axis), start, k.size(axis), lengths.sum())

    # A sink counts once, and only the joined result is rounded.
    sinks = clauses.pop("sinks", None)
    out_dtype = out_element(clauses.get("out_dtype"), element_of("q", q.dtype)).name
    clauses["out_dtype"] = torch.float32
    out, lse = attn_mlir.attention(
        q, k, v, return_lse=True, device=device, options=options, **clauses
    )
    return attn_mlir.combine(
        _gather(out, group),
        _gather(lse, group),
        layout=layout,
        sinks=sinks,
        return_lse=return_lse,
        out_dtype=out_dtype,
        device=device,
    )


def zigzag_positions(length: int, group: Any = None) -> Tensor:
    """The positions of a sequence that this rank holds under `ring_attention(zigzag=True)`."""
    pieces = in_zigzag(length, dist.get_world_size(group))[dist.get_rank(group)]
    return torch.cat([torch.arange(piece.start, piece.stop) for piece in pieces])


def _given_shards(lengths: list[int], is_zigzag: bool) -> Shards:
    shards = in_zigzag(sum(lengths), len(lengths)) if is_zigzag else in_rank_order(lengths)
    if lengths != [length_of(pieces) for pieces in shards]:
        raise ValueError(f"shards of {lengths} positions are not those of zigzag_positions")
    return shards


def _ring_keywords(q: Tensor, clauses: Clauses, is_square: bool) -> dict[str, Any]:
    check_keywords(clauses)
    given = given_clauses(clauses, q)
    if refused := given.keys() & {"mask", "bias", "origin", "blocks"}:
        raise ValueError(f"ring_attention takes no {min(refused)}")
    if needs_gradient([x for name, x in given.items() if name != "sinks"], torch):
        raise ValueError("only q, k, v, sinks and score_tables have gradients")
    is_square = is_square and not given.keys() & {"q_lens", "kv_lens"}
    if uses_diagonal(given) and not is_square and given.get("align") != "top_left":
        raise ValueError(
            'unless queries and keys are as many, ring_attention needs align="top_left"'
        )
    if "dropout" in given and "seed" not in given:
        given["seed"] = draw_seed(q)
    for name in given.keys() & {"q_lens", "kv_lens", "kv_starts"}:
        given[name] = torch.as_tensor(given[name], device=q.device).int().expand(q.size(0))
    return given | {"align": "top_left"}


@outside_torch_compile
def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: Any = None,
    zigzag: bool = False,
    return_lse: bool = False,
    device: str | None = None,
    options: str | None = None,
    **clauses: Unpack[Clauses],
) -> Any:
    """This rank's rows of `attn_mlir.attention` on the ranks' q, k and v joined in rank order.

    It has gradients, and holds no more than a few shards at a time. A shard may have any length.
    To balance causal work, the ranks trade pieces before and after. With `zigzag` they hold those
    of `zigzag_positions` already. Positions and lengths count in the whole sequence. `sinks` and
    `score_tables` are the same on all ranks, and get the gradient of this rank's share of the work.
    """
    q, k, v = autocast_if_mixed((q, k, v), torch)
    layout = _checked_layout(q, k, clauses)
    axis = position_axis(layout, q.dim())
    lengths = _gather(torch.tensor([q.size(axis), k.size(axis)], device=q.device), group).T.tolist()
    keywords = _ring_keywords(q, clauses, sum(lengths[0]) == sum(lengths[1]))
    given = working = _given_shards(lengths[0], zigzag), _given_shards(lengths[1], zigzag)
    if (keywords.get("causal") or "window_right" in keywords) and (ranks := len(lengths[0])) > 1:
        working = in_zigzag(sum(lengths[0]), ranks), in_zigzag(sum(lengths[1]), ranks)
    out_dtype = out_element(keywords.pop("out_dtype", None), element_of("q", q.dtype))
    # The backward pass may run outside `default_device`.
    device = choose_device(device, HOST) if q.is_cpu else device
    keywords |= {"layout": layout, "device": device, "options": options}
    sinks = keywords.pop("sinks", None)
    ring = Ring(group, axis, given, working, getattr(torch, out_dtype.name), keywords)
    out, lse = RingAttention.apply(ring, q, k, v, sinks, *keywords.get("score_tables", ()))
    return (out, lse) if return_lse else out

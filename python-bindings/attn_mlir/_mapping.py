"""`block_map`: the op `attn.block_map`, on arrays of any library."""

import dataclasses
from typing import Any, Unpack

import numpy as np

from ._arrays import stream_for, view_of
from ._blocks import BlockMap, checked_block_size, count_blocks
from ._calls import solve
from ._elements import element_of
from ._problem import Clauses, Operand, Problem, check_keywords, describe_attention, lengths_of
from ._replay import note_sizes_matter, replayed
from ._tensors import outside_torch_compile, torch_of
from .score import Traced, trace


def _varies(problem: Problem, axis: int, rank: int) -> bool:
    """Whether the clauses tell apart the sequences, for axis 0, or else the heads."""
    for name in problem.inputs.keys() & {"mask", "bias"}:
        if problem.inputs[name].shape[::-1][rank - 1 - axis :][:1] not in ((), (1,)):
            return True
    has_lengths = problem.inputs.keys() & {"q_lens", "kv_lens", "kv_starts"}
    return bool(axis == 0 and has_lengths) or f"index_cast %{'bh'[axis]} " in problem.regions()


def _describe(attention: Problem, layout: str, size: tuple[int, int]) -> Problem:
    q = attention.inputs["q"].shape
    leading = (q[0], q[2] if layout == "bshd" else q[1])[: len(q) - 2]
    varies = [_varies(attention, axis, len(q)) for axis in range(len(leading))]
    shape = tuple(count if apart else 1 for count, apart in zip(leading, varies, strict=True))
    pattern = (None if varies[0] else 1, *shape[1:], None, None)
    lengths = lengths_of({name: view.shape for name, view in attention.inputs.items()}, layout)
    classes = Operand(element_of("map", "int8"), shape + count_blocks(lengths, size), pattern)
    return dataclasses.replace(
        attention,
        op="block_map",
        leading=2,
        inputs={name: view for name, view in attention.inputs.items() if name != "v"},
        outputs={"map": classes},
        attributes=[*attention.attributes, f"block_size{size}"],
    )


@replayed
def _classify(
    q: Any, k: Any, size: tuple[int, int], device: str | None, stream: Any, clauses: Any
) -> Any:
    note_sizes_matter()
    handle = stream_for(q, stream)
    attention = describe_attention((q, k, k), clauses, False, handle)
    if {len(attention.inputs[name].shape) for name in "qk"} not in ({3}, {4}):
        raise ValueError("q and k must both have rank 3 or 4")
    problem = _describe(attention, clauses.get("layout") or "bhsd", size)
    return solve(problem, q, device, None, {}, handle)


def _with_visible_traced(clauses: Any) -> Any:
    """A call can be replayed with a region's text, but not with a function."""
    check_keywords(clauses)
    visible, tables = clauses.get("visible"), clauses.get("visible_tables") or ()
    if not callable(visible) or clauses.get("score") or not all(map(torch_of, tables)):
        return clauses
    from ._arguments import open_table  # It imports PyTorch.

    opened = [open_table(*pair) for pair in enumerate(tables)]
    return clauses | {"visible": Traced(trace("visible", visible, opened))}


def _shape_of(name: str, array: Any, stream: Any) -> tuple[int, ...]:
    if torch_of(array) or isinstance(array, list | tuple):
        return tuple(np.shape(array))
    return view_of(name, array, stream_for(array, stream)).shape


@outside_torch_compile
def block_map(
    q: Any,
    k: Any,
    *,
    block_size: int | tuple[int, int] = 128,
    device: str | None = None,
    stream: Any = None,
    **clauses: Unpack[Clauses],
) -> BlockMap:
    """Sorts an attention's blocks once, for calls that share a mask. Pass it to them as `blocks`.

    It takes the clauses that hide scores, which those calls need too, and reads only the sizes of
    q and k. A call without `blocks` makes a map of its own.
    """
    layout = clauses.get("layout") or "bhsd"
    if layout == "thd" or clauses.get("out_dtype") is not None:
        raise ValueError('block_map takes neither layout="thd" nor out_dtype')
    if torch_of(clauses.get("bias")):
        clauses["bias"] = clauses["bias"].detach()
    q, k = (x.detach() if torch_of(x) else x for x in (q, k))
    size = checked_block_size(block_size)
    given = _with_visible_traced(clauses) if torch_of(q) else clauses
    classes = _classify(q, k, size, device, stream, given)
    arrays = {"q": q, "k": k, "block_table": clauses.get("block_table")}
    shapes = {name: _shape_of(name, x, stream) for name, x in arrays.items() if x is not None}
    return BlockMap(classes, lengths_of(shapes, layout), size)

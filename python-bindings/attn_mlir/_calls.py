"""Calls on the arrays' memory: each finds its kernel, and runs it."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from ._arrays import (
    allocate,
    check_writable,
    made_current,
    namespace_of,
    same_kind,
    stream_for,
    view_of,
)
from ._cache import find_program
from ._devices import choose_device, common_place
from ._library import c_text, exception_for
from ._problem import Clauses, Layout, Problem, describe_attention, describe_combination
from ._program import Program, Request
from ._replay import Run, note_run
from ._tensors import note_write, outside_torch_compile
from ._view import HOST, Place, View


def execute(
    program: Program, views: list[View], model: Any, place: Place, workspace: Any, stream: int
) -> list[Any]:
    for view, is_written in zip(views, program.is_written, strict=False):
        if is_written:
            note_write(view.owner)
    if place != HOST:
        return program.launch(views, model, place, workspace, stream)
    if workspace is not None or stream:
        raise ValueError("workspace and stream are for arrays on a GPU, and these are on the host")
    return program.run(views, model)


@contextlib.contextmanager
def explained(problem: Problem) -> Iterator[None]:
    """Prefers the verifier's objection to the call's own sizes, which names the numbers."""
    try:
        yield
    except (TypeError, ValueError) as first:
        message = str(first)
        try:
            Request(problem.source(is_static=True), device="ref").emit("attention")
        except (TypeError, ValueError) as second:
            message = str(second)
        # The caller has never seen the text that a location would point into.
        located = re.match(r"<source>[:\d]* error: (?:'attn\.\w+' op )?(.*)", message)
        if located:
            raise exception_for(located[1]) from None
        names = [*problem.inputs, *problem.outputs]
        first.args = (re.sub(r"\bargument (\d+)", lambda m: names[int(m[1])], str(first)),)
        raise first from None


class Buffers(TypedDict, total=False):
    """What the caller may supply to a call."""

    out: Any
    lse: Any
    workspace: Any
    stream: Any


def view_outputs(problem: Problem, buffers: Mapping[str, Any], stream: int) -> dict[str, View]:
    """Those that the caller supplied. The problem takes their types, for the verifier to check."""
    views: dict[str, View] = {}
    for name, operand in problem.outputs.items():
        if (array := buffers.get(name)) is None:
            continue
        view = view_of(name, array, stream)
        check_writable(name, view)
        problem.outputs[name] = operand._replace(element=view.element, shape=view.shape)
        views[name] = view
    return views


def solve(
    problem: Problem,
    model: Any,
    device: str | None,
    options: str | None,
    buffers: Mapping[str, Any],
    stream: int,
) -> Any:
    supplied = view_outputs(problem, buffers, stream)
    place = common_place(problem.arrays | supplied)
    c_text("options", options)
    request = Request(problem.source(), device=choose_device(device, place), options=options)
    with made_current(model, stream), explained(problem):
        program = find_program(request, place)
        made = {
            name: allocate(model, place, operand.shape, operand.element)
            for name, operand in problem.outputs.items()
            if name not in supplied
        }
        views = list(problem.inputs.values())
        views += [supplied.get(n) or view_of(n, made[n], stream) for n in problem.outputs]
        execute(program, views, model, place, buffers.get("workspace"), stream)
    chosen = None if buffers.get("stream") is None else stream
    note_run(Run(program, views, place, buffers.get("workspace"), chosen))
    results = [same_kind(model, made[n]) if n in made else buffers.get(n) for n in problem.outputs]
    return tuple(results) if len(results) > 1 else results[0]


class Keywords(Clauses, Buffers, total=False):
    device: str | None
    options: str | None


def split_keywords(keywords: Keywords) -> tuple[Clauses, Buffers]:
    clauses: Any = dict(keywords)
    buffers: Any = {name: clauses.pop(name, None) for name in Buffers.__annotations__}
    clauses.pop("device", None)
    clauses.pop("options", None)
    if buffers["out"] is not None and clauses.get("out_dtype") is not None:
        raise TypeError("give either out or out_dtype")
    return clauses, buffers


@outside_torch_compile
def attention_on_memory(q: Any, k: Any, v: Any, return_lse: bool, keywords: Keywords) -> Any:
    clauses, buffers = split_keywords(keywords)
    stream = stream_for(q, buffers["stream"])
    wants_lse = return_lse or buffers["lse"] is not None
    problem = describe_attention((q, k, v), clauses, wants_lse, stream)
    return solve(problem, q, keywords.get("device"), keywords.get("options"), buffers, stream)


def _stacked(name: str, parts: Any, stream: Any) -> Any:
    if not isinstance(parts, list | tuple):
        return parts
    handle = stream_for(parts[0], stream) if parts else 0
    views = [view_of(f"{name}[{index}]", part, handle) for index, part in enumerate(parts)]
    if len({(view.shape, view.element, view.place) for view in views}) != 1:
        raise ValueError(f"{name} must list one or more arrays of one shape, type and device")
    with made_current(parts[0], handle):
        return namespace_of(parts[0]).stack(list(parts))


@outside_torch_compile
def combine(
    outs: Any,
    lses: Any,
    *,
    layout: Layout = "bhsd",
    sinks: Any = None,
    return_lse: bool = False,
    out_dtype: Any = None,
    device: str | None = None,
    out: Any = None,
    lse: Any = None,
    stream: Any = None,
) -> Any:
    """Joins attentions over disjoint sets of keys, which are stacked along the first dimension.

    Lists of parts are stacked first. A part whose LSE is -inf is ignored. The keywords are as in
    `attention`.
    """
    outs, lses = _stacked("outs", outs, stream), _stacked("lses", lses, stream)
    handle = stream_for(outs, stream)
    wants_lse = return_lse or lse is not None
    problem = describe_combination(outs, lses, layout, sinks, out_dtype, wants_lse, handle)
    return solve(problem, outs, device, None, {"out": out, "lse": lse}, handle)

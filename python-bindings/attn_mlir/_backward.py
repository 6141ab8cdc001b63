"""`attention_backward`: the gradients of an attention, for arrays of any library."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast

from ._arrays import stream_for, view_of
from ._calls import solve
from ._elements import element_of
from ._problem import Clauses, Operand, Problem, describe_attention
from ._replay import replayed
from ._tensors import outside_torch_compile

# Each gradient's operand, in the order of the op's results.
GRADIENTS = {"dq": "q", "dk": "k", "dv": "v", "d_bias": "bias", "d_sinks": "sinks"}
NO_PAGES = "a paged cache has no gradient: pass k and v without a block_table"
NO_FP8 = "8-bit inputs have no gradient"
NO_TOKEN_FACTORS = "an attention with a factor for each token has no gradient"


class BackwardKeywords(Clauses, total=False):
    dq: Any
    dk: Any
    dv: Any
    d_bias: Any
    d_sinks: Any
    d_tables: Sequence[Any] | None
    workspace: Any
    stream: Any
    device: str | None
    options: str | None


def _describe(
    forward: Problem, given: Mapping[str, Any], wanted: Sequence[str], stream: int
) -> Problem:
    """`given` holds the forward's results, and their gradients."""
    if "block_table" in forward.inputs:
        raise NotImplementedError(NO_PAGES)
    if any(forward.inputs[name].element.bytes == 1 for name in "qkv"):
        raise NotImplementedError(NO_FP8)
    if any(len(view.shape) == 3 for name, view in forward.inputs.items() if "_scale" in name):
        raise NotImplementedError(NO_TOKEN_FACTORS)
    outputs = {}
    for name in wanted:
        if (view := forward.inputs.get(operand := GRADIENTS.get(name, name[2:]))) is None:
            raise ValueError(f"{name} needs {operand}")
        element = element_of(name, "f32") if name == "d_sinks" else view.element
        outputs[name] = Operand(element, view.shape, forward.patterns[operand])
    views = {name: view_of(name, array, stream) for name, array in given.items()}
    patterns = {name: forward.outputs[name.removeprefix("d_")].pattern for name in given}
    return dataclasses.replace(
        forward,
        op="attention_backward",
        inputs=forward.inputs | views,
        patterns=forward.patterns | patterns,
        outputs=outputs,
        attributes=[*forward.attributes, *(name for name in wanted[3:] if name in GRADIENTS)],
    )


def _table_buffers(forward: Problem, are_asked: bool, arrays: Any) -> dict[str, Any]:
    """For each table whose gradient is wanted, the array to write to, or None."""
    tables = {f"d_table{n}": forward.inputs[f"table{n}"] for n in range(forward.score_table_count)}
    if arrays is None:
        arrays = [None] * len(tables)
    if not isinstance(arrays, list | tuple) or len(arrays) != len(tables):
        raise TypeError("d_tables must be a list with an array, or None, for each of score_tables")
    return {
        name: array
        for (name, view), array in zip(tables.items(), arrays, strict=True)
        if array is not None or (are_asked and "f" in view.element.mlir)
    }


@outside_torch_compile
@replayed
def attention_backward(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    d_out: Any,
    d_lse: Any = None,
    *,
    return_d_bias: bool = False,
    return_d_sinks: bool = False,
    return_d_tables: bool = False,
    **keywords: Unpack[BackwardKeywords],
) -> tuple[Any, ...]:
    """(dq, dk, dv), each of its operand's shape and type, as arrays of q's kind.

    `out` and `lse` are what `attention` gave for the same q, k, v and clauses, and `d_out` and
    `d_lse` are the loss's gradients in them. The keywords are as in `attention`, and:

    return_d_bias, return_d_sinks   also return that gradient, in this order
    return_d_tables                 and after them, one for each of `score_tables` that is of floats
    dq, dk, dv, d_bias, d_sinks     arrays to write to; the last two imply their `return_`
    d_tables                        likewise: an array, or None, for each of `score_tables`
    """
    clauses: dict[str, Any] = dict(keywords)
    buffers = {name: clauses.pop(name, None) for name in (*GRADIENTS, "workspace", "stream")}
    device, options = clauses.pop("device", None), clauses.pop("options", None)
    d_tables = clauses.pop("d_tables", None)
    clauses.pop("split_kv", None)  # It only says how the forward shared out its work.
    stream = stream_for(q, buffers["stream"])
    is_asked = {"d_bias": return_d_bias, "d_sinks": return_d_sinks}
    wanted = [n for n in GRADIENTS if is_asked.get(n, True) or buffers[n] is not None]
    given = {"out": out, "lse": lse, "d_out": d_out} | ({} if d_lse is None else {"d_lse": d_lse})
    forward = describe_attention((q, k, v), cast(Clauses, clauses), True, stream)
    tables = _table_buffers(forward, return_d_tables, d_tables)
    problem = _describe(forward, given, [*wanted, *tables], stream)
    return tuple(solve(problem, q, device, options, buffers | tables, stream))

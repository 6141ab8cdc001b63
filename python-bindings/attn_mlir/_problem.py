"""From a call's arrays and keywords to the MLIR of its op. The verifier says what is legal."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from ._arrays import view_of
from ._blocks import BlockMap, check_fit, checked_block_size
from ._clauses import ORIGIN, operand_clauses
from ._dropout import seed_like
from ._elements import BF16, F32, I32, Element, element_of, signless
from ._view import HOST, View
from .score import Table, Traced, as_float, f32_literal, trace_regions

Layout = Literal["bhsd", "bshd", "thd"]


class Clauses(TypedDict, total=False):
    """The op's clauses, and the output's type. None is the same as leaving one out."""

    layout: Layout | None
    kv_layout: Literal["vectorized"] | None
    scale: Any
    softcap: float | None
    causal: bool | None
    align: Literal["top_left", "bottom_right"] | None
    window_left: int | None
    window_right: int | None
    max_n_ctx_q: int | None
    split_kv: int | None
    mask: Any
    bias: Any
    q_lens: Any
    kv_lens: Any
    kv_starts: Any
    cu_seqlens_q: Any
    cu_seqlens_kv: Any
    block_table: Any
    sinks: Any
    q_scale: Any
    k_scale: Any
    v_scale: Any
    dropout: float | None
    seed: Any
    origin: Sequence[int] | None
    score: Callable[..., Any] | None
    score_tables: Sequence[Any] | None
    visible: Callable[..., Any] | None
    visible_tables: Sequence[Any] | None
    blocks: BlockMap | None
    out_dtype: Any


_INDICES = tuple(name for name, row in operand_clauses().items() if row.elements == "i32")
_FACTORS = ("sinks", *(name for name, row in operand_clauses().items() if row.elements == "f32"))
_WORDS = {
    "layout": ("bhsd", "bshd", "thd"),
    "align": ("top_left", "bottom_right"),
    "kv_layout": ("vectorized",),
}
_REALS = ("scale", "softcap", "dropout")
_COUNTS = ("window_left", "window_right", "max_n_ctx_q", "split_kv")
_MAX_ORIGIN = 2**28
_QUERY_BOUNDS = (1, 4, 16, 64, 2**29)  # Each is a kernel.
VECTORIZED_RANK = 5
_KEYWORDS = tuple(Clauses.__annotations__)
ATTRIBUTES = (*_WORDS, "causal", *_REALS, *_COUNTS)

Pattern = tuple[int | None, ...]  # A shape, in which None is a dynamic size.


class Operand(NamedTuple):
    element: Element
    shape: tuple[int, ...]
    pattern: Pattern


@functools.lru_cache(maxsize=1024)
def _memref(element: Element, pattern: Pattern, outer_strides: Pattern = ()) -> str:
    sizes = "".join(f"{'?' if size is None else size}x" for size in pattern)
    outer_strides = outer_strides or (None,) * (len(pattern) - 1)
    outer = "".join(f"{'?' if stride is None else stride}, " for stride in outer_strides)
    strides = f", strided<[{outer}1]>" if outer else ""
    return f"memref<{sizes}{element.mlir}{strides}>"


@dataclasses.dataclass
class Problem:
    """A function on memrefs: the op's leading operands, its other inputs, and its outputs."""

    op: str
    leading: int
    inputs: dict[str, View]
    patterns: dict[str, Pattern]
    outputs: dict[str, Operand]
    attributes: list[str]
    score: Callable[..., Any] | None = None
    unsigned_tables: Collection[str] = ()
    v_strides: Pattern = ()
    v_in_k: int | None = None  # The feature of k at which v starts, if it is a view of that.
    visible: Callable[..., Any] | None = None
    score_table_count: int = 0  # The tables after these are those of `visible`.

    @property
    def arrays(self) -> dict[str, View]:
        return {name: view for name, view in self.inputs.items() if name not in ORIGIN}

    def regions(self, is_static: bool = False) -> str:
        if not (self.score or self.visible):
            return ""
        tables = [
            Table(
                name,
                _memref(view.element, view.shape if is_static else self.patterns[name]),
                view.element,
                len(view.shape),
                name in self.unsigned_tables,
            )
            for name, view in self.inputs.items()
            if name.startswith("table")
        ]
        texts = trace_regions(self.score, self.visible, tables, self.score_table_count)
        return " ".join(texts.values())

    def source(self, is_static: bool = False, any_memory: bool = False) -> bytes:
        """With `any_memory` it does not depend on where v's elements lie."""
        operands = {
            name: Operand(view.element, view.shape, self.patterns[name])
            for name, view in self.inputs.items()
        }
        types = {
            name: _memref(
                operand.element,
                operand.shape if is_static else operand.pattern,
                self.v_strides if name == "v" and not any_memory else (),
            )
            for name, operand in (operands | self.outputs).items()
        }
        leading, others = list(operands)[: self.leading], list(self.arrays)[self.leading :]
        tables = [name for name in others if name.startswith("table")]
        clauses = [f"{name}(%{name} : {types[name]})" for name in others if name not in tables]
        if self.v_in_k is not None and self.op == "attention" and not (is_static or any_memory):
            leading[2] = "k"
            clauses.append(f"v_slice({self.v_in_k}, {self.inputs['v'].shape[-1]})")
        if ORIGIN[0] in types:
            types |= dict.fromkeys(ORIGIN, "index")
            clauses.append(f"origin(%{', %'.join(ORIGIN)})")
        if asked := [name.removeprefix("d_") for name in self.outputs if name.startswith("d_tab")]:
            listed = ", ".join(types[name] for name in asked)
            clauses.append(f"d_tables(%{', %'.join(asked)} : {listed})")
        return (
            f"func.func @{self.op}({', '.join(f'%{name}: {t}' for name, t in types.items())}) {{\n"
            f"  attn.{self.op} %{', %'.join(leading)} {' '.join(clauses + self.attributes)}\n"
            f"    outs(%{', %'.join(self.outputs)} : {', '.join(types[n] for n in self.outputs)})\n"
            f"    : {', '.join(types[name] for name in leading)} {self.regions(is_static)}\n"
            "  return\n}\n"
        ).encode()


def checked_attribute(name: str, value: Any) -> str | bool | float | int:
    """The value, in the plain Python type of its clause."""
    if name in _WORDS:
        if not isinstance(value, str) or value not in _WORDS[name]:
            raise ValueError(f"{name} must be {' or '.join(_WORDS[name])}, not {value!r}")
        return value
    is_bool = isinstance(value, bool | np.bool_)
    if name == "causal":
        if not is_bool:
            raise TypeError(f"causal must be a bool, not {type(value).__name__}")
        return bool(value)
    is_valid = isinstance(value, numbers.Real if name in _REALS else numbers.Integral)
    if is_bool or not is_valid:
        kind = "a number" if name in _REALS else "an integer"
        raise TypeError(f"{name} must be {kind}, not {type(value).__name__}")
    return as_float(value) if name in _REALS else max(1 - 2**63, min(int(value), 2**63 - 1))


def _attribute(name: str, value: Any) -> str:
    plain = checked_attribute(name, value)
    if name == "causal":
        return name if plain else ""
    return f"{name}({f32_literal(plain) if isinstance(plain, float) else plain})"


def checked_origin(origin: Any) -> list[int]:
    is_list = isinstance(origin, list | tuple) and len(origin) == len(ORIGIN)
    if not is_list or not all(isinstance(part, numbers.Integral) for part in origin):
        raise TypeError("origin must be four integers: a batch, a head, a query and a key")
    if not all(0 <= part <= _MAX_ORIGIN for part in origin):
        raise ValueError(f"each part of origin must be from 0 to {_MAX_ORIGIN}, not {origin}")
    return [int(part) for part in origin]


def bound_on_queries(queries: Any) -> Any:
    """What is out of range stays so, for the verifier."""
    return next((x for x in _QUERY_BOUNDS if 0 < queries <= x), queries)


def given_clauses(clauses: Mapping[str, Any], q: Any) -> dict[str, Any]:
    """Without those that change nothing, and in the form that the op takes."""
    given = {name: value for name, value in clauses.items() if value is not None}
    if "seed" in given:
        given["seed"] = seed_like(given["seed"], q)
    if "dropout" in given and checked_attribute("dropout", given["dropout"]) == 0:
        del given["dropout"]
        given.pop("seed", None)
    if "max_n_ctx_q" in given:
        given["max_n_ctx_q"] = bound_on_queries(
            checked_attribute("max_n_ctx_q", given["max_n_ctx_q"])
        )
    if hasattr(given.get("scale"), "__dlpack__") and not isinstance(given["scale"], np.generic):
        if "q_scale" in given or math.prod(given["scale"].shape) != 1:
            raise ValueError("an array as scale must have one element, and excludes q_scale")
        given["scale"], given["q_scale"] = 1.0, given["scale"].reshape(1)
    return given


def check_keywords(clauses: Mapping[str, Any]) -> None:
    """That they are known, and that each function and its tables go together."""
    if unknown := [name for name in clauses if name not in _KEYWORDS]:
        raise TypeError(f"attention has no keyword {min(unknown)!r}")
    # A traced region names its tables by their place in both lists together.
    is_traced = isinstance(clauses.get("visible"), Traced)
    for name in ("score", "visible"):
        function, tables = clauses.get(name), clauses.get(f"{name}_tables")
        is_function = callable(function) or isinstance(function, Traced)
        if not (tables is None or isinstance(tables, list | tuple)) or not (
            is_function or (function is None and (is_traced or not tables))
        ):
            raise TypeError(
                f"{name} must be a function, and {name}_tables a list of the arrays it reads"
            )


def named_tables(given: Mapping[str, Any]) -> list[tuple[str, Any]]:
    names = ("score_tables", "visible_tables")
    return [
        (f"{name}[{n}]", table) for name in names for n, table in enumerate(given.get(name, ()))
    ]


def clause_view(name: str, value: Any, stream: int) -> View:
    """On the host, lengths and factors may be numbers or lists, and of any width."""
    if name in _INDICES + _FACTORS and isinstance(value, int | float | list | tuple):
        value = np.asarray(value, None if name in _INDICES else np.float64)
    view = view_of(name, value, stream)
    if name == "seed":
        return view._replace(element=signless(view.element))
    if name == "blocks" and view.element.mlir in ("i1", "ui8"):
        return view._replace(element=element_of(name, "int8"))
    if view.place != HOST:
        return view
    if name in _FACTORS and view.element.mlir == "f64":
        return view_of(name, view.numpy().astype(np.float32), stream)
    if name in _INDICES and view.element != I32 and "int" in view.element.name:
        # What is out of range stays so: it is refused if it is used, and may be padding.
        clipped = np.clip(view.numpy().astype(np.float64), -(2**31), 2**31 - 1)
        return view_of(name, clipped.astype(np.int32), stream)
    return view


def _dynamic(shape: tuple[int, ...], axes: Sequence[int]) -> Pattern:
    return tuple(None if axis in axes else size for axis, size in enumerate(shape))


def position_axis(layout: str, rank: int) -> int:
    return {"bhsd": rank - 2, "bshd": 1, "thd": 0}[layout]


def lengths_of(shapes: Mapping[str, Sequence[int]], layout: str) -> tuple[int, int]:
    """n_ctx_q and n_ctx_kv, from the shapes of q, k and any block table."""
    q, k = (math.prod(shapes[n][position_axis(layout, len(shapes[n])) :][:1]) for n in "qk")
    if len(shapes["k"]) == VECTORIZED_RANK:
        k = shapes["k"][3]
    return q, k * math.prod(shapes.get("block_table", ())[1:2])


@functools.lru_cache(maxsize=1024)
def _rows_pattern(shape: tuple[int, ...], layout: str) -> Pattern:
    return _dynamic(shape, (0, position_axis(layout, len(shape))))


def value_features(v: Sequence[Any]) -> tuple[Any, ...]:
    """`d_value` from the shape of v, as the end of a shape."""
    return tuple(v[-2:-1] if len(v) == VECTORIZED_RANK else v[-1:])


def lse_of(out: tuple[Any, ...], layout: str) -> tuple[Any, ...]:
    rows = out[:-1]
    return rows if layout == "bhsd" else rows[:-2] + rows[-2:][::-1]


def _pattern(name: str, inputs: Mapping[str, View], layout: str) -> Pattern:
    """Batch sizes, lengths and page counts are dynamic, so that they do not recompile."""
    shape, rank = inputs[name].shape, len(inputs[name].shape)
    if name == "q":
        # One query is decoding, which gets a kernel with tiles of its own.
        is_decode = layout != "thd" and shape[position_axis(layout, rank) :][:1] == (1,)
        return _dynamic(shape, (0,)) if is_decode else _rows_pattern(shape, layout)
    if name in ("k", "v"):
        return _dynamic(shape, (0,)) if "block_table" in inputs else _rows_pattern(shape, layout)
    if name.endswith("_scale") and rank == 3:  # A factor for each token.
        return tuple(1 if size == 1 else None for size in shape)
    if name == "blocks":
        has_batch = rank == len(inputs["q"].shape) and shape[0] != 1
        return _dynamic(shape, (0 if has_batch else -1, rank - 2, rank - 1))
    if clause := operand_clauses(layout == "thd" or len(inputs["q"].shape) == 4).get(name):
        counted = dict(zip(reversed(range(rank)), reversed(clause.shape), strict=False))
        free = [
            axis for axis in range(rank) if counted.get(axis) not in ("n_head", "n_kv_head", "2")
        ]
        return _dynamic(shape, [axis for axis in free if shape[axis] != 1 or not clause.broadcasts])
    return (None,) * rank


def _overlapping_strides(v: View, layout: str) -> Pattern:
    """Rows that overlap get a static stride. Under a dynamic one, AMD's kernels read them again
    as padding, where a weight of 0 turns an infinity into NaN."""
    rank = len(v.shape)
    axis = position_axis(layout, rank)
    if not 0 <= axis < rank - 1 or v.shape[axis] < 2 or 0 in v.shape:
        return ()
    is_copied = min(v.strides) < 0 or (v.strides[-1] != 1 and v.shape[-1] > 1)
    if is_copied or v.strides[axis] >= v.shape[-1]:
        return ()
    # The strides inside it too, or a copy that aligns v would lay its heads over one another.
    return (None,) * axis + v.strides[axis:-1]


def _place_within(k: View, v: View) -> int | None:
    if len(k.shape) in (0, VECTORIZED_RANK) or k[1:5] != (
        v.element,
        v.shape[:-1] + k.shape[-1:],
        v.strides,
        v.place,
    ):
        return None
    first, rest = divmod(v.address - k.address, k.element.bytes)
    is_within = not rest and 0 <= first <= k.shape[-1] - v.shape[-1] and k.strides[-1] == 1
    return first if is_within and 0 not in v.shape else None


def _outputs(out: Operand, layout: str, wants_lse: bool) -> dict[str, Operand]:
    lse = Operand(F32, lse_of(out.shape, layout), lse_of(out.pattern, layout))
    return {"out": out, "lse": lse} if wants_lse else {"out": out}


def out_element(out_dtype: Any, source: Element) -> Element:
    if out_dtype is not None:
        return element_of("out_dtype", out_dtype)
    return BF16 if source.bytes == 1 else source


def _is_square(inputs: Mapping[str, View], layout: str) -> bool:
    """Whether both alignments put the diagonal in the same place."""
    q, k = inputs["q"].shape, inputs["k"].shape
    if layout == "thd" or inputs.keys() & {"q_lens", "kv_lens"}:
        return False
    axis = position_axis(layout, len(q))
    return q[axis:][:1] == k[axis:][:1]


def uses_diagonal(given: Mapping[str, Any]) -> bool:
    names = {"window_left", "window_right", "score", "visible"}
    return bool(given.get("causal") or given.keys() & names)


def describe_attention(
    arrays: Sequence[Any], clauses: Clauses, wants_lse: bool, stream: int
) -> Problem:
    check_keywords(clauses)
    given = given_clauses(clauses, arrays[0])
    attributes = [text for n in ATTRIBUTES if n in given and (text := _attribute(n, given[n]))]
    layout, blocks = given.get("layout", "bhsd"), given.get("blocks")
    if isinstance(blocks, BlockMap):
        given["blocks"] = blocks.classes
        attributes.append(f"block_size{checked_block_size(blocks.block_size)}")

    inputs = {name: view_of(name, array, stream) for name, array in zip("qkv", arrays, strict=True)}
    for name in operand_clauses():
        if name in given:
            inputs[name] = clause_view(name, given[name], stream)
    if blocks is not None:
        check_fit(blocks, lengths_of({name: view.shape for name, view in inputs.items()}, layout))
    if "origin" in given:
        for name, part in zip(ORIGIN, checked_origin(given["origin"]), strict=True):
            inputs[name] = view_of(name, np.int64(part), stream)
    unsigned = []
    for index, (label, table) in enumerate(named_tables(given)):
        name, view = f"table{index}", view_of(label, table, stream)
        inputs[name] = view._replace(element=signless(view.element))
        unsigned += [name] if inputs[name].element != view.element else []
    if uses_diagonal(given) and "align" not in given and _is_square(inputs, layout):
        attributes.insert("layout" in given, "align(top_left)")

    patterns = {name: _pattern(name, inputs, layout) for name in inputs}
    q, features = inputs["q"], value_features(inputs["v"].shape)
    element = out_element(
        given.get("out_dtype"), inputs["v" if q.element.mlir == "i8" else "q"].element
    )
    out = Operand(element, q.shape[:-1] + features, patterns["q"][:-1] + features)
    outputs = _outputs(out, layout, wants_lse)
    strides = () if "block_table" in inputs else _overlapping_strides(inputs["v"], layout)
    problem = Problem(
        "attention", 3, inputs, patterns, outputs, attributes, given.get("score"), unsigned, strides
    )
    problem.visible = given.get("visible")
    problem.v_in_k = None if strides else _place_within(inputs["k"], inputs["v"])
    problem.score_table_count = len(given.get("score_tables", ()))
    return problem


def describe_combination(
    outs: Any, lses: Any, layout: Layout, sinks: Any, out_dtype: Any, wants_lse: bool, stream: int
) -> Problem:
    attributes = [_attribute("layout", layout)]
    partials = view_of("outs", outs, stream)
    inputs = {"outs": partials, "lses": view_of("lses", lses, stream)}
    shape = partials.shape[1:]
    out = Operand(out_element(out_dtype, partials.element), shape, _rows_pattern(shape, layout))
    splits = partials.shape[:1]
    patterns = {"outs": splits + out.pattern, "lses": splits + lse_of(out.pattern, layout)}
    if sinks is not None:
        inputs["sinks"] = clause_view("sinks", sinks, stream)
        patterns["sinks"] = inputs["sinks"].shape
    return Problem("combine", 2, inputs, patterns, _outputs(out, layout, wants_lse), attributes)

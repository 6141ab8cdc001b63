"""PyTorch's operators `attn_mlir::attention_forward` and `attn_mlir::attention_backward`: their
schemas, their kernels, and the shapes of their results. `_autograd` ties the one to the other."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ._backward import GRADIENTS, attention_backward
from ._blocks import BlockMap
from ._calls import attention_on_memory
from ._clauses import operand_clauses
from ._problem import lse_of, value_features
from ._replay import replayed
from ._tensors import outside_torch_compile
from .score import Traced

_WIDEST_LOAD = 16  # Bytes.

# Stored graphs pass arguments by position, so a new one goes at the end of a schema.
_CLAUSES = (
    "Tensor[] score_tables, Tensor? mask=None, Tensor? bias=None, Tensor? sinks=None, "
    "bool causal=False, str? align=None, float? scale=None, float? softcap=None, "
    "bool like_q=False, bool return_lse=False, str? layout=None, "
    "int? window_left=None, int? window_right=None, int? max_n_ctx_q=None, int? split_kv=None, "
    "Tensor? q_lens=None, Tensor? kv_lens=None, Tensor? kv_starts=None, "
    "Tensor? cu_seqlens_q=None, Tensor? cu_seqlens_kv=None, Tensor? block_table=None, "
    "Tensor? q_scale=None, Tensor? k_scale=None, Tensor? v_scale=None, "
    "str? score=None, ScalarType? out_dtype=None, str? device=None, str? options=None, "
    "float? dropout=None, Tensor? seed=None, SymInt[]? origin=None, "
    "str? visible=None, Tensor? blocks=None, int[]? block_size=None, str? kv_layout=None"
)

# `torch.library.custom_op` would do, but that it drops forward-mode tangents without a word.
library = torch.library.Library("attn_mlir", "FRAGMENT")


def define(schema: str) -> Any:
    name = library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    return getattr(torch.ops.attn_mlir, name).default


# `attn_mlir.attention`, with `score` and `visible` as the text of their regions, and the tables of
# both in `score_tables`. Without `return_lse` the second result is empty. With `like_q`, a result
# of q's shape has its dimensions in q's order in memory.
forward_op = define(
    f"attention_forward(Tensor q, Tensor k, Tensor v, {_CLAUSES}) -> (Tensor, Tensor)"
)
# It ends with the forward's own arguments, and gives dq, dk and dv, and then those that are asked
# for: d_bias, d_sinks, and the gradients of the tables with these numbers, in rising order.
backward_op = define(
    "attention_backward(Tensor out, Tensor lse, Tensor d_out, Tensor? d_lse, bool return_d_bias, "
    f"bool return_d_sinks, int[] tables, Tensor q, Tensor k, Tensor v, {_CLAUSES}) -> Tensor[]"
)
# The forward's `out` in layout bhsd. It is causal if `causal_align` names a corner.
attention_op = define(
    "attention(Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? bias, Tensor? sinks, "
    "str? causal_align, float? scale, float? softcap, bool like_q=False) -> Tensor"
)

FORWARD_DEFAULTS = {arg.name: arg.default_value for arg in forward_op._schema.arguments}
_BACKWARD_NAMES = [argument.name for argument in backward_op._schema.arguments]
_WITH_ROWS = frozenset({"q", "k", "v", "out", "d_out"})
_ARRAYS = _WITH_ROWS | {"lse", "d_lse", *operand_clauses()}


def by_name(names: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    """The dispatcher leaves out the last arguments if they have their defaults."""
    return {name: x for name, x in zip(names, arguments, strict=False) if x is not None}


def _is_loadable(tensor: Tensor, has_rows: bool) -> bool:
    """Kernels load a row of q, k or v in the widest pieces that divide it."""
    if tensor.size(-1) > 1 and tensor.stride(-1) != 1:
        return False
    if not has_rows:
        return True
    alignment = math.gcd(_WIDEST_LOAD, tensor.size(-1) * tensor.itemsize)
    steps = (step * tensor.itemsize for step in tensor.stride()[:-1])
    return math.gcd(tensor.data_ptr(), *steps) % alignment == 0


def usable(tensor: Tensor, has_rows: bool = False) -> Tensor:
    """PyTorch's functions take any strides, so the rare layouts that kernels cannot are copied."""
    if tensor.dim() == 0 or _is_loadable(tensor, has_rows):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _as_keywords(call: Mapping[str, Any]) -> Any:
    """For the package's own functions. The results that they are handed say the rest."""
    keywords = {
        name: usable(value, name in _WITH_ROWS) if name in _ARRAYS else value
        for name, value in call.items()
        if name not in ("like_q", "return_lse", "out_dtype", "score_tables", "tables")
    }
    keywords |= {name: Traced(call[name]) for name in call.keys() & {"score", "visible"}}
    if "blocks" in call:
        keywords["blocks"] = BlockMap(keywords["blocks"], None, keywords.pop("block_size", 128))
    if call["score_tables"]:
        keywords["score_tables"] = [usable(table) for table in call["score_tables"]]
    return keywords


def _laid_out_like(model: Tensor, dtype: torch.dtype) -> Tensor:
    """Kernels write rows whose elements are adjacent, and any order of the rest is free."""
    if model.dim() and (tensor := torch.empty_like(model, dtype=dtype)).stride(-1) == 1:
        return tensor
    return model.new_empty(model.shape, dtype=dtype)


def _empty_results(call: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    q, v = call["q"], call["v"]
    source, features = v if q.dtype == torch.int8 else q, value_features(v.shape)
    dtype = call.get("out_dtype", torch.bfloat16 if source.itemsize == 1 else source.dtype)
    if call.get("like_q") and (q.size(-1),) == features:
        out = _laid_out_like(q, dtype)
    else:
        out = q.new_empty((*q.shape[:-1], *features), dtype=dtype)
    rows = lse_of(tuple(out.shape), call.get("layout", "bhsd")) if call.get("return_lse") else (0,)
    return out, q.new_empty(rows, dtype=torch.float32)


def _empty_gradients(call: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are asked for, as the keywords of `attention_backward`."""
    gradients: dict[str, Any] = {}
    for name, operand in GRADIENTS.items():
        if operand in call and call.get(f"return_{name}", True):
            dtype = torch.float32 if operand == "sinks" else call[operand].dtype
            gradients[name] = _laid_out_like(call[operand], dtype)
    gradients["d_tables"] = [
        table.new_empty(table.shape) if index in call["tables"] else None
        for index, table in enumerate(call["score_tables"])
    ]
    return gradients


def _listed(gradients: Mapping[str, Any]) -> list[Tensor]:
    return [x for x in (*map(gradients.get, GRADIENTS), *gradients["d_tables"]) if x is not None]


@replayed
def run_forward(call: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """The op's kernel. `call` leaves out what is None."""
    out, lse = _empty_results(call)
    keywords = _as_keywords(call) | {"out": out, "lse": lse if call.get("return_lse") else None}
    attention_on_memory(keywords.pop("q"), keywords.pop("k"), keywords.pop("v"), False, keywords)
    return out, lse


@replayed
def run_backward(call: Mapping[str, Any]) -> list[Tensor]:
    gradients = _empty_gradients(call)
    attention_backward(**_as_keywords(call), **gradients)
    return _listed(gradients)


@outside_torch_compile
def _run_forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    return run_forward(by_name(FORWARD_DEFAULTS, arguments))


@outside_torch_compile
def _run_backward(*arguments: Any) -> list[Tensor]:
    return run_backward(by_name(_BACKWARD_NAMES, arguments))


def _fake_forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _empty_results(by_name(FORWARD_DEFAULTS, arguments))


def _fake_backward(*arguments: Any) -> list[Tensor]:
    return _listed(_empty_gradients(by_name(_BACKWARD_NAMES, arguments)))


def _map_forward(info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, tuple[int, int]]:
    """One call for each slice. PyTorch's own such loop takes no list of tensors."""

    def part(value: Any, axis: Any, index: int) -> Any:
        if isinstance(axis, list | tuple):
            return [part(*pair, index) for pair in zip(value, axis, strict=True)]
        return value if axis is None else value.select(axis, index)

    results = [forward_op(*part(list(arguments), axes, index)) for index in range(info.batch_size)]
    return tuple(torch.stack(parts) for parts in zip(*results, strict=True)), (0, 0)


library.impl(forward_op, _run_forward, "CompositeExplicitAutograd")
library.impl(backward_op, _run_backward, "CompositeExplicitAutograd")
torch.library.register_fake(forward_op, _fake_forward, lib=library)
torch.library.register_fake(backward_op, _fake_backward, lib=library)
torch.library.register_vmap(forward_op, _map_forward, lib=library)

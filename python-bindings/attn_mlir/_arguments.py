"""From the keywords of a call to the arguments of the operator. torch.compile traces all of this,
the score function too, so it notices when a number that the function reads has changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias
from torch.utils._pytree import tree_leaves

from ._arrays import view_of
from ._autograd import call_forward
from ._blocks import BlockMap, check_fit, checked_block_size
from ._clauses import operand_clauses
from ._dlpack import Exported
from ._dropout import draw_seed
from ._elements import ELEMENTS, element_of, signless
from ._library import c_text
from ._operator import attention_op, library
from ._problem import (
    ATTRIBUTES,
    check_keywords,
    checked_attribute,
    checked_origin,
    given_clauses,
    lengths_of,
    named_tables,
)
from ._replay import replayed
from ._tensors import needs_gradient, outside_torch_compile
from ._view import HOST
from .score import Table, trace_regions

_ELEMENTS = {getattr(torch, element.name): element for element in ELEMENTS}
_OPERANDS = tuple(operand_clauses())
# The clauses that may be numbers or lists, and their type. Lengths keep their own, to be checked.
_LISTED = {
    name: None if row.elements == "i32" else torch.float32
    for name, row in operand_clauses().items()
    if row.elements in ("i32", "f32") or name == "sinks"
}


@outside_torch_compile
def _from_another_library(name: str, array: Any) -> Tensor:
    """A host array is copied, since autograd would not notice a change before the backward pass."""
    view = view_of(name, array, 0)
    if view.place != HOST:
        return torch.from_dlpack(array)
    return torch.from_dlpack(Exported(view.numpy().copy()))


def _from_list(name: str, value: Any) -> Tensor:
    if needs_gradient(tree_leaves(value), torch):
        raise ValueError(f"{name} is a list of tensors that require grad: stack them")
    return torch.tensor(value, dtype=_LISTED[name], device="cpu")


def _as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, CausalBias):
        raise TypeError(f"{name} is a CausalBias, whose values are not its memory")
    if isinstance(value, Tensor):
        return value
    if name in _LISTED and isinstance(value, int | float | list | tuple):
        return _from_list(name, value)
    if isinstance(value, np.ndarray) and torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(value)
    return _from_another_library(name, value)


def open_table(index: int, tensor: Tensor) -> Table:
    name = f"table{index}"
    element = _ELEMENTS.get(tensor.dtype) or element_of(f"score_tables[{index}]", tensor.dtype)
    return Table(name, f"!{name}", signless(element), tensor.dim(), element.mlir.startswith("u"))


def _dtype(out_dtype: Any) -> torch.dtype:
    if isinstance(out_dtype, torch.dtype):
        return out_dtype
    return getattr(torch, element_of("out_dtype", out_dtype).name)


@replayed
def attention_on_operator(
    q: Tensor, k: Any, v: Any, return_lse: bool, keywords: Mapping[str, Any], like_q: bool = False
) -> Any:
    given = given_clauses(keywords, q)
    call: dict[str, Any] = {
        name: given.pop(name) for name in ("device", "options") if name in given
    }
    for name, text in call.items():
        c_text(name, text)
    check_keywords(given)
    call.update(
        {name: checked_attribute(name, given[name]) for name in ATTRIBUTES if name in given}
    )
    blocks = given.get("blocks")
    if isinstance(blocks, BlockMap):
        given["blocks"], call["block_size"] = blocks.classes, checked_block_size(blocks.block_size)
    call.update({name: _as_tensor(name, given[name]) for name in _OPERANDS if name in given})
    tables = [_as_tensor(label, table) for label, table in named_tables(given)]
    # They are read as f32, and that is the widest that a gradient can be.
    tables = [x.float() if x.dtype == torch.float64 and x.requires_grad else x for x in tables]
    if "origin" in given:
        call["origin"] = checked_origin(given["origin"])
    described = [open_table(*pair) for pair in enumerate(tables)]
    own = len(given.get("score_tables", ()))
    call.update(trace_regions(given.get("score"), given.get("visible"), described, own))
    if "out_dtype" in given:
        call["out_dtype"] = _dtype(given["out_dtype"])
    q, k, v = _as_tensor("q", q), _as_tensor("k", k), _as_tensor("v", v)
    if blocks is not None:
        shapes = {"q": q.shape, "k": k.shape}
        shapes["block_table"] = call["block_table"].shape if "block_table" in call else ()
        check_fit(blocks, lengths_of(shapes, call.get("layout", "bhsd")))
    call.update(q=q, k=k, v=v, score_tables=tables, like_q=like_q, return_lse=bool(return_lse))
    out, lse = call_forward(call)
    return (out, lse) if return_lse else out


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    sinks: Tensor | None,
    causal_align: str | None,
    scale: float | None,
    softcap: float | None,
    like_q: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """What `attn_mlir::attention` stands for: the clauses that PyTorch's models need."""
    # The dispatcher would read a number out of such a tensor.
    if needs_gradient((scale, softcap), torch):
        raise ValueError("scale or softcap requires grad, but attn compiles them in")
    call: dict[str, Any] = {"q": q, "k": k, "v": v, "score_tables": [], "like_q": like_q}
    call.update(mask=mask, bias=bias, sinks=sinks, scale=scale, softcap=softcap)
    call.update(causal=causal_align is not None, align=causal_align)
    if dropout:
        call.update(dropout=dropout, seed=draw_seed(q))
    return call_forward({name: x for name, x in call.items() if x is not None})[0]


library.impl(attention_op, attend, "CompositeImplicitAutograd")

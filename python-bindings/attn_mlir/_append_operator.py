"""PyTorch's operator `attn_mlir::append_kv`, through which a tracer sees the writes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ._append import append_on_memory
from ._operator import by_name, define, library, usable
from ._replay import replayed
from ._tensors import needs_gradient, outside_torch_compile

# A schema says once whether a tensor is written, so scales that are computed have their own places.
append_op = define(
    "append_kv(Tensor(a!) k_cache, Tensor(b!)? v_cache, Tensor k, Tensor? v, Tensor slots, "
    "Tensor? k_scale=None, Tensor? v_scale=None, "
    "Tensor(c!)? k_scale_out=None, Tensor(d!)? v_scale_out=None, "
    "str? layout=None, str? kv_layout=None, str? device=None) -> ()"
)
_NAMES = [argument.name for argument in append_op._schema.arguments]


@outside_torch_compile
@replayed
def _run(*arguments: Any) -> None:
    call = by_name(_NAMES, arguments)
    read = ("k", "v", "slots", "k_scale", "v_scale")
    arrays = {name: usable(call[name], name in ("k", "v")) for name in read if name in call}
    for name in ("k_cache", "v_cache", "k_scale_out", "v_scale_out"):
        if name in call:
            if name.removesuffix("_out") in arrays:
                raise ValueError(f"give either {name.removesuffix('_out')} or {name}")
            arrays[name.removesuffix("_out")] = call[name]
    computes = "k_scale_out" in call or "v_scale_out" in call
    append_on_memory(
        arrays, call.get("layout"), call.get("kv_layout"), computes, call.get("device"), None
    )


library.impl(append_op, _run, "CompositeExplicitAutograd")
torch.library.register_fake(append_op, lambda *_: None, lib=library)


def append_on_operator(
    arrays: Mapping[str, Any],
    layout: str | None,
    kv_layout: str | None,
    compute_scales: bool,
    device: str | None,
) -> None:
    if needs_gradient(arrays.values(), torch):
        raise ValueError("an argument requires grad, but append_kv has none: use torch.no_grad()")

    def as_tensor(name: str, dtype: torch.dtype) -> Any:
        given = arrays.get(name)
        if given is None or isinstance(given, Tensor):
            return given
        return torch.tensor(given, dtype=dtype, device=arrays["k"].device)

    if compute_scales:
        scales = [None, None, arrays["k_scale"], arrays.get("v_scale")]
    else:
        scales = [
            as_tensor("k_scale", torch.float32),
            as_tensor("v_scale", torch.float32),
            None,
            None,
        ]
    leading = [arrays.get(name) for name in ("k_cache", "v_cache", "k", "v")]
    append_op(*leading, as_tensor("slots", torch.int64), *scales, layout, kv_layout, device)

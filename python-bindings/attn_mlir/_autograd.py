"""What autograd sees of the operators. A gradient that attn lacks raises, and is never dropped."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ._backward import GRADIENTS, NO_FP8, NO_PAGES, NO_TOKEN_FACTORS
from ._devices import choose_device
from ._operator import (
    FORWARD_DEFAULTS,
    backward_op,
    by_name,
    define,
    forward_op,
    library,
    run_backward,
    run_forward,
)
from ._replay import is_eager
from ._tensors import is_tracing, refuse_tangent
from ._view import HOST
from .score import reads_table

# torch.compile traces the backward pass even if it never runs, so only running it may fail.
_refusal_op = define("no_gradient(Tensor d_out, str reason) -> Tensor")


def _refuse(d_out: Tensor, reason: str) -> Tensor:
    raise NotImplementedError(f"attn_mlir's attention cannot be differentiated here: {reason}")


def _tensors_among(arguments: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for argument in arguments:
        if isinstance(argument, Tensor):
            tensors.append(argument)
        elif isinstance(argument, list):
            tensors += _tensors_among(argument)
    return tensors


def _is_recorded(tensors: Sequence[Tensor]) -> bool:
    """Whether a call on these goes into autograd's graph."""
    for tensor in tensors:
        refuse_tangent("an input", tensor, torch)
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return False
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            "attn_mlir's attention has no gradients under torch.func: use torch.autograd outside "
            "it, or torch.no_grad()"
        )
    return True


def _below_autograd(op: Any, *arguments: Any, **keywords: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*arguments, **keywords)


def _why_no_gradient(call: Mapping[str, Any], needed: Sequence[str]) -> str | None:
    if "block_table" in call:
        return NO_PAGES
    if call["k"].itemsize == 1:
        return NO_FP8
    if any(x is not None and x.dim() == 3 for x in (call.get(f"{n}_scale") for n in "qkv")):
        return NO_TOKEN_FACTORS
    for name in needed:
        if name not in (*GRADIENTS.values(), "score_tables"):
            return f"{name} requires grad, but only q, k, v, bias, sinks and tables have gradients"
    return None


def _named_tensors(call: Mapping[str, Any]) -> tuple[list[str], list[Tensor]]:
    """q, k and v, the tables, and then the others."""
    others = [n for n, x in call.items() if isinstance(x, Tensor) and n not in ("q", "k", "v")]
    tables = call["score_tables"]
    names = ["q", "k", "v", *["score_tables"] * len(tables), *others]
    return names, [call["q"], call["k"], call["v"], *tables, *(call[name] for name in others)]


class _Attention(torch.autograd.Function):
    """Autograd does not look inside containers, so the call's tensors follow it, one by one."""

    @staticmethod
    def forward(ctx: Any, given: tuple[Any, ...], *tensors: Tensor) -> tuple[Tensor, Tensor]:
        call, ctx.names, is_direct = given
        whole = call | {"return_lse": True}
        out, lse = run_forward(whole) if is_direct else _below_autograd(forward_op, **whole)
        ctx.save_for_backward(out, lse, *tensors)
        ctx.set_materialize_grads(False)
        # Only `save_for_backward` may hold a tensor, or checkpointing could not free it.
        ctx.call = call | dict.fromkeys(ctx.names)
        # The backward pass may run outside `default_device`. A traced graph decides when it runs.
        if out.is_cpu and not is_tracing(torch):
            ctx.call["device"] = choose_device(call.get("device"), HOST)
        if not call.get("return_lse"):
            lse = lse.new_empty(0)
            ctx.mark_non_differentiable(lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Any, ...]:
        out, lse, *tensors = ctx.saved_tensors
        named = list(zip(ctx.names, tensors, ctx.needs_input_grad[1:], strict=True))
        call = ctx.call | {name: tensor for name, tensor, _ in named}
        call["score_tables"] = [tensor for name, tensor, _ in named if name == "score_tables"]
        needed = [name for name, _, is_needed in named if is_needed]
        if reason := _why_no_gradient(call, needed):
            never = _refusal_op(d_lse if d_out is None else d_out, reason)
            return None, *(never.to(x.dtype).expand_as(x) if need else None for _, x, need in named)
        call |= {"out": out, "lse": lse, "d_out": torch.zeros_like(out) if d_out is None else d_out}
        call |= {"return_d_bias": "bias" in needed, "return_d_sinks": "sinks" in needed}
        if d_lse is not None and call.get("return_lse"):
            call["d_lse"] = d_lse
        # The tables follow q, k and v. As elsewhere in PyTorch, one that is not read gets None.
        tables = call["tables"] = [
            index
            for index in range(len(call["score_tables"]))
            if named[3 + index][2] and reads_table(call.get("score"), index)
        ]
        given = [out, *tensors, *(x for x in (d_out, d_lse) if x is not None)]
        if not torch.is_grad_enabled() and is_eager(given):
            results = run_backward(call)
        else:
            results = backward_op(**{"d_lse": None} | call)
        places = [0, 1, 2, *(ctx.names.index(name) for name in ("bias", "sinks") if name in needed)]
        gradients = dict(zip(places + [3 + index for index in tables], results, strict=True))
        return None, *(gradients.get(n) if need else None for n, (_, _, need) in enumerate(named))


class _Gradients(torch.autograd.Function):
    """Under `create_graph`. The first gradients are good, and only a second pass raises."""

    @staticmethod
    def forward(ctx: Any, arguments: Sequence[Any], *tensors: Tensor) -> Any:
        return tuple(_below_autograd(backward_op, *arguments))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        raise NotImplementedError("attn_mlir's attention has no double backward")


def _forward(*arguments: Any) -> Any:
    call = by_name(FORWARD_DEFAULTS, arguments)
    names, tensors = _named_tensors(call)
    if not _is_recorded(tensors):
        return _below_autograd(forward_op, *arguments)
    return _Attention.apply((call, names, False), *tensors)


def call_forward(call: dict[str, Any]) -> Any:
    """As the op. The dispatcher would take longer than all else that an eager call does."""
    if torch.compiler.is_compiling():
        return forward_op(**call)
    names, tensors = _named_tensors(call)
    if not is_eager(tensors):
        return forward_op(**call)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return _Attention.apply((call, names, True), *tensors)
    return run_forward(call)


def _backward(*arguments: Any) -> Any:
    tensors = _tensors_among(arguments)
    if not _is_recorded(tensors):
        return _below_autograd(backward_op, *arguments)
    return list(_Gradients.apply(arguments, *tensors))


library.impl(forward_op, _forward, "Autograd")
library.impl(backward_op, _backward, "Autograd")
library.impl(_refusal_op, _refuse, "CompositeExplicitAutograd")
torch.library.register_fake(_refusal_op, lambda d_out, _: d_out.new_empty(()), lib=library)

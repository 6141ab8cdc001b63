"""A call on PyTorch's tensors is recorded once, and from then on repeated in C.

It can be if all that it did was to make its results, and to run one program on those and on its
own arguments. `native/Signature.h` says which later calls count as the same.
"""

import contextlib
import dataclasses
import functools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from ._devices import choose_device
from ._elements import ELEMENTS
from ._library import load_extension
from ._threads import thread_limit
from ._view import HOST, Place, View

_MOST_SIGNATURES = 4096  # Numbers count by their value, so there is no end to them.
_MOST_RECORDINGS = 16  # Of one signature. They differ in sizes that are compiled in.
_Function = TypeVar("_Function", bound=Callable[..., Any])
_replay = load_extension("attn_replay").replay


class _Hooks(NamedTuple):
    tensor: type
    parameter: type
    value_types: frozenset[type]
    host_device: Callable[[], str]
    host_threads: Callable[[], int]
    current_gpu: Any
    current_stream: Any
    note_write: Callable[[Any], None]
    as_bytes: dict[str, Any]


class _Made(NamedTuple):
    sizes: tuple[int, ...]  # Each is the number of one of the call's sizes, or minus a size.
    order: tuple[int, ...]  # Of the dimensions in memory, from the innermost.
    keywords: dict[str, Any]


class _Operand(NamedTuple):
    place: int  # Among the call's tensors and then those made. A scalar x is -1 - x.
    element: int
    is_written: bool


class _Recording(NamedTuple):
    handle: int  # An AttnFunction on a GPU, and else an AttnProgram.
    gpu: int | None
    stream: int | None  # None for the current one.
    shapes: bytes | None  # If it holds only for these sizes and strides.
    made: tuple[_Made, ...]
    operands: tuple[_Operand, ...]
    workspace: tuple[int, int] | None  # The place and the bytes of one that is given.
    result: Any  # With a place for each tensor.
    planned: list[Any]  # The last replay's sizes, and the bytes of its workspace.
    program: object  # It owns the handle.


class Run(NamedTuple):
    program: Any
    views: Sequence[View]
    place: Place
    workspace: Any
    stream: int | None


@dataclasses.dataclass
class _Recorder:
    runs: list[Run] = dataclasses.field(default_factory=list)
    reads_sizes: bool = False


class _Thread(threading.local):
    recorder: _Recorder | None = None


class _NotRepeatable(Exception):
    pass


_thread = _Thread()
# An empty tuple says that such a call cannot be repeated.
_tables: list[dict[Any, tuple[_Recording, ...]]] = []
replays = [0]


def note_run(run: Run) -> None:
    if _thread.recorder:
        _thread.recorder.runs.append(run)


def note_sizes_matter() -> None:
    """The call has looked at more of its sizes than whether they are 0, 1 or equal."""
    torch = sys.modules.get("torch")
    if torch and not torch.compiler.is_compiling() and _thread.recorder:
        _thread.recorder.reads_sizes = True


def forget_recordings() -> None:
    for table in _tables:
        table.clear()


class _Places:
    """Numbers the call's tensors, and after them its results."""

    def __init__(self, given: Sequence[Any], sizes: Sequence[int]) -> None:
        self.tensors, self.sizes = list(given), sizes
        self.made: list[_Made] = []

    def find(self, tensor: Any) -> int:
        for place, known in enumerate(self.tensors):
            if known is tensor:
                return place
        raise _NotRepeatable

    def of_result(self, result: Any, views: Sequence[View]) -> Any:
        if type(result) in (tuple, list):
            return type(result)(self.of_result(part, views) for part in result)
        if result is None:
            return None
        if not any(known is result for known in self.tensors):
            self._add(result, any(view.owner is result for view in views))
        return self.find(result)

    def _add(self, tensor: Any, is_filled: bool) -> None:
        torch = sys.modules["torch"]
        if type(tensor) is not torch.Tensor or tensor.requires_grad or tensor._is_view():
            raise _NotRepeatable
        if (tensor.numel() and not is_filled) or tensor.device != self.tensors[0].device:
            raise _NotRepeatable
        sizes = tuple(self.sizes.index(x) if x in self.sizes else -x for x in tensor.shape)
        order = sorted(range(tensor.dim()), key=lambda d: (tensor.stride(d), tensor.size(d), -d))
        self.made.append(_Made(sizes, tuple(order), {"dtype": tensor.dtype}))
        self.tensors.append(tensor)

    def of_operand(self, view: View) -> int:
        if not view.shape and view.element.mlir == "i64" and not hasattr(view.owner, "data_ptr"):
            return -1 - int(view.numpy())  # A part of `origin`.
        return self.find(view.owner)


def _describe(recorder: _Recorder, result: Any, call: Sequence[Any]) -> _Recording:
    _, given, sizes, shapes = call
    if len(recorder.runs) != 1:
        raise _NotRepeatable
    (program, views, place, workspace, stream), places = recorder.runs[0], _Places(given, sizes)
    result = places.of_result(result, views)
    operands = tuple(
        _Operand(places.of_operand(view), ELEMENTS.index(view.element), is_written)
        for view, is_written in zip(views, program.is_written, strict=True)
    )
    if workspace is not None:
        workspace = places.find(workspace), math.prod(workspace.shape) * workspace.itemsize
    is_derived = any(size < 0 for made in places.made for size in made.sizes)
    return _Recording(
        program.handle if place == HOST else program.function,
        None if place == HOST else place.ordinal,
        stream,
        shapes if recorder.reads_sizes or is_derived or workspace else None,
        tuple(places.made),
        operands,
        workspace,
        result,
        [None, 0],
        program,
    )


def _record(table: dict[Any, Any], call: Sequence[Any], run: Callable[[], Any]) -> Any:
    recorder = _thread.recorder = _Recorder()
    try:
        result = run()
    finally:
        _thread.recorder = None
    if len(table) >= _MOST_SIGNATURES:
        table.clear()
    known = table.setdefault(call[0], ())
    with contextlib.suppress(_NotRepeatable):
        table[call[0]] = (_describe(recorder, result, call), *known[: _MOST_RECORDINGS - 1])
    return result


@functools.cache
def _from_torch(torch: Any) -> tuple[_Hooks, Callable[[], Any]]:
    """And a function that gives PyTorch's modes, or None if one of them has to see the call."""
    own, forward_ad, pre_dispatch = (
        torch._C,
        torch.autograd.forward_ad,
        torch._C.DispatchKey.PreDispatch,
    )

    def modes() -> Any:
        if (
            own._len_torch_dispatch_stack()
            or own._are_functorch_transforms_active()
            or own._is_tracing()
            or forward_ad._current_level >= 0
            or own._dispatch_tls_is_dispatch_key_included(pre_dispatch)
        ):
            return None
        if not own._is_any_autocast_enabled():
            return torch.is_grad_enabled()
        casts = [
            torch.is_autocast_enabled(x) and torch.get_autocast_dtype(x) for x in ("cpu", "cuda")
        ]
        return torch.is_grad_enabled(), casts

    hooks = _Hooks(
        torch.Tensor,
        torch.nn.Parameter,
        frozenset({str, torch.dtype, torch.cuda.Stream}),
        functools.partial(choose_device, None, HOST),
        thread_limit,
        getattr(own, "_cuda_getDevice", None),
        getattr(own, "_cuda_getCurrentRawStream", None),
        torch.autograd.graph.increment_version,
        {"dtype": torch.uint8},
    )
    return hooks, modes


def is_eager(tensors: Sequence[Any]) -> bool:
    """Whether nothing but autograd has to see a call on these, so that it needs no dispatcher."""
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling():
        return False
    hooks, find_modes = _from_torch(torch)
    return find_modes() is not None and all(
        type(x) in hooks[:2] and not (x.is_meta or x.is_neg() or x._is_zerotensor())
        for x in tensors
    )


def replayed(function: _Function) -> _Function:
    """For a function that reads no tensor's values, and changes nothing but through a kernel."""
    table: dict[Any, tuple[_Recording, ...]] = {}
    _tables.append(table)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or torch.compiler.is_compiling() or _thread.recorder:
            return function(*arguments, **keywords)
        hooks, find_modes = _from_torch(torch)
        if (modes := find_modes()) is None:
            return function(*arguments, **keywords)
        is_done, result = _replay(hooks, table, (arguments, keywords, modes))
        if is_done:
            replays[0] += 1
            return result
        if result is None:
            return function(*arguments, **keywords)
        return _record(table, result, functools.partial(function, *arguments, **keywords))

    return cast(_Function, call)

"""A compiled function: AttnProgram, and the request that it comes from."""

import ctypes
import functools
import math
import sys
import threading
import warnings
import weakref
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from . import _library as c
from ._arrays import allocate, view_of
from ._elements import U8
from ._library import c_text, checked, library
from ._tensors import note_write
from ._threads import thread_limit
from ._view import HOST, Place, View, view_of_tensor


def is_gpu(device: str | None) -> bool:
    return device in ("hip", "cuda", "cuda:sm_80")


class Request(NamedTuple):
    source: bytes | None = None
    problem: str | None = None
    function: str | None = None
    device: str | None = None
    chip: str | None = None
    options: str | None = None
    source_name: str | None = None

    def to_c(self) -> c.Request:
        texts = ("problem", "function", "device", "chip", "options")
        return c.Request(
            source=self.source,
            sourceSize=len(self.source or b""),
            sourceName=c_text("the source's name", self.source_name),
            **{name: c_text(name, getattr(self, name)) for name in texts},
        )

    def emit(self, stage: str) -> str:
        if stage not in c.STAGES:
            raise ValueError(f"stage must be one of {', '.join(c.STAGES)}, not {stage!r}")
        text = c.Bytes()
        checked(library.attnEmit, self.to_c(), c.STAGES.index(stage), text)
        return text.take_text()


class Binary(NamedTuple):
    manifest: bytes
    code_object: bytes


def find_chip(device: str) -> c.Chip:
    chip = c.Chip()
    try:
        checked(library.attnDeviceChip, c_text("device", device), chip)
    except ValueError as error:
        if is_gpu(device):  # The argument is good, and the machine is at fault.
            raise RuntimeError(str(error)) from None
        raise
    return chip


def _watch_signals(caught: list[BaseException]) -> Generator[bool, None, None]:
    """Yields whether a run may go on.

    Python runs pending signal handlers as soon as it runs anything. In a plain callback that is
    before its `try`, and ctypes would drop the KeyboardInterrupt. A generator resumes inside it.
    """
    try:
        yield True
        while True:
            yield True
    except GeneratorExit:
        raise
    except BaseException as error:
        caught.append(error)
    while True:
        yield False


def _run_interruptibly(options: c.RunOptions, function: Any, *arguments: Any) -> None:
    """`options` is among the arguments, or inside one."""
    caught: list[BaseException] = []
    if threading.current_thread() is threading.main_thread():
        watcher = _watch_signals(caught)
        next(watcher)
        options.progress = c.Progress(watcher.__next__)
        options.progressSeconds = 0.05
    try:
        checked(function, *arguments)
    finally:
        if caught:
            raise caught[0] from None


def _tensors(views: Sequence[View]) -> ctypes.Array[c.Tensor]:
    return (c.Tensor * len(views))(*(view.tensor() for view in views))


class Program:
    def __init__(self, request: Request, binary: Binary | None = None) -> None:
        """With `binary`, nothing is lowered."""
        self.request = request
        c_request = request.to_c()
        if binary:
            c_request.manifest, c_request.codeObject = binary
            c_request.codeObjectSize = len(binary.code_object)
        # This appends without running Python code, which a pending Ctrl-C would be lost in.
        self.messages: list[bytes] = []
        c_request.notify, c_request.notifyContext = c.Notify(self.messages.insert), sys.maxsize
        self.handle = checked(library.attnCompile, c_request)
        # At exit, daemon threads may still be running it.
        weakref.finalize(self, library.attnProgramFree, self.handle).atexit = False
        self.result_count: int = library.attnProgramResultCount(self.handle)
        self.is_written: list[bool] = [
            library.attnProgramWritesArgument(self.handle, index)
            for index in range(library.attnProgramArgumentCount(self.handle))
        ]
        for message in self.messages:
            warnings.warn(message.decode(errors="replace"), stacklevel=2)

    @functools.cached_property
    def binary(self) -> Binary:
        parts = library.attnProgramManifest, library.attnProgramCodeObject
        return Binary(*(part(self.handle).contents.read() for part in parts))

    @functools.cached_property
    def function(self) -> int:
        return int(checked(library.attnProgramFunction, self.handle))

    def run(self, arguments: Sequence[View], model: Any) -> list[Any]:
        """On host data. The results are new arrays, as `allocate` makes them."""
        results = (c.Tensor * self.result_count)()
        call = c.Call(_tensors(arguments), len(arguments), results, len(results))
        options = c.RunOptions(threads=thread_limit())
        try:
            _run_interruptibly(options, library.attnProgramRun, self.handle, call, options)
            views = [view_of_tensor(result, HOST) for result in results]
            arrays = [allocate(model, HOST, view.shape, view.element) for view in views]
            for array, view in zip(arrays, views, strict=True):
                view_of("a result", array, 0).numpy()[...] = view.numpy()
            return arrays
        finally:
            for result in results:
                library.attnTensorFree(result)

    def _plan(self, arguments: Sequence[View]) -> tuple[c.Call, int]:
        results = (c.Tensor * self.result_count)()
        call = c.Call(_tensors(arguments), len(arguments), results, len(results))
        workspace_bytes = ctypes.c_size_t()
        checked(library.attnFunctionPlan, self.function, call, workspace_bytes)
        return call, workspace_bytes.value

    def workspace_bytes(self, arguments: Sequence[View]) -> int:
        return self._plan(arguments)[1]

    def launch(
        self, arguments: Sequence[View], model: Any, place: Place, workspace: Any, stream: int
    ) -> list[Any]:
        """On device data: only enqueues. What is not supplied comes from the model's library."""
        call, needed = self._plan(arguments)
        arrays = []
        for index in range(self.result_count):
            planned = view_of_tensor(call.results[index], place)
            arrays.append(allocate(model, place, planned.shape, planned.element))
            call.results[index] = view_of("a result", arrays[-1], stream).tensor()
        address, size, _owner = _find_workspace(workspace, needed, model, place, stream)
        checked(library.attnFunctionLaunch, self.function, call, address, size, stream)
        return arrays

    def model(self, arguments: Sequence[View], sizes: str | None, sample: bool) -> tuple[str, str]:
        """The stats and the profile. With no arguments, they are random ones."""
        if arguments and len(arguments) != len(self.is_written):
            raise TypeError(
                f"the function takes {len(self.is_written)} arguments, not {len(arguments)}"
            )
        request = c.ModelRequest(
            _tensors(arguments) if arguments else None, c_text("sizes", sizes), sample
        )
        stats, profile = c.Bytes(), c.Bytes()
        function = library.attnProgramModel
        _run_interruptibly(request.options, function, self.handle, request, stats, profile)
        return stats.take_text(), profile.take_text()


def _find_workspace(
    given: Any, needed: int, model: Any, place: Place, stream: int
) -> tuple[int, int, object]:
    """Its address, its size in bytes, and what keeps it alive."""
    if given is None:
        if not needed:
            return 0, 0, None
        array = allocate(model, place, (needed + c.WORKSPACE_ALIGNMENT,), U8)
        view = view_of("workspace", array, stream)
        return view.address + -view.address % c.WORKSPACE_ALIGNMENT, needed, view
    view = view_of("workspace", given, stream)
    if view.place != place or not view.is_writable or not view.is_dense():
        raise ValueError(f"workspace must be contiguous, writable, and on {place}")
    note_write(given)
    return view.address, math.prod(view.shape) * view.element.bytes, view

"""`compile`, and the kernels that it returns."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, cast, overload

from ._arrays import allocate, check_writable, made_current, same_kind, stream_for, view_of
from ._cache import find_program
from ._calls import Keywords, execute, explained, solve, split_keywords
from ._devices import choose_device, common_place
from ._library import c_text
from ._problem import Clauses, Problem, describe_attention
from ._program import Program, Request
from ._tensors import outside_torch_compile
from ._view import HOST, View

Stage = Literal["attention", "split", "blockwise", "gpu", "llvm", "assembly", "header"]


class Kernel:
    """A compiled function, and all that the compiler made on the way."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __repr__(self) -> str:
        request = self._program.request
        return f"<{type(self).__name__} for {request.device or request.chip}>"

    def ir(self, stage: Stage = "blockwise") -> str:
        """MLIR up to "gpu", and then LLVM IR, assembly, or a C launcher with the code inside."""
        return self._program.request.emit(stage)

    @functools.cached_property
    def assembly(self) -> str:
        return self.ir("assembly")

    @property
    def code_object(self) -> bytes:
        """What `attn-compile` writes to a .hsaco file."""
        if not self._program.binary.code_object:
            raise ValueError(f"{self!r} has no code object: it does not run on a GPU")
        return self._program.binary.code_object

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        """How to launch the code object."""
        return dict(json.loads(self.code_object and self._program.binary.manifest))

    def stats(self, *arguments: Any, sample: bool = False, **sizes: int) -> dict[str, Any]:
        """Counters and modelled cycles of a run in the simulator, as from `attn-run --stats`.

        It runs on `arguments`, else on the arrays that `compile` was given, else on random data
        with the dynamic `sizes` given. `sample` executes a few workgroups only.
        """
        return dict(json.loads(self._model(arguments, sample, sizes)[0]))

    def profile(self, *arguments: Any, sample: bool = False, **sizes: int) -> str:
        """Where the modelled cycles of such a run go, as from `attn-run --profile`."""
        return self._model(arguments, sample, sizes)[1]

    def _model(
        self, arguments: Sequence[Any], sample: bool, sizes: dict[str, int]
    ) -> tuple[str, str]:
        if arguments and sizes:
            raise TypeError("give either arguments or sizes")
        views = {} if sizes else self._model_arguments(arguments)
        if common_place(views) != HOST:
            raise ValueError("the simulator runs on host arrays: pass some, or pass sizes")
        chip = self.manifest["chip"]
        if not chip.startswith("gfx"):
            raise ValueError(f"the simulator runs AMD code, and this kernel is for {chip}")
        simulated = self._program.request._replace(device=f"sim:{chip}", chip=None)
        listed = ",".join(f"{name}={size}" for name, size in sizes.items())
        return find_program(simulated).model(list(views.values()), listed or None, sample)

    def _model_arguments(self, arguments: Sequence[Any]) -> dict[str, View]:
        return self._view_arguments(arguments, 0)

    def _view_arguments(self, arguments: Sequence[Any], stream: int) -> dict[str, View]:
        names = [f"argument {index}" for index in range(len(arguments))]
        views = {n: view_of(n, array, stream) for n, array in zip(names, arguments, strict=True)}
        for name, is_written in zip(names, self._program.is_written, strict=False):
            if is_written:
                check_writable(name, views[name])
        return views


class FunctionKernel(Kernel):
    """From MLIR, or from a problem's settings."""

    @outside_torch_compile
    def __call__(self, *arguments: Any, workspace: Any = None, stream: Any = None) -> Any:
        """Takes the function's arguments in order. Gives its result, a tuple of them, or None."""
        model = arguments[0] if arguments else None
        handle = stream_for(model, stream)
        views = self._view_arguments(arguments, handle)
        place = common_place(self._without_scalars(views))
        device = self._program.request.device
        if device is None:
            raise ValueError(f"{self!r} was compiled for a chip: to run it, compile for a device")
        choose_device(device, place)
        with made_current(model, handle):
            program = find_program(self._program.request, place) if place != HOST else self._program
            arrays = execute(program, list(views.values()), model, place, workspace, handle)
        results = tuple(same_kind(model, array) for array in arrays)
        return results[0] if len(results) == 1 else results or None

    def _without_scalars(self, views: dict[str, View]) -> dict[str, View]:
        """A scalar argument is always on the host."""
        if all(view.place == HOST for view in views.values()) or not self._program.binary.manifest:
            return views
        pairs = zip(views, self.manifest["functions"][0]["buffers"], strict=False)
        scalars = {name for name, buffer in pairs if buffer["role"] == "scalar"}
        if any(views[name].place != HOST for name in scalars):
            raise ValueError("a scalar argument must be on the host")
        return {name: view for name, view in views.items() if name not in scalars}

    def workspace_bytes(self, *arguments: Any) -> int:
        return self._program.workspace_bytes(list(self._view_arguments(arguments, 0).values()))


class AttentionKernel(Kernel):
    """From the arguments of a call of `attention`. It keeps them, as defaults."""

    def __init__(
        self, arrays: Sequence[Any], clauses: Clauses, return_lse: bool, target: Request
    ) -> None:
        self._arrays, self._clauses, self._return_lse = arrays, clauses, return_lse
        problem = describe_attention(arrays, clauses, return_lse, 0)
        place = common_place(problem.arrays) if target.chip is None else HOST
        device = choose_device(target.device, place) if target.chip is None else target.device
        request = target._replace(source=problem.source(any_memory=True), device=device)
        with made_current(arrays[0], stream_for(arrays[0], None)), explained(problem):
            Request(problem.source(is_static=True), device="ref").emit("attention")
            super().__init__(find_program(request, place))

    @outside_torch_compile
    def __call__(self, q: Any, k: Any, v: Any, **keywords: Unpack[Keywords]) -> Any:
        """As `attention`. Arrays and lengths may change, but nothing that would recompile."""
        request = self._program.request
        if request.device is None:
            raise ValueError(f"{self!r} was compiled for a chip: to run it, compile for a device")
        if keywords.keys() & {"device", "options"}:
            raise TypeError("a kernel's device and options are fixed")
        clauses, buffers = split_keywords(keywords)
        stream = stream_for(q, buffers["stream"])
        problem = self._describe((q, k, v), clauses, stream, buffers["lse"] is not None)
        return solve(problem, q, request.device, request.options, buffers, stream)

    def workspace_bytes(self, *arrays: Any, **clauses: Unpack[Clauses]) -> int:
        """For a call on q, k and v; by default, on those that `compile` was given."""
        problem = self._describe(arrays or self._arrays, clauses)
        outputs = [
            View(0, output.element, output.shape, (), HOST, True, None)
            for output in problem.outputs.values()
        ]
        with explained(problem):
            return self._program.workspace_bytes([*problem.inputs.values(), *outputs])

    def _describe(
        self, arrays: Sequence[Any], clauses: Clauses, stream: int = 0, has_lse: bool = False
    ) -> Problem:
        if len(arrays) != 3:
            raise TypeError(f"the kernel takes q, k and v, not {len(arrays)} arrays")
        problem = describe_attention(
            arrays, self._clauses | clauses, self._return_lse or has_lse, stream
        )
        if problem.source(any_memory=True) != self._program.request.source:
            with explained(problem):
                raise ValueError("the kernel was compiled for other types, heads or clauses")
        return problem

    def _model_arguments(self, arguments: Sequence[Any]) -> dict[str, View]:
        problem = self._describe(arguments or self._arrays, {})
        return problem.inputs | {
            name: view_of(name, allocate(None, HOST, output.shape, output.element), 0)
            for name, output in problem.outputs.items()
        }


def _settings_text(settings: dict[str, Any]) -> str:
    words = []
    for name, value in sorted(settings.items()):
        word = f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        if len(word.split()) != 1:
            raise ValueError(f"the setting {name} must not hold spaces")
        words += [] if value is None else [word]
    return " ".join(words)


@overload
def compile(
    q: Any,
    k: Any,
    v: Any,
    /,
    *,
    device: str | None = None,
    chip: str | None = None,
    options: str | None = None,
    return_lse: bool = False,
    **clauses: Unpack[Clauses],
) -> AttentionKernel: ...
@overload
def compile(
    source: str | bytes | os.PathLike[str] = ...,
    /,
    *,
    device: str | None = None,
    chip: str | None = None,
    options: str | None = None,
    function: str | None = None,
    **settings: Any,
) -> FunctionKernel: ...
def compile(
    *what: Any,
    device: str | None = None,
    chip: str | None = None,
    options: str | None = None,
    **keywords: Any,
) -> Kernel:
    """Compiles for a `device`, or only for a `chip`, one of:

    compile(q, k, v, causal=True, device="sim:gfx942")          a call of `attention`
    compile(Path("decode.mlir"), device="hip")                  MLIR: a file, text or bytecode
    compile(n_head=8, n_ctx=4096, causal=True, chip="gfx950")   the settings of attn-gen
    """
    target = Request(device=device, chip=chip, options=options)
    target.to_c()  # It refuses what is not text.
    if len(what) == 3:
        return_lse = keywords.pop("return_lse", False)
        return AttentionKernel(what, cast(Clauses, keywords), return_lse, target)
    if chip is None:
        target = target._replace(device=choose_device(device, HOST))
    if not what and keywords:
        return FunctionKernel(find_program(target._replace(problem=_settings_text(keywords))))
    function = keywords.pop("function", None)
    c_text("function", function)
    if len(what) != 1 or keywords or not isinstance(what[0], str | bytes | os.PathLike):
        raise TypeError("compile takes q, k and v with clauses, or MLIR alone, or settings alone")
    source = what[0].encode() if isinstance(what[0], str) else what[0]
    if isinstance(source, os.PathLike):
        source, target = Path(source).read_bytes(), target._replace(source_name=os.fsdecode(source))
    return FunctionKernel(find_program(target._replace(source=source, function=function)))

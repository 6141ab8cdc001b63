"""attn's kernels: PTX and a manifest from attn-compile, launched through libAttnRuntime."""

import ctypes
import functools
import tempfile
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch

from bench.cuda.problem import Kernel, Problem
from bench.ours import guard_each_score, source
from bench.tools import Failed, run, tool

ELEMENTS = {torch.float16: 0, torch.bfloat16: 1, torch.float8_e4m3fn: 4, torch.int32: 9}
Sizes = c_int64 * 8


class Tensor(ctypes.Structure):
    _fields_ = (
        ("element", c_int),
        ("rank", c_int),
        ("shape", Sizes),
        ("strides", Sizes),
        ("data", c_void_p),
        ("storage", c_void_p),
        ("mapped_bytes", c_size_t),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.POINTER(Tensor)),
        ("argument_count", c_int),
        ("results", ctypes.POINTER(Tensor)),
        ("result_count", c_int),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(tool("attn-compile").parents[1] / "lib" / "libAttnRuntime.so"))


def _call(name: str, result: type, *arguments: object) -> Any:
    function, error = _library()[name], ctypes.create_string_buffer(2048)
    function.restype = result
    if not (returned := function(*arguments, error)):
        raise Failed(error.value.decode())
    return returned


def _views(*tensors: torch.Tensor) -> ctypes.Array[Tensor]:
    views = [
        Tensor(ELEMENTS[t.dtype], t.ndim, Sizes(*t.shape), Sizes(*t.stride()), t.data_ptr())
        for t in tensors
    ]
    return (Tensor * len(views))(*views)


def _chip() -> str:
    return "sm_90" if torch.cuda.get_device_capability() == (9, 0) else "sm_80"


def _compile(text: str, options: str, kind: str) -> tuple[bytes, bytes]:
    with tempfile.TemporaryDirectory() as directory:
        mlir, code, manifest = (Path(directory, name) for name in ("in.mlir", "code", "in.json"))
        mlir.write_text(text)
        flags = ("--chip", _chip(), "--options", options, "--emit", kind, "--manifest", manifest)
        run(tool("attn-compile"), mlir, *flags, "-o", code)
        return code.read_bytes(), manifest.read_bytes()


def _load(text: str, options: str) -> c_void_p:
    ptx, manifest = _compile(text, options, "ptx")
    files = (manifest, c_size_t(len(manifest)), ptx, c_size_t(len(ptx)))
    module = _call("attnModuleLoad", c_void_p, b"cuda", *files)
    return c_void_p(_call("attnModuleFunction", c_void_p, c_void_p(module), c_char_p()))


def kernel(problem: Problem, options: str = "", guards_each_score: bool = False) -> Kernel:
    text = source(problem.inputs, _chip())
    if guards_each_score:
        text = guard_each_score(_compile(text, f"{options} guards=never", "blockwise")[0].decode())
    function = _load(text, options)
    arguments = [problem.q, problem.k, problem.v]
    arguments += [problem.lengths] if problem.shape.has_lengths else []
    arguments += [problem.table] if problem.shape.page else []
    out = torch.full_like(problem.q, torch.nan)
    call, size = Call(_views(*arguments), len(arguments), _views(out), 1), c_size_t()
    _call("attnFunctionPlan", ctypes.c_bool, function, byref(call), byref(size))
    call.results = _views(out)
    workspace = torch.empty(size.value, dtype=torch.uint8, device="cuda")

    def launch() -> torch.Tensor:
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        memory = c_void_p(workspace.data_ptr())
        _call("attnFunctionLaunch", ctypes.c_bool, function, byref(call), memory, size, stream)
        return out

    return launch

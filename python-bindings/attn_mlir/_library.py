"""include/attn, as ctypes declares it. A call through ctypes releases the GIL."""

import ctypes
import functools
import hashlib
import importlib.util
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

MAX_RANK = 8
WORKSPACE_ALIGNMENT = 256
# In the order of AttnStage.
STAGES = ("attention", "split", "blockwise", "gpu", "llvm", "assembly", "header")

Notify = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, c_char_p)
Progress = ctypes.CFUNCTYPE(c_bool)  # It has no use for the arguments that C passes.


class Error(ctypes.Structure):
    _fields_ = [("message", ctypes.c_char * 2048)]


class Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t), ("capacity", c_size_t)]

    def read(self) -> bytes:
        return ctypes.string_at(self.data, self.size) if self.size else b""

    def take_text(self) -> str:
        text = self.read().decode(errors="replace")
        library.attnBytesFree(self)
        return text


class Tensor(ctypes.Structure):
    _fields_ = [
        ("element", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("data", c_void_p),
        ("storage", c_void_p),
        ("mappedBytes", c_size_t),
    ]


class Call(ctypes.Structure):
    _fields_ = [
        ("arguments", POINTER(Tensor)),
        ("argumentCount", c_int),
        ("results", POINTER(Tensor)),
        ("resultCount", c_int),
    ]


class Chip(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 64), ("ordinal", c_int)]


class Request(ctypes.Structure):
    _fields_ = [
        ("source", c_char_p),
        ("sourceSize", c_size_t),
        ("sourceName", c_char_p),
        ("problem", c_char_p),
        ("function", c_char_p),
        ("device", c_char_p),
        ("chip", c_char_p),
        ("options", c_char_p),
        ("codeObject", c_char_p),
        ("codeObjectSize", c_size_t),
        ("manifest", c_char_p),
        ("notify", Notify),
        ("notifyContext", ctypes.c_ssize_t),
    ]


class RunOptions(ctypes.Structure):
    _fields_ = [
        ("progress", Progress),
        ("progressContext", c_void_p),
        ("milliseconds", c_void_p),
        ("repeats", c_int),
        ("skippedChecks", ctypes.c_uint),
        ("threads", c_int),
        ("report", c_void_p),
        ("progressSeconds", c_double),
    ]


class ModelRequest(ctypes.Structure):
    _fields_ = [
        ("arguments", POINTER(Tensor)),
        ("sizes", c_char_p),
        ("sample", c_bool),
        ("options", RunOptions),
    ]


class Clause(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("elements", c_char_p),
        ("broadcasts", c_bool),
        ("rank", c_int),
        ("shape", c_char_p * MAX_RANK),
    ]


_ERROR, _BYTES, _CALL = POINTER(Error), POINTER(Bytes), POINTER(Call)
# The result, and then the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "attnVersion": (c_char_p,),
    "attnBytesFree": (None, _BYTES),
    "attnTensorFree": (None, POINTER(Tensor)),
    "attnDeviceChip": (c_bool, c_char_p, POINTER(Chip), _ERROR),
    "attnCompile": (c_void_p, POINTER(Request), _ERROR),
    "attnEmit": (c_bool, POINTER(Request), c_int, _BYTES, _ERROR),
    "attnClause": (c_bool, c_int, c_bool, POINTER(Clause)),
    "attnProgramFree": (None, c_void_p),
    "attnProgramCodeObject": (_BYTES, c_void_p),
    "attnProgramManifest": (_BYTES, c_void_p),
    "attnProgramArgumentCount": (c_int, c_void_p),
    "attnProgramResultCount": (c_int, c_void_p),
    "attnProgramWritesArgument": (c_bool, c_void_p, c_int),
    "attnProgramRun": (c_bool, c_void_p, _CALL, POINTER(RunOptions), _ERROR),
    "attnProgramModel": (c_bool, c_void_p, POINTER(ModelRequest), _BYTES, _BYTES, _ERROR),
    "attnProgramFunction": (c_void_p, c_void_p, _ERROR),
    "attnFunctionPlan": (c_bool, c_void_p, _CALL, POINTER(c_size_t), _ERROR),
    "attnFunctionLaunch": (c_bool, c_void_p, _CALL, c_void_p, c_size_t, c_void_p, _ERROR),
}


def _native_root() -> Path:
    """The package in a wheel, and the build in a checkout."""
    package = Path(__file__).resolve().parent
    if (package / "lib").is_dir():
        return package
    return Path(os.environ.get("ATTN_BUILD") or package.parents[1] / "build").resolve()


_PATH = _native_root() / "lib" / "libAttn.so"


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(_PATH))
    except OSError as error:
        raise ImportError(f"{error}; in a checkout, run `make` first") from None
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


library = _load()


def load_extension(name: str) -> Any:
    path = _PATH.with_name(f"{name}.abi3.so")
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.exists() and spec and spec.loader):
        raise ImportError(f"{path} is missing: attn was built without Python's headers")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def version() -> str:
    return str(library.attnVersion().decode())


@functools.cache
def compiler_identity() -> str:
    """Changes with every build of attn, and with LLVM's version."""
    llvm = [ctypes.c_uint() for _ in range(3)]
    library.LLVMGetVersion(*map(ctypes.byref, llvm))
    return f"{hashlib.sha256(_PATH.read_bytes()).hexdigest()} {[part.value for part in llvm]}"


def exception_for(message: str) -> Exception:
    if "out of memory" in message:
        return MemoryError(message)
    return TypeError(message) if "element type" in message else ValueError(message)


def checked(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last parameter is an AttnError, and raises that if it fails."""
    error = Error()
    result = function(*arguments, error)
    if not result:
        raise exception_for(error.message.decode(errors="replace"))
    return result


def c_text(name: str, text: str | None) -> bytes | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise ValueError(f"{name} holds a null character")
    return text.encode(errors="surrogateescape")

"""Programs are kept in memory, and their code objects on disk.

An entry's key is the problem, the options, the chip, a hash of the compiler's library, and LLVM's
version. It is written atomically and has a checksum, so processes can share the folder.
"""

import collections
import contextlib
import hashlib
import os
import tempfile
import threading
import warnings
from pathlib import Path
from typing import NamedTuple

from ._library import compiler_identity
from ._program import Binary, Program, Request, find_chip, is_gpu
from ._replay import forget_recordings, replays
from ._view import HOST, Place

# An entry is this, a digest of its key and the rest, the manifest, a zero, and the code object.
_MAGIC = b"attn kernel 1\n"
_SUFFIX = ".kernel"

# Nothing is evicted: a kernel may be in flight, or part of a captured graph.
_programs: dict[tuple[Request, int], Program] = {}
# Threads that want one kernel wait for the first. A forked child has none of the other threads.
_compiling: dict[tuple[Request, int], threading.RLock] = {}
os.register_at_fork(after_in_child=_compiling.clear)
_counts: collections.Counter[str] = collections.Counter()


class CacheInfo(NamedTuple):
    """How this process has come by its kernels."""

    compiled: int
    from_memory: int
    from_disk: int
    directory: Path | None


def cache_info() -> CacheInfo:
    from_memory = _counts["memory"] + replays[0]
    return CacheInfo(_counts["compiled"], from_memory, _counts["disk"], _directory())


def clear_cache(*, disk: bool = False) -> None:
    """Forgets the kernels in memory. No launch may be in flight, or kept in a graph."""
    forget_recordings()
    _programs.clear()
    _compiling.clear()
    if disk and (directory := _directory()):
        for entry in directory.glob(f"*{_SUFFIX}"):
            entry.unlink(missing_ok=True)


def _directory() -> Path | None:
    chosen = os.environ.get("ATTN_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "attn") if os.path.isabs(base) else None


def _entry_for(request: Request) -> Path | None:
    directory = _directory()
    if directory is None or request.device in ("ref", "cpu"):
        return None
    chip = request.chip if request.device is None else find_chip(request.device).name
    key = repr((compiler_identity(), chip, request._replace(source_name=None)))
    return directory / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)


def _heading(entry: Path, body: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(entry.name.encode() + body).digest()


def _read(entry: Path) -> Binary | None:
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    body = content[len(_heading(entry, b"")) :]
    manifest, _, code_object = body.partition(b"\0")
    return Binary(manifest, code_object) if content.startswith(_heading(entry, body)) else None


def _write(entry: Path, binary: Binary) -> None:
    """Other processes see the whole entry, or none."""
    body = b"\0".join(binary)
    entry.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=entry.parent)
    try:
        with open(handle, "wb") as file:
            file.write(_heading(entry, body) + body)
        os.replace(draft, entry)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _load_or_compile(request: Request) -> Program:
    entry = _entry_for(request)
    binary = _read(entry) if entry else None
    program = Program(request, binary)
    _counts["disk" if binary else "compiled"] += 1
    # A kernel with warnings or remarks is not stored, so that the next process gets them too.
    if entry and not binary and program.binary.code_object and not program.messages:
        try:
            _write(entry, program.binary)
        except OSError as error:
            warnings.warn(f"cannot cache kernels in {entry.parent}: {error.strerror}", stacklevel=1)
    return program


def find_program(request: Request, place: Place = HOST) -> Program:
    """A program is loaded on one GPU: that of the data, and for host data the current one."""
    ordinal = place.ordinal
    if place == HOST and is_gpu(request.device):
        ordinal = find_chip(str(request.device)).ordinal
    if program := _programs.get((request, ordinal)):
        _counts["memory"] += 1
        return program
    if place != HOST and (current := find_chip(place.device).ordinal) != ordinal:
        raise ValueError(f"the arrays are on {place}, but the current GPU is number {current}")
    with _compiling.setdefault((request, ordinal), threading.RLock()):
        if (request, ordinal) in _programs:
            _counts["memory"] += 1
        else:
            _programs[request, ordinal] = _load_or_compile(request)
        return _programs[request, ordinal]

"""Where a call runs."""

import contextlib
import contextvars
import os
from collections.abc import Iterator, Mapping

from ._library import c_text
from ._view import HOST, Place, View

_default_device: contextvars.ContextVar[str | None] = contextvars.ContextVar("device", default=None)


@contextlib.contextmanager
def default_device(device: str) -> Iterator[None]:
    """Within it, this thread's calls on host arrays run on `device` unless they name another."""
    token = _default_device.set(device)
    try:
        yield
    finally:
        _default_device.reset(token)


def common_place(views: Mapping[str, View]) -> Place:
    first = next(iter(views), None)
    for name, view in views.items():
        if first and view.place != views[first].place:
            raise ValueError(f"{name} is on {view.place}, but {first} is on {views[first].place}")
    return views[first].place if first else HOST


def choose_device(device: str | None, place: Place) -> str:
    c_text("device", device)
    if place == HOST:
        default = _default_device.get() or os.environ.get("ATTN_DEVICE") or "cpu"
        return default if device is None else device
    if device is not None and device.partition(":")[0] != place.device:
        raise ValueError(f"the arrays are on {place}, so they cannot run on {device}")
    return device or place.device

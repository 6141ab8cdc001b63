"""Strided memory that some array owns."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._elements import ELEMENTS, Element


class Place(NamedTuple):
    device: str  # "host", "hip" or "cuda"
    ordinal: int = 0

    def __str__(self) -> str:
        return "the host" if self == HOST else f"{self.device}:{self.ordinal}"


HOST = Place("host")


class View(NamedTuple):
    address: int
    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.
    place: Place
    is_writable: bool
    owner: object

    def tensor(self) -> _library.Tensor:
        element = ELEMENTS.index(self.element)
        return _library.Tensor(element, len(self.shape), self.shape, self.strides, self.address)

    def numpy(self) -> NDArray[Any]:
        """The same memory, which must be the host's."""
        if 0 in self.shape:
            return np.empty(self.shape, self.element.name)
        interface = {
            "version": 3,
            "data": (self.address, not self.is_writable),
            "typestr": f"u{self.element.bytes}",
            "shape": self.shape,
            "strides": tuple(stride * self.element.bytes for stride in self.strides),
        }
        holder = SimpleNamespace(__array_interface__=interface, owner=self.owner)
        return np.asarray(holder).view(self.element.name)

    def is_dense(self) -> bool:
        pairs = zip(self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or a == b for size, (a, b) in zip(self.shape, pairs, strict=True))


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_of_tensor(tensor: _library.Tensor, place: Place) -> View:
    shape, strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.strides[: tensor.rank])
    return View(tensor.data or 0, ELEMENTS[tensor.element], shape, strides, place, True, tensor)

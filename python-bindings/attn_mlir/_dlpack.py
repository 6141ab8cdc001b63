"""DLPack, with the element types and the devices that NumPy's own support leaves out."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from numpy.typing import NDArray

from ._elements import ELEMENTS, element_of
from ._view import HOST, Place, View, dense_strides

_DEVICES = {1: "host", 2: "cuda", 3: "host", 10: "hip", 11: "host", 13: "cuda"}
_BY_TYPE = {(element.dlpack_code, 8 * element.bytes, 1): element for element in ELEMENTS}
_READ_ONLY, _IS_COPY = 1, 2


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class _Versioned(ctypes.Structure):
    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    ]


_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def open_capsule(capsule: object) -> tuple[DLTensor, int]:
    """Gives the tensor and its flags. The capsule is not consumed, so it goes on owning them."""
    if _is_capsule(capsule, b"dltensor"):
        return DLTensor.from_address(_capsule_pointer(capsule, b"dltensor")), 0
    if _is_capsule(capsule, b"dltensor_versioned"):
        versioned = _Versioned.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        if versioned.major == 1:
            return versioned.tensor, versioned.flags
    raise TypeError("__dlpack__ did not return an unused capsule of DLPack 0 or 1")


def _place(name: str, device_type: int, ordinal: int) -> Place:
    if device_type not in _DEVICES:
        raise ValueError(f"{name} is on DLPack device type {device_type}, which attn cannot use")
    return HOST if _DEVICES[device_type] == "host" else Place(_DEVICES[device_type], ordinal)


def import_view(name: str, array: Any, stream: int) -> View:
    """On a GPU, the array's library makes `stream` wait until the data is ready."""
    device = _place(name, *array.__dlpack_device__()).device
    # DLPack's number for CUDA's default stream is 1.
    request = {} if device == "host" else {"stream": stream or int(device == "cuda")}
    try:
        capsule = array.__dlpack__(max_version=(1, 1), **request)
    except TypeError:
        capsule = array.__dlpack__(**request)
    tensor, flags = open_capsule(capsule)
    element = _BY_TYPE.get((tensor.code, tensor.bits, tensor.lanes))
    if element is None:
        raise TypeError(
            f"{name} has an element type that attn does not know: DLPack code {tensor.code}, "
            f"with {tensor.lanes} x {tensor.bits} bits"
        )
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else dense_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    place = _place(name, tensor.device_type, tensor.device_id)
    is_writable = not flags & (_READ_ONLY | _IS_COPY)
    return View(address, element, shape, strides, place, is_writable, capsule)


class Exported:
    """A NumPy array of any element type, for another library's `from_dlpack`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __dlpack__(self, **request: Any) -> object:
        capsule = self.array.view(f"u{self.array.itemsize}").__dlpack__(**request)
        open_capsule(capsule)[0].code = element_of("a result", self.array.dtype).dlpack_code
        return capsule

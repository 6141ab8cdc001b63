"""Element types, and what each library calls them."""

from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy the names of bf16 and fp8.
import numpy as np


class Element(NamedTuple):
    mlir: str
    name: str  # In NumPy, PyTorch and the array API.
    dlpack_code: int
    bytes: int


# In the order of AttnType.
ELEMENTS = (
    Element("f16", "float16", 2, 2),
    Element("bf16", "bfloat16", 4, 2),
    Element("f32", "float32", 2, 4),
    Element("f64", "float64", 2, 8),
    Element("f8E4M3FN", "float8_e4m3fn", 10, 1),
    Element("f8E4M3FNUZ", "float8_e4m3fnuz", 11, 1),
    Element("i1", "bool", 6, 1),
    *(Element(f"i{8 * size}", f"int{8 * size}", 0, size) for size in (1, 2, 4, 8)),
    *(Element(f"ui{8 * size}", f"uint{8 * size}", 1, size) for size in (1, 2, 4, 8)),
    Element("f8E5M2", "float8_e5m2", 12, 1),
)

_KNOWN = {
    key: element
    for element in ELEMENTS
    for key in (element.mlir, element.name, f"torch.{element.name}")
}
# Kept apart, since torch.compile cannot trace a look-up among such keys.
_OF_NUMPY = {np.dtype(element.name): element for element in ELEMENTS}
BF16, F32, I32, U8 = (_KNOWN[name] for name in ("bf16", "f32", "i32", "ui8"))


def signless(element: Element) -> Element:
    """MLIR's arithmetic takes no unsigned type: its ops say how they read the bits."""
    return _KNOWN[element.mlir.removeprefix("u")]


def element_of(role: str, dtype: Any) -> Element:
    """`dtype` is NumPy's or PyTorch's, or a name such as "bf16"."""
    if isinstance(dtype, type) or isinstance(getattr(dtype, "dtype", None), np.dtype):
        dtype = np.dtype(dtype)
    element = _OF_NUMPY.get(dtype) if isinstance(dtype, np.dtype) else _KNOWN.get(str(dtype))
    if element is None:
        raise TypeError(f"{role} has element type {dtype}, which attn does not know")
    return element

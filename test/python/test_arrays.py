"""Views, other libraries' arrays, and outputs that the caller supplies."""

import types

import attn_mlir
import ml_dtypes
import numpy as np
import pytest
from attn_mlir import _dlpack
from support import SIM, assert_right, qkv, random


def unaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    memory[...] = x
    return memory


VIEWS = {
    "slice of a fused tensor": lambda x: np.concatenate([x, x, x], -1)[..., 15:31],
    "transposed": lambda x: np.asfortranarray(x),
    "reversed": lambda x: x[::-1, :, ::-1, ::-1],
    "rows reversed": lambda x: x[:, :, ::-1],
    "broadcast and read-only": lambda x: np.broadcast_to(x[:1], x.shape),
    "big-endian": lambda x: x.astype(">f2"),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("device", ["ref", "cpu", SIM])
def test_a_view_gives_the_bits_of_its_copy(device):
    for name, make_view in VIEWS.items():
        views = [make_view(x) for x in qkv()]
        copies = [np.array(x, np.float16, order="C") for x in views]
        out, expected = (attn_mlir.attention(*arrays, device=device) for arrays in (views, copies))
        assert np.array_equal(out, expected), name


@pytest.mark.parametrize("device", ["ref", "cpu", SIM])
@pytest.mark.parametrize("columns", [np.s_[8:24], np.s_[::2]])
def test_outputs_are_written_and_their_gaps_are_not(columns, device):
    whole, lse = np.full((2, 4, 5, 32), 7, np.float32), np.empty((2, 4, 5), np.float32)
    out = whole[..., columns]
    results = attn_mlir.attention(*qkv(), out=out, lse=lse, device=device)
    assert results[0] is out and results[1] is lse
    assert_right(out, *qkv(), lse)
    assert np.count_nonzero(whole == 7) == out.size


class Foreign(_dlpack.Exported):
    """An array of which attn sees only DLPack, and its library's `from_dlpack`."""

    def __array_namespace__(self):
        def from_dlpack(array):
            return Foreign(_dlpack.import_view("it", array, 0).numpy())

        return types.SimpleNamespace(from_dlpack=from_dlpack)


class Legacy:
    """From before DLPack 1, and from no library."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


def test_dlpack_returns_the_same_kind():
    q, k, v = qkv(dtype=ml_dtypes.bfloat16)
    q = q[:, :, ::2]
    out = attn_mlir.attention(Foreign(q), k, Foreign(v), device=SIM)
    assert type(out) is Foreign and out.array.dtype == ml_dtypes.bfloat16
    assert_right(out.array, q, k, v)


def test_legacy_dlpack_gives_numpy():
    assert_right(attn_mlir.attention(*map(Legacy, qkv())), *qkv())


def test_dlpack_keeps_read_only():
    out = random(2, 4, 5, 16)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is an output, but cannot be written"):
        attn_mlir.attention(*qkv(), out=Foreign(out))

"""The .npy reader and writer, through a function that returns its argument."""

import io
import os

import ml_dtypes
import numpy as np
import pytest
from harness import normal, refusal


def identity(tensor):
    return (
        f"func.func @f(%x: tensor<{tensor}>) -> tensor<{tensor}> {{ return %x : tensor<{tensor}> }}"
    )


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


@pytest.fixture
def read(ref, tmp_path):
    def through(tensor, content):
        (tmp_path / "x.npy").write_bytes(content)
        return ref.run(identity(tensor), [tmp_path / "x.npy"], outputs=1)[0]

    return through


X = normal(2, 3, 5)
CLEAN = saved(X)


def with_header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + X.tobytes()


SPELLINGS = {
    "version_2": saved(X, (2, 0)),
    "version_3": saved(X, (3, 0)),
    "fortran": saved(np.asfortranarray(X)),
    "big_endian": saved(X.astype(">f4")),
    "big_endian_fortran_f64": saved(np.asfortranarray(X.astype(">f8"))),
    "f16": saved(X.astype(np.float16)),
    "other_writer": with_header('{"shape":(2L,3L,5L,),"fortran_order":False,"descr":"=f4"}'),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_the_same(read, name):
    np.testing.assert_array_equal(read("2x3x5xf32", SPELLINGS[name]), X, strict=True)


@pytest.mark.parametrize(
    ("tensor", "array", "expected"),
    [
        ("?xi32", np.array([-5, 2**31 - 1], ">i8"), np.array([-5, 2**31 - 1], np.int32)),
        ("3xi1", np.array([0, 1, 255], np.uint8), np.array([False, True, True])),
        ("f32", np.float64(0.1), np.float32(0.1)),
        ("0x?xf16", np.zeros((0, 7)), np.zeros((0, 7), np.float16)),
        ("1xbf16", np.array([1.5], ml_dtypes.bfloat16), np.array([1.5], np.float32)),
    ],
)
def test_conversions(read, tensor, array, expected):
    np.testing.assert_array_equal(read(tensor, saved(array)), expected, strict=True)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz),
    ],
)
def test_rounding_at_every_value_and_every_tie(read, element, dtype):
    size = np.dtype(dtype).itemsize
    with np.errstate(all="ignore"):
        values = np.arange(256**size).astype(f"u{size}").view(dtype).astype(np.float64)
        finite = np.unique(values[np.isfinite(values)])
        finite = np.append(finite, 2 * finite[-1] - finite[-2])
        ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        inputs = np.concatenate([values, ties, *near, [np.inf, -1e38]]).astype(np.float32)
        expected = inputs.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(read(f"?x{element}", saved(inputs)), expected)


def test_f64_is_rounded_once(read):
    """By way of f32 it would land on a tie, and go down."""
    assert read("bf16", saved(np.float64(1 + 2**-8 + 2**-40))) == 1 + 2**-7


BAD_FILES = {
    "shape": ("2x5x3xf32", CLEAN, "has shape [2, 3, 5], but the tensor has shape [2, 5, 3]"),
    "rank": ("?x5xf32", CLEAN, "has shape [2, 3, 5], but the tensor has shape [?, 5]"),
    "truncated": ("2x3x5xf32", CLEAN[:-4], "takes 120 bytes of data, and the file has 116"),
    "too_long": ("2x3x5xf32", CLEAN + b"\0", "takes 120 bytes of data, and the file has 121"),
    "cut_header": ("2x3x5xf32", CLEAN[:40], "the header takes 128 bytes, and the file has 40"),
    "empty": ("f32", b"", "the file is empty"),
    "text": ("f32", b"1.0, 2.0, 3.0\n", "not a .npy file"),
    "npz": ("f32", b"PK\x03\x04" + CLEAN, "zip archive"),
    "version": ("f32", CLEAN[:6] + b"\x04" + CLEAN[7:], "version 4.0"),
    "complex": ("f32", saved(1j), "dtype '<c16' is not supported"),
    "records": ("f32", saved(np.zeros((), "f4,f4")), "records are not supported"),
    "huge": (
        "?x?xf32",
        with_header(f"{{'descr':'<f4','fortran_order':False,'shape':({2**62},4)}}"),
        "past the limit of 1 TiB",
    ),
    "overflow": ("2xi32", saved([1, 2**31]), "the value 2147483648 at [1] does not fit i32"),
    "fraction": ("1xi32", saved([2.5]), "the value 2.5 at [0] does not fit i32"),
    "additive_mask": ("2xi1", saved([0, -np.inf]), "holds floats, but the tensor is i1"),
    "boolean_bias": ("1xf32", saved([True]), "holds bools, but the tensor is f32"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_by_name(ref, tmp_path, name):
    tensor, content, message = BAD_FILES[name]
    (tmp_path / "bad.npy").write_bytes(content)
    output = ref.refusal(identity(tensor), [tmp_path / "bad.npy"])
    assert message in output
    assert "bad.npy" in output


def test_a_sparse_file_is_converted_around_its_holes(ref, tmp_path):
    array = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (1 << 18,))
    array[[0, 70001, -1]] = [1, 2, 3]
    array.flush()
    np.testing.assert_array_equal(ref.run(identity("?xf16"), [array], outputs=1)[0], array)


def test_an_output_may_replace_its_own_input(ref, tmp_path):
    np.save(tmp_path / "out0.npy", X)
    (out,) = ref.run(identity("2x3x5xf32"), [tmp_path / "out0.npy"], outputs=1)
    np.testing.assert_array_equal(out, X)


def test_a_failed_write_leaves_nothing_behind(ref, tmp_path):
    arguments = ref.arguments(identity("f32"))
    output = refusal("attn-run", *arguments, "--output", tmp_path / "missing" / "out.npy")
    assert "No such file or directory" in output
    assert os.listdir(tmp_path) == ["in.mlir"]

"""The integer conversions of f16, bf16 and fp8, on every code and at every rounding boundary."""

import numpy as np
import pytest
from harness import Runner

# Bits, mantissa bits, bias, and the positive codes of (largest finite value, overflow).
FORMATS = {
    "f16": (16, 10, 15, 0x7BFF, 0x7C00),
    "bf16": (16, 7, 127, 0x7F7F, 0x7F80),
    "f8E4M3FN": (8, 3, 7, 0x7E, 0x7F),
    "f8E4M3FNUZ": (8, 3, 8, 0x7F, 0x80),
    "f8E5M2": (8, 2, 15, 0x7B, 0x7C),
}


def magnitudes(name):
    """The value of each finite code, and what the next code would be with one more exponent."""
    _, mantissa, bias, largest, _ = FORMATS[name]
    exponent, fraction = np.divmod(np.arange(largest + 2), 1 << mantissa)
    units = fraction + np.where(exponent > 0, 1 << mantissa, 0)
    return np.ldexp(units.astype(np.float64), np.maximum(exponent, 1) - bias - mantissa)


def values(name):
    bits, _, _, largest, overflow = FORMATS[name]
    positive = np.full(1 << (bits - 1), np.nan)
    positive[: largest + 1] = magnitudes(name)[:-1]
    if "FN" not in name:
        positive[overflow] = np.inf
    table = np.concatenate([positive, -positive])
    if "FNUZ" in name:
        table[0x80] = np.nan
    return table


def convert(directory, array, types, ops):
    """Applies two ops, which take the array through three types."""
    first, second, third = (f"tensor<{array.size}x{name}>" for name in types)
    mlir = f"""func.func @convert(%x: {first}) -> {third} {{
      %y = arith.{ops[0]} %x : {first} to {second}
      %z = arith.{ops[1]} %y : {second} to {third}
      return %z : {third}
    }}"""
    return Runner("cpu", directory).run(mlir, [array], outputs=1)[0]


def assert_same_values(got, expected):
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_decodes(name, tmp_path):
    bits = FORMATS[name][0]
    codes = np.arange(1 << bits).astype(f"i{bits // 8}")
    got = convert(tmp_path, codes, [f"i{bits}", name, "f32"], ["bitcast", "extf"])
    assert_same_values(got, values(name))


@pytest.mark.parametrize("wide", [32, 64])
@pytest.mark.parametrize("name", FORMATS)
def test_encoding_rounds_to_nearest_even(name, wide, tmp_path):
    bits, _, _, largest, overflow = FORMATS[name]
    steps, dtype = magnitudes(name), np.dtype(f"f{wide // 8}")
    middles = ((steps[:-1] + steps[1:]) / 2).astype(dtype)
    below = np.arange(largest + 1)
    cases = [
        (steps[:-1], below),
        (np.nextafter(middles, dtype.type(0)), below),
        (middles, below + below % 2),
        (np.nextafter(middles, dtype.type(np.inf)), below + 1),
        (
            [np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max, np.inf],
            [0, overflow, overflow],
        ),
    ]
    inputs = np.concatenate([case[0] for case in cases]).astype(dtype)
    expected = values(name)[np.concatenate([case[1] for case in cases])]
    negated = 0 - expected if "FNUZ" in name else -expected
    inputs = np.concatenate([inputs, -inputs, np.array([np.nan], dtype)])

    codes = convert(tmp_path, inputs, [f"f{wide}", name, f"i{bits}"], ["truncf", "bitcast"])
    assert_same_values(values(name)[codes], np.concatenate([expected, negated, [np.nan]]))

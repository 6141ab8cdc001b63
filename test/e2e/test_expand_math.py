"""attn-expand-math's formulas, run on the CPU, against NumPy in f64."""

import math
import shlex

import numpy as np
import pytest
from harness import Runner, succeed

EPSILON = 2.0**-23
RANDOM = np.random.default_rng(0)
SIGNED = RANDOM.choice([-1, 1], 2000) * np.exp(RANDOM.uniform(-20, 20, 2000))
MODERATE = RANDOM.uniform(-4, 4, 2000)
SPECIAL = [0, 1, -1, np.inf, -np.inf, np.nan]
X = np.concatenate([SIGNED, MODERATE, SPECIAL]).astype(np.float32)

UNARY = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "tanh": np.tanh,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
}


def expanded(directory, op, *inputs):
    """Applies a scalar op, such as "math.exp %x0 : f32", to each element."""
    names = [{"f": "f", "i": "i"}[x.dtype.kind] + str(x.itemsize * 8) for x in inputs]
    tensors = [f"tensor<{inputs[0].size}x{name}>" for name in names]
    arrays = [f"%a{number}" for number in range(len(inputs))]
    arguments = ", ".join(map(": ".join, zip(arrays, tensors, strict=True)))
    elements = ", ".join(f"%x{number}: {name}" for number, name in enumerate(names))
    mlir = f"""func.func @apply({arguments}) -> {tensors[0]} {{
      %all = linalg.map ins({", ".join(arrays)} : {", ".join(tensors)}) outs(%a0 : {tensors[0]})
          ({elements}, %old: {names[0]}) {{
        %result = {op}
        linalg.yield %result : {names[0]}
      }}
      return %all : {tensors[0]}
    }}"""
    mlir = succeed("attn-opt", "--attn-expand-math", stdin=mlir)
    assert op.split()[0] + " " not in mlir
    return Runner("cpu", directory).run(mlir, inputs, outputs=1)[0]


def exact(function, *inputs):
    with np.errstate(all="ignore"):
        return function(*(x.astype(np.float64) for x in inputs)).astype(np.float32)


@pytest.mark.parametrize("name", UNARY)
def test_unary_ops_are_within_8_units(name, tmp_path):
    got = expanded(tmp_path, f"math.{name} %x0 : f32", X)
    np.testing.assert_allclose(got, exact(UNARY[name], X), rtol=8 * EPSILON, atol=2e-38)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_up_to_a_million_stay_accurate(name, tmp_path):
    angles = X[~(np.abs(X) > 1e6) | np.isinf(X)]
    got = expanded(tmp_path, f"math.{name} %x0 : f32", angles)
    np.testing.assert_allclose(got, exact(getattr(np, name), angles), rtol=0, atol=4 * EPSILON)


def test_tangent(tmp_path):
    angles = X[np.abs(X) < 1.4]
    got = expanded(tmp_path, "math.tan %x0 : f32", angles)
    np.testing.assert_allclose(got, exact(np.tan, angles), rtol=16 * EPSILON)


def pairs(xs, ys, dtype=np.float32):
    return [grid.ravel().astype(dtype) for grid in np.meshgrid(xs, ys)]


def test_power_takes_negative_bases_and_zero(tmp_path):
    x, y = pairs(
        [-3, -1, -0.5, 0, 0.3, 1, 2, 100, np.inf, np.nan], [-3, -0.5, 0, 1, 2, 2.5, np.nan]
    )
    got = expanded(tmp_path, "math.powf %x0, %x1 : f32", x, y)
    np.testing.assert_allclose(got, exact(np.power, x, y), rtol=16 * EPSILON)
    whole = y == np.round(y)
    got = expanded(tmp_path, "math.fpowi %x0, %x1 : f32, i32", x[whole], y[whole].astype(np.int32))
    np.testing.assert_allclose(got, exact(np.power, x[whole], y[whole]), rtol=16 * EPSILON)


def test_integer_power(tmp_path):
    x, y = pairs([-3, -1, 1, 2, 7], [-2, -1, 0, 1, 2, 11], np.int32)
    got = expanded(tmp_path, "math.ipowi %x0, %x1 : i32", x, y)
    np.testing.assert_array_equal(got, np.trunc(x.astype(np.float64) ** y))


def test_remainder_is_exact(tmp_path):
    x, y = pairs(X[::20], [0.1, -3, 128, 1e6, np.inf, 0])
    np.testing.assert_array_equal(
        expanded(tmp_path, "arith.remf %x0, %x1 : f32", x, y), exact(np.fmod, x, y)
    )


def test_angle_of_a_point(tmp_path):
    y, x = pairs([-5, -0.1, 0, 2], [-3, 0.5, 7])
    got = expanded(tmp_path, "math.atan2 %x0, %x1 : f32", y, x)
    np.testing.assert_allclose(got, exact(np.arctan2, y, x), rtol=8 * EPSILON)


def test_other_widths_go_through_f32(tmp_path):
    x = MODERATE.astype(np.float16)
    got = expanded(tmp_path, "math.tanh %x0 : f16", x)
    np.testing.assert_allclose(got, exact(np.tanh, x), rtol=2.0**-10)


def test_a_score_function_may_hold_any_math_op(runner):
    unary = [*UNARY, "sin", "cos", "tan", "exp2", "log2", "sqrt", "absf"]
    unary += ["floor", "ceil", "round", "roundeven", "trunc"]
    terms = [f"math.{name} {'%big' if name == 'acosh' else '%x'} : f32" for name in unary]
    terms += [f"{op} %big, %x : f32" for op in ("math.powf", "math.atan2", "math.copysign")]
    terms += ["arith.remf %big, %one : f32", "math.fpowi %x, %cube : f32, i32"]
    terms += ["math.clampf %s to [%x, %big] : f32", "arith.mulf %sine, %cosine : f32"]
    ops = """%key = arith.index_cast %j : index to i32
      %three = arith.constant 3 : i32
      %small = arith.remui %key, %three : i32
      %cube = math.ipowi %small, %three : i32
      %number = arith.sitofp %key : i32 to f32
      %step = arith.constant 0.03125 : f32
      %one = arith.constant 1.0 : f32
      %x = math.fma %number, %step, %step : f32
      %big = arith.addf %x, %one : f32
      %sine, %cosine = math.sincos %x : f32
      %sum0 = arith.addf %s, %x : f32"""
    for n, term in enumerate(terms):
        ops += f"\n%term{n} = {term}\n%sum{n + 1} = arith.addf %sum{n}, %term{n} : f32"
    ops += f"\nattn.yield %sum{len(terms)} : f32"
    runner.verify(f"n_ctx=24 d_head=16 {shlex.quote('score=' + ops)}")

"""The ops around attention, which attn-to-cpu lowers too."""

import math

import numpy as np
from harness import Runner, normal


def test_softmax_along_a_dynamic_inner_dimension(tmp_path):
    mlir = """!x = tensor<?x?x3xf16>
    func.func @softmax(%x: !x) -> (!x, !x) {
      %y = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !x) -> !x
      return %y, %x : !x, !x
    }"""
    x = normal(2, 5, 3) + 100
    x = x.astype(np.float16).astype(np.float64)
    y, unchanged = Runner("cpu", tmp_path).run(mlir, [x])
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=2.0**-10)
    np.testing.assert_array_equal(unchanged, x)


def test_slices_concatenation_and_bf16_arithmetic(tmp_path):
    mlir = """!half = tensor<4x4xbf16>
    !whole = tensor<4x8xbf16>
    func.func @shuffle(%x: !whole) -> !whole {
      %even = tensor.extract_slice %x[0, 0] [4, 4] [1, 2] : !whole to !half
      %odd = tensor.extract_slice %x[0, 1] [4, 4] [1, 2] : !whole to !half
      %less = arith.cmpf olt, %even, %odd : !half
      %least = arith.select %less, %even, %odd : tensor<4x4xi1>, !half
      %erf = math.erf %odd : !half
      %y = tensor.concat dim(1) %least, %erf : (!half, !half) -> !whole
      return %y : !whole
    }"""
    x = normal(4, 8)
    (y,) = Runner("cpu", tmp_path).run(mlir, [x], outputs=1)
    np.testing.assert_array_equal(y[:, :4], np.minimum(x[:, ::2], x[:, 1::2]))
    np.testing.assert_allclose(y[:, 4:], np.vectorize(math.erf)(x[:, 1::2]), rtol=2.0**-8)


def test_tosa_matmul_and_reductions(tmp_path):
    mlir = """!x = tensor<1x4x4xf32>
    func.func @normalise(%x: !x) -> !x {
      %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
      %product = tosa.matmul %x, %x, %zero, %zero : (!x, !x, tensor<1xf32>, tensor<1xf32>) -> !x
      %swapped = tosa.transpose %product {perms = array<i32: 0, 2, 1>} : (!x) -> !x
      %max = tosa.reduce_max %swapped {axis = 2 : i32} : (!x) -> tensor<1x4x1xf32>
      %shape = tosa.const_shape {values = dense<[1, 1, 4]> : tensor<3xindex>} : () -> !tosa.shape<3>
      %row = tosa.reshape %max, %shape : (tensor<1x4x1xf32>, !tosa.shape<3>) -> tensor<1x1x4xf32>
      %y = tosa.sub %product, %row : (!x, tensor<1x1x4xf32>) -> !x
      return %y : !x
    }"""
    x = normal(1, 4, 4)
    (y,) = Runner("cpu", tmp_path).run(mlir, [x], outputs=1)
    np.testing.assert_array_equal(y, x @ x - (x @ x).max(1, keepdims=True))

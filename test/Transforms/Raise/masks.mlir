// RUN: attn-opt --attn-raise --verify-diagnostics %s | FileCheck %s --implicit-check-not=matmul

#q = affine_map<(b, i, j, d) -> (b, i, d)>
#k = affine_map<(b, i, j, d) -> (b, j, d)>
#s = affine_map<(b, i, j, d) -> (b, i, j)>

// The diagonal ends in the last key.
// CHECK-LABEL: func @bottom_right(
// CHECK: attn.attention %arg0, %arg1, %arg2 causal align(bottom_right) scale
func.func @bottom_right(%q: tensor<1x4x8xf32>, %k: tensor<1x6x8xf32>, %v: tensor<1x6x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x6xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x6x8xf32>) outs(%none : tensor<1x4x6xf32>) -> tensor<1x4x6xf32>
  %s = linalg.map ins(%dots : tensor<1x4x6xf32>) outs(%none : tensor<1x4x6xf32>) (%dot: f32, %unused: f32) {
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %offset = arith.constant 2 : index
    %diagonal = arith.addi %i, %offset : index
    %keep = arith.cmpi sle, %j, %diagonal : index
    %hidden = arith.constant 0xFF800000 : f32
    %score = arith.select %keep, %dot, %hidden : f32
    linalg.yield %score : f32
  }
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x6xf32>) outs(%none : tensor<1x4x6xf32>) -> tensor<1x4x6xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x6xf32>, tensor<1x6x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// No window leaves out the diagonal, but causal still skips blocks.
// CHECK-LABEL: func @strict_triangle(
// CHECK: attn.attention %arg0, %arg1, %arg2 causal {{.*}} visible {
func.func @strict_triangle(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %s = linalg.map ins(%dots : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) (%dot: f32, %unused: f32) {
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %offset = arith.constant 0 : index
    %diagonal = arith.addi %i, %offset : index
    %keep = arith.cmpi slt, %j, %diagonal : index
    %hidden = arith.constant 0xFF800000 : f32
    %score = arith.select %keep, %dot, %hidden : f32
    linalg.yield %score : f32
  }
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// A constant is read, element by element.
// CHECK-LABEL: func @constant_band(
// CHECK: attn.attention %arg0, %arg1, %arg2 align(top_left) window_left(1) window_right(1)
func.func @constant_band(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense<[[
      [0.0, 0.0, 0xFF800000, 0xFF800000],
      [0.0, 0.0, 0.0, 0xFF800000],
      [0xFF800000, 0.0, 0.0, 0.0],
      [0xFF800000, 0xFF800000, 0.0, 0.0]]]> : tensor<1x4x4xf32>
  %s = arith.addf %dots, %table : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// One key short of a triangle.
// CHECK-LABEL: func @constant_pattern(
// CHECK: attn.attention %arg0, %arg1, %arg2 bias({{[^)]*}}) scale
func.func @constant_pattern(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense<[[
      [0.0, 0xFF800000, 0xFF800000, 0xFF800000],
      [0.0, 0.0, 0xFF800000, 0xFF800000],
      [0.0, 0xFF800000, 0.0, 0xFF800000],
      [0.0, 0.0, 0.0, 0.0]]]> : tensor<1x4x4xf32>
  %s = arith.addf %dots, %table : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// The lowest float hides a key, if every row keeps one.
// CHECK-LABEL: func @lowest(
// CHECK: attn.attention %arg0, %arg1, %arg2 causal
func.func @lowest(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense<[[
      [0.0, -3.40282347E+38, -3.40282347E+38, -3.40282347E+38],
      [0.0, 0.0, -3.40282347E+38, -3.40282347E+38],
      [0.0, 0.0, 0.0, -3.40282347E+38],
      [0.0, 0.0, 0.0, 0.0]]]> : tensor<1x4x4xf32>
  %s = arith.addf %dots, %table : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// The first rows give the mean of v, and must go on doing so.
// CHECK-LABEL: func @lowest_with_an_empty_row(
// CHECK: attn.attention %arg0, %arg1, %arg2 align(top_left) scale({{.*}} score {
func.func @lowest_with_an_empty_row(%q: tensor<1x6x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x6x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x6x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x6x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x6x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %s = linalg.map ins(%dots : tensor<1x6x4xf32>) outs(%none : tensor<1x6x4xf32>) (%dot: f32, %unused: f32) {
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %offset = arith.constant -2 : index
    %diagonal = arith.addi %i, %offset : index
    %keep = arith.cmpi sle, %j, %diagonal : index
    %hidden = arith.constant -3.40282347E+38 : f32
    %score = arith.select %keep, %dot, %hidden : f32
    linalg.yield %score : f32
  }
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x6x4xf32>) outs(%none : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x6x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x6x8xf32>) -> tensor<1x6x8xf32>
  return %out : tensor<1x6x8xf32>
}

// A large enough score outweighs -10000.
// CHECK-LABEL: func @not_low_enough(
// CHECK: attn.attention %arg0, %arg1, %arg2 bias({{[^)]*}}) scale
func.func @not_low_enough(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense<[[
      [0.0, -1.0e4, -1.0e4, -1.0e4],
      [0.0, 0.0, -1.0e4, -1.0e4],
      [0.0, 0.0, 0.0, -1.0e4],
      [0.0, 0.0, 0.0, 0.0]]]> : tensor<1x4x4xf32>
  %s = arith.addf %dots, %table : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// The bias may be as low for the keys that the triangle keeps.
// CHECK-LABEL: func @lowest_beside_a_bias(
// CHECK: attn.attention %arg0, %arg1, %arg2 bias(%arg3 : {{[^)]*}}) align(top_left) scale({{.*}} score {
func.func @lowest_beside_a_bias(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>,
    %bias: tensor<1x4x4xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense<[[
      [0.0, -3.40282347E+38, -3.40282347E+38, -3.40282347E+38],
      [0.0, 0.0, -3.40282347E+38, -3.40282347E+38],
      [0.0, 0.0, 0.0, -3.40282347E+38],
      [0.0, 0.0, 0.0, 0.0]]]> : tensor<1x4x4xf32>
  %masked = arith.addf %dots, %table : tensor<1x4x4xf32>
  %s = arith.addf %masked, %bias : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// The lowest f32 is -inf in f16.
// CHECK-LABEL: func @narrowed_to_infinity(
// CHECK: attn.attention %arg0, %arg1, %arg2 mask(%arg3 : {{[^)]*}}) scale
func.func @narrowed_to_infinity(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>,
    %mask: tensor<1x4x4xi1>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %lowest = arith.constant dense<-3.40282347E+38> : tensor<1x4x4xf32>
  %wide = arith.select %mask, %none, %lowest : tensor<1x4x4xi1>, tensor<1x4x4xf32>
  %narrow = arith.truncf %wide : tensor<1x4x4xf32> to tensor<1x4x4xf16>
  %bias = arith.extf %narrow : tensor<1x4x4xf16> to tensor<1x4x4xf32>
  %s = arith.addf %dots, %bias : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// Exporters keep buffers as resources.
// CHECK-LABEL: func @stored_triangle(
// CHECK: attn.attention %arg0, %arg1, %arg2 causal
func.func @stored_triangle(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %keep = arith.constant dense_resource<triangle> : tensor<1x4x4xi1>
  %hidden = arith.constant dense<0xFF800000> : tensor<1x4x4xf32>
  %s = arith.select %keep, %dots, %hidden : tensor<1x4x4xi1>, tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

// There is nothing to read.
// CHECK-LABEL: func @elided_resource(
// CHECK: attn.attention %arg0, %arg1, %arg2 bias(
func.func @elided_resource(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %table = arith.constant dense_resource<__elided__> : tensor<1x4x4xf32>
  %s = arith.addf %dots, %table : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

{-# dialect_resources: {builtin: {triangle: "0x0100000001000000010100000101010001010101"}} #-}

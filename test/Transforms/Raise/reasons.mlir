// "No matmul takes its result" is said only where none does.
// RUN: attn-opt --attn-raise --split-input-file --verify-diagnostics %s
// RUN: attn-gen --n_ctx 16 --d_head 8 | attn-opt --attn-to-linalg | attn-opt --attn-raise 2>&1 \
// RUN:   | FileCheck %s
// CHECK: not raised: the matmul after it holds scf.if, which cannot be fused

!t = tensor<4x4xf32>
func.func private @opaque(!t) -> !t
func.func @call(%s: !t, %v: !t, %zeros: !t) -> !t {
  // expected-remark @+1 {{func.call comes between it and the matmul}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %changed = func.call @opaque(%p) : (!t) -> !t
  %out = linalg.matmul ins(%changed, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

!t = tensor<4x4xf32>
func.func @branch(%s: !t, %v: !t, %zeros: !t, %wanted: i1) -> !t {
  // expected-remark @+1 {{the matmul after it is inside scf.if}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %out = scf.if %wanted -> !t {
    %product = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
    scf.yield %product : !t
  } else {
    scf.yield %zeros : !t
  }
  return %out : !t
}

// -----

!t = tensor<4x4xf32>
func.func @strided(%s: !t, %v: tensor<3x4xf32>, %zeros: !t, %stride: index) -> !t {
  // expected-remark @+1 {{tensor.extract_slice comes between it and the matmul; softmax=true would raise it by itself}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %flat = tensor.collapse_shape %p [[0, 1]] : !t into tensor<16xf32>
  %some = tensor.extract_slice %flat[0] [12] [%stride] : tensor<16xf32> to tensor<12xf32>
  %rows = tensor.expand_shape %some [[0, 1]] output_shape [4, 3] : tensor<12xf32> into tensor<4x3xf32>
  %out = linalg.matmul ins(%rows, %v : tensor<4x3xf32>, tensor<3x4xf32>) outs(%zeros : !t) -> !t
  return %out : !t
}

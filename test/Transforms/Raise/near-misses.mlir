// test/e2e/test_raising.py has the near misses that come in many spellings.
// RUN: attn-opt --attn-raise --split-input-file --verify-diagnostics %s \
// RUN:   | FileCheck %s --implicit-check-not=attn.
// RUN: not attn-opt --attn-raise="require=true" --split-input-file %s 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REQUIRED

// CHECK-COUNT-7: linalg.softmax
// REQUIRED-COUNT-7: error: the module holds no attention

!t = tensor<4x4xf32>
func.func @alone(%s: !t) -> !t {
  // expected-remark @+1 {{this softmax was not raised: no matmul takes its result}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  return %p : !t
}

// -----

!t = tensor<4x4xf32>
func.func @no_first_matmul(%s: !t, %v: !t, %zeros: !t) -> !t {
  // expected-remark @+1 {{its scores do not come from a matmul}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %out = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

!t = tensor<4x4xf32>
func.func private @opaque(!t) -> !t
func.func @call_between(%q: !t, %k: !t, %v: !t, %zeros: !t) -> !t {
  %dots = linalg.matmul ins(%q, %k : !t, !t) outs(%zeros : !t) -> !t
  %s = call @opaque(%dots) : (!t) -> !t
  // expected-remark @+1 {{its scores come from func.call, not from a matmul}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %out = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

!t = tensor<4x4xf64>
func.func @too_fine(%q: !t, %k: !t, %v: !t, %zeros: !t) -> !t {
  %s = linalg.matmul ins(%q, %k : !t, !t) outs(%zeros : !t) -> !t
  // expected-remark @+1 {{it computes in f64}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %out = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

!t = tensor<4x4xf32>
func.func @quantised(%q: !t, %k: !t, %v: !t, %zeros: !t) -> !t {
  %s = linalg.matmul ins(%q, %k : !t, !t) outs(%zeros : !t) -> !t
  // expected-remark @+1 {{a cast to f8E4M3FN comes between it and the matmul}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %narrow = arith.truncf %p : !t to tensor<4x4xf8E4M3FN>
  %wide = arith.extf %narrow : tensor<4x4xf8E4M3FN> to !t
  %out = linalg.matmul ins(%wide, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

!t = tensor<4x4xf32>
func.func @wide_head(%q: tensor<4x2048xf32>, %k: tensor<2048x4xf32>, %v: !t, %zeros: !t) -> !t {
  %s = linalg.matmul ins(%q, %k : tensor<4x2048xf32>, tensor<2048x4xf32>) outs(%zeros : !t) -> !t
  // expected-remark @+1 {{d_head (2048) is above the limit of 1024}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%s : !t) -> !t
  %out = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}

// -----

func.func @bufferized(%s: memref<4x4xf32>, %p: memref<4x4xf32>) {
  // expected-remark @+1 {{it works on memrefs}}
  linalg.softmax dimension(1) ins(%s : memref<4x4xf32>) outs(%p : memref<4x4xf32>)
  return
}

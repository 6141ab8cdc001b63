// RUN: attn-opt %s --split-input-file --verify-diagnostics | FileCheck %s
// RUN: attn-opt %s --split-input-file --verify-diagnostics \
// RUN:   --one-shot-bufferize="bufferize-function-boundaries" | FileCheck %s --check-prefix=BUFFERS

// CHECK: attn.softmax %arg0, %arg1 : tensor<?x9xf32>, tensor<9x4xf16> -> tensor<?x4xf16>
// BUFFERS: %[[OUT:.*]] = memref.alloc(%{{.*}}) {{.*}} : memref<?x4xf16>
// BUFFERS: attn.softmax %arg0, %arg1 outs(%[[OUT]] :
func.func @tensors(%s: tensor<?x9xf32>, %v: tensor<9x4xf16>) -> tensor<?x4xf16> {
  %out = attn.softmax %s, %v : tensor<?x9xf32>, tensor<9x4xf16> -> tensor<?x4xf16>
  return %out : tensor<?x4xf16>
}

// CHECK: attn.softmax %arg0 outs(%arg1 : memref<9xbf16>) : memref<9xf32>
func.func @memrefs(%s: memref<9xf32>, %p: memref<9xbf16>) {
  attn.softmax %s outs(%p : memref<9xbf16>) : memref<9xf32>
  return
}

// -----

func.func @scalar(%s: tensor<f32>) {
  // expected-error @+1 {{scores has rank 0, expected 1 to 8}}
  %p = attn.softmax %s : tensor<f32> -> tensor<f32>
  return
}

// -----

func.func @integers(%s: tensor<4xi32>) {
  // expected-error @+1 {{scores has element type i32}}
  %p = attn.softmax %s : tensor<4xi32> -> tensor<4xf32>
  return
}

// -----

func.func @two_results(%s: tensor<4xf32>) {
  // expected-error @+1 {{has 2 outputs, expected 1}}
  %p:2 = attn.softmax %s : tensor<4xf32> -> tensor<4xf32>, tensor<f32>
  return
}

// -----

func.func @shape(%s: tensor<4x?xf32>) {
  // expected-error @+1 {{out has type tensor<4x9xf32>, but needs the shape of scores}}
  %p = attn.softmax %s : tensor<4x?xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @ranks(%s: tensor<2x4x9xf32>, %v: tensor<9x4xf32>) {
  // expected-error @+1 {{scores and values have ranks 3 and 2}}
  %out = attn.softmax %s, %v : tensor<2x4x9xf32>, tensor<9x4xf32> -> tensor<2x4x4xf32>
  return
}

// -----

func.func @keys(%s: tensor<4x9xf32>, %v: tensor<8x4xf32>) {
  // expected-error @+1 {{dimension 0 of values is 8, but scores needs 9}}
  %out = attn.softmax %s, %v : tensor<4x9xf32>, tensor<8x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @dynamic_width(%s: tensor<4x9xf32>, %v: tensor<9x?xf32>) {
  // expected-error @+1 {{d_value of values is dynamic}}
  %out = attn.softmax %s, %v : tensor<4x9xf32>, tensor<9x?xf32> -> tensor<4x?xf32>
  return
}

// RUN: attn-opt %s --canonicalize --eliminate-empty-tensors \
// RUN:   --one-shot-bufferize=bufferize-function-boundaries --cse --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=memref.copy --implicit-check-not=memref.alloc

!x = tensor<?x8x16xf32>
!m = memref<?x8x16xf32>

// CHECK-LABEL: func @given
// CHECK: attn.attention %arg0, %arg0, %arg0 outs(%arg1 :
// CHECK: attn.softmax %arg1 outs(%arg2 :
func.func @given(%x: !x, %first: !x, %second: !x) -> !x {
  %out = attn.attention %x, %x, %x outs(%first : !x) : !x, !x, !x -> !x
  %weights = attn.softmax %out outs(%second : !x) : !x -> !x
  return %weights : !x
}

// CHECK-LABEL: func @materialized
// CHECK: attn.attention %arg0, %arg0, %arg0 outs(%arg1 :
func.func @materialized(%x: !x, %buffer: !m) {
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  bufferization.materialize_in_destination %out in restrict writable %buffer : (!x, !m) -> ()
  return
}

// CHECK-LABEL: func @inserted
// CHECK: %[[PART:.*]] = memref.subview %arg1[0, 8, 0]
// CHECK: attn.attention %arg0, %arg0, %arg0 outs(%[[PART]] :
func.func @inserted(%x: tensor<1x8x16xf32>, %all: tensor<1x32x16xf32>) -> tensor<1x32x16xf32> {
  %out = attn.attention %x, %x, %x
      : tensor<1x8x16xf32>, tensor<1x8x16xf32>, tensor<1x8x16xf32> -> tensor<1x8x16xf32>
  %new = tensor.insert_slice %out into %all[0, 8, 0] [1, 8, 16] [1, 1, 1]
      : tensor<1x8x16xf32> into tensor<1x32x16xf32>
  return %new : tensor<1x32x16xf32>
}

// RUN: attn-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize > %t
// RUN: FileCheck %s --implicit-check-not=memref.copy --implicit-check-not=tensor < %t
// RUN: %plugin-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize | diff %t -

!part = tensor<2x8x4x16xf16>

// CHECK-LABEL: func @fused_qkv_is_used_in_place
// CHECK: %[[Q:.*]] = memref.subview %arg0[0, 0, 0, 0, 0]
// CHECK: %[[K:.*]] = memref.subview %arg0[0, 0, 1, 0, 0]
// CHECK: %[[V:.*]] = memref.subview %arg0[0, 0, 2, 0, 0]
// CHECK: %[[OUT:.*]] = memref.alloc() {alignment = 64 : i64} : memref<2x8x4x16xf16>
// CHECK: attn.attention %[[Q]], %[[K]], %[[V]] layout(bshd) causal {{.*}}outs(%[[OUT]] :
// CHECK-SAME: {attn.options = "exp=exact"}
// CHECK: memref.load %arg1[
// CHECK: return %[[OUT]]
func.func @fused_qkv_is_used_in_place(%qkv: tensor<2x8x3x4x16xf16>, %slopes: tensor<4xf32>) -> !part {
  %q = tensor.extract_slice %qkv[0, 0, 0, 0, 0] [2, 8, 1, 4, 16] [1, 1, 1, 1, 1] : tensor<2x8x3x4x16xf16> to !part
  %k = tensor.extract_slice %qkv[0, 0, 1, 0, 0] [2, 8, 1, 4, 16] [1, 1, 1, 1, 1] : tensor<2x8x3x4x16xf16> to !part
  %v = tensor.extract_slice %qkv[0, 0, 2, 0, 0] [2, 8, 1, 4, 16] [1, 1, 1, 1, 1] : tensor<2x8x3x4x16xf16> to !part
  %out = attn.attention %q, %k, %v layout(bshd) causal {attn.options = "exp=exact"}
      : !part, !part, !part -> !part score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
    %slope = tensor.extract %slopes[%h] : tensor<4xf32>
    %sum = arith.addf %s, %slope : f32
    attn.yield %sum : f32
  }
  return %out : !part
}

// The view's type says only that its innermost stride is dynamic.
// CHECK-LABEL: func @every_other_feature_is_copied
// CHECK: memref.copy %{{.*}}, %[[COPY:[a-z_0-9]*]] :
// CHECK: attn.attention %arg0, %[[COPY]], %arg0
func.func @every_other_feature_is_copied(%x: tensor<1x8x4xf32>, %wide: tensor<1x8x8xf32>) -> tensor<1x8x4xf32> {
  %k = tensor.extract_slice %wide[0, 0, 0] [1, 8, 4] [1, 1, 2] : tensor<1x8x8xf32> to tensor<1x8x4xf32>
  %out = attn.attention %x, %k, %x : tensor<1x8x4xf32>, tensor<1x8x4xf32>, tensor<1x8x4xf32> -> tensor<1x8x4xf32>
  return %out : tensor<1x8x4xf32>
}

!x = tensor<?x?x4x16xf16>
!outs = tensor<3x?x?x4x16xf32>
!rows = tensor<3x?x4x?xf32>

// CHECK-LABEL: func @dynamic_sizes_come_from_q
// CHECK: %[[BATCH:.*]] = memref.dim %arg0, %c0
// CHECK: %[[LENGTH:.*]] = memref.dim %arg0, %c1
// CHECK: %[[OUTS:.*]] = memref.alloc(%[[BATCH]], %[[LENGTH]]) {{.*}} memref<3x?x?x4x16xf32>
// CHECK: attn.partial_attention {{.*}} outs(%[[OUTS]],
// CHECK: %[[OUT:.*]] = memref.alloc(%[[BATCH]], %[[LENGTH]]) {{.*}} memref<?x?x4x16xf16>
// CHECK: attn.combine %[[OUTS]], {{.*}} layout(bshd) has_keys(%arg1) outs(%[[OUT]] :
func.func @dynamic_sizes_come_from_q(%x: !x, %has_keys: i1) -> !x {
  %outs, %maxima, %sums = attn.partial_attention %x, %x, %x layout(bshd) split_kv(3)
      : !x, !x, !x -> !outs, !rows, !rows
  %out = attn.combine %outs, %maxima, %sums layout(bshd) has_keys(%has_keys) : !outs, !rows, !rows -> !x
  return %out : !x
}

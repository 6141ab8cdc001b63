// The attention ops of torch-mlir and IREE, and other ops that are not known.
// RUN: attn-opt --attn-raise --verify-diagnostics %s | FileCheck %s --implicit-check-not=linalg.
// RUN: attn-run %s --function torch --device ref --verify | FileCheck %s --check-prefix=VERIFY
// RUN: attn-run %s --function iree --device ref --verify | FileCheck %s --check-prefix=VERIFY
// RUN: attn-run %s --function online --device ref --verify | FileCheck %s --check-prefix=VERIFY
// RUN: attn-compile %s --function beside_a_sort --chip gfx942 --emit attention -o - | FileCheck %s --check-prefix=PIECE
// RUN: not attn-run %s --function beside_a_sort --device ref 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: echo 'tm_tensor.sort' | not attn-run - --device ref 2>&1 | FileCheck %s --check-prefix=CUSTOM

// VERIFY: raised, against as written: [1 1 1]
// PIECE: attn.attention
// UNKNOWN: error: 'tm_tensor.sort' op is of an unknown dialect, and cannot be run
// CUSTOM: note: only the generic form of such an op can be read

!t = tensor<2x4x8xf16>
!mask = tensor<2x4x4xi1>

// CHECK-LABEL: func @torch(
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 causal align(top_left) :
// CHECK-NEXT: return %[[OUT]]
func.func @torch(%q: !t, %k: !t, %v: !t) -> !t {
  %mask = tensor.generate {
  ^bb0(%b: index, %i: index, %j: index):
    %keep = arith.cmpi sle, %j, %i : index
    tensor.yield %keep : i1
  } : !mask
  %empty = tensor.empty() : !t
  %out = "tm_tensor.attention"(%q, %k, %v, %mask, %empty) <{operandSegmentSizes = array<i32: 4, 1>}>
      : (!t, !t, !t, !mask, !t) -> !t
  return %out : !t
}

#q = affine_map<(b, h, i, j, d, e) -> (b, i, h, d)>
#k = affine_map<(b, h, i, j, d, e) -> (b, j, h, d)>
#v = affine_map<(b, h, i, j, d, e) -> (b, j, h, e)>
#none = affine_map<(b, h, i, j, d, e) -> ()>
#bias = affine_map<(b, h, i, j, d, e) -> (i, j)>
#out = affine_map<(b, h, i, j, d, e) -> (b, i, h, e)>
!heads = tensor<2x4x3x8xf16>

// The maps give the layout, and the region is a softcap.
// CHECK-LABEL: func @iree(
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg2 layout(bshd) bias(%arg3 : {{[^)]*}}) scale(5.000000e-01) softcap(1.000000e+00)
func.func @iree(%q: !heads, %k: !heads, %v: !heads, %bias: tensor<4x4xf16>) -> !heads {
  %scale = arith.constant 0.5 : f16
  %empty = tensor.empty() : !heads
  %out = "iree_linalg_ext.attention"(%q, %k, %v, %scale, %bias, %empty)
      <{indexing_maps = [#q, #k, #v, #none, #bias, #out]}> ({
  ^bb0(%score: f32):
    %capped = math.tanh %score : f32
    "iree_linalg_ext.yield"(%capped) : (f32) -> ()
  }) : (!heads, !heads, !heads, f16, tensor<4x4xf16>, !heads) -> !heads
  return %out : !heads
}

#row = affine_map<(b, h, i, j, d, e) -> (b, i, h)>
!wide_heads = tensor<2x4x3x8xf32>
!row = tensor<2x4x3xf32>

// It starts from an empty state, and is divided afterwards.
// CHECK-LABEL: func @online(
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 layout(bshd) scale(5.000000e-01)
// CHECK-NEXT: return %[[OUT]]
func.func @online(%q: !heads, %k: !heads, %v: !heads) -> !wide_heads {
  %scale = arith.constant 0.5 : f16
  %zeros = arith.constant dense<0.0> : !wide_heads
  %lowest = arith.constant dense<-3.40282347E+38> : !row
  %none = arith.constant dense<0.0> : !row
  %total, %max, %sum = "iree_linalg_ext.online_attention"(%q, %k, %v, %scale, %zeros, %lowest, %none)
      <{indexing_maps = [#q, #k, #v, #none, #out, #row, #row]}> ({
  ^bb0(%score: f32):
    "iree_linalg_ext.yield"(%score) : (f32) -> ()
  }) : (!heads, !heads, !heads, f16, !wide_heads, !row, !row) -> (!wide_heads, !row, !row)
  %sums = linalg.broadcast ins(%sum : !row) outs(%zeros : !wide_heads) dimensions = [3]
  %out = arith.divf %total, %sums : !wide_heads
  return %out : !wide_heads
}

// CHECK-LABEL: func @beside_a_sort(
// CHECK-NEXT: attn.attention
// CHECK-NEXT: tm_tensor.sort
func.func @beside_a_sort(%x: !t) -> !t {
  %out = "tm_tensor.attention"(%x, %x, %x, %x) : (!t, !t, !t, !t) -> !t
  %sorted = "tm_tensor.sort"(%out) ({
  ^bb0(%a: f16, %b: f16):
    %less = arith.cmpf olt, %a, %b : f16
    "tm_tensor.yield"(%less) : (i1) -> ()
  }) : (!t) -> !t
  return %sorted : !t
}

// What cannot be raised stays the op that it was.
// CHECK-LABEL: func @left_alone(
// CHECK-COUNT-5: "tm_tensor.attention"
// CHECK-NEXT: return
!wide = tensor<4x2048xf16>
func.func @left_alone(%x: !t, %wide: !wide, %m: memref<4x8xf16>) -> (!wide, !t, !t, !t) {
  // expected-remark @+1 {{this attention was not raised: d_head (2048) is above the limit}}
  %0 = "tm_tensor.attention"(%wide, %wide, %wide, %wide) : (!wide, !wide, !wide, !wide) -> !wide
  // expected-remark @+1 {{it has a property whose meaning is not known}}
  %1 = "tm_tensor.attention"(%x, %x, %x, %x) <{is_causal = true}> : (!t, !t, !t, !t) -> !t
  // expected-remark @+1 {{its operands are not tensors of floats that fit each other}}
  %2 = "tm_tensor.attention"(%x, %wide, %x, %x) : (!t, !wide, !t, !t) -> !t
  // expected-remark @+1 {{it has a property whose meaning is not known}}
  %3 = "tm_tensor.attention"(%x, %x, %x, %x) {is_causal = true} : (!t, !t, !t, !t) -> !t
  // expected-remark @+1 {{it gives no tensor}}
  "tm_tensor.attention"(%m) : (memref<4x8xf16>) -> ()
  return %0, %1, %2, %3 : !wide, !t, !t, !t
}

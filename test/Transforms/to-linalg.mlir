// RUN: attn-opt %s --attn-to-linalg > %t && FileCheck %s --implicit-check-not=attn. < %t
// RUN: %plugin-opt %s --pass-pipeline='builtin.module(attn-to-linalg)' | diff %t -

// The whole matrix of scores exists, and a row whose sum is 0 gives 0.
// CHECK-LABEL: func @unfused
// CHECK: tensor.empty() : tensor<2x4x8x32xf32>
// CHECK: arith.maxnumf
// CHECK: math.exp
// CHECK: %[[MEAN:.*]] = arith.divf %{{.*}}, %[[SUM:.*]] :
// CHECK: %[[IS_EMPTY:.*]] = arith.cmpf oeq, %[[SUM]], %[[ZERO:.*]] :
// CHECK: arith.select %[[IS_EMPTY]], %[[ZERO]], %[[MEAN]]
!q = tensor<2x4x8x16xf16>
!kv = tensor<2x2x32x16xf16>
func.func @unfused(%q: !q, %kv: !kv) -> !q {
  %out = attn.attention %q, %kv, %kv causal align(top_left) : !q, !kv, !kv -> !q
  return %out : !q
}

// CHECK-LABEL: func @no_keys
func.func @no_keys(%q: !q, %kv: tensor<2x2x0x16xf16>) -> !q {
  %out = attn.attention %q, %kv, %kv : !q, tensor<2x2x0x16xf16>, tensor<2x2x0x16xf16> -> !q
  return %out : !q
}

// CHECK-LABEL: func @outs_of_another_staticness
// CHECK: bufferization.materialize_in_destination %{{.*}} in writable %arg1
!x = memref<?x8x16xf32>
func.func @outs_of_another_staticness(%x: !x, %out: memref<2x8x16xf32>) {
  attn.attention %x, %x, %x outs(%out : memref<2x8x16xf32>) : !x, !x, !x
  return
}

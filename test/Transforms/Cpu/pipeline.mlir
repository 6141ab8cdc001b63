// RUN: attn-opt %s --attn-to-cpu > %t
// RUN: %run-main %t | FileCheck %s
// RUN: %plugin-opt %s --pass-pipeline='builtin.module(attn-to-cpu)' | diff %t -
// RUN: attn-opt %s --attn-to-cpu="tile-rows=16 tile-keys=16 exp=exact" | %run-main | FileCheck %s

// The kernel still lowers once canonicalisation has hoisted its constants and removed its forall.
// RUN: attn-opt %s --attn-to-blockwise --canonicalize --loop-invariant-code-motion --cse --attn-to-cpu \
// RUN:   | %run-main | FileCheck %s

!q = tensor<1x5x24xf16>
!kv = tensor<1x2x24xf16>

// Five queries on two keys, whose values are 1 and 2: the first three rows are empty.
func.func @attend(%q: !q, %k: !kv) -> (!q, tensor<1x5xf32>) {
  %steps = "tosa.const"() <{values = dense<[[[1.0], [2.0]]]> : tensor<1x2x1xf16>}> : () -> tensor<1x2x1xf16>
  %v = tosa.add %k, %steps : (!kv, tensor<1x2x1xf16>) -> !kv
  %out, %lse = attn.attention %q, %k, %v causal align(bottom_right) : !q, !kv, !kv -> !q, tensor<1x5xf32>
  %doubled = arith.addf %out, %out : !q
  return %doubled, %lse : !q, tensor<1x5xf32>
}

// CHECK:      ( 0, -inf )
// CHECK-NEXT: ( 0, -inf )
// CHECK-NEXT: ( 0, -inf )
// CHECK-NEXT: ( 2, 0 )
// CHECK-NEXT: ( 3, 0.693147 )
func.func @main() {
  %q = arith.constant dense<1.0> : !q
  %k = arith.constant dense<0.0> : !kv
  %out, %lse = call @attend(%q, %k) : (!q, !kv) -> (!q, tensor<1x5xf32>)
  %zero = arith.constant 0 : index
  %last = arith.constant 23 : index
  affine.for %row = 0 to 5 {
    %half = tensor.extract %out[%zero, %row, %last] : !q
    %value = arith.extf %half : f16 to f32
    %log = tensor.extract %lse[%zero, %row] : tensor<1x5xf32>
    %pair = vector.from_elements %value, %log : vector<2xf32>
    vector.print %pair : vector<2xf32>
  }
  return
}

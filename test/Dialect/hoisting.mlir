// RUN: attn-opt %s --resolve-ranked-shaped-type-result-dims --loop-invariant-code-motion \
// RUN:   | FileCheck %s

!x = tensor<?x8x16xf32>
!m = memref<?x8x16xf32>

// CHECK-LABEL: func @sizes_come_from_the_operands
// CHECK-NOT: attn.
// CHECK: tensor.dim %arg1, %c1
func.func @sizes_come_from_the_operands(%x: !x, %k: tensor<?x?x16xf32>, %lse: tensor<?x8xf32>) -> index {
  %c1 = arith.constant 1 : index
  %dq, %dk, %dv = attn.attention_backward %x, %k, %k out(%x : !x) lse(%lse : tensor<?x8xf32>)
      d_out(%x : !x) : !x, tensor<?x?x16xf32>, tensor<?x?x16xf32>
      -> !x, tensor<?x?x16xf32>, tensor<?x?x16xf32>
  %keys = tensor.dim %dk, %c1 : tensor<?x?x16xf32>
  return %keys : index
}

// CHECK-LABEL: func @only_what_reads_no_memory_is_hoisted
// CHECK: attn.attention %arg0, %arg0, %arg0 causal
// CHECK: scf.for
// CHECK-NEXT: attn.attention {{.*}} score {
// CHECK: attn.attention %arg1
func.func @only_what_reads_no_memory_is_hoisted(%x: !x, %m: !m, %to: !m, %n: index) -> (!x, !x) {
  %c1 = arith.constant 1 : index
  %last:2 = scf.for %step = %c1 to %n step %c1 iter_args(%first = %x, %second = %x) -> (!x, !x) {
    %reads = attn.attention %x, %x, %x : !x, !x, !x -> !x score {
    ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
      %new = memref.load %to[%b, %i, %j] : !m
      attn.yield %new : f32
    }
    %pure = attn.attention %x, %x, %x causal : !x, !x, !x -> !x
    attn.attention %m, %m, %m outs(%to : !m) : !m, !m, !m
    scf.yield %reads, %pure : !x, !x
  }
  return %last#0, %last#1 : !x, !x
}

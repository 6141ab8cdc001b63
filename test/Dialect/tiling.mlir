// RUN: attn-opt %s --split-input-file --transform-interpreter --verify-diagnostics --cse \
// RUN:   | FileCheck %s

!q = tensor<2x8x64x16xf16>
!k = tensor<2x2x96x16xf16>
!op = !transform.any_op

// A tile of 16 rows has 48 fewer, so its keys lie 48 later.
// CHECK-LABEL: func @causal_and_grouped
// CHECK: scf.for %[[B:[^ ]*]] =
// CHECK: scf.for %[[H:[^ ]*]] =
// CHECK: scf.for %[[I:[^ ]*]] =
// CHECK: %[[KV_HEAD:.*]] = arith.divui %[[H]], %c4
// CHECK: %[[Q:.*]] = tensor.extract_slice %arg0[%[[B]], %[[H]], %[[I]], 0] [1, 2, 16, 16]
// CHECK: %[[K:.*]] = tensor.extract_slice %arg1[%[[B]], %[[KV_HEAD]], 0, 0] [1, 1, 96, 16]
// CHECK: attn.attention %[[Q]], %[[K]], %[[K]] origin(%[[B]], %[[H]], %[[I]], %c48)
// CHECK-SAME: outs({{.*}}) {tag}
func.func @causal_and_grouped(%q: !q, %k: !k) -> !q {
  %out = attn.attention %q, %k, %k causal align(bottom_right) {tag} : !q, !k, !k -> !q
  return %out : !q
}

// CHECK-LABEL: func @nothing_sees_a_position
// CHECK-NOT: origin
// CHECK: tensor.insert_slice {{.*}} : tensor<1x2x16xf32> into tensor<2x8x64xf32>
func.func @nothing_sees_a_position(%q: !q, %k: !k) -> tensor<2x8x64xf32> {
  %out, %lse = attn.attention %q, %k, %k : !q, !k, !k -> !q, tensor<2x8x64xf32>
  return %lse : tensor<2x8x64xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %ops = transform.structured.match ops{["attn.attention"]} in %root : (!op) -> !op
    %tiled:4 = transform.structured.tile_using_for %ops tile_sizes [1, 2, 16]
        : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

// -----

!q = tensor<?x8x?x16xf16>
!k = tensor<?x4x?x16xf16>
!op = !transform.any_op

// CHECK-LABEL: func @fused_into_its_consumer
// CHECK: scf.forall (%[[H:.*]]) in (2)
// CHECK: %[[OUT:.*]] = attn.attention {{.*}} : tensor<?x4x?x16xf16>, tensor<?x2x?x16xf16>,
// CHECK: linalg.negf ins(%[[OUT]]
func.func @fused_into_its_consumer(%q: !q, %k: !k) -> !q {
  %out = attn.attention %q, %k, %k : !q, !k, !k -> !q
  %negated = linalg.negf ins(%out : !q) outs(%q : !q) -> !q
  return %negated : !q
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %attention = transform.structured.match ops{["attn.attention"]} in %root : (!op) -> !op
    %consumer = transform.structured.match ops{["linalg.negf"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_forall %consumer num_threads [0, 2]
        : (!op) -> (!op, !op)
    %fused:2 = transform.structured.fuse_into_containing_op %attention into %loop
        : (!op, !op) -> (!op, !op)
    transform.yield
  }
}

// -----

!q = tensor<2x64x16xf16>
!op = !transform.any_op

func.func @each_sequence_has_its_own_diagonal(%q: !q, %lens: tensor<2xi32>) -> !q {
  // expected-error @below {{cannot be tiled over its rows: no origin gives a tile the diagonal}}
  // expected-error @below {{to tile operation}}
  // expected-error @below {{failed to generate tiling loops}}
  %out = attn.attention %q, %q, %q q_lens(%lens : tensor<2xi32>) causal align(bottom_right)
      : !q, !q, !q -> !q
  return %out : !q
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %ops = transform.structured.match ops{["attn.attention"]} in %root : (!op) -> !op
    %tiled:2 = transform.structured.tile_using_for %ops tile_sizes [0, 0, 16] : (!op) -> (!op, !op)
    transform.yield
  }
}

// RUN: attn-opt --transform-interpreter %s | FileCheck %s --implicit-check-not=matmul

#q = affine_map<(b, i, j, d) -> (b, i, d)>
#k = affine_map<(b, i, j, d) -> (b, j, d)>
#s = affine_map<(b, i, j, d) -> (b, i, j)>

module attributes {transform.with_named_sequence} {

module @payload {
// The schedule first takes the softmax apart, in upstream's way.
// CHECK-LABEL: func @decomposed(
// CHECK: attn.attention %arg0, %arg1, %arg2 scale(1.250000e-01)
func.func @decomposed(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %eighth = arith.constant dense<0.125> : tensor<1x4x4xf32>
  %s = arith.mulf %dots, %eighth : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}
}

transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
  %softmax = transform.structured.match ops{["linalg.softmax"]} in %root
      : (!transform.any_op) -> !transform.any_op
  %payload = transform.get_parent_op %softmax {op_name = "builtin.module"}
      : (!transform.any_op) -> !transform.any_op
  transform.structured.decompose_interface %softmax : (!transform.any_op) -> !transform.any_op
  transform.apply_registered_pass "attn-raise" with options = {"require" = true} to %payload
      : (!transform.any_op) -> !transform.any_op
  transform.yield
}
}

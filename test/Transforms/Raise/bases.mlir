// RUN: attn-opt --inline="default-pipeline=" --attn-raise --verify-diagnostics %s | FileCheck %s --implicit-check-not=linalg.contract

!row = tensor<2x2x3xf32>
!q = tensor<2x2x3x8xf32>
!kv = tensor<2x2x8x8xf32>
!s = tensor<2x2x3x8xf32>
!keep = tensor<2x2x3x8xi1>
#q = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#k = affine_map<(b, h, i, j, d) -> (b, h, j, d)>
#s = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func private @dots(%q: !q, %k: !kv) -> !s {
  %zeros = arith.constant dense<0.0> : !s
  %dots = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !q, !kv) outs(%zeros : !s) -> !s
  return %dots : !s
}

func.func private @weigh(%p: !s, %v: !kv) -> !q {
  %zeros = arith.constant dense<0.0> : !q
  %out = linalg.contract indexing_maps = [#s, #k, #q] ins(%p, %v : !s, !kv) outs(%zeros : !q) -> !q
  return %out : !q
}

func.func private @spread(%row: !row) -> !s {
  %empty = tensor.empty() : !s
  %all = linalg.broadcast ins(%row : !row) outs(%empty : !s) dimensions = [3]
  return %all : !s
}

// One step of an online softmax in base 2, from an empty state, as IREE decomposes its op.
// CHECK-LABEL: func @online(
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 scale(0.693147182)
// CHECK-NEXT: return %[[OUT]]
func.func @online(%q: !q, %k: !kv, %v: !kv) -> !q {
  %s = call @dots(%q, %k) : (!q, !kv) -> !s
  %old_max = arith.constant dense<-3.40282347E+38> : !row
  %old_sum = arith.constant dense<0.0> : !row
  %max = linalg.reduce { arith.maximumf } ins(%s : !s) outs(%old_max : !row) dimensions = [3]
  %drop = arith.subf %old_max, %max : !row
  %decay = math.exp2 %drop : !row
  %decayed = arith.mulf %old_sum, %decay : !row
  %maxima = call @spread(%max) : (!row) -> !s
  %shifted = arith.subf %s, %maxima : !s
  %weights = math.exp2 %shifted : !s
  %sum = linalg.reduce { arith.addf } ins(%weights : !s) outs(%decayed : !row) dimensions = [3]
  %total = call @weigh(%weights, %v) : (!s, !kv) -> !q
  %sums = call @spread(%sum) : (!row) -> !s
  %out = arith.divf %total, %sums : !q
  return %out : !q
}

// JAX takes the logarithm of the sum's magnitude, and StableHLO boxes the scalars of a reduction.
// CHECK-LABEL: func @magnitude(
// CHECK-NEXT: %[[RESULTS:.*]]:2 = attn.attention
// CHECK-NEXT: return %[[RESULTS]]#0, %[[RESULTS]]#1
func.func @magnitude(%q: !q, %k: !kv, %v: !kv) -> (!q, !row) {
  %s = call @dots(%q, %k) : (!q, !kv) -> !s
  %p = linalg.softmax dimension(3) ins(%s : !s) outs(%s : !s) -> !s
  %out = call @weigh(%p, %v) : (!s, !kv) -> !q
  %zeros = arith.constant dense<0.0> : !row
  %weights = math.exp %s : !s
  %sum = linalg.reduce ins(%weights : !s) outs(%zeros : !row) dimensions = [3] (%weight: f32, %total: f32) {
    %box = tensor.from_elements %total : tensor<f32>
    %old = tensor.extract %box[] : tensor<f32>
    %new = arith.addf %old, %weight : f32
    linalg.yield %new : f32
  }
  %magnitude = math.absf %sum : !row
  %lse = math.log %magnitude : !row
  return %out, %lse : !q, !row
}

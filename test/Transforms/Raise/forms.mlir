// RUN: attn-opt --attn-raise --split-input-file --verify-diagnostics %s \
// RUN:   | FileCheck %s --implicit-check-not=matmul --implicit-check-not=math.exp

// Fused generics compute the exponential twice, and hold no probabilities. The LSE and its user
// come ahead of v, so they move behind the op.
// CHECK-LABEL: func @fused
// CHECK: %[[V:.*]] = math.sqrt
// CHECK: %[[BOTH:.*]]:2 = attn.attention %arg0, %arg1, %[[V]] scale(1.000000e+00)
// CHECK: %[[USE:.*]] = arith.negf %[[BOTH]]#1
// CHECK: return %[[BOTH]]#0, %[[USE]]
!qkv = tensor<2x4x8xf32>
!scores = tensor<2x4x4xf32>
!rows = tensor<2x4xf32>
#score = affine_map<(b, i, j) -> (b, i, j)>
#row = affine_map<(b, i, j) -> (b, i)>
func.func @fused(%q: !qkv, %k: !qkv, %squares: !qkv) -> (!qkv, !rows) {
  %none = arith.constant dense<0.0> : !scores
  %zeros = arith.constant dense<0.0> : !qkv
  %lowest = arith.constant dense<0xFF800000> : !rows
  %nothing = arith.constant dense<0.0> : !rows
  %s = linalg.contract indexing_maps = [affine_map<(b, i, j, d) -> (b, i, d)>,
                                        affine_map<(b, i, j, d) -> (b, j, d)>,
                                        affine_map<(b, i, j, d) -> (b, i, j)>]
      ins(%q, %k : !qkv, !qkv) outs(%none : !scores) -> !scores
  %max = linalg.reduce ins(%s : !scores) outs(%lowest : !rows) dimensions = [2]
      (%score: f32, %top: f32) {
    %grows = arith.cmpf ult, %top, %score : f32
    %next = arith.select %grows, %score, %top : f32
    linalg.yield %next : f32
  }
  %sum = linalg.generic {indexing_maps = [#score, #row, #row],
                         iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%s, %max : !scores, !rows) outs(%nothing : !rows) {
  ^bb0(%score: f32, %top: f32, %total: f32):
    %centred = arith.subf %score, %top : f32
    %weight = math.exp %centred : f32
    %next = arith.addf %total, %weight : f32
    linalg.yield %next : f32
  } -> !rows
  %log = linalg.elementwise kind=#linalg.elementwise_kind<log> ins(%sum : !rows)
      outs(%nothing : !rows) -> !rows
  %lse = arith.addf %max, %log : !rows
  %use = arith.negf %lse : !rows
  %v = math.sqrt %squares : !qkv
  %out = linalg.generic {indexing_maps = [affine_map<(b, i, j, e) -> (b, i, j)>,
                                          affine_map<(b, i, j, e) -> (b, i)>,
                                          affine_map<(b, i, j, e) -> (b, j, e)>,
                                          affine_map<(b, i, j, e) -> (b, i, e)>],
                         iterator_types = ["parallel", "parallel", "reduction", "parallel"]}
      ins(%s, %lse, %v : !scores, !rows, !qkv) outs(%zeros : !qkv) {
  ^bb0(%score: f32, %logSum: f32, %value: f32, %total: f32):
    %centred = arith.subf %score, %logSum : f32
    %probability = math.exp %centred : f32
    %next = math.fma %probability, %value, %total : f32
    linalg.yield %next : f32
  } -> !qkv
  return %out, %use : !qkv, !rows
}

// -----

// The first accumulator is a bias, and the second is added afterwards. The matmuls widen their own
// operands, and an indexing map groups the heads.
// CHECK-LABEL: func @accumulators
// CHECK: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 bias(%arg3 :
// CHECK-SAME: tensor<2x6x4x8xf16>, tensor<2x2x5x8xf16>, tensor<2x2x5x8xf16> -> tensor<2x6x4x8xf32>
// CHECK-DAG: tensor.extract %[[OUT]]
// CHECK-DAG: tensor.extract %arg4
// CHECK: arith.addf
!q = tensor<2x6x4x8xf16>
!kv = tensor<2x2x5x8xf16>
!scores = tensor<2x6x4x5xf32>
!out = tensor<2x6x4x8xf32>
#query = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#key = affine_map<(b, h, i, j, d) -> (b, h floordiv 3, j, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>
func.func @accumulators(%q: !q, %k: !kv, %v: !kv, %bias: !scores, %residual: !out) -> !out {
  %s = linalg.generic {indexing_maps = [#query, #key, #score],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}
      ins(%q, %k : !q, !kv) outs(%bias : !scores) {
  ^bb0(%x: f16, %y: f16, %total: f32):
    %wideX = arith.extf %x : f16 to f32
    %wideY = arith.extf %y : f16 to f32
    %next = math.fma %wideX, %wideY, %total : f32
    linalg.yield %next : f32
  } -> !scores
  %p = linalg.softmax dimension(3) ins(%s : !scores) outs(%s : !scores) -> !scores
  %out = linalg.generic {indexing_maps = [#score, #key, #query],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "parallel"]}
      ins(%p, %v : !scores, !kv) outs(%residual : !out) {
  ^bb0(%x: f32, %y: f16, %total: f32):
    %wideY = arith.extf %y : f16 to f32
    %next = math.fma %x, %wideY, %total : f32
    linalg.yield %next : f32
  } -> !out
  return %out : !out
}

// -----

// The offset of the diagonal is the difference of two dynamic lengths.
// CHECK-LABEL: func @cache
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg2 causal align(bottom_right)
// CHECK-NEXT: return
!qkv = tensor<2x?x8xf32>
!scores = tensor<2x?x?xf32>
func.func @cache(%q: !qkv, %k: !qkv, %v: !qkv) -> !qkv {
  %one = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %rows = tensor.dim %q, %one : !qkv
  %keys = tensor.dim %k, %one : !qkv
  %past = arith.subi %keys, %rows : index
  %mask = tensor.generate %rows, %keys {
  ^bb0(%b: index, %i: index, %j: index):
    %position = arith.addi %i, %past : index
    %isFuture = arith.cmpi sgt, %j, %position : index
    %bias = arith.select %isFuture, %hidden, %zero : f32
    tensor.yield %bias : f32
  } : !scores
  %s = linalg.batch_matmul indexing_maps = [affine_map<(b, i, j, d) -> (b, i, d)>,
                                            affine_map<(b, i, j, d) -> (b, j, d)>,
                                            affine_map<(b, i, j, d) -> (b, i, j)>]
      ins(%q, %k : !qkv, !qkv) outs(%mask : !scores) -> !scores
  %p = linalg.softmax dimension(2) ins(%s : !scores) outs(%s : !scores) -> !scores
  %again = tensor.dim %p, %one : !scores
  %zeros = tensor.splat %zero[%again] : !qkv
  %out = linalg.batch_matmul ins(%p, %v : !scores, !qkv) outs(%zeros : !qkv) -> !qkv
  return %out : !qkv
}

// -----

// Below the clamp on the maximum no score has weight, and a bias can take a whole row there.
// CHECK-LABEL: func @clamped
// CHECK: attn.attention {{.*}} score {
// CHECK: arith.constant -1.000000e+30
// CHECK: arith.cmpf olt
!all = tensor<1x4x4xf32>
!rows = tensor<1x4x1xf32>
!zero = tensor<1xf32>
func.func @clamped(%q: !all, %k: !all, %v: !all, %bias: !all) -> !all {
  %zero = arith.constant dense<0.0> : !zero
  %shift = arith.constant dense<0> : tensor<1xi8>
  %dots = tosa.matmul %q, %k, %zero, %zero : (!all, !all, !zero, !zero) -> !all
  %s = tosa.add %dots, %bias : (!all, !all) -> !all
  %max = tosa.reduce_max %s {axis = 2 : i32} : (!all) -> !rows
  %floor = arith.constant dense<-1.0e30> : !rows
  %top = tosa.maximum %max, %floor : (!rows, !rows) -> !rows
  %centred = tosa.sub %s, %top : (!all, !rows) -> !all
  %weights = tosa.exp %centred : (!all) -> !all
  %sum = tosa.reduce_sum %weights {axis = 2 : i32} : (!all) -> !rows
  %tiny = arith.constant dense<1.0e-20> : !rows
  %divisor = tosa.add %sum, %tiny : (!rows, !rows) -> !rows
  %share = tosa.reciprocal %divisor : (!rows) -> !rows
  %p = tosa.mul %weights, %share, %shift : (!all, !rows, tensor<1xi8>) -> !all
  %out = tosa.matmul %p, %v, %zero, %zero : (!all, !all, !zero, !zero) -> !all
  return %out : !all
}

// -----

// CHECK-LABEL: func @scores_returned
// CHECK: %[[SCORES:.*]] = linalg.matmul
// CHECK: attn.attention
// CHECK: return %{{.*}}, %[[SCORES]]
!t = tensor<4x4xf32>
func.func @scores_returned(%q: !t, %k: !t, %v: !t) -> (!t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %s = linalg.matmul ins(%q, %k : !t, !t) outs(%zeros : !t) -> !t
  // expected-remark @+1 {{its scores have another use}}
  %p = linalg.softmax dimension(1) ins(%s : !t) outs(%zeros : !t) -> !t
  %out = linalg.matmul ins(%p, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out, %s : !t, !t
}

// -----

// The LSE adds the bias again, through a tensor that suits the op better but comes too late for it.
// An unranked tensor is only read through its cast.
// CHECK-LABEL: func @late_view
// CHECK: %[[Q:.*]] = tensor.cast %arg0
// CHECK: %[[BIAS:.*]] = tensor.reshape %arg3
// CHECK: %[[BOTH:.*]]:2 = attn.attention %[[Q]], {{.*}} bias(%[[BIAS]] :
// CHECK: return %[[BOTH]]#0, %[[BOTH]]#1
!all = tensor<1x4x4xf32>
!rows = tensor<1x4xf32>
func.func @late_view(%any: tensor<*xf32>, %k: !all, %v: !all, %flat: tensor<16xf32>) -> (!all, !rows) {
  %zeros = arith.constant dense<0.0> : !all
  %nothing = arith.constant dense<0.0> : !rows
  %q = tensor.cast %any : tensor<*xf32> to !all
  %dots = linalg.batch_matmul ins(%q, %k : !all, !all) outs(%zeros : !all) -> !all
  %list = tensor.collapse_shape %dots [[0, 1, 2]] : !all into tensor<16xf32>
  %biased = arith.addf %list, %flat : tensor<16xf32>
  %s = tensor.expand_shape %biased [[0, 1, 2]] output_shape [1, 4, 4] : tensor<16xf32> into !all
  %p = linalg.softmax dimension(2) ins(%s : !all) outs(%zeros : !all) -> !all
  %out = linalg.batch_matmul ins(%p, %v : !all, !all) outs(%zeros : !all) -> !all
  %bias = tensor.expand_shape %flat [[0, 1, 2]] output_shape [1, 4, 4] : tensor<16xf32> into !all
  %again = arith.addf %dots, %bias : !all
  %weights = math.exp %again : !all
  %sum = linalg.reduce { arith.addf } ins(%weights : !all) outs(%nothing : !rows) dimensions = [2]
  %lse = math.log %sum : !rows
  return %out, %lse : !all, !rows
}

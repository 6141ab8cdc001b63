// Each attention gets the clause that says the most. test/e2e/test_raising_clauses.py runs them.
// RUN: attn-opt --inline --attn-raise --verify-diagnostics %s | FileCheck %s --implicit-check-not=linalg.contract
// RUN: attn-opt --inline --attn-raise="hide-finite=true" %s | FileCheck %s --check-prefix=HIDE
// RUN: attn-opt --inline --attn-raise="remarks=true" %s 2>&1 | FileCheck %s --check-prefix=REPORT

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

func.func private @attend(%s: !s, %v: !kv) -> !q {
  %p = linalg.softmax dimension(3) ins(%s : !s) outs(%s : !s) -> !s
  %out = call @weigh(%p, %v) : (!s, !kv) -> !q
  return %out : !q
}

func.func private @masked(%q: !q, %k: !kv, %v: !kv, %kept: !keep) -> !q {
  %dots = call @dots(%q, %k) : (!q, !kv) -> !s
  %hidden = arith.constant dense<0xFF800000> : !s
  %s = arith.select %kept, %dots, %hidden : !keep, !s
  %out = call @attend(%s, %v) : (!s, !kv) -> !q
  return %out : !q
}

// The model may give any numbers, so they are clamped to the keys.
// CHECK-LABEL: func @span(
// CHECK: arith.minsi
// CHECK: attn.attention %arg0, %arg1, %arg2 kv_lens({{[^)]*}}) kv_starts({{[^)]*}}) scale
// REPORT: remark: raised to attn.attention with kv_lens, kv_starts{{$}}
func.func @span(%q: !q, %k: !kv, %v: !kv, %lens: tensor<2xi32>) -> !q {
  %kept = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %n = tensor.extract %lens[%b] : tensor<2xi32>
    %length = arith.index_cast %n : i32 to index
    %three = arith.constant 3 : index
    %first = arith.subi %length, %three : index
    %before = arith.cmpi slt, %j, %length : index
    %after = arith.cmpi sge, %j, %first : index
    %keep = arith.andi %before, %after : i1
    tensor.yield %keep : i1
  } : !keep
  %out = call @masked(%q, %k, %v, %kept) : (!q, !kv, !kv, !keep) -> !q
  return %out : !q
}

// The rows are the last three positions of each sequence.
// CHECK-LABEL: func @window_at_a_length(
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg2 kv_lens(%arg3 : {{[^)]*}}) causal align(bottom_right) window_left(2) scale
func.func @window_at_a_length(%q: !q, %k: !kv, %v: !kv, %lens: tensor<2xi32>) -> !q {
  %kept = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %n = tensor.extract %lens[%b] : tensor<2xi32>
    %length = arith.index_cast %n : i32 to index
    %offset = affine.apply affine_map<(i, j) -> (i - j - 3)>(%i, %j)
    %distance = arith.addi %length, %offset : index
    %zero = arith.constant 0 : index
    %three = arith.constant 3 : index
    %past = arith.cmpi sge, %distance, %zero : index
    %near = arith.cmpi slt, %distance, %three : index
    %keep = arith.andi %past, %near : i1
    tensor.yield %keep : i1
  } : !keep
  %out = call @masked(%q, %k, %v, %kept) : (!q, !kv, !kv, !keep) -> !q
  return %out : !q
}

// This diagonal may end past the last key, where no length could put it.
// CHECK-LABEL: func @prefix(
// CHECK: attn.attention %arg0, %arg1, %arg2 kv_lens({{[^)]*}}) align(top_left) {{.*}} visible {
func.func @prefix(%q: !q, %k: !kv, %v: !kv, %lens: tensor<2xi32>) -> !q {
  %kept = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %n = tensor.extract %lens[%b] : tensor<2xi32>
    %length = arith.index_cast %n : i32 to index
    %last = arith.addi %i, %length : index
    %keep = arith.cmpi sle, %j, %last : index
    tensor.yield %keep : i1
  } : !keep
  %out = call @masked(%q, %k, %v, %kept) : (!q, !kv, !kv, !keep) -> !q
  return %out : !q
}

// CHECK-LABEL: func @documents(
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg2 causal {{.*}} visible {
// CHECK-NEXT: ^bb0(%[[B:.*]]: index, %{{.*}}: index, %[[I:.*]]: index, %[[J:.*]]: index, %{{.*}}: index)
// CHECK-DAG: tensor.extract %arg3[%[[B]], %[[I]]]
// CHECK-DAG: tensor.extract %arg3[%[[B]], %[[J]]]
func.func @documents(%q: !q, %k: !kv, %v: !kv, %ids: tensor<2x8xi32>) -> !q {
  %kept = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %of_row = tensor.extract %ids[%b, %i] : tensor<2x8xi32>
    %of_key = tensor.extract %ids[%b, %j] : tensor<2x8xi32>
    %same = arith.cmpi eq, %of_row, %of_key : i32
    %past = arith.cmpi sle, %j, %i : index
    %keep = arith.andi %same, %past : i1
    tensor.yield %keep : i1
  } : !keep
  %out = call @masked(%q, %k, %v, %kept) : (!q, !kv, !kv, !keep) -> !q
  return %out : !q
}

!cache = tensor<5x2x4x8xf32>
func.func private @gather(%cache: !cache, %table: tensor<2x2xi32>) -> !kv {
  %gathered = tensor.generate {
  ^bb0(%b: index, %h: index, %j: index, %d: index):
    %four = arith.constant 4 : index
    %entry = arith.divui %j, %four : index
    %slot = arith.remui %j, %four : index
    %number = tensor.extract %table[%b, %entry] : tensor<2x2xi32>
    %page = arith.index_cast %number : i32 to index
    %element = tensor.extract %cache[%page, %h, %slot, %d] : !cache
    tensor.yield %element : f32
  } : !kv
  return %gathered : !kv
}

// CHECK-LABEL: func @pages(
// CHECK-NOT: tensor.generate
// CHECK: attn.attention %arg0, %arg1, %arg2 kv_lens({{[^)]*}}) block_table(%arg3 :
func.func @pages(%q: !q, %k_cache: !cache, %v_cache: !cache, %table: tensor<2x2xi32>) -> !q {
  %k = call @gather(%k_cache, %table) : (!cache, tensor<2x2xi32>) -> !kv
  %v = call @gather(%v_cache, %table) : (!cache, tensor<2x2xi32>) -> !kv
  %s = call @dots(%q, %k) : (!q, !kv) -> !s
  %out = call @attend(%s, %v) : (!s, !kv) -> !q
  return %out : !q
}

// As Transformers writes it. A row of padding alone must still give the mean of v.
// CHECK-LABEL: func @padded_triangle(
// CHECK: %[[RESULTS:.*]]:2 = attn.attention %arg0, %arg1, %arg2 mask({{.*}} : tensor<2x1x1x8xi1>) causal
// CHECK: ins(%[[RESULTS]]#1
// CHECK: scf.if
// HIDE-LABEL: func @padded_triangle(
// HIDE: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 mask({{.*}}) causal
// HIDE-NEXT: return %[[OUT]]
// REPORT: with causal, mask; the host gives the mean of v to {{.*}} hide-finite=true
func.func @padded_triangle(%q: !q, %k: !kv, %v: !kv, %padding: tensor<2x8xi1>) -> !q {
  %bias = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %real = tensor.extract %padding[%b, %j] : tensor<2x8xi1>
    %past = arith.cmpi sle, %j, %i : index
    %keep = arith.andi %real, %past : i1
    %zero = arith.constant 0.0 : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %addend = arith.select %keep, %zero, %lowest : f32
    tensor.yield %addend : f32
  } : !s
  %dots = call @dots(%q, %k) : (!q, !kv) -> !s
  %s = arith.addf %dots, %bias : !s
  %out = call @attend(%s, %v) : (!s, !kv) -> !q
  return %out : !q
}

// CHECK-LABEL: func @sinks(
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg2 sinks(%arg3 :
!wide = tensor<2x2x3x9xf32>
func.func @sinks(%q: !q, %k: !kv, %v: !kv, %sinks: tensor<2xf32>) -> !q {
  %dots = call @dots(%q, %k) : (!q, !kv) -> !s
  %empty = tensor.empty() : tensor<2x2x3x1xf32>
  %column = linalg.broadcast ins(%sinks : tensor<2xf32>) outs(%empty : tensor<2x2x3x1xf32>) dimensions = [0, 2, 3]
  %s = tensor.concat dim(3) %dots, %column : (!s, tensor<2x2x3x1xf32>) -> !wide
  %all = linalg.softmax dimension(3) ins(%s : !wide) outs(%s : !wide) -> !wide
  %p = tensor.extract_slice %all[0, 0, 0, 0] [2, 2, 3, 8] [1, 1, 1, 1] : !wide to !s
  %out = call @weigh(%p, %v) : (!s, !kv) -> !q
  return %out : !q
}

// The host computes each of the 10 diagonals once, and the kernel looks it up.
// CHECK-LABEL: func @buckets(
// CHECK: %[[TABLE:.*]] = linalg.generic {{.*}} tensor<2x10xf32>
// CHECK: math.sqrt
// CHECK: attn.attention %arg0, %arg1, %arg2 {{.*}} score {
// CHECK: tensor.extract %[[TABLE]]
func.func @buckets(%q: !q, %k: !kv, %v: !kv, %weights: tensor<3x2xf32>) -> !q {
  %bias = tensor.generate {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %offset = arith.subi %j, %i : index
    %whole = arith.index_cast %offset : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %distance = math.absf %real : f32
    %root = math.sqrt %distance : f32
    %number = arith.fptosi %root : f32 to i32
    %bucket = arith.index_cast %number : i32 to index
    %addend = tensor.extract %weights[%bucket, %h] : tensor<3x2xf32>
    tensor.yield %addend : f32
  } : !s
  %dots = call @dots(%q, %k) : (!q, !kv) -> !s
  %s = arith.addf %dots, %bias : !s
  %out = call @attend(%s, %v) : (!s, !kv) -> !q
  return %out : !q
}

// The two parts of q are joined. Those of k are one cache already, and v stays a slice of it.
// CHECK-LABEL: func @latent(
// CHECK-DAG: %[[V:.*]] = tensor.extract_slice %arg2[0, 0, 0, 0] [2, 2, 8, 8]
// CHECK-DAG: %[[Q:.*]] = tensor.concat dim(3) %arg0, %arg1
// CHECK: attn.attention %[[Q]], %arg2, %[[V]] scale
// REPORT: remark: raised to attn.attention; the host copies q{{$}}
func.func @latent(%q: !q, %q_rope: !q, %cache: tensor<2x2x8x16xf32>) -> !q {
  %latent = tensor.extract_slice %cache[0, 0, 0, 0] [2, 2, 8, 8] [1, 1, 1, 1] : tensor<2x2x8x16xf32> to !kv
  %k_rope = tensor.extract_slice %cache[0, 0, 0, 8] [2, 2, 8, 8] [1, 1, 1, 1] : tensor<2x2x8x16xf32> to !kv
  %of_rope = call @dots(%q_rope, %k_rope) : (!q, !kv) -> !s
  %of_latent = call @dots(%q, %latent) : (!q, !kv) -> !s
  %s = arith.addf %of_rope, %of_latent : !s
  %out = call @attend(%s, %latent) : (!s, !kv) -> !q
  return %out : !q
}

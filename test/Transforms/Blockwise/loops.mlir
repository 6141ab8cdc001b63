// RUN: attn-opt --attn-to-blockwise="tile-rows=64 tile-keys=32 rescale-threshold=0" %s | FileCheck %s

!t = tensor<2x4x256x64xf16>

// CHECK-LABEL: func @full
// CHECK: scf.forall ({{.*}}) in (2, 4, 4)
// CHECK: %[[Q:.*]] = attn.load_tile {{.*}} -> vector<64x64xf16>
// CHECK: scf.for {{.*}} = %c0_i32 to %c256_i32 step %c32_i32
// CHECK-SAME: -> (vector<64x1xf32>, vector<64x1xf32>, vector<64x64xf32>)
// CHECK: %[[K:.*]] = attn.load_tile {{.*}} -> vector<32x64xf16>
// CHECK: %[[V:.*]] = attn.load_tile {{.*}} -> vector<32x64xf16>
// CHECK: %[[SCORES:.*]] = vector.contract {{.*}} %[[Q]], %[[K]],
// CHECK: vector.multi_reduction <maxnumf>, %[[SCORES]]
// CHECK: %[[WEIGHTS:.*]] = math.exp2 {{.*}} : vector<64x32xf32>
// CHECK: vector.multi_reduction <add>, %[[WEIGHTS]]
// CHECK: %[[ROUNDED:.*]] = arith.truncf %[[WEIGHTS]]
// CHECK: vector.contract {{.*}} %[[ROUNDED]], %[[V]],
// CHECK-NOT: scf.for
// CHECK: attn.store_tile
func.func @full(%q: !t) -> !t {
  %out = attn.attention %q, %q, %q : !t, !t, !t -> !t
  return %out : !t
}

// The leading edge, the whole blocks with no masking, and the trailing edge.
// CHECK-LABEL: func @window
// CHECK: scf.for {{.*}} to %[[WHOLE_BEGIN:.*]] step
// CHECK: arith.select {{.*}} vector<64x32xf32>
// CHECK: scf.for {{.*}} = %[[WHOLE_BEGIN]] to %[[WHOLE_END:.*]] step
// CHECK-NOT: arith.select
// CHECK: scf.for {{.*}} = %[[WHOLE_END]] to
// CHECK: arith.select {{.*}} vector<64x32xf32>
// CHECK: {attn.kernel, attn.work_grows}
func.func @window(%q: !t) -> !t {
  %out = attn.attention %q, %q, %q causal window_left(150) : !t, !t, !t -> !t
  return %out : !t
}

// Three positions of five query heads are 15 rows of one tile for each KV head.
// CHECK-LABEL: func @packed_heads
// CHECK: scf.forall ({{.*}}) in (2, 4, 1)
// CHECK: arith.remui {{.*}} : vector<64x1xi32>
// CHECK: arith.divui {{.*}} : vector<64x1xi32>
func.func @packed_heads(%q: tensor<2x20x3x64xf16>, %kv: !t) -> tensor<2x20x3x64xf16> {
  %out = attn.attention %q, %kv, %kv : tensor<2x20x3x64xf16>, !t, !t -> tensor<2x20x3x64xf16>
  return %out : tensor<2x20x3x64xf16>
}

// Each key finds its own page, so a block may cross pages of any size.
// CHECK-LABEL: func @paged
// CHECK: %[[PAGE_SIZE:.*]] = arith.constant dense<48> : vector<32x1xi32>
// CHECK: %[[PAGE:.*]] = arith.divui %{{.*}}, %[[PAGE_SIZE]]
// CHECK: %[[ENTRY:.*]] = arith.minsi %[[PAGE]]
// CHECK: attn.load_tile %{{.*}}[%{{.*}}, %[[ENTRY]]] {{.*}} -> vector<32x1xi32>
func.func @paged(%q: !t, %kv: tensor<9x4x48x64xf16>, %lens: tensor<2xi32>, %table: tensor<2x5xi32>) -> !t {
  %out = attn.attention %q, %kv, %kv kv_lens(%lens : tensor<2xi32>) block_table(%table : tensor<2x5xi32>)
      : !t, tensor<9x4x48x64xf16>, tensor<9x4x48x64xf16> -> !t
  return %out : !t
}

// CHECK-LABEL: func @other_ops_stay
// CHECK: arith.addf %arg0, %arg0 : tensor<2x4x256x64xf16>
// CHECK: arith.addf %arg0, %arg0 : tensor<2x4x256x64xf16>
// CHECK: scf.forall
func.func @other_ops_stay(%x: !t) -> !t {
  %q = arith.addf %x, %x : !t
  %unused = arith.addf %x, %x : !t
  %out = attn.attention %q, %x, %x : !t, !t, !t -> !t
  return %out : !t
}

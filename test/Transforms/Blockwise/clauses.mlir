// RUN: attn-opt --attn-to-blockwise="tile-rows=64 tile-keys=32 rescale-threshold=0" %s | FileCheck %s

!q = tensor<2x128x64xf16>
!k = tensor<2x256x64xf16>
!v = tensor<2x256x32xf16>
!out = tensor<2x128x32xf16>

// A score is cap * tanh(scale / cap * q k), before the maximum is taken.
// CHECK-LABEL: func @softcap
// CHECK-DAG: %[[Q:.*]] = bufferization.to_buffer %arg0
// CHECK-DAG: %[[K:.*]] = bufferization.to_buffer %arg1
// CHECK-DAG: %[[V:.*]] = bufferization.to_buffer %arg2
// CHECK: %[[QUERIES:.*]] = attn.load_tile %[[Q]][
// CHECK: %[[KEYS:.*]] = attn.load_tile %[[K]][
// CHECK: %[[VALUES:.*]] = attn.load_tile %[[V]][
// CHECK: %[[PRODUCT:.*]] = vector.contract {{.*}} %[[QUERIES]], %[[KEYS]],
// CHECK: %[[FACTOR:.*]] = arith.constant dense<3.125000e-02>
// CHECK: %[[SCALED:.*]] = arith.mulf %[[PRODUCT]], %[[FACTOR]]
// CHECK: %[[TANH:.*]] = math.tanh %[[SCALED]]
// CHECK: %[[CAP:.*]] = arith.constant dense<1.600000e+01>
// CHECK: %[[SCORES:.*]] = arith.mulf %[[TANH]], %[[CAP]]
// CHECK: vector.multi_reduction <maxnumf>, %[[SCORES]]
// CHECK: vector.contract {{.*}}, %[[VALUES]],
func.func @softcap(%q: !q, %k: !k, %v: !v) -> !out {
  %out = attn.attention %q, %k, %v scale(0.5) softcap(16.0) : !q, !k, !v -> !out
  return %out : !out
}

// The sink of the work item's head joins the sum once, after the loop, and has no value.
// CHECK-LABEL: func @sinks
// CHECK-DAG: %[[Q:.*]] = bufferization.to_buffer %arg0
// CHECK-DAG: %[[SINKS:.*]] = bufferization.to_buffer %arg3
// CHECK: attn.load_tile %[[Q]][%{{[^,]*}}, %[[HEAD:[0-9]+]],
// CHECK-NOT: attn.load_tile %[[SINKS]][
// CHECK: scf.yield
// CHECK: %[[SINK:.*]] = attn.load_tile %[[SINKS]][%[[HEAD]]]
// CHECK: %[[SINK_ROWS:.*]] = vector.broadcast %[[SINK]]
// CHECK: arith.subf %[[SINK_ROWS]],
// CHECK: %[[SUM:.*]] = math.fma
// CHECK-NOT: vector.contract
// CHECK: arith.divf %{{.*}}, %[[SUM]]
// CHECK: attn.store_tile
func.func @sinks(%q: tensor<1x2x128x64xf16>, %k: tensor<1x2x256x64xf16>, %v: tensor<1x2x256x32xf16>,
                 %sinks: tensor<2xf32>) -> tensor<1x2x128x32xf16> {
  %out = attn.attention %q, %k, %v sinks(%sinks : tensor<2xf32>)
      : tensor<1x2x128x64xf16>, tensor<1x2x256x64xf16>, tensor<1x2x256x32xf16> -> tensor<1x2x128x32xf16>
  return %out : tensor<1x2x128x32xf16>
}

// A work item searches for its sequence. Its rows, and its keys, count from that sequence's starts,
// which are clamped to the tensors.
// CHECK-LABEL: func @packed
// CHECK-DAG: %[[Q:.*]] = bufferization.to_buffer %arg0
// CHECK-DAG: %[[K:.*]] = bufferization.to_buffer %arg1
// CHECK-DAG: %[[V:.*]] = bufferization.to_buffer %arg2
// CHECK-DAG: %[[Q_STARTS:.*]] = bufferization.to_buffer %arg3
// CHECK-DAG: %[[KV_STARTS:.*]] = bufferization.to_buffer %arg4
// CHECK: %[[FOUND:.*]] = scf.for
// CHECK: attn.load_tile %[[Q_STARTS]][%[[FOUND]]]
// CHECK: %[[Q_ENTRY:.*]] = attn.load_tile %[[Q_STARTS]][%[[FOUND]]]
// CHECK-NEXT: %[[Q_BELOW:.*]] = arith.minsi %[[Q_ENTRY]], %c100_i32
// CHECK-NEXT: %[[Q_START:.*]] = arith.maxsi %[[Q_BELOW]], %c0_i32
// CHECK: %[[KV_ENTRY:.*]] = attn.load_tile %[[KV_STARTS]][%[[FOUND]]]
// CHECK-NEXT: %[[KV_BELOW:.*]] = arith.minsi %[[KV_ENTRY]], %c200_i32
// CHECK-NEXT: %[[KV_CLAMPED:.*]] = arith.maxsi %[[KV_BELOW]], %c0_i32
// CHECK-NEXT: %[[KV_START:.*]] = arith.select %{{.*}}, %[[KV_CLAMPED]],
// CHECK: %[[FIRST_ROW:.*]] = vector.broadcast %[[Q_START]] :
// CHECK-NEXT: %[[ROWS:.*]] = arith.addi %{{.*}}, %[[FIRST_ROW]]
// CHECK: attn.load_tile %[[Q]][%[[ROWS]], {{.*}} where(%[[OWN_ROWS:[0-9]+]])
// CHECK: %[[FIRST_KEY:.*]] = vector.broadcast %[[KV_START]] :
// CHECK-NEXT: %[[KEYS:.*]] = arith.addi %{{.*}}, %[[FIRST_KEY]]
// CHECK: attn.load_tile %[[K]][%[[KEYS]], {{.*}} where(%[[OWN_KEYS:[0-9]+]])
// CHECK: attn.load_tile %[[V]][%[[KEYS]], {{.*}} where(%[[OWN_KEYS]])
// CHECK: attn.store_tile {{.*}}[%[[ROWS]], {{.*}} where(%[[OWN_ROWS]])
func.func @packed(%q: tensor<100x1x64xf16>, %k: tensor<200x1x64xf16>, %v: tensor<200x1x32xf16>,
                  %q_starts: tensor<3xi32>, %kv_starts: tensor<3xi32>) -> tensor<100x1x32xf16> {
  %out = attn.attention %q, %k, %v layout(thd)
      cu_seqlens_q(%q_starts : tensor<3xi32>) cu_seqlens_kv(%kv_starts : tensor<3xi32>)
      : tensor<100x1x64xf16>, tensor<200x1x64xf16>, tensor<200x1x32xf16> -> tensor<100x1x32xf16>
  return %out : tensor<100x1x32xf16>
}

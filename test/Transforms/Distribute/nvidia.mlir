// RUN: attn-opt --attn-to-blockwise=chip=sm_80 --attn-blockwise-to-nvgpu=chip=sm_80 %s \
// RUN:   | FileCheck %s --check-prefix=WARP
// RUN: attn-opt --attn-to-blockwise=chip=sm_90 --attn-blockwise-to-nvgpu=chip=sm_90 %s \
// RUN:   | FileCheck %s --check-prefix=GROUP
// RUN: attn-opt --attn-to-nvgpu=chip=sm_90 %s | FileCheck %s --check-prefix=BINARY
// RUN: not attn-opt --attn-to-amdgpu=chip=sm_90 %s 2>&1 | FileCheck %s --check-prefix=VENDOR

// Blocks are copied straight to LDS, and v is transposed as it is read.
// WARP: gpu.module @attn_kernels [#nvvm.target<chip = "sm_80">]
// WARP: scf.for
// WARP: cp.async.wait.all
// WARP-NEXT: barrier
// WARP: cp.async.cg.shared.global.16
// WARP: nvvm.mma.sync
// WARP: ldmatrix.sync.aligned.m8n8.x4.trans
// WARP: nvvm.mma.sync

// The swizzle repeats every 1024 bytes, so each buffer starts on a multiple of that.
// GROUP-COUNT-3: llvm.mlir.global {{.*}} alignment = 1024
// GROUP: scf.for
// Both operands of the first product are descriptors: see `belongsInLds`.
// GROUP: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{[^}]*}}}, lhs, rhs, 0,
// GROUP: wgmma.wait_group
// The earlier waves meet the barrier before the softmax, once their copies are visible...
// GROUP: %[[EARLIER:.*]] = arith.cmpi slt, %[[THREAD:.*]], %[[HALF:c128_i32[_0-9]*]]
// GROUP: scf.if %[[EARLIER]]
// GROUP-NEXT: cp.async.wait.all
// GROUP-NEXT: fence.proxy.async
// GROUP-NEXT: barrier
// GROUP: ex2.approx
// ...and the later ones after it. Only then may the buffers before be written again.
// GROUP-NOT: cp.async.cg
// GROUP: %[[LATER:.*]] = arith.cmpi sge, %{{.*}}, %[[HALF]]
// GROUP: scf.if %[[LATER]]
// GROUP-NEXT: cp.async.wait.all
// GROUP-NEXT: fence.proxy.async
// GROUP-NEXT: barrier
// GROUP: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{{[^}]*}}}, {{{[^}]*}}},
// GROUP: cp.async.cg
// GROUP: wgmma.wait_group
// GROUP-NOT: barrier
// Four lanes trade words, and each stores 16 bytes.
// GROUP: shfl.sync.bfly
// GROUP: llvm.store {{.*}} vector<4xi32>

// BINARY: gpu.binary {{.*}} assembly = {{.*}}.target sm_90a

// VENDOR: sm_90 is another vendor's chip: use attn-to-nvgpu or attn-blockwise-to-nvgpu

func.func @prefill(%q: tensor<1x1024x128xf16>, %k: tensor<1x1024x128xf16>,
                   %v: tensor<1x1024x128xf16>) -> tensor<1x1024x128xf16> {
  %out = attn.attention %q, %k, %v
      : tensor<1x1024x128xf16>, tensor<1x1024x128xf16>, tensor<1x1024x128xf16>
      -> tensor<1x1024x128xf16>
  return %out : tensor<1x1024x128xf16>
}

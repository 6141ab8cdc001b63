// RUN: attn-opt %s --attn-to-blockwise --attn-fuse | FileCheck %s
// RUN: attn-opt %s --attn-configure=chip=gfx1100 --attn-to-blockwise --attn-fuse \
// RUN:   --attn-blockwise-to-amdgpu=chip=gfx1100 -o /dev/null
// RUN: attn-compile %s --chip gfx942 -o %t --manifest %t.json 2>&1 | FileCheck %s --check-prefix=HOST
// RUN: FileCheck %s --check-prefix=NAMES --input-file %t.json

!x = tensor<2x4x64x16xf16>
!rows = tensor<2x64x4x16xf16>
!flat = tensor<2x64x64xf16>

// CHECK-LABEL: func @around
// CHECK-NOT: {{linalg|tensor}}.
// CHECK: %[[OUT:.*]] = memref.alloc() {{.*}} : memref<2x64x64xf8E4M3FN>
// CHECK: scf.forall
// CHECK: %[[Q:.*]] = attn.load_tile {{.*}} : memref<2x64x4x16xf16>
// CHECK: arith.negf %[[Q]]
// CHECK: %[[SMALL:.*]] = arith.truncf {{.*}}xf8E4M3FN>
// CHECK: attn.store_tile %[[SMALL]], %[[OUT]]
// CHECK-NOT: {{linalg\.|tensor\.|attn.store_tile}}
// CHECK: return
// HOST-NOT: around
// NAMES: "name": "around_attention_0"
// NAMES: "name": "around"
func.func @around(%rows: !rows, %k: !x) -> tensor<2x64x64xf8E4M3FN> {
  %heads = tensor.empty() : !x
  %turned = linalg.transpose ins(%rows : !rows) outs(%heads : !x) permutation = [0, 2, 1, 3]
  %q = arith.negf %turned : !x
  %out = attn.attention %q, %k, %k : !x, !x, !x -> !x
  %back = linalg.transpose ins(%out : !x) outs(%rows : !rows) permutation = [0, 2, 1, 3]
  %flat = tensor.collapse_shape %back [[0], [1], [2, 3]] : !rows into !flat
  %small = arith.truncf %flat : !flat to tensor<2x64x64xf8E4M3FN>
  return %small : tensor<2x64x64xf8E4M3FN>
}

// Each tile of rows would repeat it.
// CHECK-LABEL: func @work_on_keys_stays
// CHECK: arith.negf %arg0 : tensor
// HOST: fuse.mlir:[[@LINE+2]]:8: remark: all but the attention in 'work_on_keys_stays' stays on the host: no kernel takes 1 arith.negf
func.func @work_on_keys_stays(%x: !x) -> !x {
  %k = arith.negf %x : !x
  %out = attn.attention %x, %k, %x : !x, !x, !x -> !x
  return %out : !x
}

// An element would meet one that another workgroup holds.
// CHECK-LABEL: func @two_places_do_not_join
// CHECK-COUNT-2: memref.alloc
// CHECK: arith.addf {{.*}} : tensor
// HOST: remark: {{.*}} 'two_places_do_not_join' stays on the host: no kernel takes 1 arith.addf
func.func @two_places_do_not_join(%x: tensor<1x16x16xf32>) -> tensor<1x16x16xf32> {
  %out = attn.attention %x, %x, %x
      : tensor<1x16x16xf32>, tensor<1x16x16xf32>, tensor<1x16x16xf32> -> tensor<1x16x16xf32>
  %turned = linalg.transpose ins(%out : tensor<1x16x16xf32>) outs(%x : tensor<1x16x16xf32>)
      permutation = [0, 2, 1]
  %sum = arith.addf %out, %turned : tensor<1x16x16xf32>
  return %sum : tensor<1x16x16xf32>
}

// What a gate is made of moves ahead of the kernel.
// CHECK-LABEL: func @a_later_gate
// CHECK: linalg.batch_matmul
// CHECK: scf.forall
// CHECK-NOT: arith.mulf {{.*}} : tensor
// HOST: remark: {{.*}} 'a_later_gate' stays on the host: no kernel takes 1 linalg.batch_matmul
func.func @a_later_gate(%x: !flat) -> !flat {
  %out = attn.attention %x, %x, %x : !flat, !flat, !flat -> !flat
  %gate = linalg.batch_matmul ins(%x, %x : !flat, !flat) outs(%x : !flat) -> !flat
  %gated = arith.mulf %out, %gate : !flat
  return %gated : !flat
}

// RUN: attn-opt --attn-raise="softmax=true" %s | FileCheck %s
// RUN: attn-opt --attn-raise="softmax=true" --attn-to-blockwise %s | FileCheck %s --check-prefix=TILES
// RUN: attn-compile %s --function alone --chip gfx942 --options softmax=true --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=ASM

// CHECK-LABEL: func @alone
// CHECK-NEXT: %[[P:.*]] = attn.softmax %arg0 : tensor<?x4096xf16> -> tensor<?x4096xf16>
// CHECK-NEXT: return %[[P]]

// One loop takes the statistics, and a second writes.
// TILES-LABEL: func @alone
// TILES: scf.forall
// TILES: scf.for {{.*}} iter_args
// TILES-NOT: attn.store_tile
// TILES: scf.for
// TILES: attn.store_tile
// TILES-NOT: scf.forall

// The lanes of a wave share a row, and each takes 16 bytes at a time.
// ASM: alone_softmax:
// ASM: _load_dwordx4
// ASM: _store_dwordx4
!x = tensor<?x4096xf16>
func.func @alone(%x: !x) -> !x {
  %p = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !x) -> !x
  return %p : !x
}

// CHECK-LABEL: func @then_matmul
// CHECK-NEXT: %[[OUT:.*]] = attn.softmax %arg0, %arg1 :
// CHECK-NEXT: return %[[OUT]]

// TILES-LABEL: func @then_matmul
// TILES: scf.forall
// TILES-NOT: scf.forall
!scores = tensor<100x?xf32>
!values = tensor<?x64xf32>
!out = tensor<100x64xf32>
func.func @then_matmul(%s: !scores, %v: !values) -> !out {
  %zeros = arith.constant dense<0.0> : !out
  %p = linalg.softmax dimension(1) ins(%s : !scores) outs(%s : !scores) -> !scores
  %out = linalg.matmul ins(%p, %v : !scores, !values) outs(%zeros : !out) -> !out
  return %out : !out
}

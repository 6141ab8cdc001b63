// RUN: attn-opt %s --attn-to-blockwise="tile-rows=128 tile-keys=128 rescale-threshold=0" \
// RUN:   --attn-blockwise-to-cpu > %t
// RUN: FileCheck %s --implicit-check-not=attn.load_tile --implicit-check-not=vector.contract \
// RUN:   --implicit-check-not=math.exp2 --implicit-check-not=memref.alloca --implicit-check-not='vector<128' < %t
// RUN: FileCheck %s --check-prefix=SIZE < %t

// Tiles live on the heap, and the products run in loops over short vectors.
// CHECK-LABEL: func @wide_head
// CHECK: scf.forall
// CHECK: memref.alloc() {{.*}} : memref<128x1024xf32>
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: memref.dealloc

// Whatever the tile's size, each of the two products has one block of eight multiply-adds, and each
// of the two exponentials has six.
// SIZE-COUNT-28: vector.fma
// SIZE-NOT: vector.fma
!x = tensor<1x512x1024xf16>
func.func @wide_head(%x: !x) -> !x {
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  return %out : !x
}

// CHECK-LABEL: func @other_vector_code_stays
// CHECK-NEXT: vector.outerproduct
func.func @other_vector_code_stays(%x: vector<4xf32>) -> vector<4x4xf32> {
  %y = vector.outerproduct %x, %x : vector<4xf32>, vector<4xf32>
  return %y : vector<4x4xf32>
}

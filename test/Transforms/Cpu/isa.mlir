// RUN: attn-opt %s --attn-to-blockwise=isa=avx512 | FileCheck %s --check-prefix=TILES
// RUN: attn-opt %s --attn-to-blockwise=isa=avx512 --attn-blockwise-to-cpu=isa=avx512 | FileCheck %s
// RUN: not attn-run %s --device sim:gfx942 --options isa=generic 2>&1 | FileCheck %s --check-prefix=GPU
// GPU: the option isa is for the device cpu

// A decode's tile has its group's rows and no more, and its products are in f32.
// TILES: vector.contract {{.*}} vector<2x80xf32>, vector<64x80xf32> into vector<2x64xf32>

// The cache is read where it lies, prefetched, and converted by the CPU's own instruction.
// CHECK-NOT: memref<{{64x80|80x64|80x80}}x
// CHECK: llvm.intr.prefetch
// CHECK: llvm.fpext {{.*}} to vector<16xf32>
!q = tensor<1x2x1x72xf16>
!kv = tensor<1x1x?x72xf16>
func.func @decode(%q: !q, %k: !kv, %v: !kv) -> !q {
  %out = attn.attention %q, %k, %v : !q, !kv, !kv -> !q
  return %out : !q
}

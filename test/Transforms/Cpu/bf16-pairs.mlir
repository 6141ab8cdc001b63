// RUN: attn-opt %s --attn-to-cpu=isa=avx512bf16 | mlir-translate --mlir-to-llvmir \
// RUN:   | llc -mtriple=x86_64-linux-gnu -mcpu=znver4 -o - | FileCheck %s --implicit-check-not=__trunc
// RUN: attn-opt %s --attn-to-cpu=isa=avx512 | FileCheck %s --check-prefix=PORTABLE

// Both products take pairs of bf16, and the CPU rounds the weights between them.
// CHECK: vdpbf16ps
// CHECK: vcvtneps2bf16
// CHECK: vdpbf16ps
// PORTABLE-NOT: x86
!x = tensor<1x64x32xbf16>
func.func @prefill(%q: !x, %k: !x, %v: !x) -> !x {
  %out = attn.attention %q, %k, %v : !x, !x, !x -> !x
  return %out : !x
}

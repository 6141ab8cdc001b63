// RUN: attn-opt %s --attn-to-cpu | mlir-translate --mlir-to-llvmir > %t.ll
// RUN: llc %t.ll -O0 -mtriple=x86_64-linux-gnu -o - | FileCheck %s
// RUN: llc %t.ll -O0 -mtriple=aarch64-linux-gnu -o - | FileCheck %s

// A CPU with no instructions for small floats needs none of compiler-rt's conversions either.
// CHECK-NOT: {{__(trunc|extend|gnu_)|memrefCopy}}
// CHECK: _mlir_ciface_small_floats:
// CHECK-NOT: {{__(trunc|extend|gnu_)|memrefCopy}}
!q = tensor<1x3x5xbf16>
!kv = tensor<1x3x5xf8E4M3FN>
func.func @small_floats(%wide: tensor<1x3x10xbf16>, %kv: !kv, %bias: tensor<3x3xf16>) -> tensor<1x3x5xf16> {
  %q = tensor.extract_slice %wide[0, 0, 0] [1, 3, 5] [1, 1, 2] : tensor<1x3x10xbf16> to !q
  %out = attn.attention %q, %kv, %kv bias(%bias : tensor<3x3xf16>) : !q, !kv, !kv -> tensor<1x3x5xf16>
  %root = math.sqrt %out : tensor<1x3x5xf16>
  return %root : tensor<1x3x5xf16>
}

// RUN: attn-opt --attn-raise %s -o /dev/null 2>&1 | count 0
// RUN: attn-opt --attn-raise %s | FileCheck %s --implicit-check-not=linalg
// RUN: %plugin-opt --pass-pipeline='builtin.module(attn-raise{require=true})' %s | FileCheck %s
// RUN: attn-opt --attn-raise="remarks=true" %s 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: attn-opt --attn-to-amdgpu="chip=gfx942" %s | FileCheck %s --check-prefix=GPU
// RUN: attn-compile %s --chip gfx942 --emit asm -o - | FileCheck %s --check-prefix=ASM
// RUN: attn-opt --attn-to-amdgpu="chip=gfx942 raise=false" %s | FileCheck %s --check-prefix=OFF
// RUN: not attn-opt --attn-raise="raise=false require=true" %s 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not attn-compile %s --chip gfx942 --options raise=false -o %t 2>&1 | FileCheck %s --check-prefix=NONE

// What is raised or lowered already counts as found.
// RUN: attn-opt --attn-raise --attn-raise="require=true" --attn-to-blockwise --attn-raise="require=true" %s

// REMARK: remark: raised to attn.attention
// GPU: gpu.binary
// ASM: v_mfma
// OFF: linalg.softmax
// OFF-NOT: gpu.binary
// NONE: error: the module holds no attention op, and raise=false

#q = affine_map<(b, i, j, d) -> (b, i, d)>
#k = affine_map<(b, i, j, d) -> (b, j, d)>
#s = affine_map<(b, i, j, d) -> (b, i, j)>

// The op takes the arguments and gives the result, with nothing around it.
// CHECK-LABEL: func @plain(
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg1, %arg2 scale(1.250000e-01)
// CHECK-NEXT: return %[[OUT]]
func.func @plain(%q: tensor<1x4x8xf32>, %k: tensor<1x4x8xf32>, %v: tensor<1x4x8xf32>) -> tensor<1x4x8xf32> {
  %none = arith.constant dense<0.0> : tensor<1x4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %dots = linalg.batch_matmul indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %eighth = arith.constant dense<0.125> : tensor<1x4x4xf32>
  %s = arith.mulf %dots, %eighth : tensor<1x4x4xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<1x4x4xf32>) outs(%none : tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  %out = linalg.batch_matmul ins(%p, %v : tensor<1x4x4xf32>, tensor<1x4x8xf32>)
      outs(%zeros : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return %out : tensor<1x4x8xf32>
}

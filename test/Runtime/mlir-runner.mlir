// The stock mlir-runner runs a compiled module, on the simulator and through HIP.

// RUN: attn-opt %s --attn-to-amdgpu=chip=gfx942 --attn-host-to-llvm -o %t
// DEFINE: %{run} = %preload mlir-runner %t --entry-point-result=f32 \
// DEFINE:   --shared-libs=%attn-lib/libAttnMlirRunner.so
// RUN: env ATTN_DEVICE=sim %{run} | FileCheck %s
// RUN: env ATTN_DEVICE=hip ATTN_HIP_LIBRARY=%hip-stand-in HIP_STAND_IN_CHIP=gfx942 %{run} \
// RUN:   | FileCheck %s
// RUN: not env ATTN_DEVICE=sim:gfx90a %{run} 2>&1 | FileCheck %s --check-prefix=CHIP

// CHECK: 1.950000e+01
// CHIP: the code is for gfx942, but the device is gfx90a

func.func @main() -> f32 {
  %zeros = arith.constant dense<0.0> : tensor<1x40x16xf32>
  %v = tensor.generate {
  ^bb0(%b: index, %j: index, %d: index):
    %integer = arith.index_cast %j : index to i32
    %float = arith.sitofp %integer : i32 to f32
    tensor.yield %float : f32
  } : tensor<1x40x16xf32>
  %out = attn.attention %zeros, %zeros, %v causal split_kv(2)
      : tensor<1x40x16xf32>, tensor<1x40x16xf32>, tensor<1x40x16xf32> -> tensor<1x40x16xf32>
  %first = arith.constant 0 : index
  %last = arith.constant 39 : index
  %mean = tensor.extract %out[%first, %last, %first] : tensor<1x40x16xf32>
  return %mean : f32
}

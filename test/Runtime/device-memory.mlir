// A module whose buffers come from gpu.alloc runs with the tools, and with mlir-runner.

// RUN: attn-run %s --function main --device cpu | FileCheck %s --check-prefix=TOOLS
// RUN: attn-run %s --function main --device sim:gfx942 | FileCheck %s --check-prefix=TOOLS
// TOOLS: output 0, f32 []: 19.5{{$}}

// RUN: attn-opt %s --attn-to-amdgpu=chip=gfx942 --attn-allocate-on-device -o %t.device
// RUN: FileCheck %s --check-prefix=DEVICE --input-file %t.device
// RUN: attn-opt %t.device --attn-register-host-memory | FileCheck %s --check-prefix=REGISTERED
// RUN: attn-opt %t.device --attn-host-to-llvm -o %t
// DEFINE: %{run} = %preload mlir-runner %t --entry-point-result=f32 \
// DEFINE:   --shared-libs=%attn-lib/libAttnMlirRunner.so
// RUN: env ATTN_DEVICE=sim %{run} | FileCheck %s
// RUN: env ATTN_DEVICE=hip ATTN_HIP_LIBRARY=%hip-stand-in HIP_STAND_IN_CHIP=gfx942 %{run} \
// RUN:   | FileCheck %s
// CHECK: 1.950000e+01

!m = memref<1x40x16xf32>
!x = tensor<1x40x16xf32>

// The host's own buffer stays, and the splits' three go to the device.
// DEVICE-LABEL: func @main
// DEVICE: memref.alloc
// DEVICE-NOT: memref.alloc
// DEVICE-COUNT-3: gpu.alloc () : memref<2x1x40
// DEVICE-COUNT-3: gpu.dealloc
// REGISTERED-LABEL: func @main
// REGISTERED-NOT: gpu.host_register
// REGISTERED: return
func.func @main() -> f32 {
  %host = memref.alloc() : !m
  linalg.generic {indexing_maps = [affine_map<(b, j, d) -> (b, j, d)>],
                  iterator_types = ["parallel", "parallel", "parallel"]} outs(%host : !m) {
  ^bb0(%old: f32):
    %j = linalg.index 1 : index
    %integer = arith.index_cast %j : index to i32
    %float = arith.sitofp %integer : i32 to f32
    linalg.yield %float : f32
  }
  %zero = arith.constant 0.0 : f32
  %zeros = gpu.alloc () : !m
  gpu.memset %zeros, %zero : !m, f32
  %start = gpu.wait async
  %v, %allocated = gpu.alloc async [%start] () : !m
  %copied = gpu.memcpy async [%allocated] %v, %host : !m, !m
  gpu.wait [%copied]
  %out = gpu.alloc host_shared () : !m
  attn.attention %zeros, %zeros, %v causal split_kv(2) outs(%out : !m) : !m, !m, !m
  gpu.memcpy %v, %out : !m, !m
  gpu.memcpy %host, %v : !m, !m
  gpu.dealloc %zeros : !m
  gpu.dealloc %v : !m
  gpu.dealloc %out : !m
  %first = arith.constant 0 : index
  %last = arith.constant 39 : index
  %mean = memref.load %host[%first, %last, %first] : !m
  memref.dealloc %host : !m
  return %mean : f32
}

// A result goes to the device, unless host code reads it.
// DEVICE-LABEL: func @results
// DEVICE: memref.alloc
// DEVICE: gpu.alloc
// DEVICE-NOT: dealloc
// DEVICE: return
func.func @results(%x: !x) -> (!x, !x) {
  %first = attn.attention %x, %x, %x split_kv(1) : !x, !x, !x -> !x
  %sum = arith.addf %first, %x : !x
  %second = attn.attention %x, %x, %x causal split_kv(1) : !x, !x, !x -> !x
  return %sum, %second : !x, !x
}

// RUN: attn-compile %s --function fresh --chip gfx942 -o %t.hsaco --manifest - \
// RUN:   | FileCheck %s --check-prefix=MANIFEST
// MANIFEST: "name": "fresh"
// MANIFEST: "role": "result"
func.func @fresh(%x: !m) -> !m {
  %out = gpu.alloc () : !m
  attn.attention %x, %x, %x outs(%out : !m) : !m, !m, !m
  return %out : !m
}

// The attention compiles beside a program's own kernels, which take its tokens and memory spaces.

// RUN: attn-compile %s --function tokens --chip gfx942 --emit attention | FileCheck %s
// RUN: attn-compile %s --function spaces --chip gfx942 --emit attention | FileCheck %s
// CHECK: func.func @{{tokens|spaces}}_attention_0

!x = memref<1x4x16xf32>
!device = memref<4xf32, 1>

module attributes {gpu.container_module} {
  gpu.module @own {
    gpu.func @kernel(%buffer: !device) kernel {
      gpu.return
    }
  }

  func.func @tokens(%x: !x, %out: !x, %buffer: !device, %n: index) {
    %begun = gpu.wait async
    %done = gpu.launch_func async [%begun] @own::@kernel blocks in (%n, %n, %n)
        threads in (%n, %n, %n) args(%buffer : !device)
    gpu.wait [%done]
    attn.attention %x, %x, %x outs(%out : !x) : !x, !x, !x
    return
  }

  func.func @spaces(%x: !x, %out: !x, %n: index) {
    %buffer = gpu.alloc () : !device
    gpu.launch_func @own::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%buffer : !device)
    attn.attention %x, %x, %x outs(%out : !x) : !x, !x, !x
    return
  }
}

// The tools take gpu.alloc in a memory space of its own.

// RUN: attn-run %s --function f --device sim:gfx942 --sizes n_ctx_kv=2 --verify
// RUN: attn-run %s --function f --device cpu --sizes n_ctx_kv=2 | FileCheck %s
// CHECK: output 0, f32 [2, 9, 16]: 3 3 3

!host = memref<?x9x16xf32>
!device = memref<?x9x16xf32, #gpu.address_space<global>>

func.func private @attend(%q: !device, %v: !device, %out: !device) {
  attn.attention %q, %q, %v causal outs(%out : !device) : !device, !device, !device
  return
}

func.func @f(%x: !host) -> !host {
  %c0 = arith.constant 0 : index
  %three = arith.constant 3.0 : f32
  %n = memref.dim %x, %c0 : !host
  %q = gpu.alloc (%n) : !device
  %v = gpu.alloc (%n) : !device
  %out = gpu.alloc (%n) : !device
  gpu.memcpy %q, %x : !device, !host
  gpu.memset %v, %three : !device, f32
  call @attend(%q, %v, %out) : (!device, !device, !device) -> ()
  %y = memref.alloc(%n) : !host
  gpu.memcpy %y, %out : !host, !device
  gpu.dealloc %q : !device
  gpu.dealloc %v : !device
  gpu.dealloc %out : !device
  return %y : !host
}

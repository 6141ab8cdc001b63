// Attention among other ops: it runs on the device, and the rest on the CPU.

// RUN: attn-run %s --function layers --device ref | FileCheck %s
// RUN: attn-run %s --function layers --device cpu | FileCheck %s
// RUN: attn-run %s --function layers --device sim:gfx942 --verify
// RUN: attn-opt %s --attn-to-blockwise | attn-run - --function layers --device sim:gfx942 \
// RUN:   | FileCheck %s

// Scores are equal, so a layer takes the running mean of 4 x, which for these x is 2 x.
// CHECK: output 0, f32 [1, 4, 1]: 0 4 8 12{{$}}
// CHECK: output 1, f32 []: 12{{$}}

// Layers that are alike share a kernel.
// RUN: attn-compile %s --function layers --chip gfx942 -o %t --manifest - \
// RUN:   | FileCheck %s --check-prefix=SHARED
// SHARED: "name": "layer_attention_0"
// SHARED-NOT: attention_1

!rows = tensor<1x4x1xf32>

func.func private @layer(%x: !rows) -> !rows {
  %zeros = arith.constant dense<0.0> : !rows
  %four = arith.constant dense<4.0> : !rows
  %v = arith.mulf %x, %four : !rows
  %out = attn.attention %zeros, %x, %v causal : !rows, !rows, !rows -> !rows
  %again = attn.attention %zeros, %x, %v causal : !rows, !rows, !rows -> !rows
  %both = arith.maximumf %out, %again : !rows
  return %both : !rows
}

func.func @layers() -> (!rows, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %x = arith.constant dense<[[[0.0], [1.0], [2.0], [3.0]]]> : !rows
  %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%state = %x) -> !rows {
    %next = func.call @layer(%state) : (!rows) -> !rows
    scf.yield %next : !rows
  }
  %last = tensor.extract %y[%c0, %c3, %c0] : !rows
  return %y, %last : !rows, f32
}

// Slices of one buffer, with an offset.
// RUN: attn-run %s --function fused --device cpu --verify
// RUN: attn-run %s --function fused --device sim:gfx942 --verify

!q = memref<2x33x16xf16, strided<[1584, 48, 1]>>
!k = memref<2x33x16xf16, strided<[1584, 48, 1], offset: 16>>
!v = memref<2x33x16xf16, strided<[1584, 48, 1], offset: 32>>

func.func @fused(%qkv: memref<2x33x48xf16>, %out: memref<2x33x16xf16>) {
  %q = memref.subview %qkv[0, 0, 0] [2, 33, 16] [1, 1, 1] : memref<2x33x48xf16> to !q
  %k = memref.subview %qkv[0, 0, 16] [2, 33, 16] [1, 1, 1] : memref<2x33x48xf16> to !k
  %v = memref.subview %qkv[0, 0, 32] [2, 33, 16] [1, 1, 1] : memref<2x33x48xf16> to !v
  attn.attention %q, %k, %v causal outs(%out : memref<2x33x16xf16>) : !q, !k, !v
  return
}

// A failure in the middle of host code is an error like any other.
// RUN: not attn-run %s --function lengths --device cpu 2>&1 | FileCheck %s --check-prefix=LENGTHS
// RUN: not attn-run %s --function abort --device cpu 2>&1 | FileCheck %s --check-prefix=ASSERT
// LENGTHS: error: {{.*}}kv_lens{{.*}}5
// ASSERT: error: an assertion failed: it cannot be

func.func @lengths(%x: !rows) -> !rows {
  %lens = arith.constant dense<5> : tensor<1xi32>
  %v = arith.addf %x, %x : !rows
  %out = attn.attention %x, %x, %v kv_lens(%lens : tensor<1xi32>) : !rows, !rows, !rows -> !rows
  return %out : !rows
}

func.func @abort(%x: f32) {
  %differs = arith.cmpf one, %x, %x : f32
  cf.assert %differs, "it cannot be"
  return
}

// RUN: not attn-run %s --device ref 2>&1 | FileCheck %s --check-prefix=WHICH
// WHICH: has 4 public functions; choose one of: layer, layers, fused, lengths, abort

// TOSA before attention, and linalg after it.
// RUN: attn-run %s --function projected --device sim:gfx1100 --verify

!x = tensor<1x20x16xf32>

func.func private @projected(%x: !x, %w: tensor<1x16x16xf32>) -> !x {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %q = tosa.matmul %x, %w, %zero, %zero
      : (!x, tensor<1x16x16xf32>, tensor<1xf32>, tensor<1xf32>) -> !x
  %out = attn.attention %q, %x, %x causal : !x, !x, !x -> !x
  %sum = linalg.batch_matmul ins(%out, %w : !x, tensor<1x16x16xf32>) outs(%x : !x) -> !x
  return %sum : !x
}

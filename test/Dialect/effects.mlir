// RUN: attn-opt %s --inline --canonicalize --cse | FileCheck %s

!x = tensor<1x8x16xf32>
!m = memref<1x8x16xf32>

func.func private @attend(%x: !x) -> !x {
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  return %out : !x
}

// CHECK-LABEL: func @tensor_form_is_pure
// CHECK-NEXT: %[[OUT:.*]] = attn.attention
// CHECK-NEXT: return %[[OUT]], %[[OUT]]
func.func @tensor_form_is_pure(%x: !x) -> (!x, !x) {
  %unused = attn.attention %x, %x, %x causal : !x, !x, !x -> !x
  %first = call @attend(%x) : (!x) -> !x
  %second = call @attend(%x) : (!x) -> !x
  return %first, %second : !x, !x
}

// CHECK-LABEL: func @memref_form_writes
// CHECK: attn.load_tile
// CHECK: attn.attention
// CHECK: attn.load_tile
func.func @memref_form_writes(%x: !m, %out: !m, %i: i32) -> (f32, f32) {
  %before = attn.load_tile %out[%i, %i, %i] : !m, i32, i32, i32 -> f32
  attn.attention %x, %x, %x outs(%out : !m) : !m, !m, !m
  %after = attn.load_tile %out[%i, %i, %i] : !m, i32, i32, i32 -> f32
  return %before, %after : f32, f32
}

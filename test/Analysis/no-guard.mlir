// RUN: attn-opt --attn-to-blockwise %s | FileCheck %s --implicit-check-not=attn.guard
// RUN: attn-opt --attn-split-kv=chip=gfx942 --attn-to-blockwise=chip=gfx942 %s | FileCheck %s --implicit-check-not=attn.guard
// RUN: %plugin-opt --pass-pipeline='builtin.module(attn-to-blockwise)' %s | FileCheck %s --implicit-check-not=attn.guard
// RUN: attn-opt --attn-to-blockwise=guards=always %s | FileCheck %s --check-prefix=ALWAYS

!square = tensor<2x4x128x64xf16>
!ragged = tensor<2x4x77x64xf16>
!one = tensor<2x4x1x64xf16>
!any = tensor<2x4x?x64xf16>

// CHECK-LABEL: func @unmasked
// CHECK: attn.kernel
// ALWAYS-LABEL: func @unmasked
// ALWAYS: arith.constant {attn.guard} dense<-3.40282347E+38>
// ALWAYS: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @unmasked(%q: !square) -> !square {
  %out = attn.attention %q, %q, %q : !square, !square, !square -> !square
  return %out : !square
}

// Masking the tail of a ragged block is no guard: the row has keys before it.
// CHECK-LABEL: func @ragged
func.func @ragged(%q: !ragged) -> !ragged {
  %out = attn.attention %q, %q, %q : !ragged, !ragged, !ragged -> !ragged
  return %out : !ragged
}

// Every row sees key 0.
// CHECK-LABEL: func @square_causal
func.func @square_causal(%q: !ragged) -> !ragged {
  %out = attn.attention %q, %q, %q causal : !ragged, !ragged, !ragged -> !ragged
  return %out : !ragged
}

// CHECK-LABEL: func @more_keys_than_rows
func.func @more_keys_than_rows(%q: !ragged, %kv: !square) -> !ragged {
  %out = attn.attention %q, %kv, %kv causal align(bottom_right) : !ragged, !square, !square -> !ragged
  return %out : !ragged
}

// CHECK-LABEL: func @window_wider_than_the_keys
func.func @window_wider_than_the_keys(%q: !square) -> !square {
  %out = attn.attention %q, %q, %q causal window_left(127) : !square, !square, !square -> !square
  return %out : !square
}

// A dynamic length may be 0, and with a chip this is split. Neither adds a guard.
// CHECK-LABEL: func @decode
func.func @decode(%q: !one, %kv: !any) -> !one {
  %out = attn.attention %q, %kv, %kv causal align(bottom_right) window_left(4095)
      : !one, !any, !any -> !one
  return %out : !one
}

// RUN: attn-opt --attn-to-blockwise="tile-rows=64 tile-keys=32" %s | FileCheck %s --check-prefix=AUTO
// RUN: attn-opt --attn-to-blockwise="tile-rows=64 tile-keys=32 exp=exact" %s | FileCheck %s --check-prefix=EXACT
// RUN: attn-opt --attn-to-blockwise="tile-rows=64 tile-keys=32 exp=fused" --verify-diagnostics %s | FileCheck %s --check-prefix=FUSED

!t = tensor<1x256x64xf16>

// Only the rare branch subtracts from the scores.
// AUTO-LABEL: func @bare
// AUTO: %[[RARE:.*]] = attn.any
// AUTO: %[[BLOCK:.*]]:6 = scf.if %[[RARE]]
// AUTO: arith.subf {{.*}} : vector<64x32xf32>
// AUTO: } else {
// AUTO: %[[EXPONENT:.*]] = math.fma %[[BLOCK]]#4,
// AUTO-NEXT: math.exp2 %[[EXPONENT]]

// EXACT-LABEL: func @bare
// EXACT: } else {
// EXACT: %[[CENTRED:.*]] = arith.subf {{.*}} : vector<64x32xf32>
// EXACT: %[[EXPONENT:.*]] = math.fma %[[CENTRED]]
// EXACT-NEXT: math.exp2 %[[EXPONENT]]

// FUSED-LABEL: func @bare
// FUSED-NOT: arith.subf {{.*}} : vector<64x32xf32>
// FUSED: math.fma {{.*}} : vector<64x32xf32>
func.func @bare(%q: !t) -> !t {
  %out = attn.attention %q, %q, %q : !t, !t, !t -> !t
  return %out : !t
}

// FUSED-LABEL: func @biased
// FUSED: arith.subf {{.*}} : vector<64x32xf32>
func.func @biased(%q: !t, %bias: tensor<256xf32>) -> !t {
  // expected-warning @below {{exp=fused is sound only for a positive scale on bare dot products}}
  %out = attn.attention %q, %q, %q bias(%bias : tensor<256xf32>) : !t, !t, !t -> !t
  return %out : !t
}

// An output finer than the weights would show the rounding of a largest weight other than 1.
// AUTO-LABEL: func @fine_output
// AUTO-NOT: scf.if
func.func @fine_output(%q: !t) -> tensor<1x256x64xf32> {
  %out = attn.attention %q, %q, %q : !t, !t, !t -> tensor<1x256x64xf32>
  return %out : tensor<1x256x64xf32>
}

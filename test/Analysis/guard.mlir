// RUN: attn-opt --attn-to-blockwise=remarks=true --verify-diagnostics %s | FileCheck %s
// RUN: %plugin-opt --pass-pipeline='builtin.module(attn-to-blockwise)' %s | FileCheck %s
// RUN: attn-opt --attn-to-blockwise=guards=never %s | not grep attn.guard

// A guard is a constant before the key loops and a compare after them, with nothing in between.

!short = tensor<2x4x77x64xf16>
!long = tensor<2x4x128x64xf16>

// CHECK-LABEL: func @mask
// CHECK: %[[LOWEST:.*]] = arith.constant {attn.guard} dense<-3.40282347E+38>
// CHECK-NOT: attn.guard
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %[[LOWEST]],
// CHECK-NOT: attn.guard
// CHECK: {{^      }$}}
// CHECK: %[[EMPTY:.*]] = arith.cmpf oeq, {{.*}} {attn.guard}
// CHECK: %[[ROWS:.*]] = vector.broadcast %[[EMPTY]] {attn.guard}
// CHECK: %[[OUT:.*]] = arith.select %[[ROWS]], {{.*}} {attn.guard}
// CHECK: attn.store_tile %[[OUT]]
func.func @mask(%q: !long, %mask: tensor<128x128xi1>) -> !long {
  // expected-remark @below {{one compare per row zeroes empty rows (mask may hide every key of a row)}}
  %out = attn.attention %q, %q, %q mask(%mask : tensor<128x128xi1>) : !long, !long, !long -> !long
  return %out : !long
}

// CHECK-LABEL: func @bias
// CHECK: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @bias(%q: !long, %bias: tensor<128xf32>) -> !long {
  // expected-remark @below {{bias may make every score of a row -inf}}
  %out = attn.attention %q, %q, %q bias(%bias : tensor<128xf32>) : !long, !long, !long -> !long
  return %out : !long
}

// CHECK-LABEL: func @kv_lens
// CHECK: arith.constant {attn.guard}
// CHECK-NOT: attn.guard
// CHECK: scf.for
// CHECK-NOT: attn.guard
// CHECK: scf.for
// CHECK-NOT: attn.guard
// CHECK: } {attn.continues}
// CHECK: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @kv_lens(%q: !long, %lens: tensor<2xi32>) -> !long {
  // expected-remark @below {{kv_lens may leave a sequence without keys}}
  %out = attn.attention %q, %q, %q kv_lens(%lens : tensor<2xi32>) : !long, !long, !long -> !long
  return %out : !long
}

// CHECK-LABEL: func @q_lens
// CHECK: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @q_lens(%q: !long, %lens: tensor<2xi32>) -> !long {
  // expected-remark @below {{rows past q_lens are empty}}
  %out = attn.attention %q, %q, %q q_lens(%lens : tensor<2xi32>) : !long, !long, !long -> !long
  return %out : !long
}

// CHECK-LABEL: func @more_rows_than_keys
// CHECK: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @more_rows_than_keys(%q: !long, %kv: !short) -> !long {
  // expected-remark @below {{the first rows may end before the first key}}
  %out = attn.attention %q, %kv, %kv causal align(bottom_right) : !long, !short, !short -> !long
  return %out : !long
}

// Row 127 looks back to key 77, one past the last.
// CHECK-LABEL: func @window_leaves_the_keys
// CHECK: arith.cmpf oeq, {{.*}} {attn.guard}
func.func @window_leaves_the_keys(%q: !long, %kv: !short) -> !long {
  // expected-remark @below {{the window of the last rows may start after the last key}}
  %out = attn.attention %q, %kv, %kv window_left(50) align(top_left) : !long, !short, !short -> !long
  return %out : !long
}

// One key wider, and no row ends empty. But a row may still have no key in its tile's first block.
// CHECK-LABEL: func @window_keeps_a_key
// CHECK: arith.constant {attn.guard} dense<-3.40282347E+38>
// CHECK-NOT: attn.guard
// CHECK: return
func.func @window_keeps_a_key(%q: !long, %kv: !short) -> !long {
  // expected-remark @below {{the maximum starts at -FLT_MAX, with no compare}}
  %out = attn.attention %q, %kv, %kv window_left(51) align(top_left) : !long, !short, !short -> !long
  return %out : !long
}

// An op's own options override the pass's.
// CHECK-LABEL: func @opted_out
// CHECK-NOT: attn.guard
// CHECK: return
func.func @opted_out(%q: !long, %lens: tensor<2xi32>) -> !long {
  // expected-remark @below {{no guard (guards=never)}}
  %out = attn.attention %q, %q, %q kv_lens(%lens : tensor<2xi32>) {attn.options = "guards=never"}
      : !long, !long, !long -> !long
  return %out : !long
}

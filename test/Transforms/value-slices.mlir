// RUN: attn-opt %s --attn-split-kv | FileCheck %s
// RUN: attn-opt %s --attn-configure=chip=gfx942 | FileCheck %s

!q = tensor<1x16x96xf16>
!k = tensor<1x?x96xf16>
!v = tensor<1x?x64xf16>
!out = tensor<1x16x64xf16>

// CHECK-LABEL: func @slice_of_k
// CHECK: attn.attention %arg0, %arg1, %arg1 v_slice(32, 64)
func.func @slice_of_k(%q: !q, %k: !k, %n: index) -> !out {
  %v = tensor.extract_slice %k[0, 0, 32] [1, %n, 64] [1, 1, 1] : !k to !v
  %out = attn.attention %q, %k, %v : !q, !k, !v -> !out
  return %out : !out
}

// CHECK-LABEL: func @slices_of_one_cache
// CHECK: attn.attention %arg0, %[[K:.*]], %[[K]] v_slice(0, 64)
func.func @slices_of_one_cache(%q: !q, %cache: tensor<1x?x128xf16>, %first: index, %n: index) -> !out {
  %k = tensor.extract_slice %cache[0, %first, 8] [1, %n, 96] [1, 1, 1] : tensor<1x?x128xf16> to !k
  %v = tensor.extract_slice %cache[0, %first, 8] [1, %n, 64] [1, 1, 1] : tensor<1x?x128xf16> to !v
  %out = attn.attention %q, %k, %v : !q, !k, !v -> !out
  return %out : !out
}

// CHECK-NOT: v_slice
func.func @other_keys(%q: !q, %cache: !k, %n: index) -> !out {
  %k = tensor.extract_slice %cache[0, 0, 0] [1, %n, 96] [1, 1, 1] : !k to !k
  %v = tensor.extract_slice %cache[0, 1, 0] [1, %n, 64] [1, 1, 1] : !k to !v
  %out = attn.attention %q, %k, %v : !q, !k, !v -> !out
  return %out : !out
}

func.func @past_k(%q: !q, %cache: tensor<1x?x128xf16>, %n: index) -> !out {
  %k = tensor.extract_slice %cache[0, 0, 0] [1, %n, 96] [1, 1, 1] : tensor<1x?x128xf16> to !k
  %v = tensor.extract_slice %cache[0, 0, 64] [1, %n, 64] [1, 1, 1] : tensor<1x?x128xf16> to !v
  %out = attn.attention %q, %k, %v : !q, !k, !v -> !out
  return %out : !out
}

func.func @every_other_feature(%q: !q, %k: !k, %n: index) -> tensor<1x16x32xf16> {
  %v = tensor.extract_slice %k[0, 0, 0] [1, %n, 32] [1, 1, 2] : !k to tensor<1x?x32xf16>
  %out = attn.attention %q, %k, %v : !q, !k, tensor<1x?x32xf16> -> tensor<1x16x32xf16>
  return %out : tensor<1x16x32xf16>
}

func.func @options_that_need_two_operands(%q: !q, %k: !k, %n: index) -> !out {
  %v = tensor.extract_slice %k[0, 0, 0] [1, %n, 64] [1, 1, 1] : !k to !v
  %out = attn.attention %q, %k, %v {attn.options = "overlap=both"} : !q, !k, !v -> !out
  return %out : !out
}

// RUN: attn-opt %s --split-input-file --verify-diagnostics

func.func @no_v_cache(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{has 1 outputs, expected k_cache and v_cache}}
  attn.append_kv %k, %k slots(%s : memref<3xi32>) layout(thd) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>, memref<3x2x16xf16>
  return
}

// -----

func.func @float_slots(%k: memref<3x2x16xf16>, %s: memref<3xf32>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{slots has element type f32, expected i32 or i64}}
  attn.append_kv %k slots(%s : memref<3xf32>) layout(thd) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @tokens(%k: memref<3x2x16xf16>, %s: memref<4xi64>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{tokens of k (3) differs from tokens of slots (4)}}
  attn.append_kv %k slots(%s : memref<4xi64>) layout(thd) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @batched_and_packed(%k: memref<3x2x16xf16>, %s: memref<1x3xi32>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{slots has rank 2, but is [tokens] with layout(thd)}}
  attn.append_kv %k slots(%s : memref<1x3xi32>) layout(thd) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @no_heads(%k: memref<3x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{k has rank 2, expected 3}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) outs(%c : memref<4x8x2x16xf16>) : memref<3x16xf16>
  return
}

// -----

func.func @other_layout(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xf16>) {
  // expected-error @+1 {{n_kv_head of k_cache (8) differs from n_kv_head of k (2)}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(bhsd) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @features(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x32xf16>) {
  // expected-error @+1 {{d_head of k_cache (32) differs from d_head of k (16)}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) outs(%c : memref<4x8x2x32xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @scaled_twice(%k: memref<3x2x16xi8>, %s: memref<3xi32>, %c: memref<4x8x2x16xi8>, %f: memref<f32>) {
  // expected-error @+1 {{k has element type i8, expected f16, bf16 or f32}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) k_scale(%f : memref<f32>) outs(%c : memref<4x8x2x16xi8>) : memref<3x2x16xi8>
  return
}

// -----

func.func @scale_of_new_tokens(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xf16>, %f: memref<3x8x2xf32>) {
  // expected-error @+1 {{pages of k_scale (3) differs from pages of k_cache (4)}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) k_scale(%f : memref<3x8x2xf32>) outs(%c : memref<4x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @wide_cache(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xf16>, %f: memref<4x8x2xf32>) {
  // expected-error @+1 {{computes scales only for 8-bit types, but k_cache is f16}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) outs(%c, %f : memref<4x8x2x16xf16>, memref<4x8x2xf32>) : memref<3x2x16xf16>
  return
}

// -----

func.func @shared_output(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xi8>, %f: memref<4x8x1xf32>) {
  // expected-error @+1 {{n_kv_head of k_scale (1) differs}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) outs(%c, %f : memref<4x8x2x16xi8>, memref<4x8x1xf32>) : memref<3x2x16xf16>
  return
}

// -----

func.func @given_and_computed(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x8x2x16xi8>, %f: memref<4x8x2xf32>) {
  // expected-error @+1 {{takes no k_scale or v_scale}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) k_scale(%f : memref<4x8x2xf32>) outs(%c, %f : memref<4x8x2x16xi8>, memref<4x8x2xf32>) : memref<3x2x16xf16>
  return
}

// -----

func.func @vector(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<4x2x4x8x4xf16>) {
  // expected-error @+1 {{x must be 8, for 16 bytes, and not 4}}
  attn.append_kv %k slots(%s : memref<3xi32>) kv_layout(vectorized) outs(%c : memref<4x2x4x8x4xf16>) : memref<3x2x16xf16>
  return
}

// -----

func.func @too_many_slots(%k: memref<3x2x16xf16>, %s: memref<3xi32>, %c: memref<268435456x8x2x16xf16>) {
  // expected-error @+1 {{pages * page_size (2147483648) is outside the limits}}
  attn.append_kv %k slots(%s : memref<3xi32>) layout(thd) outs(%c : memref<268435456x8x2x16xf16>) : memref<3x2x16xf16>
  return
}

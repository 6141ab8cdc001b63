// RUN: attn-opt %s --split-input-file --verify-diagnostics

func.func @unpaged(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xf16>, %v: tensor<6x2x1x16x8xf16>) {
  // expected-error @+1 {{kv_layout(vectorized) needs block_table}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xf16>, tensor<6x2x1x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @plain_cache(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x8x16xf16>, %v: tensor<6x2x1x16x8xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{k has rank 4, expected 5}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x8x16xf16>, tensor<6x2x1x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @no_clause(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xf16>, %v: tensor<6x2x1x16x8xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{k has rank 5, expected 4}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xf16>, tensor<6x2x1x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @vector_of_another_type(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xi8>, %v: tensor<6x2x1x16x8xi8>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{x must be 16, for 16 bytes, and not 8}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xi8>, tensor<6x2x1x16x8xi8> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @features(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x3x8x8xf16>, %v: tensor<6x2x1x16x8xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{d_head of k (24) differs from d_head of q (16)}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x3x8x8xf16>, tensor<6x2x1x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @page_size(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xf16>, %v: tensor<6x2x2x16x8xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{page_size of v (16) differs from page_size of k (8)}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xf16>, tensor<6x2x2x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @dynamic_page_size(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xf16>, %v: tensor<6x2x?x16x8xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{dimension 2 of v is dynamic, but must be static}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xf16>, tensor<6x2x?x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @factors_of_sequences(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x2x8x8xf16>, %v: tensor<6x2x1x16x8xf16>, %k_scale: tensor<2x2x8xf32>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{pages of k_scale (2) differs from pages of k (6)}}
  %r = attn.attention %q, %k, %v kv_layout(vectorized) k_scale(%k_scale : tensor<2x2x8xf32>) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x2x8x8xf16>, tensor<6x2x1x16x8xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @factors_in_another_order(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x8x16xf16>, %v: tensor<6x2x8x16xf16>, %q_scale: tensor<2x3x1xf32>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{n_head of q_scale (3) differs}}
  %r = attn.attention %q, %k, %v q_scale(%q_scale : tensor<2x3x1xf32>) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x8x16xf16>, tensor<6x2x8x16xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @factors_of_features(%q: tensor<2x4x1x16xf16>, %k: tensor<6x2x8x16xf16>, %v: tensor<6x2x8x16xf16>, %v_scale: tensor<6x2x8x16xf32>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{v_scale has rank 4, expected at most 2, for [batch_size, n_kv_head], or 3, for [pages, n_kv_head, page_size]}}
  %r = attn.attention %q, %k, %v v_scale(%v_scale : tensor<6x2x8x16xf32>) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf16>, tensor<6x2x8x16xf16>, tensor<6x2x8x16xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @no_leading_1(%q: tensor<2x1x16xf16>, %k: tensor<6x8x16xf16>, %v: tensor<6x8x16xf16>, %q_scale: tensor<2x1x1xf32>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{q_scale has a factor for each token, so it is [1, batch_size, n_ctx_q]}}
  %r = attn.attention %q, %k, %v q_scale(%q_scale : tensor<2x1x1xf32>) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x1x16xf16>, tensor<6x8x16xf16>, tensor<6x8x16xf16> -> tensor<2x1x16xf16>
  return
}

// -----

func.func @integer_q(%q: tensor<2x4x1x16xi8>, %k: tensor<6x2x8x16xf16>, %v: tensor<6x2x8x16xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{q is i8, so k must be too, and not f16}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xi8>, tensor<6x2x8x16xf16>, tensor<6x2x8x16xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @e5m2_q(%q: tensor<2x4x1x16xf8E5M2>, %k: tensor<6x2x8x16xf16>, %v: tensor<6x2x8x16xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{q has element type f8E5M2}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf8E5M2>, tensor<6x2x8x16xf16>, tensor<6x2x8x16xf16> -> tensor<2x4x1x16xf16>
  return
}

// -----

func.func @two_8_bit_types(%q: tensor<2x4x1x16xf8E4M3FN>, %k: tensor<6x2x8x16xi8>, %v: tensor<6x2x8x16xi8>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x3xi32>) {
  // expected-error @+1 {{only an 8-bit k and v under a wider q may}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x3xi32>)
      : tensor<2x4x1x16xf8E4M3FN>, tensor<6x2x8x16xi8>, tensor<6x2x8x16xi8> -> tensor<2x4x1x16xf16>
  return
}

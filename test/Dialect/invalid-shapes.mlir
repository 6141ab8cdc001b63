// RUN: attn-opt %s --split-input-file --verify-diagnostics
// RUN: %plugin-opt %s --split-input-file --verify-diagnostics

func.func @heads(%q: tensor<2x12x8x16xf16>, %k: tensor<2x5x8x16xf16>, %v: tensor<2x5x8x16xf16>) {
  // expected-error @+1 {{n_head (12) is not a multiple of n_kv_head (5)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x12x8x16xf16>, tensor<2x5x8x16xf16>, tensor<2x5x8x16xf16> -> tensor<2x12x8x16xf16>
  return
}

// -----

func.func @no_kv_heads(%q: tensor<2x4x8x16xf16>, %k: tensor<2x0x8x16xf16>, %v: tensor<2x0x8x16xf16>) {
  // expected-error @+1 {{n_kv_head (0) is outside the limits, 1 to}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x0x8x16xf16>, tensor<2x0x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @dynamic_heads(%q: tensor<2x?x8x16xf16>, %k: tensor<2x?x8x16xf16>, %v: tensor<2x?x8x16xf16>) {
  // expected-error @+1 {{n_head of q is dynamic, but must be static}}
  %r = attn.attention %q, %k, %v
      : tensor<2x?x8x16xf16>, tensor<2x?x8x16xf16>, tensor<2x?x8x16xf16> -> tensor<2x?x8x16xf16>
  return
}

// -----

func.func @d_head(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x32xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{d_head of k (32) differs from d_head of q (16)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x32xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @d_head_limit(%q: tensor<1x8x1025xf16>, %k: tensor<1x8x1025xf16>, %v: tensor<1x8x1025xf16>) {
  // expected-error @+1 {{d_head (1025) is outside the limits, 1 to 1024}}
  %r = attn.attention %q, %k, %v
      : tensor<1x8x1025xf16>, tensor<1x8x1025xf16>, tensor<1x8x1025xf16> -> tensor<1x8x1025xf16>
  return
}

// -----

func.func @batch_size(%q: tensor<2x4x8x16xf16>, %k: tensor<3x4x8x16xf16>, %v: tensor<3x4x8x16xf16>) {
  // expected-error @+1 {{batch_size of k (3) differs from batch_size of q (2)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<3x4x8x16xf16>, tensor<3x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @static_sizes_meet_past_a_dynamic_one(%q: tensor<?x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %kv_lens: tensor<3xi32>) {
  // expected-error @+1 {{batch_size of kv_lens (3) differs from batch_size of k (2)}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<3xi32>)
      : tensor<?x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<?x4x8x16xf16>
  return
}

// -----

func.func @n_ctx_kv(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x9x16xf16>) {
  // expected-error @+1 {{n_ctx_kv of v (9) differs from n_ctx_kv of k (8)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x9x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @length_limit(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x536870913x16xf16>, %v: tensor<2x4x536870913x16xf16>) {
  // expected-error @+1 {{n_ctx_kv (536870913) is outside the limits, 0 to 536870912}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x536870913x16xf16>, tensor<2x4x536870913x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @row_limit(%q: tensor<1x4x268435456x16xf16>, %k: tensor<1x1x8x16xf16>, %v: tensor<1x1x8x16xf16>) {
  // expected-error @+1 {{n_ctx_q * n_head / n_kv_head (1073741824) is outside}}
  %r = attn.attention %q, %k, %v
      : tensor<1x4x268435456x16xf16>, tensor<1x1x8x16xf16>, tensor<1x1x8x16xf16> -> tensor<1x4x268435456x16xf16>
  return
}

// -----

func.func @rank(%q: tensor<8x4x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>) {
  // expected-error @+1 {{q has rank 3, expected 4: layout(bshd)}}
  %r = attn.attention %q, %k, %v layout(bshd)
      : tensor<8x4x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @rank_of_k(%q: tensor<2x4x8x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>) {
  // expected-error @+1 {{k has rank 3, expected 4}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @out(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x32xf16>) {
  // expected-error @+1 {{d_value of out (16) differs from d_value of v (32)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x32xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @static_out_of_dynamic_q(%q: tensor<?x4x8x16xf16>, %k: tensor<?x4x8x16xf16>, %v: tensor<?x4x8x16xf16>) {
  // expected-error @+1 {{batch_size of out (2) differs from batch_size of q (?)}}
  %r = attn.attention %q, %k, %v
      : tensor<?x4x8x16xf16>, tensor<?x4x8x16xf16>, tensor<?x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @lse_is_never_bshd(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{n_head of lse (4) differs from n_head of q (8)}}
  %r:2 = attn.attention %q, %k, %v layout(bshd)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>, tensor<2x4x8xf32>
  return
}

// -----

func.func @mask(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %mask: tensor<2x8x8xi1>) {
  // expected-error @+1 {{n_head of mask (2) differs from n_head of q (4) and is not 1}}
  %r = attn.attention %q, %k, %v mask(%mask : tensor<2x8x8xi1>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @mask_of_rank_3_attention(%q: tensor<8x4x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>, %mask: tensor<8x1x4x4xi1>) {
  // expected-error @+1 {{mask has rank 4, expected at most 3: it broadcasts to [batch_size, n_ctx_q, n_ctx_kv]}}
  %r = attn.attention %q, %k, %v mask(%mask : tensor<8x1x4x4xi1>)
      : tensor<8x4x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @k_scale(%q: tensor<2x4x8x16xf16>, %k: tensor<2x2x8x16xf16>, %v: tensor<2x2x8x16xf16>, %k_scale: tensor<4xf32>) {
  // expected-error @+1 {{n_kv_head of k_scale (4) differs from n_kv_head of k (2)}}
  %r = attn.attention %q, %k, %v k_scale(%k_scale : tensor<4xf32>)
      : tensor<2x4x8x16xf16>, tensor<2x2x8x16xf16>, tensor<2x2x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @sinks(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %sinks: tensor<1xf32>) {
  // expected-error @+1 {{n_head of sinks (1) differs from n_head of q (4)}}
  %r = attn.attention %q, %k, %v sinks(%sinks : tensor<1xf32>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @offsets(%q: tensor<8x4x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>, %cu_seqlens_q: tensor<3xi32>, %cu_seqlens_kv: tensor<2xi32>) {
  // expected-error @+1 {{batch_size + 1 of cu_seqlens_kv (2) differs from batch_size + 1 of cu_seqlens_q (3)}}
  %r = attn.attention %q, %k, %v layout(thd) cu_seqlens_q(%cu_seqlens_q : tensor<3xi32>) cu_seqlens_kv(%cu_seqlens_kv : tensor<2xi32>)
      : tensor<8x4x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @no_offsets(%q: tensor<8x4x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>, %cu_seqlens_q: tensor<0xi32>, %cu_seqlens_kv: tensor<0xi32>) {
  // expected-error @+1 {{cu_seqlens_q has 0 elements}}
  %r = attn.attention %q, %k, %v layout(thd) cu_seqlens_q(%cu_seqlens_q : tensor<0xi32>) cu_seqlens_kv(%cu_seqlens_kv : tensor<0xi32>)
      : tensor<8x4x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @packed_cache(%q: tensor<8x4x16xf16>, %k: tensor<8x4x16xf16>, %v: tensor<8x4x16xf16>, %cu_seqlens_q: tensor<3xi32>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x4xi32>) {
  // expected-error @+1 {{k has rank 3, expected 4: [pages, page_size, n_kv_head, d_head]}}
  %r = attn.attention %q, %k, %v layout(thd) cu_seqlens_q(%cu_seqlens_q : tensor<3xi32>) kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x4xi32>)
      : tensor<8x4x16xf16>, tensor<8x4x16xf16>, tensor<8x4x16xf16> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @page_size(%q: tensor<2x4x8x16xf16>, %k: tensor<9x4x?x16xf16>, %v: tensor<9x4x?x16xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x4xi32>) {
  // expected-error @+1 {{page_size of k is dynamic}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x4xi32>)
      : tensor<2x4x8x16xf16>, tensor<9x4x?x16xf16>, tensor<9x4x?x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @paged_length_does_not_wrap(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x4611686018427387904xi32>) {
  // expected-error @+1 {{n_ctx_kv (9223372036854775807) is outside}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x4611686018427387904xi32>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @paged_bias(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %kv_lens: tensor<2xi32>, %block_table: tensor<2x4xi32>, %bias: tensor<8x8xf32>) {
  // expected-error @+1 {{n_ctx_kv of bias (8) differs from n_ctx_kv of the paged cache (32)}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi32>) block_table(%block_table : tensor<2x4xi32>) bias(%bias : tensor<8x8xf32>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

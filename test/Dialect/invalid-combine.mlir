// RUN: attn-opt %s --split-input-file --verify-diagnostics
// RUN: %plugin-opt %s --split-input-file --verify-diagnostics

func.func @rank(%outs: tensor<2x8x16xf16>, %lses: tensor<2x8xf32>) {
  // expected-error @+1 {{outs has rank 3, expected 4 or 5}}
  %r = attn.combine %outs, %lses : tensor<2x8x16xf16>, tensor<2x8xf32> -> tensor<8x16xf16>
  return
}

// -----

func.func @splits(%outs: tensor<2x1x8x16xf16>, %lses: tensor<3x1x8xf32>) {
  // expected-error @+1 {{the split count of lses (3) differs from the split count of outs (2)}}
  %r = attn.combine %outs, %lses : tensor<2x1x8x16xf16>, tensor<3x1x8xf32> -> tensor<1x8x16xf16>
  return
}

// -----

func.func @no_splits(%outs: tensor<0x1x8x16xf16>, %lses: tensor<0x1x8xf32>) {
  // expected-error @+1 {{the split count (0) is outside the limits}}
  %r = attn.combine %outs, %lses : tensor<0x1x8x16xf16>, tensor<0x1x8xf32> -> tensor<1x8x16xf16>
  return
}

// -----

func.func @packed_lses_have_heads_first(%outs: tensor<2x8x4x16xf16>, %lses: tensor<2x8x4xf32>) {
  // expected-error @+1 {{n_head of lses (8) differs from n_head of outs (4)}}
  %r = attn.combine %outs, %lses layout(thd) : tensor<2x8x4x16xf16>, tensor<2x8x4xf32> -> tensor<8x4x16xf16>
  return
}

// -----

func.func @lse_type(%outs: tensor<2x1x8x16xf16>, %lses: tensor<2x1x8xf16>) {
  // expected-error @+1 {{lses has element type f16, expected f32}}
  %r = attn.combine %outs, %lses : tensor<2x1x8x16xf16>, tensor<2x1x8xf16> -> tensor<1x8x16xf16>
  return
}

// -----

func.func @out(%outs: tensor<2x1x8x16xf16>, %lses: tensor<2x1x8xf32>) {
  // expected-error @+1 {{n_ctx_q of out (9) differs from n_ctx_q of outs (8)}}
  %r = attn.combine %outs, %lses : tensor<2x1x8x16xf16>, tensor<2x1x8xf32> -> tensor<1x9x16xf16>
  return
}

// -----

func.func @sinks(%outs: tensor<2x1x4x8x16xf16>, %lses: tensor<2x1x4x8xf32>, %sinks: tensor<8xf32>) {
  // expected-error @+1 {{n_head of sinks (8) differs from n_head of outs (4)}}
  %r = attn.combine %outs, %lses sinks(%sinks : tensor<8xf32>) : tensor<2x1x4x8x16xf16>, tensor<2x1x4x8xf32> -> tensor<1x4x8x16xf16>
  return
}

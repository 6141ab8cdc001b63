// RUN: attn-opt %s --split-input-file --verify-diagnostics
// RUN: %plugin-opt %s --split-input-file --verify-diagnostics

func.func @arguments(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{the score region takes (%s: f32, %b: index}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16> score {
  ^bb0(%s: f32):
    attn.yield %s : f32
  }
  return
}

// -----

func.func @control_flow(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16> score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
    // expected-error @+1 {{'scf.execute_region' op cannot be in a score region}}
    scf.execute_region { scf.yield }
    attn.yield %s : f32
  }
  return
}

// -----

func.func @vectors(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16> score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
    // expected-error @+1 {{uses vector<4xf32>, but a score region computes on scalars}}
    %c = arith.constant dense<0.0> : vector<4xf32>
    attn.yield %s : f32
  }
  return
}

// -----

func.func @empty_table(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %table: tensor<0xf32>) {
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16> score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
    // expected-error @+1 {{reads an empty table}}
    %x = tensor.extract %table[%h] : tensor<0xf32>
    attn.yield %s : f32
  }
  return
}

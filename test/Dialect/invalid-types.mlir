// RUN: attn-opt %s --split-input-file --verify-diagnostics
// RUN: %plugin-opt %s --split-input-file --verify-diagnostics

func.func @f64(%q: tensor<2x8x16xf64>, %k: tensor<2x8x16xf64>, %v: tensor<2x8x16xf64>) {
  // expected-error @+1 {{q has element type f64, expected f16, bf16, f32, f8E4M3FN, f8E4M3FNUZ or i8}}
  %r = attn.attention %q, %k, %v
      : tensor<2x8x16xf64>, tensor<2x8x16xf64>, tensor<2x8x16xf64> -> tensor<2x8x16xf64>
  return
}

// -----

func.func @mixed_halves(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xbf16>, %v: tensor<2x4x8x16xbf16>) {
  // expected-error @+1 {{element type of k (bf16) differs from that of q (f16)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xbf16>, tensor<2x4x8x16xbf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @fp8_k_alone(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf8E4M3FN>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{element type of v (f16) differs from that of k (f8E4M3FN)}}
  %r = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf8E4M3FN>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @fp8_out(%q: tensor<2x8x16xf8E4M3FN>, %k: tensor<2x8x16xf8E4M3FN>, %v: tensor<2x8x16xf8E4M3FN>) {
  // expected-error @+1 {{out has element type f8E4M3FN, expected f16, bf16 or f32}}
  %r = attn.attention %q, %k, %v
      : tensor<2x8x16xf8E4M3FN>, tensor<2x8x16xf8E4M3FN>, tensor<2x8x16xf8E4M3FN> -> tensor<2x8x16xf8E4M3FN>
  return
}

// -----

func.func @lse(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{lse has element type f16, expected f32}}
  %r:2 = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>, tensor<2x4x8xf16>
  return
}

// -----

func.func @additive_mask(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %mask: tensor<8x8xf32>) {
  // expected-error @+1 {{an additive mask is a bias}}
  %r = attn.attention %q, %k, %v mask(%mask : tensor<8x8xf32>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @lengths(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>, %kv_lens: tensor<2xi64>) {
  // expected-error @+1 {{kv_lens has element type i64, expected i32}}
  %r = attn.attention %q, %k, %v kv_lens(%kv_lens : tensor<2xi64>)
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>
  return
}

// -----

func.func @encoding(%q: tensor<2x8x16xf16, "packed">, %k: tensor<2x8x16xf16, "packed">, %v: tensor<2x8x16xf16, "packed">) {
  // expected-error @+1 {{q has a tensor encoding}}
  %r = attn.attention %q, %k, %v
      : tensor<2x8x16xf16, "packed">, tensor<2x8x16xf16, "packed">, tensor<2x8x16xf16, "packed"> -> tensor<2x8x16xf16, "packed">
  return
}

// -----

func.func @no_output(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{has 0 outputs, expected 1 or 2}}
  attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>
  return
}

// -----

func.func @four_outputs(%q: tensor<2x4x8x16xf16>, %k: tensor<2x4x8x16xf16>, %v: tensor<2x4x8x16xf16>) {
  // expected-error @+1 {{has 4 outputs, expected 1 or 2}}
  %r:4 = attn.attention %q, %k, %v
      : tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16> -> tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>, tensor<2x4x8x16xf16>
  return
}

// -----

func.func @memrefs_with_a_result(%q: memref<2x8x16xf16>, %k: memref<2x8x16xf16>, %v: memref<2x8x16xf16>) {
  // expected-error @+1 {{takes tensors and has results, or memrefs and outs(...)}}
  %r = attn.attention %q, %k, %v
      : memref<2x8x16xf16>, memref<2x8x16xf16>, memref<2x8x16xf16> -> tensor<2x8x16xf16>
  return
}

// -----

func.func @outs_and_a_result(%q: memref<2x8x16xf16>, %k: memref<2x8x16xf16>, %v: memref<2x8x16xf16>, %outs: memref<2x8x16xf16>) {
  // expected-error @+1 {{takes tensors and has results, or memrefs and outs(...)}}
  %r = attn.attention %q, %k, %v outs(%outs : memref<2x8x16xf16>)
      : memref<2x8x16xf16>, memref<2x8x16xf16>, memref<2x8x16xf16> -> tensor<2x8x16xf16>
  return
}

// -----

func.func @inner_stride(%q: memref<2x8x16xf16>, %k: memref<2x8x16xf16, strided<[256, 32, 2]>>, %v: memref<2x8x16xf16, strided<[256, 32, 2]>>, %outs: memref<2x8x16xf16>) {
  // expected-error @+1 {{k has an innermost stride of 2, expected 1}}
  attn.attention %q, %k, %v outs(%outs : memref<2x8x16xf16>)
      : memref<2x8x16xf16>, memref<2x8x16xf16, strided<[256, 32, 2]>>, memref<2x8x16xf16, strided<[256, 32, 2]>>
  return
}

// -----

func.func @a_destination_of_another_type(%x: tensor<2x8x16xf16>, %to: tensor<?x8x16xf16>) {
  // expected-error @+1 {{result 0 differs in type from its destination, tensor<?x8x16xf16>}}
  %r = attn.attention %x, %x, %x outs(%to : tensor<?x8x16xf16>)
      : tensor<2x8x16xf16>, tensor<2x8x16xf16>, tensor<2x8x16xf16> -> tensor<2x8x16xf16>
  return
}

// -----

func.func @too_few_destinations(%x: tensor<2x8x16xf16>) {
  // expected-error @+1 {{has 2 results, but 1 outs}}
  %r:2 = attn.attention %x, %x, %x outs(%x : tensor<2x8x16xf16>)
      : tensor<2x8x16xf16>, tensor<2x8x16xf16>, tensor<2x8x16xf16> -> tensor<2x8x16xf16>, tensor<2x8xf32>
  return
}

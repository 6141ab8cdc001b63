// Causal attention over a window of 64 keys, with grouped heads, for a left-padded batch.
// A query that lies in the padding sees no key: its row must be 0, and its LSE -inf.
func.func @sliding_window(%q: tensor<2x4x192x64xf16>, %k: tensor<2x2x192x64xf16>,
                          %v: tensor<2x2x192x64xf16>, %starts: tensor<2xi32>)
    -> (tensor<2x4x192x64xf16>, tensor<2x4x192xf32>) {
  %out, %lse = attn.attention %q, %k, %v
      kv_starts(%starts : tensor<2xi32>) causal align(top_left) window_left(63)
      : tensor<2x4x192x64xf16>, tensor<2x2x192x64xf16>, tensor<2x2x192x64xf16>
      -> tensor<2x4x192x64xf16>, tensor<2x4x192xf32>
  return %out, %lse : tensor<2x4x192x64xf16>, tensor<2x4x192xf32>
}

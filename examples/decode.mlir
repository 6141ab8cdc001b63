func.func @decode(%q: tensor<2x8x1x128xf16>, %k: tensor<2x2x?x128xf16>, %v: tensor<2x2x?x128xf16>,
                  %lens: tensor<2xi32>) -> tensor<2x8x1x128xf16> {
  %out = attn.attention %q, %k, %v kv_lens(%lens : tensor<2xi32>)
      causal align(bottom_right) window_left(1023)
      : tensor<2x8x1x128xf16>, tensor<2x2x?x128xf16>, tensor<2x2x?x128xf16> -> tensor<2x8x1x128xf16>
  return %out : tensor<2x8x1x128xf16>
}

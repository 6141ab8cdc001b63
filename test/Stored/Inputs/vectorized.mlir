func.func @attention(
    %q: tensor<1x2x3x32xf16>,
    %k: tensor<3x2x2x16x16xi8>,
    %v: tensor<3x2x1x32x16xi8>,
    %kv_lens: tensor<1xi32>,
    %block_table: tensor<1x3xi32>,
    %k_scale: tensor<3x2x16xf32>,
    %v_scale: tensor<3x2x16xf32>)
    -> (tensor<1x2x3x32xf16>, tensor<1x2x3xf32>) {
  %out, %lse = attn.attention %q, %k, %v
      kv_lens(%kv_lens : tensor<1xi32>)
      block_table(%block_table : tensor<1x3xi32>)
      k_scale(%k_scale : tensor<3x2x16xf32>)
      v_scale(%v_scale : tensor<3x2x16xf32>)
      kv_layout(vectorized)
      : tensor<1x2x3x32xf16>, tensor<3x2x2x16x16xi8>, tensor<3x2x1x32x16xi8>
      -> tensor<1x2x3x32xf16>, tensor<1x2x3xf32>
  return %out, %lse : tensor<1x2x3x32xf16>, tensor<1x2x3xf32>
}

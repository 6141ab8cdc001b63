func.func @attention(
    %q: tensor<1x4x1x96xf16>,
    %k: tensor<1x1x70x96xf16>)
    -> (tensor<1x4x1x64xf16>, tensor<1x4x1xf32>) {
  %out, %lse = attn.attention %q, %k, %k
      v_slice(32, 64)
      : tensor<1x4x1x96xf16>, tensor<1x1x70x96xf16>, tensor<1x1x70x96xf16>
      -> tensor<1x4x1x64xf16>, tensor<1x4x1xf32>
  return %out, %lse : tensor<1x4x1x64xf16>, tensor<1x4x1xf32>
}

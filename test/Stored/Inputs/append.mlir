func.func @attention(
    %k: memref<3x2x32xf16>,
    %slots: memref<3xi64>,
    %k_scale: memref<f32>,
    %k_cache: memref<2x4x2x32xi8>) {
  attn.append_kv %k
      slots(%slots : memref<3xi64>)
      k_scale(%k_scale : memref<f32>)
      layout(thd)
      outs(%k_cache : memref<2x4x2x32xi8>)
      : memref<3x2x32xf16>
  return
}

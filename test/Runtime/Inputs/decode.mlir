func.func @decode(%q: tensor<?x2x1x32xf32>, %k: tensor<?x1x?x32xf32>, %v: tensor<?x1x?x32xf32>)
    -> tensor<?x2x1x32xf32> {
  %out = attn.attention %q, %k, %v split_kv(3)
      : tensor<?x2x1x32xf32>, tensor<?x1x?x32xf32>, tensor<?x1x?x32xf32> -> tensor<?x2x1x32xf32>
  return %out : tensor<?x2x1x32xf32>
}

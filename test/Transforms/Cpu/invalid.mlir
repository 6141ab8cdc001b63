// RUN: attn-opt %s --attn-blockwise-to-cpu --split-input-file --verify-diagnostics

func.func @unknown_op(%m: memref<f32>) {
  %tile = attn.load_tile %m[] : memref<f32> -> vector<4x4xf32>
  // expected-error @+1 {{'vector.interleave' op cannot work on the tiles of a blockwise kernel on the CPU}}
  %wide = vector.interleave %tile, %tile : vector<4x4xf32> -> vector<4x8xf32>
  return
}

// -----

func.func @tile_argument(%m: memref<f32>, %tile: vector<4x4xf32>) {
  // expected-error @+1 {{uses a tile that is an argument of 'func.func'}}
  attn.store_tile %tile, %m[] : vector<4x4xf32>, memref<f32>
  return
}

// -----

func.func @huge_tile(%m: memref<f32>) {
  // expected-error @+1 {{a tile has at most 2 dimensions, 16777216 elements}}
  %tile = attn.load_tile %m[] : memref<f32> -> vector<65536x65536xf32>
  return
}

// -----

!tile = vector<4x4xf16>
func.func @f16_accumulator(%m: memref<f16>) {
  %tile = attn.load_tile %m[] : memref<f16> -> !tile
  // expected-error @+1 {{must add a product of float matrices to an f32 matrix}}
  %product = vector.contract {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                       affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]} %tile, %tile, %tile : !tile, !tile into !tile
  return
}

!matrix = tensor<1x256x64xf16>
!scores = tensor<1x256x256xf32>
#each = affine_map<(b, i, j) -> (b, i, j)>

func.func @attention(%q: !matrix, %k: !matrix, %v: !matrix) -> tensor<1x256x64xf32> {
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant 0.125 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %empty = tensor.empty() : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !scores) -> !scores
  %dots = linalg.contract indexing_maps = [affine_map<(b, i, j, d) -> (b, i, d)>,
                                           affine_map<(b, i, j, d) -> (b, j, d)>,
                                           affine_map<(b, i, j, d) -> (b, i, j)>]
      ins(%q, %k : !matrix, !matrix) outs(%zeros : !scores) -> !scores
  %scores = linalg.generic {indexing_maps = [#each, #each],
                            iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%dots : !scores) outs(%empty : !scores) {
  ^bb0(%dot: f32, %unused: f32):
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %visible = arith.cmpi sle, %j, %i : index
    %scaled = arith.mulf %dot, %scale : f32
    %score = arith.select %visible, %scaled, %hidden : f32
    linalg.yield %score : f32
  } -> !scores
  %weights = linalg.softmax dimension(2) ins(%scores : !scores) outs(%empty : !scores) -> !scores
  %shape = tensor.empty() : tensor<1x256x64xf32>
  %start = linalg.fill ins(%zero : f32) outs(%shape : tensor<1x256x64xf32>) -> tensor<1x256x64xf32>
  %out = linalg.batch_matmul ins(%weights, %v : !scores, !matrix)
      outs(%start : tensor<1x256x64xf32>) -> tensor<1x256x64xf32>
  return %out : tensor<1x256x64xf32>
}

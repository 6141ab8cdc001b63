// RUN: attn-opt %s --canonicalize > %t
// RUN: FileCheck %s < %t
// RUN: %plugin-opt %s --canonicalize | diff %t -

!x = tensor<2x4x8x16xf16>
!open = tensor<?x4x?x16xf16>
!lse = tensor<2x4x8xf32>

// CHECK-LABEL: func @casts
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg0, %arg0 {tag}
// CHECK-NEXT: tensor.cast %[[OUT]]
func.func @casts(%x: !x) -> !open {
  %y = tensor.cast %x : !x to !open
  %out = attn.attention %y, %y, %y {tag} : !open, !open, !open -> !open
  return %out : !open
}

// CHECK-LABEL: func @casts_of_memrefs
// CHECK-NEXT: attn.attention %arg0, %arg0, %arg0 outs(%arg1 :
func.func @casts_of_memrefs(%x: memref<2x8x16xf16>, %out: memref<2x8x16xf16>) {
  %y = memref.cast %x : memref<2x8x16xf16> to memref<?x8x16xf16>
  %to = memref.cast %out : memref<2x8x16xf16> to memref<2x8x16xf16, strided<[?, ?, 1]>>
  attn.attention %y, %y, %y outs(%to : memref<2x8x16xf16, strided<[?, ?, 1]>>)
      : memref<?x8x16xf16>, memref<?x8x16xf16>, memref<?x8x16xf16>
  return
}

// CHECK-LABEL: func @a_cast_that_hides_a_disagreement_stays
// CHECK: tensor.cast
// CHECK: attn.attention
func.func @a_cast_that_hides_a_disagreement_stays(%x: !x, %k: tensor<3x4x8x16xf16>) -> !x {
  %y = tensor.cast %k : tensor<3x4x8x16xf16> to !open
  %out = attn.attention %x, %y, %y : !x, !open, !open -> !x
  return %out : !x
}

// CHECK-LABEL: func @idle_clauses
// CHECK-NEXT: attn.attention %arg0, %arg0, %arg0 : {{.*}} -> tensor<2x4x8x16xf16>{{$}}
func.func @idle_clauses(%x: !x) -> !x {
  %all = arith.constant dense<true> : tensor<8x8xi1>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8xf32>
  %none = linalg.fill ins(%zero : f32) outs(%empty : tensor<8xf32>) -> tensor<8xf32>
  %out, %lse = attn.attention %x, %x, %x mask(%all : tensor<8x8xi1>) bias(%none : tensor<8xf32>)
      : !x, !x, !x -> !x, !lse
  return %out : !x
}

// CHECK-LABEL: func @other_constants_stay
// CHECK: attn.attention {{.*}} mask({{.*}}) bias({{.*}}) {{.*}}, tensor<2x4x8xf32>
func.func @other_constants_stay(%x: !x) -> !lse {
  %none = arith.constant dense<false> : tensor<8x8xi1>
  %one = arith.constant dense<1.0> : tensor<8xf32>
  %out, %lse = attn.attention %x, %x, %x mask(%none : tensor<8x8xi1>) bias(%one : tensor<8xf32>)
      : !x, !x, !x -> !x, !lse
  return %lse : !lse
}

!rows = tensor<2x8x4x16xf16>

// CHECK-LABEL: func @transpositions_become_a_layout
// CHECK-NEXT: %[[OUT:.*]] = attn.attention %arg0, %arg0, %arg0 layout(bshd)
// CHECK-NEXT: return %[[OUT]]
func.func @transpositions_become_a_layout(%rows: !rows) -> !rows {
  %x = tosa.transpose %rows {perms = array<i32: 0, 2, 1, 3>} : (!rows) -> !x
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  %back = tosa.transpose %out {perms = array<i32: 0, 2, 1, 3>} : (!x) -> !rows
  return %back : !rows
}

// CHECK-LABEL: func @one_transposition_stays
// CHECK-NOT: layout
// CHECK: return
func.func @one_transposition_stays(%rows: !rows, %k: !x) -> !x {
  %q = tosa.transpose %rows {perms = array<i32: 0, 2, 1, 3>} : (!rows) -> !x
  %out = attn.attention %q, %k, %k : !x, !x, !x -> !x
  return %out : !x
}

!few = tensor<2x2x8x16xf16>
!many = tensor<2x2x2x8x16xf16>

// CHECK-LABEL: func @repeated_heads_become_groups
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg1 :
func.func @repeated_heads_become_groups(%q: !x, %few: !few) -> !x {
  %empty = tensor.empty() : !many
  %many = linalg.broadcast ins(%few : !few) outs(%empty : !many) dimensions = [2]
  %k = tensor.collapse_shape %many [[0], [1, 2], [3], [4]] : !many into !x
  %out = attn.attention %q, %k, %k : !x, !x, !x -> !x
  return %out : !x
}

// Heads 0, 1, 0, 1 are not groups.
// CHECK-LABEL: func @heads_in_turn_stay
// CHECK: linalg.broadcast
func.func @heads_in_turn_stay(%q: !x, %few: !few) -> !x {
  %empty = tensor.empty() : !many
  %many = linalg.broadcast ins(%few : !few) outs(%empty : !many) dimensions = [1]
  %k = tensor.collapse_shape %many [[0], [1, 2], [3], [4]] : !many into !x
  %out = attn.attention %q, %k, %k : !x, !x, !x -> !x
  return %out : !x
}

// CHECK-LABEL: func @a_size_keeps_nothing_alive
// CHECK-NOT: attn.
// CHECK: tensor.dim %arg0, %c2
func.func @a_size_keeps_nothing_alive(%x: !open) -> index {
  %c2 = arith.constant 2 : index
  %out, %lse = attn.attention %x, %x, %x : !open, !open, !open -> !open, tensor<?x4x?xf32>
  %rows = tensor.dim %lse, %c2 : tensor<?x4x?xf32>
  return %rows : index
}

// As torch-mlir writes it, with one sequence.
// CHECK-LABEL: func @repeated_by_a_generic
// CHECK-NEXT: attn.attention %arg0, %arg1, %arg1 :
func.func @repeated_by_a_generic(%q: tensor<1x4x8x16xf16>, %few: tensor<1x2x8x16xf16>) -> tensor<1x4x8x16xf16> {
  %unit = tensor.expand_shape %few [[0], [1], [2, 3], [4]] output_shape [1, 2, 1, 8, 16]
      : tensor<1x2x8x16xf16> into tensor<1x2x1x8x16xf16>
  %empty = tensor.empty() : tensor<1x2x2x8x16xf16>
  %many = linalg.generic {
      indexing_maps = [affine_map<(b, h, g, j, d) -> (0, h, 0, j, d)>,
                       affine_map<(b, h, g, j, d) -> (b, h, g, j, d)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%unit : tensor<1x2x1x8x16xf16>) outs(%empty : tensor<1x2x2x8x16xf16>) {
  ^bb0(%element: f16, %old: f16):
    linalg.yield %element : f16
  } -> tensor<1x2x2x8x16xf16>
  %k = tensor.collapse_shape %many [[0], [1, 2], [3], [4]] : tensor<1x2x2x8x16xf16> into tensor<1x4x8x16xf16>
  %out = attn.attention %q, %k, %k
      : tensor<1x4x8x16xf16>, tensor<1x4x8x16xf16>, tensor<1x4x8x16xf16> -> tensor<1x4x8x16xf16>
  return %out : tensor<1x4x8x16xf16>
}

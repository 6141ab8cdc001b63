#include "Dialect/Clauses.h"

#include "Dialect/Problem.h"

#define AT(field) offsetof(Problem, field)

// clang-format off
const Clause operandClauses[CLAUSE_COUNT] = {
    [CLAUSE_Q] = {"q", AT(q), .elements = ELEMENTS_QUERY},
    [CLAUSE_K] = {"k", AT(k), .elements = ELEMENTS_CACHE},
    [CLAUSE_V] = {"v", AT(v), .elements = ELEMENTS_CACHE},
    [CLAUSE_MASK] = {"mask", AT(mask), ELEMENTS_I1, {BATCH_SIZE, N_HEAD_IF_ANY, N_CTX_Q, N_CTX_KV},
                     .broadcasts = true, .packing = NEVER_PACKED},
    [CLAUSE_BIAS] = {"bias", AT(bias), ELEMENTS_FLOAT, {BATCH_SIZE, N_HEAD_IF_ANY, N_CTX_Q, N_CTX_KV},
                     .broadcasts = true, .packing = NEVER_PACKED},
    [CLAUSE_Q_LENS] = {"q_lens", AT(qLens), ELEMENTS_I32, {BATCH_SIZE}, .packing = NEVER_PACKED},
    [CLAUSE_KV_LENS] = {"kv_lens", AT(kvLens), ELEMENTS_I32, .shape = {BATCH_SIZE}},
    [CLAUSE_KV_STARTS] = {"kv_starts", AT(kvStarts), ELEMENTS_I32, .shape = {BATCH_SIZE}},
    [CLAUSE_CU_SEQLENS_Q] = {"cu_seqlens_q", AT(cuSeqlensQ), ELEMENTS_I32, {BATCH_SIZE_PLUS_1},
                             .packing = ONLY_PACKED},
    [CLAUSE_CU_SEQLENS_KV] = {"cu_seqlens_kv", AT(cuSeqlensKv), ELEMENTS_I32, {BATCH_SIZE_PLUS_1},
                              .packing = ONLY_PACKED, .excludes = CLAUSE_BLOCK_TABLE,
                              .whyExcluded = "kv_lens replaces it"},
    [CLAUSE_BLOCK_TABLE] = {"block_table", AT(blockTable), ELEMENTS_I32, {BATCH_SIZE, MAX_PAGES},
                            .needs = CLAUSE_KV_LENS},
    [CLAUSE_SINKS] = {"sinks", AT(sinks), ELEMENTS_FLOAT, .shape = {N_HEAD}},
    [CLAUSE_Q_SCALE] = {"q_scale", AT(qScale), ELEMENTS_F32, {BATCH_SIZE, N_HEAD}, .broadcasts = true},
    [CLAUSE_K_SCALE] = {"k_scale", AT(kScale), ELEMENTS_F32, {BATCH_SIZE, N_KV_HEAD}, .broadcasts = true},
    [CLAUSE_V_SCALE] = {"v_scale", AT(vScale), ELEMENTS_F32, {BATCH_SIZE, N_KV_HEAD}, .broadcasts = true},
    [CLAUSE_SEED] = {"seed", AT(seed), ELEMENTS_I64, .shape = {SEED_WORDS}},
    [CLAUSE_ORIGIN_B] = {"origin_b", AT(origin.b), ELEMENTS_INDEX, .needs = CLAUSE_ORIGIN_H},
    [CLAUSE_ORIGIN_H] = {"origin_h", AT(origin.h), ELEMENTS_INDEX, .needs = CLAUSE_ORIGIN_I},
    [CLAUSE_ORIGIN_I] = {"origin_i", AT(origin.i), ELEMENTS_INDEX, .needs = CLAUSE_ORIGIN_J},
    [CLAUSE_ORIGIN_J] = {"origin_j", AT(origin.j), ELEMENTS_INDEX, .needs = CLAUSE_ORIGIN_B},
    [CLAUSE_BLOCKS] = {"blocks", AT(blocks), ELEMENTS_I8, {BATCH_SIZE, N_HEAD_IF_ANY, ROW_BLOCKS, KEY_BLOCKS},
                       .broadcasts = true, .packing = NEVER_PACKED},
};
// clang-format on

ClauseShape shapeOfClause(ClauseId clause, bool hasHeads) {
  ClauseShape shape = {0};
  for (int d = 0; d < MAX_CLAUSE_RANK; d++) {
    Quantity quantity = operandClauses[clause].shape[d];
    if (quantity == N_HEAD_IF_ANY)
      quantity = hasHeads ? N_HEAD : NO_QUANTITY;
    if (quantity != NO_QUANTITY)
      shape.quantities[shape.rank++] = quantity;
  }
  return shape;
}

const char *quantityName(Quantity quantity) {
  static const char *const names[QUANTITY_COUNT] = {
      [BATCH_SIZE] = "batch_size", [BATCH_SIZE_PLUS_1] = "batch_size + 1",
      [N_HEAD] = "n_head",         [N_KV_HEAD] = "n_kv_head",
      [N_CTX_Q] = "n_ctx_q",       [N_CTX_KV] = "n_ctx_kv",
      [MAX_PAGES] = "max_pages",   [SEED_WORDS] = "2",
      [ROW_BLOCKS] = "row_blocks", [KEY_BLOCKS] = "key_blocks",
      [PAGES] = "pages",           [PAGE_SIZE] = "page_size"};
  return names[quantity];
}

const char *elementsText(unsigned elements) {
  switch (elements) {
  case ELEMENTS_I1:
    return "i1";
  case ELEMENTS_I8:
    return "i8";
  case ELEMENTS_I32:
    return "i32";
  case ELEMENTS_I64:
    return "i64";
  case ELEMENTS_INDEX:
    return "index";
  case ELEMENTS_F32:
    return "f32";
  case ELEMENTS_FLOAT:
    return "f16, bf16 or f32";
  case ELEMENTS_I32 | ELEMENTS_I64:
    return "i32 or i64";
  case ELEMENTS_CACHE:
    return "f16, bf16, f32, f8E4M3FN, f8E4M3FNUZ, f8E5M2 or i8";
  default:
    return "f16, bf16, f32, f8E4M3FN, f8E4M3FNUZ or i8";
  }
}

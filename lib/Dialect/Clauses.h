// The operands of an attention: one table, which the verifier, the op builder, the reference, the
// generator, the manifest and Python all read. It needs no LLVM.
#ifndef ATTN_DIALECT_CLAUSES_H
#define ATTN_DIALECT_CLAUSES_H

#include <stdbool.h>
#include <stddef.h>

/// In the op's order.
typedef enum ClauseId {
  CLAUSE_Q,
  CLAUSE_K,
  CLAUSE_V,
  CLAUSE_MASK,
  CLAUSE_BIAS,
  CLAUSE_Q_LENS,
  CLAUSE_KV_LENS,
  CLAUSE_KV_STARTS,
  CLAUSE_CU_SEQLENS_Q,
  CLAUSE_CU_SEQLENS_KV,
  CLAUSE_BLOCK_TABLE,
  CLAUSE_SINKS,
  CLAUSE_Q_SCALE,
  CLAUSE_K_SCALE,
  CLAUSE_V_SCALE,
  CLAUSE_SEED,
  CLAUSE_ORIGIN_B, ///< These four are written together, as `origin`.
  CLAUSE_ORIGIN_H,
  CLAUSE_ORIGIN_I,
  CLAUSE_ORIGIN_J,
  CLAUSE_BLOCKS,
  CLAUSE_COUNT
} ClauseId;

/// The shapes of q, k and v follow from the layout. Those of the others are in the table.
#define FIRST_OPTIONAL_CLAUSE CLAUSE_MASK

typedef enum ElementSet {
  ELEMENTS_I1 = 1 << 0,
  ELEMENTS_I32 = 1 << 1,
  ELEMENTS_HALF = 1 << 2,
  ELEMENTS_F32 = 1 << 3,
  ELEMENTS_FP8 = 1 << 4,
  ELEMENTS_I64 = 1 << 5,
  ELEMENTS_INDEX = 1 << 6, ///< A scalar, where all others are arrays.
  ELEMENTS_I8 = 1 << 7,
  ELEMENTS_E5M2 = 1 << 8,
  ELEMENTS_FLOAT = ELEMENTS_HALF | ELEMENTS_F32,
  ELEMENTS_QUERY = ELEMENTS_FLOAT | ELEMENTS_FP8 | ELEMENTS_I8,
  ELEMENTS_CACHE = ELEMENTS_QUERY | ELEMENTS_E5M2,
} ElementSet;

/// What a dimension counts.
typedef enum Quantity {
  NO_QUANTITY,
  BATCH_SIZE,
  BATCH_SIZE_PLUS_1,
  N_HEAD,
  N_HEAD_IF_ANY, ///< Left out where q has no dimension for heads.
  N_KV_HEAD,
  N_CTX_Q,
  N_CTX_KV,
  MAX_PAGES,
  PAGES, ///< These two are of factors for each token.
  PAGE_SIZE,
  SEED_WORDS,
  ROW_BLOCKS, ///< These two never broadcast.
  KEY_BLOCKS,
  QUANTITY_COUNT
} Quantity;

enum { MAX_CLAUSE_RANK = 4, SEED_WORD_COUNT = 2 };

typedef struct ClauseShape {
  int rank;
  Quantity quantities[MAX_CLAUSE_RANK];
} ClauseShape;

/// Whether it goes with `layout(thd)`.
typedef enum Packing { PACKED_OR_NOT, ONLY_PACKED, NEVER_PACKED } Packing;

typedef struct Clause {
  const char *name;
  size_t offset;     ///< Of its value in a Problem.
  unsigned elements; ///< An ElementSet.
  Quantity shape[MAX_CLAUSE_RANK];
  bool broadcasts; ///< To `shape`, by NumPy's rules.
  Packing packing;
  ClauseId needs, excludes; ///< CLAUSE_Q for none.
  const char *whyExcluded;
} Clause;

extern const Clause operandClauses[CLAUSE_COUNT];

static inline bool isFactor(int clause) {
  return clause >= CLAUSE_Q_SCALE && clause <= CLAUSE_V_SCALE;
}
/// Between q, k or v and its factors.
static inline ClauseId factorOf(int tensor) { return (ClauseId)(CLAUSE_Q_SCALE + tensor); }
static inline ClauseId tensorOf(int factor) { return (ClauseId)(factor - CLAUSE_Q_SCALE); }

ClauseShape shapeOfClause(ClauseId clause, bool hasHeads);

const char *quantityName(Quantity quantity);
/// Such as "f16, bf16 or f32".
const char *elementsText(unsigned elements);

#endif

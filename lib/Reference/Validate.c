// Checks an op's data on the host, where a bad value can be refused rather than clamped.
#include "Reference/Append.h"
#include "Reference/Combine.h"
#include "Reference/Operands.h"
#include "Reference/PlainSoftmax.h"
#include "Reference/Reference.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <inttypes.h>

static bool checkLimits(const Operands *operands, AttnError *error) {
  int64_t group = operands->problem.nHead / operands->problem.nKvHead;
  int64_t queries = operands->sizes[SIZE_N_CTX_Q], keys = operands->sizes[SIZE_N_CTX_KV];
  if (queries > MAX_LENGTH / group)
    return fail(error,
                "n_ctx_q (%" PRId64 ") times the query heads of one KV head (%" PRId64
                ") is past the limit of %" PRId64,
                queries, group, MAX_LENGTH);
  if (keys > MAX_LENGTH)
    return fail(error, "n_ctx_kv (%" PRId64 ") is past the limit of %" PRId64, keys, MAX_LENGTH);
  for (Role role = CLAUSE_ORIGIN_B; role <= CLAUSE_ORIGIN_J; ++role) {
    int64_t origin = 0;
    if (readOrigin(operands, role, &origin) && (origin < 0 || origin > MAX_ORIGIN))
      return fail(error, "%s is %" PRId64 ", but must be from 0 to %" PRId64,
                  roleName(&operands->problem, role), origin, MAX_ORIGIN);
  }
  return true;
}

static bool checkOffsets(const Operands *operands, Role role, SizeName tokens, int64_t longest,
                         AttnError *error) {
  if (!operands->tensors[role])
    return true;
  const char *name = roleName(&operands->problem, role);
  if (entryOf(operands, role, 0) != 0)
    return fail(error, "%s[0] is %" PRId64 ", but offsets start at 0", name,
                entryOf(operands, role, 0));
  for (int64_t b = 1; b <= operands->sizes[SIZE_BATCH]; ++b) {
    int64_t previous = entryOf(operands, role, b - 1), offset = entryOf(operands, role, b);
    if (offset < previous)
      return fail(error, "%s[%" PRId64 "] is %" PRId64 ", less than the %" PRId64 " before it",
                  name, b, offset, previous);
    if (offset > operands->sizes[tokens])
      return fail(error, "%s[%" PRId64 "] is %" PRId64 ", but there are only %" PRId64 " tokens",
                  name, b, offset, operands->sizes[tokens]);
    if (longest >= 0 && offset - previous > longest)
      return fail(error,
                  "%s gives sequence %" PRId64 " %" PRId64 " tokens, but max_n_ctx_q is %" PRId64,
                  name, b - 1, offset - previous, longest);
  }
  return true;
}

static bool checkLength(const Operands *operands, Role role, int64_t batch, int64_t capacity,
                        AttnError *error) {
  int64_t length = operands->tensors[role] ? entryOf(operands, role, batch) : 0;
  if (0 <= length && length <= capacity)
    return true;
  return fail(error, "%s[%" PRId64 "] is %" PRId64 ", but must be from 0 to %s (%" PRId64 ")",
              roleName(&operands->problem, role), batch, length,
              role == CLAUSE_Q_LENS ? "n_ctx_q" : "n_ctx_kv", capacity);
}

/// Only the pages that hold a live key are ever read.
static bool checkPages(const Operands *operands, int64_t batch, AttnError *error) {
  int64_t pages = operands->sizes[SIZE_PAGES], pageSize = operands->problem.pageSize;
  if (!operands->tensors[CLAUSE_BLOCK_TABLE] || pages == ANY_SIZE)
    return true;
  Sequence sequence = readSequence(operands, batch);
  for (int64_t j = sequence.liveKeys.begin; j < sequence.liveKeys.end;
       j = roundUp(j + 1, pageSize)) {
    int64_t page = keyPlace(operands, &sequence, 0, j).batch;
    if (page < 0 || page >= pages)
      return fail(error,
                  "block_table[%" PRId64 ", %" PRId64 "] is %" PRId64
                  " and in use, but the cache has %" PRId64 " pages",
                  batch, j / pageSize, page, pages);
  }
  return true;
}

static bool checkSequences(const Operands *operands, AttnError *error) {
  if (!checkOffsets(operands, CLAUSE_CU_SEQLENS_Q, SIZE_N_CTX_Q, operands->problem.maxNCtxQ,
                    error) ||
      !checkOffsets(operands, CLAUSE_CU_SEQLENS_KV, SIZE_N_CTX_KV, -1, error))
    return false;
  const int64_t *sizes = operands->sizes;
  for (int64_t b = 0; b < sizes[SIZE_BATCH]; ++b)
    if (!checkLength(operands, CLAUSE_Q_LENS, b, sizes[SIZE_N_CTX_Q], error) ||
        !checkLength(operands, CLAUSE_KV_LENS, b, keyCapacity(operands, b), error) ||
        !checkLength(operands, CLAUSE_KV_STARTS, b, sizes[SIZE_N_CTX_KV], error) ||
        !checkPages(operands, b, error))
      return false;
  return true;
}

bool validateOpData(MlirOperation op, const Bindings *bindings, AttnError *error) {
  if (isCombine(op))
    return validateCombination(op, bindings, error);
  if (isPlainSoftmax(op))
    return validatePlainSoftmax(op, bindings, error);
  if (isAppend(op))
    return validateAppend(op, bindings, error);
  if (!isAttention(op))
    return fail(error, "the op is not an attention, a combine or a softmax");
  Problem problem = readProblem(op);
  return validateProblemData(&problem, bindings, error);
}

bool validateProblemData(const Problem *problem, const Bindings *bindings, AttnError *error) {
  Operands operands;
  return bindProblem(*problem, bindings, &operands, error) && checkLimits(&operands, error) &&
         (!hasSequences(&operands) || checkSequences(&operands, error));
}

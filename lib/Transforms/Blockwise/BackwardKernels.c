// The backward's workspace and the order of its kernels; and the smallest of them, for d_sinks.
#include "Transforms/Blockwise/Gradients.h"
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Buffers.h"

#include <string.h>

KernelKind kindOfKernel(Arena *arena, MlirOperation kernel) {
  static const char *const prefixes[KERNEL_KINDS] = {"",         "dq",     "dk_dv", "d_bias",
                                                     "d_tables", "decode", "tall",  "narrow"};
  const char *name = hasAttribute(kernel, NAME_ATTRIBUTE)
                         ? textOf(arena, attributeOf(kernel, NAME_ATTRIBUTE))
                         : "";
  KernelKind kind = KERNEL_KINDS - 1;
  while (strncmp(name, prefixes[kind], strlen(prefixes[kind])) != 0)
    kind--;
  return kind;
}

static MlirValue allocateLikeLse(Builder *host, const Problem *problem) {
  return allocateWithShapeOf(host, problem->backward.lse, f32Type(host));
}

/// A work item adds up the terms of one head.
static void emitSinkGradientKernel(Builder *host, const Problem *problem, MlirValue terms) {
  enum { BLOCK = 512 };
  Dimensions dims = problem->lseDims;
  MlirValue batchSize = sizeOf(host, terms, dims.batch),
            length = sizeOf(host, terms, dims.position);
  Kernel kernel = beginKernel(host, VALUES(constIndex(host, problem->nHead)));
  nameKernel(&kernel, "d_sinks");
  Builder *b = &kernel.body;
  MlirValue head = kernel.indices.items[0], zero = constI32(b, 0), end = asLength(b, length);
  MlirValue sum = constZero(b, tileType(f32Type(b), 1, BLOCK)), one = constI32(b, 1);
  Loop batches = beginFor(b, zero, asLength(b, batchSize), one, VALUES(sum));
  Loop blocks = beginFor(&batches.body, zero, end, constI32(&batches.body, BLOCK), batches.carried);
  Builder *body = &blocks.body;
  Place place = {.batch = batches.index,
                 .head = head,
                 .position = addi(body, columnNumbers(body, BLOCK), blocks.index)};
  MlirValue exists = cmpi(body, INT_LT, place.position, end);
  MlirValue block = loadTile(body, terms, indicesOf(body, dims, place), VALUES(exists));
  sum = endFor(&batches, endFor(&blocks, VALUES(addf(body, blocks.carried.items[0], block))))
            .items[0];
  storeTile(b, rowSum(b, sum), gradientOf(problem, CLAUSE_SINKS), VALUES(head), NO_VALUES);
}

void emitBackwardKernels(Builder *host, const Problem *problem, const Tiling *tilings,
                         const SoftmaxRule *rule) {
  RowStatistics workspace = {allocateLikeLse(host, problem),
                             .truncationBias = rule->truncationBias};
  workspace.minusDelta = allocateLikeLse(host, problem);
  // Only these can add a number so large that the dot products are lost beside it.
  if (isPresent(problem->bias) || problem->score.ptr)
    workspace.log2Factor = allocateLikeLse(host, problem);
  if (problem->backward.givesSinks)
    workspace.ofSink = allocateLikeLse(host, problem);
  emitQueryGradientKernel(host, problem, &tilings[QUERY_GRADIENT_KERNEL], rule->guards, &workspace);
  emitKeyGradientKernel(host, problem, &tilings[KEY_GRADIENT_KERNEL], &workspace);
  if (problem->backward.givesBias)
    emitBiasGradientKernel(host, problem, &tilings[BIAS_GRADIENT_KERNEL], &workspace);
  if (problem->backward.givesSinks)
    emitSinkGradientKernel(host, problem, workspace.ofSink);
  if (problem->backward.tableCount > 0)
    emitTableGradientKernels(host, problem, &tilings[TABLE_GRADIENT_KERNEL], &workspace);
  Values buffers = joinValues(host, VALUES(workspace.minusLse, workspace.minusDelta),
                              VALUES(workspace.log2Factor, workspace.ofSink));
  for (int i = 0; i < buffers.count; i++)
    deallocate(host, buffers.items[i]);
}

// The NVVM dialect's wgmma cannot take its left operand from registers, so this is inline PTX. One
// statement holds a whole product: nothing can then come between its fence and its commit.
#include "Transforms/Distribute/Nvidia/Wgmma.h"

#include "Layout/MatrixLayout.h"
#include "mlir-c/Dialect/LLVM.h"

enum { OPERAND_WORDS = 4, SUMS_PER_TILE = 4, ATOM_ROWS = 8 };

typedef struct Assembly {
  Builder *b;
  const char *text, *constraints;
  Values inputs;
  int outputCount; ///< The sums, if any.
} Assembly;

/// Returns the operand's number.
static int addInput(Assembly *a, const char *constraint, MlirValue value) {
  a->constraints = arenaFormat(a->b->arena, "%s%s,", a->constraints, constraint);
  a->inputs = joinValues(a->b, a->inputs, VALUES(value));
  return a->outputCount + a->inputs.count - 1;
}

/// The instruction's registers go through both rows, then on to the next eight columns.
static MlirValue *vectorOfSum(const LdsProduct *product, int sum) {
  return &product->accumulators[sum / 2 % 2 * product->vectorsPerRow + sum / SUMS_PER_TILE];
}

static Assembly beginAssembly(Builder *b, const LdsProduct *product, bool readsSums) {
  Assembly a = {b, "", "", NO_VALUES, product->vectorsPerRow * SUMS_PER_TILE};
  for (int i = 0; i < a.outputCount; i++)
    a.constraints = arenaFormat(b->arena, "%s=f,", a.constraints);
  for (int i = 0; readsSums && i < a.outputCount; i++)
    addInput(&a, arenaFormat(b->arena, "%d", i),
             extractElement(b, *vectorOfSum(product, i), i % 2));
  return a;
}

static void endAssembly(const Assembly *a, const LdsProduct *product) {
  Builder *b = a->b;
  MlirType *fields = ARENA_NEW(b->arena, MlirType, a->outputCount);
  for (int i = 0; i < a->outputCount; i++)
    fields[i] = f32Type(b);
  const char *constraints = arenaFormat(b->arena, "%s~{memory}", a->constraints);
  MlirValue sums =
      buildWith(b, "llvm.inline_asm",
                mlirLLVMStructTypeLiteralGet(b->context, a->outputCount, fields, false), a->inputs,
                ATTRIBUTES({"asm_string", stringAttribute(b, a->text)},
                           {"constraints", stringAttribute(b, constraints)},
                           {"has_side_effects", unitAttribute(b)}));
  for (int i = 0; i < a->outputCount; i += 2) {
    MlirValue pair[2];
    for (int j = 0; j < 2; j++)
      pair[j] = buildWith(b, "llvm.extractvalue", f32Type(b), VALUES(sums),
                          ATTRIBUTES({"position", I64_ARRAY(b, i + j)}));
    *vectorOfSum(product, i) = fromElements(b, pair, 2);
  }
}

/// A matrix descriptor holds, in units of 16 bytes, an address and the strides between panels and
/// between atoms of eight rows, and then the swizzle.
enum { UNIT_BITS = 4, ADDRESS_MASK = 0x3fff, SWIZZLE_128_BYTES = 1, SWIZZLE_64_BYTES = 2 };

typedef struct Descriptor {
  const char *name;
  const LdsOperand *operand;
  int input; ///< Its first step's address.
} Descriptor;

static Descriptor addDescriptor(Assembly *a, const char *name, const LdsOperand *operand) {
  Builder *b = a->b;
  MlirValue address = build(b, "llvm.ptrtoint", intType(b, 32), VALUES(operand->base));
  address = andBy(b, shiftRight(b, address, UNIT_BITS), ADDRESS_MASK);
  return (Descriptor){name, operand, addInput(a, "r", address)};
}

/// Within the statement, since LLVM would keep each step's in a register for the whole loop.
static const char *describeStep(Assembly *a, Descriptor descriptor, int step) {
  const LdsOperand *operand = descriptor.operand;
  int panelStride = operand->panelRows * operand->rowBytes >> UNIT_BITS;
  int atomStride = ATOM_ROWS * operand->rowBytes >> UNIT_BITS;
  uint32_t swizzle = operand->rowBytes == 128 ? SWIZZLE_128_BYTES : SWIZZLE_64_BYTES;
  a->text =
      arenaFormat(a->b->arena, "%sadd.s32 low, $%d, %d;\n\tmov.b64 %s, {low, %#x};\n\t", a->text,
                  descriptor.input, (operand->offsets[step] >> UNIT_BITS) + (panelStride << 16),
                  descriptor.name, swizzle << 30 | (uint32_t)atomStride);
  return descriptor.name;
}

static const char *operandList(Arena *arena, int first, int count) {
  const char *list = arenaFormat(arena, "$%d", first);
  for (int i = 1; i < count; i++)
    list = arenaFormat(arena, "%s, $%d", list, first + i);
  return list;
}

static const char *addLhs(Assembly *a, const LdsProduct *product, int step) {
  Builder *b = a->b;
  int first = a->outputCount + a->inputs.count;
  for (int word = 0; word < OPERAND_WORDS; word++)
    addInput(a, "r", extractElement(b, asWords(b, product->lhs[2 * step + word % 2]), word / 2));
  return arenaFormat(b->arena, "{%s}", operandList(b->arena, first, OPERAND_WORDS));
}

/// The numbers at the end say whether to add to the sums, give both operands their sign, and say
/// whether to transpose those that are in LDS.
static void addStep(Assembly *a, const LdsProduct *product, int step, const char *rows,
                    const char *columns) {
  Builder *b = a->b;
  const MatrixOp *op = product->op;
  static const char *const types[] = {
      [OPERAND_F16] = "f16", [OPERAND_BF16] = "bf16", [OPERAND_FP8] = "e4m3"};
  const char *type = types[op->operand];
  const char *transposes =
      arenaFormat(b->arena, "%s, %d", product->lhs ? "" : ", 0", product->rhs.rowsAreDepth);
  a->text = arenaFormat(
      b->arena, "%swgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s {%s}, %s, %s, %d, 1, 1%s;\n\t",
      a->text, product->vectorsPerRow * op->shape->columns, op->depth, type, type,
      operandList(b->arena, 0, a->outputCount), rows, columns, step > 0 || !product->startsAtZero,
      needsRowsAlongDepth(op) ? "" : transposes);
}

void startWgmma(Builder *b, const LdsProduct *product) {
  Assembly a = beginAssembly(b, product, !product->startsAtZero);
  a.text = "{\n\t.reg .b32 low;\n\t.reg .b64 lhs, rhs;\n\twgmma.fence.sync.aligned;\n\t";
  Descriptor lhs = product->lhs ? (Descriptor){0} : addDescriptor(&a, "lhs", &product->lhsInLds);
  Descriptor rhs = addDescriptor(&a, "rhs", &product->rhs);
  for (int step = 0; step < product->steps; step++) {
    const char *rows = product->lhs ? addLhs(&a, product, step) : describeStep(&a, lhs, step);
    addStep(&a, product, step, rows, describeStep(&a, rhs, step));
  }
  a.text = arenaFormat(b->arena, "%swgmma.commit_group.sync.aligned;\n\t}", a.text);
  endAssembly(&a, product);
}

/// The sums pass through the statement, so that nothing reads them before it.
void awaitWgmma(Builder *b, const LdsProduct *product) {
  Assembly a = beginAssembly(b, product, true);
  a.text = "wgmma.wait_group.sync.aligned 0;";
  endAssembly(&a, product);
}

void publishToWgmma(Builder *b) {
  callIntrinsic(b, "llvm.nvvm.fence.proxy.async.shared_cta", (MlirType){NULL}, NO_VALUES);
}

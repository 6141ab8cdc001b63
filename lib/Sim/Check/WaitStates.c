// The dependences that hardware does not interlock, and the wait states that software must leave
// for each. The numbers are those that LLVM's GCNHazardRecognizer enforces, and two that it learnt
// after version 22 (*), in its pull requests 218363 and 197267. P is an MFMA's passes.
//
// after                          before                                      wait states
// On CDNA:
//   an MFMA                      a use of its result, but to accumulate      P to P + 4
//                                another opcode accumulating in place *      P or P + 1
//                                a VALU write of its accumulator             P - 1
//   a VALU write of a VGPR       an MFMA, DPP or lane swap that reads it     2
//   a dot product                another kind of use of its result           3
//   a VALU write of an SGPR      a lane number, v_div_fmas; vector memory    4; 5
//   a VALU write of exec         an MFMA; DPP                                4; 5
//   a write of m0                a load straight to LDS                      1
//   a store of over 8 bytes      a VALU write of its data                    1 or 2
//     with an SGPR offset *                                                  0 or 1
// Also on gfx942 and gfx950:
//   a transcendental             a VALU read                                 1
//   a write to part of a VGPR    a VALU read                                 1
//   a VALU write of a VGPR       a lane read                                 1
//   a VALU write of exec         a lane read                                 4
//   a VALU write of an SGPR      a VALU read                                 2
// On gfx908, in place of the rows on MFMAs and dots:
//   an MFMA                      a read of its result; a write; a factor     P + 2; P - 1; 4
//   a write of an AGPR           its use; as an accumulator                  3; 1
//   a read of one into a VGPR    a memory instruction on that VGPR           2
// On RDNA, in VALU instructions:
//   a WMMA                       a WMMA that multiplies its result           1
//   a transcendental             a VALU read, with no s_waitcnt_depctr       6 (gfx1100 to gfx1103)
#include "Sim/Wave.h"

#include <string.h>

/// No rule asks for more.
enum { LONGEST_HAZARD = 20 };

static bool isValu(const Instruction *instruction) {
  return instruction->kind == CLASS_VALU || instruction->kind == CLASS_TRANSCENDENTAL;
}

static bool isMatrix(const Instruction *instruction) { return instruction->kind == CLASS_MATRIX; }

static bool isMemory(const Instruction *instruction) {
  return instruction->kind == CLASS_VMEM || instruction->kind == CLASS_LDS;
}

static bool isFactor(const Operation *matrix, int number) {
  return operandHolds(&matrix->matrix.a, number) || operandHolds(&matrix->matrix.b, number) ||
         operandHolds(&matrix->matrix.scales[0], number) ||
         operandHolds(&matrix->matrix.scales[1], number);
}

static bool forwards(const Isa *isa) { return isa->hazards & HAZARDS_FORWARDING; }

/// From CDNA3 on, f32 MFMAs run in another pipeline than the rest, with other latencies.
static bool isF32Pipeline(const Isa *isa, const Operation *matrix) {
  return forwards(isa) && matrix->instruction->matrix.a == MATRIX_F32;
}

static int matrixResultWait(const Isa *isa, const Operation *matrix) {
  return matrix->matrix.passes + (isF32Pipeline(isa, matrix) ? 2 : 3 + isa->extraMatrixWait);
}

static int matrixOverwriteWait(const Isa *isa, const Operation *matrix) {
  return isa->hazards & HAZARDS_AGPR_FILE ? matrix->matrix.passes - 1
                                          : matrixResultWait(isa, matrix);
}

static int accumulatorWait(const Isa *isa, const Operation *writer, const Operation *reader) {
  const Operand *result = &writer->matrix.result, *c = &reader->matrix.c;
  bool isSameRegisters = result->first == c->first && result->count == c->count;
  // An accumulator is forwarded only along a chain of one opcode.
  if (isSameRegisters &&
      memcmp(&writer->instruction->matrix, &reader->instruction->matrix, sizeof(MatrixShape)) == 0)
    return 0;
  if (isF32Pipeline(isa, writer))
    return isF32Pipeline(isa, reader) ? writer->matrix.passes : 0;
  return writer->matrix.passes + forwards(isa) + (isSameRegisters ? 0 : isa->extraMatrixWait);
}

static bool isSameDotAccumulating(const Operation *writer, const Operation *reader, int number) {
  return (reader->hazards & HAZARD_DOT) && reader->vector.row == writer->vector.row &&
         operandHolds(&reader->vector.sources[2], number);
}

/// On CDNA1 only MFMAs and the moves between the two files touch AGPRs.
static int agprFileReadWait(const Operation *writer, const Operation *reader, int number) {
  const Instruction *first = writer->instruction, *second = reader->instruction;
  bool isAccumulated = isMatrix(second) && !isFactor(reader, number);
  if (isMatrix(first) && isAccumulated)
    return writer->matrix.result.first == reader->matrix.c.first &&
                   writer->matrix.result.count == reader->matrix.c.count
               ? 0
               : 2;
  if (isMatrix(first))
    return isMatrix(second) ? 4 : writer->matrix.passes + 2;
  if (number >= REGISTER_AGPR)
    return isAccumulated ? 1 : 3;
  if (!isValu(first))
    return 0;
  bool writesAgpr = second->writeCount && second->writes[0].first >= REGISTER_AGPR;
  return writesAgpr || (second->traits & TRAIT_DPP) || (writer->agprs && isMemory(second)) ? 2 : 0;
}

static int vectorReadWait(const Isa *isa, const Operation *writer, const Operation *reader,
                          int number) {
  const Instruction *first = writer->instruction, *second = reader->instruction;
  if (isa->hazards & HAZARDS_AGPR_FILE)
    return agprFileReadWait(writer, reader, number);
  if (isMatrix(first))
    return isMatrix(second) && !isFactor(reader, number) ? accumulatorWait(isa, writer, reader)
                                                         : matrixResultWait(isa, writer);
  if (!isValu(first))
    return 0;
  if (writer->hazards & HAZARD_DOT)
    return isMatrix(second) || isSameDotAccumulating(writer, reader, number) ? 0 : 3;
  if (isMatrix(second) || (second->traits & TRAIT_DPP) || (reader->hazards & HAZARD_SWAPS_LANES))
    return 2;
  if (!forwards(isa) || !isValu(second))
    return 0;
  return (first->kind == CLASS_TRANSCENDENTAL && second->kind != CLASS_TRANSCENDENTAL) ||
         (writer->hazards & HAZARD_WRITES_FIELD) || (reader->hazards & HAZARD_READS_LANE);
}

static int scalarReadWait(const Isa *isa, const Operation *writer, const Operation *reader,
                          int number) {
  const Instruction *first = writer->instruction, *second = reader->instruction;
  if (first->kind == CLASS_SALU)
    return number == REGISTER_M0 && (second->traits & TRAIT_TO_LDS);
  if (!isValu(first))
    return 0;
  if (second->kind == CLASS_VMEM)
    return 5;
  if ((reader->hazards & (HAZARD_READS_LANE | HAZARD_WRITES_LANE)) &&
      operandHolds(&reader->lane.sources[1], number))
    return 4;
  if ((reader->hazards & HAZARD_IMPLICIT_VCC) && number / 2 == REGISTER_VCC / 2)
    return 4;
  return forwards(isa) && isValu(second) ? 2 : 0;
}

/// After vector arithmetic writes exec.
static int execWait(const Isa *isa, const Operation *reader) {
  if (reader->instruction->traits & TRAIT_DPP)
    return 5;
  unsigned laneAccess = HAZARD_READS_LANE | HAZARD_WRITES_LANE | HAZARD_SWAPS_LANES;
  return isMatrix(reader->instruction) || (forwards(isa) && (reader->hazards & laneAccess)) ? 4 : 0;
}

/// Before overwriting what `reader` reads late: an accumulator, or the data of a wide store. LLVM
/// also holds loads back, but the ISA guides ask it of vector arithmetic alone.
static int lateReadWait(const Isa *isa, const Operation *reader, const Operation *writer) {
  if (!isValu(writer->instruction))
    return 0;
  if (isMatrix(reader->instruction) && (isa->hazards & HAZARDS_AGPR_FILE))
    return reader->matrix.passes - 3;
  if (isMatrix(reader->instruction))
    return isF32Pipeline(isa, reader) ? 0 : reader->matrix.passes - 1;
  return forwards(isa) + !reader->memory.scalarOffset.count;
}

/// RDNA tracks the halves of a register apart.
static bool readsWrittenHalf(const Operation *writer, const Operation *reader, int number) {
  if (reader->instruction->traits & TRAIT_CROSS_LANE)
    return true;
  unsigned halves = 0;
  for (const VectorOperation *part = &reader->vector; part; part = part->second)
    for (int i = 0; i < 3; i++)
      halves |= operandHalves(&part->sources[i], number, true);
  return halves & operandHalves(&writer->vector.result, number, true);
}

static int rdnaReadWait(const Wave *wave, const RegisterUse *write, const Operation *reader,
                        int number) {
  const Instruction *first = write->operation->instruction, *second = reader->instruction;
  if (isMatrix(first))
    return isMatrix(second) && isFactor(reader, number);
  const Hazards *hazards = &wave->hazards;
  bool isInFlight = first->kind == CLASS_TRANSCENDENTAL && write->time > hazards->drainedAt &&
                    hazards->transcendentals - write->transcendentals < 2;
  bool applies = (wave->isa->hazards & HAZARDS_TRANSCENDENTAL_USE) && isInFlight && isValu(second);
  return applies && readsWrittenHalf(write->operation, reader, number) ? 6 : 0;
}

static int readWait(const Wave *wave, const RegisterUse *write, const Operation *reader,
                    int number) {
  if (!(wave->isa->hazards & HAZARDS_CDNA))
    return number >= REGISTER_VGPR ? rdnaReadWait(wave, write, reader, number) : 0;
  return number >= REGISTER_VGPR ? vectorReadWait(wave->isa, write->operation, reader, number)
                                 : scalarReadWait(wave->isa, write->operation, reader, number);
}

static bool isRecent(const Wave *wave, const RegisterUse *use) {
  return wave->hazards.time - use->time < LONGEST_HAZARD && use->operation;
}

static bool require(Wave *wave, const RegisterUse *use, int needed, int number, const char *verb) {
  int passed = (int)(wave->hazards.time - use->time);
  if (passed >= needed)
    return true;
  const Instruction *earlier = use->operation->instruction;
  return fault(wave, "missing wait state: %s is %s %d %s after '%s' at 0x%x, which needs %d",
               registerName(number).text, verb, passed,
               wave->isa->hazards & HAZARDS_CDNA ? "wait states" : "vector instructions",
               earlier->text, earlier->address, needed);
}

static bool checkReads(Wave *wave, const Operation *operation) {
  for (int i = 0; i < operation->sourceCount; i++) {
    RegisterRange range = operation->instruction->reads[i];
    for (int number = range.first; number < range.first + range.count; number++) {
      const RegisterUse *write = &wave->hazards.lastWrites[number];
      if (isRecent(wave, write) &&
          !require(wave, write, readWait(wave, write, operation, number), number, "read"))
        return false;
    }
  }
  return true;
}

static bool checkExec(Wave *wave, const Operation *operation) {
  const RegisterUse *write = &wave->hazards.lastWrites[REGISTER_EXEC];
  return !isRecent(wave, write) || !isValu(write->operation->instruction) ||
         require(wave, write, execWait(wave->isa, operation), REGISTER_EXEC, "used");
}

static bool checkWrites(Wave *wave, const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  for (int i = 0; i < instruction->writeCount && !isMatrix(instruction); i++) {
    RegisterRange range = instruction->writes[i];
    for (int number = range.first; number < range.first + range.count; number++) {
      const RegisterUse *write = &wave->hazards.lastWrites[number];
      const RegisterUse *read = &wave->hazards.lateReads[number];
      if (isRecent(wave, write) && isMatrix(write->operation->instruction) &&
          !require(wave, write, matrixOverwriteWait(wave->isa, write->operation), number,
                   "written"))
        return false;
      if (isRecent(wave, read) &&
          !require(wave, read, lateReadWait(wave->isa, read->operation, operation), number,
                   "written"))
        return false;
    }
  }
  return true;
}

static void recordUse(RegisterUse *uses, int first, int count, RegisterUse use) {
  for (int number = first; number < first + count; number++)
    uses[number] = use;
}

static void record(Wave *wave, const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  Hazards *hazards = &wave->hazards;
  if (wave->isa->hazards & HAZARDS_CDNA)
    hazards->time += 1 + (instruction->kind == CLASS_NOP ? instruction->immediate & 15 : 0);
  else
    hazards->time += isValu(instruction) || isMatrix(instruction);
  hazards->transcendentals += instruction->kind == CLASS_TRANSCENDENTAL;
  if (isMemory(instruction) || (operation->hazards & HAZARD_DRAINS_VALU))
    hazards->drainedAt = hazards->time;

  RegisterUse use = {operation, hazards->time, hazards->transcendentals};
  for (int i = 0; i < instruction->writeCount; i++)
    recordUse(hazards->lastWrites, instruction->writes[i].first, instruction->writes[i].count, use);
  const Operand *data = &operation->memory.data[0];
  if (isMatrix(instruction))
    recordUse(hazards->lateReads, operation->matrix.c.first, operation->matrix.c.count, use);
  else if (operation->hazards & HAZARD_WIDE_STORE)
    recordUse(hazards->lateReads, data->first, data->count, use);
}

bool checkHazards(Wave *wave, const Operation *operation) {
  if (!checkReads(wave, operation))
    return false;
  if ((wave->isa->hazards & HAZARDS_CDNA) &&
      !(checkExec(wave, operation) && checkWrites(wave, operation)))
    return false;
  record(wave, operation);
  return true;
}

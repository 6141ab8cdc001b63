#include "Configure/Producer.h"

#include "Layout/MatrixLayout.h"
#include "Support/Error.h"

/// Registers change hands in these units, and a wave keeps at least so many.
enum { REGISTER_UNIT = 8, FEWEST_REGISTERS = 24 };

int launchRegisters(const Chip *chip, const Schedule *s) {
  int groups = residentWorkgroupsOf(s) * (waveCount(s) + producerWaves(s)) / GROUP_WAVES;
  return (int)minOf(chip->simdRegisters / groups, chip->waveRegisters) & -REGISTER_UNIT;
}

int consumerRegisters(const Chip *chip, const Schedule *s) {
  int groups = waveCount(s) / GROUP_WAVES;
  int shared = launchRegisters(chip, s) * (groups + 1) - s->producerRegisters;
  return (int)minOf(shared / groups, chip->waveRegisters + 1) & -REGISTER_UNIT;
}

int estimateProducerRegisters(const Candidate *c) {
  // Fitted on an H200: addresses; and more for a block that is being transposed, or widened.
  enum { ADDRESS_REGISTERS = 56, TRANSPOSING_REGISTERS = 16, WIDENING_REGISTERS = 32 };
  int registers =
      ADDRESS_REGISTERS + (needsRowsAlongDepth(c->schedule.op) ? TRANSPOSING_REGISTERS : 0);
  // Such an operand waits in its own type.
  if (c->shape->widensOperands && deepestPrefetch(&c->schedule) > 0)
    registers += WIDENING_REGISTERS + loadedBytes(c) / 2 / (GROUP_WAVES * c->chip->waveSize) / 4;
  return (int)roundUp(registers, REGISTER_UNIT);
}

bool canHaveProducer(const Candidate *c) {
  const Schedule *s = &c->schedule;
  if (!c->shape->hasPlainLoops)
    return fail(c->why, "a producer needs loops that can fetch all right operands ahead");
  if ((waveCount(s) + GROUP_WAVES) * c->chip->waveSize > MAX_THREADS)
    return fail(c->why, "a workgroup has no room for a producer's waves");
  int most = launchRegisters(c->chip, s);
  // ptxas holds each instruction to these, whatever its wave gets later.
  for (int i = 0; i < s->productCount; i++)
    if (resultRegisters(c, i) + FEWEST_REGISTERS + REGISTER_UNIT > most)
      return fail(c->why, "beside a producer a lane starts with %d registers, too few for a result",
                  most);
  return (s->producerRegisters % REGISTER_UNIT == 0 && s->producerRegisters >= FEWEST_REGISTERS &&
          s->producerRegisters <= most) ||
         fail(c->why, "a producer's registers must be a multiple of %d, from %d to %d",
              REGISTER_UNIT, FEWEST_REGISTERS, most);
}

#include "Transforms/Gpu/Swizzle.h"

enum { MAX_PHASE_LANES = 32, BANK_BYTES = 4, RESTARTS = 8 };

static int flipOf(const Swizzle *swizzle, int line) {
  int flip = 0;
  for (int bit = 0; line >> bit; bit++)
    flip ^= (line >> bit & 1) * swizzle->flips[bit];
  return flip;
}

static void joinLines(const Swizzle *swizzle, Coordinate *line, Coordinate *place) {
  int count = 1 << swizzle->joinedBits;
  int length = swizzle->pitch / count;
  place->offset += line->offset % count * length;
  line->offset /= count;
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    int weight = weightOf(line->spread, bit);
    if (weight % count)
      place->spread = withWeight(place->spread, bit, weight * length);
    line->spread = withWeight(line->spread, bit, weight / count);
  }
}

/// The lanes that LDS serves together with lane 0. The other phases are translations of it.
typedef struct Phase {
  int laneCount, slotBytes, slotCount;
  int lines[MAX_PHASE_LANES], places[MAX_PHASE_LANES];
} Phase;

static Phase firstPhase(const Chip *chip, LdsPattern pattern, const Swizzle *swizzle,
                        bool isWrite) {
  Coordinate line = {pattern.line, 0};
  Coordinate place = {pattern.place, 0};
  joinLines(swizzle, &line, &place);
  int bytes = pattern.length * swizzle->elementBytes;
  LdsPhase served = ldsPhase(chip, bytes, isWrite);
  Phase phase = {.laneCount = 1, .slotBytes = (int)maxOf(bytes, BANK_BYTES)};
  phase.slotCount = served.banks * BANK_BYTES / phase.slotBytes;
  int lanes[MAX_PHASE_LANES] = {0};
  for (int i = 0; i < COUNT_OF(served.lanes) && served.lanes[i]; i++, phase.laneCount *= 2)
    for (int j = 0; j < phase.laneCount; j++)
      lanes[phase.laneCount + j] = lanes[j] ^ served.lanes[i];
  for (int i = 0; i < phase.laneCount; i++) {
    phase.lines[i] = spreadAt(line.spread, lanes[i]);
    phase.places[i] = spreadAt(place.spread, lanes[i]);
  }
  return phase;
}

/// Lanes that access the very same slot are served at once.
static int countConflicts(const Phase *phase, const Swizzle *swizzle) {
  int slots[MAX_PHASE_LANES];
  int conflicts = 0;
  for (int i = 0; i < phase->laneCount; i++) {
    int line = phase->lines[i];
    int element = line * swizzle->pitch + (phase->places[i] ^ flipOf(swizzle, line));
    slots[i] = element * swizzle->elementBytes / phase->slotBytes;
    for (int j = 0; j < i; j++)
      conflicts += slots[i] != slots[j] && ((slots[i] ^ slots[j]) & (phase->slotCount - 1)) == 0;
  }
  return conflicts;
}

typedef struct Search {
  Phase read, write;
  int lineBits;       ///< Those that differ within a phase.
  int granule, limit; ///< Flips are multiples of the one, below the other.
} Search;

static int conflictsOf(const Search *search, const Swizzle *swizzle) {
  // Reads are repeated by every wave.
  return 2 * countConflicts(&search->read, swizzle) + countConflicts(&search->write, swizzle);
}

/// Changes one flip at a time while that helps.
static int descend(const Search *search, Swizzle *swizzle) {
  int best = conflictsOf(search, swizzle);
  for (int before = best + 1; best > 0 && best < before;) {
    before = best;
    for (int bit = 0; bit < LINE_BITS && best > 0; bit++) {
      Swizzle trial = *swizzle;
      for (int flip = 0; search->lineBits >> bit & 1 && flip < search->limit;
           flip += search->granule) {
        trial.flips[bit] = flip;
        int conflicts = conflictsOf(search, &trial);
        if (conflicts < best) {
          best = conflicts;
          *swizzle = trial;
        }
      }
    }
  }
  return best;
}

int chooseSwizzle(const Chip *chip, LdsPattern read, LdsPattern write, Swizzle *swizzle) {
  while (isPowerOfTwo(swizzle->pitch) &&
         swizzle->pitch * swizzle->elementBytes < chip->ldsReadBanks * BANK_BYTES) {
    swizzle->pitch *= 2;
    swizzle->joinedBits++;
  }
  Search search = {.read = firstPhase(chip, read, swizzle, false),
                   .write = firstPhase(chip, write, swizzle, true),
                   .granule = (int)maxOf(read.length, write.length)};
  search.limit = (int)powerOfTwoFactor(swizzle->pitch,
                                       chip->ldsReadBanks * BANK_BYTES / swizzle->elementBytes);
  for (int i = 0; i < MAX_PHASE_LANES; i++)
    search.lineBits |= search.read.lines[i] | search.write.lines[i];

  int best = descend(&search, swizzle);
  uint32_t random = 1;
  for (int restart = 0; restart < RESTARTS && best > 0; restart++) {
    Swizzle trial = *swizzle;
    for (int bit = 0; bit < LINE_BITS; bit++) {
      random = random * 1664525U + 1013904223U;
      int flip = (int)(random >> 16) & (search.limit - 1) & -search.granule;
      trial.flips[bit] = (search.lineBits >> bit & 1) * flip;
    }
    int conflicts = descend(&search, &trial);
    if (conflicts < best) {
      best = conflicts;
      *swizzle = trial;
    }
  }
  return best;
}

static MlirValue threadPlace(Lowering *lowering, const Swizzle *swizzle, Spread line,
                             Spread place) {
  Builder *b = &lowering->root->b;
  MlirValue flipped = spreadValue(lowering, place);
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    int flip = flipOf(swizzle, weightOf(line, bit));
    if (flip)
      flipped = xori(b, flipped, mulBy(b, andBy(b, shiftRight(b, lowering->thread, bit), 1), flip));
  }
  return flipped;
}

MlirValue swizzledAddress(Frame *frame, MlirValue base, const Swizzle *swizzle, Coordinate line,
                          Coordinate place) {
  Lowering *lowering = frame->lowering;
  if (swizzle->panelLines) {
    line.offset += place.offset / swizzle->pitch * swizzle->panelLines;
    place.offset %= swizzle->pitch;
  }
  joinLines(swizzle, &line, &place);
  int varyingBits = coordinateBitsOf(place.spread);
  for (int bit = 0; bit < THREAD_BITS; bit++)
    varyingBits |= flipOf(swizzle, weightOf(line.spread, bit));
  int fixed = place.offset ^ flipOf(swizzle, line.offset);

  Frame *root = lowering->root;
  Point key = {{line.spread, swizzle->pitch}, {place.spread, fixed & varyingBits}};
  MlirValue name = {swizzle};
  MlirValue bytes = recall(root, name, key, 1);
  if (!isPresent(bytes)) {
    Builder *b = &root->b;
    MlirValue inLine = threadPlace(lowering, swizzle, line.spread, place.spread);
    inLine = xorBy(b, inLine, fixed & varyingBits);
    MlirValue element =
        addi(b, inLine, mulBy(b, spreadValue(lowering, line.spread), swizzle->pitch));
    bytes = remember(root, name, key, 1, mulBy(b, element, swizzle->elementBytes));
  }
  int constant = (line.offset * swizzle->pitch + (fixed & ~varyingBits)) * swizzle->elementBytes;
  MlirValue address = advance(&frame->b, base, bytes);
  return advance(&frame->b, address, constI32(&frame->b, constant));
}

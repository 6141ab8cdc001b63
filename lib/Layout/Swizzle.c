#include "Layout/Swizzle.h"

#include "Support/Numbers.h"

enum { MAX_GROUP_LANES = 32, BANK_BYTES = 4, MAX_PATTERNS = MAX_PRODUCTS + 1 };
/// The search can stop in a local minimum. This bounds its time where no swizzle is free of
/// conflicts.
enum { RESTARTS = 8 };

Swizzle plainSwizzle(int rows, int columns, int elementBytes, bool isTransposed) {
  return (Swizzle){rows, columns, elementBytes, isTransposed, .joinedRows = 1};
}

static int rowLength(const Swizzle *swizzle) {
  return swizzle->panelColumns ? swizzle->panelColumns : storedColumnsOf(swizzle);
}

int pitchOf(const Swizzle *swizzle) {
  return rowLength(swizzle) * swizzle->joinedRows + swizzle->padding;
}

int64_t paddingBytes(const Swizzle *swizzle) {
  return (int64_t)storedRowsOf(swizzle) * swizzle->padding * swizzle->elementBytes;
}

int xorMaskOf(const Swizzle *swizzle, int row) {
  int mask = 0;
  for (int bit = 0; bit < SWIZZLED_ROW_BITS && row >> bit; bit++)
    mask ^= (row >> bit & 1) * swizzle->xorMasks[bit];
  return mask;
}

int rowInPanel(const Swizzle *swizzle, int row) {
  if (swizzle->separatesRowPairs)
    return (row & ~15) | (row & 1) << 3 | (row & 14) >> 1;
  int run = swizzle->dealtRows ? swizzle->dealtRows : 2;
  int lane = row / run % 4, pair = row % run / 2;
  return (row & -4 * run) | pair << 3 | lane << 1 | (row & 1);
}

Point rearrange(const Swizzle *swizzle, Point point) {
  if (swizzle->isTransposed)
    point = transposePoint(point);
  Coordinate *row = &point.row, *column = &point.column;
  int joined = swizzle->joinedRows, length = rowLength(swizzle);
  row->offset = rowInPanel(swizzle, row->offset);
  if (swizzle->panelColumns) {
    row->offset += column->offset / length * storedRowsOf(swizzle);
    column->offset %= length;
  }
  column->offset += row->offset % joined * length;
  row->offset /= joined;
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    int weight = rowInPanel(swizzle, weightOf(row->basis, bit));
    if (weight % joined)
      column->basis = withWeight(column->basis, bit, weight * length);
    row->basis = withWeight(row->basis, bit, weight / joined);
  }
  return point;
}

int contiguousInLds(const Swizzle *swizzle) {
  int breaks = rowLength(swizzle);
  for (int bit = 0; bit < SWIZZLED_ROW_BITS; bit++)
    breaks |= swizzle->xorMasks[bit];
  return (int)powerOfTwoFactor(breaks, WIDEST_ACCESS_BYTES / swizzle->elementBytes);
}

/// The lanes that LDS serves together with lane 0. The other groups are translations of it.
typedef struct Access {
  int laneCount, slotBytes, slotCount;
  int rows[MAX_GROUP_LANES], columns[MAX_GROUP_LANES];
  int penalty; ///< For each conflict.
} Access;

static Access firstAccess(const Chip *chip, LdsPattern pattern, const Swizzle *swizzle) {
  Point start = rearrange(swizzle, pattern.start);
  int bytes = pattern.length * swizzle->elementBytes;
  LaneGroup served = ldsLaneGroup(chip, bytes, pattern.isWrite);
  Access access = {.laneCount = 1, .slotBytes = (int)maxOf(bytes, BANK_BYTES)};
  access.slotCount = served.banks * BANK_BYTES / access.slotBytes;
  // A tile is written once, but every wave reads it.
  access.penalty = pattern.isWrite ? 1 : 2;
  int lanes[MAX_GROUP_LANES] = {0};
  for (int i = 0; i < COUNT_OF(served.lanes) && served.lanes[i]; i++, access.laneCount *= 2)
    for (int j = 0; j < access.laneCount; j++)
      lanes[access.laneCount + j] = lanes[j] ^ served.lanes[i];
  for (int i = 0; i < access.laneCount; i++) {
    access.rows[i] = applyBasis(start.row.basis, lanes[i]);
    access.columns[i] = applyBasis(start.column.basis, lanes[i]);
  }
  return access;
}

/// Lanes that access the very same slot are served at once.
static int countConflicts(const Access *access, const Swizzle *swizzle) {
  int slots[MAX_GROUP_LANES];
  int conflicts = 0;
  for (int i = 0; i < access->laneCount; i++) {
    int row = access->rows[i];
    int element = row * pitchOf(swizzle) + (access->columns[i] ^ xorMaskOf(swizzle, row));
    slots[i] = element * swizzle->elementBytes / access->slotBytes;
    for (int j = 0; j < i; j++)
      conflicts += slots[i] != slots[j] && ((slots[i] ^ slots[j]) & (access->slotCount - 1)) == 0;
  }
  return conflicts;
}

typedef struct Search {
  Access accesses[MAX_PATTERNS];
  int phaseCount;
  int rowBits;        ///< Those that differ within an access.
  int granule, limit; ///< Flips are multiples of the one, below the other.
} Search;

static int conflictsOf(const Search *search, const Swizzle *swizzle) {
  int conflicts = 0;
  for (const Access *access = search->accesses; access < search->accesses + search->phaseCount;
       access++)
    conflicts += access->penalty * countConflicts(access, swizzle);
  return conflicts;
}

/// Changes one mask at a time while that helps.
static int descend(const Search *search, Swizzle *swizzle) {
  int best = conflictsOf(search, swizzle);
  for (int before = best + 1; best > 0 && best < before;) {
    before = best;
    for (int bit = 0; bit < SWIZZLED_ROW_BITS && best > 0; bit++) {
      Swizzle trial = *swizzle;
      for (int mask = 0; search->rowBits >> bit & 1 && mask < search->limit;
           mask += search->granule) {
        trial.xorMasks[bit] = mask;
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

bool choosePadding(const Chip *chip, const LdsPattern *patterns, int count, Swizzle *swizzle) {
  Swizzle padded = *swizzle;
  for (int bytes = WIDEST_ACCESS_BYTES; bytes <= MOST_PADDING_BYTES; bytes += WIDEST_ACCESS_BYTES) {
    padded.padding = bytes / swizzle->elementBytes;
    int conflicts = 0;
    for (int i = 0; i < count; i++) {
      Access access = firstAccess(chip, patterns[i], &padded);
      conflicts += countConflicts(&access, &padded);
    }
    if (conflicts == 0) {
      *swizzle = padded;
      return true;
    }
  }
  return false;
}

int chooseSwizzle(const Chip *chip, const LdsPattern *patterns, int count, Swizzle *swizzle) {
  int bankElements = chip->ldsReadBanks * BANK_BYTES / swizzle->elementBytes;
  int rows = storedRowsOf(swizzle);
  while (isPowerOfTwo(pitchOf(swizzle)) && pitchOf(swizzle) < bankElements &&
         rows % (2 * swizzle->joinedRows) == 0)
    swizzle->joinedRows *= 2;
  Search search = {.phaseCount = count};
  search.limit = (int)powerOfTwoFactor(pitchOf(swizzle), bankElements);
  for (int i = 0; i < count; i++) {
    search.accesses[i] = firstAccess(chip, patterns[i], swizzle);
    search.granule = (int)maxOf(search.granule, patterns[i].length);
    for (int lane = 0; lane < MAX_GROUP_LANES; lane++)
      search.rowBits |= search.accesses[i].rows[lane];
  }

  int best = descend(&search, swizzle);
  uint32_t random = 1;
  for (int restart = 0; restart < RESTARTS && best > 0; restart++) {
    Swizzle trial = *swizzle;
    for (int bit = 0; bit < SWIZZLED_ROW_BITS; bit++) {
      // A fixed linear congruential sequence, so that every compilation finds the same swizzle.
      random = random * 1664525U + 1013904223U;
      int mask = (int)(random >> 16) & (search.limit - 1) & -search.granule;
      trial.xorMasks[bit] = (search.rowBits >> bit & 1) * mask;
    }
    int conflicts = descend(&search, &trial);
    if (conflicts < best) {
      best = conflicts;
      *swizzle = trial;
    }
  }
  return best;
}

Swizzle panelSwizzle(int rows, int columns, int elementBytes, bool isTransposed) {
  enum { SWIZZLED_BYTES = 128 };
  Swizzle swizzle = plainSwizzle(rows, columns, elementBytes, isTransposed);
  swizzle.panelColumns = panelWidth(storedColumnsOf(&swizzle), elementBytes);
  // The bits of the address from 128 bytes up flip those of the 16-byte chunk's number.
  int bit = log2Ceil(SWIZZLED_BYTES / (swizzle.panelColumns * elementBytes));
  for (int mask = WIDEST_ACCESS_BYTES / elementBytes; mask < swizzle.panelColumns; mask *= 2)
    swizzle.xorMasks[bit++] = mask;
  return swizzle;
}

#include "Tensor/Random.h"

#include <string.h>

/// SplitMix64.
uint64_t randomBits(Random *random) {
  uint64_t bits = random->state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

Random seedRandom(uint64_t seed, uint64_t stream) {
  Random random = {seed};
  random.state = randomBits(&random) ^ stream;
  return (Random){randomBits(&random)};
}

int64_t randomBetween(Random *random, int64_t low, int64_t high) {
  return low + (int64_t)(randomBits(random) % (uint64_t)(high - low + 1));
}

bool randomChance(Random *random, int percent) { return randomBetween(random, 0, 99) < percent; }

double randomUniform(Random *random, double low, double high) {
  return low + (high - low) * ((double)(randomBits(random) >> 11) * 0x1p-53);
}

/// The sum of four uniform numbers: close enough, and no libm whose last bit could differ.
double randomNormal(Random *random) {
  uint64_t bits = randomBits(random);
  uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
  return ((double)sum - 2 * 0xffff) * (1.7320508075688772 / 0x10000);
}

enum { POOL_SIZE = 1 << 12 };

/// A narrow type has few values, so a large tensor may as well draw from a pool of converted ones,
/// which is ten times as fast. Fills whole groups of 8 bytes, and returns how many elements that
/// is.
static int64_t fillFromPool(const Tensor *tensor, Random *random, double deviation) {
  int size = elementBytes(tensor->element);
  uint16_t pool[POOL_SIZE];
  for (int n = 0; n < POOL_SIZE * 2 / size; n += 2) {
    double value = deviation * randomNormal(random);
    storeElement(tensor->element, (char *)pool + (ptrdiff_t)n * size, value);
    storeElement(tensor->element, (char *)pool + (ptrdiff_t)(n + 1) * size,
                 size == 2 ? -value : deviation * randomNormal(random));
  }
  int64_t groups = spannedBytes(tensor) / 8;
  for (int64_t n = 0; n < groups; ++n) {
    uint64_t bits = randomBits(random);
    uint16_t group[4];
    for (int part = 0; part < 4; ++part)
      group[part] = pool[(bits >> 16 * part) % POOL_SIZE];
    memcpy((char *)tensor->data + 8 * n, group, 8);
  }
  return groups * 8 / size;
}

void fillNormal(const Tensor *tensor, Random *random, double deviation) {
  int64_t size = elementBytes(tensor->element), count = elementCount(tensor);
  if (size <= 2 && count >= 1 << 22 && isDenseTensor(tensor)) {
    for (int64_t n = fillFromPool(tensor, random, deviation); n < count; ++n)
      storeElement(tensor->element, (char *)tensor->data + n * size,
                   deviation * randomNormal(random));
    return;
  }
  int outer = tensor->rank ? tensor->rank - 1 : 0;
  int64_t length = tensor->rank ? tensor->shape[outer] : 1;
  int64_t step = tensor->strides[outer] * elementBytes(tensor->element);
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = elementCount(tensor) > 0; more; more = nextIndex(outer, tensor->shape, index)) {
    char *row = elementAt(tensor, index);
    for (int64_t n = 0; n < length; ++n)
      storeElement(tensor->element, row + n * step, deviation * randomNormal(random));
  }
}

// Seeded random numbers that are the same on every machine.
#ifndef ATTN_TENSOR_RANDOM_H
#define ATTN_TENSOR_RANDOM_H

#include "Tensor/Tensor.h"

typedef struct Random {
  uint64_t state;
} Random;

/// Streams of one seed are independent of each other.
Random seedRandom(uint64_t seed, uint64_t stream);

uint64_t randomBits(Random *random);
int64_t randomBetween(Random *random, int64_t low, int64_t high); ///< Both included.
bool randomChance(Random *random, int percent);
double randomUniform(Random *random, double low, double high);
/// Bell-shaped, with mean 0 and deviation 1, and never past 3.5.
double randomNormal(Random *random);

void fillNormal(const Tensor *tensor, Random *random, double deviation);

#endif

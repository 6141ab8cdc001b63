// The group of waves that only loads, and the registers that it leaves to the others.
#ifndef ATTN_CONFIGURE_PRODUCER_H
#define ATTN_CONFIGURE_PRODUCER_H

#include "Configure/Estimate.h"

/// What each lane has when a workgroup starts, and a consumer's once the producer has given its
/// own.
int launchRegisters(const Chip *chip, const Schedule *s);
int consumerRegisters(const Chip *chip, const Schedule *s);
/// What a producer needs for the schedule's prefetches.
int estimateProducerRegisters(const Candidate *c);
/// Whether the kernel and the schedule's occupancy allow its producer.
bool canHaveProducer(const Candidate *c);

#endif

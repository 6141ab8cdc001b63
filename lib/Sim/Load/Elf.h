// Reads the container of a code object. Nothing in the file is trusted.
#ifndef ATTN_SIM_LOAD_ELF_H
#define ATTN_SIM_LOAD_ELF_H

#include "attn/Error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Span {
  const uint8_t *data;
  size_t size;
} Span;

/// Its views point into the file.
typedef struct Elf {
  uint32_t flags;
  uint8_t *image; ///< The loaded and relocated segments. The caller frees it, even on failure.
  size_t imageBytes;
  uint64_t codeAddress, codeBytes;
  Span metadata; ///< MessagePack.
  Span symbols, symbolNames;
} Elf;

bool readElf(Span file, Elf *elf, AttnError *error);

/// Finds a defined dynamic symbol.
bool findElfSymbol(const Elf *elf, const char *name, uint64_t *address);

#endif

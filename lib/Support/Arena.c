#include "Support/Arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// Clearing a large first chunk would take as long as a small call on the CPU.
enum { FIRST_CHUNK_BYTES = 2 * 1024, CHUNK_BYTES = 64 * 1024 };

typedef struct ArenaChunk {
  struct ArenaChunk *previous;
  size_t used, capacity;
  alignas(max_align_t) unsigned char bytes[];
} ArenaChunk;

void *arenaAllocate(Arena *arena, size_t bytes) {
  bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  ArenaChunk *chunk = arena->chunk;
  if (!chunk || chunk->capacity - chunk->used < bytes) {
    size_t least = chunk ? CHUNK_BYTES : FIRST_CHUNK_BYTES;
    size_t capacity = bytes > least ? bytes : least;
    chunk = calloc(1, sizeof(ArenaChunk) + capacity);
    if (!chunk)
      abort();
    chunk->previous = arena->chunk;
    chunk->capacity = capacity;
    arena->chunk = chunk;
  }
  void *memory = chunk->bytes + chunk->used;
  chunk->used += bytes;
  return memory;
}

char *arenaFormat(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = arenaAllocate(arena, bytes);
  va_start(arguments, format);
  (void)vsnprintf(text, bytes, format, arguments);
  va_end(arguments);
  return text;
}

void arenaFree(Arena *arena) {
  while (arena->chunk) {
    ArenaChunk *previous = arena->chunk->previous;
    free(arena->chunk);
    arena->chunk = previous;
  }
}

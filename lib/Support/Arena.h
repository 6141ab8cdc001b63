// Scratch memory that is freed in one place.
#ifndef ATTN_SUPPORT_ARENA_H
#define ATTN_SUPPORT_ARENA_H

#include <stddef.h>

/// Zero-initialise to get an empty arena.
typedef struct Arena {
  struct ArenaChunk *chunk;
} Arena;

/// Returns zeroed memory. Like LLVM's allocators it aborts when memory runs out, so anything whose
/// size the user's data decides belongs in a checked `malloc` instead.
void *arenaAllocate(Arena *arena, size_t bytes);
char *arenaFormat(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
void arenaFree(Arena *arena);

#define ARENA_NEW(arena, Type, count)                                                              \
  ((Type *)arenaAllocate((arena), sizeof(Type) * (size_t)(count)))

#endif

// Text or binary data that the library hands to its caller.
#ifndef ATTN_BYTES_H
#define ATTN_BYTES_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// All zero is empty. Otherwise `data[size]` is 0, so text is also a C string.
typedef struct AttnBytes {
  char *data;
  size_t size;
  size_t capacity;
} AttnBytes;

/// Leaves `bytes` empty.
void attnBytesFree(AttnBytes *bytes);

#ifdef __cplusplus
}
#endif

#endif

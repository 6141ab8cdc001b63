#ifndef ATTN_SUPPORT_FILES_H
#define ATTN_SUPPORT_FILES_H

#include "attn/Error.h"

#include <stdbool.h>
#include <stddef.h>

/// Writes the whole file, or leaves `path` as it was. Symbolic links are followed, and what is not
/// a regular file, such as a pipe, is written in place.
bool writeFile(const char *path, const void *data, size_t size, AttnError *error);

#endif

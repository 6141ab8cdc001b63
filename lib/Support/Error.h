#ifndef ATTN_SUPPORT_ERROR_H
#define ATTN_SUPPORT_ERROR_H

#include "attn/Error.h"

#include <stdbool.h>

/// Writes the message, unless `error` is null, and returns false: `return fail(error, ...)`.
/// The arguments may include `error->message`, to add context to an earlier failure.
bool fail(AttnError *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#ifdef __clang_analyzer__
// The analyser does not look inside variadic functions.
#define fail(...) (fail(__VA_ARGS__), false)
#endif

#endif

#include "Support/Error.h"

#include <stdarg.h>
#include <stdio.h>

bool(fail)(AttnError *error, const char *format, ...) {
  if (!error)
    return false;
  AttnError written;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(written.message, sizeof written.message, format, arguments);
  va_end(arguments);
  *error = written;
  return false;
}

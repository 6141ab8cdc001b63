#include "Support/Diagnostics.h"

#include "Glue/Glue.h"
#include "mlir-c/Diagnostics.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 2048 };

#define FORMAT_MESSAGE(message, format)                                                            \
  do {                                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    (void)vsnprintf(message, sizeof(message), format, arguments);                                  \
    va_end(arguments);                                                                             \
  } while (0)

bool errorAt(MlirLocation location, const char *format, ...) {
  char message[MESSAGE_BYTES];
  FORMAT_MESSAGE(message, format);
  mlirEmitError(location, message);
  return false;
}

bool opError(MlirOperation op, const char *format, ...) {
  char message[MESSAGE_BYTES];
  FORMAT_MESSAGE(message, format);
  MlirStringRef name = mlirIdentifierStr(mlirOperationGetName(op));
  return errorAt(mlirOperationGetLocation(op), "'%.*s' op %s", (int)name.length, name.data,
                 message);
}

void opWarning(MlirOperation op, const char *format, ...) {
  char message[MESSAGE_BYTES];
  FORMAT_MESSAGE(message, format);
  attnEmitWarning(mlirOperationGetLocation(op), message);
}

void opRemark(MlirOperation op, const char *format, ...) {
  char message[MESSAGE_BYTES];
  FORMAT_MESSAGE(message, format);
  attnEmitRemark(mlirOperationGetLocation(op), message);
}

// Errors are values: a function that can fail returns false or null and fills an AttnError.
#ifndef ATTN_ERROR_H
#define ATTN_ERROR_H

typedef struct AttnError {
  char message[2048];
} AttnError;

#endif

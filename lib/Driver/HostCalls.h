// The IR by which compiled host code and this library pass tensors to each other.
//
// It does not depend on how bufferization converts a function's signature. The code `put`s tensors
// on a list, `call`s a piece with that list, and `get`s the piece's results. An entry point `get`s
// its own arguments, and ends by calling HOST_RETURN with its results. HostCode.c is the other
// side.
#ifndef ATTN_DRIVER_HOSTCALLS_H
#define ATTN_DRIVER_HOSTCALLS_H

#include "Driver/Interface.h"

enum { HOST_RETURN = -1 };

/// A function is declared for each type of call, and named by one of these and a number.
#define HOST_PUT "attn.put."
#define HOST_GET "attn.get."
#define HOST_CALL "attn.call."
#define HOST_NEXT "attn.next."
/// This one has one type.
#define HOST_SHARE "attn.share"

void loadHostCallDialects(MlirContext context);

Values buildHostCall(Builder *b, int piece, Values arguments, Types results);

MlirOperation buildCall(Builder *b, const char *callee, Values arguments, Types results);
/// Declares the function too. `prefix` is one of the names above.
MlirOperation callLibrary(Builder *b, const char *prefix, Values arguments, Types results);

/// Adds to the function's module an entry point that takes and returns nothing, and calls it.
void buildEntryPoint(Arena *arena, MlirOperation function, const char *name);

#endif

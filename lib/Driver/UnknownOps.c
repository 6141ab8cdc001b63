#include "Driver/UnknownOps.h"

#include "Driver/Interface.h"
#include "Ir/Map.h"

static bool isUnknown(MlirOperation op) {
  return !mlirContextIsRegisteredOperation(mlirOperationGetContext(op), stringRef(nameOf(op)));
}

MlirOperation findUnknownOp(Arena *arena, MlirOperation root) {
  Ops ops = collectOps(arena, root, isUnknown);
  return ops.count ? ops.items[0] : NO_OP;
}

static bool namesFunction(MlirOperation op) {
  return isOp(op, "func.call") || isOp(op, "func.constant");
}

void eraseUncalledFunctions(Arena *arena, MlirOperation module, MlirOperation entry) {
  Ops functions = collectOps(arena, module, isDefinedFunction);
  Ops called = {ARENA_NEW(arena, MlirOperation, functions.count), 1};
  Map isCalled = {.arena = arena};
  called.items[0] = entry;
  mapInsert(&isCalled, (Key){.pointer = entry.ptr}, entry.ptr);
  MlirSymbolTable table = mlirSymbolTableCreate(module);
  for (int f = 0; f < called.count; f++) {
    Ops calls = collectOps(arena, called.items[f], namesFunction);
    for (int i = 0; i < calls.count; i++) {
      MlirOperation call = calls.items[i];
      MlirAttribute name = attributeOf(call, isOp(call, "func.call") ? "callee" : "value");
      MlirOperation callee = mlirSymbolTableLookup(table, mlirFlatSymbolRefAttrGetValue(name));
      if (!isDefinedFunction(callee) || mapFind(&isCalled, (Key){.pointer = callee.ptr}))
        continue;
      mapInsert(&isCalled, (Key){.pointer = callee.ptr}, callee.ptr);
      called.items[called.count++] = callee;
    }
  }
  mlirSymbolTableDestroy(table);
  for (int f = 0; f < functions.count; f++)
    if (!mapFind(&isCalled, (Key){.pointer = functions.items[f].ptr}))
      mlirOperationDestroy(functions.items[f]);
}

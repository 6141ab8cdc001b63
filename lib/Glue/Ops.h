// The ops' C++ classes, for the glue alone.
#ifndef ATTN_GLUE_OPS_H
#define ATTN_GLUE_OPS_H

#include "Glue/Glue.h"
#include "Glue/TraitIds.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/Dialect/SCF/IR/DeviceMappingInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "attn/AttnDialect.h.inc"
#include "attn/AttnEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "attn/AttnAttributes.h.inc"
#define GET_OP_CLASSES
#include "attn/AttnOps.h.inc"

namespace attn {

void attachInterfaces(mlir::MLIRContext &context);
mlir::LogicalResult reifyInC(mlir::Operation *op, mlir::OpBuilder &builder,
                             mlir::ReifiedRankedShapedTypeDims &shapes);

} // namespace attn

#endif

// Defines the dialect, which the C API cannot do. Its rules are in lib/Dialect.
#include "Glue/Ops.h"
#include "Glue/Properties.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;
using Operands = SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

LogicalResult verifyInC(Operation *op) { return success(verifyAttnOp(wrap(op))); }

void addEffects(Operation *op, size_t outputCount, Effects &effects) {
  for (OpOperand &operand : op->getOpOperands().drop_back(outputCount))
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  for (OpOperand &operand : op->getOpOperands().take_back(outputCount))
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
}

Speculation::Speculatability speculatabilityOf(Operation *op) {
  return isSpeculatableAttnOp(wrap(op)) ? Speculation::Speculatable : Speculation::NotSpeculatable;
}

using Regions = SmallVectorImpl<std::unique_ptr<Region>>;

/// `score {...}` and `visible {...}`, in either order.
ParseResult parseRegions(OpAsmParser &parser, Region &score, Regions &visible) {
  for (;;) {
    bool isScore = score.empty() && succeeded(parser.parseOptionalKeyword("score"));
    if (!isScore && (!visible.empty() || failed(parser.parseOptionalKeyword("visible"))))
      return success();
    Region &region = isScore ? score : *visible.emplace_back(std::make_unique<Region>());
    SMLoc start = parser.getCurrentLocation();
    if (parser.parseRegion(region))
      return failure();
    if (region.empty())
      return parser.emitError(start, "the ")
             << (isScore ? "score" : "visible") << " region is empty";
  }
}

void printRegions(OpAsmPrinter &printer, Operation *op, Region &, MutableArrayRef<Region>) {
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    printer << (region.getRegionNumber() ? " visible " : " score ");
    printer.printRegion(region);
  }
}

ParseResult parseRegionsBeforeTypes(OpAsmParser &parser, Region &score, Regions &visible) {
  return parseRegions(parser, score, visible);
}
void printRegionsBeforeTypes(OpAsmPrinter &, Operation *, Region &, MutableArrayRef<Region>) {}

ParseResult parseOutsAfterTypes(OpAsmParser &parser, Operands &outs, SmallVectorImpl<Type> &types) {
  if (!outs.empty() || failed(parser.parseOptionalKeyword("outs")))
    return success();
  return failure(parser.parseLParen() || parser.parseOperandList(outs) ||
                 parser.parseColonTypeList(types) || parser.parseRParen());
}
void printOutsAfterTypes(OpAsmPrinter &, Operation *, OperandRange, TypeRange) {}

/// `[%index, ...] where(%mask, ...)`
ParseResult parsePlaces(OpAsmParser &parser, Operands &places) {
  if (parser.parseOperandList(places, OpAsmParser::Delimiter::Square))
    return failure();
  if (failed(parser.parseOptionalKeyword("where")))
    return success();
  return parser.parseOperandList(places, OpAsmParser::Delimiter::Paren);
}

template <typename TileOp> void printPlaces(OpAsmPrinter &printer, TileOp op, OperandRange places) {
  size_t rank = op.getMemref().getType().getRank();
  printer << '[' << places.take_front(rank) << ']';
  if (places.size() > rank)
    printer << " where(" << places.drop_front(rank) << ')';
}

/// `name = value, flag, ...`
ParseResult parseFields(AsmParser &parser, DictionaryAttr &dictionary) {
  NamedAttrList fields;
  auto parseField = [&]() -> ParseResult {
    StringRef name;
    Attribute value = parser.getBuilder().getUnitAttr();
    if (failed(parser.parseOptionalKeyword(&name)))
      return success();
    if (succeeded(parser.parseOptionalEqual()) && parser.parseAttribute(value))
      return failure();
    if (fields.set(name, value))
      return parser.emitError(parser.getCurrentLocation(), "repeats the field ") << name;
    return success();
  };
  if (parser.parseCommaSeparatedList(parseField))
    return failure();
  dictionary = fields.getDictionary(parser.getContext());
  return success();
}

void printFields(AsmPrinter &printer, DictionaryAttr fields) {
  llvm::interleaveComma(fields, printer, [&](NamedAttribute field) {
    printer << field.getName().getValue();
    if (isa<UnitAttr>(field.getValue()))
      return;
    printer << " = ";
    printer.printAttributeWithoutType(field.getValue());
  });
}

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final { return true; }
};

struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &alias) const final {
    if (!isa<attn::ConfigAttr, attn::ThreadLayoutAttr, attn::SwizzleAttr>(attribute))
      return AliasResult::NoAlias;
    alias << attribute.getAbstractAttribute().getName().split('.').second;
    return AliasResult::FinalAlias;
  }
};

} // namespace

#include "attn/AttnDialect.cpp.inc"
#include "attn/AttnEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "attn/AttnAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "attn/AttnOps.cpp.inc"

void attn::AttnDialect::initialize() {
  addOperations<AttentionOp, PartialAttentionOp, AttentionBackwardOp, BlockMapOp, CombineOp,
                SoftmaxOp, AppendKvOp, YieldOp, LoadTileOp, StoreTileOp, AnyOp, AllocLdsOp,
                LdsStoreOp, MmaOp, MmaWaitOp, PrefetchOp, MaterializeOp, AllReduceOp,
                ConvertLayoutOp, BarrierOp, SetPriorityOp, SectionOp>();
  addAttributes<GridAttr, ConfigAttr, ThreadLayoutAttr, SwizzleAttr>();
  addInterfaces<Inliner, Aliases, Versioning>();
  loadDependentDialects(wrap(getContext()));
  attachInterfaces(*getContext());
}

void insertAttnDialect(MlirDialectRegistry registry) {
  unwrap(registry)->insert<attn::AttnDialect>();
}

MlirAttribute wrapRecord(RecordKind kind, MlirAttribute dictionary) {
  auto fields = cast<DictionaryAttr>(unwrap(dictionary));
  if (kind == RECORD_CONFIG)
    return wrap(attn::ConfigAttr::get(fields.getContext(), fields));
  return kind == RECORD_LAYOUT ? wrap(attn::ThreadLayoutAttr::get(fields.getContext(), fields))
                               : wrap(attn::SwizzleAttr::get(fields.getContext(), fields));
}

MlirAttribute unwrapRecord(RecordKind kind, MlirAttribute record) {
  auto fieldsOf = [](auto typed) { return wrap(typed ? typed.getFields() : DictionaryAttr()); };
  if (kind == RECORD_CONFIG)
    return fieldsOf(dyn_cast_if_present<attn::ConfigAttr>(unwrap(record)));
  return kind == RECORD_LAYOUT
             ? fieldsOf(dyn_cast_if_present<attn::ThreadLayoutAttr>(unwrap(record)))
             : fieldsOf(dyn_cast_if_present<attn::SwizzleAttr>(unwrap(record)));
}

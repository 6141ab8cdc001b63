// Forwards MLIR's interfaces and its canonicaliser to lib/Dialect.
#include "Glue/Ops.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace {

/// C inserts ops by itself. This tells the builder's listener of them afterwards.
class Insertion {
public:
  explicit Insertion(OpBuilder &builder)
      : builder(builder), block(builder.getInsertionBlock()), end(builder.getInsertionPoint()),
        previous(end == block->begin() ? nullptr : &*std::prev(end)) {}
  Insertion(const Insertion &) = delete;
  ~Insertion() {
    if (OpBuilder::Listener *listener = builder.getListener())
      for (Operation &op : ops())
        op.walk<WalkOrder::PreOrder>(
            [&](Operation *each) { listener->notifyOperationInserted(each, {}); });
  }

  InsertionPoint point() const {
    return {wrap(block), wrap(end == block->end() ? nullptr : &*end)};
  }
  iterator_range<Block::iterator> ops() const {
    return {previous ? std::next(previous->getIterator()) : block->begin(), end};
  }

private:
  OpBuilder &builder;
  Block *block;
  Block::iterator end;
  Operation *previous;
};

MixedIndex wrapIndex(OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return {wrap(value), ShapedType::kDynamic};
  return {{nullptr}, *getConstantIntValue(index)};
}

OpFoldResult unwrapIndex(Builder &builder, MixedIndex index) {
  return index.value.ptr ? OpFoldResult(unwrap(index.value)) : builder.getIndexAttr(index.constant);
}

Box wrapBox(ArrayRef<OpFoldResult> offsets, ArrayRef<OpFoldResult> sizes) {
  Box box = {int(offsets.size()), {}, {}};
  llvm::transform(offsets, box.offsets, wrapIndex);
  llvm::transform(sizes, box.sizes, wrapIndex);
  return box;
}

SmallVector<Value> unwrapValues(ArrayRef<MlirValue> values) {
  return llvm::map_to_vector(values, [](MlirValue value) { return unwrap(value); });
}

struct Canonicalization : RewritePattern {
  Canonicalization(MLIRContext *context, StringRef root) : RewritePattern(root, 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    SmallVector<MlirValue> results(op->getNumResults());
    if (Insertion insertion(rewriter); !canonicalizeOp(wrap(op), results.data()))
      return failure();
    SmallVector<Value> values = unwrapValues(results);
    if (!llvm::is_contained(values, Value())) {
      rewriter.replaceOp(op, values);
      return success();
    }
    for (auto [result, value] : llvm::zip(op->getResults(), values))
      if (value)
        rewriter.replaceAllUsesWith(result, value);
    rewriter.eraseOp(op);
    return success();
  }
};

struct Tiling : TilingInterface::ExternalModel<Tiling, attn::AttentionOp> {
  using Indices = ArrayRef<OpFoldResult>;

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *) const {
    return SmallVector<utils::IteratorType>(TILED_LOOPS, utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &builder) const {
    Box box = buildIterationDomain(wrap(op), Insertion(builder).point());
    SmallVector<Range> ranges;
    for (int d = 0; d < box.rank; d++)
      ranges.push_back({unwrapIndex(builder, box.offsets[d]), unwrapIndex(builder, box.sizes[d]),
                        builder.getIndexAttr(1)});
    return ranges;
  }

  FailureOr<TilingResult> getTiledImplementation(Operation *op, OpBuilder &builder, Indices offsets,
                                                 Indices sizes) const {
    Insertion insertion(builder);
    Box tile = wrapBox(offsets, sizes);
    SmallVector<MlirValue> values(op->getNumResults());
    MlirOperation tiled = buildTile(wrap(op), insertion.point(), &tile, values.data());
    return describe(insertion, tiled, values);
  }

  LogicalResult getResultTilePosition(Operation *op, OpBuilder &builder, unsigned result,
                                      Indices offsets, Indices sizes,
                                      SmallVector<OpFoldResult> &resultOffsets,
                                      SmallVector<OpFoldResult> &resultSizes) const {
    Box tile = wrapBox(offsets, sizes), place = placeOfTile(wrap(op), int(result), &tile);
    resultOffsets.clear();
    resultSizes.clear();
    for (int d = 0; d < place.rank; d++) {
      resultOffsets.push_back(unwrapIndex(builder, place.offsets[d]));
      resultSizes.push_back(unwrapIndex(builder, place.sizes[d]));
    }
    return success();
  }

  FailureOr<TilingResult> generateResultTileValue(Operation *op, OpBuilder &builder,
                                                  unsigned result, Indices offsets,
                                                  Indices sizes) const {
    Insertion insertion(builder);
    Box part = wrapBox(offsets, sizes);
    MlirValue value = {nullptr};
    MlirOperation tiled =
        buildPartOfResult(wrap(op), insertion.point(), int(result), &part, &value);
    return describe(insertion, tiled, value);
  }

private:
  /// Producers are fused through the slices that come before the tiled op.
  static FailureOr<TilingResult> describe(const Insertion &insertion, MlirOperation tiled,
                                          ArrayRef<MlirValue> values) {
    if (!tiled.ptr)
      return failure();
    TilingResult result = {{unwrap(tiled)}, unwrapValues(values), {}};
    for (Operation &op : insertion.ops())
      if (isa<OffsetSizeAndStrideOpInterface>(op) && op.isBeforeInBlock(unwrap(tiled)))
        result.generatedSlices.push_back(&op);
    return result;
  }
};

/// A destination is only written, and the other operands are only read. A result that has no
/// destination is a new buffer.
template <typename Op>
struct Bufferization : BufferizableOpInterface::ExternalModel<Bufferization<Op>, Op> {
  static int resultOf(OpOperand &operand) {
    return resultOfDestination(wrap(operand.getOwner()), int(operand.getOperandNumber()));
  }

  bool bufferizesToAllocation(Operation *op, Value) const { return cast<Op>(op).getOuts().empty(); }
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand, const AnalysisState &) const {
    return resultOf(operand) < 0;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &operand, const AnalysisState &) const {
    return resultOf(operand) >= 0;
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (resultOf(operand) < 0)
      return {};
    return {{op->getResult(resultOf(operand)), BufferRelation::Equivalent}};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value result,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    if (OperandRange outs = cast<Op>(op).getOuts(); !outs.empty())
      return bufferization::getBufferType(outs[cast<OpResult>(result).getResultNumber()], options,
                                          state, stack);
    auto tensor = cast<TensorType>(result.getType());
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(tensor));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    SmallVector<MlirValue> buffers, results(op->getNumResults());
    for (Value operand : op->getOperands()) {
      FailureOr<Value> buffer = operand;
      if (isa<TensorType>(operand.getType()))
        buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      buffers.push_back(wrap(*buffer));
    }
    buildOnBuffers(wrap(op), buffers.data(), options.bufferAlignment, results.data());
    replaceOpWithBufferizedValues(rewriter, op, unwrapValues(results));
    return success();
  }
};

template <typename... Ops> void attachBufferization(MLIRContext &context) {
  (Ops::template attachInterface<Bufferization<Ops>>(context), ...);
}

} // namespace

void attn::attachInterfaces(MLIRContext &context) {
  attachBufferization<AttentionOp, PartialAttentionOp, AttentionBackwardOp, BlockMapOp, CombineOp,
                      SoftmaxOp>(context);
  AttentionOp::attachInterface<Tiling>(context);
}

LogicalResult attn::reifyInC(Operation *op, OpBuilder &builder,
                             ReifiedRankedShapedTypeDims &shapes) {
  Insertion insertion(builder);
  shapes.assign(op->getNumResults(), {});
  for (int result = 0; result < int(shapes.size()); result++)
    for (int d = 0; d < cast<ShapedType>(op->getResult(result).getType()).getRank(); d++)
      shapes[result].push_back(
          unwrapIndex(builder, reifyResultSize(wrap(op), insertion.point(), result, d)));
  return success();
}

void attn::AttnDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  for (const char *const *name = canonicalizedOps; *name; name++)
    patterns.add<Canonicalization>(getContext(), *name);
}

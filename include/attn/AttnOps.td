// The attn dialect. docs/op.md gives the meaning; lib/Dialect holds the rules, in C.
#ifndef ATTN_OPS_TD
#define ATTN_OPS_TD

include "mlir/Dialect/SCF/IR/DeviceMappingInterface.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let summary = "Attention, and the tile accesses of its blockwise form";
  let cppNamespace = "::attn";
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
}

class Attn_Op<string mnemonic, list<Trait> traits = []> : Op<Attn_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
  code verifier = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyInC(*this); }
  }];
  let extraClassDefinition = verifier;
}

// The numbers are those of TensorLayout in lib/Dialect/Problem.h.
def Attn_Layout : I32EnumAttr<"Layout", "order of the dimensions", [
    I32EnumAttrCase<"bhsd", 0>, I32EnumAttrCase<"bshd", 1>, I32EnumAttrCase<"thd", 2>]> {
  let cppNamespace = "::attn";
}

def Attn_KvLayout : I32EnumAttr<"KvLayout", "order of a cache's elements", [
    I32EnumAttrCase<"vectorized", 1>]> {
  let cppNamespace = "::attn";
}

def Attn_Align : I32EnumAttr<"Align", "corner that the diagonal passes through", [
    I32EnumAttrCase<"top_left", 0>, I32EnumAttrCase<"bottom_right", 1>]> {
  let cppNamespace = "::attn";
}

def Attn_GridAttr : AttrDef<Attn_Dialect, "Grid", [DeviceMappingAttrInterface]> {
  let mnemonic = "grid";
  let summary = "Maps a kernel's loop to the device, so that canonicalisation keeps it";
  let extraClassDeclaration = [{
    int64_t getMappingId() const { return 0; }
    bool isLinearMapping() const { return true; }
    int64_t getRelativeIndex() const { return 0; }
  }];
}

// Named fields, whose rules are in C. docs/gpu-passes.md lists them.
class Attn_Record<string name, string word> : AttrDef<Attn_Dialect, name> {
  let mnemonic = word;
  let parameters = (ins "::mlir::DictionaryAttr":$fields);
  let assemblyFormat = "`<` custom<Fields>($fields) `>`";
}

def Attn_ConfigAttr : Attn_Record<"Config", "config"> {
  let summary = "Every choice that is made for a kernel: its tile, waves, instruction and depths";
}

def Attn_ThreadLayoutAttr : Attn_Record<"ThreadLayout", "layout"> {
  let summary = "Which thread holds which element of a tile";
}

def Attn_SwizzleAttr : Attn_Record<"Swizzle", "swizzle"> {
  let summary = "Where each element of a tile lies in an LDS buffer";
}

def Attn_Array : AnyTypeOf<[AnyRankedTensor, AnyMemRef], "ranked tensor or memref",
                           "::mlir::ShapedType">;

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

// On tensors these ops are pure, and any `outs` say where bufferization is to put the results. On
// memrefs they write their `outs` and read the rest.
class Attn_ArrayOp<string mnemonic, list<Trait> traits = []>
    : Attn_Op<mnemonic, traits # [AttrSizedOperandSegments,
                                  DeclareOpInterfaceMethods<ConditionallySpeculatable>,
                                  DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
                                  DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                                            ["reifyResultShapes"]>]> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let extraClassDefinition = verifier # [{
    void $cppClass::getEffects(Effects &effects) { addEffects(*this, getOuts().size(), effects); }
    ::mlir::Speculation::Speculatability $cppClass::getSpeculatability() {
      return speculatabilityOf(*this);
    }
    ::llvm::LogicalResult $cppClass::reifyResultShapes(::mlir::OpBuilder &builder,
                                                       ::mlir::ReifiedRankedShapedTypeDims &shapes) {
      return reifyInC(*this, builder, shapes);
    }
  }];
}

class OperandClause<string name> {
  string format = "`" # name # "` `(` $" # name # " `:` type($" # name # ") `)`";
}
class AttributeClause<string name> {
  string format = "`" # name # "` `(` $" # name # " `)`";
}

class Attn_AttentionBase<string mnemonic, dag moreArguments, list<string> moreClauses,
                         dag ownOperands = (ins), bit hasV = true>
    : Attn_ArrayOp<mnemonic, [RecursiveMemoryEffects]> {
  // The clauses are in the order of ClauseId, in lib/Dialect/Clauses.h. A new one goes last, just
  // before `outs`, where lib/Glue/Properties.h supplies it to what was stored without it.
  let arguments = !con((ins Attn_Array:$q, Attn_Array:$k), !if(hasV, (ins Attn_Array:$v), (ins)),
                       ownOperands, (ins
    Optional<Attn_Array>:$mask, Optional<Attn_Array>:$bias,
    Optional<Attn_Array>:$q_lens, Optional<Attn_Array>:$kv_lens, Optional<Attn_Array>:$kv_starts,
    Optional<Attn_Array>:$cu_seqlens_q, Optional<Attn_Array>:$cu_seqlens_kv,
    Optional<Attn_Array>:$block_table, Optional<Attn_Array>:$sinks,
    Optional<Attn_Array>:$q_scale, Optional<Attn_Array>:$k_scale, Optional<Attn_Array>:$v_scale,
    Optional<Attn_Array>:$seed, Optional<Index>:$origin_b, Optional<Index>:$origin_h,
    Optional<Index>:$origin_i, Optional<Index>:$origin_j, Optional<Attn_Array>:$blocks,
    Variadic<Attn_Array>:$outs,
    OptionalAttr<Attn_Layout>:$layout, OptionalAttr<F32Attr>:$scale, OptionalAttr<F32Attr>:$softcap,
    UnitAttr:$causal, OptionalAttr<Attn_Align>:$align,
    OptionalAttr<I64Attr>:$window_left, OptionalAttr<I64Attr>:$window_right,
    OptionalAttr<I64Attr>:$max_n_ctx_q, OptionalAttr<I64Attr>:$split_kv,
    OptionalAttr<F32Attr>:$dropout,
    OptionalAttr<I64Attr>:$block_rows, OptionalAttr<I64Attr>:$block_keys,
    OptionalAttr<I64Attr>:$v_first, OptionalAttr<I64Attr>:$v_count,
    OptionalAttr<Attn_KvLayout>:$kv_layout), moreArguments);
  // There is at most one `visible`. An op without it has one region, as it had when it was stored.
  let regions = (region MaxSizedRegion<1>:$score, VariadicRegion<SizedRegion<1>>:$visible);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = [{
    /// MLIR calls this overload, which also takes the operand groups of an earlier release.
    static void setInherentAttr(Properties &, ::mlir::StringAttr, ::mlir::Attribute);
  }];
  let verifier = [{
    ::llvm::LogicalResult $cppClass::verifyRegions() { return verifyInC(*this); }
    ::llvm::LogicalResult $cppClass::readProperties(::mlir::DialectBytecodeReader &reader,
                                                    ::mlir::OperationState &state) {
      return readByName<$cppClass>(reader, state);
    }
    void $cppClass::writeProperties(::mlir::DialectBytecodeWriter &writer) {
      writer.writeAttribute((*this)->getPropertiesAsAttribute());
    }
    void $cppClass::setInherentAttr(Properties &to, ::mlir::StringAttr name,
                                    ::mlir::Attribute value) {
      setInherentAttr(to, name.getValue(), withAllGroups(value, to.operandSegmentSizes.size()));
    }
  }];

  list<string> clauses = [AttributeClause<"layout">.format]
    # !foreach(name, ["mask", "bias", "q_lens", "kv_lens", "kv_starts", "cu_seqlens_q",
                      "cu_seqlens_kv", "block_table", "sinks", "q_scale", "k_scale", "v_scale",
                      "seed", "blocks"], OperandClause<name>.format)
    # ["`origin` `(` $origin_b `,` $origin_h `,` $origin_i `,` $origin_j `)`",
       "`block_size` `(` $block_rows `,` $block_keys `)`",
       "`v_slice` `(` $v_first `,` $v_count `)`", "`causal` $causal"]
    # !foreach(name, ["align", "window_left", "window_right", "scale", "softcap", "max_n_ctx_q",
                      "split_kv", "dropout", "kv_layout"], AttributeClause<name>.format)
    # moreClauses # [OperandClause<"outs">.format];

  // The regions and `outs` are read on either side of the types.
  let assemblyFormat = "$q `,` $k " # !if(hasV, "`,` $v ", "")
    # "oilist(" # !interleave(clauses, " | ") # [{)
      `` custom<RegionsBeforeTypes>($score, $visible) attr-dict `:` type($q) `,` type($k) }]
    # !if(hasV, "`,` type($v)", "") # [{
      `` custom<OutsAfterTypes>(ref($outs), ref(type($outs)))
      (`->` type($results)^)? `` custom<Regions>(ref($score), ref($visible))
    }];
}

def Attn_AttentionOp : Attn_AttentionBase<"attention", (ins), []> {
  let summary = "softmax(scale * q k^T) v, and optionally the log-sum-exp of each row";
  let description = [{
    ```mlir
    %out, %lse = attn.attention %q, %k, %v
        kv_lens(%lens : tensor<8xi32>) causal align(bottom_right)
        : tensor<8x32x1x128xf16>, tensor<8x8x4096x128xf16>, tensor<8x8x4096x128xf16>
        -> tensor<8x32x1x128xf16>, tensor<8x32x1xf32>
    ```

    A row with no visible key gives 0 and a log-sum-exp of -inf.
  }];
}

def Attn_PartialAttentionOp
    : Attn_AttentionBase<"partial_attention", (ins UnitAttr:$automatic),
                         ["`automatic` $automatic"]> {
  let summary = "attention over each of `split_kv` parts of the keys, not yet normalised";
  let description = [{
    Gives (outs, maxima, sums) in f32, each with a leading dimension that counts the splits, for
    `attn.combine` to join. `automatic` says that the compiler chose the number of splits.
  }];
}

def Attn_AttentionBackwardOp
    : Attn_AttentionBase<"attention_backward", (ins UnitAttr:$d_bias, UnitAttr:$d_sinks),
                         !foreach(name, ["out", "lse", "d_out", "d_lse", "d_tables"],
                                  OperandClause<name>.format)
                           # ["`d_bias` $d_bias", "`d_sinks` $d_sinks"],
                         (ins Optional<Attn_Array>:$out, Optional<Attn_Array>:$lse,
                              Optional<Attn_Array>:$d_out, Optional<Attn_Array>:$d_lse,
                              Variadic<Attn_Array>:$d_tables)> {
  let summary = "the gradients of an attention";
  let description = [{
    ```mlir
    %dq, %dk, %dv = attn.attention_backward %q, %k, %v causal
        out(%out : !q) lse(%lse : !lse) d_out(%d_out : !q) : !q, !kv, !kv -> !q, !kv, !kv
    ```

    It has the forward's clauses and results. `d_bias`, `d_sinks` and each of `d_tables` ask for
    one more result.
  }];
}

def Attn_BlockMapOp : Attn_AttentionBase<"block_map", (ins), [], (ins), /*hasV=*/false> {
  let summary = "sorts an attention's blocks of scores into hidden (0), mixed (1) and whole (2)";
  let description = [{
    ```mlir
    %map = attn.block_map %q, %k mask(%m : tensor<512x512xi1>) : !q, !k -> tensor<4x4xi8>
    ```

    It takes the clauses that hide scores, and reads only the sizes of q and k.
  }];
}

def Attn_CombineOp : Attn_ArrayOp<"combine"> {
  let summary = "joins partial attentions along their leading dimension";
  let description = [{
    ```mlir
    %out, %lse = attn.combine %outs, %lses
        : tensor<4x2x8x1x64xf16>, tensor<4x2x8x1xf32> -> tensor<2x8x1x64xf16>, tensor<2x8x1xf32>
    ```

    With a third operand it joins the (outs, maxima, sums) of `attn.partial_attention`.
    `has_keys` is a promise: if true every row has a key in split 0, if false no row has any.
  }];
  let arguments = (ins
    Attn_Array:$partials, Attn_Array:$maxima, Optional<Attn_Array>:$sums,
    Optional<Attn_Array>:$sinks, Optional<I1>:$has_keys, Variadic<Attn_Array>:$outs,
    OptionalAttr<Attn_Layout>:$layout);
  let assemblyFormat = [{
    $partials `,` $maxima (`,` $sums^)?
    oilist(`layout` `(` $layout `)` | `sinks` `(` $sinks `:` type($sinks) `)`
           | `has_keys` `(` $has_keys `)` | `outs` `(` $outs `:` type($outs) `)`)
    attr-dict `:` type($partials) `,` type($maxima) (`,` type($sums)^)?
    `` custom<OutsAfterTypes>(ref($outs), ref(type($outs))) (`->` type($results)^)?
  }];
}

def Attn_SoftmaxOp : Attn_ArrayOp<"softmax"> {
  let summary = "softmax(scores) along the last dimension, optionally times `values`";
  let description = [{
    ```mlir
    %probabilities = attn.softmax %scores : tensor<8x?xf16> -> tensor<8x?xf16>
    %out = attn.softmax %scores, %values
        : tensor<8x?xf32>, tensor<?x64xf16> -> tensor<8x64xf16>
    ```

    A row whose scores are all -inf gives 0.
  }];
  let arguments = (ins Attn_Array:$scores, Optional<Attn_Array>:$values,
                       Variadic<Attn_Array>:$outs);
  let assemblyFormat = [{
    $scores (`,` $values^)? (`outs` `(` $outs^ `:` type($outs) `)`)?
    attr-dict `:` type($scores) (`,` type($values)^)?
    `` custom<OutsAfterTypes>(ref($outs), ref(type($outs))) (`->` type($results)^)?
  }];
}

def Attn_AppendKvOp : Attn_ArrayOp<"append_kv"> {
  let summary = "writes new keys and values into a cache";
  let description = [{
    ```mlir
    attn.append_kv %k, %v slots(%slots : memref<?xi64>) layout(thd)
        outs(%k_cache, %v_cache : !cache, !cache) : memref<?x8x128xf16>, memref<?x8x128xf16>
    ```

    A slot is `page * page_size + offset`, and a negative one is skipped. Scales that follow the
    caches in `outs` are computed, one for each token and head.
  }];
  let arguments = (ins
    AnyMemRef:$k, Optional<AnyMemRef>:$v, AnyMemRef:$slots,
    Optional<AnyMemRef>:$k_scale, Optional<AnyMemRef>:$v_scale, Variadic<AnyMemRef>:$outs,
    OptionalAttr<Attn_Layout>:$layout, OptionalAttr<Attn_KvLayout>:$kv_layout);
  let results = (outs);
  let assemblyFormat = [{
    $k (`,` $v^)? `slots` `(` $slots `:` type($slots) `)`
    oilist(`layout` `(` $layout `)` | `kv_layout` `(` $kv_layout `)`
           | `k_scale` `(` $k_scale `:` type($k_scale) `)`
           | `v_scale` `(` $v_scale `:` type($v_scale) `)` | `outs` `(` $outs `:` type($outs) `)`)
    attr-dict `:` type($k) (`,` type($v)^)? `` custom<OutsAfterTypes>(ref($outs), ref(type($outs)))
  }];
}

def Attn_YieldOp : Op<Attn_Dialect, "yield",
    [Pure, Terminator,
     ParentOneOf<["AttentionOp", "PartialAttentionOp", "AttentionBackwardOp", "BlockMapOp"]>]> {
  let summary = "gives the new score, or whether the key is visible";
  let arguments = (ins AnyTypeOf<[F32, I1]>:$score);
  let assemblyFormat = "$score attr-dict `:` type($score)";
}

//===----------------------------------------------------------------------===//
// Blockwise form
//===----------------------------------------------------------------------===//

def Attn_LoadTileOp : Attn_Op<"load_tile"> {
  let summary = "gathers a tile, or a scalar";
  let description = [{
    ```mlir
    %tile = attn.load_tile %k[%batch, %keys, %features] where(%inside)
        : memref<2x100x64xf16>, i32, vector<32x1xi32>, vector<1x64xi32>, vector<32x1xi1>
        -> vector<32x64xf16>
    ```

    There is one i32 index for each dimension of the memref, and then any number of i1 masks. Each
    is a scalar, or a rank-2 vector that broadcasts to the result. Where a mask is false the
    element is 0 and memory is not touched. Elsewhere the indices must be in bounds.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$memref, Variadic<AnyType>:$places);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $memref `` custom<Places>($places) attr-dict `:` type(operands) `->` type($result)
  }];
}

// The numbers are those of Atomic in lib/Dialect/Kernel.h.
def Attn_Atomic : I32EnumAttr<"Atomic", "how a stored integer joins the one in memory", [
    I32EnumAttrCase<"add", 1>, I32EnumAttrCase<"maxu", 2>]> {
  let cppNamespace = "::attn";
}

def Attn_StoreTileOp : Attn_Op<"store_tile"> {
  let summary = "scatters a tile, or a scalar";
  let description = [{
    Indices and masks are as in `attn.load_tile`. Where a mask is false nothing is written.
    With `atomic`, each element joins what memory holds, once, and any number may share a place.
    They are integers, so that the result is the same in any order.
  }];
  let arguments = (ins AnyType:$value, Arg<AnyMemRef, "", [MemWrite]>:$memref,
                       Variadic<AnyType>:$places, OptionalAttr<Attn_Atomic>:$atomic);
  let assemblyFormat = [{
    (`atomic` `(` $atomic^ `)`)? $value `,` $memref `` custom<Places>($places) attr-dict
    `:` type(operands)
  }];
}

def Attn_AnyOp : Attn_Op<"any", [Pure]> {
  let summary = "whether any row of a column is true";
  let description = [{
    It may only guard an `scf.if` that changes nothing for the rows that are false, so a back end
    is free to evaluate it over any group of rows.
  }];
  let arguments = (ins FixedVectorOfRankAndType<[2], [I1]>:$rows);
  let results = (outs I1:$result);
  let assemblyFormat = "$rows attr-dict `:` type($rows)";
}

//===----------------------------------------------------------------------===//
// Scheduled form: what the GPU's passes add to a blockwise kernel
//===----------------------------------------------------------------------===//

// Their order is the schedule, so these ops declare no effects, and no pass of MLIR's moves them.

def Attn_Tile : FixedVectorOfRank<[2]>;
def Attn_Buffer : StaticShapeMemRefOf<[AnyType]>;

def Attn_AllocLdsOp : Attn_Op<"alloc_lds"> {
  let summary = "a buffer in LDS";
  let description = [{
    `attn-allocate-lds` gives it its `offset`, in bytes. Without a `swizzle` it is scratch memory.
  }];
  let arguments = (ins OptionalAttr<Attn_SwizzleAttr>:$swizzle, OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_Buffer:$buffer);
  let assemblyFormat = "(`offset` $offset^)? attr-dict `:` type($buffer)";
}

def Attn_LdsStoreOp : Attn_Op<"lds_store"> {
  let summary = "writes a tile to LDS, each thread its part of `layout`";
  let description = [{
    With `async` the tile is a load, which is copied without passing through registers.
  }];
  let arguments = (ins Attn_Tile:$tile, Attn_Buffer:$buffer, Attn_ThreadLayoutAttr:$layout,
                       UnitAttr:$async);
  let assemblyFormat = "(`async` $async^)? $tile `,` $buffer attr-dict `:` type(operands)";
}

def Attn_MmaOp : Attn_Op<"mma", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "starts a matrix product whose right operand is in LDS";
  let description = [{
    `rhs` holds the right operand's columns from `offset` on. With `transposed` that operand is
    [columns, depth], and otherwise [depth, columns]. `lhs` is a tile, or for `wgmma` a buffer.
    That can also read a part of a wider `rhs`, which starts at minus `offset`.
    The ops from here to the `attn.mma_wait` run beside the product.
  }];
  let arguments = (ins AnyTypeOf<[Attn_Tile, Attn_Buffer]>:$lhs, Attn_Buffer:$rhs,
                       Attn_Tile:$accumulator, UnitAttr:$transposed, I32Attr:$offset,
                       Attn_ThreadLayoutAttr:$layout, Attn_ThreadLayoutAttr:$lhs_layout);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $accumulator (`transposed` $transposed^)? `offset` $offset attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($accumulator)
  }];
}

def Attn_MmaWaitOp : Attn_Op<"mma_wait", [AllTypesMatch<["product", "result"]>]> {
  let summary = "gives the result of an `attn.mma`";
  let arguments = (ins Attn_Tile:$product);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$product attr-dict `:` type($product)";
}

// A value is otherwise computed where it is first needed.
class Attn_EagerOp<string mnemonic> : Attn_Op<mnemonic> {
  let arguments = (ins AnyType:$tile, Attn_ThreadLayoutAttr:$layout);
  let assemblyFormat = "$tile attr-dict `:` type($tile)";
}

def Attn_PrefetchOp : Attn_EagerOp<"prefetch"> {
  let summary = "issues here the loads that give a tile, and does not wait for them";
}

def Attn_MaterializeOp : Attn_EagerOp<"materialize"> {
  let summary = "computes a tile here";
}

// These write `scratch`, meet at a barrier, and read it. `attn-allocate-lds` supplies it.
class Attn_ExchangeOp<string mnemonic, dag moreArguments>
    : Attn_Op<mnemonic, [AllTypesMatch<["tile", "result"]>]> {
  let arguments = !con((ins AnyFixedVectorOfNonZeroRank:$tile, Optional<Attn_Buffer>:$scratch,
                            Attn_ThreadLayoutAttr:$source_layout, UnitAttr:$wait_copies),
                       moreArguments);
  let results = (outs AnyFixedVectorOfNonZeroRank:$result);
  let assemblyFormat = [{
    $tile (`through` $scratch^ `:` type($scratch))? attr-dict `:` type($tile)
  }];
}

def Attn_AllReduceOp : Attn_ExchangeOp<"all_reduce", (ins UnitAttr:$maximum)> {
  let summary = "joins the partial sums, or maxima, that waves hold of a tile";
}

def Attn_ConvertLayoutOp : Attn_ExchangeOp<"convert_layout", (ins Attn_ThreadLayoutAttr:$layout)> {
  let summary = "gives a tile in another layout";
}

// The numbers are those of Waves in lib/Dialect/Kernel.h.
def Attn_Waves : I32EnumAttr<"Waves", "the waves that meet a barrier", [
    I32EnumAttrCase<"first_half", 1>, I32EnumAttrCase<"second_half", 2>]> {
  let cppNamespace = "::attn";
}

def Attn_BarrierOp : Attn_Op<"barrier"> {
  let summary = "waits for the workgroup, and for its LDS accesses";
  let description = [{
    Barriers count waves, wherever each one is, so one that only half of the `waves` meet puts that
    half a barrier ahead. `wait_copies` first waits for the wave's `async` stores, `global` orders
    accesses to global memory too, and no instruction is moved across a `phase` barrier.
  }];
  let arguments = (ins OptionalAttr<Attn_Waves>:$waves, UnitAttr:$wait_copies, UnitAttr:$global,
                       UnitAttr:$phase);
  let assemblyFormat = "($waves^)? attr-dict";
}

def Attn_SetPriorityOp : Attn_Op<"set_priority"> {
  let summary = "of the waves on a SIMD that could issue, the highest does";
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<3>]>:$priority);
  let assemblyFormat = "$priority attr-dict";
}

// The numbers are those of Section in lib/Dialect/Kernel.h.
def Attn_Section : I32EnumAttr<"Section", "what the ops of a section are for", [
    I32EnumAttrCase<"lhs", 0>, I32EnumAttrCase<"rhs", 1>, I32EnumAttrCase<"matrix", 2>,
    I32EnumAttrCase<"memory", 3>, I32EnumAttrCase<"arithmetic", 4>, I32EnumAttrCase<"end", 5>]> {
  let cppNamespace = "::attn";
}

def Attn_SectionOp : Attn_Op<"section"> {
  let summary = "in per-lane IR, tells `attn-interleave` what the ops up to the next one are for";
  let arguments = (ins Attn_Section:$kind);
  let assemblyFormat = "$kind attr-dict";
}

#endif

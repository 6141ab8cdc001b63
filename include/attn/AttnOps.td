// The attn dialect. docs/op.md gives the meaning; lib/Dialect holds the rules, in C.
#ifndef ATTN_OPS_TD
#define ATTN_OPS_TD

include "mlir/Dialect/SCF/IR/DeviceMappingInterface.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let summary = "Attention, and the tile accesses of its blockwise form";
  let cppNamespace = "::attn";
  let useDefaultAttributePrinterParser = 1;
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

def Attn_Array : AnyTypeOf<[AnyRankedTensor, AnyMemRef], "ranked tensor or memref",
                           "::mlir::ShapedType">;

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

// On tensors these ops are pure. On memrefs they write their `outs` and read the rest.
class Attn_ArrayOp<string mnemonic, list<Trait> traits = []>
    : Attn_Op<mnemonic, traits # [AttrSizedOperandSegments,
                                  DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let extraClassDefinition = verifier # [{
    void $cppClass::getEffects(Effects &effects) { addEffects(*this, getOuts().size(), effects); }
  }];
}

class OperandClause<string name> {
  string format = "`" # name # "` `(` $" # name # " `:` type($" # name # ") `)`";
}
class AttributeClause<string name> {
  string format = "`" # name # "` `(` $" # name # " `)`";
}

class Attn_AttentionBase<string mnemonic, dag moreArguments, list<string> moreClauses>
    : Attn_ArrayOp<mnemonic, [RecursiveMemoryEffects]> {
  // lib/Dialect/Problem.c lists the operands in this order.
  let arguments = !con((ins
    Attn_Array:$q, Attn_Array:$k, Attn_Array:$v,
    Optional<Attn_Array>:$mask, Optional<Attn_Array>:$bias,
    Optional<Attn_Array>:$q_lens, Optional<Attn_Array>:$kv_lens, Optional<Attn_Array>:$kv_starts,
    Optional<Attn_Array>:$cu_seqlens_q, Optional<Attn_Array>:$cu_seqlens_kv,
    Optional<Attn_Array>:$block_table, Optional<Attn_Array>:$sinks,
    Optional<Attn_Array>:$q_scale, Optional<Attn_Array>:$k_scale, Optional<Attn_Array>:$v_scale,
    Variadic<AnyMemRef>:$outs,
    OptionalAttr<Attn_Layout>:$layout, OptionalAttr<F32Attr>:$scale, OptionalAttr<F32Attr>:$softcap,
    UnitAttr:$causal, OptionalAttr<Attn_Align>:$align,
    OptionalAttr<I64Attr>:$window_left, OptionalAttr<I64Attr>:$window_right,
    OptionalAttr<I64Attr>:$max_n_ctx_q, OptionalAttr<I64Attr>:$split_kv), moreArguments);
  let regions = (region MaxSizedRegion<1>:$score);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let verifier = [{
    ::llvm::LogicalResult $cppClass::verifyRegions() { return verifyInC(*this); }
  }];

  list<string> clauses = [AttributeClause<"layout">.format]
    # !foreach(name, ["mask", "bias", "q_lens", "kv_lens", "kv_starts", "cu_seqlens_q",
                      "cu_seqlens_kv", "block_table", "sinks", "q_scale", "k_scale", "v_scale"],
               OperandClause<name>.format)
    # ["`causal` $causal"]
    # !foreach(name, ["align", "window_left", "window_right", "scale", "softcap", "max_n_ctx_q",
                      "split_kv"], AttributeClause<name>.format)
    # moreClauses # [OperandClause<"outs">.format];

  // `score` and `outs` are read on either side of the types.
  let assemblyFormat = "$q `,` $k `,` $v oilist(" # !interleave(clauses, " | ") # [{)
    `` custom<ScoreBeforeTypes>($score) attr-dict `:` type($q) `,` type($k) `,` type($v)
    `` custom<OutsAfterTypes>(ref($outs), ref(type($outs)))
    (`->` type($results)^)? `` custom<Score>(ref($score))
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
    Optional<Attn_Array>:$sinks, Optional<I1>:$has_keys, Variadic<AnyMemRef>:$outs,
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
  let arguments = (ins Attn_Array:$scores, Optional<Attn_Array>:$values, Variadic<AnyMemRef>:$outs);
  let assemblyFormat = [{
    $scores (`,` $values^)? (`outs` `(` $outs^ `:` type($outs) `)`)?
    attr-dict `:` type($scores) (`,` type($values)^)?
    `` custom<OutsAfterTypes>(ref($outs), ref(type($outs))) (`->` type($results)^)?
  }];
}

def Attn_YieldOp : Op<Attn_Dialect, "yield",
    [Pure, Terminator, ParentOneOf<["AttentionOp", "PartialAttentionOp"]>]> {
  let summary = "gives the new score";
  let arguments = (ins F32:$score);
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

def Attn_StoreTileOp : Attn_Op<"store_tile"> {
  let summary = "scatters a tile, or a scalar";
  let description = [{
    Indices and masks are as in `attn.load_tile`. Where a mask is false nothing is written.
  }];
  let arguments = (ins AnyType:$value, Arg<AnyMemRef, "", [MemWrite]>:$memref,
                       Variadic<AnyType>:$places);
  let assemblyFormat = [{
    $value `,` $memref `` custom<Places>($places) attr-dict `:` type(operands)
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

#endif

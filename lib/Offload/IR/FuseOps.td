//===- FuseOps.td - The dialect between the steps ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_IR_FUSEOPS_TD
#define LANEWISE_LIB_OFFLOAD_IR_FUSEOPS_TD

include "lanewise/Dialect/LaneAttributes.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fuse_Dialect : Dialect {
  let name = "lane_fuse";
  let cppNamespace = "::mlir::lane::fuse";
  let summary = "What stands between the steps of offloading";
  let description = [{
    This dialect is internal, and none of it is left after `lane-offload`. It is
    outside the promise about saved IR.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::lane::LaneDialect"];
}

class Fuse_Op<string mnemonic, string what, list<Trait> traits = []>
    : Op<Fuse_Dialect, mnemonic, traits> {
  let summary = what;
}

def Fuse_FusionOp : Fuse_Op<"fusion", "The work of one kernel",
    [AttrSizedOperandSegments, DestinationStyleOpInterface, NoTerminator,
     RecursiveMemoryEffects, SingleBlock]> {
  let description = [{
    Each *part* is a formula of scalar ops, which holds at each place along its
    axes. The parts do not depend on each other. `kind` names the schedule that
    runs them.

    On tensors, each result is its output with what the parts write to it. On
    memrefs there are neither, and each write names its memory.

    `request` is the user's `lane.schedule`. `schedule` is the complete one that
    was chosen for `target`, and `extras` are the values that it needs from the
    host. `lines` has the line of each op of the source, and `reasons` says why
    the fusion is no larger. One that `copies` stands for no op of the source.
  }];
  let arguments = (ins StrAttr:$kind, Variadic<AnyRankedTensor>:$outputs,
                       Variadic<AnyType>:$extras,
                       OptionalAttr<AnyAttr>:$request,
                       OptionalAttr<DictionaryAttr>:$schedule,
                       OptionalAttr<Lane_TargetAttr>:$target, UnitAttr:$tf32,
                       DefaultValuedAttr<DenseI32ArrayAttr, "{}">:$lines,
                       OptionalAttr<StrAttr>:$reasons, UnitAttr:$copies);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$parts);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$kind,
                                 "::mlir::ValueRange":$outputs,
                                 CArg<"unsigned", "1">:$parts)>];
  let assemblyFormat = [{
    $kind (`into` `(` $outputs^ `:` type($outputs) `)`)?
    custom<SameTypes>(ref(type($outputs)), type($results))
    (`schedule` `(` $schedule^ `)`)?
    (`with` `(` $extras^ `:` type($extras) `)`)?
    attr-dict-with-keyword $parts
  }];
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    ::mlir::Block &getPart(unsigned number = 0) {
      return getParts()[number].front();
    }
    ::llvm::SmallVector<WriteOp, 2> findWrites(unsigned output);
    /// Adds a sentence to `reasons`.
    void addReason(const ::llvm::Twine &sentence);
  }];
  let hasRegionVerifier = 1;
}

def Fuse_AxisOp : Fuse_Op<"axis", "The index along one axis of a part",
    [HasParent<"FusionOp">]> {
  let description = [{
    Along an axis that is `reduced`, the places of a row lie.
  }];
  let arguments = (ins Index:$size, UnitAttr:$reduced);
  let results = (outs Index:$index);
  let assemblyFormat = "$size (`reduced` $reduced^)? attr-dict";
}

def Fuse_ReadOp : Fuse_Op<"read", "An element, at an affine map of the axes",
    [AttrSizedOperandSegments, HasParent<"FusionOp">,
     DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
     TypesMatchWith<"the element is one of the source", "source", "element",
                    "::mlir::getElementTypeOrSelf($_self)">]> {
  let description = [{
    The map is linear. Its dimensions are axes, and its symbols any other
    values. Where `mask` is false, nothing is read and the element is any.

    A window slides along each dimension in `windows`. Its subscript has up to
    one axis that is kept and one that is reduced, with positive factors. With
    `fill`, it may lie outside the source, and the element is then the fill.

    With `padded`, the contiguous dimension has that size, and holds zeros past
    the end of its axis. Tiles may load those.
  }];
  let arguments = (ins AnyTypeOf<[AnyRankedTensor, AnyMemRef]>:$source,
                       AffineMapAttr:$map, Variadic<Index>:$indices,
                       Optional<I1>:$mask,
                       DefaultValuedAttr<DenseI32ArrayAttr, "{}">:$windows,
                       OptionalAttr<TypedAttrInterface>:$fill,
                       OptionalAttr<I64Attr>:$padded);
  let results = (outs AnyType:$element);
  let assemblyFormat = [{
    $source `` custom<Place>($map, $indices) (`if` $mask^)? attr-dict
    `:` type($source)
  }];
  let hasVerifier = 1;
}

def Fuse_WriteOp : Fuse_Op<"write", "Stores an element, as `read` loads one",
    [AttrSizedOperandSegments, HasParent<"FusionOp">,
     DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let description = [{
    It writes either to `memory` or to the fusion's output of the number
    `output`. It is `whole` if it sets each element of that once. One that is
    `apart` meets none of the others that lead to the same tensor, as the parts
    of a concatenation do not. With `padded`, the contiguous dimension has that
    size, and tiles may store anything past the end of its axis. Where `mask` is
    false, nothing is stored.
  }];
  let arguments = (ins AnyType:$element, Optional<AnyMemRef>:$memory,
                       OptionalAttr<I32Attr>:$output, AffineMapAttr:$map,
                       Variadic<Index>:$indices, Optional<I1>:$mask,
                       UnitAttr:$whole, UnitAttr:$apart,
                       OptionalAttr<I64Attr>:$padded);
  let assemblyFormat = [{
    $element `to` (`output` $output^)? ($memory^)?
    `` custom<Place>($map, $indices) (`if` $mask^)? (`whole` $whole^)?
    (`apart` $apart^)? attr-dict `:` type($element) (`,` type($memory)^)?
  }];
  let hasVerifier = 1;
}

def Fuse_ReduceOp : Fuse_Op<"reduce", "Combines terms in any order",
    [AllTypesMatch<["term", "init", "total"]>, AttrSizedOperandSegments,
     HasParent<"FusionOp">, Pure]> {
  let description = [{
    Combines `init` and the `term` of each place along the axes `over`. There is
    one total for each place along the axes `at`.
  }];
  let arguments = (ins Lane_AllReduceOperationAttr:$kind, AnyType:$term,
      AnyType:$init, Variadic<Index>:$over, Variadic<Index>:$at,
      DefaultValuedAttr<Arith_FastMathAttr,
                        "::mlir::arith::FastMathFlags::none">:$fastmath);
  let results = (outs AnyType:$total);
  let assemblyFormat = [{
    $kind $term `from` $init `over` ` ` `[` $over `]` `at` ` ` `[` $at `]`
    attr-dict `:` type($total)
  }];
}

def Fuse_FoldOp : Fuse_Op<"fold", "Carries values through steps, in order",
    [AttrSizedOperandSegments, HasParent<"FusionOp">, RecursiveMemoryEffects,
     RecursivelySpeculatable]> {
  let description = [{
    The region takes the values before a step, and yields those after it. In a
    search, such as an argmax, the step with the largest `key` decides.
  }];
  let arguments = (ins Variadic<AnyType>:$inits, Variadic<Index>:$over,
                       Variadic<Index>:$at, Optional<AnySignlessInteger>:$key);
  let results = (outs Variadic<AnyType>:$totals);
  let regions = (region SizedRegion<1>:$step);
  let assemblyFormat = [{
    `from` $inits `over` ` ` `[` $over `]` `at` ` ` `[` $at `]`
    (`key` `(` $key^ `:` type($key) `)`)? `:` type($inits)
    custom<SameTypes>(ref(type($inits)), type($totals))
    attr-dict-with-keyword $step
  }];
  let hasRegionVerifier = 1;
}

def Fuse_RunningOp : Fuse_Op<"running", "The totals so far, along one axis",
    [AttrSizedOperandSegments, HasParent<"FusionOp">, Pure]> {
  let description = [{
    A scan of `terms` along the axis `over`, at each place along the axes `at`.
    The rest is as in `lane.tensor_scan`.
  }];
  let arguments = (ins Variadic<AnyType>:$terms, Variadic<AnyType>:$starts,
                       Index:$over, Variadic<Index>:$at, UnitAttr:$exclusive,
                       UnitAttr:$reverse);
  let results = (outs Variadic<AnyType>:$totals);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $terms (`from` `(` $starts^ `:` type($starts) `)`)? `over` $over
    `at` ` ` `[` $at `]` `:` type($terms)
    custom<SameTypes>(ref(type($terms)), type($totals))
    attr-dict-with-keyword $combiner
  }];
  let hasRegionVerifier = 1;
}

def Fuse_RankOp : Fuse_Op<"rank", "Finds the element of a given rank",
    [AttrSizedOperandSegments, HasParent<"FusionOp">, Pure]> {
  let description = [{
    Sorts `keys` along the axis `over`, at each place along the axes `at`. It
    gives the index along `over` that comes to the position `rank`, which is an
    axis or else 0, and the first key there. With no `comparator`, there is one
    key, an unsigned integer, and the least comes first.
  }];
  let arguments = (ins Variadic<AnyType>:$keys, Index:$over,
                       Variadic<Index>:$at, Optional<Index>:$rank);
  let results = (outs Index:$origin, AnyType:$key);
  let regions = (region MaxSizedRegion<1>:$comparator);
  let assemblyFormat = [{
    $keys `over` $over `at` ` ` `[` $at `]` (`position` $rank^)?
    `:` type($keys) `->` type($key) attr-dict-with-keyword ($comparator^)?
  }];
  let hasRegionVerifier = 1;
}

def Fuse_YieldOp : Fuse_Op<"yield", "Ends a step",
    [ParentOneOf<["FoldOp", "RankOp", "RunningOp"]>, Pure, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Fuse_ExposeOp : Fuse_Op<"expose", "The memory of a tensor", [Pure]> {
  let description = [{
    This stands for `bufferization.to_buffer` until buffers are assigned. That
    op folds as if nothing were written through its result.
  }];
  let arguments = (ins AnyTensor:$tensor, UnitAttr:$read_only);
  let results = (outs AnyRankedOrUnrankedMemRef:$memory);
  let assemblyFormat = [{
    $tensor (`read_only` $read_only^)? attr-dict
    `:` type($tensor) `to` type($memory)
  }];
}

#endif // LANEWISE_LIB_OFFLOAD_IR_FUSEOPS_TD

//===- LaneCollectiveOps.td - Reductions, scans, sorts -----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANECOLLECTIVEOPS_TD
#define LANEWISE_DIALECT_LANECOLLECTIVEOPS_TD

include "lanewise/Dialect/LaneOpBase.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"

def Lane_FastMath : DefaultValuedAttr<Arith_FastMathAttr,
                                      "::mlir::arith::FastMathFlags::none">;

defvar Lane_ScopeArgs = (ins OptionalAttr<Lane_ClusterAttr>:$cluster,
                             UnitAttr:$workgroup, UnitAttr:$partial,
                             Lane_FastMath:$fastmath);
defvar Lane_ScopeFormat = [{
  `cluster` `` custom<Cluster>($cluster) | `workgroup` $workgroup | `partial` $partial
  | `fastmath` `` $fastmath
}];

def Lane_ReduceOp : Lane_CrossLaneOp<"reduce", [InferTypeOpAdaptor]> {
  let summary = "Combines the values of a cluster or workgroup";
  let description = [{
    Every lane of a cluster gets the same bits, run after run. A named kind
    works per element and means what the `arith` op of that name means, NaN and
    -0.0 included, unless `fastmath` waives it.

    Float sums and products associate in an order that depends only on the op,
    the target and which lanes are present. Independent reductions in a block
    are batched; that changes no bit unless they say `reassoc`.

    In place of a kind, a region combines several values. It gets the left
    values, then the right ones. It must be associative and free of side
    effects, but need not commute: lower lanes are on the left.

    `workgroup` spans all threads, whatever their number, through workgroup
    memory.

    ```mlir
    func.func @f(%v: f32, %f: f32, %x: f32) -> (f32, f32) {
      %r = lane.reduce maxnumf %v cluster(size = 16) partial fastmath<nnan> : f32
      %ff, %xx = lane.reduce %f, %x : f32, f32 {
      ^bb0(%fl: f32, %xl: f32, %fr: f32, %xr: f32):
        %p = arith.mulf %fl, %fr : f32
        %q = math.fma %fr, %xl, %xr : f32
        lane.yield %p, %q : f32, f32
      }
      return %r, %xx : f32, f32
    }
    ```
  }];
  let arguments = !con((ins OptionalAttr<Lane_AllReduceOperationAttr>:$kind,
                            Variadic<Lane_Value>:$values), Lane_ScopeArgs);
  let results = (outs Variadic<Lane_Value>:$results);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = !strconcat(
      "`` custom<OptionalKind>($kind) $values oilist(", Lane_ScopeFormat,
      ") attr-dict `:` type($values) ($combiner^)?");
  let hasFolder = 1;
  let hasRegionVerifier = 1;
}

def Lane_ScanOp : Lane_CrossLaneOp<"scan",
    [AttrSizedOperandSegments, InferTypeOpAdaptor]> {
  let summary = "Gives each lane the combination of the lanes up to it";
  let description = [{
    Kinds, regions and scopes are those of `lane.reduce`. With `add` on 1 2 3 4:

    | Words | Result |
    |---|---|
    | none | 1 3 6 10 |
    | `exclusive` | 0 1 3 6 |
    | `reverse` | 10 9 7 4 |
    | `segments`, head in lane 2 | 1 3 3 7 |
    | `reverse segments`, head in lane 2 | 6 5 3 4 |

    An exclusive scan starts from the kind's identity (+0.0 for a float sum, an
    infinity for float min and max), or from `identity` with a region. A lane
    whose `head` is true starts a new segment, in the direction of the scan.

    Lower lanes are on the combiner's left in either direction: with `reverse`,
    lane 0 of a b c gets `f(a, f(b, c))`. The reverse scans of Triton and JAX
    give `f(f(c, b), a)`, so swap the arguments of a combiner that comes from
    them and does not commute.

    `total` adds a result for each value: in every lane, the inclusive result of
    the lane that the scan reaches last.

    ```mlir
    func.func @f(%v: i32, %head: i1) -> (i32, i32, i32) {
      %a = lane.scan add %v reverse segments %head cluster(size = 16) : i32
      %b, %sum = lane.scan add %v exclusive workgroup total : i32
      return %a, %b, %sum : i32, i32, i32
    }
    ```
  }];
  let arguments = !con((ins OptionalAttr<Lane_AllReduceOperationAttr>:$kind,
                            Variadic<Lane_Value>:$values, UnitAttr:$exclusive,
                            Variadic<Lane_Value>:$identity, UnitAttr:$reverse,
                            Optional<I1>:$head, UnitAttr:$total),
                       Lane_ScopeArgs);
  let results = (outs Variadic<Lane_Value>:$results);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = !strconcat([{
    `` custom<OptionalKind>($kind) $values
    oilist(`exclusive` $exclusive
           | `identity` `(` $identity `:` type($identity) `)`
           | `reverse` $reverse | `segments` $head |
  }], Lane_ScopeFormat, [{
           | `total` $total)
    attr-dict `:` type($values) ($combiner^)?
  }]);
  let hasFolder = 1;
  let hasRegionVerifier = 1;
}

def Lane_YieldOp : Lane_Op<"yield",
    [Pure, Terminator, ParentOneOf<["AccForEachOp", "AccMapOp", "InTurnOp",
                                    "ReduceOp", "RingStreamOp", "ScanOp",
                                    "TensorScanOp", "TensorScatterOp",
                                    "TensorSortOp", "TensorTopKOp"]>]> {
  let summary = "Returns the results of a region of a `lane` op";
  let description = "There is one operand for each value that is made.";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Lane_ReduceScatterOp : Lane_CrossLaneOp<"reduce_scatter",
    [Lane_IsElementOf<"value", "result">]> {
  let summary = "Reduces a vector and leaves each lane one of the results";
  let description = [{
    Position `p` gets element `p mod N` of what `lane.reduce` would give. `N` is
    at most the cluster's size. This saves the `N` broadcasts that giving every
    lane every result takes.

    ```mlir
    func.func @f(%v: vector<8xf32>) -> f32 {
      %r = lane.reduce_scatter add %v : vector<8xf32>
      return %r : f32
    }
    ```
  }];
  let arguments = (ins Lane_AllReduceOperationAttr:$kind, Lane_List:$value,
                       OptionalAttr<Lane_ClusterAttr>:$cluster,
                       Lane_FastMath:$fastmath);
  let results = (outs Lane_Scalar:$result);
  let assemblyFormat = [{
    custom<Word>($kind) $value
    oilist(`cluster` `` custom<Cluster>($cluster) | `fastmath` `` $fastmath)
    attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def Lane_ArgReduceOp : Lane_CrossLaneOp<"arg_reduce",
    [AllTypesMatch<["value", "best"]>, AllTypesMatch<["index", "at"]>]> {
  let summary = "Finds the smallest or largest value, and its index";
  let description = [{
    The kind is one of the eight minima and maxima. Ties go to the smallest
    `index`, which is signed. +0.0 ranks above -0.0. `minnumf` and `maxnumf` skip
    NaN, while `minimumf` and `maximumf` prefer it; all NaNs tie.

    ```mlir
    func.func @f(%v: f32, %index: i32) -> (f32, i32) {
      %best, %at = lane.arg_reduce maxnumf %v, %index : f32, i32
      return %best, %at : f32, i32
    }
    ```
  }];
  let arguments = !con((ins Lane_AllReduceOperationAttr:$kind,
                            Lane_Scalar:$value,
                            AnySignlessIntegerOrIndex:$index), Lane_ScopeArgs);
  let results = (outs Lane_Scalar:$best, AnySignlessIntegerOrIndex:$at);
  let assemblyFormat = !strconcat(
      "custom<Word>($kind) $value `,` $index oilist(", Lane_ScopeFormat,
      ") attr-dict `:` type($value) `,` type($index)");
  let hasVerifier = 1;
}

def Lane_SortOp : Lane_CrossLaneOp<"sort", [InferTypeOpAdaptor]> {
  let summary = "Sorts the keys of a cluster";
  let description = [{
    Ascending unless `descending`. Integers are signed unless `unsigned`; floats
    are in IEEE total order, from -NaN to +NaN. Vectors of `N` give `S * N` keys,
    in `row_major` order before and after. A payload has one element for each
    key and follows it; equal keys then keep their order.

    A NaN whose sign bit is set thus sorts first, and -0.0 comes before +0.0.
    PyTorch puts every NaN last; to match it, clear the sign of each NaN first.

    ```mlir
    func.func @f(%v: i32, %f: f32, %payload: i32) -> (i32, i32) {
      %r = lane.sort %v descending unsigned cluster(size = 8) : i32
      %k, %p = lane.sort %f with %payload : f32, i32
      return %r, %p : i32, i32
    }
    ```
  }];
  let arguments = (ins Lane_ScalarOrList:$keys, Optional<Lane_Value>:$payload,
                       UnitAttr:$descending, UnitAttr:$is_unsigned,
                       OptionalAttr<Lane_ClusterAttr>:$cluster);
  let results = (outs Lane_ScalarOrList:$sorted_keys,
                      Optional<Lane_Value>:$sorted_payload);
  let assemblyFormat = [{
    $keys (`with` $payload^)?
    oilist(`descending` $descending | `unsigned` $is_unsigned
           | `cluster` `` custom<Cluster>($cluster))
    attr-dict `:` type($keys) (`,` type($payload)^)?
  }];
  let hasVerifier = 1;
}

def Lane_TopKOp : Lane_CrossLaneOp<"top_k", [InferTypeOpAdaptor]> {
  let summary = "Finds the largest keys of a cluster, in order";
  let description = [{
    Position `j < k` gets the `j`-th largest key and its payload, as scalars, or
    the `j`-th smallest with `smallest`. Other lanes get any value. `k` is at
    most the cluster's size. Keys are ordered as for `lane.sort`, and of equal
    keys the earlier comes first.

    ```mlir
    func.func @f(%v: vector<2xf32>, %ids: vector<2xi32>) -> (f32, i32) {
      %k, %p = lane.top_k 8 %v with %ids : vector<2xf32>, vector<2xi32>
      return %k, %p : f32, i32
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$k,
                       Lane_ScalarOrList:$keys,
                       Optional<Lane_ScalarOrList>:$payload,
                       UnitAttr:$smallest, UnitAttr:$is_unsigned,
                       OptionalAttr<Lane_ClusterAttr>:$cluster);
  let results = (outs Lane_Scalar:$top_key, Optional<Lane_Scalar>:$top_payload);
  let assemblyFormat = [{
    $k $keys (`with` $payload^)?
    oilist(`smallest` $smallest | `unsigned` $is_unsigned
           | `cluster` `` custom<Cluster>($cluster))
    attr-dict `:` type($keys) (`,` type($payload)^)?
  }];
  let hasVerifier = 1;
}

class Lane_VoteOp<string mnemonic, Type resultType>
    : Lane_CrossLaneOp<mnemonic> {
  let arguments = (ins I1:$predicate, OptionalAttr<Lane_ClusterAttr>:$cluster,
                       UnitAttr:$partial);
  let results = (outs resultType:$result);
  let assemblyFormat = [{
    $predicate oilist(`cluster` `` custom<Cluster>($cluster) | `partial` $partial) attr-dict
  }];
}

def Lane_BallotOp : Lane_VoteOp<"ballot", I64> {
  let summary = "Gathers a predicate from every lane into a mask";
  let description = [{
    Bit `i` is lane `i`'s predicate. The bits of absent lanes and of other
    clusters are zero.

    ```mlir
    func.func @f(%p: i1) -> i64 {
      %m = lane.ballot %p
      return %m : i64
    }
    ```
  }];
}

def Lane_AnyOp : Lane_VoteOp<"any", I1> {
  let summary = "Tests whether a predicate holds in some lane of the cluster";
  let description = "The same as `lane.reduce or` on an `i1`.";
}

def Lane_AllOp : Lane_VoteOp<"all", I1> {
  let summary = "Tests whether a predicate holds in every lane of the cluster";
  let description = "The same as `lane.reduce and` on an `i1`.";
}

def Lane_MatchOp : Lane_CrossLaneOp<"match"> {
  let summary = "Finds the lanes that hold the same value";
  let description = [{
    Bit `i` is set if lane `i` is in this lane's cluster and its value has the
    same bits.

    ```mlir
    func.func @f(%v: i32) -> i64 {
      %m = lane.match %v : i32
      return %m : i64
    }
    ```
  }];
  let arguments = (ins Lane_Value:$value,
                       OptionalAttr<Lane_ClusterAttr>:$cluster,
                       UnitAttr:$partial);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $value oilist(`cluster` `` custom<Cluster>($cluster) | `partial` $partial) attr-dict
    `:` type($value)
  }];
}

def Lane_PeerGatherOp : Lane_Op<"peer_gather",
    [TypesMatchWith<"`value` is one element of `result`", "result", "value",
                    "::llvm::cast<VectorType>($_self).getElementType()">]> {
  let summary = "Gathers a value from each of some neighbouring workgroups";
  let description = [{
    The workgroups along x form groups of as many *peers* as the result has
    elements, which NVIDIA calls clusters. All threads of all peers run this op
    together, and the threads of one workgroup give the same value. Each thread
    gets the values of all peers, in order. So a row that no single workgroup
    can hold is still read only once.

    The op needs sm90 or later, and the number of peers must divide the grid.
    With more than 8, the launch must name the size of the cluster too.

    ```mlir
    gpu.module @m attributes {lane.target = #lane.target<"sm90">} {
      gpu.func @k(%x: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %own = lane.reduce add %x workgroup : f32
        %all = lane.peer_gather %own : vector<4xf32>
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, I64, F32, F64]>:$value);
  let results = (outs ConfinedType<FixedVectorOfRankAndType<[1], [I32, I64, F32, F64]>,
      [IsVectorOfLengthPred<[2, 4, 8, 16]>], "vector of 2, 4, 8 or 16 elements",
      "::mlir::VectorType">:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

#endif // LANEWISE_DIALECT_LANECOLLECTIVEOPS_TD

//===- LaneMoveOps.td - Ops that move values between lanes -*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEMOVEOPS_TD
#define LANEWISE_DIALECT_LANEMOVEOPS_TD

include "lanewise/Dialect/LaneOpBase.td"

def Lane_ShuffleOp : Lane_CrossLaneOp<"shuffle",
    [AllTypesMatch<["value", "result"]>]> {
  let summary = "Reads a value from a lane found by an offset";
  let description = [{
    The lane at position `p` of a cluster of `S` reads position:

    | Mode | Source | Offset 1, `S` = 4 |
    |---|---|---|
    | `xor` | `p ^ offset` | 1 0 3 2 |
    | `up` | `p - offset` | 0 0 1 2 |
    | `down` | `p + offset` | 1 2 3 3 |
    | `idx` | `offset mod S` | 1 1 1 1 |

    Where the source is outside the cluster, the lane keeps its own value and
    `valid` is false. `offset` is below the wave size and may differ by lane;
    `uniform` promises that it does not. With `partial`, the result is undefined
    in a lane whose source is absent.

    ```mlir
    func.func @f(%v: f32, %n: i32) -> f32 {
      %r, %ok = lane.shuffle xor %v, %n cluster(size = 16) : f32
      return %r : f32
    }
    ```
  }];
  let arguments = (ins Lane_ShuffleModeAttr:$mode, Lane_Value:$value,
                       I32:$offset, UnitAttr:$uniform,
                       OptionalAttr<Lane_ClusterAttr>:$cluster,
                       UnitAttr:$partial);
  let results = (outs Lane_Value:$result, I1:$valid);
  let assemblyFormat = [{
    custom<Word>($mode) $value `,` $offset
    oilist(`uniform` $uniform | `cluster` `` custom<Cluster>($cluster) | `partial` $partial)
    attr-dict `:` type($value)
  }];
  let hasFolder = 1;
}

def Lane_Sources : AnyAttrOf<[DenseI32ArrayAttr, AffineMapAttr]>;

def Lane_PermuteOp : Lane_CrossLaneOp<"permute",
    [AllTypesMatch<["value", "result"]>,
     Lane_OptionalTypeMatches<"value", "fill">], ["getLaneCluster"]> {
  let summary = "Moves values by a constant table of source lanes";
  let description = [{
    Entry `i` of the table is the lane that lane `i` **reads**. The table's
    length is a power of two, and it repeats for each group of that many lanes.
    An entry of -1 takes the lane's own `fill`; without `fill` the lane gets any
    value, which often buys a cheaper instruction.

    An affine map takes the lane, and optionally the wave size as its symbol. A
    source outside the wave is as -1.

    The cluster is the table's group, or the whole subgroup for a map. `cluster`
    names another, which no source may leave, so that clusters can be absent.

    ```mlir
    func.func @f(%v: f32, %fill: f32) -> (f32, f32) {
      %a = lane.permute %v [-1, 0, 1, 2] else %fill : f32
      %b = lane.permute %v affine_map<(i)[n] -> ((i + 1) mod n)> : f32
      return %a, %b : f32, f32
    }
    ```
  }];
  let arguments = (ins Lane_Value:$value,
                       Lane_Sources:$sources,
                       Optional<Lane_Value>:$fill,
                       OptionalAttr<Lane_ClusterAttr>:$cluster);
  let results = (outs Lane_Value:$result);
  let assemblyFormat = [{
    $value custom<Sources>($sources) (`else` $fill^)? (`cluster` `` custom<Cluster>($cluster)^)?
    attr-dict `:` type($value)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The source of each lane of the wave, or -1. Fails if the map divides by
    /// zero.
    FailureOr<SmallVector<int32_t>> getSourceLanes(unsigned waveSize);
  }];
}

def Lane_RowOrBankMask : DefaultValuedAttr<
    ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<15>]>, "15">;

def Lane_DppOp : Lane_CrossLaneOp<"dpp",
    [AllTypesMatch<["value", "result"]>,
     Lane_OptionalTypeMatches<"value", "old">], ["getLaneCluster"]> {
  let summary = "One of AMD's DPP patterns, on every target";
  let description = [{
    A row is 16 lanes and a bank is 4 lanes of a row. Lane `i`, at `o` in a row
    that starts at `r`, reads:

    | Control | Source | Arguments |
    |---|---|---|
    | `quad_perm(a, b, c, d)` | lane a, b, c or d of its quad | 0..3 |
    | `quad_xor(m)` | `i ^ m` | 0..3 |
    | `row_shl(n)`, `row_shr(n)` | `i + n`, `i - n`, if in the row | 1..15 |
    | `row_rol(n)`, `row_ror(n)` | `r + (o + n) mod 16`, `r + (o - n) mod 16` | 1..15 |
    | `row_mirror`, `row_half_mirror` | `i ^ 15`, `i ^ 7` | |
    | `row_share(n)` | `r + n` | 0..15 |
    | `row_xmask(n)` | `i ^ n` | 0..15 |
    | `row_bcast15` | `r - 1`; none in row 0 | |
    | `row_bcast31` | 31; none in rows 0 and 1 | |
    | `wave_shl`, `wave_shr` | `i + 1`, `i - 1`, if in the wave | |
    | `wave_rol`, `wave_ror` | `i + 1`, `i - 1`, around the wave | |

    A lane with no source, or whose bit in `row_mask` or `bank_mask` is clear,
    takes `old`, which is zero when left out. The cluster is the quad, half row,
    row or wave that the control spans.

    ```mlir
    func.func @f(%v: f32, %old: f32) -> f32 {
      %r = lane.dpp row_shl(3) %v else %old {row_mask = 10 : i32} : f32
      return %r : f32
    }
    ```
  }];
  let arguments = (ins Lane_DppControlAttr:$control,
                       OptionalAttr<DenseI32ArrayAttr>:$args,
                       Lane_Value:$value, Optional<Lane_Value>:$old,
                       Lane_RowOrBankMask:$row_mask,
                       Lane_RowOrBankMask:$bank_mask);
  let results = (outs Lane_Value:$result);
  let assemblyFormat = [{
    custom<Word>($control) `` custom<DppArguments>($args) $value (`else` $old^)?
    attr-dict `:` type($value)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The source of each lane of the wave, or -1 where the lane takes `old`.
    SmallVector<int32_t> getSourceLanes(unsigned waveSize);
  }];
}

def Lane_RelayoutOp : Lane_CrossLaneOp<"relayout",
    [AllTypesMatch<["value", "result"]>]> {
  let summary = "Redistributes a cluster's elements, blocked to striped or back";
  let description = [{
    The `S` lanes of a cluster hold `S * N` elements. In `row_major`, position
    `p` holds elements `p * N` to `p * N + N - 1`; in `col_major`, elements `p`,
    `p + S`, and so on. With `N = S` this is a transpose. It uses no shared
    memory.

    ```mlir
    func.func @f(%v: vector<8xf32>) -> vector<8xf32> {
      %r = lane.relayout %v row_major to col_major cluster(size = 4) : vector<8xf32>
      return %r : vector<8xf32>
    }
    ```
  }];
  let arguments = (ins Lane_List:$value, Lane_LayoutAttr:$from,
                       Lane_LayoutAttr:$to,
                       OptionalAttr<Lane_ClusterAttr>:$cluster);
  let results = (outs Lane_List:$result);
  let assemblyFormat = [{
    $value custom<Word>($from) `to` custom<Word>($to) (`cluster` `` custom<Cluster>($cluster)^)?
    attr-dict `:` type($value)
  }];
  let hasFolder = 1;
}

#endif // LANEWISE_DIALECT_LANEMOVEOPS_TD

//===- LaneTileOps.td - Ops that load and multiply tiles ---*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANETILEOPS_TD
#define LANEWISE_DIALECT_LANETILEOPS_TD

include "lanewise/Dialect/LaneOpBase.td"
include "lanewise/Dialect/LaneTypes.td"

// All threads of a workgroup run a tile op together, with the same operands.
class Lane_TileOp<string mnemonic, list<Trait> traits = []>
    : Lane_Op<mnemonic, traits # [Lane_TileOpInterface]>;

def Lane_ReadsActiveLanes : MemoryEffects<[MemRead<Lane_ActiveLanes>]>;

// A value of the wrong kind is refused with the summary, so that spells one.
class Lane_Spelled<EnumAttr attr, string example> : ConfinedAttr<attr, []> {
  let summary = attr.summary # ", written as in #lane." # attr.mnemonic # "<" # example # ">";
}

class Lane_Option<EnumAttr attr, string value, string example>
    : DefaultValuedAttr<Lane_Spelled<attr, example>, "::mlir::lane::" # value>;

class Lane_DescribingOp<string mnemonic> : Lane_TileOp<mnemonic,
    [AttrSizedOperandSegments, Lane_ReadsActiveLanes, Lane_DescriptorOpInterface]> {
  dag options = (ins Variadic<Index>:$sizes, Optional<Index>:$peers,
      OptionalAttr<Lane_Spelled<Lane_TensorMapSwizzleKindAttr, "swizzle_64b">>:$swizzle,
      Lane_Option<Lane_TensorMapL2PromoKindAttr,
                  "TensorMapL2PromoKind::L2PROMO_NONE", "l2promo_128b">:$l2promo,
      Lane_Option<Lane_TensorMapOOBKindAttr, "TensorMapOOBKind::OOB_ZERO", "nan">:$oob);
  string optionsFormat = "(`tile` `[` $sizes^ `]`)? (`peers` $peers^)? attr-dict";
  let results = (outs Lane_DescriptorType:$result);
  let hasVerifier = 1;
}

def Lane_DescriptorOp : Lane_DescribingOp<"descriptor"> {
  let summary = "Describes a memref to tile loads and stores";
  let description = [{
    The memref is any strided view; dimensions before the last two are batch.
    There is a size operand for each `?` of the result, which must become a
    constant during lowering. The layout follows from the memref's type, seen
    through casts, or is given in the result type and checked against it.

    A descriptor that no ring takes may be made in a loop. One of a subview then
    keeps a `lane.acc_store` from the rows that are not its own.

    | Option | Meaning |
    |---|---|
    | `swizzle` | Of the tile in workgroup memory; by default the widest that fits. A hint |
    | `l2promo` | The size of fills of the L2 cache. A hint |
    | `oob` | What a load gives past the edges: `zero`, or `nan` for 16-bit floats |
    | `interleave` | `interleave_16b` or `interleave_32b`: the memref is [images, slices, 1 to 3 spatial dimensions, 16 or 32 bytes of channels], and a tile's channels run on from slice to slice. See [Tiles](../kernels/tiles.md) |
    | `peers` | A promise that this many neighbouring workgroups along x (1, 2 or 4, which divides the grid) always load the same tile, so that they can share the load |
    | `lane.peer_stride` | The peers are this many workgroups apart, and not neighbours. Another descriptor of the ring must have that many neighbours as its peers, and the two numbers of peers multiply to at most 8. So workgroups in a rectangle can share both operands |

    ```mlir
    gpu.module @m {
      gpu.func @k(%m: memref<?x?x?xf16>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %d = lane.descriptor %m : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16, row_major>
        gpu.return
      }
    }
    ```
  }];
  let arguments = !con((ins AnyStridedMemRef:$source), options,
      (ins Lane_Option<Lane_TensorMapInterleaveKindAttr,
                       "TensorMapInterleaveKind::INTERLEAVE_NONE", "none">:$interleave));
  let assemblyFormat = "$source " # optionsFormat # [{
    `:` type($source) `->` qualified(type($result))
  }];
}

def Lane_WindowDescriptorOp : Lane_DescribingOp<"window_descriptor"> {
  let summary = "Describes images as the rows that a sliding window reads";
  let description = [{
    The memref is any strided view of [images, 1 to 3 spatial dimensions,
    channels]. Along each spatial dimension the window stops at `places` places,
    which are `strides` apart. The first lies `before` elements before the image,
    or inside it if that is negative. Place number `m` counts through
    [image, p, q, ...] in row-major order, across rows and images.

    A load or a store takes the indices `(m, offsets..., c)`, with an offset of 0
    or more within the window for each spatial dimension. If place `m + i` is
    `(image, p, ...)`, then

    `tile[i, j] = source[image, p * stride - before + offset, ..., c + j]`.

    What lies outside the memref loads as the fill, and is not stored. With
    `col_major` in the result, the indices are the same, and the tile is the
    transposed one. The default is `row_major`. Loads are fast only where the
    channels have a stride of 1. All else is as for `lane.descriptor`.

    ```mlir
    gpu.module @m {
      gpu.func @k(%x: memref<?x56x56x64xf16>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %c28 = arith.constant 28 : index
        %d = lane.window_descriptor %x places [%c28, %c28] strides [2, 2] before [1, 1]
            : memref<?x56x56x64xf16> -> !lane.descriptor<128x64xf16>
        gpu.return
      }
    }
    ```
  }];
  let arguments = !con((ins AnyStridedMemRef:$source, Variadic<Index>:$places,
      DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$before), options);
  let assemblyFormat = [{
    $source `places` ` ` `[` $places `]` `strides` $strides `before` $before
  }] # optionsFormat # " `:` type($source) `->` qualified(type($result))";
}

def Lane_GatherDescriptorOp : Lane_DescribingOp<"gather_descriptor"> {
  let summary = "Describes the rows of a memref that a table names";
  let description = [{
    The memref is any strided view; dimensions before the last two are batch. The
    table lists row numbers, as i32, i64 or index. A load or a store takes the
    indices `(batch..., m, c)`, and

    `tile[i, j] = source[batch..., table[m + i], c + j]`.

    What lies outside the table or the memref loads as the fill, and is not
    stored; so -1 marks a row that is absent. The kernel must not write the
    table, and a store must not name a row twice. With `col_major` in the result,
    the indices are the same, and the tile is the transposed one. The default is
    `row_major`. Loads are fast only where the columns have a stride of 1. All
    else is as for `lane.descriptor`.

    ```mlir
    gpu.module @m {
      gpu.func @k(%m: memref<?x64xf16>, %rows: memref<?xi32>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %d = lane.gather_descriptor %m rows %rows
            : memref<?x64xf16>, memref<?xi32> -> !lane.descriptor<64x64xf16>
        gpu.return
      }
    }
    ```
  }];
  let arguments = !con((ins AnyStridedMemRef:$source,
      StridedMemRefRankOf<[I32, I64, Index], [1]>:$table), options);
  let assemblyFormat = "$source `rows` $table " # optionsFormat # [{
    `:` type($source) `,` type($table) `->` qualified(type($result))
  }];
}

def Lane_RingOp : Lane_TileOp<"ring", [InferTypeOpAdaptor]> {
  let summary = "Makes a ring of stages for the tiles of some descriptors";
  let description = [{
    `stages` must become a constant from 1 to 16. Each stage holds one tile of
    each descriptor. A ring and its descriptors are made outside loops.
  }];
  let arguments = (ins Index:$stages, Variadic<Lane_DescriptorType>:$descriptors);
  let results = (outs Lane_RingType:$result);
  let assemblyFormat = [{
    $stages `of` $descriptors attr-dict `:` qualified(type($descriptors))
  }];
}

def Lane_RingLoadOp : Lane_TileOp<"ring_load"> {
  let summary = "Starts to load the ring's next stage";
  let description = [{
    There is a list of indices for each descriptor: those of the tile's first
    element in the memref. What lies past the edges is filled.

    Stages are used in turn. With `S` stages, a load overwrites the tiles of `S`
    loads ago, so by then those, and the multiplies that read them, must have
    been waited for.
  }];
  let arguments = (ins Lane_RingType:$ring,
                       VariadicOfVariadic<Index, "ranks">:$indices,
                       DenseI32ArrayAttr:$ranks);
  let assemblyFormat = [{
    $ring $indices attr-dict `:` qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Lane_RingStreamOp : Lane_TileOp<"ring_stream",
    [AllTypesMatch<["ring", "result"]>]> {
  let summary = "Names a sequence of loads, which the compiler runs ahead";
  let description = [{
    The region gets the number of a load, from 0 up to `count`, and yields the
    indices of each descriptor's tile, one list after the other. It may read
    memory, such as the table of a paged cache. Each `lane.ring_wait` on the
    result gives the next tiles, and there must be exactly `count` of those
    waits before the ring's next stream starts or the kernel ends.

    The compiler starts each load as early as the ring has room, and frees each
    stage when its multiplies are done. Where it pays, other subgroups do the
    loading, and they may run ahead of everything else. So the kernel must not
    write what a stream loads, nor the memory that its count and indices are
    read from. A ring takes either streams or `lane.ring_load`.

    ```mlir
    gpu.module @m {
      gpu.func @k(%m: memref<?x64xf16>, %n: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %d = lane.descriptor %m : memref<?x64xf16> -> !lane.descriptor<64x64xf16>
        %ring = lane.ring %c2 of %d : !lane.descriptor<64x64xf16>
        %tiles = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
        ^bb0(%i: index):
          %row = affine.apply affine_map<(i) -> (64 * i)>(%i)
          lane.yield %row, %c0 : index, index
        }
        scf.for %i = %c0 to %n step %c1 {
          %tile = lane.ring_wait %tiles : !lane.ring<!lane.tile<64x64xf16>>
        }
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins Index:$count, Lane_RingType:$ring);
  let results = (outs Lane_RingType:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $count `of` $ring attr-dict `:` qualified(type($ring)) $body
  }];
  let hasRegionVerifier = 1;
}

def Lane_RingWaitOp : Lane_TileOp<"ring_wait", [InferTypeOpAdaptor]> {
  let summary = "Waits for the oldest load that has not been waited for";
  let description = [{
    The results are its tiles. After `lane.ring_load` they last until their
    stage is loaded again. Those of a stream may be given to ops until the
    ring's next wait or stream, and last for as long as those ops need them.
  }];
  let arguments = (ins Lane_RingType:$ring);
  let results = (outs Variadic<Lane_TileType>:$tiles);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

defvar Lane_Transposition = Lane_Option<Lane_TransposeModeAttr,
                                        "TransposeMode::NON_TRANSPOSE", "TRANSPOSE">;

// The builders of a multiply with no `extras`.
class Lane_DenseBuilders<dag results, string names> {
  defvar operands = !con(results, (ins "Value":$a, "Value":$b, "Value":$acc));
  defvar body = "build($_builder, $_state, " # names #
                "a, b, acc, ValueRange(), transposeA, transposeB);";
  list<OpBuilder> all = [
    OpBuilder<!con(operands, (ins
        CArg<"TransposeMode", "TransposeMode::NON_TRANSPOSE">:$transposeA,
        CArg<"TransposeMode", "TransposeMode::NON_TRANSPOSE">:$transposeB)), body>,
    OpBuilder<!con(operands, (ins "TransposeModeAttr":$transposeA,
        CArg<"TransposeModeAttr", "nullptr">:$transposeB)), body>];
}

def Lane_MmaOp : Lane_TileOp<"mma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts to add the product of two tiles to an accumulator";
  let description = [{
    `result[m, n] = acc[m, n] + sum over k of a[m, k] * b[n, k]`. With
    `transpose_a`, the tile is A[K,M]; with `transpose_b`, B[K,N]. Whether an
    operand is K-major follows from that and its layout. No tile is complex, so
    `CONJUGATE_TRANSPOSE` is the same as `TRANSPOSE`.

    The result may go to further multiplies; for anything else it must pass
    through `lane.mma_wait`.

    Floats accumulate in f32, but f64 in f64; and i8, which is signed, in i32.
    Some matrix units are less exact, and the simulator follows them. On sm90,
    `wgmma` keeps only about 14 bits of a sum of 8-bit floats, as does
    `mma.sync` on sm89; add such a sum to an accumulator of your own every 128
    steps of K. On gfx90a, MFMA takes f16 and bf16 subnormals as zero.

    Tiles of f32 are multiplied in f32: by MFMA, or else by plain arithmetic.
    The attribute `tf32` lets NVIDIA's matrix units take them, which read only
    the first 10 bits of each operand's fraction.

    With `scales %of_a, %of_b`, the operands are microscaled (MX): each 32 along
    K are multiplied by a power of two. The scales are `row_major` tiles of
    f8E8M0FNU, [K/32, M] and [K/32, N], and K is 128 or 256. The operands are
    f8E4M3FN or f8E5M2. With the attribute `fp4` they are i8, half as deep, and
    each byte holds two f4E2M1FN, the low one first.

    With `sparse %meta`, A has at most two nonzeros in each four along K, and
    comes as `lane.compress` gives it: `a` is [M, K/2] of f16 or bf16, and
    `meta` is [M, K/16] of i16. K is 128 or 256. The dropped places are left out
    of the sum, whatever B holds there.

    ```mlir
    !values = !lane.tile<64x64xf16>
    !meta = !lane.tile<64x8xi16>
    !dense = !lane.tile<32x128xf16>
    !ring = !lane.ring<!values, !meta, !dense>
    gpu.module @m {
      gpu.func @k(%v: memref<64x64xf16>, %m: memref<64x8xi16>, %b: memref<32x128xf16>) kernel
          attributes {known_block_size = array<i32: 128, 1, 1>} {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0.0 : f32
        %dv = lane.descriptor %v : memref<64x64xf16> -> !lane.descriptor<64x64xf16>
        %dm = lane.descriptor %m : memref<64x8xi16> -> !lane.descriptor<64x8xi16>
        %db = lane.descriptor %b : memref<32x128xf16> -> !lane.descriptor<32x128xf16>
        %ring = lane.ring %c1 of %dv, %dm, %db
            : !lane.descriptor<64x64xf16>, !lane.descriptor<64x8xi16>, !lane.descriptor<32x128xf16>
        lane.ring_load %ring (%c0, %c0), (%c0, %c0), (%c0, %c0) : !ring
        %tv, %tm, %tb = lane.ring_wait %ring : !ring
        %empty = lane.acc_splat %zero : !lane.acc<64x32xf32>
        %sum = lane.mma %tv, %tb, %empty sparse %tm : !values, !dense, !lane.acc<64x32xf32>, !meta
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins Lane_TileType:$a, Lane_TileType:$b, Lane_AccType:$acc,
                       Variadic<Lane_TileType>:$extras,
                       Lane_Transposition:$transpose_a,
                       Lane_Transposition:$transpose_b, UnitAttr:$tf32,
                       UnitAttr:$fp4);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc `` custom<Extras>($extras) attr-dict `:`
    qualified(type($a)) `,` qualified(type($b)) `,` qualified(type($acc))
    (`,` qualified(type($extras))^)?
  }];
  let builders = !listconcat(
      Lane_DenseBuilders<(ins), "">.all,
      Lane_DenseBuilders<(ins "Type":$result), "result,">.all,
      Lane_DenseBuilders<(ins "TypeRange":$results), "results,">.all);
  // Format version 1 has no `tf32` or `fp4`.
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Null unless A is sparse.
    Value getMeta() { return getExtras().size() == 1 ? getExtras()[0] : Value(); }
    /// Whether the extras are the scales of A and of B.
    bool isScaled() { return getExtras().size() == 2; }
    /// Which dimension of the tile that is operand number `operand` is K.
    unsigned getKDimension(unsigned operand) {
      return (operand == 1 ? getTransposeB() : getTransposeA()) ==
             TransposeMode::NON_TRANSPOSE;
    }
  }];
}

def Lane_CompressOp : Lane_Op<"compress",
    [TypesMatchWith<"`values` is half of `dense`", "dense", "values",
        "::mlir::VectorType::get(8, ::mlir::getElementTypeOrSelf($_self))">]> {
  let summary = "Compresses 16 neighbours along K for a sparse multiply";
  let description = [{
    Each thread runs this on its own, as may the host. Of each four elements,
    `values` keeps the two of the largest magnitude, in their order. NaN counts
    as the largest, and a tie goes to the earlier. `meta` has four bits for each
    four, from the low end: the place of the first, plus four times that of the
    second. This format is the same on every chip.

    | Flag | With more than two nonzeros among four |
    |---|---|
    | `NONE` | An assertion fails |
    | `PRUNE_ONLY` | The smaller ones are dropped |
    | `PRUNE_AND_CHECK` | The same. As in the `gpu` dialect, the check is of the pruned matrix, and here it cannot fail |

    ```mlir
    func.func @f(%dense: vector<16xf16>) -> (vector<8xf16>, i16) {
      %values, %meta = lane.compress PRUNE_ONLY %dense : vector<16xf16>
      return %values, %meta : vector<8xf16>, i16
    }
    ```
  }];
  let arguments = (ins Lane_Prune2To4SpMatFlagAttr:$flag,
      ConfinedType<FixedVectorOfRankAndType<[1], [F16, BF16]>,
          [IsVectorOfLengthPred<[16]>], "vector<16xf16> or vector<16xbf16>",
          "::mlir::VectorType">:$dense);
  let results = (outs AnyVectorOfNonZeroRank:$values, I16:$meta);
  let assemblyFormat = "custom<Word>($flag) $dense attr-dict `:` type($dense)";
}

def Lane_MmaWaitOp : Lane_TileOp<"mma_wait", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Waits for all multiplies but the last few";
  let description = [{
    At most the last `pending` multiplies stay in flight. The result is `acc`,
    which can be read if the multiply that made it is not one of those.
  }];
  let arguments = (ins Lane_AccType:$acc,
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<7>]>:$pending);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = "$acc `pending` $pending attr-dict `:` qualified(type($acc))";
}

def Lane_InTurnOp : Lane_TileOp<"in_turn"> {
  let summary = "Lets groups of subgroups start their multiplies in turn";
  let description = [{
    The region runs once, and the op gives what it yields. It holds
    `lane.ring_wait`, `lane.mma` and ops that touch no memory.

    The op changes no value. Where the multiplies are `wgmma`, the groups of
    subgroups that share an accumulator pass through the region one after the
    other. One group's arithmetic then runs while the matrix unit serves
    another, as the exponentials of attention should. On other chips the region
    is ordinary code.
  }];
  let results = (outs Variadic<Lane_AccType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict `->` qualified(type($results)) $body";
  let hasRegionVerifier = 1;
}

def Lane_AccToTileOp : Lane_TileOp<"acc_to_tile", [Lane_ReadsActiveLanes]> {
  let summary = "Makes an accumulator an operand of multiplies";
  let description = [{
    The tile has the accumulator's shape. Floats are rounded if its type is
    narrower. As operand A it stays in registers, or goes to tensor memory where
    the chip multiplies from there. As operand B, or transposed, it passes
    through workgroup memory.
  }];
  let arguments = (ins Lane_AccType:$value);
  let results = (outs Lane_TileType:$result);
  let assemblyFormat = [{
    $value attr-dict `:` qualified(type($value)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_TileToAccOp : Lane_TileOp<"tile_to_acc"> {
  let summary = "Reads a tile into an accumulator";
  let description = [{
    The accumulator has the tile's shape, and its elements or wider floats. With
    `lane.acc_map` and `lane.acc_to_tile`, this transforms an operand on its way
    to a multiply, as dequantization does.
  }];
  let arguments = (ins Lane_TileType:$tile);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    $tile attr-dict `:` qualified(type($tile)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_AccSplatOp : Lane_TileOp<"acc_splat", [Lane_ReadsActiveLanes,
    TypesMatchWith<"`value` is one element of `result`", "result", "value",
                   "::llvm::cast<AccType>($_self).getElementType()">]> {
  let summary = "Makes an accumulator of one value";
  let description = "There is a size operand for each `?` of the result.";
  let arguments = (ins Lane_Scalar:$value, Variadic<Index>:$sizes);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = "$value (`[` $sizes^ `]`)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Lane_AccElementwiseOp : Lane_TileOp<"acc_elementwise", [Lane_ReadsActiveLanes]> {
  let summary = "Applies one of `gpu.subgroup_mma_elementwise`'s operators";
  let description = [{
    `negatef`, `negates` and `extf` take one accumulator, and the others two.
    `maxf` and `minf` give NaN if either operand is NaN.
  }];
  let arguments = (ins Lane_MMAElementwiseOpAttr:$kind,
                       Variadic<Lane_AccType>:$values);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    custom<Word>($kind) $values attr-dict `:` functional-type($values, $result)
  }];
  let hasVerifier = 1;
}

def Lane_AccMapOp : Lane_TileOp<"acc_map"> {
  let summary = "Computes each element from its value and its place";
  let description = [{
    The region gets an element of each operand, then `m` and `n` within the
    accumulator, and yields the new element. An operand with a size of 1 is
    repeated along that dimension.

    The region may read memory, but not write it: it runs in no set order, and
    may run in several threads for one element.
  }];
  let arguments = (ins Variadic<Lane_AccType>:$values);
  let results = (outs Lane_AccType:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$values attr-dict `:` functional-type($values, $result) $body";
  let hasRegionVerifier = 1;
}

def Lane_AccForEachOp : Lane_TileOp<"acc_for_each",
    [SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Runs ordinary code once for each element";
  let description = [{
    The operands have one shape. The region gets an element of each, then `m`
    and `n`. It runs exactly once for each place, in a thread that holds the
    element and in no set order, and it may write memory.

    Its accesses are those of ordinary code. So a `gpu.barrier` must come before
    other threads use what it wrote, also if they do so in a `lane.acc_map`,
    which is the way back to an accumulator.

    ```mlir
    gpu.module @m {
      gpu.func @k(%x: f32, %out: memref<16x16xf32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
        %all = lane.acc_splat %x : !lane.acc<16x16xf32>
        lane.acc_for_each %all : !lane.acc<16x16xf32> {
        ^bb0(%element: f32, %m: index, %n: index):
          memref.store %element, %out[%n, %m] : memref<16x16xf32>
        }
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins Variadic<Lane_AccType>:$values);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$values attr-dict `:` qualified(type($values)) $body";
  let hasRegionVerifier = 1;
}

def Lane_AccTransposeOp : Lane_TileOp<"acc_transpose", [Lane_ReadsActiveLanes]> {
  let summary = "Swaps the rows and the columns";
  let description = [{
    `result[n, m] = value[m, n]`. No data moves until an op needs the result in
    a layout of its own, and then it moves as in any other change of layout.
  }];
  let arguments = (ins Lane_AccType:$value);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    $value attr-dict `:` qualified(type($value)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_AccScanOp : Lane_TileOp<"acc_scan",
    [Lane_ReadsActiveLanes, AllTypesMatch<["value", "result"]>]> {
  let summary = "Gives the totals so far along each row or each column";
  let description = [{
    With `over n`, each element becomes the combination of the kind's identity
    and the elements of its row up to it. `exclusive` leaves the element itself
    out, and `reverse` starts from the last. Kinds are those of `lane.scan`.

    ```mlir
    gpu.module @m {
      gpu.func @k(%x: f32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
        %all = lane.acc_splat %x : !lane.acc<16x32xf32>
        %sums = lane.acc_scan add %all over n exclusive : !lane.acc<16x32xf32>
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins Lane_AllReduceOperationAttr:$kind, Lane_AccType:$value,
                       Lane_MatrixDimAttr:$dim, UnitAttr:$exclusive,
                       UnitAttr:$reverse);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    custom<Word>($kind) $value `over` custom<Word>($dim)
    oilist(`exclusive` $exclusive | `reverse` $reverse) attr-dict
    `:` qualified(type($value))
  }];
  let hasVerifier = 1;
}

def Lane_AccReduceOp : Lane_TileOp<"acc_reduce", [Lane_ReadsActiveLanes]> {
  let summary = "Reduces each row or each column";
  let description = [{
    `over n` leaves a size of 1 along n: one value for each row. Kinds are those
    of `lane.reduce`.
  }];
  let arguments = (ins Lane_AllReduceOperationAttr:$kind, Lane_AccType:$value,
                       Lane_MatrixDimAttr:$dim);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    custom<Word>($kind) $value `over` custom<Word>($dim) attr-dict
    `:` qualified(type($value)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_AccBroadcastOp : Lane_TileOp<"acc_broadcast", [Lane_ReadsActiveLanes]> {
  let summary = "Repeats a row or a column";
  let description = [{
    Each size of the operand is 1 or that of the result. There is a size operand
    for each `?` of the result. No data moves.
  }];
  let arguments = (ins Lane_AccType:$value, Variadic<Index>:$sizes);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    $value (`[` $sizes^ `]`)? attr-dict
    `:` qualified(type($value)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_AccExtractOp : Lane_TileOp<"acc_extract", [Lane_ReadsActiveLanes,
    TypesMatchWith<"`result` is one element of `value`", "value", "result",
                   "::llvm::cast<AccType>($_self).getElementType()">]> {
  let summary = "Gives the only element of an accumulator to all threads";
  let description = [{
    The accumulator is 1 x 1, as `lane.acc_reduce` over both dimensions leaves
    it. All threads get the same value, so it may steer further tile ops.
  }];
  let arguments = (ins Lane_AccType:$value);
  let results = (outs Lane_Scalar:$result);
  let assemblyFormat = "$value attr-dict `:` qualified(type($value))";
  let hasVerifier = 1;
}

def Lane_AccLoadOp : Lane_TileOp<"acc_load"> {
  let summary = "Loads one tile of a descriptor as an accumulator";
  let description = [{
    The indices are those of the tile's first element. What lies past the edges
    is filled. Floats are widened if the descriptor's type is narrower.
  }];
  let arguments = (ins Lane_DescriptorType:$descriptor, Variadic<Index>:$indices);
  let results = (outs Lane_AccType:$result);
  let assemblyFormat = [{
    $descriptor `(` $indices `)` attr-dict
    `:` qualified(type($descriptor)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Lane_AccStoreOp : Lane_TileOp<"acc_store"> {
  let summary = "Stores an accumulator as one tile of a descriptor";
  let description = [{
    The indices are those of the tile's first element. What lies past the edges
    is dropped. Floats are rounded if the descriptor's type is narrower.

    The store may last until the kernel ends, so the kernel must not read those
    elements, or write them again.
  }];
  let arguments = (ins Lane_AccType:$value, Lane_DescriptorType:$descriptor,
                       Variadic<Index>:$indices);
  let assemblyFormat = [{
    $value `,` $descriptor `(` $indices `)` attr-dict
    `:` qualified(type($value)) `,` qualified(type($descriptor))
  }];
  let hasVerifier = 1;
}

def Lane_AccAddOp : Lane_TileOp<"acc_add", [AttrSizedOperandSegments]> {
  let summary = "Adds an accumulator to one tile of a descriptor";
  let description = [{
    This is `lane.acc_store`, but it adds each element atomically. The elements
    are f32, f64 or i32, and NVIDIA takes subnormals of f32 as zero. Any
    workgroups may add to the same elements, and a table may name a row twice.
    The kernel must not use those elements in any other way afterwards.

    A sum of floats depends on its order. With `turn %number of %counter`, the
    op first waits until the counter equals the number, and afterwards raises it
    by one. So the workgroups that share a counter add in a fixed order. The
    counter is in global memory, and starts at the first number. The workgroup
    of each earlier turn must be running or done, as the
    [manual](../kernels/tiles.md#adding-into-memory) explains.

    ```mlir
    !target = !lane.descriptor<16x16xf32>
    gpu.module @m {
      gpu.func @k(%x: f32, %sums: memref<16x16xf32>, %counter: memref<i32>) kernel
          attributes {known_block_size = array<i32: 64, 1, 1>} {
        %c0 = arith.constant 0 : index
        %own = gpu.block_id x
        %d = lane.descriptor %sums : memref<16x16xf32> -> !target
        %all = lane.acc_splat %x : !lane.acc<16x16xf32>
        lane.acc_add %all, %d(%c0, %c0) turn %own of %counter[] : !lane.acc<16x16xf32>, !target, memref<i32>
        gpu.return
      }
    }
    ```
  }];
  let arguments = (ins Lane_AccType:$value, Lane_DescriptorType:$descriptor,
                       Variadic<Index>:$indices, Optional<Index>:$turn,
                       Optional<StridedMemRefOf<[I32]>>:$counters,
                       Variadic<Index>:$counter_indices);
  let assemblyFormat = [{
    $value `,` $descriptor `(` $indices `)`
    (`turn` $turn^ `of` $counters `[` $counter_indices `]`)? attr-dict
    `:` qualified(type($value)) `,` qualified(type($descriptor))
    (`,` type($counters)^)?
  }];
  let hasVerifier = 1;
}

#endif // LANEWISE_DIALECT_LANETILEOPS_TD

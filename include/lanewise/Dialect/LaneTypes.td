//===- LaneTypes.td - Types of the tile ops ----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANETYPES_TD
#define LANEWISE_DIALECT_LANETYPES_TD

include "lanewise/Dialect/LaneAttributes.td"

class Lane_Type<string name, string typeMnemonic> : TypeDef<Lane_Dialect, name> {
  let mnemonic = typeMnemonic;
}

class Lane_MatrixType<string name, string typeMnemonic, dag more = (ins)>
    : Lane_Type<name, typeMnemonic> {
  let parameters = !con((ins ArrayRefParameter<"int64_t">:$shape,
                             "::mlir::Type":$elementType), more);
  let genVerifyDecl = 1;
}

class Lane_LaidOutType<string name, string typeMnemonic>
    : Lane_MatrixType<name, typeMnemonic,
          (ins OptionalParameter<"std::optional<Layout>">:$layout)> {
  let assemblyFormat =
      "`<` custom<Matrix>($shape, $elementType) (`,` $layout^)? `>`";
}

def Lane_DescriptorType : Lane_LaidOutType<"Descriptor", "descriptor"> {
  let summary = "A memref, cut into tiles";
  let description = [{
    `!lane.descriptor<128x64xf16, col_major>` gives the shape of a tile, and the
    layout of the memref. Sizes are multiples of 16, up to 256. For
    `lane.acc_load` and `lane.acc_store`, a size may also be 1.

    In every tile type a size may be `?`, and the layout may be left out.
    `lane-lower` works them out after it has inlined calls and answered target
    queries. So one function can serve every major and every chip.
  }];
}

def Lane_TileType : Lane_LaidOutType<"Tile", "tile"> {
  let summary = "An operand of multiplies";
  let description = [{
    `!lane.tile<128x64xf16, col_major>` comes from a descriptor of that shape and
    layout, or from an accumulator. How its elements are placed is the
    compiler's affair. They are f64, f32, f16, bf16, i8, f8E4M3FN, f8E5M2 or one
    of the two FNUZ types.

    A tile of i16 is not multiplied. It holds the metadata of a sparse operand,
    or packed codes for `lane.tile_to_acc`, and if `row_major` may have just 8
    columns. A tile of i32 holds only such codes. A `row_major` tile of
    f8E8M0FNU holds scales, in 4 or 8 rows whose length is a power of two.
    A `row_major` tile of one such row brings `lane.tile_to_acc` a number for
    each column of an accumulator, such as a bias.
  }];
}

def Lane_RingType : Lane_Type<"Ring", "ring"> {
  let summary = "A queue of stages in workgroup memory";
  let description = [{
    Each stage of `!lane.ring<!a, !b>` holds one tile of each type in the list.
  }];
  let parameters = (ins ArrayRefParameter<"TileType">:$tiles);
  let assemblyFormat = "`<` custom<Tiles>($tiles) `>`";
}

def Lane_AccType : Lane_MatrixType<"Acc", "acc"> {
  let summary = "A matrix that the workgroup holds together";
  let description = [{
    `!lane.acc<128x256xf32>` lives in registers, or in tensor memory while it is
    multiplied into. It is a value, and passes through `scf` ops. Sizes are
    multiples of 16, up to 256, or 1 as after a reduction.
  }];
  let assemblyFormat = "`<` custom<Matrix>($shape, $elementType) `>`";
}

#endif // LANEWISE_DIALECT_LANETYPES_TD

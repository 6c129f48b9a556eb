//===- Parts.h - Makes and changes fusions ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_PARTS_H
#define LANEWISE_LIB_OFFLOAD_FUSE_PARTS_H

#include "Offload/Analysis/Sizes.h"
#include "Offload/Analysis/Subscripts.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::lane::offload {

/// A fusion with the attributes of `like`, which takes the blocks `parts`.
FusionOp createLike(OpBuilder &b, FusionOp like, ValueRange outputs,
                    ArrayRef<Block *> parts);
SmallVector<Block *> getParts(FusionOp op);
/// A block with clones of the ops of `part`, which is in no region.
std::unique_ptr<Block> clonePart(Block &part);

/// A tensor of the type and the sizes of `like`.
Value createEmpty(CodeBuilder &b, Sizes &sizes, Value like);

/// One of the sizes `shape`.
Value createEmpty(CodeBuilder &b, Sizes &sizes, const Shape &shape,
                  Type element);
/// What a row of `length` is padded to. Chips are slow to write a part of 32
/// bytes, and TMA is slow to fill out a row of a tile.
int64_t padRow(int64_t length, Type element);

/// A fusion of one part, with an axis for each size of `shape` that is not 1.
/// `body` gets the subscripts of a place in that shape.
FusionOp createFusion(CodeBuilder &b, Sizes &sizes, StringRef kind,
                      const Shape &shape, ValueRange outputs,
                      function_ref<void(ArrayRef<Subscript>)> body);
/// Gives zero where `isInside` does not hold.
Value readOrZero(CodeBuilder &b, Value source, ArrayRef<Subscript> subscripts,
                 Value isInside);
/// Between two tensors, or two memrefs.
FusionOp createCopy(CodeBuilder &b, Sizes &sizes, Value from, Value to);

/// Builds all of `part` but its writes, at the subscripts that `known` has for
/// its axes. It reads only where `mask` holds, which may be null.
IRMapping cloneFormula(CodeBuilder &b, Block &part,
                       DenseMap<Value, Subscript> known, Value mask = {});
/// Builds the one block of `region`, and gives what that yields.
Tuple cloneRegion(OpBuilder &b, Region &region, ValueRange arguments,
                  IRMapping mapping = {});

/// Erases the ops of a formula that nothing needs. Its axes stay.
void eraseUnused(Block &part);
/// Whether `use` takes the index of an axis as a number, and not as a subscript
/// or as the name of the axis.
bool isComputedWith(OpOperand &use);
/// Erases an axis that only reductions still name.
void eraseAxis(Value index);
/// Lets one read of a formula serve all that are the same.
void shareReads(Block &part);
/// The same for all its other ops that have no regions.
void shareValues(Block &part);

/// Without its reductions, a fusion may be no more than a map.
void settleKind(FusionOp op);

bool isWhole(FusionOp op, unsigned output);
/// The line of the source at which `op` stands, or 0.
int32_t getLine(Operation *op);
/// Notes that `to` also stands for the ops of `from`.
void addLines(FusionOp to, FusionOp from);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_PARTS_H

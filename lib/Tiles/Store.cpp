//===- Store.cpp - Stores an accumulator ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Store.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

/// Calls `fn` with each run of `run` values along n, and its row and column in
/// the tensor's tile.
static void forEachRun(TileBuilder &b, const Tensor &tensor, Matrix &matrix,
                       unsigned run,
                       function_ref<void(ArrayRef<Value>, Value, Value)> fn) {
  ArrayRef<int64_t> shape = DescriptorOp(tensor.op).getType().getShape();
  Value firstM = b.pin(b.getThreadStart(0, shape[0])),
        firstN = b.pin(b.getThreadStart(1, shape[1]));
  SmallVector<unsigned> alongN = b.tiles.layout[1].getOffsets(shape[1]);
  for (auto [row, alongM] :
       llvm::enumerate(b.tiles.layout[0].getOffsets(shape[0]))) {
    for (unsigned column = 0; column < matrix.columns; column += run) {
      Value m = b.add(firstM, alongM), n = b.add(firstN, alongN[column]);
      fn({&matrix.at(row, column), run}, tensor.isRowMajor ? m : n,
         tensor.isRowMajor ? n : m);
    }
  }
}

static void storeElements(TileBuilder &b, const Window &window,
                          Matrix &matrix) {
  const Tensor &tensor = window.tensor;
  forEachRun(b, tensor, matrix, 1,
             [&](ArrayRef<Value> values, Value row, Value column) {
               window.visit(b, row, column, [&](ValueRange indices) {
                 memref::StoreOp::create(
                     b, b.round(values.front(), tensor.element),
                     DescriptorOp(tensor.op).getSource(), indices);
               });
             });
}

/// For a tile that is aligned and lies inside the tensor.
static void storeVectors(TileBuilder &b, const Window &window, Matrix &matrix) {
  const Tensor &tensor = window.tensor;
  unsigned run = tensor.isRowMajor
                     ? std::min(b.tiles.layout[1].run,
                                plan::kChunkBytes / tensor.elementBytes)
                     : 1;
  auto type = MemRefType::get(
      ShapedType::kDynamic, tensor.element,
      b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, 1),
      cast<MemRefType>(tensor.buffer.getType()).getMemorySpace());
  Value flat = memref::ReinterpretCastOp::create(
      b, type, tensor.buffer,
      OpFoldResult(b.add(tensor.offset, b.toIndex(window.first))),
      OpFoldResult(
          b.toIndex(b.mul(tensor.strides[1], tensor.rows + tensor.columns))),
      OpFoldResult(b.getIndexAttr(1)));
  forEachRun(
      b, tensor, matrix, run,
      [&](ArrayRef<Value> values, Value row, Value column) {
        Value index =
            b.add(b.mul(b.toI64(row), tensor.strides[1]), b.toI64(column));
        vector::StoreOp::create(b, b.round(b.toVector(values), tensor.element),
                                flat, b.toIndex(index), /*nontemporal=*/false,
                                llvm::Align(run * tensor.elementBytes));
      });
}

void lane::lowerStore(AccStoreOp op, const Tensor &tensor, TmaStores &tma) {
  std::optional<TmaStore> store = tma.plan(op, tensor);
  TileBuilder b(tma.tiles, op);
  Matrix matrix = b.unpack(op.getValue());
  Window window(b, tensor, op.getIndices());
  Value isFast = b.likely(b.both(
      window.isRegular, store ? window.hasWholeChunks(b) : window.isInside(b)));
  auto slowly = [&] { storeElements(b, window, matrix); };
  if (store)
    return store->emit(b, isFast, window, matrix, slowly);
  b.when(isFast, [&] { storeVectors(b, window, matrix); }, slowly);
}

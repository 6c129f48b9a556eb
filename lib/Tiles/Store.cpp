//===- Store.cpp - Stores an accumulator ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Accumulators.h"
#include "Tiles/Ptx.h"
#include "Tiles/TensorMaps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using plan::SharedLayout;

/// A subgroup hands TMA chunks of one atom's rows and this many columns.
constexpr unsigned kChunkColumns = 64;

static Value round(TileBuilder &b, Value value, Type element) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  return arith::TruncFOp::create(b, withElement(value.getType(), element),
                                 value);
}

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
                     b, round(b, values.front(), tensor.element),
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
        vector::StoreOp::create(b, round(b, b.toVector(values), tensor.element),
                                flat, b.toIndex(index), /*nontemporal=*/false,
                                llvm::Align(run * tensor.elementBytes));
      });
}

unsigned StoreLowering::countBuffers(unsigned chunkBytes, unsigned chunks) {
  if (bytesPerSubgroup == 0) {
    unsigned spare = tiles.getSpareBytes() / tiles.getNumSubgroups();
    if (spare < chunkBytes)
      return 0;
    bytesPerSubgroup = std::min(llvm::bit_floor(spare), chunks * chunkBytes);
    stagingOffset =
        tiles.allocate(bytesPerSubgroup * tiles.getNumSubgroups(), 1024);
    TileBuilder b = tiles.beforeEnd();
    ptx(b, "cp.async.bulk.wait_group 0");
  }
  return bytesPerSubgroup / chunkBytes;
}

/// Each subgroup stages and stores its own share, so none waits for another,
/// and the last chunks drain while the next multiply runs.
void StoreLowering::storeByTma(TileBuilder &b, const Window &window,
                               Matrix &matrix, const SharedLayout &chunk,
                               Value map, unsigned buffers) {
  const Tensor &tensor = window.tensor;
  unsigned rank = window.coordinates.size(), perChunk = chunk.inner / 4,
           number = 0;
  std::string text = llvm::formatv(
      "cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$0]", rank,
      spellTensorOperand(1, rank));
  Value own = b.swizzle(chunk, b.getLinear(chunk, b.rem(tiles.lane, 16),
                                           b.mul(b.div(tiles.lane, 16), 8)));
  Value staging = b.add(b.mul(tiles.subgroup, bytesPerSubgroup), stagingOffset);
  SmallVector<unsigned> rows = tiles.layout[0].getOffsets(tensor.rows);
  for (unsigned row = 0; row < matrix.rows; row += 2) {
    for (unsigned first = 0; first < matrix.columns;
         first += perChunk, ++number) {
      Value buffer = b.add(staging, number % buffers * chunk.getBytes());
      if (number == 0 || number >= buffers) {
        ptx(b, "cp.async.bulk.wait_group.read " +
                   Twine(number == 0 ? 0 : buffers - 1));
        ptx(b, "bar.warp.sync -1");
      }
      for (unsigned column = 0; column < perChunk; column += 4) {
        Tuple operands = {
            getSharedAddress(b, b.advance(chunk, buffer, own, 0, column * 4))};
        for (unsigned word : llvm::seq(4U)) {
          Value pair = b.toVector(
              {&matrix.at(row + word % 2, first + column + word / 2 * 2), 2});
          operands.push_back(
              b.bitcast(round(b, pair, tensor.element), b.getI32Type()));
        }
        ptx(b,
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4}",
            operands);
      }
      ptx(b, "fence.proxy.async.shared::cta");
      ptx(b, "bar.warp.sync -1");
      inOneLane(b, [&] {
        Tuple operands = {getSharedAddress(b, buffer)};
        operands.append(getTensorOperands(
            b, map, window,
            b.add(b.getSubgroupStart(0, tensor.rows), rows[row]),
            b.add(b.getSubgroupStart(1, tensor.columns), first * 4)));
        ptx(b, text, operands);
        ptx(b, "cp.async.bulk.commit_group");
      });
    }
  }
}

void StoreLowering::lower(AccStoreOp op, const Tensor &tensor) {
  Matrix share = tiles.getShare(op.getValue().getType());
  bool hasStMatrix =
      tiles.has(Feature::Tma) && (tiles.engine == plan::Engine::Wgmma ||
                                  tiles.engine == plan::Engine::MmaSync);
  SharedLayout chunk = SharedLayout::getSwizzled(
      tiles.layout[0].atom, std::min(kChunkColumns, share.columns * 4), 2);
  unsigned buffers = 0;
  if (hasStMatrix && tensor.isRowMajor && tensor.elementBytes == 2 &&
      !matchPattern(tensor.isRegular, m_Zero()))
    buffers = countBuffers(chunk.getBytes(),
                           share.rows * share.columns * 2 / chunk.inner);
  Value map = buffers ? maps.get(tensor, chunk, chunk.outer) : Value();

  TileBuilder b(tiles, op);
  Matrix matrix = b.unpack(op.getValue());
  Window window(b, tensor, op.getIndices());
  b.when(
      b.both(window.isRegular,
             map ? window.hasWholeChunks(b) : window.isInside(b)),
      [&] {
        map ? storeByTma(b, window, matrix, chunk, map, buffers)
            : storeVectors(b, window, matrix);
      },
      [&] { storeElements(b, window, matrix); });
}

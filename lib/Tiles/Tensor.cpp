//===- Tensor.cpp - A descriptor's memref, at run time --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Tensor.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using plan::kChunkBytes;

constexpr size_t kMostTmaDimensions = 5;

/// Sizes and coordinates are 32-bit numbers.
constexpr int64_t kSizeLimit = int64_t(1) << 31;

/// TMA's limit on a stride in bytes, and one that keeps the offsets of AMD's
/// buffer loads within 31 bits.
constexpr int64_t kStrideLimit = int64_t(1) << 40, kBufferStrideLimit = 1 << 23;

Tuple Tensor::reorder(ValueRange values) const {
  Tuple result(values);
  if (!isRowMajor)
    std::swap(result[result.size() - 2], result.back());
  std::reverse(result.begin(), result.end());
  return result;
}

static Value isAligned(TileBuilder &b, Value elements, unsigned elementBytes) {
  return b.isEqual(b.rem(elements, kChunkBytes / elementBytes), 0);
}

Tensor::Tensor(TileKernel &tiles, DescriptorOp op)
    : op(op), element(op.getType().getElementType()),
      isRowMajor(op.getType().getLayout() == Layout::RowMajor),
      elementBytes(element.getIntOrFloatBitWidth() / 8),
      rows(op.getType().getShape()[!isRowMajor]),
      columns(op.getType().getShape()[isRowMajor]) {
  TileBuilder b(tiles, op);
  auto parts = memref::ExtractStridedMetadataOp::create(b, op.getSource());
  auto materialise = [&](ArrayRef<OpFoldResult> values) {
    return reorder(llvm::map_to_vector(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), values),
        [&](Value value) { return b.toI64(value); }));
  };
  buffer = parts.getBaseBuffer();
  offset = getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           parts.getConstifiedMixedOffset());
  sizes = materialise(parts.getConstifiedMixedSizes());
  strides = materialise(parts.getConstifiedMixedStrides());
  address = b.add(b.toI64(memref::ExtractAlignedPointerAsIndexOp::create(
                      b, op.getSource())),
                  b.mul(b.toI64(offset), elementBytes));

  isRegular = b.both(b.isEqual(strides[0], 1), isAligned(b, address, 1));
  if (matchPattern(offset, m_Constant()))
    isRegular = b.both(isRegular, isAligned(b, offset, elementBytes));
  for (auto [dimension, size] : llvm::enumerate(sizes)) {
    isRegular = b.both(isRegular, b.isBelow(b.sub(size, 1), kSizeLimit - 1));
    if (dimension == 0)
      continue;
    Value stride = strides[dimension];
    int64_t limit = dimension == 1 && tiles.has(Feature::Mfma)
                        ? kBufferStrideLimit
                        : kStrideLimit;
    isRegular = b.both(b.both(isRegular, isAligned(b, stride, elementBytes)),
                       b.isBelow(b.sub(stride, 1), limit / elementBytes - 1));
  }
  if (tiles.has(Feature::Tma) && sizes.size() > kMostTmaDimensions)
    isRegular = b.boolean(false);
}

Window::Window(TileBuilder &b, const Tensor &tensor, ValueRange indices)
    : tensor(tensor), coordinates(tensor.reorder(indices)),
      first(b.constant(b.getI64Type(), 0)) {
  Value bits = first, hasBatch = b.boolean(true);
  for (auto [dimension, coordinate] : llvm::enumerate(coordinates)) {
    coordinate = b.resize(coordinate, b.getI64Type(), /*isSigned=*/true);
    bits = b.make<OrIOp>(coordinate, bits);
    first = b.add(b.mul(coordinate, tensor.strides[dimension]), first);
    if (dimension >= 2)
      hasBatch =
          b.both(hasBatch, b.isBelow(coordinate, tensor.sizes[dimension]));
  }
  address = b.add(tensor.address, b.mul(first, tensor.elementBytes));
  isRegular = b.both(b.both(tensor.isRegular, b.isBelow(bits, kSizeLimit)),
                     isAligned(b, coordinates[0], tensor.elementBytes));
  auto countInside = [&](unsigned dimension, unsigned extent) {
    Value left = b.sub(b.toI32(tensor.sizes[dimension]),
                       b.toI32(coordinates[dimension]));
    return b.make<MinSIOp>(b.make<MaxSIOp>(left, 0), extent);
  };
  columns = countInside(0, tensor.columns);
  rows = b.select(hasBatch, countInside(1, tensor.rows), b.i32(0));

  if (b.getTarget().getVendor() != Vendor::Generic &&
      matchPattern(isRegular, m_Zero()))
    b.emitRemark() << "this tile is copied one element at a time; on "
                   << b.getTarget().getName()
                   << " a fast copy needs its first element and its strides to "
                      "be multiples of 16 bytes, and at most 5 dimensions for "
                      "TMA";
}

Value Window::hasWholeChunks(TileBuilder &b) const {
  return isAligned(b, columns, tensor.elementBytes);
}

Value Window::isInside(TileBuilder &b) const {
  return b.both(b.isEqual(rows, tensor.rows),
                b.isEqual(columns, tensor.columns));
}

void Window::visit(TileBuilder &b, Value row, Value column,
                   function_ref<void(ValueRange)> access,
                   function_ref<void()> otherwise) const {
  Tuple place = coordinates;
  place[0] = b.add(place[0], b.toI64(column));
  place[1] = b.add(place[1], b.toI64(row));
  Value exists = b.boolean(true);
  for (auto [coordinate, size] : llvm::zip(place, tensor.sizes)) {
    exists = b.both(exists, b.isBelow(coordinate, size));
    coordinate = b.toIndex(coordinate);
  }
  if (!tensor.isRowMajor)
    std::swap(place[0], place[1]);
  std::reverse(place.begin(), place.end());
  b.when(exists, [&] { access(place); }, otherwise);
}

//===- GlobalMatrix.cpp - The memref behind a descriptor ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/GlobalMatrix.h"

#include "Dialect/Interleave.h"
#include "Support/Remarks.h"
#include "Tiles/Expand/Lines.h"
#include "Tiles/Rules.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr size_t kMostMapDimensions = 5;
/// Sizes and coordinates are 32-bit numbers.
constexpr int64_t kSizeLimit = int64_t(1) << 31;
/// A tensor map's limit on a stride in bytes, and one that keeps the positions
/// in a buffer within 31 bits.
constexpr int64_t kStrideLimit = int64_t(1) << 40, kBufferStrideLimit = 1 << 23;
/// What TMA fills with, which is a NaN in both f16 and bf16.
constexpr int64_t kNaNBits = 0x7FF7;

/// Puts a list in memref order into that of a `GlobalMatrix`, or back.
template <typename List>
static List reorder(List list, const GlobalMatrix &matrix, bool back = false) {
  if (!back)
    std::reverse(list.begin(), list.end());
  if (matrix.innerDim == 0 && !matrix.hasScatteredLines() && !matrix.slice)
    std::swap(list[0], list[1]);
  if (back)
    std::reverse(list.begin(), list.end());
  return list;
}

static Expression isAligned(Expression elements, unsigned elementBytes) {
  return elements % (kChunkBytes / elementBytes) == 0;
}

/// Takes the entry for the slices out of a list in the order of a matrix.
static Expression takeSlices(SmallVector<Expression> &list) {
  Expression entry = list.end()[-2];
  list.erase(list.end() - 2);
  return entry;
}

bool GlobalMatrix::hasSeparateLines() const {
  if (slice || hasScatteredLines())
    return false;
  APInt size, stride;
  if (matchPattern(Value(sizes[0]), m_ConstantInt(&size)) &&
      matchPattern(Value(strides[1]), m_ConstantInt(&stride)))
    return size.sle(stride);
  Value source = DescriptorOpInterface(op).getSource();
  while (auto cast = source.getDefiningOp<memref::CastOp>())
    source = cast.getSource();
  if (auto view = source.getDefiningOp<memref::ReinterpretCastOp>();
      view && innerDim == 1 &&
      isEqualConstantIntOrValue(view.getMixedSizes().back(),
                                view.getMixedStrides().end()[-2]))
    return true;
  auto type = dyn_cast<MemRefType>(source.getType());
  return type && type.getLayout().isIdentity() && innerDim == 1;
}

Expression GlobalMatrix::getDistance(Expression line, Expression inner) const {
  Type type = Value(line).getType();
  if (slice)
    inner = inner / slice * sliceStride.resize(type) + inner % slice;
  return line * strides[1].resize(type) + inner;
}

Expression GlobalMatrix::canStartAt(Expression inner) const {
  return slice ? inner % slice == 0 : isAligned(inner, elementBytes);
}

/// Makes the slices part of dimension 0. A tensor map needs each to be dense
/// along dimension 1, and aligned to its own size.
static void joinSlices(TileBuilder &b, GlobalMatrix &matrix) {
  Expression bits = matrix.address;
  for (Expression stride : llvm::drop_begin(matrix.strides))
    bits = stride * matrix.elementBytes | bits;
  matrix.sliceStride = takeSlices(matrix.strides);
  matrix.sizes[0] = takeSlices(matrix.sizes) * matrix.slice;
  matrix.isRegular = matrix.isRegular & (matrix.sizes[0] < kSizeLimit) &
                     (bits % (matrix.slice * matrix.elementBytes) == 0) &
                     (matrix.strides[1] == matrix.slice);
  if (b.has(Feature::Mfma))
    matrix.isRegular =
        matrix.isRegular &
        (matrix.sliceStride < kBufferStrideLimit / matrix.elementBytes);
}

Expression Slide::divide(Expression number) const {
  if (APInt known;
      matchPattern(Value(places), m_ConstantInt(&known)) && known.isPowerOf2())
    return number >> known.logBase2();
  return ((number * 2).toI64() * reciprocal.toI64() >> 32).toI32() >> shift;
}

/// The message of an assertion takes a call, at which ptxas would stop
/// overlapping `wgmma`. The simulator gives one anyway.
static void stopUnless(TileBuilder &b, Expression condition) {
  b.when(!b.likely(condition), [&] {
    if (b.getTarget().getVendor() == Vendor::Generic)
      cf::AssertOp::create(b, condition, "this window has too many places");
    else
      LLVM::Trap::create(b);
  });
}

static void addSlides(TileBuilder &b, GlobalMatrix &matrix,
                      WindowDescriptorOp op) {
  auto limit = [](Expression value) {
    return value.apply<arith::MinUIOp>(kMostPlaces + 1);
  };
  Expression all = limit(matrix.sizes.back()), fits = b.truth(true);
  for (auto [stride, before, given] : llvm::reverse(
           llvm::zip_equal(op.getStrides(), op.getBefore(), op.getPlaces()))) {
    Expression places = b.of(b.resize(given, b.getI64Type(), /*isSigned=*/true))
                            .apply<arith::MaxSIOp>(0),
               divisor = limit(places).apply<arith::MaxUIOp>(1),
               shift = b.of(
                   b.highestBit(b.resize(divisor * 2 - 1, b.getMaskType()))),
               reciprocal =
                   (divisor.of(kMostPlaces + 1) << shift.toI64()) / divisor + 1;
    int64_t room = kLongestSlide - std::abs(before);
    fits = fits & (matrix.sizes[matrix.slides.size() + 1] < room + 1) &
           (places < room / stride + 1);
    all = limit(all * limit(places));
    matrix.isRegular = matrix.isRegular & (places != 0);
    matrix.slides.push_back(
        {stride, before, places, reciprocal.toI32(), shift});
  }
  stopUnless(b, fits & (all < kMostPlaces + 1));
  matrix.numPlaces = all.toI32();
}

GlobalMatrix::GlobalMatrix(TileBuilder &b, DescriptorOpInterface op)
    : op(op), element(getElementType(op)), elementBytes(getBytes(element)),
      innerDim(op.getType().getLayout() == Layout::RowMajor),
      lines(getShape(op)[1 - innerDim]), length(getShape(op)[innerDim]),
      slice(getSliceBytes(op) / elementBytes) {
  auto parts = memref::ExtractStridedMetadataOp::create(b, op.getSource());
  auto materialise = [&](OpFoldResult value) {
    return b.of(getValueOrCreateConstantIndexOp(b, b.getLoc(), value));
  };
  for (auto [size, stride] :
       llvm::zip_equal(reorder(parts.getConstifiedMixedSizes(), *this),
                       reorder(parts.getConstifiedMixedStrides(), *this))) {
    sizes.push_back(materialise(size).toI64());
    strides.push_back(materialise(stride).toI64());
  }
  buffer = parts.getBaseBuffer();
  offset = materialise(parts.getConstifiedMixedOffset());
  address =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, op.getSource()))
          .toI64() +
      offset.toI64() * elementBytes;

  isRegular = (strides[0] == 1) & isAligned(address, 1);
  if (matchPattern(Value(offset), m_Constant()))
    isRegular = isRegular & isAligned(offset, elementBytes);
  for (auto [dimension, size, stride] : llvm::enumerate(sizes, strides)) {
    isRegular = isRegular & (size - 1 < kSizeLimit - 1);
    if (dimension == 0)
      continue;
    int64_t limit = dimension == 1 && b.has(Feature::Mfma) ? kBufferStrideLimit
                                                           : kStrideLimit;
    isRegular = isRegular & isAligned(stride, elementBytes) &
                (stride - 1 < limit / elementBytes - 1);
  }
  if (slice)
    joinSlices(b, *this);
  if (auto gather = dyn_cast<GatherDescriptorOp>(*op))
    table = gather.getTable();
  if (auto window = dyn_cast<WindowDescriptorOp>(*op))
    addSlides(b, *this, window);
  // Outside a ring, a single row or column has only a few elements for each
  // thread.
  if ((b.has(Feature::Tma) && !table && sizes.size() > kMostMapDimensions) ||
      (isLine() && llvm::none_of(op->getUsers(), llvm::IsaPred<RingOp>)))
    isRegular = b.truth(false);
}

Value GlobalMatrix::getFill(TileBuilder &b) const {
  return b.constant(b.getBitsType(element), fillsWithNaN() ? kNaNBits : 0);
}

Window::Window(TileBuilder &b, const GlobalMatrix &matrix, ValueRange indices)
    : matrix(matrix), first(b.number(0).toI64()) {
  for (Value index : reorder(Tuple(indices), matrix))
    coordinates.push_back(
        b.of(b.resize(index, b.getI64Type(), /*isSigned=*/true)));
  if (matrix.slice)
    coordinates[0] = takeSlices(coordinates) * matrix.slice + coordinates[0];
  Expression bits = first, hasBatch = b.truth(true);
  for (auto [dimension, coordinate] : llvm::enumerate(coordinates)) {
    bits = coordinate | bits;
    if (dimension >= 2)
      hasBatch = hasBatch & (coordinate < matrix.sizes[dimension]);
  }
  auto multiply = [&](size_t dimension, unsigned unit) {
    if (dimension == 0 && matrix.slice)
      return coordinates[0] / matrix.slice * (matrix.sliceStride * unit);
    Expression place = coordinates[dimension],
               stride = matrix.strides[dimension] * unit;
    // A regular tile's line, and a buffer's stride, have 32 bits.
    if (dimension == 1 && b.has(Feature::Mfma) && !matrix.hasScatteredLines())
      return place.toI32().toI64() * stride.toI32().toI64();
    return place * stride;
  };
  // The outer terms change least often, and a loop then keeps only their sum.
  auto addTerms = [&](Expression sum, unsigned unit) {
    for (size_t dimension : llvm::reverse(llvm::seq(coordinates.size())))
      sum = multiply(dimension, unit) + sum;
    return sum;
  };
  first = addTerms(first, 1);
  // A buffer needs only the address, and so its loop only strides in bytes.
  address = b.has(Feature::Mfma) ? addTerms(matrix.address, matrix.elementBytes)
                                 : matrix.address + first * matrix.elementBytes;
  isRegular = matrix.isRegular & (bits < kSizeLimit) &
              matrix.canStartAt(coordinates[0]);
  auto countInside = [&](unsigned dimension, unsigned extent) {
    Expression size = matrix.sizes[dimension].toI32(),
               start = coordinates[dimension].toI32();
    // Buffers and the TDM take scalar registers, which cannot clamp to both
    // ends.
    if (b.has(Feature::Tdm) || b.has(Feature::Mfma))
      return (size - start.apply<arith::MinSIOp>(size))
          .apply<arith::MinUIOp>(extent);
    return (size - start)
        .apply<arith::MaxSIOp>(0)
        .apply<arith::MinSIOp>(extent);
  };
  length = countInside(0, matrix.length);
  lines = b.number(0).unless(hasBatch, countInside(1, matrix.lines));

  if (!matrix.isLine() && !matrix.hasScatteredLines() &&
      b.getTarget().getVendor() != Vendor::Generic &&
      matchPattern(Value(isRegular), m_Zero()))
    emitFallback(b.getLoc(), Stage::Lower, "ElementCopies")
        << "this tile is copied one element at a time; on "
        << b.getTarget().getName()
        << " a fast copy needs its first element and its strides to "
           "be multiples of 16 bytes, and at most 5 dimensions for "
           "TMA";
}

Corner Window::findCorner(Expression line) const {
  Corner corner = {{coordinates.front().toI32()}};
  Expression rest = coordinates.back().toI32() + line;
  for (auto [slide, offset] :
       llvm::zip(matrix.slides, llvm::drop_begin(coordinates))) {
    Expression next = slide.divide(rest);
    corner.coordinates.push_back(
        (rest - next * slide.places.toI32()) * slide.stride - slide.before);
    corner.offsets.push_back(offset.toI32());
    rest = next;
  }
  corner.coordinates.push_back(rest);
  return corner;
}

Expression Window::hasWholeChunks() const {
  return isAligned(length, matrix.elementBytes);
}

/// This takes one comparison for each coordinate, as all else is
/// loop-invariant.
Expression Window::isInside() const {
  Expression inside = matrix.isRegular & matrix.canStartAt(coordinates[0]);
  if (matrix.hasScatteredLines())
    return inside.of(0);
  unsigned extents[] = {matrix.length, matrix.lines};
  for (auto [dimension, coordinate, size] :
       llvm::enumerate(coordinates, matrix.sizes))
    inside = inside &
             (coordinate <
              (dimension < 2
                   ? (size - (extents[dimension] - 1)).apply<arith::MaxSIOp>(0)
                   : size));
  return inside;
}

std::pair<Tuple, Expression> Window::find(TileBuilder &b, Spot spot) const {
  SmallVector<Expression> place = coordinates;
  place[0] = place[0] + spot[matrix.innerDim].toI64();
  place[1] = place[1] + spot[1 - matrix.innerDim].toI64();
  Expression exists = b.truth(true);
  Tuple indices;
  for (auto [coordinate, size] : llvm::zip_equal(place, matrix.sizes)) {
    exists = exists & (coordinate < size);
    indices.push_back(coordinate.toIndex());
  }
  if (matrix.slice) {
    indices.insert(indices.end() - 1, (place[0] / matrix.slice).toIndex());
    indices[0] = (place[0] % matrix.slice).toIndex();
  }
  return {reorder(indices, matrix, /*back=*/true), exists};
}

Value Window::loadBits(TileBuilder &b, Spot spot) const {
  std::pair<Tuple, Expression> found = find(b, spot);
  return b
      .choose(
          found.second,
          [&] {
            return Tuple{b.toBits(memref::LoadOp::create(
                b, DescriptorOpInterface(matrix.op).getSource(), found.first))};
          },
          [&] { return Tuple{matrix.getFill(b)}; })
      .front();
}

void Window::write(TileBuilder &b, Value value, Value memory,
                   ValueRange indices) const {
  auto vector = dyn_cast<VectorType>(value.getType());
  if (adds) {
    Tuple own = indices;
    for (Value element : b.split(value)) {
      AtomicAddOp::create(b, matrix.element, element, memory, own);
      own.back() = b.of(own.back()) + 1;
    }
  } else if (vector) {
    vector::StoreOp::create(
        b, value, memory, indices, /*nontemporal=*/false,
        llvm::Align(vector.getNumElements() * matrix.elementBytes));
  } else {
    memref::StoreOp::create(b, value, memory, indices);
  }
}

void Window::store(TileBuilder &b, Spot spot, Value element) const {
  std::pair<Tuple, Expression> found = find(b, spot);
  b.when(found.second, [&] {
    write(b, b.toElement(element, matrix.element),
          DescriptorOpInterface(matrix.op).getSource(), found.first);
  });
}

Value Window::flatten(TileBuilder &b) const {
  auto type = MemRefType::get(
      ShapedType::kDynamic, matrix.element,
      b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, 1),
      cast<MemRefType>(matrix.buffer.getType()).getMemorySpace());
  return memref::ReinterpretCastOp::create(
      b, type, matrix.buffer,
      OpFoldResult(Value(matrix.offset + first.toIndex())),
      OpFoldResult(Value(
          matrix.getDistance(first.of(matrix.lines), first.of(matrix.length))
              .toIndex())),
      OpFoldResult(b.getIndexAttr(1)));
}

/// `forEachRun` for vectors, with their index in the flattened window, and
/// their line.
static void forEachVector(
    TileBuilder &b, const GlobalMatrix &matrix, const TileLayout &layout,
    function_ref<void(unsigned, VectorType, Value, Expression)> visit) {
  unsigned run = std::gcd(layout.getRun(matrix.innerDim),
                          kChunkBytes / matrix.elementBytes);
  forEachRun(b, layout, run, [&](unsigned first, Spot spot) {
    visit(first, VectorType::get(run, matrix.element),
          matrix
              .getDistance(spot[1 - matrix.innerDim].toI64(),
                           spot[matrix.innerDim].toI64())
              .toIndex(),
          spot[1 - matrix.innerDim]);
  });
}

Share lane::loadShare(TileBuilder &b, const Window &window,
                      const TileLayout &layout, Type element) {
  const GlobalMatrix &matrix = window.matrix;
  auto loadVectors = [&] {
    Tuple values;
    Value flat = window.flatten(b);
    forEachVector(
        b, matrix, layout,
        [&](unsigned, VectorType type, Value index, Expression) {
          values.append(b.split(vector::LoadOp::create(
              b, type, flat, index, /*nontemporal=*/false,
              llvm::Align(type.getNumElements() * matrix.elementBytes))));
        });
    return values;
  };
  auto loadElements = [&] {
    Tuple values;
    forEachRun(b, layout, 1, [&](unsigned, Spot spot) {
      values.push_back(b.fromBits(window.loadBits(b, spot), matrix.element));
    });
    return values;
  };
  Share share = {layout, matrix.hasScatteredLines()
                             ? loadLines(b, window, layout)
                             : b.choose(b.likely(window.isInside()),
                                        loadVectors, loadElements)};
  for (Value &value : share.values)
    value = b.toElement(value, element);
  return share;
}

void lane::storeElements(TileBuilder &b, const Window &window,
                         const Share &share) {
  b.when(b.holdsOriginal(share.layout), [&] {
    if (window.matrix.hasScatteredLines())
      return storeLines(
          b, window, share,
          /*isRare=*/!matchPattern(Value(window.isRegular), m_Zero()));
    forEachRun(b, share.layout, 1, [&](unsigned number, Spot spot) {
      window.store(b, spot, share.values[number]);
    });
  });
}

void lane::storeShare(TileBuilder &b, const Window &window,
                      const Share &share) {
  const GlobalMatrix &matrix = window.matrix;
  if (matrix.hasScatteredLines())
    return b.when(b.holdsOriginal(share.layout),
                  [&] { storeLines(b, window, share); });
  // A descriptor is made in a loop to cut lines off, so its tiles are seldom
  // whole.
  bool cutsLines = isMadeInLoop(DescriptorOpInterface(matrix.op));
  auto storeVectors = [&] {
    Value flat = window.flatten(b);
    forEachVector(
        b, matrix, share.layout,
        [&](unsigned first, VectorType type, Value index, Expression line) {
          unsigned run = type.getNumElements();
          b.when(cutsLines ? line < window.lines : b.truth(true), [&] {
            window.write(
                b,
                b.toElement(
                    b.toVector(ArrayRef(share.values).slice(first, run)),
                    matrix.element),
                flat, index);
          });
        });
  };
  b.when(
      b.likely(cutsLines ? window.isRegular & (window.length == matrix.length)
                         : window.isInside()),
      [&] { b.when(b.holdsOriginal(share.layout), storeVectors); },
      [&] { storeElements(b, window, share); });
}

void lane::expandAdd(TileBuilder &b, AccAddOp op, const GlobalMatrix &matrix,
                     const Share &share) {
  Window window(b, matrix, op.getIndices());
  window.adds = true;
  if (!op.getTurn())
    return storeShare(b, window, share);
  Expression turn = b.of(op.getTurn()).toI32();
  b.when(b.getThread() == 0, [&] {
    b.repeat({}, [&](Tuple &) -> Value {
      return turn != Value(AtomicLoadOp::create(
                         b, b.getI32Type(), op.getCounters(),
                         op.getCounterIndices(), /*acquire=*/true));
    });
  });
  b.barrier();
  storeShare(b, window, share);
  b.barrier();
  b.when(b.getThread() == 0, [&] {
    AtomicStoreOp::create(b, turn + 1, op.getCounters(), op.getCounterIndices(),
                          /*release=*/true);
  });
}

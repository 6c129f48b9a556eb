//===- Lines.cpp - Tiles whose lines lie anywhere -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Lines.h"

#include "Support/Remarks.h"
#include "Tiles/Hoist.h"
#include "Tiles/Rules.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// No place has this number, and no tap brings this coordinate into an image.
constexpr int64_t kAbsent = kMostPlaces + 1;

static bool isNever(Expression condition) {
  return matchPattern(Value(condition), m_Zero());
}

static Expression clamp(Expression value, int64_t least, Expression most) {
  return value.apply<arith::MaxSIOp>(least).apply<arith::MinSIOp>(most);
}

Lines::Lines(TileBuilder &b, const Window &window, bool areNear)
    : b(b), window(window), matrix(window.matrix), areNear(areNear) {
  ArrayRef<Expression> at = window.coordinates;
  firstLine = matrix.table ? at[1] : at.back();
  first = firstLine.of(0);
  Expression exists = b.truth(true);
  if (matrix.table) {
    for (size_t batch : llvm::seq<size_t>(2, at.size())) {
      first = at[batch] * matrix.strides[batch] + first;
      exists = exists & (at[batch] < matrix.sizes[batch]);
    }
  } else if (areNear) {
    first = getFirstImage().toI64() * matrix.strides.back();
  }
  for (auto [number, slide] : llvm::enumerate(matrix.slides)) {
    Expression tap = at[number + 1];
    first = (tap - slide.before) * matrix.strides[number + 1] + first;
    exists = exists & (tap + kLongestSlide < 2 * kLongestSlide);
  }
  first = at[0] * matrix.strides[0] + first;

  Expression length = first.of(matrix.length),
             channel = clamp(at[0], -int64_t(matrix.length), matrix.sizes[0]);
  skipped = clamp(length.of(0) - channel, 0, length).toI32();
  channels = b.number(0).unless(
      exists, clamp(matrix.sizes[0] - channel, 0, length).toI32() - skipped);

  // No access depends on the size.
  constexpr int64_t kAnySize = int64_t(1) << 48;
  flat = memref::ReinterpretCastOp::create(
      b,
      MemRefType::get(
          ShapedType::kDynamic, matrix.element, AffineMap(),
          cast<MemRefType>(matrix.buffer.getType()).getMemorySpace()),
      matrix.buffer, OpFoldResult(b.getIndexAttr(0)),
      OpFoldResult(Value(b.index(kAnySize))), OpFoldResult(b.getIndexAttr(1)));
}

Expression Lines::getFirstPlace() const {
  return b.number(kAbsent).unless(
      firstLine + matrix.lines < kAbsent + matrix.lines, firstLine.toI32());
}

Expression Lines::getFirstImage() const {
  Expression rest = getFirstPlace().apply<arith::MaxSIOp>(0);
  for (const Slide &slide : matrix.slides)
    rest = slide.divide(rest);
  return rest;
}

/// A start is a sum over the quotients, so that only a test of the edges needs
/// the remainders. Each takes back what the one before has gone too far.
Lines::Place Lines::findPlace(Expression number) const {
  Expression rest = getFirstPlace() + number, exists = rest < matrix.numPlaces,
             start = toStart(rest.of(0)), excess = start;
  SmallVector<Expression, 3> corner;
  for (auto [slide, stride] :
       llvm::zip(matrix.slides, llvm::drop_begin(matrix.strides))) {
    Expression step = toStart(stride) * slide.stride, next = slide.divide(rest);
    start = toStart(rest) * (step - excess) + start;
    excess = step * toStart(slide.places);
    corner.push_back((rest - next * slide.places.toI32()) * slide.stride -
                     slide.before);
    rest = next;
  }
  Expression stride = toStart(matrix.strides.back());
  start = toStart(rest) * (stride - excess) + start;
  if (areNear)
    start = start - getFirstImage() * stride;
  corner.back() = rest.of(kAbsent).unless(exists, corner.back());
  return {{start, b.truth(true)}, corner};
}

Lines::Line Lines::findRow(Expression number) const {
  Expression entry = firstLine + number.toI64(),
             entries = b.of(b.createOrFold<memref::DimOp>(matrix.table, 0));
  auto read = [&] {
    return Tuple{b.resize(
        memref::LoadOp::create(b, matrix.table, Value(entry.toIndex())),
        b.getI64Type(), /*isSigned=*/true)};
  };
  Expression row = b.of(b.choose(entry < entries.toI64(), read, [&] {
                           return Tuple{entry.of(-1)};
                         }).front());
  return {toStart(row) * toStart(matrix.strides[1]), row < matrix.sizes[1]};
}

Lines::Line Lines::find(Expression number, std::optional<unsigned> key) {
  if (auto found = key ? known.find(*key) : known.end(); found != known.end())
    return found->second;
  Place place;
  {
    OpBuilder::InsertionGuard guard(b);
    for (Operation *outer = b.getBlock()->getParentOp();
         !outer->isAncestor(matrix.op); outer = outer->getParentOp()) {
      if (!isa<LoopLikeOpInterface>(outer))
        continue;
      if (!hoist(firstLine, outer) || !hoist(number, outer))
        break;
      b.setInsertionPoint(outer);
    }
    place = matrix.table ? Place{findRow(number)} : findPlace(number);
  }
  Line line = place.line;
  for (auto [corner, tap, size] :
       llvm::zip(place.corner, llvm::drop_begin(window.coordinates),
                 llvm::drop_begin(matrix.sizes)))
    line.exists = line.exists & (corner + tap.toI32() < size.toI32());
  if (key)
    known[*key] = line;
  return line;
}

Expression Lines::areWhole() const {
  Expression whole = channels == matrix.length;
  if (matrix.table)
    return whole;
  // Whether all `extent` elements from `from` on are among the first `size`.
  auto require = [&](Expression from, Expression extent, Expression size) {
    whole = whole & (from < (size - extent + 1).apply<arith::MaxSIOp>(0));
  };
  require(firstLine, firstLine.of(matrix.lines), matrix.numPlaces.toI64());
  for (auto [slide, tap, size] :
       llvm::zip(matrix.slides, llvm::drop_begin(window.coordinates),
                 llvm::drop_begin(matrix.sizes)))
    require(tap - slide.before, (slide.places - 1) * slide.stride + 1, size);
  return whole;
}

Expression Lines::fitInBuffer() const {
  auto limit = [](Expression value) {
    return value.apply<arith::MinUIOp>(kAbsent);
  };
  Expression span = first.of(matrix.length), places = first.of(1);
  auto add = [&](Expression count, Expression stride) {
    span = limit(limit(count) * limit(stride)) + span;
  };
  if (matrix.table)
    add(matrix.sizes[1], matrix.strides[1]);
  for (auto [slide, stride] :
       llvm::zip(matrix.slides, llvm::drop_begin(matrix.strides))) {
    add((slide.places - 1) * slide.stride, stride);
    places = places * slide.places;
  }
  // These are the images after the first that a tile can reach.
  if (!matrix.table)
    add(first.of(1)
            .unless(places < matrix.lines, matrix.lines)
            .apply<arith::MinUIOp>(matrix.sizes.back() - 1),
        matrix.strides.back());
  return span < kAbsent / matrix.elementBytes;
}

Value Lines::getIndex(Expression distance) const {
  return (matrix.offset.toI64() + first + distance).toIndex();
}

Value Lines::load(Type type, Expression distance) const {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return memref::LoadOp::create(b, flat, getIndex(distance));
  return vector::LoadOp::create(
      b, vector, flat, getIndex(distance), /*nontemporal=*/false,
      llvm::Align(vector.getNumElements() * matrix.elementBytes));
}

void Lines::store(Value value, Expression distance) const {
  window.write(b, value, flat, getIndex(distance));
}

//===----------------------------------------------------------------------===//
// To workgroup memory
//===----------------------------------------------------------------------===//

/// A thread takes a piece of one line, and the next thread that of the next
/// line. So they read side by side where the places are contiguous.
void lane::copyLines(TileBuilder &b, const Window &window,
                     const SharedTile &tile) {
  const GlobalMatrix &matrix = window.matrix;
  if (isNever(window.isRegular) && b.getTarget().getVendor() != Vendor::Generic)
    emitFallback(b.getLoc(), Stage::Lower, "ElementCopies")
        << "this tile is copied one element at a time; a fast copy needs "
           "channels with a stride of 1, and its first element and its other "
           "strides to be multiples of 16 bytes";
  unsigned run = std::min(8U, kChunkBytes / matrix.elementBytes);
  auto copy = [&](Expression number) {
    Lines lines(b, window);
    Expression own = number % matrix.lines, inner = number / matrix.lines * run;
    Lines::Line line = lines.find(own);
    Tuple bits;
    for (unsigned step : llvm::seq(run)) {
      Expression channel = inner + step;
      auto load = [&] {
        return Tuple{b.toBits(lines.load(
            matrix.element, channel.toI64() * matrix.strides[0] + line.start))};
      };
      bits.append(b.choose(line.exists & lines.hasChannel(channel), load,
                           [&] { return Tuple{matrix.getFill(b)}; }));
    }
    auto write = [&](unsigned step, Value value) {
      Spot spot = {own, inner + step};
      if (matrix.innerDim == 0)
        std::swap(spot[0], spot[1]);
      b.write(tile.start + getOffsetBytes(b, tile.panels, spot), value);
    };
    if (tile.panels.innerDim == matrix.innerDim)
      return write(0, b.toWords(bits));
    for (unsigned step : llvm::seq(run))
      write(step, bits[step]);
  };
  b.confine([&] {
    b.loop(b.getThread(), b.i32(matrix.lines * matrix.length / run),
           b.getNumThreads(), copy);
  });
}

//===----------------------------------------------------------------------===//
// To and from registers
//===----------------------------------------------------------------------===//

namespace {
/// One way for threads to access their shares, and when it serves.
struct Way {
  Expression condition;
  /// Each access takes this many registers.
  unsigned run;
  /// If not, the tile is whole, but for what a table leaves out.
  bool hasEdges;
};

/// The accesses of a thread to one line.
struct Accesses {
  struct Access {
    unsigned firstRegister;
    Expression distance, exists;
  };

  Expression exists;
  SmallVector<Access> list;
};
} // namespace

/// Whether `run` channels from any multiple of that on are one aligned vector,
/// which is all inside the matrix or all outside. Or the same of `places`.
static Expression hasVectors(TileBuilder &b, const Window &window, unsigned run,
                             bool ofPlaces) {
  const GlobalMatrix &matrix = window.matrix;
  SmallVector<Expression> multiples = {matrix.sizes[ofPlaces]};
  for (auto [dimension, stride] : llvm::enumerate(matrix.strides))
    if (dimension != ofPlaces)
      multiples.push_back(stride);
  if (ofPlaces)
    multiples.append({matrix.slides[0].places, window.coordinates.back(),
                      window.coordinates[1] - matrix.slides[0].before});
  else
    multiples.push_back(window.coordinates[0]);
  Expression holds = (matrix.strides[ofPlaces] == 1) &
                     (matrix.address % (run * matrix.elementBytes) == 0);
  for (Expression number : multiples)
    holds = holds & (number % run == 0);
  return holds;
}

/// The fastest come first, and the last serves always.
static SmallVector<Way> findWays(TileBuilder &b, const Window &window,
                                 const TileLayout &layout) {
  const GlobalMatrix &matrix = window.matrix;
  bool ofPlaces = !matrix.table && matrix.slides[0].stride == 1 &&
                  matchPattern(Value(matrix.strides[1]), m_One()) &&
                  !matchPattern(Value(matrix.strides[0]), m_One());
  Expression whole = Lines(b, window).areWhole();
  Way any = {b.truth(true), 1, true};
  for (unsigned run = std::gcd(layout.getRun(matrix.innerDim ^ ofPlaces),
                               kChunkBytes / matrix.elementBytes);
       run > 1; run /= 2)
    if (Expression aligned = hasVectors(b, window, run, ofPlaces);
        !isNever(aligned))
      return {{whole & aligned, run, false}, {aligned, run, true}, any};
  return {{whole, 1, false}, any};
}

/// Builds the first of `ways` that serves.
static Tuple chooseWay(TileBuilder &b, ArrayRef<Way> ways,
                       function_ref<Tuple(const Way &)> build) {
  auto first = [&] { return build(ways.front()); };
  if (ways.size() == 1)
    return first();
  return b.choose(b.likely(ways.front().condition), first,
                  [&] { return chooseWay(b, ways.drop_front(), build); });
}

static void forEachLine(TileBuilder &b, const GlobalMatrix &matrix,
                        Lines &lines, const TileLayout &layout, const Way &way,
                        function_ref<void(const Accesses &)> visit) {
  unsigned inner = matrix.innerDim, outer = 1 - inner;
  llvm::MapVector<unsigned, SmallVector<unsigned>> registers;
  for (unsigned first = 0; first < layout.getNumRegisters(); first += way.run)
    registers[layout.locate(Source::Register, first)[outer]].push_back(first);
  Spot own;
  b.confine([&] { own = b.locate(layout); });
  for (const auto &[step, firsts] : registers) {
    Lines::Line line = lines.find(own[outer] + step);
    Expression start = own[inner].toI64() * matrix.strides[0] + line.start;
    Accesses accesses = {way.hasEdges || matrix.table ? line.exists
                                                      : b.truth(true)};
    for (unsigned first : firsts) {
      unsigned channel = layout.locate(Source::Register, first)[inner];
      accesses.list.push_back({first, start + matrix.strides[0] * channel,
                               way.hasEdges
                                   ? lines.hasChannel(own[inner] + channel)
                                   : b.truth(true)});
    }
    visit(accesses);
  }
}

Tuple lane::loadLines(TileBuilder &b, const Window &window,
                      const TileLayout &layout) {
  const GlobalMatrix &matrix = window.matrix;
  return chooseWay(b, findWays(b, window, layout), [&](const Way &way) {
    Lines lines(b, window);
    Value fill = b.fromBits(matrix.getFill(b), matrix.element);
    if (way.run != 1)
      fill = b.toVector(Tuple(way.run, fill));
    Tuple runs(layout.getNumRegisters() / way.run);
    forEachLine(b, matrix, lines, layout, way, [&](const Accesses &line) {
      auto loadAll = [&] {
        Tuple loaded;
        for (const Accesses::Access &access : line.list)
          loaded.append(b.choose(
              access.exists,
              [&] {
                return Tuple{lines.load(fill.getType(), access.distance)};
              },
              [&] { return Tuple{fill}; }));
        return loaded;
      };
      Tuple loaded = b.choose(line.exists, loadAll,
                              [&] { return Tuple(line.list.size(), fill); });
      for (auto [access, value] : llvm::zip_equal(line.list, loaded))
        runs[access.firstRegister / way.run] = value;
    });
    // Nothing waits for a load before all have started.
    Tuple values;
    for (Value run : runs)
      values.append(b.split(run));
    return values;
  });
}

void lane::storeLines(TileBuilder &b, const Window &window, const Share &share,
                      bool isRare) {
  const GlobalMatrix &matrix = window.matrix;
  SmallVector<Way> ways = findWays(b, window, share.layout);
  chooseWay(
      b, ArrayRef(ways).take_back(isRare ? 1 : ways.size()),
      [&](const Way &way) {
        Lines lines(b, window);
        auto store = [&](const Accesses::Access &access) {
          ArrayRef run =
              ArrayRef(share.values).slice(access.firstRegister, way.run);
          Value value = b.toElement(
              way.run == 1 ? run.front() : b.toVector(run), matrix.element);
          b.when(access.exists, [&] { lines.store(value, access.distance); });
        };
        forEachLine(
            b, matrix, lines, share.layout, way, [&](const Accesses &line) {
              b.when(line.exists, [&] { llvm::for_each(line.list, store); });
            });
        return Tuple();
      });
}

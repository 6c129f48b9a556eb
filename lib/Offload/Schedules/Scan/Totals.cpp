//===- Totals.cpp - The values that a scan combines -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Scan/Totals.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static SmallVector<Type> listTypes(fuse::RunningOp op, unsigned rows) {
  SmallVector<Type> types;
  for (; rows > 0; --rows)
    llvm::append_range(types, op.getResultTypes());
  return types;
}

Totals::Totals(Point &root, fuse::RunningOp op, unsigned rows)
    : root(root), b(root.b), op(op), types(listTypes(op, rows)) {}

Prefix Totals::getNone() const {
  return {llvm::map_to_vector<2>(types,
                                 [&](Type type) -> Value {
                                   return arith::ConstantOp::create(
                                       b, b.getZeroAttr(type));
                                 }),
          b.truth(false)};
}

Tuple Totals::combine(const Tuple &earlier, const Tuple &later) const {
  fuse::RunningOp scan = op;
  ArrayRef<Value> left = earlier, right = later;
  if (scan.getReverse())
    std::swap(left, right);
  Tuple results;
  while (results.size() < types.size()) {
    Tuple both(left.slice(results.size(), scan.getNumResults()));
    llvm::append_range(both, right.slice(results.size(), scan.getNumResults()));
    results.append(root.run(scan.getCombiner(), both));
  }
  return results;
}

Tuple Totals::select(Value condition, const Tuple &onTrue,
                     const Tuple &onFalse) const {
  Tuple results;
  for (auto [own, other] : llvm::zip_equal(onTrue, onFalse))
    results.push_back(b.of(other).unless(b.of(condition), own));
  return results;
}

Prefix Totals::join(const Prefix &earlier, const Prefix &later) const {
  if (matchPattern(earlier.exists, m_Zero()))
    return later;
  return {select(later.exists, extend(earlier, later.values), earlier.values),
          b.of(later.exists) | earlier.exists};
}

std::pair<Tuple, Tuple> Totals::scanLanes(const Tuple &own,
                                          Cluster cluster) const {
  if (cluster.size == 1)
    return {own, own};
  auto scan =
      ScanOp::create(b, AllReduceOperationAttr(), own, /*exclusive=*/true, own,
                     /*reverse=*/false, Value(), /*total=*/true,
                     b.getAttr<ClusterAttr>(cluster.size, cluster.stride));
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&scan.getCombiner());
  Tuple sides[2];
  for (Tuple &side : sides)
    for (Type type : types)
      side.push_back(body->addArgument(type, b.getLoc()));
  YieldOp::create(b, combine(sides[0], sides[1]));
  return {scan.getResults().take_front(own.size()),
          scan.getResults().take_back(own.size())};
}

Tuple Totals::allocate(int64_t count) const {
  return llvm::map_to_vector<2>(
      types, [&](Type type) { return b.allocateShared({count}, type); });
}

void Totals::store(const Tuple &memory, Value index,
                   const Tuple &values) const {
  for (auto [own, value] : llvm::zip_equal(memory, values))
    memref::StoreOp::create(b, value, own, index);
}

Tuple Totals::load(const Tuple &memory, Value index) const {
  return llvm::map_to_vector<2>(memory, [&](Value own) -> Value {
    return memref::LoadOp::create(b, own, index);
  });
}

namespace {
/// Up to 32 bits of a value, from `first` on, and where they lie on a board.
struct Piece {
  unsigned value, first, word, shift;
};
} // namespace

static IntegerType getBitsType(Type type) {
  return IntegerType::get(type.getContext(),
                          type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
}

/// The top bit of each word says that it has been posted.
static SmallVector<Piece> listPieces(ArrayRef<Type> types) {
  SmallVector<Piece> pieces;
  unsigned word = 0, used = 0;
  for (auto [value, type] : llvm::enumerate(types))
    for (unsigned first = 0; first < getBitsType(type).getWidth();
         first += 32) {
      unsigned bits = std::min(getBitsType(type).getWidth() - first, 32U);
      if (used + bits > 63)
        std::tie(word, used) = std::pair(word + 1, 0);
      pieces.push_back({unsigned(value), first, word, used});
      used += bits;
    }
  return pieces;
}

unsigned Totals::countWords(fuse::RunningOp op, unsigned rows) {
  return listPieces(listTypes(op, rows)).back().word + 1;
}

void Totals::post(const Board &board, Expression first,
                  const Tuple &values) const {
  SmallVector<Expression> words;
  for (const Piece &piece : listPieces(types)) {
    Type type = types[piece.value];
    Expression own = b.of(values[piece.value]);
    own = isa<FloatType>(type) ? own.cast<arith::BitcastOp>(getBitsType(type))
                               : own.resize(getBitsType(type));
    own = (own >> piece.first).toI32().toI64() << piece.shift;
    words.resize(piece.word + 1, own.of(INT64_MIN));
    words.back() = words.back() | own;
  }
  for (auto [number, word] : llvm::enumerate(words))
    board.post(first + number, word);
}

Tuple Totals::await(const Board &board, ValueRange firsts) const {
  SmallVector<Piece> pieces = listPieces(types);
  unsigned count = pieces.back().word + 1;
  Tuple indices, all;
  for (Value first : firsts)
    for (unsigned number : llvm::seq(count))
      indices.push_back(b.of(first) + number);
  SmallVector<Expression> words = board.await(indices);
  for (size_t start = 0; start < words.size(); start += count) {
    Tuple values(types.size());
    for (const Piece &piece : pieces) {
      Expression own = (words[start + piece.word] >> piece.shift)
                           .toI32()
                           .resize(getBitsType(types[piece.value]))
                       << piece.first;
      values[piece.value] = piece.first ? own | values[piece.value] : own;
    }
    for (auto [value, type] : llvm::zip_equal(values, types))
      all.push_back(isa<FloatType>(type)
                        ? b.of(value).cast<arith::BitcastOp>(type)
                        : b.of(value).resize(type));
  }
  return all;
}

//===- Multiplies.cpp - Multiplies into registers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Multiplies.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

SharedTile Product::getShared(unsigned operand) const {
  SharedTile tile = std::get<SharedTile>(operands[operand]);
  if (MmaOp(op).getKDimension(operand) == 0)
    tile.panels = {tile.panels.layout.transpose(), tile.panels.elementBytes};
  return tile;
}

unsigned Product::getK() const {
  MmaOp multiply = op;
  return getShape(multiply.getB())[multiply.getKDimension(1)];
}

namespace {
/// The elements of operand A or B that a thread needs for `kSteps` steps along
/// K. Each is read when it is first needed, with its neighbours in memory.
class Lines {
public:
  static constexpr unsigned kSteps = 4;

  Lines(TileBuilder &b, const Product &product, unsigned operand,
        const TileLayout &result, Expression k);

  Value get(unsigned line, unsigned step);

private:
  TileBuilder &b;
  Type element, wide;
  unsigned innerDim, run;
  std::optional<Addresses> addresses;
  std::map<Place, Value> known;
};
} // namespace

Lines::Lines(TileBuilder &b, const Product &product, unsigned operand,
             const TileLayout &result, Expression k)
    : b(b), element(getElementType(MmaOp(product.op).getA())),
      wide(getElementType(MmaOp(product.op))) {
  SharedTile tile = product.getShared(operand);
  TileLayout lines = result.drop(1 - operand);
  innerDim = tile.panels.innerDim;
  run = innerDim == 1
            ? kSteps
            : std::gcd(lines.getRun(operand), kChunkBytes / getBytes(element));
  SmallVector<Place> possible;
  for (unsigned mn : llvm::seq(lines.getSize(operand)))
    if (lines.find(Source::Register, along(operand, mn)) == 0)
      for (unsigned each = 0; each < product.getK(); each += kSteps)
        possible.push_back({mn, each});
  addresses.emplace(b, tile, Spot{b.locate(result)[operand], k}, possible);
}

Value Lines::get(unsigned line, unsigned step) {
  Place place = {line, step}, first = place;
  if (known.count(place) || !addresses)
    return known[place];
  first[innerDim] = first[innerDim] / run * run;
  Type bits = b.getBitsType(element);
  for (auto [number, own] : llvm::enumerate(
           b.split(b.read(addresses->at(first),
                          run == 1 ? bits : VectorType::get(run, bits)))))
    known[first + along(innerDim, number)] =
        element.isInteger() ? b.resize(own, wide, /*isSigned=*/true)
                            : b.toElement(b.fromBits(own, element), wide);
  return known[place];
}

Share lane::multiplyPlainly(TileBuilder &b, const Product &product, Share sum) {
  auto addSteps = [&](Expression round, Tuple sums) {
    Expression k = round * Lines::kSteps;
    Lines rows(b, product, 0, sum.layout, k),
        columns(b, product, 1, sum.layout, k);
    for (unsigned column : sum.layout.getRegisterSteps(1))
      for (unsigned row : sum.layout.getRegisterSteps(0))
        for (unsigned step : llvm::seq(Lines::kSteps)) {
          Value &total = sums[sum.layout.find(Source::Register, {row, column})];
          Expression lhs = b.of(rows.get(row, step));
          Value rhs = columns.get(column, step);
          total = total.getType().isInteger() ? lhs * rhs + total
                                              : lhs.fma(rhs, total);
        }
    return sums;
  };
  sum.values = b.fold(product.getK() / Lines::kSteps, sum.values, addSteps);
  return sum;
}

namespace {
/// The words of operand A or B, which are read when they are first needed.
class Fragments {
public:
  Fragments(TileBuilder &b, const Product &product, unsigned operand,
            const TileLayout &result);

  /// What instruction `number` along K takes, for the lines from `first` on.
  Value get(unsigned first, unsigned number);

private:
  Value getWord(unsigned first);

  TileBuilder &b;
  TileLayout fragment, layout;
  unsigned perWord;
  std::optional<SharedAccess> access;
  Tuple words;
};
} // namespace

Fragments::Fragments(TileBuilder &b, const Product &product, unsigned operand,
                     const TileLayout &result)
    : b(b) {
  const MatrixInstruction &instruction = *getInstruction(product.op);
  fragment = instruction.getFragment(operand, b.getWaveSize());
  layout =
      planOperand(instruction, b.getWaveSize(), result, operand, product.getK(),
                  std::holds_alternative<Share>(product.operands[0]));
  perWord = 4 / plan::getBytes(instruction.element);
  if (const auto *share = std::get_if<Share>(&product.operands[operand])) {
    words = b.regroup(share->values, b.getI32Type());
    return;
  }
  access.emplace(b, layout, product.getShared(operand), /*writes=*/false);
  words.resize(layout.getNumRegisters() / perWord);
}

Value Fragments::getWord(unsigned first) {
  if (!words[first / perWord] && access) {
    unsigned width = std::max(access->getWidth(), perWord),
             start = first / width * width;
    Tuple read;
    for (unsigned next = 0; next < width; next += access->getWidth())
      read.append(access->read(start + next));
    llvm::copy(b.regroup(read, b.getI32Type()), &words[start / perWord]);
  }
  return words[first / perWord];
}

Value Fragments::get(unsigned first, unsigned number) {
  // The instruction takes the lane's next places along K, whichever they are.
  SmallVector<unsigned> taken = fragment.getRegisterSteps(1),
                        held = layout.getRegisterSteps(1);
  Tuple operands;
  for (unsigned own = 0; own < fragment.getNumRegisters(); own += perWord) {
    auto [line, k] = fragment.locate(Source::Register, own);
    size_t rank =
        number * taken.size() + (llvm::find(taken, k) - taken.begin());
    // Zeros make up for a K that is no multiple of the instruction's.
    operands.push_back(
        rank < held.size()
            ? getWord(layout.find(Source::Register, {first + line, held[rank]}))
            : b.i32(0));
  }
  return b.toVector(operands);
}

Share lane::multiplyFragments(TileBuilder &b, const Product &product,
                              Share sum) {
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  TileLayout piece = instruction.getFragment(2, b.getWaveSize());
  SmallVector<unsigned> starts[] = {findPieces(sum.layout, 0, instruction.m),
                                    findPieces(sum.layout, 1, instruction.n)};
  Fragments fragments[] = {{b, product, 0, sum.layout},
                           {b, product, 1, sum.layout}};
  for (unsigned number :
       llvm::seq(llvm::divideCeil(product.getK(), instruction.k))) {
    Tuple operands[2];
    for (unsigned operand : {0, 1})
      for (unsigned first : starts[operand])
        operands[operand].push_back(fragments[operand].get(first, number));
    for (auto [row, lhs] : llvm::zip_equal(starts[0], operands[0])) {
      for (auto [column, rhs] : llvm::zip_equal(starts[1], operands[1])) {
        Value old = b.toVector(sum.gather(piece, {row, column}));
        sum.update(piece, {row, column},
                   b.split(tile::MultiplyOp::create(
                       b, old.getType(), lhs, rhs, old, instruction.name,
                       getElementType(op.getA()))));
      }
    }
  }
  return sum;
}

Value lane::getMatrixDescriptor(TileBuilder &b, const Product &product,
                                unsigned operand, Expression first,
                                Place step) {
  constexpr unsigned kAddressBits = 0x3FFFF;
  SharedTile tile = product.getShared(operand);
  // A step that may cross into another panel is no constant number of bytes.
  if (tile.panels.innerDim == 0 && step[0] % tile.panels.width != 0) {
    first = first + step[0];
    step[0] = 0;
  }
  uint64_t rest = encodeMatrixDescriptor(
      tile.panels, product.isKMajor(operand), tile.panels.getLinearBytes(step),
      getEngine(product.op) == Engine::Tcgen05);
  Expression address =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, b.arena)).toI32() +
      (tile.start + getLinearBytes(b, tile.panels, {first, b.number(0)}));
  // Only the low word changes from one instruction to the next.
  return ((address & kAddressBits) / kChunkBytes + uint32_t(rest)).toI64() |
         rest >> 32 << 32;
}

Share lane::startMultiply(TileBuilder &b, const Product &product, Share sum) {
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  unsigned width = notes::kWidth.get(op);
  TileLayout piece = instruction.getFragment(2, b.getWaveSize());
  piece.repeat(1, width / instruction.n);
  auto type = VectorType::get(piece.getNumRegisters(), getElementType(op));
  std::optional<Fragments> registers;
  if (std::holds_alternative<Share>(product.operands[0]))
    registers.emplace(b, product, 0, sum.layout);

  // Four subgroups run an instruction together, with the same descriptors.
  constexpr unsigned kRows = 64;
  Spot first = b.locate(sum.layout, Source::Subgroup);
  first[0] = first[0] / kRows * kRows;
  if (!product.startsAtZero)
    sum.values = b.pin(sum.values);
  tile::FenceOp::create(b, tile::Fence::Registers);
  for (unsigned k = 0; k < product.getK(); k += instruction.k) {
    for (unsigned row : findPieces(sum.layout, 0, instruction.m)) {
      for (unsigned column : findPieces(sum.layout, 1, width)) {
        Value lhs = registers ? registers->get(row, k / instruction.k)
                              : getMatrixDescriptor(b, product, 0, first[0],
                                                    {row, k}),
              rhs = getMatrixDescriptor(b, product, 1, first[1], {column, k}),
              old = product.startsAtZero && k == 0
                        ? Value()
                        : b.toVector(sum.gather(piece, {row, column}));
        sum.update(
            piece, {row, column},
            b.split(tile::StartMultiplyOp::create(
                b, type, lhs, rhs, old, instruction.name,
                getElementType(op.getA()),
                ArrayRef<bool>{product.isKMajor(0), product.isKMajor(1)})));
      }
    }
  }
  return sum;
}

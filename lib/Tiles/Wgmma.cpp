//===- Wgmma.cpp - Hopper's multiply --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Multiplier.h"
#include "Tiles/Ptx.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

Value lane::getMatrixDescriptor(TileBuilder &b, const Factor &factor,
                                Value first, unsigned mn, unsigned k) {
  constexpr unsigned kAddressBits = 0x3FFFF;
  auto [ownRow, ownColumn] = factor.locate(first, b.i32(0));
  auto [row, column] = factor.locate(mn, k);
  Value address = getSharedAddress(
      b, b.add(factor.start, b.getLinear(factor.layout, ownRow, ownColumn)));
  uint64_t rest = encodeMatrixDescriptor(factor.layout, factor.isKMajor,
                                         factor.layout.getLinear(row, column),
                                         b.tiles.engine == Engine::Tcgen05);
  // Only the low word changes from one instruction to the next.
  Value low =
      b.add(b.div(b.make<arith::AndIOp>(address, kAddressBits), kChunkBytes),
            int64_t(uint32_t(rest)));
  return b.make<arith::OrIOp>(b.toI64(low), int64_t(rest >> 32 << 32));
}

namespace {
class WgmmaMultiplier final : public Multiplier {
  Value multiply(TileBuilder &b, const Product &product, Value acc) override;

  Value wait(TileBuilder &b, Value acc, unsigned pending) override {
    Matrix matrix = b.unpack(acc);
    matrix.values = ptxInPlace(
        b, "wgmma.wait_group.sync.aligned " + Twine(pending), matrix.values);
    return b.pack(matrix, acc.getType());
  }
};
} // namespace

static std::string spell(const Product &product, unsigned n) {
  unsigned registers = n / 2, bytes = getBytes(product.element);
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {3}, ${4}, ${5}, 1", n,
      product.instruction->kBytes / bytes, product.instruction->spelling,
      listOperands(0, registers), 2 * registers, 2 * registers + 1);
  // Floats have a sign for each operand, and 16-bit ones a major as well.
  if (product.element != Element::I8)
    text += ", 1, 1";
  if (bytes == 2)
    for (const Factor &factor : product.factors)
      text += factor.isKMajor ? ", 0" : ", 1";
  return text;
}

Value WgmmaMultiplier::multiply(TileBuilder &b, const Product &product,
                                Value acc) {
  const auto &[lhs, rhs] = product.factors;
  Matrix matrix = b.unpack(acc);
  // Four subgroups run an instruction together, with the same descriptors.
  constexpr unsigned kRows = 64;
  Value firstRow =
            b.mul(b.div(b.getSubgroupStart(0, lhs.getExtent()), kRows), kRows),
        firstColumn = b.getSubgroupStart(1, rhs.getExtent());
  SmallVector<unsigned> rows = b.tiles.layout[0].getOffsets(lhs.getExtent());
  std::string text = spell(product, matrix.columns * 4);
  unsigned step = product.instruction->kBytes / getBytes(product.element);

  matrix.values = ptxInPlace(b, "wgmma.fence.sync.aligned", matrix.values);
  for (unsigned k = 0; k < lhs.getK(); k += step) {
    for (unsigned row = 0; row < matrix.rows; row += 2) {
      auto getSum = [&](unsigned number) -> Value & {
        return matrix.at(row + number / 2 % 2, number / 4 * 2 + number % 2);
      };
      Tuple sums = llvm::map_to_vector<2>(
          llvm::seq(2 * matrix.columns),
          [&](unsigned number) { return getSum(number); });
      sums = ptxInPlace(b, text, sums,
                        {getMatrixDescriptor(b, lhs, firstRow, rows[row], k),
                         getMatrixDescriptor(b, rhs, firstColumn, 0, k)});
      for (auto [number, sum] : llvm::enumerate(sums))
        getSum(number) = sum;
    }
  }
  ptx(b, "wgmma.commit_group.sync.aligned");
  return b.pack(matrix, acc.getType());
}

std::unique_ptr<Multiplier> lane::createWgmmaMultiplier() {
  return std::make_unique<WgmmaMultiplier>();
}

//===- Fragments.cpp - Multiplies whose operands pass through registers ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LLVMCalls.h"
#include "Tiles/Lds.h"
#include "Tiles/Multiplier.h"
#include "Tiles/Ptx.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

static Value getOwnOffset(TileBuilder &b, const Factor &factor, Value mn,
                          Value k) {
  auto [row, column] = factor.locate(mn, k);
  return b.swizzle(factor.layout, b.getLinear(factor.layout, row, column));
}

static Value advance(TileBuilder &b, const Factor &factor, Value own,
                     unsigned mn, unsigned k) {
  auto [rows, columns] = factor.locate(mn, k);
  return b.advance(factor.layout, factor.start, own, rows, columns);
}

namespace {
class PlainMultiplier final : public Multiplier {
  Value multiply(TileBuilder &b, const Product &product, Value acc) override;
};

class FragmentMultiplier final : public Multiplier {
  Value multiply(TileBuilder &b, const Product &product, Value acc) override;
};
} // namespace

Value PlainMultiplier::multiply(TileBuilder &b, const Product &product,
                                Value acc) {
  MmaOp op = product.op;
  Type element = op.getA().getType().getElementType(),
       sum = op.getType().getElementType();
  auto readAll = [&](unsigned operand, Value k) {
    const Factor &factor = product.factors[operand];
    Value own = getOwnOffset(b, factor,
                             b.getThreadStart(operand, factor.getExtent()), k);
    return llvm::map_to_vector(
        b.tiles.layout[operand].getOffsets(factor.getExtent()),
        [&](unsigned mn) -> Value {
          Value bits =
              b.read(advance(b, factor, own, mn, 0), b.getBitsType(element));
          if (element.isInteger())
            return arith::ExtSIOp::create(b, sum, bits);
          return arith::ExtFOp::create(b, sum, b.fromBits(bits, element));
        });
  };
  Matrix matrix = b.unpack(acc);
  auto loop = scf::ForOp::create(
      b, b.i32(0), b.i32(product.factors[0].getK()), b.i32(1), matrix.values,
      [&](OpBuilder &, Location, Value k, ValueRange sums) {
        auto rows = readAll(0, k), columns = readAll(1, k);
        Tuple next;
        for (Value row : rows) {
          for (Value column : columns) {
            Value old = sums[next.size()];
            next.push_back(sum.isInteger()
                               ? b.add(old, b.mul(row, column))
                               : b.make<arith::AddFOp>(
                                     old, b.make<arith::MulFOp>(row, column)));
          }
        }
        scf::YieldOp::create(b, next);
      });
  matrix.values = loop.getResults();
  return b.pack(matrix, acc.getType());
}

/// Gives words, or single elements if they are gathered.
static Tuple read(TileBuilder &b, const FragmentPlan &plan, Value offset) {
  Type i32 = b.getI32Type();
  if (plan.bytes < 4)
    return {b.read(offset, b.getIntegerType(plan.bytes * 8))};
  bool transposes = plan.read == FragmentPlan::Read::Transposing;
  if (b.tiles.engine == Engine::MmaSync)
    return ptx(b,
               "ldmatrix.sync.aligned.m8n8.x4" +
                   Twine(transposes ? ".trans" : "") +
                   ".shared.b16 {$0, $1, $2, $3}, [$4]",
               getSharedAddress(b, offset), {i32, i32, i32, i32});
  Value pointer = getLdsPointer(b, offset);
  auto words = VectorType::get(plan.bytes / 4, i32),
       halves = VectorType::get(plan.bytes / 2, b.getI16Type());
  Operation *op = nullptr;
  if (!transposes)
    op = LLVM::LoadOp::create(b, words, pointer, plan.bytes);
  else if (b.tiles.engine == Engine::Mfma)
    op = ROCDL::ds_read_tr16_b64::create(b, halves, pointer);
  else
    op = ROCDL::DsLoadTr16_B128::create(b, halves, pointer);
  if (b.tiles.has(Feature::LoadToLds))
    markAsCopyOrRead(cast<LLVM::AliasAnalysisOpInterface>(op),
                     /*isCopy=*/false);
  return b.split(b.bitcast(op->getResult(0), words));
}

/// The words of each atom of this subgroup, for the step that starts at `k`.
static SmallVector<Tuple> readFragments(TileBuilder &b, const Product &product,
                                        unsigned operand, unsigned k) {
  const Factor &factor = product.factors[operand];
  FragmentPlan plan = planFragment(b.getTarget(), b.tiles.engine,
                                   product.element, operand, factor.isKMajor);
  Value ownMN = b.getSubgroupStart(operand, factor.getExtent()),
        ownK = b.i32(0);
  for (auto [number, place] : llvm::enumerate(plan.laneBits)) {
    Value bit = b.rem(b.div(b.tiles.lane, 1 << number), 2);
    ownMN = b.add(ownMN, b.mul(bit, place.mn));
    ownK = b.add(b.mul(bit, place.k), ownK);
  }
  Value own = getOwnOffset(b, factor, ownMN, ownK);

  const Axis &axis = b.tiles.layout[operand];
  SmallVector<unsigned> offsets = axis.getOffsets(factor.getExtent());
  SmallVector<Tuple> fragments;
  for (size_t first = 0; first < offsets.size(); first += axis.getPerAtom()) {
    Tuple &words = fragments.emplace_back();
    for (Place place : plan.reads)
      words.append(read(
          b, plan,
          advance(b, factor, own, offsets[first] + place.mn, k + place.k)));
    if (plan.bytes < 4)
      words = b.split(b.bitcast(
          b.toVector(words),
          VectorType::get(words.size() * plan.bytes / 4, b.getI32Type())));
  }
  return fragments;
}

/// An atom is two instructions, side by side.
static void multiplyOnNvidia(TileBuilder &b, const Product &product,
                             const Tuple &rows, ArrayRef<Value> columns,
                             ArrayRef<Value *> sums) {
  std::string text =
      llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col.{1} {2}, {3}, {4}, {2}",
                    product.instruction->kBytes / getBytes(product.element),
                    product.instruction->spelling, listOperands(0, 4),
                    listOperands(8, 4), listOperands(12, 2));
  for (unsigned half : {0, 2}) {
    Value *own[] = {sums[half], sums[half + 1], sums[half + 4], sums[half + 5]};
    Tuple operands = rows;
    llvm::append_range(operands, columns.slice(half, 2));
    Tuple results =
        ptxInPlace(b, text, {*own[0], *own[1], *own[2], *own[3]}, operands);
    for (auto [sum, result] : llvm::zip(own, results))
      *sum = result;
  }
}

static Type getAmdOperandType(TileBuilder &b, const Product &product,
                              unsigned bytes) {
  // MFMA's older forms take bf16 as integers, and narrow operands as one.
  if (product.element == Element::F16)
    return VectorType::get(bytes / 2, b.getF16Type());
  if (product.element == Element::BF16)
    return VectorType::get(bytes / 2,
                           bytes > 8 ? Type(b.getBF16Type()) : b.getI16Type());
  return bytes > 8 ? Type(VectorType::get(bytes / 4, b.getI32Type()))
                   : b.getIntegerType(bytes * 8);
}

static void multiplyOnAmd(TileBuilder &b, const Product &product,
                          ArrayRef<Value> rows, ArrayRef<Value> columns,
                          ArrayRef<Value *> sums) {
  size_t words =
      rows.size() * product.instruction->kBytes / getKStepBytes(b.tiles.engine);
  Type type = getAmdOperandType(b, product, words * 4);
  Value sum =
      b.toVector(llvm::map_to_vector(sums, [](Value *own) { return *own; }));
  Value no = b.boolean(false), yes = b.boolean(true), none = b.i32(0),
        plain = b.constant(b.getI16Type(), 0);
  for (size_t first = 0; first < rows.size(); first += words) {
    Value lhs = b.bitcast(b.toVector(columns.slice(first, words)), type),
          rhs = b.bitcast(b.toVector(rows.slice(first, words)), type);
    // All modifiers are off, but for the signs of integers.
    Tuple operands = {lhs, rhs, plain, sum, no, no};
    if (b.tiles.engine == Engine::Mfma)
      operands = {lhs, rhs, sum, none, none, none};
    else if (product.element == Element::I8)
      operands = {yes, lhs, yes, rhs, sum, no, no, no};
    else if (getBytes(product.element) == 2)
      operands = {no, lhs, no, rhs, plain, sum, no, no};
    sum =
        callIntrinsic(b, "llvm.amdgcn." + Twine(product.instruction->spelling),
                      operands, sum.getType());
  }
  for (auto [own, result] : llvm::zip(sums, b.split(sum)))
    *own = result;
}

Value FragmentMultiplier::multiply(TileBuilder &b, const Product &product,
                                   Value acc) {
  Matrix matrix = b.unpack(acc);
  unsigned step = getKStepBytes(b.tiles.engine) / getBytes(product.element),
           height = b.tiles.layout[0].getPerAtom(),
           width = b.tiles.layout[1].getPerAtom();
  for (unsigned k = 0; k < product.factors[0].getK(); k += step) {
    SmallVector<Tuple> rows = readFragments(b, product, 0, k),
                       columns = readFragments(b, product, 1, k);
    for (size_t row : llvm::seq(rows.size())) {
      for (size_t column : llvm::seq(columns.size())) {
        auto sums =
            llvm::map_to_vector(llvm::seq(height * width), [&](unsigned own) {
              return &matrix.at(row * height + own / width,
                                column * width + own % width);
            });
        if (b.tiles.engine == Engine::MmaSync)
          multiplyOnNvidia(b, product, rows[row], columns[column], sums);
        else
          multiplyOnAmd(b, product, rows[row], columns[column], sums);
      }
    }
  }
  return b.pack(matrix, acc.getType());
}

std::unique_ptr<Multiplier> lane::createPlainMultiplier() {
  return std::make_unique<PlainMultiplier>();
}

std::unique_ptr<Multiplier> lane::createFragmentMultiplier() {
  return std::make_unique<FragmentMultiplier>();
}

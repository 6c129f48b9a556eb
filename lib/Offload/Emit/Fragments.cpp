//===- Fragments.cpp - The matrix unit, fed from registers ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Fragments.h"

#include "Tiles/IR/TileDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Source;

std::optional<Fragments> Fragments::find(const Target &target, Type element) {
  for (plan::Engine engine : plan::kEngines) {
    const plan::MatrixInstruction *instruction =
        plan::findInstruction(target, engine, getElement(element));
    if (!instruction || plan::isAsynchronous(engine))
      continue;
    Fragments own;
    own.element = element;
    own.name = instruction->name;
    for (auto [operand, layout] : llvm::enumerate(own.layouts))
      layout = instruction->getFragment(operand, target.getWaveSize());
    own.vectors = instruction->n;
    own.parts = own.layouts[0].count(Source::Lane, 1);
    own.depth = instruction->k / own.parts;
    own.rows = own.layouts[0].getRegisterSteps(0);
    own.results = own.layouts[2].getRegisterSteps(1);
    return own;
  }
  return std::nullopt;
}

Expression Fragments::locate(KernelBuilder &b, unsigned operand,
                             unsigned dim) const {
  Expression lane = b.of(gpu::LaneIdOp::create(b, nullptr)), place = b.index(0);
  unsigned weight = 1;
  for (plan::Digit digit : layouts[operand].dims[dim]) {
    if (digit.source == Source::Lane)
      place = lane / digit.stride % digit.size * weight + place;
    weight *= digit.size;
  }
  return place;
}

Expression Fragments::getPart(KernelBuilder &b) const {
  return locate(b, 0, 1) / layouts[0].getRun(1);
}

Value Fragments::takeFromPart(KernelBuilder &b, Value value,
                              unsigned part) const {
  auto lanes = llvm::seq<int>(int(b.target.getWaveSize()));
  auto find = [&](int lane) { return layouts[0].locate(Source::Lane, lane); };
  auto table = llvm::map_to_vector(lanes, [&](int lane) {
    plan::Place wanted = {find(lane)[0], part * layouts[0].getRun(1)};
    return *llvm::find_if(lanes,
                          [&](int other) { return find(other) == wanted; });
  });
  return PermuteOp::create(b, value, b.getDenseI32ArrayAttr(table), Value(),
                           nullptr);
}

static size_t findRank(ArrayRef<unsigned> steps, unsigned step) {
  return llvm::find(steps, step) - steps.begin();
}

Tuple Fragments::multiply(KernelBuilder &b, ArrayRef<Tuple> ofRows,
                          ArrayRef<Value> ofVector, Tuple sums) const {
  SmallVector<size_t> order;
  for (unsigned number : llvm::seq(layouts[2].getNumRegisters())) {
    auto [row, vector] = layouts[2].locate(Source::Register, number);
    order.push_back(findRank(rows, row) * results.size() +
                    findRank(results, vector));
  }
  Value all =
      b.join(llvm::map_to_vector(order, [&](size_t own) { return sums[own]; }));
  SmallVector<unsigned> steps = layouts[0].getRegisterSteps(1);
  for (size_t first = 0; first < ofVector.size(); first += depth / 2) {
    Tuple words;
    for (unsigned own = 0; own < layouts[0].getNumRegisters(); own += 2) {
      auto [row, k] = layouts[0].locate(Source::Register, own);
      words.push_back(
          ofRows[findRank(rows, row)][first + findRank(steps, k) / 2]);
    }
    all = tile::MultiplyOp::create(b, all.getType(), b.join(words),
                                   b.join(ofVector.slice(first, depth / 2)),
                                   all, name, element, ValueRange());
  }
  for (auto [number, own] : llvm::enumerate(order))
    sums[own] = b.take(all, number);
  return sums;
}

Tuple Fragments::createZeros(KernelBuilder &b) const {
  return Tuple(rows.size() * results.size(),
               arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
}

Tuple Fragments::sum(KernelBuilder &b, ArrayRef<Value> ofVector) const {
  Tuple ones(ofVector.size(), b.of(ofVector[0]).of(encodePair(element, 1))),
      sums = multiply(b, SmallVector<Tuple>(rows.size(), ones), ofVector,
                      createZeros(b));
  sums.truncate(results.size());
  return sums;
}

Tuple offload::packPairs(KernelBuilder &b, ArrayRef<Value> elements) {
  Tuple words;
  for (; !elements.empty(); elements = elements.drop_front(2))
    words.push_back(
        b.take(vector::BitCastOp::create(b, VectorType::get(1, b.getI32Type()),
                                         b.join(elements.take_front(2))),
               0));
  return words;
}

int64_t offload::encodePair(Type element, double number) {
  constexpr int64_t kBoth = 0x10001;
  APInt bits = FloatAttr::get(element, number).getValue().bitcastToAPInt();
  return int64_t(bits.getZExtValue()) * kBoth;
}

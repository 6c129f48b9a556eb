//===- Ptx.cpp - Inline PTX -----------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Ptx.h"

#include "Conversion/LLVMCalls.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;

constexpr unsigned kMbarrierBytes = 8;

static std::string getConstraint(Type type) {
  if (type.isF32())
    return "f";
  const std::map<unsigned, const char *> byWidth = {
      {1, "b"}, {16, "h"}, {32, "r"}, {64, "l"}};
  return byWidth.at(type.getIntOrFloatBitWidth());
}

static Tuple emit(TileBuilder &b, const Twine &text, ValueRange inputs,
                  TypeRange outputs, size_t tied) {
  SmallVector<std::string> constraints;
  for (Type type : outputs)
    constraints.push_back("=" + getConstraint(type));
  for (auto [number, type] : llvm::enumerate(inputs.getTypes()))
    constraints.push_back(number < tied ? std::to_string(number)
                                        : getConstraint(type));
  constraints.emplace_back("~{memory}");
  return callAssembly(b, text + ";", llvm::join(constraints, ","), inputs,
                      outputs);
}

Tuple lane::ptx(TileBuilder &b, const Twine &text, ValueRange inputs,
                TypeRange outputs) {
  return emit(b, text, inputs, outputs, 0);
}

Tuple lane::ptxInPlace(TileBuilder &b, const Twine &text, ValueRange registers,
                       ValueRange inputs) {
  Tuple all(registers);
  llvm::append_range(all, inputs);
  return emit(b, text, all, registers.getTypes(), registers.size());
}

std::string lane::listOperands(unsigned first, unsigned count) {
  auto names =
      llvm::map_to_vector(llvm::seq(first, first + count),
                          [](unsigned n) { return "$" + std::to_string(n); });
  return "{" + llvm::join(names, ", ") + "}";
}

Value lane::getSharedAddress(TileBuilder &b, Value offset) {
  return b.add(b.toI32(b.getAddress(b.i32(0))), offset);
}

void lane::inOneLane(TileBuilder &b, function_ref<void()> body) {
  b.when(ptx(b, "elect.sync _|$0, -1", {}, b.getI1Type()).front(), body);
}

Mbarriers::Mbarriers(TileKernel &tiles, unsigned count, unsigned arrivals)
    : count(count), offset(tiles.allocate(count * kMbarrierBytes)) {
  TileBuilder b = tiles.beforeStart();
  b.when(b.isBelow(tiles.thread, count), [&] {
    ptx(b, "mbarrier.init.shared.b64 [$0], " + Twine(arrivals),
        getAddress(b, tiles.thread));
    ptx(b, "fence.mbarrier_init.release.cluster");
  });
}

Value Mbarriers::getAddress(TileBuilder &b, Value step) const {
  return getSharedAddress(
      b, b.add(b.mul(b.rem(step, count), kMbarrierBytes), offset));
}

void Mbarriers::wait(TileBuilder &b, Value step) const {
  Value address = getAddress(b, step), parity = b.rem(b.div(step, count), 2);
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        Value isDone =
            ptx(b, "mbarrier.try_wait.parity.shared.b64 $0, [$1], $2",
                {address, parity}, b.getI1Type())
                .front();
        scf::ConditionOp::create(b, b.invert(isDone), ValueRange());
      },
      [&](OpBuilder &, Location, ValueRange) { scf::YieldOp::create(b); });
}

//===- Trial.cpp - One fusion as a function of its own --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Tuning/Trial.h"

#include "Offload/Analysis/Views.h"
#include "Offload/HostCode.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Builds again, from the arguments of a trial, what a fusion takes from
/// outside.
class TrialBuilder {
public:
  TrialBuilder(Trial &trial, FusionOp op, Sizes &sizes, Call &call)
      : trial(trial), host(op.getLoc(), op), b(op.getLoc(), op.getContext()),
        sizes(sizes), call(call) {
    b.setInsertionPointToEnd(trial.function->addEntryBlock());
  }

  void build(FusionOp op);

private:
  int64_t evaluate(const Size &size) {
    return call.evaluate(sizes.build(host, size));
  }
  BlockArgument addArgument(Type type);
  Value addNumber(int64_t value);
  OpFoldResult rebuild(const Size &size);
  Value rebuild(const View &view, MemRefType type);
  Value rebuild(Value outer);

  Trial &trial;
  CodeBuilder host, b;
  Sizes &sizes;
  Call &call;
  DenseMap<unsigned, Value> symbols;
  /// For each allocation: its argument, and that with any promise of alignment.
  DenseMap<Value, std::pair<Value, Value>> bases;
};
} // namespace

BlockArgument TrialBuilder::addArgument(Type type) {
  return trial.function->front().addArgument(type, b.getLoc());
}

Value TrialBuilder::addNumber(int64_t value) {
  BlockArgument argument = addArgument(b.getIndexType());
  trial.numbers[argument.getArgNumber()] = value;
  return argument;
}

OpFoldResult TrialBuilder::rebuild(const Size &size) {
  if (size.getConstant())
    return b.getIndexAttr(size.factor);
  Expression product = b.index(size.factor);
  for (unsigned number : size.symbols) {
    Size symbol;
    symbol.symbols = {number};
    if (!symbols.contains(number))
      symbols[number] = addNumber(evaluate(symbol));
    product = product * symbols[number];
  }
  return Value(product);
}

Value TrialBuilder::rebuild(const View &view, MemRefType type) {
  int64_t end = evaluate(view.offset) + 1;
  SmallVector<OpFoldResult> shape, strides;
  for (auto [size, stride] : llvm::zip_equal(view.sizes, view.strides)) {
    end += std::max<int64_t>(0, (evaluate(size) - 1) * evaluate(stride));
    shape.push_back(rebuild(size));
    strides.push_back(rebuild(stride));
  }
  auto flat = MemRefType::get({end}, type.getElementType());
  auto &[argument, base] = bases[findBase(view.memref)];
  if (!argument) {
    base = argument = addArgument(flat);
    if (startsAligned(view.memref))
      base = memref::AssumeAlignmentOp::create(b, argument, kVectorBytes);
  }
  if (cast<MemRefType>(base.getType()).getNumElements() < end)
    for (Value own : {argument, base})
      own.setType(flat);
  Value strided = memref::ReinterpretCastOp::create(
      b, base, rebuild(view.offset), shape, strides);
  return b.createOrFold<memref::CastOp>(type, strided);
}

Value TrialBuilder::rebuild(Value outer) {
  Type type = outer.getType();
  if (matchPattern(outer, m_Constant()))
    return b.clone(*outer.getDefiningOp())->getResult(0);
  if (auto memref = dyn_cast<MemRefType>(type))
    return rebuild(Views(host, sizes).describe(outer), memref);
  if (type.isIndex())
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           rebuild(sizes.of(outer)));
  if (!type.isIntOrFloat())
    return ub::PoisonOp::create(b, type);
  Value number = addNumber(type.isInteger() ? call.evaluate(outer) : 1);
  return convertScalarToDtype(b, b.getLoc(), b.of(number).toI64(), type,
                              /*isUnsignedCast=*/false);
}

void TrialBuilder::build(FusionOp op) {
  SetVector<Value> outers;
  getUsedValuesDefinedAbove(op->getRegions(), outers);
  IRMapping mapping;
  for (Value outer : outers)
    mapping.map(outer, rebuild(outer));
  auto clone = cast<FusionOp>(b.clone(*op, mapping));
  clone.setLines({});
  clone.removeReasonsAttr();
  func::ReturnOp::create(b);
  trial.function->setType(
      b.getFunctionType(trial.function->front().getArgumentTypes(), {}));
  trial.isEmpty = llvm::all_of(op.getParts(), [&](Region &part) {
    return llvm::any_of(part.getOps<AxisOp>(), [&](AxisOp axis) {
      return evaluate(sizes.of(axis.getSize())) <= 0;
    });
  });
}

Trial::Trial(FusionOp op, Sizes &sizes, Call &call) {
  Builder b(op);
  function =
      func::FuncOp::create(op.getLoc(), "trial", b.getFunctionType({}, {}));
  function.get()->setDiscardableAttr(kPendingAttrName, b.getUnitAttr());
  TrialBuilder(*this, op, sizes, call).build(op);
}

std::string Trial::getKey() const {
  std::string key;
  llvm::raw_string_ostream os(key);
  function.get().print(os);
  for (unsigned number : llvm::seq(function.get().getNumArguments()))
    os << ' ' << numbers.lookup(number);
  return key;
}

OwningOpRef<func::FuncOp> Trial::specialize() const {
  func::FuncOp clone = function.get().clone();
  CodeBuilder b(clone.getLoc(), &clone.front().front());
  for (auto [number, value] : numbers)
    clone.getArgument(number).replaceAllUsesWith(b.index(value));
  return clone;
}

FusionOp offload::findFusion(func::FuncOp trial) {
  return *trial.getOps<FusionOp>().begin();
}

//===- SimulatorChecks.cpp - Promises that the simulator checks -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Instrumentation/SimulatorChecks.h"

#include "Conversion/LLVMCalls.h"
#include "Simulator/Markers.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

void lane::insertMarker(ImplicitLocOpBuilder &b, StringRef name,
                        ArrayRef<OpFoldResult> arguments) {
  SmallVector<Value> operands;
  for (OpFoldResult argument : arguments) {
    auto value = dyn_cast<Value>(argument);
    if (!value)
      value = arith::ConstantOp::create(
          b, cast<TypedAttr>(cast<Attribute>(argument)));
    operands.push_back(
        b.createOrFold<arith::IndexCastOp>(b.getI64Type(), value));
  }
  SmallVector<StringRef> constraints(operands.size(), "r");
  callAssembly(b, name, llvm::join(constraints, ","), operands);
}

void lane::insertClusterChecks(Operation *root, const Target &target) {
  // The same lanes run a whole block. At its start, a marker parts no batch.
  DenseSet<std::pair<Block *, unsigned>> marked;
  root->walk([&](CrossLaneOpInterface op) {
    unsigned bits = op.getLaneCluster(target.getWaveSize()).getBits();
    if (op.getPartial() || op.getWorkgroup() ||
        !marked.insert({op->getBlock(), bits}).second)
      return;
    auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op->getBlock());
    insertMarker(b, sim::kClusterMarker, {b.getIndexAttr(bits)});
  });
}

void lane::walkIndices(
    Operation *root,
    function_ref<void(ImplicitLocOpBuilder &, IndexUse)> visit) {
  auto check = [&](Operation *op, Value memref, ValueRange indices,
                   Type accessed) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto vector = dyn_cast_if_present<VectorType>(accessed);
    ArrayRef<int64_t> extents =
        vector && !isa<VectorType>(getElementTypeOrSelf(memref))
            ? vector.getShape()
            : ArrayRef<int64_t>();
    for (auto [dimension, index] : llvm::enumerate(indices)) {
      size_t fromEnd = indices.size() - dimension;
      int64_t extent =
          fromEnd <= extents.size() ? extents[extents.size() - fromEnd] : 1;
      visit(b, {memref, index, int64_t(dimension), extent});
    }
  };
  root->walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
              memref::GenericAtomicRMWOp>([&](auto access) {
          check(op, access.getMemref(), access.getIndices(), {});
        })
        .Case<vector::LoadOp, vector::StoreOp>([&](auto access) {
          check(op, access.getBase(), access.getIndices(),
                access.getVectorType());
        });
  });
}

void lane::insertIndexChecks(Operation *root) {
  walkIndices(root, [](ImplicitLocOpBuilder &b, IndexUse use) {
    insertMarker(
        b, sim::kIndexMarker,
        {use.index, b.getIndexAttr(use.extent),
         memref::getMixedSize(b, b.getLoc(), use.memref, use.dimension),
         b.getIndexAttr(use.dimension)});
  });
}

//===- Exchanges.cpp - How the threads of a kernel talk -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Exchanges.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Expression offload::reduceLanes(CodeBuilder &b, Kind kind, Value own) {
  return b.of(ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(kind), own,
                               ClusterAttr())
                  .getResult(0));
}

Expression offload::sumBefore(CodeBuilder &b, Value own, bool inWorkgroup) {
  return b.of(ScanOp::create(b, b.getAttr<AllReduceOperationAttr>(Kind::ADD),
                             own, /*exclusive=*/true, ValueRange(),
                             /*reverse=*/false, Value(), /*total=*/false,
                             ClusterAttr(), inWorkgroup)
                  .getResult(0));
}

Board::Board(KernelBuilder &b, Value count, Type word)
    : b(b), memory(b.allocateGlobal(count, word)) {
  constexpr unsigned kThreads = 256, kEach = 4;
  b.launch("clear", {divideUp(b.of(count), kThreads * kEach)}, kThreads, [&] {
    Expression first = b.getWorkgroup() * (kThreads * kEach) + b.getThread();
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(word));
    for (unsigned step : llvm::seq(kEach)) {
      Value index = first + step * kThreads;
      b.when(b.of(index) < count,
             [&] { memref::StoreOp::create(b, zero, memory, index); });
    }
  });
}

Expression Board::takeTicket(Value index) const {
  Type word = getElementTypeOrSelf(memory);
  Value shared = b.allocateShared({}, word);
  b.when(b.getThread() == 0, [&] {
    Value one = arith::ConstantOp::create(b, b.getOneAttr(word));
    memref::StoreOp::create(b, AtomicAddOp::create(b, word, one, memory, index),
                            shared);
  });
  gpu::BarrierOp::create(b);
  return b.of(memref::LoadOp::create(b, shared)).toIndex();
}

void Board::post(Value index, Value word) const {
  AtomicStoreOp::create(b, word, memory, index);
}

SmallVector<Expression> Board::await(ValueRange indices) const {
  Type word = getElementTypeOrSelf(memory);
  Tuple none(indices.size(), arith::ConstantOp::create(b, b.getZeroAttr(word)));
  Tuple words = b.repeat(none, [&](Tuple &seen) -> Value {
    Expression isMissing = b.truth(false);
    for (auto [own, index] : llvm::zip_equal(seen, indices)) {
      own = AtomicLoadOp::create(b, word, memory, index);
      isMissing = (b.of(own) == 0) | isMissing;
    }
    return isMissing;
  });
  return llvm::map_to_vector(words, [&](Value own) { return b.of(own); });
}

//===- TensorMemory.cpp - Multiplies into tensor memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Multiplies.h"

#include "Tiles/Expand/Sparse.h"
#include "Tiles/Scratch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using tile::Fence;

/// A matrix lies in blocks of this many rows, one beside the other.
constexpr unsigned kRows = 128;
constexpr unsigned kFewestColumns = 32, kRun = 16;

TensorMemory::TensorMemory(TileBuilder &b)
    : b(b),
      done(b, notes::kSignals.get(b.getKernel().getOp()), kMultiplySignals),
      issued(b), metadataColumn(notes::kColumn.get(b.getKernel().getOp()) -
                                kMetadataColumns) {
  Operation *root = b.getKernel().getOp();
  unsigned slot = notes::kSignals.take(root) + kMultiplySignals * kSignalBytes,
           columns = std::max(kFewestColumns,
                              llvm::bit_ceil(notes::kColumn.take(root)));
  done.initialize(1);
  b.beforeStart([&] {
    b.when(b.getSubgroup() == 0, [&] {
      tile::AllocateTensorOp::create(b, b.arena, b.i32(slot), columns);
    });
    tile::FenceOp::create(b, Fence::BeforeSync);
  });
  b.afterStart([&] {
    tile::FenceOp::create(b, Fence::AfterSync);
    base = b.of(b.read(b.i32(slot), b.getI32Type()));
  });
  b.beforeEnd([&] { tile::FenceOp::create(b, Fence::BeforeSync); });
  b.afterEnd([&] {
    b.when(b.getSubgroup() == 0, [&] {
      tile::FenceOp::create(b, Fence::AfterSync);
      tile::FreeTensorOp::create(b, base, columns);
    });
  });
}

void TensorMemory::synchronise() {
  tile::FenceOp::create(b, Fence::BeforeSync);
  b.barrier();
  tile::FenceOp::create(b, Fence::AfterSync);
}

/// An address has the row in its upper half. Narrow elements share a column.
static unsigned getColumn(Place shape, Place place, Type element) {
  return (place[0] / kRows * shape[1] + place[1]) * getBytes(element) / 4;
}

void TensorMemory::forEachRun(const TileLayout &layout, Type element,
                              unsigned column,
                              function_ref<void(Value, unsigned)> visit) {
  auto [row, first] = b.locate(layout, Source::Subgroup);
  Expression own =
      base + ((row % kRows) << 16) +
      (row / kRows * layout.getSize(1) + first) * getBytes(element) / 4;
  for (unsigned number = 0; number < layout.getNumRegisters(); number += kRun)
    visit(own + (column + getColumn(layout.getShape(),
                                    layout.locate(Source::Register, number),
                                    element)),
          number);
}

void TensorMemory::store(const Share &share, unsigned column) {
  synchronise();
  b.when(b.holdsOriginal(share.layout, Source::Subgroup), [&] {
    forEachRun(share.layout, share.values.front().getType(), column,
               [&](Value address, unsigned first) {
                 tile::StoreTensorOp::create(
                     b, address,
                     b.toWords(ArrayRef(share.values).slice(first, kRun)));
               });
    tile::WaitOp::create(b, tile::Queue::TensorStores, 0);
  });
  synchronise();
}

Share TensorMemory::load(const TileLayout &layout, Type element,
                         unsigned column) {
  synchronise();
  Tuple words;
  forEachRun(layout, element, column, [&](Value address, unsigned) {
    words.append(b.split(tile::LoadTensorOp::create(
        b, VectorType::get(kRun, b.getI32Type()), address)));
  });
  tile::WaitOp::create(b, tile::Queue::TensorLoads, 0);
  words = b.pin(words);
  synchronise();
  return {layout, b.regroup(words, element)};
}

void TensorMemory::waitForAllBut(unsigned pending) {
  Expression count = issued.get();
  b.when(count > pending, [&] { done.wait(count - (pending + 1)); });
}

void TensorMemory::wait(unsigned pending) {
  b.when(b.getSubgroup() == 0, [&] { waitForAllBut(pending); });
}

/// Each instruction has a column, in the order of `Metadata`'s words.
void TensorMemory::storeMetadata(const Product &product) {
  constexpr unsigned kSubgroups = 4, kBand = kRows / kSubgroups;
  Operation *op = product.op;
  TileLayout result;
  result.append(0, {Source::Lane, kBand, 1})
      .append(0, {Source::Subgroup, kSubgroups, 1})
      .repeat(0, getShape(op->getResult(0))[0] / kRows);
  synchronise();
  b.when(b.getSubgroup() < kSubgroups, [&] {
    Value address = base + (b.getSubgroup() * (kBand << 16) + metadataColumn);
    tile::StoreTensorOp::create(b, address,
                                b.toVector(Metadata(b, product, result).words));
    tile::WaitOp::create(b, tile::Queue::TensorStores, 0);
  });
  synchronise();
}

static void issue(TileBuilder &b, const Product &product, Expression base,
                  unsigned metadataColumn) {
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  Type element = getElementType(op.getA());
  Place shape = getShape(op);
  Expression zero = b.number(0);
  for (unsigned k = 0; k < product.getK(); k += instruction.k) {
    for (unsigned row = 0; row < shape[0]; row += kRows) {
      const auto *column = std::get_if<unsigned>(&product.operands[0]);
      Value lhs = column ? base + (*column + getColumn(getShape(op.getA()),
                                                       {row, k}, element))
                         : getMatrixDescriptor(b, product, 0, zero,
                                               {row, product.meta ? k / 2 : k});
      Value rhs = getMatrixDescriptor(b, product, 1, zero, {0, k});
      // The address names a pair of columns, and the selector one of them.
      unsigned own = (row / kRows * product.getK() + k) / instruction.k;
      Value meta =
          product.meta ? base + (metadataColumn + own / 2 * 2) : Value();
      tile::StartTensorMultiplyOp::create(
          b, lhs, rhs,
          base + (notes::kColumn.get(op) +
                  getColumn(shape, {row, 0}, getElementType(op))),
          instruction.name, element,
          ArrayRef<bool>{product.isKMajor(0), product.isKMajor(1)}, shape[1],
          /*adds=*/k != 0 || !product.startsAtZero, meta, meta ? own % 2 : 0);
    }
  }
}

void TensorMemory::multiply(const Product *product) {
  if (product && product->meta)
    storeMetadata(*product);
  b.when(b.getSubgroup() == 0, [&] {
    waitForAllBut(kMultiplySignals - 1);
    tile::FenceOp::create(b, Fence::AfterSync);
    b.inOneLane([&] {
      if (product)
        issue(b, *product, base, metadataColumn);
      tile::ArriveAfterMultipliesOp::create(b, b.arena,
                                            done.getOffset(issued.get()));
    });
  });
  issued.step();
}

//===- TensorMemory.cpp - Multiplies into tensor memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Multiplies.h"

#include "Tiles/Expand/Extras.h"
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
      issued(b),
      extraColumn(notes::kColumn.get(b.getKernel().getOp()) - kExtraColumns) {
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

/// Each word has a column. The scales of B start halfway.
void TensorMemory::storeExtras(const Product &product) {
  constexpr unsigned kSubgroups = 4, kBand = kRows / kSubgroups;
  Place shape = getShape(MmaOp(product.op));
  TileLayout result;
  result.append(0, {Source::Lane, kBand, 1})
      .append(0, {Source::Subgroup, kSubgroups, 1})
      .repeat(0, shape[0] / kRows)
      .repeat(1, shape[1]);
  synchronise();
  b.when(b.getSubgroup() < kSubgroups, [&] {
    Expression band = base + (b.getSubgroup() * (kBand << 16) + extraColumn);
    Extras extras(b, product, result);
    for (auto [number, words] : llvm::enumerate(extras.words))
      tile::StoreTensorOp::create(b, band + number * kExtraColumns / 2,
                                  b.toVector(words));
    tile::WaitOp::create(b, tile::Queue::TensorStores, 0);
  });
  synchronise();
}

/// The columns of the extras of instruction `number` along K, for the rows from
/// `row` on, and its selector.
static std::pair<SmallVector<unsigned, 2>, unsigned>
locateExtras(const Product &product, unsigned row, unsigned number) {
  const MatrixInstruction &instruction = *getInstruction(product.op);
  if (instruction.form == Form::Dense)
    return {};
  // The address of metadata names a pair of columns.
  if (instruction.isSparse()) {
    unsigned own = row / kRows * product.getK() / instruction.k + number;
    return {{own / 2 * 2}, own % 2};
  }
  // A column has four scales of each of 32 lines.
  auto [rows, columns] = getShape(MmaOp(product.op));
  unsigned block = number * instruction.countScales();
  return {{(block / 4 * rows + row) / 32,
           kExtraColumns / 2 + block / 4 * columns / 32},
          block % 4};
}

static void issue(TileBuilder &b, const Product &product, Expression base,
                  unsigned extraColumn) {
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  Type element = getElementType(op.getA());
  Place shape = getShape(op);
  Expression zero = b.number(0);
  for (unsigned k = 0; k < product.getK(); k += instruction.k) {
    for (unsigned row = 0; row < shape[0]; row += kRows) {
      const auto *column = std::get_if<unsigned>(&product.operands[0]);
      Value lhs =
          column
              ? base + (*column +
                        getColumn(getShape(op.getA()), {row, k}, element))
              : getMatrixDescriptor(b, product, 0, zero,
                                    {row, instruction.isSparse() ? k / 2 : k});
      Value rhs = getMatrixDescriptor(b, product, 1, zero, {0, k});
      auto [places, selector] = locateExtras(product, row, k / instruction.k);
      Tuple extras;
      for (unsigned place : places)
        extras.push_back(base + (extraColumn + place));
      tile::StartTensorMultiplyOp::create(
          b, lhs, rhs,
          base + (notes::kColumn.get(op) +
                  getColumn(shape, {row, 0}, getElementType(op))),
          instruction.name, product.getOperandType(),
          ArrayRef<bool>{product.isKMajor(0), product.isKMajor(1)}, shape[1],
          /*adds=*/k != 0 || !product.startsAtZero, extras, selector);
    }
  }
}

void TensorMemory::multiply(const Product *product) {
  if (product && !product->extras.empty())
    storeExtras(*product);
  b.when(b.getSubgroup() == 0, [&] {
    waitForAllBut(kMultiplySignals - 1);
    tile::FenceOp::create(b, Fence::AfterSync);
    b.inOneLane([&] {
      if (product)
        issue(b, *product, base, extraColumn);
      tile::ArriveAfterMultipliesOp::create(b, b.arena,
                                            done.getOffset(issued.get()));
    });
  });
  issued.step();
}

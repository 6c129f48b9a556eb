//===- PtxTensorMemory.cpp - tcgen05 --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ptx.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kRows = TensorMemory::kRows,
                   kColumns = TensorMemory::kColumns;
/// A subgroup reaches one band of rows.
constexpr unsigned kBand = 32;
static constexpr char kInFlight[] = "a tcgen05.ld that is still in flight";

/// The first of `columns` words of one band, whose rows are `kColumns` apart.
static uint32_t *touchBand(const Wave &wave, const Access &access, Word address,
                           Word columns) {
  Workgroup &own = *wave.dispatch.shared;
  TensorMemory &memory = own.tensorMemory;
  Word row = address >> 16, column = address & 0xFFFF;
  unsigned lane = wave.getFirstLane();
  if (row >= kRows || column + columns > kColumns ||
      memory.allocated.find_first_unset_in(column, column + columns) >= 0)
    wave.fail(lane, access.what +
                        Twine(" reaches tensor memory that is not allocated"));
  // No real memory has addresses as low as these.
  own.note(wave, lane, access, row / kBand * kColumns + column, columns);
  return &memory.words[row * kColumns + column];
}

static void allocate(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  Workgroup &own = *wave.dispatch.shared;
  TensorMemory &memory = own.tensorMemory;
  Word count = getUniform(wave, ptx.in[1]);
  uint32_t first = memory.allocated.find_last() + 1;
  if (!isPowerOf2_64(count) || count < 32 || count > kColumns - first ||
      !memory.mayAllocate)
    wave.fail(0, "cannot allocate " + Twine(count) +
                     " columns of tensor memory; it takes a power of two from "
                     "32, 512 in all, before the permit is given up");
  memory.words.resize(size_t(kRows) * kColumns, ~0U);
  memory.allocated.set(first, first + count);
  memory.allocator = wave.getInstruction();
  std::memcpy(own.touch(wave, 0, getPlainAccess(wave, /*writes=*/true),
                        getUniform(wave, ptx.in[0]), sizeof(first)),
              &first, sizeof(first));
}

static void deallocate(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  Word first = getUniform(wave, ptx.in[0]), count = getUniform(wave, ptx.in[1]);
  for (Word row = 0; row < kRows; row += kBand)
    touchBand(wave, {"tcgen05.dealloc", true, wave.timeline.now(Queue::Own)},
              first + (row << 16), count);
  wave.dispatch.shared->tensorMemory.allocated.reset(first, first + count);
}

static void transfer(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  bool stores = ptx.has("st");
  size_t count = ptx.in.size() - 1;
  if (!ptx.has("32x32b") || !ptx.has("x" + std::to_string(count)))
    refuseForm(wave, ptx);
  Word address = getUniform(wave, stores ? ptx.in.front() : ptx.in.back());
  if (unsigned row = wave.getNumber() % 4 * kBand; address >> 16 != row)
    wave.fail(0, "this subgroup reaches tensor memory only from row " +
                     Twine(row) + ", not from row " + Twine(address >> 16));
  uint32_t *words = touchBand(
      wave,
      {stores ? "tcgen05.st" : "tcgen05.ld", stores,
       wave.timeline.now(stores ? Queue::TensorStores : Queue::Own), stores},
      address, count);
  for (size_t column : seq(count)) {
    for (unsigned lane : seq(kBand)) {
      if (uint32_t &word = words[lane * kColumns + column]; stores)
        word = ptx.get(wave, 1 + column, lane);
      else
        wave[ptx.out[column]][lane] = word;
    }
    if (!stores)
      wave.spoil(ptx.out[column], wave.active, wave.because(kInFlight));
  }
}

static void waitForLoads(Wave &wave, const Ptx &ptx) {
  for (Cell cell : ptx.keptOut)
    if (wave.taint(cell).cause.what == kInFlight)
      wave.inherit(cell, {});
}

static void waitForStores(Wave &wave, const Ptx &) {
  wave.timeline.commit(Queue::TensorStores);
  wave.timeline.wait(Queue::TensorStores, 0);
}

static const ElementFormat *findFormat(const Ptx &ptx, Word number) {
  constexpr const char *kinds[][3] = {{"kind::f16", "f16", "bf16"},
                                      {"kind::f8f6f4", "e4m3", "e5m2"},
                                      {"kind::i8", "u8", "s8"}};
  for (const auto &kind : kinds)
    if (ptx.has(kind[0]) && number < 2)
      return ElementFormat::find(kind[1 + number]);
  return nullptr;
}

static void multiply(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    Word bits = ptx.get(wave, 3, lane);
    auto field = [&](unsigned first, unsigned width) {
      return bits >> first & lowBits(width);
    };
    const ElementFormat *lhs = findFormat(ptx, field(7, 3)),
                        *rhs = findFormat(ptx, field(10, 3));
    unsigned n = field(17, 6) << 3;
    constexpr Word kKnownBits = 0x1F7F'9FB0;
    if (!lhs || !rhs || (bits & ~kKnownBits) ||
        field(4, 2) != (lhs->isInteger ? 2 : 1) || field(24, 5) << 4 != kRows ||
        n == 0 || n > 256 || !ptx.has("cta_group::1"))
      refuseForm(wave, ptx);
    if (lhs->isInteger &&
        !wave.dispatch.shared->team.target.has(Feature::Tcgen05I8))
      wave.fail(lane, "this chip has no tcgen05 on integers");

    Operand a = readOperand(wave, ptx.get(wave, 1, lane), *lhs, field(15, 1), 0,
                            kRows),
            b = readOperand(wave, ptx.get(wave, 2, lane), *rhs, field(16, 1), 0,
                            n);
    Access access = {"a multiply", true, wave.timeline.now(Queue::Multiplies),
                     true};
    bool adds = ptx.get(wave, 4, lane);
    for (unsigned first = 0; first < kRows; first += kBand) {
      uint32_t *words =
          touchBand(wave, access, ptx.get(wave, 0, lane) + (first << 16), n);
      for (unsigned row : seq(kBand)) {
        for (unsigned column : seq(n)) {
          uint32_t &sum = words[row * kColumns + column];
          sum = a.addProduct(b, {first + row, column}, adds ? sum : 0,
                             lhs->isInteger);
        }
      }
    }
  });
}

static void commit(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    Mbarrier &barrier =
        findMbarrier(*wave.dispatch.shared, wave, lane, ptx.get(wave, 0, lane));
    barrier.gathered.seen.add(wave.timeline.now(Queue::Multiplies));
    wave.timeline.commit(Queue::Multiplies);
    signal(wave, lane, barrier, 1, 0);
  });
}

ArrayRef<PtxRow> sim::getTensorMemoryRows() {
  static constexpr PtxRow rows[] = {
      {"tcgen05.alloc", Feature::Tcgen05, 2, allocate},
      {"tcgen05.commit", Feature::Tcgen05, 1, commit},
      {"tcgen05.dealloc", Feature::Tcgen05, 2, deallocate},
      {"tcgen05.fence", Feature::Tcgen05, 0, [](Wave &, const Ptx &) {}},
      {"tcgen05.ld.", Feature::Tcgen05, 2, transfer},
      {"tcgen05.mma.cta_group", Feature::Tcgen05, 5, multiply},
      {"tcgen05.relinquish_alloc_permit", Feature::Tcgen05, 0,
       [](Wave &wave, const Ptx &) {
         wave.dispatch.shared->tensorMemory.mayAllocate = false;
       }},
      {"tcgen05.st.", Feature::Tcgen05, 2, transfer},
      {"tcgen05.wait::ld", Feature::Tcgen05, 0, waitForLoads},
      {"tcgen05.wait::st", Feature::Tcgen05, 0, waitForStores}};
  return rows;
}

//===- TensorMemory.cpp - tcgen05 -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kRows = TensorMemory::kRows,
                   kColumns = TensorMemory::kColumns;
/// A subgroup reaches one band of rows.
constexpr unsigned kBand = 32;

/// The first of `columns` words of one band, whose rows are `kColumns` apart.
static uint32_t *touchBand(const Wave &wave, const Access &access, Word address,
                           Word columns) {
  Workgroup &own = *wave.dispatch.shared;
  TensorMemory &memory = own.tensorMemory;
  Word row = uint32_t(address) >> 16, column = address & 0xFFFF;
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
  uint32_t address = getUniform(wave, stores ? ptx.in.front() : ptx.in.back());
  if (unsigned row = wave.getNumber() % 4 * kBand; address >> 16 != row)
    wave.fail(0, "this subgroup reaches tensor memory only from row " +
                     Twine(row) + ", not from row " + Twine(address >> 16));
  Epoch epoch =
      wave.timeline.now(stores ? Queue::TensorStores : Queue::TensorLoads);
  uint32_t *words = touchBand(
      wave, {stores ? "tcgen05.st" : "tcgen05.ld", stores, epoch, true},
      address, count);
  for (size_t column : seq(count)) {
    for (unsigned lane : seq(kBand)) {
      if (uint32_t &word = words[lane * kColumns + column]; stores)
        word = ptx.get(wave, 1 + column, lane);
      else
        wave[ptx.in[column]][lane] = word;
    }
    if (!stores)
      wave.taint(ptx.in[column]) = {wave.active,
                                    {"a tcgen05.ld that is still in flight",
                                     wave.getInstruction(), epoch}};
  }
}

template <Queue queue>
static void drain(Wave &wave, const Ptx &) {
  requireAllLanes(wave);
  wave.timeline.drain(queue);
}

static const ElementFormat *findFormat(const Ptx &ptx, Word number) {
  // Each kind has a name, and a number in the intrinsics.
  constexpr const char *kinds[][4] = {{"f16", "kind0", "f16", "bf16"},
                                      {"f8f6f4", "kind2", "e4m3", "e5m2"},
                                      {"i8", "kind3", "u8", "s8"}};
  for (const auto &kind : kinds)
    if ((ptx.has(kind[0]) || ptx.has(kind[1])) && number < 2)
      return ElementFormat::find(kind[2 + number]);
  return nullptr;
}

/// Row m of A is row m of tensor memory, and a column holds four bytes of it.
static Operand readTensorOperand(const Wave &wave, Word address,
                                 const ElementFormat &format) {
  constexpr unsigned kWords = 8;
  Operand a(format, kRows, kWords * sizeof(uint32_t) / format.bytes);
  Access access = {"a multiply", false, wave.timeline.now(Queue::Multiplies),
                   true};
  for (unsigned first = 0; first < kRows; first += kBand) {
    uint32_t *words = touchBand(wave, access, address + (first << 16), kWords);
    for (unsigned row : seq(kBand))
      for (unsigned k : seq(a.depth))
        a.at(first + row, k) = format.decode(
            reinterpret_cast<char *>(words + size_t(row) * kColumns) +
            size_t(k) * format.bytes);
  }
  return a;
}

/// Notes that a multiply uses `columns` of every band, and gives the first's.
static uint32_t *touchBands(const Wave &wave, bool writes, Word address,
                            unsigned columns) {
  Access access = {"a multiply", writes, wave.timeline.now(Queue::Multiplies),
                   true};
  uint32_t *words = touchBand(wave, access, address, columns);
  for (unsigned first = kBand; first < kRows; first += kBand)
    touchBand(wave, access, address + (first << 16), columns);
  return words;
}

/// The first operand of `ptx` has the sums, and the last says whether to add to
/// them.
static void addInTensorMemory(const Wave &wave, const Ptx &ptx, unsigned lane,
                              const Operand &a, const Operand &b,
                              Summing summing = Summing::Single) {
  uint32_t *sums =
      touchBands(wave, /*writes=*/true, ptx.get(wave, 0, lane), b.rows);
  if (!ptx.get(wave, ptx.in.size() - 1, lane))
    for (size_t row : seq(kRows))
      std::fill_n(sums + row * kColumns, b.rows, 0);
  addProduct(a, b, summing, sums, kColumns);
}

/// The metadata of one instruction fills a column.
static void readPlaces(const Wave &wave, Word address, Operand &a) {
  const uint32_t *words = touchBands(wave, /*writes=*/false, address, 1);
  a.setPlaces(wave, [&](unsigned row, unsigned group) {
    auto [line, bit] = locateTensorPlaces(row, group);
    return words[size_t(line) * kColumns] >> bit;
  });
}

/// The operands are the sums, A, B, any metadata, the instruction's descriptor,
/// perhaps masks of rows to leave alone, and whether to add.
static void multiply(Wave &wave, const Ptx &ptx) {
  bool isInTensorMemory = ptx.kinds[1] == Ptx::Kind::Address,
       isSparse = ptx.has("sp");
  size_t masks = isSparse ? 5 : 4;
  wave.forEach([&](unsigned lane) {
    Word bits = ptx.get(wave, masks - 1, lane);
    auto field = [&](unsigned first, unsigned width) {
      return bits >> first & lowBits(width);
    };
    const ElementFormat *lhs = findFormat(ptx, field(7, 3)),
                        *rhs = findFormat(ptx, field(10, 3));
    unsigned n = field(17, 6) << 3;
    Word knownBits = 0x1F7F'9FB0 | (isSparse ? 5 : 0);
    if (!lhs || !rhs || (bits & ~knownBits) || field(2, 1) != isSparse ||
        (isSparse && (lhs->bytes != 2 || ptx.get(wave, 3, lane) % 2 != 0)) ||
        field(4, 2) != (lhs->isInteger ? 2 : 1) || field(24, 5) << 4 != kRows ||
        n == 0 || n > 256 || (isInTensorMemory && field(15, 1)) ||
        (ptx.in.size() != masks + 1 && ptx.in.size() != masks + 5) ||
        any_of(seq<size_t>(masks, ptx.in.size() - 1),
               [&](size_t mask) { return ptx.get(wave, mask, lane); }))
      refuseForm(wave, ptx);
    if (lhs->isInteger &&
        !wave.dispatch.shared->team.target.has(Feature::Tcgen05I8))
      wave.fail(lane, "this chip has no tcgen05 on integers");

    Operand a = isInTensorMemory
                    ? readTensorOperand(wave, ptx.get(wave, 1, lane), *lhs)
                    : readOperand(wave, ptx.get(wave, 1, lane), *lhs,
                                  field(15, 1), 0, kRows),
            b = readOperand(wave, ptx.get(wave, 2, lane), *rhs, field(16, 1), 0,
                            n, isSparse);
    if (isSparse)
      readPlaces(wave, ptx.get(wave, 3, lane) + field(0, 1), a);
    addInTensorMemory(wave, ptx, lane, a, b,
                      lhs->isInteger ? Summing::Wrapping : Summing::Single);
  });
}

/// Each band has all scales: those of row r are in its row r % 32 and its
/// column r / 32, from the byte `first` on.
static Operand applyScales(const Wave &wave, const Operand &codes,
                           bool isPacked, Word address, Word first) {
  Access access = {"a multiply", false, wave.timeline.now(Queue::Multiplies),
                   true};
  Word columns = divideCeil(codes.rows, kBand);
  const uint32_t *words = touchBand(wave, access, address, columns);
  for (unsigned band = kBand; band < kRows; band += kBand) {
    const uint32_t *copy =
        touchBand(wave, access, address + (band << 16), columns);
    for (size_t row : seq(kBand))
      if (!std::equal(copy + row * kColumns, copy + row * kColumns + columns,
                      words + row * kColumns))
        wave.fail(wave.getFirstLane(),
                  "each 32 rows of tensor memory must hold the same scales");
  }
  return codes.scale(isPacked, [&](unsigned row, unsigned block) {
    return Word(words[size_t(row % kBand) * kColumns + row / kBand]) >>
           8 * (first + block);
  });
}

/// The operands are the sums, A, B, the instruction's descriptor, the scales of
/// A and of B, and whether to add.
static void multiplyScaled(Wave &wave, const Ptx &ptx) {
  bool isPacked = ptx.has("mxf4");
  wave.forEach([&](unsigned lane) {
    Word bits = ptx.get(wave, 3, lane);
    auto field = [&](unsigned first, unsigned width) {
      return bits >> first & lowBits(width);
    };
    unsigned n = field(17, 6) << 3;
    constexpr Word kKnownBits = 0x78FF'84B0;
    if ((bits & ~kKnownBits) || !field(23, 1) || field(27, 2) != 1 || n == 0 ||
        n > 256 || ptx.kinds[1] == Ptx::Kind::Address ||
        (isPacked && (!field(7, 1) || !field(10, 1) || field(15, 2) ||
                      field(4, 1) || field(29, 1))))
      refuseForm(wave, ptx);
    auto read = [&](unsigned operand) {
      const char *name = isPacked                    ? "u8"
                         : field(7 + 3 * operand, 1) ? "e5m2"
                                                     : "e4m3";
      return applyScales(wave,
                         readOperand(wave, ptx.get(wave, 1 + operand, lane),
                                     *ElementFormat::find(name),
                                     field(15 + operand, 1), 0,
                                     operand == 0 ? kRows : n),
                         isPacked, ptx.get(wave, 4 + operand, lane),
                         field(operand == 0 ? 29 : 4, 2));
    };
    Operand a = read(0), b = read(1);
    addInTensorMemory(wave, ptx, lane, a, b);
  });
}

/// The arrival comes once the thread's multiplies so far are complete, and so
/// after those of its earlier commits.
static void commit(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  Epoch multiplies = wave.timeline.cut(Queue::Multiplies);
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 0, lane),
         ranks = ptx.in.size() > 1 ? ptx.get(wave, 1, lane)
                                   : Word(1) << own.findOwner(address).rank;
    for (Workgroup &owner : own.team.members) {
      if (!has(ranks, owner.rank))
        continue;
      Mbarrier &barrier = findMbarrier(owner, wave, lane, address);
      Knowledge &gathered = barrier.gathered;
      gathered.join(wave.timeline.known);
      gathered.seen.add(multiplies);
      gathered.passed.join(wave.committedPhases);
      wave.timeline.signal(gathered, /*isRelaxed=*/true);
      signal(wave, lane, barrier, 1, 0);
      if (barrier.expected == 1)
        wave.committedPhases.add({barrier.agent, barrier.phase});
    }
  });
}

ArrayRef<PtxRow> sim::getTensorMemoryRows() {
  constexpr StringLiteral kShapes = "32x32b|x[0-9]+";
  static constexpr PtxRow rows[] = {
      {"tcgen05.alloc", "", Feature::Tcgen05, 2, allocate},
      {"tcgen05.commit", "mbarrier|arrive|one|multicast|mc", Feature::Tcgen05,
       1, commit},
      {"tcgen05.dealloc", "", Feature::Tcgen05, 2, deallocate},
      {"tcgen05.fence", "before|after|thread", Feature::Tcgen05, 0, ignore},
      {"tcgen05.ld", kShapes, Feature::Tcgen05, 2, transfer},
      {"tcgen05.mma", "sp|kind[0-3]?|f16|f8f6f4|i8", Feature::Tcgen05, 5,
       multiply},
      {"tcgen05.mma", "kind|mxf4|mxf8f6f4|block|block32|scale",
       Feature::Tcgen05, 7, multiplyScaled},
      {"tcgen05.relinquish.alloc.permit", "", Feature::Tcgen05, 0,
       [](Wave &wave, const Ptx &) {
         wave.dispatch.shared->tensorMemory.mayAllocate = false;
       }},
      {"tcgen05.st", kShapes, Feature::Tcgen05, 2, transfer},
      {"tcgen05.wait.ld", "", Feature::Tcgen05, 0, drain<Queue::TensorLoads>},
      {"tcgen05.wait.st", "", Feature::Tcgen05, 0, drain<Queue::TensorStores>}};
  return rows;
}

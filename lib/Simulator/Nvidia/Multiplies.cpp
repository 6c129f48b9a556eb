//===- Multiplies.cpp - mma.sync and wgmma --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// The bytes of K that an instruction takes.
constexpr unsigned kDepthBytes = 32, kChunk = 16;
static constexpr char kInFlight[] = "a multiply that is still in flight";

Operand sim::readOperand(const Wave &wave, Word descriptor,
                         const ElementFormat &format, bool isMNMajor,
                         unsigned first, unsigned rows, bool isTwiceAsDeep) {
  Workgroup &own = *wave.dispatch.shared;
  auto getBytes = [&](unsigned bit) {
    return (descriptor >> bit & 0x3FFF) << 4;
  };
  Word start = own.team.findDescribed(getBytes(0)), leading = getBytes(16),
       stride = getBytes(32), version = own.team.target.has(Feature::Tcgen05);
  constexpr Word kKnownBits = 0xC000'3FFF'3FFF'3FFF;
  unsigned lane = wave.getFirstLane();
  if ((descriptor & ~kKnownBits) != version << 46)
    wave.fail(lane, "this matrix descriptor has the wrong version, or a base "
                    "offset or mode that the simulator does not know");
  constexpr unsigned widths[] = {16, 128, 64, 32};
  unsigned width = widths[descriptor >> 62], widthBits = Log2_32(width);

  auto locate = [&](unsigned mn, unsigned k) -> Word {
    unsigned byte = (isMNMajor ? mn : k) * format.bytes,
             line = isMNMajor ? k : mn;
    bool swapsOffsets = isMNMajor && width == kChunk;
    return swizzle(start + line / 8 * (swapsOffsets ? leading : stride) +
                       line % 8 * width +
                       (byte >> widthBits) * (swapsOffsets ? stride : leading) +
                       (byte & (width - 1)),
                   width);
  };
  Access access = {"a multiply", false, wave.timeline.now(Queue::Multiplies),
                   true, true};
  unsigned depth = (isTwiceAsDeep ? 2 : 1) * kDepthBytes / format.bytes,
           run = kChunk / format.bytes;
  if (!isMNMajor && width != kChunk && width < depth * format.bytes)
    wave.fail(lane, "this operand's swizzle is narrower than its K");
  if (isMNMajor && rows % run != 0)
    wave.fail(lane, "an MN-major operand must be a multiple of 16 bytes wide");
  Operand operand(format, rows, depth);
  // The hardware reads eight lines of 16 bytes at once.
  for (unsigned mn = 0; mn < rows; mn += isMNMajor ? run : 8) {
    for (unsigned k = 0; k < depth; k += isMNMajor ? 8 : run) {
      Word lines[8];
      for (unsigned line : seq(8U)) {
        unsigned row = mn + (isMNMajor ? 0 : line),
                 column = k + (isMNMajor ? line : 0);
        lines[line] = locate(first + row, column);
        const char *bits = own.touch(wave, lane, access, lines[line], kChunk);
        for (unsigned step : seq(run))
          operand.at(row + (isMNMajor ? step : 0),
                     column + (isMNMajor ? 0 : step)) =
              format.decode(bits + step * format.bytes);
      }
      own.countBanks(wave, /*writes=*/false, lowBits(8), lines, kChunk);
    }
  }
  return operand;
}

namespace {
/// The types in the opcode of a multiply: those of the result, A, B, and for
/// `mma.sync` the sum.
struct Form {
  Form(const Wave &wave, const Ptx &ptx);

  const ElementFormat *a = nullptr, *b = nullptr;
  Summing summing = Summing::Single;
  /// The registers that each lane has of 16 rows of the result.
  unsigned sums;
};
} // namespace

Form::Form(const Wave &wave, const Ptx &ptx) : sums(ptx.n / 2) {
  requireAllLanes(wave);
  ArrayRef<const ElementFormat *> formats = ptx.formats;
  if (formats.size() > 2) {
    formats = formats.slice(1, 2);
    summing = Summing::Half;
    sums /= 2;
  }
  if (formats.size() != 2 || formats[0]->bytes != formats[1]->bytes ||
      (summing == Summing::Half
           ? ptx.has("f32")
           : !ptx.has(formats[0]->isInteger ? "s32" : "f32")) ||
      ptx.n == 0 || ptx.n % 8 != 0 || ptx.n > 256)
    refuseForm(wave, ptx);
  a = formats[0];
  b = formats[1];
  if (a->isInteger)
    summing = ptx.has("satfinite") ? Summing::Saturating : Summing::Wrapping;
}

/// With a constant number of values in a register, this needs no division.
template <Position (*locate)(unsigned, unsigned, unsigned)>
static void gather(Operand &operand, const Wave &wave, ArrayRef<Cell> cells) {
  if (operand.format.bytes == 4)
    operand.gather(wave, cells, 4, [](unsigned lane, unsigned value) {
      return locate(lane, value, 1);
    });
  else if (operand.format.bytes == 2)
    operand.gather(wave, cells, 4, [](unsigned lane, unsigned value) {
      return locate(lane, value, 2);
    });
  else
    operand.gather(wave, cells, 4, [](unsigned lane, unsigned value) {
      return locate(lane, value, 4);
    });
}

constexpr auto kLocateSum = [](unsigned lane, unsigned value) {
  return locateNvidiaSum(lane, value);
};

static void setPlaces(Operand &a, const Wave &wave, const Ptx &ptx, Cell meta,
                      Cell selector) {
  wave.require(meta, "the metadata of a multiply");
  Word pair = getUniform(wave, selector);
  if (pair > 1 || a.format.bytes != 2 || ptx.k != 32)
    refuseForm(wave, ptx);
  a.setPlaces(wave, [&](unsigned row, unsigned group) {
    auto [lane, bit] = locateNvidiaPlaces(row, group, pair);
    return wave[meta][lane] >> bit;
  });
}

/// After the result come four registers each of A and B, the sums, the metadata
/// and its selector.
static void multiplySparseInWarp(Wave &wave, const Ptx &ptx) {
  Form form(wave, ptx);
  if (ptx.m != 16 || ptx.n != 8 || ptx.k != 32 || form.a->bytes != 2 ||
      ptx.in.size() != 2 * form.sums + 10)
    refuseForm(wave, ptx);
  ArrayRef<Cell> all = ptx.in, out = all.take_front(form.sums),
                 in = all.slice(form.sums + 8, form.sums);
  Operand a(*form.a, ptx.m, ptx.k / 2), b(*form.b, ptx.n, ptx.k);
  gather<locateMmaSyncA>(a, wave, all.slice(form.sums, 4));
  gather<locateMmaSyncB>(b, wave, all.slice(form.sums + 4, 4));
  setPlaces(a, wave, ptx, all.end()[-2], all.back());
  multiplyInRegisters(wave, a, b, form.summing, in, out, kLocateSum);
  inheritSums(wave, in, out);
}

/// After the sums come, for A and then for B, a word of scales and the numbers
/// of its first byte and of the lanes that give it.
static void multiplyScaledInWarp(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  bool isPacked = ptx.has("e2m1");
  if (ptx.in.size() != 20 || ptx.m != 16 || ptx.n != 8 ||
      ptx.k != (isPacked ? 64 : 32) || ptx.has("mxf4") != isPacked ||
      ptx.formats.size() != (isPacked ? 0 : 2))
    refuseForm(wave, ptx);
  ArrayRef<Cell> all = ptx.in, out = all.take_front(4), in = all.slice(10, 4);
  auto read = [&](unsigned operand) {
    Operand codes(isPacked ? *ElementFormat::find("u8") : *ptx.formats[operand],
                  operand == 0 ? ptx.m : ptx.n, kDepthBytes);
    if (operand == 0)
      gather<locateMmaSyncA>(codes, wave, all.slice(4, 4));
    else
      gather<locateMmaSyncB>(codes, wave, all.slice(8, 2));
    ArrayRef<Cell> scales = all.slice(14 + 3 * operand, 3);
    wave.require(scales[0], "the scales of a multiply");
    Word byte = getUniform(wave, scales[1]) % 4,
         first = getUniform(wave, scales[2]);
    return codes.scale(isPacked, [&](unsigned row, unsigned block) {
      Word inFour = operand == 0 ? first * 2 + row / 8 : first;
      return wave[scales[0]][Word(row % 8) * 4 + inFour % 4] >>
             8 * (byte + block);
    });
  };
  multiplyInRegisters(wave, read(0), read(1), Summing::Single, in, out,
                      kLocateSum);
  inheritSums(wave, in, out);
}

static void multiplyDoublesInWarp(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  unsigned sums = ptx.m / 4, ofB = ptx.k / 4, ofA = ptx.m / 8 * ofB;
  if (ptx.in.size() != 2 * sums + ofA + ofB)
    refuseForm(wave, ptx);
  ArrayRef<Cell> all = ptx.in, in = all.take_back(sums),
                 out = all.take_front(sums);
  Operand a(*ptx.formats[0], ptx.m, ptx.k), b(*ptx.formats[0], ptx.n, ptx.k);
  a.gather(wave, all.slice(sums, ofA), sizeof(double),
           [](unsigned lane, unsigned value) {
             return locateMmaSyncA(lane, value, 1);
           });
  b.gather(wave, all.slice(sums + ofA, ofB), sizeof(double),
           [](unsigned lane, unsigned value) {
             return locateMmaSyncB(lane, value, 1);
           });
  multiplyDoubles(wave, a, b, in, out, kLocateSum);
  inheritSums(wave, in, out);
}

static void multiplyInWarp(Wave &wave, const Ptx &ptx) {
  Form form(wave, ptx);
  // Each register of A or B holds 8 rows of 16 bytes.
  unsigned bytes = ptx.k * form.a->bytes, bRegisters = bytes / kChunk,
           aRegisters = ptx.m / 8 * bRegisters, sums = form.sums * ptx.m / 16;
  if (ptx.n != 8 || (ptx.m != 8 && ptx.m != 16) ||
      (bytes != kChunk && bytes != kDepthBytes) ||
      (ptx.m == 8 && bytes != kChunk) ||
      ptx.in.size() != 2 * sums + aRegisters + bRegisters)
    refuseForm(wave, ptx);
  const Target &target = wave.dispatch.shared->team.target;
  bool isF8 = form.a->bytes == 1 && !form.a->isInteger,
       isSmall = ptx.m == 8 || (ptx.k == 8 && ptx.has("f16"));
  if (Feature needed = isF8      ? Feature::MmaSyncF8
                       : isSmall ? Feature::MmaSyncK8
                                 : Feature::MmaSync;
      !target.has(needed))
    wave.fail(0, target.getName() + " has no " + stringify(needed));
  // Of the chips that have this form, only those before stmatrix cut it short.
  if (isF8 && form.summing == Summing::Single && !target.has(Feature::StMatrix))
    form.summing = Summing::ShortBy16;
  ArrayRef<Cell> all = ptx.in, in = all.take_back(sums),
                 out = all.take_front(sums);
  Operand a(*form.a, ptx.m, ptx.k), b(*form.b, ptx.n, ptx.k);
  gather<locateMmaSyncA>(a, wave, all.slice(sums, aRegisters));
  gather<locateMmaSyncB>(b, wave, all.slice(sums + aRegisters, bRegisters));
  multiplyInRegisters(wave, a, b, form.summing, in, out, kLocateSum);
  inheritSums(wave, in, out);
}

static void requireFenced(const Wave &wave, ArrayRef<Cell> registers) {
  if (!wave.hasFencedMultiplies)
    wave.fail(0, "no wgmma.fence comes before this multiply");
  for (Cell cell : registers)
    if (wave.taint(cell).written == wave.multiplyFences)
      wave.fail(0, "this multiply uses a register that was written after the "
                   "last wgmma.fence");
}

/// After the sums come A, as a descriptor or four registers; B's descriptor;
/// any metadata and its selector; whether to add; for floats two signs; and for
/// 16 bits each descriptor's major.
static void multiplyInWarpgroup(Wave &wave, const Ptx &ptx) {
  Form form(wave, ptx);
  requireWarpgroup(wave);
  bool hasMajors = form.a->bytes == 2, isSparse = ptx.has("sp");
  unsigned depth = isSparse ? ptx.k / 2 : ptx.k;
  size_t signs = form.a->isInteger ? 0 : 2, sparsity = isSparse ? 2 : 0,
         fewest = form.sums + 3 + sparsity + signs + (hasMajors ? 2 : 0);
  bool isInRegisters = ptx.in.size() == fewest + 3 - hasMajors;
  if ((!isInRegisters && ptx.in.size() != fewest) || ptx.m != 64 ||
      depth * form.a->bytes != kDepthBytes ||
      (form.a->isInteger && ptx.n > 32 && ptx.n % 16 != 0))
    refuseForm(wave, ptx);
  ArrayRef<Cell> all = ptx.in, sums = all.take_front(form.sums),
                 lhs = all.slice(form.sums, isInRegisters ? 4 : 1),
                 rhs = all.slice(form.sums + lhs.size(), 1 + sparsity),
                 rest = all.drop_front(form.sums + lhs.size() + rhs.size());
  auto get = [&](Cell cell) { return getUniform(wave, cell); };
  // A multiply that does not add reads no sums.
  bool adds = get(rest[0]);
  requireFenced(wave, all.take_front(form.sums + (isInRegisters ? 4 : 0))
                          .drop_front(adds ? 0 : form.sums));
  Cause flight = {kInFlight, wave.getInstruction(),
                  wave.timeline.now(Queue::Multiplies)};

  Operand a = isInRegisters
                  ? Operand(*form.a, 16, depth)
                  : readOperand(wave, get(lhs[0]), *form.a,
                                hasMajors && get(rest[3]),
                                wave.getNumber() % kWarpgroupSize * 16, 16),
          b = readOperand(wave, get(rhs[0]), *form.b,
                          hasMajors && get(rest.back()), 0, ptx.n, isSparse);
  Cells lent;
  if (isInRegisters) {
    gather<locateMmaSyncA>(a, wave, lhs);
    llvm::append_range(lent, lhs);
  }
  if (isSparse) {
    setPlaces(a, wave, ptx, rhs[1], rhs[2]);
    lent.push_back(rhs[1]);
  }
  for (Cell cell : lent) {
    Wave::Loan &loan = wave.loans.emplace_back(Wave::Loan{cell, flight});
    std::copy_n(wave[cell], loan.words.size(), loan.words.begin());
  }
  for (Cell sign : rest.slice(1, signs)) {
    if (auto factor = int32_t(get(sign)); factor == -1)
      for (double &value : a.values)
        value = -value;
    else if (factor != 1)
      refuseForm(wave, ptx);
  }
  bool isShort = form.a->bytes == 1 && form.summing == Summing::Single;
  multiplyInRegisters(wave, a, b, isShort ? Summing::Short : form.summing,
                      adds ? sums : ArrayRef<Cell>(), sums, kLocateSum);
  for (Cell cell : sums)
    if (Taint &taint = wave.taint(cell);
        !adds || !taint.lanes || taint.cause.until.time)
      taint = {wave.active, flight};
}

/// A multiply is one operation of the whole warpgroup. So it is complete for
/// all four subgroups at once, and not before each has issued it.
static void waitForWarpgroup(Wave &wave, const Ptx &ptx) {
  requireWarpgroup(wave);
  ArrayRef<Wave> group =
      ArrayRef(wave.dispatch.shared->waves)
          .slice(alignDown(wave.getNumber(), kWarpgroupSize), kWarpgroupSize);
  Word pending = getUniform(wave, ptx.in[0]),
       open = wave.timeline.now(Queue::Multiplies).time;
  if (open <= pending + 1)
    return;
  auto isIssued = [group, open = open - pending] {
    return all_of(group, [=](const Wave &peer) {
      return peer.timeline.now(Queue::Multiplies).time >= open;
    });
  };
  if (!isIssued())
    return wave.block({isIssued, [] {
                         return "multiplies that not all four subgroups of the "
                                "warpgroup have committed";
                       }});
  for (const Wave &peer : group)
    wave.timeline.known.seen.add({peer.timeline.now(Queue::Multiplies).agent,
                                  unsigned(open - pending - 1)});
  for (const Wave::Loan &loan : wave.loans)
    if (!std::equal(loan.words.begin(), loan.words.end(), wave[loan.cell]))
      wave.fail(0,
                "a register of operand A was written before this wait, while "
                "its multiply was in flight",
                loan.borrower, "the multiply is here");
  erase_if(wave.loans, [&](const Wave::Loan &loan) {
    return wave.hasLanded(loan.borrower);
  });
}

ArrayRef<PtxRow> sim::getMultiplyRows() {
  constexpr StringLiteral kForms =
      "m[0-9]+n[0-9]+k[0-9]+|satfinite|t?f32|s32|b?f16|[su]8|e4m3|e5m2|row|col";
  constexpr StringLiteral kSparseForms =
      "m[0-9]+n[0-9]+k32|f32|b?f16|row|col|ordered|metadata";
  static constexpr PtxRow rows[] = {
      {"mma.sp", kSparseForms, Feature::MmaSync, 14, multiplySparseInWarp},
      {"mma.sync", kForms, Feature::MmaSyncK8, 4, multiplyInWarp},
      {"mma.sync", "m8n8k4|f64|row|col", Feature::MmaSyncF64, 6,
       multiplyDoublesInWarp},
      {"mma.sync", "m16n8k(4|8|16)|f64|row|col", Feature::StMatrix, 11,
       multiplyDoublesInWarp},
      {"mma.sync",
       "m16n8k[0-9]+|row|col|kind|mxf4|mxf8f6f4|block|scale|vec|[12][xX]|f32|"
       "e4m3|e5m2|e2m1|ue8m0",
       Feature::MmaSyncScaled, 20, multiplyScaledInWarp},
      {"wgmma.commit.group", "", Feature::Wgmma, 0,
       [](Wave &wave, const Ptx &) {
         requireAllLanes(wave);
         wave.timeline.cut(Queue::Multiplies);
       }},
      {"wgmma.fence", "", Feature::Wgmma, 0,
       [](Wave &wave, const Ptx &) {
         requireAllLanes(wave);
         ++wave.multiplyFences;
         wave.hasFencedMultiplies = true;
       }},
      {"wgmma.mma.async", kForms, Feature::Wgmma, 5, multiplyInWarpgroup},
      {"wgmma.mma.async.sp", kSparseForms, Feature::Wgmma, 7,
       multiplyInWarpgroup},
      {"wgmma.wait.group", "", Feature::Wgmma, 1, waitForWarpgroup}};
  return rows;
}

//===- PtxMultiplies.cpp - mma.sync and wgmma -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ptx.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// The bytes of K that an instruction takes.
constexpr unsigned kDepthBytes = 32, kChunk = 16;
static constexpr char kInFlight[] = "a multiply that is still in flight";

Operand sim::readOperand(const Wave &wave, Word descriptor,
                         const ElementFormat &format, bool isMNMajor,
                         unsigned first, unsigned rows) {
  Workgroup &own = *wave.dispatch.shared;
  auto getBytes = [&](unsigned bit) {
    return (descriptor >> bit & 0x3FFF) << 4;
  };
  Word start = getBytes(0), leading = getBytes(16), stride = getBytes(32),
       version = own.team.target.has(Feature::Tcgen05);
  constexpr Word kKnownBits = 0xC000'3FFF'3FFF'3FFF;
  unsigned lane = wave.getFirstLane();
  if ((descriptor & ~kKnownBits) != version << 46)
    wave.fail(lane, "this matrix descriptor has the wrong version, or a base "
                    "offset or mode that the simulator does not know");
  constexpr unsigned widths[] = {16, 128, 64, 32};
  unsigned width = widths[descriptor >> 62];

  auto locate = [&](unsigned mn, unsigned k) -> Word {
    unsigned byte = (isMNMajor ? mn : k) * format.bytes,
             line = isMNMajor ? k : mn;
    bool swapsOffsets = isMNMajor && width == kChunk;
    return swizzle(start + line / 8 * (swapsOffsets ? leading : stride) +
                       line % 8 * width +
                       byte / width * (swapsOffsets ? stride : leading) +
                       byte % width,
                   width);
  };
  Access access = {"a multiply", false, wave.timeline.now(Queue::Multiplies),
                   true, true};
  unsigned depth = kDepthBytes / format.bytes, run = kChunk / format.bytes;
  if (isMNMajor && rows % run != 0)
    wave.fail(lane, "an MN-major operand must be a multiple of 16 bytes wide");
  Operand operand(rows, depth);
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
/// What follows the shape in an opcode: the types of the result, A and B.
struct Form {
  Form(const Wave &wave, const Ptx &ptx, unsigned wantedM);

  unsigned m = 0, n = 0, k = 0;
  const ElementFormat *a = nullptr, *b = nullptr;
};
} // namespace

Form::Form(const Wave &wave, const Ptx &ptx, unsigned wantedM) {
  requireAllLanes(wave);
  for (StringRef word : ptx.words) {
    if (const ElementFormat *format = ElementFormat::find(word))
      (a ? b : a) = format;
    else if (word.consume_front("m") && !word.consumeInteger(10, m) &&
             word.consume_front("n") && !word.consumeInteger(10, n) &&
             word.consume_front("k"))
      word.consumeInteger(10, k);
  }
  if (!a || !b || m != wantedM || k * a->bytes != kDepthBytes ||
      a->bytes != b->bytes || !ptx.has(a->isInteger ? "s32" : "f32") ||
      n == 0 || n % 8 != 0 || n > 256)
    refuseForm(wave, ptx);
}

static void multiplyInWarp(Wave &wave, const Ptx &ptx) {
  Form form(wave, ptx, 16);
  if (form.n != 8)
    refuseForm(wave, ptx);
  unsigned packed = 4 / form.a->bytes;
  ArrayRef<Cell> in = ptx.in;
  Operand a(form.m, form.k), b(form.n, form.k);
  a.gather(wave, in.slice(4, 4), 4, *form.a,
           [&](unsigned lane, unsigned value) {
             return locateMmaSyncA(lane, value, packed);
           });
  b.gather(wave, in.slice(8, 2), 4, *form.b,
           [&](unsigned lane, unsigned value) {
             return locateMmaSyncB(lane, value, packed);
           });
  multiplyInRegisters(wave, a, b, form.a->isInteger, in.slice(10, 4),
                      ArrayRef(ptx.out).take_front(4), locateNvidiaSum);
}

static void multiplyInWarpgroup(Wave &wave, const Ptx &ptx) {
  // After the sums: two descriptors, whether to add, two signs, and two majors.
  Form form(wave, ptx, 64);
  unsigned sums = form.n / 2, flags = form.a->isInteger ? 1 : 3,
           majors = form.a->bytes == 2 ? 2 : 0;
  auto get = [&](unsigned number) {
    return getUniform(wave, ptx.in[sums + number]);
  };
  if (ptx.in.size() != sums + 2 + flags + majors ||
      any_of(seq(flags), [&](unsigned flag) { return get(2 + flag) != 1; }))
    refuseForm(wave, ptx);
  if (!wave.hasFencedMultiplies)
    wave.fail(0, "no wgmma.fence comes before this multiply");
  Operand a = readOperand(wave, get(0), *form.a, majors && get(5),
                          wave.getNumber() % 4 * 16, 16),
          b = readOperand(wave, get(1), *form.b, majors && get(6), 0, form.n);
  ArrayRef<Cell> out = ArrayRef(ptx.out).take_front(sums);
  multiplyInRegisters(wave, a, b, form.a->isInteger,
                      ArrayRef(ptx.in).take_front(sums), out, locateNvidiaSum);
  for (Cell cell : out)
    if (const Taint &taint = wave.taint(cell);
        !taint.lanes || taint.cause.what == kInFlight)
      wave.spoil(cell, wave.active,
                 {kInFlight, wave.getInstruction(),
                  wave.timeline.now(Queue::Multiplies).time});
}

static void waitForWarpgroup(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  Word pending = getUniform(wave, ptx.in[0]);
  wave.timeline.wait(Queue::Multiplies, pending);
  wave.hasFencedMultiplies &= pending != 0;
  unsigned agent = wave.timeline.now(Queue::Multiplies).agent;
  for (Cell cell : ptx.keptOut)
    if (Cause cause = wave.taint(cell).cause;
        cause.what == kInFlight &&
        wave.timeline.known.seen.has({agent, cause.time}))
      wave.inherit(cell, {});
}

ArrayRef<PtxRow> sim::getMultiplyRows() {
  static constexpr PtxRow rows[] = {
      {"mma.sync.aligned", Feature::MmaSync, 14, multiplyInWarp},
      {"wgmma.commit_group", Feature::Wgmma, 0,
       [](Wave &wave, const Ptx &) {
         wave.timeline.commit(Queue::Multiplies);
       }},
      {"wgmma.fence", Feature::Wgmma, 0,
       [](Wave &wave, const Ptx &) { wave.hasFencedMultiplies = true; }},
      {"wgmma.mma_async.sync", Feature::Wgmma, 7, multiplyInWarpgroup},
      {"wgmma.wait_group", Feature::Wgmma, 1, waitForWarpgroup}};
  return rows;
}

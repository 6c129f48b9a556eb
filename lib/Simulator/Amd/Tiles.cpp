//===- Tiles.cpp - AMD's loads of tiles -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Matrix.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/Endian.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// Each lane reads a run of 16-bit elements, and the lanes then trade them.
static void readTransposed(Wave &wave, Cell pointer, const Cells &out) {
  requireAllLanes(wave);
  wave.require(pointer, "the address");
  Workgroup &own = *wave.dispatch.shared;
  unsigned count = out.size(), bytes = 2 * count;
  own.countBanks(wave, /*writes=*/false, wave.active, wave[pointer], bytes);
  auto runs = map_to_vector<kMostLanes>(seq(wave.size), [&](unsigned lane) {
    if (wave[pointer][lane] % bytes != 0)
      wave.fail(lane,
                "a transposing read needs an alignment of " + Twine(bytes));
    return own.touch(wave, lane, getPlainAccess(wave, /*writes=*/false),
                     wave[pointer][lane], bytes);
  });
  for (auto [value, cell] : enumerate(out)) {
    for (unsigned lane : seq(wave.size)) {
      size_t source = count == 4 ? lane / 16 * 16 + value * 4 + lane % 16 / 4
                                 : lane / 8 * 8 + value;
      wave[cell][lane] =
          support::endian::read16le(runs[source] + lane % count * 2);
    }
    wave.inherit(cell, {});
  }
}

/// `in` is a buffer's address and size, then the offsets of a lane and the
/// wave.
static void readBuffer(const Wave &wave, unsigned lane, ArrayRef<Cell> in,
                       Word more, char *to, Word bytes) {
  for (Cell cell : in)
    wave.require(cell, "the address");
  Word offset = wave[in[2]][lane] + more;
  // Each word is checked on its own, and reads as zero past the end.
  Word left = wave[in[1]][lane] - std::min(offset, wave[in[1]][lane]),
       real = left >= bytes ? bytes : alignDown(left, 4),
       address = wave[in[0]][lane] + wave[in[3]][lane] + offset;
  std::fill(std::copy_n(reach(wave, lane, address, real, "load"), real, to),
            to + bytes, 0);
}

static void loadToRegisters(Wave &wave, const Cells &in, const Cells &out) {
  SmallVector<uint32_t> words(out.size());
  wave.forEach([&](unsigned lane) {
    readBuffer(wave, lane, ArrayRef(in).take_front(4), 0,
               reinterpret_cast<char *>(words.data()), words.size_in_bytes());
    for (auto [cell, word] : zip(out, words))
      wave[cell][lane] = word;
  });
  for (Cell cell : out)
    wave.inherit(cell, {});
  wave.timeline.commit(Queue::Copies);
}

/// `in` is the buffer, the LDS address, the size, and three offsets.
static void loadToLds(Wave &wave, const Cells &in) {
  Word bytes = getUniform(wave, in[3]), more = getUniform(wave, in[6]),
       start = getUniform(wave, in[2]) + more;
  Access access = {"a load to LDS", true, wave.timeline.now(Queue::Copies),
                   true};
  wave.forEach([&](unsigned lane) {
    Word to = start + lane * std::max<Word>(bytes, 4);
    readBuffer(wave, lane, {in[0], in[1], in[4], in[5]}, more,
               wave.dispatch.shared->touch(wave, lane, access, to, bytes),
               bytes);
  });
  wave.timeline.commit(Queue::Copies);
}

/// `in` is the words of groups 0 and 1 of a TDM descriptor.
static void loadTensor(Wave &wave, const Cells &in) {
  constexpr unsigned kWords = 12, kSecond = 128;
  APInt bits(32 * kWords, 0);
  for (unsigned word : seq(kWords))
    bits.insertBits(getUniform(wave, in[word]), 32 * word, 32);
  auto field = [&](unsigned first, unsigned width) {
    return bits.extractBitsAsZExtValue(width, first);
  };
  if (field(0, 32) != 1 || field(121, 7) != 2 << 5 || field(kSecond, 16) ||
      field(kSecond + 18, 2) || field(kSecond + 144, 16))
    wave.fail(
        0,
        "this TDM descriptor is not enabled, or has a type or a mode that the "
        "simulator does not know");
  Word size = 1 << field(kSecond + 16, 2),
       interval = 8 << field(kSecond + 22, 3),
       padding = field(kSecond + 20, 1) * 4 * (field(kSecond + 25, 7) + 1),
       columns = field(kSecond + 112, 16);
  Access access = {"a TDM load", true, wave.timeline.now(Queue::TensorLoads),
                   true};
  for (Word number : seq(field(kSecond + 128, 16) * columns)) {
    Word row = number / columns, column = number % columns,
         byte = number * size;
    char *to = wave.dispatch.shared->touch(
        wave, 0, access, field(32, 32) + byte + byte / interval * padding,
        size);
    Word from =
        field(64, 57) + (row * field(kSecond + 160, 48) + column) * size;
    if (column < field(kSecond + 48, 32) && row < field(kSecond + 80, 32))
      std::memcpy(to, reach(wave, 0, from, size, "load"), size);
    else
      std::memset(to, 0, size);
  }
  wave.timeline.commit(Queue::TensorLoads);
}

bool sim::decodeAmdTiles(Decoder &d, CallInst &call) {
  const std::optional<Target> &target = d.image.target;
  if (decodeAmdWaits(d, call))
    return true;
  if (!target || target->getVendor() != Vendor::AMD)
    return false;
  if (decodeAmdMultiply(d, *target, call))
    return true;

  Cells in;
  for (Value *argument : call.args())
    in.append(d.get(argument));
  // Through a phi or a call, a buffer would have lost its size.
  auto takesBuffer = [&] { return d.get(call.getArgOperand(0)).size() == 2; };
  auto emitIf = [&](bool isKnown, std::function<void(Wave &)> run) {
    if (isKnown)
      d.emit(std::move(run));
    return isKnown;
  };
  switch (call.getIntrinsicID()) {
  case Intrinsic::amdgcn_make_buffer_rsrc:
    d.alias(&call, {in[0], in[2]});
    return true;
  case Intrinsic::amdgcn_raw_ptr_buffer_load:
    return emitIf(takesBuffer() && call.getType()->getScalarSizeInBits() == 32,
                  [in, out = d.get(&call)](Wave &wave) {
                    loadToRegisters(wave, in, out);
                  });
  case Intrinsic::amdgcn_raw_ptr_buffer_load_lds:
    return emitIf(takesBuffer() && target->has(Feature::LoadToLds),
                  [in](Wave &wave) { loadToLds(wave, in); });
  case Intrinsic::amdgcn_ds_read_tr16_b64:
  case Intrinsic::amdgcn_ds_load_tr16_b128: {
    Cells out = d.get(&call);
    return emitIf(target->has(Feature::DsReadTr) &&
                      out.size() * target->getWaveSize() == 256,
                  [in, out](Wave &wave) { readTransposed(wave, in[0], out); });
  }
  case Intrinsic::amdgcn_tensor_load_to_lds_d2:
    return emitIf(target->has(Feature::Tdm),
                  [in](Wave &wave) { loadTensor(wave, in); });
  default:
    return false;
  }
}

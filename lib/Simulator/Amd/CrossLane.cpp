//===- CrossLane.cpp - AMD's cross-lane instructions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Written from the instructions' encodings. Nothing here is shared with the
// planner, so that the two can disagree.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Exchange.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;
using Kind = Source::Kind;

/// `Old` where the lane has no source.
static Source getDppSource(Word control, unsigned lane) {
  unsigned column = lane % 16, rowStart = lane - column, amount = control % 16;
  auto within = [](bool exists, Word source) {
    return exists ? Source(source) : Kind::Old;
  };
  if (control < 0x100)
    return lane - lane % 4 + (control >> lane % 4 * 2) % 4;
  switch (control / 16) {
  case 0x10:
    return within(column + amount < 16, lane + amount);
  case 0x11:
    return within(column >= amount, lane - amount);
  case 0x12:
    return rowStart + (column + 16 - amount) % 16;
  case 0x15:
    return rowStart + amount;
  case 0x16:
    return rowStart + (column ^ amount);
  default:
    break;
  }
  switch (control) {
  case 0x130:
    return within(lane != 63, lane + 1);
  case 0x134:
    return (lane + 1) % 64;
  case 0x138:
    return within(lane != 0, lane - 1);
  case 0x13C:
    return (lane + 63) % 64;
  case 0x140:
    return rowStart + 15 - column;
  case 0x141:
    return lane - lane % 8 + 7 - lane % 8;
  case 0x142:
    return rowStart == 0 ? Kind::Unsettled : Source(rowStart - 1);
  case 0x143:
    return lane < 32 ? Kind::Unsettled : Source(31);
  default:
    return Kind::Unsettled;
  }
}

static Source getSwizzleSource(Word offset, unsigned lane) {
  unsigned own = lane % 32, half = lane - own, mask = offset % 32;
  if (offset < 0x8000)
    return half + (((own & mask) | (offset >> 5) % 32) ^ offset >> 10);
  if (offset < 0xC000)
    return getDppSource(offset % 0x100, lane);
  if (offset < 0xE000) {
    Word amount = (offset >> 5) % 32;
    return mask ? Kind::Unsettled
                : Source(half +
                         (offset & 0x400 ? own + 32 - amount : own + amount) %
                             32);
  }
  return half + (reverseBits(own) >> 27 >> popcount(mask) | (own & mask));
}

/// What the chip must have to run `call`.
static std::optional<Feature> getNeededFeature(CallInst &call) {
  static const SmallDenseMap<Intrinsic::ID, Feature, 32> features = {
      {Intrinsic::amdgcn_mov_dpp8, Feature::Dpp8},
      {Intrinsic::amdgcn_permlane16, Feature::Permlane16},
      {Intrinsic::amdgcn_permlanex16, Feature::Permlane16},
      {Intrinsic::amdgcn_permlane16_var, Feature::Permlane16Var},
      {Intrinsic::amdgcn_permlanex16_var, Feature::Permlane16Var},
      {Intrinsic::amdgcn_permlane64, Feature::Permlane64},
      {Intrinsic::amdgcn_permlane16_swap, Feature::Permlane16Swap},
      {Intrinsic::amdgcn_permlane32_swap, Feature::Permlane32Swap},
      {Intrinsic::amdgcn_permlane_bcast, Feature::PermlaneGroup},
      {Intrinsic::amdgcn_permlane_up, Feature::PermlaneGroup},
      {Intrinsic::amdgcn_permlane_down, Feature::PermlaneGroup},
      {Intrinsic::amdgcn_permlane_xor, Feature::PermlaneGroup}};
  if (call.getIntrinsicID() != Intrinsic::amdgcn_update_dpp) {
    auto found = features.find(call.getIntrinsicID());
    return found == features.end() ? std::nullopt
                                   : std::optional(found->second);
  }
  Word control = cast<ConstantInt>(call.getArgOperand(2))->getZExtValue();
  if (control >= 0x150)
    return control < 0x160 ? Feature::DppRowShare : Feature::DppRowXmask;
  return control < 0x130 || control == 0x140 || control == 0x141
             ? Feature::Dpp
             : Feature::DppWave;
}

/// An operand in a scalar register is that of the first active lane.
static Word getScalarOperand(const Wave &wave, Cell cell) {
  return wave[cell][wave.getFirstLane()];
}

static bool decodeMask(Decoder &d, CallInst &call, ArrayRef<Cells> in) {
  Cell out = d.getScalar(&call), first = in[0][0];
  switch (Intrinsic::ID id = call.getIntrinsicID()) {
  case Intrinsic::amdgcn_ballot:
    d.emit([=](Wave &wave) {
      Lanes lanes = wave.test(first);
      wave.forEach([&](unsigned lane) { wave[out][lane] = lanes; });
      wave.inherit(out, {});
      spreadTaint(wave, out, first, [&](unsigned) { return wave.active; });
    });
    return true;
  case Intrinsic::amdgcn_inverse_ballot:
    d.generate(out,
               [=](Wave &wave, unsigned lane) {
                 return has(getScalarOperand(wave, first), lane);
               },
               {first});
    return true;
  case Intrinsic::amdgcn_mbcnt_lo:
  case Intrinsic::amdgcn_mbcnt_hi:
    d.generate(out,
               [=, base = in[1][0]](Wave &wave, unsigned lane) {
                 Word below = lowBits(lane) >>
                              (id == Intrinsic::amdgcn_mbcnt_hi ? 32 : 0);
                 return uint32_t(popcount(wave[first][lane] & below) +
                                 wave[base][lane]);
               },
               {first, in[1][0]});
    return true;
  default:
    return false;
  }
}

static bool decodePermlane(Decoder &d, CallInst &call, ArrayRef<Cells> in) {
  Cells out = d.get(&call);
  // The last two operands of the row permutes are `fi` and `bound_ctrl`.
  auto isSet = [&](size_t fromEnd) {
    auto *flag =
        in.size() < 5
            ? nullptr
            : dyn_cast<ConstantInt>(call.getArgOperand(in.size() - fromEnd));
    return flag && flag->isOne();
  };
  Kind ifInactive = isSet(1) ? Kind::Zero : Kind::Old;
  ifInactive = isSet(2) ? Kind::Lane : ifInactive;
  switch (Intrinsic::ID id = call.getIntrinsicID()) {
  case Intrinsic::amdgcn_permlane16:
  case Intrinsic::amdgcn_permlanex16:
    decodeExchange(
        d, out, in[1], in[0], {in[2][0], in[3][0]},
        [=, low = in[2][0], high = in[3][0]](const Wave &wave, unsigned lane) {
          Word table =
              getScalarOperand(wave, high) << 32 | getScalarOperand(wave, low);
          Word row = lane / 16 ^ (id == Intrinsic::amdgcn_permlanex16);
          return Source(row * 16 + (table >> lane % 16 * 4) % 16)
              .orElse(ifInactive);
        });
    return true;
  case Intrinsic::amdgcn_permlane16_var:
  case Intrinsic::amdgcn_permlanex16_var:
    decodeExchange(
        d, out, in[1], in[0], in[2],
        [=, own = in[2][0]](const Wave &wave, unsigned lane) {
          Word row = lane / 16 ^ (id == Intrinsic::amdgcn_permlanex16_var);
          return Source(row * 16 + wave[own][lane] % 16).orElse(ifInactive);
        });
    return true;
  case Intrinsic::amdgcn_permlane64:
    decodeExchange(d, out, in[0], in[0], {},
                   [](const Wave &wave, unsigned lane) {
                     return Word(lane + 32) % wave.size;
                   });
    return true;
  case Intrinsic::amdgcn_permlane16_swap:
  case Intrinsic::amdgcn_permlane32_swap:
    // The odd groups of the first operand trade with the even ones of the
    // second.
    for (unsigned side : {0, 1})
      decodeExchange(d, {out[side]}, in[1 - side], in[side], {},
                     [=](const Wave &, unsigned lane) {
                       unsigned group =
                           id == Intrinsic::amdgcn_permlane16_swap ? 16 : 32;
                       if (lane / group % 2 == side)
                         return Source(Kind::Old);
                       return Source(side == 0 ? lane - group : lane + group);
                     });
    return true;
  case Intrinsic::amdgcn_permlane_bcast:
  case Intrinsic::amdgcn_permlane_up:
  case Intrinsic::amdgcn_permlane_down:
  case Intrinsic::amdgcn_permlane_xor:
    decodeExchange(d, out, in[0], in[0], {in[1][0], in[2][0]},
                   [=, amounts = in[1][0], widths = in[2][0]](const Wave &wave,
                                                              unsigned lane) {
                     Word amount = getScalarOperand(wave, amounts),
                          width = getScalarOperand(wave, widths);
                     if (!isPowerOf2_64(width) || width > wave.size)
                       return Source(Kind::Unsettled);
                     Word own = lane % width, other = own ^ amount;
                     if (id == Intrinsic::amdgcn_permlane_bcast)
                       other = amount % width;
                     else if (id != Intrinsic::amdgcn_permlane_xor)
                       other = id == Intrinsic::amdgcn_permlane_up
                                   ? own - amount
                                   : own + amount;
                     return other < width ? Source(lane - own + other)
                                          : Kind::Unsettled;
                   });
    return true;
  default:
    return false;
  }
}

bool sim::decodeAmd(Decoder &d, CallInst &call) {
  if (!d.image.target || !getCalleeName(call).starts_with("llvm.amdgcn.") ||
      call.arg_empty() || call.getType()->isVoidTy())
    return false;
  const Target &target = *d.image.target;
  if (std::optional<Feature> feature = getNeededFeature(call);
      feature && !target.has(*feature)) {
    d.refuse(target.getName() + " has no " + stringify(*feature));
    return true;
  }
  auto in = map_to_vector(call.args(),
                          [&](Value *argument) { return d.get(argument); });
  auto getImmediate = [&](unsigned number) {
    return cast<ConstantInt>(call.getArgOperand(number))->getZExtValue();
  };
  Cells out = d.get(&call);
  bool wrapsInHalves =
      target.has(Feature::DsBpermute) && !target.has(Feature::DsBpermuteWave64);
  unsigned reach = wrapsInHalves ? 32 : target.getWaveSize();

  switch (call.getIntrinsicID()) {
  case Intrinsic::amdgcn_update_dpp:
    decodeExchange(d, out, in[1], in[0], {},
                   [control = getImmediate(2), rows = getImmediate(3),
                    banks = getImmediate(4),
                    zeroes = getImmediate(5)](const Wave &, unsigned lane) {
                     if (!has(rows, lane / 16) || !has(banks, lane % 16 / 4))
                       return Source(Kind::Old);
                     Source source = getDppSource(control, lane);
                     return source.kind == Kind::Old && zeroes ? Kind::Zero
                                                               : source;
                   });
    return true;
  case Intrinsic::amdgcn_mov_dpp8:
    decodeExchange(d, out, in[0], in[0], {},
                   [table = getImmediate(1)](const Wave &, unsigned lane) {
                     return lane - lane % 8 + (table >> lane % 8 * 3) % 8;
                   });
    return true;
  case Intrinsic::amdgcn_ds_swizzle:
    decodeExchange(d, out, in[0], in[0], {},
                   [offset = getImmediate(1)](const Wave &, unsigned lane) {
                     return getSwizzleSource(offset % 0x10000, lane);
                   });
    return true;
  case Intrinsic::amdgcn_ds_bpermute:
    decodeExchange(d, out, in[1], in[1], in[0],
                   [=, address = in[0][0]](const Wave &wave, unsigned lane) {
                     return lane - lane % reach +
                            wave[address][lane] / 4 % reach;
                   });
    return true;
  case Intrinsic::amdgcn_ds_permute:
    decodeExchange(d, out, in[1], in[1], in[0],
                   [=, address = in[0][0]](const Wave &wave, unsigned lane) {
                     Source source = Kind::Zero;
                     wave.forEach([&](unsigned sender) {
                       if (sender - sender % reach +
                               wave[address][sender] / 4 % reach ==
                           lane)
                         source = sender;
                     });
                     return source;
                   });
    return true;
  case Intrinsic::amdgcn_readlane:
    decodeExchange(d, out, in[0], in[0], in[1],
                   [number = in[1][0]](const Wave &wave, unsigned) {
                     return Source(getScalarOperand(wave, number) % wave.size)
                         .orElse(Kind::Lane);
                   });
    return true;
  case Intrinsic::amdgcn_readfirstlane:
    decodeExchange(d, out, in[0], in[0], {}, [](const Wave &wave, unsigned) {
      return Word(wave.getFirstLane());
    });
    return true;
  case Intrinsic::amdgcn_writelane:
    decodeExchange(d, out, in[0], in[2], in[1],
                   [number = in[1][0]](const Wave &wave, unsigned lane) {
                     return getScalarOperand(wave, number) % wave.size == lane
                                ? Source(wave.getFirstLane())
                                : Kind::Old;
                   });
    return true;
  default:
    return decodeMask(d, call, in) || decodePermlane(d, call, in);
  }
}

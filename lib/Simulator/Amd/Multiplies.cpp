//===- Multiplies.cpp - MFMA and WMMA, dense and sparse -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Matrix.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
struct MatrixRow {
  Intrinsic::ID id;
  Feature feature;
  const char *element;
};

// clang-format off
constexpr MatrixRow kMatrixRows[] = {
  {Intrinsic::amdgcn_mfma_f32_16x16x4f32, Feature::Mfma, "f32"},
  {Intrinsic::amdgcn_mfma_f32_16x16x16f16, Feature::Mfma, "f16"},
  {Intrinsic::amdgcn_mfma_i32_16x16x16i8, Feature::Mfma, "s8"},
  {Intrinsic::amdgcn_mfma_f32_16x16x16bf16_1k, Feature::MfmaCdna2, "bf16"},
  {Intrinsic::amdgcn_mfma_i32_16x16x32_i8, Feature::MfmaCdna3, "s8"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_fp8_fp8, Feature::MfmaFnuz, "e4m3fnuz"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_bf8_bf8, Feature::MfmaFnuz, "e5m2fnuz"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_fp8_fp8, Feature::MfmaCdna4, "e4m3"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_bf8_bf8, Feature::MfmaCdna4, "e5m2"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_f16, Feature::MfmaCdna4, "f16"},
  {Intrinsic::amdgcn_mfma_f32_16x16x32_bf16, Feature::MfmaCdna4, "bf16"},
  {Intrinsic::amdgcn_mfma_i32_16x16x64_i8, Feature::MfmaCdna4, "s8"},
  {Intrinsic::amdgcn_mfma_f32_32x32x8f16, Feature::Mfma, "f16"},
  {Intrinsic::amdgcn_mfma_i32_32x32x8i8, Feature::Mfma, "s8"},
  {Intrinsic::amdgcn_mfma_f32_32x32x8bf16_1k, Feature::MfmaCdna2, "bf16"},
  {Intrinsic::amdgcn_mfma_i32_32x32x16_i8, Feature::MfmaCdna3, "s8"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_fp8_fp8, Feature::MfmaFnuz, "e4m3fnuz"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_bf8_bf8, Feature::MfmaFnuz, "e5m2fnuz"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_fp8_fp8, Feature::MfmaCdna4, "e4m3"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_bf8_bf8, Feature::MfmaCdna4, "e5m2"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_f16, Feature::MfmaCdna4, "f16"},
  {Intrinsic::amdgcn_mfma_f32_32x32x16_bf16, Feature::MfmaCdna4, "bf16"},
  {Intrinsic::amdgcn_mfma_i32_32x32x32_i8, Feature::MfmaCdna4, "s8"},
  {Intrinsic::amdgcn_wmma_f32_16x16x32_f16, Feature::WmmaWide, "f16"},
  {Intrinsic::amdgcn_wmma_f32_16x16x32_bf16, Feature::WmmaWide, "bf16"},
  {Intrinsic::amdgcn_wmma_i32_16x16x64_iu8, Feature::WmmaWide, "s8"},
  {Intrinsic::amdgcn_wmma_f32_16x16x64_fp8_fp8, Feature::WmmaWide, "e4m3"},
  {Intrinsic::amdgcn_wmma_f32_16x16x64_bf8_bf8, Feature::WmmaWide, "e5m2"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_f16, Feature::WmmaRdna3, "f16"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_bf16, Feature::WmmaRdna3, "bf16"},
  {Intrinsic::amdgcn_wmma_i32_16x16x16_iu8, Feature::WmmaRdna3, "s8"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_f16, Feature::WmmaRdna4, "f16"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_bf16, Feature::WmmaRdna4, "bf16"},
  {Intrinsic::amdgcn_wmma_i32_16x16x16_iu8, Feature::WmmaRdna4, "s8"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_fp8_fp8, Feature::WmmaRdna4, "e4m3"},
  {Intrinsic::amdgcn_wmma_f32_16x16x16_bf8_bf8, Feature::WmmaRdna4, "e5m2"},
  {Intrinsic::amdgcn_mfma_f64_16x16x4f64, Feature::MfmaCdna2, "f64"},
  {Intrinsic::amdgcn_smfmac_f32_16x16x32_f16, Feature::MfmaCdna3, "f16"},
  {Intrinsic::amdgcn_smfmac_f32_16x16x32_bf16, Feature::MfmaCdna3, "bf16"},
  {Intrinsic::amdgcn_swmmac_f32_16x16x32_f16, Feature::WmmaRdna4, "f16"},
  {Intrinsic::amdgcn_swmmac_f32_16x16x32_bf16, Feature::WmmaRdna4, "bf16"},
};
// clang-format on

/// One call, with its modifiers read.
struct Multiply {
  void run(Wave &wave) const;
  Operand gather(const Wave &wave, unsigned operand) const;
  void readPlaces(const Wave &wave, Operand &a) const;
  unsigned getRun(unsigned operand) const;
  Position locateSum(unsigned lane, unsigned value) const;

  Feature feature;
  unsigned waveSize;
  std::array<const ElementFormat *, 2> formats;
  /// A, B, the sums, and for a sparse A its metadata.
  SmallVector<Cells, 4> in;
  Cells out;
  unsigned cellBytes = 0, rows = 0, selector = 0;
  Summing summing = Summing::Single;
};
} // namespace

/// How many neighbours along K a lane has of an operand.
unsigned Multiply::getRun(unsigned operand) const {
  unsigned bytes = formats[0]->bytes,
           count = in[operand].size() * cellBytes / bytes;
  if (in.size() == 4)
    return operand == 0 ? 4 : 8;
  if (feature == Feature::WmmaRdna4)
    return std::min(count, 8 / bytes);
  return feature == Feature::WmmaWide ? count / 2 : count;
}

Operand Multiply::gather(const Wave &wave, unsigned operand) const {
  unsigned count = in[operand].size() * cellBytes / formats[0]->bytes,
           run = getRun(operand);
  bool repeats = feature == Feature::WmmaRdna3;
  Operand result(*formats[operand], rows,
                 repeats ? count : count * waveSize / rows);
  if (rows == 32)
    result.gather(wave, in[operand], cellBytes,
                  [=](unsigned lane, unsigned value) {
                    return locateWideMfmaOperand(lane, value, run);
                  });
  else
    result.gather(
        wave, in[operand], cellBytes,
        [=, lanes = repeats ? 16 : waveSize](unsigned lane, unsigned value) {
          return locateAmdOperand(lane & (lanes - 1), value, run, lanes);
        });
  for (unsigned lane = 16; repeats && lane < waveSize; ++lane)
    for (Cell cell : in[operand])
      if (wave[cell][lane] != wave[cell][lane % 16])
        wave.fail(lane,
                  "on RDNA 3, each 16 lanes must give WMMA the same operands");
  return result;
}

/// A lane has four bits for each two of its own values.
void Multiply::readPlaces(const Wave &wave, Operand &a) const {
  wave.require(in[3].front(), "the metadata of a multiply");
  Word bits[16][8];
  unsigned pairs = in[0].size() / 2;
  for (unsigned lane : seq(waveSize)) {
    for (unsigned pair : seq(pairs)) {
      auto [row, k] = locateAmdOperand(lane, 2 * pair, getRun(0), waveSize);
      bits[row][k / 2] =
          wave[in[3].front()][lane] >> 4 * (selector * pairs + pair);
    }
  }
  a.setPlaces(wave,
              [&](unsigned row, unsigned group) { return bits[row][group]; });
}

Position Multiply::locateSum(unsigned lane, unsigned value) const {
  if (rows == 32)
    return locateWideMfmaSum(lane, value);
  if (feature == Feature::WmmaRdna3 || formats[0]->bytes == 8)
    return locateInterleavedSum(lane, value, waveSize);
  return feature == Feature::WmmaRdna4 ? locateRdna4Sum(lane, value)
                                       : locateAmdSum(lane, value, waveSize);
}

void Multiply::run(Wave &wave) const {
  requireAllLanes(wave);
  Operand a = gather(wave, 0), b = gather(wave, 1);
  if (in.size() == 4)
    readPlaces(wave, a);
  auto locate = [&](unsigned lane, unsigned value) {
    return locateSum(lane, value);
  };
  if (a.format.bytes == 8)
    multiplyDoubles(wave, a, b, in[2], out, locate);
  else
    multiplyInRegisters(wave, a, b, summing, in[2], out, locate);
  inheritSums(wave, in[2], out);
}

namespace {
/// Which arguments of an intrinsic with scales are what. Any other must be
/// zero.
struct ScaledRow {
  Intrinsic::ID id;
  Feature feature;
  unsigned operands[2], formats[2], scales[2], sums;
};

constexpr ScaledRow kScaledRows[] = {
    {Intrinsic::amdgcn_mfma_scale_f32_16x16x128_f8f6f4,
     Feature::MfmaCdna4,
     {0, 1},
     {3, 4},
     {6, 8},
     2},
    {Intrinsic::amdgcn_wmma_scale_f32_16x16x128_f8f6f4,
     Feature::WmmaWide,
     {1, 3},
     {0, 2},
     {8, 11},
     5}};
} // namespace

/// Lanes take turns 16 bytes at a time. MFMA takes a row's four scales from
/// four lanes, and WMMA from the bytes of one.
static Operand readScaled(const Wave &wave, const ElementFormat &format,
                          const Cells &cells, Cell scales) {
  Operand codes(format, 16, cells.size() * wave.size / 4);
  codes.gather(wave, cells, 4, [&](unsigned lane, unsigned value) {
    return locateAmdOperand(lane, value, 16, wave.size);
  });
  wave.require(scales, "the scales of a multiply");
  return codes.scale(format.isInteger, [&](unsigned row, unsigned block) {
    return wave.size == 64 ? wave[scales][16 * block + row]
                           : wave[scales][row] >> 8 * block;
  });
}

static bool decodeScaled(Decoder &d, const Target &target, CallInst &call,
                         const ScaledRow &row) {
  constexpr const char *kFormats[] = {"e4m3", "e5m2", "", "", "u8"};
  auto getNumber = [&](unsigned number) {
    return cast<ConstantInt>(call.getArgOperand(number))->getZExtValue();
  };
  for (unsigned number : seq(call.arg_size()))
    if (call.paramHasAttr(number, Attribute::ImmArg) &&
        getNumber(number) >=
            (is_contained(row.formats, number) ? std::size(kFormats) : 1))
      return false;
  std::array<const ElementFormat *, 2> formats = {};
  std::array<Cells, 2> cells;
  std::array<Cell, 2> scales = {};
  for (unsigned side : {0, 1}) {
    formats[side] = ElementFormat::find(kFormats[getNumber(row.formats[side])]);
    cells[side] = d.get(call.getArgOperand(row.operands[side]));
    scales[side] = d.get(call.getArgOperand(row.scales[side])).front();
    if (!formats[side] || cells[side].size() * target.getWaveSize() !=
                              (formats[side]->isInteger ? 256 : 512))
      return false;
  }
  d.emit([=, in = d.get(call.getArgOperand(row.sums)),
          out = d.get(&call)](Wave &wave) {
    requireAllLanes(wave);
    multiplyInRegisters(
        wave, readScaled(wave, *formats[0], cells[0], scales[0]),
        readScaled(wave, *formats[1], cells[1], scales[1]), Summing::Single, in,
        out, [&](unsigned lane, unsigned value) {
          return locateAmdSum(lane, value, wave.size);
        });
    inheritSums(wave, in, out);
  });
  return true;
}

bool sim::decodeAmdMultiply(Decoder &d, const Target &target, CallInst &call) {
  for (const ScaledRow &row : kScaledRows)
    if (row.id == call.getIntrinsicID() && target.has(row.feature))
      return decodeScaled(d, target, call, row);
  const MatrixRow *row = find_if(kMatrixRows, [&](const MatrixRow &own) {
    return own.id == call.getIntrinsicID() && target.has(own.feature);
  });
  if (row == std::end(kMatrixRows))
    return false;
  const ElementFormat *format = ElementFormat::find(row->element);
  Multiply multiply = {row->feature, target.getWaveSize(), {format, format}};
  // Of the modifiers, only the signs of WMMA's integers and the selector of
  // sparse MFMA are known.
  for (auto [number, argument] : enumerate(call.args())) {
    size_t before = multiply.in.size();
    if (!call.paramHasAttr(number, Attribute::ImmArg)) {
      multiply.in.push_back(d.get(argument));
      if (before == 0)
        multiply.cellBytes = argument->getType()->getScalarSizeInBits() / 8;
    } else if (Word value = cast<ConstantInt>(argument)->getZExtValue();
               format->isInteger && before < 2) {
      multiply.formats[before] = ElementFormat::find(value ? "s8" : "u8");
    } else if (before == 4 && number == 5) {
      multiply.selector = value % 4;
    } else if (value != 0) {
      return false;
    }
  }
  multiply.out = d.get(&call);
  size_t sums = multiply.out.size() * multiply.waveSize;
  multiply.rows = sums == size_t(32) * 32 ? 32 : 16;
  // An intrinsic of RDNA's has other types for each chip and wave size.
  auto hasDepth = [&](unsigned operand, unsigned depth) {
    unsigned lanes =
        row->feature == Feature::WmmaRdna3 ? 1 : multiply.waveSize / 16;
    return multiply.in[operand].size() * multiply.cellBytes * lanes ==
           size_t(depth) * format->bytes;
  };
  if (is_contained({Feature::WmmaRdna3, Feature::WmmaRdna4}, row->feature) &&
      !(sums == size_t(16) * 16 && hasDepth(0, 16) &&
        hasDepth(1, multiply.in.size() == 4 ? 32 : 16)))
    return false;
  if (format->isInteger)
    multiply.summing = Summing::Wrapping;
  else if (format->bytes == 4)
    multiply.summing = Summing::Chained;
  else if (format->bytes == 2 && target.has(Feature::MfmaCdna2))
    multiply.summing = target.has(Feature::MfmaCdna3) ? Summing::Overflowing
                                                      : Summing::Flushing;
  d.emit([multiply](Wave &wave) { multiply.run(wave); });
  return true;
}

//===- Math.cpp - Approximate functions, conversions and comparisons ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Floats.h"
#include "Simulator/Nvidia/Ptx.h"

#include "llvm/ADT/StringSwitch.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
/// A type such as `f32` or `e4m3x2`.
struct Floats {
  Word getBits(Word word, unsigned number) const {
    return word >> number * bits & lowBits(bits);
  }
  double decode(Word word) const {
    return bits == 32
               ? Single().decode(word)
               : APFloat(*semantics, APInt(bits, word)).convertToDouble();
  }
  Word encode(double value, RoundingMode mode = RoundingMode::NearestTiesToEven,
              bool saturates = false) const;
  double flush(double value) const {
    return sim::flush(value, APFloat::semanticsMinExponent(*semantics));
  }

  const fltSemantics *semantics;
  unsigned bits, count;
};
} // namespace

Word Floats::encode(double value, RoundingMode mode, bool saturates) const {
  if (std::isnan(value))
    return lowBits(bits - 1);
  if (bits == 32)
    return Single().encode(value);
  APFloat number(value);
  bool losesInfo = false;
  number.convert(*semantics, mode, &losesInfo);
  if (saturates && !number.isFinite())
    number = APFloat::getLargest(*semantics, value < 0);
  return number.bitcastToAPInt().getZExtValue();
}

static SmallVector<Floats, 2> getTypes(const Wave &wave, const Ptx &ptx,
                                       size_t count) {
  SmallVector<Floats, 2> types;
  for (StringRef word : ptx.words) {
    bool isPair = word.consume_back("x2");
    if (const auto *semantics = StringSwitch<const fltSemantics *>(word)
                                    .Case("f32", &APFloat::IEEEsingle())
                                    .Case("f16", &APFloat::IEEEhalf())
                                    .Case("bf16", &APFloat::BFloat())
                                    .Case("e4m3", &APFloat::Float8E4M3FN())
                                    .Case("e5m2", &APFloat::Float8E5M2())
                                    .Default(nullptr))
      types.push_back(
          {semantics, APFloat::getSizeInBits(*semantics), isPair ? 2U : 1U});
  }
  if (types.size() != count)
    refuseForm(wave, ptx);
  return types;
}

/// Gives the nearest value, which is within the bounds of the manual.
static void approximate(Wave &wave, const Ptx &ptx, double (*fn)(double)) {
  Floats type = getTypes(wave, ptx, 1).front();
  bool flushes = ptx.has("ftz");
  wave.forEach([&](unsigned lane) {
    Word result = 0;
    for (unsigned number : seq(type.count)) {
      double value = type.decode(type.getBits(wave[ptx.in[1]][lane], number));
      value = flushes ? type.flush(fn(type.flush(value))) : fn(value);
      result |= type.encode(value) << number * type.bits;
    }
    wave[ptx.in[0]][lane] = result;
  });
  if (ptx.in[0] != ptx.in[1])
    wave.inherit(ptx.in[0], ptx.in[1]);
}

/// Of two operands, the first goes into the upper half.
static void convert(Wave &wave, const Ptx &ptx) {
  auto types = getTypes(wave, ptx, 2);
  Floats to = types[0], from = types[1];
  ArrayRef<Cell> in = ArrayRef(ptx.in).drop_front();
  if (in.size() * from.count != to.count || to.bits == from.bits)
    refuseForm(wave, ptx);
  RoundingMode mode = ptx.has("rz") ? RoundingMode::TowardZero
                                    : RoundingMode::NearestTiesToEven;
  bool clamps = ptx.has("relu"), saturates = ptx.has("satfinite");
  wave.forEach([&](unsigned lane) {
    Word result = 0;
    for (unsigned number : seq(to.count)) {
      Word word = wave[in[in.size() - 1 - number / from.count]][lane];
      double value = from.decode(from.getBits(word, number % from.count));
      result |= to.encode(clamps && value <= 0 ? 0 : value, mode, saturates)
                << number * to.bits;
    }
    wave[ptx.in[0]][lane] = result;
  });
  wave.inherit(ptx.in[0], in);
}

static void compare(Wave &wave, const Ptx &ptx) {
  // The type is the last word, as in `b16`.
  Word mask = lowBits(StringRef(ptx.words.back()).ends_with("16")   ? 16
                      : StringRef(ptx.words.back()).ends_with("64") ? 64
                                                                    : 32);
  wave.forEach([&, wanted = ptx.has("ne")](unsigned lane) {
    Word difference = wave[ptx.in[1]][lane] ^ wave[ptx.in[2]][lane];
    wave[ptx.in[0]][lane] = ((difference & mask) != 0) == wanted;
  });
  wave.inherit(ptx.in[0], {ptx.in[1], ptx.in[2]});
}

ArrayRef<PtxRow> sim::getMathRows() {
#define APPROXIMATE(NAME, RESULT)                                              \
  {                                                                            \
    NAME ".approx", "ftz|f32|b?f16(x2)?", std::nullopt, 2,                     \
        [](Wave &wave, const Ptx &ptx) {                                       \
          approximate(wave, ptx, [](double x) { return RESULT; });             \
        }                                                                      \
  }
  static constexpr PtxRow rows[] = {
      {"cvt", "r[nz]|relu|satfinite|f32|b?f16(x2)?|e4m3x2|e5m2x2", std::nullopt,
       2, convert},
      {"setp", "eq|ne|s32", std::nullopt, 3, compare},
      APPROXIMATE("ex2", std::exp2(x)),
      APPROXIMATE("lg2", std::log2(x)),
      APPROXIMATE("rcp", 1 / x),
      APPROXIMATE("rsqrt", 1 / std::sqrt(x)),
      APPROXIMATE("sqrt", std::sqrt(x)),
      APPROXIMATE("tanh", std::tanh(x))};
#undef APPROXIMATE
  return rows;
}

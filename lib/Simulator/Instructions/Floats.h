//===- Floats.h - The float formats, by way of `double` ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sum, product, quotient or root of narrower floats that is rounded to double
// first still ends up correctly rounded.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FLOATS_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FLOATS_H

#include "Simulator/Core/Wave.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/IR/Type.h"

#include <cmath>

namespace mlir::lane::sim {

template <typename Float, typename Bits>
struct NativeFormat {
  double decode(Word bits) const { return llvm::bit_cast<Float>(Bits(bits)); }
  Word encode(double value) const { return llvm::bit_cast<Bits>(Float(value)); }
  Word encodeInteger(Word value, bool isSigned) const {
    return encode(isSigned ? Float(int64_t(value)) : Float(value));
  }
  Word fma(double a, double b, double c) const {
    return encode(std::fma(Float(a), Float(b), Float(c)));
  }
};

using Single = NativeFormat<float, uint32_t>;
using Double = NativeFormat<double, uint64_t>;

/// f16 or bf16, by the bits of its fraction.
template <int Fraction>
struct ShortFormat {
  static constexpr int kLeastExponent = 2 - (1 << (14 - Fraction));
  static constexpr Word kSign = 0x8000,
                        kInfinity = 0x7FFF >> Fraction << Fraction;

  double decode(Word bits) const {
    Word magnitude = bits & (kSign - 1);
    // With its fields moved to those of an f32, only the bias is wrong.
    double value = magnitude < kInfinity
                       ? Single().decode(magnitude << (23 - Fraction)) *
                             getPower(kLeastExponent + 126)
                   : magnitude == kInfinity ? INFINITY
                                            : NAN;
    return bits & kSign ? -value : value;
  }
  Word encode(double value) const {
    Word sign = std::signbit(value) ? kSign : 0;
    double magnitude = std::abs(value);
    if (!(magnitude < getPower(2 - kLeastExponent)))
      return sign | kInfinity | Word(std::isnan(value)) << (Fraction - 1);
    int exponent =
        std::max(int(Double().encode(magnitude) >> 52) - 1023, kLeastExponent);
    // A sum whose last bit is worth that of the result does the rounding.
    double anchor = getPower(exponent + 52 - Fraction);
    Word steps = Double().encode(magnitude + anchor) - Double().encode(anchor);
    return sign | ((Word(exponent - kLeastExponent) << Fraction) + steps);
  }
  Word encodeInteger(Word value, bool isSigned) const {
    llvm::APFloat number(getSemantics());
    number.convertFromAPInt(llvm::APInt(64, value), isSigned,
                            llvm::APFloat::rmNearestTiesToEven);
    return number.bitcastToAPInt().getZExtValue();
  }
  Word fma(double a, double b, double c) const {
    auto narrow = [&](double value) {
      return llvm::APFloat(getSemantics(), llvm::APInt(16, encode(value)));
    };
    llvm::APFloat number = narrow(a);
    number.fusedMultiplyAdd(narrow(b), narrow(c),
                            llvm::APFloat::rmNearestTiesToEven);
    return number.bitcastToAPInt().getZExtValue();
  }

private:
  static double getPower(int exponent) {
    return Double().decode(Word(exponent + 1023) << 52);
  }
  static const llvm::fltSemantics &getSemantics() {
    return Fraction == 10 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  }
};

using Half = ShortFormat<10>;
using BFloat = ShortFormat<7>;

/// Calls `visit` with the format of `type`, or returns false.
template <typename Visit>
bool withFormat(llvm::Type *type, Visit visit) {
  if (type->isFloatTy())
    return visit(Single());
  if (type->isDoubleTy())
    return visit(Double());
  if (type->isHalfTy())
    return visit(Half());
  return type->isBFloatTy() && visit(BFloat());
}

constexpr int kLeastSingleExponent = -126;

/// Zero in place of a subnormal, with its sign.
inline double flush(double value, int leastExponent = kLeastSingleExponent) {
  return std::abs(value) < std::ldexp(1.0, leastExponent)
             ? std::copysign(0.0, value)
             : value;
}

/// A minimum or maximum, with -0.0 below +0.0.
inline double pick(double a, double b, bool larger, bool skipsNaN) {
  if (std::isunordered(a, b)) {
    double other = std::isnan(a) ? b : a;
    return skipsNaN && !std::isnan(other) ? other : NAN;
  }
  return (a == b ? !std::signbit(a) : a > b) == larger ? a : b;
}

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FLOATS_H

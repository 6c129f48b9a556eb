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

#ifndef LANEWISE_LIB_SIMULATOR_FLOATS_H
#define LANEWISE_LIB_SIMULATOR_FLOATS_H

#include "Simulator/Wave.h"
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

struct HalfFormat {
  double decode(Word bits) const {
    return llvm::APFloat(*semantics, llvm::APInt(16, bits)).convertToDouble();
  }
  Word encode(double value) const {
    llvm::APFloat number(value);
    bool losesInfo = false;
    number.convert(*semantics, llvm::APFloat::rmNearestTiesToEven, &losesInfo);
    return number.bitcastToAPInt().getZExtValue();
  }
  Word encodeInteger(Word value, bool isSigned) const {
    return encode(isSigned ? double(int64_t(value)) : double(value));
  }
  Word fma(double a, double b, double c) const {
    return encode(std::fma(a, b, c));
  }

  const llvm::fltSemantics *semantics;
};

/// Calls `visit` with the format of `type`, or returns false.
template <typename Visit>
bool withFormat(llvm::Type *type, Visit visit) {
  if (type->isFloatTy())
    return visit(Single());
  if (type->isDoubleTy())
    return visit(Double());
  return type->is16bitFPTy() && visit(HalfFormat{&type->getFltSemantics()});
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

#endif // LANEWISE_LIB_SIMULATOR_FLOATS_H

//===- Halves.cpp - The two 16-bit floats ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Halves.h"

#include <algorithm>
#include <cmath>

using namespace mlir::lane;

static int getMantissa(const std::string &element) {
  return element == "f16" ? 10 : 7;
}

uint64_t launch::encodeHalf(double value, const std::string &element) {
  int mantissa = getMantissa(element);
  int bias = (1 << (14 - mantissa)) - 1, infinity = (2 * bias + 1) << mantissa;
  uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value))
    return sign | infinity | (std::isnan(value) ? 1 << (mantissa - 1) : 0);
  int exponent = std::max(std::ilogb(value), 1 - bias);
  auto fraction = int64_t(
      std::nearbyint(std::ldexp(std::fabs(value), mantissa - exponent)));
  return sign |
         std::min<int64_t>(
             infinity, (int64_t(exponent + bias - 1) << mantissa) + fraction);
}

double launch::decodeHalf(uint64_t bits, const std::string &element) {
  int mantissa = getMantissa(element);
  int bias = (1 << (14 - mantissa)) - 1,
      exponent = int(bits & 0x7FFF) >> mantissa;
  int fraction = int(bits) & ((1 << mantissa) - 1);
  double value = std::ldexp(fraction + (exponent ? 1 << mantissa : 0),
                            std::max(exponent, 1) - bias - mantissa);
  if (exponent == 2 * bias + 1)
    value = fraction ? NAN : INFINITY;
  return bits & 0x8000 ? -value : value;
}

//===- Math.cpp - AMD's approximate functions -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Instructions/Floats.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// The sine of an angle in whole turns, exact at each quarter.
static double getSine(double turns) {
  double near = std::remainder(turns, 1.0);
  if (std::abs(near) > 0.25)
    near = std::copysign(0.5, near) - near;
  return turns == 0 ? turns : std::sin(2 * numbers::pi * near) + 0.0;
}

namespace {
struct Approximation {
  Intrinsic::ID id;
  /// Whether subnormal operands and results of f32 count as zero.
  bool flushes;
  double (*compute)(double);
};
} // namespace

constexpr Approximation kApproximations[] = {
    {Intrinsic::amdgcn_cos, false,
     [](double x) { return getSine(0.25 - std::remainder(x, 1.0)); }},
    {Intrinsic::amdgcn_exp2, true, [](double x) { return std::exp2(x); }},
    {Intrinsic::amdgcn_log, true, [](double x) { return std::log2(x); }},
    {Intrinsic::amdgcn_rcp, true, [](double x) { return 1 / x; }},
    {Intrinsic::amdgcn_rsq, true, [](double x) { return 1 / std::sqrt(x); }},
    {Intrinsic::amdgcn_sin, false, getSine},
    {Intrinsic::amdgcn_sqrt, true, [](double x) { return std::sqrt(x); }},
    {Intrinsic::amdgcn_tanh, false, [](double x) { return std::tanh(x); }}};

bool sim::decodeAmdMath(Decoder &d, CallInst &call) {
  const auto *row = find_if(kApproximations, [&](const Approximation &own) {
    return own.id == call.getIntrinsicID();
  });
  return row != std::end(kApproximations) &&
         withFormat(call.getType(), [&](auto format) {
           d.map(
               d.getScalar(&call),
               [=, flushes =
                       row->flushes && call.getType()->isFloatTy()](Word bits) {
                 double x = format.decode(bits);
                 return format.encode(flushes ? flush(row->compute(flush(x)))
                                              : row->compute(x));
               },
               d.getScalar(call.getArgOperand(0)));
           return true;
         });
}

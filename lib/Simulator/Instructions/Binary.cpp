//===- Binary.cpp - Operations on two integers or floats ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Instructions/Floats.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// Calls `visit` with a function for an operation on integers of `width` bits.
/// The result may have higher bits set.
template <typename Visit>
static bool withIntegerOperation(unsigned opcode, Intrinsic::ID id,
                                 unsigned width, Visit visit) {
  auto sign = [=](Word value) { return SignExtend64(value, width); };
#define CASE(LABEL, RESULT)                                                    \
  case LABEL:                                                                  \
    return visit([=]([[maybe_unused]] Word a,                                  \
                     [[maybe_unused]] Word b) -> Word { return RESULT; }),     \
           true
  switch (opcode) {
    CASE(Instruction::Add, a + b);
    CASE(Instruction::Sub, a - b);
    CASE(Instruction::Mul, a * b);
    CASE(Instruction::And, a & b);
    CASE(Instruction::Or, a | b);
    CASE(Instruction::Xor, a ^ b);
    CASE(Instruction::Shl, a << b % 64);
    CASE(Instruction::LShr, a >> b % 64);
    CASE(Instruction::AShr, sign(a) >> b % 64);
    CASE(Instruction::UDiv, b ? a / b : 0);
    CASE(Instruction::URem, b ? a % b : 0);
    CASE(Instruction::SDiv, b && sign(b) != -1 ? sign(a) / sign(b) : -a);
    CASE(Instruction::SRem, b && sign(b) != -1 ? sign(a) % sign(b) : 0);
  default:
    break;
  }
  switch (id) {
    CASE(Intrinsic::umin, std::min(a, b));
    CASE(Intrinsic::umax, std::max(a, b));
    CASE(Intrinsic::smin, std::min(sign(a), sign(b)));
    CASE(Intrinsic::smax, std::max(sign(a), sign(b)));
    CASE(Intrinsic::abs, sign(a) < 0 ? -a : a);
    CASE(Intrinsic::ctpop, popcount(a));
    CASE(Intrinsic::cttz, std::min<unsigned>(countr_zero(a), width));
    CASE(Intrinsic::ctlz, width - bit_width(a));
    CASE(Intrinsic::bitreverse, reverseBits(a) >> (64 - width));
  default:
    return false;
  }
#undef CASE
}

template <typename Visit>
static bool withFloatOperation(unsigned opcode, Intrinsic::ID id, Visit visit) {
#define CASE(LABEL, RESULT)                                                    \
  case LABEL:                                                                  \
    return visit([](double a, double b) -> double { return RESULT; }), true
  switch (opcode) {
    CASE(Instruction::FAdd, a + b);
    CASE(Instruction::FSub, a - b);
    CASE(Instruction::FMul, a * b);
    CASE(Instruction::FDiv, a / b);
    CASE(Instruction::FRem, std::fmod(a, b));
  default:
    break;
  }
  switch (id) {
    CASE(Intrinsic::minnum, pick(a, b, /*larger=*/false, /*skipsNaN=*/true));
    CASE(Intrinsic::maxnum, pick(a, b, /*larger=*/true, /*skipsNaN=*/true));
    CASE(Intrinsic::minimum, pick(a, b, /*larger=*/false, /*skipsNaN=*/false));
    CASE(Intrinsic::maximum, pick(a, b, /*larger=*/true, /*skipsNaN=*/false));
    CASE(Intrinsic::pow, std::pow(a, b));
    CASE(Intrinsic::atan2, std::atan2(a, b));
  default:
    return false;
  }
#undef CASE
}

void sim::checkSecondOperand(Decoder &d, unsigned opcode, unsigned width,
                             const Cells &out, const Cells &rhs) {
  bool isShift = Instruction::isShift(opcode);
  if (!isShift && !Instruction::isIntDivRem(opcode))
    return;
  d.emit([=](Wave &wave) {
    Lanes isLarge = 0, bad = 0;
    for (Cell high : drop_begin(rhs))
      isLarge |= wave.test(high);
    wave.forEach([&, in = wave[rhs[0]]](unsigned lane) {
      bad |= Lanes(isShift ? in[lane] >= width : in[lane] == 0) << lane;
    });
    for (Cell cell : out)
      wave.spoil(cell, isShift ? bad | isLarge : bad & ~isLarge,
                 wave.because(isShift ? "a shift by too many bits"
                                      : "a division by zero"));
    if (wave.dispatch.isHost() && !isShift)
      wave.require(out[0], "the program");
  });
}

bool sim::decodeBinary(Decoder &d, unsigned opcode, Intrinsic::ID intrinsic,
                       Type *type, Cell out, Cell lhs, Cell rhs) {
  if (intrinsic == Intrinsic::copysign) {
    Word rest = lowBits(type->getScalarSizeInBits() - 1);
    d.map(
        out, [=](Word a, Word b) { return (a & rest) | (b & ~rest); }, lhs,
        rhs);
    return true;
  }
  if (!type->isIntegerTy())
    return withFormat(type, [&](auto format) {
      return withFloatOperation(opcode, intrinsic, [&](auto fn) {
        d.map(
            out,
            [=](Word a, Word b) {
              return format.encode(fn(format.decode(a), format.decode(b)));
            },
            lhs, rhs);
      });
    });
  unsigned width = type->getIntegerBitWidth();
  if (width > 64 ||
      !withIntegerOperation(opcode, intrinsic, width, [&](auto fn) {
        d.map(
            out,
            [fn, mask = lowBits(width)](Word a, Word b) {
              return fn(a, b) & mask;
            },
            lhs, rhs);
      }))
    return false;
  checkSecondOperand(d, opcode, width, {out}, {rhs});
  return true;
}

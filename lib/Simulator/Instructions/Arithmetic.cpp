//===- Arithmetic.cpp - What each lane computes for itself ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Access.h"
#include "Simulator/Instructions/Floats.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

using WideOperation = std::function<APInt(const APInt &, const APInt &)>;

static WideOperation getWideOperation(Instruction &instruction,
                                      Intrinsic::ID id) {
  unsigned width = instruction.getType()->getScalarSizeInBits();
  auto *comparison = dyn_cast<ICmpInst>(&instruction);
  Type *from = instruction.getOperand(0)->getType()->getScalarType(),
       *to = instruction.getType()->getScalarType();
  auto toFloat = [=](const APInt &integer, bool isSigned) {
    APFloat number(to->getFltSemantics());
    number.convertFromAPInt(integer, isSigned, APFloat::rmNearestTiesToEven);
    return number.bitcastToAPInt();
  };
  auto toInteger = [=](const APInt &bits, bool isSigned) {
    APSInt integer(width, !isSigned);
    bool isExact = false;
    APFloat(from->getFltSemantics(), bits)
        .convertToInteger(integer, APFloat::rmTowardZero, &isExact);
    return APInt(integer);
  };
#define CASE(LABEL, RESULT)                                                    \
  case LABEL:                                                                  \
    return [=]([[maybe_unused]] const APInt &a,                                \
               [[maybe_unused]] const APInt &b) { return APInt(RESULT); }
  switch (instruction.getOpcode()) {
    CASE(Instruction::Add, a + b);
    CASE(Instruction::Sub, a - b);
    CASE(Instruction::Mul, a * b);
    CASE(Instruction::And, a & b);
    CASE(Instruction::Or, a | b);
    CASE(Instruction::Xor, a ^ b);
    CASE(Instruction::Shl, a.shl(b));
    CASE(Instruction::LShr, a.lshr(b));
    CASE(Instruction::AShr, a.ashr(b));
    CASE(Instruction::UDiv, b.isZero() ? b : a.udiv(b));
    CASE(Instruction::URem, b.isZero() ? b : a.urem(b));
    CASE(Instruction::SDiv, b.isZero() ? b : a.sdiv(b));
    CASE(Instruction::SRem, b.isZero() ? b : a.srem(b));
    CASE(Instruction::Trunc, a.trunc(width));
    CASE(Instruction::ZExt, a.zext(width));
    CASE(Instruction::SExt, a.sext(width));
    CASE(Instruction::SIToFP, toFloat(a, /*isSigned=*/true));
    CASE(Instruction::UIToFP, toFloat(a, /*isSigned=*/false));
    CASE(Instruction::FPToSI, toInteger(a, /*isSigned=*/true));
    CASE(Instruction::FPToUI, toInteger(a, /*isSigned=*/false));
    CASE(Instruction::ICmp,
         APInt(1, ICmpInst::compare(a, b, comparison->getPredicate())));
  default:
    break;
  }
  switch (id) {
    CASE(Intrinsic::ctpop, APInt(width, a.popcount()));
    CASE(Intrinsic::ctlz, APInt(width, a.countl_zero()));
    CASE(Intrinsic::cttz, APInt(width, a.countr_zero()));
    CASE(Intrinsic::umin, APIntOps::umin(a, b));
    CASE(Intrinsic::umax, APIntOps::umax(a, b));
    CASE(Intrinsic::smin, APIntOps::smin(a, b));
    CASE(Intrinsic::smax, APIntOps::smax(a, b));
  default:
    return nullptr;
  }
#undef CASE
}

static bool decodeWide(Decoder &d, unsigned opcode, WideOperation fn,
                       unsigned width, const Cells &out, const Cells &lhs,
                       const Cells &rhs) {
  if (!fn)
    return false;
  Cells inputs = lhs;
  inputs.append(rhs);
  d.emit([=, fn = std::move(fn)](Wave &wave) {
    wave.forEach([&](unsigned lane) {
      auto read = [&](const Cells &cells) {
        return APInt(width, map_to_vector(cells, [&](Cell cell) {
                       return wave[cell][lane];
                     }));
      };
      APInt result = fn(read(lhs), read(rhs));
      for (auto [number, cell] : enumerate(out))
        wave[cell][lane] = result.getRawData()[number];
    });
    for (Cell cell : out)
      wave.inherit(cell, inputs);
  });
  checkSecondOperand(d, opcode, width, out, rhs);
  return true;
}

/// Each output is the next bits of the inputs, taken as one stream.
Cells sim::reinterpret(Decoder &d, const Cells &in, Type *from, Type *to) {
  SmallVector<Leaf> sources = getLeaves(from, d.getLayout());
  Cells out;
  unsigned source = 0, used = 0;
  for (Leaf leaf : getLeaves(to, d.getLayout())) {
    Cell cell = in[source];
    for (unsigned filled = 0; filled < leaf.bits;) {
      unsigned count =
          std::min(leaf.bits - filled, sources[source].bits - used);
      if (count != leaf.bits || count != sources[source].bits) {
        Cell before = std::exchange(cell, d.createCell());
        d.map(
            cell,
            [=](Word low, Word more) {
              return (low & lowBits(filled)) | (more >> used & lowBits(count))
                                                   << filled;
            },
            before, in[source]);
      }
      filled += count;
      used = (used + count) % sources[source].bits;
      source += used == 0;
    }
    out.push_back(cell);
  }
  return out;
}

namespace {
/// A conversion from a float to an integer. Where LLVM leaves the result open,
/// this gives what the chips' instructions do: they saturate at their own
/// width, which may be more than that of the result.
class Truncation {
public:
  Truncation(CastInst &cast, const std::optional<Target> &target) {
    bool isNvidia = target && target->getVendor() == Vendor::NVIDIA;
    unsigned wanted = cast.getType()->getScalarSizeInBits(),
             width = std::max(wanted, isNvidia ? 16U : 32U);
    bool isSigned = isa<FPToSIInst>(cast) || wanted < width;
    least = isSigned ? minIntN(width) : 0;
    most = lowBits(width - isSigned);
    if (isNvidia &&
        (width == 64 || cast.getSrcTy()->getScalarType()->isDoubleTy()))
      ofNaN = Word(1) << (width - 1);
  }

  Word operator()(double number) const {
    if (std::isnan(number))
      return ofNaN;
    if (number < 0)
      return int64_t(std::max(number, double(least)));
    return number >= double(most) ? most : Word(number);
  }

private:
  int64_t least;
  Word most, ofNaN = 0;
};
} // namespace

static bool decodeCast(Decoder &d, CastInst &cast, Cell out, Cell in) {
  Type *from = cast.getSrcTy()->getScalarType(),
       *to = cast.getDestTy()->getScalarType();
  auto fromBits = unsigned(d.getLayout().getTypeSizeInBits(from));
  Word mask = lowBits(d.getLayout().getTypeSizeInBits(to));
  bool isSigned = isa<SExtInst, SIToFPInst, FPToSIInst>(cast);
  auto extend = [=](Word value) {
    return isSigned ? Word(SignExtend64(value, fromBits)) : value;
  };
  if (!from->isFloatingPointTy() && !to->isFloatingPointTy())
    return d.map(
               out, [=](Word value) { return extend(value) & mask; }, in),
           true;
  if (!from->isFloatingPointTy())
    return withFormat(to, [&](auto format) {
      d.map(
          out,
          [=](Word value) {
            return format.encodeInteger(extend(value), isSigned);
          },
          in);
      return true;
    });
  return withFormat(from, [&](auto source) {
    if (to->isFloatingPointTy())
      return withFormat(to, [&](auto format) {
        return d.map(
                   out,
                   [=](Word value) {
                     return format.encode(source.decode(value));
                   },
                   in),
               true;
      });
    d.map(
        out,
        [=, truncate = Truncation(cast, d.image.target)](Word value) {
          return truncate(source.decode(value)) & mask;
        },
        in);
    return true;
  });
}

static bool decodeComparison(Decoder &d, CmpInst &comparison, Type *type,
                             Cell out, Cell lhs, Cell rhs) {
  // The bits of a float predicate accept, in turn: equal, greater, less,
  // unordered.
  unsigned accepted = comparison.getPredicate();
  if (comparison.isFPPredicate())
    return withFormat(type, [&](auto format) {
      d.map(
          out,
          [=](Word left, Word right) -> Word {
            double a = format.decode(left), b = format.decode(right);
            return accepted >>
                       (std::isunordered(a, b) ? 3 : (a > b) + 2 * (a < b)) &
                   1;
          },
          lhs, rhs);
      return true;
    });
  auto accepts = [&](unsigned a, unsigned b) {
    return unsigned(
        ICmpInst::compare(APInt(8, a), APInt(8, b), comparison.getPredicate()));
  };
  accepted = accepts(0, 0) | accepts(1, 0) << 1 | accepts(0, 1) << 2;
  Word sign = Word(comparison.isSigned())
              << (d.getLayout().getTypeSizeInBits(type) - 1);
  d.map(
      out,
      [=](Word a, Word b) -> Word {
        return accepted >>
                   (((a ^ sign) > (b ^ sign)) + 2 * ((a ^ sign) < (b ^ sign))) &
               1;
      },
      lhs, rhs);
  return true;
}

/// `sin` for `llvm.sin`, `__nv_sinf`, `__ocml_sin_f32` and `sinf`.
static StringRef getMathName(CallInst &call) {
  StringRef name = getCalleeName(call);
  if (name.consume_front("llvm."))
    return name;
  if (name.consume_front("__ocml_"))
    return name.rsplit('_').first;
  name.consume_front("__nv_");
  // The fast power differs: it takes the logarithm of a negative base.
  if (name != "fast_powf")
    name.consume_front("fast_");
  return call.getType()->isFloatTy() ? name.drop_back(name.ends_with("f"))
                                     : name;
}

static bool decodeMath(Decoder &d, CallInst &call, Cell out,
                       ArrayRef<Cell> in) {
  Type *type = call.getType()->getScalarType();
  StringRef name = getMathName(call);
  if (name == "fabs") {
    Word rest = lowBits(type->getScalarSizeInBits() - 1);
    return d.map(out, [=](Word value) { return value & rest; }, in[0]), true;
  }
  if (name == "fmod" || name == "pow" || name == "atan2")
    return in.size() == 2 &&
           decodeBinary(d, name == "fmod" ? unsigned(Instruction::FRem) : 0,
                        name == "pow" ? Intrinsic::pow : Intrinsic::atan2, type,
                        out, in[0], in[1]);
  if (in.size() == 3 && (name == "fma" || name == "fmuladd"))
    return withFormat(type, [&](auto format) {
      d.map(
          out,
          [=](Word a, Word b, Word c) {
            return format.fma(format.decode(a), format.decode(b),
                              format.decode(c));
          },
          in[0], in[1], in[2]);
      return true;
    });
#define FUNCTION(NAME) Case(#NAME, std::NAME)
  auto *fn = StringSwitch<double (*)(double)>(name)
                 .FUNCTION(acos)
                 .FUNCTION(acosh)
                 .FUNCTION(asin)
                 .FUNCTION(asinh)
                 .FUNCTION(atan)
                 .FUNCTION(atanh)
                 .FUNCTION(cbrt)
                 .FUNCTION(ceil)
                 .FUNCTION(cos)
                 .FUNCTION(cosh)
                 .FUNCTION(erf)
                 .FUNCTION(erfc)
                 .FUNCTION(exp)
                 .FUNCTION(exp2)
                 .FUNCTION(expm1)
                 .FUNCTION(floor)
                 .FUNCTION(log)
                 .FUNCTION(log10)
                 .FUNCTION(log1p)
                 .FUNCTION(log2)
                 .FUNCTION(round)
                 .FUNCTION(sin)
                 .FUNCTION(sinh)
                 .FUNCTION(sqrt)
                 .FUNCTION(tan)
                 .FUNCTION(tanh)
                 .FUNCTION(trunc)
                 .Case("roundeven", std::nearbyint)
                 .Default(nullptr);
#undef FUNCTION
  return fn && in.size() == 1 && withFormat(type, [&](auto format) {
           return d.map(
                      out,
                      [=](Word a) {
                        return format.encode(fn(format.decode(a)));
                      },
                      in[0]),
                  true;
         });
}

static bool decodeVectorReduction(Decoder &d, CallInst &call) {
  static const SmallDenseMap<Intrinsic::ID, std::pair<unsigned, Intrinsic::ID>,
                             32>
      steps = {{Intrinsic::vector_reduce_add, {Instruction::Add, 0}},
               {Intrinsic::vector_reduce_mul, {Instruction::Mul, 0}},
               {Intrinsic::vector_reduce_and, {Instruction::And, 0}},
               {Intrinsic::vector_reduce_or, {Instruction::Or, 0}},
               {Intrinsic::vector_reduce_xor, {Instruction::Xor, 0}},
               {Intrinsic::vector_reduce_fadd, {Instruction::FAdd, 0}},
               {Intrinsic::vector_reduce_fmul, {Instruction::FMul, 0}},
               {Intrinsic::vector_reduce_smin, {0, Intrinsic::smin}},
               {Intrinsic::vector_reduce_smax, {0, Intrinsic::smax}},
               {Intrinsic::vector_reduce_umin, {0, Intrinsic::umin}},
               {Intrinsic::vector_reduce_umax, {0, Intrinsic::umax}},
               {Intrinsic::vector_reduce_fmin, {0, Intrinsic::minnum}},
               {Intrinsic::vector_reduce_fmax, {0, Intrinsic::maxnum}},
               {Intrinsic::vector_reduce_fminimum, {0, Intrinsic::minimum}},
               {Intrinsic::vector_reduce_fmaximum, {0, Intrinsic::maximum}}};
  auto step = steps.find(call.getIntrinsicID());
  if (step == steps.end())
    return false;
  Cells elements;
  for (Value *argument : call.args())
    elements.append(d.get(argument));
  Cell result = elements.front();
  for (Cell element : drop_begin(elements)) {
    Cell before = std::exchange(result, d.createCell());
    if (!decodeBinary(d, step->second.first, step->second.second,
                      call.getType(), result, before, element))
      return false;
  }
  d.alias(&call, {result});
  return true;
}

/// For one element of the result, and the matching element of each operand.
static bool decodeElement(Decoder &d, Instruction &instruction,
                          const Cells &out, ArrayRef<Cells> in) {
  Type *type = instruction.getOperand(0)->getType()->getScalarType();
  auto *call = dyn_cast<CallInst>(&instruction);
  Intrinsic::ID id = call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
  if (isa<SelectInst>(instruction)) {
    for (auto [number, cell] : enumerate(out))
      d.select(cell, in[0][0], in[1][number], in[2][number]);
    return true;
  }
  if (out.size() > 1 || in[0].size() > 1)
    return decodeWide(d, instruction.getOpcode(),
                      getWideOperation(instruction, id),
                      type->getScalarSizeInBits(), out, in.front(), in.back());
  Cell first = in.front()[0], last = in.back()[0];
  if (auto *cast = dyn_cast<CastInst>(&instruction))
    return decodeCast(d, *cast, out[0], first);
  if (auto *comparison = dyn_cast<CmpInst>(&instruction))
    return decodeComparison(d, *comparison, type, out[0], first, last);
  if (instruction.getOpcode() == Instruction::FNeg) {
    Word sign = Word(1) << (type->getScalarSizeInBits() - 1);
    return d.map(out[0], [=](Word value) { return value ^ sign; }, first), true;
  }
  return decodeBinary(d, instruction.getOpcode(), id, type, out[0], first,
                      last) ||
         (call && decodeMath(d, *call, out[0],
                             map_to_vector(in, [](const Cells &cells) {
                               return cells[0];
                             })));
}

bool sim::decodeArithmetic(Decoder &d, Instruction &instruction) {
  if (auto *cast = dyn_cast<BitCastInst>(&instruction)) {
    d.alias(cast, reinterpret(d, d.get(cast->getOperand(0)), cast->getSrcTy(),
                              cast->getDestTy()));
    return true;
  }
  if (isa<FreezeInst>(instruction)) {
    for (auto [out, in] :
         zip(d.get(&instruction), d.get(instruction.getOperand(0))))
      d.generate(
          out, [in = in](Wave &wave, unsigned lane) { return wave[in][lane]; });
    return true;
  }
  auto *call = dyn_cast<CallInst>(&instruction);
  if (call &&
      (!call->getCalledFunction() ||
       !call->getCalledFunction()->isDeclaration() || call->arg_empty() ||
       call->getType()->isVoidTy() || call->getType()->isAggregateType()))
    return false;
  if (call && decodeVectorReduction(d, *call))
    return true;

  auto *vector = dyn_cast<FixedVectorType>(instruction.getType());
  size_t count = vector ? vector->getNumElements() : 1;
  auto getElement = [&](Value *value, size_t number) {
    Cells cells = d.get(value);
    if (!value->getType()->isVectorTy())
      return cells;
    return Cells(ArrayRef(cells).slice(number * cells.size() / count,
                                       cells.size() / count));
  };
  return all_of(seq(count), [&](size_t number) {
    SmallVector<Cells> in;
    for (Value *operand : call ? call->args() : instruction.operands())
      in.push_back(getElement(operand, number));
    return !in.empty() &&
           none_of(in, [](const Cells &cells) { return cells.empty(); }) &&
           decodeElement(d, instruction, getElement(&instruction, number), in);
  });
}

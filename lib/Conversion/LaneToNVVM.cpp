//===- LaneToNVVM.cpp - Plans as NVVM ops ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LLVMCalls.h"
#include "Conversion/LLVMPrinter.h"
#include "Conversion/Printers.h"
#include "Dialect/Kinds.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::lane;
using NVVM::ReduxKind;
using NVVM::ShflKind;
using plan::Opcode;

constexpr unsigned kWarpSize = 32;

/// `segment` has the bits of the lane id that the source shares with the lane.
static Value printShfl(ValueBuilder &builder, ShflKind kind, Value word,
                       Value offset, unsigned segment, Value members) {
  // Bits 8-12 are the segment mask. Bits 0-4 bound the source within the
  // segment: from below for `up`, and otherwise from above.
  unsigned control = segment << 8 | (kind == ShflKind::up ? 0 : kWarpSize - 1);
  return NVVM::ShflOp::create(builder, word.getType(), members, word, offset,
                              builder.i32(control), kind, UnitAttr());
}

namespace {
class NVVMPrinter final : public LLVMPrinter {
public:
  Value move(ValueBuilder &builder, const plan::Step &step, Value word, Value,
             Value members) const override {
    static const llvm::SmallDenseMap<Opcode, ShflKind> kinds = {
        {Opcode::ShflUp, ShflKind::up},
        {Opcode::ShflDown, ShflKind::down},
        {Opcode::ShflBfly, ShflKind::bfly},
        {Opcode::ShflIdx, ShflKind::idx}};
    unsigned code = step.control->code;
    return printShfl(builder, kinds.at(step.control->instruction->opcode), word,
                     builder.i32(code % kWarpSize), code / kWarpSize, members);
  }

  Value gather(ValueBuilder &builder, Value word, Value lane,
               Value members) const override {
    return printShfl(builder, ShflKind::idx, word, lane, 0, members);
  }

  Value shuffle(ValueBuilder &builder, ShuffleMode mode, Value word,
                Value offset, unsigned width, Value members) const override {
    static const llvm::SmallDenseMap<ShuffleMode, ShflKind> kinds = {
        {ShuffleMode::UP, ShflKind::up},
        {ShuffleMode::DOWN, ShflKind::down},
        {ShuffleMode::XOR, ShflKind::bfly},
        {ShuffleMode::IDX, ShflKind::idx}};
    return printShfl(builder, kinds.at(mode), word, offset, kWarpSize - width,
                     members);
  }

  Value ballot(ValueBuilder &builder, Value predicate,
               Value members) const override {
    return NVVM::VoteSyncOp::create(builder, builder.getI32Type(), members,
                                    predicate, NVVM::VoteSyncKind::ballot);
  }

  Value activeMask(ValueBuilder &builder) const override {
    return call(builder, "llvm.nvvm.activemask", {});
  }

  Value redux(ValueBuilder &builder, Kind kind, Value value,
              Value members) const override {
    static const llvm::SmallDenseMap<Kind, ReduxKind, 16> kinds = {
        {Kind::ADD, ReduxKind::ADD},       {Kind::AND, ReduxKind::AND},
        {Kind::OR, ReduxKind::OR},         {Kind::XOR, ReduxKind::XOR},
        {Kind::MINSI, ReduxKind::MIN},     {Kind::MAXSI, ReduxKind::MAX},
        {Kind::MINUI, ReduxKind::UMIN},    {Kind::MAXUI, ReduxKind::UMAX},
        {Kind::MINNUMF, ReduxKind::FMIN},  {Kind::MAXNUMF, ReduxKind::FMAX},
        {Kind::MINIMUMF, ReduxKind::FMIN}, {Kind::MAXIMUMF, ReduxKind::FMAX}};
    return NVVM::ReduxOp::create(
        builder, value.getType(), value, kinds.at(kind), members, /*abs=*/false,
        /*nan=*/isFloatMinOrMax(kind) && !skipsNaN(kind));
  }

  Value match(ValueBuilder &builder, Value value,
              Value members) const override {
    return NVVM::MatchSyncOp::create(builder, builder.getI32Type(), members,
                                     value, NVVM::MatchSyncKind::any);
  }

  /// LLVM has no intrinsic for it. Side effects keep the assembly in place.
  Value transpose(ValueBuilder &builder, Value word) const override {
    return callAssembly(builder,
                        "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", "=r,r",
                        word, word.getType())
        .front();
  }
};
} // namespace

const Printer &lane::getNVVMPrinter() {
  static const NVVMPrinter printer;
  return printer;
}

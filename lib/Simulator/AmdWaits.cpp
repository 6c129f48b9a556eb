//===- AmdWaits.cpp - AMD's counters and barriers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Barriers.h"
#include "Simulator/Decoder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/TargetParser/TargetParser.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

static void emitWait(Decoder &d, Queue queue, Word pending) {
  d.emit([=](Wave &wave) { wave.timeline.wait(queue, pending); });
}

static void emitBarrier(Decoder &d, bool signals, bool waits) {
  if (signals)
    d.emit([](Wave &wave) {
      arriveInWorkgroup(wave, 0, std::nullopt, /*isAligned=*/true);
    });
  if (waits)
    d.emit([](Wave &wave) { waitAtBarrier(wave, wave.workgroupRound); });
}

/// The field of `s_waitcnt` that counts loads from global memory.
static Word getVmcnt(const Target &target, Word bits) {
  return AMDGPU::getIsaVersion(target.getName()).Major >= 11
             ? bits >> 10 & 63
             : (bits & 15) | (bits >> 14 & 3) << 4;
}

static bool decodeLine(Decoder &d, StringRef line) {
  auto [opcode, operands] = getToken(line.split(';').first);
  Word count = 0;
  if (opcode == "s_barrier")
    return emitBarrier(d, true, true), true;
  if (opcode == "s_barrier_signal" || opcode == "s_barrier_wait")
    return emitBarrier(d, opcode.ends_with("signal"), opcode.ends_with("wait")),
           operands.trim() == "-1";
  if (opcode == "s_waitcnt" && operands.contains('(')) {
    if (!operands.split("vmcnt(").second.split(')').first.getAsInteger(0,
                                                                       count))
      emitWait(d, Queue::Copies, count);
    return true;
  }
  return is_contained({"", "s_wait_dscnt", "s_setprio", "s_nop"}, opcode);
}

bool sim::decodeAmdWaits(Decoder &d, CallInst &call) {
  if (call.isInlineAsm()) {
    StringRef text = getCalleeName(call);
    return text.contains("s_") && call.getType()->isVoidTy() &&
           d.image.target->getVendor() != Vendor::NVIDIA &&
           all_of(split(text, '\n'),
                  [&](StringRef line) { return decodeLine(d, line); });
  }
  auto getImmediate = [&] {
    return cast<ConstantInt>(call.getArgOperand(0))->getSExtValue();
  };
  switch (Intrinsic::ID id = call.getIntrinsicID()) {
  case Intrinsic::amdgcn_s_barrier:
    return emitBarrier(d, true, true), true;
  case Intrinsic::amdgcn_s_barrier_signal:
  case Intrinsic::amdgcn_s_barrier_wait:
    emitBarrier(d, id == Intrinsic::amdgcn_s_barrier_signal,
                id == Intrinsic::amdgcn_s_barrier_wait);
    return getImmediate() == -1;
  case Intrinsic::amdgcn_s_waitcnt:
    emitWait(d, Queue::Copies, getVmcnt(*d.image.target, getImmediate()));
    return true;
  case Intrinsic::amdgcn_s_wait_loadcnt:
    return emitWait(d, Queue::Copies, getImmediate()), true;
  case Intrinsic::amdgcn_s_wait_tensorcnt:
    emitWait(d, Queue::TensorLoads, getImmediate());
    return d.image.target->has(Feature::Tdm);
  // What these count or steer is done at once here.
  case Intrinsic::amdgcn_iglp_opt:
  case Intrinsic::amdgcn_s_nop:
  case Intrinsic::amdgcn_s_setprio:
  case Intrinsic::amdgcn_s_sleep:
  case Intrinsic::amdgcn_s_wait_dscnt:
  case Intrinsic::amdgcn_s_wait_expcnt:
  case Intrinsic::amdgcn_s_wait_storecnt:
  case Intrinsic::amdgcn_sched_barrier:
  case Intrinsic::amdgcn_sched_group_barrier:
  case Intrinsic::amdgcn_wave_barrier:
    return true;
  default:
    return false;
  }
}

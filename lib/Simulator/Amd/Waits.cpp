//===- Waits.cpp - AMD's counters and barriers ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Barriers.h"
#include "Simulator/Instructions/Decoder.h"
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

/// The back end decides how many instructions an access to LDS is, so only a
/// count of 0 says which are complete.
static void emitLdsWait(Decoder &d, Word pending) {
  if (pending == 0)
    d.emit([](Wave &wave) { wave.timeline.drain(Queue::LdsStores); });
}

static void decodeCounts(Decoder &d, const Target &target, Word bits) {
  unsigned major = AMDGPU::getIsaVersion(target.getName()).Major;
  emitWait(d, Queue::Copies,
           major >= 11 ? bits >> 10 & 63 : (bits & 15) | (bits >> 14 & 3) << 4);
  emitLdsWait(d, major >= 11   ? bits >> 4 & 63
                 : major == 10 ? bits >> 8 & 63
                               : bits >> 8 & 15);
}

static bool decodeLine(Decoder &d, StringRef line) {
  auto [opcode, operands] = getToken(line.split(';').first);
  Word count = 0;
  if (opcode == "s_barrier")
    return emitBarrier(d, true, true), true;
  if (opcode == "s_barrier_signal" || opcode == "s_barrier_wait")
    return emitBarrier(d, opcode.ends_with("signal"), opcode.ends_with("wait")),
           operands.trim() == "-1";
  auto find = [&, text = operands](StringRef counter) {
    return !text.split(counter).second.split(')').first.getAsInteger(0, count);
  };
  if (opcode == "s_waitcnt" && operands.contains('(')) {
    if (find("vmcnt("))
      emitWait(d, Queue::Copies, count);
    if (find("lgkmcnt("))
      emitLdsWait(d, count);
    return true;
  }
  if (opcode == "s_wait_dscnt" && !operands.trim().getAsInteger(0, count))
    return emitLdsWait(d, count), true;
  return is_contained({"", "s_setprio", "s_nop"}, opcode);
}

bool sim::decodeAmdWaits(Decoder &d, CallInst &call) {
  const std::optional<Target> &target = d.image.target;
  if (!target || target->getVendor() == Vendor::NVIDIA)
    return false;
  if (call.isInlineAsm()) {
    StringRef text = getCalleeName(call);
    return text.contains("s_") && call.getType()->isVoidTy() &&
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
    return decodeCounts(d, *target, getImmediate()), true;
  case Intrinsic::amdgcn_s_wait_dscnt:
    return emitLdsWait(d, getImmediate()), true;
  case Intrinsic::amdgcn_s_wait_loadcnt:
    return emitWait(d, Queue::Copies, getImmediate()), true;
  case Intrinsic::amdgcn_s_wait_tensorcnt:
    emitWait(d, Queue::TensorLoads, getImmediate());
    return target->has(Feature::Tdm);
  // What these count or steer is done at once here.
  case Intrinsic::amdgcn_iglp_opt:
  case Intrinsic::amdgcn_s_nop:
  case Intrinsic::amdgcn_s_setprio:
  case Intrinsic::amdgcn_s_sleep:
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

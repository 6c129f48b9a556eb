//===- Barriers.cpp - Barriers, fences and what groups do together --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Barriers.h"
#include "Simulator/Core/Grid.h"
#include "Simulator/Instructions/Access.h"
#include "Simulator/Nvidia/Ptx.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// The operands are a reduction's result, the barrier, perhaps a count of
/// threads, and a reduction's predicate.
static void meet(Wave &wave, const Ptx &ptx) {
  bool reduces = ptx.has("red");
  ArrayRef<Cell> in = ptx.in;
  if (in.size() < (reduces ? 3 : ptx.has("arrive") ? 2 : 1))
    refuseForm(wave, ptx);
  in = in.drop_front(reduces).drop_back(reduces);
  if (!wave.workgroupRound) {
    arriveInWorkgroup(wave, getUniform(wave, in[0]),
                      in.size() == 1 ? std::nullopt
                                     : std::optional(getUniform(wave, in[1])),
                      ptx.words.front() == "bar" || ptx.has("aligned"));
    if (reduces) {
      wave.require(ptx.in.back(), "a barrier's predicate");
      wave.workgroupRound->voters += popcount(wave.active);
      wave.workgroupRound->votes += popcount(wave.test(ptx.in.back()));
    }
  }
  if (ptx.has("arrive")) {
    wave.workgroupRound = nullptr;
    return;
  }
  auto round = waitAtBarrier(wave, wave.workgroupRound);
  if (!round || !reduces)
    return;
  Word result = ptx.has("popc")  ? round->votes
                : ptx.has("and") ? round->votes == round->voters
                                 : round->votes != 0;
  wave.forEach([&](unsigned lane) { wave[ptx.in[0]][lane] = result; });
}

/// The lanes of a member mask, which must be the active ones.
static Lanes getMembers(const Wave &wave, Cell cell) {
  Lanes members = getUniform(wave, cell) & wave.existing & ~wave.exited;
  if (Lanes missing = members & ~wave.active)
    wave.fail(wave.getFirstLane(), "this op waits for lane " +
                                       Twine(countr_zero(missing)) +
                                       ", which is inactive");
  if (Lanes outside = wave.active & ~members)
    wave.fail(countr_zero(outside), "a lane is not in its own member mask");
  return members;
}

static void elect(Wave &wave, const Ptx &ptx) {
  unsigned leader = countr_zero(getMembers(wave, ptx.in[2]));
  wave.forEach([&](unsigned lane) {
    wave[ptx.in[0]][lane] = leader;
    wave[ptx.in[1]][lane] = lane == leader;
  });
}

static void mapToPeer(Wave &wave, const Ptx &ptx) {
  const Team &team = wave.dispatch.shared->team;
  wave.inherit(ptx.in[0], {});
  wave.forEach([&](unsigned lane) {
    Word rank = ptx.get(wave, 2, lane);
    wave[ptx.in[0]][lane] = team.mapToPeer(ptx.get(wave, 1, lane), rank);
    if (rank >= team.members.size())
      wave.spoil(ptx.in[0], Lanes(1) << lane,
                 wave.because("an address in no workgroup of the cluster"));
  });
}

static void fenceProxy(Wave &wave, const Ptx &ptx) {
  Knowledge &known = wave.timeline.known;
  wave.timeline.release();
  if (!ptx.has("global"))
    known.fencedShared.join(known.seen);
  if (!ptx.has("shared") && !ptx.has("restrict"))
    known.fencedGlobal.join(known.seen);
}

static void fenceMemory(Wave &wave, const Ptx &ptx) {
  fence(wave, {!ptx.has("release"), !ptx.has("acquire"), true,
               ptx.has("gpu") || ptx.has("sys") || ptx.has("gl")});
}

static void controlGrids(Wave &wave, const Ptx &ptx) {
  if (ptx.has("wait"))
    wave.timeline.known.hasEarlierKernel = true;
  else
    wave.dispatch.shared->team.traffic.letNextStart(wave);
}

constexpr Word kFewestRegisters = 24, kMostRegisters = 256, kRegisterStep = 8;

/// What the assembler gives each thread of a kernel that uses `setmaxnreg`.
static Word getFirstRegisters(const Wave &wave) {
  constexpr Word kAllRegisters = 65536;
  const Function &kernel = *wave.getInstruction()->getFunction();
  if (std::optional<Dim3> given = getSizes(kernel, "nvvm.maxnreg"))
    return alignTo(given->front(), kRegisterStep);
  std::optional<Dim3> block = getSizes(kernel, "nvvm.reqntid");
  block = block ? block : getSizes(kernel, "nvvm.maxntid");
  if (!block)
    wave.fail(0, "setmaxnreg needs a kernel whose registers are bounded; give "
                 "it nvvm.maxnreg or a known block size");
  Word threads = alignTo((*block)[0] * (*block)[1] * (*block)[2],
                         kWarpgroupSize * wave.size),
       residents = getSizes(kernel, "nvvm.minctasm").value_or(Dim3{1}).front();
  return std::min(
      kMostRegisters,
      alignDown(kAllRegisters / std::max<Word>(threads * residents, 1),
                kRegisterStep));
}

static void setRegisters(Wave &wave, const Ptx &ptx) {
  requireWarpgroup(wave);
  Workgroup &own = *wave.dispatch.shared;
  RegisterPool &pool = own.registers;
  pool.changes.resize(alignTo(own.waves.size(), kWarpgroupSize));
  auto &changes = pool.changes[wave.getNumber()];
  Word count = getUniform(wave, ptx.in[0]),
       before =
           changes.empty() ? getFirstRegisters(wave) : changes.back().count;
  if (count < kFewestRegisters || count > kMostRegisters ||
      count % kRegisterStep != 0)
    wave.fail(0, formatv("setmaxnreg takes a multiple of 8 from 24 to 256, "
                         "not {0}",
                         count));
  if (ptx.has("inc") ? count < before : count > before)
    wave.fail(0, formatv("setmaxnreg.{0} cannot go from {1} registers to {2}",
                         ptx.has("inc") ? "inc" : "dec", before, count));
  if (count > before + pool.spare)
    return wave.block({[=, &pool] { return count <= before + pool.spare; },
                       [=]() -> std::string {
                         return formatv("{0} more registers, which no other "
                                        "subgroup has given up",
                                        count - before);
                       }});
  pool.spare += before - count;
  changes.push_back({count, wave.getInstruction()});
}

ArrayRef<PtxRow> sim::getBarrierRows() {
  constexpr StringLiteral kMeeting = "arrive|red|popc|and|or|all|count";
  static constexpr PtxRow rows[] = {
      {"bar.warp.sync", "", Feature::Shfl, 1,
       [](Wave &wave, const Ptx &ptx) { getMembers(wave, ptx.in[0]); }},
      {"barrier.cluster.arrive", "relaxed", Feature::Tma, 0,
       [](Wave &wave, const Ptx &ptx) {
         arriveInCluster(wave, ptx.has("relaxed"));
       }},
      {"barrier.cluster.wait", "", Feature::Tma, 0,
       [](Wave &wave, const Ptx &) { waitAtBarrier(wave, wave.clusterRound); }},
      {"bar", kMeeting, std::nullopt, 1, meet},
      {"barrier", kMeeting, std::nullopt, 1, meet},
      {"elect.sync", "", Feature::Tma, 3, elect},
      {"fence.proxy.alias", "", std::nullopt, 0, ignore},
      {"fence.proxy.async", "generic|restrict", Feature::Tma, 0, fenceProxy},
      {"fence", "sc|acq|rel|restrict", std::nullopt, 0, fenceMemory},
      {"griddepcontrol", "wait|launch|dependents", Feature::Tma, 0,
       controlGrids},
      {"mapa", "", Feature::Tma, 3, mapToPeer},
      {"membar", "gl", std::nullopt, 0, fenceMemory},
      {"nanosleep", "", std::nullopt, 1, ignore},
      {"setmaxnreg", "inc|dec", Feature::SetMaxNReg, 1, setRegisters}};
  return rows;
}

//===- MovePlanTest.cpp - The search against brute force ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Programs.h"

#include "llvm/Support/Process.h"
#include "gtest/gtest.h"
#include <random>
#include <thread>

using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
class MovePlanTest
    : public testing::TestWithParam<std::pair<const char *, unsigned>> {
protected:
  /// Whether what `request` wants takes at most `limit` register-path
  /// instructions.
  testing::AssertionResult takesAtMost(const MoveRequest &request,
                                       unsigned limit) const {
    std::shared_ptr<const MovePlan> plan = planMove(target, request);
    unsigned count = plan->steps.size();
    for (const Step &step : plan->steps)
      count += step.index.getCost() +
               (step.control &&
                step.control->instruction->opcode == Opcode::SwapAndSelect);
    if (realises(*plan, request) && count <= limit && plan->cost.roundTrip == 0)
      return testing::AssertionSuccess();
    testing::AssertionResult failure = testing::AssertionFailure();
    for (unsigned lane = 0; lane < waveSize; ++lane)
      failure << request.map[lane] << ' ';
    for (const Step &step : plan->steps)
      failure << "\n  " << step.str();
    return failure;
  }

  /// Whether to check the next case of a long sweep: a seeded one in eight,
  /// unless LANEWISE_SLICE is `all`.
  bool isInSlice() { return slice == "all" || slicer() % 8 == 0; }

  std::string slice =
      llvm::sys::Process::GetEnv("LANEWISE_SLICE").value_or("0");
  std::seed_seq seed = std::seed_seq(slice.begin(), slice.end());
  std::mt19937 slicer{seed};
  Target target =
      llvm::cantFail(Target::parse(GetParam().first, GetParam().second));
  unsigned waveSize = target.getWaveSize();
  RandomPrograms programs{target, 1};
  llvm::ArrayRef<Control> controls = Catalog::get(target).getRegisterPath();
};

TEST_P(MovePlanTest, WhatOneInstructionGivesTakesOne) {
  for (const Control &control :
       llvm::make_filter_range(controls, standsAlone)) {
    bool masked = control.instruction->has(kMasked);
    for (unsigned masks = masked ? 0 : 0xFF; masks <= 0xFF; ++masks) {
      for (unsigned form = 0; form < 4; ++form) {
        Step step = programs.instantiate(control);
        step.lanes = getEnabledLanes(masks / 16, masks % 16);
        step.old = form % 2;
        step.zeroFill = masked && form / 2;
        if (!isInSlice())
          continue;
        ASSERT_TRUE(takesAtMost(getResultOf(step, waveSize, FillKind::Zero), 1))
            << step.str();
      }
    }
  }
}

TEST_P(MovePlanTest, WhatAnyTwoUnmaskedInstructionsGiveTakesTwo) {
  // Of the quad permutations, reads and broadcasts, every eleventh.
  auto chosen = llvm::make_filter_range(controls, [](const Control &control) {
    return standsAlone(control) &&
           (control.instruction->numCodes < 32 || control.code % 11 == 0);
  });
  for (const Control &first : chosen) {
    for (const Control &second : chosen) {
      Step steps[] = {programs.instantiate(first),
                      programs.instantiate(second)};
      steps[1].source = kFirstResult;
      if (!isInSlice())
        continue;
      ASSERT_TRUE(
          takesAtMost(getResultOf(steps, waveSize, FillKind::Varying), 2))
          << first.str() << ", then " << second.str();
    }
  }
}

TEST_P(MovePlanTest, WhatTwoMaskedInstructionsGiveTakesTwo) {
  for (unsigned round = 0; round < 5000; ++round) {
    MoveRequest request = programs.drawPair();
    programs.punchHoles(request, round % 3 * 30);
    if (!isInSlice())
      continue;
    ASSERT_TRUE(takesAtMost(request, 2)) << "round " << round;
  }
}

TEST_P(MovePlanTest, AnyOtherTableTakesOneGather) {
  bool reachesAll = waveSize == 32 || target.has(Feature::DsBpermuteWave64);
  for (unsigned round = 0; round < 200; ++round) {
    MoveRequest request = programs.drawAnyTable();
    std::shared_ptr<const MovePlan> plan = planMove(target, request);
    ASSERT_TRUE(realises(*plan, request));
    EXPECT_EQ(plan->bridgesHalves, !reachesAll);
    EXPECT_LE(llvm::count_if(plan->steps,
                             [](const Step &step) {
                               return step.control &&
                                      step.control->instruction->cost.roundTrip;
                             }),
              reachesAll ? 1 : 2);
  }
}

TEST_P(MovePlanTest, ReplayRefusesAWrongPlan) {
  MoveRequest request = {LaneMap::getXor(waveSize, 1), {waveSize, 1}};
  MovePlan plan = *planMove(target, request);
  ASSERT_TRUE(realises(plan, request));
  plan.steps.front().control = Catalog::get(target).find(Opcode::Dpp, 0x140);
  EXPECT_FALSE(realises(plan, request));
  plan.steps.front().sources = plan.steps.front().control->sources;
  EXPECT_FALSE(realises(plan, request));
}

TEST_P(MovePlanTest, ThreadsGetTheSamePlans) {
  auto describeAll = [&] {
    RandomPrograms own(target, 2);
    std::string text;
    for (unsigned round = 0; round < 300; ++round) {
      std::shared_ptr<const MovePlan> plan = planMove(target, own.drawPair());
      for (const Step &step : plan->steps)
        text += step.str();
    }
    return text;
  };
  std::vector<std::string> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (std::string &result : results)
    threads.emplace_back([&] { result = describeAll(); });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(results, std::vector(4, describeAll()));
}

INSTANTIATE_TEST_SUITE_P(
    Amd, MovePlanTest,
    testing::Values(std::pair("gfx908", 64), std::pair("gfx942", 64),
                    std::pair("gfx950", 64), std::pair("gfx1030", 64),
                    std::pair("gfx1100", 32), std::pair("gfx1100", 64),
                    std::pair("gfx1201", 64), std::pair("gfx1250", 32)),
    [](const auto &info) {
      return info.param.first + ("_" + std::to_string(info.param.second));
    });

TEST(LaneFormulaTest, ArithmeticBeatsPackedConstants) {
  auto getCost = [](auto entry) {
    LaneMap table = LaneMap::generate(64, entry);
    LaneFormula formula = LaneFormula::synthesize(table, 6);
    for (unsigned lane = 0; lane < 64; ++lane)
      EXPECT_EQ(int(formula.evaluate(lane) % 64), table[lane]);
    return formula.getCost();
  };
  // Reading the lane id counts as one.
  EXPECT_EQ(getCost([](unsigned lane) { return lane ^ 37; }), 2);
  EXPECT_EQ(getCost([](unsigned lane) { return (lane + 5) % 64; }), 2);
  EXPECT_LE(getCost([](unsigned lane) { return (lane * 7 + 3) % 64; }), 3);
  EXPECT_LE(getCost([](unsigned lane) { return lane / 8 + lane % 8 * 8; }), 6);
  EXPECT_LE(getCost([](unsigned lane) { return lane * lane * lane / 5 % 64; }),
            11);
}
} // namespace

//===- RelayoutPlanTest.cpp - Relayouts of every shape --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/RelayoutPlan.h"

#include "gtest/gtest.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
TEST(RelayoutPlanTest, EveryShapeReplays) {
  for (const char *chip : {"sm90", "gfx950", "gfx1100"}) {
    Target target = llvm::cantFail(Target::parse(chip));
    for (unsigned size = 1; size <= target.getWaveSize(); size *= 2)
      for (unsigned slots = 1; slots <= 66; ++slots)
        for (unsigned form = 0; form < 4; ++form) {
          auto request = RelayoutRequest::get({size, 1}, slots,
                                              form % 2 ? 16U : 32U, form >= 2);
          ASSERT_TRUE(realises(*planRelayout(target, request), request,
                               target.getWaveSize()))
              << chip << ": " << size << " x " << slots;
        }
  }
}

TEST(RelayoutPlanTest, ReplayRefusesTheOtherDirection) {
  Target target = llvm::cantFail(Target::parse("sm90"));
  EXPECT_FALSE(
      realises(*planRelayout(target, RelayoutRequest::get({8, 1}, 4, 32, true)),
               RelayoutRequest::get({8, 1}, 4, 32, false), 32));
}
} // namespace

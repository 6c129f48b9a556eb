//===- ConversionPlanTest.cpp - Changes of layout, replayed ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/ConversionPlan.h"

#include "Plan/MatrixPlan.h"
#include "llvm/ADT/STLExtras.h"
#include "gtest/gtest.h"

#include <random>

using namespace mlir::lane;
using namespace mlir::lane::plan;
using llvm::seq;
using Means = ConversionPlan::Means;

/// The place of the element in each lane of each register.
using Registers = std::vector<std::vector<Place>>;

static Registers fill(const TileLayout &layout, unsigned subgroup,
                      unsigned waveSize) {
  Registers registers(layout.getNumRegisters());
  for (auto [id, lanes] : llvm::enumerate(registers))
    for (unsigned lane : seq(waveSize))
      lanes.push_back(layout.locate(Source::Subgroup, subgroup) +
                      layout.locate(Source::Lane, lane) +
                      layout.locate(Source::Register, id));
  return registers;
}

/// Runs a step forward, as RelayoutPlan.h describes it.
static void runStep(const RelayoutStep &step, Registers &slots) {
  const Registers old = slots;
  for (unsigned lane : seq(old.front().size())) {
    for (auto [number, slot] : llvm::enumerate(step.slots)) {
      switch (step.kind) {
      case RelayoutStep::Kind::Reorder:
        if (contains(step.lanes, lane))
          slots[number][lane] = old[slot][lane];
        break;
      case RelayoutStep::Kind::Move:
        slots[slot][lane] = old[slot][step.map[lane]];
        break;
      case RelayoutStep::Kind::Exchange:
        if (lane & step.bit)
          std::swap(slots[slot][lane],
                    slots[step.partners[number]][lane ^ step.bit]);
        break;
      case RelayoutStep::Kind::Transpose:
        FAIL() << "movmatrix splits the words that a conversion moves";
      }
    }
  }
}

static Registers runMoves(const ConversionPlan &plan, const Registers &given,
                          size_t size) {
  Registers result(size, std::vector<Place>(given.front().size(), {~0U, ~0U}));
  for (unsigned part : seq(plan.run)) {
    for (const ConversionPlan::Gather &gather : plan.gathers)
      for (unsigned lane : seq(gather.map.size()))
        if (gather.map[lane] != kFill)
          result[gather.target + part][lane] =
              given[gather.source + part][gather.map[lane]];
    for (const ConversionPlan::Batch &batch : plan.batches) {
      Registers slots;
      for (unsigned source : batch.sources)
        slots.push_back(given[source + part]);
      for (const RelayoutStep &step : plan.steps)
        runStep(step, slots);
      for (auto [target, slot] : llvm::zip_equal(batch.targets, slots))
        result[target + part] = slot;
    }
  }
  return result;
}

static Target parse(llvm::StringRef chip) {
  return llvm::cantFail(Target::parse(chip));
}

/// Plans a conversion, and checks that it leaves each element where `to` has
/// it.
static ConversionPlan convert(llvm::StringRef chip, const TileLayout &from,
                              const TileLayout &to, unsigned bits = 32) {
  SCOPED_TRACE(chip.str() + ": " + from.str() + " to " + to.str());
  Target target = parse(chip);
  ConversionPlan plan = planConversion(target, from, to, bits);
  if (plan.means == Means::Memory)
    return plan;
  for (unsigned subgroup : seq(std::max(from.count(Source::Subgroup),
                                        to.count(Source::Subgroup)))) {
    Registers given = fill(from, subgroup, target.getWaveSize()),
              wanted = fill(to, subgroup, target.getWaveSize());
    if (plan.means == Means::Nothing) {
      EXPECT_TRUE(given == wanted);
    } else if (plan.means == Means::Renaming) {
      EXPECT_TRUE(std::is_permutation(given.begin(), given.end(),
                                      wanted.begin(), wanted.end()));
    } else {
      EXPECT_TRUE(runMoves(plan, given, wanted.size()) == wanted);
      EXPECT_LT(plan.cost, plan.memoryCost);
      EXPECT_LE(plan.run * bits, 32U);
    }
  }
  return plan;
}

static TileLayout getResult(llvm::StringRef chip, Engine engine, Place shape,
                            bool keepsRows = true) {
  return planResult(engine, parse(chip).getWaveSize(), 4, shape, keepsRows)
      .value_or(TileLayout());
}

/// The conversion of one product's result into operand A of the next.
static Means chain(llvm::StringRef chip, Engine engine, Element element,
                   unsigned columns) {
  Target target = parse(chip);
  TileLayout result = getResult(chip, engine, {64, columns});
  return convert(chip, result,
                 planOperand(*findInstruction(target, engine, element),
                             target.getWaveSize(), result, 0, columns,
                             /*followsResult=*/true, getBytes(element)),
                 8 * getBytes(element))
      .means;
}

/// Deals the bits of a lane's number, and some registers, out to both
/// dimensions.
static TileLayout drawLayout(std::mt19937 &random, unsigned waveSize,
                             Place shape, unsigned run) {
  std::vector<Digit> digits;
  for (unsigned bit = 1; bit < waveSize; bit *= 2)
    digits.push_back({Source::Lane, 2, bit});
  digits.insert(digits.end(), 2, {Source::Register, 2, 0});
  std::shuffle(digits.begin(), digits.end(), random);
  TileLayout layout;
  layout.repeat(1, run);
  // Now and then a bit is left out, so that lanes hold copies.
  for (Digit digit : llvm::drop_begin(digits, random() % 4 == 0)) {
    unsigned dim = shape[0] / layout.getSize(0) % 2;
    if (digit.source == Source::Register)
      layout.repeat(dim, 2);
    else
      layout.append(dim, digit);
  }
  return layout.repeat(1, shape[1] / layout.getSize(1))
      .append(0, {Source::Subgroup, 3, 1});
}

namespace {
TEST(ConversionPlanTest, AResultOfHalvesFeedsTheNextProductAsItIs) {
  for (unsigned columns : {64, 96}) {
    EXPECT_EQ(chain("sm80", Engine::MmaSync, Element::F16, columns),
              Means::Nothing);
    EXPECT_EQ(chain("sm90", Engine::Wgmma, Element::BF16, columns),
              Means::Nothing);
    EXPECT_EQ(chain("gfx942", Engine::Mfma, Element::F16, columns),
              Means::Nothing);
    EXPECT_EQ(chain("gfx1250", Engine::Wmma, Element::F16, columns),
              Means::Nothing);
  }
}

TEST(ConversionPlanTest, AResultOfBytesMovesWithinQuads) {
  EXPECT_EQ(chain("sm80", Engine::MmaSync, Element::I8, 64), Means::Moves);
  EXPECT_EQ(chain("sm90", Engine::Wgmma, Element::E4M3, 96), Means::Moves);
}

TEST(ConversionPlanTest, AnotherOrderOfRegistersIsARenaming) {
  TileLayout lanes = TileLayout().append(0, {Source::Lane, 32, 1});
  EXPECT_EQ(convert("sm90", TileLayout(lanes).repeat(0, 3).repeat(1, 5),
                    TileLayout(lanes).repeat(1, 5).repeat(0, 3))
                .means,
            Means::Renaming);
}

TEST(ConversionPlanTest, LanesThatHoldCopiesGather) {
  TileLayout whole = TileLayout().repeat(1, 2).append(1, {Source::Lane, 4, 1}),
             spread = TileLayout().append(1, {Source::Lane, 8, 1});
  ConversionPlan plan = convert("gfx942", spread, whole);
  EXPECT_EQ(plan.means, Means::Moves);
  EXPECT_EQ(plan.gathers.size(), 2U);
  EXPECT_EQ(convert("gfx942", whole, spread).means, Means::Moves);
}

TEST(ConversionPlanTest, OtherSubgroupsAreReachedThroughMemory) {
  TileLayout rows = getResult("sm80", Engine::MmaSync, {64, 64}),
             squares = getResult("sm80", Engine::MmaSync, {64, 64},
                                 /*keepsRows=*/false);
  EXPECT_EQ(convert("sm80", rows, squares).means, Means::Memory);
  EXPECT_EQ(convert("sm80", rows, rows.transpose()).means, Means::Memory);
}

TEST(ConversionPlanTest, MemoryServesWhereMovesCostMore) {
  TileLayout rows = TileLayout().append(0, {Source::Lane, 32, 1}).repeat(1, 96),
             columns = TileLayout()
                           .repeat(1, 3)
                           .append(1, {Source::Lane, 32, 1})
                           .repeat(0, 32);
  EXPECT_EQ(convert("sm90", rows, columns).means, Means::Memory);
}

TEST(ConversionPlanTest, RandomLayoutsReplay) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  unsigned traded = 0, gathered = 0;
  for (const char *chip : {"sm90", "gfx950", "gfx1100"}) {
    unsigned waveSize = parse(chip).getWaveSize();
    for (unsigned trial : seq(60)) {
      unsigned run = 1 << trial % 3;
      Place shape = {8, waveSize / 2 * run * (trial % 2 ? 3 : 1)};
      TileLayout from = drawLayout(random, waveSize, shape, run),
                 to = drawLayout(random, waveSize, shape, run);
      ConversionPlan plan = convert(chip, from, to, 32 >> trial / 3 % 3);
      traded += !plan.batches.empty();
      gathered += !plan.gathers.empty();
    }
  }
  EXPECT_GE(traded, 30U);
  EXPECT_GE(gathered, 5U);
}
} // namespace

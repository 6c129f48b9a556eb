//===- TileLayoutTest.cpp - Layouts in registers and in memory ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/MatrixPlan.h"
#include "Plan/Packing.h"
#include "Plan/Panels.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "gtest/gtest.h"

#include <random>
#include <set>

using namespace mlir::lane::plan;
using llvm::seq;

/// Calls `check` on the results of each engine, in shapes even and odd.
static void forEachResult(llvm::function_ref<void(const TileLayout &)> check) {
  const std::pair<Engine, unsigned> engines[] = {
      {Engine::Tcgen05, 32}, {Engine::Wgmma, 32}, {Engine::MmaSync, 32},
      {Engine::Mfma, 64},    {Engine::Wmma, 32},  {Engine::Plain, 64}};
  for (auto [engine, waveSize] : engines)
    for (Place shape : {Place{128, 16}, Place{128, 80}, Place{192, 96}})
      for (unsigned subgroups : {4, 12}) {
        std::optional<TileLayout> layout =
            planResult(engine, waveSize, subgroups, shape, subgroups == 12);
        if (!layout) {
          // Four subgroups of tcgen05 hold 128 rows.
          EXPECT_TRUE(engine == Engine::Tcgen05 && shape[0] == 192);
          continue;
        }
        SCOPED_TRACE(layout->str());
        EXPECT_EQ(layout->getShape(), shape);
        EXPECT_EQ(layout->count(Source::Lane), waveSize);
        EXPECT_LE(layout->count(Source::Subgroup), subgroups);
        check(*layout);
      }
}

namespace {
TEST(TileLayoutTest, TheExampleOfTheHeader) {
  TileLayout layout;
  layout.append(0, {Source::Lane, 2, 2})
      .append(0, {Source::Register, 2, 2})
      .append(1, {Source::Register, 2, 1})
      .append(1, {Source::Lane, 2, 1});
  EXPECT_EQ(layout.str(),
            "[lane(2, 2), register(2, 2)] x [register(2, 1), lane(2, 1)]");
  // Each entry is 10 * lane + register.
  const unsigned table[4][4] = {
      {0, 1, 10, 11}, {20, 21, 30, 31}, {2, 3, 12, 13}, {22, 23, 32, 33}};
  for (unsigned row : seq(4))
    for (unsigned column : seq(4))
      EXPECT_EQ(10 * layout.find(Source::Lane, {row, column}) +
                    layout.find(Source::Register, {row, column}),
                table[row][column]);
  EXPECT_EQ(layout.getRun(0), 1U);
  EXPECT_EQ(layout.getRun(1), 2U);
}

TEST(TileLayoutTest, EqualLayoutsHaveEqualDigits) {
  EXPECT_EQ(TileLayout().repeat(1, 2).repeat(0, 1).repeat(1, 5),
            TileLayout().repeat(1, 10));
  EXPECT_NE(TileLayout().repeat(1, 2).repeat(0, 2),
            TileLayout().repeat(0, 2).repeat(1, 2));
}

TEST(TileLayoutTest, AResultHoldsEachElementOnce) {
  forEachResult([](const TileLayout &layout) {
    Place shape = layout.getShape();
    EXPECT_EQ(layout.count(Source::Subgroup) * layout.count(Source::Lane) *
                  layout.getNumRegisters(),
              shape[0] * shape[1]);
    for (unsigned row : seq(shape[0]))
      for (unsigned column : seq(shape[1])) {
        Place place = {row, column}, sum = {0, 0};
        for (Source source : {Source::Register, Source::Lane, Source::Subgroup})
          sum = sum + layout.locate(source, layout.find(source, place));
        ASSERT_EQ(sum, place);
      }
  });
}

TEST(TileLayoutTest, AReductionLeavesEachThreadItsOwnLines) {
  forEachResult([](const TileLayout &layout) {
    for (unsigned kept : {0, 1}) {
      TileLayout reduced = layout.drop(1 - kept);
      EXPECT_EQ(reduced.getSize(kept), layout.getSize(kept));
      EXPECT_EQ(reduced.getSize(1 - kept), 1U);
      for (Source source : {Source::Lane, Source::Subgroup})
        for (unsigned id : seq(layout.count(source)))
          EXPECT_EQ(reduced.locate(source, id),
                    along(kept, layout.locate(source, id)[kept]));
      std::set<unsigned> lines;
      for (unsigned id : seq(layout.getNumRegisters()))
        lines.insert(layout.locate(Source::Register, id)[kept]);
      EXPECT_EQ(reduced.getNumRegisters(), lines.size());
      EXPECT_TRUE(llvm::equal(layout.getRegisterSteps(kept), lines));
    }
  });
}

/// Each element has bytes of its own, and a chunk stays in one piece.
void checkPlaces(const Panels &tile) {
  SCOPED_TRACE(tile.layout.str());
  std::vector<bool> isTaken(tile.getBytes());
  for (unsigned line : seq(tile.lines))
    for (unsigned inner : seq(tile.length)) {
      Place place = tile.getPlace(line, inner);
      unsigned offset = tile.getOffsetBytes(place);
      ASSERT_LT(offset, isTaken.size());
      ASSERT_FALSE(isTaken[offset]);
      isTaken[offset] = true;
      ASSERT_EQ(offset % kChunkBytes, inner * tile.elementBytes % kChunkBytes);
      ASSERT_EQ((offset ^ tile.getLinearBytes(place)) & ~tile.getFlippedBits(),
                0U);
    }
}

TEST(PanelsTest, NoElementsOverlap) {
  for (Place shape : {Place{16, 16}, Place{64, 80}, Place{96, 128}})
    for (unsigned innerDim : {0, 1}) {
      for (unsigned bytes : {1, 2, 4}) {
        for (unsigned width : {16, 32, 64, 128})
          checkPlaces(Panels::getSwizzled(shape, innerDim, bytes, width));
        checkPlaces(Panels::getPadded(shape, innerDim, bytes, 16, 16));
      }
      for (unsigned gap : {4, 8})
        checkPlaces(Panels::getForTransposingRead(shape, innerDim, gap));
    }
}

TEST(PanelsTest, APanelDividesItsLine) {
  Panels tile = Panels::getSwizzled({64, 96}, 1, 2);
  EXPECT_EQ(tile.getNumPanels(), 3U);
  EXPECT_EQ(tile.getWidthBytes(), 64U);
  EXPECT_EQ(tile.getBytes(), 64U * 96 * 2);
}

TEST(PanelsTest, EightLinesOfASwizzleMeetInNoBank) {
  for (unsigned length : {16, 32, 64, 80, 96, 256}) {
    Panels tile = Panels::getSwizzled({16, length}, 1, 2);
    for (unsigned first : {0, 8})
      for (unsigned column = 0; column < length; column += 8) {
        std::set<unsigned> banks;
        for (unsigned line : seq(first, first + 8))
          banks.insert(tile.getOffsetBytes({line, column}) % 128);
        EXPECT_EQ(banks.size(), 8U) << tile.layout.str();
      }
  }
}

TEST(PanelsTest, ATransposingReadMeetsInNoBank) {
  for (unsigned length : {16, 32, 64, 80, 96, 256})
    for (unsigned gap : {4, 8}) {
      Panels tile = Panels::getForTransposingRead({32, length}, 1, gap);
      for (unsigned column = 0; column < length; column += 16) {
        std::set<unsigned> banks;
        for (unsigned line : seq(8))
          banks.insert(
              tile.getOffsetBytes({line % 4 + line / 4 * gap, column}) % 256);
        EXPECT_EQ(banks.size(), 8U) << tile.layout.str();
      }
    }
}

TEST(PackingTest, MemoryIsReused) {
  Buffer buffers[] = {
      {100, 16}, {64, 128, 0, 1}, {32, 16, 1, 2}, {80, 16, 2, 3}};
  EXPECT_EQ(pack(buffers), 224U);
  EXPECT_EQ(buffers[3].offset, 112U);
}

TEST(PackingTest, LiveBuffersNeverOverlap) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  auto below = [&](unsigned bound) -> unsigned { return random() % bound; };
  for (unsigned trial : seq(500)) {
    Buffer buffers[8];
    for (Buffer &buffer : buffers) {
      unsigned first = below(6);
      buffer = {1 + below(300), 4U << below(7), first, first + below(3)};
    }
    unsigned total = pack(buffers);
    for (const Buffer &one : buffers) {
      ASSERT_EQ(one.offset % one.alignment, 0U);
      ASSERT_LE(one.offset + one.size, total);
      for (const Buffer &other : buffers)
        ASSERT_TRUE(&one == &other || one.last < other.first ||
                    other.last < one.first ||
                    one.offset + one.size <= other.offset ||
                    other.offset + other.size <= one.offset)
            << trial;
    }
  }
}
} // namespace

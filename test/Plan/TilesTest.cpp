//===- TilesTest.cpp - Tile layouts, against the vendors' tools -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The tables are not part of the repository. LANEWISE_TABLES names their
// folder.
//
//===----------------------------------------------------------------------===//

#include "Plan/MatrixPlan.h"
#include "Plan/Panels.h"
#include "Simulator/Instructions/Fragments.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "gtest/gtest.h"

#include <map>

using namespace mlir::lane;
using namespace mlir::lane::plan;

using Row = llvm::StringMap<uint64_t>;

/// Calls `check` on each row; it says whether the row was one that Lanewise can
/// produce. That must be so for `expected` of them.
static void forEachRow(const std::string &name, unsigned expected,
                       llvm::function_ref<bool(Row &)> check) {
  auto file = llvm::MemoryBuffer::getFile(
      llvm::sys::Process::GetEnv("LANEWISE_TABLES").value_or(".") +
      "/oracles/" + name);
  if (!file)
    GTEST_SKIP() << "there is no " << name << "; set LANEWISE_TABLES";
  llvm::line_iterator line(**file);
  auto columns = llvm::to_vector(llvm::split(*line, '\t'));
  unsigned checked = 0;
  while (!(++line).is_at_end()) {
    SCOPED_TRACE(line->str());
    Row row;
    for (llvm::StringRef text : llvm::split(*line, '\t'))
      ASSERT_TRUE(llvm::to_integer(text, row[columns[row.size()]]));
    checked += check(row);
  }
  EXPECT_EQ(checked, expected);
}

static Panels getTile(Row &row) {
  return Panels::getSwizzled(
      {unsigned(row["tile_mn"]), unsigned(row["tile_k"])},
      /*innerDim=*/!row["mn_major"], row["elem_bits"] / 8,
      std::max<unsigned>(kChunkBytes, row["swizzle_bytes"]));
}

static Place getPlace(Row &row, const char *first, const char *second) {
  return {unsigned(row[first]), unsigned(row[second])};
}

/// The other rows are for tf32's wider chunks, and for another order of atoms.
static bool usesPanels(Row &row) {
  return row["chunk_bytes"] == kChunkBytes && row["order"] == 0;
}

TEST(Tiles, Swizzles) {
  forEachRow("swizzle_offsets.tsv", 1280, [](Row &row) {
    if (!usesPanels(row))
      return false;
    EXPECT_EQ(getTile(row).getOffsetBytes(getPlace(row, "mn", "k")),
              row["byte_offset"]);
    return true;
  });
}

static bool checkMatrixDescriptor(Row &row) {
  if (!usesPanels(row))
    return false;
  // The table has zero for a leading offset that has nothing to step over.
  uint64_t unused = row["lbo"] == 0 ? 0x3FFF << 16 : 0;
  Panels tile = getTile(row);
  EXPECT_EQ(
      encodeMatrixDescriptor(tile, !row["mn_major"],
                             tile.getLinearBytes(getPlace(row, "mn0", "k0")),
                             row["arch"] == 100) &
          ~unused,
      row["desc"]);
  return true;
}

TEST(Tiles, WgmmaDescriptors) {
  forEachRow("sm90_smem_desc.tsv", 222, checkMatrixDescriptor);
}

TEST(Tiles, Tcgen05Descriptors) {
  forEachRow("sm100_smem_desc.tsv", 238, checkMatrixDescriptor);
}

TEST(Tiles, Tcgen05InstructionDescriptors) {
  Target target = llvm::cantFail(Target::parse("sm100"));
  const std::map<uint64_t, Element> elements = {{0, Element::F16},
                                                {1, Element::BF16},
                                                {3, Element::E4M3},
                                                {4, Element::E5M2},
                                                {5, Element::I8}};
  forEachRow("sm100_instr_desc.tsv", 64, [&](Row &row) {
    auto element = elements.find(row["a_type"]);
    // Both operands have one type, and sums have 32 bits.
    if (element == elements.end() || row["b_type"] != row["a_type"] ||
        row["d_type"] == 0)
      return false;
    EXPECT_EQ(encodeInstructionDescriptor(
                  *findInstruction(target, Engine::Tcgen05, element->second),
                  row["m"], row["n"], {!row["a_mn_major"], !row["b_mn_major"]}),
              row["idesc"]);
    return true;
  });
}

// The simulator and the planner share no code, so each is held to the tables.
TEST(Tiles, NvidiaFragments) {
  const MatrixInstruction &mma =
      *findInstruction("mma.sync.m16n8k16", Element::F16);
  forEachRow("nvidia_fragments.tsv", 1536, [&](Row &row) {
    unsigned lane = row["thread"] % 32, value = row["value"];
    sim::Position found =
        row["operand"] == 0   ? sim::locateMmaSyncA(lane, value, 2)
        : row["operand"] == 1 ? sim::locateMmaSyncB(lane, value, 2)
                              : sim::locateNvidiaSum(lane, value);
    EXPECT_EQ(found.row + row["thread"] / 32 * 16, row["i0"]);
    EXPECT_EQ(found.column, row["i1"]);

    TileLayout layout = row["arch"] == 80 ? mma.getFragment(row["operand"], 32)
                                          : *planResult(Engine::Wgmma, 32, 4,
                                                        getPlace(row, "m", "n"),
                                                        /*keepsRows=*/false);
    EXPECT_EQ(layout.locate(Source::Subgroup, row["thread"] / 32) +
                  layout.locate(Source::Lane, lane) +
                  layout.locate(Source::Register, value),
              getPlace(row, "i0", "i1"));
    return true;
  });
}

TEST(Tiles, MfmaFragments) {
  const MatrixInstruction &usual =
      *findInstruction("mfma.f32.16x16x16f16", Element::F16);
  forEachRow("mfma_layout.tsv", 2304, [&](Row &row) {
    bool isSum = row["operand"] == 2, isTall = row["m"] == 32;
    const MatrixInstruction &mfma = isTall ? *findTaller(usual) : usual;
    unsigned lane = row["lane"],
             value = isSum ? row["reg"] : row["reg"] * 2 + row["bit"] / 16;
    sim::Position found = isSum ? sim::locateAmdSum(lane, value, 64)
                                : sim::locateAmdOperand(lane, value, 4, 64);
    if (isTall)
      found = isSum ? sim::locateWideMfmaSum(lane, value)
                    : sim::locateWideMfmaOperand(lane, value, 4);
    EXPECT_EQ(found.row, row["i0"]);
    EXPECT_EQ(found.column, row["i1"]);

    // The planner swaps the operands, so its sum is the instruction's,
    // transposed.
    TileLayout layout = mfma.getFragment(row["operand"], 64);
    if (isSum)
      layout = layout.transpose();
    EXPECT_EQ(layout.locate(Source::Lane, lane) +
                  layout.locate(Source::Register, value),
              getPlace(row, "i0", "i1"));
    return true;
  });
}

//===- LaunchTest.cpp - Overlaps, and versions of signatures --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/View.h"

#include <gtest/gtest.h>
#include <random>
#include <set>
#include <utility>

using namespace mlir::lane::launch;

static std::set<int64_t> listBytes(const View &view, int64_t bytes) {
  std::set<int64_t> all;
  for (int64_t byte = 0; byte < bytes; ++byte)
    all.insert(int64_t(view.address) + byte);
  for (size_t dimension = 0; dimension < view.sizes.size(); ++dimension)
    for (int64_t address : std::exchange(all, {}))
      for (int64_t index = 0; index < view.sizes[dimension]; ++index)
        all.insert(address + index * view.strides[dimension] * bytes);
  return all;
}

TEST(Overlap, AgreesWithListingEachByte) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution<int64_t>(least, most)(random);
  };
  auto drawView = [&] {
    View view = {uint64_t(draw(4000, 4060))};
    for (int64_t rank = draw(0, 3); rank > 0; --rank) {
      view.sizes.push_back(draw(0, 5));
      view.strides.push_back(draw(-12, 12));
    }
    return view;
  };
  int overlaps = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    View first = drawView(), second = drawView();
    int64_t firstBytes = 1 << draw(0, 2), secondBytes = 1 << draw(0, 2);
    std::set<int64_t> both = listBytes(first, firstBytes),
                      common = listBytes(second, secondBytes);
    int64_t bytes = firstBytes;
    for (int64_t size : first.sizes)
      bytes *= size;
    ASSERT_EQ(first.overlapsItself(), int64_t(both.size()) < bytes);
    both.merge(common);
    ASSERT_EQ(overlap(first, firstBytes, second, secondBytes), !common.empty())
        << "in trial " << trial;
    overlaps += !common.empty();
  }
  EXPECT_GT(overlaps, 1000);
}

TEST(Overlap, LargeViewsThatInterleave) {
  View keys = {1 << 20, {64, 1 << 16, 128}, {1 << 24, 256, 1}}, values = keys;
  values.address += 128 * 2;
  EXPECT_FALSE(overlap(keys, 2, values, 2));
  values.address -= 2;
  EXPECT_TRUE(overlap(keys, 2, values, 2));
  EXPECT_FALSE(overlap({64, {1 << 30}, {2}}, 4, {68, {1 << 28}, {6}}, 4));
}

/// The two parts of a text of version 1, as a released library holds it.
constexpr const char *kTypes =
    R"(1 "copy" "copy" 0 0 2 "memref<?x?xf32>" "f32" 32 1 )"
    R"(2 -9223372036854775808 -9223372036854775808 2 -9223372036854775808 1 0 )"
    R"("memref<?x?xf32, strided<[?, 1], offset: ?>>" "f32" 32 1 )"
    R"(2 -9223372036854775808 -9223372036854775808 2 -9223372036854775808 1 )"
    R"(-9223372036854775808 )";
constexpr const char *kUses =
    R"(0 "" 0 1 "i32" "i32" 32 0 0 0 0 "copy_values" "v" 0 0 0 0 0 0 0 0 )";

TEST(Signatures, VersionOneIsRead) {
  std::vector<Signature> old = readSignatures(std::string(kTypes) + kUses);
  for (const auto &signatures : {old, readSignatures(writeSignatures(old))}) {
    const Signature &copy = findEntry(signatures, "copy", "");
    EXPECT_EQ(copy.valuesSymbol, "copy_values");
    EXPECT_TRUE(copy.parameters[0].isDense);
    EXPECT_FALSE(copy.parameters[1].isDense);
    EXPECT_FALSE(copy.parameters[1].isDonated());
  }
}

static std::string getRefusal(const std::string &text) {
  try {
    readSignatures(text);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

TEST(Signatures, OthersAreRefused) {
  for (const char *end : {"", R"(0 "" )"})
    EXPECT_NE(getRefusal(std::string(kTypes) + end).find("compile it again"),
              std::string::npos);
  EXPECT_NE(getRefusal("v99 0 ").find("version 99"), std::string::npos);
}

//===- TargetTest.cpp - Names and features of chips -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Target/Target.h"

#include "gtest/gtest.h"

using namespace mlir::lane;

namespace {
Target get(const char *name, unsigned waveSize = 0) {
  return llvm::cantFail(Target::parse(name, waveSize));
}

std::string getError(const char *name, unsigned waveSize = 0) {
  return toString(Target::parse(name, waveSize).takeError());
}

TEST(TargetTest, SpellingsOfOneChip) {
  for (const char *name : {"sm90", "sm90a", "sm_90a", "SM90"})
    EXPECT_EQ(get(name).getLLVMProcessor(), "sm_90a");
  EXPECT_EQ(get("gfx942:sramecc+:xnack-").getLLVMFeatures(),
            "+wavefrontsize64,+sramecc,-xnack");
  EXPECT_TRUE(get("gfx9-4-generic").has(Feature::Mfma));
}

TEST(TargetTest, SuffixesAreKept) {
  for (const char *name : {"sm_90", "sm_100", "sm_100f", "sm_120a", "sm_130f"})
    EXPECT_EQ(get(name).getLLVMProcessor(), name);
  EXPECT_EQ(get("sm120").getSpelling(), "sm_120f");
  EXPECT_EQ(get("sm_100f").getLLVMFeatures(), "+ptx88");
  EXPECT_EQ(get("sm_90"), get("sm_90a"));

  auto raise = [](const char *name) {
    std::optional<Target> raised = get(name).withSuffix(Suffix::Family);
    return raised ? raised->getSpelling() : "";
  };
  EXPECT_EQ(raise("sm_100"), "sm_100f");
  EXPECT_EQ(raise("sm_90"), "sm_90a");
  EXPECT_EQ(raise("sm80") + raise("gfx942"), "");
}

TEST(TargetTest, FeaturesFollowTheSuffix) {
  for (const char *name : {"sm90", "sm_100f", "sm110", "sm_120a"})
    EXPECT_TRUE(get(name).has(Feature::SetMaxNReg)) << name;
  for (const char *name : {"sm89", "sm_90", "sm_100", "sm_120"})
    EXPECT_FALSE(get(name).has(Feature::SetMaxNReg)) << name;
  EXPECT_FALSE(get("sm_100").has(Feature::ReduxF32));
  EXPECT_TRUE(get("sm_90").has(Feature::Wgmma));
  EXPECT_TRUE(get("sm120").has(Feature::Tma));
  EXPECT_FALSE(get("sm_120").has(Feature::Tma));
}

TEST(TargetTest, TheTable) {
  struct Row {
    const char *name;
    Vendor vendor;
    Family family;
    unsigned waveSize;
    DescriptorKind descriptor;
  };
  for (Row row :
       {Row{"generic", Vendor::Generic, Family::Common, 32,
            DescriptorKind::None},
        {"sm80", Vendor::NVIDIA, Family::NVIDIA, 32, DescriptorKind::None},
        {"sm90", Vendor::NVIDIA, Family::Hopper, 32, DescriptorKind::TMA},
        {"sm107", Vendor::NVIDIA, Family::Blackwell, 32, DescriptorKind::TMA},
        {"gfx950", Vendor::AMD, Family::AMD, 64, DescriptorKind::None},
        {"gfx1250", Vendor::AMD, Family::AMD, 32, DescriptorKind::TDM}}) {
    Target target = get(row.name);
    EXPECT_EQ(std::tuple(target.getVendor(), target.getFamily(),
                         target.getWaveSize(), target.getDescriptorKind()),
              std::tuple(row.vendor, row.family, row.waveSize, row.descriptor))
        << row.name;
  }
}

TEST(TargetTest, FeaturesDoNotFollowVersionOrder) {
  EXPECT_TRUE(get("gfx90a").has(Feature::DppRowShare));
  EXPECT_FALSE(get("gfx90c").has(Feature::DppRowShare));
  EXPECT_TRUE(get("gfx950").has(Feature::Permlane16Swap));
  EXPECT_FALSE(get("gfx1200").has(Feature::Permlane16Swap));
  EXPECT_TRUE(get("sm100").has(Feature::ReduxF32));
  EXPECT_FALSE(get("sm120").has(Feature::ReduxF32));
}

TEST(TargetTest, UnknownChipsHaveWhatAllShare) {
  EXPECT_FALSE(get("gfx970").isKnown());
  EXPECT_EQ(get("gfx970").getWaveSize(), 64U);
  EXPECT_EQ(get("gfx1399").getWaveSize(), 32U);
  EXPECT_FALSE(get("gfx1399").has(Feature::Permlane16));
  for (Feature feature : getAllFeatures())
    EXPECT_EQ(get("sm130").has(feature), get("sm80").has(feature));
}

TEST(TargetTest, ErrorsSayWhatWouldWork) {
  EXPECT_EQ(getError("gfz942"),
            "unknown target 'gfz942'; did you mean 'gfx942'?");
  EXPECT_EQ(
      getError("sm_61"),
      "the chip 'sm_61' is too old; Lanewise compiles for sm70 and later");
  EXPECT_EQ(
      getError("gfx803"),
      "the chip 'gfx803' is too old; Lanewise compiles for gfx900 and later");
  EXPECT_EQ(
      getError("sm_90f"),
      "there is no target 'sm_90f', as sm90 has no such suffix; use 'sm90'");
  EXPECT_EQ(getError("gfx942", 32), "gfx942 has no wave size 32; it has 64");
}
} // namespace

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
  for (const char *name : {"sm90", "sm_90", "sm_90a", "SM90"})
    EXPECT_EQ(get(name).getLLVMProcessor(), "sm_90a");
  EXPECT_EQ(get("gfx942:sramecc+:xnack-").getLLVMFeatures(),
            "+wavefrontsize64,+sramecc,-xnack");
  EXPECT_TRUE(get("gfx9-4-generic").has(Feature::Mfma));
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
  EXPECT_EQ(getError("sm70"), "unknown target 'sm70'; did you mean 'sm80'?");
  EXPECT_EQ(getError("gfx942", 32), "gfx942 has no wave size 32; it has 64");
}
} // namespace

//===- EnumsTest.cpp - The enums against their upstream twins -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/UpstreamEnums.h"

#include "gtest/gtest.h"

using namespace mlir;

namespace {
/// Fails if either side gains, loses, renumbers or respells a case.
template <typename Attr, typename SpellUpstream, typename SpellOwn>
void checkTwins(SpellUpstream spellUpstream, SpellOwn spellOwn) {
  using Enum = decltype(std::declval<Attr>().getValue());
  MLIRContext context;
  context
      .loadDialect<lane::LaneDialect, gpu::GPUDialect, nvgpu::NVGPUDialect>();
  unsigned cases = 0;
  for (unsigned number = 0; number < 256; ++number) {
    auto own = llvm::bit_cast<Enum>(std::underlying_type_t<Enum>(number));
    ASSERT_EQ(spellOwn(own), spellUpstream(lane::toUpstream(own))) << number;
    if (spellOwn(own).empty())
      continue;
    ++cases;
    EXPECT_EQ(lane::fromUpstream(lane::toUpstream(own)), own);
    Attribute attr = Attr::get(&context, own), twin = lane::toUpstream(attr);
    if (auto integer = dyn_cast<IntegerAttr>(twin))
      EXPECT_EQ(integer.getInt(), number);
    else
      EXPECT_EQ(lane::fromUpstream(twin), attr);
  }
  EXPECT_GE(cases, 2U);
}

#define LANEWISE_UPSTREAM_ENUM(UPSTREAM, ENUM)                                 \
  TEST(EnumsTest, ENUM) {                                                      \
    checkTwins<lane::ENUM##Attr>(UPSTREAM::stringify##ENUM,                    \
                                 lane::stringify##ENUM);                       \
  }
#include "lanewise/Dialect/UpstreamEnums.def"
} // namespace

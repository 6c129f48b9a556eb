//===- SizesTest.cpp - Sizes as products of symbols -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Sizes.h"

#include "gtest/gtest.h"

using namespace mlir::lane::offload;

static Size symbol(unsigned number) {
  Size size;
  size.symbols = {number};
  return size;
}

TEST(Sizes, ProductsCompareWhateverTheirOrder) {
  EXPECT_EQ(symbol(0) * 6 * symbol(1), symbol(1) * 2 * symbol(0) * 3);
  EXPECT_NE(symbol(0) * symbol(0), symbol(0));
  EXPECT_EQ(symbol(0) * 0, Size(0));
  EXPECT_EQ(multiply({}), Size(1));
}

TEST(Sizes, AQuotientHoldsForAllValues) {
  Size size = symbol(0) * symbol(1) * 12;
  EXPECT_EQ(size.divide(symbol(1) * 4), symbol(0) * 3);
  EXPECT_FALSE(size.divide(8));
  EXPECT_FALSE(size.divide(symbol(0) * symbol(0)));
  EXPECT_FALSE(size.divide(0));
  EXPECT_TRUE(size.isMultipleOf(4));
  EXPECT_FALSE(size.getConstant());
}

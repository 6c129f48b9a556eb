//===- LayoutTest.cpp - The layout and major of memref types --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/Layout.h"

#include "mlir/AsmParser/AsmParser.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
class LayoutTest : public testing::Test {
protected:
  MemRefType parse(const std::string &text) {
    return cast<MemRefType>(parseType("memref<" + text + ">", &context));
  }
  MLIRContext context;
};

TEST_F(LayoutTest, TheLastTwoDimensionsDecide) {
  EXPECT_EQ(getLayout(parse("8x4xf16")), Layout::RowMajor);
  EXPECT_EQ(getLayout(parse("3x8x4xf16, strided<[32, 1, 8]>")),
            Layout::ColMajor);
  EXPECT_EQ(getLayout(parse("8x4xf16, strided<[?, ?]>")), std::nullopt);
}

TEST_F(LayoutTest, DimensionsOfSizeOne) {
  EXPECT_EQ(getLayout(parse("32x1xf16")), Layout::ColMajor);
  EXPECT_EQ(getLayout(parse("1x32xf16")), Layout::RowMajor);
  EXPECT_EQ(getLayout(parse("1x1xf16")), Layout::RowMajor);
  EXPECT_EQ(getLayout(parse("1x512x256xf16, strided<[131072, 256, 1]>")),
            Layout::RowMajor);
}

TEST_F(LayoutTest, TheSixOperandPredicates) {
  MemRefType rows = parse("8x4xf16"),
             columns = parse("8x4xf16, strided<[1, 8]>");
  EXPECT_EQ(getMajor(rows), Major::K);
  EXPECT_EQ(getMajor(columns), Major::MN);
  for (auto [operand, first, last] :
       {std::tuple(MatrixOperand::A, MatrixDim::M, MatrixDim::K),
        {MatrixOperand::B, MatrixDim::N, MatrixDim::K},
        {MatrixOperand::C, MatrixDim::M, MatrixDim::N}}) {
    EXPECT_EQ(isMajor(last, operand, rows), true);
    EXPECT_EQ(isMajor(first, operand, rows), false);
    EXPECT_EQ(isMajor(last, operand, columns), false);
    EXPECT_EQ(isMajor(first, operand, columns), true);
  }
}
} // namespace

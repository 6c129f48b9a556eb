//===- Layout.cpp - Layouts of memref types -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/Layout.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
/// The answers that a type leaves open.
struct Possible {
  bool rowMajor = false;
  bool colMajor = false;
  bool neither = false;
};
} // namespace

static Possible getPossibleLayouts(MemRefType type) {
  SmallVector<int64_t> allStrides;
  int64_t offset = 0;
  if (type.getRank() < 2 ||
      failed(type.getStridesAndOffset(allStrides, offset)))
    return {false, false, true};
  ArrayRef<int64_t> sizes = type.getShape().take_back(2);
  ArrayRef<int64_t> strides = ArrayRef(allStrides).take_back(2);
  auto is = [&](unsigned dim) { return strides[dim] == 1 && sizes[dim] != 1; };
  auto may = [&](unsigned dim) {
    return ShapedType::isDynamic(strides[dim]) && sizes[dim] != 1;
  };
  // A stride that the type spells out outranks one known only at run time.
  if (is(0) || is(1))
    return {!is(0), is(0), false};
  bool lastIsUnit = sizes[1] == 1, firstIsUnit = sizes[0] == 1;
  auto mayBeUnit = [&](unsigned dim) {
    return (may(0) || may(1)) && ShapedType::isDynamic(sizes[dim]);
  };
  return {may(1) || lastIsUnit || mayBeUnit(1),
          may(0) || (!lastIsUnit && (firstIsUnit || mayBeUnit(0))),
          !lastIsUnit && !firstIsUnit};
}

LogicalResult
mlir::lane::verifyHasLayout(function_ref<InFlightDiagnostic()> emitError,
                            MemRefType type) {
  if (type.getRank() < 2)
    return emitError() << "needs a memref of rank 2 or more, but " << type
                       << " has rank " << type.getRank();
  Possible possible = getPossibleLayouts(type);
  if (possible.rowMajor || possible.colMajor)
    return success();
  return emitError() << "found no contiguous dimension in " << type
                     << "; one of the last two needs stride 1, a dynamic "
                        "stride or size 1";
}

std::optional<bool> mlir::lane::hasLayout(MemRefType type, Layout layout) {
  Possible possible = getPossibleLayouts(type);
  bool row = layout == Layout::RowMajor;
  if (!(row ? possible.rowMajor : possible.colMajor))
    return false;
  if (possible.neither || (row ? possible.colMajor : possible.rowMajor))
    return std::nullopt;
  return true;
}

std::optional<Layout> mlir::lane::getLayout(MemRefType type) {
  for (Layout layout : {Layout::RowMajor, Layout::ColMajor})
    if (hasLayout(type, layout).value_or(false))
      return layout;
  return std::nullopt;
}

Major mlir::lane::getMajor(Layout layout) {
  return layout == Layout::RowMajor ? Major::K : Major::MN;
}

std::optional<Major> mlir::lane::getMajor(MemRefType type) {
  if (std::optional<Layout> layout = getLayout(type))
    return getMajor(*layout);
  return std::nullopt;
}

std::optional<Layout> mlir::lane::getLayoutWithMajor(MatrixDim dim,
                                                     MatrixOperand operand) {
  constexpr MatrixDim dims[][2] = {{MatrixDim::M, MatrixDim::K},
                                   {MatrixDim::N, MatrixDim::K},
                                   {MatrixDim::M, MatrixDim::N}};
  auto [first, last] = dims[unsigned(operand)];
  if (dim != first && dim != last)
    return std::nullopt;
  return dim == last ? Layout::RowMajor : Layout::ColMajor;
}

std::optional<bool> mlir::lane::isMajor(MatrixDim dim, MatrixOperand operand,
                                        MemRefType type) {
  std::optional<Layout> layout = getLayoutWithMajor(dim, operand);
  return layout ? hasLayout(type, *layout) : false;
}

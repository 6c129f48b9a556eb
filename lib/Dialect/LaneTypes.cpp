//===- LaneTypes.cpp - Types of the tile ops ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneDialect.h"

#include "Dialect/TileElements.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

constexpr int64_t kSmallestSize = 16, kLargestSize = 256;

static ParseResult parseMatrix(AsmParser &parser,
                               SmallVectorImpl<int64_t> &shape, Type &element) {
  return failure(parser.parseDimensionList(shape) || parser.parseType(element));
}

static void printMatrix(AsmPrinter &printer, ArrayRef<int64_t> shape,
                        Type element) {
  printer.printDimensionList(shape);
  printer << 'x' << element;
}

static ParseResult parseTiles(AsmParser &parser,
                              SmallVectorImpl<TileType> &tiles) {
  return parser.parseCommaSeparatedList(
      [&] { return parser.parseType(tiles.emplace_back()); });
}

static void printTiles(AsmPrinter &printer, ArrayRef<TileType> tiles) {
  llvm::interleaveComma(tiles, printer, [&](Type tile) { printer << tile; });
}

#define GET_TYPEDEF_CLASSES
#include "lanewise/Dialect/LaneTypes.cpp.inc"

void LaneDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "lanewise/Dialect/LaneTypes.cpp.inc"
      >();
}

static LogicalResult verifyMatrix(function_ref<InFlightDiagnostic()> emitError,
                                  ArrayRef<int64_t> shape, Type element,
                                  bool mayBeReduced = false) {
  if (shape.size() != 2)
    return emitError() << "a tile has two sizes, but this has " << shape.size();
  for (int64_t size : shape)
    if (ShapedType::isStatic(size) && !(mayBeReduced && size == 1) &&
        (size < kSmallestSize || size > kLargestSize ||
         size % kSmallestSize != 0))
      return emitError() << "a tile has the size " << size
                         << "; use a multiple of 16, from 16 to 256";
  if (!fitsAccumulator(element))
    return emitError() << "a tile has elements of " << element
                       << "; use floats or signless integers of 8, 16 or 32 "
                          "bits, or f64";
  return success();
}

/// A K of 128 needs only eight columns of metadata, or four rows of scales.
static LogicalResult verifyLines(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, Type element,
                                 std::optional<Layout> layout,
                                 bool mayBeReduced) {
  SmallVector<int64_t, 2> checked(shape);
  if (element.isInteger(16) && shape.size() == 2 && shape[1] == 8 &&
      layout != Layout::ColMajor)
    checked[1] = kSmallestSize;
  if (isa<Float8E8M0FNUType>(element) && shape.size() == 2 &&
      (shape[0] == 4 || shape[0] == 8)) {
    if (layout == Layout::ColMajor ||
        (ShapedType::isStatic(shape[1]) && !llvm::isPowerOf2_64(shape[1])))
      return emitError() << "a tile of scales must be row_major, with rows "
                            "whose length is a power of two";
    checked[0] = kSmallestSize;
  }
  return verifyMatrix(emitError, checked, element, mayBeReduced);
}

LogicalResult
DescriptorType::verify(function_ref<InFlightDiagnostic()> emitError,
                       ArrayRef<int64_t> shape, Type element,
                       std::optional<Layout> layout) {
  return verifyLines(emitError, shape, element, layout, /*mayBeReduced=*/true);
}

LogicalResult TileType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<int64_t> shape, Type element,
                               std::optional<Layout> layout) {
  if (!fitsRing(element) && !isa<Float8E8M0FNUType>(element))
    return emitError()
           << "cannot multiply tiles of " << element
           << "; use f64, f32, f16, bf16, i8, f8E4M3FN, f8E5M2 or an FNUZ "
              "form of those";
  if (shape.size() != 2 || shape[0] != 1)
    return verifyLines(emitError, shape, element, layout,
                       /*mayBeReduced=*/false);
  if (layout == Layout::ColMajor ||
      (ShapedType::isStatic(shape[1]) && !llvm::isPowerOf2_64(shape[1])))
    return emitError() << "a tile of one row must be row_major, with a length "
                          "that is a power of two";
  return verifyMatrix(emitError, {kSmallestSize, shape[1]}, element);
}

LogicalResult AccType::verify(function_ref<InFlightDiagnostic()> emitError,
                              ArrayRef<int64_t> shape, Type element) {
  return verifyMatrix(emitError, shape, element, /*mayBeReduced=*/true);
}

//===- MapCodes.h - The numbers in a tensor map's fields --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_MAPCODES_H
#define LANEWISE_LIB_TILES_MAPCODES_H

#include "Plan/Panels.h"
#include "mlir/IR/Types.h"

namespace mlir::lane {

/// Who makes a map. The two number bf16 differently.
enum class MapMaker : uint8_t { Driver, Kernel };

/// Unsigned integers serve for all types that are not filled with NaN. An
/// interleaved map counts whole slices, so any of them will do.
inline unsigned getMapElementCode(Type element, unsigned bytes,
                                  bool fillsWithNan, bool isInterleaved,
                                  MapMaker maker) {
  constexpr unsigned kU64 = 4, kF16 = 6, kBF16[] = {9, 10};
  if (fillsWithNan)
    return element.isF16() ? kF16 : kBF16[unsigned(maker)];
  if (isInterleaved)
    bytes = 2;
  return bytes == 8 ? kU64 : llvm::Log2_32(bytes);
}

/// For a box whose lines have `bytes`. Only a single line is wider than any
/// swizzle.
inline unsigned getMapSwizzleCode(unsigned bytes) {
  return bytes > 128 ? 0 : llvm::Log2_32(bytes / plan::kChunkBytes);
}

/// The first two sizes of a box. An interleaved map has no dimension within a
/// slice of channels, and a box of it takes one slice.
inline std::array<unsigned, 2> getMapBox(unsigned width, unsigned lines,
                                         bool isInterleaved) {
  return isInterleaved ? std::array{lines, 1U} : std::array{width, lines};
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_MAPCODES_H

//===- Multiplier.h - Multiplies tiles on one kind of engine ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_MULTIPLIER_H
#define LANEWISE_LIB_TILES_MULTIPLIER_H

#include "Tiles/TileKernel.h"

namespace mlir::lane {

/// Operand A or B.
struct Factor {
  /// The row and column in `layout` of a place.
  template <typename T>
  std::pair<T, T> locate(T mn, T k) const {
    return isKMajor ? std::pair(mn, k) : std::pair(k, mn);
  }
  unsigned getExtent() const { return isKMajor ? layout.outer : layout.inner; }
  unsigned getK() const { return isKMajor ? layout.inner : layout.outer; }

  const plan::SharedLayout &layout;
  Value start;
  bool isKMajor;
};

struct Product {
  MmaOp op;
  plan::Element element;
  /// Null for plain arithmetic.
  const plan::MatrixInstruction *instruction;
  std::array<Factor, 2> factors;
};

class Multiplier {
public:
  virtual ~Multiplier() = default;

  /// Each of these takes an accumulator, and gives one.
  virtual Value multiply(TileBuilder &b, const Product &product, Value acc) = 0;
  virtual Value wait(TileBuilder &, Value acc, unsigned /*pending*/) {
    return acc;
  }
};

std::unique_ptr<Multiplier> createPlainMultiplier();
/// For mma.sync, MFMA and WMMA, whose operands pass through registers.
std::unique_ptr<Multiplier> createFragmentMultiplier();
std::unique_ptr<Multiplier> createWgmmaMultiplier();
/// Null after an error.
std::unique_ptr<Multiplier> createTcgen05Multiplier(TileKernel &tiles);

/// The matrix descriptor of `factor` from the place (`first` + `mn`, `k`).
Value getMatrixDescriptor(TileBuilder &b, const Factor &factor, Value first,
                          unsigned mn, unsigned k);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_MULTIPLIER_H

//===- Matrix.h - The arithmetic of matrix instructions ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_MATRIX_H
#define LANEWISE_LIB_SIMULATOR_MATRIX_H

#include "Simulator/Decoder.h"
#include "Simulator/Fragments.h"

namespace mlir::lane::sim {

struct ElementFormat {
  /// By its name in PTX, or `e4m3fnuz` or `e5m2fnuz`. Null for any other.
  static const ElementFormat *find(llvm::StringRef name);

  float decode(const char *bits) const;

  unsigned bytes;
  bool isInteger;
  std::vector<float> values;
};

/// A[M,K] or B[N,K].
class Operand {
public:
  Operand(unsigned rows, unsigned depth)
      : depth(depth), values(size_t(rows) * depth) {}

  /// Takes the elements that the lanes hold in `cells` of `cellBytes` each.
  void
  gather(const Wave &wave, llvm::ArrayRef<Cell> cells, unsigned cellBytes,
         const ElementFormat &format,
         llvm::function_ref<Position(unsigned lane, unsigned value)> locate);
  float &at(unsigned row, unsigned k) {
    return values[size_t(row) * depth + k];
  }
  /// The bits of `sum`, an f32 or an i32, after element `at` of the product of
  /// this and `other` is added.
  Word addProduct(const Operand &other, Position at, Word sum,
                  bool isInteger) const;

private:
  unsigned depth;
  std::vector<float> values;
};

/// Each lane adds its share of the product to `in`, giving `out`.
void multiplyInRegisters(
    Wave &wave, const Operand &a, const Operand &b, bool isInteger,
    llvm::ArrayRef<Cell> in, llvm::ArrayRef<Cell> out,
    llvm::function_ref<Position(unsigned lane, unsigned value)> locate);

/// Faults unless the whole subgroup is here.
void requireAllLanes(const Wave &wave);
/// The value of `cell`, which all active lanes must share.
Word getUniform(const Wave &wave, Cell cell);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_MATRIX_H

//===- Convolution.h - A product through windows ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_CONVOLUTION_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_CONVOLUTION_H

#include "Offload/Analysis/Contraction.h"

namespace mlir::lane::offload {

/// A product, one of whose factors is read through windows. That factor is a
/// matrix of *places* by *channels* for each of its *taps*.
struct Convolution {
  /// Nothing unless a factor has windows, in the first of `products`.
  static std::optional<Convolution> match(const Fusion &fusion,
                                          ArrayRef<Contraction> products);
  /// Why tiles cannot read the windows of `fusion`. Empty if they can.
  static StringRef refuse(const Fusion &fusion, ArrayRef<Contraction> products);

  const Access *input;
  unsigned side;
  /// Whether the sum runs over the places, as that of a weight gradient does.
  /// The formula alone cannot tell, so the sizes decide.
  bool sumsPlaces;
  /// Those of `input`, with the roles of their axes as they are here.
  SmallVector<WindowAxis, 3> windows;
  /// The places, and the axes that both factors keep.
  Axes places, groups;
  /// It is missing if the images have only one.
  int channel;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_CONVOLUTION_H

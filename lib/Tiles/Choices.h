//===- Choices.h - Picks the engine and the rings' layouts ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_CHOICES_H
#define LANEWISE_LIB_TILES_CHOICES_H

#include "Tiles/Ring.h"

namespace mlir::lane {

plan::Element getElement(TileType type);

struct EngineChoice {
  plan::Engine engine;
  plan::AccLayout layout;
};

/// The fastest engine that can run all the multiplies of `kernel`, with a
/// remark if the chip has a faster one.
std::optional<EngineChoice> chooseEngine(const Kernel &kernel);

/// Null after an error.
std::unique_ptr<Ring> createRing(TileKernel &tiles, RingOp op,
                                 ArrayRef<const Tensor *> tensors,
                                 TensorMaps &maps);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_CHOICES_H

//===- Ptx.h - Inline PTX ---------------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The tile instructions are written as inline PTX. Their NVVM ops mostly become
// that too, but with no memory clobber, and with no way to tie a wait to the
// registers that it makes readable.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_PTX_H
#define LANEWISE_LIB_TILES_PTX_H

#include "Tiles/TileKernel.h"

namespace mlir::lane {

/// One instruction. The operands `$0`, `$1`, ... are `outputs`, then `inputs`.
Tuple ptx(TileBuilder &b, const Twine &text, ValueRange inputs = {},
          TypeRange outputs = {});

/// One that updates `registers`, which are the first operands and then, unused,
/// the next as well.
Tuple ptxInPlace(TileBuilder &b, const Twine &text, ValueRange registers,
                 ValueRange inputs = {});

/// `{$first, ...}`.
std::string listOperands(unsigned first, unsigned count);

/// The 32-bit address of an offset into the arena.
Value getSharedAddress(TileBuilder &b, Value offset);

/// Runs `body` in one lane of the subgroup, always the same one.
void inOneLane(TileBuilder &b, function_ref<void()> body);

/// A row of mbarriers that are used in turn.
class Mbarriers {
public:
  Mbarriers(TileKernel &tiles, unsigned count, unsigned arrivals);

  Value getAddress(TileBuilder &b, Value step) const;
  /// Waits until use number `step` is complete.
  void wait(TileBuilder &b, Value step) const;

private:
  unsigned count, offset;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_PTX_H

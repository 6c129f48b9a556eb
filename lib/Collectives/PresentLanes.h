//===- PresentLanes.h - The lanes that reach a `partial` op -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_PRESENTLANES_H
#define LANEWISE_LIB_COLLECTIVES_PRESENTLANES_H

#include "Analysis/Uniformity.h"
#include "Collectives/Emitter.h"

namespace mlir::lane {

/// AMD's lanes run in lockstep, so a ballot tells who is here. NVIDIA promises
/// no reconvergence: there, each mask follows from the one outside it, by a
/// ballot of the branch's condition.
class PresentLanes {
public:
  explicit PresentLanes(const Uniformity &uniformity)
      : uniformity(uniformity) {}

  /// The mask of the lanes at `emitter`'s insertion point. Null, after an
  /// error, if control flow of an unknown kind leads there.
  Value get(Emitter &emitter);

private:
  Value inBlock(Emitter emitter, Block *block);
  Value derive(Emitter &emitter, Block *block, Value outer);

  const Uniformity &uniformity;
  DenseMap<Block *, Value> masks;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_PRESENTLANES_H

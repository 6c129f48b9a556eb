//===- Votes.h - Ballots and matches ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_VOTES_H
#define LANEWISE_LIB_COLLECTIVES_VOTES_H

#include "Collectives/Emitter.h"

namespace mlir::lane {

/// Both give a mask as wide as the wave.
Value expandBallot(Emitter &emitter, Value predicate);
Value expandMatch(Emitter &emitter, Value value);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_VOTES_H

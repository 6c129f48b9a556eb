//===- Preparations.cpp - Gathers the work on weights ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each layer of a network rearranges its filter, and computes the factors of
// its batch norm. Those launches would take longer than the layers themselves.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Bounds the memory that results take before they are needed.
constexpr int64_t kMostBytes = 64 << 20;

static bool hasWindows(Operation *op) {
  return holds(op, [](Operation *inner) {
    auto read = dyn_cast<ReadOp>(inner);
    return read && !read.getWindows().empty();
  });
}

/// Those of the results, if `op` is a map of known sizes that gives only
/// vectors or filters.
static std::optional<int64_t> countBytes(FusionOp op) {
  constexpr int64_t kLongestVector = 1 << 14;
  if (&findSchedule(op) != &getMapSchedule() || op.getRequest())
    return std::nullopt;
  int64_t bytes = 0;
  for (OpResult result : op.getResults()) {
    auto type = cast<ShapedType>(result.getType());
    auto isFilter = [](Operation *user) {
      auto read = dyn_cast<ReadOp>(user);
      return read && read.getWindows().empty() &&
             hasWindows(read->getParentOp());
    };
    if (!type.hasStaticShape() || !isWhole(op, result.getResultNumber()) ||
        (type.getNumElements() > kLongestVector &&
         !llvm::all_of(result.getUsers(), isFilter)))
      return std::nullopt;
    bytes += type.getNumElements() * getElementBits(result) / 8;
  }
  return bytes;
}

void offload::hoistPreparations(Editor &editor) {
  for (Block *block : collectHostBlocks(editor.function)) {
    if (llvm::none_of(block->getOps<FusionOp>(), hasWindows))
      continue;
    Operation *first = nullptr;
    int64_t total = 0;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*block))) {
      auto fusion = dyn_cast<FusionOp>(op);
      if (holds(op, touchesMemory) || (!fusion && op->getNumRegions() != 0) ||
          total > kMostBytes) {
        first = nullptr;
        total = 0;
      } else if (fusion && !first) {
        first = op;
      } else if (std::optional<int64_t> bytes =
                     fusion ? countBytes(fusion) : std::nullopt) {
        total += editor.hoist(op, first) ? *bytes : 0;
      }
    }
  }
}

//===- LaneAttributes.cpp - Attributes of the lane dialect ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneDialect.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

#include "lanewise/Dialect/LaneEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "lanewise/Dialect/LaneAttributes.cpp.inc"

void LaneDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "lanewise/Dialect/LaneAttributes.cpp.inc"
      >();
}

LogicalResult TargetAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef chip, unsigned wave) {
  if (llvm::Error error = Target::parse(chip, wave).takeError())
    return emitError() << llvm::toString(std::move(error));
  return success();
}

Target TargetAttr::getTarget() const {
  return llvm::cantFail(Target::parse(getChip(), getWave()));
}

LogicalResult ClusterAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  unsigned size, unsigned stride) {
  // Whether a cluster fits the wave is known only with the target. This bound
  // just keeps size * stride from overflowing.
  constexpr unsigned kLargest = 1U << 15;
  for (auto [name, value] : {std::pair("size", size), {"stride", stride}})
    if (!llvm::isPowerOf2_32(value) || value > kLargest)
      return emitError() << "cluster " << name << " " << value
                         << " is not a power of two within a wave; use 1, 2, "
                            "4, 8, 16, 32 or, in wave64, 64";
  return success();
}

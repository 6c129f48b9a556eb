//===- Request.h - What any lane.schedule may say ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_REQUEST_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_REQUEST_H

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace mlir::lane::offload {

/// With 1, a schedule is that of the kernel which its op shares with its
/// siblings. Otherwise it was meant for the op alone, and may not fit more.
constexpr StringLiteral kSiblingsField = "siblings";

/// `request` may be null.
inline bool admitsSiblings(Attribute request) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(request);
  Attribute given = fields ? fields.get(kSiblingsField) : nullptr;
  return !request || (given && isOneInteger(given));
}

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_REQUEST_H

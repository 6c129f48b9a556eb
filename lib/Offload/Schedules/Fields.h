//===- Fields.h - Reads a lane.schedule -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_FIELDS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_FIELDS_H

#include "Offload/Emit/HostBuilder.h"
#include "llvm/Support/Error.h"

namespace mlir::lane::offload {

constexpr int64_t kMostParts = 1024;

/// A number that a schedule may give, and its range. One without a `value` is
/// read by the caller.
struct Field {
  StringRef name;
  int64_t *value = nullptr, least = 0, most = 0;
};

/// Sets the values of those `fields` that `given` has. It may have no others.
llvm::Error readFields(Attribute given, ArrayRef<Field> fields);

DictionaryAttr spellFields(Builder &b,
                           ArrayRef<std::pair<StringRef, int64_t>> fields);

LogicalResult refuseSchedule(HostBuilder &b, llvm::Error reason);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_FIELDS_H

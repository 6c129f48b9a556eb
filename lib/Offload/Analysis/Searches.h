//===- Searches.h - Recognizes an argmax or an argmin -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_SEARCHES_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_SEARCHES_H

#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// Recognizes an argmax or argmin in any spelling, by what its step does to a
/// few values. `index` counts the steps, and `isFresh` tells whether a value is
/// independent of `olds`. Gives a key that is largest for the step that wins,
/// or null.
Value buildSearchKey(CodeBuilder &b, ValueRange olds, ValueRange nexts,
                     Value index, function_ref<bool(Value)> isFresh);

/// The first step and the end of the steps that decide a search, from the
/// largest key. That is one step, or all `count` if there was a NaN, which each
/// spelling treats in its own way.
std::pair<Value, Value> findDecidingSteps(CodeBuilder &b, Value key,
                                          Value count);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_SEARCHES_H

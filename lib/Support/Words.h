//===- Words.h - Values as 32-bit words -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_WORDS_H
#define LANEWISE_LIB_SUPPORT_WORDS_H

#include "Support/ValueBuilder.h"

namespace mlir::lane {

constexpr unsigned kWordBits = 32;

/// The bits of a scalar or vector.
unsigned countValueBits(ValueBuilder &builder, Type type);

/// The fewest words that hold `values`.
unsigned countWords(ValueBuilder &builder, ValueRange values);

/// Packs the bits of `values` into that many `i32`, with zeros to fill up.
Tuple packWords(ValueBuilder &builder, ValueRange values);

/// The inverse of `packWords`, for values of the same types as `like`.
Tuple unpackWords(ValueBuilder &builder, ArrayRef<Value> words,
                  ValueRange like);

/// Packs `values`, applies `fn` to each word, and unpacks the results.
Tuple mapWords(ValueBuilder &builder, ValueRange values,
               function_ref<Value(Value)> fn);

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_WORDS_H

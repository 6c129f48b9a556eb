//===- Signature.h - The entry points of a program -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_SIGNATURE_H
#define LANEWISE_LIB_LAUNCH_SIGNATURE_H

#include "Launch/Error.h"

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace mlir::lane::launch {

/// A size, stride or offset that the type leaves open, as MLIR spells it.
constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

/// A shared library has its signatures as a C string under this name.
constexpr const char *kSignaturesSymbol = "lanewise_signatures";

/// With a symbol after it, this names a function that calls that symbol with an
/// array of 64-bit words, one for each of its flattened arguments.
constexpr const char *kCallerPrefix = "lanewise_call_";

struct Parameter {
  /// What an element takes in memory.
  unsigned getElementBytes() const;
  /// Whether `shape` has the rank, and each static size.
  bool accepts(const std::vector<int64_t> &shape) const;
  bool isDonated() const { return donation >= 0; }

  std::string spelling;
  /// Such as `f32`. Empty if no command line can give this type.
  std::string element;
  unsigned bits = 0;
  bool isMemRef = false;
  std::vector<int64_t> sizes, strides;
  int64_t offset = 0;
  /// Of the first element, in bytes. With 0, that of its type.
  unsigned alignment = 0;
  bool isWritten = true, isUsedByHost = false, isUsedByKernels = true;
  /// A type with no layout is dense, though it leaves the strides before a
  /// dynamic size open.
  bool isDense = false;
  /// Whether it stands for a tensor, which is an argument or a result.
  bool isTensor = false;
  /// The result that is stored over this argument, or -1.
  int64_t donation = -1;
};

struct Signature {
  /// The parameters that stand for no result, and their types.
  size_t countArguments() const { return parameters.size() - results; }
  std::string spellArguments() const;
  /// The argument over which `result` is stored.
  size_t findDonor(size_t result) const;
  /// Such as `argument 2` or `result 0`, as the source counts them.
  std::string nameParameter(size_t number) const;
  /// The shape of each parameter that stands for a result. `open` has their
  /// dynamic sizes, as `sizesSymbol` stores them.
  std::vector<std::vector<int64_t>>
  getResultShapes(const std::vector<int64_t> &open) const;

  std::string name;
  /// The host function to call. A kernel's takes six launch sizes first.
  std::string symbol;
  bool isKernel = false;
  /// A kernel's known block size, or nothing.
  std::vector<int64_t> block;
  std::vector<Parameter> parameters;
  /// The last parameters stand for this many tensor results. If those have
  /// dynamic sizes, a function takes the other arguments and stores them all.
  size_t results = 0;
  std::string sizesSymbol;
  /// For each of those sizes, the argument and dimension that has it, or -1s.
  std::vector<int64_t> sizeSources;
  /// The results that are no tensors. If all are scalars, a function takes the
  /// parameters and a memref of rank 0 for each, and stores them.
  std::vector<Parameter> values;
  std::string valuesSymbol;
  /// A letter for each result: `t` for a tensor with a parameter of its own,
  /// `d` for one that is stored over a donated argument, and `v` for a value.
  std::string order;
};

std::string writeSignatures(const std::vector<Signature> &signatures);
/// Throws `Error` if the text is of a version that this build cannot read.
std::vector<Signature> readSignatures(const std::string &text);

/// Throws `Error` if there is none of that name, which `option` has given.
const Signature &findEntry(const std::vector<Signature> &signatures,
                           const std::string &name, const std::string &option);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_SIGNATURE_H

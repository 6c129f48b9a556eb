//===- Frame.h - The checked arguments of one call --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_FRAME_H
#define LANEWISE_PYTHON_NATIVE_FRAME_H

#include "Array.h"

#include <optional>

namespace mlir::lane::python {

/// Says which argument a message is about.
struct Subject {
  const launch::Signature &function;
  size_t number;

  const launch::Parameter &getParameter() const {
    return function.parameters[number];
  }
  /// Raises `TypeError` or `ValueError`. `problem` follows "but".
  [[noreturn]] void refuseType(const std::string &problem) const;
  [[noreturn]] void refuseValue(const std::string &problem) const;

private:
  std::string explain(const std::string &problem) const;
};

/// The memory behind a memref, for the simulator to copy.
struct Buffer {
  /// The first of the two words that point at it.
  size_t word;
  uint64_t start, end;
  bool isWritten;
};

/// The words that a compiled function takes.
class Frame {
public:
  /// Each of these raises if the argument does not fit its parameter.
  void addScalar(const Subject &subject, nb::handle value);
  void addArray(const Subject &subject, const Array &array);

  /// A memref of words that the function fills. With no `count`, rank 0.
  void addOutput(uint64_t *first, std::optional<size_t> count);

  std::vector<uint64_t> words;
  std::vector<Buffer> buffers;
};

/// The Python number with these bits.
nb::object toNumber(const launch::Parameter &type, uint64_t bits);

/// As Python writes a tuple, with `?` for what is open.
std::string spellTuple(const std::vector<int64_t> &numbers);

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_FRAME_H

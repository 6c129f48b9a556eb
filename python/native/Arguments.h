//===- Arguments.h - Python's values as words of a call ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_ARGUMENTS_H
#define LANEWISE_PYTHON_NATIVE_ARGUMENTS_H

#include "Array.h"
#include "Launch/Frame.h"

namespace mlir::lane::python {

using launch::Subject;

/// Raises `TypeError`. `problem` follows "but".
[[noreturn]] void refuseType(const Subject &subject,
                             const std::string &problem);

/// Each of these raises if `value` does not fit its parameter. `array` is what
/// `value` has exported.
uint64_t toWord(const Subject &subject, nb::handle value);
void addArray(launch::Frame &frame, const Subject &subject, nb::handle value,
              const Array &array);

/// The Python number with these bits.
nb::object toNumber(const launch::Parameter &type, uint64_t bits);

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_ARGUMENTS_H

//===- Function.h - A function that Python can call -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_FUNCTION_H
#define LANEWISE_PYTHON_NATIVE_FUNCTION_H

#include "Arguments.h"
#include "Library.h"

#include <map>

namespace mlir::lane::python {

/// Checks the arguments, picks the GPU or the simulator by where they are, and
/// makes the results. `program` is a `lanewise._programs.Program`.
class Function {
public:
  Function(launch::Signature signature, nb::object program)
      : signature(std::move(signature)), program(std::move(program)) {}

  nb::object call(const nb::args &arguments, const nb::kwargs &options);

  const launch::Signature signature;

private:
  struct Call;

  void checkForm(size_t count) const;
  void addLaunchSizes(Call &call, const nb::kwargs &options) const;
  void addArguments(Call &call, const nb::args &arguments) const;
  void choosePlace(Call &call, const nb::args &arguments);
  std::vector<int64_t> findResultSizes(const Call &call);
  nb::object makeResult(const Call &call, const Subject &subject,
                        const std::vector<int64_t> &sizes) const;
  nb::list addResults(Call &call);
  void run(const Call &call, const std::string &symbol,
           const launch::Frame &frame);

  nb::object program;
  /// The program's, once a call has needed it.
  const Library *library = nullptr;
  std::map<std::string, Library::Entry> entries;
};

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_FUNCTION_H

//===- Module.cpp - The module lanewise._native ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Function.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace mlir::lane;
using namespace mlir::lane::python;
using launch::Parameter;
using launch::Signature;

/// What is open becomes None.
template <std::vector<int64_t> Parameter::*field>
static std::vector<std::optional<int64_t>> getNumbers(const Parameter &type) {
  std::vector<std::optional<int64_t>> numbers;
  numbers.reserve((type.*field).size());
  for (int64_t number : type.*field)
    numbers.push_back(number == launch::kDynamic ? std::nullopt
                                                 : std::optional(number));
  return numbers;
}

static std::string describe(const Function &function) {
  const Signature &signature = function.signature;
  return "<lanewise.Function " + signature.name + "(" +
         signature.spellArguments() + ")>";
}

static void writeChanges(uintptr_t address, const nb::bytes &before,
                         const nb::bytearray &after) {
  launch::writeChanges(address, {before.c_str(), before.size()},
                       {after.c_str(), after.size()});
}

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
NB_MODULE(_native, module) {
  // The frameworks, and what they refer to, last as long as the process.
  nb::set_leak_warnings(false);
  nb::exception<Error> error(module, "Error");
  error.attr("__module__") = "lanewise";
  error.attr("__doc__") = "A fault that the compiler, the simulator or the "
                          "GPU's driver has found.";

  nb::class_<Parameter>(module, "Parameter")
      .def_ro("is_array", &Parameter::isMemRef)
      .def_ro("is_written", &Parameter::isWritten)
      .def_ro("is_dense", &Parameter::isDense)
      .def_ro("donation", &Parameter::donation)
      .def_prop_ro("dtype", getDType)
      .def_prop_ro("shape", getNumbers<&Parameter::sizes>)
      .def_prop_ro("strides", getNumbers<&Parameter::strides>);
  nb::class_<Signature>(module, "Signature")
      .def_ro("name", &Signature::name)
      .def_ro("is_kernel", &Signature::isKernel)
      .def_ro("parameters", &Signature::parameters)
      .def_ro("values", &Signature::values)
      .def_ro("results", &Signature::results)
      .def_ro("sizes_symbol", &Signature::sizesSymbol)
      .def_ro("size_sources", &Signature::sizeSources);
  module.def("read_signatures", launch::readSignatures, nb::arg("text"));
  module.def("write_changes", writeChanges, nb::arg("address"),
             nb::arg("before"), nb::arg("after"));

  nb::class_<Library>(module, "Library")
      .def(nb::init<std::string, std::string>(), nb::arg("path"),
           nb::arg("hip_runtime"))
      .def_prop_ro("signatures", &Library::getSignatures);
  nb::class_<Function>(module, "Function",
                       "A host function or a kernel of a lanewise.Module.")
      .def(nb::init<Signature, nb::object>(), nb::arg("signature"),
           nb::arg("program"))
      .def_ro("signature", &Function::signature)
      .def("__call__", &Function::call)
      .def("__repr__", describe);
}

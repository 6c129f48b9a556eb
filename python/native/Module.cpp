//===- Module.cpp - The module lanewise._native ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Function.h"

#include <algorithm>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace mlir::lane;
using namespace mlir::lane::python;
using launch::Parameter;
using launch::Signature;

static std::vector<std::optional<int64_t>> getShape(const Parameter &type) {
  std::vector<std::optional<int64_t>> shape;
  shape.reserve(type.sizes.size());
  for (int64_t size : type.sizes)
    shape.push_back(size == launch::kDynamic ? std::nullopt
                                             : std::optional(size));
  return shape;
}

static std::string describe(const Function &function) {
  const Signature &signature = function.signature;
  return "<lanewise.Function " + signature.name + "(" +
         signature.spellArguments() + ")>";
}

/// Stores at `address` each byte of `after` that differs from `before`.
static void writeChanges(uintptr_t address, const nb::bytes &before,
                         const nb::bytearray &after) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto *memory = reinterpret_cast<char *>(address);
  const char *old = before.c_str(), *fresh = after.c_str();
  for (size_t at = 0, end = std::min(before.size(), after.size()); at < end;
       ++at)
    if (old[at] != fresh[at])
      memory[at] = fresh[at];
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
      .def_prop_ro("dtype", getDType)
      .def_prop_ro("shape", getShape);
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

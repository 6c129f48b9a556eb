//===- Array.h - An array of any framework ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_ARRAY_H
#define LANEWISE_PYTHON_NATIVE_ARRAY_H

#include "Launch/View.h"

#include <nanobind/ndarray.h>

namespace mlir::lane::python {

namespace nb = nanobind;
namespace device = nb::device;

struct Array : launch::View {
  /// `exported` is what `lanewise._frameworks.Framework.export` gives.
  explicit Array(nb::object exported);

  template <typename... Places>
  bool isOn() const {
    return ((place == Places::value) || ...);
  }
  bool isOnGpu() const {
    return isOn<device::cuda, device::rocm, device::cuda_managed>();
  }
  bool isOnHost() const {
    return isOn<device::cpu, device::cuda_host, device::rocm_host>();
  }
  /// Such as `cuda:0`.
  std::string describePlace() const;

  /// Keeps the memory alive.
  nb::object owner;
  int32_t place = device::cpu::value, ordinal = 0;
  /// As NumPy, ml_dtypes and PyTorch all name it.
  std::string dtype;
  /// The addresses within which the elements must lie.
  uint64_t storageStart = 1, storageEnd = UINT64_MAX;
  bool isReadOnly = false, isCopy = false;

private:
  void readCapsule(nb::handle capsule);
};

/// The dtype that holds the elements of `parameter`. A type that has none of
/// its own travels as its bits.
std::string getDType(const launch::Parameter &parameter);

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_ARRAY_H

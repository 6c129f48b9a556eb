//===- Array.h - An array of any framework ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_ARRAY_H
#define LANEWISE_PYTHON_NATIVE_ARRAY_H

#include "Launch/Signature.h"

#include <nanobind/ndarray.h>

namespace mlir::lane::python {

namespace nb = nanobind;

enum class Place : int32_t { // NOLINT(performance-enum-size)
  Cpu = nb::device::cpu::value,
  Cuda = nb::device::cuda::value,
  CudaPinned = nb::device::cuda_host::value,
  Rocm = nb::device::rocm::value,
  RocmPinned = nb::device::rocm_host::value,
  CudaManaged = nb::device::cuda_managed::value
};

struct Array {
  /// `exported` is what `lanewise._frameworks.Framework.export` gives.
  explicit Array(nb::object exported);

  bool isOnGpu() const {
    return place == Place::Cuda || place == Place::Rocm ||
           place == Place::CudaManaged;
  }
  bool isOnHost() const {
    return place == Place::Cpu || place == Place::CudaPinned ||
           place == Place::RocmPinned;
  }
  /// Such as `cuda:0`.
  std::string describePlace() const;

  /// Keeps the memory alive.
  nb::object owner;
  uint64_t address = 0;
  Place place = Place::Cpu;
  int32_t ordinal = 0;
  /// As NumPy, ml_dtypes and PyTorch all name it.
  std::string dtype;
  /// Strides count elements.
  std::vector<int64_t> sizes, strides;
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

//===- Array.h - An array of any framework ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_ARRAY_H
#define LANEWISE_PYTHON_NATIVE_ARRAY_H

#include "Launch/Signature.h"

#include <nanobind/nanobind.h>

namespace mlir::lane::python {

namespace nb = nanobind;

/// DLPack's numbers.
enum class Place : int32_t { // NOLINT(performance-enum-size)
  Cpu = 1,
  Cuda = 2,
  CudaPinned = 3,
  Rocm = 10,
  RocmPinned = 11,
  CudaManaged = 13
};

struct Array {
  /// `exported` is a DLPack capsule, or what `frameworks.Exported` describes.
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
  bool isReadOnly = false;
};

/// The dtype that holds the elements of `parameter`. A type that has none of
/// its own travels as its bits.
std::string getDType(const launch::Parameter &parameter);

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_ARRAY_H

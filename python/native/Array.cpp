//===- Array.cpp - An array of any framework ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

using namespace mlir::lane;
using namespace mlir::lane::python;

namespace {
/// DLPack's `DLTensor`, with which `DLManagedTensor` starts.
struct Tensor {
  char *data;
  Place place;
  int32_t ordinal, rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *sizes, *strides;
  uint64_t byteOffset;
};

/// DLPack's `DLManagedTensorVersioned`, of major version 1.
struct VersionedTensor {
  uint32_t major, minor;
  void *context, *deleter;
  uint64_t flags;
  Tensor tensor;
};

struct DType {
  const char *element, *name;
  uint8_t code, bits;
};
} // namespace

constexpr DType kDTypes[] = {{"f32", "float32", 2, 32},
                             {"f16", "float16", 2, 16},
                             {"bf16", "bfloat16", 4, 16},
                             {"f64", "float64", 2, 64},
                             {"i1", "bool", 6, 8},
                             {"index", "int64", 0, 64},
                             {"f8E3M4", "float8_e3m4", 7, 8},
                             {"f8E4M3", "float8_e4m3", 8, 8},
                             {"f8E4M3B11FNUZ", "float8_e4m3b11fnuz", 9, 8},
                             {"f8E4M3FN", "float8_e4m3fn", 10, 8},
                             {"f8E4M3FNUZ", "float8_e4m3fnuz", 11, 8},
                             {"f8E5M2", "float8_e5m2", 12, 8},
                             {"f8E5M2FNUZ", "float8_e5m2fnuz", 13, 8},
                             {"f8E8M0FNU", "float8_e8m0fnu", 14, 8}};

static std::string nameDType(const Tensor &tensor) {
  constexpr uint8_t kComplex = 5;
  for (const DType &type : kDTypes)
    if (type.code == tensor.code && type.bits == tensor.bits)
      return type.name;
  std::string bits = std::to_string(tensor.bits);
  if (tensor.code <= 1)
    return (tensor.code == 0 ? "int" : "uint") + bits;
  return tensor.code == kComplex
             ? "complex" + bits
             : "DLPack's type " + std::to_string(tensor.code);
}

std::string python::getDType(const launch::Parameter &parameter) {
  for (const DType &type : kDTypes)
    if (parameter.element == type.element)
      return type.name;
  unsigned bits = 8 * parameter.getElementBytes();
  bool isSigned = bits == parameter.bits &&
                  (parameter.element[0] == 'i' || parameter.element[0] == 's');
  return (isSigned ? "int" : "uint") + std::to_string(bits);
}

Array::Array(nb::object exported) : owner(std::move(exported)) {
  constexpr uint64_t kReadOnly = 1;
  if (!PyCapsule_CheckExact(owner.ptr())) {
    using Sizes = std::vector<int64_t>;
    std::tie(address, dtype, sizes, strides, isReadOnly) =
        nb::cast<std::tuple<uint64_t, std::string, Sizes, Sizes, bool>>(owner);
    return;
  }
  // The capsule is not consumed, so it frees the tensor by itself.
  bool isVersioned = PyCapsule_IsValid(owner.ptr(), "dltensor_versioned");
  void *pointer = PyCapsule_GetPointer(
      owner.ptr(), isVersioned ? "dltensor_versioned" : "dltensor");
  if (!pointer)
    throw nb::python_error();
  const auto *versioned = static_cast<VersionedTensor *>(pointer);
  const Tensor &tensor =
      isVersioned ? versioned->tensor : *static_cast<Tensor *>(pointer);
  isReadOnly = isVersioned && (versioned->flags & kReadOnly);
  address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset;
  place = tensor.place;
  ordinal = tensor.ordinal;
  dtype = nameDType(tensor);
  if (tensor.lanes != 1)
    dtype += "x" + std::to_string(tensor.lanes);
  sizes.assign(tensor.sizes, tensor.sizes + tensor.rank);
  strides.resize(tensor.rank);
  for (int64_t dimension = tensor.rank, span = 1; dimension-- > 0;
       span *= sizes[dimension])
    strides[dimension] = tensor.strides ? tensor.strides[dimension] : span;
}

std::string Array::describePlace() const {
  if (isOnHost())
    return "the CPU";
  if (!isOnGpu())
    return "DLPack's device type " + std::to_string(int(place));
  return (place == Place::Rocm ? "rocm:" : "cuda:") + std::to_string(ordinal);
}

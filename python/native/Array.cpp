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

using Code = nb::dlpack::dtype_code;

namespace {
/// DLPack's `DLManagedTensorVersioned`, which nanobind keeps to itself. Another
/// major version has only the first fields in common.
struct VersionedTensor {
  enum Flag : uint8_t { ReadOnly = 1, IsCopied = 2 };
  uint32_t major, minor;
  void *context, *deleter;
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

struct DType {
  const char *element, *name;
  Code code;
  uint8_t bits;
};
} // namespace

constexpr DType kDTypes[] = {
    {"f32", "float32", Code::Float, 32},
    {"f16", "float16", Code::Float, 16},
    {"bf16", "bfloat16", Code::Bfloat, 16},
    {"f64", "float64", Code::Float, 64},
    {"i1", "bool", Code::Bool, 8},
    {"index", "int64", Code::Int, 64},
    {"f8E3M4", "float8_e3m4", Code::Float8_E3M4, 8},
    {"f8E4M3", "float8_e4m3", Code::Float8_E4M3, 8},
    {"f8E4M3B11FNUZ", "float8_e4m3b11fnuz", Code::Float8_E4M3B11FNUZ, 8},
    {"f8E4M3FN", "float8_e4m3fn", Code::Float8_E4M3FN, 8},
    {"f8E4M3FNUZ", "float8_e4m3fnuz", Code::Float8_E4M3FNUZ, 8},
    {"f8E5M2", "float8_e5m2", Code::Float8_E5M2, 8},
    {"f8E5M2FNUZ", "float8_e5m2fnuz", Code::Float8_E5M2FNUZ, 8},
    {"f8E8M0FNU", "float8_e8m0fnu", Code::Float8_E8M0FNU, 8}};

static std::string nameDType(nb::dlpack::dtype dtype) {
  auto code = Code(dtype.code);
  for (const DType &type : kDTypes)
    if (type.code == code && type.bits == dtype.bits)
      return type.name;
  std::string bits = std::to_string(dtype.bits);
  if (code == Code::Int || code == Code::UInt)
    return (code == Code::Int ? "int" : "uint") + bits;
  return code == Code::Complex ? "complex" + bits
                               : "DLPack's type " + std::to_string(dtype.code);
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
  using Sizes = std::vector<int64_t>;
  if (PyTuple_CheckExact(owner.ptr())) {
    auto [capsule, start, bytes] =
        nb::cast<std::tuple<nb::object, uint64_t, uint64_t>>(owner);
    readCapsule(capsule);
    storageStart = start;
    storageEnd = start ? start + bytes : 0;
  } else if (PyTuple_Check(owner.ptr())) {
    std::tie(address, dtype, sizes, strides, isReadOnly) =
        nb::cast<std::tuple<uint64_t, std::string, Sizes, Sizes, bool>>(owner);
  } else {
    readCapsule(owner);
  }
}

/// The capsule is not consumed, so it frees the tensor by itself.
void Array::readCapsule(nb::handle capsule) {
  bool isVersioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned");
  void *pointer = PyCapsule_GetPointer(
      capsule.ptr(), isVersioned ? "dltensor_versioned" : "dltensor");
  if (!pointer)
    throw nb::python_error();
  if (isVersioned) {
    auto *versioned = static_cast<VersionedTensor *>(pointer);
    if (versioned->major != 1) {
      PyErr_Format(PyExc_BufferError,
                   "it answers with DLPack %u.%u; give one that has DLPack 1",
                   versioned->major, versioned->minor);
      throw nb::python_error();
    }
    isReadOnly = versioned->flags & VersionedTensor::ReadOnly;
    isCopy = versioned->flags & VersionedTensor::IsCopied;
    pointer = &versioned->tensor;
  }
  const auto &tensor = *static_cast<nb::dlpack::dltensor *>(pointer);
  address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  place = tensor.device.device_type;
  ordinal = tensor.device.device_id;
  dtype = nameDType(tensor.dtype);
  if (tensor.dtype.lanes != 1)
    dtype += "x" + std::to_string(tensor.dtype.lanes);
  sizes.assign(tensor.shape, tensor.shape + tensor.ndim);
  strides = tensor.strides
                ? std::vector(tensor.strides, tensor.strides + tensor.ndim)
                : launch::getDenseStrides(sizes);
}

std::string Array::describePlace() const {
  if (isOnHost())
    return "the CPU";
  if (!isOnGpu())
    return "DLPack's device type " + std::to_string(place);
  return (isOn<device::rocm>() ? "rocm:" : "cuda:") + std::to_string(ordinal);
}

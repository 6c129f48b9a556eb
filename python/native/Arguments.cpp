//===- Arguments.cpp - Python's values as words of a call -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arguments.h"

#include "Launch/Halves.h"

#include <algorithm>
#include <cstring>

using namespace mlir::lane;
using namespace mlir::lane::python;
using launch::Parameter;

void python::refuseType(const Subject &subject, const std::string &problem) {
  throw nb::type_error(subject.explain(problem).c_str());
}

/// The floats that Python's own stands for. Others travel as their bits.
static bool isReal(const Parameter &type) {
  return type.element == "f16" || type.element == "bf16" ||
         type.element == "f32" || type.element == "f64";
}

template <typename To, typename From>
static To reinterpret(From from) {
  To to = 0;
  std::memcpy(&to, &from, std::min(sizeof(To), sizeof(From)));
  return to;
}

nb::object python::toNumber(const Parameter &type, uint64_t bits) {
  unsigned unused = 64 - type.bits;
  if (isReal(type))
    return nb::float_(type.bits == 16   ? launch::decodeHalf(bits, type.element)
                      : type.bits == 32 ? reinterpret<float>(bits)
                                        : reinterpret<double>(bits));
  if (type.element == "i1")
    return nb::bool_(bits & 1);
  return type.element[0] == 'i' || type.element[0] == 's'
             ? nb::int_(int64_t(bits << unused) >> unused)
             : nb::int_(bits << unused >> unused);
}

static uint64_t toBits(const Subject &subject, nb::handle integer) {
  const Parameter &type = subject.getParameter();
  uint64_t mask = ~uint64_t(0) >> (64 - type.bits);
  // A signless integer may be meant either way, but an index has a sign.
  int64_t least = type.element[0] == 'u' ? 0 : -int64_t(mask / 2) - 1;
  uint64_t most =
      type.element[0] == 's' || type.element == "index" ? mask / 2 : mask;
  if (int64_t value = 0;
      nb::try_cast(integer, value) && value < 0 && value >= least)
    return uint64_t(value) & mask;
  if (uint64_t value = 0; nb::try_cast(integer, value) && value <= most)
    return value;
  subject.refuse("got " + std::string(nb::repr(integer).c_str()) +
                 "; give an int from " + std::to_string(least) + " to " +
                 std::to_string(most));
}

uint64_t python::toWord(const Subject &subject, nb::handle value) {
  const Parameter &type = subject.getParameter();
  PyObject *object = value.ptr();
  // An array would convert too, at the price of a wait for the GPU.
  bool isNumber = PyLong_Check(object) || PyFloat_Check(object) ||
                  !nb::hasattr(value, "__dlpack__");
  // NumPy's scalars become Python's.
  if (isNumber && !PyLong_Check(object) && !PyFloat_Check(object) &&
      nb::hasattr(value, "item"))
    if (nb::object plain = value.attr("item")(); !nb::hasattr(plain, "item"))
      return toWord(subject, plain);
  if (isNumber && isReal(type)) {
    if (double real = PyFloat_AsDouble(object); !PyErr_Occurred())
      return type.bits == 16   ? launch::encodeHalf(real, type.element)
             : type.bits == 32 ? reinterpret<uint64_t>(float(real))
                               : reinterpret<uint64_t>(real);
  } else if (isNumber) {
    if (nb::object integer = nb::steal(PyNumber_Index(object)))
      return toBits(subject, nb::steal(PyNumber_Long(integer.ptr())));
  }
  PyErr_Clear();
  refuseType(subject, "got " + std::string(nb::inst_name(value).c_str()) +
                          (isReal(type) ? "; give a float" : "; give an int"));
}

static void checkDType(const Subject &subject, const Array &array) {
  const Parameter &type = subject.getParameter();
  std::string wanted = getDType(type);
  bool isSignless = type.element[0] == 'i' && type.element != "index";
  if (array.dtype != wanted && !(isSignless && array.dtype == "u" + wanted))
    refuseType(subject,
               "got an array of " + array.dtype + "; give one of " + wanted);
}

void python::addArray(launch::Frame &frame, const Subject &subject,
                      nb::handle value, const Array &array) {
  checkDType(subject, array);
  bool isWritten = subject.getParameter().isWritten;
  if (isWritten && array.isReadOnly)
    subject.refuse("got a read-only " +
                   std::string(nb::inst_name(value).c_str()) + ", and " +
                   subject.explainWriting() + "; give a writable array");
  if (isWritten && array.isCopy)
    subject.refuse("got an array that lends only a copy of itself, and " +
                   subject.explainWriting() +
                   "; give one that DLPack can share");
  const launch::Frame::Extent &extent = frame.addArray(subject.number, array);
  if (!array.isEmpty() &&
      (extent.start < array.storageStart || extent.end > array.storageEnd))
    subject.refuse("got an array whose storage has been freed or shrunk; give "
                   "one that has memory for all its elements");
}

//===- Frame.cpp - The checked arguments of one call ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frame.h"

#include "Launch/Halves.h"

#include <algorithm>
#include <cstring>

using namespace mlir::lane;
using namespace mlir::lane::python;
using launch::kDynamic;
using launch::Parameter;

std::string Subject::explain(const std::string &problem) const {
  size_t given = function.countArguments();
  return (number < given ? "argument " + std::to_string(number)
                         : "result " + std::to_string(number - given)) +
         " of '" + function.name + "' is " + getParameter().spelling +
         ", but " + problem;
}

void Subject::refuseType(const std::string &problem) const {
  throw nb::type_error(explain(problem).c_str());
}

void Subject::refuseValue(const std::string &problem) const {
  throw nb::value_error(explain(problem).c_str());
}

std::string python::spellTuple(const std::vector<int64_t> &numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += (text.empty() ? "" : ", ") +
            (number == kDynamic ? "?" : std::to_string(number));
  return "(" + text + (numbers.size() == 1 ? ",)" : ")");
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
  subject.refuseValue("got " + std::string(nb::repr(integer).c_str()) +
                      "; give an int from " + std::to_string(least) + " to " +
                      std::to_string(most));
}

void Frame::addScalar(const Subject &subject, nb::handle value) {
  const Parameter &type = subject.getParameter();
  PyObject *object = value.ptr();
  // An array would convert too, at the price of a wait for the GPU.
  bool isNumber = PyLong_Check(object) || PyFloat_Check(object) ||
                  !nb::hasattr(value, "__dlpack__");
  // NumPy's scalars become Python's.
  if (isNumber && !PyLong_Check(object) && !PyFloat_Check(object) &&
      nb::hasattr(value, "item"))
    if (nb::object plain = value.attr("item")(); !nb::hasattr(plain, "item"))
      return addScalar(subject, plain);
  if (isNumber && isReal(type)) {
    if (double real = PyFloat_AsDouble(object); !PyErr_Occurred())
      return words.push_back(
          type.bits == 16   ? launch::encodeHalf(real, type.element)
          : type.bits == 32 ? reinterpret<uint64_t>(float(real))
                            : reinterpret<uint64_t>(real));
  } else if (isNumber) {
    if (nb::object integer = nb::steal(PyNumber_Index(object)))
      return words.push_back(
          toBits(subject, nb::steal(PyNumber_Long(integer.ptr()))));
  }
  PyErr_Clear();
  subject.refuseType("got " + std::string(nb::inst_name(value).c_str()) +
                     (isReal(type) ? "; give a float" : "; give an int"));
}

static void checkDType(const Subject &subject, const Array &array) {
  const Parameter &type = subject.getParameter();
  std::string wanted = getDType(type);
  bool isSignless = type.element[0] == 'i' && type.element != "index";
  if (array.dtype != wanted && !(isSignless && array.dtype == "u" + wanted))
    subject.refuseType("got an array of " + array.dtype + "; give one of " +
                       wanted);
}

/// A type with no layout is dense, though it leaves the strides before a
/// dynamic size open.
static std::vector<int64_t> getWantedStrides(const Parameter &type,
                                             const Array &array) {
  std::vector<int64_t> strides = type.strides;
  bool isDense = type.spelling.find("strided<") == std::string::npos &&
                 type.spelling.find("affine_map<") == std::string::npos;
  for (int64_t dimension = strides.size(), span = 1; isDense && dimension-- > 0;
       span *= array.sizes[dimension])
    strides[dimension] = span;
  return strides;
}

void Frame::addArray(const Subject &subject, const Array &array) {
  const Parameter &type = subject.getParameter();
  checkDType(subject, array);
  if (!type.accepts(array.sizes))
    subject.refuseValue("got the shape " + spellTuple(array.sizes) +
                        "; give one of " + spellTuple(type.sizes));
  if (type.isWritten && array.isReadOnly)
    subject.refuseValue("got a read-only array, and the function may write it; "
                        "give a writable one");
  if (type.isWritten && array.isCopy)
    subject.refuseValue("got an array that lends only a copy of itself, and "
                        "the function may write it; give one that DLPack can "
                        "share");

  int64_t bytes = type.getElementBytes(), lowest = 0, highest = 0;
  bool isEmpty = std::count(array.sizes.begin(), array.sizes.end(), 0) != 0;
  std::vector<int64_t> strides = getWantedStrides(type, array);
  for (size_t dimension = 0; dimension < strides.size(); ++dimension) {
    int64_t &stride = strides[dimension], last = array.sizes[dimension] - 1;
    if (stride == kDynamic)
      stride = array.strides[dimension];
    // A stride that no index multiplies may be anything.
    if (isEmpty || last == 0)
      continue;
    if (stride != array.strides[dimension])
      subject.refuseValue("got the strides " + spellTuple(array.strides) +
                          ", in elements; give " +
                          spellTuple(getWantedStrides(type, array)) +
                          ", by copying the array");
    if (stride == 0 && type.isWritten)
      subject.refuseValue("got a broadcast array, whose elements share memory, "
                          "and the function may write it; give a copy");
    (stride < 0 ? lowest : highest) += stride * last;
  }
  uint64_t alignment = std::max<uint64_t>(type.alignment, bytes);
  if (!isEmpty && array.address % alignment != 0)
    subject.refuseValue("got an array that starts " +
                        std::to_string(array.address % alignment) +
                        " bytes past a multiple of " +
                        std::to_string(alignment) +
                        "; give one that starts at such a multiple, as a "
                        "copy does");

  uint64_t first = isEmpty ? 0 : array.address,
           offset = type.offset == kDynamic ? 0 : type.offset,
           base = first - offset * bytes, start = first + lowest * bytes,
           end = isEmpty ? first : first + (highest + 1) * bytes;
  if (!isEmpty && (start < array.storageStart || end > array.storageEnd))
    subject.refuseValue("got an array whose storage has been freed or shrunk; "
                        "give one that has memory for all its elements");
  buffers.push_back({words.size(), start, end, type.isWritten});
  words.insert(words.end(), {base, base, offset});
  words.insert(words.end(), array.sizes.begin(), array.sizes.end());
  words.insert(words.end(), strides.begin(), strides.end());
}

void Frame::addOutput(uint64_t *first, std::optional<size_t> count) {
  auto address = reinterpret_cast<uintptr_t>(first);
  buffers.push_back({words.size(), address,
                     address + sizeof(uint64_t) * count.value_or(1), true});
  words.insert(words.end(), {address, address, 0});
  if (count)
    words.insert(words.end(), {*count, 1});
}

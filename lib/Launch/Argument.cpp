//===- Argument.cpp - One --arg, as a program receives it -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Argument.h"

#include "Launch/Halves.h"
#include "Launch/View.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ostream>
#include <regex>
#include <sstream>

using namespace mlir::lane::launch;

static bool isFloat(const std::string &element) {
  return element[0] == 'f' || element == "bf16" || element == "tf32";
}

/// The type in which values of `parameter` travel.
static DType getDType(const Parameter &parameter) {
  if (parameter.element.empty() || parameter.bits > 64)
    throw Error("no --arg can give this type; use scalars of up to 64 bits, or "
                "strided memrefs of them");
  unsigned bytes = parameter.getElementBytes();
  const std::string &name = parameter.element;
  if (name == "f16" || name == "f32" || name == "f64")
    return {'f', bytes};
  if (name == "i1")
    return {'b', 1};
  return {isFloat(name) || name[0] == 'u' ? 'u' : 'i', bytes};
}

static std::string spellShape(const std::vector<int64_t> &shape) {
  std::string text;
  for (int64_t size : shape)
    text += std::to_string(size) + 'x';
  return text;
}

template <typename T>
static bool parseWhole(std::string_view text, T &value) {
  auto [end, problem] =
      std::from_chars(text.data(), text.data() + text.size(), value);
  return problem == std::errc() && end == text.data() + text.size();
}

template <typename Float>
static bool parseFloat(const std::string &text, uint64_t &bits) {
  Float value = 0;
  bool parsed = parseWhole(text, value);
  std::memcpy(&bits, &value, sizeof(value));
  return parsed;
}

static uint64_t parseScalar(std::string text, const Parameter &parameter) {
  const std::string &element = parameter.element;
  uint64_t bits = 0;
  if (element == "f32" ? parseFloat<float>(text, bits)
                       : element == "f64" && parseFloat<double>(text, bits))
    return bits;
  if (double value = 0;
      isFloat(element) && parameter.bits == 16 && parseWhole(text, value))
    return encodeHalf(value, element);
  if (element == "i1" && (text == "true" || text == "false"))
    return text == "true";
  bool negative = text.size() > 1 && text[0] == '-';
  uint64_t mask = ~uint64_t(0) >> (64 - std::max(parameter.bits, 1U));
  if ((!isFloat(element) || parameter.bits <= 8) &&
      parseWhole(text.substr(negative), bits) &&
      bits <= (negative ? mask / 2 + 1 : mask))
    return (negative ? -bits : bits) & mask;
  throw Error("'" + text + "' is not a value of " + element);
}

Argument::Argument(const std::string &text, const Parameter &parameter,
                   const Allocator &allocate)
    : parameter(&parameter), type(getDType(parameter)) {
  const std::string &element = parameter.element;
  bool isFile =
      text.size() > 4 && text.compare(text.size() - 4, 4, ".npy") == 0;
  Array array = {type};
  std::smatch match;
  constexpr size_t kLongestShape = 256;
  if (isFile) {
    array = readNpy(text);
    auto isInteger = [](DType some) {
      return some.kind == 'i' || some.kind == 'u';
    };
    if (array.type.bytes != type.bytes ||
        (array.type.kind != type.kind &&
         !(isInteger(type) && isInteger(array.type))))
      throw Error(text + " holds " + array.type.str() + "; save it as " +
                  type.str());
    type = array.type;
  } else if (!parameter.isMemRef) {
    if (text.rfind(element + '=', 0) != 0)
      throw Error("'" + text + "' is no such scalar; write " + element +
                  "=VALUE");
    scalar = parseScalar(text.substr(element.size() + 1), parameter);
    return;
  } else if (text.size() < kLongestShape &&
             std::regex_match(text, match,
                              std::regex(R"(((?:\d{1,18}x)*))" + element))) {
    std::istringstream shape(match[1]);
    for (int64_t size = 0; shape >> size; shape.ignore())
      array.shape.push_back(size);
  } else {
    std::vector<int64_t> example = parameter.sizes;
    std::replace(example.begin(), example.end(), kDynamic, int64_t(64));
    throw Error("'" + text +
                "' is no such memref; give a .npy file, or zeros as " +
                spellShape(example) + element);
  }

  sizes = array.shape;
  if (!parameter.accepts(sizes))
    throw Error(text + " has the shape " + spellShape(sizes) + element);
  if (!parameter.isMemRef) {
    std::memcpy(&scalar, array.data.data(), type.bytes);
    return;
  }
  layOut(array.isFortranOrder, allocate);
  const char *next = array.data.data();
  if (isFile)
    forEachElement(array.isFortranOrder, [&](char *at) {
      std::memcpy(at, next, type.bytes);
      next += type.bytes;
    });
}

/// If all strides are open, the file's order is kept.
void Argument::layOut(bool preferFortran, const Allocator &allocate) {
  bool isEmpty = countBytes(sizes, type.bytes) == 0;
  const std::vector<int64_t> &fixed = parameter->strides;
  strides = chooseStrides(*parameter, sizes,
                          preferFortran &&
                              size_t(std::count(fixed.begin(), fixed.end(),
                                                kDynamic)) == sizes.size());
  offset = parameter->offset == kDynamic ? 0 : parameter->offset;
  auto [lowest, highest] = View{0, sizes, strides}.measure();
  lowest = std::min<int64_t>(offset + lowest, 0);
  base = allocate(isEmpty ? 0
                          : countBytes({offset + highest - lowest + 1},
                                       type.bytes)) -
         lowest * type.bytes;
}

void Argument::forEachElement(bool fortran,
                              const std::function<void(char *)> &visit) const {
  std::vector<int64_t> index(sizes.size());
  int64_t position = offset;
  for (int64_t left = countBytes(sizes, 1); left > 0; --left) {
    visit(base + position * type.bytes);
    for (size_t step = 0; step < sizes.size(); ++step) {
      size_t dimension = fortran ? step : sizes.size() - 1 - step;
      position += strides[dimension];
      if (++index[dimension] < sizes[dimension])
        break;
      position -= strides[dimension] * sizes[dimension];
      index[dimension] = 0;
    }
  }
}

void Argument::flatten(std::vector<uint64_t> &words) const {
  if (!isMemRef())
    return words.push_back(scalar);
  auto address = reinterpret_cast<uintptr_t>(base);
  words.insert(words.end(), {address, address, uint64_t(offset)});
  words.insert(words.end(), sizes.begin(), sizes.end());
  words.insert(words.end(), strides.begin(), strides.end());
}

Array Argument::read() const {
  Array array = {type, sizes};
  unsigned unused = 64 - std::max(parameter->bits, 1U);
  forEachElement(/*fortran=*/false, [&](char *at) {
    uint64_t bits = 0;
    std::memcpy(&bits, at, type.bytes);
    bits = type.kind == 'i' ? int64_t(bits << unused) >> unused
                            : bits << unused >> unused;
    array.data.append(reinterpret_cast<const char *>(&bits), type.bytes);
  });
  return array;
}

template <typename Float>
static std::string spellFloat(Float value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

template <typename Float>
static std::string spellBits(uint64_t bits) {
  Float value;
  std::memcpy(&value, &bits, sizeof(value));
  return spellFloat(value);
}

void Argument::print(std::ostream &os) const {
  Array array = read();
  os << spellShape(sizes) << parameter->element << '\n';
  size_t count = array.data.size() / type.bytes,
         row = sizes.empty() ? 1 : sizes.back();
  unsigned unused = 64 - 8 * type.bytes;
  for (size_t number = 0; number < count; ++number) {
    uint64_t bits = 0;
    std::memcpy(&bits, &array.data[number * type.bytes], type.bytes);
    os << (number % row == 0 ? "[" : ", ");
    if (isFloat(parameter->element) && type.bytes == 2)
      os << spellFloat(float(decodeHalf(bits, parameter->element)));
    else if (type.kind == 'f')
      os << (type.bytes == 4 ? spellBits<float>(bits)
                             : spellBits<double>(bits));
    else if (type.kind == 'i')
      os << (int64_t(bits << unused) >> unused);
    else
      os << bits;
    os << (number % row == row - 1 ? "]\n" : "");
  }
}

//===- Signature.cpp - The entry points of a program --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The text is `v` and its version, and then the fields in order, with strings
// quoted and a count before each list. Version 1 does not state its number.
//
//===----------------------------------------------------------------------===//

#include "Launch/Signature.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

using namespace mlir::lane;
using namespace mlir::lane::launch;

constexpr unsigned kVersion = 2;

namespace {
struct Writer {
  void operator()(std::string &text) { stream << std::quoted(text) << ' '; }
  template <typename Number>
  void operator()(Number &number) {
    stream << number << ' ';
  }
  std::ostringstream stream;
};

struct Reader {
  void operator()(std::string &text) { stream >> std::quoted(text); }
  template <typename Number>
  void operator()(Number &number) {
    stream >> number;
  }
  std::istringstream stream;
};

template <typename Io, typename T, typename Fn>
void visitList(Io &io, std::vector<T> &list, Fn &&visit) {
  size_t size = list.size();
  io(size);
  list.resize(size);
  for (T &item : list)
    visit(item);
}

template <typename Io>
void visit(Io &io, std::vector<Signature> &signatures, unsigned version) {
  auto visitType = [&](Parameter &parameter) {
    io(parameter.spelling);
    io(parameter.element);
    io(parameter.bits);
    io(parameter.isMemRef);
    visitList(io, parameter.sizes, io);
    visitList(io, parameter.strides, io);
    io(parameter.offset);
  };
  visitList(io, signatures, [&](Signature &signature) {
    io(signature.name);
    io(signature.symbol);
    io(signature.isKernel);
    visitList(io, signature.block, io);
    visitList(io, signature.parameters, visitType);
  });
  for (Signature &signature : signatures) {
    io(signature.results);
    io(signature.sizesSymbol);
    visitList(io, signature.sizeSources, io);
    visitList(io, signature.values, visitType);
    io(signature.valuesSymbol);
    io(signature.order);
    for (Parameter &parameter : signature.parameters) {
      io(parameter.alignment);
      io(parameter.isWritten);
      io(parameter.isUsedByHost);
      io(parameter.isUsedByKernels);
      if (version == 1) {
        parameter.isDense =
            parameter.spelling.find("strided<") == std::string::npos &&
            parameter.spelling.find("affine_map<") == std::string::npos;
        continue;
      }
      io(parameter.isDense);
      io(parameter.isTensor);
      io(parameter.donation);
    }
  }
}
} // namespace

unsigned Parameter::getElementBytes() const {
  unsigned bytes = 1;
  while (8 * bytes < bits)
    bytes *= 2;
  return bytes;
}

bool Parameter::accepts(const std::vector<int64_t> &shape) const {
  return std::equal(shape.begin(), shape.end(), sizes.begin(), sizes.end(),
                    [](int64_t size, int64_t wanted) {
                      return wanted == kDynamic || wanted == size;
                    });
}

std::string Signature::spellArguments() const {
  std::string types;
  for (size_t number = 0; number < countArguments(); ++number)
    types += (number ? ", " : "") + parameters[number].spelling;
  return types;
}

size_t Signature::findDonor(size_t result) const {
  return std::find_if(parameters.begin(), parameters.end(),
                      [&](const Parameter &parameter) {
                        return parameter.donation == int64_t(result);
                      }) -
         parameters.begin();
}

std::string Signature::nameParameter(size_t number) const {
  if (number < countArguments())
    return "argument " + std::to_string(number);
  size_t result = order.find('t');
  for (size_t earlier = countArguments(); earlier < number; ++earlier)
    result = order.find('t', result + 1);
  return "result " + std::to_string(result);
}

std::vector<std::vector<int64_t>>
Signature::getResultShapes(const std::vector<int64_t> &open) const {
  std::vector<std::vector<int64_t>> shapes;
  auto next = open.begin();
  for (size_t number = countArguments(); number < parameters.size(); ++number) {
    for (int64_t &size : shapes.emplace_back(parameters[number].sizes)) {
      if (size == kDynamic && next == open.end())
        throw Error("the results of '" + name + "' have dynamic sizes, but " +
                    name + "_sizes is missing");
      if (size == kDynamic)
        size = *next++;
    }
  }
  return shapes;
}

std::string launch::writeSignatures(const std::vector<Signature> &signatures) {
  Writer writer;
  writer.stream << 'v' << kVersion << ' ';
  std::vector<Signature> copy = signatures;
  visit(writer, copy, kVersion);
  return writer.stream.str();
}

std::vector<Signature> launch::readSignatures(const std::string &text) {
  Reader reader = {std::istringstream(text)};
  unsigned version = 1;
  if (reader.stream.peek() == 'v')
    reader.stream.ignore() >> version;
  if (version > kVersion)
    throw Error("this library's signatures are of version " +
                std::to_string(version) + ", and this Lanewise reads up to " +
                std::to_string(kVersion) +
                "; upgrade Lanewise, or compile the library again");
  std::vector<Signature> signatures;
  visit(reader, signatures, version);
  if (!reader.stream)
    throw Error("this library is from a Lanewise that did not record what its "
                "functions need of their arguments; compile it again");
  return signatures;
}

const Signature &launch::findEntry(const std::vector<Signature> &signatures,
                                   const std::string &name,
                                   const std::string &option) {
  std::string known;
  for (const Signature &signature : signatures) {
    if (signature.name == name)
      return signature;
    known += (known.empty() ? "" : ", ") + signature.name;
  }
  throw Error("there is no kernel or public host function '" + name + "'; " +
              (known.empty() ? "the program has none"
                             : "give " + option + " one of: " + known));
}

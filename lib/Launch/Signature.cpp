//===- Signature.cpp - The entry points of a program --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The text is the fields in order, with strings quoted and a count before each
// list.
//
//===----------------------------------------------------------------------===//

#include "Launch/Signature.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

using namespace mlir::lane;
using namespace mlir::lane::launch;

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
void visit(Io &io, std::vector<Signature> &signatures) {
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
  // Older libraries end before this.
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

std::string launch::writeSignatures(const std::vector<Signature> &signatures) {
  Writer writer;
  std::vector<Signature> copy = signatures;
  visit(writer, copy);
  return writer.stream.str();
}

std::vector<Signature> launch::readSignatures(const std::string &text) {
  Reader reader = {std::istringstream(text)};
  std::vector<Signature> signatures;
  visit(reader, signatures);
  return signatures;
}

//===- Argument.h - One --arg, as a program receives it ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_ARGUMENT_H
#define LANEWISE_LIB_LAUNCH_ARGUMENT_H

#include "Launch/Npy.h"
#include "Launch/Signature.h"

#include <functional>
#include <iosfwd>

namespace mlir::lane::launch {

/// Gives zeroed memory that the program can reach.
using Allocator = std::function<char *(size_t bytes)>;

class Argument {
public:
  /// `text` is a `.npy` file, a shape such as `64x8xf32`, or a scalar such as
  /// `i32=7`. Throws `Error` if it does not fit `parameter`.
  Argument(const std::string &text, const Parameter &parameter,
           const Allocator &allocate);

  bool isMemRef() const { return parameter->isMemRef; }

  /// Appends the scalar, or the fields of the memref's descriptor.
  void flatten(std::vector<uint64_t> &words) const;

  /// The memref's present values, in C order.
  Array read() const;
  void print(std::ostream &os) const;

private:
  void layOut(bool preferFortran, const Allocator &allocate);
  /// Calls `visit` with each element's address, in C or Fortran order.
  void forEachElement(bool fortran,
                      const std::function<void(char *)> &visit) const;

  const Parameter *parameter;
  DType type = {};
  uint64_t scalar = 0;
  char *base = nullptr;
  int64_t offset = 0;
  std::vector<int64_t> sizes, strides;
};

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_ARGUMENT_H

//===- Npy.h - NumPy's file format ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_NPY_H
#define LANEWISE_LIB_LAUNCH_NPY_H

#include "Launch/Error.h"

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace mlir::lane::launch {

/// A little-endian NumPy type: kind `b`, `i`, `u` or `f`, and a size.
struct DType {
  char kind;
  unsigned bytes;

  /// NumPy's name, such as `float32`.
  std::string str() const;
};

struct Array {
  DType type;
  std::vector<int64_t> shape;
  bool isFortranOrder = false;
  std::string data;
};

/// The most bytes that one array may have.
constexpr int64_t kMaxArrayBytes = int64_t(1) << 34;

/// The bytes of an array of this shape. Throws if it is past the limit.
int64_t countBytes(const std::vector<int64_t> &shape, unsigned elementBytes);

/// Reads versions 1 to 3, in either byte order. Throws `Error`.
Array readNpy(const std::string &path);
Array parseNpy(std::istream &file);

/// Replaces `path` only once the whole file is written. Throws `Error`.
void writeNpy(const std::string &path, const Array &array);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_NPY_H

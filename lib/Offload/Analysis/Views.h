//===- Views.h - Memrefs as strided memory ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_VIEWS_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_VIEWS_H

#include "Offload/Analysis/Sizes.h"

namespace mlir::lane::offload {

/// The widest access of a thread, to which each dense tensor is aligned.
constexpr unsigned kVectorBytes = 16;
/// A line of the cache.
constexpr int64_t kLineBytes = 128;

/// Strided memory. The offset and the strides count elements.
struct View {
  static View getDense(Value memref, const Shape &shape);
  bool isDense() const;

  /// Any memref over the same allocation.
  Value memref;
  Size offset;
  Shape sizes, strides;
};

/// The memref behind all views of its elements.
Value findBase(Value memref);
/// Whether its allocation is known to start at a multiple of 16 bytes.
bool startsAligned(Value memref);
/// Whether `memref` is an argument of a function, with the attribute `name`.
bool hasAttribute(Value memref, StringRef name);

/// The builder is on the host.
class Views {
public:
  Views(CodeBuilder &b, Sizes &sizes) : b(b), sizes(sizes) {}

  View describe(Value memref);
  View allocate(const Shape &shape, Type element);
  Value toMemRef(const View &view);

private:
  std::optional<View> follow(Operation *op);

  CodeBuilder &b;
  Sizes &sizes;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_VIEWS_H

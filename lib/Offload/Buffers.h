//===- Buffers.h - The memory of each tensor --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_BUFFERS_H
#define LANEWISE_LIB_OFFLOAD_BUFFERS_H

#include "Offload/Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// The widest access of a thread, to which each tensor is aligned.
constexpr unsigned kVectorBytes = 16;

/// Strided memory. The offset and the strides count elements.
struct Buffer {
  /// Any memref over the same allocation.
  Value memref;
  Size offset;
  Shape sizes, strides;
  /// Whether the allocation is known to start at a multiple of 16 bytes.
  bool isAligned = false;
};

/// The element of a tensor whose elements are all the same. Null for others.
Value findSplat(Value tensor);

/// Views and constants need no kernel, and get their memory when it is first
/// asked for. The builder is on the host, before the launch that is to come.
class Buffers {
public:
  Buffers(CodeBuilder &b, Sizes &sizes, SymbolTable &symbols)
      : b(b), sizes(sizes), symbols(symbols) {}

  /// Of a tensor or memref.
  Buffer get(Value shaped);
  /// For a result that is about to be computed. A memref is its own memory.
  Buffer allocate(Value shaped);
  Buffer allocate(const Shape &shape, Type element);

  Value toMemRef(const Buffer &buffer);
  /// Makes each `tensor.extract` and `tensor.dim` in `root` use memory.
  void replaceTensorReads(Operation *root,
                          function_ref<void(Value, Value)> onReplace = nullptr);
  /// Copies the results of `function` that were not computed in their place,
  /// and erases `replaced`, whose other users get tensors over their buffers.
  void finish(func::FuncOp function, ArrayRef<Operation *> replaced);

private:
  Buffer describe(Value memref);
  std::optional<Buffer> findView(Operation *op);
  Buffer makeConstant(ElementsAttr elements);
  Buffer makeDense(const Buffer &buffer);
  Value findDestination(Value tensor);

  CodeBuilder &b;
  Sizes &sizes;
  SymbolTable &symbols;
  DenseMap<Value, Buffer> known;
  DenseSet<Value> filledDestinations;
  unsigned constants = 0;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_BUFFERS_H

//===- KernelBuilder.h - Builds kernels and launches ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_KERNELBUILDER_H
#define LANEWISE_LIB_OFFLOAD_KERNELBUILDER_H

#include "Offload/Fusion.h"
#include "Offload/Offload.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <map>
#include <set>

namespace mlir::lane::offload {

/// The kernels of one target. Equal ones are kept once.
class KernelModule {
public:
  KernelModule(SymbolTable &outer, const Target &target)
      : outer(outer), target(target) {}

  /// Takes `kernel`, which is in no module, and gives it or its equal.
  gpu::GPUFuncOp insert(gpu::GPUFuncOp kernel);
  /// Simplifies the kernels, once no more are to be compared with them.
  void finish();

  SymbolTable &outer;
  Target target;

private:
  gpu::GPUModuleOp module;
  std::optional<SymbolTable> symbols;
  std::multimap<size_t, gpu::GPUFuncOp> byHash;
};

/// Which axis a thread takes several neighbouring elements of, as a vector.
struct Lanes {
  int axis = kNoAxis;
  unsigned width = 1;
};

/// Builds host code, and within `launch` a kernel. A kernel may use any value
/// of the host's, which then becomes an argument.
class KernelBuilder : public CodeBuilder {
public:
  KernelBuilder(KernelModule &kernels, const OffloadOptions &options,
                Sizes &sizes);
  KernelBuilder(const KernelBuilder &) = delete;

  struct Grid {
    Value x, y = {};
    /// The workgroups along x that form a cluster.
    unsigned peers = 1;
  };
  void launch(StringRef name, Grid grid, unsigned threads,
              function_ref<void()> body);
  Expression getThread();
  Expression getWorkgroup(gpu::Dimension dimension = gpu::Dimension::x);
  Value allocateShared(ArrayRef<int64_t> shape, Type element);

  /// These three build on the host, also when a kernel is being built.
  Expression getSize(const Size &size);
  Expression isMultiple(const Size &size, unsigned number);
  /// The memref of `access`, with a dimension for each of `axes`. With
  /// `hidesStrides`, its type leaves them all open.
  Value getView(const Access &access, ArrayRef<int> axes,
                bool hidesStrides = false);

  /// `place` has an index for each axis. These give and take a vector if
  /// `access` runs along the lanes.
  Value load(const Access &access, ArrayRef<Value> place, Lanes lanes);
  void store(const Access &access, Value value, ArrayRef<Value> place,
             Lanes lanes);
  Value broadcast(Value value, Lanes lanes);
  /// Sets the indices of `axes`, the outermost first, for the vector `number`
  /// of all that they span.
  void delinearize(const Fusion &fusion, Expression number, ArrayRef<int> axes,
                   Lanes lanes, Tuple &place);

  /// Whether each run of `elements` along `axis` starts at a multiple of its
  /// own size.
  Expression isAligned(const Access &access, int axis, unsigned elements);
  /// Calls `launch` with the widest vectors that `fusion` allows along `axes`.
  /// If that shows only at run time, it does so in each side of a branch.
  /// The kernel reads no input that has one of the axes `unread`.
  void withWidths(const Fusion &fusion, ArrayRef<int> axes,
                  function_ref<void(unsigned)> launch, Axes unread = 0);

  /// Adds to what `explain` says of the group that is being launched.
  void note(const Twine &text) { notes.insert(text.str()); }

  const Target &target;
  const OffloadOptions &options;
  Sizes &sizes;
  Buffers buffers;
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> notes;

private:
  Value onHost(function_ref<Value()> build);
  Tuple capture();

  KernelModule &kernels;
  gpu::GPUFuncOp kernel;
  InsertPoint host;
  std::map<Size, Value> sizeValues;
  std::map<std::pair<const Access *, SmallVector<int>>, Value> views;
};

/// The axis among `axes` along which `access` has a stride of 1, if any.
int findContiguousAxis(const Access &access, Axes axes);
/// The axes of `access` that are among `axes`, with any contiguous one last.
SmallVector<int> orderAxes(const Access &access, Axes axes);
unsigned getElementBytes(const Access &access);
inline Expression divideUp(Expression number, Value divisor) {
  return number.apply<arith::CeilDivUIOp>(divisor);
}
inline Expression divideUp(Expression number, int64_t divisor) {
  return (number + (divisor - 1)) / divisor;
}

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_KERNELBUILDER_H

//===- KernelBuilder.h - Builds kernels and launches ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_KERNELBUILDER_H
#define LANEWISE_LIB_OFFLOAD_EMIT_KERNELBUILDER_H

#include "Offload/Emit/HostBuilder.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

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

/// Builds host code, and within `launch` a kernel. A kernel may use any value
/// of the host's, which then becomes an argument.
class KernelBuilder : public HostBuilder {
public:
  KernelBuilder(FusionOp op, KernelModule &kernels, Sizes &sizes);

  struct Grid {
    Value x, y = {};
    /// The workgroups along x that form a cluster.
    unsigned peers = 1;
    /// If not 0, a multiprocessor of NVIDIA's must have registers for this
    /// many.
    unsigned residents = 0;
  };
  void launch(StringRef name, Grid grid, unsigned threads,
              function_ref<void()> body);
  Expression getThread();
  Expression getWorkgroup(gpu::Dimension dimension = gpu::Dimension::x);
  /// Each part has the workgroups from its start to the next. `body` builds the
  /// part of a number, and gets the workgroup's place within it.
  void forOwnPart(ArrayRef<Value> starts,
                  function_ref<void(size_t, Expression)> body,
                  size_t first = 0);
  /// On the host: memory for the launches that follow.
  Value allocateGlobal(Value count, Type element);
  Value allocateShared(ArrayRef<int64_t> shape, Type element);

  /// `place` has an index for each axis. These give and take a vector if
  /// `access` runs along the packet.
  Value load(const Access &access, ArrayRef<Value> place, Packet packet);
  /// A load whose lookups in `place`, and whose `mask`, may be vectors. The
  /// mask may also be null.
  Value gather(const Access &access, ArrayRef<Value> place, Packet packet,
               Value mask);
  void store(const Access &access, Value value, ArrayRef<Value> place,
             Packet packet);
  /// A store that takes what `gather` does.
  void scatter(const Access &access, Value value, ArrayRef<Value> place,
               Packet packet, Value mask);
  /// An element of a vector. Any other value is the same in all slots.
  Value take(Value value, unsigned slot);
  /// A vector of `elements`.
  Value join(ArrayRef<Value> elements);
  Value broadcast(Value value, Packet packet);
  /// Sets the indices of `axes`, the outermost first, for the vector `number`
  /// of all that they span.
  void delinearize(const Fusion &fusion, Expression number, ArrayRef<int> axes,
                   Packet packet, Tuple &place);

private:
  Tuple capture();
  Tuple takePlace(ArrayRef<Value> place, Packet packet, unsigned slot);

  KernelModule &kernels;
  gpu::GPUFuncOp kernel;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_KERNELBUILDER_H

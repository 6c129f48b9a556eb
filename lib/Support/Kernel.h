//===- Kernel.h - A body of code that lanes run -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_KERNEL_H
#define LANEWISE_LIB_SUPPORT_KERNEL_H

#include "lanewise/Dialect/LaneOps.h"

#include <array>

namespace mlir::lane {

/// As `LoweringOptions::allocateWorkgroupMemory`.
using WorkgroupAllocator =
    function_ref<Value(OpBuilder &, Location, MemRefType, unsigned)>;

/// A function or the body of a `gpu.launch`, with what is known of its launch.
class Kernel {
public:
  /// `root` is the op that lowering may change.
  Kernel(Operation *op, Target target, Operation *root = nullptr,
         WorkgroupAllocator allocator = nullptr);

  /// Whether `op` has a body that is lowered on its own.
  static bool isKernel(Operation *op);

  /// The ops in the body of `op`, in order, without those of nested kernels.
  static SmallVector<Operation *> collectOps(Operation *op);

  template <typename OpT = Operation *>
  SmallVector<OpT> collect() const {
    SmallVector<OpT> found;
    for (Operation *inner : collectOps(op))
      if (auto match = dyn_cast<OpT>(inner))
        found.push_back(match);
    return found;
  }

  Operation *getOp() const { return op; }
  Region &getBody() const { return op->getRegion(0); }
  const Target &getTarget() const { return target; }
  unsigned getWaveSize() const { return target.getWaveSize(); }

  /// Whether all threads of a workgroup start here, rather than at a caller.
  bool isEntry() const { return entry; }

  const std::optional<std::array<unsigned, 3>> &getBlockSize() const {
    return blockSize;
  }

  /// Takes the block size from the IR again, after that has changed.
  void readBlockSize();

  /// The threads of a workgroup, or 0 if that is not known.
  unsigned getNumThreads() const;

  bool hasOnlyFullSubgroups() const {
    return getNumThreads() != 0 && getNumThreads() % getWaveSize() == 0;
  }

  /// Whether a symbol can be added beside the kernel's function.
  bool canAddGlobals() const;

  /// Whether workgroup memory comes from the embedding compiler.
  bool hasAllocator() const { return bool(allocator); }

  /// The workgroup memory that the kernel declares, or 2^63 - 1 if that is
  /// less.
  uint64_t getWorkgroupBytes() const;

  /// Bytes or words of workgroup memory that last for the whole kernel. Null
  /// after an error. A `gpu.launch` cannot state the alignment.
  Value declareWorkgroupMemory(Location location, MemRefType type,
                               unsigned alignment) const;

  static constexpr unsigned kMaxThreads = 1024;

private:
  Operation *op;
  Target target;
  Operation *root;
  WorkgroupAllocator allocator;
  bool entry;
  std::optional<std::array<unsigned, 3>> blockSize;
};

/// The dimension of which `value` is the thread id, if it is one.
std::optional<Dimension> getThreadDimension(Value value);

/// The location for ops that stand in for `op`, which remembers its name.
Location markImported(Operation *op);

/// The name of `op`, or of the op that the user wrote in its place.
StringRef getSourceName(Operation *op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_KERNEL_H

//===- TileKernel.h - What the tile ops of one kernel share -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_TILEKERNEL_H
#define LANEWISE_LIB_TILES_TILEKERNEL_H

#include "Plan/MatrixPlan.h"
#include "Plan/SharedLayout.h"
#include "Transforms/ValueBuilder.h"

namespace mlir::lane {

class TileKernel;

/// A thread's share of an accumulator.
struct Matrix {
  Value &at(unsigned row, unsigned column) {
    return values[row * columns + column];
  }

  unsigned rows = 0, columns = 0;
  Tuple values;
};

/// Builds the code of a tile op. Offsets into workgroup memory are `i32` bytes
/// from the start of the kernel's arena.
class TileBuilder : public ValueBuilder {
public:
  TileBuilder(TileKernel &tiles, Operation *op);

#define LANEWISE_BINARY(NAME, OP)                                              \
  template <typename T>                                                        \
  Value NAME(Value lhs, T rhs) {                                               \
    return make<arith::OP>(lhs, rhs);                                          \
  }
  LANEWISE_BINARY(add, AddIOp)
  LANEWISE_BINARY(sub, SubIOp)
  LANEWISE_BINARY(mul, MulIOp)
  LANEWISE_BINARY(div, DivUIOp)
  LANEWISE_BINARY(rem, RemUIOp)
#undef LANEWISE_BINARY

  template <typename T>
  Value isBelow(Value lhs, T rhs) {
    return compare(Predicate::ult, lhs, rhs);
  }
  template <typename T>
  Value isEqual(Value lhs, T rhs) {
    return compare(Predicate::eq, lhs, rhs);
  }
  Value both(Value lhs, Value rhs);
  Value either(Value lhs, Value rhs) {
    return invert(both(invert(lhs), invert(rhs)));
  }
  Value toI32(Value value) { return resize(value, getI32Type()); }
  Value toI64(Value value) { return resize(value, getI64Type()); }
  Value toIndex(Value value) { return resize(value, getIndexType()); }
  Value toVector(ArrayRef<Value> elements) {
    return join(elements,
                VectorType::get(elements.size(), elements[0].getType()));
  }
  /// Between scalars and one-dimensional vectors of the same size.
  Value bitcast(Value value, Type type);

  /// To a float `element` that is no wider.
  Value round(Value value, Type element);

  /// Keeps what is computed from `word` inside this branch. Hoisted, the sums
  /// of a rare path would hold registers all through the main loop.
  Value pin(Value word);

  /// Moves the other side of a branch on the result out of the way of the
  /// instruction cache.
  Value likely(Value condition);

  /// A branch, unless `condition` is a constant.
  void when(Value condition, function_ref<void()> onTrue,
            function_ref<void()> onFalse = nullptr);
  void loop(Value from, Value to, unsigned step,
            function_ref<void(Value)> body);
  void barrier();

  Value read(Value offset, Type type);
  void write(Value offset, Value value);
  /// The `i64` address of an offset, within workgroup memory.
  Value getAddress(Value offset);
  Value getLinear(const plan::SharedLayout &layout, Value row, Value column);
  Value swizzle(const plan::SharedLayout &layout, Value offset);
  /// The swizzled offset `own`, moved by rows and columns that share no bit
  /// with those that it was made of.
  Value advance(const plan::SharedLayout &layout, Value start, Value own,
                unsigned rows, unsigned columns);

  /// The first place along `dimension` that this subgroup, or thread, holds.
  Value getSubgroupStart(unsigned dimension, unsigned extent);
  Value getThreadStart(unsigned dimension, unsigned extent);
  Value getSubgroupPosition(unsigned dimension);

  Matrix unpack(Value acc);
  Value pack(const Matrix &matrix, Type acc);

  TileKernel &tiles;
};

/// A private variable of each thread, which LLVM keeps in registers.
class Variable {
public:
  /// Starts as zero.
  Variable(TileKernel &tiles, Type type);

  Value get(TileBuilder &b) const;
  void set(TileBuilder &b, Value value) const;
  /// Adds one, and gives the old value.
  Value step(TileBuilder &b) const;

private:
  Value memory;
};

class TileKernel {
public:
  TileKernel(const Kernel &kernel, plan::Engine engine, plan::AccLayout layout);

  const Target &getTarget() const { return kernel.getTarget(); }
  bool has(Feature feature) const { return getTarget().has(feature); }
  unsigned getNumThreads() const { return kernel.getNumThreads(); }
  unsigned getNumSubgroups() const {
    return getNumThreads() / kernel.getWaveSize();
  }

  /// Gives the offset of more of the arena.
  unsigned allocate(unsigned bytes, unsigned alignment = plan::kChunkBytes);
  /// What may still be allocated.
  unsigned getSpareBytes() const;

  /// The kernel starts and ends with a barrier, if any code asks for one.
  TileBuilder beforeStart(bool needsBarrier = true);
  TileBuilder afterStart();
  TileBuilder beforeEnd(bool needsBarrier = true);
  TileBuilder afterEnd();

  /// A thread's share of `type`, with no values yet.
  Matrix getShare(AccType type) const;
  VectorType getRegisterType(AccType type) const;

  /// Declares the arena, and gives accumulators their register types. Fails if
  /// the chip has too little memory.
  LogicalResult finish();

  const Kernel &kernel;
  const plan::Engine engine;
  const plan::AccLayout layout;
  Value arena, thread, lane;
  /// Known to the back end to be the same in all lanes.
  Value subgroup;
  DenseMap<Value, Matrix> packed;

private:
  Value declareArena(TileBuilder &b);
  void convertAccumulators();

  Operation *start, *end;
  bool keepsStart = false, keepsEnd = false;
  unsigned bytes = 0, alignment = plan::kChunkBytes;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_TILEKERNEL_H

//===- TileBuilder.h - Builds the code of tile ops --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_TILEBUILDER_H
#define LANEWISE_LIB_TILES_EXPAND_TILEBUILDER_H

#include "Support/Expression.h"
#include "Support/ValueBuilder.h"
#include "Tiles/Notes.h"

namespace mlir::lane {

/// A row and a column that are known only at run time.
using Spot = std::array<Expression, 2>;

/// What the lane or subgroup `id` adds to a place.
Spot locateDigits(const plan::TileLayout &layout, plan::Source source,
                  Expression id);

/// One serves a whole kernel, and all its expressions refer to it. Offsets into
/// workgroup memory are `i32` bytes from the start of the kernel's arena.
class TileBuilder : public ValueBuilder {
public:
  explicit TileBuilder(const Kernel &kernel);
  TileBuilder(const TileBuilder &) = delete;

  /// The subgroups that run the code that is being built.
  struct Role {
    unsigned first, subgroups;
    /// The name of their barrier.
    unsigned barrier;
  };

  /// The names of barriers: 0 is the workgroup's, and the roles' come next.
  static constexpr unsigned kFirstTurnBarrier = 8;

  bool has(Feature feature) const { return getTarget().has(feature); }
  Expression number(int64_t value) { return of(i32(value)); }

  /// These count within the role. The back end knows that all lanes have the
  /// same subgroup.
  Expression getThread() { return thread - role.first * getWaveSize(); }
  Expression getSubgroup() { return subgroup - role.first; }
  Expression getLane() { return lane; }
  unsigned getNumThreads() const { return role.subgroups * getWaveSize(); }

  /// What this lane's, or this subgroup's, number adds to a place.
  Spot locate(const plan::TileLayout &layout, plan::Source source);
  /// The place of this thread's first register.
  Spot locate(const plan::TileLayout &layout);
  /// Whether this lane, or subgroup, is the first that holds its elements.
  Expression holdsOriginal(const plan::TileLayout &layout, plan::Source source);

  /// Whether both are.
  Expression holdsOriginal(const plan::TileLayout &layout) {
    return holdsOriginal(layout, plan::Source::Subgroup) &
           holdsOriginal(layout, plan::Source::Lane);
  }

  /// Rounds or widens floats.
  Value toElement(Value value, Type element);

  /// Lets no computation of `values`, nor with them, move past this point.
  Tuple pin(ArrayRef<Value> values);
  /// Keeps what `body` computes from the thread's number in this place.
  /// Hoisted, the addresses of a rare path would hold registers all through the
  /// main loop.
  void confine(function_ref<void()> body);
  /// Moves the other side of a branch on the result out of the way of the
  /// instruction cache.
  Expression likely(Expression condition);

  void loop(Value from, Value to, unsigned step,
            function_ref<void(Expression)> body);
  /// A loop that carries values.
  Tuple fold(unsigned count, ValueRange start,
             function_ref<Tuple(Expression, Tuple)> body);
  /// Runs `body` in one lane of the subgroup, always the same one.
  void inOneLane(function_ref<void()> body);
  /// For the subgroups of the role.
  void barrier();

  Value read(Value offset, Type type);
  void write(Value offset, Value value);

  /// Each of these builds `body` elsewhere. The kernel starts and ends with a
  /// barrier for all roles, if any code asks for one. Only the workers run what
  /// comes just before the end.
  void before(Operation *op, function_ref<void()> body);
  void beforeStart(function_ref<void()> body, bool needsBarrier = true);
  void afterStart(function_ref<void()> body);
  void beforeEnd(function_ref<void()> body, bool needsBarrier = true);
  void afterEnd(function_ref<void()> body);
  /// The same, as the last thing that the present role does.
  void atEndOfRole(function_ref<void()> body);

  /// Declares the arena. Fails if there is nowhere to do that.
  LogicalResult finish();

  Role role;
  Value arena;

private:
  void inRole(Role other, InsertPoint point, function_ref<void()> body);

  Role everyone;
  Expression thread, lane, subgroup;
  Operation *start, *end;
  bool keepsStart = false, keepsEnd = false;
};

/// A private variable of each thread, which LLVM keeps in registers.
class Variable {
public:
  /// Starts as zero. The type is `i32` by default.
  explicit Variable(TileBuilder &b, Type type = {});

  Expression get() const;
  void set(Value value) const;
  /// Adds one, and gives the old value.
  Expression step() const;

private:
  TileBuilder *b;
  Value memory;
};

/// Waits until the phase of that parity is complete.
void waitForSignal(ValueBuilder &b, Value memory, Value at, Value parity);

/// A row of barriers in memory, which are used in turn.
class Signals {
public:
  Signals(TileBuilder &b, unsigned offset, unsigned count)
      : b(b), offset(offset), count(count) {}

  /// Makes them when the kernel starts.
  void initialize(unsigned arrivals) const;
  Expression getOffset(Expression step) const;
  /// Waits until use number `step` is complete.
  void wait(Expression step) const;

private:
  TileBuilder &b;
  unsigned offset, count;
};

/// The first op from `from` on that holds a copy or speaks to peers, or else
/// the end of its block.
Operation *findNextCopy(Operation *from);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_TILEBUILDER_H

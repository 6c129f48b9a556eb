//===- ValueBuilder.h - Shorthands for per-lane arithmetic ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_VALUEBUILDER_H
#define LANEWISE_LIB_SUPPORT_VALUEBUILDER_H

#include "Plan/LaneFormula.h"
#include "Support/CodeBuilder.h"
#include "Support/Kernel.h"
#include "Support/Shapes.h"
#include "mlir/IR/Builders.h"

namespace mlir::lane {

/// Builds vendor-neutral code in which no lane looks at another.
class ValueBuilder : public CodeBuilder {
public:
  using Predicate = arith::CmpIPredicate;

  /// Inserts before `op`, at its location.
  ValueBuilder(const Kernel &kernel, Operation *op)
      : CodeBuilder(op->getLoc(), op), kernel(&kernel) {}

  const Kernel &getKernel() const { return *kernel; }
  const Target &getTarget() const { return kernel->getTarget(); }
  unsigned getWaveSize() const { return kernel->getWaveSize(); }

  /// The integer type with one bit for each lane.
  Type getMaskType() { return getIntegerType(getWaveSize()); }

  /// The integers of `type`'s shape and width.
  Type getBitsType(Type type);
  unsigned getElementWidth(Type type);

  /// A scalar, or a splat if `type` is a vector.
  Value constant(Type type, TypedAttr element);
  Value constant(Type type, const APInt &value);
  Value constant(Type type, int64_t value);
  Value i32(int64_t value) { return constant(getI32Type(), value); }
  Value boolean(bool value) { return constant(getI1Type(), value); }
  Value mask(plan::LaneSet lanes) {
    return constant(getMaskType(), int64_t(lanes));
  }
  Value zero(Type type) {
    return fromBits(constant(getBitsType(type), 0), type);
  }

  template <typename OpT>
  Value make(Value lhs, Value rhs) {
    return createOrFold<OpT>(lhs, rhs);
  }
  template <typename OpT>
  Value make(Value lhs, int64_t rhs) {
    return make<OpT>(lhs, constant(lhs.getType(), rhs));
  }

  Value compare(Predicate predicate, Value lhs, Value rhs) {
    return createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
  }
  Value compare(Predicate predicate, Value lhs, int64_t rhs) {
    return compare(predicate, lhs, constant(lhs.getType(), rhs));
  }
  Value invert(Value value) { return make<arith::XOrIOp>(value, -1); }

  Value select(Value condition, Value onTrue, Value onFalse) {
    return createOrFold<arith::SelectOp>(condition, onTrue, onFalse);
  }
  Tuple select(Value condition, const Tuple &onTrue, const Tuple &onFalse);

  /// Extends, truncates or casts between integers and indices.
  Value resize(Value value, Type type, bool isSigned = false);
  Value toBits(Value value);
  Value fromBits(Value bits, Type type);

  /// The scalars of a vector in row-major order; a scalar gives itself.
  Tuple split(Value value);
  Value join(ArrayRef<Value> elements, Type type);
  Value toVector(ArrayRef<Value> elements) {
    return join(elements,
                VectorType::get(elements.size(), elements[0].getType()));
  }
  /// The bits of `values`, in order, as scalars of `type`.
  Tuple regroup(ArrayRef<Value> values, Type type);
  Value toWords(ArrayRef<Value> values) {
    return toVector(regroup(values, getI32Type()));
  }

  /// Applies `fn` to each scalar of `value`.
  Value mapElements(Value value, function_ref<Value(Value)> fn) {
    Tuple results = llvm::map_to_vector<2>(split(value), fn);
    return join(results,
                withElement(value.getType(), results.front().getType()));
  }

  /// These are all `i32`.
  Value laneId();
  Value position(Cluster cluster);
  Value laneAt(Cluster cluster, Value position);
  Value threadId();
  Value numThreads();
  Value subgroupId();
  Value numSubgroups();
  Value evaluate(const plan::LaneFormula &formula);
  Value countBits(Value mask);
  Value lowestBit(Value mask);
  Value highestBit(Value mask);

  /// Tests the lane id for membership of `lanes`.
  Value isLaneIn(plan::LaneSet lanes);

  /// The mask of the lanes that differ from `lane` only in `bits`.
  Value maskAround(Value lane, unsigned bits);
  /// The mask of the lanes below this one, or above it.
  Value maskBefore(bool reverse);

private:
  Value blockSize(unsigned dimension);

  const Kernel *kernel;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_VALUEBUILDER_H

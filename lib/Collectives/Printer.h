//===- Printer.h - What a vendor's conversion provides ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_PRINTER_H
#define LANEWISE_LIB_COLLECTIVES_PRINTER_H

#include "Plan/MovePlan.h"
#include "Support/ValueBuilder.h"

namespace mlir::lane {

class Kernel;

/// Prints single instructions as a vendor's ops, and decides nothing. Words,
/// lanes and offsets are `i32`. A method that names a feature is called only on
/// chips that have it. `members` is the mask of the lanes that run the
/// instruction together, which only NVIDIA needs.
class Printer {
public:
  virtual ~Printer() = default;

  /// One step of a plan that is neither a select nor a gather.
  virtual Value move(ValueBuilder &builder, const plan::Step &step, Value word,
                     Value old, Value members) const = 0;

  /// Reads `word` from `lane`, whose bits above the wave size are ignored.
  virtual Value gather(ValueBuilder &builder, Value word, Value lane,
                       Value members) const = 0;

  /// The number of bits of `mask` below this lane's.
  virtual Value countBelow(ValueBuilder &builder, Value mask) const {
    return builder.countBits(
        builder.make<arith::AndIOp>(mask, builder.maskBefore(false)));
  }

  /// `maxnumf` or `minnumf` in a form that needs no device library.
  virtual Value pickNumber(ValueBuilder &, bool /*isMax*/, Value, Value,
                           arith::FastMathFlags) const {
    return lacks();
  }

  /// `word`, in a form whose value the back end cannot see.
  virtual Value hide(ValueBuilder &, Value word) const { return word; }

  /// Keeps the back end from misreading a kernel that is fully lowered.
  virtual void guard(const Kernel &) const {}

  /// Feature `ballot`.
  virtual Value ballot(ValueBuilder &, Value /*predicate*/,
                       Value /*members*/) const {
    return lacks();
  }

  /// Whether this lane is one of `lanes`.
  virtual Value isLaneIn(ValueBuilder &builder, plan::LaneSet lanes) const {
    return builder.isLaneIn(lanes);
  }
  /// Feature `readlane`; `lane` is the same in all lanes.
  virtual Value readLane(ValueBuilder &, Value /*word*/, Value /*lane*/) const {
    return lacks();
  }

  /// Features `permlane16_swap` and `permlane32_swap`: the upper lanes of
  /// `first` trade places with the lower lanes of `second`.
  virtual std::pair<Value, Value> swap(ValueBuilder &, unsigned /*bit*/,
                                       Value /*first*/,
                                       Value /*second*/) const {
    return {lacks(), {}};
  }

  /// Feature `shfl`: a shuffle within groups of `width` neighbouring lanes.
  virtual Value shuffle(ValueBuilder &, ShuffleMode, Value /*word*/,
                        Value /*offset*/, unsigned /*width*/,
                        Value /*members*/) const {
    return lacks();
  }
  /// The lanes that happen to run together.
  virtual Value activeMask(ValueBuilder &) const { return lacks(); }

  /// Feature `redux` for an `i32`, or `redux_f32`.
  virtual Value redux(ValueBuilder &, AllReduceOperation, Value /*value*/,
                      Value /*members*/) const {
    return lacks();
  }

  /// Feature `match`, for an `i32` or `i64`.
  virtual Value match(ValueBuilder &, Value /*value*/,
                      Value /*members*/) const {
    return lacks();
  }

  /// Feature `movmatrix`.
  virtual Value transpose(ValueBuilder &, Value /*word*/) const {
    return lacks();
  }

private:
  static Value lacks() { llvm_unreachable("the target lacks this feature"); }
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_PRINTER_H

//===- Steps.h - The steps that make and merge fusions ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_STEPS_H
#define LANEWISE_LIB_OFFLOAD_FUSE_STEPS_H

#include "Offload/Fuse/Editor.h"
#include "Offload/HostCode.h"

namespace mlir::lane::offload {

class Memories;

/// Keeps sums of narrow floats in f32, where their schedule would not.
void widenSums(func::FuncOp function, Sizes &sizes);

/// Lets each store of a tensor wait for as long as nothing could tell. The ops
/// that read the old elements then come before it, however they are fused.
void sinkStores(Block &block, const Memories &memories);

/// Lets a map that only advances some state, such as a counter, wait likewise.
/// It can then work in place, and share its launch with others.
void sinkUpdates(Editor &editor, Block &block);

/// Turns the loads of a formula into reads, with masks for those in a branch.
void liftLoads(Block &part);

/// The numbers that the host could only compute once it has waited for an
/// element of a tensor. Kernels compute them instead, where they can.
class DeviceNumbers {
public:
  explicit DeviceNumbers(func::FuncOp function);

  bool containsAny(ValueRange values) const {
    return llvm::any_of(values,
                        [&](Value own) { return numbers.contains(own); });
  }
  /// Spells the stores to and loads from a subview at such offsets as slices of
  /// tensors.
  void liftSubviews(func::FuncOp function) const;
  /// Copies each slice at such offsets in a fusion, which may yet be inlined.
  void copySlices(Editor &editor) const;
  void sinkIntoKernels(func::FuncOp function) const;

private:
  void sinkInto(Block &body) const;

  DenseSet<Value> numbers;
};

/// Lets fusions write the parts of each `tensor.insert_slice` and
/// `tensor.concat` into their places.
void writeInPlace(Editor &editor, const DeviceNumbers &onDevice);

/// Lets windows read past the edges of a tensor, in place of a padded copy. If
/// that copy is also stuffed with zeros, each phase of the result gets a fusion
/// that sums only the real terms.
void foldPadding(Editor &editor);

/// Gives a convolution with few channels copies of its operands, in which some
/// taps and the channels are one axis.
void packChannels(Editor &editor);

/// Computes maps where their elements are read, through slices and under masks.
void inlineMaps(Editor &editor);

/// Lets each scan and sort compute the maps that follow it.
void absorbConsumers(Editor &editor);

/// Finds the reductions and the products that multiply a matrix by a few
/// vectors.
void formMatVecs(Editor &editor);
/// Lets each of those compute its vectors, if they are a norm.
void absorbNorms(Editor &editor);
/// Lets each of those compute the one map that reads its result.
void absorbEpilogues(Editor &editor);

/// Orders the dimensions of intermediate tensors to suit the products, and
/// copies those operands of convolutions that are given in another order.
void chooseLayouts(Editor &editor);
/// Aligns the rows of the large intermediate tensors that products read.
void padRowsOfOperands(Editor &editor);

/// Stores once what a fusion would store twice, in the same order.
void shareOutputs(Editor &editor);

/// Replaces each map that only moves the elements of constants by a constant.
void foldConstants(Editor &editor);
/// Whether that can read `tensor`.
bool isConstant(Value tensor);

/// Moves the maps that prepare the weights of convolutions to the start of
/// their block, where they can share a launch.
void hoistPreparations(Editor &editor);

/// Makes neighbours of one kind that do not depend on each other parts of one
/// fusion, if their schedule takes several.
void batchParts(Editor &editor, Block &block);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_STEPS_H

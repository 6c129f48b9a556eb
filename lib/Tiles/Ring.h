//===- Ring.h - Stages of tiles in workgroup memory -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_RING_H
#define LANEWISE_LIB_TILES_RING_H

#include "Tiles/Tensor.h"

namespace mlir::lane {

class TensorMaps;

/// One of the tiles of every stage.
struct Part {
  /// The dimension of the tile's type that is contiguous in workgroup memory.
  unsigned getContiguousDimension() const {
    return tensor.isRowMajor != isTurned;
  }

  const Tensor &tensor;
  plan::SharedLayout layout;
  /// Whether the tensor's rows become columns.
  bool isTurned = false;
  /// The workgroups that share each load.
  unsigned peers = 1;
  /// Within a stage.
  unsigned offset = 0;
};

struct RingPlan {
  unsigned stages;
  std::vector<Part> parts;
  /// Whether a thread is done with one stage before it waits for the next.
  bool readsInOrder;
};

class Ring {
public:
  Ring(TileKernel &tiles, RingPlan plan);
  virtual ~Ring() = default;

  virtual void load(TileBuilder &b, ArrayRef<Window> windows) = 0;
  /// Gives the offset of the stage.
  virtual Value wait(TileBuilder &b) = 0;
  virtual StringRef describe() const = 0;

  ArrayRef<Part> getParts() const { return plan.parts; }

protected:
  Value getStage(TileBuilder &b, Value step) const;

  /// The slow path, which takes any strides and needs no alignment.
  static void copyElements(TileBuilder &b, const Part &part,
                           const Window &window, Value stage);

  RingPlan plan;
  unsigned offset, stageBytes = 0;
  /// How often each op has run.
  Variable loads, waits;
};

/// A ring whose copies finish in order, and are waited for by their number.
/// Barriers tell the other threads. On its own, it copies with plain loads.
class CountedRing : public Ring {
public:
  using Ring::Ring;

  void load(TileBuilder &b, ArrayRef<Window> windows) override;
  Value wait(TileBuilder &b) override;
  StringRef describe() const override { return "plain loads"; }

protected:
  virtual Value canCopy(TileBuilder &b, const Window &) const {
    return b.boolean(false);
  }
  virtual void copy(TileBuilder &, const Part &, const Window &,
                    Value /*stage*/) {}
  /// Ends the copies of one stage.
  virtual void commit(TileBuilder &) {}
  /// Waits until at most the copies of `stages` stages are in flight.
  virtual void waitForCopies(TileBuilder &, unsigned /*stages*/) {}
  virtual void barrier(TileBuilder &b) { b.barrier(); }

  /// A stage is copied in one way, so that the fast way has a single branch.
  Value canCopyAll(TileBuilder &b, ArrayRef<Window> windows) const;
  /// Holds back the write of `step` until its stage has been read.
  void protect(TileBuilder &b, Value step);

  /// Whether `window` can be copied in 16-byte chunks, zero past the edges.
  static Value canCopyChunks(TileBuilder &b, const Window &window);

  /// The 16 bytes that this thread copies in one round.
  struct Chunk {
    /// Within the tile in workgroup memory.
    Value offset;
    Value row, column;
  };
  static unsigned countRounds(const TileKernel &tiles, const Part &part);
  static Chunk getChunk(TileBuilder &b, const Part &part, unsigned round);
};

std::unique_ptr<Ring> createCpAsyncRing(TileKernel &tiles, RingPlan plan);
std::unique_ptr<Ring> createTmaRing(TileKernel &tiles, RingPlan plan,
                                    TensorMaps &maps);
std::unique_ptr<Ring> createRegisterRing(TileKernel &tiles, RingPlan plan);
std::unique_ptr<Ring> createLoadToLdsRing(TileKernel &tiles, RingPlan plan);
std::unique_ptr<Ring> createTdmRing(TileKernel &tiles, RingPlan plan);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_RING_H

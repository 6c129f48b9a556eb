//===- Ring.h - A queue of stages in workgroup memory -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_RING_H
#define LANEWISE_LIB_TILES_EXPAND_RING_H

#include "Tiles/Expand/Lines.h"
#include "Tiles/Expand/TensorMaps.h"

namespace mlir::lane {

class Ring {
public:
  Ring(TileBuilder &b, RingOp op);
  virtual ~Ring() = default;

  /// Takes a window for each tile.
  virtual void load(ArrayRef<Window> windows) = 0;
  SmallVector<SharedTile, 2> wait(RingWaitOp op) {
    return getTiles(waitForStage(op));
  }
  /// For a ring that has loaders.
  virtual void release(unsigned /*keep*/) {}

protected:
  /// Gives the number of the load.
  virtual Expression waitForStage(RingWaitOp op) = 0;

  SmallVector<SharedTile, 2> getTiles(Expression step) const;
  /// The slow path, which takes any strides and needs no alignment.
  void copyElements(const Window &window, const SharedTile &tile) const;

  TileBuilder &b;
  RingOp op;
  RingPlan plan;
  /// How often each op has run.
  Variable loads, waits;
};

/// The 16 bytes that a thread copies in one round.
struct Chunk {
  /// Spare threads repeat others of their round, so that all issue as many
  /// copies. Rounds cover `count` chunks, of which those past the tile lie
  /// outside it.
  static Chunk get(TileBuilder &b, const plan::Panels &panels, unsigned count,
                   unsigned round);

  /// The chunk of that number.
  static Chunk get(const plan::Panels &panels, Expression number);

  /// How far a round is from the first, in lines and elements, if that is the
  /// same in all threads.
  static std::optional<plan::Place> findDistance(const plan::Panels &panels,
                                                 unsigned threads,
                                                 unsigned count,
                                                 unsigned round);

  /// Within the tile in workgroup memory.
  Expression offset;
  Expression line, inner;
  /// How far the line is from that of the thread's first round, if all threads
  /// agree on that.
  std::optional<unsigned> step = std::nullopt;
};

/// The largest of the buffers that tiles are copied from.
constexpr int64_t kBufferBytes = INT32_MAX;

/// Where the chunks of a regular tile are, in a buffer of `bytes` that starts
/// at `address`.
class BufferSource {
public:
  BufferSource(TileBuilder &b, const Window &window);

  /// Past the edges this is outside the buffer, which gives zeros.
  Expression getPosition(const Chunk &chunk);

  Expression address, bytes;

private:
  const Window &window;
  /// Whether the buffer ends with the last line, which then needs no test.
  bool endsWithLines;
  std::optional<Lines> lines;
};

/// A ring whose copies finish in order, and are waited for by their number.
/// Barriers tell the other threads. On its own, it copies with plain loads.
class CountedRing : public Ring {
public:
  CountedRing(TileBuilder &b, RingOp op);

  void load(ArrayRef<Window> windows) override;

  /// All the rings of a kernel share one count.
  static void link(ArrayRef<CountedRing *> rings);

protected:
  Expression waitForStage(RingWaitOp wait) override;

  virtual Expression canCopy(const Window &) const { return b.truth(false); }
  virtual void copy(const Window &, const SharedTile &) {}
  /// The ring may have a faster way still for windows that lie inside.
  virtual bool favoursInside() const { return false; }
  virtual void copyInside(const Window &, const SharedTile &) {}
  /// Ends the copies of one stage.
  virtual void commit() {}
  /// What the copies of a stage add to the count.
  virtual unsigned getWeight() const { return 0; }
  virtual void waitForCopies(unsigned /*pending*/) {}
  void barrier();
  /// Shows all threads the stage that `wait` is for.
  void publish(RingWaitOp wait);

  /// A stage is copied in one way, so that the fast way has a single branch.
  Expression canCopyAll(ArrayRef<Window> windows) const;
  /// Whether `window` can be copied in 16-byte chunks, zero past the edges.
  Expression canCopyChunks(const Window &window) const;
  /// Holds back the write of `step` until its stage has been read.
  void protect(Expression step);

private:
  /// Whether multiplies read its tiles in the background.
  bool feedsEngine = false;
  SmallVector<CountedRing *> others;
  /// The rings with which this one shares the barrier of a wait.
  DenseSet<Operation *> shared;
  /// What other rings have added to the count since this one's last load.
  Variable foreign;
};

/// For each transport but tensor maps.
std::unique_ptr<CountedRing> createCountedRing(TileBuilder &b, RingOp op);
std::unique_ptr<CountedRing> createRegisterRing(TileBuilder &b, RingOp op);
std::unique_ptr<Ring> createMapRing(TileBuilder &b, RingOp op,
                                    ArrayRef<const GlobalMatrix *> matrices,
                                    TensorMaps &maps);

/// Makes the kernel's workgroups run in clusters, if any ring has peers.
void formCluster(TileBuilder &b);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_RING_H

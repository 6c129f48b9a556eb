//===- Notes.h - What each step writes on the tile ops ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_NOTES_H
#define LANEWISE_LIB_TILES_NOTES_H

#include "Collectives/Trace.h"
#include "Plan/Panels.h"
#include "Support/Kernel.h"
#include "Tiles/IR/TileDialect.h"

namespace mlir::lane {

using plan::operator+;

/// A discardable attribute that holds one number.
struct Note {
  std::optional<unsigned> find(Operation *op) const {
    if (auto number = op->getAttrOfType<IntegerAttr>(name))
      return number.getInt();
    return std::nullopt;
  }
  /// Zero if there is none.
  unsigned get(Operation *op) const { return find(op).value_or(0); }
  bool isOn(Operation *op) const {
    return op->getDiscardableAttr(name) != nullptr;
  }
  void set(Operation *op, unsigned value) const {
    op->setDiscardableAttr(name, Builder(op).getI32IntegerAttr(int(value)));
  }
  /// Gets it, and removes it.
  unsigned take(Operation *op) const {
    unsigned value = get(op);
    op->removeDiscardableAttr(name);
    return value;
  }

  StringLiteral name;
};

namespace notes {
/// On a kernel: how many steps have run on it.
constexpr Note kSteps = {"lane_tile.steps"};

/// On a multiply: the columns of one asynchronous instruction.
constexpr Note kWidth = {"lane_tile.width"};
/// On an op whose result is in tensor memory, or comes from there. On a kernel,
/// the columns that it needs.
constexpr Note kColumn = {"lane_tile.column"};
/// On a ring whose streams have become an ordinary pipeline.
constexpr Note kStreamed = {"lane_tile.streamed"};
/// On a ring that has loaders: a number that their copy of the op has too.
constexpr Note kLoaded = {"lane_tile.loaded"};

/// On an op that needs workgroup memory: where it is, and its size if the op
/// can do with more or less. For a store, the size is that for one subgroup.
constexpr Note kOffset = {"lane_tile.offset"}, kBytes = {"lane_tile.bytes"};
/// On a ring or a kernel: where its signals are.
constexpr Note kSignals = {"lane_tile.signals"};
/// On a kernel: where it drafts tensor maps.
constexpr Note kDrafts = {"lane_tile.drafts"};
/// On a kernel: the alignment of all its `kBytes`.
constexpr Note kAlignment = {"lane_tile.alignment"};

/// On a kernel: the workgroups of a cluster.
constexpr Note kCluster = {"lane_tile.cluster"};
/// On a kernel: that its launches are all known, and may be changed at will.
constexpr Note kInternal = {"lane_tile.internal"};
/// On a kernel: what its launches must add.
constexpr Note kDynamicBytes = {"lane_tile.dynamic_bytes"},
               kLoaderThreads = {"lane_tile.loader_threads"};
} // namespace notes

/// The last columns of a kernel's tensor memory hold the metadata, or the
/// scales, of one multiply.
constexpr unsigned kExtraColumns = 32;

/// That of the one result of `op`.
plan::TileLayout getLayout(Operation *op);
void setLayout(Operation *op, const plan::TileLayout &layout);

/// Null for plain arithmetic.
const plan::MatrixInstruction *getInstruction(MmaOp op);
void setInstruction(MmaOp op, const plan::MatrixInstruction *instruction);
plan::Engine getEngine(MmaOp op);

/// Where the result of `op` is.
enum class Home : uint8_t { Registers, WorkgroupMemory, TensorMemory };
Home getHome(AccToTileOp op);

struct RingPlan {
  struct Tile {
    plan::Panels panels;
    /// The workgroups that share each load, and how far apart they are.
    unsigned peers, peerStride = 1;
    /// Within a stage.
    unsigned offset = 0;
  };

  static RingPlan get(RingOp op);
  /// Keeps the transport, and the layout and the peers of each tile.
  void set(RingOp op) const;

  tile::Transport transport;
  SmallVector<Tile, 2> tiles;
  unsigned stages = 0, stageBytes = 0, alignment = 0;
};

//===----------------------------------------------------------------------===//
// Questions about settled ops
//===----------------------------------------------------------------------===//

/// Of a descriptor, a tile or an accumulator.
plan::Place getShape(Value value);
Type getElementType(Value value);
plan::Element getElement(MmaOp op);

/// Whether each line of a tile has an address of its own, as with a window or a
/// table.
inline bool hasScatteredLines(Value descriptor) {
  return !descriptor.getDefiningOp<DescriptorOp>();
}

/// No tensor map can stand for such a descriptor.
bool isMadeInLoop(Value descriptor);

/// The ring behind a ring, a stream or a tile; null for other tiles.
RingOp findRing(Value value);

/// The uses of tile `number` of each of the ring's waits.
SmallVector<OpOperand *> findReaders(RingOp ring, unsigned number);

/// The subgroups that hold accumulators.
unsigned countWorkers(const Kernel &kernel);

/// Adds what `--explain` says of `op`, if that is wanted.
void explain(std::vector<Trace> *traces, const Kernel &kernel, Operation *op,
             const Twine &text);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_NOTES_H

//===- Protocol.h - The rules of rings and multiplies -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_TILES_PROTOCOL_H
#define LANEWISE_LIB_SIMULATOR_TILES_PROTOCOL_H

#include "Simulator/Tiles/Memory.h"

namespace mlir::lane::sim {

/// Follows the loads, multiplies and waits of one workgroup, as the pages of
/// the ops define them. Its methods stand for the events of `TileMarkers.h`.
class TileProtocol {
public:
  void makeRing(Word id, Word stages);
  void load(Word ringId);
  void startStream(Word ringId, Word stream, int64_t count);
  void waitForLoad(Word ringId, Word stream, Word tiles);
  void multiply(Word result, llvm::ArrayRef<Word> tiles);
  void waitForMultiplies(Word result, Word operand, Word pending);
  void read(Word id) const;
  void forward(llvm::ArrayRef<Word> pairs);
  void end() const;

  /// The op that runs now.
  Place here;

private:
  using Source = const llvm::Instruction *;

  /// Multiplies count from 1, so that 0 is one that is always done.
  struct Multiply {
    Word number = 0;
    Source op = nullptr;
  };
  struct Stage {
    Source load = nullptr;
    Multiply lastReader;
  };
  struct Stream {
    Source op = nullptr;
    Word count = 0, waits = 0;
  };
  struct Ring {
    Source op = nullptr;
    std::vector<Stage> stages;
    /// The start of a stream counts as a wait, as it too ends the last tiles.
    Word loads = 0, waits = 0;
    Source lastWait = nullptr;
    /// The latest, if the ring takes streams.
    Word stream = 0;
  };
  /// A tile that wait number `wait` of `ring` gave, or an accumulator that
  /// cannot be read because of `inFlight`.
  struct Value {
    Word ring = 0, wait = 0;
    Multiply inFlight;
  };

  [[noreturn]] void fail(const llvm::Twine &message, Source other,
                         const char *note) const;
  void checkDrained(const Ring &ring, const char *note) const;

  std::map<Word, Ring> rings;
  llvm::DenseMap<Word, Stream> streams;
  llvm::DenseMap<Word, Value> values;
  Word started = 0, finished = 0;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_TILES_PROTOCOL_H

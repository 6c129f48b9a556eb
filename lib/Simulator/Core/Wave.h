//===- Wave.h - The lanes of one subgroup, as they run ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A value is flattened into cells of up to 64 bits, and each cell has one entry
// for each lane. Host code runs as a wave of one lane.
//
// Lanes that part wait at their blocks, and the earliest block runs first. As a
// loop's blocks come before its exits, lanes meet again as soon as they can.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_WAVE_H
#define LANEWISE_LIB_SIMULATOR_CORE_WAVE_H

#include "Simulator/Core/Memory.h"
#include "Simulator/Core/Ordering.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Twine.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <functional>
#include <stdexcept>
#include <vector>

namespace llvm {
class Instruction;
} // namespace llvm

namespace mlir::lane::sim {

/// What the program did wrong, with its place in the source.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Word = uint64_t;
using Lanes = uint64_t;
using Cell = unsigned;
using Cells = llvm::SmallVector<Cell, 2>;
using Dim3 = std::array<uint64_t, 3>;

constexpr unsigned kMostLanes = 64;

inline bool has(Lanes lanes, unsigned lane) { return lanes >> lane & 1; }

/// Why a value is undefined.
struct Cause {
  const char *what = nullptr;
  const llvm::Instruction *where = nullptr;
  /// For a result that is in flight, the epoch with whose end it is defined.
  Epoch until;
};

/// `(x, y, z)`.
std::string spell(const Dim3 &id);

/// `file:line:column: `, or nothing.
std::string locate(const llvm::Instruction *instruction);

/// The lanes in which a cell is undefined, and the cause in one of them.
struct Taint {
  Lanes lanes = 0;
  Cause cause;
  /// `Wave::multiplyFences` when ordinary code last wrote the cell.
  uint64_t written = 0;
};

class Wave;

struct Op {
  std::function<void(Wave &)> run;
  const llvm::Instruction *source;
};

/// A function, ready to run.
struct Code {
  std::vector<Op> ops;
  /// For each place at which lanes can wait, in order, the op that they run
  /// next.
  std::vector<size_t> places;
  unsigned numCells = 0;
  Cells parameters;
  std::vector<std::pair<Cell, Word>> constants;
  Cells undefined;
};

/// One call of a function.
struct Frame {
  std::vector<Word> words;
  std::vector<Taint> taints;
  std::vector<Lanes> waiting;
  llvm::BitVector occupied;
  std::vector<uint64_t> allocations;
  const Code *code = nullptr;
  /// The caller's state, and its cells for the results.
  const Op *returnTo = nullptr;
  Lanes callers = 0;
  Cells results;
};

struct BarrierRound;
struct Workgroup;

/// Where the waves of one workgroup run.
struct Dispatch {
  Memory &memory;
  unsigned waveSize = 1;
  std::string kernel;
  Dim3 grid = {1, 1, 1}, block = {1, 1, 1}, workgroup = {};
  /// The cells of private memory that hold an undefined value.
  llvm::DenseMap<uint64_t, Cause> undefinedMemory{0};
  /// Null on the host.
  Workgroup *shared = nullptr;

  bool isHost() const { return waveSize == 1; }
};

class Wave {
public:
  /// A wave that polls could go on, but probably only to poll again.
  enum class State : uint8_t { Running, Yielding, Polling, Blocked, Done };

  /// What a wave polls or is blocked for.
  struct Wait {
    std::function<bool()> isOver;
    /// As in "barrier 1".
    std::function<std::string()> describe;
  };

  Wave(Dispatch &dispatch, unsigned number);

  /// Gets ready to run `code` from its start, in all the lanes that exist.
  void start(const Code &code, llvm::ArrayRef<Word> arguments);

  /// Runs until a wait, the end, or `most` ops. Gives the number it ran.
  uint64_t run(uint64_t most);
  /// Stops, and runs the current op again once `reason` is over.
  void block(Wait reason) {
    state = State::Blocked;
    wait = std::move(reason);
    next = current;
  }

  Word *operator[](Cell cell) const { return words + size_t(cell) * size; }
  Taint &taint(Cell cell) const { return taints[cell]; }

  template <typename Fn>
  void forEach(Fn fn) const {
    if (active == all) {
      for (unsigned lane = 0, end = size; lane < end; ++lane)
        fn(lane);
      return;
    }
    for (Lanes left = active; left; left &= left - 1)
      fn(unsigned(llvm::countr_zero(left)));
  }

  /// The active lanes in which `cell` is not zero.
  Lanes test(Cell cell) const {
    Lanes lanes = 0;
    forEach([&, in = (*this)[cell]](unsigned lane) {
      lanes |= Lanes(in[lane] != 0) << lane;
    });
    return lanes;
  }

  /// Makes `out` undefined in those active lanes in which one of `inputs` is.
  void inherit(Cell out, llvm::ArrayRef<Cell> inputs) const {
    taints[out].lanes &= ~active;
    taints[out].written = multiplyFences;
    for (Cell input : inputs)
      if (taints[input].lanes)
        spoil(out, taints[input].lanes, taints[input].cause);
  }
  /// What is computed from a result in flight stays undefined after the wait.
  void spoil(Cell out, Lanes lanes, Cause cause) const {
    lanes &= active;
    if (!lanes || hasLanded(cause))
      return;
    taints[out].lanes |= lanes;
    taints[out].cause = {cause.what, cause.where};
  }
  /// Makes `out` the same register as `in`, which may be in flight.
  void rename(Cell out, Cell in) const;
  bool hasLanded(const Cause &cause) const {
    return cause.until.time && timeline.known.seen.has(cause.until);
  }
  Cause because(const char *what) const { return {what, current->source}; }

  /// Faults if `cell` is undefined in one of `lanes`, saying that `use` needs
  /// it.
  void require(Cell cell, const char *use, Lanes lanes = ~Lanes(0)) const;
  [[noreturn]] void
  fail(unsigned lane, const llvm::Twine &message, Cause cause = {},
       const llvm::Twine &note = "the value comes from here") const;
  /// The first line of a fault.
  std::string report(unsigned lane, const llvm::Twine &message) const;
  unsigned getFirstLane() const { return llvm::countr_zero(active); }

  /// Sends `lanes` to wait at `place`; `resume` then picks who runs.
  void send(Lanes lanes, unsigned place);
  void resume();
  void call(const Code &callee, llvm::ArrayRef<Cell> arguments,
            const Cells &results);
  void finish(llvm::ArrayRef<Cell> results);
  uint64_t allocatePrivate(uint64_t bytes);

  unsigned getNumber() const { return number; }
  Dim3 getThread(unsigned lane) const;
  const llvm::Instruction *getInstruction() const { return current->source; }

  Dispatch &dispatch;
  const unsigned size;
  State state = State::Done;
  Lanes active = 0, existing = 0, exited = 0;
  Timeline timeline;
  Wait wait;
  /// Counts the ops that it has run.
  uint64_t steps = 0;
  /// Its atomic loads since anything changed, and its registers at one of them.
  struct Spin {
    uint64_t changes = 0, loads = 0, due = 64;
    const Op *op = nullptr;
    uint64_t state = 0;
    bool repeats = false;
  } spin;
  /// After an atomic load of global memory: starts to poll, if nothing but a
  /// change of memory could end the loop that it is in.
  void detectSpin();
  /// The rounds of the barriers at which it has arrived, and has yet to wait.
  std::shared_ptr<BarrierRound> workgroupRound, clusterRound;

  /// Counts each start and each `wgmma.fence`.
  uint64_t multiplyFences = 0;
  bool hasFencedMultiplies = false;
  /// A register of the running function that a multiply in flight reads.
  struct Loan {
    Cell cell;
    Cause borrower;
    std::array<Word, 32> words;
  };
  std::vector<Loan> loans;
  /// The phases of mbarriers that its `tcgen05.commit`s have ended.
  Clock committedPhases;

private:
  Frame &push(const Code &code);
  void enter(Frame &frame);

  unsigned number;
  Lanes all;
  Word *words = nullptr;
  Taint *taints = nullptr;
  const Op *next = nullptr, *current = nullptr;
  /// Frames past `depth` are kept for the next call.
  std::vector<std::unique_ptr<Frame>> frames;
  size_t depth = 0;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_WAVE_H

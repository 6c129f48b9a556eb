//===- MatrixPlan.h - Matrix instructions, and who holds what ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_MATRIXPLAN_H
#define LANEWISE_LIB_PLAN_MATRIXPLAN_H

#include "lanewise/Target/Cluster.h"
#include "lanewise/Target/Target.h"

#include <array>

namespace mlir::lane::plan {

enum class Element : uint8_t { F16, BF16, I8, E4M3, E5M2, E4M3Fnuz, E5M2Fnuz };

inline unsigned getBytes(Element element) {
  return element <= Element::BF16 ? 2 : 1;
}

/// The families of matrix instructions, the fastest first.
enum class Engine : uint8_t { Tcgen05, Wgmma, MmaSync, Mfma, Wmma, Plain };

llvm::StringRef stringify(Engine engine);

struct MatrixInstruction {
  Engine engine;
  Feature feature;
  Element element;
  /// The bytes of K that one instruction takes.
  unsigned kBytes;
  /// The types as PTX spells them, tcgen05's kind, or AMD's intrinsic.
  const char *spelling;
  /// tcgen05's number for the element.
  unsigned format = 0;
};

const MatrixInstruction *findInstruction(const Target &target, Engine engine,
                                         Element element);

/// The bytes of K that a subgroup reads from a tile at once.
unsigned getKStepBytes(Engine engine);

/// tcgen05's instruction descriptor.
uint32_t encodeInstructionDescriptor(const MatrixInstruction &instruction,
                                     unsigned m, unsigned n,
                                     std::array<bool, 2> isKMajor);

/// How the rows, or the columns, of every accumulator of a kernel are shared
/// out. Within an atom, `lanes` take turns, `run` places at a time.
struct Axis {
  unsigned getPerAtom() const { return atom / lanes.size; }

  /// The places that a thread holds, counted from its first.
  llvm::SmallVector<unsigned> getOffsets(unsigned extent) const;

  /// How far apart the first places of neighbouring subgroups are.
  unsigned getSubgroupStep(unsigned extent) const {
    return isBlocked ? extent / subgroups.size : atom;
  }

  unsigned atom, run;
  Cluster lanes, subgroups;
  /// Whether a subgroup's atoms are neighbours, or subgroups take turns.
  bool isBlocked = false;
};

/// Rows, then columns. As these are independent, a reduced accumulator lies
/// with the rows or the columns that it came from.
using AccLayout = std::array<Axis, 2>;

/// The layout for accumulators of at least this size. Empty if they are too
/// small to give every subgroup a share.
std::optional<AccLayout> planAccumulators(Engine engine, unsigned waveSize,
                                          unsigned subgroups, unsigned rows,
                                          unsigned columns);

/// A place in an operand: along M or N, and along K.
struct Place {
  unsigned mn, k;
};

/// How a subgroup reads the operand for one atom and one step along K.
struct FragmentPlan {
  enum class Read : uint8_t { Plain, LdMatrix, Transposing };

  Read read;
  /// What each read gives a lane.
  unsigned bytes;
  /// What each bit of the lane's number adds to the place that it addresses.
  llvm::SmallVector<Place, 6> laneBits;
  /// Where each read starts; their results are joined in this order.
  llvm::SmallVector<Place> reads;
};

bool hasTransposingRead(const Target &target, Element element);

/// For `MmaSync`, `Mfma` and `Wmma`. `operand` is 0 for A and 1 for B.
FragmentPlan planFragment(const Target &target, Engine engine, Element element,
                          unsigned operand, bool isKMajor);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_MATRIXPLAN_H

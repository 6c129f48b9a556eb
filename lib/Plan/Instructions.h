//===- Instructions.h - Cross-lane instructions, as data --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_INSTRUCTIONS_H
#define LANEWISE_LIB_PLAN_INSTRUCTIONS_H

#include "Plan/Cost.h"
#include "Plan/LaneMap.h"
#include "lanewise/Target/Target.h"
#include "llvm/ADT/bit.h"

#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace mlir::lane::plan {

/// What a printer needs to tell apart.
enum class Opcode : uint8_t {
  Dpp,
  Dpp8,
  Permlane16,
  PermlaneX16,
  Permlane16Var,
  PermlaneX16Var,
  Permlane64,
  /// One result of a swap. The code is the lane bit, plus 1 for the second.
  Swap,
  /// A swap of a value with itself, and a select between its two results.
  SwapAndSelect,
  PermlaneBcast,
  PermlaneUp,
  PermlaneDown,
  PermlaneXor,
  ReadLane,
  WriteLane,
  Swizzle,
  /// For all four, the code is `offset + 32 * segment mask`.
  ShflUp,
  ShflDown,
  ShflBfly,
  ShflIdx,
  PortableXor,
  /// A per-lane index: ds_bpermute, shfl.idx or gpu.shuffle idx.
  Gather,
};

enum InstructionFlags : uint8_t {
  /// Stays in the register path, so the search may pair it with another.
  kRegisterPath = 1 << 0,
  /// Has DPP's row and bank masks and zero fill, and can fold into its user.
  kMasked = 1 << 1,
  /// The selectors are a vector register, which arithmetic must fill.
  kIndexed = 1 << 2,
  /// Where DPP needs wait states after a write of its source, so does this.
  kHazard = 1 << 3,
  kUniformResult = 1 << 4,
  /// Takes a uniform value and writes it whether the lane is active or not.
  kUniformSource = 1 << 5,
  kWave64Only = 1 << 6,
};

/// Lane i reads lane `((i ^ flip) & -width) + selector[i % period]`. A width of
/// 0 is as far as a gather reaches on the chip.
struct Selectors {
  unsigned period = 0, width = 0, flip = 0;
};

/// One row of the instruction table.
struct Instruction {
  /// A formatv string that takes `code - firstCode + firstArgument`.
  const char *spelling;
  Opcode opcode;
  Feature feature;
  unsigned flags;
  Cost cost;
  /// The immediate forms: `numCodes` of them from `firstCode`.
  unsigned firstCode = 0, numCodes = 1, firstArgument = 0;
  /// The lane that lane `i` reads with argument `n`; kFill if it has no source
  /// and keeps `old`; kDead if sources disagree on what the hardware does.
  int (*source)(int i, int n) = nullptr;
  /// In place of `source`, for instructions with free selectors.
  Selectors selectors;

  bool has(InstructionFlags flag) const { return flags & flag; }
};

/// An instruction with its immediate, for one wave size.
struct Control {
  const Instruction *instruction;
  unsigned code = 0;
  /// As `Instruction::source` gives. Unused with selectors.
  LaneMap sources;
  /// The row's selectors, with the width resolved.
  Selectors selectors;

  bool hasSelectors() const { return selectors.period != 0; }

  /// The first lane that the selector of `lane` can name.
  unsigned getBase(unsigned lane) const {
    return (lane ^ selectors.flip) & ~(selectors.width - 1);
  }

  /// The assembler's spelling, such as `v_mov_b32_dpp row_shl:3`.
  std::string str() const;
};

/// A set of register-path controls, by their numbers. The search spends most of
/// its time intersecting and walking these.
class ControlSet {
public:
  static ControlSet getFull() {
    ControlSet set;
    set.words.fill(~uint64_t(0));
    return set;
  }

  bool operator[](unsigned number) const {
    return words[number / 64] >> number % 64 & 1;
  }
  void set(unsigned number) {
    words.at(number / 64) |= uint64_t(1) << number % 64;
  }
  void reset(unsigned number) {
    words[number / 64] &= ~(uint64_t(1) << number % 64);
  }
  bool any() const {
    return std::accumulate(words.begin(), words.end(), uint64_t(0),
                           std::bit_or());
  }

  ControlSet &operator&=(const ControlSet &other) {
    return combine(other, std::bit_and());
  }
  ControlSet &operator|=(const ControlSet &other) {
    return combine(other, std::bit_or());
  }
  ControlSet operator&(ControlSet other) const { return other &= *this; }
  ControlSet operator|(ControlSet other) const { return other |= *this; }

  template <typename Fn>
  void forEach(Fn fn) const {
    for (unsigned word = 0; word < words.size(); ++word)
      for (uint64_t left = words[word]; left; left &= left - 1)
        fn(64 * word + llvm::countr_zero(left));
  }

private:
  template <typename Op>
  ControlSet &combine(const ControlSet &other, Op op) {
    std::transform(words.begin(), words.end(), other.words.begin(),
                   words.begin(), op);
    return *this;
  }

  std::array<uint64_t, 10> words = {};
};

/// The controls that one target has.
class Catalog {
public:
  /// Built once for each target; safe to call from any thread.
  static const Catalog &get(const Target &target);

  explicit Catalog(const Target &target);

  /// Register-path controls, and the others. Each list is in table order.
  llvm::ArrayRef<Control> getRegisterPath() const { return registerPath; }
  llvm::ArrayRef<Control> getCrossbar() const { return crossbar; }

  /// The first control with `opcode` and `code`, or null.
  const Control *find(Opcode opcode, unsigned code = 0) const;

  /// The register-path controls after which `lane` can hold the value of lane
  /// `source`, by reading it or by keeping its own.
  const ControlSet &getAbleToBring(unsigned lane, unsigned source) const {
    return ableToBring[lane * kMaxLanes + source];
  }

  /// Those that can give `lane` its own value, or with `fill` the fill, while
  /// it is enabled and they move the input.
  const ControlSet &getAbleToSpare(unsigned lane, bool fill) const {
    return ableToSpare[2 * lane + fill];
  }

private:
  std::vector<Control> registerPath, crossbar;
  std::vector<ControlSet> ableToBring, ableToSpare;
};

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_INSTRUCTIONS_H

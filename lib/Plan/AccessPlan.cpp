//===- AccessPlan.cpp - Between registers and workgroup memory ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/AccessPlan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <numeric>
#include <optional>

using namespace mlir::lane;
using namespace mlir::lane::plan;
using Kind = AccessPlan::Kind;

Place AccessPlan::locate(unsigned lane) const {
  Place place = {0, 0};
  for (auto [bit, step] : llvm::enumerate(laneBits))
    if (lane >> bit & 1)
      place = place + step;
  return place;
}

/// Whether the lane bits from `first` on step along `dim` by `step`, twice
/// that, and so on.
static bool lanesRun(const AccessPlan &plain, unsigned first, unsigned bits,
                     unsigned dim, unsigned step) {
  return llvm::all_of(llvm::seq(bits), [&](unsigned bit) {
    return plain.laneBits[first + bit] == along(dim, step << bit);
  });
}

/// ldmatrix and stmatrix move a word for each lane from eight lines of 16
/// bytes, up to four times. Eight lanes address the lines of each word.
static std::optional<AccessPlan> planMatrices(const TileLayout &registers,
                                              const Panels &memory,
                                              const AccessPlan &plain) {
  unsigned word = 4 / memory.elementBytes, inner = memory.innerDim;
  auto hasWordsAlong = [&](unsigned dim) {
    return registers.getRun(dim) == word && lanesRun(plain, 0, 2, dim, word) &&
           lanesRun(plain, 2, 3, 1 - dim, 1);
  };
  bool transposes = word == 2 && hasWordsAlong(1 - inner);
  if (!transposes && !hasWordsAlong(inner))
    return std::nullopt;

  auto locateWord = [&](unsigned number) {
    return registers.locate(Source::Register, number * word);
  };
  unsigned all = registers.getNumRegisters() / word, words = std::gcd(4U, all);
  AccessPlan plan = {transposes ? Kind::Transposing : Kind::Matrix};
  for (;; words /= 2) {
    plan.elements = words * word;
    plan.laneBits = {along(1 - inner, 1), along(1 - inner, 2),
                     along(1 - inner, 4), locateWord(1 % words),
                     locateWord(2 % words)};
    if (llvm::all_of(llvm::seq(all), [&](unsigned number) {
          return locateWord(number) == locateWord(number / words * words) +
                                           plan.locate(number % words * 8);
        }))
      return plan;
  }
}

/// AMD's read transposes a square of `size` 16-bit elements, which as many
/// lanes address.
static std::optional<AccessPlan> planTransposing(const TileLayout &registers,
                                                 const Panels &memory,
                                                 AccessPlan plan) {
  bool isWave64 = plan.laneBits.size() == 6;
  unsigned inner = memory.innerDim, size = isWave64 ? 4 : 8;
  if (memory.elementBytes != 2 || registers.getRun(1 - inner) % size != 0 ||
      !lanesRun(plan, 0, 4, inner, 1))
    return std::nullopt;
  llvm::SmallVector<Place> low = {along(1 - inner, 1), along(1 - inner, 2)};
  if (isWave64)
    low.insert(low.begin(), {along(inner, 4), along(inner, 8)});
  else
    low.push_back(along(1 - inner, 4));
  llvm::copy(low, plan.laneBits.begin());
  return AccessPlan{Kind::Transposing, size, plan.laneBits};
}

AccessPlan plan::planAccess(const Target &target, const TileLayout &registers,
                            const Panels &memory, bool writes) {
  AccessPlan plain = {Kind::Plain, std::gcd(registers.getRun(memory.innerDim),
                                            kChunkBytes / memory.elementBytes)};
  for (unsigned lane = 1; lane < target.getWaveSize(); lane *= 2)
    plain.laneBits.push_back(registers.locate(Source::Lane, lane));
  if (memory.elementBytes > 4)
    return plain;
  if (target.has(writes ? Feature::StMatrix : Feature::LdMatrix))
    return planMatrices(registers, memory, plain).value_or(plain);
  if (!writes && target.has(Feature::DsReadTr))
    return planTransposing(registers, memory, plain).value_or(plain);
  return plain;
}

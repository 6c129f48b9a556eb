//===- MatrixPlan.cpp - Matrix instructions, and who holds what -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/MatrixPlan.h"

#include "llvm/ADT/Sequence.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
using E = Element;
using F = Feature;

// Of the rows that fit, the first is used.
// clang-format off
constexpr MatrixInstruction kInstructions[] = {
  {Engine::Tcgen05, F::Tcgen05, E::F16, 32, "f16", 0},
  {Engine::Tcgen05, F::Tcgen05, E::BF16, 32, "f16", 1},
  {Engine::Tcgen05, F::Tcgen05, E::E4M3, 32, "f8f6f4", 0},
  {Engine::Tcgen05, F::Tcgen05, E::E5M2, 32, "f8f6f4", 1},
  {Engine::Tcgen05, F::Tcgen05I8, E::I8, 32, "i8", 1},

  {Engine::Wgmma, F::Wgmma, E::F16, 32, "f32.f16.f16"},
  {Engine::Wgmma, F::Wgmma, E::BF16, 32, "f32.bf16.bf16"},
  {Engine::Wgmma, F::Wgmma, E::I8, 32, "s32.s8.s8"},
  {Engine::Wgmma, F::Wgmma, E::E4M3, 32, "f32.e4m3.e4m3"},
  {Engine::Wgmma, F::Wgmma, E::E5M2, 32, "f32.e5m2.e5m2"},

  {Engine::MmaSync, F::MmaSync, E::F16, 32, "f32.f16.f16.f32"},
  {Engine::MmaSync, F::MmaSync, E::BF16, 32, "f32.bf16.bf16.f32"},
  {Engine::MmaSync, F::MmaSync, E::I8, 32, "s32.s8.s8.s32"},
  {Engine::MmaSync, F::MmaSyncF8, E::E4M3, 32, "f32.e4m3.e4m3.f32"},
  {Engine::MmaSync, F::MmaSyncF8, E::E5M2, 32, "f32.e5m2.e5m2.f32"},

  {Engine::Mfma, F::MfmaCdna4, E::F16, 64, "mfma.f32.16x16x32.f16"},
  {Engine::Mfma, F::MfmaCdna4, E::BF16, 64, "mfma.f32.16x16x32.bf16"},
  {Engine::Mfma, F::MfmaCdna4, E::I8, 64, "mfma.i32.16x16x64.i8"},
  {Engine::Mfma, F::MfmaCdna4, E::E4M3, 32, "mfma.f32.16x16x32.fp8.fp8"},
  {Engine::Mfma, F::MfmaCdna4, E::E5M2, 32, "mfma.f32.16x16x32.bf8.bf8"},
  {Engine::Mfma, F::MfmaFnuz, E::E4M3Fnuz, 32, "mfma.f32.16x16x32.fp8.fp8"},
  {Engine::Mfma, F::MfmaFnuz, E::E5M2Fnuz, 32, "mfma.f32.16x16x32.bf8.bf8"},
  {Engine::Mfma, F::MfmaCdna3, E::I8, 32, "mfma.i32.16x16x32.i8"},
  {Engine::Mfma, F::MfmaCdna2, E::BF16, 32, "mfma.f32.16x16x16bf16.1k"},
  {Engine::Mfma, F::Mfma, E::F16, 32, "mfma.f32.16x16x16f16"},
  {Engine::Mfma, F::Mfma, E::I8, 16, "mfma.i32.16x16x16i8"},

  {Engine::Wmma, F::WmmaWide, E::F16, 64, "wmma.f32.16x16x32.f16"},
  {Engine::Wmma, F::WmmaWide, E::BF16, 64, "wmma.f32.16x16x32.bf16"},
  {Engine::Wmma, F::WmmaWide, E::I8, 64, "wmma.i32.16x16x64.iu8"},
  {Engine::Wmma, F::WmmaWide, E::E4M3, 64, "wmma.f32.16x16x64.fp8.fp8"},
  {Engine::Wmma, F::WmmaWide, E::E5M2, 64, "wmma.f32.16x16x64.bf8.bf8"},
};
// clang-format on
} // namespace

llvm::StringRef plan::stringify(Engine engine) {
  constexpr const char *names[] = {"tcgen05", "wgmma", "mma.sync",
                                   "MFMA",    "WMMA",  "plain arithmetic"};
  return names[unsigned(engine)];
}

const MatrixInstruction *plan::findInstruction(const Target &target,
                                               Engine engine, Element element) {
  for (const MatrixInstruction &row : kInstructions)
    if (row.engine == engine && row.element == element &&
        target.has(row.feature))
      return &row;
  return nullptr;
}

unsigned plan::getKStepBytes(Engine engine) {
  if (engine == Engine::Plain)
    return 1;
  return engine == Engine::Mfma || engine == Engine::Wmma ? 64 : 32;
}

uint32_t plan::encodeInstructionDescriptor(const MatrixInstruction &instruction,
                                           unsigned m, unsigned n,
                                           std::array<bool, 2> isKMajor) {
  unsigned sumFormat = instruction.element == E::I8 ? 2 : 1;
  return sumFormat << 4 | instruction.format << 7 | instruction.format << 10 |
         unsigned(!isKMajor[0]) << 15 | unsigned(!isKMajor[1]) << 16 |
         n >> 3 << 17 | m >> 4 << 24;
}

llvm::SmallVector<unsigned> Axis::getOffsets(unsigned extent) const {
  if (extent == 1)
    return {0};
  llvm::SmallVector<unsigned> offsets;
  unsigned atomStep = isBlocked ? atom : atom * subgroups.size;
  for (unsigned number : llvm::seq(extent / atom / subgroups.size))
    for (unsigned own : llvm::seq(getPerAtom()))
      offsets.push_back(number * atomStep + own / run * run * lanes.size +
                        own % run);
  return offsets;
}

/// On AMD the operands are swapped, so that a lane's results run along N.
static AccLayout getAtom(Engine engine, unsigned waveSize) {
  switch (engine) {
  case Engine::Tcgen05:
    return {{{32, 1, {32, 1}}, {16, 16, {1, 1}}}};
  case Engine::Wgmma:
  case Engine::MmaSync:
    return {{{16, 1, {8, 4}}, {16, 2, {4, 1}}}};
  case Engine::Mfma:
  case Engine::Wmma:
  case Engine::Plain:
    return {{{16, 1, {16, 1}}, {16, 256 / waveSize, {waveSize / 16, 16}}}};
  }
  llvm_unreachable("unknown engine");
}

std::optional<AccLayout>
plan::planAccumulators(Engine engine, unsigned waveSize, unsigned subgroups,
                       unsigned rows, unsigned columns) {
  AccLayout layout = getAtom(engine, waveSize);
  std::optional<AccLayout> best;
  unsigned leastRead = ~0U;
  for (unsigned down = subgroups; down != 0; down /= 2) {
    unsigned across = subgroups / down;
    if (down * layout[0].atom > rows || across * layout[1].atom > columns ||
        (engine == Engine::Wgmma && down < 4) ||
        (engine == Engine::Tcgen05 && down != 4))
      continue;
    unsigned read = rows / down + columns / across;
    if (read >= leastRead)
      continue;
    leastRead = read;
    layout[0].subgroups = {down, 1};
    layout[1].subgroups = {across, down};
    layout[1].isBlocked = true;
    best = layout;
    // Whole rows in one subgroup keep an instruction wide.
    if (engine == Engine::Wgmma)
      break;
  }
  return best;
}

bool plan::hasTransposingRead(const Target &target, Element element) {
  return getBytes(element) == 2 &&
         (target.has(F::MmaSync) || target.has(F::DsReadTr));
}

/// 16 x 32 bytes, as four words: for A, two halves of the rows at one half of K
/// and then at the other; for B, both halves of K for each half of the rows.
static FragmentPlan planLdMatrix(unsigned bytes, unsigned operand,
                                 bool isKMajor) {
  Place first = {8, 0}, second = {0, 16 / bytes};
  if (operand == 1)
    std::swap(first, second);
  if (isKMajor)
    return {FragmentPlan::Read::LdMatrix,
            16,
            {{1, 0}, {2, 0}, {4, 0}, first, second},
            {{0, 0}}};
  if (bytes == 2)
    return {FragmentPlan::Read::Transposing,
            16,
            {{0, 1}, {0, 2}, {0, 4}, first, second},
            {{0, 0}}};
  FragmentPlan plan = {
      FragmentPlan::Read::Plain, 1, {{0, 4}, {0, 8}, {1, 0}, {2, 0}, {4, 0}}};
  for (unsigned byte : llvm::seq(16U)) {
    unsigned low = byte / 4 % 2, high = byte / 8;
    plan.reads.push_back({low * first.mn + high * second.mn,
                          low * first.k + high * second.k + byte % 4});
  }
  return plan;
}

FragmentPlan plan::planFragment(const Target &target, Engine engine,
                                Element element, unsigned operand,
                                bool isKMajor) {
  using Read = FragmentPlan::Read;
  unsigned bytes = getBytes(element), run = 16 / bytes;
  if (engine == Engine::MmaSync)
    return planLdMatrix(bytes, operand, isKMajor);
  bool isMfma = engine == Engine::Mfma;
  if (!isKMajor && hasTransposingRead(target, element)) {
    if (isMfma)
      return {Read::Transposing,
              8,
              {{4, 0}, {8, 0}, {0, 1}, {0, 2}, {0, 8}, {0, 16}},
              {{0, 0}, {0, 4}}};
    return {Read::Transposing,
            16,
            {{0, 1}, {0, 2}, {0, 4}, {8, 0}, {0, 8}},
            {{0, 0}, {0, 16}}};
  }
  // Any order of K serves if A and B share it, so a lane takes 16 bytes in a
  // row even where they feed several instructions.
  FragmentPlan plan = {Read::Plain,
                       isKMajor ? 16 : bytes,
                       {{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, run}}};
  if (isMfma)
    plan.laneBits.push_back({0, 2 * run});
  for (unsigned half : llvm::seq(isMfma ? 1U : 2U))
    for (unsigned k : llvm::seq(isKMajor ? 1 : run))
      plan.reads.push_back({0, 2 * run * half + k});
  return plan;
}

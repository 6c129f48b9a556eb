//===- MatrixPlan.cpp - Matrix instructions and their layouts -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/MatrixPlan.h"

#include <tuple>

using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
using E = Element;
using F = Feature;

// Of the rows that fit, the first is used.
// clang-format off
constexpr MatrixInstruction kInstructions[] = {
  {Engine::Tcgen05, F::Tcgen05, E::F16, 32, 16, 16, "tcgen05.mma.f16", 0},
  {Engine::Tcgen05, F::Tcgen05, E::BF16, 32, 16, 16, "tcgen05.mma.f16", 1},
  {Engine::Tcgen05, F::Tcgen05, E::E4M3, 32, 16, 32, "tcgen05.mma.f8f6f4", 0},
  {Engine::Tcgen05, F::Tcgen05, E::E5M2, 32, 16, 32, "tcgen05.mma.f8f6f4", 1},
  {Engine::Tcgen05, F::Tcgen05I8, E::I8, 32, 16, 32, "tcgen05.mma.i8", 1},

  {Engine::Wgmma, F::Wgmma, E::F16, 16, 16, 16, "wgmma.k16"},
  {Engine::Wgmma, F::Wgmma, E::BF16, 16, 16, 16, "wgmma.k16"},
  {Engine::Wgmma, F::Wgmma, E::TF32, 16, 16, 8, "wgmma.k8"},
  {Engine::Wgmma, F::Wgmma, E::I8, 16, 16, 32, "wgmma.k32"},
  {Engine::Wgmma, F::Wgmma, E::E4M3, 16, 16, 32, "wgmma.k32"},
  {Engine::Wgmma, F::Wgmma, E::E5M2, 16, 16, 32, "wgmma.k32"},

  {Engine::MmaSync, F::MmaSync, E::F16, 16, 8, 16, "mma.sync.m16n8k16"},
  {Engine::MmaSync, F::MmaSync, E::BF16, 16, 8, 16, "mma.sync.m16n8k16"},
  {Engine::MmaSync, F::MmaSync, E::TF32, 16, 8, 8, "mma.sync.m16n8k8"},
  {Engine::MmaSync, F::MmaSync, E::I8, 16, 8, 32, "mma.sync.m16n8k32"},
  {Engine::MmaSync, F::MmaSyncF8, E::E4M3, 16, 8, 32, "mma.sync.m16n8k32"},
  {Engine::MmaSync, F::MmaSyncF8, E::E5M2, 16, 8, 32, "mma.sync.m16n8k32"},
  {Engine::MmaSync, F::MmaSyncK8, E::F16, 16, 8, 8, "mma.sync.m16n8k8"},
  {Engine::MmaSync, F::MmaSyncK8, E::I8, 8, 8, 16, "mma.sync.m8n8k16"},

  {Engine::Mfma, F::MfmaCdna4, E::F16, 16, 16, 32, "mfma.f32.16x16x32.f16"},
  {Engine::Mfma, F::MfmaCdna4, E::BF16, 16, 16, 32, "mfma.f32.16x16x32.bf16"},
  {Engine::Mfma, F::MfmaCdna4, E::I8, 16, 16, 64, "mfma.i32.16x16x64.i8"},
  {Engine::Mfma, F::MfmaCdna4, E::E4M3, 16, 16, 32, "mfma.f32.16x16x32.fp8.fp8"},
  {Engine::Mfma, F::MfmaCdna4, E::E5M2, 16, 16, 32, "mfma.f32.16x16x32.bf8.bf8"},
  {Engine::Mfma, F::MfmaFnuz, E::E4M3Fnuz, 16, 16, 32, "mfma.f32.16x16x32.fp8.fp8"},
  {Engine::Mfma, F::MfmaFnuz, E::E5M2Fnuz, 16, 16, 32, "mfma.f32.16x16x32.bf8.bf8"},
  {Engine::Mfma, F::MfmaCdna3, E::I8, 16, 16, 32, "mfma.i32.16x16x32.i8"},
  {Engine::Mfma, F::MfmaCdna2, E::BF16, 16, 16, 16, "mfma.f32.16x16x16bf16.1k"},
  {Engine::Mfma, F::Mfma, E::F16, 16, 16, 16, "mfma.f32.16x16x16f16"},
  {Engine::Mfma, F::Mfma, E::I8, 16, 16, 16, "mfma.i32.16x16x16i8"},
  {Engine::Mfma, F::Mfma, E::F32, 16, 16, 4, "mfma.f32.16x16x4f32"},
  {Engine::Mfma, F::Mfma, E::TF32, 16, 16, 4, "mfma.f32.16x16x4f32"},

  {Engine::Wmma, F::WmmaWide, E::F16, 16, 16, 32, "wmma.f32.16x16x32.f16"},
  {Engine::Wmma, F::WmmaWide, E::BF16, 16, 16, 32, "wmma.f32.16x16x32.bf16"},
  {Engine::Wmma, F::WmmaWide, E::I8, 16, 16, 64, "wmma.i32.16x16x64.iu8"},
  {Engine::Wmma, F::WmmaWide, E::E4M3, 16, 16, 64, "wmma.f32.16x16x64.fp8_fp8"},
  {Engine::Wmma, F::WmmaWide, E::E5M2, 16, 16, 64, "wmma.f32.16x16x64.bf8_bf8"},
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

const MatrixInstruction *plan::findInstruction(llvm::StringRef name,
                                               Element element) {
  for (const MatrixInstruction &row : kInstructions)
    if (row.name == name && row.element == element)
      return &row;
  return nullptr;
}

uint32_t plan::encodeInstructionDescriptor(const MatrixInstruction &instruction,
                                           unsigned m, unsigned n,
                                           std::array<bool, 2> isKMajor) {
  unsigned sumFormat = instruction.element == E::I8 ? 2 : 1;
  return sumFormat << 4 | instruction.format << 7 | instruction.format << 10 |
         unsigned(!isKMajor[0]) << 15 | unsigned(!isKMajor[1]) << 16 |
         n >> 3 << 17 | m >> 4 << 24;
}

/// The layout of `shape` in one subgroup, in which a lane has runs of `run`
/// columns. Each family of instructions has one pattern for all its operands.
static TileLayout getPattern(Engine engine, unsigned waveSize, Place shape,
                             unsigned run) {
  TileLayout layout;
  layout.repeat(1, run);
  if (engine == Engine::Tcgen05)
    layout.append(0, {Source::Lane, 32, 1});
  else if (engine == Engine::Wgmma || engine == Engine::MmaSync)
    layout.append(0, {Source::Lane, 8, 4}).append(1, {Source::Lane, 4, 1});
  else
    layout.append(0, {Source::Lane, 16, 1})
        .append(1, {Source::Lane, waveSize / 16, 16});
  for (unsigned dim : {0, 1})
    layout.repeat(dim, shape[dim] / layout.getSize(dim));
  return layout;
}

/// AMD's instructions give a lane a run of rows. Their operands are swapped, so
/// that it gets a run of columns.
static unsigned getResultRun(Engine engine, unsigned waveSize) {
  if (engine == Engine::Tcgen05)
    return 16;
  return engine <= Engine::MmaSync ? 2 : 256 / waveSize;
}

TileLayout MatrixInstruction::getFragment(unsigned operand,
                                          unsigned waveSize) const {
  if (operand == 2)
    return getPattern(engine, waveSize, {m, n}, getResultRun(engine, waveSize));
  return getPattern(engine, waveSize, {operand == 0 ? m : n, k},
                    engine <= Engine::MmaSync ? 4 / getBytes(element)
                                              : k * 16 / waveSize);
}

std::optional<TileLayout> plan::planResult(Engine engine, unsigned waveSize,
                                           unsigned subgroups, Place shape,
                                           bool keepsRows) {
  // Four neighbouring subgroups run an asynchronous instruction together.
  unsigned together = isAsynchronous(engine) ? 4 : 1,
           height = engine == Engine::Tcgen05 ? 32 : 16;
  if (subgroups % together != 0)
    return std::nullopt;
  // Whole rows also keep such an instruction wide.
  keepsRows |= engine == Engine::Wgmma;
  std::optional<std::tuple<unsigned, int, unsigned>> best;
  for (unsigned down = together; down <= subgroups; down += together) {
    for (unsigned across = 1; down * across <= subgroups; ++across) {
      if (shape[0] % (down * height) != 0 || shape[1] % (across * 16) != 0)
        continue;
      int operandLines = int(shape[0] / down + shape[1] / across);
      std::tuple merit(down * across, keepsRows ? 0 : -operandLines, down);
      best = std::max(best.value_or(merit), merit);
    }
  }
  if (!best)
    return std::nullopt;
  unsigned down = std::get<2>(*best), across = std::get<0>(*best) / down;
  return getPattern(engine, waveSize, {height, shape[1] / across},
                    getResultRun(engine, waveSize))
      .append(0, {Source::Subgroup, down, 1})
      .append(1, {Source::Subgroup, across, down})
      .repeat(0, shape[0] / height / down);
}

TileLayout plan::planOperand(const MatrixInstruction &instruction,
                             unsigned waveSize, const TileLayout &result,
                             unsigned operand, unsigned k, bool followsResult) {
  Engine engine = instruction.engine;
  unsigned bytes = getBytes(instruction.element);
  TileLayout layout;
  if (engine <= Engine::MmaSync) {
    // The four words that one ldmatrix reads come first.
    layout = getPattern(
        engine, waveSize,
        {operand == 0 ? 16U : 8U, k % (32 / bytes) ? 16 : 32 / bytes},
        4 / bytes);
    layout.repeat(0, 16 / layout.getSize(0));
  } else {
    unsigned run = 16 / bytes;
    if (followsResult || k % (run * waveSize / 16) != 0)
      run = getResultRun(engine, waveSize);
    layout = getPattern(engine, waveSize, {16, k}, run);
  }
  return layout.repeat(1, k / layout.getSize(1)).continueAs(0, result, operand);
}

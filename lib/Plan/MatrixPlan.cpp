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
constexpr Form kSparse = Form::Sparse, kScaled = Form::Scaled;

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
  {Engine::MmaSync, F::Wgmma, E::F64, 16, 8, 8, "mma.sync.m16n8k8"},
  {Engine::MmaSync, F::MmaSyncF64, E::F64, 8, 8, 4, "mma.sync.m8n8k4"},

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
  {Engine::Mfma, F::MfmaCdna2, E::F64, 16, 16, 4, "mfma.f64.16x16x4f64"},
  {Engine::Mfma, F::MfmaCdna2, E::BF16, 32, 32, 8, "mfma.f32.32x32x8bf16.1k"},
  {Engine::Mfma, F::Mfma, E::F16, 32, 32, 8, "mfma.f32.32x32x8f16"},

  {Engine::Wmma, F::WmmaWide, E::F16, 16, 16, 32, "wmma.f32.16x16x32.f16"},
  {Engine::Wmma, F::WmmaWide, E::BF16, 16, 16, 32, "wmma.f32.16x16x32.bf16"},
  {Engine::Wmma, F::WmmaWide, E::I8, 16, 16, 64, "wmma.i32.16x16x64.iu8"},
  {Engine::Wmma, F::WmmaWide, E::E4M3, 16, 16, 64, "wmma.f32.16x16x64.fp8_fp8"},
  {Engine::Wmma, F::WmmaWide, E::E5M2, 16, 16, 64, "wmma.f32.16x16x64.bf8_bf8"},
  {Engine::Wmma, F::WmmaRdna4, E::F16, 16, 16, 16, "wmma.f32.16x16x16.f16"},
  {Engine::Wmma, F::WmmaRdna4, E::BF16, 16, 16, 16, "wmma.f32.16x16x16.bf16"},
  {Engine::Wmma, F::WmmaRdna4, E::I8, 16, 16, 16, "wmma.i32.16x16x16.iu8"},
  {Engine::Wmma, F::WmmaRdna4, E::E4M3, 16, 16, 16, "wmma.f32.16x16x16.fp8_fp8"},
  {Engine::Wmma, F::WmmaRdna4, E::E5M2, 16, 16, 16, "wmma.f32.16x16x16.bf8_bf8"},
  {Engine::Wmma, F::WmmaRdna3, E::F16, 16, 16, 16, "wmma.f32.16x16x16.f16/rdna3"},
  {Engine::Wmma, F::WmmaRdna3, E::BF16, 16, 16, 16, "wmma.f32.16x16x16.bf16/rdna3"},
  {Engine::Wmma, F::WmmaRdna3, E::I8, 16, 16, 16, "wmma.i32.16x16x16.iu8/rdna3"},

  {Engine::Tcgen05, F::Tcgen05, E::F16, 32, 16, 32, "tcgen05.mma.sp.f16", 0, kSparse},
  {Engine::Tcgen05, F::Tcgen05, E::BF16, 32, 16, 32, "tcgen05.mma.sp.f16", 1, kSparse},
  {Engine::Wgmma, F::Wgmma, E::F16, 16, 16, 32, "wgmma.sp.k32", 0, kSparse},
  {Engine::Wgmma, F::Wgmma, E::BF16, 16, 16, 32, "wgmma.sp.k32", 0, kSparse},
  {Engine::MmaSync, F::MmaSync, E::F16, 16, 8, 32, "mma.sp.m16n8k32", 0, kSparse},
  {Engine::MmaSync, F::MmaSync, E::BF16, 16, 8, 32, "mma.sp.m16n8k32", 0, kSparse},
  {Engine::Mfma, F::MfmaCdna3, E::F16, 16, 16, 32, "smfmac.f32.16x16x32.f16", 0, kSparse},
  {Engine::Mfma, F::MfmaCdna3, E::BF16, 16, 16, 32, "smfmac.f32.16x16x32.bf16", 0, kSparse},
  {Engine::Wmma, F::WmmaRdna4, E::F16, 16, 16, 32, "swmmac.f32.16x16x32.f16", 0, kSparse},
  {Engine::Wmma, F::WmmaRdna4, E::BF16, 16, 16, 32, "swmmac.f32.16x16x32.bf16", 0, kSparse},

  {Engine::Tcgen05, F::Tcgen05, E::E4M3, 32, 16, 32, "tcgen05.mma.mxf8f6f4", 0, kScaled},
  {Engine::Tcgen05, F::Tcgen05, E::E5M2, 32, 16, 32, "tcgen05.mma.mxf8f6f4", 1, kScaled},
  {Engine::Tcgen05, F::Tcgen05, E::E2M1Pair, 32, 16, 32, "tcgen05.mma.mxf4", 1, kScaled},
  {Engine::MmaSync, F::MmaSyncScaled, E::E4M3, 16, 8, 32, "mma.sync.mxf8f6f4", 0, kScaled},
  {Engine::MmaSync, F::MmaSyncScaled, E::E5M2, 16, 8, 32, "mma.sync.mxf8f6f4", 0, kScaled},
  {Engine::MmaSync, F::MmaSyncScaled, E::E2M1Pair, 16, 8, 32, "mma.sync.mxf4", 0, kScaled},
  {Engine::Mfma, F::MfmaCdna4, E::E4M3, 16, 16, 128, "mfma.scale.f32.16x16x128.f8f6f4", 0, kScaled},
  {Engine::Mfma, F::MfmaCdna4, E::E5M2, 16, 16, 128, "mfma.scale.f32.16x16x128.f8f6f4", 1, kScaled},
  {Engine::Mfma, F::MfmaCdna4, E::E2M1Pair, 16, 16, 64, "mfma.scale.f32.16x16x128.f8f6f4", 4, kScaled},
  {Engine::Wmma, F::WmmaWide, E::E4M3, 16, 16, 128, "wmma.scale.f32.16x16x128.f8f6f4", 0, kScaled},
  {Engine::Wmma, F::WmmaWide, E::E5M2, 16, 16, 128, "wmma.scale.f32.16x16x128.f8f6f4", 1, kScaled},
  {Engine::Wmma, F::WmmaWide, E::E2M1Pair, 16, 16, 64, "wmma.scale.f32.16x16x128.f8f6f4", 4, kScaled},
};
// clang-format on
} // namespace

llvm::StringRef plan::stringify(Engine engine) {
  constexpr const char *names[] = {"tcgen05", "wgmma", "mma.sync",
                                   "MFMA",    "WMMA",  "plain arithmetic"};
  return names[unsigned(engine)];
}

const MatrixInstruction *plan::findInstruction(const Target &target,
                                               Engine engine, Element element,
                                               Form form) {
  for (const MatrixInstruction &row : kInstructions)
    if (row.engine == engine && row.element == element && row.form == form &&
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

const MatrixInstruction *plan::findTaller(const MatrixInstruction &usual) {
  for (const MatrixInstruction &row : kInstructions)
    if (row.feature == usual.feature && row.element == usual.element &&
        row.form == usual.form && row.engine == usual.engine && row.m > usual.m)
      return &row;
  return nullptr;
}

uint32_t plan::encodeInstructionDescriptor(const MatrixInstruction &instruction,
                                           unsigned m, unsigned n,
                                           std::array<bool, 2> isKMajor,
                                           unsigned selector) {
  unsigned sumFormat = instruction.element == E::I8 ? 2 : 1;
  // With scales, the sum has no format, and they have one and two selectors.
  unsigned own =
      instruction.form == Form::Scaled
          ? selector << 4 | 1 << 23 | selector << 29
          : selector | unsigned(instruction.isSparse()) << 2 | sumFormat << 4;
  return own | instruction.format << 7 | instruction.format << 10 |
         unsigned(!isKMajor[0]) << 15 | unsigned(!isKMajor[1]) << 16 |
         n >> 3 << 17 | m >> 4 << 24;
}

/// The layout of `shape` in one subgroup, in which a lane has runs of `run`
/// columns. Each family of instructions has one pattern for all its operands.
/// On AMD, the lanes span the instruction's `side`.
static TileLayout getPattern(Engine engine, unsigned waveSize, Place shape,
                             unsigned run, unsigned side = 16) {
  TileLayout layout;
  layout.repeat(1, run);
  if (engine == Engine::Tcgen05)
    layout.append(0, {Source::Lane, 32, 1});
  else if (engine == Engine::Wgmma || engine == Engine::MmaSync)
    layout.append(0, {Source::Lane, 8, 4}).append(1, {Source::Lane, 4, 1});
  else
    layout.append(0, {Source::Lane, side, 1})
        .append(1, {Source::Lane, waveSize / side, side});
  for (unsigned dim : {0, 1})
    layout.repeat(dim, shape[dim] / layout.getSize(dim));
  return layout;
}

static unsigned getResultRun(Engine engine, unsigned waveSize) {
  if (engine == Engine::Tcgen05)
    return 16;
  return engine <= Engine::MmaSync ? 2 : 256 / waveSize;
}

/// The lines of an operand of AMD's. Some instructions deal the lines of
/// their first operand out to the lanes' results in an odd order. The lanes
/// load those lines in the same order, so that every result has one pattern.
static TileLayout getAmdLines(const MatrixInstruction &instruction,
                              unsigned waveSize, unsigned operand) {
  TileLayout layout;
  if (operand != (instruction.isSparse() ? 0 : 1))
    return layout.append(0, {Source::Lane, instruction.m, 1});
  bool isDouble = instruction.element == E::F64;
  if (instruction.feature == F::WmmaRdna3 || isDouble)
    return layout.append(0, {Source::Lane, 256 / waveSize, waveSize / 16})
        .append(0, {Source::Lane, waveSize / 16, 1});
  if (instruction.feature == F::WmmaRdna4 && waveSize == 64)
    return layout.append(0, {Source::Lane, 4, 1})
        .append(0, {Source::Lane, 2, 8})
        .append(0, {Source::Lane, 2, 4});
  return layout.append(0, {Source::Lane, instruction.m, 1});
}

/// Those lines up to `k`, in runs of `run`. On RDNA 3, each lane has a whole
/// line.
static TileLayout getAmdOperand(const MatrixInstruction &instruction,
                                unsigned waveSize, unsigned operand, unsigned k,
                                unsigned run) {
  TileLayout layout = getAmdLines(instruction, waveSize, operand);
  if (instruction.feature != F::WmmaRdna3)
    layout.repeat(1, run).append(
        1, {Source::Lane, waveSize / instruction.m, instruction.m});
  return layout.repeat(1, k / layout.getSize(1));
}

/// How many neighbours along K a lane has for one of NVIDIA's instructions.
static unsigned getNvidiaRun(unsigned bytes) { return std::max(1U, 4 / bytes); }

TileLayout MatrixInstruction::getFragment(unsigned operand,
                                          unsigned waveSize) const {
  if (operand == 2) {
    TileLayout result =
        getPattern(engine, waveSize, {m, n}, getResultRun(engine, waveSize), m);
    return givesRunsOfRows() ? result.transpose() : result;
  }
  unsigned depth = isSparse() && operand == 0 ? k / 2 : k;
  if (engine >= Engine::Mfma)
    return getAmdOperand(*this, waveSize, operand, depth, depth * m / waveSize);
  return getPattern(engine, waveSize, {operand == 0 ? m : n, depth},
                    getNvidiaRun(getBytes(element)));
}

std::optional<TileLayout> plan::planResult(Engine engine, unsigned waveSize,
                                           unsigned subgroups, Place shape,
                                           bool keepsRows, unsigned side) {
  // Four neighbouring subgroups run an asynchronous instruction together.
  unsigned together = isAsynchronous(engine) ? 4 : 1,
           height = engine == Engine::Tcgen05 ? 32 : side;
  if (subgroups % together != 0)
    return std::nullopt;
  // Whole rows also keep such an instruction wide.
  keepsRows |= engine == Engine::Wgmma;
  std::optional<std::tuple<unsigned, int, unsigned>> best;
  for (unsigned down = together; down <= subgroups; down += together) {
    for (unsigned across = 1; down * across <= subgroups; ++across) {
      if (shape[0] % (down * height) != 0 || shape[1] % (across * side) != 0)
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
                    getResultRun(engine, waveSize), side)
      .append(0, {Source::Subgroup, down, 1})
      .append(1, {Source::Subgroup, across, down})
      .repeat(0, shape[0] / height / down);
}

TileLayout plan::planOperand(const MatrixInstruction &instruction,
                             unsigned waveSize, const TileLayout &result,
                             unsigned operand, unsigned k, bool followsResult,
                             unsigned bytes) {
  Engine engine = instruction.engine;
  TileLayout layout;
  if (engine <= Engine::MmaSync) {
    // The four words that one ldmatrix reads come first.
    layout = getPattern(
        engine, waveSize,
        {operand == 0 ? 16U : 8U, k % (32 / bytes) ? 16 : 32 / bytes},
        getNvidiaRun(bytes));
    layout.repeat(0, 16 / layout.getSize(0));
  } else {
    // One word of a lane's metadata serves its run of a sparse product.
    unsigned run = instruction.isSparse() && operand == 1 ? 16 : 16 / bytes;
    if (followsResult || k % (run * waveSize / instruction.m) != 0)
      run = getResultRun(engine, waveSize);
    layout = getAmdOperand(instruction, waveSize, operand, k, run);
  }
  return layout.repeat(1, k / layout.getSize(1)).continueAs(0, result, operand);
}

TileLayout plan::planMetadata(const MatrixInstruction &instruction,
                              unsigned waveSize, const TileLayout &result,
                              unsigned k) {
  // On NVIDIA, two rows that are eight apart share a word.
  TileLayout layout;
  if (instruction.engine == Engine::Tcgen05)
    layout.append(0, {Source::Lane, 8, 1})
        .repeat(0, 2)
        .append(0, {Source::Lane, 2, 16})
        .append(1, {Source::Lane, 2, 8});
  else if (instruction.engine <= Engine::MmaSync)
    layout = getPattern(instruction.engine, waveSize, {16, 4}, 1);
  else
    layout = getAmdOperand(instruction, waveSize, 0, k / 16, 1);
  return layout.repeat(1, k / 16 / layout.getSize(1)).continueAs(0, result, 0);
}

TileLayout plan::planScales(const MatrixInstruction &instruction,
                            const TileLayout &result, unsigned operand,
                            unsigned blocks) {
  TileLayout layout;
  // Each of tcgen05's four subgroups has all scales, in words of four.
  if (instruction.engine == Engine::Tcgen05)
    return layout.repeat(1, 4)
        .append(0, {Source::Lane, 32, 1})
        .repeat(0, result.getSize(operand) / 32)
        .repeat(1, blocks / 4);
  if (instruction.engine == Engine::MmaSync)
    layout.append(0, {Source::Lane, 8, 4})
        .append(0, {Source::Lane, operand == 0 ? 2U : 1U, 1});
  else
    layout.append(0, {Source::Lane, 16, 1});
  if (instruction.engine == Engine::Mfma)
    layout.append(1, {Source::Lane, 4, 16});
  return layout.repeat(1, blocks / layout.getSize(1))
      .continueAs(0, result, operand);
}

bool plan::needsKMajor(Engine engine, Element element) {
  return engine == Engine::Wgmma
             ? getBytes(element) != 2
             : engine == Engine::Tcgen05 && element == Element::E2M1Pair;
}

llvm::SmallVector<Element, 3> plan::listWider(Element element, Form form) {
  if (element < Element::E4M3)
    return {element};
  // Scales would take an f16 out of its range.
  if (form == Form::Scaled)
    return {element, Element::BF16};
  return {element, Element::BF16, Element::F16};
}

const MatrixInstruction *plan::findServingInstruction(const Target &target,
                                                      Engine engine,
                                                      Element element,
                                                      Form form) {
  // Only operands that pass through registers can be widened.
  for (Element own : listWider(element, form))
    if (const MatrixInstruction *found = findInstruction(
            target, engine, own, own == element ? form : Form::Dense);
        found && (own == element || !isAsynchronous(engine)))
      return found;
  return nullptr;
}

Engine plan::findEngine(const Target &target, Element element, bool isKMajor) {
  return *llvm::find_if(kEngines, [&](Engine engine) {
    return engine == Engine::Plain ||
           (findServingInstruction(target, engine, element) &&
            (isKMajor || !needsKMajor(engine, element)));
  });
}

//===- Instructions.cpp - Cross-lane instructions, as data ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Adding an instruction is adding a row here, and a case to its printer if the
// opcode is new. Of two plans that cost the same, the earlier rows win.
//
//===----------------------------------------------------------------------===//

#include "Plan/Instructions.h"

#include "Plan/Memo.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <set>

using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
using F = Feature;
using O = Opcode;

constexpr unsigned kDpp = kRegisterPath | kMasked | kHazard;
constexpr Cost kValu = {1};
constexpr Cost kLds = {1, 0, kLdsRoundTrip};
constexpr Cost kShfl = {1, 0, kShflRoundTrip};

constexpr int row(int i) { return i & ~15; }
constexpr int inRow(int i, int source) {
  return source >= 0 && row(source) == row(i) ? source : kFill;
}
constexpr int inWave(int source, int outside, int waveSize) {
  return source >= 0 && source < waveSize ? source : outside;
}

/// `n` is the lane bit that is swapped, plus 1 for the second result.
constexpr int swapSource(int i, int n) {
  int bit = n & ~1;
  return bool(i & bit) != bool(n & 1) ? i ^ bit : kFill;
}

/// `n` is the group's width plus the lane within it.
int groupBroadcast(int i, int n) {
  int width = int(llvm::bit_floor(unsigned(n)));
  return (i & -width) + n - width;
}

constexpr int swizzleBits(int i, int n) {
  return (i & 32) | (((i & n & 31) | (n >> 5 & 31)) ^ (n >> 10));
}

int swizzleFft(int i, int mask) {
  int reversed = llvm::reverseBits(uint8_t(i & 31)) >> 3;
  return (i & 32) | (reversed >> llvm::popcount(unsigned(mask))) | (i & mask);
}

/// `n` is `offset + 32 * segment mask`. Outside its segment a lane keeps its
/// own.
constexpr int shflShift(int i, int source, int n) {
  int first = i & (n >> 5), last = first | (31 & ~(n >> 5));
  return source >= first && source <= last ? source : i;
}

#define SOURCE(EXPR)                                                           \
  []([[maybe_unused]] int i, [[maybe_unused]] int n) -> int { return EXPR; }

// clang-format off
const Instruction kInstructions[] = {
  {"v_mov_b32_dpp quad_perm:{1}", O::Dpp, F::Dpp, kDpp, kValu, 0, 256, 0, SOURCE((i & ~3) + (n >> 2 * (i & 3) & 3))},
  {"v_mov_b32_dpp row_shr:{0}", O::Dpp, F::Dpp, kDpp, kValu, 0x111, 15, 1, SOURCE(inRow(i, i - n))},
  {"v_mov_b32_dpp row_shl:{0}", O::Dpp, F::Dpp, kDpp, kValu, 0x101, 15, 1, SOURCE(inRow(i, i + n))},
  {"v_mov_b32_dpp row_ror:{0}", O::Dpp, F::Dpp, kDpp, kValu, 0x121, 15, 1, SOURCE(row(i) + ((i - n) & 15))},
  {"v_mov_b32_dpp row_mirror", O::Dpp, F::Dpp, kDpp, kValu, 0x140, 1, 0, SOURCE(i ^ 15)},
  {"v_mov_b32_dpp row_half_mirror", O::Dpp, F::Dpp, kDpp, kValu, 0x141, 1, 0, SOURCE(i ^ 7)},
  {"v_mov_b32_dpp row_bcast:15", O::Dpp, F::DppWave, kDpp, kValu, 0x142, 1, 0, SOURCE(i < 16 ? kDead : row(i) - 1)},
  {"v_mov_b32_dpp row_bcast:31", O::Dpp, F::DppWave, kDpp, kValu, 0x143, 1, 0, SOURCE(i < 32 ? kDead : 31)},
  {"v_mov_b32_dpp wave_shl:1", O::Dpp, F::DppWave, kDpp, kValu, 0x130, 1, 0, SOURCE(inWave(i + 1, kFill, 64))},
  {"v_mov_b32_dpp wave_rol:1", O::Dpp, F::DppWave, kDpp, kValu, 0x134, 1, 0, SOURCE((i + 1) & 63)},
  {"v_mov_b32_dpp wave_shr:1", O::Dpp, F::DppWave, kDpp, kValu, 0x138, 1, 0, SOURCE(inWave(i - 1, kFill, 64))},
  {"v_mov_b32_dpp wave_ror:1", O::Dpp, F::DppWave, kDpp, kValu, 0x13C, 1, 0, SOURCE((i - 1) & 63)},
  {"v_mov_b32_dpp row_share:{0}", O::Dpp, F::DppRowShare, kDpp, kValu, 0x150, 16, 0, SOURCE(row(i) + n)},
  {"v_mov_b32_dpp row_xmask:{0}", O::Dpp, F::DppRowXmask, kDpp, kValu, 0x161, 15, 1, SOURCE(i ^ n)},

  {"v_mov_b32_dpp dpp8", O::Dpp8, F::Dpp8, kRegisterPath, kValu, 0, 1, 0, nullptr, {8, 8}},
  {"v_permlane16_b32", O::Permlane16, F::Permlane16, kRegisterPath, kValu, 0, 1, 0, nullptr, {16, 16}},
  {"v_permlanex16_b32", O::PermlaneX16, F::Permlane16, kRegisterPath, kValu, 0, 1, 0, nullptr, {16, 16, 16}},
  {"v_permlane16_var_b32", O::Permlane16Var, F::Permlane16Var, kRegisterPath | kIndexed, kValu, 0, 1, 0, nullptr, {64, 16}},
  {"v_permlanex16_var_b32", O::PermlaneX16Var, F::Permlane16Var, kRegisterPath | kIndexed, kValu, 0, 1, 0, nullptr, {64, 16, 16}},
  {"v_permlane64_b32", O::Permlane64, F::Permlane64, kRegisterPath | kWave64Only, kValu, 0, 1, 0, SOURCE(i ^ 32)},

  // A swap overwrites both operands, so it costs a copy too.
  {"v_permlane16_swap_b32", O::Swap, F::Permlane16Swap, kRegisterPath | kHazard, {2}, 16, 2, 16, swapSource},
  {"v_permlane32_swap_b32", O::Swap, F::Permlane32Swap, kRegisterPath | kHazard, {2}, 32, 2, 32, swapSource},
  {"v_permlane16_swap_b32, select", O::SwapAndSelect, F::Permlane16Swap, kRegisterPath | kHazard, {3}, 16, 1, 16, SOURCE(i ^ n)},
  {"v_permlane32_swap_b32, select", O::SwapAndSelect, F::Permlane32Swap, kRegisterPath | kHazard, {3}, 32, 1, 32, SOURCE(i ^ n)},

  // What a lane gets from outside its group is unsettled, so a narrower group
  // adds nothing to up, down and xor.
  {"v_permlane_bcast_b32", O::PermlaneBcast, F::PermlaneGroup, kRegisterPath, kValu, 2, 62, 2, groupBroadcast},
  {"v_permlane_up_b32 {0}", O::PermlaneUp, F::PermlaneGroup, kRegisterPath, kValu, 1, 31, 1, SOURCE(inWave(i - n, kDead, 32))},
  {"v_permlane_down_b32 {0}", O::PermlaneDown, F::PermlaneGroup, kRegisterPath, kValu, 1, 31, 1, SOURCE(inWave(i + n, kDead, 32))},
  {"v_permlane_xor_b32 {0}", O::PermlaneXor, F::PermlaneGroup, kRegisterPath, kValu, 16, 16, 16, SOURCE(i ^ n)},

  // The value comes back from a scalar register by one more move.
  {"v_readlane_b32 {0}", O::ReadLane, F::ReadLane, kRegisterPath | kHazard | kUniformResult, {2}, 0, 64, 0, SOURCE(n)},
  {"v_writelane_b32 {0}", O::WriteLane, F::ReadLane, kRegisterPath | kUniformSource, kValu, 0, 64, 0, SOURCE(i == n ? i : kFill)},

  // The quad mode adds nothing to DPP, and a rotate with a mask is unsettled.
  {"ds_swizzle_b32 offset:{2:x}", O::Swizzle, F::DsSwizzle, 0, kLds, 0, 0x8000, 0, swizzleBits},
  {"ds_swizzle_b32 offset:{2:x}", O::Swizzle, F::DsSwizzle, 0, kLds, 0xC000, 0x400, 0, SOURCE(n & 31 ? kDead : (i & 32) | ((i + (n >> 5)) & 31))},
  {"ds_swizzle_b32 offset:{2:x}", O::Swizzle, F::DsSwizzle, 0, kLds, 0xE000, 32, 0, swizzleFft},
  {"ds_bpermute_b32", O::Gather, F::DsBpermute, kIndexed, {1, 0, kLdsRoundTrip, 1}, 0, 1, 0, nullptr, {64}},

  {"shfl.sync.bfly {3}", O::ShflBfly, F::Shfl, 0, kShfl, 1, 31, 1, SOURCE(i ^ n)},
  {"shfl.sync.up {3}", O::ShflUp, F::Shfl, 0, kShfl, 0, 1024, 0, SOURCE(shflShift(i, i - (n & 31), n))},
  {"shfl.sync.down {3}", O::ShflDown, F::Shfl, 0, kShfl, 0, 1024, 0, SOURCE(shflShift(i, i + (n & 31), n))},
  {"shfl.sync.idx {3}", O::ShflIdx, F::Shfl, 0, kShfl, 0, 1024, 0, SOURCE((i & n >> 5) | (n & 31 & ~(n >> 5)))},
  {"shfl.sync.idx", O::Gather, F::Shfl, kIndexed, kShfl, 0, 1, 0, nullptr, {64}},

  // Stock MLIR lowers `up` and `down` wrongly, so they are not used.
  {"gpu.shuffle xor {0}", O::PortableXor, F::PortableShuffle, 0, kShfl, 1, 63, 1, SOURCE(i ^ n)},
  {"gpu.shuffle idx", O::Gather, F::PortableShuffle, kIndexed, kShfl, 0, 1, 0, nullptr, {64}},
};
// clang-format on
#undef SOURCE
} // namespace

std::string Control::str() const {
  std::string quad = llvm::formatv("[{0},{1},{2},{3}]", code & 3, code >> 2 & 3,
                                   code >> 4 & 3, code >> 6 & 3);
  return llvm::formatv(/*Validate=*/false, instruction->spelling,
                       code - instruction->firstCode +
                           instruction->firstArgument,
                       quad, code, code & 31);
}

/// Whether a shift's segments are runs of neighbouring lanes. Those are the
/// only ones that NVIDIA's own tools ever ask for.
static bool hasPlainSegments(const Instruction &instruction, unsigned code) {
  if (instruction.opcode != O::ShflUp && instruction.opcode != O::ShflDown)
    return true;
  return llvm::isPowerOf2_32(32 - (code >> 5));
}

/// The controls of `instruction` that stay inside the wave, one for each map.
static void addControls(const Instruction &instruction, const Target &target,
                        std::vector<Control> &controls) {
  unsigned waveSize = target.getWaveSize();
  if (Selectors selectors = instruction.selectors; selectors.period) {
    bool halves = target.has(F::DsBpermute) && !target.has(F::DsBpermuteWave64);
    if (selectors.width == 0)
      selectors.width = halves ? 32 : waveSize;
    controls.push_back({&instruction, 0, LaneMap(), selectors});
    return;
  }
  std::set<std::string> seen;
  for (unsigned n = 0; n < instruction.numCodes; ++n) {
    std::string sources;
    for (unsigned lane = 0; lane < waveSize; ++lane)
      sources += char(
          instruction.source(int(lane), int(n + instruction.firstArgument)));
    LaneMap map = LaneMap::generate(
        waveSize, [&](unsigned lane) { return int8_t(sources[lane]); });
    bool inside = llvm::all_of(
        sources, [&](char source) { return int8_t(source) < int(waveSize); });
    bool moves = llvm::any_of(sources, [](char c) { return int8_t(c) >= 0; });
    unsigned code = instruction.firstCode + n;
    if (inside && moves && hasPlainSegments(instruction, code) &&
        seen.insert(sources).second)
      controls.push_back({&instruction, code, map, {}});
  }
}

Catalog::Catalog(const Target &target)
    : ableToBring(kMaxLanes * kMaxLanes), ableToSpare(2 * kMaxLanes) {
  unsigned waveSize = target.getWaveSize();
  for (const Instruction &instruction : kInstructions)
    if (target.has(instruction.feature) &&
        (waveSize == 64 || !instruction.has(kWave64Only)))
      addControls(instruction, target,
                  instruction.has(kRegisterPath) ? registerPath : crossbar);

  for (auto [number, control] : llvm::enumerate(registerPath)) {
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      ControlSet *sets = &ableToBring[lane * kMaxLanes];
      sets[lane].set(number);
      for (unsigned n = 0; n < control.selectors.width; ++n)
        sets[control.getBase(lane) + n].set(number);
      if (control.sources[lane] >= 0)
        sets[control.sources[lane]].set(number);
      bool isSourceless = control.sources[lane] == kFill;
      if (isSourceless || control.hasSelectors() ||
          control.sources[lane] == int(lane))
        ableToSpare[2 * lane].set(number);
      if (isSourceless)
        ableToSpare[2 * lane + 1].set(number);
    }
  }
}

const Catalog &Catalog::get(const Target &target) {
  static Memo<Catalog> catalogs(/*capacity=*/SIZE_MAX);
  return *catalogs.get(makeKey(target), [&] { return Catalog(target); });
}

const Control *Catalog::find(Opcode opcode, unsigned code) const {
  for (const Control &control :
       llvm::concat<const Control>(registerPath, crossbar))
    if (control.instruction->opcode == opcode && control.code == code)
      return &control;
  return nullptr;
}

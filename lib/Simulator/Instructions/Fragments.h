//===- Fragments.h - Which lane holds which element of a matrix -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Written from the vendors' manuals, and sharing nothing with the planner.
// Operands are A[M,K], B[N,K] and C[M,N].
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FRAGMENTS_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FRAGMENTS_H

namespace mlir::lane::sim {

struct Position {
  unsigned row, column;
};

/// Value `v` of a lane, where a register holds `packed` values.
inline Position locateMmaSyncA(unsigned lane, unsigned v, unsigned packed) {
  unsigned word = v / packed;
  return {lane / 4 + word % 2 * 8,
          (word / 2 * 4 + lane % 4) * packed + v % packed};
}

inline Position locateMmaSyncB(unsigned lane, unsigned v, unsigned packed) {
  return {lane / 4, (v / packed * 4 + lane % 4) * packed + v % packed};
}

/// For mma.sync, and for a subgroup's 16 rows of wgmma.
inline Position locateNvidiaSum(unsigned lane, unsigned v) {
  return {lane / 4 + v / 2 % 2 * 8, v / 4 * 8 + lane % 4 * 2 + v % 2};
}

/// Which of the 32 bits of a sparse multiply's metadata, in which lane of a
/// subgroup, start the four for `row` and for group `group` of K. For mma.sp,
/// and for a subgroup's 16 rows of wgmma.
inline Position locateNvidiaPlaces(unsigned row, unsigned group,
                                   unsigned selector) {
  return {row % 8 * 4 + selector * 2 + group / 4, row / 8 * 16 + group % 4 * 4};
}

/// The same for tcgen05, with a row of tensor memory in place of the lane.
inline Position locateTensorPlaces(unsigned row, unsigned group) {
  return {row / 16 * 16 + group / 4 * 8 + row % 8,
          row / 8 % 2 * 16 + group % 4 * 4};
}

/// For AMD's 16 x 16 instructions, whose lanes take turns `run` values at a
/// time.
inline Position locateAmdOperand(unsigned lane, unsigned v, unsigned run,
                                 unsigned waveSize) {
  return {lane % 16, (v / run * waveSize / 16 + lane / 16) * run + v % run};
}

inline Position locateAmdSum(unsigned lane, unsigned v, unsigned waveSize) {
  return {lane / 16 * (256 / waveSize) + v, lane % 16};
}

/// For RDNA 3's WMMA, and for MFMA of f64.
inline Position locateInterleavedSum(unsigned lane, unsigned v,
                                     unsigned waveSize) {
  return {v * waveSize / 16 + lane / 16, lane % 16};
}

inline Position locateRdna4Sum(unsigned lane, unsigned v) {
  return {lane / 16 % 2 * 8 + lane / 32 * 4 + v, lane % 16};
}

/// For MFMA's 32 x 32 instructions, of whose operands a lane has `run` values.
inline Position locateWideMfmaOperand(unsigned lane, unsigned v, unsigned run) {
  return {lane % 32, lane / 32 * run + v};
}

inline Position locateWideMfmaSum(unsigned lane, unsigned v) {
  return {v / 4 * 8 + lane / 32 * 4 + v % 4, lane % 32};
}

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_FRAGMENTS_H

//===- Copies.cpp - cp.async, ldmatrix and stmatrix -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kChunk = 16;

/// After the addresses and the size may come the bytes to read, or a predicate
/// that says to read none, and then a hint.
static void copyAsync(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  Word size = getUniform(wave, ptx.in[2]);
  if (size != kChunk && (ptx.has("cg") || (size != 4 && size != 8)))
    refuseForm(wave, ptx);
  bool isLimited = ptx.in.size() - ptx.has("hint") > 3;
  Epoch epoch = wave.timeline.now(Queue::Copies);
  wave.forEach([&](unsigned lane) {
    Word real = isLimited ? ptx.get(wave, 3, lane) : size,
         from = requireAligned(wave, lane, ptx.get(wave, 1, lane), size,
                               "the source");
    if (isLimited && ptx.kinds[3] == Ptx::Kind::Predicate)
      real = real ? 0 : size;
    if (real > size)
      wave.fail(lane, "a copy of " + Twine(size) + " bytes cannot read " +
                          Twine(real));
    char *to = own.touch(
        wave, lane, {"a copy", true, epoch, true},
        requireAligned(wave, lane, ptx.get(wave, 0, lane), size, "the target"),
        size);
    std::fill(std::copy_n(reach(wave, lane, from, real, "load"), real, to),
              to + size, 0);
    own.team.noteGlobal(wave, lane, {"a copy", false, epoch, true}, from, real);
  });
  own.countBanks(wave, /*writes=*/true, wave.active, wave[ptx.in[0]], size);
}

/// Lanes 8j to 8j + 7 each address a row of matrix j, which is in register j.
static void moveMatrices(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  bool stores = ptx.words.front() == "stmatrix", transposes = ptx.has("trans");
  size_t count = ptx.in.size() - 1, pointer = stores ? 0 : count;
  if (!ptx.has("x" + std::to_string(count)))
    refuseForm(wave, ptx);
  Workgroup &own = *wave.dispatch.shared;
  own.countBanks(wave, stores, lowBits(8 * count), wave[ptx.in[pointer]],
                 kChunk);
  for (unsigned lane : seq(8 * count)) {
    char *row =
        own.touch(wave, lane, getPlainAccess(wave, stores),
                  requireAligned(wave, lane, ptx.get(wave, pointer, lane),
                                 kChunk, "a row"),
                  kChunk);
    Cell cell = stores ? ptx.in[1 + lane / 8] : ptx.in[lane / 8];
    if (stores)
      wave.require(cell, "the stored value");
    for (unsigned column : seq(8U)) {
      unsigned element =
          transposes ? column * 8 + lane % 8 : lane % 8 * 8 + column;
      char *held =
          reinterpret_cast<char *>(&wave[cell][element / 2]) + element % 2 * 2;
      stores ? std::memcpy(row + 2 * column, held, 2)
             : std::memcpy(held, row + 2 * column, 2);
    }
  }
}

ArrayRef<PtxRow> sim::getCopyRows() {
  constexpr StringLiteral kMatrices = "m8n8|x[124]|trans";
  static constexpr PtxRow rows[] = {
      {"cp.async.ca", "", Feature::CpAsync, 3, copyAsync},
      {"cp.async.cg", "", Feature::CpAsync, 3, copyAsync},
      {"cp.async.commit.group", "", Feature::CpAsync, 0,
       [](Wave &wave, const Ptx &) { wave.timeline.commit(Queue::Copies); }},
      {"cp.async.wait.all", "", Feature::CpAsync, 0,
       [](Wave &wave, const Ptx &) { wave.timeline.drain(Queue::Copies); }},
      {"cp.async.wait.group", "", Feature::CpAsync, 1,
       [](Wave &wave, const Ptx &ptx) {
         wave.timeline.wait(Queue::Copies, getUniform(wave, ptx.in[0]));
       }},
      {"ldmatrix", kMatrices, Feature::LdMatrix, 2, moveMatrices},
      {"prefetch", ".*", std::nullopt, 1, ignore},
      {"stmatrix", kMatrices, Feature::StMatrix, 2, moveMatrices}};
  return rows;
}

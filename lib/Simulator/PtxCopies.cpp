//===- PtxCopies.cpp - cp.async, ldmatrix, stmatrix and TMA ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ptx.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kChunk = 16, kMapBytes = 128, kMostDimensions = 5;

static Word requireAligned(const Wave &wave, unsigned lane, Word value,
                           Word bytes, const char *what) {
  if (bytes == 0 || value % bytes != 0)
    wave.fail(lane,
              what + (" is not a multiple of " + Twine(bytes)) + " bytes");
  return value;
}

static void copyAsync(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  Access access = {"a copy", true, wave.timeline.now(Queue::Copies), true};
  wave.forEach([&](unsigned lane) {
    Word size = ptx.get(wave, 2, lane),
         real = std::min(size, ptx.get(wave, ptx.in.size() - 1, lane)),
         from = requireAligned(wave, lane, ptx.get(wave, 1, lane), size,
                               "the source");
    char *to = own.touch(
        wave, lane, access,
        requireAligned(wave, lane, ptx.get(wave, 0, lane), size, "the target"),
        size);
    std::fill(std::copy_n(reach(wave, lane, from, real, "load"), real, to),
              to + size, 0);
  });
  own.countBanks(wave, /*writes=*/true, wave.active, wave[ptx.in[0]],
                 getUniform(wave, ptx.in[2]));
}

/// Lanes 8j to 8j + 7 each address a row of matrix j, which is in register j.
static void moveMatrices(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  bool stores = ptx.words.front() == "stmatrix", transposes = ptx.has("trans");
  size_t count = ptx.in.size() - 1, pointer = stores ? 0 : count;
  if (count > 4 || !ptx.has("m8n8"))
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
    Cell cell = stores ? ptx.in[1 + lane / 8] : ptx.out[lane / 8];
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

namespace {
/// The bytes of a tensor map are opaque, so this format is the simulator's own.
struct TensorMap {
  uint64_t address, strides[kMostDimensions];
  uint32_t sizes[kMostDimensions];
  uint16_t box[kMostDimensions];
  uint8_t steps[kMostDimensions], lastDimension, type, interleave, swizzle,
      fill;

  unsigned getElementBytes() const {
    constexpr unsigned bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
    return type < std::size(bytes) ? bytes[type] : 0;
  }
  /// The first rule that the map breaks, or null.
  const char *findFault(unsigned rank) const;
};
static_assert(sizeof(TensorMap) <= kMapBytes);
} // namespace

const char *TensorMap::findFault(unsigned rank) const {
  unsigned rowBytes = box[0] * getElementBytes();
  if (lastDimension + 1U != rank)
    return "has another rank than the instruction";
  if (address % kChunk != 0)
    return "has an address that is no multiple of 16 bytes";
  for (unsigned dimension : seq(rank)) {
    if (sizes[dimension] == 0 || box[dimension] == 0 || box[dimension] > 256)
      return "has a size of 0, or a box of more than 256";
    if (dimension != 0 &&
        (strides[dimension] % kChunk != 0 || strides[dimension] >> 40))
      return "has a stride that is no multiple of 16 bytes, or is 2^40 or more";
    if (steps[dimension] != 1 || interleave != 0 || swizzle > 3)
      return "has an element stride, interleave or swizzle that the simulator "
             "does not know";
  }
  if (rowBytes == 0 || rowBytes % kChunk != 0 ||
      (swizzle != 0 && rowBytes > kChunk << swizzle))
    return "has a row that is no multiple of 16 bytes, or is wider than its "
           "swizzle";
  constexpr unsigned kFirstFloat = 6;
  return fill != 0 && type < kFirstFloat ? "fills integers with NaN" : nullptr;
}

static void replaceField(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    Word address = requireAligned(wave, lane, ptx.get(wave, 0, lane), kMapBytes,
                                  "a tensor map");
    char *bytes = wave.dispatch.shared->touch(
        wave, lane, getPlainAccess(wave, /*writes=*/true), address, kMapBytes);
    auto &map = *reinterpret_cast<TensorMap *>(bytes);
    Word value = ptx.get(wave, ptx.in.size() - 1, lane),
         index = ptx.in.size() == 3 ? ptx.get(wave, 1, lane) : 0;
    if (index + ptx.has("global_stride") >= kMostDimensions)
      refuseForm(wave, ptx);
    auto set = [&](StringRef name, auto &field) {
      if (ptx.has(name))
        field = value;
    };
    set("global_address", map.address);
    set("global_stride", map.strides[(index + 1) % kMostDimensions]);
    set("global_dim", map.sizes[index]);
    set("box_dim", map.box[index]);
    set("element_stride", map.steps[index]);
    set("rank", map.lastDimension);
    set("elemtype", map.type);
    set("interleave_layout", map.interleave);
    set("swizzle_mode", map.swizzle);
    set("fill_mode", map.fill);
  });
}

static void publishMap(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  Workgroup &own = *wave.dispatch.shared;
  Word to = getUniform(wave, ptx.in[0]);
  std::memcpy(reach(wave, 0, to, kMapBytes, "store"),
              own.touch(wave, 0, getPlainAccess(wave, /*writes=*/false),
                        getUniform(wave, ptx.in[1]), kMapBytes),
              kMapBytes);
  own.acquiredMaps.erase(to);
}

static TensorMap readMap(const Wave &wave, unsigned lane, Word address,
                         unsigned rank) {
  TensorMap map;
  std::memcpy(&map, reach(wave, lane, address, kMapBytes, "load"), sizeof(map));
  const char *fault = wave.dispatch.shared->acquiredMaps.contains(address)
                          ? map.findFault(rank)
                          : "is used before its fence.proxy.tensormap";
  if (fault)
    wave.fail(lane, "this tensor map " + Twine(fault));
  map.strides[0] = map.getElementBytes();
  return map;
}

/// Copies the box that starts at `origin`, and gives its size.
static Word copyBox(const Wave &wave, unsigned lane, Workgroup &owner,
                    const Access &access, const TensorMap &map,
                    ArrayRef<int64_t> origin, Word start) {
  unsigned size = map.getElementBytes(), width = kChunk << map.swizzle;
  requireAligned(wave, lane, start, kMapBytes, "the address of a box");
  requireAligned(wave, lane, origin[0] * size, kChunk, "the first coordinate");
  Word count = 1, fill = map.fill ? 0x7FF7'7FF7'7FF7'7FF7 : 0;
  for (size_t dimension : seq(origin.size()))
    count *= map.box[dimension];
  char *chunk = nullptr;
  for (Word number : seq(count)) {
    Word address = map.address, rest = number, offset = number * size;
    bool exists = true;
    for (auto [dimension, first] : enumerate(origin)) {
      Word at = first + rest % map.box[dimension];
      rest /= map.box[dimension];
      exists &= at < map.sizes[dimension];
      address += at * map.strides[dimension];
    }
    if (offset % kChunk == 0)
      chunk = owner.touch(wave, lane, access, swizzle(start + offset, width),
                          kChunk);
    char *near = chunk + offset % kChunk;
    if (access.writes)
      std::memcpy(near,
                  exists ? reach(wave, lane, address, size, "load")
                         : (char *)&fill,
                  size);
    else if (exists)
      std::memcpy(reach(wave, lane, address, size, "store"), near, size);
  }
  return count * size;
}

static void copyTensor(Wave &wave, const Ptx &ptx) {
  // A load has its box, map, coordinates and mbarrier; a store its map,
  // coordinates and box.
  bool loads = !ptx.has("bulk_group"),
       multicasts = ptx.has("multicast::cluster");
  size_t rank = ptx.in.size() - 2 - loads - multicasts;
  if (rank - 1 >= kMostDimensions || !ptx.has(std::to_string(rank) + "d"))
    refuseForm(wave, ptx);
  Workgroup &own = *wave.dispatch.shared;
  wave.forEach([&](unsigned lane) {
    TensorMap map = readMap(wave, lane, ptx.get(wave, loads, lane), rank);
    auto origin = map_to_vector(seq(rank), [&](size_t dimension) {
      return SignExtend64<32>(ptx.get(wave, loads + 1 + dimension, lane));
    });
    if (!loads) {
      copyBox(
          wave, lane, own,
          {"a TMA store", false, wave.timeline.now(Queue::Stores), true, true},
          map, origin, ptx.get(wave, rank + 1, lane));
      return;
    }
    Word ranks =
        multicasts ? ptx.get(wave, rank + 3, lane) : Word(1) << own.rank;
    if (ranks >> own.team.members.size())
      wave.fail(
          lane,
          formatv(
              "the multicast mask {0:x} names workgroups outside the cluster",
              ranks));
    for (Workgroup &owner : own.team.members) {
      if (!has(ranks, owner.rank))
        continue;
      Mbarrier &barrier =
          findMbarrier(owner, wave, lane, ptx.get(wave, rank + 2, lane));
      Access access = {
          "a TMA load", true, {barrier.agent, barrier.phase + 1}, true, true};
      signal(wave, lane, barrier, 0,
             copyBox(wave, lane, owner, access, map, origin,
                     ptx.get(wave, 0, lane)));
    }
  });
}

template <Queue queue>
static void commit(Wave &wave, const Ptx &) {
  wave.timeline.commit(queue);
}

template <Queue queue>
static void wait(Wave &wave, const Ptx &ptx) {
  wave.timeline.wait(queue, getUniform(wave, ptx.in[0]));
}

ArrayRef<PtxRow> sim::getCopyRows() {
  static constexpr PtxRow rows[] = {
      {"cp.async.cg.shared.global", Feature::CpAsync, 3, copyAsync},
      {"cp.async.commit_group", Feature::CpAsync, 0, commit<Queue::Copies>},
      {"cp.async.wait_group", Feature::CpAsync, 1, wait<Queue::Copies>},
      {"cp.async.bulk.tensor", Feature::Tma, 3, copyTensor},
      {"cp.async.bulk.commit_group", Feature::Tma, 0, commit<Queue::Stores>},
      {"cp.async.bulk.wait_group", Feature::Tma, 1, wait<Queue::Stores>},
      {"fence.proxy.tensormap::generic.acquire", Feature::Tma, 2,
       [](Wave &wave, const Ptx &ptx) {
         wave.dispatch.shared->acquiredMaps.insert(getUniform(wave, ptx.in[0]));
       }},
      {"ldmatrix", Feature::MmaSync, 2, moveMatrices},
      {"stmatrix", Feature::Tma, 2, moveMatrices},
      {"tensormap.cp_fenceproxy", Feature::Tma, 3, publishMap},
      {"tensormap.replace.tile", Feature::Tma, 2, replaceField}};
  return rows;
}

//===- TensorCopies.cpp - TMA and its tensor maps -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include "Simulator/Nvidia/TensorMap.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kChunk = 16;

static const char *findIm2colFault(const TensorMap &map) {
  if (map.box[0] > 256 || map.box[1] - 1U >= 1024)
    return "has more than 256 channels, or not from 1 to 1024 pixels";
  for (unsigned own : seq(map.lastDimension - 1U)) {
    if (!isIntN(map.getSpatialBits(), map.lower[own]) ||
        !isIntN(map.getSpatialBits(), map.upper[own]))
      return "has a corner that does not fit its 16, 8 or 5 bits";
    if (int64_t(map.sizes[own + 1]) + map.upper[own] <= map.lower[own])
      return "has an empty bounding box";
  }
  return nullptr;
}

const char *TensorMap::findFault(unsigned rank) const {
  unsigned rowBytes = box[0] * getElementBytes();
  if (lastDimension + 1U != rank)
    return "has another rank than the instruction";
  if (rank < 3 && (isIm2col() || interleave != 0))
    return "needs at least 3 dimensions, for im2col or an interleave";
  if (interleave > 2 || swizzle > 3 || (isIm2col() && interleave != 0))
    return "has an interleave or swizzle that the simulator does not know";
  if (address % kChunk != 0)
    return "has an address that is no multiple of 16 bytes";
  uint64_t bits = address;
  for (unsigned dimension : seq(rank)) {
    if (sizes[dimension] == 0 || (!isIm2col() && box[dimension] - 1U >= 256))
      return "has a size of 0, or a box of more than 256";
    if (dimension != 0 &&
        (strides[dimension] % kChunk != 0 || strides[dimension] >> 40))
      return "has a stride that is no multiple of 16 bytes, or is 2^40 or more";
    if (steps[dimension] - 1U >= 8)
      return "has an element stride that is not from 1 to 8";
    if (steps[dimension] != 1 && !isIm2col())
      return "has an element stride that the simulator does not know";
    bits |= dimension == 0 ? 0 : strides[dimension];
  }
  if (interleave == 2 && (bits % 32 != 0 || swizzle != 1))
    return "interleaves by 32 bytes, so needs that swizzle, and an address and "
           "strides that are multiples of it";
  if (rowBytes == 0 || rowBytes % kChunk != 0 ||
      (swizzle != 0 && interleave == 0 && rowBytes > kChunk << swizzle))
    return "has a row that is no multiple of 16 bytes, or is wider than its "
           "swizzle";
  if (const char *fault = isIm2col() ? findIm2colFault(*this) : nullptr)
    return fault;
  constexpr unsigned kFirstFloat = 6;
  return fill != 0 && type < kFirstFloat ? "fills integers with NaN" : nullptr;
}

/// The bytes of a map in global memory, which nobody has acquired from now on.
static char *writeMap(const Wave &wave, unsigned lane, Word address) {
  Team &team = wave.dispatch.shared->team;
  team.writtenMaps[address] = {wave.timeline.now(Queue::Own).agent, 0};
  for (Workgroup &member : team.members)
    member.acquiredMaps.erase(address);
  return reach(wave, lane, address, kMapBytes, "store");
}

static void replaceField(Wave &wave, const Ptx &ptx) {
  // The opcode goes on with one or two words for the field.
  auto isField = [&](StringRef first, StringRef second) {
    return ptx.words.size() > 3 && ptx.words[3] == first &&
           (second.empty() || ptx.has(second));
  };
  wave.forEach([&](unsigned lane) {
    Word address = requireAligned(wave, lane, ptx.get(wave, 0, lane), kMapBytes,
                                  "a tensor map");
    const Allocation *buffer = wave.dispatch.memory.find(address, kMapBytes);
    char *bytes = buffer && buffer->space != Space::Workgroup
                      ? writeMap(wave, lane, address)
                      : wave.dispatch.shared->touch(
                            wave, lane, getPlainAccess(wave, /*writes=*/true),
                            address, kMapBytes);
    auto &map = *reinterpret_cast<TensorMap *>(bytes);
    Word value = ptx.get(wave, ptx.in.size() - 1, lane),
         index = ptx.in.size() == 3 ? ptx.get(wave, 1, lane) : 0;
    if (index + isField("global", "stride") >= kMostDimensions ||
        (ptx.has("atomicity") && value != 0))
      refuseForm(wave, ptx);
    auto set = [&](StringRef first, StringRef second, auto &field) {
      if (isField(first, second))
        field = value;
    };
    set("global", "address", map.address);
    set("global", "stride", map.strides[(index + 1) % kMostDimensions]);
    set("global", "dim", map.sizes[index]);
    set("box", "dim", map.box[index]);
    set("element", "stride", map.steps[index]);
    set("rank", "", map.lastDimension);
    set("elemtype", "", map.type);
    set("interleave", "layout", map.interleave);
    set("swizzle", "mode", map.swizzle);
    set("fill", "mode", map.fill);
  });
}

static void releaseMaps(Wave &wave, const Ptx &) {
  Epoch now = wave.timeline.now(Queue::Own);
  for (auto &[address, epoch] : wave.dispatch.shared->team.writtenMaps)
    if (epoch.time == 0 && epoch.agent == now.agent)
      epoch = now;
}

static void publishMap(Wave &wave, const Ptx &ptx) {
  requireAllLanes(wave);
  Word to = requireAligned(wave, 0, getUniform(wave, ptx.in[0]), kMapBytes,
                           "a tensor map");
  std::memcpy(writeMap(wave, 0, to),
              wave.dispatch.shared->touch(
                  wave, 0, getPlainAccess(wave, /*writes=*/false),
                  getUniform(wave, ptx.in[1]), kMapBytes),
              kMapBytes);
  releaseMaps(wave, ptx);
}

static void acquireMap(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  Epoch now = wave.timeline.now(Queue::Own);
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 0, lane);
    auto written = own.team.writtenMaps.find(address);
    if (written != own.team.writtenMaps.end() &&
        (written->second.time == 0 || !wave.timeline.follows(written->second)))
      return;
    auto &fences = own.acquiredMaps[address];
    if (none_of(fences, [&](Epoch old) { return old.agent == now.agent; }))
      fences.push_back(now);
  });
}

static TensorMap readMap(const Wave &wave, unsigned lane, Word address,
                         unsigned rank) {
  TensorMap map;
  std::memcpy(&map, reach(wave, lane, address, kMapBytes, "load"), sizeof(map));
  // Nothing can change a map that is a kernel's parameter.
  const char *fault =
      wave.dispatch.memory.find(address, kMapBytes)->origin ==
                  Origin::Parameter ||
              any_of(wave.dispatch.shared->acquiredMaps[address],
                     [&](Epoch fence) { return wave.timeline.follows(fence); })
          ? map.findFault(rank)
          : "is used before its fence.proxy.tensormap, which must acquire it "
            "after its release";
  if (fault)
    wave.fail(lane, "this tensor map " + Twine(fault));
  if (const Allocation *tensor = wave.dispatch.memory.find(map.address, 1);
      tensor && is_contained({Space::Workgroup, Space::Private}, tensor->space))
    wave.fail(lane, "this tensor map describes memory that is not global");
  return map;
}

namespace {
/// The rows that one instruction copies.
struct Box {
  /// Where they all start along dimension 0.
  int64_t start;
  /// The address of each one's coordinate 0, unless it lies outside the tensor.
  std::vector<std::optional<Word>> rows;

  /// Takes the coordinates from dimension 1 on.
  void add(const TensorMap &map, ArrayRef<int64_t> place) {
    Word address = map.address;
    bool exists = true;
    for (auto [own, at] : enumerate(place)) {
      exists &= Word(at) < map.sizes[own + 1];
      address += at * map.strides[own + 1];
    }
    rows.push_back(exists ? std::optional(address) : std::nullopt);
  }
};
} // namespace

static Box findTile(const TensorMap &map, ArrayRef<int64_t> origin) {
  SmallVector<Word> extents(map.box + 1, map.box + origin.size());
  // A box takes one slice of channels, whatever the map asks for.
  if (map.interleave)
    extents[extents.size() - 2] = 1;
  Box box = {origin[0]};
  for (Word rest : seq(product_of(extents))) {
    SmallVector<int64_t> place(origin.drop_front());
    for (auto [at, extent] : zip_equal(place, extents)) {
      at += int64_t(rest % extent);
      rest /= extent;
    }
    box.add(map, place);
  }
  return box;
}

/// The filter's base walks through the bounding box, W first, and from its end
/// on into the next image. Each pixel lies `offsets` from the base.
static Box findColumn(const Wave &wave, unsigned lane, const TensorMap &map,
                      ArrayRef<int64_t> origin, ArrayRef<int64_t> offsets) {
  SmallVector<int64_t> base(origin.drop_front());
  size_t spatial = base.size() - 1;
  auto getEnd = [&](size_t own) {
    return int64_t(map.sizes[own + 1]) + map.upper[own];
  };
  for (size_t own : seq(spatial))
    if (base[own] < map.lower[own] || base[own] >= getEnd(own))
      wave.fail(lane,
                formatv("coordinate {0} is {1}, but the bounding box of "
                        "this tensor map goes from {2} to {3}",
                        own + 1, base[own], map.lower[own], getEnd(own) - 1));
  for (int64_t offset : offsets)
    if (!isUIntN(map.getSpatialBits(), offset))
      wave.fail(lane, formatv("the im2col offset {0} does not fit {1} bits",
                              offset, map.getSpatialBits()));
  Box box = {origin[0]};
  while (box.rows.size() < map.box[1]) {
    SmallVector<int64_t> place = base;
    for (auto [at, offset] : zip(place, offsets))
      at += offset;
    box.add(map, place);
    for (size_t own : seq(base.size())) {
      base[own] += map.steps[own + 1];
      if (own == spatial || base[own] < getEnd(own))
        break;
      base[own] = map.lower[own];
    }
  }
  return box;
}

static void checkStore(const Wave &wave, unsigned lane, const TensorMap &map,
                       ArrayRef<int64_t> origin) {
  if (*min_element(origin) < 0)
    wave.fail(lane, "a TMA store has a negative coordinate");
  if (map.isIm2col() &&
      (*min_element(map.lower) < 0 || *max_element(map.upper) > 0))
    wave.fail(lane, "the bounding box of a store reaches outside its tensor");
}

/// Gives the bytes copied. `near` is the access to workgroup memory, and `far`
/// that to global memory, if it is noted.
static Word copyBox(const Wave &wave, unsigned lane, Workgroup &owner,
                    const Access &near, const Access *far, const TensorMap &map,
                    const Box &box, Word start) {
  int64_t size = map.getUnitBytes(), rowBytes = map.box[0] * size;
  // A row that is narrower than its swizzle takes all of that width.
  int64_t pitch = std::max<int64_t>(rowBytes, kChunk << map.swizzle);
  if (map.interleave)
    pitch = rowBytes;
  requireAligned(wave, lane, start, kMapBytes, "the address of a box");
  requireAligned(wave, lane, box.start * size, kChunk, "the first coordinate");
  // The bytes of a row that lie within the tensor. A store rounds them up.
  int64_t length = alignTo(map.sizes[0] * size, near.writes ? 1 : kChunk),
          first = std::clamp<int64_t>(-box.start * size, 0, rowBytes),
          end = std::clamp<int64_t>(length - box.start * size, first, rowBytes);
  std::array<uint16_t, kChunk / 2> fill = {};
  fill.fill(map.fill ? 0x7FF7 : 0);
  for (auto [row, found] : enumerate(box.rows)) {
    Word address = found.value_or(0) + box.start * size;
    bool exists = found && first != end;
    if (exists)
      reach(wave, lane, address + first, end - first,
            near.writes ? "load" : "store");
    if (exists && far)
      owner.team.noteGlobal(wave, lane, *far, address + first, end - first);
    for (int64_t byte = 0; byte < rowBytes; byte += kChunk) {
      char *chunk = owner.touch(
          wave, lane, near,
          swizzle(start + row * pitch + byte, kChunk << map.swizzle), kChunk);
      if (near.writes)
        std::memcpy(chunk, fill.data(), kChunk);
      if (!exists || byte < first || byte >= end)
        continue;
      size_t count = std::min<int64_t>(kChunk, end - byte);
      near.writes ? std::memcpy(chunk, toPointer(address + byte), count)
                  : std::memcpy(toPointer(address + byte), chunk, count);
    }
  }
  return box.rows.size() * rowBytes;
}

static Access getCopy(const char *what, bool writes, Epoch epoch) {
  return {what, writes, epoch, /*isAsynchronous=*/true, /*usesProxy=*/true};
}

static void copyTensor(Wave &wave, const Ptx &ptx) {
  // A load has its box, map, coordinates, mbarrier and im2col offsets; a store
  // its map, coordinates and box. A mask of workgroups and a hint may follow.
  bool loads = ptx.has("mbarrier"), multicasts = ptx.has("multicast"),
       isIm2col = ptx.has("im2col"), hasOffsets = loads && isIm2col;
  size_t count = ptx.in.size() - 2 - loads - multicasts - ptx.has("hint"),
         rank = hasOffsets ? count / 2 + 1 : count;
  if (rank - 1 >= kMostDimensions || !ptx.has(std::to_string(rank) + "d") ||
      (hasOffsets && count % 2 != 0) || ptx.has("offs") != (isIm2col && !loads))
    refuseForm(wave, ptx);
  Workgroup &own = *wave.dispatch.shared;
  wave.forEach([&](unsigned lane) {
    TensorMap map = readMap(wave, lane, ptx.get(wave, loads, lane), rank);
    if (map.isIm2col() != isIm2col)
      wave.fail(lane, "of this instruction and its tensor map, only one has "
                      "the im2col mode");
    auto origin = map_to_vector(seq(rank), [&](size_t dimension) {
      return SignExtend64<32>(ptx.get(wave, loads + 1 + dimension, lane));
    });
    auto offsets = map_to_vector(seq(count - rank), [&](size_t dimension) {
      return int64_t(uint16_t(ptx.get(wave, rank + 3 + dimension, lane)));
    });
    Box rows = isIm2col ? findColumn(wave, lane, map, origin, offsets)
                        : findTile(map, origin);
    if (!loads) {
      checkStore(wave, lane, map, origin);
      Access far =
          getCopy("a TMA store", true, wave.timeline.now(Queue::StoreWrites));
      copyBox(wave, lane, own,
              getCopy(far.what, false, wave.timeline.now(Queue::StoreReads)),
              &far, map, rows, ptx.get(wave, rank + 1, lane));
      return;
    }
    Word box = ptx.get(wave, 0, lane), address = ptx.get(wave, rank + 2, lane),
         ranks = multicasts ? ptx.get(wave, count + 3, lane)
                            : Word(1) << own.findOwner(box).rank;
    if (ranks >> own.team.members.size())
      wave.fail(
          lane,
          formatv(
              "the multicast mask {0:x} names workgroups outside the cluster",
              ranks));
    if (!multicasts && &own.findOwner(box) != &own.findOwner(address))
      wave.fail(lane, "a box and its mbarrier lie in different workgroups");
    unsigned reader = has(ranks, own.rank) ? own.rank : countr_zero(ranks);
    for (Workgroup &owner : own.team.members) {
      if (!has(ranks, owner.rank))
        continue;
      Mbarrier &barrier = findMbarrier(owner, wave, lane, address);
      Epoch phase = {barrier.agent, barrier.phase + 1};
      Access far = getCopy("a TMA load", false, phase);
      Word bytes =
          copyBox(wave, lane, owner, getCopy(far.what, true, phase),
                  owner.rank == reader ? &far : nullptr, map, rows, box);
      barrier.gathered.passed.join(wave.timeline.release().passed);
      signal(wave, lane, barrier, 0, int64_t(bytes));
    }
  });
}

/// Stores a word in any workgroup of the cluster, and counts it on an mbarrier
/// there.
static void storeAndSignal(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    uint32_t word = ptx.get(wave, 1, lane);
    Word to = requireAligned(wave, lane, ptx.get(wave, 0, lane), sizeof(word),
                             "the address"),
         address = ptx.get(wave, 2, lane);
    Workgroup &own = *wave.dispatch.shared, &owner = own.findOwner(to);
    if (&owner != &own.findOwner(address))
      wave.fail(lane, "a word and its mbarrier lie in different workgroups");
    Mbarrier &barrier = findMbarrier(owner, wave, lane, address);
    Access access = {"an st.async",
                     /*writes=*/true,
                     {barrier.agent, barrier.phase + 1},
                     /*isAsynchronous=*/true};
    std::memcpy(owner.touch(wave, lane, access, to, sizeof(word)), &word,
                sizeof(word));
    barrier.gathered.passed.join(wave.timeline.release().passed);
    signal(wave, lane, barrier, 0, sizeof(word));
  });
}

static void commitStores(Wave &wave, const Ptx &) {
  wave.timeline.commit(Queue::StoreReads);
  wave.timeline.commit(Queue::StoreWrites);
}

static void waitForStores(Wave &wave, const Ptx &ptx) {
  Word pending = getUniform(wave, ptx.in[0]);
  wave.timeline.wait(Queue::StoreReads, pending);
  if (!ptx.has("read"))
    wave.timeline.wait(Queue::StoreWrites, pending);
}

ArrayRef<PtxRow> sim::getTensorCopyRows() {
  static constexpr PtxRow rows[] = {
      {"cp.async.bulk.commit.group", "", Feature::Tma, 0, commitStores},
      {"cp.async.bulk.prefetch", ".*", Feature::Tma, 1, ignore},
      {"cp.async.bulk.tensor.prefetch", ".*", Feature::Tma, 1, ignore},
      {"cp.async.bulk.tensor",
       "[1-5]d|tile|im2col|no|offs|bulk|mbarrier|complete|tx|bytes|multicast",
       Feature::Tma, 3, copyTensor},
      {"cp.async.bulk.wait.group", "read", Feature::Tma, 1, waitForStores},
      {"fence.proxy.tensormap.generic.acquire", "", Feature::Tma, 2,
       acquireMap},
      {"fence.proxy.tensormap.generic.release", "", Feature::Tma, 0,
       releaseMaps},
      {"st.async", "weak|mbarrier|complete|tx|bytes|b32", Feature::Tma, 3,
       storeAndSignal},
      {"tensormap.cp.fenceproxy", "tensormap|generic", Feature::Tma, 3,
       publishMap},
      {"tensormap.replace.tile",
       "address|stride|dim|box|element|rank|elemtype|interleave|layout|swizzle|"
       "mode|atomicity|fill|b1024",
       Feature::Tma, 2, replaceField}};
  return rows;
}

//===- Memory.cpp - The global memory that tile ops claim -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Tiles/Memory.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/IR/Function.h"
#include "llvm/IR/Instruction.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane::sim;
using Kind = Claims::Kind;

constexpr Word kPageBytes = 1024;

void Misuse::report() const {
  std::string text = formatv("{0}error: {1}, in workgroup {2} of '{3}'",
                             locate(place.op), message, spell(place.workgroup),
                             place.op->getFunction()->getName());
  if (std::string origin = locate(other); !origin.empty())
    text += "\n" + origin + "note: " + note;
  throw Fault(text);
}

Footprint TiledMemref::cutRows(ArrayRef<Word> indices, Word rows) const {
  const std::array<Word, 2> shape = {rows, tile[1]};
  Footprint part = {address};
  part.elementBytes = elementBytes;
  size_t batch = sizes.size() - 2;
  for (auto [dimension, index, size, stride] :
       enumerate(indices, sizes, strides)) {
    Word extent = dimension < batch ? 1 : shape[dimension - batch];
    Word skipped = int64_t(index) < 0 ? -index : 0, start = index + skipped;
    if (skipped >= extent || start >= size)
      return {};
    part.address += start * stride * elementBytes;
    if (dimension < batch)
      continue;
    part.first[dimension - batch] = skipped;
    part.sizes[dimension - batch] = std::min(extent - skipped, size - start);
    part.strides[dimension - batch] = stride * elementBytes;
  }
  return part;
}

std::vector<Footprint>
TiledMemref::cut(ArrayRef<Word> indices,
                 function_ref<int64_t(Word)> read) const {
  if (isInterleaved) {
    auto slice = int64_t(sizes.back());
    int64_t channel = int64_t(indices[1] * slice + indices.back());
    SmallVector<Word> own(indices);
    own[1] = divideFloorSigned(channel, slice);
    std::vector<Footprint> parts;
    for (int64_t at = mod(channel, slice); -at < int64_t(tile[1]);
         at -= slice, ++own[1]) {
      own.back() = at;
      parts.push_back(cutRows(own, tile[0]));
    }
    return parts;
  }
  if (slides.empty() && !table)
    return {cutRows(indices, tile[0])};
  std::vector<Footprint> rows(tile[0]);
  for (auto [number, row] : enumerate(rows)) {
    SmallVector<Word> own(indices);
    Word &line = own[table ? own.size() - 2 : 0];
    line += number;
    if (int64_t(line) < 0 || (table && line >= table->size) ||
        any_of(slides, [](const Slide &slide) { return slide.places <= 0; }))
      continue;
    if (table)
      line = read(table->address + line * table->stride * table->entryBytes);
    for (size_t dimension = slides.size(); dimension != 0; --dimension) {
      const Slide &slide = slides[dimension - 1];
      own[dimension] += line % slide.places * slide.stride - slide.before;
      line /= slide.places;
    }
    row = cutRows(own, 1);
  }
  return rows;
}

bool TiledMemref::canSlide() const {
  constexpr double kLongest = 1 << 30;
  auto all = double(sizes.front());
  for (auto [slide, size] : zip(slides, drop_begin(sizes))) {
    double places = std::max(double(slide.places), 0.0);
    if (std::max(double(size), places * double(slide.stride)) +
            double(std::abs(slide.before)) >
        kLongest)
      return false;
    all *= places;
  }
  return all <= INT32_MAX;
}

/// Whether it may last until the kernel ends.
static bool lasts(const Claims::Use &use) {
  return use.kind == Kind::AccStore || use.kind == Kind::AccAdd;
}

static bool writes(const Claims::Use &use) {
  return use.kind == Kind::Write || lasts(use);
}

static void checkEarlyRead(const Claims::Use &read, const Claims::Use &other) {
  if (read.kind == Kind::TableRead && writes(other))
    Misuse{other.place,
           "this op writes the table of a lane.gather_descriptor, which may be "
           "read at any time; write it in an earlier launch",
           read.place.op, "it is read here"}
        .report();
  if (read.kind == Kind::StreamRead && writes(other))
    Misuse{other.place,
           "this op writes memory that a stream loads, or takes its count or "
           "indices from; a stream may run ahead, so write it in an earlier "
           "launch",
           read.place.op, "it is read here"}
        .report();
}

[[noreturn]] static void reportStore(const Claims::Use &store,
                                     const Claims::Use &other) {
  Misuse{other.place,
         formatv("this op {0} memory that a lane.acc_{1} writes; that store "
                 "may last until the kernel ends, so leave this to a later "
                 "launch",
                 writes(other) ? "writes" : "reads",
                 store.kind == Kind::AccAdd ? "add" : "store"),
         store.place.op,
         "the store is here, in workgroup " + spell(store.place.workgroup)}
      .report();
}

/// `earlier` came first in the simulation, but a subgroup that lags can still
/// be before a store in the program.
static void checkPair(const Claims::Use &earlier, const Claims::Use &later) {
  checkEarlyRead(earlier, later);
  checkEarlyRead(later, earlier);
  bool together = earlier.place.workgroup == later.place.workgroup;
  if (earlier.kind == Kind::AccAdd && later.kind == Kind::AccAdd)
    return;
  if (lasts(earlier) && (!together || later.time > earlier.time))
    reportStore(earlier, later);
  if (lasts(later) && !together && !later.mayFollowOthers)
    reportStore(later, earlier);
}

Claims::List Claims::extend(List list, const Use &use) {
  // Two workgroups of each kind are enough to find one that is not a third.
  unsigned alike = 0;
  for (List at = list; at != 0; at = links[at].rest) {
    const Use &earlier = links[at].use;
    checkPair(earlier, use);
    if (earlier.kind == use.kind)
      alike += earlier.place.workgroup == use.place.workgroup ? 2 : 1;
  }
  if (alike >= 2)
    return list;
  auto getKey = [](const Link &link) {
    const auto &[kind, place, time, mayFollowOthers] = link.use;
    return std::tuple(kind, place.op, place.workgroup, time, link.rest);
  };
  if (Link link = {use, list}; getKey(link) != getKey(links.back()))
    links.push_back(link);
  return links.size() - 1;
}

void Claims::add(const Use &use, Word address, Word bytes) {
  while (bytes != 0) {
    std::vector<List> &page = pages[address / kPageBytes];
    page.resize(kPageBytes);
    List *first = &page[address % kPageBytes], list = *first;
    List *end = std::find_if(
        first, first + std::min(bytes, kPageBytes - address % kPageBytes),
        [=](List other) { return other != list; });
    std::fill(first, end, extend(list, use));
    address += end - first;
    bytes -= end - first;
  }
}

void Claims::add(const Use &use, const Footprint &footprint) {
  const auto &[address, first, sizes, strides, elementBytes] = footprint;
  bool inner = strides[1] == elementBytes;
  Word run = strides[inner] == elementBytes ? sizes[inner] : 1;
  for (Word line : seq(sizes[!inner]))
    for (Word at = 0; at < sizes[inner]; at += run)
      add(use, address + line * strides[!inner] + at * strides[inner],
          run * elementBytes);
}

//===- Share.cpp - A thread's share of a tile -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Share.h"

#include <map>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

Tuple Share::gather(const TileLayout &shape, Place step) const {
  return llvm::map_to_vector<2>(
      llvm::seq(shape.getNumRegisters()), [&](unsigned number) {
        return at(step + shape.locate(Source::Register, number));
      });
}

SmallVector<unsigned> lane::findPieces(const TileLayout &layout, unsigned dim,
                                       unsigned size) {
  return llvm::filter_to_vector(
      layout.getRegisterSteps(dim),
      [&](unsigned step) { return step % size == 0; });
}

Expression lane::getLinearBytes(TileBuilder &b, const Panels &panels,
                                Spot spot) {
  Expression bytes = b.number(0);
  for (auto [digits, rest] : llvm::zip_equal(panels.layout.dims, spot)) {
    for (const Digit &digit : digits) {
      Expression value = &digit == &digits.back() ? rest : rest % digit.size;
      bytes = value * (digit.stride * panels.elementBytes) + bytes;
      rest = rest / digit.size;
    }
  }
  return bytes;
}

Expression lane::swizzle(const Panels &panels, Expression bytes) {
  // Bits that move equally far move together.
  std::map<unsigned, unsigned> bitsByDistance;
  for (Flip flip : panels.layout.flips)
    bitsByDistance[flip.from - flip.to] |= panels.elementBytes << flip.to;
  for (auto [distance, bits] : bitsByDistance)
    bytes = bytes ^ ((bytes >> distance) & bits);
  return bytes;
}

Expression lane::getOffsetBytes(TileBuilder &b, const Panels &panels,
                                Spot spot) {
  return swizzle(panels, getLinearBytes(b, panels, spot));
}

Expression Addresses::at(Place step) {
  const Panels &panels = tile.panels;
  unsigned flipped = panels.getFlippedBits();
  for (auto [base, offset] : bases) {
    if (base[0] > step[0] || base[1] > step[1])
      continue;
    unsigned bytes =
        panels.getOffsetBytes({step[0] - base[0], step[1] - base[1]});
    if (llvm::all_of(possible, [&, base = base](Place place) {
          return panels.getOffsetBytes(place + step) ==
                 (panels.getOffsetBytes(place + base) ^ (bytes & flipped)) +
                     (bytes & ~flipped);
        }))
      // With the stage added first, a loop keeps one offset for all the flips.
      return (flipped < tile.alignment
                  ? (tile.start + offset) ^ (bytes & flipped)
                  : tile.start + (offset ^ (bytes & flipped))) +
             (bytes & ~flipped);
  }
  bases.emplace_back(
      step, getOffsetBytes(b, panels, {own[0] + step[0], own[1] + step[1]}));
  return tile.start + bases.back().second;
}

SharedAccess::SharedAccess(TileBuilder &b, const TileLayout &layout,
                           const SharedTile &tile, bool writes)
    : b(b), layout(layout), elementBytes(tile.panels.elementBytes),
      plan(planAccess(b.getTarget(), layout, tile.panels, writes)),
      own(locate()), addresses(b, tile, own, enumerate()) {}

Spot SharedAccess::locate() const {
  Spot spot = b.locate(layout, Source::Subgroup);
  // Bits whose steps double are taken together.
  for (size_t bit = 0, next = 1; bit < plan.laneBits.size(); bit = next++) {
    while (next < plan.laneBits.size() &&
           plan.laneBits[next] ==
               plan.laneBits[next - 1] + plan.laneBits[next - 1])
      ++next;
    Expression field = (b.getLane() >> bit) & ((1 << (next - bit)) - 1);
    for (unsigned dim : {0, 1})
      spot[dim] = spot[dim] + field * plan.laneBits[bit][dim];
  }
  return spot;
}

SmallVector<Place> SharedAccess::enumerate() const {
  SmallVector<Place> places;
  for (unsigned subgroup : llvm::seq(layout.count(Source::Subgroup)))
    for (unsigned lane : llvm::seq(b.getWaveSize()))
      places.push_back(layout.locate(Source::Subgroup, subgroup) +
                       plan.locate(lane));
  llvm::sort(places);
  places.erase(llvm::unique(places), places.end());
  return places;
}

Expression SharedAccess::getRow(unsigned first) const {
  return own[0] + layout.locate(Source::Register, first)[0];
}

Tuple SharedAccess::read(unsigned first) {
  Value offset = addresses.at(layout.locate(Source::Register, first));
  unsigned bytes = plan.elements * elementBytes;
  if (bytes < 4)
    return {b.read(offset, b.getIntegerType(8 * bytes))};
  auto words = VectorType::get(bytes / 4, b.getI32Type());
  // Such a read must be told apart from the copies that are in flight.
  if (plan.kind == AccessPlan::Kind::Plain && !b.has(Feature::LoadToLds))
    return b.split(b.read(offset, words));
  return b.split(tile::ReadOp::create(
      b, words, b.arena, offset, plan.kind != AccessPlan::Kind::Plain,
      plan.kind == AccessPlan::Kind::Transposing));
}

void SharedAccess::write(unsigned first, ArrayRef<Value> elements) {
  Value offset = addresses.at(layout.locate(Source::Register, first));
  unsigned bytes = plan.elements * elementBytes;
  if (bytes < 4)
    b.write(offset, b.regroup(elements, b.getIntegerType(8 * bytes)).front());
  else if (plan.kind == AccessPlan::Kind::Plain)
    b.write(offset, b.toWords(elements));
  else
    tile::WriteMatrixOp::create(b, b.arena, offset, b.toWords(elements),
                                plan.kind == AccessPlan::Kind::Transposing);
}

Share lane::readShare(TileBuilder &b, const TileLayout &layout,
                      const SharedTile &tile, Type element) {
  SharedAccess access(b, layout, tile, /*writes=*/false);
  Share share = {layout};
  while (share.values.size() < layout.getNumRegisters())
    share.values.append(b.regroup(access.read(share.values.size()), element));
  return share;
}

void lane::writeShare(TileBuilder &b, const Share &share,
                      const SharedTile &tile) {
  b.when(b.holdsOriginal(share.layout, Source::Subgroup), [&] {
    SharedAccess access(b, share.layout, tile, /*writes=*/true);
    for (unsigned first = 0; first < share.values.size();
         first += access.getWidth())
      access.write(first,
                   ArrayRef(share.values).slice(first, access.getWidth()));
  });
}

void lane::forEachRun(TileBuilder &b, const TileLayout &layout, unsigned run,
                      function_ref<void(unsigned, Spot)> visit) {
  Spot own;
  auto locate = [&] { own = b.locate(layout); };
  // A row or column has few addresses, which a loop can afford to keep.
  llvm::is_contained(layout.getShape(), 1U) ? locate() : b.confine(locate);
  for (unsigned first = 0; first < layout.getNumRegisters(); first += run) {
    Place step = layout.locate(Source::Register, first);
    visit(first, {own[0] + step[0], own[1] + step[1]});
  }
}

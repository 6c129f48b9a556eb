//===- TileLayout.cpp - Where each element of a tile is -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/TileLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir::lane::plan;

TileLayout &TileLayout::append(unsigned dim, Digit digit) {
  if (digit.size == 1)
    return *this;
  // Equal layouts get equal digits.
  llvm::SmallVector<Digit, 4> &digits = dims[dim];
  if (!digits.empty() && digits.back().source == digit.source &&
      digits.back().size * digits.back().stride == digit.stride)
    digits.back().size *= digit.size;
  else
    digits.push_back(digit);
  return *this;
}

TileLayout &TileLayout::repeat(unsigned dim, unsigned size) {
  return append(dim, {Source::Register, size, getNumRegisters()});
}

TileLayout &TileLayout::continueAs(unsigned dim, const TileLayout &other,
                                   unsigned otherDim) {
  unsigned below = 1;
  for (Digit digit : other.dims[otherDim]) {
    unsigned covered = std::min(digit.size, getSize(dim) / below);
    below *= digit.size;
    if (digit.source == Source::Register)
      repeat(dim, digit.size / covered);
    else
      append(dim, {digit.source, digit.size / covered, digit.stride * covered});
  }
  return *this;
}

unsigned TileLayout::getSize(unsigned dim) const {
  unsigned size = 1;
  for (Digit digit : dims[dim])
    size *= digit.size;
  return size;
}

unsigned TileLayout::count(Source source) const {
  unsigned ids = 1;
  for (Digit digit : llvm::concat<const Digit>(dims[0], dims[1]))
    if (digit.source == source)
      ids = std::max(ids, digit.size * digit.stride);
  return ids;
}

unsigned TileLayout::count(Source source, unsigned dim) const {
  unsigned parts = 1;
  for (Digit digit : dims[dim])
    parts *= digit.source == source ? digit.size : 1;
  return parts;
}

unsigned TileLayout::getRun(unsigned dim) const {
  if (dims[dim].empty())
    return 1;
  Digit first = dims[dim].front();
  return first.source == Source::Register && first.stride == 1 ? first.size : 1;
}

Place TileLayout::locate(Source source, unsigned id) const {
  Place place = {0, 0};
  for (unsigned dim : {0, 1}) {
    unsigned weight = 1;
    for (Digit digit : dims[dim]) {
      if (digit.source == source)
        place[dim] += id / digit.stride % digit.size * weight;
      weight *= digit.size;
    }
  }
  return place;
}

unsigned TileLayout::find(Source source, Place place) const {
  unsigned id = 0;
  for (unsigned dim : {0, 1}) {
    for (Digit digit : dims[dim]) {
      if (digit.source == source)
        id += place[dim] % digit.size * digit.stride;
      place[dim] /= digit.size;
    }
  }
  return id;
}

llvm::SmallVector<unsigned> TileLayout::getRegisterSteps(unsigned dim) const {
  TileLayout line = drop(1 - dim);
  llvm::SmallVector<unsigned> steps(line.getNumRegisters());
  for (auto [number, step] : llvm::enumerate(steps))
    step = line.locate(Source::Register, number)[dim];
  return steps;
}

unsigned TileLayout::swizzle(unsigned offset) const {
  for (Flip flip : flips)
    offset ^= (offset >> flip.from & 1) << flip.to;
  return offset;
}

TileLayout TileLayout::drop(unsigned dim) const {
  return TileLayout().continueAs(1 - dim, *this, 1 - dim);
}

std::string TileLayout::str() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (unsigned dim : {0, 1}) {
    os << (dim == 0 ? "[" : " x [");
    llvm::interleaveComma(dims[dim], os, [&](Digit digit) {
      os << kSourceNames[unsigned(digit.source)] << '(' << digit.size << ", "
         << digit.stride << ')';
    });
    os << ']';
  }
  for (Flip flip : flips)
    os << " flip(" << flip.from << ", " << flip.to << ')';
  return text;
}

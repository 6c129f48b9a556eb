//===- Matrices.cpp - The rows, columns and depth of products -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Kernel.h"

#include "Tiles/IR/TileDialect.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

int offload::chooseTileAxis(const Fusion &fusion, Value value, Axes axes) {
  // The input with the most axes decides, unless it would leave most of a tile
  // empty, as the two halves of a byte would.
  constexpr int64_t kShortest = 3;
  int best = kNoAxis;
  size_t most = 1;
  for (Value source : fusion.getSlice(value))
    if (const Access *input = fusion.findInput(source))
      if (int axis = findContiguousAxis(*input, axes);
          axis != kNoAxis && input->axes.size() > most &&
          fusion.sizes[axis].getConstant().value_or(kShortest) >= kShortest)
        std::tie(best, most) = std::pair(axis, input->axes.size());
  if (best != kNoAxis)
    return best;
  SmallVector<int> all = listAxes(axes);
  return *llvm::max_element(llvm::reverse(all), [&](int lhs, int rhs) {
    return fusion.sizes[lhs].getConstant().value_or(INT64_MAX) <
           fusion.sizes[rhs].getConstant().value_or(INT64_MAX);
  });
}

void Matrices::takeWindows(const Convolution &convolution) {
  places.emplace(fusion, convolution);
  int &own = convolution.side ? columns : rows;
  own = places->getAxis();
  depth = convolution.channel;
  if (convolution.sumsPlaces)
    return std::swap(own, depth);
  if (places->getShifting().empty())
    return;
  const Size &channels = convolution.input->view.sizes[depth];
  overruns =
      !channels.isMultipleOf(getLeastDepth(getBytes(products.front().element)));
  block = overruns ? 0 : channels.factor;
}

Matrices::Matrices(const Fusion &fusion, bool mayPack)
    : fusion(fusion), products(findProducts(fusion)) {
  Contraction &first = products.front();
  const Access &output = fusion.outputs.front();
  if (products.size() == 1 &&
      findContiguousAxis(output, first.own[0]) != kNoAxis)
    first.swap();
  rows = chooseTileAxis(fusion, first.sides[0], first.own[0]);
  columns = chooseTileAxis(fusion, first.sides[1], first.own[1]);
  auto isContiguous = [&](unsigned side, int axis) {
    const Access *input = fusion.findInput(first.sides[side]);
    return input && findContiguousAxis(*input, offload::getAxes(axis)) == axis;
  };
  if (int along = findContiguousAxis(output, first.own[1]);
      along != kNoAxis && !isContiguous(1, columns))
    columns = along;
  Axes sum = offload::getAxes(first.reduction->loops);
  depth = chooseTileAxis(fusion, first.sides[isContiguous(0, rows)], sum);
  std::optional<Convolution> convolution = Convolution::match(fusion, products);
  if (mayPack && !convolution)
    packed = Packed::match(fusion, products, {rows, columns});
  if (convolution)
    takeWindows(*convolution);
  else if (packed)
    depth = packed->depth;
  else if (products.size() == 1)
    first.takeScales(fusion, depth);
  Axes tiled = getAxes(0) | getAxes(1) | offload::getAxes(getField());
  batch = orderAxes(output, fusion.kept & ~tiled);
  outer = listAxes(sum & ~tiled);
}

//===- Convolution.cpp - A product through windows ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Convolution.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static Size getSize(const Fusion &fusion, int axis) {
  return fusion.getSize(getAxes(axis));
}

/// A filter is smaller than the image that it slides over, both in its taps and
/// in the span of those.
static bool seemsToSumPlaces(const Fusion &fusion, const Access &input) {
  constexpr double kUsualTaps = 3;
  double ratio = 1, spans = 1, longest = 0;
  for (const WindowAxis &window : input.windows) {
    double taps = guess(getSize(fusion, window.tap));
    ratio *= taps / std::max(guess(getSize(fusion, window.place)), 1.0);
    spans *= double(window.dilation) / double(window.stride);
    longest = std::max(longest, taps);
  }
  return longest > kUsualTaps && ratio > 1 && ratio * spans > 1;
}

static Convolution orient(const Fusion &fusion, const Contraction &product,
                          const Access &input, unsigned side, bool sumsPlaces) {
  Convolution result = {&input, side, sumsPlaces};
  result.windows.assign(input.windows.begin(), input.windows.end());
  Axes sum = getAxes(product.reduction->loops), own = product.own[side];
  result.places = sumsPlaces ? sum : own;
  result.groups = fusion.getAxes(input.element) & ~sum & ~own;
  for (WindowAxis &window : result.windows)
    if (sumsPlaces) {
      std::swap(window.place, window.tap);
      std::swap(window.stride, window.dilation);
    }
  auto rank = [&](int axis) {
    return std::pair(input.view.memref && input.view.strides[axis] == 1,
                     guess(getSize(fusion, axis)));
  };
  result.channel = kNoAxis;
  for (int axis : listAxes((sumsPlaces ? own : sum) & ~input.getWindowAxes()))
    if (result.channel == kNoAxis || rank(result.channel) <= rank(axis))
      result.channel = axis;
  return result;
}

/// Taps that are known can be copied into channels, while there are no buffers.
static bool canHaveChannels(const Fusion &fusion, const Convolution &own) {
  Axes taps = own.input->getWindowAxes() & ~own.places;
  return own.channel != kNoAxis ||
         (!own.input->view.memref &&
          fusion.getSize(taps).getConstant().value_or(0) > 0 && taps != 0);
}

std::optional<Convolution> Convolution::match(const Fusion &fusion,
                                              ArrayRef<Contraction> products) {
  for (unsigned side = 0; !products.empty() && side < 2; ++side)
    for (Value source : fusion.getSlice(products.front().sides[side])) {
      const Access *input = fusion.findInput(source);
      if (!input || input->windows.empty())
        continue;
      bool guess = seemsToSumPlaces(fusion, *input);
      for (bool sumsPlaces : {guess, !guess})
        if (Convolution own =
                orient(fusion, products.front(), *input, side, sumsPlaces);
            canHaveChannels(fusion, own))
          return own;
    }
  return std::nullopt;
}

StringRef Convolution::refuse(const Fusion &fusion,
                              ArrayRef<Contraction> products) {
  size_t count = llvm::count_if(
      llvm::concat<const Access>(fusion.inputs, fusion.gathers),
      [](const Access &input) { return !input.windows.empty(); });
  if (count == 0)
    return {};
  std::optional<Convolution> own = match(fusion, products);
  if (count > 1 || (own && own->side == 1 && products.size() > 1))
    return "more than one operand has windows";
  if (!own)
    return "its windows have neither channels nor a known size";
  if (own->windows.size() > kMostWindows)
    return "it has windows in more than three dimensions";
  Value element = own->input->element;
  if (!fitsTile(element.getType()) ||
      fusion.getAxes(element) !=
          fusion.getAxes(products.front().sides[own->side]) ||
      fusion.getSlice(products.front().sides[1 - own->side]).contains(element))
    return "tiles cannot hold what its windows read";
  return {};
}

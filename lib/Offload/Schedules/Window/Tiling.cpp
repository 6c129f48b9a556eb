//===- Tiling.cpp - The box of places that a thread takes -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Window/Tiling.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

SmallVector<MemoryAxis, 5> offload::listDimensions(const Access &access) {
  SmallVector<MemoryAxis, 5> all;
  for (int axis : orderAxes(access, ~Axes(0))) {
    if (llvm::any_of(all, [&](const auto &own) { return own.axis == axis; }))
      continue;
    const WindowAxis *window = llvm::find_if(
        access.windows, [&](const auto &own) { return own.axis == axis; });
    if (window == access.windows.end()) {
      all.push_back({axis, {{axis, 1}}});
      continue;
    }
    all.push_back({axis, {}, window->before, true});
    if (window->place != kNoAxis)
      all.back().terms.emplace_back(window->place, window->stride);
    if (window->tap != kNoAxis)
      all.back().terms.emplace_back(window->tap, window->dilation);
  }
  return all;
}

double offload::guessCount(const Size &size) {
  constexpr double kUnknown = 64;
  return std::abs(double(size.factor)) *
         std::pow(kUnknown, size.symbols.size());
}

static const Access *findImage(const Fusion &fusion) {
  auto weigh = [&](const Access &input) {
    return std::pair(!input.windows.empty(),
                     guessCount(fusion.getSize(fusion.getAxes(input.element))));
  };
  return fusion.inputs.empty()
             ? &fusion.outputs.front()
             : llvm::max_element(fusion.inputs,
                                 [&](const Access &lhs, const Access &rhs) {
                                   return weigh(lhs) < weigh(rhs);
                                 });
}

static Axes findExactAxes(const Fusion &fusion) {
  Axes exact = 0;
  for (Operation &op : *fusion.body)
    for (Value result : op.getResults())
      if (!fusion.isSpeculatable(result))
        exact |= fusion.findReduction(&op) ? fusion.getAllAxes()
                                           : fusion.getAxes(result);
  for (const Access &output : fusion.outputs)
    if (!isRegular(output))
      exact |= fusion.kept;
  return exact;
}

WindowAxes::WindowAxes(const Fusion &fusion)
    : image(findImage(fusion)), exact(findExactAxes(fusion)) {
  // How far one step along each axis goes in the image.
  SmallVector<double> distances(fusion.sizes.size(), HUGE_VAL);
  Axes sliding = 0, present = 0;
  double nearest = HUGE_VAL, farthest = 0;
  for (const MemoryAxis &dimension : listDimensions(*image))
    for (auto [axis, step] : dimension.terms) {
      if (size_t(axis) >= distances.size())
        continue;
      double stride = guessCount(image->view.strides[dimension.axis]);
      distances[axis] = stride * double(step);
      present |= getAxes(axis);
      if (!dimension.isWindow)
        continue;
      sliding |= getAxes(axis);
      nearest = std::min(nearest, stride);
      farthest = std::max(farthest, distances[axis]);
    }
  // The threads that read the same elements stay together.
  int along = findContiguousAxis(fusion.outputs.front(), fusion.kept);
  for (int axis : listAxes(fusion.kept & ~present)) {
    distances[axis] = axis == along ? 0 : farthest + 0.5;
    filter = filter != kNoAxis && filter == along ? filter : axis;
  }
  auto order = [&](Axes set) {
    SmallVector<int> own = listAxes(set);
    std::reverse(own.begin(), own.end());
    llvm::stable_sort(
        own, [&](int lhs, int rhs) { return distances[lhs] < distances[rhs]; });
    return own;
  };
  kept = order(fusion.kept);
  reduced = order(fusion.getAllAxes() & ~fusion.kept);
  places = order(sliding & fusion.kept);
  taps = order(sliding & ~fusion.kept);
  SmallVector<int> plain = order(fusion.kept & present & ~sliding);
  hasChannelsLast = !plain.empty() && distances[plain.front()] < nearest;
  if (hasChannelsLast)
    channel = plain.front();
  else if (llvm::is_contained(plain, along))
    channel = along;
  // A line has no rows, so a box takes the same places of several lines.
  if (places.size() == 1 && !hasChannelsLast && !plain.empty() &&
      plain.front() != channel)
    places.push_back(plain.front());
}

static int64_t findDivisor(const Size &size, int64_t most) {
  while (!size.isMultipleOf(most))
    --most;
  return most;
}

/// A fold takes its steps in order, so only its innermost loops are unrolled.
void WindowTiling::unroll(ArrayRef<int> order) {
  SmallVector<int> own(order);
  const Reduction *fold = nullptr;
  for (const Reduction &each : fusion.reductions) {
    if (!isa<fuse::FoldOp>(each.op))
      continue;
    if (fold && fold->loops != each.loops)
      return;
    fold = &each;
    own = llvm::to_vector(llvm::reverse(each.loops));
  }
  int64_t left = plan.unroll;
  for (int axis : own) {
    const Size &size = fusion.sizes[axis];
    extents[axis] = size == 0 ? 1 : findDivisor(size, left);
    if (axis == own.front() && size.getConstant().value_or(0) > left &&
        2 * extents[axis] < left && !(axes.exact & getAxes(axis)))
      extents[axis] = left;
    if (!isWhole(axis))
      return;
    left /= extents[axis];
  }
}

WindowTiling::WindowTiling(const Fusion &fusion, const WindowAxes &axes,
                           const WindowPlan &plan)
    : fusion(fusion), axes(axes), plan(plan),
      extents(fusion.sizes.size() + 1, 1) {
  auto cut = [&](int axis, int64_t wanted) {
    if (axis == kNoAxis)
      return;
    const Size &size = fusion.sizes[axis];
    wanted =
        std::clamp<int64_t>(size.getConstant().value_or(wanted), 1, wanted);
    extents[axis] =
        axes.exact & getAxes(axis) ? findDivisor(size, wanted) : wanted;
  };
  cut(axes.channel, plan.channels);
  cut(axes.filter, plan.filters);
  for (auto [axis, wanted] : llvm::zip(plan.shares ? axes.taps : axes.places,
                                       std::array{plan.columns, plan.rows}))
    cut(axis, wanted);
  unroll(plan.shares ? axes.places : axes.reduced);
}

int64_t WindowTiling::getExtent(Axes set) const {
  int64_t product = 1;
  for (int axis : listAxes(set))
    product *= extents[axis];
  return product;
}

double WindowTiling::guessBoxes(Axes set) const {
  double product = 1;
  for (int axis : listAxes(set))
    product *=
        std::ceil(guessCount(fusion.sizes[axis]) / double(extents[axis]));
  return product;
}

std::optional<int64_t> WindowTiling::countChannelBoxes() const {
  if (!axes.hasChannelsLast)
    return std::nullopt;
  Axes set = getAxes(
      ArrayRef(axes.kept.begin(), llvm::find(axes.kept, axes.channel) + 1));
  if (!fusion.getSize(set).getConstant())
    return std::nullopt;
  return int64_t(guessBoxes(set));
}

Packet WindowTiling::getPacket() const {
  if (!llvm::all_of(fusion.outputs, isRegular) ||
      !fusion.body->getOps<fuse::FoldOp>().empty())
    return {};
  int along = findContiguousAxis(fusion.outputs.front(), fusion.kept);
  for (int axis : {along, axes.channel})
    if (axis != kNoAxis && extents[axis] % 2 == 0)
      return {axis, 1U << llvm::countr_zero(uint64_t(extents[axis]))};
  return {};
}

unsigned WindowTiling::getWidth(const Access &access) const {
  SmallVector<MemoryAxis, 5> dimensions = listDimensions(access);
  const View &view = access.view;
  // The host checks only the fusion's own accesses.
  bool isChecked = plan.aligned && access.op;
  if (dimensions.empty() || !takesVectors(access, dimensions.back().axis) ||
      !(isChecked || startsAligned(view.memref)))
    return 1;
  const MemoryAxis &last = dimensions.back();
  unsigned width = kVectorBytes / getElementBytes(access);
  auto divide = [&](const Size &size) {
    while (!size.isMultipleOf(width) && (!isChecked || size.getConstant()))
      width /= 2;
  };
  divide(view.offset);
  divide(view.sizes[last.axis]);
  for (const MemoryAxis &other : llvm::drop_end(dimensions))
    divide(view.strides[other.axis]);
  for (auto [axis, step] : last.terms)
    if (!isWhole(axis))
      divide(extents[axis] * step);
  return width;
}

SmallVector<Piece> WindowTiling::listPieces(const Access &access,
                                            const MemoryAxis &dimension) const {
  SmallVector<int64_t, 32> offsets = {-dimension.before};
  for (auto [axis, step] : dimension.terms) {
    size_t count = offsets.size();
    for (int64_t index : llvm::seq<int64_t>(1, extents[axis]))
      for (size_t number : llvm::seq(count))
        offsets.push_back(offsets[number] + index * step);
  }
  llvm::sort(offsets);
  int64_t width = takesVectors(access, dimension.axis) ? getWidth(access) : 1;
  SmallVector<Piece> pieces;
  // Of each vector, the smallest aligned part that has what is needed.
  for (int64_t offset : offsets) {
    if (pieces.empty() || (pieces.back().offset & -width) != (offset & -width))
      pieces.push_back({offset});
    for (Piece &last = pieces.back(); offset >= last.offset + last.width;) {
      last.width *= 2;
      last.offset &= -int64_t(last.width);
    }
  }
  return pieces;
}

bool WindowTiling::mayPassEnd(int axis, int64_t offset) const {
  if (offset == 0 || fusion.sizes[axis].isMultipleOf(extents[axis]))
    return false;
  std::optional<int64_t> size = fusion.sizes[axis].getConstant();
  return !size || offset >= *size % extents[axis];
}

std::pair<bool, bool> WindowTiling::findOverhang(const Access &access,
                                                 const MemoryAxis &dimension,
                                                 Piece piece) const {
  if (!dimension.isWindow)
    return {false, mayPassEnd(dimension.axis, piece.offset)};
  if (!access.fill && llvm::none_of(dimension.terms, [&](auto term) {
        return mayPassEnd(term.first, extents[term.first] - 1);
      }))
    return {false, false};
  std::optional<int64_t> size = access.view.sizes[dimension.axis].getConstant();
  int64_t last = piece.offset;
  for (auto [axis, step] : dimension.terms)
    if (std::optional<int64_t> own = fusion.sizes[axis].getConstant())
      last += (*own - 1) / extents[axis] * extents[axis] * step;
    else
      size.reset();
  return {piece.offset < 0, !size || last >= *size};
}

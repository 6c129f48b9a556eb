//===- Places.cpp - Axes that a tile runs along as one --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Places.h"

#include "Support/Remarks.h"
#include "lanewise/Dialect/LaneOps.h"
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The dimensions that a fast copy takes beside those of a tile.
constexpr size_t kMostOthers = 3;

/// The accesses that are tiles of the places, beside the windowed input.
static SmallVector<const Access *> findPartners(const Fusion &fusion,
                                                const Convolution &own) {
  SmallVector<const Access *> partners;
  for (const Access &access :
       llvm::concat<const Access>(fusion.outputs, fusion.inputs))
    if (access.windows.empty() && contains(getAxes(access.axes), own.places))
      partners.push_back(&access);
  return partners;
}

/// Whether groups should be the images of the descriptor, which then ends their
/// channels with zeros. That takes one more dimension, and so may leave a
/// tensor map too few bits for the padding.
static bool countsGroups(const Fusion &fusion, const Convolution &own,
                         size_t counted) {
  constexpr int64_t kShortestReach = 16;
  Size bytes = own.input->view.sizes[own.channel] * getElementBytes(*own.input);
  return counted <= kMostOthers && own.windows.size() < kMostOthers &&
         !bytes.isMultipleOf(kLineBytes) &&
         kLineBytes % bytes.getConstant().value_or(1) != 0 &&
         llvm::all_of(
             own.windows,
             [&](const WindowAxis &window) {
               double span = guess(fusion.getSize(getAxes(window.tap))) *
                             double(window.dilation);
               return window.place != kNoAxis &&
                      (counted < kMostOthers || span < kShortestReach);
             });
}

Places::Places(const Fusion &fusion, const Convolution &convolution)
    : fusion(fusion), convolution(convolution),
      counted(listAxes(convolution.places)) {
  SmallVector<const Access *> partners = findPartners(fusion, convolution);
  if (!partners.empty())
    llvm::stable_sort(counted, [&](int lhs, int rhs) {
      return guess(partners[0]->view.strides[lhs]) >
             guess(partners[0]->view.strides[rhs]);
    });
  auto isPlain = [&](int axis) {
    return !(getAxes(axis) & convolution.input->getWindowAxes());
  };
  while (convolution.windows.size() +
             llvm::count_if(llvm::drop_begin(counted), isPlain) >
         kMostOthers)
    counted.erase(llvm::find_if(counted, isPlain));
  folded = counted;
  count = fusion.getSize(getAxes(folded));
  if (convolution.sumsPlaces)
    return;
  if (SmallVector<int> groups = getShifting();
      groups.size() == 1 && countsGroups(fusion, convolution, counted.size()))
    counted.insert(counted.begin(), groups.front());
  // Results that are a matrix are stored faster, which is worth the few places
  // that the last tile of a long run lacks.
  constexpr int64_t kLongRun = 1024, kUsualTile = 128;
  Places whole = *this;
  while (!llvm::all_of(partners, [&](const Access *partner) {
    return findRuns(*partner).size() == 1;
  }))
    folded.erase(folded.begin());
  count = fusion.getSize(getAxes(folded));
  bool isLong = count.getConstant().value_or(0) >= kLongRun ||
                count.isMultipleOf(kUsualTile);
  bool isAligned = llvm::all_of(partners, [&](const Access *partner) {
    int inner = findContiguousAxis(*partner, fusion.kept);
    return inner != kNoAxis &&
           (inner != getAxis() ||
            (count * getElementBytes(*partner)).isMultipleOf(kVectorBytes));
  });
  if (!(isLong && isAligned) &&
      llvm::all_of(partners, [&](const Access *partner) {
        return whole.fits(*partner);
      })) {
    folded = whole.folded;
    count = whole.count;
  }
}

SmallVector<std::pair<int, Size>> Places::findRuns(const Access &access) const {
  SmallVector<std::pair<int, Size>> runs;
  ArrayRef<Size> strides = access.view.strides;
  for (int axis : folded) {
    const Size &size = fusion.sizes[axis];
    if (!runs.empty() && size == 1)
      continue;
    if (!runs.empty() && (runs.back().second == 1 ||
                          strides[runs.back().first] == strides[axis] * size))
      runs.back() = {axis, runs.back().second * size};
    else
      runs.emplace_back(axis, size);
  }
  return runs;
}

bool Places::fits(const Access &access) const {
  size_t runs = findRuns(access).size();
  // One of its other axes is that of the tile, and one run that of the images.
  return runs == 1 ||
         runs + access.axes.size() - folded.size() <= kMostOthers + 2;
}

SmallVector<int> Places::getShifting() const {
  const Access &input = *convolution.input;
  return listAxes(fusion.getAxes(input.element) & ~input.getWindowAxes() &
                  ~getAxes(counted) & ~getAxes(convolution.channel));
}

void Places::unfold(KernelBuilder &b, Tuple &place) const {
  Expression rest = b.of(place[getAxis()]);
  for (int axis : llvm::reverse(llvm::drop_begin(folded))) {
    Expression size = b.getSize(fusion.sizes[axis]);
    place[axis] = rest % size;
    rest = rest / size;
  }
  place[folded.front()] = rest;
}

TileSource::Dimension TileSource::getDimension(int axis) const {
  return {access.view.sizes[axis], access.view.strides[axis], {{axis, 1}}};
}

/// Dimensions of known strides can be one, if a descriptor would have too many.
void TileSource::addMatrix(const Places *places) {
  Axes own = getAxes(axes) | (places ? getAxes(places->folded) : 0);
  int64_t step = 0;
  for (int axis : access.axes)
    if (!(getAxes(axis) & own)) {
      dimensions.push_back(getDimension(axis));
      int64_t stride = dimensions.back().step.getConstant().value_or(0);
      step = stride > 0 && step >= 0 ? std::gcd(step, stride) : -1;
    }
  if (dimensions.size() > kMostOthers && step > 0 && places) {
    for (const Dimension &dimension : dimensions)
      shifting.push_back(dimension.terms.front().first);
    dimensions = {{1, step}};
  }
  for (int axis : axes) {
    Dimension &dimension = dimensions.emplace_back(getDimension(axis));
    if (places && axis == places->getAxis() &&
        llvm::is_contained(access.axes, axis)) {
      dimension.size = places->count;
      dimension.step =
          access.view.strides[places->findRuns(access).front().first];
    }
  }
}

/// Each other axis is a window with one place, whose offset is its index.
void TileSource::addRuns(const Places &places, int channel) {
  for (const auto &[axis, size] : places.findRuns(access))
    dimensions.push_back({size, access.view.strides[axis], {}, size});
  dimensions.front().terms = {{lines, 1}};
  auto others = llvm::filter_to_vector(access.axes, [&](int axis) {
    return !llvm::is_contained(places.folded, axis) && axis != channel;
  });
  // The parts of a split sum may be one axis too many. They lie outermost.
  if (dimensions.size() + others.size() > kMostOthers + 1) {
    shifting = {others.front()};
    shifted = dimensions.size();
  }
  for (int axis : llvm::drop_begin(others, shifting.size()))
    dimensions.push_back(getDimension(axis));
  dimensions.push_back(getDimension(channel));
}

void TileSource::addWindows(const Places &places) {
  const Convolution &convolution = places.convolution;
  auto addWindow = [&](const WindowAxis &window) {
    Dimension &own = dimensions.emplace_back(getDimension(window.axis));
    own = {own.size,
           own.step,
           {},
           places.fusion.getSize(getAxes(window.place)),
           window.stride,
           window.before};
    if (window.tap != kNoAxis)
      own.terms = {{window.tap, window.dilation}};
  };
  for (int axis : places.counted) {
    const WindowAxis *window =
        llvm::find_if(convolution.windows,
                      [&](const WindowAxis &own) { return own.place == axis; });
    if (window != convolution.windows.end() && dimensions.empty())
      dimensions.emplace_back();
    addWindow(window != convolution.windows.end()
                  ? *window
                  : WindowAxis{axis, kNoAxis, 1, 1, 0, axis});
  }
  for (const WindowAxis &window : convolution.windows)
    if (window.place == kNoAxis)
      addWindow(window);
  // A lone image may have any stride that is aligned.
  if (Dimension &images = dimensions.front(); images.size == 1)
    images.step = dimensions[1].step * dimensions[1].size;
  Size each = places.count;
  dimensions.front().terms = {{lines, 1}};
  for (int axis : llvm::reverse(
           ArrayRef(places.counted).drop_back(places.folded.size()))) {
    dimensions.front().terms.emplace_back(axis, each);
    each = each * places.fusion.sizes[axis];
  }
  shifting = places.getShifting();
  shifted = dimensions.size();
  dimensions.push_back(getDimension(convolution.channel));
}

/// Whether the windows of `dimensions` are no more than the rows of a matrix.
template <typename Dimension>
static bool isMatrix(ArrayRef<Dimension> dimensions) {
  for (auto [outer, own] :
       llvm::zip(dimensions, dimensions.drop_front().drop_back()))
    if (!own.terms.empty() || own.stride != 1 || own.before != 0 ||
        own.places != own.size || outer.step != own.step * own.size)
      return false;
  return true;
}

TileSource::TileSource(const Access &access, std::array<int, 2> axes,
                       const Places *places)
    : access(access), axes(axes) {
  bool hasPlaces = places && llvm::is_contained(axes, places->getAxis());
  if (access.windows.empty() &&
      (!hasPlaces || places->findRuns(access).size() == 1)) {
    addMatrix(places);
    return;
  }
  lines = places->getAxis();
  if (access.windows.empty()) {
    addRuns(*places, axes[axes[0] == lines]);
    return;
  }
  addWindows(*places);
  if (!isMatrix<Dimension>(dimensions))
    return;
  Dimension rows = {places->fusion.getSize(getAxes(places->counted)),
                    dimensions.end()[-2].step, dimensions.front().terms};
  dimensions = {rows, dimensions.back()};
  shifted = axes[0] == lines;
  if (shifted == 0)
    std::swap(dimensions[0], dimensions[1]);
  lines = kNoAxis;
}

bool TileSource::isRowMajor() const {
  if (lines != kNoAxis)
    return lines == axes[0];
  return dimensions.back().step == 1 || dimensions.end()[-2].step != 1;
}

/// How many steps of a dimension one of `axis` is.
static Size getShift(const Access &access, int axis, const Size &step) {
  return access.view.strides[axis].divide(step).value_or(0);
}

Operation *TileSource::describe(KernelBuilder &b, std::array<int64_t, 2> sizes,
                                Value peers) const {
  View view = {access.view.memref, access.view.offset};
  for (const Dimension &dimension : dimensions) {
    view.sizes.push_back(dimension.size);
    view.strides.push_back(dimension.step);
  }
  for (int axis : shifting) {
    Size &size = view.sizes[shifted];
    size = b.addSizes(size, b.addSizes(access.view.sizes[axis], -1) *
                                getShift(access, axis, view.strides[shifted]));
  }
  bool isScattered =
      lines == kNoAxis &&
      !llvm::is_contained(ArrayRef(view.strides).take_back(2), 1);
  if (isScattered && view.strides.back().getConstant())
    emitFallback(b.getLoc(), Stage::Offload, "SingleElements")
        << "an operand of this product is contiguous along neither of "
           "its matrix's dimensions, so it is moved one element at a time";
  Value memref = b.getView(view, /*hidesStrides=*/isScattered);
  auto type =
      DescriptorType::get(b.getContext(), sizes, getElementTypeOrSelf(memref),
                          isRowMajor() ? Layout::RowMajor : Layout::ColMajor);
  if (lines == kNoAxis)
    return DescriptorOp::create(b, type, memref, ValueRange(), peers,
                                TensorMapSwizzleKindAttr());
  Tuple counts;
  SmallVector<int64_t> strides, before;
  for (const Dimension &own : ArrayRef(dimensions).drop_front().drop_back()) {
    counts.push_back(b.getSize(own.places));
    strides.push_back(own.stride);
    before.push_back(own.before);
  }
  return WindowDescriptorOp::create(b, type, memref, counts, strides, before,
                                    ValueRange(), peers,
                                    TensorMapSwizzleKindAttr());
}

Tuple TileSource::locate(KernelBuilder &b, ArrayRef<Value> place) const {
  Tuple indices;
  for (auto [number, dimension] : llvm::enumerate(dimensions)) {
    Expression index = b.index(0);
    for (const auto &[axis, factor] : dimension.terms)
      index = b.of(place[axis]) * b.getSize(factor) + index;
    for (int axis : number == shifted ? ArrayRef(shifting) : ArrayRef<int>())
      index = b.of(place[axis]) *
                  b.getSize(getShift(access, axis, dimension.step)) +
              index;
    indices.push_back(index);
  }
  return indices;
}

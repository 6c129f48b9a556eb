//===- View.cpp - Where the elements of an array lie ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/View.h"

#include <algorithm>
#include <map>
#include <numeric>

using namespace mlir::lane;
using namespace mlir::lane::launch;

bool View::isEmpty() const {
  return std::find(sizes.begin(), sizes.end(), 0) != sizes.end();
}

std::pair<int64_t, int64_t> View::measure() const {
  int64_t lowest = 0, highest = 0;
  for (size_t dimension = isEmpty() ? 0 : sizes.size(); dimension-- > 0;)
    (strides[dimension] < 0 ? lowest : highest) +=
        strides[dimension] * (sizes[dimension] - 1);
  return {lowest, highest};
}

/// Two such indices first differ in some dimension, where one may as well be 0.
bool View::overlapsItself() const {
  for (size_t from = 0; from < sizes.size() && !isEmpty(); ++from) {
    View first = {0,
                  {sizes.begin() + from, sizes.end()},
                  {strides.begin() + from, strides.end()}},
         rest = first;
    first.sizes.front() = 1;
    --rest.sizes.front();
    rest.address = strides[from];
    if (overlap(first, 1, rest, 1))
      return true;
  }
  return false;
}

static int64_t multiply(int64_t stride, int64_t size) {
  int64_t span = 0;
  if (__builtin_mul_overflow(stride, size, &span))
    throw Error("an array of that shape has more than 2^63 elements");
  return span;
}

std::vector<int64_t>
launch::getDenseStrides(const std::vector<int64_t> &sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t dimension = sizes.size(); dimension-- > 1;)
    strides[dimension - 1] = multiply(strides[dimension], sizes[dimension]);
  return strides;
}

std::vector<int64_t> launch::chooseStrides(const Parameter &parameter,
                                           const std::vector<int64_t> &sizes,
                                           bool fortran) {
  std::vector<int64_t> strides = parameter.strides;
  size_t rank = sizes.size();
  int64_t span = 1;
  for (size_t dimension = 0; dimension < rank; ++dimension)
    if (strides[dimension] != kDynamic)
      span = std::max(span,
                      multiply(std::abs(strides[dimension]), sizes[dimension]));
  for (size_t step = 0; step < rank; ++step)
    if (size_t dimension = fortran ? step : rank - 1 - step;
        strides[dimension] == kDynamic) {
      strides[dimension] = span;
      span = multiply(span, sizes[dimension]);
    }
  return strides;
}

namespace {
/// A sum of steps, each of which may be taken up to some number of times.
class Walk {
public:
  /// `counts` has that number for each step.
  explicit Walk(const std::map<int64_t, int64_t> &counts) {
    for (auto [step, count] : counts) {
      Term below = terms.back();
      terms.push_back({step, count, below.reach + step * count,
                       std::gcd(below.divisor, step)});
    }
  }

  /// Whether some sum may lie from `least` to `most`.
  bool reaches(int64_t least, int64_t most) {
    return search(terms.size() - 1, least, most);
  }

private:
  /// `reach` and `divisor` are the greatest sum of this and the smaller steps,
  /// and what divides every such sum.
  struct Term {
    int64_t step, count, reach, divisor;
  };

  bool search(size_t level, int64_t least, int64_t most) {
    auto [step, count, reach, divisor] = terms[level];
    if (most < 0 || least > reach)
      return false;
    if (least <= 0 || --budget < 0)
      return true;
    if (most / divisor * divisor < least)
      return false;
    int64_t rest = terms[level - 1].reach;
    for (int64_t times = std::min(count, most / step);
         times >= 0 && times * step + rest >= least; --times)
      if (search(level - 1, least - times * step, most - times * step))
        return true;
    return false;
  }

  /// The smallest step first, after one that stands for none.
  std::vector<Term> terms = {{}};
  int64_t budget = 1 << 20;
};
} // namespace

/// Counted up from the lowest element of `first`, and down from the highest of
/// `second`, two elements meet if their steps add up to the gap between those.
bool launch::overlap(const View &first, int64_t firstBytes, const View &second,
                     int64_t secondBytes) {
  if (first.isEmpty() || second.isEmpty())
    return false;
  std::map<int64_t, int64_t> counts;
  for (auto [view, bytes] :
       {std::pair(&first, firstBytes), std::pair(&second, secondBytes)})
    for (size_t dimension = 0; dimension < view->sizes.size(); ++dimension)
      if (view->sizes[dimension] > 1 && view->strides[dimension] != 0)
        counts[std::abs(view->strides[dimension]) * bytes] +=
            view->sizes[dimension] - 1;
  int64_t gap = int64_t(second.address - first.address) +
                second.measure().second * secondBytes -
                first.measure().first * firstBytes;
  return Walk(counts).reaches(gap - firstBytes + 1, gap + secondBytes - 1);
}

std::string launch::spellTuple(const std::vector<int64_t> &numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += (text.empty() ? "" : ", ") +
            (number == kDynamic ? "?" : std::to_string(number));
  return "(" + text + (numbers.size() == 1 ? ",)" : ")");
}

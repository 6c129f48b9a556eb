//===- Frame.cpp - The checked arguments of one call ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Frame.h"

#include <algorithm>
#include <tuple>

using namespace mlir::lane::launch;

/// A memref's words are two pointers, an offset, its sizes and its strides.
constexpr size_t kOffsetWord = 2, kSizesWord = 3;

std::string Subject::explain(const std::string &problem) const {
  return function.nameParameter(number) + " of '" + function.name + "' is " +
         getParameter().spelling + ", but " + problem;
}

std::string Subject::explainWriting() const {
  return getParameter().isDonated() ? "lane.donate has the function write it"
                                    : "the function may write it";
}

void Subject::refuse(const std::string &problem) const {
  throw std::invalid_argument(explain(problem));
}

/// How a dense tensor could be made to take any view.
static std::string offerLayout(const Parameter &type) {
  if (!type.isTensor || !type.isDense)
    return "";
  std::string strides;
  for (size_t dimension = 0; dimension < type.sizes.size(); ++dimension)
    strides += dimension ? ", ?" : "?";
  return ", or let the tensor take views with {bufferization.buffer_layout = "
         "strided<[" +
         strides + "], offset: ?>}";
}

Frame::Frame(const Signature &function) : function(function) {
  extents.reserve(function.parameters.size());
  words.reserve(8 * function.parameters.size());
}

const Frame::Extent &Frame::addArray(size_t number, const View &view) {
  Subject subject = {function, number};
  const Parameter &type = subject.getParameter();
  if (!type.accepts(view.sizes))
    subject.refuse("got the shape " + spellTuple(view.sizes) +
                   "; give one of " + spellTuple(type.sizes));
  bool isEmpty = view.isEmpty();
  std::vector<int64_t> wanted =
      type.isDense ? getDenseStrides(view.sizes) : type.strides;
  for (size_t dimension = 0; dimension < wanted.size(); ++dimension) {
    // A stride that no index multiplies may be anything.
    if (isEmpty || view.sizes[dimension] == 1)
      continue;
    int64_t stride = view.strides[dimension];
    if (wanted[dimension] != kDynamic && wanted[dimension] != stride)
      subject.refuse("got the strides " + spellTuple(view.strides) +
                     ", in elements; give " + spellTuple(wanted) +
                     ", by copying the array" + offerLayout(type));
    if (stride == 0 && type.isWritten)
      subject.refuse(
          "got a broadcast array, whose elements share memory, and " +
          subject.explainWriting() + "; give a copy");
  }
  if (type.isTensor && type.isWritten && !type.isDense && view.overlapsItself())
    subject.refuse("got the strides " + spellTuple(view.strides) +
                   ", with which elements share memory, and " +
                   subject.explainWriting() +
                   "; give strides that keep them apart");
  uint64_t bytes = type.getElementBytes(),
           alignment = std::max<uint64_t>(type.alignment, bytes);
  if (!isEmpty && view.address % alignment != 0)
    subject.refuse("got an array that starts " +
                   std::to_string(view.address % alignment) +
                   " bytes past a multiple of " + std::to_string(alignment) +
                   "; give one that starts at such a multiple, as a copy does" +
                   offerLayout(type));

  auto [lowest, highest] = view.measure();
  uint64_t first = isEmpty ? 0 : view.address,
           offset = type.offset == kDynamic ? 0 : type.offset,
           base = first - offset * bytes;
  extents.push_back({first + lowest * bytes,
                     isEmpty ? first : first + (highest + 1) * bytes,
                     type.isWritten, words.size(), number});
  words.insert(words.end(), {base, base, offset});
  words.insert(words.end(), view.sizes.begin(), view.sizes.end());
  for (size_t dimension = 0; dimension < wanted.size(); ++dimension)
    words.push_back(wanted[dimension] == kDynamic ? view.strides[dimension]
                                                  : wanted[dimension]);
  return extents.back();
}

void Frame::addOutput(void *first, std::optional<size_t> count) {
  auto address = reinterpret_cast<uintptr_t>(first);
  extents.push_back({address, address + sizeof(uint64_t) * count.value_or(1),
                     /*isWritten=*/true, words.size()});
  words.insert(words.end(), {address, address, 0});
  if (count)
    words.insert(words.end(), {*count, 1});
}

View Frame::getView(const Extent &extent) const {
  const Parameter &type = function.parameters[extent.number];
  const uint64_t *fields = &words[extent.word], *sizes = fields + kSizesWord,
                 *strides = sizes + type.sizes.size();
  return {fields[0] + fields[kOffsetWord] * type.getElementBytes(),
          {sizes, strides},
          {strides, strides + type.sizes.size()}};
}

std::vector<Frame::Extent> Frame::sortExtents() const {
  std::vector<Extent> sorted = extents;
  std::sort(sorted.begin(), sorted.end(), [](const Extent &a, const Extent &b) {
    return std::tie(a.start, a.word) < std::tie(b.start, b.word);
  });
  return sorted;
}

void Frame::checkOverlap(const Extent &written, const Extent &other) const {
  Subject subject = {function, written.number};
  const Parameter &own = subject.getParameter(),
                  &theirs = function.parameters[other.number];
  if ((own.isTensor || theirs.isTensor) &&
      overlap(getView(written), own.getElementBytes(), getView(other),
              theirs.getElementBytes()))
    subject.refuse("got an array that shares memory with " +
                   function.nameParameter(other.number) + ", and " +
                   subject.explainWriting() + "; give a copy of one of them");
}

void Frame::checkOverlaps() const {
  if (std::none_of(extents.begin(), extents.end(),
                   [](const Extent &own) { return own.isWritten; }))
    return;
  std::vector<Extent> sorted = sortExtents();
  for (auto low = sorted.begin(); low != sorted.end(); ++low)
    for (auto high = low + 1; high != sorted.end() && high->start < low->end;
         ++high)
      if (high->isWritten)
        checkOverlap(*high, *low);
      else if (low->isWritten)
        checkOverlap(*low, *high);
}

std::optional<std::vector<int64_t>> Frame::findResultSizes() const {
  const std::vector<int64_t> &sources = function.sizeSources;
  std::vector<int64_t> sizes;
  for (size_t next = 0; next < sources.size(); next += 2) {
    auto source =
        std::find_if(extents.begin(), extents.end(), [&](const Extent &own) {
          return int64_t(own.number) == sources[next];
        });
    if (source == extents.end())
      return std::nullopt;
    sizes.push_back(words[source->word + kSizesWord + sources[next + 1]]);
  }
  return sizes;
}

std::vector<Block> Frame::listBlocks() const {
  std::vector<Block> blocks;
  for (const Extent &own : sortExtents()) {
    if (blocks.empty() || own.start >= blocks.back().end)
      blocks.push_back({own.start, own.end});
    Block &block = blocks.back();
    block.end = std::max(block.end, own.end);
    block.isWritten |= own.isWritten;
    block.pointers.insert(block.pointers.end(), {own.word, own.word + 1});
  }
  return blocks;
}

void mlir::lane::launch::writeChanges(uint64_t address, std::string_view before,
                                      std::string_view after) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto *memory = reinterpret_cast<char *>(address);
  for (size_t at = 0, end = std::min(before.size(), after.size()); at < end;
       ++at)
    if (before[at] != after[at])
      memory[at] = after[at];
}

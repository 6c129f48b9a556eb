//===- Frame.h - The checked arguments of one call --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_FRAME_H
#define LANEWISE_LIB_LAUNCH_FRAME_H

#include "Launch/View.h"

#include <optional>
#include <string_view>

namespace mlir::lane::launch {

/// Says which argument a message is about.
struct Subject {
  const Signature &function;
  size_t number;

  const Parameter &getParameter() const { return function.parameters[number]; }
  /// A whole message, in which `problem` follows "but".
  std::string explain(const std::string &problem) const;
  /// Says that and why the function may write the argument.
  std::string explainWriting() const;
  /// Throws `std::invalid_argument`, which is Python's `ValueError`.
  [[noreturn]] void refuse(const std::string &problem) const;
};

/// A range of the caller's memory, for the simulator to copy.
struct Block {
  uint64_t start, end;
  bool isWritten;
  /// The words of the call that point into it.
  std::vector<uint64_t> pointers;
};

/// The words that a compiled function takes, for arrays in the caller's memory.
class Frame {
public:
  explicit Frame(const Signature &function);

  /// The addresses from the lowest element of a memref to the end of its
  /// highest.
  struct Extent {
    uint64_t start, end;
    bool isWritten;
    /// The first word of the memref, and its parameter. An output has none.
    size_t word, number;
  };

  /// Refuses a view that does not fit the parameter `number`.
  const Extent &addArray(size_t number, const View &view);

  /// A memref of words that the function fills. With no `count`, rank 0.
  void addOutput(void *first, std::optional<size_t> count);

  /// Refuses a tensor that shares memory with another array, if either is
  /// written. This comes before any output is added.
  void checkOverlaps() const;

  /// The dynamic sizes of the results, if the arguments all show them.
  std::optional<std::vector<int64_t>> findResultSizes() const;

  /// Arrays whose extents meet share a block, so they meet in a copy too.
  std::vector<Block> listBlocks() const;

  std::vector<uint64_t> words;

private:
  View getView(const Extent &extent) const;
  std::vector<Extent> sortExtents() const;
  void checkOverlap(const Extent &written, const Extent &other) const;

  const Signature &function;
  std::vector<Extent> extents;
};

/// Stores at `address` each byte of `after` that differs from `before`. Other
/// threads may have written the rest of a block, such as the gaps of a view.
void writeChanges(uint64_t address, std::string_view before,
                  std::string_view after);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_FRAME_H

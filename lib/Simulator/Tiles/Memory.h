//===- Memory.h - The global memory that tile ops claim ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A `lane.acc_store` may last until the kernel ends, and a stream may load from
// the kernel's start. So each claims its bytes against the whole launch, which
// is more than the instructions of any one chip show.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_TILES_MEMORY_H
#define LANEWISE_LIB_SIMULATOR_TILES_MEMORY_H

#include "Simulator/Core/Wave.h"

namespace mlir::lane::sim {

/// An op of the source, as one workgroup runs it.
struct Place {
  const llvm::Instruction *op = nullptr;
  Dim3 workgroup = {};
};

/// A broken promise of a tile op. It names no lane, since those differ between
/// chips.
struct Misuse {
  Place place;
  std::string message;
  const llvm::Instruction *other = nullptr;
  std::string note;

  [[noreturn]] void report() const;
};

/// The part of a tile that lies in its memref, all zeros if there is none.
struct Footprint {
  /// The first element that exists, and its place in the tile.
  Word address = 0;
  std::array<Word, 2> first = {};
  /// Strides count bytes.
  std::array<Word, 2> sizes = {}, strides = {};
  Word elementBytes = 0;

  bool operator==(const Footprint &other) const {
    return std::tie(address, first, sizes, strides) ==
           std::tie(other.address, other.first, other.sizes, other.strides);
  }
};

/// A descriptor: a memref, and the shape of its tiles.
struct TiledMemref {
  /// How a window moves along one dimension.
  struct Slide {
    int64_t places, stride, before;
  };
  struct Table {
    Word entryBytes, address, size, stride;
  };

  /// One part for a plain tile, and else one for each row or slice. `read` gets
  /// the address of an entry of the table.
  std::vector<Footprint> cut(llvm::ArrayRef<Word> indices,
                             llvm::function_ref<int64_t(Word)> read) const;
  /// Whether the window is within the limits of `lane.window_descriptor`.
  bool canSlide() const;

  std::array<Word, 2> tile;
  Word elementBytes, address;
  llvm::SmallVector<Word, 3> sizes, strides;
  llvm::SmallVector<Slide, 3> slides = {};
  std::optional<Table> table = std::nullopt;
  bool isInterleaved = false;

private:
  Footprint cutRows(llvm::ArrayRef<Word> indices, Word rows) const;
};

class Claims {
public:
  enum class Kind : uint8_t {
    Read,
    Write,
    StreamRead,
    TableRead,
    AccStore,
    AccAdd
  };

  struct Use {
    Kind kind;
    Place place;
    /// How many markers its subgroup had passed.
    size_t time;
    /// Whether its workgroup has run an atomic op, and so may have waited for
    /// other workgroups.
    bool mayFollowOthers;
  };

  /// Records `use`, and reports an earlier one with which it conflicts.
  void add(const Use &use, Word address, Word bytes);
  void add(const Use &use, const Footprint &footprint);

private:
  /// Each byte has a list of uses, and bytes share the tails of their lists.
  using List = uint32_t;
  struct Link {
    Use use;
    List rest;
  };

  List extend(List list, const Use &use);

  /// List 0 is empty.
  std::vector<Link> links = {{}};
  llvm::DenseMap<Word, std::vector<List>> pages;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_TILES_MEMORY_H

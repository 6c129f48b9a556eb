//===- Matrix.h - The arithmetic of matrix instructions ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_MATRIX_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_MATRIX_H

#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Instructions/Fragments.h"
#include "llvm/Support/Endian.h"

#include <cmath>

namespace mlir::lane::sim {

struct ElementFormat {
  /// By its name in PTX, or `e4m3fnuz` or `e5m2fnuz`. Null for any other.
  static const ElementFormat *find(llvm::StringRef name);

  double decode(const char *bits) const {
    if (bytes == 8)
      return llvm::bit_cast<double>(llvm::support::endian::read64le(bits));
    if (bytes == 4)
      return llvm::bit_cast<float>(llvm::support::endian::read32le(bits) &
                                   keptBits);
    return values[uint8_t(bits[0]) | (bytes == 2 ? uint8_t(bits[1]) << 8 : 0)];
  }

  unsigned bytes;
  bool isInteger;
  /// The exponent of the least normal number, and of all subnormal ones.
  int leastExponent;
  /// Of a narrow format; of a wide one, the bits of an f32 that it reads.
  std::vector<float> values;
  uint32_t keptBits = ~0U;
};

/// A[M,K] or B[N,K].
struct Operand {
  Operand(const ElementFormat &format, unsigned rows, unsigned depth)
      : format(format), rows(rows), depth(depth) {
    values.resize_for_overwrite(size_t(rows) * depth);
  }

  double &at(unsigned row, unsigned k) { return values[k * rows + row]; }
  const double &at(unsigned row, unsigned k) const {
    return values[k * rows + row];
  }

  /// Takes the elements that the lanes hold in `cells` of `cellBytes` each.
  /// `locate(lane, value)` gives the position of each.
  template <typename Locate>
  void gather(const Wave &wave, llvm::ArrayRef<Cell> cells, unsigned cellBytes,
              Locate locate) {
    unsigned packed = cellBytes / format.bytes, value = 0;
    for (Cell cell : cells) {
      wave.require(cell, "an operand of a multiply");
      for (unsigned own = 0; own < packed; ++own, ++value) {
        const char *bits =
            reinterpret_cast<const char *>(wave[cell]) + own * format.bytes;
        for (unsigned lane = 0; lane < wave.size; ++lane) {
          auto [row, k] = locate(lane, value);
          at(row, k) = format.decode(bits + lane * sizeof(Word));
        }
      }
    }
  }

  /// Makes this a sparse A, with two values for each four of K. `find(row,
  /// group)` has their places in its lowest four bits. Faults if those do not
  /// ascend, unless both values are zero, as past the edge of a matrix.
  void setPlaces(const Wave &wave,
                 llvm::function_ref<Word(unsigned, unsigned)> find);

  /// This operand times its scales, whose bits are the lowest eight of
  /// `find(row, block)`, for each block of 32. If it `isPacked`, each of its
  /// bytes first becomes two 4-bit floats.
  Operand scale(bool isPacked,
                llvm::function_ref<Word(unsigned, unsigned)> find) const;

  const ElementFormat &format;
  const unsigned rows, depth;
  llvm::SmallVector<double, 512> values;
  /// The K of each value, row by row; empty unless this is sparse.
  llvm::SmallVector<uint8_t, 0> places;
};

/// How a unit adds products to a sum.
enum class Summing : uint8_t {
  /// In f32 or f16, rounded once for each instruction. A zero is never -0.
  Single,
  Half,
  /// As `Single`, but each product must fit the range of f32.
  Overflowing,
  /// By one FMA of f32 after another.
  Chained,
  /// In i32.
  Wrapping,
  Saturating,
  /// As `Overflowing`, but whatever is subnormal counts as zero.
  Flushing,
  /// Each term, and the result, is cut off 13 bits below the first bit of the
  /// largest.
  Short,
  /// The same, for 16 products at a time.
  ShortBy16,
};

/// Adds A times B to `sums`, the bits of a matrix whose rows are `stride`
/// apart.
void addProduct(const Operand &a, const Operand &b, Summing summing,
                uint32_t *sums, size_t stride);

/// Each lane adds its share of the product to `in`, giving `out`. An empty `in`
/// is zero. A cell holds two sums of f16, or else one. No taint changes.
template <typename Locate>
void multiplyInRegisters(const Wave &wave, const Operand &a, const Operand &b,
                         Summing summing, llvm::ArrayRef<Cell> in,
                         llvm::ArrayRef<Cell> out, Locate locate) {
  unsigned packed = summing == Summing::Half ? 2 : 1;
  llvm::SmallVector<uint32_t, 1024> sums(size_t(a.rows) * b.rows);
  auto visit = [&](llvm::ArrayRef<Cell> cells, auto move) {
    for (unsigned value = 0; value < cells.size() * packed; ++value) {
      Word *words = wave[cells[value / packed]];
      for (unsigned lane = 0, shift = value % packed * 16, size = wave.size;
           lane < size; ++lane) {
        auto [row, column] = locate(lane, value);
        move(words[lane], shift, sums[row * b.rows + column]);
      }
    }
  };
  visit(in,
        [](Word word, unsigned shift, uint32_t &sum) { sum = word >> shift; });
  addProduct(a, b, summing, sums.data(), b.rows);
  visit(out, [](Word &word, unsigned shift, uint32_t sum) {
    word = shift ? word | sum << shift : sum;
  });
}

/// The same for f64, in which each product is added, in order, by an FMA.
template <typename Locate>
void multiplyDoubles(const Wave &wave, const Operand &a, const Operand &b,
                     llvm::ArrayRef<Cell> in, llvm::ArrayRef<Cell> out,
                     Locate locate) {
  for (unsigned value = 0; value < out.size(); ++value) {
    for (unsigned lane = 0; lane < wave.size; ++lane) {
      auto [row, column] = locate(lane, value);
      auto sum = llvm::bit_cast<double>(wave[in[value]][lane]);
      for (unsigned k = 0; k < a.depth; ++k)
        sum = std::fma(a.at(row, k), b.at(column, k), sum);
      wave[out[value]][lane] = llvm::bit_cast<Word>(sum);
    }
  }
}

/// What is undefined in a sum stays so in its result.
inline void inheritSums(Wave &wave, llvm::ArrayRef<Cell> in,
                        llvm::ArrayRef<Cell> out) {
  for (auto [from, to] : llvm::zip(in, out))
    if (from != to)
      wave.inherit(to, from);
}

/// False if `call` is none of AMD's matrix instructions that `target` has.
bool decodeAmdMultiply(Decoder &d, const Target &target, llvm::CallInst &call);

/// Faults unless the whole subgroup is here.
void requireAllLanes(const Wave &wave);
/// The value of `cell`, which all active lanes must share.
Word getUniform(const Wave &wave, Cell cell);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_MATRIX_H

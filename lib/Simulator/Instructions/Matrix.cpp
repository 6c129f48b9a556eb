//===- Matrix.cpp - The arithmetic of matrix instructions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Matrix.h"

#include "Simulator/Instructions/Floats.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

static ElementFormat tabulate(const fltSemantics &semantics) {
  unsigned bits = APFloat::getSizeInBits(semantics);
  ElementFormat format = {bits / 8, false,
                          APFloat::semanticsMinExponent(semantics)};
  for (Word pattern : seq(Word(1) << bits))
    format.values.push_back(
        APFloat(semantics, APInt(bits, pattern)).convertToFloat());
  return format;
}

template <typename Short>
static ElementFormat tabulate() {
  ElementFormat format = {2, false, Short::kLeastExponent};
  for (Word pattern : seq(1 << 16))
    format.values.push_back(Short().decode(pattern));
  return format;
}

const ElementFormat *ElementFormat::find(StringRef name) {
  static const auto formats = [] {
    std::map<StringRef, ElementFormat> all = {
        {"f64", {8, false, -1022}},
        {"f32", {4, false, -126}},
        {"tf32", {4, false, -126, {}, ~0U << 13}},
        {"f16", tabulate<Half>()},
        {"bf16", tabulate<BFloat>()},
        {"e4m3", tabulate(APFloat::Float8E4M3FN())},
        {"e5m2", tabulate(APFloat::Float8E5M2())},
        {"e4m3fnuz", tabulate(APFloat::Float8E4M3FNUZ())},
        {"e5m2fnuz", tabulate(APFloat::Float8E5M2FNUZ())},
        {"s8", {1, true}},
        {"u8", {1, true}}};
    for (int pattern : seq(256)) {
      all["s8"].values.push_back(int8_t(pattern));
      all["u8"].values.push_back(pattern);
    }
    return all;
  }();
  auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

void Operand::setPlaces(const Wave &wave,
                        function_ref<Word(unsigned, unsigned)> find) {
  for (unsigned row : seq(rows)) {
    for (unsigned group : seq(depth / 2)) {
      Word bits = find(row, group), first = bits & 3, second = bits >> 2 & 3;
      if (first >= second &&
          (at(row, 2 * group) != 0 || at(row, 2 * group + 1) != 0))
        wave.fail(wave.getFirstLane(),
                  "the metadata of a sparse multiply names the places " +
                      Twine(first) + " and " + Twine(second) +
                      ", which must ascend; make it with lane.compress");
      places.append({uint8_t(4 * group + first), uint8_t(4 * group + second)});
    }
  }
}

Operand Operand::scale(bool isPacked,
                       function_ref<Word(unsigned, unsigned)> find) const {
  constexpr unsigned kBlock = 32, kNaN = 255;
  constexpr int kBias = 127;
  static const ElementFormat nibbles = tabulate(APFloat::Float4E2M1FN());
  Operand result(format, rows, isPacked ? 2 * depth : depth);
  for (unsigned row : seq(rows)) {
    for (unsigned k : seq(result.depth)) {
      double value =
          isPacked ? nibbles.values[unsigned(at(row, k / 2)) >> k % 2 * 4 & 15]
                   : at(row, k);
      uint8_t exponent = find(row, k / kBlock);
      result.at(row, k) =
          exponent == kNaN ? NAN : std::ldexp(value, exponent - kBias);
    }
  }
  return result;
}

/// Starts each total with `decode(sum)`, takes in each product by `add`, and
/// ends with `encode`.
template <typename Decode, typename Encode, typename Add = std::plus<double>>
static void addWide(const Operand &a, const Operand &b, uint32_t *sums,
                    size_t stride, Decode decode, Encode encode, Add add = {}) {
  // Every instruction has a multiple of this many columns.
  constexpr unsigned kRun = 8;
  for (unsigned first = 0; first < b.rows; first += kRun) {
    for (unsigned row = 0; row < a.rows; ++row) {
      uint32_t *run = sums + row * stride + first;
      double totals[kRun];
      for (unsigned column = 0; column < kRun; ++column)
        totals[column] = decode(run[column]);
      const double *lhs = &a.at(row, 0);
      for (unsigned k = 0; k < a.depth; ++k, lhs += a.rows) {
        const double *rhs =
            &b.at(first, a.places.empty() ? k : a.places[row * a.depth + k]);
        for (unsigned column = 0; column < kRun; ++column)
          totals[column] = add(totals[column], *lhs * rhs[column]);
      }
      for (unsigned column = 0; column < kRun; ++column)
        run[column] = encode(totals[column]);
    }
  }
}

static Operand getFlushed(Operand operand) {
  for (double &value : operand.values)
    value = sim::flush(value, operand.format.leastExponent) + 0.0;
  return operand;
}

/// What the first bit of `value` is worth, as its format stores it; 0 for zero.
static double getScale(double value, int leastExponent) {
  return value == 0 || !std::isfinite(value)
             ? 0
             : std::ldexp(1.0, std::max(std::ilogb(value), leastExponent));
}

static Operand getScales(Operand operand) {
  for (double &value : operand.values)
    value = getScale(value, operand.format.leastExponent);
  return operand;
}

/// The model is that of MMA-Sim (Microsoft), which was fitted to the hardware.
/// A product is aligned by the sum of its factors' exponents, and not
/// normalized.
static void addShort(const Operand &a, const Operand &b, uint32_t *sums,
                     size_t stride, unsigned first, unsigned end) {
  constexpr double kSteps = 1 << 13;
  constexpr uint32_t kKeptBits = ~0U << (23 - 13);
  Operand aScales = getScales(a), bScales = getScales(b);
  for (unsigned row : seq(a.rows)) {
    for (unsigned column : seq(b.rows)) {
      uint32_t &bits = sums[row * stride + column];
      double sum = Single().decode(bits), exact = sum,
             largest = getScale(sum, kLeastSingleExponent);
      for (unsigned k = first; k < end; ++k) {
        exact += a.at(row, k) * b.at(column, k);
        largest = std::max(largest, aScales.at(row, k) * bScales.at(column, k));
      }
      if (largest == 0 || !std::isfinite(exact)) {
        bits = Single().encode(exact + 0.0);
        continue;
      }
      double factor = kSteps / largest;
      auto steps = int64_t(sum * factor);
      for (unsigned k = first; k < end; ++k)
        steps += int64_t(a.at(row, k) * b.at(column, k) * factor);
      bits = Single().encode(double(steps) / factor) & kKeptBits;
    }
  }
}

void sim::addProduct(const Operand &a, const Operand &b, Summing summing,
                     uint32_t *sums, size_t stride) {
  auto toInteger = [](uint32_t bits) { return int32_t(bits); };
  auto toSingle = [](uint32_t bits) { return Single().decode(bits); };
  auto fromSingle = [](double total) {
    return Single().encode(float(total) + 0.0F);
  };
  switch (summing) {
  case Summing::Single:
    return addWide(a, b, sums, stride, toSingle, fromSingle);
  case Summing::Half:
    return addWide(
        a, b, sums, stride, [](uint16_t bits) { return Half().decode(bits); },
        [](double total) {
          Word bits = Half().encode(total);
          return bits == Half::kSign ? 0 : bits;
        });
  case Summing::Overflowing:
    return addWide(
        a, b, sums, stride, toSingle, fromSingle,
        [](double total, double product) { return total + float(product); });
  case Summing::Chained:
    return addWide(
        a, b, sums, stride, toSingle,
        [](double total) { return Single().encode(total); },
        [](double total, double product) { return float(total + product); });
  case Summing::Wrapping:
    return addWide(a, b, sums, stride, toInteger,
                   [](double total) { return uint32_t(int64_t(total)); });
  case Summing::Saturating:
    return addWide(a, b, sums, stride, toInteger, [](double total) {
      return uint32_t(
          std::clamp<int64_t>(int64_t(total), INT32_MIN, INT32_MAX));
    });
  case Summing::Flushing:
    return addWide(
        getFlushed(a), getFlushed(b), sums, stride,
        [](uint32_t bits) { return flush(Single().decode(bits)) + 0.0; },
        [](double total) { return Single().encode(flush(total)); },
        [](double total, double product) {
          return total + flush(float(product));
        });
  case Summing::Short:
    return addShort(a, b, sums, stride, 0, a.depth);
  case Summing::ShortBy16:
    for (unsigned first = 0; first < a.depth; first += 16)
      addShort(a, b, sums, stride, first, first + 16);
  }
}

void sim::requireAllLanes(const Wave &wave) {
  if (Lanes missing = lowBits(wave.size) & ~wave.active)
    wave.fail(wave.getFirstLane(),
              "this instruction needs the whole subgroup, but lane " +
                  Twine(countr_zero(missing)) + " is not here");
}

Word sim::getUniform(const Wave &wave, Cell cell) {
  wave.require(cell, "an operand");
  Word value = wave[cell][wave.getFirstLane()];
  wave.forEach([&](unsigned lane) {
    if (wave[cell][lane] != value)
      wave.fail(lane, "an operand must be the same in all lanes, but is not");
  });
  return value;
}

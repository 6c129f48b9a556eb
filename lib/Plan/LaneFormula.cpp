//===- LaneFormula.cpp - A table as arithmetic on the lane id -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/LaneFormula.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <optional>

using namespace mlir::lane::plan;
using Op = LaneFormula::Op;
using llvm::maskTrailingOnes;

uint32_t LaneFormula::evaluate(unsigned lane) const {
  llvm::SmallVector<uint32_t, 32> values;
  auto compute = [&](const Node &node) -> uint32_t {
    switch (node.op) {
    case Op::Lane:
      return lane;
    case Op::Constant:
      return node.bits;
    case Op::And:
      return values[node.lhs] & values[node.rhs];
    case Op::Or:
      return values[node.lhs] | values[node.rhs];
    case Op::Xor:
      return values[node.lhs] ^ values[node.rhs];
    case Op::Add:
      return values[node.lhs] + values[node.rhs];
    case Op::Mul:
      return values[node.lhs] * values[node.rhs];
    case Op::Shl:
      return values[node.lhs] << values[node.rhs];
    case Op::Shr:
      return values[node.lhs] >> values[node.rhs];
    case Op::Lookup:
      return node.bits >> values[node.lhs];
    case Op::Pick:
      return contains(node.bits, lane) ? values[node.lhs] : 0;
    }
    llvm_unreachable("unknown formula op");
  };
  for (const Node &node : nodes)
    values.push_back(compute(node));
  return values.back();
}

int LaneFormula::getCost() const {
  return int(llvm::count_if(
      nodes, [](const Node &node) { return node.op != Op::Constant; }));
}

/// Whether `matches(lane, entry)` holds for every entry that is given.
template <typename Fn>
static bool allEntries(const LaneMap &table, Fn matches) {
  for (unsigned lane = 0; lane < table.size(); ++lane)
    if (table[lane] >= 0 && !matches(lane, unsigned(table[lane])))
      return false;
  return true;
}

/// The one value that `of(lane, entry)` has for all given entries, if any.
template <typename Fn>
static std::optional<unsigned> getCommonValue(const LaneMap &table, Fn of) {
  std::optional<unsigned> common;
  bool same = allEntries(table, [&](unsigned lane, unsigned entry) {
    common = common.value_or(of(lane, entry));
    return common == of(lane, entry);
  });
  return same ? std::optional(common.value_or(0)) : std::nullopt;
}

namespace mlir::lane::plan {
/// Builds one candidate formula, sharing equal nodes.
class FormulaBuilder {
public:
  using Ref = unsigned;

  explicit FormulaBuilder(unsigned width)
      : care(maskTrailingOnes<unsigned>(width)) {}

  Ref lane() { return add({Op::Lane}); }
  Ref constant(uint32_t value) { return add({Op::Constant, 0, 0, value}); }
  Ref apply(Op op, Ref lhs, Ref rhs) { return add({op, lhs, rhs}); }

  /// `lhs op value`, or just `lhs` where that changes nothing.
  Ref applyConstant(Op op, Ref lhs, uint32_t value) {
    if (op != Op::And && value == (op == Op::Mul ? 1 : 0))
      return lhs;
    return apply(op, lhs, constant(value));
  }

  /// Keeps the bits `mask` of a term whose other bits are to come out as zero.
  Ref keep(Ref term, unsigned mask) {
    return mask == care ? term : applyConstant(Op::And, term, mask);
  }

  /// The bits `mask` of each entry; its other bits that matter are zero.
  Ref buildBits(const LaneMap &table, unsigned mask);

  LaneFormula finish(Ref result) {
    formula.nodes.truncate(result + 1);
    return std::move(formula);
  }

private:
  Ref add(const LaneFormula::Node &node) {
    auto *found = llvm::find_if(formula.nodes, [&](const auto &other) {
      return other.op == node.op && other.lhs == node.lhs &&
             other.rhs == node.rhs && other.bits == node.bits;
    });
    if (found != formula.nodes.end())
      return found - formula.nodes.begin();
    formula.nodes.push_back(node);
    return formula.nodes.size() - 1;
  }

  void packBits(const LaneMap &table, unsigned mask,
                llvm::SmallVectorImpl<Ref> &terms);

  unsigned care;
  LaneFormula formula;
};
} // namespace mlir::lane::plan

/// The entries of one period of the bits `mask` of `table`.
static llvm::SmallVector<int, kMaxLanes> getPeriod(const LaneMap &table,
                                                   unsigned mask) {
  for (unsigned length = 1;; length *= 2) {
    llvm::SmallVector<int, kMaxLanes> period(length, -1);
    if (allEntries(table, [&](unsigned lane, unsigned entry) {
          int &slot = period[lane % length];
          return slot < 0 ? (slot = int(entry & mask), true)
                          : slot == int(entry & mask);
        }))
      return period;
  }
}

/// Adds terms that read the bits `mask` out of 64-bit constants.
void FormulaBuilder::packBits(const LaneMap &table, unsigned mask,
                              llvm::SmallVectorImpl<Ref> &terms) {
  llvm::SmallVector<int, kMaxLanes> period = getPeriod(table, mask);
  unsigned field = std::min<unsigned>(8, 64 / period.size());
  while (mask) {
    unsigned low = llvm::countr_zero(mask);
    unsigned chunk = mask & (maskTrailingOnes<unsigned>(field) << low);
    mask &= ~chunk;
    if (llvm::has_single_bit(chunk)) {
      LaneSet lanes = lanesWhere(table.size(), [&](unsigned lane) {
        return table[lane] >= 0 && (table[lane] & chunk);
      });
      terms.push_back(add({Op::Pick, constant(chunk), 0, lanes}));
      continue;
    }
    uint64_t packed = 0;
    for (auto [slot, entry] : llvm::enumerate(period))
      packed |= uint64_t((std::max(entry, 0) & chunk) >> low) << (slot * field);
    Ref slot = period.size() == table.size()
                   ? lane()
                   : applyConstant(Op::And, lane(), period.size() - 1);
    Ref shift = applyConstant(Op::Shl, slot, llvm::Log2_32(field));
    Ref word = add({Op::Lookup, shift, 0, packed});
    terms.push_back(keep(applyConstant(Op::Shl, word, low), chunk));
  }
}

FormulaBuilder::Ref FormulaBuilder::buildBits(const LaneMap &table,
                                              unsigned mask) {
  // Most bits are constant or copy a bit of the lane id. Those that travel the
  // same distance share one shift.
  llvm::SmallMapVector<int, unsigned, 4> copies;
  unsigned flipped = 0, irregular = 0;
  int laneBits = int(llvm::Log2_32(table.size()));
  for (int bit = 0; mask >> bit; ++bit) {
    if (!(mask >> bit & 1))
      continue;
    auto differenceFrom = [&](int laneBit) {
      return getCommonValue(table, [&](unsigned lane, unsigned entry) {
        return ((entry >> bit) ^ (laneBit < 0 ? 0 : lane >> laneBit)) & 1;
      });
    };
    llvm::SmallVector<int, 16> candidates;
    for (auto [distance, bits] : copies)
      if (bit - distance >= 0 && bit - distance < laneBits)
        candidates.push_back(bit - distance);
    candidates.push_back(-1);
    llvm::append_range(candidates, llvm::seq(0, laneBits));
    auto *match = llvm::find_if(candidates, differenceFrom);
    if (match == candidates.end()) {
      irregular |= 1U << bit;
      continue;
    }
    flipped |= differenceFrom(*match).value_or(0) << bit;
    if (*match >= 0)
      copies[bit - *match] |= 1U << bit;
  }

  llvm::SmallVector<Ref> terms;
  for (auto [distance, bits] : copies) {
    Op shift = distance < 0 ? Op::Shr : Op::Shl;
    terms.push_back(
        keep(applyConstant(shift, lane(), std::abs(distance)), bits));
  }
  packBits(table, irregular, terms);
  if (terms.empty())
    return constant(flipped);
  Ref result = terms.front();
  for (Ref term : llvm::drop_begin(terms))
    result = apply(Op::Or, result, term);
  return applyConstant(Op::Xor, result, flipped);
}

/// `(factor * lane + offset) mod 2^lowBits`, with the higher bits on their own.
static std::optional<LaneFormula>
synthesizeAffine(const LaneMap &table, unsigned width, unsigned lowBits) {
  auto low = maskTrailingOnes<unsigned>(lowBits);
  for (unsigned factor = 1; factor <= low; ++factor) {
    std::optional<unsigned> offset =
        getCommonValue(table, [&](unsigned lane, unsigned entry) {
          return (entry - factor * lane) & low;
        });
    if (!offset)
      continue;
    FormulaBuilder builder(width);
    auto scaled = builder.applyConstant(Op::Mul, builder.lane(), factor);
    auto result =
        builder.keep(builder.applyConstant(Op::Add, scaled, *offset), low);
    if (unsigned high = maskTrailingOnes<unsigned>(width) & ~low)
      result = builder.apply(Op::Or, result, builder.buildBits(table, high));
    return builder.finish(result);
  }
  return std::nullopt;
}

/// `lane op difference`, for tables whose difference is the more regular.
static LaneFormula synthesizeRelative(const LaneMap &table, unsigned width,
                                      Op op) {
  auto care = maskTrailingOnes<unsigned>(width);
  LaneMap difference = LaneMap::generate(table.size(), [&](unsigned lane) {
    if (table[lane] < 0)
      return kAny;
    return int((op == Op::Xor ? table[lane] ^ lane : table[lane] - lane) &
               care);
  });
  FormulaBuilder builder(width);
  auto bits = builder.buildBits(difference, care);
  return builder.finish(builder.apply(op, builder.lane(), bits));
}

LaneFormula LaneFormula::synthesize(const LaneMap &table, unsigned width) {
  FormulaBuilder builder(width);
  LaneFormula best = builder.finish(
      builder.buildBits(table, maskTrailingOnes<unsigned>(width)));
  auto offer = [&](std::optional<LaneFormula> candidate) {
    if (candidate && candidate->getCost() < best.getCost())
      best = std::move(*candidate);
  };
  for (unsigned lowBits = width; lowBits >= 2; --lowBits)
    offer(synthesizeAffine(table, width, lowBits));
  offer(synthesizeRelative(table, width, Op::Xor));
  offer(synthesizeRelative(table, width, Op::Add));
  return best;
}

//===- Rates.cpp - How fast each chip is ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Rates.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir::lane;

namespace {
struct Row {
  /// Parted by spaces.
  llvm::StringLiteral chips;
  Rates rates;
};

// Those of sm90 are measured. The others follow from data sheets, and the first
// row serves the chips that have none.
// clang-format off
constexpr Row kRows[] = {
  {"",                  {64,  0.8e6, 0.15e6, 0.8e6, 2.0e6}},
  {"sm70 sm72",         {80,  0.7e6, 0.09e6, 0.8e6, 2.0e6}},
  {"sm75",              {40,  0.6e6, 0.08e6, 0.3e6, 1.2e6}},
  {"sm80",              {108, 1.3e6, 0.09e6, 1.7e6, 4.0e6}},
  {"sm86 sm87 sm88",    {82,  0.4e6, 0.2e6,  0.8e6, 2.0e6}},
  {"sm89",              {128, 0.6e6, 0.3e6,  0.9e6, 4.0e6}},
  {"sm90",              {132, 3.0e6, 0.2e6,  3.0e6, 5.5e6}},
  {"sm100 sm101 sm103 sm107 sm110",
                        {148, 6.0e6, 0.2e6,  7.0e6, 12e6}},
  {"sm120 sm121",       {170, 0.6e6, 0.3e6,  1.6e6, 6.0e6}},
  {"gfx908",            {120, 0.7e6, 0.09e6, 1.0e6, 3.0e6}},
  {"gfx90a",            {110, 0.8e6, 0.1e6,  1.4e6, 4.0e6}},
  {"gfx942 gfx9-4-generic",
                        {304, 1.6e6, 0.2e6,  4.2e6, 14e6}},
  {"gfx950 gfx1250 gfx1251",
                        {256, 3.5e6, 0.25e6, 6.5e6, 17e6}},
};
// clang-format on
} // namespace

const Rates &mlir::lane::getRates(const Target &target) {
  for (const Row &row : kRows)
    if (llvm::is_contained(llvm::split(row.chips, ' '), target.getName()))
      return row.rates;
  return kRows[0].rates;
}

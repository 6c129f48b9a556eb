//===- Banks.cpp - Bank conflicts in workgroup memory ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Banks.h"

#include "Simulator/Core/Wave.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kBankBytes = 4, kWidest = 16;

static unsigned countBanks(const Target &target, bool writes, unsigned bytes) {
  bool isWideRead = !writes && bytes > kBankBytes;
  return target.has(Feature::Tdm) ||
                 (target.has(Feature::LoadToLds) && isWideRead)
             ? 64
             : 32;
}

/// Lanes conflict only with others of the same pass.
static unsigned getPass(const Target &target, bool writes, unsigned bytes,
                        unsigned lane) {
  // The widest reads of AMD's CDNA chips take their lanes four at a time.
  constexpr unsigned of32Banks[] = {0, 1, 2, 3, 1, 0, 3, 2},
                     of64Banks[] = {0, 1, 1, 0, 1, 0, 0, 1};
  unsigned banks = countBanks(target, writes, bytes);
  if (target.has(Feature::Mfma) && !writes && bytes == kWidest)
    return lane / 32 * 4 + (banks == 64 ? of64Banks : of32Banks)[lane % 32 / 4];
  return lane / (banks * kBankBytes / std::max(bytes, kBankBytes));
}

void BankCounts::add(const Target &target, const llvm::Instruction *where,
                     bool writes, uint64_t lanes, const uint64_t *addresses,
                     uint64_t bytes) {
  Count &count = counts[{where, writes}];
  for (uint64_t start = 0; start < bytes;) {
    unsigned width =
                 llvm::bit_floor(std::min<uint64_t>(bytes - start, kWidest)),
             banks = countBanks(target, writes, width);
    // The words that each pass wants of each bank.
    std::map<unsigned, std::map<unsigned, llvm::SmallSet<uint64_t, 2>>> passes;
    for (unsigned lane = 0; lane < kMostLanes; ++lane) {
      for (unsigned byte = 0; has(lanes, lane) && byte < width;
           byte += kBankBytes) {
        uint64_t word = (addresses[lane] + start + byte) / kBankBytes;
        passes[getPass(target, writes, width, lane)][word % banks].insert(word);
      }
    }
    for (const auto &[number, pass] : passes) {
      size_t most = 0;
      for (const auto &[bank, words] : pass)
        most = std::max(most, words.size());
      ++count.passes;
      count.conflicts += most - 1;
    }
    start += width;
  }
}

void BankCounts::print(llvm::raw_ostream &os) const {
  llvm::MapVector<std::string, Count, std::map<std::string, unsigned>> totals;
  for (const auto &[key, count] : counts) {
    Count &total = totals[locate(key.first) +
                          "remark: " + (key.second ? "writes" : "reads")];
    total.passes += count.passes;
    total.conflicts += count.conflicts;
  }
  for (const auto &[place, total] : totals)
    os << place << " of workgroup memory have " << total.conflicts
       << " bank conflicts in " << total.passes << " passes\n";
}

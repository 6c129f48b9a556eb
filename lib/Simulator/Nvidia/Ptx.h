//===- Ptx.h - PTX instructions ---------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The instructions are written from the PTX manual, and work from the encoded
// bits of their operands. An NVVM intrinsic is first spelled as the text that
// it stands for, so both forms run the same code.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_NVIDIA_PTX_H
#define LANEWISE_LIB_SIMULATOR_NVIDIA_PTX_H

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Matrix.h"

namespace mlir::lane::sim {

/// One instruction, with its operands in the order of its text.
struct Ptx {
  enum class Kind : uint8_t { Plain, Address, Predicate };

  bool has(llvm::StringRef word) const {
    return llvm::is_contained(words, word);
  }
  Word get(const Wave &wave, size_t operand, unsigned lane) const {
    if (wave.taint(in[operand]).lanes)
      wave.require(in[operand], "an operand", Lanes(1) << lane);
    return wave[in[operand]][lane];
  }

  std::string opcode;
  /// The opcode, cut at each `.`, `::` and `_`, which the names of intrinsics
  /// do not tell apart.
  llvm::SmallVector<std::string> words;
  /// Each operand's register, whether it is read or written.
  Cells in;
  llvm::SmallVector<Kind> kinds;
  /// For a multiply: its shape, and the formats that the opcode names.
  unsigned m = 0, n = 0, k = 0;
  llvm::SmallVector<const ElementFormat *> formats;
  /// Whether the text around it repeats it until its result is true.
  bool repeats = false;
};

struct PtxRow {
  /// The first words of the opcode, with dots between them.
  llvm::StringLiteral opcode;
  /// A regular expression for each further word that `run` knows. Of the rows
  /// that fit, the first is used.
  llvm::StringLiteral modifiers;
  std::optional<Feature> feature;
  unsigned fewestOperands;
  void (*run)(Wave &, const Ptx &);
};

llvm::ArrayRef<PtxRow> getBarrierRows();
llvm::ArrayRef<PtxRow> getCopyRows();
llvm::ArrayRef<PtxRow> getMathRows();
llvm::ArrayRef<PtxRow> getMbarrierRows();
llvm::ArrayRef<PtxRow> getMultiplyRows();
llvm::ArrayRef<PtxRow> getTensorCopyRows();
llvm::ArrayRef<PtxRow> getTensorMemoryRows();

/// The text of the instruction that an NVVM intrinsic stands for. Its result
/// has the first registers, and argument i those from `starts[i]` to `starts[i
/// + 1]`.
std::string spellIntrinsic(const llvm::CallInst &call,
                           llvm::ArrayRef<unsigned> starts);

/// Faults because the simulator does not know this form of an instruction.
[[noreturn]] void refuseForm(const Wave &wave, const Ptx &ptx);
inline void ignore(Wave &, const Ptx &) {}
/// Gives `value`, or faults if it is no multiple of `bytes`.
Word requireAligned(const Wave &wave, unsigned lane, Word value, Word bytes,
                    const char *what);
/// Faults unless `wave` is whole, and one of four.
void requireWarpgroup(const Wave &wave);

Mbarrier &findMbarrier(Workgroup &owner, Wave &wave, unsigned lane,
                       Word address);
/// Counts `arrivals` and `bytes` off, and ends the phase if none are left.
void signal(Wave &wave, unsigned lane, Mbarrier &barrier, int64_t arrivals,
            int64_t bytes);

/// What NVIDIA's swizzle of `width` bytes, 16 for none, makes of an address.
inline Word swizzle(Word address, unsigned width) {
  return address ^ (address >> 7 & (width / 16 - 1)) << 4;
}

/// Reads `rows` rows from `first` of the operand that a matrix descriptor
/// names. The B of a sparse multiply `isTwiceAsDeep`.
Operand readOperand(const Wave &wave, Word descriptor,
                    const ElementFormat &format, bool isMNMajor, unsigned first,
                    unsigned rows, bool isTwiceAsDeep = false);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_NVIDIA_PTX_H

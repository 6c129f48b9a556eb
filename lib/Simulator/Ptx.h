//===- Ptx.h - Inline PTX ---------------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The instructions are written from the PTX manual, and work from the encoded
// bits of their operands.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_PTX_H
#define LANEWISE_LIB_SIMULATOR_PTX_H

#include "Simulator/Matrix.h"
#include "Simulator/Workgroup.h"

namespace mlir::lane::sim {

/// One instruction, with its operands in the order of its text.
struct Ptx {
  bool has(llvm::StringRef modifier) const {
    return llvm::is_contained(words, modifier);
  }
  Word get(const Wave &wave, size_t operand, unsigned lane) const {
    wave.require(in[operand], "an operand", Lanes(1) << lane);
    return wave[in[operand]][lane];
  }

  /// The opcode, cut at its dots.
  llvm::SmallVector<llvm::StringRef> words;
  /// The cells from which each operand is read, and to which it is written.
  Cells in, out;
  /// Registers that are tied to the instruction, but are not its operands.
  Cells keptIn, keptOut;
};

struct PtxRow {
  /// The start of the opcode. Of the rows that fit, the first is used.
  llvm::StringLiteral opcode;
  Feature feature;
  unsigned fewestOperands;
  void (*run)(Wave &, const Ptx &);
};

llvm::ArrayRef<PtxRow> getBarrierRows();
llvm::ArrayRef<PtxRow> getCopyRows();
llvm::ArrayRef<PtxRow> getMultiplyRows();
llvm::ArrayRef<PtxRow> getTensorMemoryRows();

/// Faults because the simulator does not know this form of an instruction.
[[noreturn]] void refuseForm(const Wave &wave, const Ptx &ptx);

/// The workgroup that an address from `mapa`, or a plain one, lies in.
Workgroup &findOwner(const Wave &wave, unsigned lane, Word address);
Mbarrier &findMbarrier(Workgroup &owner, const Wave &wave, unsigned lane,
                       Word address);
/// Counts `arrivals` and `bytes` off, and ends the phase if none are left.
void signal(const Wave &wave, unsigned lane, Mbarrier &barrier,
            int64_t arrivals, int64_t bytes);

/// What NVIDIA's swizzle of `width` bytes, 16 for none, makes of an address.
inline Word swizzle(Word address, unsigned width) {
  return address ^ (address >> 7 & (width / 16 - 1)) << 4;
}

/// Reads `rows` rows from `first` of the operand that a matrix descriptor
/// names.
Operand readOperand(const Wave &wave, Word descriptor,
                    const ElementFormat &format, bool isMNMajor, unsigned first,
                    unsigned rows);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_PTX_H

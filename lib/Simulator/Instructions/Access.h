//===- Access.h - Accesses that other instructions are made of --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_ACCESS_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_ACCESS_H

#include "Simulator/Instructions/Decoder.h"

namespace mlir::lane::sim {

/// Loads or stores `cell`, which lies as `leaf` says from `pointer`.
void decodeTransfer(Decoder &decoder, bool isStore, Cell pointer, Cell cell,
                    Leaf leaf);

/// How an access or a fence orders memory among subgroups. With neither part it
/// is relaxed, and passes on only what fences around it order.
struct Order {
  bool acquires = false, releases = false;
  /// False if its scope is no wider than its own subgroup.
  bool reachesOthers = true;
  /// False if it is no wider than its cluster.
  bool reachesDevice = true;
};

/// Nothing for an ordinary access.
std::optional<Order> getOrder(const llvm::Instruction &instruction);

/// Passes on, or learns, what is known through the addresses in `pointer`.
void synchronize(Wave &wave, Cell pointer, Order order, bool isStore);

void fence(Wave &wave, Order order);

/// An atomic update of a value of one cell. Returns false if it is unknown.
bool decodeUpdate(Decoder &decoder, llvm::AtomicRMWInst::BinOp kind,
                  Cell pointer, llvm::Type *type, Cell old, Cell operand);

void decodeSwap(Decoder &decoder, Cell pointer, llvm::Type *type, Cell old,
                Cell succeeded, Cell expected, Cell wanted);

/// Runs the ops that `decode` makes only in the lanes in which `mask` is set.
void decodeIf(Decoder &decoder, Cell mask, llvm::function_ref<void()> decode);

/// The bits of `cells`, which are of type `from`, as the cells of `to`.
Cells reinterpret(Decoder &decoder, const Cells &cells, llvm::Type *from,
                  llvm::Type *to);

/// Accesses through AMD's buffer descriptors. False for any other instruction.
bool decodeAmdBuffers(Decoder &decoder, llvm::Instruction &instruction);

/// Warns of what a GPU would not take, once for each instruction.
void warn(const Wave &wave, const llvm::Twine &message);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_ACCESS_H

//===- NvidiaFaults.cpp - Ways around faults on the way to SASS -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/NvidiaFaults.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

void mlir::lane::keepLoadsInPlace(Module &module) {
  constexpr uint64_t kLeastCopiedBytes = 128;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *store = dyn_cast<StoreInst>(&instruction))
        if (auto *load = dyn_cast<LoadInst>(store->getValueOperand());
            load && module.getDataLayout().getTypeStoreSize(load->getType()) >=
                        kLeastCopiedBytes)
          store->setOperand(0, new FreezeInst(load, "", store->getIterator()));
}

static bool hasSystemUpdate(const Function &function) {
  return any_of(instructions(function), [](const Instruction &instruction) {
    const auto *update = dyn_cast<AtomicRMWInst>(&instruction);
    return update && update->getSyncScopeID() == SyncScope::System;
  });
}

/// LLVM 22 writes no scope for an `atomicrmw`, which PTX takes for that of one
/// GPU. This gives it the whole system's.
static std::string widenAtomic(StringRef line) {
  static const Regex unscoped(
      R"(atom((\.global)?\.(add|and|dec|exch|inc|max|min|or|xor))"
      R"((\.noftz)?\.[a-z]+[0-9x]+[[:space:]]))");
  return unscoped.sub(R"(atom.sys\1)", line);
}

/// A store takes the low bits of a register that is wider than its type. But if
/// a float instruction wrote that register, ptxas 13.0 converts its value to an
/// integer. A copy, which costs no instruction, hides where it came from.
static std::string copyWideSources(StringRef line) {
  constexpr std::pair<StringLiteral, unsigned> kRegisters[] = {
      {"%rd", 64}, {"%rs", 16}, {"%r", 32}};
  unsigned stored = 0;
  auto [address, rest] = line.split("],");
  if (getToken(line).first.rsplit('.').second.drop_front().getAsInteger(10,
                                                                        stored))
    return line.str();
  std::string copies, store = (address + "],").str();
  for (unsigned number = 0; rest.contains('%'); ++number) {
    store += rest.take_until([](char next) { return next == '%'; });
    rest = rest.substr(rest.find('%'));
    StringRef name = rest.take_front(rest.find_first_of(",;} "));
    rest = rest.drop_front(name.size());
    const auto *kind = find_if(kRegisters, [&](const auto &row) {
      return name.starts_with(row.first);
    });
    if (kind == std::end(kRegisters) || kind->second <= stored) {
      store += name;
      continue;
    }
    copies += formatv(".reg .b{0} %copy{1}; mov.b{0} %copy{1}, {2}; ",
                      kind->second, number, name);
    store += formatv("%copy{0}", number);
  }
  return copies.empty()
             ? line.str()
             : ("\t{ " + copies + "\n" + store + rest + "\n\t}").str();
}

std::string mlir::lane::repairPtx(const Module &module, StringRef ptx) {
  bool widens = any_of(module, hasSystemUpdate);
  return join(map_range(split(ptx, '\n'),
                        [&](StringRef line) {
                          if (widens && line.starts_with("\tatom."))
                            return widenAtomic(line);
                          return line.starts_with("\tst.")
                                     ? copyWideSources(line)
                                     : line.str();
                        }),
              "\n");
}

//===- Ptx.cpp - Inline PTX -----------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ptx.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

void sim::refuseForm(const Wave &wave, const Ptx &ptx) {
  wave.fail(wave.getFirstLane(), "the simulator does not know this form of '" +
                                     join(ptx.words, ".") + "'");
}

static const PtxRow *findRow(StringRef opcode) {
  for (ArrayRef<PtxRow> rows : {getBarrierRows(), getCopyRows(),
                                getMultiplyRows(), getTensorMemoryRows()})
    for (const PtxRow &row : rows)
      if (opcode.starts_with(row.opcode))
        return &row;
  return nullptr;
}

/// Returns false if an operand is neither `$n`, `_` nor a number.
static bool readOperands(Decoder &d, CallInst &call, StringRef text, Ptx &ptx) {
  Cells out = d.get(&call), in(out.size(), d.getConstant(0));
  for (Value *argument : call.args())
    in.append(d.get(argument));
  auto constraints =
      cast<InlineAsm>(call.getCalledOperand())->ParseConstraints();
  for (size_t number : seq(std::min(out.size(), constraints.size())))
    if (constraints[number].hasMatchingInput())
      in[number] = in[constraints[number].MatchingInput];

  SmallVector<StringRef> tokens;
  SplitString(text, tokens, " \t,[]{}|_");
  for (StringRef token : tokens) {
    bool isRegister = token.consume_front("$");
    int64_t number = 0;
    if (token.getAsInteger(0, number) ||
        (isRegister && size_t(number) >= in.size()))
      return false;
    ptx.in.push_back(isRegister ? in[number] : d.getConstant(number));
    ptx.out.push_back(isRegister && size_t(number) < out.size()
                          ? out[number]
                          : d.createCell());
  }
  for (auto [from, to] : zip(in, out)) {
    if (!is_contained(ptx.out, to)) {
      ptx.keptIn.push_back(from);
      ptx.keptOut.push_back(to);
    }
  }
  return true;
}

bool sim::decodePtx(Decoder &d, CallInst &call) {
  StringRef text = getCalleeName(call).trim();
  if (!call.isInlineAsm() || !d.image.target || !text.consume_back(";"))
    return false;
  auto [opcode, operands] = text.split(' ');
  const PtxRow *row = findRow(opcode);
  Ptx ptx;
  opcode.split(ptx.words, '.');
  if (!row || !readOperands(d, call, operands, ptx) ||
      ptx.in.size() < row->fewestOperands)
    return false;
  if (!d.image.target->has(row->feature))
    d.refuse(d.image.target->getName() + " has no " + stringify(row->feature));
  d.emit([ptx, run = row->run, results = d.get(&call)](Wave &wave) {
    for (Cell cell : results)
      wave.inherit(cell, {});
    for (auto [from, to] : zip(ptx.keptIn, ptx.keptOut)) {
      wave.forEach([in = wave[from], out = wave[to]](unsigned lane) {
        out[lane] = in[lane];
      });
      wave.inherit(to, from);
    }
    run(wave, ptx);
  });
  return true;
}

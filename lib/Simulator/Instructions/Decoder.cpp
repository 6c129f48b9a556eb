//===- Decoder.cpp - Control flow, calls and aggregates -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Decoder.h"

#include "Simulator/Tiles/Checker.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

StringRef sim::getCalleeName(const CallInst &call) {
  if (const auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
    return assembly->getAsmString();
  if (Intrinsic::ID id = call.getIntrinsicID())
    return Intrinsic::getBaseName(id);
  return call.getCalledOperand()->getName();
}

Cell Decoder::getConstant(Word value) {
  return code.constants.emplace_back(createCell(), value).first;
}

Cells Decoder::get(Value *value) {
  auto [entry, isNew] = values.try_emplace(value);
  Cells &cells = entry->second;
  if (!isNew)
    return cells;
  auto *constant = dyn_cast<Constant>(value);
  if (!constant) {
    cells.resize(getLeaves(value->getType(), getLayout()).size());
    llvm::for_each(cells, [&](Cell &cell) { cell = createCell(); });
    return cells;
  }
  SmallVector<std::optional<Word>> words;
  image.evaluate(constant, words);
  for (std::optional<Word> word : words) {
    cells.push_back(getConstant(word.value_or(0)));
    if (!word)
      code.undefined.push_back(cells.back());
  }
  return cells;
}

void Decoder::select(Cell out, Cell condition, Cell onTrue, Cell onFalse) {
  emit([=](Wave &wave) {
    Word *result = wave[out];
    const Word *first = wave[onTrue], *second = wave[onFalse];
    Lanes taken = wave.test(condition);
    wave.forEach([&](unsigned lane) {
      result[lane] = has(taken, lane) ? first[lane] : second[lane];
    });
    wave.inherit(out, condition);
    wave.spoil(out, wave.taint(onTrue).lanes & taken, wave.taint(onTrue).cause);
    wave.spoil(out, wave.taint(onFalse).lanes & ~taken,
               wave.taint(onFalse).cause);
  });
}

void Decoder::refuse(const Twine &message) {
  emit([text = message.str()](Wave &wave) {
    wave.fail(wave.getFirstLane(), text);
  });
}

/// Reverse post-order, with the blocks of each loop kept together.
void Decoder::order(Function &function) {
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  DenseMap<Loop *, std::vector<BasicBlock *>> members;
  for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&function)) {
    Loop *loop = loops.getLoopFor(block);
    members[loop].push_back(block);
    if (loops.isLoopHeader(block))
      members[loop->getParentLoop()].push_back(block);
  }
  std::function<void(Loop *)> add = [&](Loop *loop) {
    for (BasicBlock *block : members.lookup(loop)) {
      Loop *own = loops.getLoopFor(block);
      if (own != loop)
        add(own);
      (own == loop ? places : latches)[block] = blocks.size();
      blocks.push_back(block);
    }
  };
  add(nullptr);
}

Decoder::Edge Decoder::getEdge(BasicBlock *from, BasicBlock *to) {
  bool goesBack = places[from] >= places[to] && latches.contains(to);
  Edge edge = {goesBack ? latches[to] : places[to]};
  for (PHINode &phi : to->phis()) {
    edge.from.append(get(phi.getIncomingValueForBlock(from)));
    edge.to.append(get(&phi));
  }
  // Where one phi reads another, all are read before any is written.
  if (any_of(edge.from,
             [&](Cell cell) { return is_contained(edge.to, cell); })) {
    Cells copies =
        map_to_vector<2>(edge.from, [&](Cell) { return createCell(); });
    edge.from.append(copies);
    edge.to.insert(edge.to.begin(), copies.begin(), copies.end());
  }
  return edge;
}

bool Decoder::decodeTerminator(Instruction &instruction) {
  if (auto *exit = dyn_cast<ReturnInst>(&instruction)) {
    Cells results =
        exit->getReturnValue() ? get(exit->getReturnValue()) : Cells();
    emit([=](Wave &wave) { wave.finish(results); });
    return true;
  }
  if (isa<UnreachableInst>(instruction)) {
    refuse("reached code that is marked unreachable");
    return true;
  }
  // The values that lead to each edge but the last.
  SmallVector<Word> cases;
  std::vector<Edge> edges;
  std::optional<Cell> condition;
  auto addEdge = [&](BasicBlock *to) {
    edges.push_back(getEdge(instruction.getParent(), to));
  };
  if (auto *choice = dyn_cast<SwitchInst>(&instruction)) {
    condition = getScalar(choice->getCondition());
    for (auto &entry : choice->cases()) {
      cases.push_back(entry.getCaseValue()->getLimitedValue());
      addEdge(entry.getCaseSuccessor());
    }
    addEdge(choice->getDefaultDest());
  } else if (auto *branch = dyn_cast<BranchInst>(&instruction)) {
    if (branch->isConditional())
      condition = getScalar(branch->getCondition());
    cases.assign(branch->isConditional(), 1);
    for (unsigned number : seq(branch->getNumSuccessors()))
      addEdge(branch->getSuccessor(number));
  } else {
    return false;
  }

  emit([=](Wave &wave) {
    if (condition)
      wave.require(*condition, "a branch");
    Lanes left = wave.active;
    for (size_t number = 0; left; ++number) {
      Lanes taken = wave.active = left;
      if (condition && number < cases.size())
        wave.forEach([&, values = wave[*condition]](unsigned lane) {
          taken ^= Lanes(values[lane] != cases[number]) << lane;
        });
      if (!taken)
        continue;
      wave.active = taken;
      for (auto [from, to] : zip(edges[number].from, edges[number].to))
        wave.rename(to, from);
      wave.send(taken, edges[number].place);
      left &= ~taken;
    }
    wave.resume();
  });
  return true;
}

/// With constant positions, these only rename cells.
bool Decoder::decodeAggregate(Instruction &instruction) {
  auto countCells = [&](Type *type) {
    return getLeaves(type, getLayout()).size();
  };
  auto findField = [&](Type *type, ArrayRef<unsigned> path) {
    size_t first = 0;
    for (unsigned index : path) {
      if (type->isArrayTy())
        first += index * countCells(type->getArrayElementType());
      for (unsigned field = 0; type->isStructTy() && field < index; ++field)
        first += countCells(type->getStructElementType(field));
      type = ExtractValueInst::getIndexedType(type, index);
    }
    return first;
  };
  if (!isa<ExtractValueInst, InsertValueInst, ExtractElementInst,
           InsertElementInst, ShuffleVectorInst>(instruction))
    return false;
  Value *whole = instruction.getOperand(0);
  Cells cells = get(whole);
  size_t width = countCells(instruction.getType()->getScalarType());
  auto getPart = [&](size_t first) {
    return Cells(ArrayRef(cells).slice(first, width));
  };

  if (auto *extract = dyn_cast<ExtractValueInst>(&instruction)) {
    width = countCells(extract->getType());
    cells = getPart(findField(whole->getType(), extract->getIndices()));
  } else if (auto *insert = dyn_cast<InsertValueInst>(&instruction)) {
    copy(get(insert->getOperand(1)),
         cells.begin() + findField(whole->getType(), insert->getIndices()));
  } else if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&instruction)) {
    cells.append(get(shuffle->getOperand(1)));
    Cells results,
        undefined = get(PoisonValue::get(whole->getType()->getScalarType()));
    for (int index : shuffle->getShuffleMask())
      results.append(index < 0 ? undefined : getPart(index * width));
    cells = results;
  } else {
    bool inserts = isa<InsertElementInst>(instruction);
    Value *index = instruction.getOperand(inserts ? 2 : 1);
    Cells part = get(inserts ? instruction.getOperand(1)
                             : PoisonValue::get(instruction.getType()));
    auto *fixed = dyn_cast<ConstantInt>(index);
    for (size_t position = 0; position * width < cells.size(); ++position) {
      if (fixed && !fixed->equalsInt(position))
        continue;
      Cell isHere = createCell();
      if (!fixed)
        map(isHere, [=](Word at) { return at == position; }, getScalar(index));
      for (size_t number = 0; number < width; ++number) {
        Cell &to = inserts ? cells[position * width + number] : part[number];
        Cell from = inserts ? part[number] : cells[position * width + number];
        Cell old = std::exchange(to, fixed ? from : createCell());
        if (!fixed)
          select(to, isHere, from, old);
      }
    }
    cells = inserts ? cells : part;
  }
  alias(&instruction, cells);
  return true;
}

bool Decoder::decodeCall(CallInst &call) {
  Function *callee = call.getCalledFunction();
  if (!callee || callee->isDeclaration())
    return decodeTileMarker(*this, call) || decodeEnvironment(*this, call) ||
           (image.target &&
            (decodeAmdMath(*this, call) || decodeAmdTiles(*this, call) ||
             decodeAmd(*this, call) || decodeNvidia(*this, call))) ||
           decodePtx(*this, call) ||
           (image.externals && image.externals(*this, call));
  Cells arguments;
  for (Value *argument : call.args())
    arguments.append(get(argument));
  emit([arguments, results = get(&call), &target = image.getCode(*callee)](
           Wave &wave) { wave.call(target, arguments, results); });
  return true;
}

static std::string explainUnknown(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  if (!call)
    return formatv("the simulator does not know '{0}' on these types; it has "
                   "floats of up to 64 bits, and atomics on scalars",
                   instruction.getOpcodeName());
  if (call->isIndirectCall())
    return "this calls a pointer that is to no function of this type";
  // The first row that matches counts.
  constexpr std::pair<StringLiteral, StringLiteral> advice[] = {
      {"mfma", "multiply with lane.mma"},
      {"mma", "multiply with lane.mma"},
      {"amdgcn.cvt",
       "convert with arith.extf and arith.truncf, or their scaling forms"},
      {"lds", "move tiles with lane.ring_load and lane.store"},
      {"amdgcn.ds", "read with vector.load, and transpose with lane.relayout"},
      {"llvm.", "use lane, gpu, arith or math ops, or run on a GPU"}};
  StringRef name = getCalleeName(*call);
  const auto *row = find_if(
      advice, [&](const auto &own) { return name.contains(own.first); });
  return formatv("the simulator does not know '{0}'; {1}", name,
                 row != std::end(advice) ? StringRef(row->second)
                 : call->isInlineAsm() ? "use ops in its place, or run on a GPU"
                                       : "define it in the module");
}

void Decoder::decode(Function &function) {
  for (Argument &argument : function.args())
    code.parameters.append(get(&argument));
  order(function);
  for (auto [place, block] : enumerate(blocks)) {
    if (places[block] != place) {
      code.places.push_back(code.places[places[block]]);
      continue;
    }
    code.places.push_back(code.ops.size());
    for (Instruction &instruction : *block) {
      current = &instruction;
      auto *call = dyn_cast<CallInst>(current);
      if (isa<PHINode>(instruction) || decodeTerminator(instruction) ||
          decodeAggregate(instruction) || decodeAccess(*this, instruction) ||
          decodeAtomic(*this, instruction) ||
          decodeArithmetic(*this, instruction) || (call && decodeCall(*call)))
        continue;
      refuse(explainUnknown(instruction));
    }
  }
}

//===- Ptx.cpp - Reads the text of PTX ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

void sim::refuseForm(const Wave &wave, const Ptx &ptx) {
  wave.fail(wave.getFirstLane(),
            "the simulator does not know this form of '" + ptx.opcode + "'");
}

Word sim::requireAligned(const Wave &wave, unsigned lane, Word value,
                         Word bytes, const char *what) {
  if (bytes == 0 || value % bytes != 0)
    wave.fail(lane,
              what + (" is not a multiple of " + Twine(bytes)) + " bytes");
  return value;
}

void sim::requireWarpgroup(const Wave &wave) {
  requireAllLanes(wave);
  if (alignTo(wave.getNumber() + 1, kWarpgroupSize) >
      wave.dispatch.shared->waves.size())
    wave.fail(0, "this instruction needs a warpgroup of four subgroups, but "
                 "the workgroup ends within it");
}

static const PtxRow *findRow(ArrayRef<std::string> words) {
  // Scopes, spaces, widths and hints for the caches change nothing here, unless
  // a row asks for them.
  static const Regex harmless(
      "^(sync|aligned|scope|space|cta|cluster|gpu|sys|shared|global|acquire|"
      "release|b16|b32|b64|u32|u64|pred|p[0-7]|group|1|cg1|L2|cache|hint|"
      "[0-9]+B)$");
  std::string dotted = join(words, ".") + ".";
  for (ArrayRef<PtxRow> rows :
       {getBarrierRows(), getCopyRows(), getMathRows(), getMbarrierRows(),
        getMultiplyRows(), getTensorCopyRows(), getTensorMemoryRows()}) {
    for (const PtxRow &row : rows) {
      StringRef rest = dotted;
      if (!rest.consume_front(row.opcode) || !rest.consume_front("."))
        continue;
      Regex known(("^(" + row.modifiers + ")$").str());
      if (all_of(words.drop_front(row.opcode.count('.') + 1),
                 [&](StringRef word) {
                   return harmless.match(word) || known.match(word);
                 }))
        return &row;
    }
  }
  return nullptr;
}

namespace {
/// The statements of one call, and the registers that they name.
class Reader {
public:
  Reader(Decoder &d, const Target &target, CallInst &call)
      : d(d), target(target), call(call) {}

  bool read();

private:
  struct Register {
    Cell cell;
    bool isPredicate = false;
  };
  struct Statement {
    StringRef guard, opcode, operands;
  };

  void addRegisters(Type *type, ArrayRef<Cell> &cells, bool isResult);
  void tie();
  std::optional<Register> readOperand(StringRef token);
  bool cut(StringRef text);
  bool isWaitLoop(size_t wait) const;
  bool decode(size_t number);

  Decoder &d;
  const Target &target;
  CallInst &call;
  /// `$0` and so on, of which the first are the results.
  SmallVector<Register> numbered;
  unsigned results = 0;
  StringMap<Register> named;
  StringMap<size_t> labels;
  SmallVector<Statement> statements;
  /// A narrow element of the result, and its bits in a register.
  struct Piece {
    Cell element, whole;
    unsigned shift, bits;
  };
  SmallVector<Piece> pieces;
  bool hasWaitLoop = false;
};
} // namespace

/// Takes the first of `cells` for a value of `type`. The narrow elements of a
/// vector share registers of 32 bits.
void Reader::addRegisters(Type *type, ArrayRef<Cell> &cells, bool isResult) {
  if (type->isStructTy()) {
    for (Type *field : type->subtypes())
      addRegisters(field, cells, isResult);
    return;
  }
  unsigned bits = type->getScalarSizeInBits();
  unsigned packed = type->isVectorTy() && bits && bits < 32 ? 32 / bits : 1;
  for (size_t number : seq(getLeaves(type, d.getLayout()).size())) {
    Cell cell = cells.consume_front();
    unsigned shift = number % packed * bits;
    if (shift == 0)
      numbered.push_back({isResult && packed != 1 ? d.createCell() : cell,
                          type->isIntegerTy(1)});
    Cell &whole = numbered.back().cell;
    if (isResult && packed != 1) {
      pieces.push_back({cell, whole, shift, bits});
    } else if (shift != 0) {
      Cell low = std::exchange(whole, d.createCell());
      d.emit([=, to = whole](Wave &wave) {
        wave.rename(to, cell);
        wave.forEach([&](unsigned lane) {
          wave[to][lane] = wave[low][lane] | wave[cell][lane] << shift;
        });
        wave.spoil(to, wave.taint(low).lanes, wave.taint(low).cause);
      });
    }
  }
}

std::optional<Reader::Register> Reader::readOperand(StringRef token) {
  int64_t number = 0;
  if (token == "_")
    return Register{d.createCell()};
  if (!token.getAsInteger(0, number))
    return Register{d.getConstant(number)};
  bool negates = token.consume_front("!");
  auto [name, offset] = token.split('+');
  std::optional<Register> found;
  if (auto entry = named.find(name); entry != named.end())
    found = entry->second;
  else if (name.consume_front("$") && !name.getAsInteger(10, number) &&
           size_t(number) < numbered.size())
    found = numbered[number];
  if (!found || (!negates && offset.empty()))
    return found;
  if (!negates && offset.getAsInteger(0, number))
    return std::nullopt;
  Cell from = std::exchange(found->cell, d.createCell());
  d.map(
      found->cell, [=](Word word) { return negates ? !word : word + number; },
      from);
  return found;
}

/// Finds the statements, labels and declarations.
bool Reader::cut(StringRef text) {
  for (StringRef rest : split(text, ';')) {
    for (;;) {
      rest = rest.ltrim(" \t\n{}");
      StringRef word = getToken(rest).first;
      if (word.ends_with(":"))
        labels[word.drop_back()] = statements.size();
      else if (!rest.starts_with("//"))
        break;
      rest = word.ends_with(":") ? rest.drop_front(word.size())
                                 : rest.split('\n').second;
    }
    Statement statement;
    if (rest.consume_front("@"))
      std::tie(statement.guard, rest) = getToken(rest);
    std::tie(statement.opcode, rest) = getToken(rest);
    statement.operands = rest.trim();
    if (statement.opcode.starts_with(".reg")) {
      SmallVector<StringRef> names;
      SplitString(rest, names, " \t\n,");
      for (StringRef name : names)
        named[name] = {d.createCell(), is_contained(names, ".pred")};
    } else if (!statement.opcode.empty()) {
      statements.push_back(statement);
    }
  }
  return !statements.empty();
}

static bool isBranch(StringRef opcode) {
  return opcode == "bra" || opcode == "bra.uni";
}

/// Whether the branches after statement `wait` lead back to it if its result is
/// false, and else to the end.
bool Reader::isWaitLoop(size_t wait) const {
  StringRef result = getToken(statements[wait].operands, " \t,").first;
  auto follow = [&](bool value) {
    size_t at = wait + 1;
    for (size_t left = statements.size();
         left && at < statements.size() && isBranch(statements[at].opcode);
         --left) {
      StringRef guard = statements[at].guard;
      bool wanted = !guard.consume_front("!");
      auto label = labels.find(statements[at].operands);
      if (label == labels.end() || (!guard.empty() && guard != result))
        break;
      at = guard.empty() || wanted == value ? label->second : at + 1;
    }
    return at;
  };
  return follow(false) == wait && follow(true) == statements.size();
}

static void readShape(Ptx &ptx) {
  for (StringRef word : ptx.words) {
    if (const ElementFormat *format =
            ptx.k && word != "f32" ? ElementFormat::find(word) : nullptr)
      ptx.formats.push_back(format);
    else if (word.consume_front("m") && !word.consumeInteger(10, ptx.m) &&
             word.consume_front("n") && !word.consumeInteger(10, ptx.n) &&
             word.consume_front("k"))
      word.consumeInteger(10, ptx.k);
  }
}

bool Reader::decode(size_t number) {
  auto [guard, opcode, operands] = statements[number];
  if (isBranch(opcode))
    return hasWaitLoop;
  Ptx ptx = {opcode.str()};
  SmallVector<StringRef> words, tokens;
  SplitString(opcode, words, ".:_");
  ptx.words = map_to_vector(words, [](StringRef word) { return word.str(); });
  const PtxRow *row = findRow(ptx.words);
  if (!row)
    return false;
  readShape(ptx);
  ptx.repeats = ptx.has("mbarrier") && ptx.has("wait") && isWaitLoop(number);
  hasWaitLoop |= ptx.repeats;

  SplitString(operands, tokens, " \t\n,]{}|");
  bool isAddress = false;
  for (StringRef token : tokens) {
    isAddress |= token.consume_front("[");
    if (token.empty())
      continue;
    std::optional<Register> operand = readOperand(token);
    if (!operand)
      return false;
    ptx.in.push_back(operand->cell);
    ptx.kinds.push_back(std::exchange(isAddress, false) ? Ptx::Kind::Address
                        : operand->isPredicate          ? Ptx::Kind::Predicate
                                                        : Ptx::Kind::Plain);
  }
  std::optional<Register> condition =
      guard.empty() ? std::nullopt : readOperand(guard);
  if (ptx.in.size() < row->fewestOperands || (!guard.empty() && !condition))
    return false;
  if (row->feature && !target.has(*row->feature))
    d.refuse(target.getName() + " has no " + stringify(*row->feature));
  d.emit([ptx, condition, run = row->run](Wave &wave) {
    if (!condition)
      return run(wave, ptx);
    wave.require(condition->cell, "a predicate");
    Lanes all = std::exchange(wave.active, wave.test(condition->cell));
    if (wave.active)
      run(wave, ptx);
    wave.active = all;
  });
  return true;
}

/// Each result starts as the operand that is tied to it, or else as defined.
void Reader::tie() {
  InlineAsm::ConstraintInfoVector constraints;
  if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
    constraints = assembly->ParseConstraints();
  SmallVector<std::pair<Cell, Cell>> ties;
  Cells fresh;
  for (size_t number : seq(results)) {
    if (number < constraints.size() && constraints[number].hasMatchingInput())
      ties.emplace_back(numbered[number].cell,
                        numbered[constraints[number].MatchingInput].cell);
    else
      fresh.push_back(numbered[number].cell);
  }
  if (results != 0)
    d.emit([=](Wave &wave) {
      for (auto [out, in] : ties)
        wave.rename(out, in);
      for (Cell cell : fresh)
        wave.inherit(cell, {});
    });
}

bool Reader::read() {
  auto add = [&](Value *value) {
    Cells all = d.get(value);
    ArrayRef<Cell> cells = all;
    addRegisters(value->getType(), cells, value == &call);
    return unsigned(numbered.size());
  };
  SmallVector<unsigned> starts = {results = add(&call)};
  for (Value *argument : call.args())
    starts.push_back(add(argument));
  std::string text = call.isInlineAsm() ? getCalleeName(call).str()
                                        : spellIntrinsic(call, starts);
  if (!cut(text))
    return false;
  tie();
  if (!all_of(seq(statements.size()), [&](size_t at) { return decode(at); }))
    return false;
  for (Piece piece : pieces)
    d.emit([=](Wave &wave) {
      wave.rename(piece.element, piece.whole);
      wave.forEach([&, words = wave[piece.element]](unsigned lane) {
        words[lane] = words[lane] >> piece.shift & lowBits(piece.bits);
      });
    });
  return true;
}

/// Assembly with no text gives back its operands, in the same registers.
static void decodeEmpty(Decoder &d, CallInst &call) {
  auto constraints =
      cast<InlineAsm>(call.getCalledOperand())->ParseConstraints();
  size_t results = count_if(constraints, [](const auto &constraint) {
    return constraint.Type == InlineAsm::isOutput;
  });
  Cells in;
  for (size_t number : seq(results)) {
    int tied = constraints[number].MatchingInput;
    if (size_t at = tied < 0 ? number : tied - results; at < call.arg_size())
      in.append(d.get(call.getArgOperand(at)));
  }
  d.emit([in, out = d.get(&call)](Wave &wave) {
    for (auto [to, from] : zip(out, in))
      wave.rename(to, from);
  });
}

bool sim::decodePtx(Decoder &d, CallInst &call) {
  StringRef name = getCalleeName(call);
  if (call.isInlineAsm() && name.trim().empty())
    return decodeEmpty(d, call), true;
  const std::optional<Target> &target = d.image.target;
  return target && (call.isInlineAsm() || name.starts_with("llvm.nvvm.")) &&
         Reader(d, *target, call).read();
}

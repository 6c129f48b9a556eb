//===- Decoder.h - Turns LLVM IR into ops that a wave runs ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_DECODER_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_DECODER_H

#include "Simulator/Core/Wave.h"
#include "lanewise/Target/Target.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

namespace mlir::lane::sim {

class Decoder;

/// An LLVM module, with memory for its globals.
class Image {
public:
  /// Decodes a call that nothing else knows. Returns false if it does not
  /// either.
  using Externals = std::function<bool(Decoder &, llvm::CallInst &)>;

  Image(std::unique_ptr<llvm::Module> module, Memory &memory,
        Externals externals = {});

  const Code &getCode(llvm::Function &function);

  /// The cells of `constant`; empty where it is undefined.
  void evaluate(llvm::Constant *constant,
                llvm::SmallVectorImpl<std::optional<Word>> &words) const;

  std::unique_ptr<llvm::Module> module;
  Externals externals;
  /// Empty for host code.
  std::optional<Target> target;
  /// Those of size 0 are `dynamicBuffer`, which each launch sizes.
  llvm::MapVector<const llvm::GlobalValue *, Allocation> workgroupBuffers;
  uint64_t dynamicBuffer = 0;
  /// Those of `workgroupBuffers` that each function, or one that it calls,
  /// uses.
  llvm::DenseMap<const llvm::Function *,
                 llvm::SmallVector<const llvm::GlobalValue *>>
      usedBuffers;

private:
  void placeWorkgroupBuffers(Memory &memory);

  llvm::DenseMap<const llvm::GlobalValue *, uint64_t> addresses;
  std::map<llvm::Function *, Code> functions;
};

/// Where one cell of a value lies in memory, and how many bits it has.
struct Leaf {
  uint64_t offset;
  unsigned bits;

  unsigned getBytes() const { return (bits + 7) / 8; }
};

llvm::SmallVector<Leaf> getLeaves(llvm::Type *type,
                                  const llvm::DataLayout &layout);

inline Word lowBits(unsigned width) {
  return llvm::maskTrailingOnes<Word>(width);
}

class Decoder {
public:
  Decoder(Image &image, Code &code) : image(image), code(code) {}

  void decode(llvm::Function &function);

  /// Values get their cells when first asked for.
  Cells get(llvm::Value *value);
  Cell getScalar(llvm::Value *value) { return get(value).front(); }
  const llvm::Instruction &getInstruction() const { return *current; }
  Cell createCell() { return code.numCells++; }
  Cell getConstant(Word value);

  /// Makes `value` another name for `cells`.
  void alias(llvm::Value *value, Cells cells) {
    values[value] = std::move(cells);
  }

  void emit(std::function<void(Wave &)> run) {
    code.ops.push_back({std::move(run), current});
  }

  /// The ops that `decode` makes, which are not added to the function.
  std::vector<Op> capture(llvm::function_ref<void()> decode) {
    std::vector<Op> before = std::exchange(code.ops, {});
    decode();
    return std::exchange(code.ops, std::move(before));
  }

  /// Each lane computes `out = fn(inputs...)`.
  template <typename Fn, typename... Inputs>
  void map(Cell out, Fn fn, Inputs... inputs) {
    emit([=](Wave &wave) {
      [&, result = wave[out]](const auto *...in) {
        wave.forEach([&](unsigned lane) { result[lane] = fn(in[lane]...); });
      }(wave[inputs]...);
      wave.inherit(out, {inputs...});
    });
  }

  /// Each lane computes `out = fn(wave, lane)`, which depends on `inputs`.
  template <typename Fn>
  void generate(Cell out, Fn fn, const Cells &inputs = {}) {
    emit([=](Wave &wave) {
      wave.forEach([&](unsigned lane) { wave[out][lane] = fn(wave, lane); });
      wave.inherit(out, inputs);
    });
  }

  void select(Cell out, Cell condition, Cell onTrue, Cell onFalse);

  /// Makes it an error to reach the current instruction.
  void refuse(const llvm::Twine &message);

  const llvm::DataLayout &getLayout() const {
    return image.module->getDataLayout();
  }

  Image &image;

private:
  struct Edge {
    unsigned place;
    Cells from, to;
  };

  void order(llvm::Function &function);
  Edge getEdge(llvm::BasicBlock *from, llvm::BasicBlock *to);
  bool decodeTerminator(llvm::Instruction &instruction);
  bool decodeAggregate(llvm::Instruction &instruction);
  bool decodeCall(llvm::CallInst &call);

  Code &code;
  llvm::Instruction *current = nullptr;
  llvm::DenseMap<llvm::Value *, Cells> values;
  /// The block that each place leads to. A loop's header has a second place,
  /// after the loop's body, at which lanes wait for the next iteration.
  std::vector<llvm::BasicBlock *> blocks;
  llvm::DenseMap<llvm::BasicBlock *, unsigned> places, latches;
};

/// Each of these returns false if the instruction is not of its kind.
bool decodeArithmetic(Decoder &decoder, llvm::Instruction &instruction);
bool decodeAccess(Decoder &decoder, llvm::Instruction &instruction);
bool decodeAtomic(Decoder &decoder, llvm::Instruction &instruction);
bool decodeEnvironment(Decoder &decoder, llvm::CallInst &call);
bool decodeAmd(Decoder &decoder, llvm::CallInst &call);
bool decodeAmdMath(Decoder &decoder, llvm::CallInst &call);
bool decodeAmdTiles(Decoder &decoder, llvm::CallInst &call);
bool decodeAmdWaits(Decoder &decoder, llvm::CallInst &call);
bool decodeNvidia(Decoder &decoder, llvm::CallInst &call);
bool decodePtx(Decoder &decoder, llvm::CallInst &call);

/// An integer or float operation of two operands: an `Instruction` opcode, or
/// else an intrinsic. Returns false if it is unknown.
bool decodeBinary(Decoder &decoder, unsigned opcode,
                  llvm::Intrinsic::ID intrinsic, llvm::Type *type, Cell out,
                  Cell lhs, Cell rhs);

/// Makes `out` undefined where `opcode` divides by zero, or shifts too far.
void checkSecondOperand(Decoder &decoder, unsigned opcode, unsigned width,
                        const Cells &out, const Cells &rhs);

/// The bytes at `address`, or a fault.
char *reach(const Wave &wave, unsigned lane, uint64_t address, uint64_t bytes,
            const char *access);

/// The text of inline assembly, or the name of the function.
llvm::StringRef getCalleeName(const llvm::CallInst &call);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_DECODER_H

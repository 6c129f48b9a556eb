//===- TilesToROCDL.cpp - AMD's tile instructions -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Assembly.h"
#include "Conversion/LLVMCalls.h"
#include "Conversion/TileConversion.h"
#include "Plan/Panels.h"
#include "Support/Expression.h"
#include "Tiles/IR/TileDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::tile;

/// LLVM would drain all loads to LDS before any read of it. Rings place their
/// own waits, so they say that their copies and the operand reads never alias.
static void markAsCopyOrRead(LLVM::AliasAnalysisOpInterface op, bool isCopy) {
  Builder b(op.getContext());
  auto domain = LLVM::AliasScopeDomainAttr::get(
      op.getContext(), b.getStringAttr("lane.ring"), StringAttr());
  auto getScope = [&](bool ofCopies) {
    return b.getArrayAttr(LLVM::AliasScopeAttr::get(
        op.getContext(), b.getStringAttr(ofCopies ? "lane.copy" : "lane.read"),
        domain, StringAttr()));
  };
  op.setAliasScopes(getScope(isCopy));
  op.setNoAliasScopes(getScope(!isCopy));
}

template <typename OpT>
static Value getBuffer(ValueBuilder &b, OpT op) {
  constexpr unsigned kGlobal = 1, kResource = 8, kRawWords = 0x27000;
  return ROCDL::MakeBufferRsrcOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kResource),
      makePointer(b, op.getAddress(), kGlobal), b.constant(b.getI16Type(), 0),
      b.resize(op.getBytes(), b.getI64Type()), b.i32(kRawWords));
}

static Value convertLoad(ValueBuilder &b, LoadBufferOp op) {
  Value none = b.i32(0);
  return ROCDL::RawPtrBufferLoadOp::create(b, op.getType(), getBuffer(b, op),
                                           op.getPosition(), none, none,
                                           nullptr, nullptr, nullptr);
}

static void convertCopy(ValueBuilder &b, CopyBufferOp op) {
  Value none = b.i32(0), buffer = getBuffer(b, op),
        to = getSharedPointer(b, op);
  markAsCopyOrRead(ROCDL::RawPtrBufferLoadLdsOp::create(
                       b, buffer, to, b.i32(plan::kChunkBytes),
                       op.getPosition(), none, none, none, nullptr, nullptr,
                       nullptr),
                   /*isCopy=*/true);
}

static void convertCopy(ValueBuilder &b, CopyWindowOp op) {
  plan::Panels panels(op.getTile().getValue(), op.getElementBytes());
  auto of = [&](Value value) { return Expression::ofUnsigned(b, value); };
  auto toVector = [&](ArrayRef<Value> words) {
    return b.join(words, VectorType::get(words.size(), b.getI32Type()));
  };
  Expression address = of(op.getAddress()), stride = of(op.getStride());
  // Group 0: enabled; the LDS address; the global address, under the type 2.
  Value addresses = toVector(
      {b.i32(1),
       LLVM::PtrToIntOp::create(b, b.getI32Type(), getSharedPointer(b, op)),
       address.toI32(), (address >> 32).toI32() | 2U << 30});
  // Group 1: the element's size and the padding, which counts words; then, from
  // bit 48, two sizes of 32 bits, three tile sizes of 16 and a stride of 48.
  unsigned padWords = (panels.pitch - panels.width) * panels.elementBytes / 4,
           mode = llvm::Log2_32(panels.elementBytes) << 16 | 1U << 20 |
                  (llvm::Log2_32(panels.getWidthBytes() / 4) - 1) << 22 |
                  (padWords - 1) << 25;
  Value shape =
      toVector({b.i32(mode), of(op.getLength()) << 16, of(op.getLines()) << 16,
                b.i32(panels.width << 16), b.i32(panels.lines), stride.toI32(),
                (stride >> 32).toI32(), b.i32(0)});
  ROCDL::TensorLoadToLDSD2Op::create(b, addresses, shape, 0, nullptr, nullptr,
                                     nullptr);
}

/// gfx9's `s_waitcnt`, for global memory and for LDS. The largest count of a
/// field waits for nothing.
constexpr unsigned kMostLoads = 63, kMostLdsAccesses = 15;
static void waitFor(ValueBuilder &b, unsigned loads, unsigned ldsAccesses) {
  constexpr unsigned kNoExports = 7 << 4;
  ROCDL::SWaitcntOp::create(b, loads % 16 | kNoExports | ldsAccesses << 8 |
                                   loads / 16 << 14);
}

static void convertWait(ValueBuilder &b, WaitOp op) {
  unsigned pending = std::min(op.getPending(), kMostLoads - 1);
  if (op.getQueue() == Queue::Windows)
    ROCDL::WaitTensorcntOp::create(b, uint16_t(pending));
  else
    waitFor(b, pending, kMostLdsAccesses);
}

static Value convertRead(ValueBuilder &b, ReadOp op) {
  Value pointer = getSharedPointer(b, op);
  unsigned words = op.getType().getNumElements();
  auto halves = VectorType::get(2 * words, b.getI16Type());
  Operation *read = nullptr;
  if (!op.getTransposes())
    read = LLVM::LoadOp::create(b, op.getType(), pointer, 4 * words);
  else if (b.getWaveSize() == 64)
    read = ROCDL::ds_read_tr16_b64::create(b, halves, pointer);
  else
    read = ROCDL::DsLoadTr16_B128::create(b, halves, pointer);
  if (b.getTarget().has(Feature::LoadToLds))
    markAsCopyOrRead(cast<LLVM::AliasAnalysisOpInterface>(read),
                     /*isCopy=*/false);
  return bitcast(b, read->getResult(0), op.getType());
}

/// The type in which `instruction` takes `words`.
static Value toOperand(ValueBuilder &b,
                       const plan::MatrixInstruction &instruction, Type element,
                       TypedValue<VectorType> words) {
  unsigned bytes = 4 * words.getType().getNumElements();
  if (getBytes(element) > 2)
    return bitcast(b, words, element);
  // The older forms take bf16 as integers, and MFMA narrow operands as one.
  bool knowsBF16 = llvm::is_contained({Feature::MfmaCdna4, Feature::WmmaWide},
                                      instruction.feature);
  if (getBytes(element) == 2)
    return bitcast(b, words,
                   VectorType::get(bytes / 2, element.isBF16() && !knowsBF16
                                                  ? b.getI16Type()
                                                  : element));
  if (bytes > (instruction.engine == plan::Engine::Mfma ? 8 : 4))
    return words;
  return bitcast(b, words, b.getIntegerType(bytes * 8));
}

/// B and its scale come first, as in a dense multiply.
static Value convertScaled(ValueBuilder &b, MultiplyOp op) {
  const plan::MatrixInstruction &instruction = getInstruction(op);
  Value ofA = op.getExtras()[0], ofB = op.getExtras()[1];
  if (instruction.engine == plan::Engine::Mfma) {
    Value format = b.i32(instruction.format), lowest = b.i32(0);
    return ROCDL::mfma_scale_f32_16x16x128_f8f6f4::create(
        b, op.getType(),
        ValueRange{op.getB(), op.getA(), op.getSum(), format, format, lowest,
                   ofB, lowest, ofA});
  }
  return ROCDL::wmma_scale_f32_16x16x128_f8f6f4::create(
      b, op.getType(), instruction.format, op.getB(), instruction.format,
      op.getA(),
      /*modC=*/0, op.getSum(), /*scaleAType=*/0, /*fmtScaleA=*/0, ofB,
      /*scaleBType=*/0, /*fmtScaleB=*/0, ofA);
}

/// The instruction's name is that of its op. A dense A and B trade places, so
/// that a lane's results run along N.
static Value convertMultiply(ValueBuilder &b, MultiplyOp op) {
  Type element = op.getElement();
  const plan::MatrixInstruction &instruction = getInstruction(op);
  if (instruction.form == plan::Form::Scaled)
    return convertScaled(b, op);
  StringRef name = instruction.name.split('/').first;
  Tuple operands = {toOperand(b, instruction, element, op.getA()),
                    toOperand(b, instruction, element, op.getB()), op.getSum()};
  bool isMfma = instruction.engine == plan::Engine::Mfma;
  if (!instruction.isSparse()) {
    std::swap(operands[0], operands[1]);
    operands.append(isMfma ? 3 : 0, b.i32(0));
  } else if (isMfma) {
    operands.append({op.getExtras()[0], b.i32(0), b.i32(op.getSelector())});
  } else {
    // MLIR has no op for this. LLVM turns the shift into the selector.
    unsigned bits = 512 / b.getWaveSize();
    operands.push_back(
        b.resize(b.of(op.getExtras()[0]) >> bits * op.getSelector(),
                 b.getIntegerType(bits)));
    return callIntrinsic(b, "llvm.amdgcn." + name, operands, op.getType());
  }
  OperationState state(b.getLoc(), ("rocdl." + name).str(), operands,
                       op.getType());
  // All modifiers are off, but for the signs of integers.
  if (!isMfma && element.isInteger())
    for (StringRef sign : {"signA", "signB"})
      state.addAttribute(sign, b.getIntegerAttr(b.getI1Type(), 1));
  return b.OpBuilder::create(state)->getResult(0);
}

Tuple lane::convertToROCDL(ValueBuilder &b, Operation *op) {
  Tuple results;
  TypeSwitch<Operation *>(op)
      .Case([&](PinOp pin) { results = pinRegisters(b, pin.getValues()); })
      .Case([&](LoadBufferOp load) { results = {convertLoad(b, load)}; })
      .Case([&](ReadOp read) { results = {convertRead(b, read)}; })
      .Case([&](MultiplyOp multiply) {
        results = {convertMultiply(b, multiply)};
      })
      .Case<CopyBufferOp, CopyWindowOp>(
          [&](auto copy) { convertCopy(b, copy); })
      .Case([&](WaitOp wait) { convertWait(b, wait); })
      .Case([&](SyncOp sync) {
        // The lanes of a wave run together, so only LLVM must keep the order.
        if (sync.getKind() == Sync::Subgroup) {
          LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "wavefront");
          return;
        }
        waitFor(b, kMostLoads, 0);
        ROCDL::SBarrierOp::create(b);
      })
      .DefaultUnreachable("AMD has no such instruction");
  return results;
}

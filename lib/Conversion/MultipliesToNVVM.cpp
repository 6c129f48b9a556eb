//===- MultipliesToNVVM.cpp - NVIDIA's matrix instructions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Assembly.h"
#include "Conversion/LLVMCalls.h"
#include "Conversion/PtxasFaults.h"
#include "Conversion/TileConversion.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::tile;

/// The first with tcgen05's `.block32`.
constexpr StringLiteral kPtxOfBlocks = "+ptx88";

static Value getTensorPointer(ValueBuilder &b, Value address) {
  return makePointer(b, address, unsigned(NVVM::NVVMMemorySpace::Tensor));
}

static NVVM::MMALayout getLayout(bool transposes) {
  return transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

static Type getStruct(ValueBuilder &b, VectorType like) {
  return LLVM::LLVMStructType::getLiteral(
      b.getContext(),
      SmallVector<Type>(like.getNumElements(), like.getElementType()));
}

static Value convert(ValueBuilder &b, ReadOp op) {
  VectorType type = op.getType();
  unsigned count = type.getNumElements();
  Value words = NVVM::LdMatrixOp::create(
      b, count == 1 ? b.getI32Type() : getStruct(b, type),
      getSharedPointer(b, op), count, getLayout(op.getTransposes()),
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  return b.join(count == 1 ? Tuple{words} : getFields(b, words), type);
}

static void convert(ValueBuilder &b, WriteMatrixOp op) {
  NVVM::StMatrixOp::create(b, getSharedPointer(b, op), b.split(op.getWords()),
                           getLayout(op.getTransposes()),
                           b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

static NVVM::MMABlockScaleKind getScaledKind(Type element) {
  return isa<Float4E2M1FNType>(element) ? NVVM::MMABlockScaleKind::MXF4
                                        : NVVM::MMABlockScaleKind::MXF8F6F4;
}

/// The scales are in the lowest bytes of the first lanes that can have them.
static Value convertScaled(ValueBuilder &b, MultiplyOp op) {
  Type element = op.getElement();
  bool isFp4 = isa<Float4E2M1FNType>(element);
  NVVM::MMATypes type = isFp4                            ? NVVM::MMATypes::e2m1
                        : isa<Float8E4M3FNType>(element) ? NVVM::MMATypes::e4m3
                                                         : NVVM::MMATypes::e5m2;
  Value first = b.constant(b.getI16Type(), 0);
  Tuple lhs = b.split(op.getA()), rhs = b.split(op.getB()),
        sums = b.split(op.getSum());
  Value results = NVVM::MmaBlockScaleOp::create(
      b, getStruct(b, op.getType()), lhs, rhs, sums, op.getExtras()[0], first,
      first, op.getExtras()[1], first, first,
      ArrayRef<int64_t>{16, 8, isFp4 ? 64 : 32}, std::array{type, type},
      isFp4 ? NVVM::ScaleVecSize::X2 : NVVM::ScaleVecSize::X1,
      NVVM::BlockScaleFormat::UE8M0, getScaledKind(element));
  return b.join(getFields(b, results), op.getType());
}

static Value convert(ValueBuilder &b, MultiplyOp op) {
  const plan::MatrixInstruction &instruction = getInstruction(op);
  if (instruction.form == plan::Form::Scaled)
    return convertScaled(b, op);
  Type element = op.getElement();
  Tuple lhs = b.split(op.getA()), rhs = b.split(op.getB()),
        sums = b.split(op.getSum());
  if (isa<Float8E4M3FNType, Float8E5M2Type>(element)) {
    prepareTarget(op, kPtxOfFloats8);
    hideFloats8(b, lhs);
    return b.join(mmaSync(b, instruction.name, element, lhs, rhs, sums),
                  op.getType());
  }
  if (element.isF16())
    for (Value &word : llvm::concat<Value>(lhs, rhs))
      word = bitcast(b, word, VectorType::get(2, element));
  if (element.isF64()) {
    lhs = b.regroup(lhs, element);
    rhs = b.regroup(rhs, element);
    if (instruction.m == 16)
      return b.join(mmaSync(b, instruction.name, element, lhs, rhs, sums),
                    op.getType());
  }
  NVVM::MMATypes type = element.isF16()    ? NVVM::MMATypes::f16
                        : element.isBF16() ? NVVM::MMATypes::bf16
                        : element.isF32()  ? NVVM::MMATypes::tf32
                        : element.isF64()  ? NVVM::MMATypes::f64
                                           : NVVM::MMATypes::s8;
  if (instruction.isSparse()) {
    auto sparse = NVVM::MmaSpOp::create(
        b, getStruct(b, op.getType()), lhs, rhs, sums, op.getExtras()[0],
        b.i32(op.getSelector()),
        ArrayRef<int64_t>{instruction.m, instruction.n, instruction.k},
        std::nullopt, std::array{type, type});
    // The other form is slow from sm90 on, but needs no PTX 8.5.
    sparse.setOrderedMetadata(b.getTarget().has(Feature::StMatrix));
    if (sparse.getOrderedMetadata())
      prepareTarget(op);
    return b.join(getFields(b, sparse), op.getType());
  }
  Value results = NVVM::MmaOp::create(
      b, getStruct(b, op.getType()), lhs, rhs, sums,
      {instruction.m, instruction.n, instruction.k}, std::nullopt,
      element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                          : std::nullopt,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return b.join(getFields(b, results), op.getType());
}

static Value convert(ValueBuilder &b, StartMultiplyOp op) {
  Value meta = op.getExtras().empty() ? Value() : op.getExtras()[0];
  if (meta)
    prepareTarget(op);
  return b.join(wgmma(b, op.getElement(), b.split(op.getA()), op.getB(),
                      op.getSum() ? b.split(op.getSum()) : Tuple(),
                      op.getType(), op.getKMajor(), op.getAdds(), meta,
                      op.getSelector()),
                op.getType());
}

static void convert(ValueBuilder &b, StartTensorMultiplyOp op) {
  constexpr unsigned kRows = 128;
  Type element = op.getElement();
  auto kind = element.isInteger()      ? NVVM::Tcgen05MMAKind::I8
              : getBytes(element) == 2 ? NVVM::Tcgen05MMAKind::F16
                                       : NVVM::Tcgen05MMAKind::F8F6F4;
  Value lhs = op.getA();
  if (lhs.getType().isInteger(32))
    lhs = getTensorPointer(b, lhs);
  Value sum = getTensorPointer(b, op.getSum()),
        descriptor = b.i32(encodeInstructionDescriptor(
            getInstruction(op), kRows, op.getN(),
            {op.getKMajor()[0], op.getKMajor()[1]}, op.getSelector()));
  Tuple extras;
  for (Value address : op.getExtras())
    extras.push_back(getTensorPointer(b, address));
  if (extras.size() == 2) {
    prepareTarget(op, kPtxOfBlocks);
    NVVM::Tcgen05MMABlockScaleOp::create(
        b, getScaledKind(element), NVVM::CTAGroupKind::CTA_1,
        NVVM::Tcgen05MMABlockScale::DEFAULT,
        NVVM::Tcgen05MMACollectorOp::DISCARD, sum, lhs, op.getB(), descriptor,
        b.boolean(op.getAdds()), extras[0], extras[1]);
    return;
  }
  if (extras.size() == 1) {
    NVVM::Tcgen05MMASparseOp::create(b, kind, NVVM::CTAGroupKind::CTA_1,
                                     NVVM::Tcgen05MMACollectorOp::DISCARD,
                                     /*aShift=*/false, sum, lhs, op.getB(),
                                     descriptor, b.boolean(op.getAdds()),
                                     extras[0], Value(), Value());
    return;
  }
  NVVM::Tcgen05MMAOp::create(b, kind, NVVM::CTAGroupKind::CTA_1,
                             NVVM::Tcgen05MMACollectorOp::DISCARD,
                             /*aShift=*/false, sum, lhs, op.getB(), descriptor,
                             b.boolean(op.getAdds()), Value(), Value());
}

static void convert(ValueBuilder &b, AllocateTensorOp op) {
  prepareTarget(op);
  NVVM::Tcgen05AllocOp::create(b, getSharedPointer(b, op),
                               b.i32(op.getColumns()));
  NVVM::Tcgen05RelinquishAllocPermitOp::create(b);
}

static void convert(ValueBuilder &b, FreeTensorOp op) {
  NVVM::Tcgen05DeallocOp::create(b, getTensorPointer(b, op.getStart()),
                                 b.i32(op.getColumns()));
}

static Value convert(ValueBuilder &b, LoadTensorOp op) {
  return NVVM::Tcgen05LdOp::create(b, op.getType(), /*pack=*/false,
                                   NVVM::Tcgen05LdStShape::SHAPE_32X32B,
                                   getTensorPointer(b, op.getStart()), Value());
}

static void convert(ValueBuilder &b, StoreTensorOp op) {
  NVVM::Tcgen05StOp::create(
      b, /*unpack=*/false, NVVM::Tcgen05LdStShape::SHAPE_32X32B,
      getTensorPointer(b, op.getStart()), op.getWords(), Value());
}

Tuple lane::convertMultiplyToNVVM(ValueBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Tuple>(op)
      .Case<LoadTensorOp, MultiplyOp, ReadOp, StartMultiplyOp>(
          [&](auto typed) { return Tuple{convert(b, typed)}; })
      .Case<AllocateTensorOp, FreeTensorOp, StartTensorMultiplyOp,
            StoreTensorOp, WriteMatrixOp>([&](auto typed) {
        convert(b, typed);
        return Tuple();
      })
      .DefaultUnreachable("NVIDIA has no such instruction");
}

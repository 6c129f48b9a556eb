//===- Matrices.cpp - Lowers gpu.subgroup_mma ops -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Remarks.h"
#include "Tiles/Steps.h"
#include "Tiles/Subgroup/MatrixBuilder.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using gpu::MMAMatrixType;

bool lane::usesSubgroupMatrices(Operation *op) {
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<MMAMatrixType>) ||
         llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MMAMatrixType>);
}

static Type getSignless(MMAMatrixType type) {
  Type element = type.getElementType();
  return element.isInteger() ? IntegerType::get(type.getContext(),
                                                element.getIntOrFloatBitWidth())
                             : element;
}

static Place getShape(MMAMatrixType type) {
  return {unsigned(type.getShape()[0]), unsigned(type.getShape()[1])};
}

namespace {
/// A matrix becomes a vector in each lane. Its layout follows from its type
/// alone, so it passes through any control flow.
class MatrixLowering {
public:
  explicit MatrixLowering(const Kernel &kernel)
      : kernel(kernel), b(kernel, kernel.getOp()) {}

  LogicalResult run(bool mayLeave);

private:
  const MatrixInstruction *findInstruction(MMAMatrixType type) const;
  TileLayout getLayout(MMAMatrixType type) const;
  Type getVectorType(MMAMatrixType type) const {
    return VectorType::get(getLayout(type).getNumRegisters(),
                           getSignless(type));
  }
  Share get(Value matrix);
  template <typename OpT>
  auto makeAddresser(OpT op, Value memref, MMAMatrixType type);

  Value lower(gpu::SubgroupMmaLoadMatrixOp op);
  Value lower(gpu::SubgroupMmaStoreMatrixOp op);
  Value lower(gpu::SubgroupMmaComputeOp op);
  Value lower(gpu::SubgroupMmaConstantMatrixOp op);
  Value lower(gpu::SubgroupMmaElementwiseOp op);
  Value lower(gpu::SubgroupMmaExtractThreadLocalOp op);
  Value lower(gpu::SubgroupMmaInsertThreadLocalOp op);

  const Kernel &kernel;
  MatrixBuilder b;
  bool isPlain = false;
};
} // namespace

const MatrixInstruction *
MatrixLowering::findInstruction(MMAMatrixType type) const {
  Builder types(type.getContext());
  Type element = getSignless(type);
  // All the instructions of a chip give their sums in one layout.
  if (type.getOperand() == "COp" && !element.isF64())
    element =
        element.isInteger() ? Type(types.getI8Type()) : types.getF16Type();
  return isPlain || type.getElementType().isUnsignedInteger()
             ? nullptr
             : b.findInstruction(element, /*allowsTf32=*/true);
}

TileLayout MatrixLowering::getLayout(MMAMatrixType type) const {
  auto [rows, columns] = getShape(type);
  if (type.getOperand() == "BOp")
    return b.getLayout(findInstruction(type), 1, {columns, rows}).transpose();
  return b.getLayout(findInstruction(type), type.getOperand() == "AOp" ? 0 : 2,
                     {rows, columns});
}

Share MatrixLowering::get(Value matrix) {
  auto type = cast<MMAMatrixType>(matrix.getType());
  return {getLayout(type), b.split(UnrealizedConversionCastOp::create(
                                       b, getVectorType(type), matrix)
                                       .getResult(0))};
}

/// Gives a flat view of the matrix in `memref`, and a function from a register
/// to its index there and its alignment.
template <typename OpT>
auto MatrixLowering::makeAddresser(OpT op, Value memref, MMAMatrixType type) {
  auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
  Expression offset = b.of(parts.getOffset());
  for (auto [index, stride] :
       llvm::zip_equal(op.getIndices(), parts.getStrides()))
    offset = b.of(index) * stride + offset;
  int64_t lead = op.getLeadDimension().getSExtValue();
  unsigned inner = !op.getTranspose().value_or(false);
  Place shape = getShape(type);
  int64_t extent = (shape[1 - inner] - 1) * lead + shape[inner];
  auto source = cast<MemRefType>(memref.getType());
  Value flat = memref::ReinterpretCastOp::create(
      b,
      MemRefType::get(extent, source.getElementType(),
                      b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, 1),
                      source.getMemorySpace()),
      parts.getBaseBuffer(), OpFoldResult(Value(offset)),
      OpFoldResult(b.getIndexAttr(extent)), OpFoldResult(b.getIndexAttr(1)));

  // NVIDIA's own instruction asks for aligned rows, so a lane's run is aligned.
  unsigned bytes = getBytes(getSignless(type)),
           run = getLayout(type).getRun(inner);
  if (b.getTarget().getVendor() != Vendor::NVIDIA || lead % run != 0 ||
      shape[inner] % run != 0 || shape != getLayout(type).getShape())
    run = 1;
  return std::pair(flat, [=](Spot spot, unsigned number) {
    return std::pair(spot[1 - inner].toIndex() * lead + spot[inner].toIndex(),
                     llvm::Align(number % run == 0 ? run * bytes : bytes));
  });
}

Value MatrixLowering::lower(gpu::SubgroupMmaLoadMatrixOp op) {
  auto type = cast<MMAMatrixType>(op.getType());
  auto addresser = makeAddresser(op, op.getSrcMemref(), type);
  return b.pack(b.gather(
      getLayout(type), getShape(type), [&](Spot spot, unsigned number) {
        auto [index, alignment] = addresser.second(spot, number);
        return b.fromBits(
            b.toBits(memref::LoadOp::create(b, addresser.first, Value(index),
                                            false, alignment)),
            getSignless(type));
      }));
}

Value MatrixLowering::lower(gpu::SubgroupMmaStoreMatrixOp op) {
  auto type = cast<MMAMatrixType>(op.getSrc().getType());
  auto addresser = makeAddresser(op, op.getDstMemref(), type);
  b.scatter(
      get(op.getSrc()), getShape(type),
      [&](Spot spot, Value value, unsigned number) {
        auto [index, alignment] = addresser.second(spot, number);
        memref::StoreOp::create(
            b,
            b.fromBits(b.toBits(value), getElementTypeOrSelf(addresser.first)),
            addresser.first, Value(index), false, alignment);
      });
  return {};
}

/// The op's two flags only repeat how its operands were loaded.
Value MatrixLowering::lower(gpu::SubgroupMmaComputeOp op) {
  auto type = cast<MMAMatrixType>(op.getOpA().getType());
  Share lhs = get(op.getOpA()), rhs = get(op.getOpB()), sum = get(op.getOpC());
  rhs.layout = rhs.layout.transpose();
  if (Type other = op.getOpB().getType().getElementType();
      other != type.getElementType()) {
    Type wide = Type(other.isInteger() ? Type(b.getI32Type()) : b.getF32Type());
    for (Value &value : lhs.values)
      value =
          b.convert(value, wide, !type.getElementType().isUnsignedInteger());
    for (Value &value : rhs.values)
      value = b.convert(value, wide, !other.isUnsignedInteger());
  }
  return b.pack(b.multiply(findInstruction(type), lhs, rhs, sum,
                           getShape(type)[1],
                           !type.getElementType().isUnsignedInteger()));
}

Value MatrixLowering::lower(gpu::SubgroupMmaConstantMatrixOp op) {
  MMAMatrixType type = op.getType();
  Value element = b.fromBits(b.toBits(op.getValue()), getSignless(type));
  return b.toVector(Tuple(getLayout(type).getNumRegisters(), element));
}

Value MatrixLowering::lower(gpu::SubgroupMmaElementwiseOp op) {
  MMAMatrixType type = op.getType();
  MMAElementwiseOp kind = fromUpstream(op.getOpType());
  Tuple operands;
  if (kind == MMAElementwiseOp::NEGATES)
    operands.push_back(b.zero(getVectorType(type)));
  for (Value operand : op.getArgs()) {
    // A change of type may change the layout of a factor.
    Share share = get(operand);
    if (share.layout != getLayout(type))
      share =
          b.gather(getLayout(type), getShape(type), [&](Spot spot, unsigned) {
            Value chosen = b.zero(share.values.front().getType());
            for (unsigned row : llvm::seq(getShape(type)[0]))
              for (unsigned column : llvm::seq(getShape(type)[1]))
                chosen = b.select((spot[0] == row) & (spot[1] == column),
                                  b.fetch(share, {row, column}), chosen);
            return chosen;
          });
    operands.push_back(b.pack(share));
  }
  return b
      .OpBuilder::create(b.getLoc(), b.getStringAttr(getArithName(kind)),
                         operands, getVectorType(type))
      ->getResult(0);
}

/// Chips differ in how many elements a lane holds. Past the last, nothing is
/// read or written, so that one loop serves them all.
Value MatrixLowering::lower(gpu::SubgroupMmaExtractThreadLocalOp op) {
  Share share = get(op.getMatrix());
  Value index = op.getIndices().empty() ? b.index(0) : op.getIndices().back(),
        chosen = b.zero(share.values.front().getType());
  for (auto [number, value] : llvm::enumerate(share.values))
    chosen = b.select(b.of(index) == number, value, chosen);
  return b.fromBits(b.toBits(chosen), op.getType());
}

Value MatrixLowering::lower(gpu::SubgroupMmaInsertThreadLocalOp op) {
  Share share = get(op.getMatrix());
  Value index = op.getIndices().empty() ? b.index(0) : op.getIndices().back(),
        element =
            b.fromBits(b.toBits(op.getValue()), share.values[0].getType());
  for (auto [number, value] : llvm::enumerate(share.values))
    value = b.select(b.of(index) == number, element, value);
  return b.pack(share);
}

/// What is wrong with `op`, where upstream's verifier lets it pass.
static std::string findFault(Operation *op) {
  constexpr int64_t kLargestSize = 128;
  for (Type own : op->getResultTypes())
    if (auto type = dyn_cast<MMAMatrixType>(own);
        type && llvm::any_of(type.getShape(), [](int64_t size) {
          return size < 1 || size > kLargestSize;
        }))
      return "has a matrix whose sizes are not from 1 to 128; split it";
  Value memref, matrix;
  if (auto load = dyn_cast<gpu::SubgroupMmaLoadMatrixOp>(op))
    std::tie(memref, matrix) = std::pair(load.getSrcMemref(), load.getRes());
  if (auto store = dyn_cast<gpu::SubgroupMmaStoreMatrixOp>(op))
    std::tie(memref, matrix) = std::pair(store.getDstMemref(), store.getSrc());
  if (memref) {
    Type stored = cast<MemRefType>(memref.getType()).getElementType();
    if (!stored.isIntOrFloat() ||
        getBytes(stored) !=
            getBytes(getSignless(cast<MMAMatrixType>(matrix.getType()))))
      return "needs a memref of its matrix's own elements; make one with "
             "memref.view";
  }
  auto own = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op);
  if (!own)
    return "";
  StringRef name = getArithName(fromUpstream(own.getOpType()));
  bool isUnary = name.ends_with("negf") || name.ends_with("extf") ||
                 own.getOpType() == gpu::MMAElementwiseOp::NEGATES;
  if (own.getArgs().size() != (isUnary ? 1 : 2) ||
      name.ends_with("f") != isa<FloatType>(own.getType().getElementType()) ||
      llvm::any_of(own.getArgs().getTypes(), [&](Type type) {
        return cast<MMAMatrixType>(type).getShape() !=
                   own.getType().getShape() ||
               (type == own.getType()) == name.ends_with("extf");
      }))
    return ("does not take these operands; give it those of " + name).str();
  return "";
}

LogicalResult MatrixLowering::run(bool mayLeave) {
  SmallVector<Operation *> ops =
      llvm::filter_to_vector(kernel.collect(), usesSubgroupMatrices);
  Operation *slow = nullptr, *faulty = nullptr;
  for (Operation *op : ops) {
    faulty = faulty || findFault(op).empty() ? faulty : op;
    if (auto product = dyn_cast<gpu::SubgroupMmaComputeOp>(op);
        product && (!findInstruction(product.getOpA().getType()) ||
                    product.getOpA().getType().getElementType() !=
                        product.getOpB().getType().getElementType()))
      slow = op;
  }
  // Upstream's conversion knows some more of NVIDIA's instructions.
  bool isKnown = b.getTarget().has(Feature::CpAsync) || !slow ||
                 cast<MMAMatrixType>(slow->getOperand(0).getType())
                     .getElementType()
                     .isF16();
  if (mayLeave && isKnown && b.getTarget().getVendor() == Vendor::NVIDIA &&
      (slow || isa_and_present<gpu::SubgroupMmaLoadMatrixOp,
                               gpu::SubgroupMmaStoreMatrixOp>(faulty)))
    return success();
  if (faulty)
    return faulty->emitOpError(findFault(faulty));
  if (!ops.empty() && kernel.getNumThreads() && !kernel.hasOnlyFullSubgroups())
    return ops.front()->emitOpError()
           << "needs whole subgroups, but the block has "
           << kernel.getNumThreads() << " threads; make that a multiple of "
           << kernel.getWaveSize() << ", as gpu.subgroup_size gives it";
  isPlain = slow;
  if (slow && b.getTarget().getVendor() != Vendor::Generic)
    emitFallback(slow->getLoc(), Stage::Lower, "PlainMultiply")
        << "this multiplies with plain arithmetic, as Lanewise knows no matrix "
           "instruction of "
        << b.getTarget().getName() << " for its elements";

  for (Operation *op : ops) {
    if (!op->getName().getStringRef().starts_with("gpu.subgroup_mma"))
      continue;
    b.setInsertionPoint(op);
    b.setLoc(markImported(op));
    Value result =
        TypeSwitch<Operation *, Value>(op)
            .Case<gpu::SubgroupMmaLoadMatrixOp, gpu::SubgroupMmaStoreMatrixOp,
                  gpu::SubgroupMmaComputeOp, gpu::SubgroupMmaConstantMatrixOp,
                  gpu::SubgroupMmaElementwiseOp,
                  gpu::SubgroupMmaExtractThreadLocalOp,
                  gpu::SubgroupMmaInsertThreadLocalOp>(
                [&](auto typed) { return lower(typed); });
    if (result && result.getType() != op->getResult(0).getType())
      result =
          UnrealizedConversionCastOp::create(b, op->getResultTypes(), result)
              .getResult(0);
    if (result)
      op->replaceAllUsesWith(ValueRange(result));
    op->erase();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](MMAMatrixType type) { return getVectorType(type); });
  replacer.recursivelyReplaceElementsIn(kernel.getOp(), /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  eraseIdleCasts(kernel);
  return success();
}

LogicalResult lane::lowerSubgroupMatrices(const Kernel &kernel, bool mayLeave) {
  return MatrixLowering(kernel).run(mayLeave);
}

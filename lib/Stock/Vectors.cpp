//===- Vectors.cpp - Vector ops, down to those that convert ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's patterns do most of this. Ours take the forms that those leave.
//
//===----------------------------------------------------------------------===//

#include "Stock/Rewrites.h"
#include "Support/Shapes.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Utils/VectorUtils.h"

using namespace mlir;
using namespace mlir::lane;
using vector::CombiningKind;

/// Puts a pattern before upstream's for the same op.
constexpr unsigned kFirst = 10;

/// The element that changes no reduction of `kind`.
static Attribute getNeutral(Builder &b, CombiningKind kind, Type type) {
  if (isa<FloatType>(type)) {
    switch (kind) {
    case CombiningKind::ADD:
      return b.getFloatAttr(type, -0.0);
    case CombiningKind::MUL:
      return b.getFloatAttr(type, 1);
    case CombiningKind::MINIMUMF:
      return b.getFloatAttr(type, INFINITY);
    case CombiningKind::MAXIMUMF:
      return b.getFloatAttr(type, -INFINITY);
    default:
      return b.getFloatAttr(type, NAN);
    }
  }
  unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : type.getIntOrFloatBitWidth();
  switch (kind) {
  case CombiningKind::MINSI:
    return b.getIntegerAttr(type, APInt::getSignedMaxValue(width));
  case CombiningKind::MAXSI:
    return b.getIntegerAttr(type, APInt::getSignedMinValue(width));
  case CombiningKind::MINUI:
  case CombiningKind::AND:
    return b.getIntegerAttr(type, APInt::getAllOnes(width));
  default:
    return b.getIntegerAttr(type, APInt(width, kind == CombiningKind::MUL));
  }
}

static Value neutralize(ImplicitLocOpBuilder &b, Value vector, Value mask,
                        CombiningKind kind) {
  auto type = cast<VectorType>(vector.getType());
  Value neutral = arith::ConstantOp::create(
      b,
      DenseElementsAttr::get(type, getNeutral(b, kind, type.getElementType())));
  return arith::SelectOp::create(b, mask, vector, neutral);
}

/// GPUs have no masked reduction.
static LogicalResult unmaskReduction(vector::MaskOp op,
                                     PatternRewriter &rewriter) {
  Operation *masked = op.getMaskableOp();
  if (!isa_and_present<vector::ReductionOp, vector::MultiDimReductionOp>(
          masked))
    return failure();
  ImplicitLocOpBuilder b(masked->getLoc(), rewriter);
  Value source = neutralize(
      b, masked->getOperand(0), op.getMask(),
      masked->getAttrOfType<vector::CombiningKindAttr>("kind").getValue());
  Operation *plain = b.clone(*masked);
  plain->setOperand(0, source);
  rewriter.replaceOp(op, plain);
  return success();
}

/// Upstream starts a sum from +0.0, which a sum of -0.0 would then be.
static LogicalResult startSum(vector::ReductionOp op,
                              PatternRewriter &rewriter) {
  if (op.getAcc() || op.getKind() != CombiningKind::ADD ||
      !isa<FloatType>(op.getType()) || op.isMasked())
    return failure();
  Value start = arith::ConstantOp::create(
      rewriter, op.getLoc(), rewriter.getFloatAttr(op.getType(), -0.0));
  rewriter.modifyOpInPlace(op, [&] { op.getAccMutable().assign(start); });
  return success();
}

/// `operand`, whose dimensions are the loops `own`, repeated over all the loops
/// and with those in `order`.
static Value spread(ImplicitLocOpBuilder &b, Value operand,
                    ArrayRef<int64_t> own, ArrayRef<int64_t> order,
                    ArrayRef<int64_t> bounds) {
  auto loops = llvm::filter_to_vector(
      order, [&](int64_t loop) { return !llvm::is_contained(own, loop); });
  llvm::append_range(loops, own);
  auto shape =
      llvm::map_to_vector(loops, [&](int64_t loop) { return bounds[loop]; });
  auto permutation = llvm::map_to_vector(order, [&](int64_t loop) -> int64_t {
    return llvm::find(loops, loop) - loops.begin();
  });
  Value repeated = vector::BroadcastOp::create(
      b, VectorType::get(shape, getElementTypeOrSelf(operand)), operand);
  return vector::TransposeOp::create(b, repeated, permutation);
}

namespace {
/// Upstream's dot products know only unmasked sums in one type.
struct ExpandContraction
    : vector::MaskableOpRewritePattern<vector::ContractionOp> {
  using MaskableOpRewritePattern::MaskableOpRewritePattern;

  FailureOr<Value>
  matchAndRewriteMaskableOp(vector::ContractionOp op,
                            vector::MaskingOpInterface mask,
                            PatternRewriter &rewriter) const override {
    Type element = getElementTypeOrSelf(op.getAcc());
    if (!mask && op.getKind() == CombiningKind::ADD &&
        op.getLhsType().getElementType() == element &&
        op.getRhsType().getElementType() == element)
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto getLoops = [&](unsigned operand) {
      AffineMap map = op.getIndexingMapsArray()[operand];
      return llvm::map_to_vector(llvm::seq(map.getNumResults()),
                                 [&](unsigned number) -> int64_t {
                                   return map.getDimPosition(number);
                                 });
    };
    SmallVector<int64_t> bounds, order = getLoops(2);
    op.getIterationBounds(bounds);
    auto loops = llvm::to_vector(llvm::seq<int64_t>(bounds.size()));
    SmallVector<bool> isReduced(order.size(), false);
    for (int64_t loop : loops)
      if (!llvm::is_contained(order, loop))
        order.push_back(loop);
    isReduced.resize(order.size(), true);

    bool isFloat = isa<FloatType>(element);
    auto getFactor = [&](unsigned operand) {
      Value factor = op->getOperand(operand);
      Type wide = withElement(factor.getType(), element);
      if (wide != factor.getType())
        factor = isFloat ? Value(arith::ExtFOp::create(b, wide, factor))
                         : arith::ExtSIOp::create(b, wide, factor);
      return spread(b, factor, getLoops(operand), order, bounds);
    };
    Value lhs = getFactor(0), rhs = getFactor(1);
    Value products = vector::makeArithReduction(b, op.getLoc(),
                                                CombiningKind::MUL, lhs, rhs);
    if (mask)
      products = neutralize(b, products,
                            spread(b, mask.getMask(), loops, order, bounds),
                            op.getKind());
    return Value(vector::MultiDimReductionOp::create(b, products, op.getAcc(),
                                                     isReduced, op.getKind()));
  }
};

/// The operands of any of the vector dialect's loads and stores.
struct VectorAccess {
  Value base;
  ValueRange indices;
  /// What is stored, or what a load gives where the mask is false.
  Value vector;
  Value mask, offsets;
  /// Whether the elements that the mask picks are neighbours in memory.
  bool isCompressed = false;
};
} // namespace

static VectorAccess getAccess(vector::LoadOp op) {
  return {op.getBase(), op.getIndices()};
}
static VectorAccess getAccess(vector::StoreOp op) {
  return {op.getBase(), op.getIndices(), op.getValueToStore()};
}
static VectorAccess getAccess(vector::MaskedLoadOp op) {
  return {op.getBase(), op.getIndices(), op.getPassThru(), op.getMask()};
}
static VectorAccess getAccess(vector::MaskedStoreOp op) {
  return {op.getBase(), op.getIndices(), op.getValueToStore(), op.getMask()};
}
static VectorAccess getAccess(vector::GatherOp op) {
  return {op.getBase(), op.getOffsets(), op.getPassThru(), op.getMask(),
          op.getIndices()};
}
static VectorAccess getAccess(vector::ScatterOp op) {
  return {op.getBase(), op.getOffsets(), op.getValueToStore(), op.getMask(),
          op.getIndices()};
}
static VectorAccess getAccess(vector::ExpandLoadOp op) {
  return {op.getBase(), op.getIndices(), op.getPassThru(), op.getMask(), {},
          true};
}
static VectorAccess getAccess(vector::CompressStoreOp op) {
  return {op.getBase(), op.getIndices(), op.getValueToStore(), op.getMask(), {},
          true};
}

/// Whether LLVM's access of a vector reaches the elements that `memref.load`
/// would. It packs those that do not fill their bytes.
static bool isDirect(const VectorAccess &access, VectorType type) {
  auto memref = cast<MemRefType>(access.base.getType());
  Type element = memref.getElementType();
  unsigned bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 8;
  return isa<VectorType>(element) ||
         (type.getRank() <= 1 && !access.isCompressed && bits >= 8 &&
          llvm::isPowerOf2_32(bits) && memref.isLastDimUnitStride());
}

/// Accesses one element after another.
template <typename OpT>
static LogicalResult scalarize(OpT op, PatternRewriter &rewriter) {
  VectorAccess access = getAccess(op);
  bool loads = op->getNumResults() != 0;
  auto type =
      cast<VectorType>((loads ? op->getResult(0) : access.vector).getType());
  if (isa<vector::MaskOp>(op->getParentOp()) || isDirect(access, type))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto add = [&](Value &index, Value offset) {
    if (!offset.getType().isIndex())
      offset = arith::IndexCastOp::create(b, b.getIndexType(), offset);
    index = arith::AddIOp::create(b, index, offset);
  };
  SmallVector<Value> elements, start(access.indices);
  for (int64_t number : llvm::seq(type.getNumElements())) {
    SmallVector<int64_t> position = getPosition(type, number);
    auto extract = [&](Value vector) -> Value {
      return vector ? vector::ExtractOp::create(b, vector, position) : Value();
    };
    SmallVector<Value> at = start;
    if (access.offsets && !at.empty())
      add(at.back(), extract(access.offsets));
    else if (!access.isCompressed)
      for (auto [index, step] :
           llvm::zip(llvm::reverse(at), llvm::reverse(position)))
        add(index, arith::ConstantIndexOp::create(b, step));
    Value own = extract(access.vector), isLive = extract(access.mask);
    auto move = [&]() -> SmallVector<Value, 1> {
      if (loads)
        return {memref::LoadOp::create(b, access.base, at)};
      memref::StoreOp::create(b, own, access.base, at);
      return {};
    };
    if (!isLive) {
      elements.append(move());
      continue;
    }
    auto branch = scf::IfOp::create(
        b, isLive,
        [&](OpBuilder &, Location) { scf::YieldOp::create(b, move()); },
        [&](OpBuilder &, Location) {
          scf::YieldOp::create(b, ValueRange(own).take_front(loads));
        });
    llvm::append_range(elements, branch.getResults());
    if (access.isCompressed)
      add(start.back(), arith::ExtUIOp::create(b, b.getI32Type(), isLive));
  }
  if (loads)
    rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, elements);
  else
    rewriter.eraseOp(op);
  return success();
}

/// The outer dimensions become an array, which LLVM indexes only by constants.
template <typename OpT>
static LogicalResult selectPosition(OpT op, PatternRewriter &rewriter) {
  constexpr bool inserts = std::is_same_v<OpT, vector::InsertOp>;
  Value whole = op->getOperand(inserts);
  ArrayRef<int64_t> shape = cast<VectorType>(whole.getType()).getShape();
  SmallVector<OpFoldResult> position = op.getMixedPosition();
  size_t dimension =
      llvm::find_if(position, llvm::IsaPred<Value>) - position.begin();
  if (dimension == position.size() || dimension + 1 == shape.size())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value index = cast<Value>(position[dimension]), result;
  for (int64_t choice : llvm::seq(shape[dimension])) {
    position[dimension] = b.getIndexAttr(choice);
    Value own = inserts ? Value(vector::InsertOp::create(b, op->getOperand(0),
                                                         whole, position))
                        : vector::ExtractOp::create(b, whole, position);
    Value isChosen =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, index,
                              arith::ConstantIndexOp::create(b, choice));
    result = result ? arith::SelectOp::create(b, isChosen, own, result) : own;
  }
  rewriter.replaceOp(op, result);
  return success();
}

/// Upstream's conversion takes each operand of this select for an array.
static LogicalResult broadcastCondition(arith::SelectOp op,
                                        PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || type.getRank() < 2 ||
      isa<VectorType>(op.getCondition().getType()))
    return failure();
  Value condition = vector::BroadcastOp::create(
      rewriter, op.getLoc(), type.clone(rewriter.getI1Type()),
      op.getCondition());
  rewriter.modifyOpInPlace(op,
                           [&] { op.getConditionMutable().assign(condition); });
  return success();
}

/// Upstream converts the extended products only at rank 1.
template <typename OpT>
static LogicalResult flatten(OpT op, PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getLhs().getType());
  if (!type || type.getRank() < 2)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto reshape = [&](ValueRange values, ArrayRef<int64_t> shape) {
    return llvm::map_to_vector(values, [&](Value value) -> Value {
      return vector::ShapeCastOp::create(
          b, VectorType::get(shape, getElementTypeOrSelf(value)), value);
    });
  };
  SmallVector<Value> rows = reshape(op->getOperands(), type.getNumElements());
  rewriter.replaceOp(op, reshape(OpT::create(b, rows[0], rows[1]).getResults(),
                                 type.getShape()));
  return success();
}

template <typename... Ops>
static void addScalarization(RewritePatternSet &patterns) {
  (patterns.add(scalarize<Ops>), ...);
}

void lane::populateVectorPatterns(RewritePatternSet &patterns) {
  using namespace vector;
  patterns.add(unmaskReduction, kFirst);
  patterns.add(startSum);
  patterns.add<ExpandContraction>(patterns.getContext(), kFirst);
  addScalarization<LoadOp, StoreOp, MaskedLoadOp, MaskedStoreOp, GatherOp,
                   ScatterOp, ExpandLoadOp, CompressStoreOp>(patterns);
  patterns.add(selectPosition<ExtractOp>);
  patterns.add(selectPosition<InsertOp>);
  patterns.add(broadcastCondition);
  patterns.add(flatten<arith::MulSIExtendedOp>);
  patterns.add(flatten<arith::MulUIExtendedOp>);

  MaskOp::getCanonicalizationPatterns(patterns, patterns.getContext());
  populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  populateVectorToSCFConversionPatterns(
      patterns, VectorTransferToSCFOptions().enableFullUnroll());
  populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  populateVectorTransferPermutationMapLoweringPatterns(patterns);
  populateVectorBitCastLoweringPatterns(patterns);
  populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorContractLoweringPatterns(patterns, VectorContractLowering::Dot);
  populateVectorFromElementsUnrollPatterns(patterns);
  populateVectorToElementsUnrollPatterns(patterns);
  populateVectorInterleaveLoweringPatterns(patterns);
  populateVectorMaskOpLoweringPatterns(patterns);
  populateVectorMaskMaterializationPatterns(patterns,
                                            /*force32BitVectorIndices=*/false);
  populateVectorMultiReductionLoweringPatterns(
      patterns, VectorMultiReductionLowering::InnerReduction);
  populateVectorRankReducingFMAPattern(patterns);
  populateVectorScanLoweringPatterns(patterns);
  populateVectorShapeCastLoweringPatterns(patterns);
  populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorStepLoweringPatterns(patterns);
  populateVectorTransposeLoweringPatterns(patterns,
                                          VectorTransposeLowering::EltWise);
}

//===- Decompose.cpp - Upstream's ops, down to those that convert ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Decompose.h"

#include "Conversion/Approximations.h"
#include "Math/MathExpansion.h"
#include "Math/SmallFloats.h"
#include "Stock/Rewrites.h"
#include "Stock/Streams.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::lane;

bool lane::holds(Operation *root, function_ref<bool(Operation *)> test) {
  auto stop = [&](Operation *op) { return WalkResult(failure(test(op))); };
  return root->walk(stop).wasInterrupted();
}

LogicalResult lane::runIfNeeded(ModuleOp module,
                                std::unique_ptr<Pass> (*createPass)(),
                                function_ref<bool(Operation *)> isInput) {
  if (!holds(module, isInput))
    return success();
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  passes.addPass(createPass());
  return passes.run(module);
}

namespace {
struct Expansion {
  /// How the names of its ops start.
  StringLiteral prefix;
  std::unique_ptr<Pass> (*createPass)();
};
} // namespace

constexpr Expansion kExpansions[] = {
    {"bufferization.", createConvertBufferizationToMemRefPass},
    {"memref.realloc", [] { return memref::createExpandReallocPass(); }},
    {"linalg.", createConvertLinalgToLoopsPass},
    {"complex.", createConvertComplexToStandardPass},
};

LogicalResult lane::expandStructuredOps(ModuleOp module, bool isHost) {
  if (isHost)
    runTasksInPlace(module);
  for (const Expansion &row : kExpansions)
    if (failed(runIfNeeded(module, row.createPass, [&](Operation *op) {
          return op->getName().getStringRef().starts_with(row.prefix);
        })))
      return failure();
  if (failed(runIfNeeded(module, createLowerAffinePass,
                         llvm::IsaPred<affine::AffineReadOpInterface,
                                       affine::AffineWriteOpInterface,
                                       affine::AffinePrefetchOp>)))
    return failure();
  expandCopies(module, isHost);
  if (isHost)
    return legalizeStreamOps(module);
  printFromKernels(module);
  return placeBuffers(&module.getBody()->front());
}

/// Upstream's conversion takes neither `index` nor vectors of several
/// dimensions.
static LogicalResult expandCarry(arith::AddUIExtendedOp op,
                                 PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value sum = arith::AddIOp::create(b, op.getLhs(), op.getRhs());
  Value carry =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ult, sum, op.getLhs());
  rewriter.replaceOp(op, {sum, carry});
  return success();
}

/// Upstream ignores the given sizes and works them out by division, and so
/// crashes if a dimension splits into several dynamic ones.
static void expandByStrides(memref::ExpandShapeOp op) {
  MemRefType type = op.getResultType();
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  if (llvm::all_of(groups, [&](ArrayRef<int64_t> group) {
        return llvm::count_if(group, [&](int64_t part) {
                 return type.isDynamicDim(part);
               }) < 2;
      }))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  auto choose = [&](int64_t known, Value computed) -> OpFoldResult {
    if (ShapedType::isDynamic(known))
      return computed;
    return b.getIndexAttr(known);
  };
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape(),
                            strides(sizes.size());
  for (auto [group, innermost] : llvm::zip_equal(groups, source.getStrides())) {
    Value stride = innermost;
    for (int64_t part : llvm::reverse(group)) {
      strides[part] = choose(knownStrides[part], stride);
      stride = arith::MulIOp::create(
          b, stride,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[part]));
    }
  }
  op->replaceAllUsesWith(memref::ReinterpretCastOp::create(
      b, type, source.getBaseBuffer(), choose(knownOffset, source.getOffset()),
      sizes, strides));
  op.erase();
}

LogicalResult lane::decompose(Operation *root, const Target *target) {
  root->walk(expandByStrides);
  RewritePatternSet patterns(root->getContext());
  if (!target) {
    populateHostMathPatterns(patterns);
    populateHostPrintPatterns(patterns);
  } else {
    populateMathExpansionPatterns(patterns);
    populateApproximationPatterns(patterns, *target);
  }
  populateSmallFloatPatterns(patterns);
  patterns.add(expandCarry);
  populateAtomicPatterns(patterns);
  populateVectorPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  memref::populateExpandOpsPatterns(patterns);
  memref::populateExpandStridedMetadataPatterns(patterns);
  // Merging blocks would change which lanes run an op together.
  return applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Normal));
}

/// LLVM compares and swaps only integers and pointers.
static void exchangeBits(LLVM::AtomicCmpXchgOp op) {
  auto type = dyn_cast<FloatType>(op.getVal().getType());
  if (!type)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type bits = b.getIntegerType(type.getWidth());
  Value expected = LLVM::BitcastOp::create(b, bits, op.getCmp()),
        wanted = LLVM::BitcastOp::create(b, bits, op.getVal());
  Value pair = LLVM::AtomicCmpXchgOp::create(
      b, ValueRange{op.getPtr(), expected, wanted}, op.getProperties());
  Value old = LLVM::BitcastOp::create(b, type,
                                      LLVM::ExtractValueOp::create(b, pair, 0));
  Value result = LLVM::PoisonOp::create(b, op.getType());
  result = LLVM::InsertValueOp::create(b, result, old, ArrayRef<int64_t>{0});
  op->replaceAllUsesWith(LLVM::InsertValueOp::create(
      b, result, LLVM::ExtractValueOp::create(b, pair, 1), 1));
  op.erase();
}

/// AMD's stack is an address space of its own.
static void moveToPrivateSpace(LLVM::AllocaOp op) {
  constexpr unsigned kPrivate = 5;
  LLVM::LLVMPointerType type = op.getType();
  if (type.getAddressSpace() == kPrivate)
    return;
  OpBuilder b(op.getContext());
  b.setInsertionPointAfter(op);
  op.getRes().setType(b.getType<LLVM::LLVMPointerType>(kPrivate));
  auto flat = LLVM::AddrSpaceCastOp::create(b, op.getLoc(), type, op);
  op.getRes().replaceAllUsesExcept(flat, flat);
}

void lane::repairConverted(Operation *root, bool isAmd) {
  root->walk(exchangeBits);
  if (isAmd)
    root->walk(moveToPrivateSpace);
}

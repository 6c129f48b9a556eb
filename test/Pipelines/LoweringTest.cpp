//===- LoweringTest.cpp - The C++ API for other compilers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/Lowering.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::lane;

constexpr StringLiteral kSum = R"(
  func.func @sum(%v: f32) -> f32 {
    %r = lane.reduce add %v workgroup partial : f32
    return %r : f32
  })";

namespace {
class LoweringTest : public testing::Test {
protected:
  LoweringTest() {
    context.loadDialect<func::FuncDialect>();
    loadLoweringDialects(context);
    context.getDiagEngine().registerHandler(
        [this](Diagnostic &diagnostic) { messages += diagnostic.str(); });
    options.target = {"gfx1100", 64};
    options.workgroupSize = {256, 1, 1};
  }

  ModuleOp parse(StringRef source) {
    return *(module = parseSourceString<ModuleOp>(source, &context));
  }

  /// How often `text` stands in the module, which must be valid.
  size_t count(StringRef text) {
    EXPECT_TRUE(succeeded(verify(*module))) << messages;
    std::string printed;
    llvm::raw_string_ostream(printed) << *module;
    return StringRef(printed).count(text);
  }

  bool said(StringRef text) const { return StringRef(messages).contains(text); }

  RewritePatternSet getPatterns() {
    RewritePatternSet patterns(&context);
    populateLaneLoweringPatterns(patterns, options);
    return patterns;
  }

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  LoweringOptions options;
  std::string messages;
};
} // namespace

TEST_F(LoweringTest, TakesTheLaunchFromTheOptions) {
  options.explain = true;
  ASSERT_TRUE(succeeded(lowerLaneOps(parse(kSum), options))) << messages;
  EXPECT_EQ(count("lane.reduce") + count("gpu.block_dim") + count("gpu.kernel"),
            0U);
  EXPECT_EQ(count("gpu.known_block_size = array<i32: 256, 1, 1>"), 1U);
  // One word for each of the four subgroups of 64.
  EXPECT_EQ(count("@__lane_scratch : memref<4xi32"), 2U);
  EXPECT_TRUE(said("lane.reduce"));
}

TEST_F(LoweringTest, RefusesAWrongWorkgroupSize) {
  ASSERT_TRUE(succeeded(lowerLaneOps(parse(kSum), options)));
  options.workgroupSize = {128, 1, 1};
  EXPECT_TRUE(failed(lowerLaneOps(*module, options)) &&
              said("workgroup sizes disagree"));
  options.workgroupSize = {64, 32, 1};
  EXPECT_TRUE(failed(lowerLaneOps(parse(kSum), options)) &&
              said("1 to 1024 threads"));
}

TEST_F(LoweringTest, TakesWorkgroupMemoryFromTheCompiler) {
  options.allocateWorkgroupMemory = [](OpBuilder &b, Location location,
                                       MemRefType type,
                                       unsigned alignment) -> Value {
    return memref::AllocOp::create(b, location, type,
                                   b.getI64IntegerAttr(alignment));
  };
  PassManager passes(&context);
  passes.addNestedPass<func::FuncOp>(createLoweringPass(options));
  ASSERT_TRUE(succeeded(passes.run(parse(kSum)))) << messages;
  EXPECT_EQ(count("memref.alloc() {alignment = 16 : i64} : memref<4xi32"), 1U);
  EXPECT_EQ(count("memref.global"), 0U);

  options.target = {"sm90"};
  ASSERT_TRUE(succeeded(lowerLaneOps(parse(R"(
    func.func @load(%m: memref<?x?xf16>, %at: index) {
      %c2 = arith.constant 2 : index
      %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
      %ring = lane.ring %c2 of %d : !lane.descriptor<64x64xf16>
      lane.ring_load %ring (%at, %at) : !lane.ring<!lane.tile<64x64xf16>>
      return
    })"),
                                     options)))
      << messages;
  EXPECT_EQ(count("memref.alloc() {alignment = 1024 : i64}"), 1U);

  options.allocateWorkgroupMemory = [](auto &&...) { return Value(); };
  EXPECT_TRUE(failed(lowerLaneOps(parse(kSum), options)) &&
              said("allocateWorkgroupMemory gave nothing"));
}

TEST_F(LoweringTest, PatternsWorkInBothDrivers) {
  ASSERT_TRUE(succeeded(applyPatternsGreedily(parse(kSum), getPatterns())));
  EXPECT_EQ(count("lane.reduce"), 0U) << messages;
  EXPECT_EQ(count("func.func"), 1U);
  EXPECT_EQ(count("gpu.barrier"), 1U);

  ConversionTarget target(context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !op->walk([](Operation *inner) {
                return isa<LaneDialect>(inner->getDialect())
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              }).wasInterrupted();
  });
  target.addLegalOp<ModuleOp>();
  ASSERT_TRUE(
      succeeded(applyFullConversion(parse(kSum), target, getPatterns())))
      << messages;
  EXPECT_EQ(count("lane.reduce"), 0U);
}

TEST_F(LoweringTest, PatternsRefuseWhatNeedsInlining) {
  options.workgroupSize.reset();
  (void)applyPatternsGreedily(parse(kSum.str() + R"(
    func.func @caller(%v: f32) -> f32 {
      %r = call @sum(%v) : (f32) -> f32
      return %r : f32
    })"),
                              getPatterns());
  EXPECT_EQ(count("lane.reduce"), 1U);
  EXPECT_TRUE(said("inline it first"));
}

TEST_F(LoweringTest, PatternsAnswerQueries) {
  RewritePatternSet patterns(&context);
  populateTargetQueryPatterns(patterns, cantFail(Target::parse("gfx942")));
  ASSERT_TRUE(succeeded(applyPatternsGreedily(parse(R"(
    func.func @f() -> (i1, index, index) {
      %0 = lane.target_is vendor "amd"
      %1 = gpu.subgroup_size : index
      %2 = lane.workgroup_memory_limit
      return %0, %1, %2 : i1, index, index
    })"),
                                              std::move(patterns))));
  EXPECT_EQ(count("return %true, %c64, %c65536"), 1U);
}

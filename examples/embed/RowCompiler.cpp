//===- RowCompiler.cpp - A small compiler with Lanewise inside ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Compiles functions on whole vectors, with a subgroup for each workgroup:
//
//   row-compiler rows.mlir gfx942 rows.hsaco
//   row-compiler rows.mlir sm90 rows.ptx
//
// It prints the kernels too, for `lane-run`.
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/Lowering.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Vector/Transforms/VectorDistribution.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

/// Gives the body of `function` to lane 0, and then shares it among all lanes.
static LogicalResult distribute(func::FuncOp function, unsigned lanes) {
  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockTerminator(function.getLoc(), &body);
  auto lane = gpu::LaneIdOp::create(b, /*upper_bound=*/nullptr);
  auto first = gpu::WarpExecuteOnLane0Op::create(b, TypeRange(), lane, lanes);
  Block &inner = first.getWarpRegion().front();
  inner.getOperations().splice(inner.begin(), body.getOperations(),
                               body.begin(), lane->getIterator());
  b.setInsertionPointToEnd(&inner);
  gpu::YieldOp::create(b, ValueRange());
  vector::moveScalarUniformCode(first);

  RewritePatternSet patterns(function.getContext());
  lane::populateVectorDistributionPatterns(patterns);
  return applyPatternsGreedily(function, std::move(patterns));
}

/// Hands the lowered functions to the back end, which takes a `gpu.module`.
static void package(ModuleOp module, ArrayRef<int32_t> workgroupSize) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto kernels = gpu::GPUModuleOp::create(b, "kernels");
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    b.setInsertionPointToEnd(kernels.getBody());
    auto kernel = gpu::GPUFuncOp::create(b, function.getName(),
                                         function.getFunctionType());
    kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
    kernel.setKnownBlockSize(workgroupSize);
    kernel.getBody().takeBody(function.getBody());
    kernel.front().getTerminator()->erase();
    b.setInsertionPointToEnd(&kernel.front());
    gpu::ReturnOp::create(b);
    function.erase();
  }
}

int main(int argc, char **argv) {
  if (argc != 4)
    return llvm::errs() << "Usage: row-compiler INPUT.mlir CHIP OUTPUT\n", 1;
  llvm::ExitOnError check("error: ");
  lane::Target target = check(lane::Target::parse(argv[2]));
  std::array<int32_t, 3> workgroupSize = {int32_t(target.getWaveSize()), 1, 1};

  MLIRContext context;
  context.loadDialect<func::FuncDialect>();
  lane::loadLoweringDialects(context);
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return 1;
  for (auto function : module->getOps<func::FuncOp>())
    if (failed(distribute(function, target.getWaveSize())))
      return 1;

  // The IR has no gpu.module, and names neither chip nor workgroup size.
  lane::LoweringOptions options;
  options.target.chip = argv[2];
  options.workgroupSize = workgroupSize;
  if (failed(lane::lowerLaneOps(*module, options)))
    return 1;

  // A compiler with a back end of its own goes on by itself from here.
  package(*module, workgroupSize);
  module->print(llvm::outs());
  lane::LaneCompilePassOptions compile;
  compile.target = argv[2];
  if (target.getVendor() == lane::Vendor::NVIDIA)
    compile.format = lane::CompilationTarget::Assembly;
  PassManager passes(&context);
  passes.addPass(lane::createLaneCompilePass(compile));
  if (failed(passes.run(*module)))
    return 1;
  auto binary = *module->getOps<gpu::BinaryOp>().begin();
  check(llvm::writeToOutput(argv[3], [&](raw_ostream &os) {
    os << cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject().getValue();
    return llvm::Error::success();
  }));
  return 0;
}

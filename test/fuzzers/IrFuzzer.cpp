//===- IrFuzzer.cpp - The dialect's syntax under libFuzzer ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The input is the body of a function that has an argument of each kind. What
// parses must print, and parse again.
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

constexpr StringLiteral kPrologue = R"(
!s = !lane.descriptor<64x64xf16>
!t = !lane.tile<64x64xf16>
!r = !lane.ring<!t>
!c = !lane.acc<64x64xf32>
func.func @f(%v: f32, %n: i32, %p: i1, %i: index, %l: vector<2xf32>,
             %m: memref<?x?xf16>, %s: !s, %t: !t, %r: !r, %c: !c) {
)";

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, lane::LaneDialect>();
  context.getDiagEngine().registerHandler([](Diagnostic &) {});
  auto module = parseSourceString<ModuleOp>(
      (kPrologue + StringRef(data, size) + "\nreturn\n}").str(), &context);
  if (!module)
    return 0;
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  if (!parseSourceString<ModuleOp>(text, &context))
    std::abort();
  return 0;
}

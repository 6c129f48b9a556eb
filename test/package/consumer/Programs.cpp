//===- Programs.cpp - Tests the C++ API for whole programs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Program/SharedLibrary.h"
#include "lanewise/Program/Simulation.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using lane::HostArray;

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__, __LINE__)

static void check(bool holds, StringRef condition, int line) {
  if (holds)
    return;
  llvm::errs() << "line " << line << ": " << condition << " does not hold\n";
  std::exit(1);
}

static bool says(llvm::Error error, StringRef words) {
  std::string message = toString(std::move(error));
  llvm::errs() << message << '\n';
  return StringRef(message).contains(words);
}

template <typename T>
static T take(std::optional<T> result) {
  if (!result)
    std::exit(1);
  return std::move(*result);
}

static void testSimulation(lane::Simulation simulation) {
  llvm::ExitOnError succeed("error: ");
  const std::vector<float> x = {1, 2};
  std::vector<float> y(4);
  int8_t n = -3, sum = 0;
  HostArray in(x.data(), {2}), out(y.data(), {4});
  CHECK(succeed(simulation.getResultSizes("twice", {in, &n})) ==
        std::vector<std::vector<int64_t>>{{}, {4}});
  succeed(simulation.call("twice", {in, &n}, {&sum, out}));
  CHECK(sum == -6 && y == std::vector<float>{1, 2, 1, 2});
  succeed(simulation.call("add_to", {{&y[3], {2}, {-2}}, in}));
  CHECK(y == std::vector<float>{1, 4, 1, 3});
  std::vector<uint32_t> words = {1, 2, 3, 4};
  HostArray all(words.data(), {4});
  succeed(simulation.launch("sums", {1, 1, 1}, {4, 1, 1}, all));

  CHECK(says(simulation.call("thrice", {}), "one of: twice"));
  CHECK(says(simulation.call("sums", all), "is a kernel"));
  CHECK(says(simulation.call("twice", in), "takes 2 arguments"));
  CHECK(says(simulation.call("twice", {in, &n}, out), "needs 2 arrays"));
  CHECK(says(simulation.call("twice", {all, &n}), "of i32; give one of f32"));
  CHECK(says(simulation.call("twice", {in, &n}, {out, out}), "result 0"));
  CHECK(says(simulation.call("twice", {out, &n}, {&sum, out}),
             "shares memory with argument 0"));
  CHECK(says(simulation.call("add_to", {in, in}),
             "const array, and lane.donate"));
  CHECK(says(simulation.launch("sums", {2, 1, 1}, {4, 1, 1}, all),
             "programs.mlir:"));
  CHECK(words == std::vector<uint32_t>{1, 3, 6, 10});
  CHECK(says(simulation.call("add_to", {out, {x.data(), {0}}}),
             "an earlier call"));
}

/// Takes programs.mlir, and where to write its library.
int main(int argc, char **argv) {
  CHECK(argc == 3);
  MLIRContext context;
  lane::loadProgramDialects(context);
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  CHECK(bool(module));
  lane::ProgramOptions options;
  CHECK(failed(lane::compileSharedLibrary(*module, options)));
  options.offloads = true;
  for (const char *chip : {"", "gfx942", "sm90"}) {
    options.request.chip = chip;
    testSimulation(take(lane::Simulation::compile(*module, options)));
  }
  std::error_code code;
  llvm::raw_fd_ostream(argv[2], code)
      << take(lane::compileSharedLibrary(*module, options));

  options.format = lane::CompilationTarget::Assembly;
  PassManager passes(&context);
  lane::buildLanePipeline(passes, options);
  CHECK(succeeded(passes.run(*module)));
  module->print(llvm::outs());
  return code.value();
}

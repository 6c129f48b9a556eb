//===- Toy.cpp - A language of matrices, through linalg -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `toy test/softmax.toy gfx942` runs a script on the simulator of that chip.
// A statement is `name = matrix` or `print matrix`. Matrices are made of
// literals such as [1 2; 3 4], + - * /, the product @, and exp().
//
//===----------------------------------------------------------------------===//

#include "lanewise/Program/Simulation.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

static ArrayRef<int64_t> shape(Value matrix) {
  return cast<ShapedType>(matrix.getType()).getShape();
}

namespace {
/// Each literal becomes an argument of `function`, and each `print` a result.
struct Parser {
  /// Takes the next token, if it matches `pattern`.
  bool eat(StringRef pattern) {
    SmallVector<StringRef> parts;
    if (!llvm::Regex(("^([ \n]|#[^\n]*\n)*(" + pattern + ")").str())
             .match(rest, &parts))
      return false;
    token = parts[2];
    rest = rest.substr(parts[0].size());
    auto [line, column] =
        sources.getLineAndColumn(SMLoc::getFromPointer(token.begin()));
    b.setLoc(FileLineColLoc::get(b.getContext(), path, line, column));
    return true;
  }
  void require(bool holds, const Twine &message) {
    if (!holds)
      emitError(b.getLoc(), message).report(), std::exit(1);
  }

  Type getType(int64_t rows, int64_t columns) {
    return RankedTensorType::get({rows, columns}, b.getF32Type());
  }
  Value multiply(Value x, Value y) {
    require(shape(x)[1] == shape(y)[0], "the inner sizes differ");
    Value zeros = arith::ConstantOp::create(
        b, b.getZeroAttr(getType(shape(x)[0], shape(y)[1])));
    return linalg::MatmulOp::create(b, {x, y}, zeros).getResult(0);
  }
  template <typename Op>
  Value combine(Value x, Value y) {
    require(shape(x) == shape(y), "the sizes differ");
    return Op::create(b, x, y);
  }

  Value parseLiteral() {
    std::vector<float> &elements = literals.emplace_back();
    int64_t rows = 0, columns = 0;
    do {
      while (eat("-?[0-9]+(\\.[0-9]+)?"))
        llvm::to_float(token, elements.emplace_back());
      columns = rows++ ? columns : int64_t(elements.size());
      require(int64_t(elements.size()) == rows * columns, "the rows differ");
    } while (eat(";"));
    require(eat("]"), "expected ']' after this");
    return function.front().addArgument(getType(rows, columns), b.getLoc());
  }
  Value parseFactor() {
    if (eat("\\["))
      return parseLiteral();
    if (eat("(exp)?\\(")) {
      bool isExp = token != "(";
      Value x = parseSum();
      require(eat("\\)"), "expected ')' after this");
      return isExp ? math::ExpOp::create(b, x) : x;
    }
    require(eat("[a-z]+"), "expected a matrix after this");
    require(names.contains(token), "'" + token + "' has no value");
    return names[token];
  }
  Value parseProduct() {
    Value x = parseFactor();
    while (eat("[*/@]"))
      x = token == "@"   ? multiply(x, parseFactor())
          : token == "*" ? combine<arith::MulFOp>(x, parseFactor())
                         : combine<arith::DivFOp>(x, parseFactor());
    return x;
  }
  Value parseSum() {
    Value x = parseProduct();
    while (eat("[-+]"))
      x = token == "+" ? combine<arith::AddFOp>(x, parseProduct())
                       : combine<arith::SubFOp>(x, parseProduct());
    return x;
  }
  void parseScript() {
    b.setInsertionPointToStart(function.addEntryBlock());
    SmallVector<Value> printed;
    while (eat("print|[a-z]+ *=")) {
      StringRef name = token.rtrim("= ");
      Value x = parseSum();
      (name == "print" ? printed.emplace_back() : names[name]) = x;
    }
    require(eat("$"), "expected a statement after this");
    func::ReturnOp::create(b, printed);
    function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                       ValueRange(printed).getTypes()));
  }

  llvm::SourceMgr &sources;
  StringRef path, rest;
  func::FuncOp function;
  ImplicitLocOpBuilder b = {function.getLoc(), function.getContext()};
  StringRef token;
  llvm::StringMap<Value> names;
  std::vector<std::vector<float>> literals;
};
} // namespace

int main(int argc, char **argv) {
  if (argc != 3)
    return llvm::errs() << "Usage: toy SCRIPT CHIP\n", 1;
  llvm::ExitOnError check("error: ");
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      check(errorOrToExpected(llvm::MemoryBuffer::getFile(argv[1]))), {});
  MLIRContext context;
  context.loadDialect<func::FuncDialect, linalg::LinalgDialect,
                      math::MathDialect>();
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  auto script = func::FuncOp::create(module->getLoc(), "script",
                                     FunctionType::get(&context, {}, {}));
  module->push_back(script);
  Parser parser = {sources, argv[1], sources.getMemoryBuffer(1)->getBuffer(),
                   script};
  parser.parseScript();

  std::vector<lane::HostArray> arguments, results;
  for (auto [literal, value] :
       llvm::zip(parser.literals, script.getArguments()))
    arguments.emplace_back(literal.data(), shape(value));
  std::vector<std::vector<float>> printed(script.getNumResults());
  for (auto [elements, value] :
       llvm::zip(printed, script.front().back().getOperands())) {
    elements.resize(shape(value)[0] * shape(value)[1]);
    results.emplace_back(elements.data(), shape(value));
  }

  lane::ProgramOptions options;
  options.request.chip = argv[2];
  options.offloads = true;
  std::optional<lane::Simulation> simulation =
      lane::Simulation::compile(*module, options);
  if (!simulation)
    return 1;
  check(simulation->call("script", arguments, results));
  for (auto [elements, result] : llvm::zip(printed, results))
    for (auto [number, element] : llvm::enumerate(elements))
      llvm::outs() << llvm::format("%.4g", element)
                   << ((number + 1) % result.sizes[1] ? " " : "\n");
  return 0;
}

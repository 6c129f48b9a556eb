//===- Printing.cpp - vector.print, in kernels and on the host ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Rewrites.h"
#include "Support/Shapes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

/// What one call of CUDA's `printf` takes.
constexpr size_t kMostArguments = 32;

namespace {
/// Prints as the host's runtime does, with as few calls as it can, so that the
/// text of one lane stays together.
class Printer {
public:
  explicit Printer(Operation *op) : b(op->getLoc(), op) {}

  void addText(StringRef text) {
    for (char letter : text)
      format.append(letter == '%' ? 2 : 1, letter);
  }

  void addValue(Value value) {
    auto type = dyn_cast<VectorType>(value.getType());
    if (!type)
      return addScalar(value);
    addText("( ");
    if (type.getRank() == 0)
      addScalar(vector::ExtractOp::create(b, value));
    for (int64_t row : llvm::seq(type.getRank() ? type.getDimSize(0) : 0)) {
      addText(row ? ", " : "");
      addValue(vector::ExtractOp::create(b, value, row));
    }
    addText(" )");
  }

  void flush() {
    if (!format.empty())
      gpu::PrintfOp::create(b, std::exchange(format, {}),
                            std::exchange(arguments, {}));
  }

private:
  void addScalar(Value value) {
    if (arguments.size() == kMostArguments)
      flush();
    Type type = value.getType();
    bool isUnsigned =
        type.isIndex() || type.isUnsignedInteger() || type.isInteger(1);
    if (isa<FloatType>(type) && !type.isF64())
      value = arith::ExtFOp::create(b, b.getF64Type(), value);
    if (type.isInteger() && type.getIntOrFloatBitWidth() < 64) {
      Type signless = b.getIntegerType(type.getIntOrFloatBitWidth());
      if (type != signless)
        value =
            UnrealizedConversionCastOp::create(b, signless, value).getResult(0);
      value = isUnsigned
                  ? Value(arith::ExtUIOp::create(b, b.getI64Type(), value))
                  : arith::ExtSIOp::create(b, b.getI64Type(), value);
    }
    format += isa<FloatType>(type) ? "%g" : isUnsigned ? "%llu" : "%lld";
    arguments.push_back(value);
  }

  ImplicitLocOpBuilder b;
  std::string format;
  SmallVector<Value> arguments;
};
} // namespace

static StringRef spell(vector::PrintPunctuation punctuation) {
  switch (punctuation) {
  case vector::PrintPunctuation::NewLine:
    return "\n";
  case vector::PrintPunctuation::Comma:
    return ", ";
  case vector::PrintPunctuation::Open:
    return "( ";
  case vector::PrintPunctuation::Close:
    return " )";
  default:
    return "";
  }
}

void lane::printFromKernels(Operation *module) {
  module->walk([](vector::PrintOp op) {
    Printer printer(op);
    if (op.getSource())
      printer.addValue(op.getSource());
    StringAttr text = op.getStringLiteralAttr();
    printer.addText(text ? text.getValue() : spell(op.getPunctuation()));
    printer.flush();
    op.erase();
  });
}

static LogicalResult widenPrint(vector::PrintOp op, PatternRewriter &rewriter) {
  auto element = op.getSource()
                     ? dyn_cast<FloatType>(getElementTypeOrSelf(op.getSource()))
                     : nullptr;
  if (!element || element.getWidth() >= 32)
    return failure();
  Value wide = arith::ExtFOp::create(
      rewriter, op.getLoc(),
      withElement(op.getPrintType(), rewriter.getF32Type()), op.getSource());
  rewriter.modifyOpInPlace(op, [&] { op.getSourceMutable().assign(wide); });
  return success();
}

void lane::populateHostPrintPatterns(RewritePatternSet &patterns) {
  patterns.add(widenPrint);
}

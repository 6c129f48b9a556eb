//===- Call.cpp - The numbers of one call of a function -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Tuning/Call.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane::offload;

LogicalResult Call::bind(func::FuncOp function,
                         ArrayRef<std::string> arguments) {
  if (arguments.size() > function.getNumArguments())
    return emitError(function.getLoc())
           << "this function has " << function.getNumArguments()
           << " arguments and results, but " << arguments.size()
           << " are given";
  for (auto [number, argument] : llvm::enumerate(function.getArguments())) {
    bool isGiven = number < arguments.size();
    StringRef text = isGiven ? StringRef(arguments[number]) : "";
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type) {
      llvm::to_integer(text.split('=').second, numbers[argument]);
      continue;
    }
    SmallVector<int64_t> &shape = shapes[argument];
    for (StringRef part : llvm::split(text, 'x'))
      if (unsigned size = 0; llvm::to_integer(part, size, 10))
        shape.push_back(size);
    if (!isGiven && type.hasStaticShape())
      llvm::append_range(shape, type.getShape());
    if (failed(verifyCompatibleShape(shape, type.getShape())))
      return emitError(function.getLoc())
             << "argument " << number << " is " << type << ", but "
             << (isGiven ? "'" + text + "'" : Twine("no shape"))
             << " is given for it; give each argument and each result, as "
                "96x512xf16";
  }
  return success();
}

int64_t Call::evaluate(Value number) {
  if (auto known = numbers.find(number); known != numbers.end())
    return known->second;
  auto result = dyn_cast<OpResult>(number);
  int64_t value = result ? compute(result) : 0;
  return numbers[number] = value;
}

int64_t Call::compute(OpResult number) {
  Operation *op = number.getOwner();
  if (isa<memref::DimOp, memref::ExtractStridedMetadataOp>(op) &&
      shapes.contains(op->getOperand(0))) {
    SmallVector<int64_t> shape = shapes.at(op->getOperand(0));
    if (auto query = dyn_cast<memref::DimOp>(op))
      return shape[evaluate(query.getIndex())];
    // An argument whose strides are open is taken as dense.
    SmallVector<int64_t> parts = {0, 0};
    llvm::append_range(parts, shape);
    llvm::append_range(parts, computeStrides(shape));
    return parts[number.getResultNumber()];
  }
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        operand.getType().isIntOrIndex()
            ? IntegerAttr::get(operand.getType(), evaluate(operand))
            : nullptr);
  SmallVector<OpFoldResult> results;
  if (op->getNumRegions() != 0 || failed(op->fold(operands, results)))
    return 0;
  // With no results, it was changed in place.
  if (results.empty())
    return compute(number);
  OpFoldResult folded = results[number.getResultNumber()];
  if (auto other = dyn_cast<Value>(folded))
    return evaluate(other);
  return getConstantIntValue(folded).value_or(0);
}

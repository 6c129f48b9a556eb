//===- FrontEndSyntax.cpp - Parses the ops of torch-mlir and of IREE ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// All those ops are spelled alike: some attributes, `ins`, `outs`, a region and
// the result types. They become unregistered ops.

#include "Offload/Offload.h"
#include "Offload/Prepare/FrontEnds.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc place = parser.getCurrentLocation();
  return failure(
      parser.parseOperandList(operands) ||
      parser.parseOptionalColonTypeList(types) ||
      parser.resolveOperands(operands, types, place, state.operands));
}

/// What follows `name`: `(value)`, `= value` or nothing.
static ParseResult parseValue(OpAsmParser &parser, StringRef name,
                              OperationState &state) {
  Attribute value = parser.getBuilder().getUnitAttr();
  if (succeeded(parser.parseOptionalLParen())
          ? parser.parseAttribute(value) || parser.parseRParen()
          : succeeded(parser.parseOptionalEqual()) &&
                parser.parseAttribute(value))
    return failure();
  state.addAttribute(name, value);
  return success();
}

static ParseResult parseProperties(OpAsmParser &parser, OperationState &state) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::OptionalLessGreater, [&]() -> ParseResult {
        StringRef name;
        return succeeded(parser.parseOptionalKeyword(&name))
                   ? parseValue(parser, name, state)
                   : parser.parseOptionalAttrDict(state.attributes);
      });
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  if (state.name.stripDialect() == "yield")
    return parseOperands(parser, state);
  for (StringRef word; word != "outs";) {
    if (parseProperties(parser, state) ||
        parser.parseOptionalAttrDict(state.attributes))
      return failure();
    if (failed(parser.parseOptionalKeyword(&word)))
      return parser.emitError(parser.getNameLoc(), "has no 'outs'. ")
             << adviseOnFrontEndOp(state.name);
    if (word == "ins" || word == "outs"
            ? parser.parseLParen() || parseOperands(parser, state) ||
                  parser.parseRParen()
            : failed(parseValue(parser, word, state)))
      return failure();
  }
  std::unique_ptr<Region> region;
  if (OptionalParseResult result = parser.parseOptionalRegion(region);
      result.has_value()) {
    if (failed(*result))
      return failure();
    state.addRegion(std::move(region));
  }
  if (failed(parser.parseOptionalArrow()))
    return success();
  bool isEnclosed = succeeded(parser.parseOptionalLParen());
  return failure(parser.parseTypeList(state.types) ||
                 (isEnclosed && parser.parseRParen()));
}

namespace {
template <bool isTorch>
struct StandIn : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StandIn)

  explicit StandIn(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<StandIn>()) {
    allowUnknownOperations();
  }
  static StringRef getDialectNamespace() {
    return isTorch ? kTorchDialect : kIreeDialect;
  }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseOp);
  }
};
} // namespace

void lane::registerFrontEndSyntax(DialectRegistry &registry,
                                  MLIRContext *context) {
  auto isKnown = [&](StringRef name) {
    return context && llvm::is_contained(context->getAvailableDialects(), name);
  };
  if (!isKnown(kTorchDialect))
    registry.insert<StandIn<true>>();
  if (!isKnown(kIreeDialect))
    registry.insert<StandIn<false>>();
}

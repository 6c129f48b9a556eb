//===- LaneOps.cpp - Custom syntax and generated op code ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::lane;

/// An enum attribute as a bare word.
template <typename AttrT>
static ParseResult parseWord(OpAsmParser &parser, AttrT &attr) {
  using Enum = decltype(attr.getValue());
  std::optional<Enum> value = FieldParser<Enum>::parse(parser);
  if (!value)
    return failure();
  attr = AttrT::get(parser.getContext(), *value);
  return success();
}

template <typename AttrT>
static void printWord(OpAsmPrinter &printer, Operation *, AttrT attr) {
  printer << stringifyEnum(attr.getValue());
}

static ParseResult parseOptionalKind(OpAsmParser &parser,
                                     AllReduceOperationAttr &kind) {
  // With a combiner region there is no kind, and an operand comes first.
  if (*parser.getCurrentLocation().getPointer() == '%')
    return success();
  return parseWord(parser, kind);
}

static ParseResult parseCluster(OpAsmParser &parser, ClusterAttr &cluster) {
  return parser.parseCustomAttributeWithFallback(cluster);
}

static void printCluster(OpAsmPrinter &printer, Operation *,
                         ClusterAttr cluster) {
  printer.printStrippedAttrOrType(cluster);
}

static ParseResult parseIntegers(OpAsmParser &parser,
                                 AsmParser::Delimiter delimiter,
                                 SmallVectorImpl<int32_t> &values) {
  return parser.parseCommaSeparatedList(delimiter, [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    APInt value;
    if (parser.parseInteger(value))
      return failure();
    if (!value.isSignedIntN(32))
      return parser.emitError(loc, "number is too large; lanes count to 63");
    values.push_back(int32_t(value.getSExtValue()));
    return success();
  });
}

static ParseResult parseSources(OpAsmParser &parser, Attribute &sources) {
  if (*parser.getCurrentLocation().getPointer() != '[')
    return parser.parseAttribute(sources, parser.getBuilder().getNoneType());
  SmallVector<int32_t> table;
  if (parseIntegers(parser, AsmParser::Delimiter::Square, table))
    return failure();
  sources = parser.getBuilder().getDenseI32ArrayAttr(table);
  return success();
}

static void printSources(OpAsmPrinter &printer, Operation *,
                         Attribute sources) {
  if (auto table = dyn_cast<DenseI32ArrayAttr>(sources))
    return printer.printStrippedAttrOrType(table);
  // Never an alias: the parser would take `%v #map` for a result of `%v`.
  printer << "affine_map<" << cast<AffineMapAttr>(sources).getValue() << '>';
}

static ParseResult parseDppArguments(OpAsmParser &parser,
                                     DenseI32ArrayAttr &args) {
  SmallVector<int32_t> values;
  if (parseIntegers(parser, AsmParser::Delimiter::OptionalParen, values))
    return failure();
  if (!values.empty())
    args = parser.getBuilder().getDenseI32ArrayAttr(values);
  return success();
}

static void printDppArguments(OpAsmPrinter &printer, Operation *,
                              DenseI32ArrayAttr args) {
  if (!args)
    return;
  printer << '(';
  llvm::interleaveComma(args.asArrayRef(), printer);
  printer << ')';
}

static void printOptionalKind(OpAsmPrinter &printer, Operation *op,
                              AllReduceOperationAttr kind) {
  if (!kind)
    return;
  printer << ' ';
  printWord(printer, op, kind);
}

/// `sparse %meta`, or `scales %of_a, %of_b`, or nothing.
static ParseResult
parseExtras(OpAsmParser &parser,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> &extras) {
  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word, {"sparse", "scales"})))
    return success();
  return parser.parseOperandList(extras, word == "sparse" ? 1 : 2);
}

static void printExtras(OpAsmPrinter &printer, Operation *, ValueRange extras) {
  if (!extras.empty())
    printer << (extras.size() == 1 ? " sparse " : " scales ") << extras;
}

#define GET_OP_CLASSES
#include "lanewise/Dialect/LaneOps.cpp.inc"

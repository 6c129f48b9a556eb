//===- TileDialect.cpp - The dialect between the steps --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/IR/TileDialect.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::tile;

#include "Tiles/IR/TileEnums.cpp.inc"
#include "Tiles/IR/TileOpsDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Tiles/IR/TileAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "Tiles/IR/TileOps.cpp.inc"

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Tiles/IR/TileAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Tiles/IR/TileOps.cpp.inc"
      >();
}

static ParseResult parsePair(AsmParser &parser, unsigned &first,
                             unsigned &second) {
  return failure(parser.parseLParen() || parser.parseInteger(first) ||
                 parser.parseComma() || parser.parseInteger(second) ||
                 parser.parseRParen());
}

static ParseResult parseDigits(AsmParser &parser,
                               SmallVectorImpl<plan::Digit> &digits) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&]() -> ParseResult {
        SMLoc start = parser.getCurrentLocation();
        plan::Digit &digit = digits.emplace_back();
        StringRef word;
        if (parser.parseKeyword(&word) ||
            parsePair(parser, digit.size, digit.stride))
          return failure();
        const auto *name = llvm::find(plan::kSourceNames, word);
        digit.source = plan::Source(name - plan::kSourceNames);
        if (name != std::end(plan::kSourceNames) && digit.size && digit.stride)
          return success();
        return parser.emitError(start,
                                "expected register, lane, subgroup or "
                                "offset, with a size and stride above 0");
      });
}

Attribute TileLayoutAttr::parse(AsmParser &parser, Type) {
  plan::TileLayout layout;
  if (parser.parseLess() || parseDigits(parser, layout.dims[0]) ||
      parser.parseKeyword("x") || parseDigits(parser, layout.dims[1]))
    return {};
  while (succeeded(parser.parseOptionalKeyword("flip"))) {
    plan::Flip &flip = layout.flips.emplace_back();
    if (parsePair(parser, flip.from, flip.to))
      return {};
  }
  return parser.parseGreater() ? Attribute() : get(parser.getContext(), layout);
}

void TileLayoutAttr::print(AsmPrinter &printer) const {
  printer << '<' << getValue().str() << '>';
}

plan::Element lane::getElement(Type type, bool allowsTf32) {
  using plan::Element;
  return TypeSwitch<Type, Element>(type)
      .Case([&](Float32Type) {
        return allowsTf32 ? Element::TF32 : Element::F32;
      })
      .Case([](Float64Type) { return Element::F64; })
      .Case([](Float16Type) { return Element::F16; })
      .Case([](BFloat16Type) { return Element::BF16; })
      .Case([](Float8E4M3FNType) { return Element::E4M3; })
      .Case([](Float8E5M2Type) { return Element::E5M2; })
      .Case([](Float8E4M3FNUZType) { return Element::E4M3Fnuz; })
      .Case([](Float8E5M2FNUZType) { return Element::E5M2Fnuz; })
      .Case([](Float4E2M1FNType) { return Element::E2M1Pair; })
      .Default(Element::I8);
}

//===- LaneDialect.cpp - The lane dialect ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/LaneBytecode.h"
#include "lanewise/Dialect/LaneOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::lane;

#include "lanewise/Dialect/LaneInterfaces.cpp.inc"
#include "lanewise/Dialect/LaneOpsDialect.cpp.inc"

namespace mlir::lane::detail {
template <typename Properties>
using Uniform = decltype(Properties::uniform);

/// Upstream merges blocks whose ops are equal, whatever their effects, and so
/// joins the lanes of two branches. An op that speaks of just the lanes that
/// reach it therefore equals no other. MLIR compares properties that are not
/// const, for which this is a better match than the operator from ODS.
template <typename Properties, typename = decltype(Properties::partial)>
static bool operator==(Properties &lhs, Properties &rhs) {
  bool isOwn = bool(lhs.partial);
  if constexpr (llvm::is_detected<Uniform, Properties>::value)
    isOwn |= bool(lhs.uniform);
  return isOwn ? &lhs == &rhs : lhs.operator==(rhs);
}
} // namespace mlir::lane::detail

namespace {
/// A call runs with its caller's active lanes, so inlining changes nothing.
struct LaneInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void LaneDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "lanewise/Dialect/LaneOps.cpp.inc"
      >();
  addInterfaces<LaneBytecodeInterface, LaneInlinerInterface>();
}

Operation *LaneDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult LaneDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (attribute.getName() != kTargetAttrName)
    return success();
  if (!isa<TargetAttr>(attribute.getValue()))
    return op->emitOpError() << "has 'lane.target' = " << attribute.getValue()
                             << "; write it as #lane.target<\"gfx942\">";
  if (!op->hasTrait<OpTrait::SymbolTable>() && !isa<FunctionOpInterface>(op))
    return op->emitOpError() << "cannot carry 'lane.target'; put it on a "
                                "module, gpu.module or function";
  return success();
}

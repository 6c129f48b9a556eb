//===- QueryOps.cpp - Layout and target queries ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"
#include "lanewise/Dialect/Layout.h"
#include "lanewise/Dialect/TargetLookup.h"

using namespace mlir;
using namespace mlir::lane;

static OpFoldResult foldAnswer(Operation *op, std::optional<bool> answer) {
  return answer ? BoolAttr::get(op->getContext(), *answer) : OpFoldResult();
}

LogicalResult IsLayoutOp::verify() {
  return verifyHasLayout([&] { return emitOpError(); }, getSource().getType());
}

OpFoldResult IsLayoutOp::fold(FoldAdaptor) {
  return foldAnswer(*this, hasLayout(getSource().getType(), getLayout()));
}

LogicalResult IsMajorOp::verify() {
  if (!getLayoutWithMajor(getDim(), getRole()))
    return emitOpError()
           << "operand " << stringifyEnum(getRole()) << " has no dimension "
           << stringifyEnum(getDim())
           << "; ask for k or m of a, k or n of b, or m or n of c";
  return verifyHasLayout([&] { return emitOpError(); }, getSource().getType());
}

OpFoldResult IsMajorOp::fold(FoldAdaptor) {
  return foldAnswer(*this, isMajor(getDim(), getRole(), getSource().getType()));
}

template <typename Range>
static SmallVector<StringRef> spell(const Range &values) {
  return llvm::map_to_vector<3>(values,
                                [](auto value) { return stringify(value); });
}

static SmallVector<StringRef> getAllNames(TargetProperty property) {
  switch (property) {
  case TargetProperty::Vendor:
    return spell(getAllVendors());
  case TargetProperty::Family:
    return spell(getAllFamilies());
  case TargetProperty::Descriptor:
    return spell(getAllDescriptorKinds());
  case TargetProperty::Feature:
    return spell(getAllFeatures());
  }
  llvm_unreachable("unknown target property");
}

LogicalResult TargetIsOp::verify() {
  SmallVector<StringRef> names = getAllNames(getProperty());
  if (llvm::is_contained(names, getValue()))
    return success();
  return emitOpError() << "unknown " << stringifyEnum(getProperty()) << " '"
                       << getValue() << "'; use one of: " << names;
}

bool TargetIsOp::evaluate(const Target &target) {
  switch (getProperty()) {
  case TargetProperty::Vendor:
    return getValue() == stringify(target.getVendor());
  case TargetProperty::Family:
    return getValue() == stringify(target.getFamily());
  case TargetProperty::Descriptor:
    return getValue() == stringify(target.getDescriptorKind());
  case TargetProperty::Feature:
    return llvm::any_of(getAllFeatures(), [&](Feature feature) {
      return target.has(feature) && getValue() == stringify(feature);
    });
  }
  llvm_unreachable("unknown target property");
}

/// Lowering reports targets that disagree; until then there is no answer.
static std::optional<Target> findAgreedTarget(Operation *op) {
  return llvm::expectedToOptional(lookupTarget(op)).value_or(std::nullopt);
}

OpFoldResult TargetIsOp::fold(FoldAdaptor) {
  std::optional<Target> target = findAgreedTarget(*this);
  return target ? foldAnswer(*this, evaluate(*target)) : OpFoldResult();
}

OpFoldResult WorkgroupMemoryLimitOp::fold(FoldAdaptor) {
  std::optional<Target> target = findAgreedTarget(*this);
  return target ? IntegerAttr::get(getType(), target->getWorkgroupMemoryLimit())
                : OpFoldResult();
}

//===- LaneDialect.h - The lane dialect and its attributes ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEDIALECT_H
#define LANEWISE_DIALECT_LANEDIALECT_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/DialectImplementation.h"

#include "lanewise/Dialect/LaneEnums.h.inc"
#include "lanewise/Dialect/LaneOpsDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "lanewise/Dialect/LaneAttributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "lanewise/Dialect/LaneTypes.h.inc"

#endif // LANEWISE_DIALECT_LANEDIALECT_H

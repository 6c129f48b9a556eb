//===- Lds.h - AMD's workgroup memory, as LLVM sees it ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_LDS_H
#define LANEWISE_LIB_TILES_LDS_H

#include "Conversion/LLVMCalls.h"
#include "Tiles/TileKernel.h"

namespace mlir::lane {

inline Value getLdsPointer(TileBuilder &b, Value offset) {
  constexpr unsigned kLds = 3;
  Value start = makePointer(b, b.getAddress(b.i32(0)), kLds);
  return LLVM::GEPOp::create(b, start.getType(), b.getI8Type(), start, offset,
                             LLVM::GEPNoWrapFlags::inbounds |
                                 LLVM::GEPNoWrapFlags::nuw);
}

/// LLVM would drain all loads to LDS before any read of it. Rings place their
/// own waits, so they say that their copies and the operand reads never alias.
inline void markAsCopyOrRead(LLVM::AliasAnalysisOpInterface op, bool isCopy) {
  Builder b(op.getContext());
  auto domain = LLVM::AliasScopeDomainAttr::get(
      op.getContext(), b.getStringAttr("lane.ring"), StringAttr());
  auto getScope = [&](bool ofCopies) {
    return b.getArrayAttr(LLVM::AliasScopeAttr::get(
        op.getContext(), b.getStringAttr(ofCopies ? "lane.copy" : "lane.read"),
        domain, StringAttr()));
  };
  op.setAliasScopes(getScope(isCopy));
  op.setNoAliasScopes(getScope(!isCopy));
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_LDS_H

//===- LineTables.cpp - Source lines for machine code ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Upstream's pass for this crashes on a call whose callee has no place in a
// file, and keeps only the two ends of a chain of calls.

#include "Backend/LineTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/Support/Path.h"

using namespace mlir;

/// The place of `location` in a file, and then those of the calls that led
/// there.
static void collectPlaces(Location location,
                          SmallVectorImpl<FileLineColRange> &places) {
  size_t before = places.size();
  location->walk([&](Location part) {
    if (auto call = dyn_cast<CallSiteLoc>(part)) {
      collectPlaces(call.getCallee(), places);
      collectPlaces(call.getCaller(), places);
    } else if (auto place = dyn_cast<FileLineColRange>(part)) {
      places.push_back(place);
    }
    return places.size() > before ? WalkResult::interrupt()
                                  : WalkResult::advance();
  });
}

/// Never empty: LLVM wants a line on each call in a function that has any. Line
/// 0 is none.
static SmallVector<FileLineColRange> getPlaces(Operation *op) {
  SmallVector<FileLineColRange> places;
  collectPlaces(op->getLoc(), places);
  if (places.empty())
    places.push_back(FileLineColLoc::get(op->getContext(), "-", 0, 0));
  return places;
}

static LLVM::DIFileAttr getFile(FileLineColRange place) {
  StringRef path = place.getFilename();
  return LLVM::DIFileAttr::get(place.getContext(),
                               llvm::sys::path::filename(path),
                               llvm::sys::path::parent_path(path));
}

static Location getInScope(FileLineColRange place, LLVM::DIScopeAttr scope) {
  Location line = FileLineColLoc::get(place.getFilename(), place.getStartLine(),
                                      place.getStartColumn());
  return FusedLoc::get({line}, scope, place.getContext());
}

static void describe(LLVM::LLVMFuncOp function, LLVM::DICompileUnitAttr unit) {
  MLIRContext *context = function.getContext();
  FileLineColRange start = getPlaces(function).front();
  auto scope = LLVM::DISubprogramAttr::get(
      context, DistinctAttr::create(UnitAttr::get(context)), unit,
      getFile(start), function.getNameAttr(), function.getNameAttr(),
      getFile(start), start.getStartLine(), start.getStartLine(),
      LLVM::DISubprogramFlags::Definition | LLVM::DISubprogramFlags::Optimized,
      LLVM::DISubroutineTypeAttr::get(context, llvm::dwarf::DW_CC_normal, {}),
      /*retainedNodes=*/{}, /*annotations=*/{});
  function.getBody().walk([&](Operation *op) {
    SmallVector<FileLineColRange> places = getPlaces(op);
    LocationAttr chain;
    for (FileLineColRange place : llvm::reverse(places)) {
      Location own = getInScope(place, LLVM::DILexicalBlockFileAttr::get(
                                           context, scope, getFile(place),
                                           /*discriminator=*/0));
      chain = chain ? Location(CallSiteLoc::get(own, chain)) : own;
    }
    op->setLoc(chain);
  });
  function->setLoc(getInScope(start, scope));
}

void lane::addLineTables(ModuleOp container, bool isPtx) {
  MLIRContext *context = container.getContext();
  // Any fuller kind marks the PTX as `debug`, which ptxas does not optimise.
  auto unit = LLVM::DICompileUnitAttr::get(
      DistinctAttr::create(UnitAttr::get(context)), llvm::dwarf::DW_LANG_C,
      getFile(getPlaces(container).front()),
      StringAttr::get(context, "Lanewise"),
      /*isOptimized=*/true,
      isPtx ? LLVM::DIEmissionKind::DebugDirectivesOnly
            : LLVM::DIEmissionKind::LineTablesOnly);
  container.walk([&](LLVM::LLVMFuncOp function) {
    // A function that came with debug information keeps it.
    if (!function.isExternal() &&
        !function.getLoc()
             ->findInstanceOf<FusedLocWith<LLVM::DISubprogramAttr>>())
      describe(function, unit);
  });
}

//===- Remarks.cpp - Explanations, and notices of slower code -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Remarks.h"

#include "mlir/IR/Remarks.h"

#include <mutex>

using namespace mlir;
using namespace mlir::lane;

/// Empty unless a filter selects it.
static remark::detail::InFlightRemark
start(Remark::Kind kind, Location location, Stage stage, StringRef name) {
  constexpr StringLiteral kCategories[] = {"lane-offload", "lane-lower",
                                           "lane-compile"};
  constexpr std::array kStarters = {remark::passed, remark::missed,
                                    remark::analysis};
  return kStarters[unsigned(kind)](
      location,
      remark::RemarkOpts::name(name).category(kCategories[unsigned(stage)]));
}

Remark::~Remark() {
  // Passes run on several threads, and the engine has no lock.
  static std::recursive_mutex mutex;
  std::scoped_lock lock(mutex);
  if (auto selected = start(kind, text.getLocation(), stage, name))
    selected << StringRef(text.str());
  else if (isShown)
    emitRemark(text.getLocation(), text.str());
}

bool lane::selectsExplanations(MLIRContext *context, Stage stage) {
  remark::detail::InFlightRemark trial =
      start(Remark::Kind::Explanation, UnknownLoc::get(context), stage, "");
  bool isSelected(trial);
  // What is assigned over is not reported.
  trial = {};
  return isSelected;
}

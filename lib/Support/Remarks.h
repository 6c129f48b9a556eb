//===- Remarks.h - Explanations, and notices of slower code -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A remark that a filter of MLIR's remark engine selects goes to that engine,
// which prints or saves it. Any other is an ordinary diagnostic, or is dropped
// if it is an explanation that nobody asked for.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_REMARKS_H
#define LANEWISE_LIB_SUPPORT_REMARKS_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::lane {

/// The category by which filters select a remark: the pass of that name.
enum class Stage : uint8_t { Offload, Lower, Compile };

/// Takes what a diagnostic takes, and is reported when it is destroyed.
class Remark {
public:
  enum class Kind : uint8_t { Explanation, Fallback, Notice };

  Remark(Kind kind, Location location, Stage stage, StringLiteral name,
         bool isShown = true)
      : text(location, DiagnosticSeverity::Remark), name(name), kind(kind),
        stage(stage), isShown(isShown) {}
  Remark(const Remark &) = delete;
  Remark &operator=(const Remark &) = delete;
  ~Remark();

  template <typename T>
  Remark &operator<<(T &&part) {
    text << std::forward<T>(part);
    return *this;
  }

private:
  Diagnostic text;
  StringLiteral name;
  Kind kind;
  Stage stage;
  bool isShown;
};

/// What was chosen, and why; to the engine, a remark that has "passed".
/// `isAsked` is the `explain` option.
inline Remark emitExplanation(Location location, Stage stage,
                              StringLiteral name, bool isAsked) {
  return {Remark::Kind::Explanation, location, stage, name, isAsked};
}

/// That the code is slower than it could be; a "missed" remark.
inline Remark emitFallback(Location location, Stage stage, StringLiteral name) {
  return {Remark::Kind::Fallback, location, stage, name};
}

/// Anything else that the user must know; an "analysis" remark.
inline Remark emitNotice(Location location, Stage stage, StringLiteral name) {
  return {Remark::Kind::Notice, location, stage, name};
}

/// Whether a filter selects the explanations of `stage`. They are then needed
/// even without the `explain` option.
bool selectsExplanations(MLIRContext *context, Stage stage);

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_REMARKS_H

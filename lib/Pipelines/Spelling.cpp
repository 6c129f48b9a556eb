//===- Spelling.cpp - Finds misspelled attributes -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Spelling.h"

#include "Dialect/PeerStride.h"
#include "Offload/Offload.h"
#include "Tiles/Steps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;

constexpr StringLiteral kPrefix = "lane.";
constexpr StringLiteral kDiscardableNames[] = {
    LaneDialect::kTargetAttrName, kInternalAttrName, kPeerStrideAttrName,
    kScheduleAttrName, kEarlyAttrName};

static std::string getLetters(StringRef name) {
  std::string letters = name.lower();
  llvm::erase_if(letters, [](char letter) { return !llvm::isAlnum(letter); });
  return letters;
}

/// The slips that lead from `right` to `given`, apart from case and
/// punctuation. Swapping two letters is one.
static unsigned countSlips(StringRef given, StringRef right) {
  std::string first = getLetters(given), second = getLetters(right);
  unsigned edits = StringRef(first).edit_distance(second);
  bool isSwap = edits == 2 && std::is_permutation(first.begin(), first.end(),
                                                  second.begin(), second.end());
  return isSwap ? 1 : edits;
}

/// A slip in a short name mostly gives another word, which the user may mean.
static unsigned getMostSlips(StringRef given, StringRef right) {
  given.consume_front(kPrefix);
  right.consume_front(kPrefix);
  if (right.size() >= 5)
    return right.size() >= 8 ? 2 : 1;
  return right.size() >= 3 &&
         given.take_front(2).contains_insensitive(right.front());
}

/// The name that `given` on `op` was meant to be; empty if there is none.
static StringRef findMeantName(Operation *op, StringRef given) {
  StringRef meant;
  unsigned fewest = UINT_MAX;
  auto consider = [&](StringRef right, unsigned slips) {
    if (slips < fewest && slips <= getMostSlips(given, right)) {
      meant = right;
      fewest = slips;
    }
  };
  for (StringRef right : kDiscardableNames)
    consider(right, countSlips(given, right));

  // A name with another prefix is that dialect's affair.
  StringRef bare = given;
  bare.consume_front(kPrefix);
  if (!isa_and_present<LaneDialect>(op->getDialect()) || bare.contains('.'))
    return meant;
  for (StringRef right : op->getName().getAttributeNames())
    consider(right, countSlips(bare, right));
  if (isa<DescriptorOpInterface>(op))
    consider(kPeerStrideAttrName,
             countSlips(bare, kPeerStrideAttrName.substr(kPrefix.size())));
  return meant;
}

LogicalResult lane::checkSpelling(Operation *root) {
  bool anyFailed = false;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (NamedAttribute attribute : op->getDiscardableAttrs()) {
      StringRef given = attribute.getName(), meant = findMeantName(op, given);
      if (meant.empty() || meant == given)
        continue;
      // `emitOpError` would add a note with the whole op.
      emitError(op->getLoc()) << "'" << op->getName() << "' has no attribute '"
                              << given << "'; did you mean '" << meant << "'?";
      anyFailed = true;
    }
    auto function = dyn_cast<FunctionOpInterface>(op);
    for (unsigned number : llvm::seq(function ? function.getNumArguments() : 0))
      for (NamedAttribute attribute : function.getArgAttrs(number)) {
        StringRef given = attribute.getName();
        if (given == kDonateAttrName ||
            countSlips(given, kDonateAttrName) >
                getMostSlips(given, kDonateAttrName))
          continue;
        emitError(op->getLoc())
            << "argument " << number << " has no attribute '" << given
            << "'; did you mean '" << kDonateAttrName << "'?";
        anyFailed = true;
      }
  });
  return failure(anyFailed);
}

//===- Memo.h - A thread-safe cache of plans --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_MEMO_H
#define LANEWISE_LIB_PLAN_MEMO_H

#include "lanewise/Target/Target.h"
#include "llvm/ADT/StringMap.h"

#include <memory>
#include <mutex>
#include <string>

namespace mlir::lane::plan {

template <typename T>
class Memo {
public:
  /// A cache that reaches `capacity` starts afresh, which bounds its memory.
  explicit Memo(size_t capacity = 1 << 14) : capacity(capacity) {}

  /// `compute` runs unlocked, and must depend on nothing but the key.
  template <typename Fn>
  std::shared_ptr<const T> get(llvm::StringRef key, Fn compute) {
    {
      std::scoped_lock lock(mutex);
      if (std::shared_ptr<const T> found = entries.lookup(key))
        return found;
    }
    auto fresh = std::make_shared<const T>(compute());
    std::scoped_lock lock(mutex);
    if (entries.size() >= capacity)
      entries.clear();
    return entries.try_emplace(key, std::move(fresh)).first->second;
  }

private:
  size_t capacity;
  std::mutex mutex;
  llvm::StringMap<std::shared_ptr<const T>> entries;
};

/// A key from a target and the bytes of `parts`.
template <typename... Parts>
std::string makeKey(const Target &target, const Parts &...parts) {
  static_assert((std::has_unique_object_representations_v<Parts> && ...),
                "padding would make equal parts differ");
  std::string key = target.getSpelling() + '/' + char(target.getWaveSize());
  (key.append(reinterpret_cast<const char *>(&parts), sizeof(Parts)), ...);
  return key;
}

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_MEMO_H

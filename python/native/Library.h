//===- Library.h - A compiled library, on its GPU ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_LIBRARY_H
#define LANEWISE_PYTHON_NATIVE_LIBRARY_H

#include "Launch/Error.h"

#include <cstdint>
#include <optional>
#include <string>

namespace mlir::lane::python {

/// Becomes `lanewise.Error`.
using launch::Error;

/// Gives a call its workspaces, as `lanewise_set_allocator` describes.
class Allocator {
public:
  virtual void *allocate(size_t bytes) noexcept = 0;
  virtual void release(void *memory) noexcept = 0;

protected:
  ~Allocator() = default;
};

/// What `lane-compile --emit shared` makes. It is never unloaded, as queued
/// work or a graph may still use its kernels. Its symbols stay its own.
class Library {
public:
  /// Code for AMD takes its runtime from the library `hipRuntime`.
  Library(const std::string &path, const std::string &hipRuntime);

  bool isForAmd() const { return runtime != handle; }
  std::string getSignatures() const;

  using Entry = void (*)(const uint64_t *words);
  Entry find(const std::string &symbol) const;

  /// Queues the call on `stream`. With none, it runs on the default stream and
  /// is waited for. With no `device`, the thread's current one serves. With
  /// no `allocator`, or in a library that takes none, the runtime's own serves.
  void call(Entry entry, const uint64_t *words, std::optional<int> device,
            std::optional<uintptr_t> stream, Allocator *allocator) const;

private:
  void *handle, *runtime;
  /// The runtime's functions. A library may lack the last.
  const char *(*takeError)();
  void (*setStream)(uintptr_t), (*resetStream)(), (*synchronize)(void *);
  void (*leave)(), (*releaseWorkspaces)(size_t);
  int (*switchDevice)(int);
  void (*setAllocator)(void *(*)(void *, size_t), void (*)(void *, void *),
                       void *);
};

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_LIBRARY_H

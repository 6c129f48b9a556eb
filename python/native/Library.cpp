//===- Library.cpp - A compiled library, on its GPU -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Library.h"

#include "Launch/Signature.h"

#include <dlfcn.h>

using namespace mlir::lane;
using namespace mlir::lane::python;

template <typename T>
static bool lookUp(void *library, const std::string &symbol, T *&address) {
  address = reinterpret_cast<T *>(dlsym(library, symbol.c_str()));
  return address != nullptr;
}

Library::Library(const std::string &path, const std::string &hipRuntime)
    : handle(dlopen(path.c_str(), RTLD_NOW)), runtime(handle) {
  if (!handle || !lookUp(handle, "lanewise_take_error", takeError)) {
    runtime = dlopen(hipRuntime.c_str(), RTLD_NOW | RTLD_GLOBAL);
    handle = runtime ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
  }
  if (!handle)
    throw Error(dlerror());
  // This tells the owner of a library that is too old what to do.
  launch::readSignatures(getSignatures());
  void (*reportErrors)(int) = nullptr;
  if (!lookUp(runtime, "lanewise_take_error", takeError) ||
      !lookUp(runtime, "lanewise_report_errors", reportErrors) ||
      !lookUp(runtime, "lanewise_set_stream", setStream) ||
      !lookUp(runtime, "lanewise_reset_stream", resetStream) ||
      !lookUp(runtime, "mgpuStreamSynchronize", synchronize) ||
      !lookUp(runtime, "lanewise_leave", leave) ||
      !lookUp(runtime, "lanewise_release_workspaces", releaseWorkspaces) ||
      !lookUp(runtime, "lanewise_switch_device", switchDevice))
    throw Error(dlerror());
  reportErrors(0);
  lookUp(runtime, "lanewise_set_allocator", setAllocator);
  if (void (**onAssertion)(const char *) = nullptr;
      lookUp(handle, "lanewise_on_assertion", onAssertion))
    *onAssertion = [](const char *message) { throw Error(message); };
}

std::string Library::getSignatures() const {
  const char *text = nullptr;
  if (!lookUp(handle, launch::kSignaturesSymbol, text))
    throw Error(dlerror());
  return text;
}

Library::Entry Library::find(const std::string &symbol) const {
  Entry entry = nullptr;
  if (!lookUp(handle, launch::kCallerPrefix + symbol, entry))
    throw Error(dlerror());
  return entry;
}

static void *allocate(void *allocator, size_t bytes) {
  return static_cast<Allocator *>(allocator)->allocate(bytes);
}

static void release(void *allocator, void *memory) {
  static_cast<Allocator *>(allocator)->release(memory);
}

void Library::call(Entry entry, const uint64_t *words,
                   std::optional<int> device, std::optional<uintptr_t> stream,
                   Allocator *allocator) const {
  std::optional<int> before = device ? switchDevice(*device) : device;
  if (const char *message = takeError())
    throw Error(message);
  stream ? setStream(*stream) : resetStream();
  bool lends = allocator && setAllocator;
  if (lends)
    setAllocator(allocate, release, allocator);
  std::string failure;
  try {
    entry(words);
  } catch (const Error &assertion) {
    failure = assertion.what();
    releaseWorkspaces(0);
    leave();
  }
  if (lends)
    setAllocator(nullptr, nullptr, nullptr);
  // What a failure of the driver leaves may fail an assertion in its turn.
  if (const char *message = takeError())
    failure = message;
  // Even a call that has failed may have queued work on the caller's memory.
  if (!stream) {
    synchronize(nullptr);
    if (const char *message = takeError(); message && failure.empty())
      failure = message;
  }
  if (before && before != device)
    switchDevice(*before);
  if (!failure.empty())
    throw Error(failure);
}

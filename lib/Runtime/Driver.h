//===- Driver.h - Calls the CUDA driver or HIP ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The runtime gives MLIR's `mgpu` functions. It is compiled once for each
// vendor, as HIP mirrors the CUDA driver, and needs neither's headers.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_DRIVER_H
#define LANEWISE_LIB_RUNTIME_DRIVER_H

#include <cstdint>
#include <optional>
#include <string>

// Each NVIDIA library holds a copy of the runtime, with a state of its own.
#pragma GCC visibility push(hidden)
namespace mlir::lane::runtime {

constexpr bool kIsHip = LANEWISE_IS_HIP;

/// Keeps the thread's first error, for `lanewise_take_error`, and stops the
/// work of the call under way. Failures that follow from it are not reported.
void fail(const std::string &message);

/// Whether a launch, a copy or a fill may be queued. All else goes on after an
/// error, so that the call still waits for its work and cleans up.
bool mayWork();

/// Marks the start or the end of a call, which no earlier error stops.
void setInCall(bool isInCall);

/// Lets this thread allocate, load and wait while any stream is being captured.
class Uncaptured {
public:
  Uncaptured() : isRelaxed(exchange()) {}
  Uncaptured(const Uncaptured &) = delete;
  ~Uncaptured() {
    if (isRelaxed)
      exchange();
  }

private:
  bool exchange();

  /// Relaxed.
  int mode = 2;
  bool isRelaxed;
};

struct DriverFunction {
  explicit DriverFunction(const char *name);

  /// Reports a failure.
  template <typename... Arguments>
  bool call(Arguments... arguments) const {
    Uncaptured scope;
    return isReady() && check(invoke(arguments...));
  }

  /// For a question, to which a failure or an old driver is an answer.
  template <typename... Arguments>
  bool ask(Arguments... arguments) const {
    return address && forgive(invoke(arguments...));
  }

private:
  template <typename... Arguments>
  int invoke(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }
  bool isReady() const;
  bool check(int status) const;
  static bool forgive(int status);

  const char *name;
  void *address;
};

/// A function by its two names. Arguments must have exactly its types.
#define DRIVER(CUDA, HIP)                                                      \
  ([]() -> const DriverFunction & {                                            \
    static const DriverFunction function(kIsHip ? #HIP : #CUDA);               \
    return function;                                                           \
  }())

/// Names what owns modules, streams and memory. No later context has the name
/// of an earlier one, though it may have its address.
using ContextId = uint64_t;

/// Makes sure that the thread has a context. Gives nothing if that fails.
std::optional<ContextId> getContext();

/// What holds the memory of the thread's `context`. For a green one, that is
/// the primary context.
ContextId getMemoryOwner(ContextId context);

/// That of the thread's context, once `getContext` has found it.
int getDevice();

/// An attribute of that device, by its two numbers. 0 if it has none.
int getAttribute(int cuda, int hip = -1);

/// A copy on the GPU, which is complete when this returns. Null if that fails.
void *upload(const void *data, size_t bytes);

/// Where kernels find `pointer`, which may be in registered host memory.
void *getDeviceAddress(void *pointer);

} // namespace mlir::lane::runtime
#pragma GCC visibility pop

#endif // LANEWISE_LIB_RUNTIME_DRIVER_H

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

/// Keeps the thread's first error, for `lanewise_take_error`.
void fail(const std::string &message);

struct DriverFunction {
  explicit DriverFunction(const char *name);

  /// Reports a failure, and does nothing after one.
  template <typename... Arguments>
  bool call(Arguments... arguments) const {
    return isReady() && check(invoke(arguments...));
  }

  /// For a question, to which a failure is an answer.
  template <typename... Arguments>
  bool ask(Arguments... arguments) const {
    return isReady() && forgive(invoke(arguments...));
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

/// Makes sure that the thread has a context. Gives nothing after an error.
std::optional<ContextId> getContext();

/// That of the thread's context, once `getContext` has found it.
int getDevice();

/// The stream of `lanewise_set_stream`, or the default one.
void *getCallerStream();

/// Where kernels find `pointer`, which may be in registered host memory.
void *getDeviceAddress(void *pointer);

} // namespace mlir::lane::runtime
#pragma GCC visibility pop

#endif // LANEWISE_LIB_RUNTIME_DRIVER_H

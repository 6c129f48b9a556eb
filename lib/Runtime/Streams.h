//===- Streams.h - Streams, events and waits --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_STREAMS_H
#define LANEWISE_LIB_RUNTIME_STREAMS_H

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace mlir::lane::runtime {

/// The stream of `lanewise_set_stream`, or the default one.
void *getCallerStream();

/// Whether the call under way runs on that stream alone. Others borrow streams
/// of the thread's context.
bool isOnCallerStream();

/// Puts what the call's streams get from now on after the caller's work so far.
void forkStreams();
/// Puts what the caller's stream gets from now on after the call's work so far.
void joinStreams();

struct Capture {
  uint64_t id = 0;
  /// Null if the stream is not being captured.
  void *graph = nullptr;
};
Capture getCapture(void *stream);

void *createEvent();
void record(void *event, void *stream);
void waitFor(void *stream, void *event);

} // namespace mlir::lane::runtime
#pragma GCC visibility pop

#endif // LANEWISE_LIB_RUNTIME_STREAMS_H

//===- Runtime.h - What a compiled library exports --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each library that `lane-compile --emit shared` makes for NVIDIA has these
// functions, beside the program's own; for AMD, libLanewiseHip.so has them. The
// driver is opened at first use. Work runs in the thread's current context, or
// else in that of device 0.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_RUNTIME_RUNTIME_H
#define LANEWISE_RUNTIME_RUNTIME_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming)

/// The first error on this thread since the last call, or null. After an error,
/// the library does no work on the GPU until it has been taken.
const char *lanewise_take_error(void);

/// Whether errors are also written to standard error, as they are at first.
void lanewise_report_errors(int enabled);

/// Orders the work of this thread's calls on the driver's `stream`. A function
/// that only queues work then returns without waiting for it. One that reads
/// its results on the host, or uses several streams, waits where it says so.
void lanewise_set_stream(void *stream);

/// Undoes `lanewise_set_stream`: calls use the default stream, and wait.
void lanewise_reset_stream(void);

/// Host memory that kernels can reach too. It lasts as long as the context.
void *lanewise_allocate_pinned(size_t bytes);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_RUNTIME_RUNTIME_H

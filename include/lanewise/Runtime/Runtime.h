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

/// The first error on this thread since the last was taken, or null. A function
/// that meets an error starts no more work on the GPU; the next call does.
const char *lanewise_take_error(void);

/// Whether errors are also written to standard error, as they are at first.
void lanewise_report_errors(int enabled);

/// Orders the work of this thread's calls on the driver's `stream`. A function
/// that only queues work then returns without waiting for it. One that reads
/// its results on the host, or uses several streams, waits where it says so.
void lanewise_set_stream(void *stream);

/// Undoes `lanewise_set_stream`: calls use the default stream, and wait.
void lanewise_reset_stream(void);

/// Makes this thread's calls take their workspaces from `allocate`, which gives
/// GPU memory at a multiple of 256 bytes, or null if there is none. The memory
/// is used in the order of the caller's stream. `release` gets it back before
/// the call returns, also after an error, once its last use has been queued on
/// that stream or joined to it. Null functions undo this.
void lanewise_set_allocator(void *(*allocate)(void *context, size_t bytes),
                            void (*release)(void *context, void *memory),
                            void *context);

/// Host memory that kernels can reach too. It lasts as long as the context.
void *lanewise_allocate_pinned(size_t bytes);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_RUNTIME_RUNTIME_H

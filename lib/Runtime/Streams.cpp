//===- Streams.cpp - Streams, events and waits ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// As in MLIR's wrappers, a token is a stream of the driver's, and a wait waits.
// Each such stream starts after the work on the caller's stream. A function
// that Program/RuntimeCalls.cpp has found to need only one stream and no
// results runs on the caller's stream itself.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Streams.h"

#include "Runtime/Driver.h"
#include "lanewise/Runtime/Runtime.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <set>

using namespace mlir::lane;
using namespace mlir::lane::runtime;

namespace {
/// MLIR never destroys the stream of a token that another token joins, so
/// streams are lent from a pool. Past this many, tokens share them.
constexpr size_t kMaxStreams = 32;

struct Stream {
  void *handle = nullptr, *event = nullptr;
  bool isLent = false;
  /// That of its last borrower. A stream stays in a capture until that ends.
  Capture capture;
};

std::mutex poolMutex;
/// In each pool, the stream that was lent longest ago comes first.
std::map<ContextId, std::list<Stream>> pools;

thread_local std::optional<void *> callerStream;
thread_local unsigned callDepth = 0;
thread_local bool usesCallerStream = false;
/// What the call under way has not given back.
thread_local std::set<Stream *> borrowed;
} // namespace

void *runtime::getCallerStream() { return callerStream.value_or(nullptr); }

bool runtime::isOnCallerStream() { return usesCallerStream; }

Capture runtime::getCapture(void *stream) {
  constexpr int kActive = 1;
  Capture capture;
  int status = 0;
  DRIVER(cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2)
      .call(stream, &status, &capture.id, &capture.graph, nullptr, nullptr);
  return status == kActive ? capture : Capture();
}

void *runtime::createEvent() {
  constexpr unsigned kDisableTiming = 2;
  void *event = nullptr;
  DRIVER(cuEventCreate, hipEventCreateWithFlags).call(&event, kDisableTiming);
  return event;
}

void runtime::record(void *event, void *stream) {
  DRIVER(cuEventRecord, hipEventRecord).call(event, stream);
}

void runtime::waitFor(void *stream, void *event) {
  DRIVER(cuStreamWaitEvent, hipStreamWaitEvent).call(stream, event, 0U);
}

static void followCaller(const Stream &stream) {
  record(stream.event, getCallerStream());
  waitFor(stream.handle, stream.event);
}

void runtime::forkStreams() {
  std::scoped_lock lock(poolMutex);
  for (const Stream *stream : borrowed)
    followCaller(*stream);
}

void runtime::joinStreams() {
  std::scoped_lock lock(poolMutex);
  for (const Stream *stream : borrowed) {
    record(stream->event, stream->handle);
    waitFor(getCallerStream(), stream->event);
  }
}

/// A stream joins the caller's capture, so it must be of no use to any other
/// thread, nor in any other capture.
static Stream &borrow(std::list<Stream> &pool) {
  constexpr unsigned kNonBlocking = 1;
  Capture capture = getCapture(getCallerStream());
  auto isAlike = [&](const Stream &own) {
    return own.capture.graph == capture.graph && own.capture.id == capture.id;
  };
  auto stream = std::find_if(pool.begin(), pool.end(), [&](const Stream &own) {
    return !own.isLent && (isAlike(own) || !getCapture(own.handle).graph);
  });
  if (stream == pool.end() && pool.size() >= kMaxStreams)
    stream = std::find_if(pool.begin(), pool.end(), isAlike);
  if (stream == pool.end())
    stream = pool.emplace(stream);
  pool.splice(pool.end(), pool, stream);
  if (!stream->handle)
    DRIVER(cuStreamCreate, hipStreamCreateWithFlags)
        .call(&stream->handle, kNonBlocking);
  if (!stream->event)
    stream->event = createEvent();
  stream->isLent = true;
  stream->capture = capture;
  return *stream;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void lanewise_set_stream(void *stream) { callerStream = stream; }
void lanewise_reset_stream() { callerStream.reset(); }

/// Compiled code calls this and `lanewise_leave` around each entry point.
void lanewise_enter(int onlyQueues) {
  if (callDepth == 0)
    setInCall(true);
  // Another library that calls this one may well read the results.
  usesCallerStream = callDepth++ == 0 && onlyQueues;
}

/// Puts the work that nothing has waited for before what the caller queues
/// next.
void lanewise_leave() {
  usesCallerStream = false;
  if (--callDepth != 0)
    return;
  joinStreams();
  setInCall(false);
  std::scoped_lock lock(poolMutex);
  for (Stream *stream : borrowed)
    stream->isLent = false;
  borrowed.clear();
}

void *mgpuStreamCreate() {
  if (usesCallerStream)
    return getCallerStream();
  std::optional<ContextId> context = getContext();
  if (!context)
    return nullptr;
  std::scoped_lock lock(poolMutex);
  Stream &stream = borrow(pools[*context]);
  if (callDepth != 0)
    borrowed.insert(&stream);
  followCaller(stream);
  return stream.handle;
}

void mgpuStreamDestroy(void *handle) {
  if (usesCallerStream)
    return;
  std::scoped_lock lock(poolMutex);
  for (auto &[context, pool] : pools) {
    for (Stream &stream : pool) {
      if (stream.handle == handle) {
        stream.isLent = false;
        borrowed.erase(&stream);
      }
    }
  }
}

void mgpuStreamSynchronize(void *stream) {
  if ((!usesCallerStream || stream != callerStream) && getContext())
    DRIVER(cuStreamSynchronize, hipStreamSynchronize).call(stream);
}

void mgpuStreamWaitEvent(void *stream, void *event) { waitFor(stream, event); }
void *mgpuEventCreate() { return getContext() ? createEvent() : nullptr; }
void mgpuEventRecord(void *event, void *stream) { record(event, stream); }

void mgpuEventSynchronize(void *event) {
  DRIVER(cuEventSynchronize, hipEventSynchronize).call(event);
}

void mgpuEventDestroy(void *event) {
  DRIVER(cuEventDestroy_v2, hipEventDestroy).call(event);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

//===- Streams.h - Work that the host has queued ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Work runs as soon as it is queued, and nearly always to its end. But a kernel
// may poll for what only the host or another stream will write. It is then
// paused, and what follows it on its stream waits. Such a kernel runs on a
// thread, only to have a stack of its own: no two threads ever run at once.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_HOST_STREAMS_H
#define LANEWISE_LIB_SIMULATOR_HOST_STREAMS_H

#include "Simulator/Instructions/Decoder.h"

#include <map>

namespace mlir::lane::sim {

class Streams {
public:
  /// The wave is the host's, at the instruction that queued the work.
  using Work = std::function<void(const Wave &)>;

  Streams();
  ~Streams();

  /// A stream or an event. Either stands for the work that it waits for.
  Word create() { return ++lastHandle; }
  void destroy(Word handle) { awaited.erase(handle); }

  /// `image` is that of a kernel which may poll, and null for other work.
  void enqueue(const Wave &host, Word stream, Work work,
               Image *image = nullptr);
  void record(Word event, Word stream);
  void wait(Word stream, Word event);

  void synchronize(Word handle);
  void synchronizeAll();

  /// Lets others run, for a caller that may be waiting for them.
  void yield();

private:
  struct Task;
  using Tasks = std::vector<std::shared_ptr<Task>>;

  static bool areDone(Tasks &tasks);
  void advance(Task &task);
  void advanceAll();

  std::map<Word, Tasks> awaited;
  Tasks unfinished;
  /// The kernel whose thread runs, if the host's does not.
  Task *running = nullptr;
  Word lastHandle = 0;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_HOST_STREAMS_H

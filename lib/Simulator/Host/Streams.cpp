//===- Streams.cpp - Work that the host has queued ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Host/Streams.h"

#include <condition_variable>
#include <thread>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
/// Unwinds a paused kernel after a fault elsewhere.
struct Abandoned {};
} // namespace

struct Streams::Task {
  Task(const Wave &host, Work work, Image *image, Tasks earlier)
      : memory(host.dispatch.memory), source(host.getInstruction()),
        work(std::move(work)), image(image), earlier(std::move(earlier)) {}

  /// The host has moved on, so a wave of its own stands where it stood.
  void run() const {
    Code code;
    code.ops.push_back({[&](Wave &wave) { work(wave); }, source});
    Dispatch dispatch = {memory};
    Wave wave(dispatch, 0);
    wave.start(code, {});
    wave.run(1);
  }

  /// Gives the turn to the task's thread or to the host's, and waits for it to
  /// come back.
  void handOver(bool toTask) {
    std::unique_lock lock(mutex);
    hasTurn = toTask;
    turnChanged.notify_one();
    turnChanged.wait(lock, [&] { return hasTurn != toTask; });
  }

  void runOnThread() {
    std::unique_lock lock(mutex);
    turnChanged.wait(lock, [&] { return hasTurn; });
    lock.unlock();
    try {
      run();
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    isDone = true;
    hasTurn = false;
    turnChanged.notify_one();
  }

  Memory &memory;
  const Instruction *source;
  Work work;
  Image *image;
  Tasks earlier;
  bool isDone = false, hasTurn = false, isAbandoned = false;
  std::exception_ptr fault;
  std::mutex mutex;
  std::condition_variable turnChanged;
  std::thread thread;
};

Streams::Streams() = default;

Streams::~Streams() {
  for (const std::shared_ptr<Task> &task : unfinished) {
    if (!task->thread.joinable())
      continue;
    task->isAbandoned = true;
    task->handOver(/*toTask=*/true);
    task->thread.join();
  }
}

bool Streams::areDone(Tasks &tasks) {
  erase_if(tasks,
           [](const std::shared_ptr<Task> &task) { return task->isDone; });
  return tasks.empty();
}

void Streams::advance(Task &task) {
  if (!areDone(task.earlier))
    return;
  if (!task.image) {
    task.run();
    task.isDone = true;
    return;
  }
  if (!task.thread.joinable())
    task.thread = std::thread(&Task::runOnThread, &task);
  running = &task;
  task.handOver(/*toTask=*/true);
  running = nullptr;
  if (task.isDone)
    task.thread.join();
  if (task.fault)
    std::rethrow_exception(task.fault);
}

void Streams::advanceAll() {
  areDone(unfinished);
  for (const std::shared_ptr<Task> &task : unfinished)
    advance(*task);
}

void Streams::enqueue(const Wave &host, Word stream, Work work, Image *image) {
  Tasks &last = awaited[stream];
  auto task = std::make_shared<Task>(host, std::move(work), image, last);
  last = {task};
  areDone(unfinished);
  unfinished.push_back(task);
  advance(*task);
}

void Streams::record(Word event, Word stream) {
  awaited[event] = awaited[stream];
}

void Streams::wait(Word stream, Word event) {
  Tasks tasks = awaited[event];
  areDone(tasks);
  append_range(awaited[stream], tasks);
}

void Streams::synchronize(Word handle) {
  while (!areDone(awaited[handle]))
    advanceAll();
}

void Streams::synchronizeAll() {
  while (!areDone(unfinished))
    advanceAll();
}

void Streams::yield() {
  if (!running)
    return advanceAll();
  // All launches of an image share the addresses of its workgroup memory.
  Task &task = *running;
  std::map<uint64_t, std::string> saved;
  for (const Allocation &buffer :
       make_second_range(task.image->workgroupBuffers))
    saved[buffer.address].assign(toPointer(buffer.address),
                                 task.memory.find(buffer.address, 0)->size);
  task.handOver(/*toTask=*/false);
  if (task.isAbandoned)
    throw Abandoned();
  for (const auto &[address, bytes] : saved) {
    task.memory.limit(address, bytes.size());
    copy(bytes, toPointer(address));
  }
}

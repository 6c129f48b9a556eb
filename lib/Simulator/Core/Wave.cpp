//===- Wave.cpp - The lanes of one subgroup, as they run ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Wave.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Instruction.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir::lane::sim;

constexpr size_t kMaxDepth = 1000;

Wave::Wave(Dispatch &dispatch, unsigned number)
    : dispatch(dispatch), size(dispatch.waveSize), number(number),
      all(llvm::maskTrailingOnes<Lanes>(size)) {
  uint64_t threads = dispatch.block[0] * dispatch.block[1] * dispatch.block[2];
  existing = llvm::maskTrailingOnes<Lanes>(
      std::min<uint64_t>(size, threads - uint64_t(number) * size));
}

Dim3 Wave::getThread(unsigned lane) const {
  uint64_t id = uint64_t(number) * size + lane;
  const Dim3 &block = dispatch.block;
  return {id % block[0], id / block[0] % block[1], id / block[0] / block[1]};
}

Frame &Wave::push(const Code &code) {
  if (depth == kMaxDepth)
    fail(getFirstLane(),
         "calls are nested more than " + llvm::Twine(kMaxDepth) + " deep");
  if (depth == frames.size())
    frames.push_back(std::make_unique<Frame>());
  Frame &frame = *frames[depth++];
  if (std::exchange(frame.code, &code) == &code)
    return frame;
  frame.words.resize(size_t(code.numCells) * size);
  frame.taints.assign(code.numCells, {});
  frame.waiting.assign(code.places.size(), 0);
  frame.occupied = llvm::BitVector(code.places.size());
  for (auto [cell, value] : code.constants)
    std::fill_n(&frame.words[size_t(cell) * size], size, value);
  for (Cell cell : dispatch.isHost() ? Cells() : code.undefined)
    frame.taints[cell] = {all, {"a poison or undefined value"}};
  return frame;
}

void Wave::enter(Frame &frame) {
  words = frame.words.data();
  taints = frame.taints.data();
  loans.clear();
}

void Wave::start(const Code &code, llvm::ArrayRef<Word> arguments) {
  enter(push(code));
  for (auto [cell, value] : llvm::zip(code.parameters, arguments))
    std::fill_n((*this)[cell], size, value);
  current = next = code.ops.data();
  active = existing;
  exited = 0;
  spin = {};
  ++multiplyFences;
  hasFencedMultiplies = false;
  workgroupRound = clusterRound = nullptr;
  committedPhases = {};
  state = State::Running;
}

void Wave::detectSpin() {
  const Memory &memory = dispatch.memory;
  if (spin.changes != memory.changes)
    spin = {memory.changes};
  ++spin.loads;
  if (spin.loads >= spin.due &&
      (!spin.op || spin.op == current || spin.loads >= 2 * spin.due)) {
    uint64_t now = llvm::hash_combine(
        active, llvm::hash_combine_range(frames[depth - 1]->words));
    if (!spin.op)
      spin = {spin.changes, spin.loads, spin.due, current, now};
    else if (spin.op == current && spin.state == now)
      spin = {spin.changes, spin.due, spin.due, current, now, true};
    else
      spin = {spin.changes, spin.loads, 2 * spin.loads};
  }
  if (!spin.repeats)
    return;
  state = State::Polling;
  wait = {[&memory, seen = spin.changes] { return memory.changes != seen; },
          [] { return "a change of global memory"; }};
}

uint64_t Wave::run(uint64_t most) {
  uint64_t start = steps;
  for (uint64_t end = llvm::SaturatingAdd(start, most);
       state == State::Running && steps < end; ++steps) {
    current = next++;
    current->run(*this);
  }
  return steps - start;
}

void Wave::send(Lanes lanes, unsigned place) {
  Frame &frame = *frames[depth - 1];
  frame.waiting[place] |= lanes;
  frame.occupied.set(place);
}

void Wave::resume() {
  Frame &frame = *frames[depth - 1];
  if (int place = frame.occupied.find_first(); place >= 0) {
    frame.occupied.reset(place);
    active = std::exchange(frame.waiting[place], 0);
    next = &frame.code->ops[frame.code->places[place]];
    return;
  }
  for (uint64_t address : std::exchange(frame.allocations, {}))
    dispatch.memory.release(address);
  if (--depth == 0) {
    state = State::Done;
    return;
  }
  enter(*frames[depth - 1]);
  active = frame.callers;
  next = frame.returnTo;
}

/// Copies cells of the running frame to cells of another.
static void transfer(const Wave &wave, llvm::ArrayRef<Cell> from, Frame &frame,
                     llvm::ArrayRef<Cell> to) {
  for (auto [source, target] : llvm::zip(from, to)) {
    Word *in = wave[source], *out = &frame.words[size_t(target) * wave.size];
    wave.forEach([&](unsigned lane) { out[lane] = in[lane]; });
    Taint &taint = frame.taints[target];
    Lanes lanes = wave.taint(source).lanes & wave.active;
    taint = {(taint.lanes & ~wave.active) | lanes,
             lanes ? wave.taint(source).cause : taint.cause};
  }
}

void Wave::call(const Code &callee, llvm::ArrayRef<Cell> arguments,
                const Cells &results) {
  Frame &frame = push(callee);
  transfer(*this, arguments, frame, callee.parameters);
  frame.returnTo = std::exchange(next, callee.ops.data());
  frame.callers = active;
  frame.results = results;
  enter(frame);
}

void Wave::finish(llvm::ArrayRef<Cell> results) {
  if (depth == 1)
    exited |= active;
  else
    transfer(*this, results, *frames[depth - 2], frames[depth - 1]->results);
  resume();
}

uint64_t Wave::allocatePrivate(uint64_t bytes) {
  uint64_t address = dispatch.memory.allocate(bytes, Space::Private);
  if (!address)
    fail(getFirstLane(),
         "the simulator has no room for " + llvm::Twine(bytes) + " more bytes");
  return frames[depth - 1]->allocations.emplace_back(address);
}

void Wave::rename(Cell out, Cell in) const {
  forEach([from = (*this)[in], to = (*this)[out]](unsigned lane) {
    to[lane] = from[lane];
  });
  Taint &to = taints[out], from = taints[in];
  to.lanes = hasLanded(to.cause) ? 0 : to.lanes & ~active;
  to.written = from.written;
  if ((from.lanes & active) && !hasLanded(from.cause)) {
    to.lanes |= from.lanes & active;
    to.cause = from.cause;
  }
}

void Wave::require(Cell cell, const char *use, Lanes lanes) const {
  if (Lanes undefined = taints[cell].lanes & active & lanes;
      undefined && !hasLanded(taints[cell].cause))
    fail(llvm::countr_zero(undefined),
         use + llvm::Twine(" depends on ") + taints[cell].cause.what,
         taints[cell].cause);
}

std::string mlir::lane::sim::locate(const llvm::Instruction *instruction) {
  const llvm::DILocation *location =
      instruction ? instruction->getDebugLoc().get() : nullptr;
  if (!location || location->getLine() == 0)
    return "";
  llvm::SmallString<128> path = location->getDirectory();
  llvm::sys::path::append(path, location->getFilename());
  return llvm::formatv("{0}:{1}:{2}: ", path, location->getLine(),
                       location->getColumn());
}

std::string mlir::lane::sim::spell(const Dim3 &id) {
  return llvm::formatv("({0}, {1}, {2})", id[0], id[1], id[2]);
}

std::string Wave::report(unsigned lane, const llvm::Twine &message) const {
  std::string text = locate(current->source) + "error: " + message.str();
  if (!dispatch.isHost())
    text += llvm::formatv(", in lane {0}: thread {1} of workgroup {2} of '{3}'",
                          lane, spell(getThread(lane)),
                          spell(dispatch.workgroup), dispatch.kernel);
  return text;
}

void Wave::fail(unsigned lane, const llvm::Twine &message, Cause cause,
                const llvm::Twine &note) const {
  std::string text = report(lane, message);
  if (std::string origin = locate(cause.where); !origin.empty())
    text += "\n" + origin + "note: " + note.str();
  throw Fault(text);
}

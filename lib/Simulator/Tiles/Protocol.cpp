//===- Protocol.cpp - The rules of rings and multiplies -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Tiles/Protocol.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane::sim;

void TileProtocol::fail(const Twine &message, Source other,
                        const char *note) const {
  Misuse{here, message.str(), other, note}.report();
}

void TileProtocol::makeRing(Word id, Word stages) {
  rings[id] = {here.op, std::vector<Stage>(stages)};
}

void TileProtocol::load(Word ringId) {
  Ring &ring = rings.at(ringId);
  Stage &stage = ring.stages[ring.loads % ring.stages.size()];
  if (ring.loads - ring.waits == ring.stages.size())
    fail(formatv("this load overwrites a stage that has not been waited for; "
                 "wait first, or give the ring more stages than {0}",
                 ring.stages.size()),
         stage.load, "the stage was loaded here");
  if (stage.lastReader.number > finished)
    fail(formatv("this load overwrites a stage that a multiply may still be "
                 "reading; it needs a lane.mma_wait with at most {0} pending "
                 "before it",
                 started - stage.lastReader.number),
         stage.lastReader.op, "the multiply is here");
  stage = {here.op};
  ++ring.loads;
}

void TileProtocol::checkDrained(const Ring &ring, const char *note) const {
  if (Stream stream = streams.lookup(ring.stream); stream.waits < stream.count)
    Misuse{{stream.op, here.workgroup},
           formatv("this stream has a count of {0}, but its waits number {1}; "
                   "they must be equal",
                   stream.count, stream.waits),
           here.op,
           note}
        .report();
}

void TileProtocol::startStream(Word ringId, Word stream, int64_t count) {
  Ring &ring = rings.at(ringId);
  checkDrained(ring, "the ring's next stream starts here");
  if (count < 0)
    fail(formatv("this stream has a count of {0}; it must be 0 or more", count),
         nullptr, "");
  streams[stream] = {here.op, Word(count)};
  ring.stream = stream;
  ring.loads = ++ring.waits;
  ring.lastWait = here.op;
}

void TileProtocol::waitForLoad(Word ringId, Word stream, Word tiles) {
  Ring &ring = rings.at(ringId);
  if (stream) {
    Stream &own = streams[stream];
    if (own.waits++ == own.count)
      fail(formatv("this is wait number {0} for a stream with a count of {1}",
                   own.waits, own.count),
           own.op, "the stream is here");
    ++ring.loads;
  }
  if (ring.waits == ring.loads)
    fail("this wait has no load to wait for; each needs a lane.ring_load "
         "before it",
         ring.op, "the ring is made here");
  values[tiles] = {ringId, ring.waits++};
  ring.lastWait = here.op;
}

void TileProtocol::read(Word id) const {
  Value value = values.lookup(id);
  if (value.inFlight.number)
    fail("this op reads an accumulator whose multiply may be in flight; pass "
         "it through a lane.mma_wait that does not leave that one pending",
         value.inFlight.op, "the multiply is here");
  if (!value.ring)
    return;
  const Ring &ring = rings.at(value.ring);
  if (ring.stream && ring.waits != value.wait + 1)
    fail("this op uses a tile of a stream after the ring's next wait or "
         "stream; to keep a tile, give it a ring of its own",
         ring.lastWait, "the ring moves on here");
  if (size_t stages = ring.stages.size(); ring.loads > value.wait + stages)
    fail("this op uses a tile whose stage has been loaded again; use it "
         "earlier, or give the ring more stages",
         ring.stages[value.wait % stages].load,
         "the stage is loaded again here");
}

void TileProtocol::multiply(Word result, ArrayRef<Word> tiles) {
  Multiply own = {++started, here.op};
  for (Word id : tiles) {
    read(id);
    if (Value tile = values.lookup(id); tile.ring) {
      std::vector<Stage> &stages = rings.at(tile.ring).stages;
      stages[tile.wait % stages.size()].lastReader = own;
    }
  }
  values[result].inFlight = own;
}

void TileProtocol::waitForMultiplies(Word result, Word operand, Word pending) {
  finished = std::max(finished, started - std::min(started, pending));
  Value value = values.lookup(operand);
  values[result] = value.inFlight.number > finished ? value : Value();
}

void TileProtocol::forward(ArrayRef<Word> pairs) {
  // A loop may swap its arguments, so all are read before any is written.
  SmallVector<Value> handed;
  for (size_t at = 1; at < pairs.size(); at += 2)
    handed.push_back(values.lookup(pairs[at]));
  for (auto [number, value] : enumerate(handed))
    values[pairs[2 * number]] = value;
}

void TileProtocol::end() const {
  for (const auto &[id, ring] : rings)
    checkDrained(ring, "the kernel ends here");
}

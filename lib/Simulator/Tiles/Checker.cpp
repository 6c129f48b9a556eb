//===- Checker.cpp - Checks the promises of the tile ops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Tiles/Checker.h"

#include "Simulator/Core/Workgroup.h"
#include "Simulator/TileMarkers.h"
#include "Simulator/Tiles/Protocol.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;
using Kind = Claims::Kind;

namespace {
/// A marker, as a subgroup passes it.
struct Event {
  const Instruction *op;
  TileEvent kind;
  Word depth;
  SmallVector<Word> operands;
};

/// The first subgroup to reach a marker acts for its workgroup. Those that
/// follow must pass the same markers, with the same operands.
struct WorkgroupRun {
  const Memory *memory = nullptr;
  TileProtocol protocol;
  std::vector<Event> events;
  /// How many of `events` each subgroup has passed.
  DenseMap<unsigned, size_t> times;
  DenseMap<Word, TiledMemref> descriptors;
  DenseMap<Word, SmallVector<Word>> descriptorsOfRing;
  /// How many tiles of each descriptor with peers it has loaded.
  DenseMap<Word, size_t> sharedLoads;
  bool hasRunAtomic = false;
};

/// A load that peers share, or with no tile the end of a workgroup.
struct SharedLoad {
  Place place;
  std::optional<std::vector<Footprint>> tile;
};
} // namespace

class sim::TileChecker {
public:
  TileChecker(const Function &kernel, ArrayRef<const CallInst *> markers,
              Dim3 grid);

  void pass(const Wave &wave, Event event);
  void access(const Wave &wave, Cell pointer, Word offset, Word bytes,
              bool writes, bool isAtomic);

private:
  WorkgroupRun &getRun(const Wave &wave);
  void act(WorkgroupRun &run, const Event &event);
  /// Takes the indices of the descriptor's tile from the front of `indices`.
  void claim(WorkgroupRun &run, Kind kind, Word descriptor,
             ArrayRef<Word> &indices);
  void compareWithPeers(WorkgroupRun &run, Word descriptor,
                        std::optional<std::vector<Footprint>> tile);

  const Function &kernel;
  /// The source's loads and stores.
  DenseMap<const DILocation *, TileEvent> sites;
  /// For each descriptor that has more than one: their number and their stride.
  std::map<Word, std::pair<Word, Word>> peers;
  /// By the descriptor and the first of the peers.
  std::map<std::pair<Word, Dim3>, std::vector<SharedLoad>> sharedLoads;
  std::map<const Workgroup *, WorkgroupRun> runs;
  Claims claims;
};

static bool isTileMarker(const CallInst &call) {
  return call.isInlineAsm() && getCalleeName(call) == kTileMarker;
}

static Word getConstant(const CallInst &marker, unsigned number) {
  return cast<ConstantInt>(marker.getArgOperand(number))->getZExtValue();
}

static bool isSite(TileEvent kind) { return kind >= TileEvent::AccessSite; }

TileChecker::TileChecker(const Function &kernel,
                         ArrayRef<const CallInst *> markers, Dim3 grid)
    : kernel(kernel) {
  for (const CallInst *marker : markers)
    if (auto kind = TileEvent(getConstant(*marker, 0)); isSite(kind))
      sites[marker->getDebugLoc()] = kind;
  for (const CallInst *marker : markers) {
    auto kind = TileEvent(getConstant(*marker, 0));
    // At the location of a tile op, an access may be that op's own.
    if (!isSite(kind))
      sites.erase(marker->getDebugLoc());
    Word count = kind == TileEvent::Descriptor ? getConstant(*marker, 3) : 1;
    if (count == 1)
      continue;
    Word stride = getConstant(*marker, 4);
    if (grid[0] % (count * stride) != 0)
      throw Fault(formatv(
          "{0}error: this descriptor has peers among {1} workgroups, so the "
          "grid must be a multiple of that along x, but is {2}",
          locate(marker), count * stride, grid[0]));
    peers[getConstant(*marker, 2)] = {count, stride};
  }
}

WorkgroupRun &TileChecker::getRun(const Wave &wave) {
  WorkgroupRun &run = runs[wave.dispatch.shared];
  if (run.protocol.here.workgroup != wave.dispatch.workgroup) {
    run = WorkgroupRun();
    run.protocol.here.workgroup = wave.dispatch.workgroup;
  }
  run.memory = &wave.dispatch.memory;
  return run;
}

void TileChecker::compareWithPeers(WorkgroupRun &run, Word descriptor,
                                   std::optional<std::vector<Footprint>> tile) {
  SharedLoad own = {run.protocol.here, std::move(tile)};
  Dim3 firstPeer = own.place.workgroup;
  auto [count, stride] = peers.at(descriptor);
  firstPeer[0] -= firstPeer[0] / stride % count * stride;
  std::vector<SharedLoad> &loads = sharedLoads[{descriptor, firstPeer}];
  size_t number = run.sharedLoads[descriptor]++;
  if (number == loads.size())
    loads.push_back(own);
  SharedLoad other = loads[number];
  if (own.tile == other.tile)
    return;
  // The blame must not depend on which peer runs first.
  if (!own.tile || (other.tile && own.place.workgroup < other.place.workgroup))
    std::swap(own, other);
  Misuse{own.place,
         formatv("peers must load the same tiles, but as load number {0} "
                 "workgroup {1} has {2}",
                 number + 1, spell(other.place.workgroup),
                 other.tile ? "another" : "none"),
         other.place.op,
         other.tile ? "its load is here" : "that workgroup ends here"}
      .report();
}

void TileChecker::claim(WorkgroupRun &run, Kind kind, Word descriptor,
                        ArrayRef<Word> &indices) {
  const TiledMemref &memref = run.descriptors.at(descriptor);
  Claims::Use use = {kind, run.protocol.here, run.events.size(),
                     run.hasRunAtomic};
  DenseSet<Word> stored;
  auto readEntry = [&, bytes = memref.table ? memref.table->entryBytes
                                            : 0](Word address) -> int64_t {
    // The load itself will report an entry that lies in no buffer.
    if (!run.memory->find(address, bytes))
      return -1;
    claims.add({Kind::TableRead, use.place, use.time, use.mayFollowOthers},
               address, bytes);
    int64_t row = bytes == sizeof(int32_t) ? *toPointer<int32_t>(address)
                                           : *toPointer<int64_t>(address);
    if (kind == Kind::AccStore && Word(row) < memref.sizes.end()[-2] &&
        !stored.insert(row).second)
      Misuse{use.place, formatv("the table names row {0} twice in this store; "
                                "give each row one entry, and the others -1",
                                row)}
          .report();
    return row;
  };
  std::vector<Footprint> tile =
      memref.cut(indices.take_front(memref.sizes.size()), readEntry);
  indices = indices.drop_front(memref.sizes.size());
  if (kind < Kind::AccStore && peers.count(descriptor))
    compareWithPeers(run, descriptor, tile);
  for (const Footprint &part : tile)
    claims.add(use, part);
}

void TileChecker::act(WorkgroupRun &run, const Event &event) {
  TileProtocol &protocol = run.protocol;
  protocol.here.op = event.op;
  ArrayRef<Word> in = event.operands, rest = in.drop_front(!in.empty());
  auto claimStage = [&](Kind kind) {
    for (Word descriptor : run.descriptorsOfRing[in[0]])
      claim(run, kind, descriptor, rest);
  };
  switch (event.kind) {
  case TileEvent::Descriptor: {
    ArrayRef<Word> shape = in.drop_front(8);
    run.descriptors[in[0]] = {{in[3], in[4]},
                              in[5],
                              in[6] + in[7] * in[5],
                              to_vector<3>(shape.take_front(shape.size() / 2)),
                              to_vector<3>(shape.take_back(shape.size() / 2))};
    return;
  }
  case TileEvent::Interleave:
    run.descriptors[in[0]].isInterleaved = true;
    return;
  case TileEvent::Window: {
    TiledMemref &memref = run.descriptors[in[0]];
    for (; !rest.empty(); rest = rest.drop_front(3))
      memref.slides.push_back(
          {int64_t(rest[0]), int64_t(rest[1]), int64_t(rest[2])});
    if (!memref.canSlide())
      Misuse{protocol.here,
             "this window has 2^31 places or more, or spans more than 2^30 "
             "elements of one dimension; describe it in parts"}
          .report();
    return;
  }
  case TileEvent::Table:
    run.descriptors[in[0]].table = {in[1], in[2] + in[3] * in[1], in[4], in[5]};
    return;
  case TileEvent::Ring:
    run.descriptorsOfRing[in[0]] = to_vector(in.drop_front(2));
    return protocol.makeRing(in[0], in[1]);
  case TileEvent::RingLoad:
    protocol.load(in[0]);
    return claimStage(Kind::Read);
  case TileEvent::Stream:
    return protocol.startStream(in[0], in[1], int64_t(in[2]));
  case TileEvent::StreamLoad:
    return claimStage(Kind::StreamRead);
  case TileEvent::RingWait:
    return protocol.waitForLoad(in[0], in[1], in[2]);
  case TileEvent::Multiply:
    return protocol.multiply(in[0], rest);
  case TileEvent::MultiplyWait:
    return protocol.waitForMultiplies(in[0], in[1], in[2]);
  case TileEvent::Read:
    for (Word id : in)
      protocol.read(id);
    return;
  case TileEvent::AccLoad:
    return claim(run, Kind::Read, in[0], rest);
  case TileEvent::AccStore:
    return claim(run, Kind::AccStore, in[0], rest);
  case TileEvent::AccAdd:
    return claim(run, Kind::AccAdd, in[0], rest);
  case TileEvent::Forward:
    return protocol.forward(in);
  case TileEvent::End:
    for (Word descriptor : make_first_range(peers))
      compareWithPeers(run, descriptor, std::nullopt);
    return protocol.end();
  case TileEvent::Splat:
  case TileEvent::AccessSite:
  case TileEvent::StreamSite:
  case TileEvent::LocalStreamSite:
    return;
  }
}

[[noreturn]] static void reportAbsence(const Wave &wave, const Instruction *op,
                                       const Instruction *other = nullptr) {
  Misuse{{op, wave.dispatch.workgroup},
         "not all threads reach this op; tiles need the whole workgroup to "
         "take the same branches",
         other,
         "others are here instead"}
      .report();
}

[[noreturn]] static void reportDisagreement(const Wave &wave) {
  Misuse{{wave.getInstruction(), wave.dispatch.workgroup},
         "threads give this op different operands; all threads of a workgroup "
         "must give the same"}
      .report();
}

void TileChecker::pass(const Wave &wave, Event event) {
  WorkgroupRun &run = getRun(wave);
  size_t time = run.times[wave.getNumber()]++;
  if (time == run.events.size())
    return act(run, run.events.emplace_back(std::move(event)));
  const Event &first = run.events[time];
  if (first.op != event.op) {
    // Blame the op in the branch, as happens when the lanes of one wave part.
    auto getRank = [](const Event &of) {
      const DebugLoc &location = of.op->getDebugLoc();
      return std::pair(-int64_t(of.depth), location ? location.getLine() : 0);
    };
    if (getRank(first) < getRank(event))
      reportAbsence(wave, first.op, event.op);
    reportAbsence(wave, event.op, first.op);
  }
  if (first.operands != event.operands)
    reportDisagreement(wave);
}

void TileChecker::access(const Wave &wave, Cell pointer, Word offset,
                         Word bytes, bool writes, bool isAtomic) {
  const Instruction *op = wave.getInstruction();
  auto site = sites.find(op->getDebugLoc());
  if (site == sites.end() && op->getFunction() == &kernel)
    return;
  TileEvent kind = site == sites.end() ? TileEvent::AccessSite : site->second;
  Place place = {op, wave.dispatch.workgroup};
  if (kind == TileEvent::LocalStreamSite)
    Misuse{place,
           "a stream takes its count or indices from this workgroup or "
           "private memory; it may run ahead, so they must come from memory "
           "that the kernel does not write"}
        .report();
  WorkgroupRun &run = getRun(wave);
  Kind read = kind == TileEvent::StreamSite ? Kind::StreamRead : Kind::Read;
  Claims::Use use = {writes ? Kind::Write : read, place,
                     run.times.lookup(wave.getNumber()) + 1};
  wave.forEach([&](unsigned lane) {
    Word address = wave[pointer][lane] + offset;
    // A ring's own counters may have borrowed the location of the next op.
    const Allocation *buffer = wave.dispatch.memory.find(address, bytes);
    if (!buffer || buffer->space != Space::Global)
      return;
    claims.add(use, address, bytes);
    run.hasRunAtomic |= isAtomic;
  });
}

std::shared_ptr<TileChecker> sim::startTileChecks(const Function &kernel,
                                                  Dim3 grid) {
  SmallVector<const CallInst *> markers;
  for (const Instruction &instruction : instructions(kernel))
    if (const auto *call = dyn_cast<CallInst>(&instruction);
        call && isTileMarker(*call))
      markers.push_back(call);
  return markers.empty() ? nullptr
                         : std::make_shared<TileChecker>(kernel, markers, grid);
}

/// The value that all lanes have in `cell`.
static Word readOperand(const Wave &wave, Cell cell, TileEvent kind) {
  // An accumulator may start as poison, for as long as nothing depends on it.
  if (kind == TileEvent::Splat && wave.taint(cell).lanes)
    return 0;
  wave.require(cell, "an operand of this op");
  if (!all_equal(ArrayRef(wave[cell], wave.size)))
    reportDisagreement(wave);
  return *wave[cell];
}

bool sim::decodeTileMarker(Decoder &d, CallInst &call) {
  if (!isTileMarker(call))
    return false;
  Event blank = {&call, TileEvent(getConstant(call, 0)), getConstant(call, 1)};
  if (isSite(blank.kind))
    return true;
  Cells in;
  for (Value *operand : drop_begin(call.args(), 2))
    in.push_back(d.getScalar(operand));
  d.emit([=](Wave &wave) {
    if (wave.active != wave.existing)
      reportAbsence(wave, blank.op);
    Event event = blank;
    for (Cell cell : in)
      event.operands.push_back(readOperand(wave, cell, event.kind));
    wave.dispatch.shared->team.tileChecker->pass(wave, std::move(event));
  });
  return true;
}

void sim::checkAgainstTiles(TileChecker &checker, const Wave &wave,
                            Cell pointer, Word offset, Word bytes, bool writes,
                            bool isAtomic) {
  checker.access(wave, pointer, offset, bytes, writes, isAtomic);
}

//===- SplitRoles.cpp - Gives loads subgroups of their own ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The source is one sequential program. The workers run it without its streams,
// and each ring's loaders run the slice of it that those streams need. Loaders
// come last in the workgroup, so that the workers keep their thread numbers.
//
// That pays only where one thread can start a whole tile, and registers can be
// handed over. Elsewhere the same program becomes an ordinary pipeline.
//
//===----------------------------------------------------------------------===//

#include "Collectives/Stages.h"
#include "Support/Remarks.h"
#include "Tiles/Slice.h"
#include "Tiles/Steps.h"
#include "Tiles/Streams.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

/// Registers change hands between groups of this many subgroups.
constexpr unsigned kGroup = 4;
/// A multiprocessor's registers.
constexpr unsigned kAllRegisters = 65536;
/// What a loader can do with, and what it takes to make several tensor maps.
constexpr unsigned kFewestRegisters = 32, kRegistersForMaps = 80;

/// Whether `op` counts on all threads of the workgroup being alike.
static bool spansWorkgroup(Operation *op) {
  auto collective = dyn_cast<CrossLaneOpInterface>(op);
  return (collective && collective.getWorkgroup()) ||
         isa<gpu::AllReduceOp, gpu::GlobalIdOp>(op) ||
         op->getName().getDialectNamespace() == "nvvm";
}

/// Functions that `scope` calls stay as they are, so they must not know the
/// size of the workgroup, nor wait for all of it.
static Operation *findWorkgroupOp(Operation *scope, bool isCallee,
                                  DenseSet<Operation *> &seen) {
  for (Operation *op : Kernel::collectOps(scope)) {
    if (spansWorkgroup(op) ||
        (isCallee &&
         isa<gpu::BarrierOp, gpu::BlockDimOp, gpu::NumSubgroupsOp>(op)))
      return op;
    auto call = dyn_cast<CallOpInterface>(op);
    if (Operation *callee = call ? call.resolveCallable() : nullptr;
        callee && seen.insert(callee).second)
      if (Operation *found = findWorkgroupOp(callee, /*isCallee=*/true, seen))
        return found;
  }
  return nullptr;
}

/// Why the kernel cannot have loaders; empty if it can.
static std::string findObstacle(const Kernel &kernel, ArrayRef<Slice> slices) {
  unsigned threads = kernel.getNumThreads(),
           group = kGroup * kernel.getWaveSize();
  if (!isa<gpu::GPUFuncOp, gpu::LaunchOp>(kernel.getOp()) ||
      kernel.getBlockSize().value_or(std::array<unsigned, 3>())[0] != threads ||
      threads % group != 0 || threads + group > Kernel::kMaxThreads)
    return llvm::formatv("that needs a gpu.func or gpu.launch whose block has "
                         "one dimension, a multiple of {0} below {1}",
                         group, Kernel::kMaxThreads);
  if (slices.size() > kGroup)
    return llvm::formatv("at most {0} rings can have them", kGroup);
  DenseSet<Operation *> seen;
  if (Operation *op = findWorkgroupOp(kernel.getOp(), /*isCallee=*/false, seen))
    return llvm::formatv("{0} counts on all threads", op->getName());
  for (const Slice &slice : slices)
    if (Operation *op = slice.getObstacle())
      return llvm::formatv("a stream depends on a {0} that they cannot repeat",
                           op->getName());
  return "";
}

/// The program goes on seeing the workgroup that it was written for.
static void growBlock(const Kernel &kernel, unsigned loaderThreads) {
  unsigned threads = kernel.getNumThreads();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getOp()->getLoc(),
                                              &kernel.getBody().front());
  auto replace = [&](Value value, unsigned number) {
    if (!value.use_empty())
      value.replaceAllUsesWith(arith::ConstantIndexOp::create(b, number));
  };
  for (auto op : kernel.collect<gpu::BlockDimOp>())
    replace(op, op.getDimension() == gpu::Dimension::x ? threads : 1);
  for (auto op : kernel.collect<gpu::NumSubgroupsOp>())
    replace(op, threads / kernel.getWaveSize());
  if (auto launch = dyn_cast<gpu::LaunchOp>(kernel.getOp())) {
    replace(launch.getBlockSize().x, threads);
    b.setInsertionPoint(launch);
    launch.getBlockSizeXMutable().set(
        arith::ConstantIndexOp::create(b, threads + loaderThreads));
    return;
  }
  cast<gpu::GPUFuncOp>(kernel.getOp())
      .setKnownBlockSize(
          ArrayRef<int32_t>{int32_t(threads + loaderThreads), 1, 1});
  notes::kLoaderThreads.set(kernel.getOp(), loaderThreads);
}

/// What a worker and a loader get, or nothing if all have enough as it is.
static SmallVector<int32_t> shareRegisters(const Kernel &kernel) {
  unsigned groups = countWorkers(kernel) / kGroup,
           each = llvm::alignDown(
               kAllRegisters / ((groups + 1) * kGroup * kernel.getWaveSize()),
               8),
           all = each * (groups + 1);
  if (groups == 1 || !kernel.getTarget().has(Feature::SetMaxNReg))
    return {};
  // Workers that keep their sums in tensor memory can spare more.
  unsigned fewest = groups == 2 && kernel.getTarget().has(Feature::Tcgen05) &&
                            !notes::kInternal.isOn(kernel.getOp())
                        ? kRegistersForMaps
                        : kFewestRegisters;
  unsigned worker = llvm::alignDown((all - fewest) / groups, 8);
  if (worker == each)
    return {};
  return {int32_t(worker), int32_t(all - worker * groups)};
}

static void createRoles(const Kernel &kernel, ArrayRef<RingOp> rings,
                        ArrayRef<Slice> slices, std::vector<Trace> *traces) {
  SmallVector<int32_t> subgroups = {int32_t(countWorkers(kernel))},
                       registers = shareRegisters(kernel);
  // Further loaders help where a tile must be copied one element at a time.
  unsigned loaders = registers.empty() ? rings.size() : kGroup;
  for (unsigned number : llvm::seq(rings.size())) {
    subgroups.push_back(int32_t((loaders + number) / rings.size()));
    notes::kLoaded.set(rings[number], number);
  }

  Block &body = kernel.getBody().front();
  ImplicitLocOpBuilder b(kernel.getOp()->getLoc(), body.getTerminator());
  auto roles = tile::RolesOp::create(b, subgroups, registers, subgroups.size());
  for (auto [slice, region] :
       llvm::zip_equal(slices, roles.getRoles().drop_front())) {
    IRMapping mapping;
    b.createBlock(&region);
    slice.clone(b, body, mapping);
    region.walk([&](RingStreamOp stream) {
      b.setInsertionPoint(stream);
      createLoads(b, stream, stream.getCount());
      stream.erase();
    });
  }
  Block &workers = roles.getRoles().front().emplaceBlock();
  workers.getOperations().splice(workers.end(), body.getOperations(),
                                 body.begin(), roles->getIterator());
  workers.walk([&](Operation *op) {
    if (auto stream = dyn_cast<RingStreamOp>(op);
        stream && notes::kLoaded.isOn(findRing(stream))) {
      stream.replaceAllUsesWith(stream.getRing());
      op->erase();
    } else if (isa<gpu::BarrierOp>(op)) {
      b.setInsertionPoint(op);
      tile::BarrierOp::create(b, op->getLoc());
      op->erase();
    }
  });
  growBlock(kernel, loaders * kernel.getWaveSize());
  for (auto [ring, count] : llvm::zip(rings, ArrayRef(subgroups).drop_front()))
    explain(traces, kernel, ring,
            llvm::formatv("{0} more subgroup(s) load it{1}", count,
                          registers.empty()
                              ? ""
                              : llvm::formatv(", with {0} registers a thread "
                                              "against the workers' {1}",
                                              registers[1], registers[0])
                                    .str()));
}

/// A turn serves only groups of wgmma, and none may wait for another inside it.
static bool canTakeTurns(const Kernel &kernel, Operation *enter) {
  bool multiplies = false;
  for (Operation *op = enter; !isa<tile::LeaveTurnOp>(op);
       op = op->getNextNode()) {
    auto multiply = dyn_cast<MmaOp>(op);
    multiplies |= multiply && getEngine(multiply) == plan::Engine::Wgmma;
    if (auto wait = dyn_cast<RingWaitOp>(op))
      if (!notes::kLoaded.isOn(findRing(wait.getRing())))
        return false;
    if (isa<tile::ConvertOp>(op))
      return false;
  }
  return multiplies && countWorkers(kernel) > kGroup;
}

static void dropUselessTurns(const Kernel &kernel) {
  for (auto enter : kernel.collect<tile::EnterTurnOp>()) {
    if (canTakeTurns(kernel, enter))
      continue;
    Operation *leave = enter;
    while (!isa<tile::LeaveTurnOp>(leave))
      leave = leave->getNextNode();
    leave->erase();
    enter.erase();
  }
}

/// A wait must leave room for the load that it waits for.
static void makeRoom(const Kernel &kernel, RingOp ring) {
  InFlight inFlight(kernel);
  unsigned stages = RingPlan::get(ring).stages;
  for (Operation *stream : ring->getUsers())
    for (Operation *wait : stream->getUsers())
      if (inFlight.drainBefore(wait, ring, stages))
        emitFallback(wait->getLoc(), Stage::Lower, "FewStages")
            << "this first waits for multiplies, as they may hold all "
            << stages << " stage(s) of the ring; more stages are faster";
}

/// Where no multiply runs in the background, starting one early only holds its
/// registers longer. So one that starts from a splat goes behind the others.
static void serializeMultiplies(const Kernel &kernel) {
  SmallVector<MmaOp> multiplies = kernel.collect<MmaOp>();
  if (llvm::any_of(multiplies,
                   [](MmaOp op) { return isAsynchronous(getEngine(op)); }))
    return;
  for (MmaOp op : multiplies) {
    if (!op.getAcc().getDefiningOp<AccSplatOp>())
      continue;
    Operation *last = op;
    for (Operation *next = op->getNextNode();
         next && next->getNumRegions() == 0 && !isa<RingLoadOp>(next) &&
         !llvm::is_contained(next->getOperands(), op.getResult());
         next = next->getNextNode()) {
      // Its tiles last until the next wait for their ring.
      if (isa<RingWaitOp>(next) &&
          llvm::any_of(op->getOperands(), [&](Value tile) {
            return findRing(tile) == findRing(next->getOperand(0));
          }))
        break;
      if (isa<MmaOp>(next))
        last = next;
    }
    if (last != op)
      op->moveAfter(last);
  }
}

LogicalResult lane::splitRoles(const Kernel &kernel,
                               std::vector<Trace> *traces) {
  auto rings =
      llvm::filter_to_vector(kernel.collect<RingOp>(), [](RingOp ring) {
        return llvm::any_of(ring->getUsers(), llvm::IsaPred<RingStreamOp>);
      });
  serializeMultiplies(kernel);
  SmallVector<RingOp> mapped;
  SmallVector<Slice, 0> slices;
  for (RingOp ring : rings) {
    makeRoom(kernel, ring);
    if (RingPlan::get(ring).transport == tile::Transport::Maps)
      slices.emplace_back(kernel, mapped.emplace_back(ring));
  }
  std::string obstacle = slices.empty() ? "" : findObstacle(kernel, slices);
  if (!obstacle.empty())
    emitFallback(mapped.front().getLoc(), Stage::Lower, "NoLoaders")
        << "no subgroups are set aside to load this kernel's streams, as "
        << obstacle;

  if (!slices.empty() && obstacle.empty()) {
    for (RingOp ring : mapped)
      placeReleases(kernel, ring);
    createRoles(kernel, mapped, slices, traces);
  }
  dropUselessTurns(kernel);
  for (RingOp ring : rings)
    if (!notes::kLoaded.isOn(ring))
      pipelineStreams(kernel, ring);
  return success();
}

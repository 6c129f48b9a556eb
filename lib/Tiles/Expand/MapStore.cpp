//===- MapStore.cpp - Stores by a tensor map ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/MapStore.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using tile::Queue;

/// A multiprocessor's registers, a thread's, and what a main loop needs beside
/// its accumulator.
constexpr unsigned kAllRegisters = 65536, kMostRegisters = 255,
                   kLoopRegisters = 48;

namespace {
class MapStore {
public:
  MapStore(TileBuilder &b, AccStoreOp op, const Window &window,
           const Share &share, const Panels &chunk, Value map);

  void emit();

private:
  MmaOp findCover() const;
  /// Pairs of rounded values, chunk after chunk.
  Tuple pack() const;
  void send(unsigned number, ArrayRef<Value> words,
            ArrayRef<Expression> coordinates) const;
  void defer(MmaOp cover, Expression isFast) const;

  TileBuilder &b;
  AccStoreOp op;
  const Window &window;
  const Share &share;
  const Panels &chunk;
  Value map;
  /// The layout of one chunk, and where each is in a subgroup's share.
  TileLayout piece;
  SmallVector<Place> places;
  unsigned wordsPerChunk;
};
} // namespace

MapStore::MapStore(TileBuilder &b, AccStoreOp op, const Window &window,
                   const Share &share, const Panels &chunk, Value map)
    : b(b), op(op), window(window), share(share), chunk(chunk), map(map),
      piece(planResult(Engine::MmaSync, b.getWaveSize(), 1,
                       chunk.layout.getShape(), false)
                .value_or(TileLayout())),
      wordsPerChunk(piece.getNumRegisters() / 2) {
  for (unsigned row : findPieces(share.layout, 0, piece.getSize(0)))
    for (unsigned column : findPieces(share.layout, 1, piece.getSize(1)))
      places.push_back({row, column});
}

/// The kernel's one multiply, if it runs again after its one store, and both
/// results fit in registers.
MmaOp MapStore::findCover() const {
  const Kernel &kernel = b.getKernel();
  unsigned registers =
      std::min(kMostRegisters, kAllRegisters / kernel.getNumThreads());
  for (auto roles : kernel.getBody().getOps<tile::RolesOp>())
    if (!roles.getRegisters().empty())
      registers = roles.getRegisters().front();
  SmallVector<MmaOp> multiplies = kernel.collect<MmaOp>();
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  Operation *parent = window.matrix.op->getParentOp();
  if (multiplies.size() != 1 ||
      getEngine(multiplies.front()) != Engine::Wgmma ||
      share.values.size() + (places.size() - 1) * wordsPerChunk +
              kLoopRegisters >
          registers ||
      kernel.collect<AccStoreOp>().size() != 1 || !loop ||
      !loop->isAncestor(multiplies.front()) ||
      (parent != kernel.getOp() && !isa<tile::RolesOp>(parent)))
    return {};
  return multiplies.front();
}

Tuple MapStore::pack() const {
  Tuple words;
  for (Place place : places) {
    Tuple values = share.gather(piece, place);
    for (size_t first = 0; first < values.size(); first += 2)
      words.append(b.regroup(
          b.split(b.toElement(b.toVector(ArrayRef(values).slice(first, 2)),
                              window.matrix.element)),
          b.getI32Type()));
  }
  return words;
}

/// The chunk's words are the first of `words`.
void MapStore::send(unsigned number, ArrayRef<Value> words,
                    ArrayRef<Expression> coordinates) const {
  unsigned bytes = notes::kBytes.get(op), buffers = bytes / chunk.getBytes();
  Expression buffer =
      b.getSubgroup() * bytes +
      (notes::kOffset.get(op) + number % buffers * chunk.getBytes());
  if (number == 0 || number >= buffers) {
    tile::WaitOp::create(b, Queue::StoreReads, number == 0 ? 0 : buffers - 1);
    tile::SyncOp::create(b, tile::Sync::Subgroup);
  }
  b.confine([&] {
    SharedAccess access(b, piece, {chunk, buffer}, /*writes=*/true);
    for (unsigned word = 0; word < wordsPerChunk; word += access.getWidth() / 2)
      access.write(2 * word, words.slice(word, access.getWidth() / 2));
  });
  tile::FenceOp::create(b, tile::Fence::WorkgroupMemory);
  tile::SyncOp::create(b, tile::Sync::Subgroup);
  b.inOneLane([&] {
    unsigned inner = chunk.innerDim, outer = 1 - inner;
    Spot first = b.locate(share.layout, Source::Subgroup);
    Window moved = window;
    moved.coordinates.assign(coordinates.begin(), coordinates.end());
    BoxStart start(moved, first[outer] + places[number][outer],
                   first[inner] + places[number][inner]);
    tile::StoreBoxOp::create(b, b.arena, buffer, map, start.coordinates,
                             /*is_window=*/!start.offsets.empty());
    tile::CommitOp::create(b, Queue::Stores);
  });
}

/// All chunks but the first wait in registers, and one leaves after each later
/// run of `cover`.
void MapStore::defer(MmaOp cover, Expression isFast) const {
  // The words of those chunks, and then the coordinates.
  size_t numWords = (places.size() - 1) * wordsPerChunk;
  std::vector<Variable> held;
  while (held.size() < numWords + window.coordinates.size())
    held.emplace_back(b);
  Variable left(b);

  auto drain = [&](bool all) {
    Expression count = left.get();
    b.when(!b.likely(count == 0), [&] {
      auto old = llvm::map_to_vector(
          held, [](const Variable &variable) { return variable.get(); });
      Tuple words(old.begin(), old.end());
      for (unsigned number : llvm::seq<unsigned>(1, places.size())) {
        unsigned due = places.size() - number;
        b.when(all ? !(count < due) : count == due, [&] {
          send(number, ArrayRef(words).drop_front((number - 1) * wordsPerChunk),
               ArrayRef(old).drop_front(numWords));
        });
      }
      left.set(all ? b.number(0) : count - 1);
    });
  };
  b.before(cover->getNextNode(), [&] { drain(/*all=*/false); });
  b.beforeEnd([&] { drain(/*all=*/true); });
  // What computes the next values then finds those registers free.
  Operation *wait = op;
  while (wait && !isa<MmaWaitOp>(wait))
    wait = wait->getPrevNode();
  if (wait)
    b.before(wait, [&] { drain(/*all=*/true); });
  else
    drain(/*all=*/true);

  // Only here are the registers of the words free.
  b.when(!isFast, [&] { storeElements(b, window, share); });
  Expression sends = isFast & b.holdsOriginal(share.layout, Source::Subgroup);
  Tuple values = pack();
  b.when(sends, [&] { send(0, values, window.coordinates); });
  for (Expression coordinate : window.coordinates)
    values.push_back(coordinate.toI32());
  for (auto [variable, value] :
       llvm::zip_equal(held, ArrayRef(values).drop_front(wordsPerChunk)))
    variable.set(value);
  left.set(b.number(0).unless(sends, places.size() - 1));
}

void MapStore::emit() {
  Expression isFast =
      b.likely(fitsMap(window, /*stores=*/true) & window.hasWholeChunks());
  auto sendAll = [&] {
    Tuple words = pack();
    for (unsigned number : llvm::seq<unsigned>(places.size()))
      send(number, ArrayRef(words).drop_front(number * wordsPerChunk),
           window.coordinates);
  };
  if (MmaOp cover = findCover())
    defer(cover, isFast);
  else
    b.when(
        isFast,
        [&] {
          b.when(b.holdsOriginal(share.layout, Source::Subgroup), sendAll);
        },
        [&] { storeElements(b, window, share); });
  // A map in the kernel's pool is in use until the store is complete.
  bool isGiven = map.getDefiningOp<LLVM::PtrToIntOp>();
  b.beforeEnd([&] {
    tile::WaitOp::create(b, isGiven ? Queue::StoreReads : Queue::Stores, 0);
  });
}

void lane::storeByMap(TileBuilder &b, AccStoreOp op, const Window &window,
                      const Share &share, const Panels &chunk,
                      TensorMaps &maps) {
  Value map = matchPattern(Value(window.isRegular), m_Zero())
                  ? Value()
                  : maps.get(window.matrix, chunk.width, chunk.lines);
  if (!map)
    return storeElements(b, window, share);
  MapStore(b, op, window, share, chunk, map).emit();
}

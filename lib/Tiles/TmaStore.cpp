//===- TmaStore.cpp - Stores through stmatrix and TMA ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Ptx.h"
#include "Tiles/Store.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using plan::SharedLayout;

constexpr unsigned kChunkColumns = 64;

/// A multiprocessor's registers, a thread's, and what a main loop needs beside
/// its accumulator.
constexpr unsigned kAllRegisters = 65536, kMostRegisters = 255,
                   kLoopRegisters = 56;

/// The kernel's one multiply, if it runs again after its one store, and both
/// results fit in registers.
MmaOp TmaStores::findCover(AccStoreOp op, const Tensor &tensor) const {
  SmallVector<MmaOp> multiplies = tiles.kernel.collect<MmaOp>();
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  Block &body = tiles.kernel.getBody().front();
  Matrix share = tiles.getShare(op.getValue().getType());
  bool fits = share.rows * share.columns * 3 / 2 + kLoopRegisters <=
              std::min(kMostRegisters, kAllRegisters / tiles.getNumThreads());
  if (tiles.engine != plan::Engine::Wgmma || !fits || multiplies.size() != 1 ||
      tiles.kernel.collect<AccStoreOp>().size() != 1 || !loop ||
      !loop->isAncestor(multiplies.front()) ||
      DescriptorOp(tensor.op)->getBlock() != &body)
    return {};
  return multiplies.front();
}

std::optional<TmaStore> TmaStores::plan(AccStoreOp op, const Tensor &tensor) {
  if (!tiles.has(Feature::Tma) ||
      !llvm::is_contained({plan::Engine::Wgmma, plan::Engine::MmaSync},
                          tiles.engine) ||
      !tensor.isRowMajor || tensor.elementBytes != 2 ||
      matchPattern(tensor.isRegular, m_Zero()))
    return std::nullopt;
  // A thread has two rows of an atom, and a quarter of the columns.
  Matrix share = tiles.getShare(op.getValue().getType());
  SharedLayout chunk = SharedLayout::getSwizzled(
      tiles.layout[0].atom, std::min(kChunkColumns, share.columns * 4), 2);
  SmallVector<std::pair<unsigned, unsigned>> places;
  for (unsigned row = 0; row < share.rows; row += 2)
    for (unsigned column = 0; column < share.columns; column += chunk.inner / 4)
      places.emplace_back(row, column);

  if (unsigned spare = tiles.getSpareBytes() / tiles.getNumSubgroups();
      bytesPerSubgroup == 0 && spare >= chunk.getBytes()) {
    bytesPerSubgroup = std::min<unsigned>(llvm::bit_floor(spare),
                                          places.size() * chunk.getBytes());
    offset = tiles.allocate(bytesPerSubgroup * tiles.getNumSubgroups(), 1024);
  }
  unsigned buffers = bytesPerSubgroup / chunk.getBytes();
  if (buffers == 0)
    return std::nullopt;
  return TmaStore{tensor,
                  chunk,
                  maps.get(tensor, chunk, chunk.outer),
                  places,
                  buffers,
                  offset,
                  bytesPerSubgroup,
                  findCover(op, tensor)};
}

/// Pairs of rounded values, in the order in which `stmatrix` takes them.
Tuple TmaStore::pack(TileBuilder &b, Matrix &matrix) const {
  Tuple words;
  for (auto [row, first] : places)
    for (unsigned word : llvm::seq(chunk.inner / 4)) {
      Value pair =
          b.toVector({&matrix.at(row + word % 2, first + word / 2 * 2), 2});
      words.push_back(b.bitcast(b.round(pair, tensor.element), b.getI32Type()));
    }
  return words;
}

void TmaStore::send(TileBuilder &b, unsigned number, ValueRange words,
                    ValueRange coordinates) const {
  const TileKernel &tiles = b.tiles;
  Value own = b.swizzle(chunk, b.getLinear(chunk, b.rem(tiles.lane, 16),
                                           b.mul(b.div(tiles.lane, 16), 8)));
  Value buffer = b.add(b.mul(tiles.subgroup, bytesPerSubgroup),
                       offset + number % buffers * chunk.getBytes());
  if (number == 0 || number >= buffers) {
    ptx(b, "cp.async.bulk.wait_group.read " +
               Twine(number == 0 ? 0 : buffers - 1));
    ptx(b, "bar.warp.sync -1");
  }
  for (unsigned word = 0; word < chunk.inner / 4; word += 4) {
    Tuple operands = {
        getSharedAddress(b, b.advance(chunk, buffer, own, 0, word * 4))};
    llvm::append_range(operands, words.slice(word, 4));
    ptx(b, "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4}",
        operands);
  }
  ptx(b, "fence.proxy.async.shared::cta");
  ptx(b, "bar.warp.sync -1");
  inOneLane(b, [&] {
    auto [row, column] = places[number];
    unsigned rank = coordinates.size();
    Tuple operands = {getSharedAddress(b, buffer)};
    operands.append(getTensorOperands(
        b, map, coordinates,
        b.add(b.getSubgroupStart(0, tensor.rows),
              tiles.layout[0].getOffsets(tensor.rows)[row]),
        b.add(b.getSubgroupStart(1, tensor.columns), column * 4)));
    ptx(b,
        llvm::formatv(
            "cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$0]",
            rank, spellTensorOperand(1, rank))
            .str(),
        operands);
    ptx(b, "cp.async.bulk.commit_group");
  });
}

void TmaStore::defer(TileBuilder &b, Value isFast, const Window &window,
                     Matrix &matrix, function_ref<void()> otherwise) const {
  // The words of all chunks but the first, and then the coordinates.
  size_t perChunk = chunk.inner / 4, numWords = (places.size() - 1) * perChunk;
  std::vector<Variable> held;
  while (held.size() < numWords + window.coordinates.size())
    held.emplace_back(b.tiles, b.getI32Type());
  Variable left(b.tiles, b.getI32Type());

  auto drain = [&](TileBuilder at, bool all) {
    Value count = left.get(at);
    at.when(at.invert(at.likely(at.isEqual(count, 0))), [&] {
      auto old = llvm::map_to_vector(
          held, [&](const Variable &variable) { return variable.get(at); });
      for (unsigned number : llvm::seq<unsigned>(1, places.size()))
        at.when(at.compare(all ? TileBuilder::Predicate::uge
                               : TileBuilder::Predicate::eq,
                           count, places.size() - number),
                [&] {
                  send(at, number,
                       ArrayRef(old).drop_front((number - 1) * perChunk),
                       ArrayRef(old).drop_front(numWords));
                });
      left.set(at, all ? at.i32(0) : at.sub(count, 1));
    });
  };
  drain({b.tiles, cover}, /*all=*/false);
  drain(b.tiles.beforeEnd(), /*all=*/true);
  drain(b, /*all=*/true);
  // Only here are the registers of the words free.
  b.when(b.invert(isFast), otherwise);
  Tuple values = pack(b, matrix);
  b.when(isFast, [&] { send(b, 0, values, window.coordinates); });
  values.append(window.coordinates);
  for (auto [variable, value] :
       llvm::zip_equal(held, ArrayRef(values).drop_front(perChunk)))
    variable.set(b, b.toI32(value));
  left.set(b, b.select(isFast, b.i32(places.size() - 1), b.i32(0)));
}

void TmaStore::emit(TileBuilder &b, Value isFast, const Window &window,
                    Matrix &matrix, function_ref<void()> otherwise) const {
  if (cover) {
    defer(b, isFast, window, matrix, otherwise);
  } else {
    b.when(
        isFast,
        [&] {
          Tuple words = pack(b, matrix);
          for (unsigned number : llvm::seq<unsigned>(places.size()))
            send(b, number,
                 ArrayRef(words).drop_front(number * chunk.inner / 4),
                 window.coordinates);
        },
        otherwise);
  }
  TileBuilder end = b.tiles.beforeEnd();
  ptx(end, "cp.async.bulk.wait_group 0");
}

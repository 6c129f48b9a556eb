//===- AmdRings.cpp - Rings that buffer loads or TDM fill -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LLVMCalls.h"
#include "Tiles/Lds.h"
#include "Tiles/Ring.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using plan::kChunkBytes;

namespace {
/// A buffer load gives zero past the buffer's end, so edges need no branch.
class BufferRing : public CountedRing {
public:
  using CountedRing::CountedRing;

protected:
  static constexpr int64_t kBufferBytes = INT32_MAX;

  Value canCopy(TileBuilder &b, const Window &window) const override {
    return canCopyChunks(b, window);
  }

  /// Unlike `gpu.barrier`, this leaves global loads in flight.
  void barrier(TileBuilder &b) override {
    callAssembly(b, "s_waitcnt lgkmcnt(0)\n\ts_barrier", "~{memory}");
  }

  static Value getBuffer(TileBuilder &b, const Window &window, Value bytes) {
    constexpr unsigned kGlobal = 1, kResource = 8, kRawWords = 0x27000;
    return ROCDL::MakeBufferRsrcOp::create(
        b, LLVM::LLVMPointerType::get(b.getContext(), kResource),
        makePointer(b, window.address, kGlobal), b.constant(b.getI16Type(), 0),
        b.toI64(bytes), b.i32(kRawWords));
  }

  static Value getOffset(TileBuilder &b, const Window &window, Value row,
                         Value column) {
    const Tensor &tensor = window.tensor;
    Value element = b.add(b.mul(row, b.toI32(tensor.strides[1])), column);
    return b.select(
        b.both(b.isBelow(row, window.rows), b.isBelow(column, window.columns)),
        b.mul(element, tensor.elementBytes), b.i32(kBufferBytes + 1));
  }
};

class LoadToLdsRing final : public BufferRing {
public:
  LoadToLdsRing(TileKernel &tiles, RingPlan plan)
      : BufferRing(tiles, std::move(plan)) {
    TileBuilder b = tiles.beforeEnd(/*needsBarrier=*/false);
    LoadToLdsRing::waitForCopies(b, 0);
  }

  StringRef describe() const override { return "loads straight to LDS"; }

private:
  void copy(TileBuilder &b, const Part &part, const Window &window,
            Value stage) override {
    // The lanes write side by side, so the swizzle is applied to what they
    // read.
    Value buffer = getBuffer(b, window, b.i32(kBufferBytes)), none = b.i32(0);
    unsigned waveBytes = b.getWaveSize() * kChunkBytes;
    Value own = b.rem(b.mul(b.tiles.subgroup, waveBytes),
                      std::max(part.layout.getBytes(), waveBytes));
    for (unsigned round : llvm::seq(countRounds(b.tiles, part))) {
      Chunk chunk = getChunk(b, part, round);
      Value to =
          b.add(b.add(stage, own),
                part.offset + round * b.tiles.getNumSubgroups() * waveBytes);
      markAsCopyOrRead(ROCDL::RawPtrBufferLoadLdsOp::create(
                           b, buffer, getLdsPointer(b, to), b.i32(kChunkBytes),
                           getOffset(b, window, chunk.row, chunk.column), none,
                           none, none, nullptr, nullptr, nullptr),
                       /*isCopy=*/true);
    }
  }

  void waitForCopies(TileBuilder &b, unsigned stages) override {
    constexpr unsigned kLargestCount = 63;
    unsigned count = 0;
    for (const Part &part : plan.parts)
      count += stages * countRounds(b.tiles, part);
    callAssembly(
        b, "s_waitcnt vmcnt(" + Twine(std::min(count, kLargestCount)) + ")",
        "~{memory}");
  }
};

/// The newest load stays in registers, and so in flight, until the next load or
/// its own wait writes it to LDS.
class RegisterRing final : public BufferRing {
public:
  RegisterRing(TileKernel &tiles, RingPlan plan);

  void load(TileBuilder &b, ArrayRef<Window> windows) override;
  Value wait(TileBuilder &b) override;
  StringRef describe() const override { return "wide loads through registers"; }

private:
  /// A turned tile is cut into squares of one chunk by as many rows. Each is
  /// loaded by `lanes` neighbouring lanes, which take `rows` rows each.
  struct Square {
    unsigned size, rows, lanes;
    Value row, column, position;
  };
  static Square getSquare(TileBuilder &b, const Part &part, unsigned round);
  static void writeTurned(TileBuilder &b, const Part &part,
                          ArrayRef<Value> chunks, Value start);
  void flush(TileBuilder &b);

  /// The chunks of each part.
  std::vector<std::vector<Variable>> held;
  Variable flushes;
};

class TdmRing final : public CountedRing {
public:
  TdmRing(TileKernel &tiles, RingPlan plan)
      : CountedRing(tiles, std::move(plan)) {
    TileBuilder b = tiles.beforeEnd(/*needsBarrier=*/false);
    TdmRing::waitForCopies(b, 0);
  }

  StringRef describe() const override { return "TDM"; }

private:
  Value canCopy(TileBuilder &b, const Window &window) const override {
    return b.both(window.isRegular, window.tensor.fillsWithNaN()
                                        ? window.isInside(b)
                                        : b.boolean(true));
  }
  void copy(TileBuilder &b, const Part &part, const Window &window,
            Value stage) override;
  void waitForCopies(TileBuilder &b, unsigned stages) override {
    ROCDL::WaitTensorcntOp::create(b, uint16_t(stages * plan.parts.size()));
  }
};
} // namespace

RegisterRing::RegisterRing(TileKernel &tiles, RingPlan ringPlan)
    : BufferRing(tiles, std::move(ringPlan)),
      flushes(tiles, tiles.thread.getType()) {
  Builder b(tiles.thread.getContext());
  for (const Part &part : plan.parts) {
    held.emplace_back();
    while (held.back().size() < countRounds(tiles, part))
      held.back().emplace_back(tiles, VectorType::get(4, b.getI32Type()));
  }
}

RegisterRing::Square RegisterRing::getSquare(TileBuilder &b, const Part &part,
                                             unsigned round) {
  const Tensor &tensor = part.tensor;
  unsigned size = kChunkBytes / tensor.elementBytes,
           rows = std::min(size, countRounds(b.tiles, part)),
           lanes = size / rows, across = tensor.columns / size;
  Value unit =
      b.rem(b.add(b.tiles.thread, round / rows * b.tiles.getNumThreads()),
            part.layout.getNumChunks() / rows);
  Value square = b.div(unit, lanes);
  return {size,
          rows,
          lanes,
          b.mul(b.div(square, across), size),
          b.mul(b.rem(square, across), size),
          b.rem(unit, lanes)};
}

void RegisterRing::writeTurned(TileBuilder &b, const Part &part,
                               ArrayRef<Value> chunks, Value start) {
  unsigned bits = part.layout.elementBytes * 8;
  for (unsigned round = 0; round < chunks.size();) {
    Square square = getSquare(b, part, round);
    auto elements =
        llvm::map_to_vector(chunks.slice(round, square.rows), [&](Value chunk) {
          return b.split(b.bitcast(
              chunk, VectorType::get(square.size, b.getIntegerType(bits))));
        });
    round += square.rows;
    // This lane's piece of each column, then the pieces of this lane's columns.
    Tuple pieces;
    for (unsigned column : llvm::seq(square.size))
      pieces.push_back(b.toVector(llvm::map_to_vector(
          elements, [&](const Tuple &row) { return row[column]; })));
    if (square.lanes != 1) {
      for (Value &piece : pieces)
        piece = b.bitcast(piece, b.getIntegerType(bits * square.rows));
      pieces = b.split(RelayoutOp::create(
          b, b.toVector(pieces), Layout::RowMajor, Layout::ColMajor,
          b.getAttr<ClusterAttr>(square.lanes, 1)));
    }
    for (unsigned own : llvm::seq(square.rows)) {
      auto whole =
          llvm::map_to_vector(llvm::seq(square.lanes), [&](unsigned from) {
            return pieces[from * square.rows + own];
          });
      Value column =
          b.add(b.add(square.column, square.position), own * square.lanes);
      Value offset =
          b.swizzle(part.layout, b.getLinear(part.layout, column, square.row));
      b.write(b.add(start, offset),
              square.lanes == 1 ? whole.front() : b.toVector(whole));
    }
  }
}

void RegisterRing::flush(TileBuilder &b) {
  Value step = flushes.step(b), stage = getStage(b, step);
  protect(b, step);
  for (auto [part, own] : llvm::zip(plan.parts, held)) {
    Value start = b.add(stage, part.offset);
    auto chunks = llvm::map_to_vector(
        own, [&](const Variable &chunk) { return chunk.get(b); });
    if (part.isTurned) {
      writeTurned(b, part, chunks, start);
      continue;
    }
    for (auto [round, chunk] : llvm::enumerate(chunks))
      b.write(b.add(start, getChunk(b, part, round).offset), chunk);
  }
}

void RegisterRing::load(TileBuilder &b, ArrayRef<Window> windows) {
  Value step = loads.step(b), none = b.i32(0);
  b.when(b.isBelow(flushes.get(b), step), [&] { flush(b); });
  Value isFast = canCopyAll(b, windows);
  b.when(b.invert(isFast), [&] {
    protect(b, flushes.step(b));
    for (auto [part, window] : llvm::zip(plan.parts, windows))
      copyElements(b, part, window, getStage(b, step));
  });
  // These are in no branch, whose end would wait for them.
  for (auto [part, window, own] : llvm::zip(plan.parts, windows, held)) {
    Value buffer =
        getBuffer(b, window, b.select(isFast, b.i32(kBufferBytes), none));
    for (auto [round, variable] : llvm::enumerate(own)) {
      Chunk chunk;
      if (part.isTurned) {
        Square square = getSquare(b, part, round);
        chunk.row =
            b.add(b.add(square.row, b.mul(square.position, square.rows)),
                  round % square.rows);
        chunk.column = square.column;
      } else {
        chunk = getChunk(b, part, round);
      }
      variable.set(b, ROCDL::RawPtrBufferLoadOp::create(
                          b, VectorType::get(4, b.getI32Type()), buffer,
                          getOffset(b, window, chunk.row, chunk.column), none,
                          none, nullptr, nullptr, nullptr));
    }
  }
}

Value RegisterRing::wait(TileBuilder &b) {
  b.when(b.isEqual(flushes.get(b), waits.get(b)), [&] { flush(b); });
  barrier(b);
  return getStage(b, waits.step(b));
}

void TdmRing::copy(TileBuilder &b, const Part &part, const Window &window,
                   Value stage) {
  const plan::SharedLayout &layout = part.layout;
  auto high = [&](Value wide) { return b.toI32(b.make<ShRUIOp>(wide, 32)); };
  // Group 0: enabled; the LDS address; the global address, under the type 2.
  Value addresses = b.toVector(
      {b.i32(1), b.toI32(b.getAddress(b.add(stage, part.offset))),
       b.toI32(window.address), b.make<OrIOp>(high(window.address), 2U << 30)});
  // Group 1: the element's size and the padding, which counts words; then, from
  // bit 48, two sizes of 32 bits, three tile sizes of 16 and a stride of 48.
  unsigned mode = llvm::Log2_32(layout.elementBytes) << 16 | 1U << 20 |
                  (llvm::Log2_32(layout.panelBytes / 4) - 1) << 22 |
                  (layout.padBytes / 4 - 1) << 25;
  Value stride = window.tensor.strides[1];
  Value shape = b.toVector({b.i32(mode), b.make<ShLIOp>(window.columns, 16),
                            b.make<ShLIOp>(window.rows, 16),
                            b.i32(layout.inner << 16), b.i32(layout.outer),
                            b.toI32(stride), high(stride), b.i32(0)});
  b.when(b.isEqual(b.tiles.subgroup, 0), [&] {
    callIntrinsic(b, "llvm.amdgcn.tensor.load.to.lds.d2",
                  {addresses, shape, b.i32(0)});
  });
}

std::unique_ptr<Ring> lane::createRegisterRing(TileKernel &tiles,
                                               RingPlan plan) {
  return std::make_unique<RegisterRing>(tiles, std::move(plan));
}

std::unique_ptr<Ring> lane::createLoadToLdsRing(TileKernel &tiles,
                                                RingPlan plan) {
  return std::make_unique<LoadToLdsRing>(tiles, std::move(plan));
}

std::unique_ptr<Ring> lane::createTdmRing(TileKernel &tiles, RingPlan plan) {
  return std::make_unique<TdmRing>(tiles, std::move(plan));
}

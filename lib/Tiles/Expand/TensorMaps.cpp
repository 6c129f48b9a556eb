//===- TensorMaps.cpp - The tensor maps of a kernel -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/TensorMaps.h"

#include "Runtime/MapRequest.h"
#include "Tiles/HostMaps.h"
#include "Tiles/Scratch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;

/// No chip with tensor maps has more multiprocessors, nor more workgroups or
/// threads on each.
constexpr unsigned kMostMultiprocessors = 256, kMostWorkgroups = 32,
                   kMostThreads = 2048;

static unsigned countResidentWorkgroups(const Kernel &kernel) {
  unsigned bytes = notes::kBytes.get(kernel.getOp());
  return kMostMultiprocessors *
         std::min({kMostWorkgroups, kMostThreads / kernel.getNumThreads(),
                   kernel.getTarget().getWorkgroupMemoryLimit() / bytes});
}

/// The pool has a lock for each slot, then each slot's first map, and so on.
void TensorMaps::lockSlot() {
  slots = countResidentWorkgroups(b.getKernel());
  // The lock guards no data: its last holder has waited for all its copies.
  auto exchange = [&](Expression slot, int64_t value) {
    constexpr unsigned kGlobalMemory = 1;
    Value lock = LLVM::IntToPtrOp::create(
        b, LLVM::LLVMPointerType::get(b.getContext(), kGlobalMemory),
        Value(b.of(pool) + (slot * kMapBytes).toI64()));
    return b.of(LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::xchg, lock,
                                          b.i32(value),
                                          LLVM::AtomicOrdering::monotonic));
  };
  auto search = [&] {
    Expression first = b.number(0);
    for (auto dimension :
         {gpu::Dimension::z, gpu::Dimension::y, gpu::Dimension::x})
      first = first * b.of(gpu::GridDimOp::create(b, dimension)).toI32() +
              b.of(gpu::BlockIdOp::create(b, dimension)).toI32();
    auto loop = scf::WhileOp::create(
        b, b.getI32Type(), Value(first),
        [&](OpBuilder &, Location, ValueRange tried) {
          Expression slot = b.of(tried.front()) % slots;
          scf::ConditionOp::create(b, exchange(slot, 1) == 1, Value(slot));
        },
        [&](OpBuilder &, Location, ValueRange taken) {
          scf::YieldOp::create(b, Value(b.of(taken.front()) + 1));
        });
    b.write(b.i32(drafts), loop.getResult(0));
  };
  b.beforeStart([&] {
    pool = tile::MapPoolOp::create(b, b.getI64Type(), uint64_t(0));
    b.when(b.getThread() == 0, search);
  });
  b.afterEnd([&] {
    b.when(b.getThread() == 0,
           [&] { exchange(b.of(b.read(b.i32(drafts), b.getI32Type())), 0); });
  });
}

/// An interleaved map has no dimension within a slice, and its slices come just
/// before the images.
static void putSlices(SmallVector<Expression> &list, Expression entry) {
  list.insert(list.end() - 1, entry);
  list.erase(list.begin());
}

/// The sizes of a map, and then its strides in bytes.
static Tuple getMeasures(const GlobalMatrix &matrix) {
  SmallVector<Expression> sizes = matrix.sizes, strides = matrix.strides;
  if (matrix.slice) {
    putSlices(sizes, sizes[0] / matrix.slice);
    putSlices(strides, matrix.sliceStride);
  }
  Tuple measures(sizes.begin(), sizes.end());
  for (Expression stride : llvm::drop_begin(strides))
    measures.push_back(stride * matrix.elementBytes);
  return measures;
}

Value TensorMaps::get(const GlobalMatrix &matrix, unsigned width,
                      unsigned lines) {
  Value &map = maps[{&matrix, width, lines}];
  if (map || matchPattern(Value(matrix.isRegular), m_Zero()))
    return map;
  if (Value given = askHostForMap(matrix.op, width, lines)) {
    b.beforeStart(
        [&] {
          map = LLVM::PtrToIntOp::create(b, b.getI64Type(), given);
          b.when(b.getThread() == 0,
                 [&] { tile::PrefetchMapOp::create(b, map); });
        },
        /*needsBarrier=*/false);
    return map;
  }
  if (matrix.hasScatteredLines())
    return {};
  if (!pool)
    lockSlot();
  unsigned number = ++made;
  b.before(matrix.op, [&] {
    Expression slot = b.of(b.read(b.i32(drafts), b.getI32Type()));
    map = b.of(pool) + ((slot + number * slots) * kMapBytes).toI64();
    Tuple measures = getMeasures(matrix);
    // Each map has a subgroup of its own, if there are enough.
    b.when(b.getSubgroup() == number % b.role.subgroups, [&] {
      unsigned draft = drafts + number * kMapBytes;
      b.write(b.getLane() * sizeof(uint32_t) + draft, b.i32(0));
      tile::MakeMapOp::create(
          b, b.arena, b.i32(draft), map, matrix.address, measures,
          matrix.element, width, lines, matrix.fillsWithNaN(),
          unsigned(DescriptorOpInterface(matrix.op).getInterleave()));
    });
  });

  // One barrier serves all the descriptors that precede a load or store.
  Operation *user = findNextCopy(matrix.op), *&barrier = barriers[user];
  if (!barrier) {
    b.before(user, [&] { b.barrier(); });
    barrier = user->getPrevNode();
  }
  b.before(barrier->getNextNode(), [&] { tile::AcquireMapOp::create(b, map); });
  return map;
}

void TensorMaps::finish() {
  if (pool)
    pool.setBytes((made + 1) * slots * kMapBytes);
}

Expression lane::fitsMap(const Window &window, bool stores) {
  const GlobalMatrix &matrix = window.matrix;
  Expression fits = window.isRegular;
  if (matrix.slides.empty())
    return fits;
  // A store has no offsets, and its places lie within the image.
  int64_t limit = runtime::getCornerLimit(matrix.sizes.size());
  Expression offsets = window.coordinates[1], corners = fits.of(1);
  for (auto [slide, size, offset] :
       llvm::zip(matrix.slides, llvm::drop_begin(matrix.sizes),
                 llvm::drop_begin(window.coordinates))) {
    Expression upper =
        getUpperCorner(slide.places, size, slide.stride, slide.before);
    corners = (upper + limit < limit + (stores ? 1 : limit)) & corners;
    offsets = offsets | offset;
  }
  return fits & (offsets < (stores ? 1 : 2 * limit)) &
         ((window.coordinates.back() < INT32_MAX - matrix.lines) & corners);
}

BoxStart::BoxStart(const Window &window, Expression line, Expression inner) {
  SmallVector<Expression> first = window.coordinates;
  if (window.matrix.slides.empty()) {
    first[1] = first[1].toI32() + line;
  } else {
    Corner corner = window.findCorner(line);
    first = corner.coordinates;
    offsets.assign(corner.offsets.begin(), corner.offsets.end());
  }
  first[0] = first[0].toI32() + inner;
  if (window.matrix.slice)
    putSlices(first, first[0] / window.matrix.slice);
  for (Expression coordinate : first)
    coordinates.push_back(coordinate.toI32());
}

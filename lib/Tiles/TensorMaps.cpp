//===- TensorMaps.cpp - TMA's tensor maps, built by the kernel ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/TensorMaps.h"

#include "Conversion/LLVMCalls.h"
#include "Tiles/Ptx.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

constexpr unsigned kMapBytes = 128;

/// The pool has a slot for every workgroup that can be resident at once, so
/// none waits for another to end. It has a lock for each slot, then each slot's
/// first map, and so on.
static unsigned countSlots(const TileKernel &tiles) {
  // No GPU has more multiprocessors, nor one of those room for more.
  constexpr unsigned kMultiprocessors = 256, kWorkgroups = 32, kThreads = 2048;
  return kMultiprocessors *
         std::min(kWorkgroups, kThreads / tiles.getNumThreads());
}

/// Before this version, ptxas took a stride in other units.
constexpr StringLiteral kPtxVersion = "+ptx86";

Value TensorMaps::getPool(TileBuilder &b) {
  Value pointer = LLVM::AddressOfOp::create(b, cast<LLVM::GlobalOp>(pool));
  return LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer);
}

void TensorMaps::lockSlot() {
  TileBuilder b = tiles.beforeStart();
  Operation *table = SymbolTable::getNearestSymbolTable(tiles.kernel.getOp());
  OpBuilder detached(b.getContext());
  pool = LLVM::GlobalOp::create(detached, b.getLoc(), b.getI8Type(),
                                /*isConstant=*/false, LLVM::Linkage::Internal,
                                "__lane_tensor_maps", Attribute(), kMapBytes,
                                unsigned(NVVM::NVVMMemorySpace::Global));
  SymbolTable(table).insert(pool, table->getRegion(0).front().begin());
  slotOffset = tiles.allocate(sizeof(uint32_t));

  // The lock guards no data: its last holder has waited for all its copies.
  auto exchange = [&](TileBuilder &at, Value slot, int64_t value) -> Value {
    Value address = at.add(getPool(at), at.toI64(at.mul(slot, kMapBytes)));
    Value lock =
        makePointer(at, address, unsigned(NVVM::NVVMMemorySpace::Global));
    return LLVM::AtomicRMWOp::create(at, LLVM::AtomicBinOp::xchg, lock,
                                     at.i32(value),
                                     LLVM::AtomicOrdering::monotonic);
  };
  b.when(b.isEqual(tiles.thread, 0), [&] {
    Value first = b.i32(0);
    for (auto dimension :
         {gpu::Dimension::z, gpu::Dimension::y, gpu::Dimension::x})
      first = b.add(b.mul(first, b.toI32(gpu::GridDimOp::create(b, dimension))),
                    b.toI32(gpu::BlockIdOp::create(b, dimension)));
    auto search = scf::WhileOp::create(
        b, first.getType(), first,
        [&](OpBuilder &, Location, ValueRange tried) {
          Value slot = b.rem(tried.front(), countSlots(tiles));
          scf::ConditionOp::create(b, b.isEqual(exchange(b, slot, 1), 1), slot);
        },
        [&](OpBuilder &, Location, ValueRange taken) {
          scf::YieldOp::create(b, b.add(taken.front(), 1));
        });
    b.write(b.i32(slotOffset), search.getResult(0));
  });
  TileBuilder end = tiles.afterEnd();
  end.when(end.isEqual(tiles.thread, 0), [&] {
    exchange(end, end.read(end.i32(slotOffset), end.getI32Type()), 0);
  });
}

Operation *lane::findNextCopy(Operation *from) {
  auto copies = [](Operation *op) {
    return isa<RingLoadOp, AccStoreOp>(op) ? WalkResult::interrupt()
                                           : WalkResult::advance();
  };
  while (from->getNextNode() && !from->walk(copies).wasInterrupted())
    from = from->getNextNode();
  return from;
}

/// One barrier serves all the descriptors that precede a load or store.
Operation *TensorMaps::findBarrier(Operation *descriptor) {
  Operation *user = findNextCopy(descriptor);
  Operation *&barrier = barriers[user];
  if (TileBuilder b(tiles, user); !barrier)
    barrier = gpu::BarrierOp::create(b);
  return barrier;
}

static void setFields(TileBuilder &b, Value draft, const Tensor &tensor,
                      const plan::SharedLayout &layout, unsigned rows) {
  auto set = [&](StringRef field, const Twine &text, Value value = {}) {
    bool isWide = value && value.getType().isInteger(64);
    ptx(b,
        "tensormap.replace.tile." + field + ".shared::cta.b1024.b" +
            (isWide ? "64" : "32") + " [$0], " + text,
        value ? Tuple{draft, value} : Tuple{draft});
  };
  set("global_address", "$1", tensor.address);
  set("rank", Twine(tensor.sizes.size() - 1));
  unsigned box[] = {layout.panelBytes / tensor.elementBytes, rows};
  for (auto [dimension, size] : llvm::enumerate(tensor.sizes)) {
    std::string indexed = std::to_string(dimension) + ", $1";
    set("box_dim", indexed, b.i32(dimension < 2 ? box[dimension] : 1));
    set("global_dim", indexed, b.toI32(size));
    set("element_stride", indexed, b.i32(1));
    if (dimension != 0)
      set("global_stride", Twine(dimension - 1) + ", $1",
          b.mul(tensor.strides[dimension], tensor.elementBytes));
  }
  // Unsigned integers serve for all types that are not filled with NaN.
  constexpr unsigned kF16 = 6, kBF16 = 10;
  unsigned floatType = tensor.element.isF16() ? kF16 : kBF16;
  set("elemtype",
      Twine(tensor.fillsWithNaN() ? floatType
                                  : llvm::Log2_32(tensor.elementBytes)));
  set("interleave_layout", "0");
  set("swizzle_mode",
      Twine(llvm::Log2_32(layout.panelBytes / plan::kChunkBytes)));
  set("fill_mode", Twine(unsigned(tensor.fillsWithNaN())));
}

Value TensorMaps::get(const Tensor &tensor, const plan::SharedLayout &layout,
                      unsigned rows) {
  if (!pool)
    lockSlot();
  Value &map = maps[{&tensor, layout.panelBytes, rows}];
  if (map)
    return map;
  unsigned number = maps.size();
  TileBuilder b(tiles, tensor.op);
  Value slot = b.read(b.i32(slotOffset), b.getI32Type());
  map =
      b.add(getPool(b),
            b.toI64(b.mul(b.add(slot, number * countSlots(tiles)), kMapBytes)));

  // Each map has a subgroup of its own, if there are enough.
  Value offset = b.i32(tiles.allocate(kMapBytes, kMapBytes));
  b.when(b.isEqual(tiles.subgroup, number % tiles.getNumSubgroups()), [&] {
    Value draft = getSharedAddress(b, offset);
    b.write(b.add(b.mul(tiles.lane, sizeof(uint32_t)), offset), b.i32(0));
    ptx(b, "bar.warp.sync -1");
    inOneLane(b, [&] { setFields(b, draft, tensor, layout, rows); });
    ptx(b, "bar.warp.sync -1");
    ptx(b,
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release."
        "gpu.sync.aligned [$0], [$1], 128",
        {map, draft});
  });
  b.setInsertionPointAfter(findBarrier(tensor.op));
  ptx(b, "fence.proxy.tensormap::generic.acquire.gpu [$0], 128", map);
  return map;
}

void TensorMaps::finish() {
  if (!pool)
    return;
  auto global = cast<LLVM::GlobalOp>(pool);
  global.setGlobalType(LLVM::LLVMArrayType::get(
      global.getGlobalType(),
      (maps.size() + 1) * countSlots(tiles) * kMapBytes));
  ImplicitLocOpBuilder b(global.getLoc(), global.getContext());
  b.createBlock(&global.getInitializerRegion());
  LLVM::ReturnOp::create(b, LLVM::ZeroOp::create(b, global.getGlobalType()));

  auto module = dyn_cast<gpu::GPUModuleOp>(pool->getParentOp());
  if (!module || !module.getTargetsAttr())
    return;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](NVVM::NVVMTargetAttr old) -> Attribute {
    if (old.getFeatures().contains(kPtxVersion))
      return old;
    return NVVM::NVVMTargetAttr::get(
        b.getContext(), old.getO(), old.getTriple(),
        tiles.getTarget().getLLVMProcessor(),
        StringRef((old.getFeatures() + "," + kPtxVersion).str()).ltrim(','),
        old.getFlags(), old.getLink(), old.getVerifyTarget());
  });
  module.setTargetsAttr(
      cast<ArrayAttr>(replacer.replace(module.getTargetsAttr())));
}

std::string lane::spellTensorOperand(unsigned map, unsigned rank) {
  return llvm::formatv("[${0}, {1}]", map, listOperands(map + 1, rank));
}

Tuple lane::getTensorOperands(TileBuilder &b, Value map, ValueRange coordinates,
                              Value row, Value column) {
  Tuple operands = {map};
  for (Value coordinate : coordinates)
    operands.push_back(b.toI32(coordinate));
  operands[1] = b.add(operands[1], column);
  operands[2] = b.add(operands[2], row);
  return operands;
}

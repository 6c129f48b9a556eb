//===- Choices.cpp - Picks a kernel's engine and the layouts of its rings -===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Choices.h"

#include "Tiles/TileTypes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr int64_t kMostStages = 16;

/// Accumulators are held in registers, of which a thread has at most 256 or
/// 512.
constexpr unsigned kMostElementsPerThread = 256;

Element lane::getElement(TileType type) {
  return TypeSwitch<Type, Element>(type.getElementType())
      .Case([](Float16Type) { return Element::F16; })
      .Case([](BFloat16Type) { return Element::BF16; })
      .Case([](Float8E4M3FNType) { return Element::E4M3; })
      .Case([](Float8E5M2Type) { return Element::E5M2; })
      .Case([](Float8E4M3FNUZType) { return Element::E4M3Fnuz; })
      .Case([](Float8E5M2FNUZType) { return Element::E5M2Fnuz; })
      .Default(Element::I8);
}

static bool isKMajor(MmaOp op, unsigned operand) {
  auto type = cast<TileType>(op.getOperand(operand).getType());
  return op.getKDimension(operand) == (type.getLayout() == Layout::RowMajor);
}

/// Why `engine` cannot run `op`; empty if it can.
static std::string findObstacle(const Target &target, Engine engine, MmaOp op) {
  TileType type = op.getA().getType();
  Element element = getElement(type);
  if (engine == Engine::Plain)
    return "";
  if (!findInstruction(target, engine, element))
    return llvm::formatv("takes no {0} on {1}", type.getElementType(),
                         target.getName());
  unsigned least = getKStepBytes(engine) / getBytes(element);
  if (type.getShape()[op.getKDimension(0)] < least)
    return llvm::formatv("needs a K of at least {0}", least);
  for (unsigned operand : {0, 1})
    if (engine == Engine::Wgmma && getBytes(element) == 1 &&
        !isKMajor(op, operand))
      return llvm::formatv("takes {0} only K-major, but operand {1}-major",
                           type.getElementType(),
                           operand == 0 ? "A is M" : "B is N");
  return "";
}

/// The least size of an accumulator along each dimension, leaving out 1.
static FailureOr<std::array<unsigned, 2>>
findSmallestShape(const Kernel &kernel) {
  std::array<unsigned, 2> smallest = {UINT_MAX, UINT_MAX};
  for (Operation *op : kernel.collect<TileOpInterface>()) {
    auto type = op->getNumResults()
                    ? dyn_cast<AccType>(op->getResult(0).getType())
                    : AccType();
    if (!type)
      continue;
    int64_t own =
        ShapedType::getNumElements(type.getShape()) / kernel.getNumThreads();
    if (own > kMostElementsPerThread)
      return op->emitOpError()
             << "gives each of " << kernel.getNumThreads() << " threads " << own
             << " elements, but at most " << kMostElementsPerThread
             << " fit; use more threads or a smaller tile";
    for (auto [least, size] : llvm::zip(smallest, type.getShape()))
      least = size == 1 ? least : std::min<unsigned>(least, size);
  }
  return smallest;
}

std::optional<EngineChoice> lane::chooseEngine(const Kernel &kernel) {
  const Target &target = kernel.getTarget();
  std::optional<std::array<unsigned, 2>> shape = findSmallestShape(kernel);
  if (!shape)
    return std::nullopt;
  SmallVector<MmaOp> multiplies = kernel.collect<MmaOp>();
  unsigned subgroups = kernel.getNumThreads() / kernel.getWaveSize();
  Operation *blamed = multiplies.empty() ? nullptr : multiplies.front();
  std::string reason;
  for (Engine engine : {Engine::Tcgen05, Engine::Wgmma, Engine::MmaSync,
                        Engine::Mfma, Engine::Wmma, Engine::Plain}) {
    if ((engine != Engine::Plain &&
         !findInstruction(target, engine, Element::F16)) ||
        (engine == Engine::Tcgen05 && multiplies.empty()))
      continue;
    std::optional<AccLayout> layout = planAccumulators(
        engine, kernel.getWaveSize(), subgroups, (*shape)[0], (*shape)[1]);
    std::string obstacle;
    if (!layout)
      obstacle =
          llvm::formatv("needs {0}, and 16 x 16 elements or more for each",
                        engine == Engine::Tcgen05 ? "128 rows and 4 subgroups"
                        : engine == Engine::Wgmma ? "64 rows and 4 subgroups"
                                                  : "a subgroup");
    for (MmaOp op : multiplies) {
      if (!obstacle.empty())
        break;
      obstacle = findObstacle(target, engine, op);
      if (!obstacle.empty() && reason.empty())
        blamed = op;
    }
    if (!layout || !obstacle.empty()) {
      reason =
          reason.empty() ? (stringify(engine) + " " + obstacle).str() : reason;
      continue;
    }
    if (reason.empty() && engine == Engine::Plain &&
        target.getVendor() != Vendor::Generic)
      reason =
          ("Lanewise knows no matrix instruction of " + target.getName()).str();
    if (blamed && !reason.empty())
      emitRemark(blamed->getLoc()) << "this kernel multiplies with "
                                   << stringify(engine) << ", as " << reason;
    return EngineChoice{engine, *layout};
  }
  kernel.getOp()->emitError()
      << "the smallest accumulator of this kernel is " << (*shape)[0] << " x "
      << (*shape)[1] << ", but each of its " << subgroups
      << " subgroups needs 16 x 16 elements; use fewer threads";
  return std::nullopt;
}

/// The multiplies that read tile `number` of `ring`, with their operand.
static SmallVector<std::pair<MmaOp, unsigned>> findReaders(RingOp ring,
                                                           unsigned number) {
  SmallVector<std::pair<MmaOp, unsigned>> readers;
  for (Operation *user : ring->getUsers())
    if (isa<RingWaitOp>(user))
      for (OpOperand &use : user->getResult(number).getUses())
        readers.emplace_back(cast<MmaOp>(use.getOwner()),
                             use.getOperandNumber());
  return readers;
}

static void remarkOnHints(const TileKernel &tiles, DescriptorOp op) {
  auto ignore = [&](StringRef hint, const Twine &why) {
    emitRemark(op.getLoc()) << hint << " is ignored on "
                            << tiles.getTarget().getName() << ", " << why;
  };
  if (std::optional<TensorMapSwizzleKind> swizzle = op.getSwizzle();
      swizzle && !tiles.has(Feature::CpAsync))
    ignore(stringifyEnum(*swizzle), "which lays tiles out in its own way");
  if (op.getL2promo() != TensorMapL2PromoKind::L2PROMO_NONE &&
      (!tiles.has(Feature::CpAsync) || tiles.has(Feature::Tma)))
    ignore(stringifyEnum(op.getL2promo()),
           tiles.has(Feature::Tma) ? "as a kernel cannot set it in a tensor map"
                                   : "which has no such setting");
}

/// The workgroups that will share each load of `part`.
static FailureOr<unsigned> choosePeers(const TileKernel &tiles,
                                       const Part &part) {
  DescriptorOp op = part.tensor.op;
  int64_t peers =
      op.getPeers() ? evaluateConstant(op.getPeers()).value_or(0) : 1;
  if (!llvm::is_contained({1, 2, 4}, peers))
    return op.emitOpError("needs a constant 1, 2 or 4 for 'peers'");
  if (peers == 1 || !tiles.has(Feature::Tma))
    return 1U;
  Operation *kernel = tiles.kernel.getOp();
  for (auto other : tiles.kernel.collect<DescriptorOp>())
    if (other.getPeers() && !llvm::is_contained<std::optional<int64_t>>(
                                {1, peers}, evaluateConstant(other.getPeers())))
      return op.emitOpError("has other 'peers' than another descriptor; use 1 "
                            "or the same number");
  if (auto cluster =
          kernel->getAttrOfType<DenseI32ArrayAttr>("nvvm.cluster_dim");
      cluster && (cluster.empty() || cluster[0] != peers ||
                  llvm::product_of(cluster.asArrayRef()) != peers))
    return op.emitOpError()
           << "has " << peers
           << " 'peers' along x, but the kernel's nvvm.cluster_dim is "
           << cluster << "; make them agree, or drop the attribute";
  if (isa<gpu::GPUFuncOp>(kernel) && part.layout.outer >= 8 * peers)
    return unsigned(peers);
  emitRemark(op.getLoc())
      << "each workgroup loads this tile for itself; sharing it needs a "
         "gpu.func, and 8 rows for each peer";
  return 1U;
}

static FailureOr<Part> planPart(const TileKernel &tiles, RingOp ring,
                                unsigned number, const Tensor &tensor) {
  DescriptorOp op = tensor.op;
  remarkOnHints(tiles, op);
  auto readers = findReaders(ring, number);
  auto isMNMajor = [](std::pair<MmaOp, unsigned> use) {
    return !isKMajor(use.first, use.second);
  };
  bool isAlwaysMNMajor = !readers.empty() && llvm::all_of(readers, isMNMajor);
  bool transposes = hasTransposingRead(
      tiles.getTarget(), getElement(ring.getType().getTiles()[number]));

  unsigned width = 0, rowBytes = tensor.columns * tensor.elementBytes;
  if (std::optional<TensorMapSwizzleKind> swizzle = op.getSwizzle();
      swizzle && tiles.has(Feature::CpAsync))
    width = kChunkBytes << unsigned(*swizzle);
  if (width > rowBytes)
    return op.emitOpError() << "has a swizzle of " << width
                            << " bytes, but a row of its tile has " << rowBytes
                            << "; narrow it, or leave it out";
  Part part = {tensor, SharedLayout::getSwizzled(tensor.rows, tensor.columns,
                                                 tensor.elementBytes, width)};
  if (tiles.has(Feature::Tdm)) {
    part.layout = SharedLayout::getPadded(
        tensor.rows, tensor.columns, tensor.elementBytes,
        kChunkBytes * (isAlwaysMNMajor ? 2 : 1));
  } else if (tiles.engine == Engine::Mfma && isAlwaysMNMajor) {
    part.isTurned = !transposes;
    part.layout =
        transposes
            ? SharedLayout::getForTransposingRead(tensor.rows, tensor.columns)
            : SharedLayout::getSwizzled(tensor.columns, tensor.rows,
                                        tensor.elementBytes);
  }
  bool readsFragments = llvm::is_contained(
      {Engine::MmaSync, Engine::Mfma, Engine::Wmma}, tiles.engine);
  if (readsFragments && !transposes && !part.isTurned &&
      llvm::any_of(readers, isMNMajor))
    emitRemark(op.getLoc())
        << "this MN-major operand of " << tensor.element
        << " is read one element at a time on " << tiles.getTarget().getName()
        << "; a K-major one is faster";
  std::optional<unsigned> peers = choosePeers(tiles, part);
  if (!peers)
    return failure();
  part.peers = *peers;
  return part;
}

std::unique_ptr<Ring> lane::createRing(TileKernel &tiles, RingOp op,
                                       ArrayRef<const Tensor *> tensors,
                                       TensorMaps &maps) {
  int64_t stages = evaluateConstant(op.getStages()).value_or(0);
  if (stages < 1 || stages > kMostStages) {
    op.emitOpError() << "needs a constant number of stages, from 1 to "
                     << kMostStages;
    return nullptr;
  }
  RingPlan plan = {unsigned(stages),
                   {},
                   llvm::count_if(op->getUsers(), llvm::IsaPred<RingWaitOp>) ==
                       1};
  for (auto [number, tensor] : llvm::enumerate(tensors)) {
    std::optional<Part> part = planPart(tiles, op, number, *tensor);
    if (!part)
      return nullptr;
    plan.parts.push_back(*part);
  }
  if (tiles.has(Feature::Tma))
    return createTmaRing(tiles, std::move(plan), maps);
  if (tiles.has(Feature::CpAsync))
    return createCpAsyncRing(tiles, std::move(plan));
  if (tiles.has(Feature::Tdm))
    return createTdmRing(tiles, std::move(plan));
  if (tiles.has(Feature::LoadToLds) &&
      llvm::none_of(plan.parts, [](const Part &part) { return part.isTurned; }))
    return createLoadToLdsRing(tiles, std::move(plan));
  if (tiles.has(Feature::Mfma))
    return createRegisterRing(tiles, std::move(plan));
  return std::make_unique<CountedRing>(tiles, std::move(plan));
}

//===- Notes.cpp - What each step writes on the tile ops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Notes.h"

#include "Dialect/PeerStride.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using tile::TileLayoutAttr;

constexpr StringLiteral kLayout = "lane_tile.layout",
                        kInstruction = "lane_tile.instruction",
                        kTransport = "lane_tile.transport",
                        kPeers = "lane_tile.peers";

plan::TileLayout lane::getLayout(Operation *op) {
  return op->getAttrOfType<TileLayoutAttr>(kLayout).getValue();
}

void lane::setLayout(Operation *op, const plan::TileLayout &layout) {
  op->setDiscardableAttr(kLayout,
                         TileLayoutAttr::get(op->getContext(), layout));
}

plan::Element lane::getElement(MmaOp op) {
  if (op.getFp4())
    return plan::Element::E2M1Pair;
  return getElement(getElementType(op.getA()), op.getTf32());
}

const plan::MatrixInstruction *lane::getInstruction(MmaOp op) {
  auto name = op->getAttrOfType<StringAttr>(kInstruction);
  if (!name)
    return nullptr;
  for (plan::Element element :
       listWider(getElement(op),
                 op.isScaled() ? plan::Form::Scaled : plan::Form::Dense))
    if (const plan::MatrixInstruction *found = findInstruction(name, element))
      return found;
  return nullptr;
}

void lane::setInstruction(MmaOp op,
                          const plan::MatrixInstruction *instruction) {
  op->setDiscardableAttr(
      kInstruction,
      StringAttr::get(op.getContext(), instruction
                                           ? instruction->name
                                           : stringify(plan::Engine::Plain)));
}

plan::Engine lane::getEngine(MmaOp op) {
  const plan::MatrixInstruction *instruction = getInstruction(op);
  return instruction ? instruction->engine : plan::Engine::Plain;
}

Home lane::getHome(AccToTileOp op) {
  if (notes::kColumn.isOn(op))
    return Home::TensorMemory;
  return getLayout(op).count(plan::Source::Offset) > 1 ? Home::WorkgroupMemory
                                                       : Home::Registers;
}

RingPlan RingPlan::get(RingOp op) {
  RingPlan plan = {
      op->getAttrOfType<tile::TransportAttr>(kTransport).getValue()};
  plan.stages = getConstantIntValue(op.getStages()).value_or(1);
  // The period of the widest swizzle, which works on addresses; also what one
  // wave's copy of a buffer writes.
  plan.alignment = plan.transport == tile::Transport::Windows ||
                           plan.transport == tile::Transport::Plain
                       ? plan::kChunkBytes
                       : 1024;
  for (auto [layout, peers, descriptor] : llvm::zip_equal(
           op->getAttrOfType<ArrayAttr>(kLayout).getAsRange<TileLayoutAttr>(),
           op->getAttrOfType<DenseI32ArrayAttr>(kPeers).asArrayRef(),
           op.getDescriptors())) {
    plan::Panels panels(layout.getValue(),
                        getBytes(getElementType(descriptor)));
    plan.tiles.push_back(
        {panels, unsigned(peers),
         peers == 1 ? 1 : getPeerStride(descriptor.getDefiningOp()),
         plan.stageBytes});
    plan.stageBytes += llvm::alignTo(panels.getBytes(), plan.alignment);
  }
  return plan;
}

void RingPlan::set(RingOp op) const {
  Builder b(op);
  SmallVector<Attribute> layouts;
  SmallVector<int32_t> peers;
  for (const Tile &tile : tiles) {
    layouts.push_back(b.getAttr<TileLayoutAttr>(tile.panels.layout));
    peers.push_back(int32_t(tile.peers));
  }
  op->setDiscardableAttr(kTransport, b.getAttr<tile::TransportAttr>(transport));
  op->setDiscardableAttr(kLayout, b.getArrayAttr(layouts));
  op->setDiscardableAttr(kPeers, b.getDenseI32ArrayAttr(peers));
}

static std::pair<ArrayRef<int64_t>, Type> describe(Value value) {
  return TypeSwitch<Type, std::pair<ArrayRef<int64_t>, Type>>(value.getType())
      .Case<AccType, DescriptorType, TileType>([](auto type) {
        return std::pair(type.getShape(), type.getElementType());
      });
}

plan::Place lane::getShape(Value value) {
  ArrayRef<int64_t> shape = describe(value).first;
  return {unsigned(shape[0]), unsigned(shape[1])};
}

Type lane::getElementType(Value value) { return describe(value).second; }

bool lane::isMadeInLoop(Value descriptor) {
  for (Operation *outer = descriptor.getParentBlock()->getParentOp();
       !Kernel::isKernel(outer); outer = outer->getParentOp())
    if (isa<LoopLikeOpInterface>(outer))
      return true;
  return false;
}

RingOp lane::findRing(Value value) {
  if (auto wait = value.getDefiningOp<RingWaitOp>())
    value = wait.getRing();
  if (auto stream = value.getDefiningOp<RingStreamOp>())
    value = stream.getRing();
  return value.getDefiningOp<RingOp>();
}

SmallVector<OpOperand *> lane::findReaders(RingOp ring, unsigned number) {
  SmallVector<OpOperand *> readers;
  SmallVector<Operation *> users(ring->getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<RingStreamOp>(user))
      llvm::append_range(users, user->getUsers());
    if (isa<RingWaitOp>(user))
      llvm::append_range(
          readers, llvm::make_pointer_range(user->getResult(number).getUses()));
  }
  return readers;
}

unsigned lane::countWorkers(const Kernel &kernel) {
  for (auto roles : kernel.getBody().getOps<tile::RolesOp>())
    return roles.getSubgroups().front();
  return kernel.getNumThreads() / kernel.getWaveSize();
}

void lane::explain(std::vector<Trace> *traces, const Kernel &kernel,
                   Operation *op, const Twine &text) {
  if (traces)
    traces
        ->emplace_back(op->getLoc(), op->getName().getStringRef().str(),
                       kernel.getTarget())
        .summary = text.str();
}

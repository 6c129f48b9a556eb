//===- Products.cpp - An instruction for each product ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Products.h"

#include "Support/Remarks.h"
#include "Tiles/InFlight.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// Tensor memory has this many rows and columns of 32 bits.
constexpr unsigned kTensorRows = 128, kTensorColumns = 512;

bool lane::staysAccumulator(OpOperand &use) {
  auto multiply = dyn_cast<MmaOp>(use.getOwner());
  return multiply && use.getOperandNumber() == 0 &&
         multiply.getExtras().empty() &&
         use.get().getDefiningOp<AccToTileOp>() &&
         multiply.getKDimension(0) == 1 && getInstruction(multiply);
}

/// AMD's sparse instructions have a result of their own layout, so they serve
/// only a chain that is sparse throughout.
static const MatrixInstruction *chooseInstruction(const Target &target,
                                                  Engine engine, MmaOp op,
                                                  const Chain &chain) {
  if (const MatrixInstruction *sparse =
          findInstruction(target, engine, getElement(op), Form::Sparse);
      sparse && op.getMeta() &&
      (!sparse->givesRunsOfRows() ||
       llvm::all_of(chain.multiplies,
                    [](MmaOp other) { return bool(other.getMeta()); })))
    return sparse;
  return findServingInstruction(target, engine, getElement(op),
                                op.isScaled() ? Form::Scaled : Form::Dense);
}

/// Why `engine` cannot run `op`; empty if it can.
static std::string findObstacle(const Target &target, Engine engine, MmaOp op,
                                const Chain &chain) {
  Type type = getElementType(op.getA());
  const MatrixInstruction *instruction =
      chooseInstruction(target, engine, op, chain);
  if (!instruction && op.isScaled())
    return ("takes no scales on " + target.getName()).str();
  if (op.isScaled() && engine == Engine::Tcgen05 &&
      getShape(op)[1] % kTensorRows != 0)
    return "takes scales only for a multiple of 128 columns";
  if (!instruction && findInstruction(target, engine, getElement(type, true)))
    return "takes f32 only as tf32, which is not allowed here";
  if (!instruction)
    return llvm::formatv("takes no {0} on {1}", type, target.getName());
  if (isAsynchronous(engine) &&
      getShape(op.getB())[op.getKDimension(1)] % instruction->k != 0)
    return llvm::formatv("needs a K that is a multiple of {0}", instruction->k);
  for (unsigned operand : {0, 1}) {
    std::optional<Layout> layout =
        cast<TileType>(op.getOperand(operand).getType()).getLayout();
    if (needsKMajor(engine, getElement(op)) && layout &&
        op.getKDimension(operand) != (layout == Layout::RowMajor))
      return llvm::formatv("takes {0} only K-major, but operand {1}-major",
                           type, operand == 0 ? "A is M" : "B is N");
  }
  return "";
}

static std::string findObstacle(const Kernel &kernel, Engine engine,
                                const Chain &chain, bool fitsTensorMemory) {
  if (engine == Engine::Plain)
    return "";
  for (MmaOp op : chain.multiplies)
    if (std::string obstacle =
            findObstacle(kernel.getTarget(), engine, op, chain);
        !obstacle.empty())
      return obstacle;
  if (!planResult(engine, kernel.getWaveSize(), countWorkers(kernel),
                  getShape(chain.members.front()), false))
    return llvm::formatv("needs multiples of {0} rows and of 4 subgroups",
                         engine == Engine::Tcgen05 ? kTensorRows : 64);
  if (isAsynchronous(engine) && chain.forks)
    return "adds in place, and this accumulator is multiplied into twice";
  if (engine == Engine::Tcgen05 && chain.entries.size() > 1)
    return "adds in place, and this accumulator starts in several";
  if (engine == Engine::Tcgen05 && !fitsTensorMemory)
    return llvm::formatv("has only {0} columns of tensor memory",
                         kTensorColumns);
  return "";
}

/// Sets the best instruction that serves, and gives the reason if the chip has
/// a better one.
static std::string chooseEngine(const Kernel &kernel, const Chain &chain,
                                bool fitsTensorMemory) {
  const Target &target = kernel.getTarget();
  std::string reason;
  for (Engine engine : kEngines) {
    if (engine != Engine::Plain &&
        !findInstruction(target, engine, Element::F16))
      continue;
    if (std::string obstacle =
            findObstacle(kernel, engine, chain, fitsTensorMemory);
        !obstacle.empty()) {
      if (reason.empty())
        reason = (stringify(engine) + " " + obstacle).str();
      continue;
    }
    for (MmaOp op : chain.multiplies)
      setInstruction(op, chooseInstruction(target, engine, op, chain));
    if (reason.empty() && engine == Engine::Plain &&
        target.getVendor() != Vendor::Generic)
      return ("Lanewise knows no matrix instruction of " + target.getName())
          .str();
    break;
  }
  return reason;
}

/// Sets the columns of `chains` and of their operands A, if they all fit.
static bool placeInTensorMemory(const Kernel &kernel,
                                ArrayRef<const Chain *> chains) {
  Timeline timeline(kernel);
  InFlight inFlight(kernel);
  SmallVector<Buffer> buffers;
  SmallVector<SmallVector<Operation *>> owners;
  auto start = [&](Operation *op, Value matrix) {
    auto [rows, columns] = getShape(matrix);
    return timeline.start(
        op, rows / kTensorRows * columns * getBytes(getElementType(matrix)) / 4,
        /*alignment=*/16);
  };
  for (const Chain *chain : chains) {
    Buffer sum = start(chain->entries.front()->getOwner(), chain->members[0]);
    for (OpOperand *link : chain->links)
      timeline.extend(sum, *link);
    for (Value member : chain->members)
      timeline.extend(sum, isa<OpResult>(member)
                               ? member.getDefiningOp()
                               : member.getParentBlock()->getParentOp());
    for (MmaOp op : chain->multiplies) {
      inFlight.extend(timeline, sum, op);
      if (!staysAccumulator(op.getAMutable()))
        continue;
      Operation *tile = op.getA().getDefiningOp();
      Buffer &operand = buffers.emplace_back(start(tile, op.getA()));
      timeline.extend(operand, op.getAMutable());
      inFlight.extend(timeline, operand, tile);
      owners.push_back({tile});
    }
    buffers.push_back(sum);
    owners.emplace_back(chain->multiplies.begin(), chain->multiplies.end());
  }
  unsigned total = pack(buffers);
  if (llvm::any_of(kernel.collect<MmaOp>(),
                   [](MmaOp op) { return !op.getExtras().empty(); }))
    total = llvm::alignTo(total, kExtraColumns) + kExtraColumns;
  if (total > kTensorColumns)
    return false;
  notes::kColumn.set(kernel.getOp(), total);
  for (auto [buffer, ops] : llvm::zip_equal(buffers, owners))
    for (Operation *op : ops)
      notes::kColumn.set(op, buffer.offset);
  return true;
}

static void remarkOnOperands(const Target &target, MmaOp op) {
  const MatrixInstruction *instruction = getInstruction(op);
  if (!instruction)
    return;
  StringRef engine = stringify(instruction->engine);
  if (instruction->element != getElement(op))
    emitFallback(op.getLoc(), Stage::Lower, "WidenedOperands")
        << "this widens its operands to 16 bits in registers, as " << engine
        << (op.isScaled()
                ? " takes no scales on "
                : llvm::formatv(" takes no {0} on ", getElementType(op.getA()))
                      .str())
        << target.getName();
  if (!op.getMeta() || instruction->isSparse())
    return;
  Remark remark = emitFallback(op.getLoc(), Stage::Lower, "DenseMultiply");
  remark << "this fills in the zeros of its sparse operand, as ";
  if (findInstruction(target, instruction->engine, getElement(op),
                      Form::Sparse))
    remark << "a dense multiply adds into the same accumulator";
  else
    remark << "Lanewise knows no sparse " << engine << " of "
           << target.getName();
}

void lane::chooseInstructions(const Kernel &kernel, ArrayRef<Chain> chains) {
  DenseMap<const Chain *, std::string> reasons;
  SmallVector<const Chain *> inTensorMemory;
  for (const Chain &chain : chains) {
    reasons[&chain] = chooseEngine(kernel, chain, /*fitsTensorMemory=*/true);
    if (getEngine(chain.multiplies.front()) == Engine::Tcgen05)
      inTensorMemory.push_back(&chain);
  }
  while (!inTensorMemory.empty() &&
         !placeInTensorMemory(kernel, inTensorMemory)) {
    const Chain *last = inTensorMemory.pop_back_val();
    reasons[last] = chooseEngine(kernel, *last, /*fitsTensorMemory=*/false);
  }
  for (const Chain &chain : chains)
    if (MmaOp first = chain.multiplies.front(); !reasons[&chain].empty())
      emitFallback(first.getLoc(), Stage::Lower, "OlderMultiply")
          << "this multiplies with " << stringify(getEngine(first)) << ", as "
          << reasons[&chain];
  for (auto op : kernel.collect<MmaOp>())
    remarkOnOperands(kernel.getTarget(), op);
}

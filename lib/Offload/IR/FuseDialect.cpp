//===- FuseDialect.cpp - The dialect between the steps --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/IR/FuseDialect.h"

#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::lane::fuse;

static ParseResult parseSameTypes(OpAsmParser &, ArrayRef<Type> given,
                                  SmallVectorImpl<Type> &types) {
  types.assign(given.begin(), given.end());
  return success();
}

static void printSameTypes(OpAsmPrinter &, Operation *, TypeRange, TypeRange) {}

static ParseResult
parsePlace(OpAsmParser &parser, AffineMapAttr &map,
           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &indices) {
  NamedAttrList unused;
  Attribute parsed;
  if (parser.parseAffineMapOfSSAIds(indices, parsed, "map", unused))
    return failure();
  map = cast<AffineMapAttr>(parsed);
  return success();
}

static void printPlace(OpAsmPrinter &printer, Operation *, AffineMapAttr map,
                       ValueRange indices) {
  printer << '[';
  printer.printAffineMapOfSSAIds(map, indices);
  printer << ']';
}

#include "Offload/IR/FuseOpsDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Offload/IR/FuseOps.cpp.inc"

void FuseDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Offload/IR/FuseOps.cpp.inc"
      >();
}

void FusionOp::build(OpBuilder &b, OperationState &state, StringRef kind,
                     ValueRange outputs, unsigned parts) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.kind = b.getStringAttr(kind);
  properties.operandSegmentSizes = {int32_t(outputs.size()), 0};
  state.addOperands(outputs);
  state.addTypes(outputs.getTypes());
  while (state.regions.size() < parts)
    state.addRegion();
}

SmallVector<WriteOp, 2> FusionOp::findWrites(unsigned output) {
  SmallVector<WriteOp, 2> writes;
  for (Region &part : getParts())
    for (auto write : part.getOps<WriteOp>())
      if (write.getOutput() == output)
        writes.push_back(write);
  return writes;
}

void FusionOp::addReason(const Twine &sentence) {
  std::string text = sentence.str();
  if (StringRef known = getReasons().value_or(""); !known.contains(text))
    setReasons(known.empty() ? text : (known + ". " + text).str());
}

static bool areAxes(ValueRange values) {
  return llvm::all_of(
      values, [](Value value) { return value.getDefiningOp<AxisOp>(); });
}

LogicalResult FusionOp::verifyRegions() {
  constexpr ptrdiff_t kMostAxes = 48;
  if (getParts().empty())
    return emitOpError("needs a part");
  for (Region &part : getParts()) {
    if (part.getNumArguments() != 0 ||
        llvm::range_size(part.getOps<AxisOp>()) > kMostAxes)
      return emitOpError() << "needs parts with no arguments, and at most "
                           << kMostAxes << " axes";
    for (Operation &op : part.front()) {
      if (auto reduce = dyn_cast<ReduceOp>(op);
          reduce && !(areAxes(reduce.getOver()) && areAxes(reduce.getAt())))
        return op.emitOpError("must name axes");
      if (auto fold = dyn_cast<FoldOp>(op);
          fold && !(areAxes(fold.getOver()) && areAxes(fold.getAt())))
        return op.emitOpError("must name axes");
    }
  }
  return success();
}

static bool isLinear(AffineExpr index) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return true;
  return isLinear(binary.getLHS()) &&
         (index.getKind() == AffineExprKind::Add
              ? isLinear(binary.getRHS())
              : index.getKind() == AffineExprKind::Mul &&
                    isa<AffineConstantExpr>(binary.getRHS()));
}

static LogicalResult verifyPlace(Operation *op, Value shaped, AffineMap map,
                                 ValueRange indices) {
  int64_t rank = cast<ShapedType>(shaped.getType()).getRank();
  if (map.getNumInputs() != indices.size() || map.getNumResults() != rank ||
      !llvm::all_of(map.getResults(), isLinear))
    return op->emitOpError() << "needs " << rank << " linear indices";
  return success();
}

LogicalResult ReadOp::verify() {
  AffineMap map = getMap();
  if (failed(verifyPlace(*this, getSource(), map, getIndices())))
    return failure();
  if (getFill() &&
      (getWindows().empty() || getFillAttr().getType() != getType()))
    return emitOpError("takes a fill of its own type, and only with windows");
  for (unsigned dimension : getWindows()) {
    bool isWindow = dimension < map.getNumResults() && !getMask();
    std::array<unsigned, 2> counts = {};
    for (auto [number, index] : llvm::enumerate(getIndices())) {
      if (!isWindow || !(number < map.getNumDims()
                             ? map.getResult(dimension).isFunctionOfDim(number)
                             : map.getResult(dimension).isFunctionOfSymbol(
                                   number - map.getNumDims())))
        continue;
      auto axis = index.getDefiningOp<AxisOp>();
      isWindow = axis && ++counts[axis.getReduced()] == 1;
    }
    if (!isWindow)
      return emitOpError("needs windows with no mask, each a dimension whose "
                         "subscript has up to one kept and one reduced axis");
  }
  return success();
}

void ReadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isa<MemRefType>(getSource().getType()))
    effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
}

LogicalResult WriteOp::verify() {
  ValueRange outputs = (*this)->getParentOfType<FusionOp>().getOutputs();
  std::optional<uint32_t> number = getOutput();
  if (number ? getMemory() || *number >= outputs.size() : !getMemory())
    return emitOpError("needs either memory, or an output of its fusion");
  Value shaped = number ? outputs[*number] : getMemory();
  if (getElementTypeOrSelf(shaped) != getElement().getType())
    return emitOpError() << "needs an element of " << shaped.getType();
  return verifyPlace(*this, shaped, getMap(), getIndices());
}

void WriteOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getMemory())
    effects.emplace_back(MemoryEffects::Write::get(), &getMemoryMutable()[0]);
  else
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult FoldOp::verifyRegions() {
  Block &step = getStep().front();
  if (!llvm::equal(step.getArgumentTypes(), getResultTypes()) ||
      !isa<YieldOp>(step.back()) ||
      !llvm::equal(step.back().getOperandTypes(), getResultTypes()))
    return emitOpError("needs a step that takes and yields its types");
  return success();
}

LogicalResult RunningOp::verifyRegions() {
  Block &body = getCombiner().front();
  if (!areAxes(getOver()) || !areAxes(getAt()))
    return emitOpError("must name axes");
  if (body.getNumArguments() != 2 * getTerms().size() || getTerms().empty() ||
      !llvm::equal(body.back().getOperandTypes(), getResultTypes()))
    return emitOpError("needs a combiner of its terms");
  if (getStarts().empty() ? getExclusive()
                          : getStarts().getTypes() != getResultTypes())
    return emitOpError("needs a start for each term");
  return success();
}

LogicalResult RankOp::verifyRegions() {
  if (!areAxes(getOperands().drop_front(getKeys().size())))
    return emitOpError("must name axes");
  Type key = getKey().getType();
  if (getKeys().empty() || getKeys().front().getType() != key ||
      (getComparator().empty()
           ? getKeys().size() != 1 || !key.isSignlessInteger() ||
                 key.getIntOrFloatBitWidth() > 64
           : getComparator().getNumArguments() != 2 * getKeys().size()))
    return emitOpError("needs a key of up to 64 bits, or a comparator");
  return success();
}

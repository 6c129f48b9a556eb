//===- FrontEnds.cpp - The ops of torch-mlir and of IREE ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/FrontEnds.h"

#include "Offload/Analysis/Orders.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Attribute FrontEndOp::find(StringRef name) const {
  auto properties =
      dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  return properties && properties.contains(name) ? properties.get(name)
                                                 : op->getAttr(name);
}

Tuple FrontEndOp::refuse(const Twine &need) const {
  return op->emitOpError("needs " + need), Tuple();
}

static bool isSet(const FrontEndOp &op, StringRef name) {
  auto flag = dyn_cast_if_present<BoolAttr>(op.find(name));
  return flag && flag.getValue();
}

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static std::optional<int64_t> findDimension(const FrontEndOp &op) {
  auto number = dyn_cast_if_present<IntegerAttr>(op.find("dimension"));
  if (number && number.getValue().ult(getType(op.outputs[0]).getRank()))
    return number.getValue().getSExtValue();
  return op.refuse("a dimension that its operands have"), std::nullopt;
}

/// Whether `op` has a region that takes each of `tensors`' elements twice, and
/// yields one value of the type `yielded`.
static bool checkRegion(const FrontEndOp &op, ValueRange tensors,
                        Type yielded) {
  SmallVector<Type> types;
  for (Value tensor : tensors)
    types.append(2, getElementTypeOrSelf(tensor));
  Block *body = op.op->getNumRegions() == 1 && op.op->getRegion(0).hasOneBlock()
                    ? &op.op->getRegion(0).front()
                    : nullptr;
  if (body && !body->empty() && llvm::equal(body->getArgumentTypes(), types) &&
      body->back().getOperandTypes() == TypeRange(yielded))
    return true;
  op.op->emitOpError() << "needs a region that takes (" << types
                       << ") and yields " << yielded;
  return false;
}

/// Gives `ours` a region that takes the elements of `tensors` twice.
template <typename OpT>
static Tuple finish(CodeBuilder &b, const FrontEndOp &op, OpT ours,
                    ValueRange tensors, function_ref<Tuple(ValueRange)> build) {
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&ours.getRegion());
  for (Value tensor : llvm::concat<Value>(tensors, tensors))
    body->addArgument(getElementTypeOrSelf(tensor), b.getLoc());
  YieldOp::create(b, build(body->getArguments()));
  if (Attribute schedule = op.find(kScheduleAttrName))
    ours->setDiscardableAttr(kScheduleAttrName, schedule);
  return succeeded(ours.verifyInvariants()) && succeeded(ours.verifyRegions())
             ? Tuple(ours->getResults())
             : Tuple();
}

static Tuple run(CodeBuilder &b, const FrontEndOp &op, ValueRange arguments) {
  return cloneRegion(b, op.op->getRegion(0), arguments);
}

static Value generate(CodeBuilder &b, Value like, Type element,
                      function_ref<Value(Tuple)> body) {
  auto op = tensor::GenerateOp::create(
      b, getType(like).clone(element),
      tensor::createDynamicDimValues(b, b.getLoc(), like));
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op.getBody());
  while (block->getNumArguments() < getType(like).getRank())
    block->addArgument(b.getIndexType(), b.getLoc());
  tensor::YieldOp::create(b, body(Tuple(block->getArguments())));
  return op;
}

/// The element of `tensor`, or where `condition` fails that of `other`.
static Value extractOr(CodeBuilder &b, Value condition, Value tensor,
                       function_ref<Tuple()> locate, Value other,
                       ValueRange at) {
  return b.choose(
      condition,
      [&] { return Tuple{tensor::ExtractOp::create(b, tensor, locate())}; },
      [&] { return Tuple{tensor::ExtractOp::create(b, other, at)}; })[0];
}

/// The second result is the last element of the first.
static Tuple importScan(CodeBuilder &b, const FrontEndOp &op) {
  std::optional<int64_t> dimension = findDimension(op);
  if (!dimension)
    return {};
  if (op.inputs.size() != 1 || op.outputs.size() != 2 ||
      getType(op.outputs[1]).getRank() + 1 !=
          getType(op.outputs[0]).getRank() ||
      getElementTypeOrSelf(op.outputs[1]) != getElementTypeOrSelf(op.inputs[0]))
    return op.refuse("one input, an output, and a total of one rank less");
  Type element = getElementTypeOrSelf(op.inputs[0]);
  if (!checkRegion(op, op.inputs, element))
    return {};
  bool isExclusive = !isSet(op, "inclusive");
  Tuple results =
      finish(b, op,
             TensorScanOp::create(b, *dimension, op.inputs, op.outputs[0],
                                  ValueRange(op.outputs).take_back(isExclusive),
                                  isExclusive),
             op.inputs, [&](ValueRange pair) { return run(b, op, pair); });
  if (results.empty())
    return {};
  Expression size =
      b.of(b.createOrFold<tensor::DimOp>(op.inputs[0], *dimension));
  results.push_back(generate(b, op.outputs[1], element, [&](const Tuple &at) {
    auto locate = [&] {
      Tuple last = at;
      last.insert(last.begin() + *dimension, size - 1);
      return last;
    };
    return extractOr(b, size != 0, results[0], locate, op.outputs[1], at);
  }));
  return results;
}

static Tuple importSort(CodeBuilder &b, const FrontEndOp &op) {
  std::optional<int64_t> dimension = findDimension(op);
  if (!dimension || !checkRegion(op, op.outputs, b.getI1Type()))
    return {};
  if (!op.inputs.empty() && op.inputs.size() != op.outputs.size())
    return op.refuse("an input for each output, or none");
  return finish(b, op,
                TensorSortOp::create(b, *dimension,
                                     op.inputs.empty() ? op.outputs : op.inputs,
                                     op.outputs),
                op.outputs, [&](ValueRange sides) {
                  Tuple pairs;
                  for (auto [left, right] :
                       llvm::zip(sides, sides.drop_front(op.outputs.size())))
                    pairs.append({left, right});
                  return run(b, op, pairs);
                });
}

/// Whether each element of `tensor` comes after all others.
static bool isLast(Value tensor, const Order &order) {
  Attribute value;
  Value splat = findSplat(tensor);
  if (!isa<BlockArgument>(order.getCompared()) ||
      !matchPattern(splat ? splat : tensor, m_Constant(&value)))
    return false;
  if (auto all = dyn_cast<SplatElementsAttr>(value))
    value = all.getSplatValue<Attribute>();
  if (auto number = dyn_cast<FloatAttr>(value))
    return number.getValue().isInfinity() &&
           number.getValue().isNegative() == order.isDescending;
  auto number = dyn_cast<IntegerAttr>(value);
  APInt bits = number ? number.getValue() : APInt(2, 1);
  if (order.isDescending)
    bits.flipAllBits();
  return number &&
         (order.isUnsigned ? bits.isMaxValue() : bits.isMaxSignedValue());
}

/// The outputs take part too, and of equal values the lower index wins. Front
/// ends give neither indices nor outputs that could matter.
static Tuple importTopK(CodeBuilder &b, const FrontEndOp &op) {
  std::optional<int64_t> dimension = findDimension(op);
  if (!dimension)
    return {};
  if (op.outputs.size() != 2 || op.inputs.empty() || op.inputs.size() > 2 ||
      !getElementTypeOrSelf(op.outputs[1]).isSignlessInteger() ||
      llvm::any_of(op.op->getOpOperands(), [&](OpOperand &use) {
        unsigned number = use.getOperandNumber();
        Value like =
            op.outputs[number < op.inputs.size() ? number
                                                 : number - op.inputs.size()];
        return getType(use.get()).getRank() !=
                   getType(op.outputs[0]).getRank() ||
               getElementTypeOrSelf(use.get()) != getElementTypeOrSelf(like);
      }))
    return op.refuse("values, perhaps their indices, and an output for each");
  if (!checkRegion(op, op.inputs[0], b.getI1Type()))
    return {};
  Tuple inputs = op.inputs;
  Type integer = getElementTypeOrSelf(op.outputs[1]);
  if (inputs.size() == 1)
    inputs.push_back(generate(b, inputs[0], integer, [&](Tuple at) {
      return b.of(at[*dimension]).resize(integer);
    }));
  std::optional<Order> order = Order::match(op.op->getRegion(0));
  int64_t length = getType(inputs[0]).getDimSize(*dimension);
  bool isPlain = op.inputs.size() == 1 && order &&
                 isLast(op.outputs[0], *order) &&
                 (ShapedType::isDynamic(length) ||
                  getType(op.outputs[0]).getDimSize(*dimension) <= length);
  if (!isPlain)
    for (auto [input, output] : llvm::zip_equal(inputs, op.outputs))
      input =
          tensor::ConcatOp::create(b, *dimension, ValueRange{output, input});
  return finish(b, op, TensorTopKOp::create(b, *dimension, inputs, op.outputs),
                inputs, [&](ValueRange x) -> Tuple {
                  Expression before = b.of(run(b, op, {x[0], x[2]})[0]);
                  if (isPlain)
                    return {before};
                  Expression ties = before == run(b, op, {x[2], x[0]})[0];
                  return {before.unless(ties, Expression(b, x[1]) < x[3])};
                });
}

namespace {
/// What the indices of a gather or a scatter say.
struct Lookups {
  SmallVector<int64_t> dimensions;
  int64_t batchRank = 0;
  /// Whether the last dimension of the indices counts `dimensions`.
  bool hasDepth = false;
};
} // namespace

static std::optional<Lookups> findLookups(const FrontEndOp &op, bool scatters) {
  Lookups found;
  Attribute map = op.find("dimension_map");
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(map))
    found.dimensions.assign(dense.asArrayRef());
  if (auto list = dyn_cast_if_present<ArrayAttr>(map))
    for (Attribute entry : list)
      found.dimensions.push_back(getConstantIntValue(entry).value_or(-1));
  auto refuse = [&] {
    op.refuse("a source, integer indices, perhaps a mask, one output, and a "
              "dimension_map that agree in their ranks");
    return std::nullopt;
  };
  if (op.inputs.size() < 2 || op.inputs.size() > 3 || op.outputs.size() != 1)
    return refuse();
  RankedTensorType indices = getType(op.inputs[1]),
                   whole = getType(scatters ? op.outputs[0] : op.inputs[0]),
                   parts = getType(scatters ? op.inputs[0] : op.outputs[0]);
  auto depth = int64_t(found.dimensions.size());
  // IREE may leave out a depth of 1, which the window's rank then shows.
  found.hasDepth =
      indices.getRank() != 0 &&
      (depth > 1 ||
       (indices.getShape().back() == 1 &&
        (indices.getRank() > 1 || parts.getRank() != whole.getRank())) ||
       op.op->getName().getDialectNamespace() == kTorchDialect);
  found.batchRank = indices.getRank() - found.hasDepth;
  int64_t window = parts.getRank() - found.batchRank;
  if (!indices.getElementType().isSignlessIntOrIndex() || window < 0 ||
      window > whole.getRank() ||
      whole.getElementType() != parts.getElementType() ||
      depth != (found.hasDepth ? indices.getShape().back() : 1) ||
      (op.inputs.size() == 3 &&
       (getType(op.inputs[2]).getRank() != found.batchRank ||
        !getElementTypeOrSelf(op.inputs[2]).isSignlessInteger())) ||
      llvm::any_of(found.dimensions, [&](int64_t dimension) {
        return dimension < 0 || dimension >= whole.getRank();
      }))
    return refuse();
  return found;
}

/// Looks through the concatenation that has joined the columns.
static Value takeColumn(CodeBuilder &b, Value indices, int64_t column) {
  RankedTensorType type = getType(indices);
  int64_t last = type.getRank() - 1;
  if (auto joined = indices.getDefiningOp<tensor::ConcatOp>();
      joined && int64_t(joined.getDim()) == last &&
      llvm::all_of(joined.getInputs(), [](Value part) {
        return getType(part).getShape().back() == 1;
      }))
    return takeColumn(b, joined.getInputs()[column], 0);
  if (type.getShape().back() == 1) {
    SmallVector<ReassociationIndices> groups;
    for (int64_t dimension : llvm::seq(last))
      groups.push_back({dimension});
    if (last != 0)
      groups.back().push_back(last);
    return tensor::CollapseShapeOp::create(b, indices, groups);
  }
  SmallVector<OpFoldResult> offsets(last + 1, b.getIndexAttr(0)),
      steps(last + 1, b.getIndexAttr(1)),
      sizes = tensor::getMixedSizes(b, b.getLoc(), indices);
  offsets.back() = b.getIndexAttr(column);
  sizes.back() = steps.back();
  return tensor::ExtractSliceOp::create(b,
                                        type.clone(type.getShape().drop_back()),
                                        indices, offsets, sizes, steps);
}

static Value findMask(CodeBuilder &b, const FrontEndOp &op) {
  if (op.inputs.size() < 3)
    return {};
  return generate(b, op.inputs[2], b.getI1Type(), [&](const Tuple &at) {
    return b.of(tensor::ExtractOp::create(b, op.inputs[2], at)) != 0;
  });
}

static Tuple importScatter(CodeBuilder &b, const FrontEndOp &op) {
  std::optional<Lookups> lookups = findLookups(op, /*scatters=*/true);
  if (!lookups ||
      !checkRegion(op, op.outputs, getElementTypeOrSelf(op.outputs[0])))
    return {};
  Tuple indices(lookups->dimensions.size(), op.inputs[1]);
  for (auto [column, own] : llvm::enumerate(indices))
    own = lookups->hasDepth ? takeColumn(b, own, int64_t(column)) : own;
  Value mask = findMask(b, op);
  return finish(
      b, op,
      TensorScatterOp::create(b, lookups->dimensions, op.inputs[0], indices,
                              mask, op.outputs[0], isSet(op, "unique_indices")),
      op.outputs, [&](ValueRange x) { return run(b, op, {x[1], x[0]}); });
}

static Tuple importGather(CodeBuilder &b, const FrontEndOp &op) {
  std::optional<Lookups> lookups = findLookups(op, /*scatters=*/false);
  if (!lookups)
    return {};
  Value source = op.inputs[0], output = op.outputs[0], mask = findMask(b, op);
  return {generate(b, output, getElementTypeOrSelf(output), [&](Tuple at) {
    ValueRange batch = ValueRange(at).take_front(lookups->batchRank);
    auto locate = [&] {
      Tuple place(getType(source).getRank(), b.index(0));
      llvm::copy(ArrayRef(at).drop_front(batch.size()),
                 place.end() - (at.size() - batch.size()));
      for (auto [column, dimension] : llvm::enumerate(lookups->dimensions)) {
        Tuple entry(batch);
        entry.append(lookups->hasDepth, b.index(int64_t(column)));
        place[dimension] =
            Expression(b, tensor::ExtractOp::create(b, op.inputs[1], entry))
                .toIndex() +
            place[dimension];
      }
      return place;
    };
    return extractOr(b,
                     mask ? Value(tensor::ExtractOp::create(b, mask, batch))
                          : b.truth(true),
                     source, locate, output, at);
  })};
}

constexpr struct {
  StringLiteral name;
  Tuple (*import)(CodeBuilder &, const FrontEndOp &);
} kImporters[] = {{"attention", importAttention}, {"gather", importGather},
                  {"scan", importScan},           {"scatter", importScatter},
                  {"sort", importSort},           {"topk", importTopK}};

static bool isOfFrontEnd(OperationName name) {
  return llvm::is_contained({kTorchDialect, kIreeDialect},
                            name.getDialectNamespace());
}

std::string offload::adviseOnFrontEndOp(OperationName name) {
  if (!isOfFrontEnd(name))
    return "";
  return "Of this dialect, offloading takes " +
         llvm::join(
             llvm::map_range(kImporters, [](auto row) { return row.name; }),
             ", ") +
         " on tensors; let the front end decompose any other op into linalg";
}

LogicalResult offload::importFrontEndOps(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    const auto *row = llvm::find_if(kImporters, [&](const auto &own) {
      return own.name == op->getName().stripDialect();
    });
    if (!isOfFrontEnd(op->getName()) || row == std::end(kImporters))
      return success();
    ValueRange operands = op->getOperands();
    size_t count = std::min<size_t>(op->getNumResults(), operands.size());
    FrontEndOp own = {op, Tuple(operands.drop_back(count)),
                      Tuple(operands.take_back(count))};
    if (count == 0 ||
        ValueRange(own.outputs).getTypes() != op->getResultTypes() ||
        !llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
          return isa<RankedTensorType>(use.get().getType()) ||
                 (row->import == importAttention &&
                  use.getOperandNumber() == 3 && own.inputs.size() > 3);
        }))
      return op->emitOpError("is offloaded only on ranked tensors, with a "
                             "result for each output");
    CodeBuilder b(op->getLoc(), op);
    Tuple results = row->import(b, own);
    if (results.empty())
      return failure();
    op->replaceAllUsesWith(results);
    op->erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

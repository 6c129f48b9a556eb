//===- Boundary.cpp - Tensors that enter and leave a function -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr auto kIsTensor = llvm::IsaPred<TensorType>;
constexpr StringLiteral kLayoutAttrName =
    bufferization::BufferizationDialect::kBufferLayoutAttrName;

/// For each result, the argument that it is stored over, or null.
using Donations = SmallVector<BlockArgument>;

Type offload::toMemRef(Type type) {
  if (auto ranked = dyn_cast<RankedTensorType>(type))
    return MemRefType::get(ranked.getShape(), ranked.getElementType());
  auto unranked = dyn_cast<UnrankedTensorType>(type);
  return unranked ? UnrankedMemRefType::get(unranked.getElementType(), {})
                  : type;
}

Value offload::readTensor(CodeBuilder &b, Value memref) {
  return bufferization::ToTensorOp::create(
      b, memref::getTensorTypeFromMemRefType(memref.getType()), memref);
}

void offload::writeTensor(CodeBuilder &b, Value tensor, Value memref) {
  bufferization::MaterializeInDestinationOp::create(
      b, Type(), tensor, memref, /*restrict=*/false, /*writable=*/true);
}

static FailureOr<Donations> findDonations(func::FuncOp function) {
  Donations donations(function.getNumResults());
  for (BlockArgument argument : function.getArguments()) {
    Attribute given =
        function.getArgAttr(argument.getArgNumber(), kDonateAttrName);
    if (!given || function.getArgAttr(argument.getArgNumber(), kTensorAttrName))
      continue;
    auto refuse = [&] {
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " of '"
             << function.getName() << "' has " << kDonateAttrName << ", but ";
    };
    auto number = dyn_cast<IntegerAttr>(given);
    if (!kIsTensor(argument.getType()))
      return refuse() << "is no tensor; a memref can be written without it";
    if (!number || number.getValue().uge(donations.size()))
      return refuse() << given << " is not the number of a result; there are "
                      << donations.size() << ", counted from 0";
    size_t result = number.getValue().getZExtValue();
    if (Type type = function.getResultTypes()[result];
        type != argument.getType())
      return refuse() << "is " << argument.getType() << " while result "
                      << result << " is " << type << "; give both one type";
    if (BlockArgument other = std::exchange(donations[result], argument))
      return refuse() << "result " << result << " is stored over argument "
                      << other.getArgNumber() << " already";
  }
  return donations;
}

/// The memref for a tensor argument or result that has the attribute `layout`.
static FailureOr<Type> findMemRef(func::FuncOp function, Type tensor,
                                  Attribute layout) {
  auto dense = cast<MemRefType>(toMemRef(tensor));
  if (!layout)
    return dense;
  auto given = dyn_cast<MemRefLayoutAttrInterface>(layout);
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (!given || given.getAffineMap().getNumDims() != dense.getRank() ||
      failed(given.getStridesAndOffset(dense.getShape(), strides, offset)))
    return emitError(function.getLoc())
           << "'" << function.getName() << "' gives " << tensor << " the "
           << kLayoutAttrName << " " << layout
           << "; write one with a stride for each dimension, such as "
              "strided<[?, 1], offset: ?>";
  if (given.isIdentity())
    return dense;
  return Type(MemRefType::Builder(dense).setLayout(
      StridedLayoutAttr::get(function.getContext(), offset, strides)));
}

/// A tensor, and the number of one of its dimensions.
using Side = std::pair<Value, int64_t>;

/// For the dimensions of foreign ops' results, those of arguments that a linalg
/// op needs them to equal.
static DenseMap<Side, Side> findEqualSizes(func::FuncOp function) {
  DenseMap<Side, Side> equal;
  for (auto op : function.front().getOps<linalg::LinalgOp>())
    for (unsigned loop : llvm::seq(op.getNumLoops())) {
      SmallVector<std::pair<Value, unsigned>> all;
      op.mapIterationSpaceDimToAllOperandDims(loop, all);
      auto *known = llvm::find_if(
          all, [](auto own) { return isa<BlockArgument>(own.first); });
      for (Side own : all)
        if (known != all.end() && isHeld(own.first.getDefiningOp()))
          equal[own] = *known;
    }
  return equal;
}

/// Erases the foreign ops that no size needs.
static void dropHeldOps(func::FuncOp function,
                        const DenseMap<Side, Side> &equal) {
  for (auto op : collectHostOps<tensor::DimOp>(function))
    if (auto [tensor, number] =
            equal.lookup({op.getSource(), op.getConstantIndex().value_or(-1)});
        tensor) {
      CodeBuilder b(op.getLoc(), op);
      op->setOperands({tensor, Value(b.index(number))});
    }
  SmallVector<Operation *> ops = collectHostOps(function);
  for (Operation *op : llvm::reverse(ops))
    if (isHeld(op) ? op->use_empty() : isOpTriviallyDead(op))
      op->erase();
}

/// Keeps only the ops that the dynamic sizes of the results depend on.
static FailureOr<func::FuncOp>
extractSizes(func::FuncOp source, const Donations &donations, int64_t count) {
  func::FuncOp function = source.clone();
  function.setName((source.getName() + kSizesSuffix).str());
  CodeBuilder b(function.getLoc(), function.getContext());
  unsigned number = function.getNumArguments();
  function.removeResAttrsAttr();
  for (unsigned argument : llvm::seq(number))
    function.removeArgAttr(argument, kDonateAttrName);
  function.setType(b.getFunctionType(function.getArgumentTypes(), {}));
  (void)function.insertArgument(
      number, MemRefType::get(count, b.getIndexType()), {}, b.getLoc());

  Sizes sizes;
  function.walk([&](Operation *op) {
    if (llvm::hasSingleElement(op->getResults()) &&
        op->getResult(0).getType().isIntOrIndex())
      sizes.of(op->getResult(0));
  });
  DenseSet<Operation *> stores;
  for (Block &block : function) {
    auto exit = dyn_cast<func::ReturnOp>(block.getTerminator());
    if (!exit)
      continue;
    b.setInsertionPoint(exit);
    int64_t next = 0;
    for (auto [result, donor] : llvm::zip_equal(exit.getOperands(), donations))
      if (auto type = dyn_cast<RankedTensorType>(result.getType());
          type && !donor)
        for (unsigned dimension : llvm::seq(type.getRank()))
          if (type.isDynamicDim(dimension)) {
            Value size = sizes.build(b, sizes.of(result, dimension));
            stores.insert(memref::StoreOp::create(
                b, size, function.getArgument(number), Value(b.index(next++))));
          }
    exit->setOperands({});
  }

  // Nothing may be written twice, so a size must not depend on what is written.
  Operation *writer = nullptr, *reader = nullptr;
  function.getBody().walk([&](Operation *op) {
    if (op->use_empty() && !stores.contains(op) && !isMemoryEffectFree(op) &&
        !op->hasTrait<OpTrait::IsTerminator>() &&
        !hasEffect<MemoryEffects::Allocate>(op)) {
      if (!isa<cf::AssertOp>(op))
        writer = function;
      op->erase();
    }
  });
  DenseMap<Side, Side> equal = findEqualSizes(function);
  simplify(function);
  dropHeldOps(function, equal);
  function.getBody().walk([&](Operation *op) {
    if (isHeld(op)) {
      if (Operation *own = findHeld(op, source); !isPure(own))
        reader = own;
    } else if (isa<func::CallOp>(op) ||
               (writer && isa<memref::LoadOp, bufferization::ToTensorOp>(op))) {
      reader = op;
    }
  });
  if (!reader)
    return function;
  InFlightDiagnostic error =
      reader->emitOpError()
      << "decides the size of a result of '" << source.getName()
      << "', which the caller must know first; compute that size from the "
         "arguments, with no call and no memory that the function writes";
  error.report();
  function.erase();
  return failure();
}

static LogicalResult checkType(func::FuncOp function, Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor ||
      (tensor.hasRank() && !cast<RankedTensorType>(type).getEncoding() &&
       MemRefType::isValidElementType(tensor.getElementType())))
    return success();
  return emitError(function.getLoc())
         << "'" << function.getName() << "' takes or gives " << type
         << "; offloading needs ranked, dense tensors of numbers";
}

/// A view may start anywhere.
static void assertAligned(CodeBuilder &b, BlockArgument memref) {
  if (!cast<MemRefType>(memref.getType()).getLayout().isIdentity())
    return;
  Expression address =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, memref));
  cf::AssertOp::create(b, (address & 15) == 0,
                       ("argument " + Twine(memref.getArgNumber()) +
                        " must start at a multiple of 16 bytes")
                           .str());
}

/// Sets the types and attributes of all arguments at once, as each change of
/// one takes as long.
static LogicalResult convertArguments(func::FuncOp function,
                                      Donations &destinations) {
  CodeBuilder b(function.getLoc(), &function.front(), function.front().begin());
  SmallVector<DictionaryAttr> attributes, ofResults;
  for (BlockArgument argument : function.getArguments()) {
    NamedAttrList own(function.getArgAttrDict(argument.getArgNumber()));
    if (Type tensor = argument.getType(); kIsTensor(tensor)) {
      std::optional<Type> type =
          findMemRef(function, tensor, own.erase(kLayoutAttrName));
      if (!type)
        return failure();
      argument.setType(*type);
      own.set(kTensorAttrName, b.getUnitAttr());
      Value wrapper = readTensor(b, argument);
      argument.replaceAllUsesExcept(wrapper, wrapper.getDefiningOp());
      assertAligned(b, argument);
    }
    attributes.push_back(own.getDictionary(b.getContext()));
  }
  SmallVector<Type> results;
  for (auto [number, result, destination] :
       llvm::enumerate(function.getResultTypes(), destinations)) {
    if (!kIsTensor(result)) {
      results.push_back(result);
      ofResults.push_back(function.getResultAttrDict(number));
    } else if (!destination) {
      std::optional<Type> type = findMemRef(
          function, result, function.getResultAttr(number, kLayoutAttrName));
      if (!type)
        return failure();
      destination = function.front().addArgument(*type, b.getLoc());
      attributes.push_back(
          b.getDictionaryAttr({{kResultAttrName, b.getUnitAttr()}}));
      assertAligned(b, destination);
    }
  }
  function.setType(
      b.getFunctionType(function.front().getArgumentTypes(), results));
  function.setAllArgAttrs(attributes);
  function.setAllResultAttrs(ofResults);
  return success();
}

static void storeResults(func::ReturnOp exit, const Donations &destinations,
                         Sizes &sizes) {
  auto function = cast<func::FuncOp>(exit->getParentOp());
  CodeBuilder b(exit.getLoc(), exit);
  BitVector isStored(destinations.size());
  for (auto [number, result, destination] :
       llvm::enumerate(exit.getOperands(), destinations)) {
    if (!destination)
      continue;
    isStored.set(number);
    std::string source =
        function.getArgAttr(destination.getArgNumber(), kDonateAttrName)
            ? "of the argument that it is stored over"
            : ("that " + function.getName() + kSizesSuffix + " gives").str();
    for (auto [wanted, given] :
         llvm::zip_equal(sizes.getShape(result), sizes.getShape(destination))) {
      Expression size = sizes.build(b, wanted);
      cf::AssertOp::create(
          b, size == sizes.build(b, given),
          ("result " + Twine(number) + " must have the sizes " + source).str());
    }
    writeTensor(b, result, destination);
  }
  exit->eraseOperands(isStored);
}

FailureOr<func::FuncOp> offload::convertSignature(func::FuncOp function,
                                                  Sizes &sizes) {
  FunctionType type = function.getFunctionType();
  for (Type each :
       llvm::concat<const Type>(type.getInputs(), type.getResults()))
    if (failed(checkType(function, each)))
      return failure();
  std::optional<Donations> donations = findDonations(function);
  if (!donations)
    return failure();
  int64_t open = 0;
  for (auto [result, donor] : llvm::zip_equal(type.getResults(), *donations))
    if (kIsTensor(result) && !donor)
      open += int64_t(cast<TensorType>(result).getNumDynamicDims());
  std::optional<func::FuncOp> companion =
      open == 0 ? func::FuncOp() : extractSizes(function, *donations, open);
  if (!companion)
    return failure();
  OwningOpRef<func::FuncOp> owner(*companion);
  if (failed(convertArguments(function, *donations)))
    return failure();
  sizes.forget();
  for (Block &block : function)
    if (auto exit = dyn_cast<func::ReturnOp>(block.back()))
      storeResults(exit, *donations, sizes);
  return owner.release();
}

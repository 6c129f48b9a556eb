//===- Streams.cpp - The gpu ops that host code puts on a stream ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Streams.h"

#include "Support/MemRefs.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

/// A copy of `op` with a token as its last result, or without one.
static Operation *cloneWithToken(ImplicitLocOpBuilder &b,
                                 gpu::AsyncOpInterface op, bool hasToken) {
  SmallVector<Type> types(op->getResultTypes());
  types.resize(types.size() - bool(op.getAsyncToken()));
  if (hasToken)
    types.push_back(b.getType<gpu::AsyncTokenType>());
  return b.OpBuilder::create(op.getLoc(), op->getName().getIdentifier(),
                             op->getOperands(), types,
                             op->getAttrDictionary().getValue());
}

/// Upstream converts an op that takes one token and gives one. An allocation
/// that is shared with the host is the exception, and must have neither.
template <typename OpT>
static void putOnOneStream(OpT op) {
  auto alloc = dyn_cast<gpu::AllocOp>(*op);
  bool isShared = alloc && alloc.getHostShared(), isAsync(op.getAsyncToken());
  size_t dependencies = op.getAsyncDependencies().size();
  if (isAsync ? dependencies == 1 && !isShared
              : dependencies == 0 && (isShared || isa<gpu::LaunchFuncOp>(op)))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value token = gpu::WaitOp::create(b, b.getType<gpu::AsyncTokenType>(),
                                    op.getAsyncDependencies())
                    .getAsyncToken();
  op.getAsyncDependenciesMutable().assign(
      ValueRange(token).drop_front(isShared));
  SmallVector<Value> results = cloneWithToken(b, op, !isShared)->getResults();
  if (isShared)
    results.push_back(token);
  if (!isAsync)
    gpu::WaitOp::create(b, Type(), results.pop_back_val());
  op->replaceAllUsesWith(results);
  op.erase();
}

/// Calls the runtime's `name`, with the stream of `token` as the last argument.
/// This fails if the module has another function by that name.
static LogicalResult callOnStream(ImplicitLocOpBuilder &b, StringRef name,
                                  Value token,
                                  SmallVector<Value> arguments = {}) {
  arguments.push_back(UnrealizedConversionCastOp::create(
                          b, b.getType<LLVM::LLVMPointerType>(), token)
                          .getResult(0));
  std::optional<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
      b, token.getParentRegion()->getParentOfType<ModuleOp>(), name,
      llvm::to_vector(ValueRange(arguments).getTypes()),
      b.getType<LLVM::LLVMVoidType>());
  if (callee)
    LLVM::CallOp::create(b, *callee, arguments);
  return success(callee.has_value());
}

namespace {
/// Does a copy or a fill by calls of `mgpuMemcpy`, for each run of neighbours.
class RunCopier {
public:
  RunCopier(gpu::AsyncOpInterface op, MemRefType type)
      : b(op.getLoc(), op), op(op), pointer(b.getType<LLVM::LLVMPointerType>()),
        elementBytes(arith::ConstantIndexOp::create(
            b, int64_t(llvm::PowerOf2Ceil(getBufferBytes(
                   op, MemRefType::get({}, type.getElementType())))))) {}

  /// Calls `visit` with the address of each run in each of `memrefs`, and its
  /// bytes.
  void forEachRun(ArrayRef<Value> memrefs,
                  function_ref<void(ArrayRef<Value>, Value)> visit) {
    int64_t outer = 0;
    for (Value memref : memrefs) {
      auto type = cast<MemRefType>(memref.getType());
      outer =
          std::max(outer, type.getRank() - type.getNumContiguousTrailingDims());
    }
    if (outer != 0)
      emitFallback(op.getLoc(), Stage::Compile, "StridedCopy")
          << "'" << op->getName()
          << "' of a strided view makes a call of the runtime for each "
             "contiguous run; a dense memref takes one";
    SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
        b, op.getLoc(), memref::getMixedSizes(b, op.getLoc(), memrefs.front()));
    Value bytes = elementBytes;
    for (Value size : llvm::drop_begin(sizes, outer))
      bytes = arith::MulIOp::create(b, bytes, size);
    SmallVector<Value> zeros(outer, arith::ConstantIndexOp::create(b, 0)),
        ones(outer, arith::ConstantIndexOp::create(b, 1));
    scf::buildLoopNest(b, op.getLoc(), zeros, ArrayRef(sizes).take_front(outer),
                       ones, [&](OpBuilder &, Location, ValueRange at) {
                         visit(llvm::map_to_vector(memrefs,
                                                   [&](Value memref) {
                                                     return getAddress(memref,
                                                                       at);
                                                   }),
                               bytes);
                       });
  }

  Value getAddress(Value memref, ValueRange leadingIndices) {
    auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
    Value offset = metadata.getOffset();
    for (auto [index, stride] :
         llvm::zip(leadingIndices, metadata.getStrides()))
      offset = arith::AddIOp::create(b, offset,
                                     arith::MulIOp::create(b, index, stride));
    offset = arith::MulIOp::create(b, offset, elementBytes);
    return arith::AddIOp::create(
        b, memref::ExtractAlignedPointerAsIndexOp::create(b, memref), offset);
  }

  void copy(Value to, Value from, Value bytes) {
    SmallVector<Value> arguments;
    for (Value index : {to, from, bytes})
      arguments.push_back(arith::IndexCastOp::create(b, b.getI64Type(), index));
    for (Value &address : MutableArrayRef(arguments).take_front(2))
      address = LLVM::IntToPtrOp::create(b, pointer, address);
    call("mgpuMemcpy", arguments);
  }

  /// Copies the element at `seed`, and then doubles what is filled.
  void fill(Value to, Value seed, Value bytes) {
    copy(to, seed, arith::MinUIOp::create(b, bytes, elementBytes));
    scf::WhileOp::create(
        b, b.getIndexType(), elementBytes,
        [&](OpBuilder &, Location, ValueRange done) {
          scf::ConditionOp::create(
              b,
              arith::CmpIOp::create(b, arith::CmpIPredicate::ult, done[0],
                                    bytes),
              done);
        },
        [&](OpBuilder &, Location, ValueRange done) {
          Value more = arith::MinUIOp::create(
              b, done[0], arith::SubIOp::create(b, bytes, done[0]));
          copy(arith::AddIOp::create(b, to, done[0]), to, more);
          scf::YieldOp::create(b,
                               Value(arith::AddIOp::create(b, done[0], more)));
        });
  }

  /// Upstream would record an event for the token before these calls, so the
  /// host waits for them here.
  LogicalResult finish() {
    call("mgpuStreamSynchronize", {});
    op->replaceAllUsesWith(op.getAsyncDependencies());
    return success(isDeclared);
  }

  ImplicitLocOpBuilder b;

private:
  void call(StringRef name, SmallVector<Value> arguments) {
    isDeclared &= succeeded(callOnStream(
        b, name, op.getAsyncDependencies().front(), std::move(arguments)));
  }

  gpu::AsyncOpInterface op;
  Type pointer;
  Value elementBytes;
  /// False once the module has another function by the name of one that is
  /// called.
  bool isDeclared = true;
};
} // namespace

static LogicalResult split(gpu::MemcpyOp op) {
  MemRefType type = op.getDst().getType();
  if (type.getLayout().isIdentity() &&
      op.getSrc().getType().getLayout().isIdentity())
    return success();
  RunCopier copier(op, type);
  copier.forEachRun({op.getDst(), op.getSrc()},
                    [&](ArrayRef<Value> at, Value bytes) {
                      copier.copy(at[0], at[1], bytes);
                    });
  LogicalResult result = copier.finish();
  op.erase();
  return result;
}

/// The runtime fills only with 16 or 32 bits.
static LogicalResult split(gpu::MemsetOp op) {
  MemRefType type = op.getDst().getType();
  Type element = type.getElementType();
  if (type.getLayout().isIdentity() && element.isIntOrFloat() &&
      llvm::is_contained({16U, 32U}, element.getIntOrFloatBitWidth()))
    return success();
  RunCopier copier(op, type);
  Value seed = memref::AllocOp::create(copier.b, MemRefType::get({}, element));
  memref::StoreOp::create(copier.b, op.getValue(), seed);
  copier.forEachRun(op.getDst(), [&](ArrayRef<Value> at, Value bytes) {
    copier.fill(at[0], copier.getAddress(seed, {}), bytes);
  });
  LogicalResult result = copier.finish();
  memref::DeallocOp::create(copier.b, seed);
  op.erase();
  return result;
}

/// The token with which the stream of `token` began, as far as that shows.
static Value findStream(Value token) {
  while (auto op = token.getDefiningOp<gpu::AsyncOpInterface>()) {
    if (isa<gpu::WaitOp>(op) || op.getAsyncDependencies().size() != 1)
      break;
    token = op.getAsyncDependencies().front();
  }
  return token;
}

/// Upstream takes a token that comes out of a branch or a loop for an event,
/// and some of its passes refuse one. If it is of one stream on all paths, this
/// names that stream instead.
static void followStreams(Operation *op) {
  if (!isa<scf::IfOp, scf::ForOp>(op))
    return;
  for (unsigned number : llvm::reverse(llvm::seq(op->getNumResults()))) {
    OpResult result = op->getResult(number);
    if (!isa<gpu::AsyncTokenType>(result.getType()))
      continue;
    auto findYielded = [&](Region &region) {
      return findStream(region.front().getTerminator()->getOperand(number));
    };
    Value stream = findYielded(op->getRegion(0));
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      BlockArgument carried = loop.getRegionIterArg(number);
      if (stream != carried)
        continue;
      stream = loop.getInitArgs()[number];
      carried.replaceAllUsesWith(stream);
      loop.getBody()->eraseArgument(carried.getArgNumber());
      loop.getInitArgsMutable().erase(number);
    } else if (stream != findYielded(op->getRegion(1))) {
      continue;
    }
    result.replaceAllUsesWith(stream);
    for (Region &region : op->getRegions())
      region.front().getTerminator()->eraseOperand(number);
    BitVector erased(op->getNumResults());
    op = IRRewriter(op).eraseOpResults(op, erased.set(number));
  }
}

/// Canonicalization erases a wait for a stream's first token, although that may
/// now stand for the work on the stream. So the wait becomes its two calls.
static LogicalResult keepWait(gpu::WaitOp op) {
  if (op.getAsyncToken() || op.getAsyncDependencies().size() != 1)
    return success();
  Value token = op.getAsyncDependencies().front();
  auto start = token.getDefiningOp<gpu::WaitOp>();
  if (!start || !start.getAsyncDependencies().empty())
    return success();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (failed(callOnStream(b, "mgpuStreamSynchronize", token)) ||
      failed(callOnStream(b, "mgpuStreamDestroy", token)))
    return failure();
  op.erase();
  return success();
}

LogicalResult lane::legalizeStreamOps(Operation *root) {
  root->walk(followStreams);
  root->walk([](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp, gpu::MemsetOp,
              gpu::LaunchFuncOp>([](auto own) { putOnOneStream(own); });
  });
  WalkResult result = root->walk([](Operation *op) {
    return TypeSwitch<Operation *, WalkResult>(op)
        .Case<gpu::MemcpyOp, gpu::MemsetOp>([](auto own) { return split(own); })
        .Case(keepWait)
        .Default(WalkResult::advance());
  });
  return failure(result.wasInterrupted());
}

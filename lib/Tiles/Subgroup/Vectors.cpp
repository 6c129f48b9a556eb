//===- Vectors.cpp - Shares vector ops out among lanes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each thread runs a whole `vector.contract` or `vector.multi_reduction`. Where
// all lanes of a subgroup would compute the same, each computes a share
// instead. A share is read straight from memory where its vector was, stays a
// share through elementwise ops and loops, and is written straight back. Any
// other user gets the whole vector again, by shuffles.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Uniformity.h"
#include "Collectives/Combiner.h"
#include "Support/Remarks.h"
#include "Tiles/Steps.h"
#include "Tiles/Subgroup/MatrixBuilder.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// A vector of one dimension counts as a row.
static Place getSizes(Value vector) {
  ArrayRef<int64_t> shape = cast<VectorType>(vector.getType()).getShape();
  return {shape.size() == 2 ? unsigned(shape[0]) : 1, unsigned(shape.back())};
}

static bool isMatrix(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && !vector.isScalable() && vector.getRank() > 0 &&
         vector.getRank() <= 2 &&
         vector.getElementType().isSignlessIntOrFloat();
}

static bool isLargeVectorOp(Operation *op) {
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op))
    return countElements(reduction.getSourceVectorType()) >= 64 &&
           !reduction.getReductionDims().empty();
  auto product = dyn_cast<vector::ContractionOp>(op);
  return product && countElements(product.getAccType()) >= 64;
}

namespace {
/// How a contraction is C[M,N] += A[M,K] B[N,K].
struct Contraction {
  static std::optional<Contraction> match(vector::ContractionOp op);

  /// Before any widening that both share.
  Value factors[2];
  /// Whether each is given as [K,M] or [K,N].
  bool isTransposed[2];
};

class Distribution {
public:
  Distribution(const Kernel &kernel, std::vector<Trace> *traces)
      : kernel(kernel), traces(traces), b(kernel, kernel.getOp()),
        uniformity(kernel) {}

  /// The large ops that cannot be shared out get a remark.
  SmallVector<Operation *> findOps();
  void run(Block &block, const DenseSet<Operation *> &chosen);
  void finish();

private:
  bool isUniform(Operation *op) const;
  std::optional<TileLayout> findLayout(Value value,
                                       const DenseSet<Operation *> &chosen);
  const MatrixInstruction *findInstruction(vector::ContractionOp op);
  Share get(Value vector, const TileLayout &layout);
  Share applyElementwise(Operation *op, const TileLayout &layout);
  std::pair<Tuple, Value> locate(VectorTransferOpInterface op, Spot spot);
  void replace(Value vector, const Share &share);
  void lower(vector::ContractionOp op);
  void lower(vector::MultiDimReductionOp op);
  void lower(vector::TransferWriteOp op, const Share &share);
  void lower(scf::ForOp loop, const DenseSet<Operation *> &chosen);

  const Kernel &kernel;
  std::vector<Trace> *traces;
  MatrixBuilder b;
  Uniformity uniformity;
  /// The vectors that exist only as shares. Each is a cast of its share.
  llvm::MapVector<Value, Share> shares;
};
} // namespace

std::optional<Contraction> Contraction::match(vector::ContractionOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op.getKind() != vector::CombiningKind::ADD || maps[2].getNumDims() != 3 ||
      !llvm::all_of(op.getOperandTypes(), isMatrix) ||
      llvm::any_of(maps,
                   [](AffineMap map) { return map.getNumResults() != 2; }))
    return std::nullopt;
  bool swaps = !maps[0].isFunctionOfDim(maps[2].getDimPosition(0));
  Contraction form;
  for (unsigned side : {0, 1}) {
    form.factors[side] = op->getOperand(side ^ swaps);
    form.isTransposed[side] =
        maps[side ^ swaps].getResult(1) == maps[2].getResult(side);
    if (maps[side ^ swaps].isFunctionOfDim(maps[2].getDimPosition(1 - side)))
      return std::nullopt;
  }
  auto narrow = [](Value value) {
    Operation *source = value.getDefiningOp();
    return isa_and_present<arith::ExtFOp, arith::ExtSIOp>(source)
               ? source->getOperand(0)
               : value;
  };
  if (getElementTypeOrSelf(narrow(form.factors[0])) ==
      getElementTypeOrSelf(narrow(form.factors[1])))
    for (Value &factor : form.factors)
      factor = narrow(factor);
  return form;
}

bool Distribution::isUniform(Operation *op) const {
  return !isa<vector::MaskOp>(op->getParentOp()) &&
         uniformity.isConverged(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return uniformity.ofValue(operand) != Agreement::None;
         });
}

SmallVector<Operation *> Distribution::findOps() {
  return llvm::filter_to_vector(kernel.collect(), [&](Operation *op) {
    if (!isLargeVectorOp(op))
      return false;
    auto product = dyn_cast<vector::ContractionOp>(op);
    StringRef obstacle;
    if (!isUniform(op))
      obstacle = "the lanes of a subgroup may differ in its operands, or in "
                 "whether they reach it";
    else if (kernel.getNumThreads() && !kernel.hasOnlyFullSubgroups())
      obstacle = "the block is no whole number of subgroups";
    else if (product ? !Contraction::match(product)
                     : !isMatrix(op->getOperand(0).getType()))
      obstacle = "only sums of products of two matrices, and reductions of "
                 "one, are shared out";
    // A thread that reduces elements of its own does nothing amiss.
    if (!obstacle.empty() && (product || isUniform(op)))
      emitFallback(op->getLoc(), Stage::Lower, "NotShared")
          << "each thread runs all of this " << op->getName() << ", as "
          << obstacle;
    return obstacle.empty();
  });
}

const MatrixInstruction *
Distribution::findInstruction(vector::ContractionOp op) {
  Contraction form = Contraction::match(op).value_or(Contraction());
  Type element = getElementTypeOrSelf(form.factors[0]),
       sum = getElementTypeOrSelf(op.getAcc());
  if (element != getElementTypeOrSelf(form.factors[1]) ||
      sum.getIntOrFloatBitWidth() > 32)
    return nullptr;
  return b.findInstruction(element, /*allowsTf32=*/false);
}

static bool isElementwise(Operation *op) {
  return op && OpTrait::hasElementwiseMappableTraits(op) &&
         op->getNumResults() == 1 && isMemoryEffectFree(op) &&
         isMatrix(op->getResult(0).getType());
}

/// The layout that `value` will have, if it comes from a chosen product.
std::optional<TileLayout>
Distribution::findLayout(Value value, const DenseSet<Operation *> &chosen) {
  SetVector<Operation *> sources;
  sources.insert(value.getDefiningOp());
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next];
    if (auto product = dyn_cast_if_present<vector::ContractionOp>(op);
        product && chosen.contains(op))
      return b.getLayout(findInstruction(product), 2, getSizes(product));
    if (auto loop = dyn_cast_if_present<scf::ForOp>(op))
      for (Value yielded : loop.getYieldedValues())
        if (yielded.getType() == value.getType())
          sources.insert(yielded.getDefiningOp());
    if (isElementwise(op))
      for (Value operand : op->getOperands())
        sources.insert(operand.getDefiningOp());
  }
  return std::nullopt;
}

static bool isPlainTransfer(VectorTransferOpInterface op) {
  return op && !op.getMask() && isa<MemRefType>(op.getShapedType()) &&
         !isa<vector::MaskOp>(op->getParentOp()) &&
         op.getShapedType().getElementType().isIntOrFloat();
}

/// The indices in memory of the element at `spot`, and whether it exists.
std::pair<Tuple, Value> Distribution::locate(VectorTransferOpInterface op,
                                             Spot spot) {
  Tuple indices(op.getIndices());
  Expression exists = b.truth(true);
  AffineMap map = op.getPermutationMap();
  for (auto [number, expr] : llvm::enumerate(map.getResults())) {
    auto dimension = dyn_cast<AffineDimExpr>(expr);
    if (!dimension)
      continue;
    Value &index = indices[dimension.getPosition()];
    index = b.of(index) + spot[number + 2 - map.getNumResults()].toIndex();
    if (!op.isDimInBounds(number))
      exists =
          exists & (b.of(index) < b.createOrFold<memref::DimOp>(
                                      op.getBase(), dimension.getPosition()));
  }
  return {indices, exists};
}

Share Distribution::applyElementwise(Operation *op, const TileLayout &layout) {
  IRMapping mapping;
  for (Value operand : op->getOperands())
    if (isa<VectorType>(operand.getType()))
      mapping.map(operand, b.pack(get(operand, layout)));
  Value result = b.clone(*op, mapping)->getResult(0);
  result.setType(
      VectorType::get(layout.getNumRegisters(), getElementTypeOrSelf(result)));
  return {layout, b.split(result)};
}

Share Distribution::get(Value vector, const TileLayout &layout) {
  if (auto *known = shares.find(vector);
      known != shares.end() && known->second.layout == layout)
    return known->second;
  Place shape = getSizes(vector);
  Operation *op = vector.getDefiningOp();
  if (SplatElementsAttr splat; matchPattern(vector, m_Constant(&splat)))
    return {layout, Tuple(layout.getNumRegisters(),
                          arith::ConstantOp::create(
                              b, splat.getSplatValue<TypedAttr>()))};
  if (auto repeat = dyn_cast_if_present<vector::BroadcastOp>(op);
      repeat && !isa<VectorType>(repeat.getSourceType()))
    return {layout, Tuple(layout.getNumRegisters(), repeat.getSource())};
  if (auto turn = dyn_cast_if_present<vector::TransposeOp>(op);
      turn && turn.getPermutation().front() == 1)
    return {layout, get(turn.getVector(), layout.transpose()).values};
  // A cheap op on one operand is repeated, but no longer chain.
  if (isElementwise(op) && isPure(op) && op->getNumOperands() <= 2 &&
      isMatrix(op->getOperand(0).getType()) &&
      llvm::count_if(op->getOperands(), [](Value operand) {
        return isElementwise(operand.getDefiningOp()) && !operand.hasOneUse();
      }) == 0)
    return applyElementwise(op, layout);

  OpBuilder::InsertionGuard guard(b);
  auto read = dyn_cast_if_present<vector::TransferReadOp>(op);
  if (!read || !isPlainTransfer(read)) {
    auto whole = cast<VectorType>(vector.getType());
    Value flat = b.createOrFold<vector::ShapeCastOp>(
        VectorType::get(whole.getNumElements(), whole.getElementType()),
        vector);
    return b.gather(layout, shape, [&](Spot spot, unsigned) -> Value {
      return vector::ExtractOp::create(
          b, flat,
          OpFoldResult(Value((spot[0] * shape[1] + spot[1]).toIndex())));
    });
  }
  b.setInsertionPoint(read);
  return b.gather(layout, shape, [&](Spot spot, unsigned) -> Value {
    std::pair<Tuple, Value> place = locate(read, spot);
    return b
        .choose(
            place.second,
            [&] {
              return Tuple{
                  memref::LoadOp::create(b, read.getBase(), place.first)};
            },
            [&] { return Tuple{read.getPadding()}; })
        .front();
  });
}

/// Makes the users of `vector` use a cast of `share`.
void Distribution::replace(Value vector, const Share &share) {
  Value stand =
      UnrealizedConversionCastOp::create(b, vector.getType(), b.pack(share))
          .getResult(0);
  vector.replaceAllUsesWith(stand);
  shares[stand] = share;
}

void Distribution::lower(vector::ContractionOp op) {
  Contraction form = Contraction::match(op).value_or(Contraction());
  const MatrixInstruction *instruction = findInstruction(op);
  Share operands[2];
  unsigned depth = 0;
  for (unsigned side : {0, 1}) {
    Place shape = getSizes(form.factors[side]);
    if (form.isTransposed[side])
      std::swap(shape[0], shape[1]);
    depth = shape[1];
    TileLayout layout = b.getLayout(instruction, side, shape);
    operands[side] = {layout,
                      get(form.factors[side],
                          form.isTransposed[side] ? layout.transpose() : layout)
                          .values};
  }
  Share sum = get(op.getAcc(), b.getLayout(instruction, 2, getSizes(op)));
  replace(op, b.multiply(instruction, operands[0], operands[1], sum, depth));
  if (instruction)
    explain(traces, kernel, op, stringify(instruction->engine));
  else if (kernel.getTarget().getVendor() != Vendor::Generic)
    emitFallback(op.getLoc(), Stage::Lower, "PlainMultiply")
        << "the lanes share this product, but multiply with plain arithmetic, "
           "as Lanewise knows no matrix instruction of "
        << kernel.getTarget().getName() << " for its elements";
}

/// Neighbouring lanes take neighbouring elements.
static TileLayout spreadAlongRows(Place shape, unsigned lanes) {
  unsigned across = std::min(llvm::bit_ceil(shape[1]), lanes),
           down = std::min(llvm::bit_ceil(shape[0]), lanes / across);
  return TileLayout()
      .append(1, {Source::Lane, across, 1})
      .append(0, {Source::Lane, down, across})
      .repeat(1, llvm::divideCeil(shape[1], across))
      .repeat(0, llvm::divideCeil(shape[0], down));
}

void Distribution::lower(vector::MultiDimReductionOp op) {
  Value source = op.getSource();
  Place shape = getSizes(source);
  auto *known = shares.find(source);
  Share share = get(source, known == shares.end()
                                ? spreadAlongRows(shape, b.getWaveSize())
                                : known->second.layout);
  auto kind = symbolizeAllReduceOperation(stringifyCombiningKind(op.getKind()))
                  .value_or(AllReduceOperation::ADD);
  auto combine = [&](Value lhs, Value rhs) {
    return vector::makeArithReduction(b, b.getLoc(), op.getKind(), lhs, rhs);
  };
  for (int64_t given : op.getReductionDims()) {
    unsigned dim = given + 2 - op.getSourceVectorType().getRank();
    // Past the edge are copies of the last element, which only a choice bears.
    Type element = share.values.front().getType();
    if (llvm::is_contained({AllReduceOperation::ADD, AllReduceOperation::XOR},
                           kind))
      share = b.cut(share, dim, shape[dim], b.zero(element));
    else if (kind == AllReduceOperation::MUL)
      share = b.cut(share, dim, shape[dim], b.of(share.values.front()).of(1));
    else if (shape[dim] < share.layout.getSize(dim))
      share = b.cut(share, dim, shape[dim], getIdentity(b, kind, element));
    Share result = {share.layout.drop(dim)};
    result.values.resize(result.layout.getNumRegisters());
    for (auto [number, value] : llvm::enumerate(share.values)) {
      Value &total = result.values[result.layout.find(
          Source::Register, share.layout.locate(Source::Register, number))];
      total = total ? combine(total, value) : value;
    }
    for (Digit digit : share.layout.dims[dim])
      if (digit.source == Source::Lane)
        for (Value &total : result.values)
          total = ReduceOp::create(
                      b, b.getAttr<AllReduceOperationAttr>(kind), total,
                      b.getAttr<ClusterAttr>(digit.size, digit.stride))
                      .getResult(0);
    share = result;
    shape[dim] = 1;
  }
  Tuple totals;
  for (unsigned row : llvm::seq(shape[0]))
    for (unsigned column : llvm::seq(shape[1]))
      totals.push_back(share.layout.count(Source::Lane) == 1
                           ? share.at({row, column})
                           : b.fetch(share, {row, column}));
  op.replaceAllUsesWith(combine(op.getAcc(), b.join(totals, op.getType())));
}

/// Each lane may go on to read what another has written, and may have read it.
void Distribution::lower(vector::TransferWriteOp op, const Share &share) {
  auto meet = [&] {
    if (kernel.getTarget().getVendor() != Vendor::Generic)
      tile::SyncOp::create(b, tile::Sync::Subgroup);
  };
  meet();
  b.scatter(share, getSizes(op.getVector()),
            [&](Spot spot, Value value, unsigned) {
              std::pair<Tuple, Value> place = locate(op, spot);
              b.when(place.second, [&] {
                memref::StoreOp::create(b, value, op.getBase(), place.first);
              });
            });
  meet();
}

void Distribution::lower(scf::ForOp loop, const DenseSet<Operation *> &chosen) {
  SmallVector<std::pair<unsigned, TileLayout>> carried;
  auto unwrap = [&](Value value, const TileLayout &layout, Type packed) {
    Type whole = value.getType();
    value.setType(packed);
    auto stand = UnrealizedConversionCastOp::create(b, whole, value);
    value.replaceAllUsesExcept(stand.getResult(0), stand);
    shares[stand.getResult(0)] = {layout, b.split(value)};
  };
  for (auto [number, init] : llvm::enumerate(loop.getInitArgsMutable())) {
    std::optional<TileLayout> layout;
    if (uniformity.ofValue(loop.getResult(number)) != Agreement::None &&
        isMatrix(init.get().getType()))
      layout = findLayout(loop.getYieldedValues()[number], chosen);
    if (!layout)
      continue;
    carried.emplace_back(number, *layout);
    b.setInsertionPoint(loop);
    init.set(b.pack(get(init.get(), *layout)));
    b.setInsertionPointToStart(loop.getBody());
    unwrap(loop.getRegionIterArg(number), *layout, init.get().getType());
    b.setInsertionPointAfter(loop);
    unwrap(loop.getResult(number), *layout, init.get().getType());
  }
  run(*loop.getBody(), chosen);
  Operation *yield = loop.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  for (const auto &[number, layout] : carried)
    yield->setOperand(number, b.pack(get(yield->getOperand(number), layout)));
}

void Distribution::run(Block &block, const DenseSet<Operation *> &chosen) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    const Share *share = nullptr;
    for (Value operand : op->getOperands())
      if (auto *known = shares.find(operand); known != shares.end())
        share = &known->second;
    auto write = dyn_cast<vector::TransferWriteOp>(op);
    bool takesShare = share && isUniform(op);
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      lower(loop, chosen);
      continue;
    }
    if (auto product = dyn_cast<vector::ContractionOp>(op);
        chosen.contains(op) && product) {
      lower(product);
    } else if (chosen.contains(op)) {
      lower(cast<vector::MultiDimReductionOp>(op));
    } else if (takesShare && isElementwise(op)) {
      replace(op->getResult(0),
              applyElementwise(op, TileLayout(share->layout)));
    } else if (takesShare && write && isPlainTransfer(write)) {
      lower(write, *share);
    } else {
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          run(inner, chosen);
      continue;
    }
    op->dropAllUses();
    op->erase();
  }
}

void Distribution::finish() {
  for (auto &[stand, share] : shares) {
    Operation *op = stand.getDefiningOp();
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    Share own = {share.layout, b.split(op->getOperand(0))};
    Tuple all;
    Place shape = getSizes(stand);
    if (!stand.use_empty()) {
      for (unsigned row : llvm::seq(shape[0]))
        for (unsigned column : llvm::seq(shape[1]))
          all.push_back(b.fetch(own, {row, column}));
      Value(stand).replaceAllUsesWith(b.join(all, stand.getType()));
    }
    op->erase();
  }
  kernel.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
          op->erase();
      });
}

/// Runs the body twice over: as it is, and first for whole subgroups. Gives the
/// latter, or null if the body has several blocks.
static Block *branchOnBlockSize(const Kernel &kernel, IRMapping &mapping) {
  if (!kernel.getBody().hasOneBlock())
    return nullptr;
  Block &body = kernel.getBody().front();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  ValueBuilder b(kernel, body.getTerminator());
  auto branch =
      scf::IfOp::create(b, b.of(b.numThreads()) % b.getWaveSize() == 0,
                        /*withElseRegion=*/true);
  b.setInsertionPoint(branch.thenYield());
  for (Operation *op : ops) {
    b.clone(*op, mapping);
    op->moveBefore(branch.elseYield());
  }
  return branch.thenBlock();
}

void lane::distributeVectorOps(const Kernel &kernel,
                               std::vector<Trace> *traces) {
  if (!kernel.isEntry() || llvm::none_of(kernel.collect(), isLargeVectorOp))
    return;
  SmallVector<Operation *> ops = Distribution(kernel, traces).findOps();
  if (ops.empty())
    return;
  Block *whole = nullptr;
  if (kernel.getNumThreads() == 0) {
    IRMapping mapping;
    if (kernel.getBody().front().getTerminator()->getNumOperands() == 0)
      whole = branchOnBlockSize(kernel, mapping);
    if (!whole)
      return;
    for (Operation *&op : ops)
      op = mapping.lookup(op);
  }
  Distribution distribution(kernel, traces);
  DenseSet<Operation *> chosen(ops.begin(), ops.end());
  if (whole)
    distribution.run(*whole, chosen);
  else
    for (Block &block : kernel.getBody())
      distribution.run(block, chosen);
  distribution.finish();
}

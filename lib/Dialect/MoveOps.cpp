//===- MoveOps.cpp - Ops that move values between lanes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;

constexpr unsigned kWidestWave = 64;

/// Folds a move in which no lane needs another lane's value. `fill` is null
/// where lanes with no source may take anything.
static OpFoldResult foldStaticMove(ArrayRef<int32_t> sources, Value value,
                                   OpFoldResult fill) {
  if (fill && *llvm::max_element(sources) < 0)
    return fill;
  bool isConstant = matchPattern(value, m_Constant());
  for (auto [lane, source] : llvm::enumerate(sources))
    if (source < 0 ? bool(fill) : !isConstant && source != int32_t(lane))
      return {};
  return value;
}

//===----------------------------------------------------------------------===//
// ShuffleOp
//===----------------------------------------------------------------------===//

LogicalResult ShuffleOp::fold(FoldAdaptor adaptor,
                              SmallVectorImpl<OpFoldResult> &results) {
  bool keepsValue =
      getMode() == ShuffleMode::IDX
          ? adaptor.getValue() || getLaneCluster(kWidestWave).size == 1
          : matchPattern(getOffset(), m_Zero());
  if (!keepsValue)
    return failure();
  results.assign({getValue(), BoolAttr::get(getContext(), true)});
  return success();
}

//===----------------------------------------------------------------------===//
// PermuteOp
//===----------------------------------------------------------------------===//

LogicalResult PermuteOp::verify() {
  if (auto attr = dyn_cast<AffineMapAttr>(getSources())) {
    AffineMap map = attr.getValue();
    if (map.getNumDims() == 1 && map.getNumSymbols() <= 1 &&
        map.getNumResults() == 1)
      return success();
    return emitOpError() << "has the map " << attr
                         << "; it needs the form (lane)[wave_size] -> (source)";
  }
  ArrayRef<int32_t> table = cast<DenseI32ArrayAttr>(getSources());
  auto length = int64_t(table.size());
  if (!llvm::isPowerOf2_64(length))
    return emitOpError() << "has a table of length " << length
                         << "; it must be a power of two: 1, 2, 4, 8, 16, 32 "
                            "or, in wave64, 64";
  for (auto [lane, source] : llvm::enumerate(table))
    if (source < -1 || source >= length)
      return emitOpError() << "table entry " << lane << " is " << source
                           << "; entries are -1 or a lane from 0 to "
                           << length - 1;
  return success();
}

Cluster PermuteOp::getLaneCluster(unsigned waveSize) {
  if (ClusterAttr cluster = getClusterAttr())
    return {cluster.getSize(), cluster.getStride()};
  auto table = dyn_cast<DenseI32ArrayAttr>(getSources());
  return {table ? unsigned(table.size()) : waveSize, 1};
}

FailureOr<SmallVector<int32_t>> PermuteOp::getSourceLanes(unsigned waveSize) {
  SmallVector<int32_t> sources;
  if (auto table = dyn_cast<DenseI32ArrayAttr>(getSources())) {
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      unsigned entry = lane % table.size();
      sources.push_back(table[entry] < 0 ? -1
                                         : table[entry] + int(lane - entry));
    }
    return sources;
  }
  AffineMap map = cast<AffineMapAttr>(getSources()).getValue();
  Builder builder(getContext());
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    Attribute inputs[] = {builder.getIndexAttr(lane),
                          builder.getIndexAttr(waveSize)};
    SmallVector<Attribute> folded;
    if (failed(map.constantFold(ArrayRef(inputs, map.getNumInputs()), folded)))
      return failure();
    int64_t source = cast<IntegerAttr>(folded.front()).getInt();
    sources.push_back(source >= 0 && source < waveSize ? int32_t(source) : -1);
  }
  return sources;
}

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  auto table = dyn_cast<DenseI32ArrayAttr>(getSources());
  if (!table)
    return {};
  return foldStaticMove(table, getValue(), getFill());
}

//===----------------------------------------------------------------------===//
// DppOp
//===----------------------------------------------------------------------===//

namespace {
struct DppControlInfo {
  unsigned numArgs;
  int32_t minArg, maxArg;
  /// The lanes that the control spans; 0 for the wave.
  int32_t span;
  /// The source of lane `i` within a span of `n`. Outside it there is none.
  int32_t (*source)(int32_t i, int32_t n, const int32_t *args);
};
} // namespace

static const DppControlInfo &getInfo(DppControl control) {
#define SOURCE(EXPR)                                                           \
  []([[maybe_unused]] int32_t i, [[maybe_unused]] int32_t n,                   \
     [[maybe_unused]] const int32_t *args) { return EXPR; }
  static const DppControlInfo table[] = {
      /*quad_perm*/ {4, 0, 3, 4, SOURCE(args[i])},
      /*quad_xor*/ {1, 0, 3, 4, SOURCE(i ^ *args)},
      /*row_shl*/ {1, 1, 15, 16, SOURCE(i + *args)},
      /*row_shr*/ {1, 1, 15, 16, SOURCE(i - *args)},
      /*row_ror*/ {1, 1, 15, 16, SOURCE((i + n - *args) % n)},
      /*row_rol*/ {1, 1, 15, 16, SOURCE((i + *args) % n)},
      /*row_mirror*/ {0, 0, 0, 16, SOURCE(n - 1 - i)},
      /*row_half_mirror*/ {0, 0, 0, 8, SOURCE(n - 1 - i)},
      /*row_share*/ {1, 0, 15, 16, SOURCE(*args)},
      /*row_xmask*/ {1, 0, 15, 16, SOURCE(i ^ *args)},
      /*row_bcast15*/ {0, 0, 0, 0, SOURCE((i & ~15) - 1)},
      /*row_bcast31*/ {0, 0, 0, 0, SOURCE(i < 32 ? -1 : 31)},
      /*wave_shl*/ {0, 0, 0, 0, SOURCE(i + 1)},
      /*wave_shr*/ {0, 0, 0, 0, SOURCE(i - 1)},
      /*wave_rol*/ {0, 0, 0, 0, SOURCE((i + 1) % n)},
      /*wave_ror*/ {0, 0, 0, 0, SOURCE((i + n - 1) % n)},
  };
#undef SOURCE
  static_assert(std::size(table) == getMaxEnumValForDppControl() + 1);
  return table[unsigned(control)];
}

LogicalResult DppOp::verify() {
  const DppControlInfo &info = getInfo(getControl());
  ArrayRef<int32_t> args = getArgs().value_or(ArrayRef<int32_t>());
  StringRef name = stringifyEnum(getControl());
  if (args.size() != info.numArgs)
    return emitOpError() << name << " takes " << info.numArgs
                         << " argument(s), but has " << args.size();
  for (int32_t arg : args)
    if (arg < info.minArg || arg > info.maxArg)
      return emitOpError() << name << " has the argument " << arg
                           << "; it takes " << info.minArg << " to "
                           << info.maxArg;
  return success();
}

Cluster DppOp::getLaneCluster(unsigned waveSize) {
  unsigned span = getInfo(getControl()).span;
  return {span ? span : waveSize, 1};
}

SmallVector<int32_t> DppOp::getSourceLanes(unsigned waveSize) {
  auto span = int32_t(getLaneCluster(waveSize).size);
  ArrayRef<int32_t> args = getArgs().value_or(ArrayRef<int32_t>());
  SmallVector<int32_t> sources;
  for (int32_t lane = 0; lane < int32_t(waveSize); ++lane) {
    int32_t source =
        getInfo(getControl()).source(lane % span, span, args.data());
    bool enabled = (getRowMask() >> (lane / 16) & 1) &&
                   (getBankMask() >> (lane / 4 % 4) & 1);
    bool inside = source >= 0 && source < span;
    sources.push_back(enabled && inside ? lane - lane % span + source : -1);
  }
  return sources;
}

OpFoldResult DppOp::fold(FoldAdaptor) {
  // What holds in the widest wave holds in its first half.
  OpFoldResult old = getOld();
  if (!getOld() &&
      !getElementTypeOrSelf(getType()).isSignlessIntOrIndexOrFloat())
    return {};
  if (!getOld())
    old = Builder(getContext()).getZeroAttr(getType());
  return foldStaticMove(getSourceLanes(kWidestWave), getValue(), old);
}

//===----------------------------------------------------------------------===//
// RelayoutOp
//===----------------------------------------------------------------------===//

OpFoldResult RelayoutOp::fold(FoldAdaptor) {
  if (getFrom() == getTo() || getLaneCluster(kWidestWave).size == 1 ||
      llvm::count(getType().getShape(), 1) == getType().getRank())
    return getValue();
  auto inner = getValue().getDefiningOp<RelayoutOp>();
  if (inner && inner.getFrom() == getTo() && inner.getTo() == getFrom() &&
      inner.getClusterAttr() == getClusterAttr())
    return inner.getValue();
  return {};
}

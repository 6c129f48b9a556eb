//===- MatVecs.cpp - Gives matrices times a vector their schedule ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/MatVec/Match.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The reduced axis along which `matrix` is contiguous, or `kNoAxis`.
static int findRun(const Fusion &fusion, const Access &matrix) {
  Spot spot = Spot::of(cast<ReadOp>(matrix.op)).peelViews();
  for (const Subscript &subscript : llvm::reverse(spot.subscripts))
    for (auto [index, factor] : subscript.terms)
      if (int axis = fusion.findAxis(index); factor == 1)
        return getAxes(axis) & fusion.reduced ? axis : kNoAxis;
  return kNoAxis;
}

/// Whether any matrix unit takes the terms from registers, and is then faster
/// than with tiles.
static bool suitsSeveral(const Fusion &fusion, const MatVecAxes &axes) {
  constexpr int64_t kLeastLength = 512, kLongestShape = 32, kDeepestStep = 32,
                    kMostPlain = 16;
  int along = findRun(fusion, axes.matrix);
  if (along == kNoAxis)
    along = listAxes(getAxes(axes.matrix.axes) & fusion.reduced).back();
  auto count = [&](Axes own) { return fusion.getSize(own).getStatic(); };
  SmallVector<Factors, 2> factors = Factors::findAll(fusion, along);
  return !factors.empty() &&
         (factors.front().codes || count(axes.vectors) <= kMostPlain) &&
         count(getAxes({along, axes.field})) % kDeepestStep == 0 &&
         count(fusion.reduced) >= kLeastLength &&
         count(fusion.reduced) <= kLongestShape * count(axes.rows);
}

/// Reads a constant whose rows lie side by side from a transposed copy, which
/// is then made while compiling.
static bool repack(Editor &editor, const Fusion &fusion, const Access &matrix) {
  auto read = cast<ReadOp>(matrix.op);
  if (!isConstant(Spot::of(read).peelViews().tensor))
    return false;
  SmallVector<int> axes = listAxes(getAxes(matrix.axes) & fusion.kept);
  axes.append(listAxes(getAxes(matrix.axes) & fusion.reduced));
  Shape shape =
      llvm::map_to_vector(axes, [&](int axis) { return fusion.sizes[axis]; });
  CodeBuilder b(read.getLoc(), read->getParentOp());
  FusionOp copy = createFusion(
      b, editor.sizes, getMapSchedule().name, shape,
      createEmpty(b, editor.sizes, shape, read.getType()),
      [&](ArrayRef<Subscript> place) {
        DenseMap<Value, Subscript> known;
        for (auto [axis, own] : llvm::zip_equal(axes, place))
          known[fusion.indices[axis]] = own;
        createWrite(b,
                    createRead(b, read.getSource(),
                               substitute(getSubscripts(read), known)),
                    0U, place)
            .setWhole(true);
      });
  copy.setCopies(true);
  read.getSourceMutable().assign(copy.getResult(0));
  setSubscripts(read, llvm::map_to_vector(axes, [&](int axis) {
                  return Subscript(fusion.indices[axis]);
                }));
  return true;
}

/// Fewer rows need to be split, and shorter ones leave most threads idle.
static bool isMatVec(Editor &editor, FusionOp op) {
  constexpr double kLeastRows = 128, kLeastLength = 128;
  bool isProduct = &findSchedule(op) == &getProductSchedule();
  if (op.getRequest() ||
      (!isProduct && &findSchedule(op) != &getRowsSchedule()))
    return false;
  Fusion fusion(op.getPart(), editor.sizes);
  if (!getMatVecSchedule().accepts(fusion).empty() || fusion.getWindowAxes())
    return false;
  MatVecAxes axes(fusion);
  if (guess(fusion.getSize(axes.rows)) < kLeastRows ||
      guess(fusion.getSize(fusion.reduced)) < kLeastLength ||
      (axes.vectors ? !suitsSeveral(fusion, axes) : isProduct))
    return false;
  const Access *matrix = &axes.matrix;
  // A read that runs backwards will become a gather.
  for (const Subscript &subscript : getSubscripts(matrix->op))
    if (llvm::any_of(subscript.terms,
                     [](auto term) { return term.second < 0; }))
      return false;
  if (findRun(fusion, *matrix) == kNoAxis && !repack(editor, fusion, *matrix))
    return false;
  for (const Reduction *sum : llvm::drop_begin(findRowSums(fusion)))
    if (const Access *other = findMatrix(fusion, *sum);
        other && other != matrix && findRun(fusion, *other) == kNoAxis)
      repack(editor, fusion, *other);
  return true;
}

void offload::formMatVecs(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function))
    if (isMatVec(editor, op))
      op.setKind(getMatVecSchedule().name);
}

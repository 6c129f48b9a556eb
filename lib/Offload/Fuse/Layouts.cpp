//===- Layouts.cpp - The order of each tensor's dimensions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A convolution wants its channels last. That wish spreads from its operands
// and its results through all the fusions around them, as far as the tensors
// that something else can see. So a network changes its layout only at its
// ends.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Convolution.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Fuse/Storage.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include <deque>
#include <map>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

using Order = SmallVector<int64_t>;

namespace {
class LayoutChooser {
public:
  explicit LayoutChooser(Editor &editor) : editor(editor), storages(editor) {}
  void run();

private:
  bool writesFixedRows(Operation *access);
  void suggest(Operation *access, ValueRange last);
  void suggestForResults(const Fusion &fusion, ValueRange last);
  void seed(const Fusion &fusion, ArrayRef<Contraction> products,
            const Convolution &convolution);
  void spread(Operation *access, size_t count);
  void copyOperand(ReadOp read, ValueRange last);
  void copyResult(WriteOp write, ValueRange last);
  void orderOperands(FusionOp op);
  void orderResults(FusionOp op);

  Editor &editor;
  Storages storages;
  DenseSet<Storage *> settled;
  DenseSet<Operation *> visited;
  /// Each with the number of its last dimensions that are channels.
  std::deque<std::pair<Storage *, size_t>> pending;
  /// The accesses that must have some axes last.
  SmallVector<std::pair<Operation *, Tuple>> needs;
  std::map<std::tuple<Block *, void *, Order>, Value> copies;
};
} // namespace

static bool hasAxis(const Subscript &subscript, Value index) {
  return llvm::is_contained(llvm::make_first_range(subscript.terms), index);
}

/// The order that puts the dimensions with the axes `last` at the end, and how
/// many those are.
static std::pair<Order, size_t> putLast(ArrayRef<Subscript> subscripts,
                                        ValueRange last) {
  auto rank = [&](int64_t dimension) {
    size_t own = 0;
    for (auto [number, index] : llvm::enumerate(last))
      own = hasAxis(subscripts[dimension], index) ? number + 1 : own;
    return own;
  };
  Order order = llvm::to_vector(llvm::seq(int64_t(subscripts.size())));
  llvm::stable_sort(
      order, [&](int64_t lhs, int64_t rhs) { return rank(lhs) < rank(rhs); });
  return {order, llvm::count_if(order, rank)};
}

static bool endsWith(Operation *access, Value index) {
  Subscripts subscripts = getSubscripts(access);
  while (!subscripts.empty() && subscripts.back().terms.empty())
    subscripts.pop_back();
  return !subscripts.empty() && hasAxis(subscripts.back(), index);
}

/// The indices of `axes`, as the subscripts of `access` order them.
static Tuple listIndices(const Fusion &fusion, Operation *access, Axes axes) {
  Tuple indices;
  for (Subscript subscript : getSubscripts(access)) {
    llvm::stable_sort(subscript.terms, [](const auto &lhs, const auto &rhs) {
      return lhs.second > rhs.second;
    });
    for (Value index : llvm::make_first_range(subscript.terms))
      if (getAxes(fusion.findAxis(index)) & axes)
        indices.push_back(index);
  }
  return indices;
}

/// Whether `access` stores rows in the layout that their input keeps. Their
/// kernel could not transpose them but one element at a time.
bool LayoutChooser::writesFixedRows(Operation *access) {
  if (!isa<WriteOp>(access) ||
      !findSchedule(cast<FusionOp>(access->getParentOp())).storesRows())
    return false;
  Fusion fusion(*access->getBlock());
  Axes all = fusion.kept | fusion.reduced;
  Tuple indices = listIndices(fusion, access, all);
  return fusion.storesReducedAxes() && !indices.empty() &&
         llvm::any_of(fusion.inputs, [&](const Access &input) {
           return contains(getAxes(input.axes), all) &&
                  !storages.find(input.op) &&
                  endsWith(input.op, indices.back());
         });
}

void LayoutChooser::suggest(Operation *access, ValueRange last) {
  Storage *storage = storages.find(access);
  if (!storage || settled.contains(storage) ||
      llvm::any_of(storage->accesses,
                   [&](Operation *own) { return writesFixedRows(own); }))
    return;
  storage->removeViews(editor);
  auto [order, count] = putLast(getSubscripts(access), last);
  if (count == 0)
    return;
  settled.insert(storage);
  storage->permute(editor, order);
  pending.emplace_back(storage, count);
}

/// For the results of `fusion`, and for what it reads in their shape.
void LayoutChooser::suggestForResults(const Fusion &fusion, ValueRange last) {
  for (const Access &access : llvm::concat<const Access>(
           fusion.inputs, fusion.gathers, fusion.outputs))
    if (isa<WriteOp>(access.op) ||
        contains(fusion.getAxes(access.element), fusion.kept))
      suggest(access.op, last);
}

/// Whether tiles would store `output` one element at a time, and take longer
/// for that than a copy does. Its places must then lie apart, as those of a
/// phase do, or in runs that are no whole vectors.
static bool isScattered(const Fusion &fusion, const Access &output,
                        Axes filters) {
  constexpr double kLeastRagged = 1 << 19, kLeastStrided = 1 << 16,
                   kLeastFilters = 16;
  Subscripts subscripts = getSubscripts(output.op);
  Size bits = getElementBits(output.element);
  bool isStrided = false;
  for (const Subscript &own : llvm::reverse(subscripts)) {
    if (own.terms.empty())
      continue;
    Axes axis = getAxes(fusion.findAxis(own.terms.front().first));
    if (own.terms.size() > 1 || (axis & filters))
      break;
    isStrided |= own.terms.front().second > 1;
    bits = bits * fusion.getSize(axis);
  }
  bool isRagged = bits.getConstant() && !bits.isMultipleOf(8 * kVectorBytes) &&
                  getElementBits(output.element) <= 16;
  return (isStrided || isRagged) &&
         guess(fusion.getSize(filters)) >= kLeastFilters &&
         guess(fusion.getSize(fusion.kept)) >=
             (isStrided ? kLeastStrided : kLeastRagged);
}

void LayoutChooser::seed(const Fusion &fusion, ArrayRef<Contraction> products,
                         const Convolution &convolution) {
  Operation *input = convolution.input->op;
  visited.insert(input->getParentOp());
  Value channel = fusion.indices[convolution.channel];
  auto withGroups = [&](Operation *access, Axes axes) {
    Tuple last = listIndices(fusion, access, convolution.groups);
    last.append(listIndices(fusion, access, axes));
    return last;
  };
  auto need = [&](Operation *access, const Tuple &last) {
    suggest(access, last);
    needs.emplace_back(access, last);
  };
  need(input, withGroups(input, getAxes(convolution.channel)));
  Axes filters = products.front().own[1 - convolution.side];
  // The matrix units that take a filter with its channels first have 16 bits.
  auto serves = [&](const Access &access) {
    return endsWith(access.op,
                    listIndices(fusion, access.op, filters).back()) &&
           (isa<WriteOp>(access.op) || getElementBits(access.element) == 16);
  };
  for (const Contraction &product : products) {
    const Access *other = fusion.findInput(product.sides[1 - convolution.side]);
    if (other && convolution.sumsPlaces)
      need(other->op, withGroups(other->op, filters));
    else if (other && !serves(*other) && !endsWith(other->op, channel))
      needs.emplace_back(other->op, Tuple{channel});
  }
  if (!convolution.sumsPlaces)
    suggestForResults(fusion, withGroups(fusion.outputs.front().op, filters));
  for (const Access &output : fusion.outputs)
    if (convolution.sumsPlaces && !serves(output))
      needs.emplace_back(output.op, Tuple{channel});
    else if (!convolution.sumsPlaces && isScattered(fusion, output, filters))
      needs.emplace_back(output.op, withGroups(output.op, filters));
}

/// The last `count` dimensions of `access` have become the channels.
void LayoutChooser::spread(Operation *access, size_t count) {
  auto op = cast<FusionOp>(access->getParentOp());
  if (visited.contains(op))
    return;
  Fusion fusion(*access->getBlock());
  Axes axes = 0;
  for (const Subscript &own : ArrayRef(getSubscripts(access)).take_back(count))
    for (Value index : llvm::make_first_range(own.terms))
      axes |= getAxes(fusion.findAxis(index));
  if (axes == 0)
    return;
  visited.insert(op);
  if (!findSchedule(op).hasTiles())
    return suggestForResults(fusion, listIndices(fusion, access, axes));
  // A filter of one tap makes a plain product, which turns channels into
  // others.
  SmallVector<Contraction, 2> products = findProducts(fusion);
  if (products.empty())
    return;
  const Contraction &product = products.front();
  Axes sum = getAxes(product.reduction->loops);
  for (unsigned side : {0, 1}) {
    const Access *input = fusion.findInput(product.sides[side]);
    Axes filters = product.own[1 - side];
    if (!input || (input->op == access ? axes != sum : axes != filters))
      continue;
    suggest(input->op, listIndices(fusion, input->op, sum));
    suggestForResults(fusion,
                      listIndices(fusion, fusion.outputs.front().op, filters));
  }
}

/// Whether the dimensions of `shaped` lie in memory in their own order.
static bool isDense(Value shaped) {
  while (isView(shaped.getDefiningOp()))
    shaped = shaped.getDefiningOp()->getOperand(0);
  auto given = shaped.getDefiningOp<bufferization::ToTensorOp>();
  auto type =
      given ? dyn_cast<MemRefType>(given.getBuffer().getType()) : nullptr;
  return isa<TensorType>(shaped.getType()) &&
         (!type || type.getLayout().isIdentity());
}

/// The shape of `like` in `order`, with its rows padded.
static Shape padRows(Sizes &sizes, Value like, const Order &order) {
  Shape shape = applyPermutation(sizes.getShape(like), order);
  if (std::optional<int64_t> length = shape.back().getConstant())
    shape.back() = padRow(*length, getElementTypeOrSelf(like));
  return shape;
}

/// Lets `access` cover the rest of its rows, if it walks all the `length`
/// before.
template <typename OpT>
static void markPadding(Sizes &sizes, OpT access, const Size &length,
                        const Size &padded) {
  Value index = getSubscripts(access).back().getValue();
  if (auto axis = index ? index.getDefiningOp<AxisOp>() : nullptr;
      axis && length != padded && sizes.of(axis.getSize()) == length)
    access.setPadded(padded.factor);
}

void LayoutChooser::copyOperand(ReadOp read, ValueRange last) {
  Sizes &sizes = editor.sizes;
  Value source = read.getSource();
  Order order = putLast(getSubscripts(read), last).first;
  Shape shape = padRows(sizes, source, order);
  Size length = sizes.of(source, order.back());
  Operation *user = read->getParentOp();
  Value &copy = copies[{user->getBlock(), source.getAsOpaquePointer(), order}];
  if (!copy) {
    CodeBuilder b(read.getLoc(), user);
    FusionOp op = createFusion(
        b, sizes, getMapSchedule().name, shape,
        createEmpty(b, sizes, shape, read.getType()),
        [&](ArrayRef<Subscript> place) {
          Expression isInside =
              shape.back() == length
                  ? b.truth(true)
                  : b.of(place.back().build(b)) < length.factor;
          Subscripts from(
              applyPermutation(place, invertPermutationVector(order)));
          createWrite(b, readOrZero(b, source, from, isInside), 0U, place)
              .setWhole(true);
        });
    op.setCopies(true);
    op.addReason("A convolution needs its channels last");
    copy = op.getResult(0);
  }
  read.getSourceMutable().assign(copy);
  permuteAccess(read, order);
  markPadding(sizes, read, length, shape.back());
}

/// The results of the phases that fill the tensor of `write`, in order. None if
/// it keeps some elements that it had before.
static SmallVector<OpResult> findPhases(WriteOp write) {
  auto op = cast<FusionOp>(write->getParentOp());
  if (!write.getOutput())
    return {};
  SmallVector<OpResult> results = {
      op->getResult(write.getOutput().value_or(0))};
  if (write.getWhole())
    return results;
  auto isPhase = [&](Operation *other) {
    auto own = dyn_cast_or_null<FusionOp>(other);
    return own && own.getNumResults() == 1 && getLine(own) == getLine(op) &&
           own->getBlock() == op->getBlock();
  };
  auto getOld = [](Value result) {
    return result.getDefiningOp<FusionOp>().getOutputs().front();
  };
  if (!isPhase(op))
    return {};
  while (results.back().hasOneUse() && isPhase(*results.back().user_begin()))
    results.push_back(results.back().user_begin()->getResult(0));
  for (Value old; (old = getOld(results.front())).hasOneUse() &&
                  isPhase(old.getDefiningOp());)
    results.insert(results.begin(), cast<OpResult>(old));
  if (!getOld(results.front()).getDefiningOp<tensor::EmptyOp>())
    return {};
  return results;
}

void LayoutChooser::copyResult(WriteOp write, ValueRange last) {
  SmallVector<OpResult> results = findPhases(write);
  if (results.empty())
    return;
  Order order = putLast(getSubscripts(write), last).first;
  OpResult first = results.front(), result = results.back();
  OpOperand &output = first.getOwner()->getOpOperand(first.getResultNumber());
  Value old = output.get();
  Shape shape = editor.sizes.getShape(result);
  CodeBuilder b(write.getLoc(), first.getOwner());
  Shape padded = padRows(editor.sizes, old, order);
  Value rows = createEmpty(b, editor.sizes, padded, getElementTypeOrSelf(old));
  output.set(rows);
  for (OpResult own : results) {
    own.setType(rows.getType());
    for (WriteOp each :
         cast<FusionOp>(own.getOwner()).findWrites(own.getResultNumber())) {
      permuteAccess(each, order);
      each.setWhole(each.getWhole() && shape[order.back()] == padded.back());
      markPadding(editor.sizes, each, shape[order.back()], padded.back());
    }
  }
  editor.sizes.forget();
  b.setInsertionPointAfter(result.getOwner());
  Value element;
  FusionOp copy =
      createFusion(b, editor.sizes, getMapSchedule().name, shape, old,
                   [&](ArrayRef<Subscript> place) {
                     element =
                         createRead(b, result, applyPermutation(place, order));
                     createWrite(b, element, 0U, place).setWhole(true);
                   });
  copy.setCopies(true);
  copy.addReason(
      "A convolution stores these results faster with their channels last");
  result.replaceAllUsesExcept(copy.getResult(0), element.getDefiningOp());
}

/// A product takes an operand as one matrix only if the dimensions that it sums
/// over lie together, and the others too.
static SmallVector<int64_t> chooseOrder(const Contraction &product,
                                        unsigned side, ArrayRef<int> axes) {
  auto order = llvm::to_vector(llvm::seq(int64_t(axes.size())));
  Axes sum = getAxes(product.reduction->loops),
       batch = getAxes(axes) & ~sum & ~product.own[side];
  auto isIn = [&](Axes set, int64_t dimension) {
    return bool(getAxes(axes[dimension]) & set);
  };
  bool endsInSum = isIn(sum, order.back());
  auto rank = [&](int64_t dimension) {
    return isIn(batch, dimension) ? 0 : 1 + (isIn(sum, dimension) == endsInSum);
  };
  if (!isIn(batch, order.back()) && axes.size() - llvm::popcount(batch) > 2)
    llvm::stable_sort(
        order, [&](int64_t lhs, int64_t rhs) { return rank(lhs) < rank(rhs); });
  return order;
}

void LayoutChooser::orderOperands(FusionOp op) {
  Fusion fusion(op.getPart());
  for (const Reduction &reduction : fusion.reductions) {
    std::optional<Contraction> product = Contraction::match(fusion, reduction);
    for (unsigned side = 0; product && side < 2; ++side) {
      const Access *input = fusion.findInput(product->sides[side]);
      Storage *storage = input ? storages.find(input->op) : nullptr;
      if (!storage || settled.contains(storage) || !storage->views.empty() ||
          storage->accesses.size() != 2 ||
          !cast<ReadOp>(input->op).getMap().isIdentity())
        continue;
      storage->permute(editor, chooseOrder(*product, side, input->axes));
    }
  }
  // A bias of attention's scores is loaded in tiles, which run along the keys.
  if (&findSchedule(op) != &getAttentionSchedule())
    return;
  Axes summed = 0;
  for (const Reduction &reduction : fusion.reductions)
    summed |= getAxes(reduction.loops) & ~fusion.reduced;
  for (const Access &input : fusion.inputs)
    if (Axes own = getAxes(input.axes);
        !(own & summed) && (own & fusion.reduced) &&
        contains(fusion.getAxes(fusion.reductions.front().getResult()), own))
      suggest(input.op, listIndices(fusion, input.op, fusion.reduced));
}

/// Its tiles span several axes of a result only if those lie together, as they
/// do in its operands. Attention and maps can read the heads wherever they are.
void LayoutChooser::orderResults(FusionOp op) {
  Fusion fusion(op.getPart());
  SmallVector<Contraction, 2> products = findProducts(fusion);
  if (products.empty() || &findSchedule(op) != &getProductSchedule())
    return;
  Tuple sides[2];
  for (auto [value, axes, indices] :
       llvm::zip_equal(products.front().sides, products.front().own, sides)) {
    const Access *input = fusion.findInput(value);
    if (!input)
      return;
    indices = listIndices(fusion, input->op, axes);
  }
  for (const Access &output : fusion.outputs) {
    Storage *storage = storages.find(output.op);
    if (!storage || llvm::any_of(storage->accesses, [&](Operation *access) {
          auto user = cast<FusionOp>(access->getParentOp());
          return user != op && (isa<WriteOp>(access) ||
                                &findSchedule(user) == &getProductSchedule());
        }))
      continue;
    for (unsigned side : {0, 1})
      if (Tuple last = llvm::to_vector<2>(
              llvm::concat<Value>(sides[1 - side], sides[side]));
          last.size() > 2 && endsWith(output.op, last.back()))
        suggest(output.op, last);
  }
}

void LayoutChooser::run() {
  auto products = llvm::filter_to_vector(
      collectHostOps<FusionOp>(editor.function),
      [](FusionOp op) { return findSchedule(op).hasTiles(); });
  for (FusionOp op : products) {
    Fusion fusion(op.getPart(), editor.sizes);
    SmallVector<Contraction, 2> own = findProducts(fusion);
    if (std::optional<Convolution> convolution =
            Convolution::match(fusion, own);
        convolution && convolution->channel != kNoAxis)
      seed(fusion, own, *convolution);
  }
  for (; !pending.empty(); pending.pop_front())
    for (Operation *access : pending.front().first->accesses)
      spread(access, pending.front().second);
  for (FusionOp op : products)
    if (!visited.contains(op))
      orderOperands(op);
  // These wishes do not spread, as a filter's layout is no concern of others.
  for (const auto &[access, last] : needs)
    suggest(access, last);
  for (FusionOp op : products)
    if (!visited.contains(op))
      orderResults(op);
  for (auto [access, last] : needs) {
    if (endsWith(access, last.back()))
      continue;
    if (auto write = dyn_cast<WriteOp>(access))
      copyResult(write, last);
    else if (auto read = cast<ReadOp>(access); isDense(read.getSource()))
      copyOperand(read, last);
  }
}

void offload::chooseLayouts(Editor &editor) { LayoutChooser(editor).run(); }

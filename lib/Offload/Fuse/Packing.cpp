//===- Packing.cpp - Makes channels of taps -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile's rows should have some dozens of bytes, and start at multiples of 16.
// The three channels of a photograph do neither. So the operands are copied
// into tensors in which some taps and the channels are one padded axis.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Convolution.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class Packer {
public:
  /// The outermost of `axes` comes first.
  Packer(Editor &editor, FusionOp op, const Fusion &fusion, ArrayRef<int> axes);
  void run();

private:
  bool isPacked(const Subscript &subscript) const;
  /// The index along each of the axes, from that along their product.
  DenseMap<Value, Subscript> buildDigits(CodeBuilder &b, Value index) const;
  void pack(ReadOp read);
  void unpack();

  Editor &editor;
  FusionOp op;
  const Fusion &fusion;
  Tuple indices;
  SmallVector<int64_t> counts;
  int64_t count = 1;
  /// The axis that replaces them.
  Value packed;
};
} // namespace

Packer::Packer(Editor &editor, FusionOp op, const Fusion &fusion,
               ArrayRef<int> axes)
    : editor(editor), op(op), fusion(fusion) {
  for (int axis : axes) {
    indices.push_back(fusion.indices[axis]);
    count *= counts.emplace_back(fusion.sizes[axis].factor);
  }
}

bool Packer::isPacked(const Subscript &subscript) const {
  return llvm::any_of(subscript.terms, [&](const auto &term) {
    return llvm::is_contained(indices, term.first);
  });
}

DenseMap<Value, Subscript> Packer::buildDigits(CodeBuilder &b,
                                               Value index) const {
  DenseMap<Value, Subscript> digits;
  Expression rest = b.of(index).toI32().apply<arith::MinUIOp>(count - 1);
  for (auto [axis, size] : llvm::reverse(llvm::zip_equal(indices, counts))) {
    digits[axis] = Subscript(
        Value((axis == indices.front() ? rest : rest % size).toIndex()));
    rest = rest / size;
  }
  return digits;
}

void Packer::pack(ReadOp read) {
  Sizes &sizes = editor.sizes;
  Subscripts olds = getSubscripts(read), subscripts;
  ArrayRef<int32_t> oldWindows = read.getWindows();
  // A dimension with a packed axis leaves one for each of its other axes.
  Shape shape;
  SmallVector<int32_t> windows;
  bool keepsFill = false;
  for (auto [dimension, old] : llvm::enumerate(olds)) {
    bool isWindow = llvm::is_contained(oldWindows, int32_t(dimension));
    auto add = [&](const Subscript &subscript, const Size &size) {
      if (isWindow)
        windows.push_back(int32_t(shape.size()));
      subscripts.push_back(subscript);
      shape.push_back(size);
    };
    if (!isPacked(old) && isWindow) {
      add(old, sizes.of(read.getSource(), dimension));
      keepsFill = true;
      continue;
    }
    for (Value index : llvm::make_first_range(old.terms))
      if (int axis = fusion.findAxis(index);
          axis != kNoAxis && !llvm::is_contained(indices, index) &&
          !llvm::is_contained(subscripts, Subscript(index)))
        add(Subscript(index), fusion.sizes[axis]);
  }
  shape.push_back(padRow(count, read.getType()));

  CodeBuilder b(read.getLoc(), op);
  Value blank = createEmpty(b, sizes, shape, read.getType());
  FusionOp copy = createFusion(
      b, sizes, getMapSchedule().name, shape, blank,
      [&](ArrayRef<Subscript> place) {
        DenseMap<Value, Subscript> known =
            buildDigits(b, place.back().build(b));
        for (auto [subscript, own] : llvm::zip(subscripts, place))
          if (Value index = subscript.getValue())
            known[index] = own;
        Subscripts from = substitute(olds, known);
        Expression isInside = b.truth(true);
        for (int32_t dimension : oldWindows) {
          Subscript &own = from[dimension];
          if (!isPacked(olds[dimension])) {
            own = place[llvm::find(subscripts, olds[dimension]) -
                        subscripts.begin()];
          } else if (read.getFill()) {
            own = Subscript(own.build(b));
            isInside = (b.of(own.getValue()) <
                        sizes.build(b, sizes.of(read.getSource(), dimension))) &
                       isInside;
          }
        }
        if (shape.back() != count)
          isInside = (b.of(place.back().build(b)) < count) & isInside;
        createWrite(b, readOrZero(b, read.getSource(), from, isInside), 0U,
                    place)
            .setWhole(true);
      });
  copy.setCopies(true);
  copy.addReason("It gives a convolution longer rows of channels");
  subscripts.emplace_back(packed);
  read.getSourceMutable().assign(copy.getResult(0));
  setSubscripts(read, subscripts);
  read.setWindows(windows);
  read.setPadded(shape.back().factor);
  if (!keepsFill)
    read.removeFillAttr();
}

/// The product gives its results in the packed shape, and a map then puts them
/// in their places.
void Packer::unpack() {
  Sizes &sizes = editor.sizes;
  SmallVector<int> kept = listAxes(fusion.kept);
  Shape shape, all;
  Subscripts place;
  for (int axis : kept) {
    all.push_back(fusion.sizes[axis]);
    if (llvm::is_contained(indices, fusion.indices[axis]))
      continue;
    shape.push_back(fusion.sizes[axis]);
    place.emplace_back(fusion.indices[axis]);
  }
  place.emplace_back(packed);
  CodeBuilder b(op.getLoc(), op);
  Tuple blanks;
  for (const Access &output : fusion.outputs) {
    shape.push_back(padRow(count, output.getElementType()));
    blanks.push_back(createEmpty(b, sizes, shape, output.getElementType()));
    shape.pop_back();
  }
  FusionOp product = createLike(b, op, blanks, &op.getPart());
  FusionOp copy = createFusion(
      b, sizes, getMapSchedule().name, all, op.getOutputs(),
      [&](ArrayRef<Subscript> at) {
        DenseMap<Value, Subscript> known;
        for (auto [axis, own] : llvm::zip_equal(kept, at))
          known[fusion.indices[axis]] = own;
        Subscript joined;
        for (auto [index, size] : llvm::zip_equal(indices, counts))
          joined = joined * size + known[index];
        known[packed] = joined;
        for (auto [output, result] :
             llvm::zip_equal(fusion.outputs, product.getResults())) {
          Value element = createRead(b, result, substitute(place, known));
          auto write = cast<WriteOp>(b.clone(*output.op));
          write.getElementMutable().set(element);
          setSubscripts(write, substitute(getSubscripts(write), known));
        }
      });
  copy.setCopies(true);
  for (auto [number, output] : llvm::enumerate(fusion.outputs)) {
    CodeBuilder there(output.op->getLoc(), output.op);
    createWrite(there, output.element, unsigned(number), place)
        .setPadded(padRow(count, output.getElementType()));
    output.op->erase();
  }
  for (auto [old, fresh] : llvm::zip_equal(op.getResults(), copy.getResults()))
    editor.replace(old, fresh);
  editor.retire(std::exchange(op, product));
}

void Packer::run() {
  auto first = indices.front().getDefiningOp<AxisOp>();
  CodeBuilder host(op.getLoc(), op), b(op.getLoc(), first);
  packed = AxisOp::create(b, b.getIndexType(), Value(host.index(count)),
                          first.getReduced());
  for (const Access &input : fusion.inputs)
    if (llvm::any_of(getSubscripts(input.op),
                     [&](const Subscript &own) { return isPacked(own); }))
      pack(cast<ReadOp>(input.op));
  for (auto sum : op.getPart().getOps<fuse::ReduceOp>())
    (first.getReduced() ? sum.getOverMutable() : sum.getAtMutable())
        .append(packed);
  if (!first.getReduced())
    unpack();
  Block &part = op.getPart();
  b.setInsertionPoint(&*llvm::find_if_not(part, llvm::IsaPred<AxisOp>));
  DenseMap<Value, Subscript> digits = buildDigits(b, packed);
  for (Value index : indices) {
    index.replaceUsesWithIf(digits[index].getValue(), isComputedWith);
    eraseAxis(index);
  }
  eraseUnused(part);
}

/// None, if the channels serve as they are.
static SmallVector<int> chooseAxes(const Fusion &fusion,
                                   const Convolution &convolution) {
  // Below this many multiplies, a launch costs more than idle columns do.
  constexpr double kLeastWork = 1 << 21;
  constexpr int64_t kLeastBytes = 32, kLargestStride = 8;
  const Access &input = *convolution.input;
  int64_t each = getElementBits(input.element) / 8,
          bytes = fusion.getSize(getAxes(convolution.channel))
                      .getConstant()
                      .value_or(0) *
                  each;
  if (bytes == 0 || (convolution.channel != kNoAxis &&
                     guess(fusion.getSize(fusion.getAllAxes())) < kLeastWork))
    return {};
  // A weight gradient loads its other operand again for each tap, so longer
  // rows pay there. The taps of a further dimension make the copy much larger.
  int64_t first = convolution.sumsPlaces ? 4 * kLeastBytes : kLeastBytes,
          further = convolution.sumsPlaces ? 2 * kLeastBytes : kLeastBytes;
  bool isNarrow = bytes < first, isWanted = bytes % kVectorBytes != 0;
  Axes axes = getAxes(convolution.channel);
  for (const WindowAxis &window : llvm::reverse(convolution.windows)) {
    int64_t taps =
        fusion.getSize(getAxes(window.tap)).getConstant().value_or(0);
    // Windows that do not overlap cost nothing to lay side by side.
    bool isFree = isNarrow && taps <= window.stride;
    if (window.tap == kNoAxis || taps == 0 ||
        (bytes >= (isWanted ? further : first) &&
         window.stride <= kLargestStride && !isFree))
      continue;
    axes |= getAxes(window.tap);
    bytes *= taps;
    isWanted = true;
  }
  // In the order of the images, so that the copy reads neighbours.
  SetVector<int> order;
  for (const Subscript &subscript : getSubscripts(input.op))
    for (Value index : llvm::make_first_range(subscript.terms))
      if (isWanted && (getAxes(fusion.findAxis(index)) & axes))
        order.insert(fusion.findAxis(index));
  return llvm::to_vector(order);
}

void offload::packChannels(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function)) {
    if (&findSchedule(op) != &getProductSchedule())
      continue;
    Fusion fusion(op.getPart(), editor.sizes);
    if (std::optional<Convolution> convolution =
            Convolution::match(fusion, findProducts(fusion)))
      if (SmallVector<int> axes = chooseAxes(fusion, *convolution);
          !axes.empty())
        Packer(editor, op, fusion, axes).run();
  }
}

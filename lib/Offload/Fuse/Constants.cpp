//===- Constants.cpp - Rearranges constants at compile time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A map that only moves the elements of constants becomes a short list of steps
// on 64-bit words, which runs once for each element of its result.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Subscripts.h"
#include "Offload/Fuse/Steps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A result may be twice as large as its sources. A small one may be this many
/// times as large, as when it fills out a tile.
constexpr int64_t kMostGrowth = 16, kSmallBytes = 16 << 20;

namespace {
/// The place of a word. It holds an integer with its sign extended, or the bits
/// of a float.
using Slot = unsigned;

/// An element of a tensor, by the slots that its subscripts are linear in.
struct Place {
  struct Dimension {
    int64_t size, constant;
    SmallVector<std::pair<Slot, int64_t>, 2> terms;
  };
  /// In row-major order. Nothing if it lies outside.
  std::optional<int64_t> locate(ArrayRef<int64_t> words) const;

  SmallVector<Dimension> dimensions;
};

class Evaluator {
public:
  /// Whether `part` has only ops that this can run.
  bool compile(Block &part);
  /// The bytes of the result. Nothing if the formula is undefined somewhere.
  std::optional<std::vector<char>> run();

  int64_t sourceBytes = 0, resultBytes = 0;

private:
  /// It sets one word, and says whether that is defined.
  using Step = std::function<bool(MutableArrayRef<int64_t>)>;

  Slot addWord(int64_t word = 0) {
    words.push_back(word);
    return words.size() - 1;
  }
  std::optional<Slot> findSlot(Value value);
  std::optional<Place> findPlace(Value tensor, ArrayRef<Subscript> subscripts);
  bool compile(AxisOp op);
  bool compile(ReadOp op);
  bool compile(WriteOp op);
  bool compileArithmetic(Operation *op);

  DenseMap<Value, Slot> slots;
  SmallVector<int64_t> words;
  SmallVector<std::pair<Slot, int64_t>> axes;
  std::vector<Step> steps;
  DenseSet<const char *> sources;
  /// Of the write.
  Place target;
  Slot element = 0;
  unsigned elementBytes = 0;
};
} // namespace

std::optional<int64_t> Place::locate(ArrayRef<int64_t> words) const {
  int64_t number = 0;
  for (const Dimension &dimension : dimensions) {
    uint64_t index = dimension.constant;
    for (auto [slot, factor] : dimension.terms)
      index += uint64_t(words[slot]) * factor;
    if (index >= uint64_t(dimension.size))
      return std::nullopt;
    number = number * dimension.size + int64_t(index);
  }
  return number;
}

/// 0 for a type that no word holds.
static unsigned getBits(Type type) {
  unsigned bits = type.isIndex()        ? 64
                  : type.isIntOrFloat() ? type.getIntOrFloatBitWidth()
                                        : 0;
  return bits <= 64 ? bits : 0;
}

/// 0 for a type whose elements do not fill whole bytes.
static unsigned getBytes(Type type) {
  unsigned bits = getBits(type);
  return bits % 8 == 0 && llvm::isPowerOf2_32(bits) ? bits / 8 : 0;
}

static int64_t toWord(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getValue().bitcastToAPInt().getSExtValue();
  return cast<IntegerAttr>(number).getValue().getSExtValue();
}

/// Of a constant, or of a reshape of one. Empty for any other tensor.
static ArrayRef<char> findBytes(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  Attribute value;
  if (!matchPattern(tensor, m_Constant(&value)))
    return {};
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    return dense.getRawData();
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  return resource ? resource.getData() : ArrayRef<char>();
}

std::optional<Slot> Evaluator::findSlot(Value value) {
  if (auto found = slots.find(value); found != slots.end())
    return found->second;
  Attribute number;
  if (!getBits(value.getType()) || !matchPattern(value, m_Constant(&number)) ||
      !isa<IntegerAttr, FloatAttr>(number))
    return std::nullopt;
  return slots[value] = addWord(toWord(number));
}

std::optional<Place> Evaluator::findPlace(Value tensor,
                                          ArrayRef<Subscript> subscripts) {
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.hasStaticShape())
    return std::nullopt;
  Place place;
  for (auto [size, subscript] : llvm::zip_equal(type.getShape(), subscripts)) {
    place.dimensions.push_back({size, subscript.constant, {}});
    for (auto [value, factor] : subscript.terms) {
      std::optional<Slot> slot = findSlot(value);
      if (!slot)
        return std::nullopt;
      place.dimensions.back().terms.push_back({*slot, factor});
    }
  }
  return place;
}

bool Evaluator::compile(AxisOp op) {
  int64_t size = getConstantIntValue(op.getSize()).value_or(0);
  axes.push_back({slots[op] = addWord(), size});
  return size > 0;
}

bool Evaluator::compile(ReadOp op) {
  // A fill starts at the edges of the source itself.
  Spot spot = op.getFill() ? Spot::of(op) : Spot::of(op).peelViews();
  ArrayRef<char> data = findBytes(spot.tensor);
  unsigned bytes = getBytes(op.getType());
  if (data.empty() || bytes == 0)
    return false;
  std::optional<Place> place = findPlace(spot.tensor, spot.subscripts);
  std::optional<Slot> mask = op.getMask() ? findSlot(op.getMask()) : addWord(1);
  if (!place || !mask ||
      int64_t(data.size()) !=
          cast<ShapedType>(spot.tensor.getType()).getNumElements() * bytes)
    return false;
  if (sources.insert(data.data()).second)
    sourceBytes += int64_t(data.size());
  bool hasFill = op.getFill().has_value();
  steps.emplace_back([=, place = *place, mask = *mask,
                      fill = hasFill ? toWord(op.getFillAttr()) : 0,
                      result = slots[op] = addWord()](auto words) {
    std::optional<int64_t> number = place.locate(words);
    uint64_t bits = fill;
    if (number)
      std::memcpy(&bits, data.data() + *number * bytes, bytes);
    words[result] = llvm::SignExtend64(bits, 8 * bytes);
    return number || hasFill || !words[mask];
  });
  return true;
}

bool Evaluator::compile(WriteOp op) {
  if (!op.getWhole() || resultBytes != 0)
    return false;
  Value result = op->getParentOp()->getResult(0);
  std::optional<Place> place = findPlace(result, getSubscripts(op));
  std::optional<Slot> slot = findSlot(op.getElement());
  if (!place || !slot)
    return false;
  std::tie(target, element) = std::pair(*place, *slot);
  elementBytes = getBytes(op.getElement().getType());
  resultBytes =
      cast<ShapedType>(result.getType()).getNumElements() * elementBytes;
  return resultBytes != 0;
}

namespace {
/// On integers of the operands' width. Nothing where that is undefined.
using Function = std::optional<APInt> (*)(const APInt &, const APInt &);
} // namespace

template <APInt (APInt::*Divide)(const APInt &) const>
static std::optional<APInt> divide(const APInt &x, const APInt &y) {
  return y.isZero() ? std::nullopt : std::optional((x.*Divide)(y));
}

static Function findFunction(Operation *op) {
#define CASE(Op, result)                                                       \
  Case([](arith::Op) -> Function {                                             \
    return [](const APInt &x, const APInt &y) -> std::optional<APInt> {        \
      return result;                                                           \
    };                                                                         \
  })
  return TypeSwitch<Operation *, Function>(op)
      .CASE(AddIOp, x + y)
      .CASE(SubIOp, x - y)
      .CASE(MulIOp, x * y)
      .CASE(DivUIOp, divide<&APInt::udiv>(x, y))
      .CASE(DivSIOp, divide<&APInt::sdiv>(x, y))
      .CASE(RemUIOp, divide<&APInt::urem>(x, y))
      .CASE(RemSIOp, divide<&APInt::srem>(x, y))
      .CASE(AndIOp, x & y)
      .CASE(OrIOp, x | y)
      .CASE(XOrIOp, x ^ y)
      .CASE(ShLIOp, x.shl(y))
      .CASE(ShRUIOp, x.lshr(y))
      .CASE(MinUIOp, llvm::APIntOps::umin(x, y))
      .CASE(MinSIOp, llvm::APIntOps::smin(x, y))
      .CASE(MaxUIOp, llvm::APIntOps::umax(x, y))
      .CASE(MaxSIOp, llvm::APIntOps::smax(x, y))
      .Default(Function());
#undef CASE
}

bool Evaluator::compileArithmetic(Operation *op) {
  if (op->hasTrait<OpTrait::ConstantLike>())
    return true;
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return false;
  SmallVector<Slot, 3> in;
  for (Value operand : op->getOperands()) {
    std::optional<Slot> slot = findSlot(operand);
    if (!slot)
      return false;
    in.push_back(*slot);
  }
  unsigned from = getBits(op->getOperand(0).getType()),
           to = getBits(op->getResult(0).getType());
  Slot out = slots[op->getResult(0)] = addWord();
  auto set = [&](auto compute) {
    steps.emplace_back([=](MutableArrayRef<int64_t> words) {
      auto get = [&](unsigned number) {
        return APInt(from, words[in[number]], /*isSigned=*/true);
      };
      std::optional<APInt> result = compute(get);
      words[out] = result ? result->getSExtValue() : 0;
      return result.has_value();
    });
  };
  if (to == 0)
    return false;
  if (isa<arith::SelectOp>(op))
    steps.emplace_back([=](MutableArrayRef<int64_t> words) {
      words[out] = words[words[in[0]] ? in[1] : in[2]];
      return true;
    });
  else if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    set([test = comparison.getPredicate()](auto get) {
      return APInt(1, arith::applyCmpPredicate(test, get(0), get(1)));
    });
  else if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    set([to, isSigned = isa<arith::IndexCastOp>(op)](auto get) {
      return isSigned ? get(0).sextOrTrunc(to) : get(0).zextOrTrunc(to);
    });
  else if (Function function = findFunction(op))
    set([function](auto get) { return function(get(0), get(1)); });
  else
    return false;
  return true;
}

bool Evaluator::compile(Block &part) {
  return llvm::all_of(part, [&](Operation &op) {
    return TypeSwitch<Operation *, bool>(&op)
        .Case<AxisOp, ReadOp, WriteOp>([&](auto own) { return compile(own); })
        .Default([&](Operation *own) { return compileArithmetic(own); });
  });
}

std::optional<std::vector<char>> Evaluator::run() {
  auto advance = [&] {
    for (auto [slot, size] : llvm::reverse(axes)) {
      if (++words[slot] < size)
        return true;
      words[slot] = 0;
    }
    return false;
  };
  std::vector<char> data(resultBytes);
  do {
    if (!llvm::all_of(steps, [&](const Step &step) { return step(words); }))
      return std::nullopt;
    std::optional<int64_t> number = target.locate(words);
    if (!number)
      return std::nullopt;
    std::memcpy(&data[*number * elementBytes], &words[element], elementBytes);
  } while (advance());
  return data;
}

/// Any other user would need a kernel all the same, to copy the constant.
static bool isOnlyRead(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [](Operation *user) {
    return isView(user) ? isOnlyRead(user->getResult(0)) : isa<ReadOp>(user);
  });
}

bool offload::isConstant(Value tensor) { return !findBytes(tensor).empty(); }

void offload::foldConstants(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function)) {
    Evaluator evaluator;
    if (op.getNumResults() != 1 || op.getParts().size() != 1 ||
        op.getRequest() || !isOnlyRead(op.getResult(0)) ||
        !evaluator.compile(op.getPart()))
      continue;
    int64_t bytes = evaluator.resultBytes;
    if (bytes == 0 ||
        bytes > evaluator.sourceBytes * (bytes > kSmallBytes ? 2 : kMostGrowth))
      continue;
    std::optional<std::vector<char>> data = evaluator.run();
    if (!data)
      continue;
    CodeBuilder b(op.getLoc(), op);
    Value result = op.getResult(0);
    result.replaceAllUsesWith(arith::ConstantOp::create(
        b, DenseElementsAttr::getFromRawBuffer(
               cast<ShapedType>(result.getType()), *data)));
  }
  editor.retireUnused();
}

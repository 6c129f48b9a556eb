//===- Multiplies.cpp - Multiplies into registers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Multiplies.h"

#include "Tiles/Expand/Extras.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

SharedTile Product::getShared(unsigned operand) const {
  SharedTile tile = std::get<SharedTile>(operands[operand]);
  if (MmaOp(op).getKDimension(operand) == 0)
    tile.panels = {tile.panels.layout.transpose(), tile.panels.elementBytes};
  return tile;
}

unsigned Product::getK() const {
  MmaOp multiply = op;
  return getShape(multiply.getB())[multiply.getKDimension(1)] *
         (multiply.getFp4() &&isDecoded(1) ? 2 : 1);
}

bool Product::isDecoded(unsigned operand) const {
  const MatrixInstruction *instruction = getInstruction(op);
  return operand < extras.size() &&
         (!instruction || instruction->form == Form::Dense);
}

Type Product::getOperandType() const {
  MmaOp multiply = op;
  Builder b(multiply);
  Element element = getInstruction(op)->element;
  if (element == Element::E2M1Pair)
    return b.getType<Float4E2M1FNType>();
  if (element == getElement(op))
    return getElementType(multiply.getA());
  return element == Element::BF16 ? b.getBF16Type() : b.getF16Type();
}

namespace {
/// The elements of operand A or B that a thread needs for `kSteps` steps along
/// K. Each is read when it is first needed, with its neighbours in memory.
class Lines {
public:
  static constexpr unsigned kSteps = 4;

  Lines(TileBuilder &b, const Product &product, unsigned operand,
        const TileLayout &result, Expression k);

  Value get(unsigned line, unsigned step);

private:
  TileBuilder &b;
  Type element, wide;
  unsigned innerDim = 1, run = 1;
  std::optional<Addresses> addresses;
  std::optional<ElementDecoder> decoder;
  std::map<Place, Value> known;
};
} // namespace

Lines::Lines(TileBuilder &b, const Product &product, unsigned operand,
             const TileLayout &result, Expression k)
    : b(b), element(getElementType(MmaOp(product.op).getA())),
      wide(getElementType(MmaOp(product.op))) {
  if (product.isDecoded(operand)) {
    decoder.emplace(b, product, operand, Spot{b.locate(result)[operand], k},
                    kSteps);
    return;
  }
  SharedTile tile = product.getShared(operand);
  TileLayout lines = result.drop(1 - operand);
  innerDim = tile.panels.innerDim;
  run = innerDim == 1
            ? std::min(kSteps, kChunkBytes / getBytes(element))
            : std::gcd(lines.getRun(operand), kChunkBytes / getBytes(element));
  SmallVector<Place> possible;
  for (unsigned mn : llvm::seq(lines.getSize(operand)))
    if (lines.find(Source::Register, along(operand, mn)) == 0)
      for (unsigned each = 0; each < product.getK(); each += kSteps)
        possible.push_back({mn, each});
  addresses.emplace(b, tile, Spot{b.locate(result)[operand], k}, possible);
}

Value Lines::get(unsigned line, unsigned step) {
  Place place = {line, step}, first = place;
  if (decoder && !known.count(place))
    known[place] = b.toElement(decoder->get(place), wide);
  if (known.count(place) || !addresses)
    return known[place];
  first[innerDim] = first[innerDim] / run * run;
  Type bits = b.getBitsType(element);
  for (auto [number, own] : llvm::enumerate(
           b.split(b.read(addresses->at(first),
                          run == 1 ? bits : VectorType::get(run, bits)))))
    known[first + along(innerDim, number)] =
        element.isInteger() ? b.resize(own, wide, /*isSigned=*/true)
                            : b.toElement(b.fromBits(own, element), wide);
  return known[place];
}

Share lane::multiplyPlainly(TileBuilder &b, const Product &product, Share sum) {
  auto addSteps = [&](Expression round, Tuple sums) {
    Expression k = round * Lines::kSteps;
    Lines rows(b, product, 0, sum.layout, k),
        columns(b, product, 1, sum.layout, k);
    for (unsigned column : sum.layout.getRegisterSteps(1))
      for (unsigned row : sum.layout.getRegisterSteps(0))
        for (unsigned step : llvm::seq(Lines::kSteps)) {
          Value &total = sums[sum.layout.find(Source::Register, {row, column})];
          Expression lhs = b.of(rows.get(row, step));
          Value rhs = columns.get(column, step);
          total = total.getType().isInteger() ? lhs * rhs + total
                                              : lhs.fma(rhs, total);
        }
    return sums;
  };
  sum.values = b.fold(product.getK() / Lines::kSteps, sum.values, addSteps);
  return sum;
}

namespace {
/// The words of operand A or B, which are read when they are first needed.
class Fragments {
public:
  Fragments(TileBuilder &b, const Product &product, unsigned operand,
            const TileLayout &result);

  /// What instruction `number` along K takes, for the lines from `first` on.
  Value get(unsigned first, unsigned number);

private:
  Type getPieceType() {
    return b.getIntegerType(8 * perPiece * getBytes(element));
  }
  Value getPiece(unsigned number);
  Value getWord(unsigned first);
  Value pack(Value low, Value high);

  TileBuilder &b;
  const MatrixInstruction &instruction;
  Type element;
  TileLayout fragment, layout;
  std::optional<SharedAccess> access;
  std::optional<ElementDecoder> decoder;
  /// The operand's bits, in pieces of a word, or of an element if that is more.
  unsigned perPiece;
  Tuple pieces;
};
} // namespace

/// The loop before which `op` can read all of an operand, if there is one and
/// registers are plenty, as they are for four subgroups on a chip with MFMA.
static Operation *findLoopToReadBefore(TileBuilder &b, MmaOp op,
                                       unsigned operand, size_t words) {
  constexpr unsigned kMostWords = 32, kMostThreads = 256;
  auto loop = dyn_cast<LoopLikeOpInterface>(op->getParentOp());
  bool stays = loop && op.getOperand(operand).getDefiningOp<RingWaitOp>() &&
               loop.isDefinedOutsideOfLoop(op.getOperand(operand));
  return stays && b.has(Feature::MfmaCdna2) && words <= kMostWords &&
                 b.getNumThreads() <= kMostThreads
             ? loop.getOperation()
             : nullptr;
}

Fragments::Fragments(TileBuilder &b, const Product &product, unsigned operand,
                     const TileLayout &result)
    : b(b), instruction(*getInstruction(product.op)),
      element(product.isDecoded(operand)
                  ? product.getOperandType()
                  : getElementType(MmaOp(product.op).getA())),
      fragment(instruction.getFragment(operand, b.getWaveSize())),
      layout(planOperand(instruction, b.getWaveSize(), result, operand,
                         product.getK() /
                             (operand == 0 && instruction.isSparse() ? 2 : 1),
                         std::holds_alternative<Share>(product.operands[0]),
                         getBytes(element))),
      perPiece(std::max(1U, 4 / getBytes(element))),
      pieces(layout.getNumRegisters() / perPiece) {
  auto prepare = [&] {
    access.emplace(b, layout, product.getShared(operand), /*writes=*/false);
  };
  Operation *loop = findLoopToReadBefore(b, product.op, operand, pieces.size());
  if (const auto *share = std::get_if<Share>(&product.operands[operand]))
    pieces = b.regroup(share->values, getPieceType());
  else if (product.isDecoded(operand))
    decoder.emplace(b, product, operand, b.locate(layout), layout.getRun(1));
  else if (!loop)
    prepare();
  else
    b.before(loop, [&] {
      prepare();
      for (unsigned number : llvm::seq(pieces.size()))
        getPiece(number);
    });
}

Value Fragments::getPiece(unsigned number) {
  unsigned first = number * perPiece;
  if (!pieces[number] && access) {
    unsigned width = std::max(access->getWidth(), perPiece),
             start = first / width * width;
    Tuple read;
    for (unsigned next = 0; next < width; next += access->getWidth())
      read.append(access->read(start + next));
    llvm::copy(b.regroup(read, getPieceType()), &pieces[start / perPiece]);
  } else if (!pieces[number] && decoder) {
    Place step = layout.locate(Source::Register, first);
    pieces[number] = pack(decoder->get(step), decoder->get(step + along(1, 1)));
  }
  return pieces[number];
}

/// The word for the registers from `first` on, as the instruction takes it.
Value Fragments::getWord(unsigned first) {
  Value piece = getPiece(first / perPiece);
  if (plan::getBytes(instruction.element) == getBytes(element))
    return piece;
  Tuple elements = b.regroup(piece, element);
  Type wide =
      instruction.element == Element::F16 ? b.getF16Type() : b.getF32Type();
  return pack(b.toElement(elements[first % perPiece], wide),
              b.toElement(elements[first % perPiece + 1], wide));
}

/// An f32 that comes from 8 bits needs no rounding: its upper half is the bf16.
Value Fragments::pack(Value low, Value high) {
  Tuple pair = {low, high};
  for (Value &value : pair)
    value = b.regroup(value, b.getI16Type()).back();
  return b.regroup(pair, b.getI32Type()).front();
}

Value Fragments::get(unsigned first, unsigned number) {
  // The instruction takes the lane's next places along K, whichever they are.
  SmallVector<unsigned> taken = fragment.getRegisterSteps(1),
                        held = layout.getRegisterSteps(1);
  Tuple operands;
  for (unsigned own = 0; own < fragment.getNumRegisters();
       own += std::max(1U, 4 / plan::getBytes(instruction.element))) {
    auto [line, k] = fragment.locate(Source::Register, own);
    size_t rank =
        number * taken.size() + (llvm::find(taken, k) - taken.begin());
    // Zeros make up for a K that is no multiple of the instruction's.
    operands.push_back(
        rank < held.size()
            ? getWord(layout.find(Source::Register, {first + line, held[rank]}))
            : b.i32(0));
  }
  return b.toWords(operands);
}

Share lane::multiplyFragments(TileBuilder &b, const Product &product,
                              Share sum) {
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  TileLayout piece = instruction.getFragment(2, b.getWaveSize());
  SmallVector<unsigned> starts[] = {findPieces(sum.layout, 0, instruction.m),
                                    findPieces(sum.layout, 1, instruction.n)};
  Fragments fragments[] = {{b, product, 0, sum.layout},
                           {b, product, 1, sum.layout}};
  Extras extras(b, product, sum.layout);
  for (unsigned number :
       llvm::seq(llvm::divideCeil(product.getK(), instruction.k))) {
    Tuple operands[2];
    for (unsigned operand : {0, 1})
      for (unsigned first : starts[operand])
        operands[operand].push_back(fragments[operand].get(first, number));
    for (auto [row, lhs] : llvm::zip_equal(starts[0], operands[0])) {
      for (auto [column, rhs] : llvm::zip_equal(starts[1], operands[1])) {
        Value old = b.toVector(sum.gather(piece, {row, column}));
        sum.update(
            piece, {row, column},
            b.split(tile::MultiplyOp::create(
                b, old.getType(), lhs, rhs, old, instruction.name,
                product.getOperandType(), extras.get({row, column}, number),
                extras.getSelector(number))));
      }
    }
  }
  return sum;
}

Value lane::getMatrixDescriptor(TileBuilder &b, const Product &product,
                                unsigned operand, Expression first,
                                Place step) {
  constexpr unsigned kAddressBits = 0x3FFFF;
  SharedTile tile = product.getShared(operand);
  // A step that may cross into another panel is no constant number of bytes.
  if (tile.panels.innerDim == 0 && step[0] % tile.panels.width != 0) {
    first = first + step[0];
    step[0] = 0;
  }
  uint64_t rest = encodeMatrixDescriptor(
      tile.panels, product.isKMajor(operand), tile.panels.getLinearBytes(step),
      getEngine(product.op) == Engine::Tcgen05);
  Expression address =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, b.arena)).toI32() +
      (tile.start + getLinearBytes(b, tile.panels, {first, b.number(0)}));
  // Only the low word changes from one instruction to the next.
  return ((address & kAddressBits) / kChunkBytes + uint32_t(rest)).toI64() |
         rest >> 32 << 32;
}

/// LLVM would hoist each descriptor of a tile that stays the same in a loop.
/// With several such tiles, those would spill.
static Product keepDescriptorsInPlace(TileBuilder &b, Product product) {
  constexpr int64_t kMostHoisted = 1;
  auto keepsA = [&](MmaOp op) {
    return op.getA().getParentBlock() != op->getBlock();
  };
  if (llvm::count_if(product.op->getBlock()->getOps<MmaOp>(), keepsA) >
          kMostHoisted &&
      product.op->getParentOfType<LoopLikeOpInterface>())
    for (TilePlace &operand : product.operands)
      if (auto *tile = std::get_if<SharedTile>(&operand))
        tile->start = b.of(b.pin(Value(tile->start)).front());
  return product;
}

/// Whether each trip of `loop` surely computes `value` anew.
static bool varies(Value value, Operation *loop) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    Operation *op = source.getDefiningOp();
    if (!loop->isAncestor(source.getParentBlock()->getParentOp()))
      continue;
    if (!op || isa<MmaOp, RingWaitOp, AccLoadOp>(op))
      return true;
    for (Value operand : op->getOperands())
      if (isa<AccType, TileType>(operand.getType()))
        sources.insert(operand);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      sources.insert(branch.thenYield().getOperand(
          cast<OpResult>(source).getResultNumber()));
  }
  return false;
}

/// ptxas 13.0 takes the last multiply of an operand A for the end of its life,
/// even in a loop, and gives its registers to the operand of a later one. So an
/// operand that a loop keeps has a further use, in stores that never run.
static void keepAlive(TileBuilder &b, const Product &product,
                      const TileLayout &result) {
  MmaOp op = product.op;
  Block *last = nullptr, *home = op.getA().getParentBlock();
  bool isAtHome = false;
  for (Block *block = op->getBlock();
       block->getParentOp() != b.getKernel().getOp();
       block = block->getParentOp()->getBlock()) {
    isAtHome |= block == home;
    if (Operation *loop = block->getParentOp();
        isa<LoopLikeOpInterface>(loop) && !varies(op.getA(), loop))
      last = isAtHome ? home : block;
  }
  if (!last)
    return;
  const MatrixInstruction &instruction = *getInstruction(op);
  auto storeAll = [&] {
    Fragments registers(b, product, 0, result);
    unsigned offset = 0;
    for (unsigned k : llvm::seq(product.getK() / instruction.k))
      for (unsigned row : findPieces(result, 0, instruction.m))
        b.write(b.i32(kChunkBytes * offset++), registers.get(row, k));
  };
  b.before(last->getTerminator(), [&] {
    // Nor can ptxas tell that the top bit of the grid's size is clear.
    Value grid = b.of(gpu::GridDimOp::create(b, gpu::Dimension::x)).toI32();
    b.when(!b.likely((b.of(b.pin(grid).front()) >> 31) == 0), storeAll);
  });
}

Share lane::startMultiply(TileBuilder &b, const Product &given, Share sum,
                          bool overwrites) {
  Product product = keepDescriptorsInPlace(b, given);
  MmaOp op = product.op;
  const MatrixInstruction &instruction = *getInstruction(op);
  unsigned width = notes::kWidth.get(op);
  TileLayout piece = instruction.getFragment(2, b.getWaveSize());
  piece.repeat(1, width / instruction.n);
  auto type = VectorType::get(piece.getNumRegisters(), getElementType(op));
  std::optional<Fragments> registers;
  if (std::holds_alternative<Share>(product.operands[0])) {
    registers.emplace(b, product, 0, sum.layout);
    keepAlive(b, given, sum.layout);
  }

  // Four subgroups run an instruction together, with the same descriptors.
  constexpr unsigned kRows = 64;
  Spot first = b.locate(sum.layout, Source::Subgroup);
  first[0] = first[0] / kRows * kRows;
  if (!product.startsAtZero)
    sum.values = b.pin(sum.values);
  Extras extras(b, product, sum.layout);
  for (Tuple &words : extras.words)
    words = b.pin(words);
  tile::FenceOp::create(b, tile::Fence::Registers);
  for (unsigned k = 0; k < product.getK(); k += instruction.k) {
    bool adds = k != 0 || !product.startsAtZero;
    for (unsigned row : findPieces(sum.layout, 0, instruction.m)) {
      for (unsigned column : findPieces(sum.layout, 1, width)) {
        Value lhs = registers ? registers->get(row, k / instruction.k)
                              : getMatrixDescriptor(
                                    b, product, 0, first[0],
                                    {row, instruction.isSparse() ? k / 2 : k}),
              rhs = getMatrixDescriptor(b, product, 1, first[1], {column, k}),
              old = !adds && !overwrites
                        ? Value()
                        : b.toVector(sum.gather(piece, {row, column}));
        sum.update(piece, {row, column},
                   b.split(tile::StartMultiplyOp::create(
                       b, type, lhs, rhs, old, instruction.name,
                       getElementType(op.getA()),
                       ArrayRef<bool>{product.isKMajor(0), product.isKMajor(1)},
                       adds, extras.get({row, column}, k / instruction.k),
                       extras.getSelector(k / instruction.k))));
      }
    }
  }
  return sum;
}

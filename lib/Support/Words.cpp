//===- Words.cpp - Values as 32-bit words ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The values form one stream of bits, widest elements first, so that elements
// whose width is a power of two never straddle words.
//
//===----------------------------------------------------------------------===//

#include "Support/Words.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

unsigned lane::countValueBits(ValueBuilder &builder, Type type) {
  return builder.getElementWidth(type) * countElements(type);
}

unsigned lane::countWords(ValueBuilder &builder, ValueRange values) {
  unsigned bits = 0;
  for (Type type : values.getTypes())
    bits += countValueBits(builder, type);
  return llvm::divideCeil(bits, kWordBits);
}

/// The vector of words that `type` can be cast to, if its elements are narrow.
static VectorType getWordsType(ValueBuilder &builder, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  unsigned width = builder.getElementWidth(type);
  unsigned bits = countValueBits(builder, type);
  if (!vector || vector.getRank() != 1 || (width != 8 && width != 16) ||
      bits % kWordBits != 0)
    return {};
  return VectorType::get(bits / kWordBits, builder.getI32Type());
}

/// The width of the pieces in which a value of `type` enters the stream.
static unsigned getPieceWidth(ValueBuilder &builder, Type type) {
  return getWordsType(builder, type) ? kWordBits
                                     : builder.getElementWidth(type);
}

static SmallVector<unsigned> getStreamOrder(ValueBuilder &builder,
                                            ValueRange values) {
  auto order = llvm::to_vector(llvm::seq<unsigned>(values.size()));
  llvm::erase_if(order, [&](unsigned number) {
    return getPieceWidth(builder, values[number].getType()) == 0;
  });
  llvm::stable_sort(order, [&](unsigned lhs, unsigned rhs) {
    return getPieceWidth(builder, values[lhs].getType()) >
           getPieceWidth(builder, values[rhs].getType());
  });
  return order;
}

/// Ors `from >> fromBit << toBit` into `to`, at the width of `to`.
static Value copyBits(ValueBuilder &builder, Value from, unsigned fromBit,
                      Value to, unsigned toBit) {
  Value part =
      builder.resize(builder.make<arith::ShRUIOp>(from, fromBit), to.getType());
  return builder.make<arith::OrIOp>(builder.make<arith::ShLIOp>(part, toBit),
                                    to);
}

/// Calls `fn(word, bit of the word, bit of the piece)` for each word that the
/// next piece touches.
static void advance(unsigned &offset, unsigned width,
                    function_ref<void(unsigned, unsigned, unsigned)> fn) {
  for (unsigned done = 0; done < width;) {
    unsigned at = offset + done;
    fn(at / kWordBits, at % kWordBits, done);
    done += kWordBits - at % kWordBits;
  }
  offset += width;
}

Tuple lane::packWords(ValueBuilder &builder, ValueRange values) {
  Tuple words(countWords(builder, values), builder.i32(0));
  unsigned offset = 0;
  for (unsigned number : getStreamOrder(builder, values)) {
    Type type = values[number].getType();
    Value bits = builder.toBits(values[number]);
    if (VectorType wordsType = getWordsType(builder, type))
      bits = builder.createOrFold<vector::BitCastOp>(wordsType, bits);
    for (Value piece : builder.split(bits))
      advance(offset, getPieceWidth(builder, type),
              [&](unsigned word, unsigned wordBit, unsigned pieceBit) {
                words[word] =
                    copyBits(builder, piece, pieceBit, words[word], wordBit);
              });
  }
  return words;
}

Tuple lane::unpackWords(ValueBuilder &builder, ArrayRef<Value> words,
                        ValueRange like) {
  Tuple values(like);
  unsigned offset = 0;
  for (unsigned number : getStreamOrder(builder, like)) {
    Type type = like[number].getType(), bitsType = builder.getBitsType(type);
    unsigned width = getPieceWidth(builder, type);
    Tuple pieces(countValueBits(builder, type) / width,
                 builder.zero(builder.getIntegerType(width)));
    for (Value &piece : pieces)
      advance(offset, width,
              [&](unsigned word, unsigned wordBit, unsigned pieceBit) {
                piece =
                    copyBits(builder, words[word], wordBit, piece, pieceBit);
              });
    VectorType wordsType = getWordsType(builder, type);
    Value bits = builder.join(pieces, wordsType ? wordsType : bitsType);
    if (wordsType)
      bits = builder.createOrFold<vector::BitCastOp>(bitsType, bits);
    values[number] = builder.fromBits(bits, type);
  }
  return values;
}

Tuple lane::mapWords(ValueBuilder &builder, ValueRange values,
                     function_ref<Value(Value)> fn) {
  return unpackWords(
      builder, llvm::map_to_vector(packWords(builder, values), fn), values);
}

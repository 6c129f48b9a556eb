//===- Matrix.cpp - The arithmetic of matrix instructions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Matrix.h"

#include "Simulator/Floats.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

static ElementFormat tabulate(const fltSemantics &semantics) {
  unsigned bits = APFloat::getSizeInBits(semantics);
  ElementFormat format = {bits / 8, false};
  for (Word pattern : seq(Word(1) << bits))
    format.values.push_back(
        APFloat(semantics, APInt(bits, pattern)).convertToFloat());
  return format;
}

const ElementFormat *ElementFormat::find(StringRef name) {
  static const auto formats = [] {
    std::map<StringRef, ElementFormat> all = {
        {"f16", tabulate(APFloat::IEEEhalf())},
        {"bf16", tabulate(APFloat::BFloat())},
        {"e4m3", tabulate(APFloat::Float8E4M3FN())},
        {"e5m2", tabulate(APFloat::Float8E5M2())},
        {"e4m3fnuz", tabulate(APFloat::Float8E4M3FNUZ())},
        {"e5m2fnuz", tabulate(APFloat::Float8E5M2FNUZ())},
        {"s8", {1, true}},
        {"u8", {1, true}}};
    for (int pattern : seq(256)) {
      all["s8"].values.push_back(int8_t(pattern));
      all["u8"].values.push_back(pattern);
    }
    return all;
  }();
  auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

float ElementFormat::decode(const char *bits) const {
  return values[uint8_t(bits[0]) | (bytes == 2 ? uint8_t(bits[1]) << 8 : 0)];
}

void Operand::gather(const Wave &wave, ArrayRef<Cell> cells, unsigned cellBytes,
                     const ElementFormat &format,
                     function_ref<Position(unsigned, unsigned)> locate) {
  unsigned packed = cellBytes / format.bytes;
  for (auto [number, cell] : enumerate(cells)) {
    wave.require(cell, "an operand of a multiply");
    for (unsigned lane : seq(wave.size)) {
      const auto *bits = reinterpret_cast<const char *>(&wave[cell][lane]);
      for (unsigned own : seq(packed)) {
        auto [row, k] = locate(lane, number * packed + own);
        at(row, k) = format.decode(bits + own * format.bytes);
      }
    }
  }
}

Word Operand::addProduct(const Operand &other, Position at, Word sum,
                         bool isInteger) const {
  const float *lhs = &values[size_t(at.row) * depth],
              *rhs = &other.values[size_t(at.column) * depth];
  double total = isInteger ? 0 : Single().decode(sum);
  for (unsigned k = 0; k < depth; ++k)
    total += double(lhs[k]) * rhs[k];
  return isInteger ? uint32_t(sum + int64_t(total)) : Single().encode(total);
}

void sim::multiplyInRegisters(
    Wave &wave, const Operand &a, const Operand &b, bool isInteger,
    ArrayRef<Cell> in, ArrayRef<Cell> out,
    function_ref<Position(unsigned, unsigned)> locate) {
  for (auto [value, from, to] : enumerate(in, out)) {
    for (unsigned lane : seq(wave.size))
      wave[to][lane] =
          a.addProduct(b, locate(lane, value), wave[from][lane], isInteger);
    wave.inherit(to, from);
  }
}

void sim::requireAllLanes(const Wave &wave) {
  if (Lanes missing = lowBits(wave.size) & ~wave.active)
    wave.fail(wave.getFirstLane(),
              "this instruction needs the whole subgroup, but lane " +
                  Twine(countr_zero(missing)) + " is not here");
}

Word sim::getUniform(const Wave &wave, Cell cell) {
  wave.require(cell, "an operand");
  Word value = wave[cell][wave.getFirstLane()];
  wave.forEach([&](unsigned lane) {
    if (wave[cell][lane] != value)
      wave.fail(lane, "an operand must be the same in all lanes, but is not");
  });
  return value;
}

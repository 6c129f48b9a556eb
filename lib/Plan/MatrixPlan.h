//===- MatrixPlan.h - Matrix instructions and their layouts -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_MATRIXPLAN_H
#define LANEWISE_LIB_PLAN_MATRIXPLAN_H

#include "Plan/TileLayout.h"
#include "lanewise/Target/Target.h"

#include <optional>

namespace mlir::lane::plan {

enum class Element : uint8_t {
  F64,
  F32,
  /// An f32 of which the unit may read only the first 19 bits.
  TF32,
  F16,
  BF16,
  I8,
  E4M3,
  E5M2,
  E4M3Fnuz,
  E5M2Fnuz,
  /// Two 4-bit floats. Depths count such pairs.
  E2M1Pair
};

inline unsigned getBytes(Element element) {
  if (element <= Element::TF32)
    return element == Element::F64 ? 8 : 4;
  return element <= Element::BF16 ? 2 : 1;
}

/// The families of matrix instructions, the fastest first.
enum class Engine : uint8_t { Tcgen05, Wgmma, MmaSync, Mfma, Wmma, Plain };

llvm::StringRef stringify(Engine engine);

/// Whether the engine reads workgroup memory by itself, while threads go on.
inline bool isAsynchronous(Engine engine) { return engine <= Engine::Wgmma; }

enum class Form : uint8_t {
  Dense,
  /// A has two values for each four of K.
  Sparse,
  /// Both operands have a scale for each `kScaledDepth` of K.
  Scaled
};

constexpr unsigned kScaledDepth = 32;

struct MatrixInstruction {
  /// The layouts of A[M,K], B[N,K] and the result in one subgroup, with the
  /// registers in the order in which the instruction takes them.
  /// A sparse A has half of K.
  TileLayout getFragment(unsigned operand, unsigned waveSize) const;
  bool isSparse() const { return form == Form::Sparse; }
  /// How many scales of each line it takes.
  unsigned countScales() const {
    return k * (element == Element::E2M1Pair ? 2 : 1) / kScaledDepth;
  }
  /// AMD's instructions give a lane a run of rows. The dense ones get B first,
  /// which makes that a run of columns, but the sparse ones cannot.
  bool givesRunsOfRows() const { return isSparse() && engine >= Engine::Mfma; }

  Engine engine;
  Feature feature;
  Element element;
  /// What one subgroup computes. An asynchronous engine takes several subgroups
  /// at once, and any multiple of `n`.
  unsigned m, n, k;
  /// What follows a slash only tells two rows apart.
  llvm::StringRef name;
  /// The instruction's number for the element, if it takes one.
  unsigned format = 0;
  Form form = Form::Dense;
};

/// Null if the chip has none, and for plain arithmetic.
const MatrixInstruction *findInstruction(const Target &target, Engine engine,
                                         Element element,
                                         Form form = Form::Dense);
const MatrixInstruction *findInstruction(llvm::StringRef name, Element element);
/// The same product on 32 rows and columns, if there is one. A row then lies in
/// half as many lanes, and a lane has half as many rows.
const MatrixInstruction *findTaller(const MatrixInstruction &usual);

constexpr Engine kEngines[] = {Engine::Tcgen05, Engine::Wgmma, Engine::MmaSync,
                               Engine::Mfma,    Engine::Wmma,  Engine::Plain};

/// Whether `engine` takes operands of `element` only with K contiguous.
bool needsKMajor(Engine engine, Element element);
/// The instruction for `element`, or else for a wider one that it becomes in
/// registers. Null if there is none.
const MatrixInstruction *findServingInstruction(const Target &target,
                                                Engine engine, Element element,
                                                Form form = Form::Dense);
/// `element`, and then those that hold all its values in a product of `form`.
llvm::SmallVector<Element, 3> listWider(Element element, Form form);
/// The engine of a dense product whose shape suits them all.
Engine findEngine(const Target &target, Element element, bool isKMajor = false);

/// tcgen05's instruction descriptor.
uint32_t encodeInstructionDescriptor(const MatrixInstruction &instruction,
                                     unsigned m, unsigned n,
                                     std::array<bool, 2> isKMajor,
                                     unsigned selector = 0);

/// Shares a result of `engine` out among as many of `subgroups` as it can. With
/// `keepsRows`, a row is split only if subgroups would otherwise be idle. Empty
/// if the shape or the subgroups are too few for the engine. A subgroup's part
/// is made of squares of `side`.
std::optional<TileLayout> planResult(Engine engine, unsigned waveSize,
                                     unsigned subgroups, Place shape,
                                     bool keepsRows, unsigned side = 16);

/// The layout in which registers hold all of operand 0, A[M,K], or 1, B[N,K],
/// for a product in the layout `result`.
///
/// Any order of K serves if A and B share it. On AMD a lane takes 16 bytes in a
/// row, even where they feed several instructions, unless A `followsResult` of
/// another product. Then both take the order of that result's columns.
///
/// `bytes` are those of the tile's elements, which may be narrower than the
/// instruction's.
TileLayout planOperand(const MatrixInstruction &instruction, unsigned waveSize,
                       const TileLayout &result, unsigned operand, unsigned k,
                       bool followsResult, unsigned bytes);

/// The same for the metadata of a sparse A, whose elements each serve 16 of K.
TileLayout planMetadata(const MatrixInstruction &instruction, unsigned waveSize,
                        const TileLayout &result, unsigned k);

/// The same for the scales of operand 0 or 1, seen as [M,`blocks`] or
/// [N,`blocks`].
TileLayout planScales(const MatrixInstruction &instruction,
                      const TileLayout &result, unsigned operand,
                      unsigned blocks);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_MATRIXPLAN_H

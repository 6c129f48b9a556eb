//===- LaneBase.td - The lane dialect ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEBASE_TD
#define LANEWISE_DIALECT_LANEBASE_TD

include "mlir/IR/DialectBase.td"

def Lane_Dialect : Dialect {
  let name = "lane";
  let cppNamespace = "::mlir::lane";
  let summary = "Cross-lane operations for NVIDIA and AMD GPUs";
  let description = [{
    Shuffles, permutations and collectives over the lanes of a subgroup (a warp
    or wave), and matrix multiplies on the tiles of a workgroup. Each op has one
    meaning on every target; `lane-lower` picks the instructions.

    `T` below is any integer, float or `index` type, or a vector of them.

    `cluster(size = S, stride = D)` groups `S` lanes that are `D` apart. Both
    are powers of two, and the default is the whole subgroup. A lane's
    *position* is its number within its cluster. All lanes of a cluster run an
    op together, but whole clusters may be absent. With `partial`, just the
    lanes that control flow brings to the op take part, in any pattern.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    /// Names the `#lane.target` of a module, `gpu.module` or function.
    static constexpr ::llvm::StringLiteral kTargetAttrName = "lane.target";

  private:
    void registerAttributes();
    void registerTypes();
  }];
}

#endif // LANEWISE_DIALECT_LANEBASE_TD

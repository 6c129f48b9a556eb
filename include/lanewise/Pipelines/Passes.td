//===- Passes.td - Passes of Lanewise ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_PASSES_TD
#define LANEWISE_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar Lane_TargetOptions = [
  Option<"target", "target", "std::string", "",
         "Chip to compile for, if the IR names none: gfx942, sm90, generic">,
  Option<"wave", "wave", "unsigned", "0",
         "Wave size, 32 or 64; the default is the chip's">,
  Option<"explain", "explain", "bool", "false",
         "Remark on the instructions chosen for each op, and their cost">,
  Option<"explainSvg", "explain-svg", "std::string", "",
         "Draw the moves chosen for each op into this SVG file">
];

def LaneLowerPass : Pass<"lane-lower"> {
  let summary = "Lower lane ops and stock cross-lane ops for a chip";
  let description = [{
    Replaces every `lane` op, and `gpu.shuffle`, `gpu.rotate`,
    `gpu.subgroup_broadcast`, `gpu.subgroup_reduce` and `gpu.all_reduce`, by
    `rocdl` or `nvvm` ops and plain arithmetic. On `generic` only vendor-neutral
    ops come out. `gpu.subgroup_size`, `gpu.subgroup_id`, `gpu.num_subgroups`
    and the dialect's attributes go too. The rest stays, so the pass fits in
    front of a stock pipeline.

    It works on any function-like op, in a `gpu.module` or not. Each function's
    target comes from the nearest `lane.target`, the module's attached target or
    the `target` option; they must agree. On AMD the wave size is written into
    the features of the module's `#rocdl.target`.
  }];
  let options = Lane_TargetOptions;
}

def LaneCompilePass : Pass<"lane-compile", "::mlir::ModuleOp"> {
  let summary = "Compile kernels all the way to gpu.binary";
  let description = [{
    Outlines each `gpu.launch`, runs `lane-lower`, expands `math` ops, and turns
    each `gpu.module` into a `gpu.binary` with one object for each of its
    targets. Host code stays as it is.

    `bin` needs `ld.lld` for AMD and `ptxas` for NVIDIA. `fatbin` is the same as
    `bin` on AMD and needs `fatbinary` as well on NVIDIA.
  }];
  let options = Lane_TargetOptions # [
    Option<"format", "format", "::mlir::lane::CompilationTarget",
           "::mlir::lane::CompilationTarget::Binary", "What to produce", [{
      ::llvm::cl::values(
        clEnumValN(CompilationTarget::Offload, "offload", "LLVM bitcode"),
        clEnumValN(CompilationTarget::Assembly, "assembly", "GCN or PTX text"),
        clEnumValN(CompilationTarget::Binary, "bin", "An hsaco or cubin"),
        clEnumValN(CompilationTarget::Fatbin, "fatbin", "A cubin with its PTX"))
    }]>,
    Option<"lineTables", "line-tables", "bool", "false",
           "Give each object the source lines of its instructions, as -g does">
  ];
}

#endif // LANEWISE_PIPELINES_PASSES_TD

//===- Passes.td - Passes of Lanewise ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_PASSES_TD
#define LANEWISE_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar Lane_ChipOptions = [
  Option<"target", "target", "std::string", "",
         "Chip to compile for, if the IR names none: gfx942, sm90, generic">,
  Option<"wave", "wave", "unsigned", "0",
         "Wave size, 32 or 64; the default is the chip's">
];
defvar Lane_TargetOptions = Lane_ChipOptions # [
  Option<"explain", "explain", "bool", "false",
         "Remark on the instructions chosen for each op, and their cost">,
  Option<"explainSvg", "explain-svg", "std::string", "",
         "Draw the moves chosen for each op into this SVG file">
];

defvar Lane_FunctionsOption = ListOption<"functions", "functions", "std::string",
    "The functions to offload; the default is all">;
defvar Lane_ScheduleOptions = Lane_ChipOptions # [
  Option<"defaultTarget", "default-target", "std::string", "",
         "Chip for a function whose target is named nowhere">,
  Option<"explain", "explain", "bool", "false",
         "Remark on the ops that each kernel fuses, and on its schedule">,
  Option<"tf32", "tf32", "bool", "false",
         "Let products of f32 keep only 10 bits of each operand's fraction">
];

def LaneOffloadPass : Pass<"lane-offload", "::mlir::ModuleOp"> {
  let summary = "Turn linalg into fused GPU kernels and their launches";
  let description = [{
    Replaces the `linalg` and `tensor` ops of each host function by launches of
    kernels, which it puts in a new `gpu.module` that names its target. The
    kernels hold ordinary `lane`, `gpu`, `scf` and `vector` ops, and
    `lane-compile` takes the result as it is.

    Tensor arguments become dense memrefs, and tensor results become further
    arguments. If a result of `f` has dynamic sizes, a new function `f_sizes`
    gives them. The page on `linalg` tells what is fused, and how.

    It runs these passes, which can also be run one by one, in this order:
    `lane-prepare-tensors`, `lane-form-fusions`, `lane-merge-siblings`,
    `lane-assign-buffers`, `lane-choose-schedules`, `lane-emit-kernels` and
    `lane-place-buffers`. The IR between them is for reading and debugging. It
    has ops of the internal `lane_fuse` dialect, which any release may change.
  }];
  let options = Lane_ScheduleOptions # [Lane_FunctionsOption];
}

class Lane_OffloadStep<string name, string what, string details,
                       list<Option> own = []> : Pass<name, "::mlir::ModuleOp"> {
  let summary = what;
  let description = details;
  let options = own;
}

def LanePrepareTensorsPass : Lane_OffloadStep<"lane-prepare-tensors",
    "Step 1 of lane-offload: spell tensor ops as generics", [{
  Afterwards calls with tensors are inlined, signatures have memrefs, and equal
  sizes are asserted at the entry. The later steps work on the functions that
  this one has marked.
}], [Lane_FunctionsOption]>;

def LaneFormFusionsPass : Lane_OffloadStep<"lane-form-fusions",
    "Step 2 of lane-offload: join ops with their users", [{
  Afterwards the ops that share a kernel are one `lane_fuse.fusion` on tensors,
  which also holds the slices, pads and concatenations around them. An op that is
  no formula of its places stays a generic.
}]>;

def LaneMergeSiblingsPass : Lane_OffloadStep<"lane-merge-siblings",
    "Step 3 of lane-offload: join fusions that do not need each other", [{
  Fusions that walk the same input become one formula. Neighbouring maps of any
  shapes become the parts of one fusion.
}]>;

def LaneAssignBuffersPass : Lane_OffloadStep<"lane-assign-buffers",
    "Step 4 of lane-offload: decide what is written in place", [{
  Upstream's one-shot bufferization decides. Afterwards each fusion works on
  strided memrefs, with one dimension for each axis, and each copy is a fusion.
}]>;

def LaneChooseSchedulesPass : Lane_OffloadStep<"lane-choose-schedules",
    "Step 5 of lane-offload: give each fusion a schedule", [{
  Afterwards each fusion has its target and a complete schedule. Where the best
  one depends on the sizes, the host branches among copies of the fusion.
}], Lane_ScheduleOptions>;

def LaneEmitKernelsPass : Lane_OffloadStep<"lane-emit-kernels",
    "Step 6 of lane-offload: build the kernels and their launches", [{
  Afterwards only public ops remain. Equal kernels are kept once.
}]>;

def LanePlaceBuffersPass : Lane_OffloadStep<"lane-place-buffers",
    "Step 7 of lane-offload: share one workspace and one stream", [{
  Afterwards buffers are views of a workspace, and launches are chained.
}], [Option<"explain", "explain", "bool", "false",
            "Remark on each function's launches, workspace, copies and waits">]>;

def LaneMakeTrialsPass : Pass<"lane-make-trials", "::mlir::ModuleOp"> {
  let summary = "For tuning: turn a linalg program into trials of its kernels";
  let description = [{
    Runs the first four steps of `lane-offload`. For each distinct fusion of
    `entry`, it then makes one function that runs the fusion as it is, and one
    for each candidate of its schedule. `symbol-dce` and the last three steps
    finish those. The listing names their arguments, and the lines of the ops
    that are to carry the winner. `bench/tune.py` uses this pass.
  }];
  let options = Lane_ChipOptions # [
    Option<"entry", "entry", "std::string", [{"main"}], "The function to tune">,
    ListOption<"arguments", "arguments", "std::string",
               "Its arguments and results, as 96x512xf16 or index=7">,
    Option<"candidates", "candidates", "unsigned", "48",
           "The most candidates for one fusion">,
    Option<"listing", "listing", "std::string", [{"-"}],
           "Describe the trials in this JSON file">
  ];
}

def LaneSetSchedulesPass : Pass<"lane-set-schedules", "::mlir::ModuleOp"> {
  let summary = "For tuning: set the lane.schedule of ops, by their lines";
  let description = [{
    The file has an object such as `{"12": "{threads = 128}", "14": ""}`. An
    empty string removes the schedule of the op at that line.
  }];
  let options = [
    Option<"schedules", "schedules", "std::string", "", "The JSON file to read">
  ];
}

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

    It runs these passes, which can also be run one by one, in this order:
    `lane-settle`, `lane-assign-layouts`, `lane-split-roles`,
    `lane-plan-memory`, `lane-expand-tiles`, `lane-convert-tiles` and
    `lane-lower-collectives`. The IR between them is for reading and debugging.
    It has ops and attributes of the internal `lane_tile` dialect, which any
    release may change.
  }];
  let options = Lane_TargetOptions;
}

class Lane_Step<string name, string what, string details> : Pass<name> {
  let summary = what;
  let description = details;
  let options = Lane_TargetOptions;
}

def LaneSettlePass : Lane_Step<"lane-settle",
    "Step 1 of lane-lower: inline calls, answer queries and fix sizes", [{
  Afterwards no tile type has a `?` or an open layout. Misuse of the tile ops
  that shows without a run is reported here.
}]>;

def LaneAssignLayoutsPass : Lane_Step<"lane-assign-layouts",
    "Step 2 of lane-lower: choose matrix instructions and layouts", [{
  Afterwards each product names its instruction, and each op that makes a tile
  value names its layout. A change of layout is a `lane_tile.convert`.
}]>;

def LaneSplitRolesPass : Lane_Step<"lane-split-roles",
    "Step 3 of lane-lower: turn streams into loads", [{
  On a chip with TMA, each ring's loads go to a region of `lane_tile.roles`, for
  subgroups of their own, and the other subgroups release each stage. Elsewhere
  each wait starts a later load.
}]>;

def LanePlanMemoryPass : Lane_Step<"lane-plan-memory",
    "Step 4 of lane-lower: place buffers, barriers and fences", [{
  Afterwards each op that needs workgroup memory has its offset. Scratch is
  reused once its op is done, and the barriers and fences for that are ops.
}]>;

def LaneExpandTilesPass : Lane_Step<"lane-expand-tiles",
    "Step 5 of lane-lower: make the code of each thread", [{
  Afterwards an accumulator is a vector in each thread, and there is an op of
  `lane_tile` for each matrix, copy or barrier instruction.
}]>;

def LaneConvertTilesPass : Lane_Step<"lane-convert-tiles",
    "Step 6 of lane-lower: make NVVM or ROCDL ops of tile instructions", [{
  Afterwards nothing of `lane_tile` is left but what the launches must add.
}]>;

def LaneLowerCollectivesPass : Lane_Step<"lane-lower-collectives",
    "Step 7 of lane-lower: lower the cross-lane ops", [{
  Lowers shuffles, reductions, scans and sorts, those that the steps before have
  made among them. Then it gives each launch the dynamic workgroup memory and
  the loaders that its kernel needs.
}]>;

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

//===- TileOps.td - Decisions, and single instructions -----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_IR_TILEOPS_TD
#define LANEWISE_LIB_TILES_IR_TILEOPS_TD

include "Tiles/IR/TileBase.td"
include "lanewise/Dialect/LaneInterfaces.td"
include "lanewise/Dialect/LaneTypes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, string what, dag inputs = (ins),
              dag outputs = (outs), list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let summary = what;
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = !if(!and(!empty(inputs), !empty(outputs)), "attr-dict",
      "operands attr-dict `:` functional-type(operands, results)");
}

//===----------------------------------------------------------------------===//
// Decisions, which stand among the lane dialect's tile ops
//===----------------------------------------------------------------------===//

class Tile_Decision<string mnemonic, string what, dag inputs = (ins),
                    dag outputs = (outs)>
    : Tile_Op<mnemonic, what, inputs, outputs, [Lane_TileOpInterface]>;

class Tile_Move<string mnemonic, string what>
    : Tile_Decision<mnemonic, what, (ins Lane_AccType:$value),
                    (outs Lane_AccType:$result)>;

def Tile_ConvertOp : Tile_Move<"convert", "Gives an accumulator another layout">;
def Tile_ToTensorMemoryOp : Tile_Move<"to_tensor_memory",
    "Puts an accumulator where multiplies can add to it">;
def Tile_FromTensorMemoryOp : Tile_Move<"from_tensor_memory",
    "Copies an accumulator to registers">;

def Tile_DrainOp : Tile_Decision<"drain",
    "Waits for all multiplies but the last `pending`", (ins I32Attr:$pending)>;
def Tile_ReleaseOp : Tile_Decision<"release",
    "Gives the oldest stage back to the loaders, if more than `keep` are held",
    (ins Lane_RingType:$ring, I32Attr:$keep)>;
def Tile_BarrierOp : Tile_Decision<"barrier",
    "Waits for the subgroups of the same role">;
def Tile_EnterTurnOp : Tile_Decision<"enter_turn", "Starts a `lane.in_turn`">;
def Tile_LeaveTurnOp : Tile_Decision<"leave_turn", "Ends a `lane.in_turn`">;

def Tile_RolesOp : Op<Tile_Dialect, "roles", [NoTerminator, SingleBlock]> {
  let summary = "Runs each region in subgroups of its own";
  let description = [{
    The first subgroups are the workers, which run the program but for its
    streams. Each other region loads one ring. `registers` is empty, or has what
    a worker and a loader get.
  }];
  let arguments = (ins DenseI32ArrayAttr:$subgroups,
                       DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "attr-dict-with-keyword $roles";
}

//===----------------------------------------------------------------------===//
// Instructions. An `offset` counts bytes of workgroup `memory`, and an
// `address` is one in global memory.
//===----------------------------------------------------------------------===//

class Tile_MemoryOp<string mnemonic, string what, dag more = (ins),
                    dag outputs = (outs), list<Trait> traits = []>
    : Tile_Op<mnemonic, what,
              !con((ins AnyMemRef:$memory, I32:$offset), more), outputs, traits>;

defvar Tile_Words = VectorOfNonZeroRankOf<[I32]>;

def Tile_CopyChunkOp : Tile_MemoryOp<"copy_chunk",
    "Starts to copy `bytes`, and zeros up to 16",
    (ins I64:$address, I32:$bytes, I32Attr:$promotion)>;
def Tile_LoadBufferOp : Tile_Op<"load_buffer",
    "Loads words at `position` of a buffer, or zeros if they are past `bytes`",
    (ins I64:$address, I32:$bytes, I32:$position), (outs Tile_Words:$words)>;
def Tile_CopyBufferOp : Tile_MemoryOp<"copy_buffer",
    "Starts to copy what `load_buffer` gives; the lanes write side by side",
    (ins I64:$address, I32:$bytes, I32:$position)>;
def Tile_CopyWindowOp : Tile_MemoryOp<"copy_window",
    "Starts to copy a panel, of which `lines` by `length` elements exist",
    (ins I64:$address, I32:$lines, I32:$length, I64:$stride,
         Tile_LayoutAttr:$tile, I32Attr:$element_bytes)>;

def Tile_MapPoolOp : Tile_Op<"map_pool",
    "The address of the kernel's own zeroed `bytes`", (ins I64Attr:$bytes),
    (outs I64:$address)>;
def Tile_MakeMapOp : Tile_MemoryOp<"make_map",
    "Drafts a tensor map, and publishes it at `map`. A subgroup runs it",
    (ins I64:$map, I64:$address, Variadic<I64>:$sizes_then_strides,
         TypeAttr:$element, I32Attr:$width, I32Attr:$lines,
         BoolAttr:$fills_with_nan, I32Attr:$interleave)>;
def Tile_AcquireMapOp : Tile_Op<"acquire_map",
    "Lets this thread use a map that another has made", (ins I64:$map)>;
def Tile_PrefetchMapOp : Tile_Op<"prefetch_map",
    "Starts to fetch a map that the host has made", (ins I64:$map)>;
def Tile_LoadBoxOp : Tile_MemoryOp<"load_box",
    "Starts to copy a box, which then counts on `signal`. Unless `peers` is the "
    "constant 0, each workgroup of the cluster whose bit is set gets it. The "
    "map of a window takes the tap's `offsets` too",
    (ins I32:$signal, I64:$map, Variadic<I32>:$coordinates,
         Variadic<I32>:$offsets, I32:$peers), (outs),
    [AttrSizedOperandSegments]>;
def Tile_StoreBoxOp : Tile_MemoryOp<"store_box", "Starts to store a box",
    (ins I64:$map, Variadic<I32>:$coordinates, BoolAttr:$is_window)>;

def Tile_CommitOp : Tile_Op<"commit", "Ends a group of work",
    (ins Tile_QueueAttr:$queue)>;
def Tile_WaitOp : Tile_Op<"wait", "Waits for all but the last `pending`",
    (ins Tile_QueueAttr:$queue, I32Attr:$pending)>;
def Tile_FenceOp : Tile_Op<"fence", "Orders this thread's earlier work",
    (ins Tile_FenceAttr:$kind)>;
def Tile_SyncOp : Tile_Op<"sync", "Waits for other threads",
    (ins Tile_SyncAttr:$kind)>;
def Tile_NamedBarrierOp : Tile_Op<"named_barrier",
    "Arrives at a barrier for `threads`, and may wait there",
    (ins I32:$name, I32Attr:$threads, BoolAttr:$waits)>;

def Tile_InitSignalOp : Tile_MemoryOp<"init_signal",
    "Makes a barrier in memory, whose phases each take `arrivals`",
    (ins I32Attr:$arrivals)>;
def Tile_ArriveOp : Tile_MemoryOp<"arrive",
    "Arrives at a signal, here or in a peer", (ins Optional<I32>:$peer)>;
def Tile_ExpectOp : Tile_MemoryOp<"expect",
    "Arrives at a signal, whose phase is to wait for `bytes` too",
    (ins I32:$bytes)>;
def Tile_ArriveAfterMultipliesOp : Tile_MemoryOp<"arrive_after_multiplies",
    "Has a signal arrived at when this thread's multiplies are done">;
def Tile_TestSignalOp : Tile_MemoryOp<"test_signal",
    "Whether the phase of that parity is complete", (ins I32:$parity),
    (outs I1:$result)>;

def Tile_ReadOp : Tile_MemoryOp<"read",
    "Reads words, as a kind of `AccessPlan` does",
    (ins BoolAttr:$matrix, BoolAttr:$transposes), (outs Tile_Words:$words)>;
def Tile_WriteToPeerOp : Tile_MemoryOp<"write_to_peer",
    "Writes a word at that place in the memory of a peer",
    (ins I32:$peer, I32:$word)>;
def Tile_WriteMatrixOp : Tile_MemoryOp<"write_matrix",
    "Writes words to the lines that the lanes address",
    (ins Tile_Words:$words, BoolAttr:$transposes)>;

// The `extras` of a multiply are the metadata of a sparse A, or the scales of A
// and of B. The `selector` says which part of each is its own.
defvar Tile_Selector = (ins Variadic<I32>:$extras,
                            DefaultValuedAttr<I32Attr, "0">:$selector);

def Tile_MultiplyOp : Tile_Op<"multiply", "Multiplies fragments",
    !con((ins Tile_Words:$a, Tile_Words:$b, AnyVectorOfNonZeroRank:$sum,
              StrAttr:$instruction, TypeAttr:$element), Tile_Selector),
    (outs AnyVectorOfNonZeroRank:$result)>;
def Tile_StartMultiplyOp : Tile_Op<"start_multiply",
    "Starts a multiply into registers. An operand is a descriptor, or words",
    !con((ins AnyType:$a, I64:$b, Optional<AnyVectorOfNonZeroRank>:$sum,
              StrAttr:$instruction, TypeAttr:$element,
              DenseBoolArrayAttr:$k_major, BoolAttr:$adds), Tile_Selector),
    (outs AnyVectorOfNonZeroRank:$result), [AttrSizedOperandSegments]>;
def Tile_StartTensorMultiplyOp : Tile_Op<"start_tensor_multiply",
    "Starts a multiply into tensor memory, where `extras` and an `i32` A are too",
    !con((ins AnyType:$a, I64:$b, I32:$sum, StrAttr:$instruction,
              TypeAttr:$element, DenseBoolArrayAttr:$k_major, I32Attr:$n,
              BoolAttr:$adds), Tile_Selector)>;

def Tile_AllocateTensorOp : Tile_MemoryOp<"allocate_tensor",
    "Takes columns of tensor memory, and writes where they are",
    (ins I32Attr:$columns)>;
def Tile_FreeTensorOp : Tile_Op<"free_tensor", "Gives tensor memory back",
    (ins I32:$start, I32Attr:$columns)>;
def Tile_LoadTensorOp : Tile_Op<"load_tensor",
    "Starts to give each lane some columns of its row", (ins I32:$start),
    (outs Tile_Words:$words)>;
def Tile_StoreTensorOp : Tile_Op<"store_tensor",
    "Starts to write some columns of each lane's row",
    (ins I32:$start, Tile_Words:$words)>;

def Tile_ElectOp : Tile_Op<"elect", "True in one lane, always the same",
    (ins), (outs I1:$result)>;
def Tile_SetRegistersOp : Tile_Op<"set_registers",
    "Changes how many registers these four subgroups have",
    (ins I32Attr:$count, BoolAttr:$grows)>;
def Tile_PinOp : Tile_Op<"pin",
    "Gives its operands of 32 or 64 bits, and lets no computation move past it",
    (ins Variadic<AnyType>:$values), (outs Variadic<AnyType>:$pinned)>;

#endif // LANEWISE_LIB_TILES_IR_TILEOPS_TD

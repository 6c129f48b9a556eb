//===- TileBase.td - The dialect between the steps ---------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_IR_TILEBASE_TD
#define LANEWISE_LIB_TILES_IR_TILEBASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "lane_tile";
  let cppNamespace = "::mlir::lane::tile";
  let summary = "What stands between the steps that lower tile ops";
  let description = [{
    This dialect is internal, and none of it is left after `lane-lower`. It is
    outside the promise about saved IR.
  }];
  let useDefaultAttributePrinterParser = 1;
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "TileLayout"> {
  let mnemonic = "layout";
  let parameters = (ins "::mlir::lane::plan::TileLayout":$value);
  let hasCustomAssemblyFormat = 1;
}

class Tile_Enum<string name, list<string> words>
    : I32Enum<name, "", !foreach(number, !range(words),
          I32EnumCase<words[number], number>)> {
  let cppNamespace = "::mlir::lane::tile";
}

class Tile_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<Tile_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

// How a ring's tiles get to workgroup memory: by plain loads; by wide loads
// through registers; by asynchronous copies of 16 bytes; by such copies whose
// lanes write side by side; by an engine that takes a window's measures; or by
// one that takes a tensor map.
def Tile_Transport : Tile_Enum<"Transport",
    ["Plain", "Registers", "Chunks", "Buffers", "Windows", "Maps"]>;
def Tile_TransportAttr : Tile_EnumAttr<Tile_Transport, "transport">;

// Work that finishes in order. StoreReads are the stores, up to the point at
// which they have read workgroup memory.
def Tile_Queue : Tile_Enum<"Queue",
    ["Chunks", "Buffers", "Windows", "Stores", "StoreReads", "Multiplies",
     "TensorLoads", "TensorStores"]>;
def Tile_QueueAttr : Tile_EnumAttr<Tile_Queue, "queue">;

// What a thread has done, and that an engine or another thread is to see.
def Tile_Fence : Tile_Enum<"Fence",
    ["WorkgroupMemory", "GlobalMemory", "Signals", "Registers", "BeforeSync",
     "AfterSync"]>;
def Tile_FenceAttr : Tile_EnumAttr<Tile_Fence, "fence">;

// WorkgroupMemory is a barrier that leaves global loads in flight.
def Tile_Sync : Tile_Enum<"Sync",
    ["Subgroup", "WorkgroupMemory", "ClusterArrive", "ClusterRelease",
     "ClusterWait", "EarlierKernel"]>;
def Tile_SyncAttr : Tile_EnumAttr<Tile_Sync, "sync">;

#endif // LANEWISE_LIB_TILES_IR_TILEBASE_TD

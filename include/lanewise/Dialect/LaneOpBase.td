//===- LaneOpBase.td - What lane ops share -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEOPBASE_TD
#define LANEWISE_DIALECT_LANEOPBASE_TD

include "lanewise/Dialect/LaneAttributes.td"
include "lanewise/Dialect/LaneInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lane_Scalar : AnyTypeOf<[AnyInteger, AnyFloat, Index],
    "integer, float or index">;
def Lane_Value : AnyTypeOf<[Lane_Scalar, FixedVectorOfAnyRank<[Lane_Scalar]>],
    "integer, float, index or fixed-length vector of them">;
def Lane_List : Type<
    And<[FixedVectorOfAnyRank<[Lane_Scalar]>.predicate, HasAnyRankOfPred<[1]>]>,
    "one-dimensional vector of integers, floats or indices",
    "::mlir::VectorType">;
def Lane_ScalarOrList : AnyTypeOf<[Lane_Scalar, Lane_List],
    "integer, float, index or one-dimensional vector of them">;

def Lane_ActiveLanes : Resource<"::mlir::lane::ActiveLanesResource">;

class Lane_Op<string mnemonic, list<Trait> traits = []>
    : Op<Lane_Dialect, mnemonic, traits>;

// Reading the set of active lanes keeps an op from being moved into or out of a
// branch, and still lets it be erased when unused. `methods` lists the
// interface methods that the op defines by hand.
class Lane_CrossLaneOp<string mnemonic, list<Trait> traits = [],
                       list<string> methods = []>
    : Lane_Op<mnemonic, traits # [
        MemoryEffects<[MemRead<Lane_ActiveLanes>]>,
        DeclareOpInterfaceMethods<Lane_CrossLaneOpInterface, methods>]>;

class Lane_OptionalTypeMatches<string from, string to>
    : OptionalTypesMatchWith<"`" # to # "` has the type of `" # from # "`",
                             from, to, "$_self">;

class Lane_IsElementOf<string from, string to>
    : TypesMatchWith<"`" # to # "` is one element of `" # from # "`", from, to,
                     "::mlir::getElementTypeOrSelf($_self)">;

#endif // LANEWISE_DIALECT_LANEOPBASE_TD

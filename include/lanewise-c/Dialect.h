//===- Dialect.h - C API of the lane dialect ----------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The dialect must be loaded in each context that is passed here. Given a bad
// value, a function that makes an attribute or type emits an error that says
// why, and returns null.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_C_DIALECT_H
#define LANEWISE_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Lane, lane);

//===----------------------------------------------------------------------===//
// Enums, such as #lane.swizzle<swizzle_128b>
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mlirAttributeIsALaneEnum(MlirAttribute attr);

/// Makes `#lane.MNEMONIC<SPELLING>`.
MLIR_CAPI_EXPORTED MlirAttribute mlirLaneEnumAttrGet(MlirContext context,
                                                     MlirStringRef mnemonic,
                                                     MlirStringRef spelling);

MLIR_CAPI_EXPORTED MlirStringRef
mlirLaneEnumAttrGetMnemonic(MlirAttribute attr);

MLIR_CAPI_EXPORTED MlirStringRef
mlirLaneEnumAttrGetSpelling(MlirAttribute attr);

MLIR_CAPI_EXPORTED uint64_t mlirLaneEnumAttrGetValue(MlirAttribute attr);

/// The `#lane.layout` of a memref type. Null if it has none, or if only its
/// run-time strides can tell.
MLIR_CAPI_EXPORTED MlirAttribute mlirLaneLayoutAttrGetOfMemRef(MlirType memref);

//===----------------------------------------------------------------------===//
// #lane.cluster
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mlirAttributeIsALaneCluster(MlirAttribute attr);

MLIR_CAPI_EXPORTED MlirAttribute mlirLaneClusterAttrGet(MlirContext context,
                                                        unsigned size,
                                                        unsigned stride);

MLIR_CAPI_EXPORTED unsigned mlirLaneClusterAttrGetSize(MlirAttribute attr);

MLIR_CAPI_EXPORTED unsigned mlirLaneClusterAttrGetStride(MlirAttribute attr);

//===----------------------------------------------------------------------===//
// #lane.target
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mlirAttributeIsALaneTarget(MlirAttribute attr);

/// A `waveSize` of 0 takes the chip's default.
MLIR_CAPI_EXPORTED MlirAttribute mlirLaneTargetAttrGet(MlirContext context,
                                                       MlirStringRef chip,
                                                       unsigned waveSize);

/// The chip as it was spelled.
MLIR_CAPI_EXPORTED MlirStringRef mlirLaneTargetAttrGetChip(MlirAttribute attr);

/// 32 or 64, whether it was given or not.
MLIR_CAPI_EXPORTED unsigned mlirLaneTargetAttrGetWaveSize(MlirAttribute attr);

/// `amd`, `nvidia` or `generic`.
MLIR_CAPI_EXPORTED MlirStringRef
mlirLaneTargetAttrGetVendor(MlirAttribute attr);

MLIR_CAPI_EXPORTED MlirStringRef
mlirLaneTargetAttrGetFamily(MlirAttribute attr);

/// `feature` is a name that `lane-compile --list-targets` prints.
MLIR_CAPI_EXPORTED bool mlirLaneTargetAttrHasFeature(MlirAttribute attr,
                                                     MlirStringRef feature);

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mlirTypeIsALaneDescriptor(MlirType type);

/// A size may be `mlirShapedTypeGetDynamicSize()`. `layout` is a
/// `#lane.layout`, or null to leave it open.
MLIR_CAPI_EXPORTED MlirType mlirLaneDescriptorTypeGet(int64_t rows,
                                                      int64_t columns,
                                                      MlirType element,
                                                      MlirAttribute layout);

MLIR_CAPI_EXPORTED bool mlirTypeIsALaneTile(MlirType type);

MLIR_CAPI_EXPORTED MlirType mlirLaneTileTypeGet(int64_t rows, int64_t columns,
                                                MlirType element,
                                                MlirAttribute layout);

MLIR_CAPI_EXPORTED bool mlirTypeIsALaneAcc(MlirType type);

MLIR_CAPI_EXPORTED MlirType mlirLaneAccTypeGet(int64_t rows, int64_t columns,
                                               MlirType element);

/// These three take a descriptor, tile or accumulator type. `dimension` is 0
/// or 1.
MLIR_CAPI_EXPORTED int64_t mlirLaneMatrixTypeGetSize(MlirType type,
                                                     intptr_t dimension);

MLIR_CAPI_EXPORTED MlirType mlirLaneMatrixTypeGetElementType(MlirType type);

/// Null if the type states no layout.
MLIR_CAPI_EXPORTED MlirAttribute mlirLaneMatrixTypeGetLayout(MlirType type);

MLIR_CAPI_EXPORTED bool mlirTypeIsALaneRing(MlirType type);

MLIR_CAPI_EXPORTED MlirType mlirLaneRingTypeGet(MlirContext context,
                                                intptr_t numTiles,
                                                const MlirType *tiles);

MLIR_CAPI_EXPORTED intptr_t mlirLaneRingTypeGetNumTiles(MlirType type);

MLIR_CAPI_EXPORTED MlirType mlirLaneRingTypeGetTile(MlirType type,
                                                    intptr_t position);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_DIALECT_H

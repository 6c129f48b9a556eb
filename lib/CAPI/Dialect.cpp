//===- Dialect.cpp - C API of the lane dialect ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise-c/Dialect.h"
#include "lanewise/Dialect/Layout.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/CAPI/Registration.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Lane, lane, LaneDialect)

static auto getEmitter(MLIRContext *context) {
  return [context] { return emitError(UnknownLoc::get(context)); };
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

namespace {
struct EnumCase {
  StringRef mnemonic, spelling;
  uint64_t value = 0;
};
} // namespace

/// Empty strings if `attr` is not one of the dialect's enums.
static EnumCase describe(MlirAttribute attr) {
  return TypeSwitch<Attribute, EnumCase>(unwrap(attr))
      .Case<
#define GET_ATTRDEF_LIST
#include "lanewise/Dialect/LaneAttributes.cpp.inc"
          >([](auto own) -> EnumCase {
        if constexpr (llvm::is_one_of<decltype(own), ClusterAttr, TargetAttr>())
          return {};
        else
          return {own.getMnemonic(), stringifyEnum(own.getValue()),
                  uint64_t(own.getValue())};
      })
      .Default(EnumCase());
}

bool mlirAttributeIsALaneEnum(MlirAttribute attr) {
  return !describe(attr).mnemonic.empty();
}

MlirAttribute mlirLaneEnumAttrGet(MlirContext context, MlirStringRef mnemonic,
                                  MlirStringRef spelling) {
  return wrap(parseAttribute(
      ("#lane." + unwrap(mnemonic) + "<" + unwrap(spelling) + ">").str(),
      unwrap(context)));
}

MlirStringRef mlirLaneEnumAttrGetMnemonic(MlirAttribute attr) {
  return wrap(describe(attr).mnemonic);
}

MlirStringRef mlirLaneEnumAttrGetSpelling(MlirAttribute attr) {
  return wrap(describe(attr).spelling);
}

uint64_t mlirLaneEnumAttrGetValue(MlirAttribute attr) {
  return describe(attr).value;
}

static MlirAttribute wrapLayout(MLIRContext *context,
                                std::optional<Layout> layout) {
  return wrap(layout ? LayoutAttr::get(context, *layout) : Attribute());
}

MlirAttribute mlirLaneLayoutAttrGetOfMemRef(MlirType memref) {
  auto type = cast<MemRefType>(unwrap(memref));
  return wrapLayout(type.getContext(), getLayout(type));
}

bool mlirAttributeIsALaneCluster(MlirAttribute attr) {
  return isa<ClusterAttr>(unwrap(attr));
}

MlirAttribute mlirLaneClusterAttrGet(MlirContext context, unsigned size,
                                     unsigned stride) {
  return wrap(ClusterAttr::getChecked(getEmitter(unwrap(context)),
                                      unwrap(context), size, stride));
}

unsigned mlirLaneClusterAttrGetSize(MlirAttribute attr) {
  return cast<ClusterAttr>(unwrap(attr)).getSize();
}

unsigned mlirLaneClusterAttrGetStride(MlirAttribute attr) {
  return cast<ClusterAttr>(unwrap(attr)).getStride();
}

bool mlirAttributeIsALaneTarget(MlirAttribute attr) {
  return isa<TargetAttr>(unwrap(attr));
}

MlirAttribute mlirLaneTargetAttrGet(MlirContext context, MlirStringRef chip,
                                    unsigned waveSize) {
  return wrap(TargetAttr::getChecked(getEmitter(unwrap(context)),
                                     unwrap(context), unwrap(chip), waveSize));
}

MlirStringRef mlirLaneTargetAttrGetChip(MlirAttribute attr) {
  return wrap(cast<TargetAttr>(unwrap(attr)).getChip());
}

static Target getTarget(MlirAttribute attr) {
  return cast<TargetAttr>(unwrap(attr)).getTarget();
}

unsigned mlirLaneTargetAttrGetWaveSize(MlirAttribute attr) {
  return getTarget(attr).getWaveSize();
}

MlirStringRef mlirLaneTargetAttrGetVendor(MlirAttribute attr) {
  return wrap(stringify(getTarget(attr).getVendor()));
}

MlirStringRef mlirLaneTargetAttrGetFamily(MlirAttribute attr) {
  return wrap(stringify(getTarget(attr).getFamily()));
}

bool mlirLaneTargetAttrHasFeature(MlirAttribute attr, MlirStringRef feature) {
  return llvm::any_of(getAllFeatures(), [&](Feature known) {
    return stringify(known) == unwrap(feature) && getTarget(attr).has(known);
  });
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

template <typename MatrixType, typename... More>
static MlirType getMatrix(ArrayRef<int64_t> shape, MlirType element,
                          More... more) {
  MLIRContext *context = unwrap(element).getContext();
  return wrap(MatrixType::getChecked(getEmitter(context), context, shape,
                                     unwrap(element), more...));
}

static std::optional<Layout> unwrapLayout(MlirAttribute layout) {
  if (!unwrap(layout))
    return std::nullopt;
  return cast<LayoutAttr>(unwrap(layout)).getValue();
}

template <typename Result, typename Getter>
static Result getField(MlirType type, Getter getter) {
  return TypeSwitch<Type, Result>(unwrap(type))
      .template Case<DescriptorType, TileType, AccType>(getter);
}

bool mlirTypeIsALaneDescriptor(MlirType type) {
  return isa<DescriptorType>(unwrap(type));
}

MlirType mlirLaneDescriptorTypeGet(int64_t rows, int64_t columns,
                                   MlirType element, MlirAttribute layout) {
  return getMatrix<DescriptorType>({rows, columns}, element,
                                   unwrapLayout(layout));
}

bool mlirTypeIsALaneTile(MlirType type) { return isa<TileType>(unwrap(type)); }

MlirType mlirLaneTileTypeGet(int64_t rows, int64_t columns, MlirType element,
                             MlirAttribute layout) {
  return getMatrix<TileType>({rows, columns}, element, unwrapLayout(layout));
}

bool mlirTypeIsALaneAcc(MlirType type) { return isa<AccType>(unwrap(type)); }

MlirType mlirLaneAccTypeGet(int64_t rows, int64_t columns, MlirType element) {
  return getMatrix<AccType>({rows, columns}, element);
}

int64_t mlirLaneMatrixTypeGetSize(MlirType type, intptr_t dimension) {
  return getField<int64_t>(
      type, [&](auto matrix) { return matrix.getShape()[dimension]; });
}

MlirType mlirLaneMatrixTypeGetElementType(MlirType type) {
  return wrap(getField<Type>(
      type, [](auto matrix) { return matrix.getElementType(); }));
}

MlirAttribute mlirLaneMatrixTypeGetLayout(MlirType type) {
  return TypeSwitch<Type, MlirAttribute>(unwrap(type))
      .Case<DescriptorType, TileType>([](auto matrix) {
        return wrapLayout(matrix.getContext(), matrix.getLayout());
      })
      .Default(wrap(Attribute()));
}

bool mlirTypeIsALaneRing(MlirType type) { return isa<RingType>(unwrap(type)); }

MlirType mlirLaneRingTypeGet(MlirContext context, intptr_t numTiles,
                             const MlirType *tiles) {
  auto types =
      llvm::map_to_vector(ArrayRef(tiles, numTiles), [](MlirType tile) {
        return dyn_cast<TileType>(unwrap(tile));
      });
  if (!types.empty() && !llvm::is_contained(types, TileType()))
    return wrap(RingType::get(unwrap(context), types));
  getEmitter(unwrap(context))() << "a ring holds one or more !lane.tile types";
  return wrap(Type());
}

intptr_t mlirLaneRingTypeGetNumTiles(MlirType type) {
  return cast<RingType>(unwrap(type)).getTiles().size();
}

MlirType mlirLaneRingTypeGetTile(MlirType type, intptr_t position) {
  return wrap(cast<RingType>(unwrap(type)).getTiles()[position]);
}

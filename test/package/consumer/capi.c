//===- capi.c - Tests each function of the C API --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise-c/Dialect.h"
#include "lanewise-c/Passes.h"
#include "lanewise-c/Program.h"
#include "mlir-c/BuiltinTypes.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *condition, int line) {
  if (holds)
    return;
  printf("capi.c:%d: %s does not hold\n", line, condition);
  exit(1);
}

static MlirStringRef ref(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

static bool says(MlirStringRef text, const char *expected) {
  return mlirStringRefEqual(text, ref(expected));
}

static bool isType(MlirType type, const char *spelling) {
  return mlirTypeEqual(
      type, mlirTypeParseGet(mlirTypeGetContext(type), ref(spelling)));
}

static void testAttributes(MlirContext context) {
  MlirAttribute swizzle =
      mlirLaneEnumAttrGet(context, ref("swizzle"), ref("swizzle_128b"));
  CHECK(mlirAttributeIsALaneEnum(swizzle) &&
        !mlirAttributeIsALaneTarget(swizzle));
  CHECK(says(mlirLaneEnumAttrGetMnemonic(swizzle), "swizzle"));
  CHECK(says(mlirLaneEnumAttrGetSpelling(swizzle), "swizzle_128b"));
  CHECK(mlirLaneEnumAttrGetValue(swizzle) == 3);
  CHECK(!mlirLaneEnumAttrGet(context, ref("swizzle"), ref("wide")).ptr);

  MlirAttribute cluster = mlirLaneClusterAttrGet(context, 16, 2);
  CHECK(mlirAttributeIsALaneCluster(cluster) &&
        !mlirAttributeIsALaneEnum(cluster));
  CHECK(mlirLaneClusterAttrGetSize(cluster) == 16);
  CHECK(mlirLaneClusterAttrGetStride(cluster) == 2);
  CHECK(!mlirLaneClusterAttrGet(context, 7, 1).ptr);

  MlirAttribute target = mlirLaneTargetAttrGet(context, ref("sm_90a"), 0);
  CHECK(mlirAttributeIsALaneTarget(target) &&
        !mlirAttributeIsALaneCluster(target));
  CHECK(says(mlirLaneTargetAttrGetChip(target), "sm_90a"));
  CHECK(mlirLaneTargetAttrGetWaveSize(target) == 32);
  CHECK(says(mlirLaneTargetAttrGetVendor(target), "nvidia"));
  CHECK(says(mlirLaneTargetAttrGetFamily(target), "hopper"));
  CHECK(mlirLaneTargetAttrHasFeature(target, ref("tma")));
  CHECK(!mlirLaneTargetAttrHasFeature(target, ref("dpp")));
  CHECK(!mlirLaneTargetAttrGet(context, ref("gfx942"), 32).ptr);
}

static void testTypes(MlirContext context) {
  MlirType half = mlirF16TypeGet(context);
  MlirAttribute open = mlirLaneLayoutAttrGetOfMemRef(
      mlirTypeParseGet(context, ref("memref<?x?xf16, strided<[?, ?]>>")));
  MlirAttribute column = mlirLaneLayoutAttrGetOfMemRef(
      mlirTypeParseGet(context, ref("memref<32x1xf16>")));
  CHECK(!open.ptr);

  MlirType descriptor = mlirLaneDescriptorTypeGet(
      mlirShapedTypeGetDynamicSize(), 64, half, column);
  CHECK(mlirTypeIsALaneDescriptor(descriptor) &&
        !mlirTypeIsALaneTile(descriptor));
  CHECK(isType(descriptor, "!lane.descriptor<?x64xf16, col_major>"));
  CHECK(mlirAttributeEqual(mlirLaneMatrixTypeGetLayout(descriptor), column));

  MlirType tile = mlirLaneTileTypeGet(128, 32, half, open);
  CHECK(mlirTypeIsALaneTile(tile) && isType(tile, "!lane.tile<128x32xf16>"));
  CHECK(mlirLaneMatrixTypeGetSize(tile, 1) == 32);
  CHECK(!mlirLaneTileTypeGet(100, 32, half, open).ptr);

  MlirType acc = mlirLaneAccTypeGet(64, 1, half);
  CHECK(mlirTypeIsALaneAcc(acc) && isType(acc, "!lane.acc<64x1xf16>"));
  CHECK(mlirTypeEqual(mlirLaneMatrixTypeGetElementType(acc), half));
  CHECK(!mlirLaneMatrixTypeGetLayout(acc).ptr);

  MlirType ring = mlirLaneRingTypeGet(context, 1, &tile);
  CHECK(mlirTypeIsALaneRing(ring) && mlirLaneRingTypeGetNumTiles(ring) == 1);
  CHECK(mlirTypeEqual(mlirLaneRingTypeGetTile(ring, 0), tile));
  CHECK(!mlirLaneRingTypeGet(context, 1, &acc).ptr);
}

static void ignore(MlirStringRef text, void *data) {}

/// The name of the module's first op after `passes`, which it destroys.
static MlirStringRef run(MlirContext context, MlirPassManager passes) {
  MlirModule module = mlirModuleCreateParse(
      context,
      ref("gpu.module @m { gpu.func @k(%v: f32, %out: memref<f32>) kernel {\n"
          "  %r = lane.reduce add %v : f32\n"
          "  memref.store %r, %out[] : memref<f32>\n"
          "  gpu.return\n"
          "}}"));
  MlirStringRef name = ref("failed");
  if (mlirLogicalResultIsSuccess(
          mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))))
    name = mlirIdentifierStr(mlirOperationGetName(
        mlirBlockGetFirstOperation(mlirModuleGetBody(module))));
  mlirModuleDestroy(module);
  mlirPassManagerDestroy(passes);
  return name;
}

static MlirPassManager manage(MlirContext context, MlirPass pass) {
  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirPassManagerAddOwnedPass(passes, pass);
  return passes;
}

static void testPasses(MlirContext context) {
  mlirLaneLoadLoweringDialects(context);
  MlirAttribute format =
      mlirLaneEnumAttrGet(context, ref("compilation_target"), ref("assembly"));
  CHECK(says(run(context,
                 manage(context, mlirCreateLaneLowerPass(ref("gfx1100"), 64))),
             "gpu.module"));
  CHECK(says(run(context, manage(context, mlirCreateLaneLowerPass(ref(""), 0))),
             "failed"));
  CHECK(says(run(context, manage(context, mlirCreateLaneCompilePass(
                                              ref("sm90"), 0, format))),
             "gpu.binary"));

  mlirRegisterLanePasses();
  MlirPassManager passes = mlirPassManagerCreate(context);
  CHECK(mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
      mlirPassManagerGetAsOpPassManager(passes),
      ref("lane-compile{target=gfx942}"), ignore, NULL)));
  CHECK(says(run(context, passes), "gpu.binary"));
}

static void takeSize(intptr_t rank, const int64_t *sizes, void *size) {
  if (rank == 1)
    *(int64_t *)size = sizes[0];
}

static void testSimulation(MlirLaneSimulation simulation) {
  _Alignas(16) float x[] = {1, 2}, y[4] = {0};
  int8_t n = -3, sum = 0;
  int64_t size = 0, two = 2, four = 4;
  MlirLaneHostArray arguments[] = {{"f32", x, 1, &two}, {"i8", &n}},
                    results[] = {{"i8", &sum}, {"f32", y, 1, &size}},
                    donated[] = {{"f32", y + 1, 1, &two, &two}, arguments[0]};
  CHECK(mlirLogicalResultIsSuccess(mlirLaneSimulationGetResultSizes(
      simulation, ref("twice"), 2, arguments, takeSize, &size)));
  CHECK(mlirLogicalResultIsFailure(
      mlirLaneSimulationCall(simulation, ref("twice"), 2, arguments, 0, NULL)));
  CHECK(strstr(mlirLaneSimulationGetError(simulation), "needs 2 arrays"));
  CHECK(mlirLogicalResultIsSuccess(mlirLaneSimulationCall(
      simulation, ref("twice"), 2, arguments, 2, results)));
  CHECK(mlirLogicalResultIsSuccess(
      mlirLaneSimulationCall(simulation, ref("add_to"), 2, donated, 0, NULL)));
  CHECK(sum == -6 && y[0] == 1 && y[1] == 3 && y[2] == 1 && y[3] == 4);

  int32_t words[] = {1, 2, 3, 4};
  int64_t grid[] = {1, 1, 1}, block[] = {4, 1, 1};
  MlirLaneHostArray all = {"i32", words, 1, &four};
  CHECK(mlirLogicalResultIsSuccess(
      mlirLaneSimulationLaunch(simulation, ref("sums"), grid, block, 1, &all)));
  CHECK(words[3] == 10 && !*mlirLaneSimulationGetError(simulation));
  mlirLaneSimulationDestroy(simulation);
}

static void checkElf(MlirStringRef bytes, void *isElf) {
  *(bool *)isElf = bytes.length > 4 && memcmp(bytes.data, "\177ELF", 4) == 0;
}

static void testPrograms(MlirContext context, const char *path) {
  mlirLaneLoadProgramDialects(context);
  MlirModule module = mlirModuleCreateParseFromFile(context, ref(path));
  MlirLaneProgramOptions options = {.target = ref("gfx942")};
  CHECK(mlirLaneSimulationIsNull(mlirLaneSimulationCreate(module, &options)));
  options.offloads = true;
  MlirLaneSimulation simulation = mlirLaneSimulationCreate(module, &options);
  CHECK(!mlirLaneSimulationIsNull(simulation));
  bool isElf = false;
  CHECK(mlirLogicalResultIsSuccess(
            mlirLaneCompileSharedLibrary(module, &options, checkElf, &isElf)) &&
        isElf);
  mlirModuleDestroy(module);
  testSimulation(simulation);

  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirLaneBuildPipeline(mlirPassManagerGetAsOpPassManager(passes), &options,
                        (MlirAttribute){NULL});
  CHECK(says(run(context, passes), "gpu.binary"));
}

/// Takes programs.mlir.
int main(int argc, char **argv) {
  CHECK(argc == 2);
  MlirContext context = mlirContextCreate();
  MlirDialectHandle handle = mlirGetDialectHandle__lane__();
  CHECK(says(mlirDialectHandleGetNamespace(handle), "lane"));
  mlirDialectHandleLoadDialect(handle, context);
  testAttributes(context);
  testTypes(context);
  testPasses(context);
  testPrograms(context, argv[1]);
  mlirContextDestroy(context);
  return puts("passed") < 0;
}

//===- Refusals.cpp - The upstream ops that we do not take ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// docs/reference/stock-ops.md lists these, and test_dialects.py keeps it true.
//
//===----------------------------------------------------------------------===//

#include "Stock/Refusals.h"

#include "Support/MemRefs.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
enum class Place : uint8_t { Anywhere, Kernel, NvidiaKernel, Host };

struct Refusal {
  /// Names of ops, parted by spaces. A last `*` stands for any ending.
  StringLiteral names;
  Place place;
  StringLiteral message;
  /// Which forms of those ops it is about. Null for all.
  bool (*applies)(Operation *) = nullptr;
};

struct TypeRefusal {
  bool (*isRefused)(Type);
  Place place;
  StringLiteral advice;
};

struct Requirement {
  StringLiteral names;
  Vendor vendor;
  /// Whether a chip of that vendor has what the op needs. Null if all do.
  bool (*isMet)(Operation *, const Target &) = nullptr;
  StringLiteral what = "";
};
} // namespace

static bool matches(StringRef name, StringRef patterns) {
  return llvm::any_of(llvm::split(patterns, ' '), [&](StringRef pattern) {
    return pattern.consume_back("*") ? name.starts_with(pattern)
                                     : name == pattern;
  });
}

/// Whether `test` holds for a type that `op` takes or gives.
static bool hasType(Operation *op, function_ref<bool(Type)> test) {
  return llvm::any_of(op->getResultTypes(), test) ||
         llvm::any_of(op->getOperandTypes(), test);
}

static unsigned getBits(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 0;
}

static bool isSmallFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type)) && getBits(type) <= 8;
}

static bool hasWideNumbers(Operation *op) {
  return hasType(op, [](Type type) { return getBits(type) > 64; });
}

constexpr StringLiteral kHostOps =
    "gpu.alloc gpu.dealloc gpu.memcpy gpu.memset gpu.wait gpu.host_* "
    "gpu.set_default_device gpu.launch gpu.launch_func "
    "nvgpu.tma.create.descriptor";

bool lane::runsOnlyInKernels(Operation *op) {
  StringRef name = op->getName().getStringRef();
  return isa<CrossLaneOpInterface, TileOpInterface>(op) ||
         (matches(name, "gpu.* nvgpu.* amdgpu.* nvvm.* rocdl.*") &&
          !matches(name, kHostOps) &&
          !matches(name, "gpu.binary gpu.module gpu.subgroup_size"));
}

/// The chips with this feature are those that have clusters and the TMA, which
/// on some of them the tile ops do not use.
constexpr Feature kSinceHopper = Feature::StMatrix;

bool lane::hasClusters(const Target &target) {
  return target.has(kSinceHopper);
}

template <Feature Needed>
static bool has(Operation *, const Target &target) {
  return target.has(Needed);
}

static bool hasMmaShape(Operation *op, const Target &target) {
  auto dense = dyn_cast<nvgpu::MmaSyncOp>(op);
  if (!dense || target.has(Feature::MmaSync))
    return target.has(Feature::MmaSync);
  Type element = getElementTypeOrSelf(dense.getMatrixA());
  auto [rows, columns, depth] = dense.getMmaShapeAsArray();
  return target.has(Feature::MmaSyncK8) &&
         (element.isF16() ? depth == 8 : element.isInteger() && rows == 8);
}

/// A chip converts either OCP's 8-bit floats or the FNUZ ones. Upstream's
/// conversion crashes on the others.
static bool hasFloatFamily(Operation *op, const Target &target) {
  return target.has(Feature::MfmaFnuz) == hasType(op, [](Type type) {
           return isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(
               getElementTypeOrSelf(type));
         });
}

constexpr StringLiteral kChoose = "use a lane op, or choose by lane.target_is";

/// The first row that matches counts.
// clang-format off
constexpr Refusal kRefusals[] = {
  {"gpu.create_* gpu.destroy_* gpu.sddmm* gpu.set_csr_pointers gpu.sp*", Place::Anywhere,
   "calls a sparse library that the runtime does not wrap; run "
   "sparse-gpu-codegen with num-threads above 0, which gives kernels"},
  {"async.coro.* async.runtime.*", Place::Anywhere,
   "needs MLIR's async runtime; keep to async.execute, and do not run "
   "async-to-async-runtime",
   [](Operation *op) { return !op->getName().getStringRef().ends_with("threads"); }},
  {"async.*", Place::Kernel,
   "runs only in host code; a kernel's tasks are its threads, so use gpu.thread_id"},
  {"async.add_to_group", Place::Host,
   "cannot give its rank; count the tasks with arith.addi",
   [](Operation *op) { return !op->use_empty(); }},
  {"affine.dma_* memref.dma_*", Place::Anywhere,
   "has no engine to run on; use memref.copy, or lane.ring_load for a copy that "
   "runs ahead"},
  {"complex.bitcast", Place::Anywhere,
   "has no lowering; use arith.bitcast on each part, with complex.re, complex.im "
   "and complex.create"},
  {"linalg.pack linalg.unpack linalg.softmax linalg.winograd_*", Place::Anywhere,
   "is no loop nest; decompose it before bufferizing, with the "
   "transform.structured ops, or write it as linalg.generic"},
  {kHostOps, Place::Kernel,
   "runs only in host code; move it out of the gpu.launch or gpu.func"},
  {"gpu.printf", Place::Host, "runs only in a kernel; use vector.print"},
  {"*", Place::Host,
   "runs only in a kernel; move it into a gpu.launch or a gpu.func", runsOnlyInKernels},
  {"memref.alloc memref.alloca gpu.alloc", Place::Host,
   "cannot allocate workgroup memory from the host; allocate it in the "
   "gpu.launch or gpu.func",
   [](Operation *op) { return hasType(op, isInWorkgroupMemory); }},
  {"gpu.alloc", Place::Host,
   "takes no layout; allocate a dense memref, and use memref.subview",
   [](Operation *op) {
     return !cast<MemRefType>(op->getResult(0).getType()).getLayout().isIdentity();
   }},
  {"memref.copy", Place::Kernel,
   "needs ranked memrefs in a kernel; give them a rank with memref.cast",
   [](Operation *op) { return hasType(op, llvm::IsaPred<UnrankedMemRefType>); }},
  {"memref.atomic_rmw memref.generic_atomic_rmw", Place::Anywhere,
   "takes elements of 8, 16, 32 or 64 bits; keep the value in a memref of one "
   "of those",
   [](Operation *op) {
     return !llvm::is_contained({8U, 16U, 32U, 64U}, getBits(op->getResult(0).getType()));
   }},
  {"vector.reduction vector.fma", Place::Anywhere,
   "takes no floats of 8 bits or fewer; widen them with arith.extf",
   [](Operation *op) { return hasType(op, isSmallFloat); }},
  {"arith.fptosi arith.fptoui arith.sitofp arith.uitofp", Place::NvidiaKernel,
   "has no instruction on NVIDIA for integers of over 64 bits; go through i64, "
   "with arith.trunci or arith.extsi",
   hasWideNumbers},
  {"vector.print gpu.printf", Place::Anywhere,
   "prints only numbers of up to 64 bits; print the parts, with arith.trunci "
   "and arith.shrui",
   hasWideNumbers},
  {"vector.vscale", Place::Anywhere,
   "has no meaning, as vectors have fixed sizes here; use arith.constant"},
};

constexpr Requirement kRequirements[] = {
  {"gpu.cluster_*", Vendor::NVIDIA, has<kSinceHopper>, "clusters of workgroups"},
  {"nvgpu.warpgroup.mma", Vendor::NVIDIA, has<Feature::Wgmma>, "wgmma"},
  {"nvgpu.tma.* nvgpu.mbarrier.arrive.expect_tx nvgpu.mbarrier.try_wait.parity",
   Vendor::NVIDIA, has<kSinceHopper>, "the TMA and its barriers"},
  {"nvgpu.device_async_* nvgpu.mbarrier.*", Vendor::NVIDIA, has<Feature::CpAsync>,
   "asynchronous copies and their barriers"},
  {"nvgpu.ldmatrix", Vendor::NVIDIA, has<Feature::LdMatrix>, "ldmatrix"},
  {"nvgpu.mma.*", Vendor::NVIDIA, hasMmaShape, "this form of mma.sync"},
  {"nvgpu.*", Vendor::NVIDIA},
  {"amdgpu.mfma", Vendor::AMD, has<Feature::Mfma>, "MFMA"},
  {"amdgpu.sparse_mfma", Vendor::AMD, has<Feature::MfmaCdna3>, "sparse MFMA"},
  {"amdgpu.scaled_mfma", Vendor::AMD, has<Feature::MfmaCdna4>, "scaled MFMA"},
  {"amdgpu.scaled_wmma", Vendor::AMD, has<Feature::WmmaWide>, "scaled WMMA"},
  {"amdgpu.transpose_load", Vendor::AMD, has<Feature::DsReadTr>, "transposing loads"},
  {"amdgpu.tensor_* amdgpu.make_*", Vendor::AMD, has<Feature::Tdm>, "the TDM"},
  {"amdgpu.ext_packed_fp8 amdgpu.packed_trunc_2xfp8 amdgpu.packed_stoch_round_fp8",
   Vendor::AMD, hasFloatFamily, "conversions of this 8-bit float"},
  {"amdgpu.*", Vendor::AMD},
};

constexpr TypeRefusal kTypeRefusals[] = {
  {[](Type type) { return isa<TensorType>(type); }, Place::Anywhere,
   "tensors need buffers; give --offload, or first run "
   "one-shot-bufferize{bufferize-function-boundaries}"},
  {[](Type type) { return isa<VectorType>(type) && cast<VectorType>(type).isScalable(); },
   Place::Anywhere, "vectors have fixed sizes here; vectorize without scalable sizes"},
  {[](Type type) { return isa<MemRefType>(type) && !cast<MemRefType>(type).isStrided(); },
   Place::Anywhere, "a layout must be strided; first run normalize-memrefs"},
  {[](Type type) { return isa<Float80Type, Float128Type, FloatTF32Type>(getElementTypeOrSelf(type)); },
   Place::Kernel, "a GPU has no such floats; use f32 or f64"},
};
// clang-format on

static bool isAt(Place place, const Target *target) {
  if (place == Place::NvidiaKernel)
    return target && target->getVendor() == Vendor::NVIDIA;
  return place == Place::Anywhere || (place == Place::Kernel) == bool(target);
}

static LogicalResult checkChip(Operation *op, const Target &target) {
  const auto *row = llvm::find_if(kRequirements, [&](const Requirement &known) {
    return matches(op->getName().getStringRef(), known.names);
  });
  if (row == std::end(kRequirements))
    return success();
  // The generic target stands for NVIDIA in wave 32, and for AMD in wave 64.
  Vendor vendor = target.getVendor() != Vendor::Generic ? target.getVendor()
                  : target.getWaveSize() == 32          ? Vendor::NVIDIA
                                                        : Vendor::AMD;
  if (vendor != row->vendor)
    return op->emitOpError("is only for ")
           << (row->vendor == Vendor::AMD ? "AMD" : "NVIDIA")
           << " chips, but the target is " << target.getName() << "; "
           << kChoose;
  if (row->isMet && !row->isMet(op, target))
    return op->emitOpError("needs ")
           << row->what << ", which " << target.getName() << " lacks; "
           << kChoose;
  return success();
}

/// Whether some row names `op`.
static bool isListed(OperationName op, const Target *target) {
  return llvm::any_of(kRefusals,
                      [&](const Refusal &row) {
                        return isAt(row.place, target) &&
                               matches(op.getStringRef(), row.names);
                      }) ||
         llvm::any_of(kRequirements, [&](const Requirement &row) {
           return matches(op.getStringRef(), row.names);
         });
}

static LogicalResult checkOp(Operation *op, const Target *target) {
  for (const Refusal &row : kRefusals)
    if (isAt(row.place, target) &&
        matches(op->getName().getStringRef(), row.names) &&
        (!row.applies || row.applies(op)))
      return op->emitOpError(row.message);
  return target ? checkChip(op, *target) : success();
}

/// Blames a type where it is made, and not at each use.
static LogicalResult checkTypes(Operation *op, const Target *target) {
  SmallVector<Type> types(op->getResultTypes());
  if (auto function = dyn_cast<FunctionOpInterface>(op))
    llvm::append_range(types, function.getArgumentTypes());
  for (const TypeRefusal &row : kTypeRefusals)
    for (Type type : types)
      if (isAt(row.place, target) && row.isRefused(type))
        return op->emitOpError("has a value of type ")
               << type << ", but " << row.advice;
  return success();
}

LogicalResult lane::checkStockOps(Operation *root, const Target *target) {
  bool anyFailed = false;
  DenseMap<OperationName, bool> listed;
  auto check = [&](Operation *op) -> WalkResult {
    auto [entry, isNew] = listed.try_emplace(op->getName());
    if (isNew)
      entry->second = isListed(op->getName(), target);
    return failure((entry->second && failed(checkOp(op, target))) ||
                   failed(checkTypes(op, target)));
  };
  // What follows an error in a function is mostly the same error again.
  for (Operation &member : root->getRegion(0).getOps())
    if (!isa<gpu::GPUModuleOp>(member))
      anyFailed |= member.walk<WalkOrder::PreOrder>(check).wasInterrupted();
  return failure(anyFailed);
}

LogicalResult lane::checkConverted(Operation *root) {
  Operation *cast = nullptr;
  WalkResult result =
      root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        // A cast is mostly left for the sake of another op.
        if (isa<UnrealizedConversionCastOp>(op) && !cast)
          cast = op;
        if (isa<UnrealizedConversionCastOp, ModuleOp>(op) ||
            isa_and_present<LLVMTranslationDialectInterface>(op->getDialect()))
          return success();
        StringRef dialect = op->getName().getDialectNamespace();
        if (!matches(dialect,
                     "affine amdgpu arith bufferization cf complex func "
                     "gpu index linalg math memref nvgpu scf ub vector"))
          return op->emitOpError("is of a dialect that Lanewise does not take; "
                                 "first lower '")
                 << dialect << "' to linalg, scf, memref, vector and arith ops";
        return op->emitOpError("has no lowering here for the types (")
               << op->getOperandTypes() << ") -> (" << op->getResultTypes()
               << "); "
               << (matches(dialect, "amdgpu nvgpu")
                       ? StringRef(kChoose)
                       : "write it on scalars of builtin types");
      });
  if (result.wasInterrupted())
    return failure();
  if (!cast)
    return success();
  return emitError(cast->getLoc())
         << "a value of type " << cast->getOperandTypes()
         << " is needed here as " << cast->getResultTypes()
         << ", and nothing converts it; use a builtin type, or a cast of the "
            "arith or memref dialect";
}

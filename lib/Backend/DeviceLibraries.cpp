//===- DeviceLibraries.cpp - Resolves a kernel's external calls -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/DeviceLibraries.h"

#include "Backend/CodeObject.h"
#include "Backend/ExternalTools.h"
#include "Support/Kernel.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/TargetParser/TargetParser.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;
using namespace mlir::lane;

/// Stock MLIR asks ROCm's library for the launch sizes. From code object
/// version 5 on, they are hidden arguments: three 32-bit counts, then three
/// 16-bit sizes.
constexpr StringLiteral kLaunchSizes = R"(
define i64 @__ockl_get_num_groups(i32 %dimension) {
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %at = getelementptr inbounds i32, ptr addrspace(4) %base, i32 %dimension
  %count = load i32, ptr addrspace(4) %at
  %wide = zext i32 %count to i64
  ret i64 %wide
}
define i64 @__ockl_get_local_size(i32 %dimension) {
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %sizes = getelementptr inbounds i8, ptr addrspace(4) %base, i32 12
  %at = getelementptr inbounds i16, ptr addrspace(4) %sizes, i32 %dimension
  %size = load i16, ptr addrspace(4) %at
  %wide = zext i16 %size to i64
  ret i64 %wide
})";

static void link(Module &module, std::unique_ptr<Module> library) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded,
                      [](Module &linked, const StringSet<> &added) {
                        internalizeModule(
                            linked, [&](const GlobalValue &value) {
                              return !added.contains(value.getName());
                            });
                      });
}

static Error linkFile(Module &module, StringRef path) {
  SMDiagnostic problem;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return createStringError("cannot read " + path + ": " +
                             problem.getMessage());
  link(module, std::move(library));
  return Error::success();
}

static bool isFromDriver(StringRef name, const Target &target) {
  return target.getVendor() == Vendor::NVIDIA &&
         is_contained(
             {"vprintf", "malloc", "free", "__assertfail", "__nvvm_reflect"},
             name);
}

static bool isFromVendor(StringRef name) {
  return name.starts_with("__nv_") || name.starts_with("__ocml_") ||
         name.starts_with("__ockl_");
}

/// What to say of a function that is defined nowhere, after who needs it.
static std::string explainMissing(StringRef name, const Target &target) {
  if (name == "malloc" || name == "free")
    return "needs a heap, which AMD kernels lack; use memref.alloca, or "
           "allocate "
           "on the host with gpu.alloc";
  if (!isFromVendor(name))
    return ("needs '" + name +
            "', which is defined nowhere; define it in the gpu.module, or list "
            "its bitcode in the target's 'link'")
        .str();
  return ("needs '" + name + "' from " +
          (target.getVendor() == Vendor::AMD
               ? "ROCm's device libraries (ocml, ockl); install them and set "
                 "ROCM_PATH"
               : "CUDA's libdevice; install the toolkit and set CUDA_HOME") +
          (name.ends_with("f64") ||
                   (name.starts_with("__nv_") && !name.ends_with("f"))
               ? ", or compute in f32"
               : ""))
      .str();
}

/// A function that is called but is neither defined nor the driver's.
static const Function *findUndefined(const Module &module,
                                     const Target &target) {
  for (const Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty() && !isFromDriver(function.getName(), target))
      return &function;
  return nullptr;
}

static SmallVector<std::string> getVendorLibraries(const Target &target) {
  if (target.getVendor() == Vendor::AMD) {
    std::string root = sys::Process::GetEnv("ROCM_PATH").value_or("/opt/rocm");
    return {root + "/amdgcn/bitcode/ocml.bc", root + "/amdgcn/bitcode/ockl.bc"};
  }
  std::string root =
      sys::path::parent_path(findTool(kPtxas).value_or("")).str() + "/..";
  return {sys::Process::GetEnv("CUDA_HOME").value_or(root) +
          "/nvvm/libdevice/libdevice.10.bc"};
}

/// ROCm's libraries read their settings from constants that the program
/// defines.
static void defineRocmSettings(Module &module, const Target &target) {
  AMDGPU::IsaVersion isa = AMDGPU::getIsaVersion(target.getName());
  const std::pair<StringRef, unsigned> settings[] = {
      {"__oclc_wavefrontsize64", target.getWaveSize() == 64},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_ISA_version", isa.Major * 1000 + isa.Minor * 100 + isa.Stepping},
      {"__oclc_ABI_version", getCodeObjectVersion(module)}};
  for (GlobalVariable &global : module.globals()) {
    if (!global.isDeclaration() || !global.getName().starts_with("__oclc_"))
      continue;
    const auto *setting = find_if(settings, [&](const auto &row) {
      return row.first == global.getName();
    });
    global.setInitializer(
        ConstantInt::get(global.getValueType(),
                         setting == std::end(settings) ? 0 : setting->second));
    global.setLinkage(GlobalValue::InternalLinkage);
  }
}

Error mlir::lane::linkDeviceLibraries(Module &module, const Target &target,
                                      ArrayRef<std::string> paths) {
  bool isAmd = target.getVendor() == Vendor::AMD;
  for (const std::string &path : paths)
    if (Error error = linkFile(module, path))
      return error;
  if (SMDiagnostic unused; isAmd)
    link(module,
         parseAssemblyString(kLaunchSizes, unused, module.getContext()));
  for (const std::string &path : getVendorLibraries(target))
    if (findUndefined(module, target) && sys::fs::exists(path))
      if (Error error = linkFile(module, path))
        return error;
  if (isAmd)
    defineRocmSettings(module, target);

  const Function *missing = findUndefined(module, target);
  if (!missing)
    return Error::success();
  return createStringError("a kernel " +
                           explainMissing(missing->getName(), target));
}

static bool listsLibraries(mlir::gpu::GPUModuleOp module) {
  return module.getTargetsAttr() &&
         any_of(module.getTargetsAttr(), [](mlir::Attribute target) {
           auto amd = dyn_cast<mlir::ROCDL::ROCDLTargetAttr>(target);
           auto nvidia = dyn_cast<mlir::NVVM::NVVMTargetAttr>(target);
           return (amd && amd.getLink()) || (nvidia && nvidia.getLink());
         });
}

bool mlir::lane::mayLinkLibraries(gpu::GPUModuleOp module,
                                  const Target &target) {
  return listsLibraries(module) ||
         all_of(getVendorLibraries(target),
                [](const std::string &path) { return sys::fs::exists(path); });
}

void mlir::lane::markLibraryUsers(gpu::GPUModuleOp module) {
  module.walk([](Operation *op) {
    if (is_contained({"math", "complex"},
                     op->getName().getDialectNamespace()) ||
        is_contained({"arith.remf", "gpu.printf", "vector.print", "func.call",
                      "memref.alloc", "memref.dealloc", "memref.realloc",
                      "bufferization.clone", "bufferization.dealloc"},
                     op->getName().getStringRef()))
      op->setLoc(markImported(op));
  });
}

LogicalResult mlir::lane::checkExternalCalls(gpu::GPUModuleOp module,
                                             const Target &target) {
  if (listsLibraries(module))
    return success();
  SymbolTable symbols(module);
  DenseSet<Location> blamed;
  module.walk([&](LLVM::CallOp call) {
    StringRef name = call.getCallee().value_or("");
    auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
    if (!callee || !callee.isExternal() || name.starts_with("llvm.") ||
        isFromDriver(name, target) ||
        kLaunchSizes.contains(("@" + name + "(").str()) ||
        (isFromVendor(name) && mayLinkLibraries(module, target)) ||
        !blamed.insert(call.getLoc()).second)
      return;
    emitError(call.getLoc()) << "'" << getSourceName(call) << "' op "
                             << explainMissing(name, target);
  });
  return success(blamed.empty());
}

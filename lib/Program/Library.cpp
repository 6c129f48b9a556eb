//===- Library.cpp - Links a program into a shared library ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/Library.h"

#include "Backend/Backend.h"
#include "Backend/ExternalTools.h"
#include "Backend/ToLLVM.h"
#include "Launch/Signature.h"
#include "Program/RuntimeArchives.h"
#include "Program/RuntimeCalls.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

#include <link.h>

using namespace mlir;
using namespace mlir::lane;

/// What a C++ compiler would link in: the rounding to bf16 that LLVM calls, and
/// the destruction of the runtime's statics when the library is unloaded.
constexpr StringLiteral kSupport = R"(
define weak hidden bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

@__dso_handle = external hidden global i8
@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}]
    [{i32, ptr, ptr} {i32 0, ptr @lanewise.finalize, ptr null}]
declare void @__cxa_finalize(ptr)
define internal void @lanewise.finalize() {
  call void @__cxa_finalize(ptr @__dso_handle)
  ret void
})";

/// Lets a launcher call `function` with an array of 64-bit words.
static void addPackedCaller(llvm::Function &function) {
  llvm::IRBuilder<> b(function.getContext());
  llvm::Function *caller = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
      llvm::Function::ExternalLinkage,
      launch::kCallerPrefix + function.getName(), function.getParent());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", caller));
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : function.args())
    arguments.push_back(b.CreateAlignedLoad(
        argument.getType(),
        b.CreateConstGEP1_32(b.getInt64Ty(), caller->getArg(0),
                             argument.getArgNo()),
        llvm::Align(8)));
  b.CreateCall(&function, arguments);
  b.CreateRetVoid();
}

/// The runtime needs the C and C++ libraries that this process runs on. Taking
/// them from there spares the user a compiler and its development packages.
static int addSystemLibrary(dl_phdr_info *library, size_t, void *arguments) {
  static const llvm::Regex kNames(
      R"(/(lib(c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)\.so|ld-linux)[^/]*$)");
  if (kNames.match(library->dlpi_name))
    static_cast<std::vector<std::string> *>(arguments)->emplace_back(
        library->dlpi_name);
  return 0;
}

llvm::Expected<std::string> lane::linkSharedLibrary(Program &program) {
  llvm::Module &host = *program.host;
  for (const launch::Signature &signature :
       launch::readSignatures(program.signatures))
    for (const std::string &symbol : {signature.symbol, signature.valuesSymbol})
      if (!symbol.empty())
        addPackedCaller(*host.getFunction(symbol));
  if (llvm::Function *failure = host.getFunction(kAssertionFunction))
    failure->setDoesNotReturn();
  llvm::Constant *text =
      llvm::ConstantDataArray::getString(host.getContext(), program.signatures);
  auto *table = cast<llvm::GlobalVariable>(
      host.getOrInsertGlobal(launch::kSignaturesSymbol, text->getType()));
  table->setInitializer(text);
  table->setConstant(true);
  addRuntimeCalls(host);
  llvm::SMDiagnostic unused;
  std::unique_ptr<llvm::Module> support =
      llvm::parseAssemblyString(kSupport, unused, host.getContext());
  support->setDataLayout(host.getDataLayout());
  llvm::Linker::linkModules(host, std::move(support));
  llvm::Expected<std::string> object = generateHostObject(host);
  if (!object)
    return object;

  std::vector<std::string> arguments = {
      "-shared", "-Bsymbolic", "--eh-frame-hdr", "-o", "{out}", "{0}"};
  // On AMD the `mgpu` functions stay undefined, for MLIR's ROCm runtime or
  // libLanewiseHip to give.
  if (!program.usesAmd)
    arguments.insert(arguments.end(),
                     {"--whole-archive", "{1}", "--no-whole-archive"});
  arguments.insert(arguments.end(), {"{2}", "--as-needed"});
  dl_iterate_phdr(addSystemLibrary, &arguments);
  return runTool(kLld, arguments,
                 {*object, getCudaArchive(), getRuntimeArchive()});
}

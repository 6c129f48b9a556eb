//===- Ptxas.cpp - From PTX to NVIDIA's binaries --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Ptxas.h"

#include "Backend/ExternalTools.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::lane;
using llvm::Expected;

/// Says why ptxas does not know `target`, and what would.
static std::string describeUnknownChip(const Target &target) {
  StringRef advice =
      llvm::StringSwitch<StringRef>(target.getName())
          .Cases({"sm70", "sm72"},
                 "CUDA 13 dropped it, so use the ptxas of CUDA 12")
          .Case("sm101", "CUDA 13 calls it sm110, so name that, or use the "
                         "ptxas of CUDA 12.8 or 12.9")
          .Default("install a newer CUDA toolkit");
  return ("this ptxas does not know " + target.getLLVMProcessor() + "; " +
          advice)
      .str();
}

/// ptxas calls it mere information when it runs each `wgmma` in turn, ignores a
/// `setmaxnreg`, or adds a wait.
static void passOn(StringRef messages, const ObjectRequest &request) {
  static const llvm::Regex kFunction("function '([^']*)'"),
      kSpill("([0-9]+ bytes) spill stores");
  for (StringRef line : llvm::split(messages, '\n')) {
    auto [heading, rest] = line.split(": ");
    StringRef message = rest.trim();
    SmallVector<StringRef> groups;
    StringRef function = kFunction.match(message, &groups) ? groups[1] : "";
    auto add = [&](StringLiteral name) {
      request.findings.push_back(
          {request.locate(function), name, "ptxas: " + message.str()});
    };
    if (kSpill.match(message, &groups))
      request.noteSpill(function, groups[1] + " of registers");
    else if (heading.contains("warning ") ||
             message.contains("Potential Performance Loss"))
      add("");
    else if (message.contains("is injected"))
      add("AddedWait");
  }
}

Expected<Object> lane::assemblePtx(StringRef ptx,
                                   const ObjectRequest &request) {
  auto leaveToDriver = [&](const Twine &why) {
    request.findings.push_back(
        {request.source->getLoc(), "LeftToDriver",
         "the driver will compile these kernels when they first run, as " +
             why.str()});
    return Object{ptx.str(), CompilationTarget::Assembly};
  };
  if (request.allowsPtx && !findTool(kPtxas))
    return leaveToDriver("there is no ptxas");

  std::string processor = request.target.getLLVMProcessor(), messages;
  SmallVector<std::string> arguments = {
      "-arch=" + processor, "--warn-on-spills", "{0}", "-o", "{out}"};
  if (request.hasLineTables)
    arguments.push_back("--generate-line-info");
  Expected<std::string> cubin = runTool(kPtxas, arguments, {ptx}, &messages);
  if (!cubin) {
    if (!StringRef(messages).contains("not defined for option 'gpu-name'"))
      return cubin.takeError();
    consumeError(cubin.takeError());
    std::string why = describeUnknownChip(request.target);
    if (request.allowsPtx)
      return leaveToDriver(why);
    return llvm::createStringError(
        why + ", or ask for assembly or a shared library, whose PTX the driver "
              "compiles");
  }
  passOn(messages, request);
  if (request.format != CompilationTarget::Fatbin &&
      !(request.allowsPtx && findTool(kFatbinary)))
    return Object{std::move(*cubin), CompilationTarget::Binary};

  std::string image = "--image3=sm=" + processor.substr(3);
  Expected<std::string> fatbin =
      runTool(kFatbinary,
              {"-64", "--create={out}", image + ",kind=elf,file={0}",
               image + ",kind=ptx,file={1}"},
              {*cubin, ptx});
  if (!fatbin)
    return fatbin.takeError();
  return Object{std::move(*fatbin), CompilationTarget::Fatbin};
}

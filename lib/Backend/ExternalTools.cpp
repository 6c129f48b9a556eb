//===- ExternalTools.cpp - Runs assemblers and linkers --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/ExternalTools.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;
using namespace mlir;

std::optional<std::string> lane::findTool(const Tool &tool) {
  std::string cuda = sys::Process::GetEnv("CUDA_HOME").value_or(".") + "/bin";
  std::string self = sys::fs::getMainExecutable("", nullptr);
  SmallVector<StringRef> folders = {sys::path::parent_path(self),
                                    LANEWISE_LLVM_TOOLS_DIR};
  if (sys::Process::GetEnv("CUDA_HOME"))
    folders.push_back(cuda);
  for (ArrayRef<StringRef> where :
       {ArrayRef<StringRef>(folders), ArrayRef<StringRef>()})
    for (StringRef name : split(tool.names, ' '))
      if (ErrorOr<std::string> path = sys::findProgramByName(name, where))
        return *path;
  return std::nullopt;
}

Error lane::writeFile(StringRef path, StringRef bytes) {
  return writeToOutput(path, [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  });
}

static Expected<std::string> readFile(const Twine &path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

Expected<std::string> lane::runTool(const Tool &tool,
                                    ArrayRef<std::string> arguments,
                                    ArrayRef<StringRef> inputs,
                                    std::string *messages) {
  StringRef name = StringRef(tool.names).split(' ').first;
  std::optional<std::string> program = findTool(tool);
  if (!program)
    return createStringError("cannot find " + name + "; " + tool.advice);
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("lanewise", folder))
    return createStringError(code, "cannot make a temporary folder: " +
                                       code.message());
  scope_exit cleanup(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  auto getPath = [&](const Twine &file) { return (folder + "/" + file).str(); };

  for (auto [number, input] : enumerate(inputs))
    if (Error error = writeFile(getPath(Twine(number)), input))
      return error;
  std::vector<std::string> command = {*program};
  for (StringRef argument : arguments) {
    auto [prefix, file] = argument.rsplit('{');
    command.push_back(file.consume_back("}") ? prefix.str() + getPath(file)
                                             : argument.str());
  }
  std::string log = getPath("log");
  int status = sys::ExecuteAndWait(*program, to_vector_of<StringRef>(command),
                                   std::nullopt, {StringRef(""), log, log});
  std::string printed = expectedToOptional(readFile(log)).value_or("");
  if (messages)
    *messages = printed;
  if (status == 0)
    return readFile(getPath("out"));
  return createStringError(name + " failed: " + StringRef(printed).trim());
}

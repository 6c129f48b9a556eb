//===- SharedLibrary.cpp - Runs a compiled library on a GPU ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Launch.h"
#include "lanewise/Runtime/Runtime.h"

#include <cstring>
#include <dlfcn.h>
#include <filesystem>

using namespace mlir::lane;
using namespace mlir::lane::launch;

#define LANEWISE_FIND(NAME) find<decltype(NAME)>(#NAME)

namespace {
class SharedLibrary final : public Device {
public:
  explicit SharedLibrary(const std::string &path) : path(path) {
    if (!dlopen(std::filesystem::absolute(path).c_str(),
                RTLD_NOW | RTLD_GLOBAL))
      throw Error(std::string(dlerror()) +
                  "; give a library from lane-compile --emit shared, and for "
                  "AMD name libLanewiseHip.so in LD_PRELOAD");
    // A missing GPU is reported here, and not as a fault of the first argument.
    LANEWISE_FIND(lanewise_report_errors)(0);
    allocate(1);
  }

  std::string getSignatures() override {
    return find<const char>(kSignaturesSymbol);
  }

  char *allocate(size_t bytes) override {
    void *memory = LANEWISE_FIND(lanewise_allocate_pinned)(bytes);
    check();
    return static_cast<char *>(std::memset(memory, 0, bytes));
  }

  void call(const std::string &symbol,
            const std::vector<uint64_t> &words) override {
    find<void(const uint64_t *)>(kCallerPrefix + symbol)(words.data());
    check();
  }

private:
  template <typename T>
  T *find(const std::string &symbol) const {
    void *address = dlsym(RTLD_DEFAULT, symbol.c_str());
    if (!address)
      throw Error(path + " has no '" + symbol +
                  "'; make it with lane-compile --emit shared");
    return reinterpret_cast<T *>(address);
  }

  void check() const {
    if (const char *message = LANEWISE_FIND(lanewise_take_error)())
      throw Error(message);
  }

  std::string path;
};
} // namespace

void launch::runSharedLibrary(const std::string &path, const Request &request) {
  SharedLibrary library(path);
  run(library, request);
}

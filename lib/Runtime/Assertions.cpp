//===- Assertions.cpp - What a failed assertion of the host does ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

/// A caller that would outlive the failure sets this to a function that throws.
void (*lanewise_on_assertion)(const char *message) = nullptr;

[[noreturn]] void lanewise_fail_assertion(const char *message) {
  if (lanewise_on_assertion)
    lanewise_on_assertion(message);
  std::puts(message);
  std::fflush(stdout);
  std::abort();
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

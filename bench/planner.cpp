//===- planner.cpp - Times the planner on distinct 64-lane tables ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/Programs.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <set>

using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr unsigned kTables = 10000;

/// Half are random. Half are two instructions' worth, with a quarter left open.
static std::vector<MoveRequest> drawTables(const Target &target) {
  RandomPrograms programs(target, 1);
  std::vector<MoveRequest> requests;
  std::set<std::string> seen;
  while (requests.size() < kTables) {
    MoveRequest request =
        requests.size() % 2 ? programs.drawPair() : programs.drawAnyTable();
    programs.punchHoles(request, requests.size() % 2 * 25);
    std::string key;
    for (unsigned lane = 0; lane < kMaxLanes; ++lane)
      key += char(request.map[lane]);
    if (seen.insert(key).second)
      requests.push_back(request);
  }
  return requests;
}

int main() {
  for (const char *chip :
       {"gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"}) {
    Target target = llvm::cantFail(Target::parse(chip, kMaxLanes));
    std::vector<MoveRequest> requests = drawTables(target);
    auto start = std::chrono::steady_clock::now();
    for (const MoveRequest &request : requests) {
      if (!realises(*planMove(target, request), request)) {
        llvm::errs() << "error: a plan for " << chip << " is wrong\n";
        return 1;
      }
    }
    std::chrono::duration<double> seconds =
        std::chrono::steady_clock::now() - start;
    llvm::outs() << llvm::formatv("{0}: {1} tables in {2:f2} s\n", target.str(),
                                  kTables, seconds.count());
  }
  return 0;
}

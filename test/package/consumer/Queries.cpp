//===- Queries.cpp - Uses the dialect and nothing else --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/Layout.h"
#include "mlir/IR/Builders.h"

using namespace mlir;

int main() {
  MLIRContext context;
  context.loadDialect<lane::LaneDialect>();
  auto target = lane::TargetAttr::get(&context, "gfx950", 0);
  auto column = MemRefType::get({32, 1}, Builder(&context).getF16Type());
  llvm::outs() << target << " has wave " << target.getTarget().getWaveSize()
               << "; " << column << " is "
               << lane::getLayout(column).value_or(lane::Layout::RowMajor)
               << '\n';
  return 0;
}

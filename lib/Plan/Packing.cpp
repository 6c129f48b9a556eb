//===- Packing.cpp - Buffers that share memory over time ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/Packing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::lane;

unsigned plan::pack(llvm::MutableArrayRef<Buffer> buffers) {
  unsigned total = 0;
  // By ascending offset.
  llvm::SmallVector<const Buffer *> placed;
  for (Buffer &buffer : buffers) {
    buffer.offset = 0;
    for (const Buffer *other : placed)
      if (other->first <= buffer.last && buffer.first <= other->last &&
          other->offset < buffer.offset + buffer.size)
        buffer.offset = std::max<unsigned>(
            buffer.offset,
            llvm::alignTo(other->offset + other->size, buffer.alignment));
    placed.insert(llvm::partition_point(placed,
                                        [&](const Buffer *other) {
                                          return other->offset < buffer.offset;
                                        }),
                  &buffer);
    total = std::max(total, buffer.offset + buffer.size);
  }
  return total;
}

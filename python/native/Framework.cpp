//===- Framework.cpp - What a call needs of an array framework ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Framework.h"

#include <algorithm>
#include <utility>

using namespace mlir::lane::python;

Framework Framework::find(nb::handle type) {
  // These last as long as the process.
  static nb::handle known = nb::dict().release();
  nb::handle found = PyDict_GetItem(known.ptr(), type.ptr());
  if (!found)
    found = known.attr("setdefault")(
        type, nb::module_::import_("lanewise._frameworks").attr("find")(type));
  return {found.is_none() ? nb::handle() : found};
}

bool Framework::canAllocate(int device) const {
  nb::handle ask = (*this)[CanAllocate];
  return !(*this)[Allocate].is_none() &&
         (ask.is_none() || nb::cast<bool>(ask(device)));
}

void *Workspaces::allocate(size_t bytes) noexcept {
  for (Block &block : blocks)
    if (block.bytes >= bytes && !std::exchange(block.isTaken, true))
      return block.address;
  nb::gil_scoped_acquire locked;
  try {
    if (isOnStream)
      blocks.erase(
          std::remove_if(blocks.begin(), blocks.end(),
                         [](const Block &block) { return !block.isTaken; }),
          blocks.end());
    nb::object lent = framework[Framework::Allocate](device, bytes);
    if (!isOnStream)
      framework[Framework::Wait](model);
    void *address = PyLong_AsVoidPtr(nb::int_(lent[1]).ptr());
    blocks.push_back({lent, address, bytes, /*isTaken=*/true});
    return address;
  } catch (const std::exception &) {
    failure = std::current_exception();
    return nullptr;
  }
}

/// This spares the call a wait for Python's lock.
void Workspaces::release(void *memory) noexcept {
  for (Block &block : blocks)
    block.isTaken &= block.address != memory;
}

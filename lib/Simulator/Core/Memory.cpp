//===- Memory.cpp - Every byte that a program may touch -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Memory.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::lane::sim;

uint64_t Memory::allocate(uint64_t size, Space space, uint64_t alignment,
                          uint64_t skip) {
  if (size > kMaxBytes || bytesInUse + size > kMaxBytes)
    return 0;
  std::unique_ptr<void, Free> storage(
      std::calloc(size + alignment + skip + kAlignment, 1));
  if (!storage)
    return 0;
  uint64_t address =
      llvm::alignTo(reinterpret_cast<uintptr_t>(storage.get()), alignment) +
      skip;
  blocks[address] = {{address, size, space}, std::move(storage)};
  bytesInUse += size;
  return address;
}

bool Memory::release(uint64_t address) {
  auto found = blocks.find(address);
  if (found == blocks.end())
    return false;
  bytesInUse -= found->second.extent.size;
  Block block = std::move(found->second);
  blocks.erase(found);
  block.shadow.reset();
  if (block.extent.space != Space::Global)
    return true;
  if (block.extent.size > kMostFreedBytes)
    block.storage.reset();
  auto getKept = [](const Block &old) {
    return old.storage ? old.extent.size : 0;
  };
  bytesKept += getKept(freed.emplace_back(std::move(block)));
  while (freed.size() > kMostFreedBlocks || bytesKept > kMostFreedBytes) {
    bytesKept -= getKept(freed.front());
    freed.pop_front();
  }
  return true;
}

const Allocation *Memory::find(uint64_t address, uint64_t bytes) const {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin())
    return nullptr;
  const Allocation &extent = std::prev(after)->second.extent;
  return extent.holds(address, bytes) ? &extent : nullptr;
}

uint32_t *Memory::getShadow(uint64_t address) {
  Block &block = blocks.at(address);
  if (!block.shadow)
    block.shadow.reset(
        std::calloc(block.extent.size + 2 * sizeof(uint32_t), 2));
  if (!block.shadow)
    throw std::bad_alloc();
  return static_cast<uint32_t *>(block.shadow.get());
}

void Memory::dropShadows() {
  for (auto &[address, block] : blocks)
    block.shadow.reset();
}

std::string Memory::describe(uint64_t address) const {
  constexpr const char *spaces[] = {"global", "workgroup", "private"};
  for (const auto &[start, block] : blocks)
    if (address + kAlignment / 2 - start < block.extent.size + kAlignment)
      return llvm::formatv("at offset {0} of a {1} buffer of {2} bytes",
                           int64_t(address - start),
                           spaces[unsigned(block.extent.space)],
                           block.extent.size);
  for (const Block &block : freed)
    if (block.extent.holds(address, 0))
      return llvm::formatv(
          "at offset {0} of a buffer of {1} bytes that has been freed",
          address - block.extent.address, block.extent.size);
  return "far from any buffer";
}

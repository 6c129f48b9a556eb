//===- TensorMaps.cpp - Tensor maps that the host makes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "Runtime/MapRequest.h"
#include "mlir/ExecutionEngine/CRunnerUtils.h"

#include <array>
#include <map>
#include <mutex>

using namespace mlir::lane::runtime;

using TensorMap = std::array<char, 128>;

/// Nothing frees a descriptor, so equal ones share their memory.
static void *copyToDevice(const TensorMap &map, ContextId context) {
  static std::mutex mutex;
  static std::map<std::pair<ContextId, TensorMap>, void *> copies;
  std::scoped_lock lock(mutex);
  void *&copy = copies[{context, map}];
  return copy ? copy : copy = upload(map.data(), map.size());
}

/// For each `CUtensorMapDataType` of whole bytes.
constexpr int64_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

/// On Blackwell, drivers set a bit that makes loads from a small tensor with
/// gaps fault now and then. NVIDIA's release notes (595.71.05) say to clear it.
/// No version of the driver is known to be free of this.
static void mendSmallMap(void *map, int type, uint32_t rank,
                         const uint64_t *sizes, const uint64_t *strides) {
  constexpr int kMajorVersion = 75, kBit = 85;
  constexpr uint64_t kLeastSafeBytes = 128 << 10;
  // Up to the start of the last element; packed ones take at least half a byte.
  uint64_t span = size_t(type) < std::size(kBytes)
                      ? (sizes[0] - 1) * kBytes[type]
                      : (sizes[0] - 1) / 2;
  for (uint32_t own = 1; own < rank; ++own)
    span += (sizes[own] - 1) * strides[own - 1];
  if (span >= kLeastSafeBytes)
    return;
  if (int major = getAttribute(kMajorVersion); 10 <= major && major <= 12)
    static_cast<uint8_t *>(map)[kBit / 8] &= ~(1U << kBit % 8);
}

/// Whether the driver will take `request`.
static bool fits(const MapRequest &request) {
  uint64_t alignment = request.interleave == 2 ? 32 : 16;
  bool fits = request.address % alignment == 0;
  for (uint64_t own = 0; own < request.rank; ++own)
    fits &= request.sizes[own] - 1 < INT32_MAX &&
            (own == 0 || (request.strides[own - 1] % alignment == 0 &&
                          request.strides[own - 1] - 1 < (1ULL << 40) - 1));
  for (uint64_t own = 0; request.isIm2col() && own + 2 < request.rank; ++own) {
    auto [stride, lower, upper] = request.slides[own];
    int64_t limit = getCornerLimit(request.rank);
    fits = fits && -limit <= upper && upper < limit &&
           int64_t(request.sizes[own + 1]) + upper > lower;
  }
  return fits;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void mgpuTensorMapEncodeTiled(void *map, int type, uint32_t rank, void *address,
                              const uint64_t *sizes, const uint64_t *strides,
                              const uint32_t *box, const uint32_t *steps,
                              int interleave, int swizzle, int promotion,
                              int fill) {
  if (kIsHip)
    fail("HIP has no tensor maps; use lane.descriptor");
  else if (getContext() &&
           DRIVER(cuTensorMapEncodeTiled, )
               .call(map, type, rank, getDeviceAddress(address), sizes, strides,
                     box, steps, interleave, swizzle, promotion, fill))
    mendSmallMap(map, type, rank, sizes, strides);
}

/// Replaces a request by its map. A matrix that no map can describe is left
/// alone, since the kernel then copies it by ordinary loads.
void lanewise_encode_map(void *place) {
  constexpr int kPromotesTo128Bytes = 2;
  const MapRequest request = *static_cast<MapRequest *>(place);
  if (!fits(request))
    return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *address = reinterpret_cast<void *>(request.address);
  uint32_t rank = request.rank, steps[] = {1, 1, 1, 1, 1},
           box[] = {uint32_t(request.box[0]), uint32_t(request.box[1]), 1, 1,
                    1};
  int type = int(request.type), interleave = int(request.interleave),
      swizzle = int(request.swizzle), fill = int(request.fill);
  if (!request.isIm2col())
    return mgpuTensorMapEncodeTiled(place, type, rank, address, request.sizes,
                                    request.strides, box, steps, interleave,
                                    swizzle, kPromotesTo128Bytes, fill);
  int lower[3] = {}, upper[3] = {};
  for (uint32_t own = 0; own + 2 < rank; ++own) {
    steps[own + 1] = request.slides[own].stride;
    lower[own] = int(request.slides[own].lower);
    upper[own] = int(request.slides[own].upper);
  }
  if (getContext() &&
      DRIVER(cuTensorMapEncodeIm2col, )
          .call(place, type, rank, getDeviceAddress(address), request.sizes,
                request.strides, lower, upper, box[0], box[1], steps,
                interleave, swizzle, kPromotesTo128Bytes, fill))
    mendSmallMap(place, type, rank, request.sizes, request.strides);
}

void *mgpuTensorMapEncodeTiledMemref(int64_t rank, void *descriptor, int type,
                                     int interleave, int swizzle, int promotion,
                                     int fill, const int64_t *boxSizes) {
  constexpr int64_t kMaxRank = 5;
  DynamicMemRefType<char> memref(UnrankedMemRefType<char>{rank, descriptor});
  if (rank < 1 || rank > kMaxRank || size_t(type) >= std::size(kBytes) ||
      memref.strides[rank - 1] != 1) {
    fail("a tensor map needs a memref of rank 1 to 5, with elements of whole "
         "bytes and a last stride of 1");
    return nullptr;
  }
  // The driver lists the fastest dimension first, and leaves out its stride.
  uint64_t sizes[kMaxRank] = {}, strides[kMaxRank + 1] = {};
  uint32_t box[kMaxRank] = {}, steps[kMaxRank] = {1, 1, 1, 1, 1};
  for (int64_t own = 0, mlirs = rank - 1; own < rank; ++own, --mlirs) {
    sizes[own] = memref.sizes[mlirs];
    strides[own] = memref.strides[mlirs] * kBytes[type];
    box[own] = boxSizes[mlirs];
  }
  alignas(128) TensorMap map = {};
  mgpuTensorMapEncodeTiled(
      map.data(), type, rank, memref.data + memref.offset * kBytes[type], sizes,
      strides + 1, box, steps, interleave, swizzle, promotion, fill);
  std::optional<ContextId> context = mayWork() ? getContext() : std::nullopt;
  return context ? copyToDevice(map, *context) : nullptr;
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

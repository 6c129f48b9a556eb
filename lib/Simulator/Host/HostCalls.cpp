//===- HostCalls.cpp - The libraries that host code calls -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Host/HostCalls.h"

#include "Runtime/MapRequest.h"
#include "Runtime/Support.h"
#include "Simulator/Instructions/Access.h"
#include "Simulator/Nvidia/TensorMap.h"
#include "Target/Rates.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

Word sim::allocate(const Wave &wave, Word bytes, Origin origin) {
  Word address = wave.dispatch.memory.allocate(bytes, Space::Global);
  if (!address)
    wave.fail(wave.getFirstLane(),
              "the simulator has no room for " + Twine(bytes) + " more bytes");
  wave.dispatch.memory.at(address).origin = origin;
  return address;
}

void sim::release(const Wave &wave, unsigned lane, Word address) {
  if (address && !wave.dispatch.memory.release(address))
    wave.fail(lane, "this memory is not allocated, or has been freed before");
}

static void releaseFromHost(const Wave &wave, Word address, bool isDevice) {
  const Allocation *block = wave.dispatch.memory.find(address, 0);
  if (block && block->origin != Origin::Unknown &&
      (block->origin == Origin::Host) == isDevice)
    warn(wave, isDevice ? "this frees host memory, which would fail beside a "
                          "GPU; use memref.dealloc"
                        : "this frees what gpu.alloc gave, which would crash "
                          "beside a GPU; use gpu.dealloc");
  release(wave, 0, address);
}

/// The runtime's copies reach all memory, so this only checks the bounds.
static char *reachAnywhere(const Wave &wave, Word address, Word bytes,
                           const char *access) {
  return wave.dispatch.memory.find(address, bytes)
             ? toPointer(address)
             : reach(wave, 0, address, bytes, access);
}

static Word readWord(const Wave &wave, Word address, Word number) {
  Word word = 0;
  std::memcpy(
      &word,
      reach(wave, 0, address + number * sizeof(Word), sizeof(Word), "load"),
      sizeof(Word));
  return word;
}

/// The first address of a memref's elements, and the bytes up to the last. Its
/// descriptor holds two pointers, an offset, the sizes and the strides.
static std::pair<Word, Word> getExtent(const Wave &wave, Word rank,
                                       Word descriptor, Word elementBytes) {
  auto field = [&](Word number) { return readWord(wave, descriptor, number); };
  Word first = field(2), last = first;
  for (Word dimension : seq(rank)) {
    Word size = field(3 + dimension), stride = field(3 + rank + dimension);
    if (size == 0)
      return {field(1), 0};
    (int64_t(stride) < 0 ? first : last) += (size - 1) * stride;
  }
  return {field(1) + first * elementBytes, (last - first + 1) * elementBytes};
}

/// Checks the memrefs that the support function `name` is about to touch.
static void checkMemRefs(const Wave &wave, StringRef name, Arguments in) {
  auto check = [&](Word rank, Word descriptor, Word elementBytes,
                   const char *access) {
    auto [start, bytes] = getExtent(wave, rank, descriptor, elementBytes);
    reach(wave, 0, start, bytes, access);
  };
  auto checkAt = [&](Word pair, Word elementBytes, const char *access) {
    check(readWord(wave, pair, 0), readWord(wave, pair, 1), elementBytes,
          access);
  };
  if (name == "memrefCopy") {
    checkAt(in[1], in[0], "load");
    checkAt(in[2], in[0], "store");
  }
  bool isPacked = name.consume_front("_mlir_ciface_");
  if (!name.consume_front("printMemref"))
    return;
  Word bits = 64;
  // The name of a printer for one rank goes on after a number.
  if (name != "Ind" && name.drop_while(isAlpha).getAsInteger(10, bits))
    return;
  isPacked ? checkAt(in[0], bits / 8, "load")
           : check(in[0], in[1], bits / 8, "load");
}

static Handler getRegistrar(bool isRegistered, bool takesMemRef) {
  return [=](Wave &wave, Arguments in) {
    Word address =
        takesMemRef ? getExtent(wave, in[0], in[1], in[2]).first : in[0];
    if (const Allocation *block = wave.dispatch.memory.find(address, 0))
      wave.dispatch.memory.at(block->address).isRegistered = isRegistered;
    return 0;
  };
}

static Handler getFiller(Word bytes, Streams &streams) {
  return [bytes, &streams](Wave &host, Arguments in) {
    streams.enqueue(
        host, in[3],
        [=, to = in[0], value = in[1], count = in[2]](const Wave &wave) {
          char *start = reachAnywhere(
              wave, to, SaturatingMultiply(count, bytes), "store");
          if (const Allocation *block = wave.dispatch.memory.find(to, 0);
              block && block->origin == Origin::Host && !block->isRegistered)
            warn(wave,
                 "this fills host memory that is not registered, which would "
                 "fail on a GPU; use linalg.fill");
          for (Word number : seq(count))
            std::memcpy(start + number * bytes, &value, bytes);
        });
    return 0;
  };
}

/// The driver numbers f64, bf16 and flushing f32 otherwise than PTX does.
constexpr uint8_t kMapTypes[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12};

/// A map that breaks a rule is reported only if a kernel uses it.
static void encodeInPlace(Wave &wave, Arguments in) {
  runtime::MapRequest request;
  char *place = reach(wave, 0, in[0], sizeof(request), "store");
  std::memcpy(&request, place, sizeof(request));
  TensorMap map = {request.address};
  map.lastDimension = request.rank - 1;
  map.type = kMapTypes[request.type];
  map.swizzle = request.swizzle;
  map.fill = request.fill;
  for (Word own : seq(request.rank)) {
    map.sizes[own] = request.sizes[own];
    map.strides[own] = own == 0 ? 0 : request.strides[own - 1];
    map.box[own] = own < 2 ? request.box[own] : 1;
    map.steps[own] = 1;
  }
  map.interleave = request.interleave;
  map.mode = request.isIm2col();
  auto narrow = [](int64_t corner) {
    return int32_t(std::clamp<int64_t>(corner, INT32_MIN, INT32_MAX));
  };
  for (Word own : seq<Word>(map.isIm2col() ? request.rank - 2 : 0)) {
    map.steps[own + 1] = request.slides[own].stride;
    map.lower[own] = narrow(request.slides[own].lower);
    map.upper[own] = narrow(request.slides[own].upper);
  }
  std::memcpy(place, &map, sizeof(map));
}

/// Takes a memref, the type, interleave, swizzle, promotion and fill, and the
/// box.
static Word encodeTensorMap(Wave &wave, Arguments in) {
  Word rank = in[0];
  auto field = [&](Word number) { return readWord(wave, in[1], number); };
  if (rank - 1 >= kMostDimensions || in[2] >= std::size(kMapTypes) ||
      field(2 + 2 * rank) != 1)
    wave.fail(0, "a tensor map needs a memref of rank 1 to 5, with elements of "
                 "whole bytes and a last stride of 1");
  TensorMap map = {};
  map.lastDimension = rank - 1;
  map.type = kMapTypes[in[2]];
  map.interleave = in[3];
  map.swizzle = in[4];
  map.fill = in[6];
  map.address = field(1) + field(2) * map.getElementBytes();
  // A map lists the fastest dimension first.
  for (Word own : seq(rank)) {
    Word dimension = rank - 1 - own;
    map.sizes[own] = field(3 + dimension);
    map.strides[own] = field(3 + rank + dimension) * map.getElementBytes();
    map.box[own] = std::min<Word>(readWord(wave, in[7], dimension), UINT16_MAX);
    map.steps[own] = 1;
  }
  if (const char *fault = map.findFault(rank))
    wave.fail(0, "this tensor map " + Twine(fault));
  Word address = allocate(wave, kMapBytes, Origin::Device);
  std::memcpy(toPointer(address), &map, sizeof(map));
  return address;
}

/// A handler that gives nothing back.
template <typename Fn>
static Handler procedure(Fn fn) {
  return [=](Wave &wave, Arguments in) { return fn(wave, in), Word(0); };
}

Handler sim::findHostFunction(StringRef name, Streams &streams) {
  Handler create = [&](Wave &, Arguments) { return streams.create(); },
          destroy =
              procedure([&](Wave &, Arguments in) { streams.destroy(in[0]); }),
          synchronize = procedure(
              [&](Wave &, Arguments in) { streams.synchronize(in[0]); });
  const std::map<StringRef, Handler> handlers = {
      {"malloc",
       [](Wave &wave, Arguments in) {
         return allocate(wave, in[0], Origin::Host);
       }},
      {"free", procedure([](Wave &wave, Arguments in) {
         releaseFromHost(wave, in[0], /*isDevice=*/false);
       })},
      {"mgpuMemAlloc",
       [](Wave &wave, Arguments in) {
         return allocate(wave, in[0], in[2] ? Origin::Managed : Origin::Device);
       }},
      {"mgpuMemFree", procedure([&](Wave &wave, Arguments in) {
         streams.synchronizeAll();
         releaseFromHost(wave, in[0], /*isDevice=*/true);
       })},
      {"mgpuMemcpy", procedure([&](Wave &host, Arguments in) {
         streams.enqueue(
             host, in[3],
             [to = in[0], from = in[1], bytes = in[2]](const Wave &wave) {
               std::memmove(reachAnywhere(wave, to, bytes, "store"),
                            reachAnywhere(wave, from, bytes, "load"), bytes);
             });
       })},
      {"mgpuMemset16", getFiller(2, streams)},
      {"mgpuMemset32", getFiller(4, streams)},
      {"mgpuMemHostRegister", getRegistrar(true, /*takesMemRef=*/false)},
      {"mgpuMemHostUnregister", getRegistrar(false, /*takesMemRef=*/false)},
      {"mgpuMemHostRegisterMemRef", getRegistrar(true, /*takesMemRef=*/true)},
      {"mgpuMemHostUnregisterMemRef",
       getRegistrar(false, /*takesMemRef=*/true)},
      {"mgpuTensorMapEncodeTiledMemref", encodeTensorMap},
      {"lanewise_encode_map", procedure(encodeInPlace)},
      {"lanewise_count_clusters",
       [](Wave &, Arguments in) -> Word {
         constexpr Word kMostPeers = 16;
         return in[0] - 1 < kMostPeers ? getUsualClusters(in[1], in[0]) : 0;
       }},
      {"mgpuSetDefaultDevice", procedure([](Wave &, Arguments) {})},
      {"mgpuStreamCreate", create},
      {"mgpuEventCreate", create},
      {"mgpuStreamDestroy", destroy},
      {"mgpuEventDestroy", destroy},
      {"mgpuStreamSynchronize", synchronize},
      {"mgpuEventSynchronize", synchronize},
      {"mgpuStreamWaitEvent",
       procedure([&](Wave &, Arguments in) { streams.wait(in[0], in[1]); })},
      {"mgpuEventRecord",
       procedure([&](Wave &, Arguments in) { streams.record(in[0], in[1]); })}};
  if (auto found = handlers.find(name); found != handlers.end())
    return found->second;
  if (SupportFunction function = findSupportFunction(name))
    return procedure([=](Wave &wave, Arguments in) {
      checkMemRefs(wave, name, in);
      function(in.data());
    });
  return nullptr;
}

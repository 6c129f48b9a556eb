//===- Environment.cpp - Ids, checks and printing -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Host/HostCalls.h"
#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Instructions/Floats.h"
#include "Simulator/Markers.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <iostream>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

static bool decodeId(Decoder &d, CallInst &call, StringRef name) {
  using Reader = Dim3 (*)(const Wave &, unsigned lane);
  Reader thread = [](const Wave &wave, unsigned lane) {
    return wave.getThread(lane);
  };
  Reader workgroup = [](const Wave &wave, unsigned) {
    return wave.dispatch.workgroup;
  };
  Reader block = [](const Wave &wave, unsigned) { return wave.dispatch.block; };
  Reader grid = [](const Wave &wave, unsigned) { return wave.dispatch.grid; };
  Reader laneId = [](const Wave &, unsigned lane) { return Dim3{lane}; };
  Reader waveSize = [](const Wave &wave, unsigned) { return Dim3{wave.size}; };
  const std::map<StringRef, Reader> readers = {
      {"llvm.nvvm.read.ptx.sreg.tid", thread},
      {"llvm.amdgcn.workitem.id", thread},
      {"llvm.nvvm.read.ptx.sreg.ctaid", workgroup},
      {"llvm.amdgcn.workgroup.id", workgroup},
      {"llvm.nvvm.read.ptx.sreg.ntid", block},
      {"__ockl_get_local_size", block},
      {"llvm.nvvm.read.ptx.sreg.nctaid", grid},
      {"__ockl_get_num_groups", grid},
      {"llvm.nvvm.read.ptx.sreg.laneid", laneId},
      {"llvm.nvvm.read.ptx.sreg.warpsize", waveSize},
      {"llvm.amdgcn.wavefrontsize", waveSize}};
  Word axis = 0;
  for (auto [number, suffix] : enumerate(std::array{".x", ".y", ".z"}))
    axis = name.consume_back(suffix) ? number : axis;
  auto found = readers.find(name);
  if (found == readers.end())
    return false;
  Cell dimension = call.arg_empty() ? d.getConstant(axis)
                                    : d.getScalar(call.getArgOperand(0));
  d.generate(d.getScalar(&call),
             [=, read = found->second](Wave &wave, unsigned lane) {
               return read(wave, lane)[wave[dimension][lane] % 3];
             });
  return true;
}

static void checkCluster(Wave &wave, Word bits) {
  wave.forEach([&](unsigned lane) {
    for (unsigned bit = 1; bit < wave.size; bit *= 2)
      if ((bits & bit) && !has(wave.active, lane ^ bit))
        wave.fail(
            lane,
            formatv("this op needs every lane of a cluster, but lane {0} {1}; "
                    "add 'partial' if only some lanes take part",
                    lane ^ bit,
                    has(wave.existing, lane ^ bit) ? "is inactive"
                                                   : "does not exist"));
  });
}

static void checkIndex(Wave &wave, const Cells &in) {
  wave.require(in[0], "the index");
  wave.forEach([&](unsigned lane) {
    auto index = int64_t(wave[in[0]][lane]),
         extent = int64_t(wave[in[1]][lane]), size = int64_t(wave[in[2]][lane]);
    if (index < 0 || index > size - extent)
      wave.fail(lane, formatv("out-of-bounds access: index {0} in dimension "
                              "{1}, which has size {2}",
                              index < 0 ? index : std::max(index, size),
                              wave[in[3]][lane], size));
  });
}

static std::string readString(const Wave &wave, unsigned lane, Word address) {
  std::string text;
  while (char next = *reach(wave, lane, address + text.size(), 1, "load"))
    text += next;
  return text;
}

/// `next` gives the bits of the next argument, which has that many bytes.
static std::string formatText(const Wave &wave, unsigned lane,
                              StringRef pattern,
                              function_ref<Word(unsigned)> next) {
  std::string text;
  raw_string_ostream os(text);
  while (true) {
    size_t start = pattern.find('%'),
           end = pattern.find_first_not_of("+- #.0123456789hlzjt", start + 1);
    os << pattern.take_front(start);
    if (start == StringRef::npos || end == StringRef::npos)
      return text;
    std::string directive = pattern.slice(start, end + 1).str();
    char kind = pattern[end];
    pattern = pattern.drop_front(end + 1);
    bool isLong =
        kind == 'p' || directive.find_first_of("lzjt") != std::string::npos;
    if (StringRef("aAeEfFgG").contains(kind))
      os << format(directive.c_str(), Double().decode(next(8)));
    else if (StringRef("cdiouxXp").contains(kind))
      os << format(directive.c_str(), next(isLong ? 8 : 4));
    else if (kind == 's')
      os << format(directive.c_str(), readString(wave, lane, next(8)).c_str());
    else
      os << kind;
  }
}

/// NVIDIA's `vprintf` takes its arguments in a buffer.
static void decodePrint(Decoder &d, CallInst &call, const Cells &in,
                        bool fromBuffer) {
  // The AMD conversion passes narrow floats as they are.
  SmallVector<Type *> types =
      map_to_vector(call.args(), [](Value *value) { return value->getType(); });
  d.generate(d.getScalar(&call), [=](Wave &wave, unsigned lane) {
    for (Cell cell : in)
      wave.require(cell, "the printed value");
    Word position = fromBuffer ? wave[in[1]][lane] : 0;
    std::cout << formatText(
        wave, lane, readString(wave, lane, wave[in[0]][lane]),
        [&](unsigned bytes) {
          Word bits = 0;
          if (fromBuffer) {
            position = alignTo(position, bytes) + bytes;
            std::memcpy(&bits,
                        reach(wave, lane, position - bytes, bytes, "load"),
                        bytes);
          } else if (++position < std::min(in.size(), types.size())) {
            bits = wave[in[position]][lane];
            withFormat(types[position], [&](auto format) {
              return bits = Double().encode(format.decode(bits)), true;
            });
          }
          return bits;
        });
    return 0;
  });
}

/// NVIDIA's kernels have a heap.
static bool decodeHeap(Decoder &d, CallInst &call, StringRef name) {
  const std::optional<Target> &target = d.image.target;
  if (!target || (name != "malloc" && name != "free") || call.arg_size() != 1)
    return false;
  Cell in = d.getScalar(call.getArgOperand(0));
  if (target->getVendor() == Vendor::AMD)
    d.refuse("this op needs a heap, which AMD kernels lack; use memref.alloca, "
             "or allocate on the host with gpu.alloc");
  else if (name == "malloc")
    d.generate(d.getScalar(&call), [=](Wave &wave, unsigned lane) {
      return allocate(wave, wave[in][lane], Origin::Device);
    });
  else
    d.emit([=](Wave &wave) {
      wave.forEach([&](unsigned lane) { release(wave, lane, wave[in][lane]); });
    });
  return true;
}

bool sim::decodeEnvironment(Decoder &d, CallInst &call) {
  StringRef name = getCalleeName(call);
  if (is_contained({"llvm.assume", "llvm.lifetime.start", "llvm.lifetime.end",
                    "llvm.stacksave", "llvm.stackrestore"},
                   name))
    return true;
  if (name == "llvm.prefetch" || decodeId(d, call, name) ||
      decodeHeap(d, call, name))
    return true;
  if (name.consume_front(kAssertionMarker))
    return d.refuse("assertion failed: " + name), true;
  Cells in;
  for (Value *argument : call.args())
    in.append(d.get(argument));
  // An expectation only steers the back end.
  if (name == "llvm.expect")
    for (auto [out, source] : zip(d.get(&call), in))
      d.map(out, [](Word word) { return word; }, source);
  else if (name == kClusterMarker)
    d.emit([=](Wave &wave) {
      checkCluster(wave, wave[in[0]][wave.getFirstLane()]);
    });
  else if (name == kIndexMarker)
    d.emit([=](Wave &wave) { checkIndex(wave, in); });
  else if ((name == "printf" || name == "vprintf") &&
           call.arg_size() > (name == "vprintf") &&
           call.getType()->isIntegerTy())
    decodePrint(d, call, in, name == "vprintf");
  else if (name == "puts" && in.size() == 1)
    d.emit([=](Wave &wave) {
      std::cout << readString(wave, 0, wave[in[0]][0]) << '\n';
    });
  else if (name == "__assertfail" && !in.empty())
    d.emit([=](Wave &wave) {
      unsigned lane = wave.getFirstLane();
      wave.fail(lane, "assertion failed: " +
                          readString(wave, lane, wave[in[0]][lane]));
    });
  else if (name == "llvm.trap" || name == "abort")
    d.refuse("assertion failed");
  else
    return false;
  return true;
}

//===- Intrinsics.cpp - The PTX that NVVM intrinsics stand for ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
struct Spelling {
  /// A regular expression for the name without `llvm.nvvm.`, followed by a
  /// colon and the value of each argument that must be an immediate.
  const char *pattern;
  /// `%r` is the result, `%2` an argument, and `%2:-1` a range of them, where
  /// negative numbers count from the end.
  const char *text;
};

// clang-format off
constexpr Spelling kSpellings[] = {
  {R"((cp.async.c[ag].shared.global).([0-9]+)(.s)?)", R"(\1 %0:2 \2 %2:)"},
  {R"(cp.async.bulk.tensor.g2s.tile.(.d):0:.:[01])", R"(cp.async.bulk.tensor.\1.mbarrier %0 %2:-5 %1)"},
  {R"(cp.async.bulk.tensor.g2s.tile.(.d):1:.:[01])", R"(cp.async.bulk.tensor.\1.mbarrier.multicast %0 %2:-5 %1 %-5)"},
  {R"(cp.async.bulk.tensor.g2s.cta.tile.(.d):.)", R"(cp.async.bulk.tensor.\1.mbarrier %0 %2:-2 %1)"},
  {R"(cp.async.bulk.tensor.s2g.tile.(.d):.)", R"(cp.async.bulk.tensor.\1.bulk_group %1:-2 %0)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.3d:0:.:[01])", R"(cp.async.bulk.tensor.3d.im2col.mbarrier %0 %2:6 %1 %6:-5)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.4d:0:.:[01])", R"(cp.async.bulk.tensor.4d.im2col.mbarrier %0 %2:7 %1 %7:-5)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.5d:0:.:[01])", R"(cp.async.bulk.tensor.5d.im2col.mbarrier %0 %2:8 %1 %8:-5)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.3d:1:.:[01])", R"(cp.async.bulk.tensor.3d.im2col.mbarrier.multicast %0 %2:6 %1 %6:-4)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.4d:1:.:[01])", R"(cp.async.bulk.tensor.4d.im2col.mbarrier.multicast %0 %2:7 %1 %7:-4)"},
  {R"(cp.async.bulk.tensor.g2s.im2col.5d:1:.:[01])", R"(cp.async.bulk.tensor.5d.im2col.mbarrier.multicast %0 %2:8 %1 %8:-4)"},
  {R"(cp.async.bulk.tensor.g2s.cta.im2col.3d:.)", R"(cp.async.bulk.tensor.3d.im2col.mbarrier %0 %2:6 %1 %6:-2)"},
  {R"(cp.async.bulk.tensor.g2s.cta.im2col.4d:.)", R"(cp.async.bulk.tensor.4d.im2col.mbarrier %0 %2:7 %1 %7:-2)"},
  {R"(cp.async.bulk.tensor.g2s.cta.im2col.5d:.)", R"(cp.async.bulk.tensor.5d.im2col.mbarrier %0 %2:8 %1 %8:-2)"},
  {R"(cp.async.bulk.tensor.s2g.im2col.(.d):.)", R"(cp.async.bulk.tensor.\1.im2col_no_offs.bulk_group %1:-2 %0)"},
  {R"(tensormap.replace.([^:]*)(:.*)?)", R"(tensormap.replace.tile.\1 %0:)"},
  {R"((mbarrier.arrive.*space.cluster))", R"(\1 _ %0:)"},

  {R"(mma.sp(.ordered.metadata)?.(m[0-9nk]+.row.col).(f16|f32).(f16|f32)(:.)?)", R"(mma.sp.\2.\3.f16.f16.\4 %r %0:)"},
  {R"(mma.sp(.ordered.metadata)?.(m[0-9nk]+.row.col).bf16(:.)?)", R"(mma.sp.\2.f32.bf16.bf16.f32 %r %0:)"},
  {R"(mma.block.scale.([^:]*).*)", R"(mma.sync.block_scale.\1 %r %0:)"},
  {R"(mma.(m8n8k4.row.col).f64)", R"(mma.sync.\1.f64.f64.f64.f64 %r %0:)"},
  {R"(mma.(m[0-9nk]+.row.col).(f16|f32).(f16|f32))", R"(mma.sync.\1.\2.f16.f16.\3 %r %0:)"},
  {R"(mma.(m[0-9nk]+.row.col).(bf16|tf32))", R"(mma.sync.\1.f32.\2.\2.f32 %r %0:)"},
  {R"(mma.(m[0-9nk]+.row.col(.satfinite)?).([su]8))", R"(mma.sync.\1.s32.\3.\3.s32 %r %0:)"},
  {R"(mma.(m[0-9nk]+.row.col(.satfinite)?).([su]8.[su]8))", R"(mma.sync.\1.s32.\3.s32 %r %0:)"},
  {R"(mma.(m[0-9nk]+.row.col.f...e.m..e.m..f..))", R"(mma.sync.\1 %r %0:)"},

  {R"(tcgen05.relinq(.*))", R"(tcgen05.relinquish\1)"},
  {R"((tcgen05.(ld|st).[^:]*):0)", R"(\1 %r %0:-1)"},
  {R"((tcgen05.(ld|st).[^:]*):1)", R"(\1.pack)"},
  {R"(tcgen05.mma.shared:([0-3]):1:.)", R"(tcgen05.mma.kind\1 %0:-3)"},
  {R"(tcgen05.mma.sp.shared:([0-3]):1:.)", R"(tcgen05.mma.sp.kind\1 %0:3 %5 %3:5)"},
  {R"(tcgen05.mma.shared.(mxf4|mxf8f6f4).block_scale(.block32)?:1:.)", R"(tcgen05.mma.\1.block_scale %0:4 %5:7 %4)"},
  {R"(tcgen05.mma.tensor:([0-3]):1:.)", R"(tcgen05.mma.kind\1 %0 [ %1 ] %2:-3)"},

  {R"(ff2(b?f16x2).(.*))", R"(cvt.\2.\1.f32 %r %0:)"},
  {R"(f2(b?f16).(.*))", R"(cvt.\2.\1.f32 %r %0)"},
  {R"(ff.to.(e.m.x2).(.*))", R"(cvt.\2.satfinite.\1.f32 %r %0:)"},
  {R"(f16x2.to.(e.m.x2).(.*))", R"(cvt.\2.satfinite.\1.f16x2 %r %0)"},
  {R"((e.m.x2).to.f16x2.(.*))", R"(cvt.\2.f16x2.\1 %r %0)"},
  {R"((.*approx.*)\.f)", R"(\1.f32 %r %0)"},
  {R"((.*approx.*)\.v2(b?f16))", R"(\1.\2x2 %r %0)"},

  // The rest are named after their opcodes, and keep the order of operands.
  {R"(([^:]*).*)", R"(\1 %r %0:)"},
};
// clang-format on
} // namespace

std::string sim::spellIntrinsic(const CallInst &call,
                                ArrayRef<unsigned> starts) {
  static const auto patterns = [] {
    std::vector<Regex> all;
    for (const Spelling &spelling : kSpellings)
      all.emplace_back("^" + std::string(spelling.pattern) + "$");
    return all;
  }();
  std::string name =
      call.getCalledOperand()->getName().split("llvm.nvvm.").second.str();
  for (auto [number, argument] : enumerate(call.args()))
    if (auto *value = dyn_cast<ConstantInt>(argument);
        value && call.paramHasAttr(number, Attribute::ImmArg))
      name += ":" + utostr(value->getZExtValue());
  auto pattern =
      find_if(patterns, [&](const Regex &regex) { return regex.match(name); });
  std::string form = pattern->sub(kSpellings[pattern - patterns.begin()].text,
                                  name),
              text;

  auto findArgument = [&](StringRef number) {
    int index = 0;
    return number.getAsInteger(10, index) ? call.arg_size()
           : index < 0                    ? call.arg_size() + index
                                          : unsigned(index);
  };
  for (StringRef token : split(form, ' ')) {
    if (!token.consume_front("%")) {
      text += token.str() + " ";
      continue;
    }
    auto [from, to] = token.split(':');
    unsigned first = 0, end = starts.front();
    if (token != "r") {
      first = starts[findArgument(from)];
      end = starts[token.contains(':') ? findArgument(to)
                                       : findArgument(from) + 1];
    }
    for (unsigned number : seq(first, end))
      text += "$" + utostr(number) + " ";
  }
  return text;
}

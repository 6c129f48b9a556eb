//===- CrossLane.cpp - NVIDIA's cross-lane instructions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Written from the PTX manual. Nothing here is shared with the planner, so that
// the two can disagree.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Exchange.h"
#include "Simulator/Instructions/Floats.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// Every lane of a member mask must be here with that same mask, unless it has
/// ended. On a GPU, anything else hangs or is undefined.
static void checkMembers(Decoder &d, Cell members) {
  d.emit([=](Wave &wave) {
    wave.require(members, "the member mask");
    Lanes checked = 0;
    wave.forEach([&](unsigned lane) {
      if (has(checked, lane))
        return;
      Lanes mask = wave[members][lane], agreeing = 0;
      wave.forEach([&](unsigned other) {
        agreeing |= Lanes(wave[members][other] == mask) << other;
      });
      if (Lanes outside = agreeing & ~mask)
        wave.fail(countr_zero(outside), "a lane is not in its own member mask");
      if (Lanes missing = mask & wave.existing & ~wave.exited & ~agreeing)
        wave.fail(lane, "this op waits for lane " +
                            Twine(countr_zero(missing)) +
                            ", which is inactive or has another member mask");
      checked |= agreeing;
    });
  });
}

/// The source, and whether it is in range.
static std::pair<int, bool> getShuffleSource(char mode, int lane, Word b,
                                             Word c) {
  int offset = int(b % 32), clamp = int(c % 32), segment = int((c >> 8) % 32);
  int minLane = lane & segment, maxLane = minLane | (clamp & ~segment);
  switch (mode) {
  case 'u':
    return {lane - offset, lane - offset >= maxLane};
  case 'd':
    return {lane + offset, lane + offset <= maxLane};
  case 'b':
    return {lane ^ offset, (lane ^ offset) <= maxLane};
  default:
    return {minLane | (offset & ~segment),
            (minLane | (offset & ~segment)) <= maxLane};
  }
}

static void decodeShuffle(Decoder &d, char mode, const Cells &out,
                          const Cells &in) {
  checkMembers(d, in[0]);
  auto find = [=](const Wave &wave, unsigned lane) {
    return getShuffleSource(mode, int(lane), wave[in[2]][lane],
                            wave[in[3]][lane]);
  };
  decodeExchange(d, {out[0]}, {in[1]}, {in[1]}, {in[2], in[3]},
                 [=](const Wave &wave, unsigned lane) {
                   auto [source, inRange] = find(wave, lane);
                   if (!inRange)
                     return Source(Source::Kind::Old);
                   bool isOutsider =
                       has(wave.active & ~wave[in[0]][lane], source);
                   return isOutsider ? Source::Kind::Unsettled : Source(source);
                 });
  if (out.size() == 2)
    d.generate(
        out[1],
        [=](Wave &wave, unsigned lane) { return find(wave, lane).second; },
        {in[2], in[3]});
}

/// Each lane computes `fn` from the values of all its members.
static void decodeCollective(
    Decoder &d, Cell out, Cell value, Cell members,
    std::function<Word(ArrayRef<Word> values, Lanes members, unsigned lane)>
        fn) {
  checkMembers(d, members);
  d.emit([=, fn = std::move(fn)](Wave &wave) {
    auto getMembers = [&](unsigned lane) {
      return wave[members][lane] & wave.active;
    };
    wave.forEach([&](unsigned lane) {
      wave[out][lane] = fn({wave[value], wave.size}, getMembers(lane), lane);
    });
    wave.inherit(out, {});
    spreadTaint(wave, out, value, getMembers);
  });
}

static Lanes findEqual(ArrayRef<Word> values, Lanes members, Word wanted) {
  Lanes lanes = 0;
  for (auto [lane, value] : enumerate(values))
    lanes |= Lanes(value == wanted) << lane;
  return lanes & members;
}

static bool decodeRedux(Decoder &d, StringRef kind, Cell out, const Cells &in) {
#define COMBINE(NAME, RESULT)                                                  \
  Case(NAME, [](Word a, Word b) -> Word { return uint32_t(RESULT); })
#define PICK(NAME, LARGER, SKIPS_NAN)                                          \
  COMBINE(NAME, Single().encode(pick(Single().decode(a), Single().decode(b),   \
                                     LARGER, SKIPS_NAN)))
  auto *combine = StringSwitch<Word (*)(Word, Word)>(kind)
                      .COMBINE("add", a + b)
                      .COMBINE("and", a & b)
                      .COMBINE("or", a | b)
                      .COMBINE("xor", a ^ b)
                      .COMBINE("umin", std::min(a, b))
                      .COMBINE("umax", std::max(a, b))
                      .COMBINE("min", std::min(int32_t(a), int32_t(b)))
                      .COMBINE("max", std::max(int32_t(a), int32_t(b)))
                      .PICK("fmin", false, true)
                      .PICK("fmax", true, true)
                      .PICK("fmin.NaN", false, false)
                      .PICK("fmax.NaN", true, false)
                      .Default(nullptr);
#undef PICK
#undef COMBINE
  if (!combine)
    return false;
  const std::optional<Target> &target = d.image.target;
  if (target && !target->has(Feature::Redux))
    d.refuse(target->getName() + " has no redux");
  if (target && kind.starts_with("f") && !target->has(Feature::ReduxF32))
    d.refuse(target->getName() + " has no redux on f32");
  decodeCollective(d, out, in[0], in[1],
                   [=](ArrayRef<Word> values, Lanes members, unsigned) {
                     Word result = values[countr_zero(members)];
                     while (members &= members - 1)
                       result = combine(result, values[countr_zero(members)]);
                     return result;
                   });
  return true;
}

/// Lane 4r + c holds elements 2c and 2c + 1 of row r of an 8x8 matrix.
static void decodeTranspose(Decoder &d, Cell out, Cell in) {
  if (d.image.target && !d.image.target->has(Feature::MovMatrix))
    d.refuse(d.image.target->getName() + " has no movmatrix");
  Cell members = d.getConstant(lowBits(32)),
       rows[2] = {d.createCell(), d.createCell()};
  checkMembers(d, members);
  for (unsigned half : {0, 1})
    decodeExchange(d, {rows[half]}, {in}, {in}, {},
                   [=](const Wave &, unsigned lane) {
                     return Word(4) * (lane % 4 * 2 + half) + lane / 8;
                   });
  d.generate(out,
             [=](Wave &wave, unsigned lane) {
               unsigned shift = lane / 4 % 2 * 16;
               return (wave[rows[0]][lane] >> shift & 0xFFFF) |
                      (wave[rows[1]][lane] >> shift & 0xFFFF) << 16;
             },
             {rows[0], rows[1]});
}

static bool decodeClusterRegister(Decoder &d, StringRef name, Cell out) {
  size_t axis = 0;
  for (auto [number, suffix] : enumerate(std::array{".x", ".y", ".z"}))
    axis = name.consume_back(suffix) ? number : axis;
#define READ(NAME, RESULT)                                                     \
  Case(NAME, [](const Workgroup &own, [[maybe_unused]] size_t at) -> Word {    \
    return RESULT;                                                             \
  })
  auto *read =
      StringSwitch<Word (*)(const Workgroup &, size_t)>(name)
          .READ("cluster.ctaid",
                own.dispatch.workgroup[at] % own.team.shape[at])
          .READ("cluster.nctaid", own.team.shape[at])
          .READ("clusterid", own.dispatch.workgroup[at] / own.team.shape[at])
          .READ("nclusterid", own.dispatch.grid[at] / own.team.shape[at])
          .READ("cluster.ctarank", own.rank)
          .READ("cluster.nctarank", own.team.members.size())
          .Default(nullptr);
#undef READ
  if (read)
    d.generate(out, [=](Wave &wave, unsigned) {
      return read(*wave.dispatch.shared, axis);
    });
  return read;
}

bool sim::decodeNvidia(Decoder &d, CallInst &call) {
  StringRef name = getCalleeName(call);
  Cells out = d.get(&call), in;
  for (Value *argument : call.args())
    in.append(d.get(argument));
  if (name.starts_with("movmatrix.sync.aligned.m8n8.trans.b16") &&
      in.size() == 1 && out.size() == 1)
    return decodeTranspose(d, out[0], in[0]), true;
  if (!name.consume_front("llvm.nvvm."))
    return false;
  if (name.consume_front("read.ptx.sreg."))
    return decodeClusterRegister(d, name, out[0]);
  if (name.consume_front("shfl.sync."))
    return decodeShuffle(d, name.front(), out, in), true;
  if (name.consume_front("redux.sync."))
    return decodeRedux(d, name, out[0], in);
  if (name == "activemask")
    return d.generate(out[0], [](Wave &wave, unsigned) { return wave.active; }),
           true;
  if (name == "bar.warp.sync")
    return checkMembers(d, in[0]), true;

#define VOTE(NAME, RESULT)                                                     \
  Case(NAME,                                                                   \
       [](ArrayRef<Word> values, Lanes members,                                \
          [[maybe_unused]] unsigned lane) -> Word { return RESULT; })
  auto *vote =
      StringSwitch<Word (*)(ArrayRef<Word>, Lanes, unsigned)>(name)
          .VOTE("vote.ballot.sync", findEqual(values, members, 1))
          .VOTE("vote.any.sync", findEqual(values, members, 1) != 0)
          .VOTE("vote.all.sync", findEqual(values, members, 0) == 0)
          .VOTE("vote.uni.sync",
                findEqual(values, members, values[lane]) == members)
          .VOTE("match.any.sync.i32", findEqual(values, members, values[lane]))
          .VOTE("match.any.sync.i64", findEqual(values, members, values[lane]))
          .Default(nullptr);
#undef VOTE
  if (vote)
    decodeCollective(d, out[0], in[1], in[0], vote);
  return vote;
}

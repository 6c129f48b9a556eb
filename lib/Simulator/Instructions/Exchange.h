//===- Exchange.h - Reads from other lanes ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_EXCHANGE_H
#define LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_EXCHANGE_H

#include "Simulator/Instructions/Decoder.h"

namespace mlir::lane::sim {

/// Where a lane's result comes from.
struct Source {
  enum class Kind : uint8_t {
    /// `lane`, which must be active.
    Lane,
    /// The lane's own `old` operand.
    Old,
    Zero,
    /// Nothing that the manuals and emulators agree on.
    Unsettled,
  };

  Source(Word lane) : lane(unsigned(lane)) {}
  Source(Kind kind) : kind(kind) {}

  Kind kind = Kind::Lane;
  unsigned lane = 0;
  /// The bits that the hardware gives if `lane` is inactive. The result counts
  /// as undefined all the same, so only a `freeze` shows them.
  Kind ifInactive = Kind::Zero;

  Source orElse(Kind other) const {
    Source source = *this;
    source.ifInactive = other;
    return source;
  }
};

using Route = std::function<Source(const Wave &, unsigned lane)>;

/// Moves `in` to `out`. `route` may read the cells `controls`.
inline void decodeExchange(Decoder &d, const Cells &out, const Cells &in,
                           const Cells &old, const Cells &controls,
                           const Route &route) {
  for (size_t number = 0; number < out.size(); ++number)
    d.emit([=, to = out[number], from = in[number],
            kept = old[number]](Wave &wave) {
      wave.inherit(to, controls);
      wave.forEach([&](unsigned lane) {
        Source source = route(wave, lane);
        auto spoil = [&](Cause cause) {
          wave.spoil(to, Lanes(1) << lane, cause);
        };
        auto copy = [&](Cell cell, unsigned owner) {
          wave[to][lane] = wave[cell][owner];
          if (has(wave.taint(cell).lanes, owner))
            spoil(wave.taint(cell).cause);
        };
        wave[to][lane] = 0;
        if (source.kind == Source::Kind::Old)
          copy(kept, lane);
        else if (source.kind == Source::Kind::Unsettled)
          spoil(wave.because(
              "a case in which the hardware's behaviour is unsettled"));
        else if (source.kind == Source::Kind::Lane &&
                 has(wave.active, source.lane))
          copy(from, source.lane);
        else if (source.kind == Source::Kind::Lane) {
          if (source.ifInactive != Source::Kind::Zero)
            wave[to][lane] = source.ifInactive == Source::Kind::Old
                                 ? wave[kept][lane]
                                 : wave[from][source.lane];
          spoil(wave.because("an inactive lane"));
        }
      });
    });
}

/// Makes each lane's `out` undefined if `in` is so in one of
/// `contributors(lane)`.
template <typename Fn>
void spreadTaint(Wave &wave, Cell out, Cell in, Fn contributors) {
  Taint taint = wave.taint(in);
  if (taint.lanes & wave.active)
    wave.forEach([&](unsigned lane) {
      if (contributors(lane) & taint.lanes & wave.active)
        wave.spoil(out, Lanes(1) << lane, taint.cause);
    });
}

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_INSTRUCTIONS_EXCHANGE_H

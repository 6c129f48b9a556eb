"""lane.shuffle, lane.permute, lane.dpp and lane.relayout, in every lane."""

import itertools

from harness import ValueTest, all_clusters, draw_presence, split_by_target
from kinds import Type, draw_bits
from lane_ops.moves import DPP_CONTROLS, I32, MODES, dpp, relayout, shuffle

TYPES = [
    "i1", "i8", "i16", "i24", "i32", "i48", "i64", "i128", "index", "f8E4M3FN", "f16", "bf16",
    "f32", "f64", "vector<3xf16>", "vector<2xf16>", "vector<4xi8>", "vector<5xi8>",
    "vector<40xi1>", "vector<2x3xi16>", "vector<3xi24>", "vector<2xf64>", "vector<2xindex>",
    "vector<1xf32>", "vector<f32>",
]  # fmt: skip


@split_by_target
class MoveTest(ValueTest):
    def test_every_type(self):
        def build(k):
            for text in TYPES:
                shuffle(k, "xor", k.constant(1), [1] * k.threads, of=Type(text))
                offsets = [k.rng.randrange(k.wave) for _ in range(k.threads)]
                shuffle(k, "idx", k.load(I32, offsets), offsets, of=Type(text))

        self.on_each_target(build)

    def test_constant_offsets(self):
        def build(k):
            for mode in MODES:
                for n in range(k.wave):
                    shuffle(k, mode, k.constant(n), [n] * k.threads)
                for size, stride in all_clusters(k.wave):
                    n = k.rng.randrange(min(k.wave, size + 1))
                    shuffle(k, mode, k.constant(n), [n] * k.threads, size, stride)

        self.on_each_target(build)

    def test_run_time_offsets(self):
        def build(k):
            for mode, (size, stride) in itertools.product(MODES, all_clusters(k.wave)):
                offsets = [k.rng.randrange(min(k.wave, 2 * size)) for _ in range(k.threads)]
                shuffle(k, mode, k.load(I32, offsets), offsets, size, stride)
            zero = k.emit("arith.index_cast " + k.emit("gpu.block_id x") + " : index to i32")
            uniform = k.emit(f"arith.addi {zero}, {k.constant(k.wave - 3)} : i32")
            shuffle(k, "idx", uniform, [k.wave - 3] * k.threads)

        self.on_each_target(build)

    def test_offsets_from_the_lane_id(self):
        def build(k):
            steps = {
                "muli": int.__mul__,
                "addi": int.__add__,
                "xori": int.__xor__,
                "divui": int.__floordiv__,
            }
            for (op, fn), n, mode in itertools.product(steps.items(), [1, 3, 17], MODES):
                value = k.emit(f"arith.{op} %lane, {k.constant(n)} : i32")
                offset = k.emit(f"arith.remui {value}, {k.constant(k.wave)} : i32")
                shuffle(k, mode, offset, [fn(t % k.wave, n) % k.wave for t in range(k.threads)])

        self.on_each_target(build)

    def test_partial_shuffles(self):
        def build(k):
            for mode, n in itertools.product(MODES, [1, 4, 16, k.wave // 2 + 3, None]):
                present = draw_presence(k.rng, k.threads)
                offsets = [n or k.rng.randrange(k.wave) for _ in range(k.threads)]
                k.begin_if(present)
                shuffle(
                    k, mode, k.constant(n) if n else k.load(I32, offsets), offsets, present=present
                )
                k.end()

        self.on_each_target(build, needs_partial=True)

    def test_dpp(self):
        def build(k):
            for (control, args), masked in itertools.product(DPP_CONTROLS, [False, True]):
                dpp(k, control, args, masked)

        self.on_each_target(build)

    def test_affine_maps(self):
        maps = {
            "(i)[n] -> ((i + 1) mod n)": lambda i, n: (i + 1) % n,
            "(i)[n] -> (n - 1 - i)": lambda i, n: n - 1 - i,
            "(i) -> (i * 2 - 5)": lambda i, n: i * 2 - 5,
            "(i)[n] -> (i floordiv 4 + (i mod 4) * (n floordiv 4))": lambda i, n: i // 4
            + i % 4 * (n // 4),
        }

        def build(k):
            values = draw_bits(k.rng, I32, k.threads)
            value = k.load(I32, values)
            for text, fn in maps.items():
                result = k.emit(
                    f"lane.permute {value} affine_map<{text}> else {k.constant(7)} : i32"
                )
                sources = [fn(t % k.wave, k.wave) for t in range(k.threads)]
                k.expect(result, I32, [
                    values[t - t % k.wave + s] if 0 <= s < k.wave else 7 for t, s in enumerate(sources)
                ])  # fmt: skip

        self.on_each_target(build)

    def test_relayout(self):
        def build(k):
            sizes = [size for size, stride in all_clusters(k.wave) if stride == 1]
            for size, count in itertools.product(sizes, [1, 2, 3, 4, 6, 8]):
                relayout(k, size, 1, count, "f32", k.rng.random() < 0.5)
            for element, count, striped in itertools.product(["f16", "i8"], [2, 8], [False, True]):
                relayout(k, k.wave, 1, count, element, striped)
            relayout(k, 4, 4, 4, "i64", True)
            relayout(k, 8, 2, 5, "i16", False)
            relayout(k, 16, 1, 16, "i32", True)
            for element, count, striped in [("f32", 32, False), ("f16", 16, True)]:
                relayout(k, 32, 1, count, element, striped)

        self.on_each_target(build)

"""lane.shuffle, lane.permute, lane.dpp and lane.relayout, in every lane."""

import itertools

from harness import ValueTest, all_clusters, cluster_text, draw_presence
from kinds import Type, draw_bits

I1, I32 = Type("i1"), Type("i32")
MODES = ["xor", "up", "down", "idx"]
TYPES = [
    "i1", "i8", "i16", "i24", "i32", "i48", "i64", "i128", "index", "f8E4M3FN", "f16", "bf16",
    "f32", "f64", "vector<3xf16>", "vector<2xf16>", "vector<4xi8>", "vector<5xi8>",
    "vector<40xi1>", "vector<2x3xi16>", "vector<3xi24>", "vector<2xf64>", "vector<2xindex>",
    "vector<1xf32>", "vector<f32>",
]  # fmt: skip


def shuffle(k, mode, offset, offsets, size=None, stride=1, of=I32, present=None):
    values = draw_bits(k.rng, of, k.threads)
    words = cluster_text(size, stride) + " partial" * bool(present)
    result, valid = k.emit(
        f"lane.shuffle {mode} {k.load(of, values)}, {offset} {words} : {of.text}", 2
    )
    sources, valids = [], []
    for thread, members in enumerate(k.clusters(size, stride)):
        own, n = members.index(thread), offsets[thread]
        position = {"xor": own ^ n, "up": own - n, "down": own + n, "idx": n % len(members)}[mode]
        valids.append(0 <= position < len(members))
        sources.append(members[position] if valids[-1] else thread)
    defined = [not present or (present[t] and present[s]) for t, s in enumerate(sources)]
    k.begin_if(defined)
    k.expect(result, of, [values[s] if d else None for s, d in zip(sources, defined, strict=True)])
    k.expect(valid, I1, [v if d else None for v, d in zip(valids, defined, strict=True)])
    k.end()


def dpp_source(control, args, lane, wave):
    row, column = lane & ~15, lane & 15
    n = args[0] if args else 0
    sources = {
        "quad_perm": (lane & ~3) + (args * 4)[lane & 3] if args else None,
        "quad_xor": lane ^ n,
        "row_shl": lane + n if column + n < 16 else -1,
        "row_shr": lane - n if column >= n else -1,
        "row_ror": row + (column - n) % 16,
        "row_rol": row + (column + n) % 16,
        "row_mirror": lane ^ 15,
        "row_half_mirror": lane ^ 7,
        "row_share": row + n,
        "row_xmask": lane ^ n,
        "row_bcast15": row - 1,
        "row_bcast31": 31 if lane >= 32 else -1,
        "wave_shl": lane + 1 if lane + 1 < wave else -1,
        "wave_shr": lane - 1,
        "wave_rol": (lane + 1) % wave,
        "wave_ror": (lane - 1) % wave,
    }
    return sources[control]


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
        shifts = [
            (c, [n]) for c in ("row_shl", "row_shr", "row_ror", "row_rol") for n in range(1, 16)
        ]
        picks = [(c, [n]) for c in ("row_share", "row_xmask") for n in range(16)]
        quads = [("quad_xor", [n]) for n in range(4)] + [
            ("quad_perm", [3, 0, 0, 1]),
            ("quad_perm", [2] * 4),
        ]
        names = (
            "row_mirror row_half_mirror row_bcast15 row_bcast31 wave_shl wave_shr wave_rol wave_ror"
        )
        plain = [(name, []) for name in names.split()]

        def build(k):
            values, olds = (draw_bits(k.rng, I32, k.threads) for _ in range(2))
            value, old = k.load(I32, values), k.load(I32, olds)
            for (control, args), masked in itertools.product(
                shifts + picks + quads + 2 * plain, [0, 1]
            ):
                rows, banks = (k.rng.randrange(16) if masked else 15 for _ in range(2))
                has_old = k.rng.random() < 0.5
                text = control + (f"({str(args)[1:-1]})" if args else "")
                masks = f"{{row_mask = {rows} : i32, bank_mask = {banks} : i32}}"
                result = k.emit(f"lane.dpp {text} {value} {f'else {old}' * has_old} {masks} : i32")
                expected = []
                for thread in range(k.threads):
                    lane = thread % k.wave
                    source = dpp_source(control, args, lane, k.wave)
                    enabled = rows >> lane // 16 & 1 and banks >> lane // 4 % 4 & 1 and source >= 0
                    kept = olds[thread] if has_old else 0
                    expected.append(values[thread - lane + source] if enabled else kept)
                k.expect(result, I32, expected)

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
        def relayout(k, size, stride, count, element, striped):
            of = Type(f"vector<{count}x{element}>")
            values = draw_bits(k.rng, of, k.threads)
            words = "row_major to col_major" if striped else "col_major to row_major"
            result = k.emit(
                f"lane.relayout {k.load(of, values)} {words} {cluster_text(size, stride)} : {of.text}"
            )
            expected = []
            for thread, members in enumerate(k.clusters(size, stride)):
                own, slots = members.index(thread), range(count)
                if striped:
                    places = [divmod(own + slot * size, count) for slot in slots]
                else:
                    places = [divmod(own * count + slot, size)[::-1] for slot in slots]
                expected.append(tuple(values[members[at]][slot] for at, slot in places))
            k.expect(result, of, expected)

        def build(k):
            sizes = [size for size, stride in all_clusters(k.wave) if stride == 1]
            for size, count in itertools.product(sizes, [1, 2, 3, 4, 6, 8]):
                relayout(k, size, 1, count, "f32", k.rng.random() < 0.5)
            for element, count, striped in itertools.product(["f16", "i8"], [2, 8], [False, True]):
                relayout(k, k.wave, 1, count, element, striped)
            relayout(k, 4, 4, 4, "i64", True)
            relayout(k, 8, 2, 5, "i16", False)
            relayout(k, 16, 1, 16, "i32", True)

        self.on_each_target(build)

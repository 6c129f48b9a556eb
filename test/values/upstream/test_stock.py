"""Upstream's cross-lane ops, including all that stock MLIR gets wrong or cannot lower."""

import itertools

from harness import ValueTest, draw_presence, split_by_target
from kinds import Type, draw_bits
from lane_ops.collectives import I1, I32, Scope, stock_reduce

INDEX = Type("index")


def expect_moved(k, names, of, values, width, source_of):
    """Only the first `width` lanes have a value, and only from among themselves."""
    sources = [source_of(t % k.wave, t) for t in range(k.threads)]
    valid = [t % k.wave < width and 0 <= s < width for t, s in enumerate(sources)]
    k.expect(names[1], I1, valid)
    k.begin_if(valid)
    k.expect(
        names[0],
        of,
        [values[t - t % k.wave + s] if valid[t] else None for t, s in enumerate(sources)],
    )
    k.end()


@split_by_target
class StockTest(ValueTest):
    def test_shuffle(self):
        def build(k):
            modes = {
                "xor": int.__xor__,
                "up": int.__sub__,
                "down": int.__add__,
                "idx": lambda _, n: n,
            }
            for (mode, fn), width, form in itertools.product(
                modes.items(), [k.wave, 32, 16, 20], range(3)
            ):
                of = Type(k.rng.choice(["f32", "f16", "vector<2xf16>", "i64", "i8"]))
                values = draw_bits(k.rng, of, k.threads)
                n = k.rng.choice([1, 2, 5, 17])
                offsets = [n if form == 0 else k.rng.randrange(k.wave) for _ in range(k.threads)]
                offset = k.constant(n) if form == 0 else k.load(I32, offsets)
                lanes = k.load(I32, [width] * k.threads) if form == 2 else k.constant(width)
                names = k.emit(
                    f"gpu.shuffle {mode} {k.load(of, values)}, {offset}, {lanes} : {of.text}", 2
                )
                expect_moved(
                    k, names, of, values, width, lambda i, t, fn=fn, ns=offsets: fn(i, ns[t])
                )

        self.on_each_target(build)

    def test_shuffle_with_only_its_width_active(self):
        def build(k):
            present = [t % k.wave < 20 for t in range(k.threads)]
            k.begin_if(present)
            result, _ = k.emit(f"gpu.shuffle xor %lane, {k.constant(7)}, {k.constant(16)} : i32", 2)
            k.begin_if([t % k.wave < 16 for t in range(k.threads)])
            k.expect(
                result, I32, [t % k.wave ^ 7 if t % k.wave < 16 else None for t in range(k.threads)]
            )
            k.end()
            k.end()

        self.on_each_target(build)

    def test_rotate(self):
        def build(k):
            values = draw_bits(k.rng, I32, k.threads)
            value = k.load(I32, values)
            for width, offset in [(k.wave, 1), (k.wave, 13), (16, 5), (4, 3), (1, 0)]:
                names = k.emit(f"gpu.rotate {value}, {offset}, {width} : i32", 2)
                expect_moved(
                    k, names, I32, values, width, lambda i, _, w=width, n=offset: (i + n) % w
                )

        self.on_each_target(build)

    def test_broadcast(self):
        def build(k):
            for of in map(Type, ["f32", "i64", "index", "vector<3xf16>"]):
                values, present = draw_bits(k.rng, of, k.threads), draw_presence(k.rng, k.threads)
                value, groups = k.load(of, values), Scope(present=present).groups(k)
                result = k.emit(
                    f"gpu.subgroup_broadcast {value}, specific_lane {k.constant(9)} : {of.text}"
                )
                k.expect(result, of, [values[group[9]] for group in k.clusters()])
                k.begin_if(present)
                result = k.emit(f"gpu.subgroup_broadcast {value}, first_active_lane : {of.text}")
                k.expect(result, of, [group and values[group[0]] for group in groups])
                k.end()

        self.on_each_target(build)

    def test_reductions(self):
        def build(k):
            present = draw_presence(k.rng, k.threads)
            types = ["i8", "i32", "i64", "f32", "f64", "vector<2xf16>", "vector<8xf32>"]
            for of, divergent in itertools.product(map(Type, types), [False, True]):
                lanes = present if divergent else None
                scopes = [
                    Scope(present=lanes),
                    Scope(*k.rng.choice([(4, 1), (16, 1), (4, 2)]), present=lanes),
                ]
                scopes += [Scope(workgroup=True, present=lanes)] * (of.count == 1)
                k.begin_if(lanes) if divergent else None
                for scope in scopes:
                    stock_reduce(k, k.rng.choice(of.kinds), of, scope, uniform=not divergent)
                k.end() if divergent else None

        self.on_each_target(build)
        self.on_each_target(build, block=(109, 1, 1), known_block=False)

    def test_all_reduce_with_a_region(self):
        def build(k):
            region = (
                "{\n^bb0(%a: i32, %b: i32):\n%c = arith.addi %a, %b : i32\ngpu.yield %c : i32\n}"
            )
            result = k.emit(f"gpu.all_reduce %lane uniform {region} : (i32) -> i32")
            k.expect(result, I32, [sum(t % k.wave for t in range(k.threads))] * k.threads)

        self.on_each_target(build, block=(70, 1, 1))

    def test_subgroup_queries(self):
        def build(k):
            k.expect(k.emit("gpu.subgroup_size : index"), INDEX, [k.wave] * k.threads)
            k.expect(
                k.emit("gpu.subgroup_id : index"), INDEX, [t // k.wave for t in range(k.threads)]
            )
            k.expect(
                k.emit("gpu.num_subgroups : index"), INDEX, [-(-k.threads // k.wave)] * k.threads
            )

        for known in (False, True):
            self.on_each_target(build, block=(10, 5, 3), known_block=known)

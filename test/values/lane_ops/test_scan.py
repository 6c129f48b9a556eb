"""lane.scan, in every lane."""

import itertools

from harness import ValueTest, all_clusters, split_by_target
from kinds import Type
from lane_ops.collectives import AFFINE, I1, I32, Scope, random_scan, scan

F32 = Type("f32")
TYPES = ["i1", "i8", "i16", "i32", "i64", "i128", "index", "f16", "bf16", "f32", "f64", "f8E5M2"]


@split_by_target
class ScanTest(ValueTest):
    def test_every_kind_and_type(self):
        def build(k):
            for of in map(Type, [*TYPES, "vector<3xf16>", "vector<2xi32>"]):
                for kind in of.kinds:
                    random_scan(k, kind, of, Scope(k.rng.choice([None, None, 16])))

        self.on_each_target(build)

    def test_every_form(self):
        def build(k):
            for flags in itertools.product([False, True], repeat=4):
                for kind, of in [("add", F32), ("add", I32), ("minnumf", F32), (None, None)]:
                    scan(k, kind, of, Scope(), *flags)

        self.on_each_target(build)

    def test_every_cluster(self):
        def build(k):
            for cluster in all_clusters(k.wave):
                for kind, of in [("add", F32), ("maxsi", I32), (None, None)]:
                    random_scan(k, kind, of, Scope(*cluster))

        self.on_each_target(build)

    def test_without_signed_zeros(self):
        def build(k):
            for exclusive, reverse, size in itertools.product(
                [False, True], [False, True], [None, 8]
            ):
                values = [(F32.encode(float(k.rng.randrange(1, 99))),) for _ in range(k.threads)]
                scan(k, "add", F32, Scope(size), exclusive, reverse, fastmath="nsz", values=values)

        self.on_each_target(build)

    def test_flags(self):
        def build(k):
            for exclusive, reverse, size in itertools.product(
                [False, True], [False, True], [k.wave, 8]
            ):
                flags = [k.rng.random() < 0.5 for _ in range(k.threads)]
                flag = k.emit(f"arith.extui {k.load(I1, flags)} : i1 to i32")
                words = "exclusive " * exclusive + "reverse " * reverse + f"cluster(size = {size})"
                result, total = k.emit(f"lane.scan add {flag} {words} total : i32", 2)
                groups = k.clusters(size)
                k.expect(result, I32, [
                    sum(flags[m] for m in g if (m >= t if reverse else m <= t)) - exclusive * flags[t]
                    for t, g in enumerate(groups)
                ])  # fmt: skip
                for value in (
                    total,
                    k.emit(f"lane.reduce add {flag} cluster(size = {size}) : i32"),
                ):
                    k.expect(value, I32, [sum(flags[m] for m in g) for g in groups])

        self.on_each_target(build)

    def test_combiner_need_not_commute(self):
        def build(k):
            x = k.load(I32, [t % 4 + 1 for t in range(k.threads)])
            _, result = k.emit(
                f"lane.scan {k.constant(2)}, {x} cluster(size = 4) : i32, i32 {AFFINE}", 2
            )
            k.expect(result, I32, [1, 4, 11, 26] * (k.threads // 4))

        self.on_each_target(build)

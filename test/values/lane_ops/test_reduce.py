"""lane.reduce, lane.reduce_scatter and lane.arg_reduce, in every lane."""

import itertools
import math

import numpy as np
from harness import TARGETS, ValueTest, all_clusters, run, split_by_target, tool
from kinds import Type
from lane_ops.collectives import I1, I32, Operator, Scope, arg_reduce, reduce, reduce_scatter
from tile_ops.matmul import draw

F32 = Type("f32")
SCALARS = ["i1", "i8", "i16", "i32", "i48", "i64", "i128", "index", "f16", "bf16", "f32", "f64"]
SMALL_FLOATS = ["f8E5M2", "f8E4M3FN"]
VECTORS = [
    "vector<3xf16>",
    "vector<5xi8>",
    "vector<8xf32>",
    "vector<3xi32>",
    "vector<2x2xi64>",
    "vector<3xi1>",
]


@split_by_target
class ReduceTest(ValueTest):
    def check_kinds(self, types):
        def build(k):
            for of in map(Type, types):
                for kind in of.kinds:
                    reduce(k, kind, of, Scope())
                    reduce(k, kind, of, Scope(*k.rng.choice(all_clusters(k.wave))))

        self.on_each_target(build)

    def test_every_kind_of_every_scalar(self):
        self.check_kinds(SCALARS + SMALL_FLOATS)

    def test_every_kind_of_vectors(self):
        self.check_kinds(VECTORS)

    def test_every_cluster(self):
        def build(k):
            for cluster in all_clusters(k.wave):
                for kind, of in [
                    ("add", I32),
                    ("maxnumf", F32),
                    (None, None),
                    ("add", Type("vector<5xf32>")),
                ]:
                    reduce(k, kind, of, Scope(*cluster))

        self.on_each_target(build)

    def test_fastmath(self):
        def build(k):
            for kind in F32.kinds[2:]:
                for size in (None, 8):
                    values = [
                        (F32.encode(k.rng.randrange(-999, 999) / 8 or 1),) for _ in range(k.threads)
                    ]
                    reduce(k, kind, F32, Scope(size), fastmath="nnan", values=values)
            reduce(k, "add", F32, Scope(), fastmath="reassoc")

        self.on_each_target(build)

    def test_batches(self):
        def build(k):
            for count in (2, 3, 5, 8, 11):
                for kind, text, size in [
                    ("add", "f32", None),
                    ("minsi", "i32", 4),
                    ("add", "f16", 16),
                ]:
                    operators = [Operator(k, kind, Type(text)) for _ in range(count)]
                    operators.insert(1, Operator(k, "maximumf", F32))
                    scope = Scope(size)
                    for operator, names in [(o, o.emit("reduce", scope.text)) for o in operators]:
                        operator.expect(names, [operator.over(g) for g in scope.groups(k)])

        self.on_each_target(build)

    def test_float_sums_have_the_same_bits_in_all_lanes_batched_or_not(self):
        def build(k):
            rows = [
                [k.rng.getrandbits(23) | k.rng.randrange(120, 135) << 23 for _ in range(k.threads)]
                for _ in range(6)
            ]
            values = [k.load(F32, row) for row in rows]
            batched = [k.emit(f"lane.reduce add {value} : f32") for value in values]
            for value, together in zip(values, batched, strict=True):
                k.begin_if([True] * k.threads)
                alone = k.emit(f"lane.reduce add {value} : f32")
                first, _ = k.emit(f"lane.shuffle idx {alone}, {k.constant(0)} : f32", 2)
                for other in (together, first):
                    k.expect(k.emit(f"arith.cmpf oeq, {alone}, {other} : f32"), I1, [1] * k.threads)
                k.end()

        self.on_each_target(build)

    def test_workgroup_sums_in_a_loop(self):
        """On NVIDIA, one subgroup makes these. Two ops share its memory."""
        for target, threads in itertools.product(TARGETS, (128, 192, 256, 512)):
            source = f"""gpu.module @m {{
              gpu.func @k(%m: memref<3x?xf32>) kernel attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
                %t = gpu.thread_id x
                affine.for %round = 0 to 3 {{
                  %x = memref.load %m[%round, %t] : memref<3x?xf32>
                  %sum = lane.reduce add %x workgroup : f32
                  %scaled = arith.mulf %x, %sum : f32
                  %again = lane.reduce add %scaled workgroup : f32
                  memref.store %again, %m[%round, %t] : memref<3x?xf32>
                }}
                gpu.return
              }}
            }}"""
            x = draw(3, threads).astype(np.float32)
            actual = run(source, target, "k", [x], [0], ["--block", str(threads)])[0]
            np.testing.assert_array_equal(actual, 0 * x + x.sum(1, keepdims=True) ** 2)
            # Outside a loop, each subgroup makes its own sum, with the same bits.
            x = np.random.default_rng(0).standard_normal(x.shape, np.float32)
            flat = tool(
                "lane-opt",
                "--pass-pipeline=builtin.module(gpu.module(gpu.func(affine-loop-unroll{unroll-factor=-1})))",
                stdin=source,
            ).stdout
            self.assertNotIn("affine.for", flat)
            np.testing.assert_array_equal(
                *(
                    run(own, target, "k", [x], [0], ["--block", str(threads)])[0]
                    for own in (source, flat)
                )
            )

    def test_one_lane_uses_the_result(self):
        def build(k):
            for lane in (0, 5, k.wave - 1):
                for kind, text, size in [
                    ("add", "f32", None),
                    (None, "i32", None),
                    ("add", "vector<4xi32>", 16),
                ]:
                    operator, scope = Operator(k, kind, Type(text)), Scope(size)
                    names = operator.emit("reduce", scope.text)
                    chosen = k.emit(f"arith.cmpi eq, %lane, {k.constant(lane)} : i32")
                    k.lines.append(f"scf.if {chosen} {{")
                    groups = enumerate(scope.groups(k))
                    operator.expect(
                        names, [operator.over(g) if t % k.wave == lane else None for t, g in groups]
                    )
                    k.end()

        self.on_each_target(build)

    def test_reduce_scatter(self):
        def build(k):
            cases = [
                ("add", "f32"),
                ("maxnumf", "f32"),
                ("add", "i32"),
                ("minui", "i8"),
                ("add", "f64"),
            ]
            for count, size in [
                (1, 4),
                (2, k.wave),
                (3, 8),
                (4, 4),
                (8, k.wave),
                (7, 16),
                (32, 32),
            ]:
                for kind, element in cases[: 1 if count == 32 else None]:
                    reduce_scatter(k, kind, element, count, size)

        self.on_each_target(build)

    def test_arg_reduce(self):
        def build(k):
            for of in map(Type, ["i8", "i32", "i64", "f16", "bf16", "f32", "f64", "f8E4M3FN"]):
                for kind in of.kinds:
                    if kind.startswith(("min", "max")):
                        arg_reduce(k, kind, of, Scope())
                        index = Type(k.rng.choice(["i16", "i64", "index"]))
                        arg_reduce(k, kind, of, Scope(*k.rng.choice(all_clusters(k.wave))), index)

        self.on_each_target(build)

    def test_faults_that_others_have_shipped(self):
        def build(k):
            total = k.emit("lane.reduce add %lane cluster(size = 32) : i32")
            k.expect(total, I32, [496 if t % k.wave < 32 else 1520 for t in range(k.threads)])
            k.expect(k.emit(f"lane.reduce add {k.constant(1)} : i32"), I32, [k.wave] * k.threads)
            for of in map(Type, ["f16", "bf16", "f32", "f64"]):
                value = k.load(
                    of, [of.encode(math.nan if t % k.wave == 5 else 1.0) for t in range(k.threads)]
                )
                for kind, wanted in [("maximumf", math.nan), ("maxnumf", 1.0)]:
                    result = k.emit(f"lane.reduce {kind} {value} : {of.text}")
                    k.expect(result, of, [of.encode(wanted)] * k.threads, exact=False)

        self.on_each_target(build)

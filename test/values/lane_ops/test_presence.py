"""Votes, `partial`, `workgroup`, and control flow that only some lanes take."""

import itertools

from harness import ValueTest, all_clusters, draw_presence, split_by_target
from kinds import Type
from lane_ops.collectives import I1, I32, Scope, arg_reduce, random_scan, reduce, vote

F32, I64, INDEX = Type("f32"), Type("i64"), Type("index")
CASES = [
    ("add", F32),
    ("add", I32),
    ("add", I64),
    ("maxnumf", F32),
    ("mul", I32),
    ("and", I1),
    (None, None),
]


def some_collectives(k, scope, count=None):
    for kind, of in k.rng.sample(CASES, count) if count else CASES:
        reduce(k, kind, of, scope)
        random_scan(k, kind, of, scope)
    arg_reduce(k, "minnumf", F32, scope)
    if not scope.workgroup:
        vote(k, scope)


@split_by_target
class PresenceTest(ValueTest):
    def test_votes(self):
        def build(k):
            for cluster in [(None, 1), (1, 1), (2, 16), (8, 1), (4, 4), (16, 2)]:
                vote(k, Scope(*cluster))

        self.on_each_target(build)

    def test_partial(self):
        def build(k):
            for cluster in [(None, 1), (None, 1), (16, 1), (4, 2), (2, k.wave // 2)]:
                present = draw_presence(k.rng, k.threads)
                k.begin_if(present)
                some_collectives(
                    k, Scope(*cluster, partial=True, present=present), None if not cluster[0] else 3
                )
                k.end()

        self.on_each_target(build, needs_partial=True)

    def test_whole_clusters_may_be_absent(self):
        def build(k):
            for size, stride in k.rng.sample(all_clusters(k.wave), 8):
                kept = [k.rng.random() < 0.6 for _ in range(k.threads)]
                present = [kept[group[0]] for group in k.clusters(size, stride)]
                k.begin_if(present)
                some_collectives(k, Scope(size, stride, present=present), 2)
                k.end()

        self.on_each_target(build)

    def test_absent_lanes_feed_nothing_to_the_combiner(self):
        def build(k):
            first = k.emit(f"arith.cmpi ult, %lane, {k.constant(4)} : i32")
            k.lines.append(f"scf.if {first} {{")
            for kind, value in [("maxsi", -5), ("mul", 1)]:
                result = k.emit(
                    f"lane.reduce {kind} {k.load(I32, [value] * k.threads)} partial : i32"
                )
                k.expect(result, I32, [value if t % k.wave < 4 else None for t in range(k.threads)])
            k.end()

        self.on_each_target(build, needs_partial=True)

    def test_short_last_subgroup(self):
        def build(k):
            result = k.emit(f"lane.reduce add {k.constant('1.0', 'f32')} partial : f32")
            counts = [32.0] * 32 + [13.0] * 13 if k.wave == 32 else [45.0] * 45
            k.expect(result, F32, [F32.encode(count) for count in counts])
            some_collectives(k, Scope(partial=True), 3)

        for known in (False, True):
            self.on_each_target(build, needs_partial=True, block=(45, 1, 1), known_block=known)

    def test_workgroups_of_any_size(self):
        def build(k):
            some_collectives(k, Scope(workgroup=True), 7 if k.threads == 256 else 2)

        for block, known in [
            ((256, 1, 1), True),
            ((7, 5, 3), False),
            ((100, 1, 1), True),
            ((20, 1, 1), False),
            ((32, 16, 1), True),
        ]:
            self.on_each_target(build, block=block, known_block=known)

    def test_workgroups_of_vectors_of_any_rank(self):
        def build(k):
            scope = Scope(workgroup=True)
            for of in map(Type, ["vector<f32>", "vector<2x2xf32>"]):
                for kind in of.kinds:
                    reduce(k, kind, of, scope)
                random_scan(k, "maxnumf", of, scope)
                values = [
                    tuple(F32.encode(k.rng.randrange(1, 999)) for _ in range(of.count))
                    for _ in range(k.threads)
                ]
                reduce(k, "minimumf", of, scope, fastmath="nnan", values=values)

        self.on_each_target(build)

    def test_the_largest_workgroup(self):
        def build(k):
            values = [k.rng.randrange(1000) for _ in range(k.threads)]
            value = k.load(I32, values)
            result, total = k.emit(f"lane.scan add {value} reverse workgroup total : i32", 2)
            k.expect(result, I32, list(itertools.accumulate(values[::-1]))[::-1])
            for name in (total, k.emit(f"lane.reduce add {value} workgroup : i32")):
                k.expect(name, I32, [sum(values)] * k.threads)

        for known in (False, True):
            self.on_each_target(build, block=(32, 32, 1), known_block=known)

    def test_workgroup_ops_in_a_loop_reuse_their_memory(self):
        def build(k):
            values = [k.rng.randrange(1000) for _ in range(k.threads)]
            bounds = f"{k.constant(0)} to {k.constant(3)} step {k.constant(1)}"
            result = k.emit(
                f"scf.for %i = {bounds} iter_args(%a = {k.load(I32, values)}) -> i32 : i32 {{"
            )
            k.emit(f"scf.yield {k.emit('lane.scan add %a workgroup : i32')} : i32", 0)
            k.end()
            for _ in range(3):
                values = list(itertools.accumulate(values))
            k.expect(result, I32, values)

        self.on_each_target(build)

    def test_partial_workgroup(self):
        def build(k):
            outer, inner = draw_presence(k.rng, k.threads), draw_presence(k.rng, k.threads)
            k.begin_if(outer)
            some_collectives(k, Scope(workgroup=True, partial=True, present=outer), 3)
            k.begin_if(inner)
            for side in (True, False):
                present = [o and i == side for o, i in zip(outer, inner, strict=True)]
                reduce(k, None, None, Scope(workgroup=True, partial=True, present=present))
                k.lines.append("} else {" if side else "}")
            k.end()

        self.on_each_target(build, needs_partial=True, block=(150, 1, 1))

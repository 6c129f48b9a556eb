"""Cases of reductions, scans and votes, with results computed from their definitions."""

from dataclasses import dataclass
from functools import reduce as fold

from harness import cluster_text
from kinds import Type, combine, draw_bits, draw_operands, identity

I1, I32, I64 = Type("i1"), Type("i32"), Type("i64")

# The composition of maps x -> f * x + c, which does not commute.
AFFINE = """{
^bb0(%fl: i32, %cl: i32, %fr: i32, %cr: i32):
  %f = arith.muli %fl, %fr : i32
  %p = arith.muli %fr, %cl : i32
  %c = arith.addi %p, %cr : i32
  lane.yield %f, %c : i32, i32
}"""


@dataclass
class Scope:
    size: int | None = None
    stride: int = 1
    workgroup: bool = False
    partial: bool = False
    # Whether each thread reaches the op; None if all do.
    present: list[bool] | None = None

    @property
    def text(self):
        return (
            cluster_text(self.size, self.stride)
            + " workgroup" * self.workgroup
            + " partial" * self.partial
        )

    def groups(self, k):
        """For each thread, those that it runs the op with; None if it is absent."""
        present = self.present or [True] * k.threads
        everyone = [t for t in range(k.threads) if present[t]]
        groups = (
            [everyone] * k.threads
            if self.workgroup
            else k.clusters(self.size, self.stride, present)
        )
        return [group if here else None for group, here in zip(groups, present, strict=True)]


class Operator:
    """A kind on one value, or with no kind AFFINE on two. Values are tuples of bits."""

    def __init__(self, k, kind, of, fastmath="", values=None):
        self.k, self.kind, self.of = k, kind, of
        self.words = f"fastmath<{fastmath}>" * bool(fastmath)
        if kind:
            self.values = values or draw_operands(k.rng, kind, of, k.threads)
            self.operands, self.tail = f"{kind} {k.load(of, self.values)}", f": {of.text}"
            self.identity = (identity(kind, of),) * of.count
        else:
            self.values = [
                (f | 1, c) for f, c in draw_bits(k.rng, Type("vector<2xi32>"), k.threads)
            ]
            self.operands = ", ".join(
                k.load(I32, column) for column in zip(*self.values, strict=True)
            )
            self.tail, self.identity = ": i32, i32 " + AFFINE, (1, 0)
        self.results = 1 if kind else 2
        self.folded = {}

    def apply(self, left, right):
        if self.kind:
            return tuple(
                combine(self.kind, self.of, a, b) for a, b in zip(left, right, strict=True)
            )
        return (I32.wrap(left[0] * right[0]), I32.wrap(right[0] * left[1] + right[1]))

    def over(self, threads):
        key = tuple(threads)
        if key not in self.folded:
            if key[:-1] in self.folded:
                self.folded[key] = self.apply(self.folded[key[:-1]], self.values[key[-1]])
            else:
                self.folded[key] = fold(self.apply, (self.values[t] for t in key))
        return self.folded[key]

    def emit(self, op, words, copies=1):
        names = self.k.emit(f"lane.{op} {self.operands} {words} {self.tail}", copies * self.results)
        return [names] if isinstance(names, str) else names

    def expect(self, names, expected):
        if self.kind:
            self.k.expect(names[0], self.of, expected, exact=False)
        for number, name in enumerate([] if self.kind else names):
            self.k.expect(name, I32, [e and e[number] for e in expected])


def reduce(k, kind, of, scope, **options):
    operator = Operator(k, kind, of, **options)
    names = operator.emit("reduce", f"{scope.text} {operator.words}")
    operator.expect(names, [group and operator.over(group) for group in scope.groups(k)])


def scan(
    k, kind, of, scope, exclusive=False, reverse=False, segments=False, total=False, **options
):
    operator = Operator(k, kind, of, **options)
    heads = [segments and k.rng.random() < 0.15 for _ in range(k.threads)]
    words = "exclusive " * exclusive
    if exclusive and not kind:
        words += f"identity({k.constant(1)}, {k.constant(0)} : i32, i32) "
    words += "reverse " * reverse + (f"segments {k.load(I1, heads)} " if segments else "")
    names = operator.emit(
        "scan", f"{words}{scope.text} {operator.words}{' total' * total}", 1 + total
    )

    def segment_up_to(thread, group):
        order = group[::-1] if reverse else group
        order = order[: order.index(thread) + 1]
        return order[max((n for n, t in enumerate(order) if heads[t]), default=0) :]

    results, totals = [], []
    for thread, group in enumerate(scope.groups(k)):
        if group is None:
            results.append(None)
            totals.append(None)
            continue
        members = sorted(segment_up_to(thread, group)[: -1 if exclusive else None])
        result = operator.over(members) if members else operator.identity
        results.append(operator.apply(operator.identity, result) if exclusive else result)
        totals.append(
            total and operator.over(sorted(segment_up_to(group[0 if reverse else -1], group)))
        )
    operator.expect(names[: operator.results], results)
    if total:
        operator.expect(names[operator.results :], totals)


def random_scan(k, kind, of, scope):
    flags = {word: k.rng.random() < 0.5 for word in ("exclusive", "reverse", "segments", "total")}
    scan(k, kind, of, scope, **flags)


def arg_reduce(k, kind, of, scope, index=I32):
    values = [value for (value,) in draw_operands(k.rng, kind, of, k.threads)]
    values = [values[t - 1] if k.rng.random() < 0.4 else v for t, v in enumerate(values)]
    indices = [k.rng.randrange(-100, 100) for _ in range(k.threads)]
    operands = f"{k.load(of, values)}, {k.load(index, indices)}"
    best, at = k.emit(
        f"lane.arg_reduce {kind} {operands} {scope.text} : {of.text}, {index.text}", 2
    )
    groups = scope.groups(k)
    bests = [
        g and fold(lambda a, b: combine(kind, of, a, b), (values[t] for t in g)) for g in groups
    ]
    k.expect(best, of, bests, exact=False)
    k.expect(at, index, [
        g and min(indices[t] for t in g if of.same(values[t], b)) for g, b in zip(groups, bests, strict=True)
    ])  # fmt: skip


def reduce_scatter(k, kind, element, count, size, stride=1):
    operator = Operator(k, kind, Type(f"vector<{count}x{element}>"))
    [name] = operator.emit("reduce_scatter", cluster_text(size, stride))
    expected = [
        operator.over(g)[g.index(t) % count] for t, g in enumerate(k.clusters(size, stride))
    ]
    k.expect(name, Type(element), expected, exact=False)


def vote(k, scope):
    groups = scope.groups(k)

    def masks(holds):
        return [g and sum(1 << m % k.wave for m in g if holds(t, m)) for t, g in enumerate(groups)]

    density = k.rng.choice([0.05, 0.5, 0.95])
    flags = [k.rng.random() < density for _ in range(k.threads)]
    flag = k.load(I1, flags)
    k.expect(k.emit(f"lane.ballot {flag} {scope.text}"), I64, masks(lambda _, m: flags[m]))
    for op in (any, all):
        result = k.emit(f"lane.{op.__name__} {flag} {scope.text}")
        k.expect(result, I1, [g and op(flags[m] for m in g) for g in groups])
    of = Type(k.rng.choice(["i8", "f32", "i64", "vector<3xi32>"]))
    pool = draw_bits(k.rng, of, 3)
    pool.append((*pool[0][:-1], pool[0][-1] ^ 1 << (of.width - 1)))
    values = [k.rng.choice(pool) for _ in range(k.threads)]
    result = k.emit(f"lane.match {k.load(of, values)} {scope.text} : {of.text}")
    k.expect(result, I64, masks(lambda t, m: values[t] == values[m]))


def stock_reduce(k, kind, of, scope, uniform):
    operator = Operator(k, kind, of)
    words = "uniform " * uniform
    if scope.workgroup:
        text = f"gpu.all_reduce {operator.operands} {words}{{}}"
    else:
        text = f"gpu.subgroup_reduce {operator.operands} {words}{scope.text}"
    name = k.emit(f"{text} : ({of.text}) -> {of.text}")
    operator.expect([name], [group and operator.over(group) for group in scope.groups(k)])

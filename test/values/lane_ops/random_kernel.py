"""Writes a random valid kernel, and evaluates it from the definitions of its ops."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

from harness import Kernel, all_clusters
from kinds import Type
from lane_ops import collectives, moves, sorting
from lane_ops.collectives import I1, I32, Scope

ELEMENTS = [
    "i1",
    "i8",
    "i16",
    "i24",
    "i32",
    "i32",
    "i32",
    "i48",
    "i64",
    "i128",
    "index",
    "f8E4M3FN",
    "f8E5M2",
    "f16",
    "bf16",
    "f32",
    "f32",
    "f32",
    "f64",
]
# The widest group that each DPP control reads within; the others read within a row.
DPP_SPANS = {"quad": 4, "row_half": 8, "row_bcast": 64, "wave": 64}


@dataclass(frozen=True)
class Place:
    """What holds at one point of the kernel, in the one iteration that is checked."""

    present: list
    # The bits of a lane's number on which no branch or loop around here depends.
    free_bits: int
    is_uniform: bool = True
    # True in that iteration.
    guard: str = ""
    # The name, type and values of earlier results.
    results: tuple = ()


class RandomKernel(Kernel):
    def __init__(self, target, seed, rows, output_rows):
        """Its input goes on in `rows`, and its output starts at `output_rows`."""
        super().__init__(target, seed)
        wave, rng = self.wave, self.rng
        self.block = rng.choice(
            [(wave, 1, 1)] * 4
            + [
                (2 * wave, 1, 1),
                (16, 4, 2),
                (wave + 16, 1, 1),
                (8, 3, 1),
                (rng.randint(1, 100), 1, 1),
            ]
        )
        self.threads = self.block[0] * self.block[1] * self.block[2]
        self.seed, self.known_block = seed, rng.random() < 0.7
        self.rows, self.output_rows, self.op_line = rows, output_rows, None
        self.place = Place([True] * self.threads, min(self.threads & -self.threads, wave) - 1)
        self.add_statements(rng.choice([1, 1, 1, 1, 2]), depth=0)

    def emit(self, text, results=1):
        if self.op_line is None and text.startswith(("lane.", "gpu.")):
            self.op_line = len(self.lines)
        return super().emit(text, results)

    def draw(self, of):
        earlier = [values for _, other, values in self.place.results if other == of]
        if earlier and self.rng.random() < 0.8:
            return self.rng.choice(earlier)
        values = super().draw(of)
        return values[:1] * self.threads if self.rng.random() < 0.1 else values

    def load(self, of, values):
        for name, _, earlier in self.place.results:
            if earlier is values:
                return name
        first = values[0] if isinstance(values[0], tuple) else (of.wrap(int(values[0])),)
        if of.text == of.element and len(set(values)) == 1 and self.rng.random() < 0.7:
            bits = f"i{of.width}"
            return self._cast(self.constant(first[0], bits), bits, of.text)
        return super().load(of, values)

    def expect(self, value, of, expected, exact=True):
        place = self.place
        expected = [e if here else None for e, here in zip(expected, place.present, strict=True)]
        is_whole = expected.count(None) == place.present.count(False)
        self.lines += [f"scf.if {place.guard} {{"] * bool(place.guard)
        if not is_whole:
            self.begin_if([e is not None for e in expected])
        super().expect(value, of, expected, exact)
        self.lines += ["}"] * (bool(place.guard) + (not is_whole))
        values = [each or (0,) * of.count for each in self.checks[-1][3]]
        names = self.lines[self.op_line].split(" = ")[0].split(", ")
        if is_whole and value in names and (exact or not any(map(of.has_nan, values))):
            self.place = replace(place, results=(*place.results, (value, of, values)))

    # Choices

    def pick_type(self, elements=ELEMENTS, vectors=True):
        earlier = [
            of
            for _, of, _ in self.place.results
            if of.element in elements and (vectors or of.text == of.element)
        ]
        if earlier and self.rng.random() < 0.6:
            return self.rng.choice(earlier)
        element = self.rng.choice(elements)
        if vectors and self.rng.random() < 0.25:
            return Type(f"vector<{self.rng.choice(['1', '2', '2', '3', '4', '2x2'])}x{element}>")
        return Type(element)

    def is_whole(self, size, stride=1):
        return (size - 1) * stride & ~self.place.free_bits == 0

    def pick_cluster(self, whole=True):
        clusters = [c for c in all_clusters(self.wave) if not whole or self.is_whole(*c)]
        # The larger a cluster, the more there is to go wrong.
        return self.rng.choices(
            clusters, [size**2 * (3 if stride == 1 else 1) for size, stride in clusters]
        )[0]

    def pick_scope(self, workgroup=True, stock=False):
        rng, place = self.rng, self.place
        partial = (stock or self.target.has_partial) and rng.random() < (
            0.15 if self.is_whole(self.wave) else 0.7
        )
        if workgroup and rng.random() < 0.15 and (place.is_uniform or partial):
            return Scope(workgroup=True, partial=partial, present=place.present)
        size, stride = self.pick_cluster(whole=not partial)
        return Scope(None if size == self.wave else size, stride, False, partial, place.present)

    def pick_operator(self):
        """A kind, its type, and the settings of its Operator."""
        if self.rng.random() < 0.1:
            return None, None, {}
        of = self.pick_type()
        kind = self.rng.choice(of.kinds)
        if of.is_float and (kind in ("add", "mul") or self.rng.random() < 0.5):
            return kind, of, {"fastmath": self.rng.choice(["", "reassoc"])}
        values = self.draw(of)
        if any(map(of.has_nan, values)) or self.rng.random() < 0.3:
            return kind, of, {}
        return (
            kind,
            of,
            {"values": values, "fastmath": "nnan" * (of.is_float and self.rng.random() < 0.5)},
        )

    # Ops

    def add_reduce(self):
        kind, of, options = self.pick_operator()
        collectives.reduce(self, kind, of, self.pick_scope(), **options)

    def add_scan(self):
        kind, of, options = self.pick_operator()
        flags = [self.rng.random() < 0.4 for _ in range(4)]
        collectives.scan(self, kind, of, self.pick_scope(), *flags, **options)

    def add_arg_reduce(self):
        of = self.pick_type(vectors=False)
        kind = self.rng.choice([kind for kind in of.kinds if kind.startswith(("min", "max"))])
        collectives.arg_reduce(
            self, kind, of, self.pick_scope(), Type(self.rng.choice(["i8", "i32", "index"]))
        )

    def add_reduce_scatter(self):
        of, (size, stride) = self.pick_type(vectors=False), self.pick_cluster()
        count = self.rng.randint(1, min(size, 5))
        collectives.reduce_scatter(self, self.rng.choice(of.kinds), of.text, count, size, stride)

    def add_votes(self):
        collectives.vote(self, self.pick_scope(workgroup=False))

    def add_stock_reduce(self):
        scope = replace(self.pick_scope(stock=True), partial=False)
        of = self.pick_type([e for e in ELEMENTS if e != "index"], vectors=False)
        uniform = self.place.is_uniform and self.rng.random() < 0.5
        collectives.stock_reduce(self, self.rng.choice(of.kinds), of, scope, uniform)

    def add_shuffle(self):
        rng, scope = self.rng, self.pick_scope(workgroup=False)
        size, n = scope.size or self.wave, rng.randrange(self.wave)
        form = rng.choice(["constant", "constant", "memory", "lane"])
        if form == "lane":
            offsets = [t * n % size for t in range(self.threads)]
            product = self.emit(f"arith.muli %lane, {self.constant(n)} : i32")
            offset = self.emit(f"arith.andi {product}, {self.constant(size - 1)} : i32")
        else:
            offsets = [
                n % min(2 * size, self.wave) if form == "constant" else rng.randrange(self.wave)
                for _ in range(self.threads)
            ]
            offset = self.load(I32, offsets)
        present = scope.present if scope.partial else None
        moves.shuffle(
            self,
            rng.choice(moves.MODES),
            offset,
            offsets,
            scope.size,
            scope.stride,
            self.pick_type(),
            present,
        )

    def add_permute(self):
        of, table = self.pick_type(), moves.draw_table(self.rng, self.wave)
        while not self.is_whole(len(table)):
            table = [
                source % (len(table) // 2) if source >= 0 else -1
                for source in table[: len(table) // 2]
            ]
        values, fills = self.draw(of), self.rng.choice([self.draw(of), None])
        operands = f"{self.load(of, values)} {table}" + (
            f" else {self.load(of, fills)}" if fills else ""
        )
        expected = moves.apply(table, values, fills or [None] * self.threads)
        self.expect(self.emit(f"lane.permute {operands} : {of.text}"), of, expected)

    def add_dpp(self):
        control, args = self.rng.choice(moves.DPP_CONTROLS)
        span = next((size for start, size in DPP_SPANS.items() if control.startswith(start)), 16)
        if not self.is_whole(min(span, self.wave)):
            return self.add_permute()
        moves.dpp(self, control, args, self.rng.random() < 0.5, self.pick_type())

    def add_relayout(self):
        element = self.pick_type(vectors=False).text
        moves.relayout(
            self, *self.pick_cluster(), self.rng.randint(1, 4), element, self.rng.random() < 0.5
        )

    def add_sort(self):
        size, stride = self.pick_cluster()
        payload = self.rng.choice([None, self.pick_type(vectors=False).text])
        keys = (
            self.pick_type(vectors=False).text,
            self.rng.choice([None, None, None, 1, 2, 3]),
            payload,
        )
        if self.rng.random() < 0.5:
            return sorting.sort(self, *keys, size, stride)
        sorting.top_k(self, self.rng.randint(1, size), *keys, size, stride)

    OPS = {
        add_reduce: 6, add_scan: 4, add_arg_reduce: 2, add_reduce_scatter: 1, add_votes: 1,
        add_stock_reduce: 2, add_shuffle: 4, add_permute: 4, add_dpp: 2, add_relayout: 1, add_sort: 1,
    }  # fmt: skip

    def add_ops(self):
        """The operands of some ops, then the ops side by side, then their stores."""
        before, parts = self.lines, ([], [], [])
        adders = self.rng.choices([*self.OPS], self.OPS.values(), k=self.rng.choice([1, 1, 1, 2]))
        for add in adders + adders[:1] * (self.rng.random() < 0.15):
            self.lines, self.op_line = [], None
            add(self)
            at = self.op_line
            for part, lines in zip(
                parts, (self.lines[:at], [self.lines[at]], self.lines[at + 1 :]), strict=True
            ):
                part += lines
        self.lines = before + parts[0] + parts[1] + parts[2]

    # Control flow

    def pick_numbers(self, count):
        """A number below `count` in each thread: its name, its values, and the place under it."""
        rng, place = self.rng, self.place
        size, stride = rng.choice(
            [(1, 1)] * self.target.has_partial + [rng.choice(all_clusters(self.wave))]
        )
        bits, form = (size - 1) * stride, rng.choice(["memory", "memory", "lane", "uniform"])
        if form == "uniform":
            number = self.emit(f"arith.index_cast {self.emit('gpu.grid_dim x')} : index to i32")
            return number, [1] * self.threads, place
        if form == "lane":
            divisor = rng.choice([1, 3, 4, 16, 20])
            numbers = [(t % self.wave & ~bits) // divisor % count for t in range(self.threads)]
            number = "%lane"
            for op, operand in (("andi", ~bits), ("divui", divisor), ("remui", count)):
                number = self.emit(f"arith.{op} {number}, {self.constant(operand)} : i32")
        else:
            drawn = [rng.randrange(count) for _ in range(self.threads)]
            numbers = [drawn[t & ~bits] for t in range(self.threads)]
            number = self.load(I32, numbers)
        return number, numbers, replace(place, free_bits=place.free_bits & bits, is_uniform=False)

    @contextmanager
    def enter(self, opening, place, reaches):
        outer = self.place
        self.lines.append(opening)
        self.place = replace(
            place, present=[a and b for a, b in zip(place.present, reaches, strict=True)]
        )
        yield
        self.place = outer
        self.end()

    def add_branch(self, depth):
        number, numbers, place = self.pick_numbers(self.rng.choice([2, 3, 8]))
        if self.rng.random() < 0.2:
            selector = self._cast(number, "i32", "index")
            sides = [(f"scf.index_switch {selector} case 0 {{", True), ("default {", False)]
        else:
            taken = self.emit(f"arith.cmpi ne, {number}, {self.constant(0)} : i32")
            sides = [(f"scf.if {taken} {{", False), ("else {", True)][: self.rng.choice([1, 1, 2])]
        for opening, is_zero in sides:
            with self.enter(opening, place, [(n == 0) == is_zero for n in numbers]):
                self.add_statements(1, depth + 1)
                self.lines.append("scf.yield")

    def add_loop(self, depth):
        trips, numbers, place = self.pick_numbers(4)
        zero, one, i = self.constant(0), self.constant(1), self.name()
        checked, is_while = self.rng.randrange(max(*numbers, 1)), self.rng.random() < 0.3
        opening = f"scf.for {i} = {zero} to {trips} step {one} : i32 {{"
        if is_while:
            head = self.name()
            self.emit(f"scf.while ({head} = {zero}) : (i32) -> i32 {{")
            self.lines.append(
                f"scf.condition({self.emit(f'arith.cmpi slt, {head}, {trips} : i32')}) {head} : i32"
            )
            opening = f"}} do {{\n^bb0({i}: i32):"
        with self.enter(opening, place, [n > checked for n in numbers]):
            guard = self.emit(f"arith.cmpi eq, {i}, {self.constant(checked)} : i32")
            guard = self.emit(
                f"arith.andi {guard}, {place.guard or self.constant(1, I1.text)} : i1"
            )
            self.place = replace(self.place, guard=guard)
            self.add_statements(1, depth + 1)
            if is_while:
                self.lines.append(f"scf.yield {self.emit(f'arith.addi {i}, {one} : i32')} : i32")

    def add_statements(self, count, depth):
        for _ in range(count):
            if depth < 3 and self.rng.random() < 0.35:
                self.rng.choice([self.add_branch, self.add_branch, self.add_loop])(depth)
                if self.rng.random() < 0.85:
                    continue
            self.add_ops()

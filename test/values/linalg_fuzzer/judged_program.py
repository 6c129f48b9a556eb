"""A program that works out in NumPy what each of its ops may give, one op at a time.

It knows nothing of fusion or schedules. The liberties are those of "What stays exact" in
docs/using/linalg.md.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from linalg_fuzzer.bounds import Bounds, add_up, choose, find_extreme, move, round_to, span
from linalg_fuzzer.scalar_ops import EXTREMES, INTEGER, evaluate, parse_op, wrap
from offload.linalg_program import Program, Size, is_float, spell_place, to_array


def fit(values, element):
    """The nearest values that `element` has."""
    return round_to(values, element) if is_float(element) else wrap(values, element)


def put(whole, place, part):
    def assign(old, new):
        old = np.array(old)
        old[place] = new
        return old

    return move(assign, whole, part)


@dataclass(frozen=True)
class Scalar:
    name: str
    type: str

    def __str__(self):
        return f"{self.name} : {self.type}"


@dataclass
class Nest:
    """The loops of a generic. `error` and `unread` are as JudgedProgram.allow has them."""

    known: dict
    operands: list
    result: list
    inputs: list
    body: list
    inits: list
    loops: list
    reduced: list
    error: float = 0.0
    unread: np.ndarray | None = None

    def __post_init__(self):
        self.sizes = {
            expression: size
            for own, tensor in self.get_accesses()
            for expression, size in zip(own, tensor.shape, strict=True)
        }
        self.shape = [self.sizes[loop] for loop in self.loops]
        self.axes = tuple(map(self.loops.index, self.reduced))

    def get_accesses(self):
        return [*zip(self.operands, self.inputs, strict=True), (self.result, self.inits[0])]

    def locate(self, expressions, at):
        texts = (e.replace("floordiv", "//").replace("mod", "%") for e in expressions)
        return tuple(eval(text, {}, at) for text in texts)

    def run_body(self, ops, at, olds):
        values = {}
        for prefix, parts, maps in (
            ("x", [self.known[tensor.name] for tensor in self.inputs], self.operands),
            ("o", olds, [self.result] * len(olds)),
        ):
            for n, (part, expressions) in enumerate(zip(parts, maps, strict=True)):
                values[f"%{prefix}{n}"] = move(itemgetter(self.locate(expressions, at)), part)
        for op in ops:
            given = [values.get(name) or self.known[name] for name in op.operands]
            if op.name == "index":
                values[op.result] = Bounds.of(at[self.loops[int(op.word)]])
            elif op.name == "extract":
                place = tuple(index.values for index in given[1:])
                values[op.result] = move(itemgetter(place), given[0])
            else:
                values[op.result] = evaluate(op, *given)
        return values

    def is_reordered(self):
        """Whether the last op alone combines the old value, by a kind that has no order."""
        last, uses = self.body[-1], sum(op.operands.count("%o0") for op in self.body)
        kinds = [*EXTREMES, "addf", "addi", "maxsi", "minsi", "xori"]
        return (
            len(self.inits) == uses == last.operands.count("%o0") == 1
            and last.name in kinds
            and not set(self.reduced) & set(re.findall(r"\w+", " ".join(self.result)))
        )

    def combine(self, at, old):
        *ops, last = self.body
        values = self.run_body(ops, at, [old])
        name = next(name for name in last.operands if name != "%o0")
        terms, start = values[name], values["%o0"]
        product = next((op for op in ops if op.result == name and op.name == "mulf"), None)
        if product and last.name == "addf":
            # A multiply that is added at once need not be rounded.
            factors = [values.get(name) or self.known[name] for name in product.operands]
            whole = span(np.multiply, *factors, with_zeros=True)
            if not (whole.is_exact and np.array_equal(whole.low, terms.low, equal_nan=True)):
                terms = terms | whole
        if self.unread is not None:
            terms = choose(Bounds.of(self.unread), terms | Bounds.of(0.0), terms)
        terms = move(lambda array: np.broadcast_to(array, self.shape), terms)
        if last.name == "addf":
            return add_up(start, terms, self.axes, last.element, self.error)
        if last.name in EXTREMES:
            return evaluate(last, start, find_extreme(terms, self.axes, *EXTREMES[last.name]))
        total = INTEGER[last.name].reduce(terms.values, self.axes, keepdims=True)
        return evaluate(last, start, Bounds.of(total))

    def run(self):
        results = [self.known[tensor.name] for tensor in self.inits]
        if 0 in self.shape:
            return results
        at = dict(zip(self.loops, np.indices(self.shape, sparse=True), strict=True))
        zero = np.zeros([1 if loop in self.reduced else self.sizes[loop] for loop in at], int)

        def store(old, new):
            place = tuple(index + zero for index in self.locate(self.result, at))
            return put(old, place, new if place else move(np.squeeze, new))

        if self.reduced and self.is_reordered():
            return [store(results[0], self.combine(at, results[0]))]
        for step in np.ndindex(*(self.shape[axis] for axis in self.axes)):
            at.update(zip(self.reduced, step, strict=True))
            values = self.run_body(self.body, at, results)
            results = [store(old, values[f"%r{n}"]) for n, old in enumerate(results)]
        return results


class JudgedProgram(Program):
    def __init__(self):
        super().__init__()
        self.known, self.steps, self.liberties = {}, [], {}

    def __getitem__(self, value):
        return self.known[getattr(value, "name", value)]

    def define(self, tensors, compute):
        """A loop runs `compute` again at each step. A key may stand for a tensor."""

        def step():
            self.known.update(zip([getattr(t, "name", t) for t in tensors], compute(), strict=True))

        step()
        self.steps.append(step)
        return tensors

    def moved(self, tensor, function, *sources):
        return self.define([tensor], lambda: [move(function, *(self[s] for s in sources))])[0]

    @contextmanager
    def allow(self, **liberties):
        """For the sums within: a further `error`, as a share of each term, or `unread` terms."""
        self.liberties = liberties
        yield
        self.liberties = {}

    def name_instead(self, first, text, like):
        """Replaces the lines from `first` on by one op, which means what they do."""
        bounds = self[like]
        del self.lines[first:]
        return self.define([self.make(text, like.sizes, like.element)], lambda: [bounds])[0]

    def scalar(self, value, element):
        value = fit(value, element)
        text = value.item()
        if not np.isfinite(value):
            array = to_array(value.reshape(1), element)
            text = hex(array.view(f"u{array.itemsize}")[0])
        name = super().scalar(text, element)
        self.known[name] = Bounds.of(value)
        return name

    def scalar_argument(self, value, element):
        name, value = f"%a{len(self.arguments)}", fit(value, element)
        self.arguments.append(Scalar(name, element))
        self.arrays.append(f"{element}={value}")
        self.known[name] = Bounds.of(value)
        return name

    def argument(self, values, element="f32", dynamic=()):
        """Its sizes are named first of all, so that they can be used anywhere."""
        first, values = len(self.lines), fit(values, element)
        tensor = super().argument(values, element, dynamic)
        self.lines = self.lines[first:] + self.lines[:first]
        self.known[tensor.name] = Bounds.of(values)
        return tensor

    def constant(self, values, element="f32"):
        tensor = super().constant(fit(values, element), element)
        self.known[tensor.name] = Bounds.of(fit(values, element))
        return tensor

    def empty(self, sizes, element):
        tensor = super().empty(sizes, element)
        self.known[tensor.name] = Bounds.of(fit(np.zeros(tensor.shape), element))
        return tensor

    def fill(self, value, sizes, element):
        tensor = super().fill(value, sizes, element)
        self.known[tensor.name] = Bounds.of(np.full(tensor.shape, fit(value, element)))
        return tensor

    def generic(self, operands, result, inputs, body, inits, loops=None, reduced=None):
        loops = list(loops or self.find_loops(operands, result))
        reduced = [loop for loop in loops if loop not in result] if reduced is None else reduced
        ops = [parse_op(line) for line in body.splitlines() if line.strip()]
        nest = Nest(
            self.known, operands, result, inputs, ops, inits, loops, list(reduced), **self.liberties
        )
        tensors = super().generic(operands, result, inputs, body, inits, loops, reduced)
        return self.define(tensors, nest.run)

    def transpose(self, x, order):
        return self.moved(super().transpose(x, order), lambda a: a.transpose(order), x)

    def reshaped(self, tensor, x):
        return self.moved(tensor, lambda array: array.reshape(tensor.shape), x)

    def reshape(self, x, sizes):
        return self.reshaped(super().reshape(x, sizes), x)

    def collapse(self, x, groups):
        return self.reshaped(super().collapse(x, groups), x)

    def expand(self, x, groups):
        return self.reshaped(super().expand(x, groups), x)

    def compute(self, text):
        """An op of `arith` on the host. Gives the name of its result."""
        op = parse_op(f"{self.emit(text)} = {text}")
        return self.define([op.result], lambda: [evaluate(op, *(self[x] for x in op.operands))])[0]

    def get_numbers(self, indices):
        """Each is a number, or the name of a value."""
        return tuple(int(self[i].values) if isinstance(i, str) else i for i in indices)

    def locate(self, offsets, shape, steps=None):
        return find_slice(self.get_numbers(offsets), shape, steps or [1] * len(shape))

    def slice(self, x, offsets, shape, steps=None, kept=None):
        part = super().slice(x, offsets, shape, steps, kept)
        return self.moved(
            part, lambda array: array[self.locate(offsets, shape, steps)].reshape(part.shape), x
        )

    def insert(self, part, x, offsets, steps, shape=None):
        """`shape` is that of the place, if `part` lacks some sizes of 1."""
        shape = shape or part.shape
        place = spell_place(offsets, shape, steps)
        text = f"tensor.insert_slice {part.name} into {x.name}{place} : {part.type} into {{}}"

        def compute():
            whole = move(lambda array: array.reshape(shape), self[part])
            return [put(self[x], self.locate(offsets, shape, steps), whole)]

        return self.define([self.make(text, x.sizes, x.element)], compute)[0]

    def extract(self, x, indices, op="tensor.extract"):
        name = self.emit(f"{op} {x.name}{spell_place(indices)} : {x.type}")
        return self.moved(name, lambda array: array[self.get_numbers(indices)], x)

    def insert_element(self, value, x, indices):
        text = f"tensor.insert {value} into {x.name}{spell_place(indices)} : {{}}"
        return self.define(
            [self.make(text, x.sizes, x.element)],
            lambda: [put(self[x], self.get_numbers(indices), self[value])],
        )[0]

    def same(self, text, x, sizes):
        """An op whose result has the values of `x`."""
        return self.moved(self.make(text, sizes, x.element), np.asarray, x)

    def conform(self, x, sizes):
        """`x`, with a type that leaves open just what `sizes` does."""
        if list(map(str, sizes)) == list(map(str, x.sizes)):
            return x
        return self.same(f"tensor.cast {x.name} : {x.type} to {{}}", x, sizes)

    def pad(self, x, low, high, value):
        tensor = super().pad(x, low, high, value)
        around = Bounds.of(np.full(tensor.shape, fit(value, x.element)))
        place = find_slice(low, x.shape, [1] * len(low))
        return self.define([tensor], lambda: [put(around, place, self[x])])[0]

    def concat(self, parts, dimension):
        tensor = super().concat(parts, dimension)
        return self.moved(tensor, lambda *arrays: np.concatenate(arrays, dimension), *parts)

    def pack(self, x, tiles, order, padding):
        """`tiles` has the size of a tile for some dimensions, and `padding` names a scalar."""
        counts = [-(-size // tiles.get(d, 1)) for d, size in enumerate(x.shape)]
        room = self.empty(
            [*(Size(counts[d]) for d in order), *map(Size, tiles.values())], x.element
        )
        text = (
            f"linalg.pack {x.name} padding_value({padding} : {x.element}) outer_dims_perm = {order} "
            f"inner_dims_pos = {list(tiles)} inner_tiles = {list(tiles.values())} "
            f"into {room.name} : {x.type} -> {{}}"
        )

        def arrange(array, filler):
            split = [n for d, count in enumerate(counts) for n in (count, tiles.get(d, 1))]
            whole = np.full(np.prod(np.reshape(split, (-1, 2)), 1), filler)
            whole[tuple(map(slice, array.shape))] = array
            inner = [*tiles, *(d for d in range(len(counts)) if d not in tiles)]
            axes = [2 * d for d in order] + [2 * d + 1 for d in inner]
            return whole.reshape(split).transpose(axes).reshape(room.shape)

        return self.moved(self.make(text, room.sizes, x.element), arrange, x, padding)

    def write_region(self, likes, build):
        """`build` gives what is yielded. Gives a function that runs the region, and gives that."""
        before, outer, self.steps = dict(self.known), self.steps, []
        ends = [self.conform(x, like.sizes) for x, like in zip(build(), likes, strict=True)]
        names, types = ", ".join(x.name for x in ends), ", ".join(x.type for x in ends)
        self.lines.append("scf.yield " + f"{names} : {types}" * bool(ends) + "\n}")
        # Each op has run once as it was written, and may have stored to memory.
        steps, self.steps = self.steps, outer
        self.known.update(before)

        def run():
            for step in steps:
                step()
            return [self[x] for x in ends]

        return run

    def repeat(self, starts, count, build):
        """An `scf.for`. `build` takes its index and what it carries, and gives what goes on."""
        zero, one = self.scalar(0, "index"), self.scalar(1, "index")
        name = f"%v{len(self.lines)}"
        trip, olds = f"{name}_trip", rename(starts, f"{name}_old")
        pairs = ", ".join(f"{old.name} = {x.name}" for old, x in zip(olds, starts, strict=True))
        carried = f"iter_args({pairs}) -> ({', '.join(x.type for x in starts)})" * bool(starts)
        self.emit(f"scf.for {trip} = {zero} to {count} step {one} {carried} {{", len(starts))

        def enter(number, values):
            self.known[trip] = Bounds.of(number)
            self.known.update(zip([old.name for old in olds], values, strict=True))

        def compute():
            values = [self[x] for x in starts]
            for number in range(int(self[count].values)):
                enter(number, values)
                values = run()
            return values

        enter(0, [self[x] for x in starts])
        run = self.write_region(starts, lambda: build(trip, olds))
        return self.define(rename(starts, f"{name}#"), compute)

    def branch(self, likes, condition, build):
        """An `scf.if`, whose results have the types of `likes`. `build` writes each arm."""
        name = self.emit(
            f"scf.if {condition} -> ({', '.join(x.type for x in likes)}) {{", len(likes)
        )
        first = self.write_region(likes, build)
        self.lines.append("else {")
        second = self.write_region(likes, build)
        results = rename(likes, f"{name}#")
        return self.define(results, lambda: first() if self[condition].values else second())


def rename(tensors, stem):
    return [replace(tensor, name=f"{stem}{n}") for n, tensor in enumerate(tensors)]


def find_slice(offsets, shape, steps):
    places = zip(offsets, shape, steps, strict=True)
    return tuple(slice(first, first + size * step, step) for first, size, step in places)

"""Random updates of tensors, which invite writing in place while an old value is still needed.

Arguments may be donated or strided. Most tensors have one shape, so that they meet often.
"""

from contextlib import contextmanager

import numpy as np
from linalg_fuzzer.drawn_program import LETTERS
from linalg_fuzzer.random_graphs import MOST_ELEMENTS, RandomGraph
from offload.linalg_program import Size, is_float, spell_cast, spell_layout

SIDES = [1, 2, 3, 4, 4, 6, 8, 8, 16, 17, 32, 40]


class RandomUpdates(RandomGraph):
    def begin(self):
        self.element = self.pick("f32", "f32", "f32", "f16", "bf16", "i32", "i8")
        self.shape = self.draw_shape()
        # The indices of the loops around, and how many regions those and the branches are.
        self.trips, self.depth = [], 0
        self.tensors = [self.draw_state(self.shape) for _ in range(self.pick(1, 2, 2, 3))]

    def build(self):
        self.begin()
        states = list(self.tensors)
        self.proceed(self.rng.randint(1, 7))
        return self.conclude(states)

    def conclude(self, states):
        """The results. An argument may get its own update, or the old or new value of another."""
        results = [self.tensors[-1], *self.rng.choices(self.tensors, k=self.pick(0, 1, 2))]
        for state in states:
            if self.chance(0.6):
                results.append(self.donate(state, self.like(state.shape), len(results)))
        for number, x in enumerate(results):
            if number not in self.donations.values() and "?" not in x.type and self.chance(0.1):
                self.result_layouts[number] = spell_layout(*self.draw_layout(x.shape))
        return results

    def donate(self, state, new, number):
        self.donations[state.name] = number
        return self.conform(new, state.sizes)

    def get_ways(self):
        """Each takes a tensor, and gives one of its shape or nothing."""
        return {
            self.update: 5,
            self.combine: 3,
            self.overwrite: 2,
            self.insert_parts: 6,
            self.update_reshaped: 2,
            self.accumulate: 1.5,
            self.set_element: 1,
            self.copy_tensor: 1.5,
            self.show_graph: 2,
            self.carry_in_loop: 1.5 * (self.depth < 2),
            self.carry_in_branch: 1 * (self.depth < 2),
        }

    def change(self, x):
        ways = self.get_ways()
        return self.rng.choices(list(ways), ways.values())[0](x) or x

    def proceed(self, count):
        for _ in range(count):
            if (x := self.change(self.pick_tensor())) not in self.tensors:
                self.tensors.append(x)

    # Shapes, places and values

    def draw_shape(self):
        while True:
            shape = self.rng.choices(SIDES, k=self.pick(1, 2, 2, 2, 3))
            if 1 < np.prod(shape) <= MOST_ELEMENTS / 4:
                return tuple(shape[:1] * 2 if len(shape) == 2 and self.chance(0.4) else shape)

    def draw_layout(self, shape):
        """Strides and an offset."""
        order, strides, stride = (
            list(range(len(shape)))[::-1],
            [0] * len(shape),
            self.pick(1, 1, 1, 2),
        )
        if self.chance(0.3):
            self.rng.shuffle(order)
        for d in order:
            strides[d], stride = stride, stride * shape[d] + self.pick(0, 0, 1, 16)
        return tuple(strides), self.pick(0, 0, 3, 16)

    def draw_state(self, shape):
        x = self.given(self.numbers.integers(-6, 7, shape), self.element)
        if self.chance(0.2):
            strides, offset = self.draw_layout(shape)
            is_open = "?" in x.type or self.chance(0.2)
            self.layouts[x.name] = spell_layout([None] * len(shape) if is_open else strides, offset)
        return x

    def draw_index(self, count, is_named=False):
        """Below `count`: a number, or what the host knows, or what a tensor holds."""
        number = self.rng.randrange(count)
        way = self.pick(*["fixed"] * 5, "host", "table", "data", *["trip"] * 3 * bool(self.trips))
        if way == "fixed":
            return self.scalar(number, "index") if is_named else number
        if way == "host":
            return self.scalar_argument(number, "index")
        if way == "table":
            element, shape = self.pick("i32", "i64"), self.pick((), (3,))
            table = self.argument(self.numbers.integers(0, count, shape), element)
            value = self.extract(table, self.draw_indices(table))
            return self.compute(f"arith.index_cast {value} : {element} to index")
        if way == "data":
            value = self.draw_element()
            if is_float(self.element):
                value = self.compute(f"arith.fptosi {value} : {self.element} to i32")
            source = "i32" if is_float(self.element) else self.element
            value = self.compute(f"arith.index_cast {value} : {source} to index")
            value = self.compute(f"arith.muli {value}, {value} : index")
        else:
            value = self.compute(
                f"arith.addi {self.pick(*self.trips)}, {self.scalar(number, 'index')} : index"
            )
        return self.compute(f"arith.remsi {value}, {self.scalar(count, 'index')} : index")

    def draw_indices(self, x):
        return [
            self.draw_index(n, True) if self.chance(0.3) else self.scalar(n // 2, "index")
            for n in x.shape
        ]

    def draw_element(self):
        x = self.pick(*self.tensors)
        return self.extract(x, [self.scalar(self.rng.randrange(n), "index") for n in x.shape])

    def draw_scalar(self):
        return (
            self.draw_element()
            if self.chance(0.4)
            else self.scalar(self.rng.randint(-6, 6), self.element)
        )

    def draw_part(self, whole):
        """The shape of a part, and that without its sizes of 1 if it is to lose them."""
        shape = [self.pick(n, n, 1, -(-n // 2), self.rng.randint(1, n)) for n in whole]
        return shape, self.chance(0.5) and [n for n in shape if n > 1] or None

    def draw_place(self, whole, shape):
        """Offsets and steps."""
        offsets, steps = [], []
        for n, size in zip(whole, shape, strict=True):
            steps.append(self.pick(1, 1, 2, 3) if 3 * size <= n + 2 else 1)
            room = n - (size - 1) * steps[-1]
            offsets.append(self.draw_index(room) if room > 1 else 0)
        return offsets, steps

    def find_homes(self, values, shape):
        """Those of `values` that have a part of this shape."""
        homes = [x for x in values if len(x.shape) == len(shape)]
        return [x for x in homes if all(np.greater_equal(x.shape, shape))]

    def like(self, shape):
        """A tensor of this shape: an earlier one, a part of one, or a new argument."""
        shape = tuple(shape)
        if (equals := [x for x in self.tensors if x.shape == shape]) and self.chance(0.85):
            return self.pick(equals[-1], self.pick(*equals))
        if (homes := self.find_homes(self.tensors, shape)) and self.chance(0.7):
            x = self.pick(*homes)
            offsets, steps = self.draw_place(x.shape, shape)
            return self.slice(x, offsets, shape, steps)
        return self.draw(shape, self.element)

    def fix(self, x):
        return self.conform(x, [Size(n) for n in x.shape])

    def spell_mix(self, names):
        """A body whose result is small, and changes with each of `names`."""
        lines, total = [], self.scalar(self.rng.randint(1, 6), "i32")
        for n, name in enumerate(names):
            if self.element != "i32":
                lines.append(spell_cast(f"%wide{n}", name, self.element, "i32"))
                name = f"%wide{n}"
            lines.append(f"%term{n} = arith.muli {name}, {self.scalar(n + 2, 'i32')} : i32")
            lines.append(f"%sum{n} = arith.addi {total}, %term{n} : i32")
            total = f"%sum{n}"
        rest = f"arith.remsi {total}, {self.scalar(7, 'i32')} : i32"
        if self.element == "i32":
            return "\n".join([*lines, f"%r0 = {rest}"])
        return "\n".join(
            [*lines, f"%rest = {rest}", spell_cast("%r0", "%rest", "i32", self.element)]
        )

    def mix(self, inputs, init, reads_init=False, turns=False):
        """If it `turns`, the first input is read transposed where its shape allows."""
        letters = LETTERS[: len(init.shape)]
        operands = [letters] * len(inputs)
        if turns and inputs and init.shape == init.shape[::-1]:
            operands[0] = letters[::-1]
        body = self.spell_mix([f"%x{n}" for n in range(len(inputs))] + ["%o0"] * reads_init)
        return self.generic(operands, letters, inputs, body, [init])[0]

    # Ways to change a tensor

    def update(self, x):
        others = [self.like(x.shape) for _ in range(self.pick(0, 1, 1, 2))]
        return self.mix(others, x, reads_init=True, turns=self.chance(0.3))

    def combine(self, x):
        room = self.empty(x.sizes, x.element)
        if self.chance(0.3):
            self.lines[-1] = self.lines[-1].replace("tensor.empty", "bufferization.alloc_tensor")
        return self.mix([x, self.like(x.shape)], room, turns=self.chance(0.2))

    def overwrite(self, x):
        if self.chance(0.7):
            return self.mix([self.pick(x, self.like(x.shape))], x, turns=self.chance(0.5))
        value = self.draw_scalar()
        filled = self.make(
            f"linalg.fill ins({value} : {x.element}) outs({x}) -> {{}}", x.sizes, x.element
        )
        return self.moved(filled, lambda number: np.full(x.shape, number), value)

    def insert_parts(self, x):
        first, (shape, kept) = x, self.draw_part(x.shape)
        for _ in range(self.pick(1, 1, 1, 2, 2, 3, 5, 12)):
            if self.chance(0.4):
                shape, kept = self.draw_part(x.shape)
            offsets, steps = place = self.draw_place(x.shape, shape)
            if self.chance(0.5):
                part = self.fix(self.like(kept or shape))
            else:
                start, stride = place if self.chance(0.5) else self.draw_place(x.shape, shape)
                part = self.slice(self.pick(x, x, first), start, shape, stride, kept)
                part = self.fix(self.pick(self.update, self.combine, self.fix)(part))
            x = self.insert(part, x, offsets, steps, shape)
            if self.chance(0.15):
                self.tensors.append(x)
        return x

    def update_reshaped(self, x):
        flat = self.collapse(x, [list(range(len(x.shape)))]) if x.shape[1:] else x
        if self.chance(0.4):
            flat = self.reshape(x, x.sizes[::-1])
        flat = self.pick(self.update, self.insert_parts)(flat)
        if flat.shape[1:] or not x.shape[1:] or self.chance(0.3):
            return self.reshape(flat, x.sizes)
        return self.expand(self.fix(flat), [list(x.shape)])

    def accumulate(self, x):
        """Adds a product or a sum to `x`, which may be one of their operands too."""
        if len(x.shape) == 2 and self.chance(0.3 if self.openness else 0.8):
            depth = self.pick(x.shape[1], x.shape[0], 8)
            a, b = self.like((x.shape[0], depth)), self.like((depth, x.shape[1]))
            a, b, x = map(self.fix, (a, b, x))
            return self.mix([], self.contract("mk,kn->mn", a, b, x.element, x), reads_init=True)
        letters, terms = LETTERS[: len(x.shape)], self.like((*x.shape, self.pick(2, 3, 5)))
        body = f"%r0 = arith.add{'f' if is_float(x.element) else 'i'} %x0, %o0 : {x.element}"
        return self.update(self.generic([letters + "k"], letters, [terms], body, [x])[0])

    def set_element(self, x):
        return self.insert_element(self.draw_scalar(), x, self.draw_indices(x))

    def copy_tensor(self, x):
        if self.chance(0.3):
            return self.same(f"bufferization.alloc_tensor() copy({x.name}) : {{}}", x, x.sizes)
        new = self.conform(self.like(x.shape), x.sizes)
        named = f"linalg.copy ins({new}) outs({x}) -> {{}}"
        placed = f"bufferization.materialize_in_destination {new.name} in {x.name} : ({x.type}, {x.type}) -> {{}}"
        return self.same(self.pick(named, placed, placed), new, x.sizes)

    def show_graph(self, x):
        """Any step of a random graph reads `x`."""
        y = self.pick_step()(x)
        if y and y.shape and 0 < np.prod(y.shape) <= MOST_ELEMENTS / 4:
            self.tensors.append(self.convert(y, self.element))

    @contextmanager
    def scope(self, tensors=(), trips=()):
        before = self.tensors, self.trips, self.depth
        self.tensors, self.trips = [*self.tensors, *tensors], [*self.trips, *trips]
        self.depth += 1
        yield
        self.tensors, self.trips, self.depth = before

    def draw_body(self, carried, trips=()):
        """What goes on may be swapped, or come from outside."""
        with self.scope(carried, trips):
            ends = [self.change(x) for x in carried]
            self.tensors += ends
            self.proceed(self.pick(0, 0, 1, 2))
            return [self.like(x.shape) if self.chance(0.3) else x for x in ends]

    def carry_in_loop(self, x):
        starts = [self.like(x.shape) for _ in range(self.pick(0, 0, 1))] + [x]
        count = self.pick(self.scalar(self.pick(2, 3), "index"), self.draw_index(4, True))
        *others, x = self.repeat(starts, count, lambda trip, olds: self.draw_body(olds, [trip]))
        self.tensors += others
        return x

    def carry_in_branch(self, x):
        flag, zero = self.draw_index(2, True), self.scalar(0, "index")
        condition = self.compute(f"arith.cmpi ne, {flag}, {zero} : index")
        return self.branch([x], condition, lambda: self.draw_body([x]))[0]

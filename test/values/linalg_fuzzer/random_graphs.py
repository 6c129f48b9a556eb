"""Random graphs of maps, reductions, products, searches and tensor ops.

Values are small integers, and are brought back into range after each op that could grow
them. So every order of a sum gives the same bits.
"""

import numpy as np
from linalg_fuzzer.drawn_program import LETTERS, DrawnProgram
from offload.linalg_program import Size, is_float

SIZES = [1, 1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 40, 70]
MOST_ELEMENTS = 8000


class RandomGraph(DrawnProgram):
    def build(self):
        self.tensors = [self.draw(self.draw_sizes(self.rng.randint(1, 4)))]
        for _ in range(self.rng.randint(1, 10)):
            tensor = self.pick_step()(self.pick_tensor())
            if tensor and np.prod(tensor.shape) <= MOST_ELEMENTS:
                self.tensors.append(tensor)
        return [self.tensors[-1], *self.rng.sample(self.tensors, self.rng.randint(0, 1))]

    def pick_step(self):
        return getattr(self, self.pick(*(name for name in dir(self) if name.startswith("add_"))))

    def pick_tensor(self):
        return self.tensors[-1] if self.rng.random() < 0.7 else self.rng.choice(self.tensors)

    def draw_sizes(self, count):
        while True:
            sizes = [
                0 if self.rng.random() < 0.01 else self.rng.choice(SIZES) for _ in range(count)
            ]
            if np.prod(sizes) <= MOST_ELEMENTS / 4:
                return sizes

    def draw(self, shape, element=None):
        element = element or self.rng.choice(["f32", "f32", "f16", "bf16", "i32", "i8"])
        values = self.numbers.integers(-3, 4, shape)
        if self.rng.random() < 0.15 and values.size:
            return self.constant(values, element)
        return self.given(values, element)

    def find_like(self, x):
        """An earlier tensor or a new one, and where its dimensions are in `x`."""
        for other in self.rng.sample(self.tensors, len(self.tensors)):
            places = self.rng.sample(range(len(x.shape)), len(x.shape))
            found = [
                next((places.pop(n) for n, d in enumerate(places) if x.shape[d] == size), None)
                for size in other.shape
            ]
            if None not in found and self.rng.random() < 0.6:
                return other, found
        places = [d for d in range(len(x.shape)) if self.rng.random() < 0.7]
        if self.rng.random() < 0.2:
            self.rng.shuffle(places)
        return self.draw([x.shape[d] for d in places], x.element), places

    def wrap(self, x):
        """Takes the remainder by 5."""
        if not is_float(x.element):
            return self.apply("arith.remsi", x, 5)
        body = f"%n = arith.fptosi %x0 : {x.element} to i32\n%m = arith.remsi %n, {self.scalar(5, 'i32')} : i32\n%r0 = arith.sitofp %m : i32 to {x.element}"
        return self.map(body, x)

    def add_binary(self, x):
        (other, places), letters = self.find_like(x), LETTERS[: len(x.shape)]
        op = self.rng.choice(
            ["addf", "subf", "maximumf"] if is_float(x.element) else ["addi", "muli", "minsi"]
        )
        spec = f"{letters},{''.join(LETTERS[d] for d in places)}->{letters}"
        return self.wrap(self.map(f"arith.{op}", x, self.convert(other, x.element), spec=spec))

    def add_cast(self, x):
        return self.convert(x, self.rng.choice(["f32", "f16", "bf16", "i32", "i8", "f64"]))

    def add_places(self, x):
        if not x.shape or x.element != "i32":
            return None
        body = f"%i = linalg.index {self.rng.randrange(len(x.shape))} : index\n%n = arith.index_cast %i : index to i32\n%r0 = arith.addi %x0, %n : i32"
        return self.wrap(self.map(body, x))

    def total(self, x, keeps):
        x = self.convert(x, "f32" if is_float(x.element) else "i32")
        letters = LETTERS[: len(x.shape)]
        kept = "".join(c if self.rng.random() < 0.55 else "0" * keeps for c in letters)
        op, start = self.rng.choice(
            [("arith.addf", 1), ("arith.maximumf", -9), ("%r0 = arith.subf %x0, %o0 : f32", 0)]
            if is_float(x.element)
            else [("arith.addi", 1), ("arith.maxsi", -9), ("arith.xori", 0)]
        )
        steps = np.prod([n for n, c in zip(x.shape, letters, strict=True) if c not in kept])
        # The judge takes the steps of an ordered reduction one by one.
        op = "arith.addf" if "%" in op and steps > 200 else op
        return x, self.wrap(self.reduce(op, x, f"{letters}->{kept}", start))

    def add_reduction(self, x):
        return self.total(x, self.rng.random() < 0.3)[1]

    def add_normalization(self, x):
        x, total = self.total(x, True)
        return self.wrap(self.map("arith.subf" if is_float(x.element) else "arith.subi", x, total))

    def add_search(self, x):
        if not x.shape or not is_float(x.element):
            return None
        letters = LETTERS[: len(x.shape)]
        step = f"%wins = arith.cmpf {self.rng.choice(['ogt', 'oge', 'olt'])}, %x0, %o0 : TYPE\n%r0 = arith.select %wins, %x0, %o0 : TYPE"
        best, at = self.search(
            x, f"{letters}->{letters.replace(self.rng.choice(letters), '')}", step, 0
        )
        return self.rng.choice([best, self.wrap(self.cast(at, "i32"))])

    def add_product(self, x):
        if len(x.shape) < 2 or x.element == "f64":
            return None
        own = LETTERS[: len(x.shape)]
        summed = self.rng.sample(own, self.rng.choice([1, 1, 1, 2]))
        shared = [c for c in own if c not in summed and self.rng.random() < 0.25]
        sizes = dict(zip(own, x.shape, strict=True)) | {"n": self.rng.choice(SIZES)}
        other, result = [*summed, *shared, "n"], [c for c in own if c not in summed] + ["n"]
        if np.prod([sizes[c] for c in result]) > MOST_ELEMENTS:
            return None
        for letters in (other, result):
            if self.rng.random() < 0.4:
                self.rng.shuffle(letters)
        spec = f"{own},{''.join(other)}->{''.join(result)}"
        return self.wrap(self.contract(spec, x, self.draw([sizes[c] for c in other], x.element)))

    add_another_product = add_product

    def add_transpose(self, x):
        return (
            self.transpose(x, self.rng.sample(range(len(x.shape)), len(x.shape)))
            if x.shape
            else None
        )

    def add_collapse(self, x):
        if len(x.shape) < 2:
            return None
        d = self.rng.randrange(len(x.shape) - 1)
        return self.collapse(
            x, [[n] for n in range(d)] + [[d, d + 1]] + [[n] for n in range(d + 2, len(x.shape))]
        )

    def add_reshape(self, x):
        if not 0 < len(x.shape) < 5:
            return None
        sizes, d = list(x.sizes), self.rng.randrange(len(x.shape))
        factor = self.rng.choice([n for n in (1, 2, 3, 4, 8) if x.shape[d] % n == 0])
        name = sizes[d].name and self.emit(
            f"arith.divsi {sizes[d].name}, {self.scalar(factor, 'index')} : index"
        )
        sizes[d : d + 1] = self.rng.sample([Size(factor), Size(x.shape[d] // factor, name)], 2)
        if self.rng.random() < 0.2:
            self.rng.shuffle(sizes)
        return self.reshape(x, sizes)

    def add_slice(self, x):
        if 0 in x.shape or not x.shape:
            return None
        offsets = [self.rng.choice([0, 0, n // 2, n // 3]) for n in x.shape]
        steps = [self.rng.choice([1, 1, 1, 2]) for _ in x.shape]
        shape = [
            len(range(first, n, step))
            for first, n, step in zip(offsets, x.shape, steps, strict=True)
        ]
        part = self.slice(x, offsets, shape, steps)
        if self.rng.random() < 0.7:
            return part
        part = self.add_binary(part)
        if any(size.name for size in part.sizes):
            return part
        return self.insert(part, x, offsets, steps)

    def add_pad(self, x):
        low, high = ([self.rng.choice([0, 0, 1, 4]) for _ in x.shape] for _ in range(2))
        return self.pad(x, low, high, 2) if x.shape else None

    def add_concat(self, x):
        return self.concat([x, self.wrap(x)], self.rng.randrange(len(x.shape))) if x.shape else None

    def add_gather(self, x):
        if len(x.shape) != 2 or not x.shape[0]:
            return None
        return self.look_up(
            x, self.argument(self.numbers.integers(0, x.shape[0], self.draw_sizes(1)), "i32")
        )

    def add_window(self, x):
        if len(x.shape) != 2 or x.shape[1] < 3 or x.element != "f32":
            return None
        init = self.fill(0, [x.sizes[0], self.add(x.sizes[1], -2)], "f32")
        body = "%p = arith.mulf %x0, %x1 : f32\n%r0 = arith.addf %o0, %p : f32"
        return self.wrap(
            self.generic(
                [["a", "b + k"], "k"], "ab", [x, self.draw([3], "f32")], body, [init], list("abk")
            )[0]
        )

    def add_loop(self, x):
        outer = self.tensors

        def change(_, olds):
            self.tensors = [*outer, *olds]
            return [self.add_binary(*olds)]

        [result] = self.repeat([x], self.scalar(self.rng.randrange(3), "index"), change)
        self.tensors = outer
        return result

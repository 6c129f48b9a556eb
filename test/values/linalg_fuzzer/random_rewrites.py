"""Random powers, quotients by constants and chains of casts, which all invite rewriting."""

import numpy as np
from linalg_fuzzer.bounds import get_largest
from linalg_fuzzer.drawn_program import HALVES, DrawnProgram


class RandomRewrites(DrawnProgram):
    has_signed_zeros = True

    def build(self):
        ways = [self.draw_float] * 3 + [self.draw_integer, self.draw_casts]
        return [self.pick(*ways)() for _ in range(2)]

    def draw_casts(self):
        """Two casts in a row, which are not always one."""
        near = 2 ** self.numbers.integers(12, 31, 32)
        x = self.given(near + (near >> self.numbers.choice([8, 11], 32)) + self.pick(1, -1), "i32")
        narrow, half = self.pick("i8", "i16"), self.pick(*HALVES)
        steps = self.pick(
            [
                ("index_cast", "index"),
                ("index_cast", narrow),
                ("index_cast", "index"),
                ("index_cast", "i64"),
            ],
            [("sitofp", "f32"), ("truncf", half)],
            [("sitofp", "f64"), ("truncf", "f32"), ("truncf", half), ("extf", "f32")],
            [("trunci", narrow), ("extsi", "i32")],
        )
        lines, value, element = [], "%x0", "i32"
        for number, (op, to) in enumerate(steps):
            result = f"%r{len(steps) - 1 - number}"
            lines.append(f"{result} = arith.{op} {value} : {element} to {to}")
            value, element = result, to
        return self.each("\n".join(lines), x, element=element)

    def draw_integer(self):
        element = self.pick("i8", "i32", "i64")
        x = self.given(self.numbers.choice([1, -1, 2, -2, 3, 7, 16, 64, -128], 24), element)
        x = self.with_number("arith.muli", x, 4) if element != "i8" and self.chance(0.5) else x
        return self.with_number("math.ipowi", x, self.rng.randint(-8, 8))

    def draw_float(self):
        element = self.pick("f32", *HALVES)
        sizes = [0, 1, 50, np.inf, np.nan, get_largest(element), 1 / get_largest(element)]
        sizes += list(
            2 ** self.numbers.uniform(-1, 1, 17) ** 3 * 2.0 ** self.numbers.integers(-14, 15, 17)
        )
        x = self.given(np.outer([1, -1], sizes), element)
        way = self.pick("powf", "powf", "fpowi", "divf")
        if way == "fpowi":
            count = self.pick(self.scalar, self.scalar, self.scalar_argument)
            power = count(self.rng.randint(-8, 8), "i32")
            return self.each(f"%r0 = math.fpowi %x0, {power} : {element}, i32", x)
        if way == "divf":
            return self.with_number("arith.divf", x, self.pick(3, 6, 0.1, -7, 5.657, 4, 6e4, 1e-7))
        return self.with_number("math.powf", x, self.pick(0.5, -0.5, 0.75, 1.5, *range(-3, 5)))

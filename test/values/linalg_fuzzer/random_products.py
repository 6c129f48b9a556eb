"""Random products, with what is fused before and after them, and near misses of scaled ones."""

import re

from linalg_fuzzer.drawn_program import EIGHTS, HALVES, DrawnProgram
from linalg_fuzzer.scalar_ops import ULP
from offload.linalg_program import is_float, spell_cast

SIDES = [2, 7, 16, 24, 32, 40, 64, 72]
DEPTHS = [2, 8, 16, 24, 33, 64, 72, 136]


class RandomProduct(DrawnProgram):
    takes_listed_schedules = True

    def draw_factor(self, letters, element):
        shape = [self.sizes[letter] for letter in letters]
        if element == "i8" or element in EIGHTS:
            return self.given(self.numbers.integers(-4, 5, shape), element)
        values = self.draw_floats(shape)
        return self.given(self.spoil(values, element) if self.chance(0.4) else values, element)

    def draw_scaled(self, letters, element, wide):
        """Codes of 8 bits, times a scale for each block of the sum."""
        codes, block = self.draw_factor(letters, element), self.pick(32, 32, 64, 128, 16, 48)
        blocks = {"k": block, "m": self.pick(1, 1, 16), "n": self.pick(1, 32, 128), "b": 1}
        shape = [-(-self.sizes[letter] // blocks[letter]) for letter in letters]
        scales = self.argument(self.draw_floats(shape) * self.pick(1, 0.01, 30), "f32")
        place = [f"{letter} floordiv {blocks[letter]}" for letter in letters]
        op = self.seldom("mulf", "mulf", "addf", "divf")
        body = f"%code = arith.extf %x0 : {element} to f32\n%r0 = arith.{op} %code, %x1 : f32"
        room = self.empty(codes.sizes, "f32")
        scaled = self.generic([letters, place], letters, [codes, scales], body, [room], letters)[0]
        return self.cast(self.disturb(scaled), wide)

    def multiply_out(self, spec, a, b, element):
        """At times each term is rounded before it is added."""
        operands, result = spec.split("->")[0].split(","), spec.split("->")[1]
        sizes = self.find_sizes(operands, result, [a, b])
        init = self.fill(self.pick(0, 0, 0, 3), sizes, element)
        if self.chance(0.1):
            init = self.argument(self.numbers.integers(-9, 9, init.shape), element)
        if not is_float(element) or self.seldom(True, False):
            return self.contract(spec, a, b, element, init)
        if a.element == b.element == element and self.chance(0.4):
            terms = self.map("arith.mulf", a, b, spec=f"{spec}k")
            body = f"%r0 = arith.addf %o0, %x0 : {element}"
            return self.generic([f"{result}k"], result, [self.disturb(terms)], body, [init])[0]
        lines = [spell_cast(f"%w{n}", f"%x{n}", x.element, "f32") for n, x in enumerate((a, b))]
        lines = [line for line in lines if "f32 to f32" not in line]
        factors = [f"%{'x' if x.element == 'f32' else 'w'}{n}" for n, x in enumerate((a, b))]
        lines.append(f"%whole = arith.mulf {', '.join(factors)} : f32")
        if element == "f32":
            lines += self.spell_round_trip("%term", "%whole", "f32")[1]
        else:
            lines.append(spell_cast("%term", "%whole", "f32", element))
        lines.append(f"%r0 = arith.addf %o0, %term : {element}")
        return self.generic(operands, result, [a, b], "\n".join(lines), [init])[0]

    def finish(self, x, letters):
        """An epilogue, whose operands have some of the result's dimensions."""
        for _ in range(self.pick(0, 1, 2, 2)):
            own = self.pick("m", "n", "".join(c for c in letters if self.chance(0.7)))
            shape = [self.sizes[letter] for letter in own]
            other = self.given(self.numbers.integers(-8, 9, shape), x.element)
            op = self.pick("addf", "mulf", "maximumf") if is_float(x.element) else "addi"
            x = self.map(f"arith.{op}", x, other, spec=f"{letters},{own}->{letters}")
        if is_float(x.element):
            x = self.convert(self.disturb(x), self.pick(x.element, *HALVES))
        if self.chance(0.25) and x.shape[-1] % 8 == 0 and "?" not in x.type:
            x = self.expand(x, [[n] for n in x.shape[:-1]] + [[x.shape[-1] // 8, 8]])
        rank = len(x.shape)
        return self.transpose(x, self.rng.sample(range(rank), rank)) if self.chance(0.25) else x

    def pick_schedule(self, schedules):
        """Tiles that divide a side have fewer guards, and clusters have spare workgroups."""
        side = max(self.sizes["m"], self.sizes["n"])
        divisors = "|".join(str(n) for n in range(16, side, 16) if side % n == 0)
        for wish in (rf"tile = \[(\d+, )?({divisors}),", "peers = [24]", "split = 1$"):
            if self.chance(0.7):
                schedules = [own for own in schedules if re.search(wish, own)] or schedules
        return self.pick(*schedules)

    def build(self):
        self.sizes = {
            "b": 2,
            "m": self.pick(*SIDES),
            "n": self.pick(*SIDES),
            "k": self.pick(*DEPTHS),
        }
        if self.chance(0.7 if self.target.chip in ("sm90", "sm100") else 0.2):
            self.sizes |= {
                self.pick("m", "n"): self.pick(96, 136, 192, 192, 192, 264, 384),
                "k": self.pick(16, 40, 64),
            }
        batch = "b" * self.chance(0.12)
        left, right = (
            batch + self.pick("mk", "mk", "km"),
            self.pick(batch, "") + self.pick("nk", "kn"),
        )
        letters = batch + self.pick("mn", "mn", "nm")
        element = self.pick(*HALVES * 3, "f32", "f32", "i8", self.pick(*EIGHTS), "scaled", "scaled")
        total = (
            "i32"
            if element == "i8"
            else self.pick("f32", "f32", element if element in HALVES else "f32")
        )
        # With open sizes, up to 16 kernels are compiled unless a schedule is named.
        self.takes_listed_schedules = self.chance(0.97 if self.openness else 0.6)
        error = 0.0
        if element == "scaled":
            self.sizes["k"] = self.pick(32, 64, 96, 128, 160)
            code, wide = self.pick(*EIGHTS), self.pick("f32", "f32", "f32", *HALVES)
            a = (
                self.draw_scaled(left, code, wide)
                if self.chance(0.8)
                else self.draw_factor(left, code)
            )
            b = self.draw_scaled(right, self.seldom(code, *EIGHTS), wide)
            # The scales multiply the sum of a block.
            error = 4 * ULP
        else:
            a, b = self.draw_factor(left, element), self.draw_factor(right, element)
            if element in ("f32", *HALVES):
                a, b = self.disturb(a), self.disturb(b)
        spec = f"{left},{right}->{letters}"
        with self.allow(error=error):
            x = self.multiply_out(spec, a, b, total)
        if element in HALVES and self.chance(0.12):
            gate = self.multiply_out(spec, a, self.draw_factor(right, element), total)
            x = self.each("arith.mulf", self.disturb(x), gate)
        return [self.finish(x, letters)]

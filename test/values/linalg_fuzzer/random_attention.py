"""Random attention, with every kind of mask, and near misses of it."""

import re

import numpy as np
from linalg_fuzzer.bounds import FORMATS, Bounds, choose, get_largest, get_smallest
from linalg_fuzzer.drawn_program import HALVES
from linalg_fuzzer.random_rows import RowPatterns
from linalg_fuzzer.scalar_ops import ULP

LENGTHS = [1, 2, 5, 16, 17, 24, 40]
# These take several tiles.
LONG = [65, 72, 96, 130, 136, 200]
PLACES = ["%i = linalg.index 1 : index", "%j = linalg.index 2 : index"]
OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class RandomAttention(RowPatterns):
    axis = 2

    def draw_heads(self, shape, element, scale):
        """Multiples of one unit, so that the scores are exact however large they are."""
        values = np.round(self.numbers.standard_normal(shape) * 16) / 16 * scale
        values = self.spoil(values, element) if self.chance(0.3) else values
        return self.argument(values, element, [d for d in (0, 1) if self.chance(self.openness)])

    def draw_limit(self, of, usual):
        """A number that is known when the program is compiled, or only when it runs."""
        most = 2 ** ((64 if of == "index" else int(of[1:])) - 1) - 1
        number = self.pick(most, -most - 1, most - 20, 30 - most) if self.chance(0.15) else usual
        return self.pick(self.scalar, self.scalar_argument)(number, of)

    def spell_test(self, name, of, relation, a, b):
        sign = self.pick("s", "s", "s", "u")
        if self.chance(0.5):
            relation, a, b = relation.translate(str.maketrans("lg", "gl")), b, a
        if self.chance(0.8):
            return [f"{name} = arith.cmpi {sign}{relation}, {a}, {b} : {of}"]
        return [
            f"{name}_not = arith.cmpi {sign}{OPPOSITES[relation]}, {a}, {b} : {of}",
            f"{name} = arith.xori {name}_not, {self.scalar(1, 'i1')} : i1",
        ]

    def spell_bound(self, name, of, relation, shift):
        """Compares the key with the query plus about `shift`."""
        if shift == 0 and self.chance(0.6):
            return self.spell_test(name, of, relation, "%j", "%i")
        limit = self.draw_limit(of, shift)
        line, a, b = self.pick(
            (f"arith.addi %i, {limit}", "%j", f"{name}_sum"),
            (f"arith.subi %j, {limit}", f"{name}_sum", "%i"),
            ("arith.subi %j, %i", f"{name}_sum", limit),
        )
        return [f"{name}_sum = {line} : {of}", *self.spell_test(name, of, relation, a, b)]

    def see_by_place(self, sizes):
        of = self.pick("index", "index", "index", "i64", "i32", "i32", "i8")
        lines = list(PLACES)
        if of != "index":
            lines = [line.replace(" =", "_at =") for line in lines]
            lines += [f"%{name} = arith.index_cast %{name}_at : index to {of}" for name in "ij"]
        queries, keys = (size.number for size in sizes[1:])
        shift = self.pick(0, 0, 0, keys - queries, 1, -1, -20, 64)
        way = self.pick(*["causal"] * 3, "window", "window", "later", "length")
        if way == "length":
            lines += self.spell_test("%r0", of, "lt", "%j", self.draw_limit(of, keys * 2 // 3))
        elif way == "window":
            lines += self.spell_bound("%past", of, self.pick("le", "lt"), shift)
            lines += self.spell_bound("%near", of, self.pick("ge", "gt"), -self.pick(3, 20, 64))
            lines.append(f"%r0 = arith.{self.seldom('andi', 'ori', 'xori')} %past, %near : i1")
        else:
            relation = self.pick("le", "le", "lt") if way == "causal" else self.pick("ge", "gt")
            lines += self.spell_bound("%r0", of, relation, shift)
        return self.generic([], "abc", [], "\n".join(lines), [self.empty(sizes, "i1")])[0], "abc"

    def see_the_past(self, sizes):
        lines = [*PLACES, *self.spell_bound("%r0", "index", "le", 0)]
        return self.generic([], "abc", [], "\n".join(lines), [self.empty(sizes, "i1")])[0], "abc"

    def see_by_padding(self, sizes):
        batch, queries, keys = (size.number for size in sizes)
        edges, places = self.numbers.integers(0, keys + 1, (batch, 1)), np.arange(keys)
        scattered = self.numbers.random((queries, keys)) < 0.7
        sees, letters = self.pick(
            *[(places >= edges, "ac")] * 3, (places < edges, "ac"), (scattered, "bc")
        )
        return self.given(sees, "i1"), letters

    def mask(self, x, see, value):
        (sees, letters), element = see(x.sizes), x.element
        hidden, zero = self.scalar(value, element), self.scalar(self.seldom(0, 0, 1), element)
        is_hidden = np.expand_dims(
            self[sees].values == 0, [n for n in range(3) if "abc"[n] not in letters]
        )
        self.unread = self.unread | is_hidden & (value == -np.inf)
        if self.chance(0.5):
            body = f"%r0 = arith.select %x1, %x0, {hidden} : {element}"
            return self.map(body, x, sees, spec=f"abc,{letters}->abc")
        bias = self.each(
            f"%r0 = arith.select %x0, {zero}, {hidden} : {element}", sees, element=element
        )
        x = self.map("arith.addf", x, bias, spec=f"abc,{letters}->abc")
        # A key that minus infinity hides may go unread.
        skipped = Bounds.of(is_hidden & (value == -np.inf) & (self[x].high != -np.inf))
        if skipped.low.any():
            self.known[x.name] = choose(skipped, self[x] | Bounds.of(-np.inf), self[x])
        return x

    def draw_logits(self, q, k):
        size = q.shape[2]
        start = self.seldom(0, 0, 0, 2)
        init = self.fill(start, self.find_sizes(["amd", "atd"], "amt", [q, k]), "f32")
        if self.chance(0.3):
            x = self.contract("amd,adt->amt", q, self.transpose(k, (0, 2, 1)), init=init)
        else:
            x = self.contract("amd,atd->amt", q, k, init=init)
        x = self.disturb(x)
        x = self.cast(x, q.element) if self.chance(0.15) else x
        if self.chance(0.8):
            op, number = self.pick(("mulf", size**-0.5), ("divf", size**0.5), ("mulf", 0.125))
            x = self.with_number(f"arith.{op}", x, self.seldom(number, -number, 0, 1e-7, 100))
        x = self.disturb(self.cast(x, "f32") if self.chance(0.7) else x)
        if self.chance(0.08):
            x = self.with_number("arith.mulf", self.each("math.tanh", x), 5)
        if self.chance(0.1):
            bias = self.given(self.spoil(self.draw_floats(x.shape[1:]), x.element), x.element)
            x = self.map("arith.addf", x, bias, spec="abc,bc->abc")
        place, padding, lowest = self.see_by_place, self.see_by_padding, -get_largest(x.element)
        if self.chance(0.15):
            # This is how language models join their masks.
            x = self.mask(x, padding, self.pick(-np.inf, lowest))
            return self.mask(x, self.see_the_past, lowest)
        for _ in range(self.pick(0, 1, 1, 2)):
            value = self.pick(*[-np.inf] * 3, lowest, lowest, max(lowest, -1e31), -1e4)
            x = self.mask(x, self.pick(place, place, padding), value)
        return x

    def build(self):
        self.keeps_axis, self.unread, self.unrest = self.chance(0.5), np.False_, self.unrest / 2
        element, is_long = self.pick("f16", "f16", "bf16", "f32"), self.chance(0.35)
        batch = 1 if is_long else self.pick(1, 2)
        queries = self.pick(*LENGTHS[1:], *LONG * is_long, self.pick(1, 3))
        keys = self.pick(*LONG if is_long else LENGTHS)
        size, width = (self.pick(4, 8, 16) if is_long else self.pick(8, 16, 24, 40) for _ in "qv")
        scale = self.pick(1, 1, 1, 2, 4, 64, 8192 if element == "f16" else 2.0**18)
        q, k = (self.draw_heads((batch, n, size), element, scale) for n in (queries, keys))
        v = self.draw_heads((batch, keys, width), self.seldom(element, "f32", *HALVES), 1)
        logits = self.draw_logits(self.disturb(q), k)
        # The hardware's exponential takes the logit times a constant, which has its own rounding.
        error = 2 * ULP * np.fmin(abs(self[logits].low), 2.0**12)
        first = len(self.lines)
        exact = self.draw_softmax(logits, error * (logits.element == "f32"))
        weights = self.disturb(exact)
        weights = self.convert(weights, self.pick(v.element, v.element, "f32"))
        out = self.pick(v.element, "f32")
        steps = "\n".join(self.lines[first:])
        if v.element in HALVES and (v.element == out or re.search(rf"[ x]{v.element}\b", steps)):
            is_narrow = re.search(rf"(subf|softmax) .*[ x]{v.element}\b", steps)
            self.round_early(weights, v.element, is_narrow)
        with self.allow(unread=np.broadcast_to(self.unread, logits.shape)[:, :, None]):
            result = self.contract("amt,ate->ame", weights, v)
        return [self.cast(self.disturb(result), out)]

    def round_early(self, weights, element, is_narrow):
        """Fused attention may round its weights before it divides them by their sum."""
        error = 2.0 ** (1 - FORMATS[element][0])
        bounds = self[weights]
        if is_narrow:
            # Nor need it round the steps of a narrow softmax, whose exponent magnifies one.
            error = error * (3 + abs(np.log(np.fmax(abs(bounds.low), get_smallest(element)))))
        # The weights are lowered until their sum is under 1, and then have no subnormals of f32.
        loose = bounds.loosened(error, max(get_smallest(element), weights.shape[2] * 2.0**-125))
        loose.high = np.where((bounds.high == 0) & ~self.unread, get_smallest(element), loose.high)
        self.known[weights.name] = loose

"""Products whose weights are codes of a few bits."""

import random

import numpy as np
from harness import Target, assemble, sample, split_by_target
from offload.linalg_program import OFFLOAD_TARGETS, Program, Size, offload
from offload.test_offload_rows import OffloadTest, normal
from tile_ops.matmul import draw

SPELLINGS = "stacked", "words", "signed words", "shorts", "bytes", "unsigned bytes", "floats"


def round_loosely(p, x, half="bf16"):
    return p.map(f"%r0 = arith.truncf %x0 fastmath<contract> : f32 to {half}", x, element=half)


def draw_codes(p, spelling, rows, groups, length=64):
    """The codes of each group as f32, and their values."""
    word = {"words": "i32", "signed words": "i32", "shorts": "i16"}.get(spelling, "i8")
    bits, fields = int(word[1:]), int(word[1:]) // 4
    codes = np.random.default_rng(rows).integers(16, size=(rows, groups, length // fields, fields))
    packed = (codes << np.arange(0, bits, 4)).sum(3).astype(f"u{bits // 8}").view(f"i{bits // 8}")
    if spelling in ("bytes", "unsigned bytes"):
        values = np.hstack([packed, packed[..., ::-1]]).reshape(rows, groups, length)
        cast = "arith.sitofp" if spelling == "bytes" else "arith.uitofp"
        given = p.map(f"%r0 = {cast} %x0 : i8 to f32", p.argument(values, "i8"), element="f32")
        return given, values if spelling == "bytes" else values.view(np.uint8)
    if spelling == "floats":
        values = draw(rows, groups, length)
        return p.cast(p.argument(values, "f8E4M3FN"), "f32"), values
    given = p.argument(packed, word)
    if spelling == "stacked":
        given = p.expand(given, [[rows], [groups], [length // 2, 1]])
        halves = p.apply("arith.andi", given, 15), p.apply("arith.shrui", given, 4)
        result = p.map("%r0 = arith.uitofp %x0 : i8 to f32", p.concat(halves, 3), element="f32")
    else:
        four, top, low = (p.scalar(n, word) for n in (4, bits - 4, 15))
        take = f"%s = arith.shrui %x0, %at : {word}\n%code = arith.andi %s, {low} : {word}"
        if spelling == "signed words":
            take = f"""%up = arith.subi {top}, %at : i32
                %s = arith.shli %x0, %up : i32
                %code = arith.shrsi %s, {top} : i32"""
            codes = (codes ^ 8) - 8
        if spelling == "shorts":
            take = take.replace("%code", "%c") + f"\n%code = arith.subi %c, {four} : i16"
            codes -= 4
        body = f"""%i = linalg.index 3 : index
            %field = arith.index_cast %i : index to {word}
            %at = arith.muli %field, {four} : {word}
            {take}
            %r0 = arith.sitofp %code : {word} to f32"""
        blank = p.empty([*given.sizes, Size(fields)], "f32")
        [result] = p.generic(["ngj"], "ngjr", [given], body, [blank])
    return p.collapse(result, [[0], [1], [2, 3]]), codes.reshape(rows, groups, length)


def draw_weights(p, spelling, rows, groups, half="bf16", seed=0, length=64):
    codes, values = draw_codes(p, spelling, rows, groups, length)
    zeros = draw(rows, groups, 1, seed=seed)
    scales = 2.0 ** draw(rows, groups, 1, most=1, seed=1)
    weights = p.map("arith.mulf", p.map("arith.subf", codes, p.argument(zeros)), p.argument(scales))
    matrix = p.collapse(round_loosely(p, weights, half), [[0], [1, 2]])
    return matrix, ((values - zeros) * scales).reshape(rows, -1)


def draw_packed_product(seed):
    """Any order of the axes, and any number and width of the codes in a word."""
    pick = random.Random(seed).choice
    bits, width, fields = pick(
        [(8, 4, 2), (8, 2, 4), (16, 4, 3), (32, 4, 8), (32, 8, 4), (32, 4, 5)]
    )
    sizes = dict(
        b=pick([1, 2]), m=pick([2, 16, 33, 100]), n=pick([24, 128, 200]), g=pick([1, 2, 9])
    )
    sizes |= dict(j=pick([2, 3, 16, 24, 100]), f=fields)
    of_words, of_scales = pick(["ngj", "gjn", "bngj"]), pick(["ng", "gn", "n", "g", "nj", "nf"])
    of_x, result, word = pick(["bmgjf", "bmgfj", "gjfbm"]), pick(["bmn", "bnm"]), f"i{bits}"
    element = pick(["f16", "f32", "i8"] + ["bf16", "f16"] * 2 * (width < 8))

    def shape(axes):
        return [sizes[axis] for axis in axes]

    codes = np.random.default_rng(seed).integers(2**width, size=shape(of_words + "f"))
    words = (codes << width * np.arange(fields)).sum(-1).astype(f"u{bits // 8}")
    p, x, scales = Program(), draw(*shape(of_x), most=1), draw(*shape(of_scales), most=2)
    codes -= 2 ** (width - 1)
    step, mask, middle = (p.scalar(n, word) for n in (width, 2**width - 1, 2 ** (width - 1)))
    body = f"""%i = linalg.index {len(of_words)} : index
        %field = arith.index_cast %i : index to {word}
        %at = arith.muli %field, {step} : {word}
        %s = arith.shrui %x0, %at : {word}
        %u = arith.andi %s, {mask} : {word}
        %code = arith.subi %u, {middle} : {word}
        %number = arith.sitofp %code : {word} to f32\n"""
    body += {
        "i8": "%r0 = arith.fptosi %number : f32 to i8",
        "f32": "%r0 = arith.mulf %number, %x1 : f32",
    }.get(
        element,
        f"""%w = arith.mulf %number, %x1 : f32
        %r0 = arith.truncf %w fastmath<contract> : f32 to {element}""",
    )
    given = [p.argument(words.view(f"i{bits // 8}"), word), p.argument(scales)]
    blank = p.empty([*map(Size, codes.shape)], element)
    [weights] = p.generic([of_words, of_scales], of_words + "f", given, body, [blank])
    vectors = p.argument(x, element, dynamic=pick([(), (), [of_x.index("m")]]))
    p.give(p.contract(f"{of_x},{of_words}f->{result}", vectors, weights))
    if element != "i8":
        codes = np.einsum(f"{of_words}f,{of_scales}->{of_words}f", codes, scales)
    return p, np.einsum(f"{of_x},{of_words}f->{result}", x, codes)


@split_by_target
class QuantizedTest(OffloadTest):
    """All numbers are small integers, so that the results are exact."""

    targets = OFFLOAD_TARGETS

    def build(self, spelling, rows, groups, x, half="bf16"):
        p = Program()
        matrix, weights = draw_weights(p, spelling, rows, groups, half)
        p.give(p.contract("nk,mk->mn" if x.ndim == 2 else "nk,k->n", matrix, p.argument(x, half)))
        return p, weights

    def test_few_rows_multiply_bare_codes(self):
        shapes = [
            (2, 130, 3, "bf16"),
            (33, 512, 40, "f16"),
            (37, 200, 9, "bf16"),
            (70, 96, 2, "f16"),
        ]
        for spelling in SPELLINGS:
            for batch, rows, groups, half in sample(shapes, 2, spelling):
                x = draw(batch, 64 * groups, most=2)
                # A byte less its zero point is too long for bf16.
                exact = "f16" if "bytes" in spelling else half
                p, weights = self.build(spelling, rows, groups, x, exact)
                self.check(p, x @ weights.T)
                said = offload(p.source(), Target.parse("sm90"), "explain=true")[1]
                is_bare = batch <= 64 and spelling in SPELLINGS[:4]
                self.assertEqual("of bare codes" in said, is_bare)
        for target in self.targets:
            source = self.build("words", 256, 8, draw(40, 512))[0].source()
            assemble(offload(source, target)[0], target)

    def test_a_gate_of_two_packed_matrices(self):
        p, x = Program(), draw(8, 256, most=1)
        given = p.argument(x, "bf16")
        (gate, a), (up, b) = (draw_weights(p, "stacked", 192, 4, seed=n) for n in (0, 1))
        p.give(p.map("arith.subf", *(p.contract("mk,nk->mn", given, w) for w in (gate, up))))
        self.check(p, x @ (a - b).T)
        self.assertIn("of bare codes", offload(p.source(), Target.parse("sm90"), "explain=true")[1])

    def test_an_infinity_in_one_of_few_rows_keeps_its_sign(self):
        x = draw(5, 192) * 1.0
        x[2, 71] = np.inf
        p, weights = self.build("stacked", 130, 3, x)
        with np.errstate(invalid="ignore"):
            self.check(p, (weights * x[:, None]).sum(2))

    def test_each_spelling_takes_one_shuffle_for_a_code(self):
        for spelling in SPELLINGS:
            for rows, groups in sample([(130, 3), (2200, 2), (128, 140)], 1, spelling):
                x = draw(64 * groups, most=2)
                p, weights = self.build(spelling, rows, groups, x)
                self.check(p, weights @ x, kernels="matvec")
                text = offload(p.source(), Target.parse("sm90"))[0]
                self.assertEqual("vector<4xi8>" in text, spelling != "floats")
        for target in self.targets:
            assemble(
                offload(self.build("stacked", 130, 3, draw(192))[0].source(), target)[0], target
            )

    def test_groups_of_128_take_the_matrix_unit_and_batches_of_rows(self):
        shapes = [(131, 3, "bf16"), (2210, 9, "f16"), (1100, 70, "bf16"), (140, 130, "f16")]
        for spelling in SPELLINGS[:4]:
            for rows, groups, half in sample(shapes, 2, spelling):
                p, x = Program(), draw(128 * groups, most=2) * 1.0
                x[200] = np.inf if rows == 131 else 1
                matrix, weights = draw_weights(p, spelling, rows, groups, half, length=128)
                p.give(p.contract("nk,k->n", matrix, p.argument(x, half)))
                with np.errstate(invalid="ignore"):
                    self.check(p, (weights * x).sum(1), kernels="matvec")
                self.assertIn("nvvm.mma.sync", offload(p.source(), Target.parse("sm90"))[0])
        for target in self.targets:
            assemble(offload(p.source(), target)[0], target)

    def test_equal_layers_get_one_kernel(self):
        """The parts of a launch once mistook each other's memory, in a few layers of many."""
        p, results = Program(), []
        x = p.argument(draw(128), "bf16")
        for _ in range(60):
            gain = p.argument(draw(128), "bf16")
            x = p.map("arith.mulf", x, gain)
            parts = [draw_weights(p, "stacked", rows, 2)[0] for rows in (128, 136, 144)]
            x, *others = (p.cast(p.contract("nk,k->n", own, x), "bf16") for own in parts)
            results += others
        text = offload(p.give(x, *results).source(), Target.parse("sm90"))[0]
        self.assertEqual(text.count("gpu.launch_func async"), 61)
        self.assertLessEqual(text.count("gpu.func @matvec"), 2)

    def test_an_infinity_in_the_vector_keeps_its_sign(self):
        x = draw(192) * 1.0
        x[70] = np.inf
        p, weights = self.build("stacked", 130, 3, x)
        with np.errstate(invalid="ignore"):
            self.check(p, (weights * x).sum(1), kernels="matvec")

    def test_a_norm_joins_the_product_of_packed_codes(self):
        p, x, gain = Program(), normal(256) + 1, normal(1, 256)[0]
        given = p.map("arith.negf", p.argument(x))
        squares = p.reduce("arith.addf", p.map("arith.mulf", given, given), "k->0")
        vector = p.map("arith.mulf", given, p.map("math.rsqrt", squares))
        vector = p.map("arith.mulf", vector, p.argument(gain))
        codes, values = draw_codes(p, "stacked", 200, 4)
        p.give(p.contract("nk,k->n", p.collapse(codes, [[0], [1, 2]]), vector))
        exact = -x / np.linalg.norm(x) * gain
        self.check(p, values.reshape(200, -1) @ exact, kernels="matvec", atol=1e-3)

    def test_a_constant_with_its_rows_side_by_side_is_repacked(self):
        p, w, x = Program(), draw(200, 160), draw(200)
        p.give(p.contract("kn,k->n", p.constant(w), p.argument(x)))
        self.check(p, x @ w, kernels="matvec")

    def test_drawn_packings(self):
        for seed in sample(range(40), 4):
            self.check(*draw_packed_product(seed))

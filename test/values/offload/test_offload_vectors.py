"""Matrices times a few vectors, whose weights go from memory straight to the matrix unit."""

import itertools

import numpy as np
from harness import TARGETS, Target, assemble, sample, split_by_target
from offload.linalg_program import Program, offload
from offload.test_offload_quantized import SPELLINGS, draw_weights, round_loosely
from offload.test_offload_rows import OffloadTest, normal
from tile_ops.matmul import draw

TAKES_ALL = "the matrix unit takes all"
# A chip may have no such unit, or be faster with tiles.
ONE = "(matvec|(copy )?product( merge)?)"
MAY_SPLIT = f"({ONE}|matvec merge)"
SPLITS = "share the columns"


def multiply(p, x, w):
    return p.contract("mk,nk->mn", x, w)


def explain(p, chip="sm90"):
    return offload(p.source(), Target.parse(chip), "explain=true")[1]


@split_by_target
class VectorsTest(OffloadTest):
    def test_sizes_and_types(self):
        shapes = [(2, 128, 512), (8, 131, 544), (5, 2500, 1696), (13, 1300, 2080), (16, 9000, 576)]
        for (count, rows, length), half in sample(itertools.product(shapes, ("f16", "bf16")), 2):
            p, x, w = Program(), draw(count, length), draw(rows, length, seed=1)
            p.give(multiply(p, p.argument(x, half), p.argument(w, half)))
            self.check(p, x @ w.T, kernels=ONE)
            self.assertIn(TAKES_ALL, explain(p))
        for target in self.targets:
            text = offload(p.source(), target)[0]
            self.assertNotIn("lane_tile", text)
            assemble(text, target)

    def test_the_vectors_may_have_two_axes_and_be_the_second_factor(self):
        p, x, w = Program(), draw(3, 2, 512), draw(10, 14, 512, seed=1)
        p.give(p.contract("hdk,bsk->bhsd", p.argument(w, "f16"), p.argument(x, "f16")))
        self.check(p, np.einsum("hdk,bsk->bhsd", w, x), kernels=ONE)
        self.assertIn(TAKES_ALL, explain(p))

    def check_codes(self, shapes, spellings, most, kernels, said):
        """Each shape ends with the type of its vectors."""
        for spelling in sample(SPELLINGS, spellings):
            for count, rows, groups, length, half in sample(shapes, 1, spelling):
                # A byte less its zero point is too long for bf16.
                exact = "f16" if "bytes" in spelling else half
                p, x = Program(), draw(count, groups * length, most=most)
                matrix, w = draw_weights(p, spelling, rows, groups, exact, length=length)
                p.give(multiply(p, p.argument(x, exact), matrix))
                self.check(p, x @ w.T, kernels=kernels)
                self.assertIn(said, explain(p))

    def test_codes(self):
        shapes = [
            (2, 130, 4, 128, "bf16"),
            (8, 2210, 9, 64, "bf16"),
            (19, 200, 17, 32, "f16"),
            (32, 300, 5, 128, "bf16"),
        ]
        self.check_codes(shapes, spellings=3, most=2, kernels=ONE, said=TAKES_ALL)

    def test_many_vectors_of_codes_split_their_columns(self):
        shapes = [(32, 300, 45, 128, "bf16"), (13, 420, 183, 64, "bf16"), (21, 530, 51, 128, "f16")]
        self.check_codes(shapes, spellings=2, most=1, kernels=MAY_SPLIT, said=SPLITS)

    def test_split_parts_share_their_launches_and_keep_an_infinity(self):
        p, x, old = Program(), draw(27, 4736, most=1) * 1.0, draw(27, 200)
        x[25, 4700] = np.inf
        vectors = p.argument(x, "bf16")
        drawn = [draw_weights(p, "stacked", rows, 37, length=128) for rows in (150, 150, 200)]
        sums = [multiply(p, vectors, matrix) for matrix, _ in drawn]
        p.give(p.map("arith.addf", *sums[:2]), p.map("arith.subf", sums[2], p.argument(old)))
        with np.errstate(invalid="ignore"):
            exact = [(w * x[:, None]).sum(2) for _, w in drawn]
            self.check(
                p, exact[0] + exact[1], exact[2] - old, kernels=f"{MAY_SPLIT}( {MAY_SPLIT})?"
            )
        self.assertRegex(explain(p), f"{SPLITS}.*2 parts share a launch")

    def test_an_infinity_keeps_its_sign_and_its_vector(self):
        p, x = Program(), draw(5, 512) * 1.0
        x[4, 71] = np.inf
        matrix, w = draw_weights(p, "stacked", 130, 4, length=128)
        p.give(multiply(p, p.argument(x, "bf16"), matrix))
        with np.errstate(invalid="ignore"):
            self.check(p, (w * x[:, None]).sum(2), kernels=ONE)

    def test_a_layer_norm_and_its_products_are_one_launch(self):
        for count, length in sample([(3, 512), (8, 1152), (7, 4640)], 1):
            p, x, (gain, bias) = Program(), normal(count, length) + 1, normal(2, length)
            vectors = round_loosely(p, p.layer_norm(*map(p.argument, (x, gain, bias)))[0], "f16")
            weights = [draw(rows, length) for rows in (160, 171)]
            p.give(*(multiply(p, vectors, p.argument(w, "f16")) for w in weights))
            exact = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * gain + bias
            self.check(p, *(exact @ w.T for w in weights), kernels="matvec", atol=0.2)

    def test_a_residual_joins_the_product_before_it_and_its_norm_those_after(self):
        p, x, old = Program(), draw(4, 512, most=1), draw(4, 512)
        first, gate, up = (draw(n, 512, most=1, seed=n) for n in (512, 130, 130))
        given = [p.argument(own, "f16") for own in (x, first, gate, -up, old)]
        total = p.map("arith.addf", p.cast(multiply(p, *given[:2]), "f16"), given[4])
        means = p.expand(p.reduce("arith.maximumf", total, "mk->m"), [[4, 1]])
        vectors = p.map("arith.subf", total, means)
        p.give(total, p.map("arith.subf", *(multiply(p, vectors, w) for w in given[2:4])))
        exact = x @ first.T + old
        rest = exact - exact.max(1, keepdims=True)
        self.check(p, exact, rest @ (gate + up).T, kernels=f"{ONE} matvec")


class ChoiceTest(OffloadTest):
    targets = TARGETS[:1]

    def test_other_products_keep_their_tiles(self):
        for count, rows, length, element in [
            (17, 256, 512, "f16"),
            (8, 256, 520, "f16"),
            (8, 128, 8192, "f16"),
            (12, 400, 10592, "f16"),
            (8, 256, 512, "f32"),
        ]:
            p, shapes = Program(), [(count, length), (rows, length)]
            p.give(multiply(p, *(p.argument(draw(*own), element) for own in shapes)))
            self.assertIn("as a product", explain(p))

    def test_a_chip_without_the_unit_says_so(self):
        p = Program()
        x = p.argument(draw(4, 512), "bf16")
        p.give(*(multiply(p, x, p.argument(draw(rows, 512), "bf16")) for rows in (128, 136)))
        said = offload(p.source(), Target.parse("sm75"))[1]
        self.assertIn("reads its matrix once for each of its 4 vectors", said)

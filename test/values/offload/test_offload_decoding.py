"""What a decoder's step needs: matrices times a vector, and attention for few queries."""

import itertools

import numpy as np
from harness import assemble, sample, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, Program, list_launches, offload
from offload.test_offload_attention import attend, hide, plain, shifted, softmax
from offload.test_offload_rows import OffloadTest, normal
from tile_ops.matmul import draw


def normalize(p, x, gain):
    """A layer norm, whose second total needs its first."""
    count = x.shape[0]
    mean = p.apply("arith.divf", p.reduce("arith.addf", x, "k->0"), count)
    rest = p.map("arith.subf", x, mean)
    variance = p.apply(
        "arith.divf", p.reduce("arith.addf", p.map("arith.mulf", rest, rest), "k->0"), count
    )
    return p.map("arith.mulf", p.map("arith.mulf", rest, p.map("math.rsqrt", variance)), gain)


@split_by_target
class MatVecTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def test_sizes_and_types(self):
        shapes = [(128, 128), (131, 200), (1100, 333), (2200, 136), (300, 4104), (129, 18000)]
        cases = [(*shape, own) for shape in shapes for own in ("bf16", "f32", "i8")]
        for rows, length, element in sample(cases, 5):
            p, w, x = Program(), draw(rows, length), draw(length, seed=1)
            product = p.contract("nk,k->n", p.argument(w, element), p.argument(x, element))
            self.check(p.give(product), w @ x, kernels="matvec")

    def test_a_norm_and_its_three_products_are_one_launch(self):
        for length in (160, 4200):
            p, x, gain = Program(), normal(length) + 1, normal(1, length)[0]
            vector = normalize(p, p.argument(x), p.argument(gain))
            weights = [normal(rows, length) for rows in (520, 130, 131)]
            p.give(*(p.contract("nk,k->n", p.argument(w), vector) for w in weights))
            exact = (x - x.mean(dtype=np.float64)) / x.std(dtype=np.float64) * gain
            self.check(p, *(w @ exact for w in weights), kernels="matvec", atol=1e-3)
        for target in self.targets:
            assemble(offload(p.source(), target)[0], target)

    def test_a_gated_layer_with_its_residual_is_two(self):
        p, x = Program(), draw(128, most=1)
        gate, up, down = draw(600, 128, most=1), draw(600, 128, most=1, seed=1), draw(128, 600)
        given = p.argument(x)
        halves = [p.contract("nk,k->n", p.argument(w), given) for w in (gate, up)]
        inner = p.map("arith.mulf", p.map("math.absf", halves[0]), halves[1])
        p.give(p.map("arith.addf", p.contract("nk,k->n", p.argument(down), inner), given))
        self.check(p, down @ (abs(gate @ x) * (up @ x)) + x, kernels="matvec matvec")

    def test_a_rotation_and_the_write_into_a_cache_are_its_epilogue(self):
        """Each place combines two rows of the matrix, which lie half a head apart."""
        p, x, w, angles = Program(), draw(136), draw(2, 6 * 32, 136), draw(2, 32)
        caches, vector = draw(2, 6, 5, 32), p.argument(x)
        keys, values = (
            p.expand(p.contract("nk,k->n", p.argument(own), vector), [[6, 32]]) for own in w
        )
        low, high = (p.slice(keys, [0, first], [6, 16]) for first in (0, 16))
        turned = p.concat([p.map("arith.negf", high), low], 1)
        terms = [
            p.map("arith.mulf", own, p.argument(a))
            for own, a in zip((keys, turned), angles, strict=True)
        ]
        results = []
        for number, own in enumerate((p.map("arith.addf", *terms), values)):
            cache = p.argument(caches[number])
            p.donations[cache.name] = number
            place = "[0, 3, 0] [6, 1, 32] [1, 1, 1]"
            text = f"tensor.insert_slice {own.name} into {cache.name}{place} : {own.type} into {{}}"
            results.append(p.make(text, cache.sizes, "f32"))
        keys, caches[1, :, 3] = (w @ x).reshape(2, 6, 32)
        caches[0, :, 3] = keys * angles[0] + np.hstack([-keys[:, 16:], keys[:, :16]]) * angles[1]
        self.check(p.give(*results), *caches, kernels="matvec")

    def test_a_shift_that_crosses_its_rows_is_no_epilogue(self):
        p, x, w = Program(), draw(136), draw(200, 136)
        product = p.contract("nk,k->n", p.argument(w), p.argument(x))
        p.give(p.map("arith.subf", p.slice(product, [1], [199]), p.slice(product, [0], [199])))
        self.check(p, np.diff(w @ x), kernels="matvec map")

    def test_a_reversed_matrix_and_a_vector_of_one_total(self):
        p, w, x = Program(), draw(130, 136), draw(136)
        matrix, vector = p.argument(w), p.argument(x)
        blank = p.empty(matrix.sizes, "f32")
        same = "%r0 = arith.addf %x0, %x0 : f32"
        [turned] = p.generic([["129 - n", "k"]], "nk", [matrix], same, [blank], list("nk"))
        total = p.reduce("arith.addf", vector, "k->0")
        [flat] = p.generic(["0"], "k", [total], same, [p.empty(vector.sizes, "f32")])
        p.give(p.contract("nk,k->n", turned, vector), p.contract("nk,k->n", matrix, flat))
        self.check(p, 2 * w[::-1] @ x, 2 * w.sum(1) * x.sum())

    def test_infinities_stay_in_their_rows(self):
        """Threads past the end of a row, or of the matrix, load its last elements again."""
        p, w, x = Program(), draw(1101, 136) * 1.0, abs(draw(136)) + 1
        w[-1, -1], w[5, -1] = np.inf, np.nan
        p.give(p.contract("nk,k->n", p.argument(w), p.argument(x)))
        self.check(p, w @ x, kernels="matvec")

    def test_a_matrix_with_its_rows_side_by_side_stays_a_reduction(self):
        p, w, x = Program(), draw(200, 160), draw(200)
        p.give(p.contract("kn,k->n", p.argument(w), p.argument(x)))
        self.check(p, x @ w, kernels="columns")

    def test_weights_are_loaded_while_an_earlier_kernel_of_the_call_ends(self):
        """The simulator would report an early load of what that kernel writes."""
        p, x, w = Program(), draw(256, most=1), draw(256, 256, most=1)
        given = p.argument(w)
        first = p.contract("nk,k->n", given, p.argument(x))
        p.give(p.contract("nk,k->n", given, first))
        self.check(p, w @ (w @ x), kernels="matvec matvec")
        flags = "--offload", "--target=sm90", "--emit=asm"
        kernels = tool("lane-compile", *flags, stdin=p.source()).stdout.split(".entry")[1:]
        loads = [own.partition("griddepcontrol.wait")[0].count("ld.global") for own in kernels]
        self.assertEqual(loads, [0, 1])


@split_by_target
class FewQueriesTest(OffloadTest):
    targets = OFFLOAD_TARGETS

    def test_long_keys_are_split(self):
        for element, keys in sample([("f16", 1100), ("bf16", 2048), ("f32", 700)], 2):
            p, expected = attend(plain, (2, 4, keys, 64, 64), element)
            self.check(p, expected, kernels="attention merge", atol=2e-3)

    def test_one_query_for_each_head(self):
        shapes = [(1, 1, 128, 64, 64), (3, 1, 700, 40, 24), (9, 1, 150, 128, 128)]
        changes = plain, hide(shifted(99), lambda i, j: j <= i + 99)
        cases = itertools.product(changes, shapes, ("f16", "bf16"), ((), (0,)))
        for case in sample(cases, 3):
            self.check(*attend(*case), kernels="attention( merge)?", atol=6e-3)
        for target in self.targets:
            assemble(offload(attend(*case)[0].source(), target)[0], target)
        self.check(*attend(plain, shapes[1], "f32"), kernels="(?!attention).*", atol=1e-5)

    def test_one_query_may_be_computed_and_its_result_too(self):
        k, v = normal(4, 200, 32) / 4, normal(4, 200, 48)
        for q in draw(32) / 4, draw(32, 4) / 4:
            p, spec = Program(), "d,b->bd" if q.ndim == 1 else "db,b->bd"
            gains = p.argument(np.arange(4.0), "f16")
            queries = p.map("arith.mulf", p.argument(q, "f16"), gains, spec=spec)
            weights = p.cast(
                p.softmax(p.contract("bd,btd->bt", queries, p.argument(k, "f16"))), "f16"
            )
            result = p.contract("bt,bte->eb", weights, p.argument(v, "f16"))
            p.give(p.concat([p.map("arith.negf", result), result], 1))
            scores = np.einsum("bd,btd->bt", q.T * np.arange(4)[:, None], k)
            exact = np.einsum("bt,bte->eb", softmax(scores), v)
            self.check(p, np.hstack([-exact, exact]), kernels=".*attention.*", atol=4e-3)

    def test_parts_that_are_wholly_hidden_add_nothing(self):
        def hide_most(p, scores, values):
            bias = np.where(np.arange(900) // 200 == 2, normal(900) * 20, -np.inf)
            return p.map("arith.addf", scores, p.argument(bias)), values + bias.astype(np.float32)

        p, expected = attend(hide_most, (3, 8, 900, 32, 48))
        self.check(p, expected, kernels="attention merge", atol=4e-3)

    def test_a_cache_is_read_only_as_far_as_a_length_on_the_device(self):
        for queries, length in sample(itertools.product((1, 4, 70), (1, 128, 300, 1200)), 3):

            def hide_rest(p, scores, values, length=length):
                body = """%j = linalg.index 0 : index
                  %key = arith.index_cast %j : index to i64
                  %r0 = arith.cmpi slt, %key, %x0 : i64"""
                blank = p.empty(scores.sizes[2:], "i1")
                [sees] = p.generic([""], "t", [p.argument(np.array(length), "i64")], body, [blank])
                hidden = f"%r0 = arith.select %x1, %x0, {p.scalar(-np.inf, 'f32')} : f32"
                values[..., length:] = -np.inf
                return p.map(hidden, scores, sees), values

            p, expected = attend(hide_rest, (2, queries, 1200, 64, 64))
            p.arrays[2][:, -(-length // 128) * 128 :] = np.nan
            self.check(p, expected, kernels="attention( merge)?", atol=2e-3)

    def test_a_split_may_be_named(self):
        p, expected = attend(plain, (2, 70, 150, 64, 64))
        self.check(p.overrule("keys = 32, split = 4"), expected, atol=2e-3)
        for target in self.targets:
            self.assertEqual(list_launches(p.source(), target), ["attention", "merge"])

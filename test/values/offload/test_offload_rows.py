"""Offloaded maps and reductions: their values, and how many kernels they take."""

import re
import unittest

import numpy as np
from harness import Target, split_by_target, tool
from offload.linalg_program import (
    OFFLOAD_TARGETS,
    Program,
    Size,
    list_kernels,
    list_launches,
    offload,
)
from tile_ops.matmul import draw

# Their schedules differ only by the wave, and by whether workgroups form clusters.
TARGETS = [t for t in OFFLOAD_TARGETS if t.chip in ("generic", "sm90", "gfx942")]
SM90 = Target.parse("sm90")
SELECTING = "%wins = arith.cmpf ogt, %x0, %o0 : TYPE\n%r0 = arith.select %wins, %x0, %o0 : TYPE"
SEARCHES = {
    "selecting": SELECTING,
    "torch": "%r0 = arith.maximumf %x0, %o0 : TYPE\n%wins = arith.cmpf ogt, %x0, %o0 : TYPE",
    "last": SELECTING.replace("ogt", "oge"),
    "propagating": """%more = arith.cmpf ugt, %x0, %o0 : TYPE
        %sound = arith.cmpf ord, %o0, %o0 : TYPE
        %wins = arith.andi %more, %sound : i1
        %r0 = arith.select %wins, %x0, %o0 : TYPE""",
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def softmax(x, axis=-1):
    powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


class OffloadTest(unittest.TestCase):
    targets = TARGETS

    def check(self, program, *expected, kernels=None, rtol=0, atol=0, flags=(), compare="close"):
        """`kernels` is a regular expression for all their kinds, in order."""
        for target in self.targets:
            shapes = [t.type for t in program.arguments]
            with self.subTest(target=target, arguments=shapes):
                actual = program.run(target, *flags, compare=compare)
                for own, wanted in zip(actual, expected, strict=True):
                    self.assertEqual(own.shape, np.shape(wanted))
                    np.testing.assert_allclose(own, wanted, rtol=rtol, atol=atol)
                if kernels is not None:
                    launches = " ".join(list_launches(program.source(), target))
                    self.assertRegex(launches, f"^({kernels})$")


@split_by_target
class MapTest(OffloadTest):
    def test_a_chain_with_broadcasts(self):
        for shape, dynamic in [
            ((5, 8), ()),
            ((7, 33), ()),
            ((7, 32), True),
            ((3, 5), True),
            ((600, 512), ()),
        ]:
            x, y, z, p = draw(*shape), draw(shape[1]), draw(shape[0], 1), Program()
            total = p.map(
                "arith.addf", p.argument(x, dynamic=dynamic), p.argument(y, dynamic=dynamic)
            )
            scaled = p.map("arith.mulf", total, p.argument(z))
            result = p.cast(p.map("arith.subf", p.map("math.absf", scaled), total), "f16")
            p.give(result, total)
            self.check(p, abs((x + y) * z) - x - y, x + y, kernels="map map" if dynamic else "map")

    def test_transposes(self):
        for shape, order, element, dynamic, kernels in [
            ((72, 200), (1, 0), "f32", (), "transpose"),
            ((136, 40), (1, 0), "f16", (), "transpose"),
            ((70, 33), (1, 0), "f32", True, "transpose transpose"),
            ((48, 32), (1, 0), "i8", True, "transpose transpose"),
            ((3, 20, 24), (2, 0, 1), "f32", (), "transpose"),
            ((3, 20, 24), (1, 0, 2), "bf16", (), "map"),
            ((2, 131, 72), (0, 2, 1), "bf16", (), "transpose"),
            ((2, 72, 131), (0, 2, 1), "f16", (0,), "transpose"),
            ((5, 3, 3, 70), (0, 3, 1, 2), "bf16", (), "transpose"),
            ((40, 18, 2, 2), (1, 2, 3, 0), "i8", (), "transpose"),
            ((19, 7, 17), (2, 1, 0), "f64", (), "transpose"),
            ((0, 33), (1, 0), "f16", True, "transpose transpose"),
        ]:
            x, p = draw(*shape, most=100), Program()
            p.give(p.transpose(p.argument(x, element, dynamic), order))
            self.check(p, x.transpose(order), kernels=kernels)

    def test_a_square_and_its_transpose(self):
        x, p = draw(40, 40), Program()
        doubled = p.apply("arith.mulf", p.argument(x), 2)
        self.check(p.give(p.map("arith.subf", doubled, doubled, spec="ab,ba->ab")), 2 * (x - x.T))


@split_by_target
class RowTest(OffloadTest):
    def test_softmax_is_one_kernel_at_any_width(self):
        for width in (1, 3, 8, 64, 100, 257, 1024, 3000, 9001, 40000, 140000):
            x, p = normal(37 if width < 2000 else 2, width) * 4, Program()
            self.check(
                p.give(p.softmax(p.argument(x))),
                softmax(x),
                kernels="rows" if width > 1 else "map",
                rtol=2e-5,
            )

    def test_softmax_of_dynamic_rows(self):
        for width in (5, 32, 33, 36, 129, 500, 1001, 2052, 20000, 33001):
            x, p = normal(3, width), Program()
            self.check(p.give(p.softmax(p.argument(x, dynamic=True))), softmax(x), rtol=2e-5)

    def test_softmax_of_columns(self):
        for shape, dynamic in [((300, 40), ()), ((50, 7), True), ((2, 100, 12), ())]:
            x, p = normal(*shape), Program()
            p.give(p.softmax(p.argument(x, dynamic=dynamic), -2))
            self.check(p, softmax(x, -2), kernels=None if dynamic else "columns", rtol=1e-5)

    def test_the_named_softmax(self):
        x, p = normal(4, 6, 40), Program()
        given = p.argument(x, dynamic=[0])
        text = (
            f"linalg.softmax dimension(2) ins({given}) outs({p.empty(given.sizes, 'f32')}) -> {{}}"
        )
        self.check(p.give(p.make(text, given.sizes, "f32")), softmax(x), kernels="rows", rtol=1e-5)

    def test_layer_norm_with_its_statistics(self):
        for shape, element in [
            ((3, 11, 384), "f32"),
            ((9, 770), "f32"),
            ((5, 4096), "bf16"),
            ((2, 50000), "f32"),
        ]:
            x, skip, gain, bias, p = *draw(2, *shape), *draw(2, shape[-1]), Program()
            given = [p.cast(p.argument(a, element), "f32") for a in (x, skip, gain, bias)]
            p.give(*p.layer_norm(p.map("arith.addf", *given[:2]), *given[2:]))
            mean = (x + skip).mean(-1, keepdims=True)
            inverse = ((x + skip).var(-1, keepdims=True) + 1e-5) ** -0.5
            expected = (x + skip - mean) * inverse * gain + bias
            self.check(p, expected, mean, inverse, kernels="rows", rtol=1e-5, atol=1e-5)

    def test_rms_norm(self):
        x, p = normal(10, 520), Program()
        given = p.argument(x, dynamic=[0])
        inverse = p.map("math.rsqrt", p.mean(p.apply("math.powf", given, 2)))
        p.give(p.map("arith.mulf", given, inverse))
        self.check(p, x / np.sqrt((x * x).mean(-1, keepdims=True)), kernels="rows", rtol=1e-5)

    def test_sums_over_any_axes(self):
        for shape, spec, kernels in [
            ((50, 300), "ab->a", "rows"),
            ((3, 70000), "ab->a", "rows"),
            ((200, 50), "ab->b", "columns"),
            ((5000, 24), "ab->b", "columns merge"),
            ((9000, 3), "ab->b", "columns merge"),
            ((700, 301), "ab->", "rows merge"),
            ((6, 5, 44), "abc->b", "rows"),
            ((6, 5, 44), "abc->ca", "columns"),
        ]:
            for dynamic in ((), True):
                x, p = draw(*shape), Program()
                p.give(p.reduce("arith.addf", p.argument(x, dynamic=dynamic), spec, 7))
                self.check(p, np.einsum(spec, x) + 7, kernels=None if dynamic else kernels)

    def test_every_kind_of_combiner(self):
        x = draw(9, 203, most=100)
        signs = np.where(x < 0, -1, 1)
        for op, element, values, start, function in [
            ("addi", "i8", x, 0, lambda a: a.sum(1).astype(np.int8)),
            ("muli", "i32", signs, 3, lambda a: 3 * a.prod(1)),
            ("mulf", "f16", signs, 3, lambda a: 3 * a.prod(1)),
            ("maxsi", "i16", x, -999, lambda a: a.max(1)),
            ("minsi", "i64", x, 999, lambda a: a.min(1)),
            ("maxui", "i32", x, 0, lambda a: a.astype(np.uint32).max(1).astype(np.int32)),
            ("minui", "i32", x, -1, lambda a: a.astype(np.uint32).min(1)),
            ("maxnumf", "bf16", x, -np.inf, lambda a: a.max(1)),
            ("minnumf", "f64", x, 999, lambda a: a.min(1)),
            ("minimumf", "f32", x, 999, lambda a: a.min(1)),
            ("andi", "i32", x | 8, -1, lambda a: np.bitwise_and.reduce(a, 1)),
            ("xori", "i32", x, 0, lambda a: np.bitwise_xor.reduce(a, 1)),
            ("ori", "i1", x > 99, 0, lambda a: a.any(1)),
        ]:
            for spec, given, kernels in (("ab->a", values, "rows"), ("ab->b", values.T, "columns")):
                p = Program()
                p.give(p.reduce(f"arith.{op}", p.argument(given, element), spec, start))
                self.check(p, function(values), kernels=kernels)

    def test_a_sum_of_negative_zeros_is_negative(self):
        x, p = np.full((3, 37), -0.0), Program()
        given = p.argument(x)
        p.give(*(p.reduce("arith.addf", given, spec, -0.0) for spec in ("ab->a", "ab->b")))
        for target in self.targets:
            self.assertTrue(np.signbit(np.concatenate(p.run(target))).all())

    def test_another_combiner_keeps_its_order(self):
        x, p = draw(20, 50), Program()
        body = "%half = arith.subf %x0, %o0 : f32\n%r0 = math.absf %half : f32"
        p.give(p.reduce(body, p.argument(x), "ab->a"))
        self.check(p, *p.run_as_loops(), kernels="ordered")

    def test_searches_match_their_loops_even_with_nan(self):
        x = draw(12, 300, most=20).astype(np.float32)
        x[0], x[1, 7], x[2, [0, 250]], x[3, -1], x[4] = -np.inf, np.nan, np.nan, np.nan, np.nan
        x[5] = np.where(np.arange(300) % 2, 0.0, -0.0)
        for name, step in SEARCHES.items():
            for spec, given, kernels in (("ab->a", x, "rows"), ("ab->b", x.T, "columns")):
                with self.subTest(name):
                    p = Program()
                    p.give(*p.search(p.argument(given), spec, step, -np.inf))
                    self.check(p, *p.run_as_loops(), kernels=kernels)

    def test_searches_of_other_types(self):
        x = draw(3, 5000, most=120)
        for element, predicate, start, function in [
            ("i8", "cmpi slt", 127, x.argmin),
            ("i64", "cmpi sgt", -999, x.argmax),
            ("i32", "cmpi ugt", 0, x.astype(np.uint32).argmax),
            ("f64", "cmpf olt", 999, x.argmin),
            ("f16", "cmpf ogt", -999, x.argmax),
        ]:
            p = Program()
            step = SELECTING.replace("cmpf ogt", predicate)
            p.give(p.search(p.argument(x, element), "ab->a", step, start)[1])
            self.check(p, function(1), kernels="rows")

    def test_a_search_of_everything(self):
        x, p = normal(200000), Program()
        p.give(*p.search(p.argument(x), "a->", SELECTING, -np.inf))
        self.check(p, x.max(), x.argmax(), kernels="rows merge")

    def test_a_very_long_row_is_split(self):
        x, p = normal(1100000), Program()
        self.check(
            p.give(p.softmax(p.argument(x))), softmax(x), kernels="rows rows rows", rtol=2e-5
        )

    def test_a_matrix_times_a_vector(self):
        m, v = draw(70, 520), draw(520)
        for spec, given, kernels in (("mk,k->m", m, "rows"), ("km,k->m", m.T, "columns merge")):
            p = Program()
            product = p.contract(spec, p.argument(given, "f16"), p.argument(v, "f16"))
            self.check(p.give(p.map("math.absf", product)), abs(m @ v), kernels=kernels)

    def test_a_loop_that_turns_out_to_have_no_steps_keeps_the_old_values(self):
        p = Program()
        x, old = p.argument(np.zeros((4, 0)), dynamic=[1]), p.fill(7, [Size(4)], "f32")
        p.give(*p.generic(["ab"], "a", [x], "%r0 = arith.negf %x0 : f32", [old]))
        self.check(p, np.full(4, 7))

    def test_empty_tensors(self):
        for shape in ((0, 5), (5, 0), (0, 0)):
            for dynamic in ((), True):
                x, p = np.zeros(shape), Program()
                given = p.argument(x, dynamic=dynamic)
                sums = [
                    p.reduce("arith.addf", given, spec, 2) for spec in ("ab->a", "ab->b", "ab->")
                ]
                p.give(p.softmax(given), p.transpose(given, (1, 0)), *sums)
                self.check(p, x, x.T, x.sum(1) + 2, x.sum(0) + 2, 2)


@split_by_target
class ScheduleTest(OffloadTest):
    def count_loops(self, program):
        """Leaves out those in a branch, which only a sum that is not finite takes."""
        [(_, kernel)] = list_kernels(program.source(), SM90)
        indent = kernel.rpartition("\n")[2]
        return len(re.findall(rf"\n{indent}(\S+ = )?scf.for", kernel))

    def test_a_softmax_that_is_not_held_is_read_twice(self):
        x = normal(7, 3000) * 30
        x[5] -= 3000
        x[0, :2000], x[1], x[2, 5], x[3, 2999], x[4] = (
            -np.inf,
            -np.inf,
            np.nan,
            np.inf,
            np.finfo("f4").min,
        )
        for values, axis in [(x, -1), (x[:, :-1], -1), (x.T, 0)]:
            with np.errstate(invalid="ignore"):
                wanted = softmax(values, axis)
            p = Program()
            p.give(p.softmax(p.argument(values.copy()), axis)).overrule("threads = 16")
            self.check(p, wanted, kernels="rows" if axis else "columns", rtol=3e-5, atol=1e-37)
            self.assertEqual(self.count_loops(p), 2)

    def test_a_norm_that_is_not_held_is_read_twice_and_keeps_its_digits(self):
        x, p = normal(3, 5004), Program()
        x[0] += 3000
        x[1, 0] = 1e4
        ones = p.argument(np.ones(5004))
        p.give(p.layer_norm(p.argument(x), ones, ones)[2])
        expected = (x.astype(np.float64).var(1, keepdims=True) + 1e-5) ** -0.5
        self.check(p.overrule("threads = 8"), expected, rtol=2e-5)
        self.assertEqual(self.count_loops(p), 1)

    def test_a_long_row_of_halves_rounds_each_square(self):
        x, p = np.full((2, 512), 3.03, np.float16), Program()
        given = p.argument(x, "f16")
        less = p.map("arith.subf", given, p.reduce("arith.minimumf", given, "ab->a0", 0.01))
        squares = p.cast(p.map("arith.mulf", less, less), "f32")
        p.give(p.reduce("arith.addf", squares, "ab->a")).overrule("threads = 2")
        expected = np.square(x - np.float16(0.01)).sum(1, np.float32)
        self.check(p, expected, kernels="rows")

    def test_a_schedule_can_be_named(self):
        x = normal(5, 2000)
        for schedule, kernels in [
            ("threads = 192", "rows"),
            ("threads = 64, split = 3", "rows rows rows"),
            ("threads = 1", "rows"),
        ]:
            p = Program()
            p.give(p.softmax(p.argument(x))).overrule(schedule)
            self.check(p, softmax(x), kernels=kernels, rtol=2e-5)

    def test_a_thread_takes_several_short_rows(self):
        for width, dynamic, schedule in [
            (9, (), ""),
            (12, (0,), ""),
            (21, (), "threads = 16, rows = 8"),
        ]:
            x, gain, bias = normal(1201, width), normal(width), normal(width) / 2
            x, p = x.astype(np.float16), Program()
            wide = p.cast(p.argument(x, "f16", dynamic), "f32")
            p.give(*p.layer_norm(wide, p.argument(gain), p.argument(bias))[:2])
            p = p.overrule(schedule) if schedule else p
            mean = x.astype(np.float64).mean(1, keepdims=True)
            deviation = np.sqrt(x.astype(np.float64).var(1, keepdims=True) + 1e-5)
            self.check(p, (x - mean) / deviation * gain + bias, mean, kernels="rows", atol=1e-5)
            said = tool("lane-opt", "--lane-offload=target=sm90 explain", stdin=p.source()).stderr
            self.assertEqual("rows together" in said, width != 12)

    def test_peers_hold_a_row_that_no_workgroup_can(self):
        if SM90 not in self.targets:
            return
        x = normal(2, 100000)
        for schedule in ("", "threads = 256, peers = 16"):
            p = Program()
            p.give(p.softmax(p.argument(x)))
            p = p.overrule(schedule) if schedule else p
            np.testing.assert_allclose(p.run(SM90)[0], softmax(x), rtol=2e-5)
            self.assertEqual(self.count_loops(p), 0)

    def test_a_softmax_of_16_bits_takes_the_hardwares_exponential(self):
        x, p = normal(9, 520).astype(np.float16), Program()
        p.give(p.cast(p.softmax(p.cast(p.argument(x, "f16"), "f32")), "f16"))
        self.check(p, softmax(x), rtol=6e-4, atol=4e-8, compare="half")
        self.assertRegex(offload(p.source(), SM90)[0], "math.exp .*afn")

    def test_a_softmax_of_f32_keeps_its_tiny_results(self):
        """The hardware's exponential would give 0."""
        x, p = np.tile([0, -90.0], (3, 1)), Program()
        self.check(p.give(p.softmax(p.argument(x))), softmax(x), rtol=1e-4, compare="bits")

    def test_quotients_of_16_bits_are_exact(self):
        x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(16, -1)
        y = np.array(
            [0, -0.0, np.inf, np.nan, 6e-8, 3, 6, 10, 0.1, -7, 65504, 1.414, 5.657, 1023, 2047, 12],
            np.float16,
        )
        p = Program()
        given, divisors = (
            p.argument(x, "f16"),
            p.argument(np.tile(y[:, None], (1, x.shape[1])), "f16"),
        )
        p.give(
            p.map("arith.divf", given, p.reduce("arith.minimumf", divisors, "ab->a0", "0x7C00")),
            *(p.apply("arith.divf", given, number) for number in (5.65625, 14)),
        )
        with np.errstate(all="ignore"):
            self.check(
                p, x / y[:, None], x / np.float16(5.65625), x / np.float16(14), compare="bits"
            )

    def test_a_tiny_sum_of_exponentials_is_divided_by(self):
        x, p = np.full((2, 8), -95, np.float32), Program()
        given = p.argument(x)
        powers = p.map(
            "math.exp", p.map("arith.subf", given, p.reduce("arith.maximumf", given, "ab->a0", 0))
        )
        self.check(
            p.give(p.map("arith.divf", powers, p.reduce("arith.addf", powers, "ab->a0"))),
            x * 0 + 1 / 8,
        )


class RefusalTest(unittest.TestCase):
    def test_a_bad_schedule_is_refused(self):
        for schedule, chip, message in [
            ("peers = 2", "sm90", "it needs threads = "),
            ("threads = 48", "sm90", "a multiple of 32"),
            ("threads = 128, peers = 3", "sm90", "peers must be a power of 2"),
            ("threads = 128, peers = 2", "gfx942", "its peers must be from 1 to 1"),
            ("tile = [16, 16, 16]", "sm90", "the fields are threads, peers, rows, split"),
            ("threads = 64, rows = 2", "sm90", "need contiguous rows, at most 32 threads"),
        ]:
            p = Program()
            source = p.give(p.softmax(p.argument(normal(4, 64)))).overrule(schedule).source()
            said = tool(
                "lane-opt", f"--lane-offload=target={chip}", stdin=source, check=False
            ).stderr
            self.assertRegex(
                said, rf"<stdin>:\d+:\d+: error: this lane.schedule cannot serve.*{message}"
            )

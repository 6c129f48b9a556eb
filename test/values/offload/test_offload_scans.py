"""Offloaded scans, sorts, top-k and scatters: their values, and how many kernels they take."""

import numpy as np
from harness import split_by_target
from offload import tensor_ops
from offload.linalg_program import Size, from_array, offload, to_array
from offload.tensor_ops import TensorOps, compare, order
from offload.test_offload_rows import SM90, OffloadTest, normal

REPLACE = "%r0 = arith.bitcast %y0 : f32 to f32"
# Two affine maps, one after the other.
COMPOSE = """%r0 = arith.muli %x0, %y0 : i32
    %scaled = arith.muli %x1, %y0 : i32
    %r1 = arith.addi %scaled, %y1 : i32"""


def small(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape)


def places(most, *shape):
    return np.random.default_rng(shape).integers(0, most, shape)


@split_by_target
class ScanTest(OffloadTest):
    def test_any_axis_and_size(self):
        shapes = [(37, 8), (3, 1000), (2, 4099), (5, 1), (0, 4), (4, 0), (70, 64), (3, 50, 12)]
        for shape, dynamic in zip(shapes, [(), True] * 4, strict=True):
            p, x = TensorOps(), small(*shape)
            given = p.argument(x, dynamic=dynamic)
            p.give(*(p.scan([given], axis, "arith.addf")[0] for axis in range(len(shape))))
            self.check(p, *(x.cumsum(axis) for axis in range(len(shape))))

    def test_long_rows_are_linked(self):
        for shape, axis in ((1, 70001), 1), ((9000, 4), 0):
            p, x = TensorOps(), small(*shape)
            p.give(*p.scan([p.argument(x, "i64")], axis, "arith.addi"))
            self.check(p, x.cumsum(axis), kernels="clear scan")

    def test_deep_trees_of_tiles_keep_the_order(self):
        for shape, axis, words, schedule in (
            ((2, 4500), 1, "", "threads = 64, block = 64"),
            ((700, 3), 0, "reverse", "threads = 4, block = 64"),
        ):
            p, pair = TensorOps(), np.stack([small(*shape) * 2 + 1, places(99, *shape)])
            inputs = [p.argument(own, "i32") for own in pair]
            p.give(*p.scan(inputs, axis, COMPOSE, words, (), f"{schedule}, steps = 1, linked = 1"))
            totals = tensor_ops.scan(
                lambda x, y: np.stack([x[0] * y[0], x[1] * y[0] + y[1]]),
                pair.astype(np.int32),
                axis + 1,
                words,
            )
            self.check(p, *totals)

    def test_floats_repeat_under_any_order_of_workgroups(self):
        p = TensorOps()
        schedule = "threads = 64, block = 64, steps = 1, linked = 1"
        p.give(*p.scan([p.argument(normal(20000))], 0, "arith.addf", schedule=schedule))
        for target in self.targets:
            runs = [p.run(target, simulator=["--schedule", str(seed)])[0] for seed in range(3)]
            self.assertEqual(len({own.tobytes() for own in runs}), 1)
            np.testing.assert_allclose(runs[0], normal(20000).cumsum(dtype=float), atol=1e-3)

    def test_halves_are_summed_in_f32(self):
        p = TensorOps()
        p.give(*p.scan([p.argument(np.ones(1024), "bf16")], 0, "arith.addf"))
        self.check(p, np.arange(1, 1025), rtol=2**-8)

    def test_maps_before_and_after_share_the_kernel(self):
        p, x, start = TensorOps(), small(6, 200), small(6)
        given = p.argument(x)
        squares = p.map("arith.mulf", given, given)
        sums = p.scan([squares], 1, "arith.addf", "exclusive reverse", [p.argument(start)])[0]
        p.give(p.map("arith.subf", sums, given), sums)
        expected = tensor_ops.scan(np.add, x * x, 1, "exclusive reverse", start)
        self.check(p, expected - x, expected, kernels="scan")


@split_by_target
class SortTest(OffloadTest):
    def check_sort(self, x, of, predicate, k=None, axis=1, dynamic=(), kernels=None):
        p, x = TensorOps(), from_array(to_array(x, of), of)
        keys = p.argument(x, of, dynamic)
        inputs = [keys, p.count(keys.sizes, axis)]
        p.give(*p.sort(inputs, axis, compare(predicate, of), k and Size(k)))
        ranked = x.view(f"u{x.itemsize}") if predicate[0] == "u" else x
        found = order(ranked, axis, "g" in predicate).take(range(k or x.shape[axis]), axis)
        expected = np.take_along_axis(x, found, axis)
        self.check(p, expected, found, kernels=kernels)
        for target in self.targets:
            np.testing.assert_array_equal(np.signbit(p.run(target)[0]), np.signbit(expected))

    def draw_wild(self, *shape):
        x = np.round(normal(*shape) * 8)
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
        return np.where(places(9, *shape) == 0, np.resize(special, shape), x)

    def test_each_way_is_stable_and_puts_nan_last(self):
        for length, of, predicate, kernels in (
            (7, "f32", "ole", "sort"),
            (300, "bf16", "oge", "sort"),
            (1100, "f32", "ogt", "sort"),
            (4200, "f32", "olt", "clear digits sort sort sort"),
            (4100, "f16", "oge", "clear digits sort sort"),
            (2100, "f64", "ole", "clear digits sort sort sort"),
        ):
            self.check_sort(self.draw_wild(2, length), of, predicate, kernels=kernels)

    def test_integers(self):
        self.check_sort(small(40, 9) << 60, "i64", "sgt", axis=0)
        self.check_sort(small(1, 5000), "i8", "ult")
        self.check_sort(small(3, 600), "i32", "ugt", dynamic=True)
        self.check_sort(small(3, 0), "i16", "slt", dynamic=True)

    def test_top_k(self):
        for shape, of, k, kernels in (
            ((9, 64), "f32", 2, "sort"),
            ((3, 1000), "bf16", 50, "top"),
            ((2, 700), "f64", 1, "top"),
            ((1, 30001), "f32", 256, "(select )+top"),
            ((1, 900), "f32", 300, "sort"),
        ):
            self.check_sort(self.draw_wild(*shape), of, "oge", k, kernels=kernels)
        self.check_sort(np.arange(9000.0)[None], "f32", "ogt", 40, dynamic=True)
        self.check_sort(np.zeros((2, 5000)), "f32", "olt", 33)

    def test_a_sort_and_a_slice_are_a_top_k(self):
        p, x = TensorOps(), normal(2, 1500)
        keys = p.apply("arith.mulf", p.argument(x), 2)
        best = p.slice(p.sort([keys], 1, "arith.cmpf oge,")[0], [0, 0], [2, 20])
        p.give(p.map("arith.negf", best))
        self.check(p, np.sort(-2 * x)[:, :20], kernels="top")

    def test_any_other_comparator_is_merged_with_a_remark(self):
        body = """%less = arith.cmpi slt, %x0, %y0 : i32
            %same = arith.cmpi eq, %x0, %y0 : i32
            %more = arith.cmpi sgt, %x1, %y1 : i32
            %r0 = arith.select %same, %more, %less : i1"""
        p, x, y = TensorOps(), small(3, 77), places(4, 3, 77)
        first = p.argument(x, "i32")
        p.give(p.sort([first, p.argument(y, "i32"), p.count(first.sizes, 1)], 1, body)[2])
        self.check(p, np.lexsort((-y, x)))
        self.assertIn("slow merge sort", offload(p.source(), SM90)[1])


@split_by_target
class ScatterTest(OffloadTest):
    def start(self, old, updates, at, body, dynamic=(), unique=False):
        p = TensorOps()
        table, rows = p.argument(old, dynamic=dynamic), p.argument(updates, dynamic=dynamic)
        p.donations[table.name] = 0
        return p.give(p.scatter(table, rows, [p.argument(at, "i64", dynamic)], [0], body, unique))

    def test_repeated_rows(self):
        old, updates, at = small(11, 24), small(600, 24), places(7, 600)
        for body, function, dynamic, kernels in (
            ("arith.addf", np.add, (), "sort scan"),
            ("arith.maximumf", np.maximum, True, None),
            (REPLACE, lambda _, y: y, (), "sort map"),
            ("%r0 = arith.subf %y0, %x0 : f32", lambda x, y: y - x, (), None),
        ):
            expected = tensor_ops.scatter(function, old, updates, [at], [0])
            self.check(self.start(old, updates, at, body, dynamic), expected, kernels=kernels)

    def test_a_histogram(self):
        at = places(5, 30000)
        self.check(self.start(np.zeros(5), np.ones(30000), at, "arith.addf"), np.bincount(at))

    def test_unique_rows_are_one_launch_in_place(self):
        old, updates, at = small(50, 16), small(3, 16), np.array([49, 0, 7])
        p = self.start(old, updates, at, "arith.addf", unique=True)
        self.check(p, tensor_ops.scatter(np.add, old, updates, [at], [0]), kernels="map")

    def test_an_index_out_of_range_is_reported(self):
        for target in self.targets:
            for index, unique in (5, False), (-1, False), (1 << 32, False), (5, True), (-1, True):
                at = np.array([0, index])
                p = self.start(small(5, 4), small(2, 4), at, "arith.addf", unique=unique)
                with self.assertRaisesRegex(AssertionError, "an index must lie within"):
                    p.run(target, bundles=False)

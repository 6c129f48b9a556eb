"""Tile programs whose values need several layouts, on every kind of chip, against NumPy."""

import operator
import re
import unittest

import numpy as np
from harness import BUNDLE, Target, run, split_by_target, tool
from tile_ops.matmul import TILE_TARGETS, Matmul
from tile_ops.tile_kernels import TileKernel, check_kernels, write_module

# Accumulators as operands. With 128 rows and 4 subgroups, each chip takes its best instruction.


def product_as_a(k):
    first = k.multiply(k.tile((128, 16)), k.tile((32, 16)))
    k.expect(k.multiply(k.to_tile(first), k.tile((32, 16)), transposed="b"))


def product_as_b(k):
    first = k.multiply(k.tile((128, 16)), k.tile((16, 16)))
    k.expect(k.multiply(k.tile((16, 128)), k.to_tile(first), transposed="b"))


def rounded_operands(k):
    # Above 2048, f16 lacks the odd integers.
    k.expect(k.multiply(k.to_tile(k.acc((128, 16), most=5000)), k.to_tile(k.acc((16, 16), "f16"))))
    k.expect(k.multiply(k.to_tile(k.acc((128, 16), "f16")), k.to_tile(k.acc((16, 16), most=5000))))


def one_tile_as_a_and_b(k):
    tile = k.to_tile(k.acc((32, 32)), "bf16")
    k.expect(k.multiply(tile, tile, k.multiply(tile, tile), transposed="a"))


def bytes_as_a(k):
    first = k.multiply(k.tile((128, 32), "i8", 1), k.tile((32, 32), "i8"))
    k.expect(k.multiply(k.to_tile(k.cast("trunci", first, "i8"), "i8"), k.tile((16, 32), "i8")))


def small_floats_as_a(k):
    k.expect(k.multiply(k.to_tile(k.acc((128, 32)), "f8E4M3FN"), k.tile((16, 32), "f8E4M3FN")))


def dequantized_operands(k):
    def dequantize(rows):
        weights, scales = k.to_acc(k.tile((rows, 32), "i8", 127), "i8"), k.acc((rows, 1), "f16")
        body = "%w = arith.sitofp %a : i8 to f16\n%r = arith.mulf %w, %b : f16"
        return k.to_tile(k.map([weights, scales], "f16", weights.values * scales.values, body))

    k.expect(k.multiply(dequantize(128), dequantize(16)))


# Several accumulators.


def unlike_products(k):
    floats = k.multiply(k.tile((128, 16), "bf16"), k.tile((16, 16), "bf16"), k.acc((128, 16)))
    integers = k.multiply(k.tile((16, 32), "i8", 127), k.tile((64, 32), "i8", 127))
    k.expect(floats)
    k.expect(integers)
    k.expect(k.to_acc(k.tile((32, 48)), "f32"))


def loads_past_the_edges(k):
    values = k.draw((2, 21, 37), 99)
    padded = np.pad(values[1], 32)
    source = k.descriptor(values, "f16", (32, 32))
    for row, column, element in [(0, 0, "f16"), (-3, 9, "f32"), (21, -8, "f32")]:
        expected = padded[32 + row :, 32 + column :][:32, :32]
        k.expect(k.load_at(source, (1, row, column), element, expected))


def rows_and_columns(k):
    product = k.multiply(k.tile((128, 16)), k.tile((32, 16)))
    rows, columns = k.acc((128, 1)), k.acc((1, 32))
    values = product.values * rows.values + columns.values
    k.expect(k.map([product, rows, columns], "f32", values, "%r = math.fma %a, %b, %c : f32"))
    # No operand has the shape of this result.
    k.expect(k.add(k.sum(product, "m"), k.sum(product, "n")))
    k.expect(k.add(k.sum(k.sum(product, "n"), "m"), columns))


# Changes of layout.


def sums_for_another_product(k):
    # With tcgen05, each lane holds all the sums of the columns.
    b = k.tile((16, 16))
    sums = k.sum(k.multiply(k.tile((128, 16)), b), "m")
    k.expect(k.add(k.multiply(k.tile((64, 16)), b), sums))


def unlike_products_that_meet(k):
    # Most chips multiply these two types with different units.
    halves, bytes_ = (
        k.multiply(k.tile((128, 32), of), k.tile((16, 32), of)) for of in ("f16", "f8E5M2FNUZ")
    )
    k.expect(k.add(halves, bytes_))


def split_rows_as_a(k):
    # Two subgroups share each row of the first product, and each needs all of it for the second.
    first = k.multiply(k.tile((32, 16)), k.tile((32, 16)))
    k.expect(k.multiply(k.to_tile(first), k.tile((32, 32))))


# Rings.


def rings_that_advance_apart(k):
    """One tile is kept, while a ring of three stages advances twice as fast as one of two."""
    kept, often, seldom = k.tile((128, 16)), k.draw((4, 16, 16), 3), k.draw((2, 128, 16), 3)
    fast, slow = (k.descriptor(x, "f16", x.shape[1:]) for x in (often, seldom))
    fast_ring, slow_ring, total = k.ring(fast, 3), k.ring(slow, 2), None
    for ring, source, number in [(fast_ring, fast, 0), (slow_ring, slow, 0), (fast_ring, fast, 1)]:
        k.start_load(ring, source, number, 0, 0)
    for step in range(4):
        if step < 2:
            k.start_load(fast_ring, fast, step + 2, 0, 0)
        if step == 1:
            k.start_load(slow_ring, slow, 1, 0, 0)
        b = k.wait(fast_ring, "f16", often[step])
        a = k.wait(slow_ring, "f16", seldom[step // 2]) if step % 2 else kept
        total = k.multiply(a, b, total)
    k.expect(total)


def tiles_of_one_row(k):
    """The last comes from an accumulator, and is shorter than a subgroup's copy."""
    for length, element in (64, "f32"), (256, "f16"), (16, "f16"):
        total = k.multiply(k.tile((128, 16)), k.tile((length, 16)))
        tile = k.tile((1, length), element) if length > 16 else k.to_tile(k.acc((1, length)))
        row = k.to_acc(tile, "f32")
        k.expect(
            k.map([total, row], "f32", total.values + row.values, "%r = arith.addf %a, %b : f32")
        )
    k.expect(k.to_acc(k.tile((1, 16), "i8"), "i8"))


def streams_from_a_table(k):
    """A tile of one stream is kept for two of another. Some places are past the edges."""
    a, b = k.draw((128, 32), 3), k.draw((70, 16), 3)
    columns, rows = [16, 0], [48, 3, 60, -5]
    sources = k.descriptor(a, "f16", (128, 16)), k.descriptor(b, "f16", (16, 16))
    column_at, row_at, zero, total = k.table(columns), k.table(rows), k.index(0), None
    slow = k.stream(k.ring(sources[0], 1), sources[0], 2, lambda n: (zero, column_at(n)))
    fast = k.stream(k.ring(sources[1], 3), sources[1], 4, lambda n: (row_at(n), zero))
    for step, row in enumerate(rows):
        if step % 2 == 0:
            kept = k.wait(slow, "f16", a[:, columns[step // 2] :][:, :16])
        page = np.pad(b, ((16, 16), (0, 0)))[16 + row :][:16]
        total = k.multiply(kept, k.wait(fast, "f16", page), total)
    k.expect(total)


# Masks.

LIMITS = [-(2**63), -(2**32), -257, -2, -1, 0, 1, 15, 77, 254, 255, 256, 257]
LIMITS += [2**31, 2**32 + 5, 2**63 - 1]
ORDERS = ["lt", "le", "gt", "ge"]
PREDICATES = ["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)]


def compare(predicate, x, y):
    of = np.uint64 if predicate[0] == "u" else np.int64
    return getattr(operator, predicate[-2:])(x.astype(of), y.astype(of))


def expect_masks(k, acc, place, shift=None, predicates=PREDICATES):
    """For each limit, a bit for each way to compare `place` with the limit plus `shift`."""
    shape = acc.values.shape
    places = dict(zip("ij", np.indices(shape), strict=True))
    bounds = np.array(LIMITS)[:, None, None] + places.get(shift, 0)
    sides = [(f"%{place}", places[place]), ("%bound", bounds)]
    body, expected = [], np.broadcast_to(acc.values, (len(LIMITS), *shape))
    for n, (predicate, turn) in enumerate((p, turn) for p in predicates for turn in (1, -1)):
        (left, x), (right, y) = sides[::turn]
        expected = expected ^ compare(predicate, x, y) << n
        body.append(f"""%holds{n} = arith.cmpi {predicate}, {left}, {right} : index
            %bit{n} = arith.constant {1 << n} : i32
            %flipped{n} = arith.xori %bits{n}, %bit{n} : i32
            %bits{n + 1} = arith.select %holds{n}, %flipped{n}, %bits{n} : i32""")
    target, limit_at, zero = k.output(expected, "i32", shape), k.table(LIMITS), k.index(0)
    k.lines.append(f"scf.for %n = {zero} to {k.index(len(LIMITS))} step {k.index(1)} {{")
    bound = f"%bound = arith.addi {limit_at('%n')}, {f'%{shift}' if shift else zero} : index"
    text = "\n".join([bound, *body]).replace("%bits0", "%a").replace(f"%bits{len(body)}", "%r")
    k.store(k.map([acc], "i32", acc.values, text), target, "%n", zero, zero)
    k.lines.append("}")


def masks_of_rows_and_columns(k):
    expect_masks(k, k.zeros((256, 1), "i32"), "i")
    expect_masks(k, k.zeros((1, 256), "i32"), "j")


def diagonal_masks(k):
    product = k.multiply(k.tile((128, 32), "i8"), k.tile((16, 32), "i8"))
    expect_masks(k, product, "j", "i", ["sle", "ult"])
    expect_masks(k, product, "i", "j", ["sgt"])


# Sizes that are no powers of two.


def two_products(k, m, n, depth):
    first = k.multiply(k.tile((m, depth), most=1), k.tile((n, depth), most=1))
    second = k.multiply(k.to_tile(first), k.tile((n, depth)), transposed="b")
    k.expect(k.add(second, k.sum(first, "n")))


def size_80(k):
    two_products(k, 80, 16, 80)


def size_96(k):
    two_products(k, 96, 96, 16)


def size_192(k):
    two_products(k, 192, 48, 16)


def width_80(k):
    k.expect(k.multiply(k.tile((128, 48)), k.tile((48, 80)), transposed="b"))


# The others have four.
SUBGROUPS = {size_80: 5, size_96: 6, size_192: 12, masks_of_rows_and_columns: 8}


def build(target, *programs):
    kernels = [TileKernel(p.__name__, SUBGROUPS.get(p, 4) * target.wave) for p in programs]
    for program, kernel in zip(programs, kernels, strict=True):
        program(kernel)
    return kernels


@split_by_target
class LayoutTest(unittest.TestCase):
    def check(self, *programs):
        for target in TILE_TARGETS:
            with self.subTest(target=target):
                check_kernels(self, build(target, *programs), target)

    def test_accumulators_as_operands(self):
        self.check(product_as_a, product_as_b, rounded_operands, one_tile_as_a_and_b)

    def test_operands_of_8_bits(self):
        self.check(bytes_as_a, small_floats_as_a, dequantized_operands)

    def test_several_accumulators(self):
        self.check(unlike_products, loads_past_the_edges, rows_and_columns)

    def test_changes_of_layout(self):
        self.check(sums_for_another_product, unlike_products_that_meet, split_rows_as_a)

    def test_rings(self):
        self.check(rings_that_advance_apart, streams_from_a_table, tiles_of_one_row)

    def test_masks(self):
        self.check(masks_of_rows_and_columns, diagonal_masks)

    def test_sizes(self):
        self.check(size_80, size_96, size_192, width_80)

    def test_a_result_that_fills_the_registers(self):
        # 512 threads have 128 registers each, which one wgmma of 256 columns would take.
        for target in TILE_TARGETS:
            for threads in (512, 1024) if target.chip in ("sm90", "sm100", "gfx942") else ():
                with self.subTest(target=target, threads=threads):
                    Matmul(tile=(256, 256, 16), threads=threads, stages=1).check(
                        target, 250, 248, 16
                    )


@unittest.skipIf(BUNDLE, "these pick their own chips")
class ConversionTest(unittest.TestCase):
    def test_the_programs_reach_their_means_of_conversion(self):
        for chip, program, means in [
            ("sm90", product_as_a, []),
            ("gfx942", product_as_a, []),
            ("sm100", sums_for_another_product, ["moves within each subgroup"]),
            ("sm80", bytes_as_a, ["moves within each subgroup"]),
            ("sm100", unlike_products_that_meet, ["the elements pass through workgroup memory"]),
            ("gfx942", split_rows_as_a, ["the elements pass through workgroup memory"]),
        ]:
            with self.subTest(chip=chip, program=program.__name__):
                source = write_module(build(Target.parse(chip), program))
                remarks = tool(
                    "lane-opt", f"--lane-lower=target={chip} explain", stdin=source
                ).stderr
                self.assertIn("A is", remarks)
                self.assertEqual(
                    re.findall(r"to change an operand .*\], ([a-z ]+)", remarks), means
                )

    def test_renamed_registers(self):
        # All instructions order their registers alike, so this edits the IR between two steps.
        target, k = Target.parse("sm80"), TileKernel("k", 128)
        k.expect(k.acc((64, 32)))
        steps = ["--lane-settle=target=sm80", "--lane-assign-layouts"]
        assigned = tool("lane-opt", *steps, stdin=write_module([k])).stdout
        layout = (
            "[lane(8, 4), register(2, 1), subgroup(4, 1)] x "
            "[register(2, 8), lane(4, 1), register(4, 2)]"
        )
        note, of = f"{{lane_tile.layout = #lane_tile.layout<{layout}>}}", "!lane.acc<64x32xf32>"
        source, changes = re.subn(
            r"lane.acc_store (%\w+)",
            rf"%renamed = lane_tile.convert \1 {note} : ({of}) -> {of}\nlane.acc_store %renamed",
            assigned,
        )
        self.assertEqual(changes, 1)
        self.assertNotIn(layout, assigned)
        before, after = (
            re.findall("shfl|barrier", tool("lane-opt", "--lane-lower", stdin=text).stdout)
            for text in (assigned, source)
        )
        self.assertEqual(after, before)
        [result] = run(source, target, "all", [values for _, values in k.arguments], [1])
        np.testing.assert_array_equal(result, k.expected[1])

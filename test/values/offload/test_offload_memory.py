"""Tensors beside memrefs, and state that is updated in place: the values, and what they cost."""

import re
import unittest

import numpy as np
from harness import run, split_by_target, tool
from offload.linalg_program import offload
from offload.test_offload_ops import SM90, f32
from offload.test_offload_rows import TARGETS

VECTORS = "!t = tensor<4xf32>\n!m = memref<4xf32>\n"
CACHE = "!c = tensor<2x3x16x8xf32>\n!k = tensor<2x3x1x8xf32>\n"
INSERT = "tensor.insert_slice %new into %cache[0, 0, %at, 0][2, 3, 1, 8][1, 1, 1, 1] : !k into !c"
POSITION = "%e = tensor.extract %p[] : tensor<i64>\n%at = arith.index_cast %e : i64 to index"


def count_costs(source, target):
    """The launches, copies and waits of `f`."""
    said = offload(source, target, "explain")[1]
    pattern = r"summary of 'f': (\d+) launch.*, (\d+) cop\w+ and (\d+) wait"
    return tuple(map(int, re.search(pattern, said).groups()))


class CostTest(unittest.TestCase):
    def check(self, source, arguments, expected, costs=None, targets=TARGETS):
        """`expected` maps the numbers of arguments and results to their values."""
        for target in targets:
            with self.subTest(target=target):
                numbers, flags = list(expected), ["--offload"]
                actual = run(source, target, "f", arguments, numbers, compare="close", flags=flags)
                for own, wanted in zip(actual, expected.values(), strict=True):
                    self.assertEqual(own.shape, np.shape(wanted))
                    np.testing.assert_allclose(own, wanted, rtol=1e-5, atol=1e-5)
                if costs:
                    self.assertEqual(count_costs(source, target), costs)


@split_by_target
class MemoryTest(CostTest):
    def test_a_read_stays_before_a_store_of_its_memory(self):
        source = f"""{VECTORS}
        func.func @f(%w: !m, %v: !m, %g: !t) {{
          %tw = bufferization.to_tensor %w restrict writable : !m to !t
          %tv = bufferization.to_tensor %v restrict writable : !m to !t
          %step = arith.mulf %tv, %tv : !t
          %nv = linalg.add ins(%tv, %g : !t, !t) outs(%tv : !t) -> !t
          bufferization.materialize_in_destination %nv in writable %v : (!t, !m) -> ()
          %nw = linalg.sub ins(%tw, %step : !t, !t) outs(%tw : !t) -> !t
          bufferization.materialize_in_destination %nw in writable %w : (!t, !m) -> ()
          return
        }}"""
        w, v, g = (f32(4, seed=n) for n in range(3))
        self.check(source, [w, v, g], {0: w - v * v, 1: v + g}, (1, 0, 0))

    def test_a_tensor_keeps_what_its_memory_held(self):
        source = f"""{VECTORS}
        func.func @f(%m: !m, %part: tensor<1xf32>) -> (!t, !t, !t) {{
          %t = bufferization.to_tensor %m restrict writable : !m to !t
          %early = arith.addf %t, %t : !t
          %new = tensor.insert_slice %part into %t[1][1][1] : tensor<1xf32> into !t
          %change = arith.subf %new, %t : !t
          bufferization.materialize_in_destination %new in writable %m : (!t, !m) -> ()
          linalg.negf ins(%m : !m) outs(%m : !m)
          %late = arith.mulf %early, %early : !t
          return %late, %change, %new : !t, !t, !t
        }}"""
        m, new = np.float32([1, 2, 3, 4]), np.float32([1, 50, 3, 4])
        self.check(source, [m, new[1:2]], {0: -new, 2: 4 * m * m, 3: new - m, 4: new})

    def test_the_memory_of_an_argument_is_a_copy(self):
        source = f"""{VECTORS}
        func.func @f(%a: !t) -> !t {{
          %nine = arith.constant 9.0 : f32
          %m = bufferization.to_buffer %a : !t to !m
          linalg.fill ins(%nine : f32) outs(%m : !m)
          %y = bufferization.to_tensor %m restrict : !m to !t
          %r = arith.subf %y, %a : !t
          return %r : !t
        }}"""
        self.check(source, [f32(4)], {0: f32(4), 1: 9 - f32(4)})

    def test_a_donated_result_spares_the_buffer_of_its_argument(self):
        source = f"""{VECTORS}
        func.func @f(%a: !t {{lane.donate = 0}}, %out: !m) -> !t {{
          %nine = arith.constant 9.0 : f32
          %m = bufferization.to_buffer %a : !t to !m
          linalg.fill ins(%nine : f32) outs(%m : !m)
          %y = bufferization.to_tensor %m restrict : !m to !t
          %r = arith.addf %y, %y : !t
          bufferization.materialize_in_destination %y in writable %out : (!t, !m) -> ()
          return %r : !t
        }}"""
        self.check(source, [f32(4), f32(4)], {0: np.full(4, 18), 1: np.full(4, 9)})

    def test_a_fill_shows_through_a_view(self):
        source = """
        !view = memref<?xf32, strided<[1]>>
        func.func @f(%b: memref<?xf32>, %n: index) {
          %one = arith.constant 1.0 : f32
          %v = memref.subview %b[0][%n][1] : memref<?xf32> to !view
          linalg.fill ins(%one : f32) outs(%b : memref<?xf32>)
          linalg.add ins(%v, %v : !view, !view) outs(%b : memref<?xf32>)
          return
        }"""
        self.check(source, [f32(4), "index=4"], {0: [2] * 4})

    def test_a_tensor_that_is_materialized_in_a_slice_reaches_its_memory(self):
        source = f"""{VECTORS}
        func.func @f(%m: !m, %x: tensor<2xf32>) {{
          %t = bufferization.to_tensor %m restrict writable : !m to !t
          %s = tensor.extract_slice %t[1][2][1] : !t to tensor<2xf32>
          %r = bufferization.materialize_in_destination %x in %s
              : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return
        }}"""
        self.check(source, [np.float32([1, 2, 3, 4]), np.float32([8, 9])], {0: [1, 8, 9, 4]})


@split_by_target
class StateTest(CostTest):
    cache, new = f32(2, 3, 16, 8), f32(2, 3, 1, 8, seed=1)
    after = np.concatenate([cache[:, :, :5], new, cache[:, :, 6:]], 2)

    def test_a_cache_is_copied_once_or_donated(self):
        source = f"""{CACHE}
        func.func @f(%cache: !c DONATE, %new: !k, %at: index) -> !c {{
          %r = {INSERT}
          return %r : !c
        }}"""
        given = [self.cache, self.new, "index=5"]
        self.check(source.replace("DONATE", ""), given, {0: self.cache, 3: self.after}, (2, 1, 0))
        self.check(source.replace("DONATE", "{lane.donate = 0}"), given, {0: self.after}, (1, 0, 0))

    def spell_step(self):
        return f"""{CACHE}
        func.func @f(%cache: !c {{lane.donate = 0}}, %x: !k, %p: tensor<i64>) -> !c {{
          {POSITION}
          %new = arith.negf %x : !k
          %r = {INSERT}
          return %r : !c
        }}"""

    def test_the_kernel_reads_the_position(self):
        self.check(
            self.spell_step(), [self.cache, -self.new, np.array(5)], {0: self.after}, (1, 0, 0)
        )
        source = f"""{CACHE}
        !m = memref<2x3x16x8xf32>
        !v = memref<2x3x1x8xf32, strided<[384, 128, 8, 1], offset: ?>>
        func.func @f(%m: !m, %new: !k, %p: tensor<i64>) {{
          {POSITION}
          %v = memref.subview %m[0, 0, %at, 0][2, 3, 1, 8][1, 1, 1, 1] : !m to !v
          bufferization.materialize_in_destination %new in writable %v : (!k, !v) -> ()
          return
        }}"""
        self.check(source, [self.cache, self.new, np.array(5)], {0: self.after}, (1, 0, 0))

    def test_a_position_outside_the_cache_is_reported(self):
        on_host = self.spell_step().replace(POSITION, "").replace("%p: tensor<i64>", "%at: index")
        for source, position in (self.spell_step(), "i64=16"), (on_host, "index=-1"):
            source = source.replace("%p: tensor<i64>", "%n: i64").replace(
                "%e = tensor.extract %p[]",
                "%p0 = tensor.from_elements %n : tensor<i64>\n"
                "%p = math.absi %p0 : tensor<i64>\n%e = tensor.extract %p[]",
            )
            flags = ["--offload", "--target=sm90", "--entry=f", "--arg=2x3x16x8xf32"]
            flags += ["--arg=2x3x1x8xf32", f"--arg={position}"]
            result = tool("lane-run", *flags, stdin=source, check=False)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn("a slice must lie within the tensor", result.stderr + result.stdout)

    def test_a_slice_is_updated_where_it_lies(self):
        source = f"""{CACHE}
        func.func @f(%cache: !c {{lane.donate = 0}}, %x: !k, %p: tensor<i64>) -> !c {{
          {POSITION}
          %old = tensor.extract_slice %cache[0, 0, FROM, 0][2, 3, 1, 8][1, 1, 1, 1] : !c to !k
          %new = arith.addf %old, %x : !k
          %r = {INSERT}
          return %r : !c
        }}"""
        for start, row in ("%at", 5), ("2", 2):
            given = [self.cache, self.new - self.cache[:, :, row : row + 1], np.array(5)]
            self.check(source.replace("FROM", start), given, {0: self.after})
            costs = count_costs(source.replace("FROM", start), SM90)
            self.assertEqual(costs, (1 if start == "%at" else 2, 0, 0))

    def test_an_element_reaches_a_result_with_no_wait(self):
        source = """
        func.func @f(%p: tensor<i64>) -> tensor<3xi64> {
          %e = tensor.extract %p[] : tensor<i64>
          %square = arith.muli %e, %e : i64
          %r = tensor.splat %square : tensor<3xi64>
          return %r : tensor<3xi64>
        }"""
        self.check(source, [np.array(5)], {1: [25] * 3}, (1, 0, 0))

    def test_what_cannot_be_in_place_says_so(self):
        source = """
        !t = tensor<20x20xf32>
        func.func @f(%x: !t {lane.donate = 0}, %y: !t {lane.donate = 1}) -> (!t, !t, !t) {
          %e = tensor.empty() : !t
          %t = linalg.transpose ins(%x : !t) outs(%e : !t) permutation = [1, 0]
          return %t, %x, %y : !t, !t, !t
        }"""
        x, y = f32(20, 20), f32(20, 20, seed=1)
        self.check(source, [x, y], {0: x.T, 1: x, 2: y})
        self.assertIn("argument 0 is computed apart and then copied", offload(source, SM90)[1])

    def test_fifty_parameters_are_one_launch(self):
        shapes = [(n % 7 + 1, 4 * n + 3) if n % 2 else (n * n + 1,) for n in range(50)]
        types = [f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in shapes]
        arguments = [f"%p{n}: {of} {{lane.donate = {n}}}" for n, of in enumerate(types)]
        arguments += [f"%g{n}: {of}" for n, of in enumerate(types)]
        lines = [
            f"%r{n} = tensor.splat %rate : {of}\n%s{n} = arith.mulf %r{n}, %g{n} : {of}\n"
            f"%n{n} = arith.subf %p{n}, %s{n} : {of}\n"
            for n, of in enumerate(types)
        ]
        results = ", ".join(types)
        source = f"""
        func.func @f({", ".join(arguments)}, %lr: tensor<f32>) -> ({results}) {{
          %rate = tensor.extract %lr[] : tensor<f32>
          {"".join(lines)}
          return {", ".join(f"%n{n}" for n in range(50))} : {results}
        }}"""
        old, slopes = ([f32(*shape, seed=seed) for shape in shapes] for seed in (0, 1))
        expected = dict(enumerate(p - g / 2 for p, g in zip(old, slopes, strict=True)))
        self.check(source, [*old, *slopes, np.array(0.5, np.float32)], expected, (1, 0, 0))

    def test_a_loop_updates_its_state_in_place(self):
        source = f"""{VECTORS}
        func.func @f(%x: !t {{lane.donate = 0}}, %y: !t, %n: index) -> !t {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %x) -> !t {{
            %next = arith.addf %old, %y : !t
            scf.yield %next : !t
          }}
          return %r : !t
        }}"""
        x, y = f32(4), f32(4, seed=1)
        self.check(source, [x, y, "index=3"], {0: x + 3 * y}, (1, 0, 0))

    def test_a_long_chain_of_updates_takes_no_copy(self):
        """Each row follows from all before it, so no two updates can be joined."""
        whole, row, lines = "tensor<40x8xf32>", "tensor<8xf32>", []
        for n in range(1, 40):
            lines.append(f"""
              %s{n} = tensor.extract_slice %c{n - 1}[0, 0][{n}, 8][1, 1] : {whole} to tensor<{n}x8xf32>
              %t{n} = linalg.reduce {{ arith.maximumf }} ins(%s{n} : tensor<{n}x8xf32>) outs(%low : {row}) dimensions = [0]
              %u{n} = arith.addf %t{n}, %step : {row}
              %c{n} = tensor.insert_slice %u{n} into %c{n - 1}[{n}, 0][1, 8][1, 1] : {row} into {whole}""")
        source = f"""
        func.func @f(%c0: {whole} {{lane.donate = 0}}, %step: {row}) -> {whole} {{
          %low = arith.constant dense<-1.0e9> : {row}
          {"".join(lines)}
          return %c39 : {whole}
        }}"""
        x, step = f32(40, 8), np.ones(8, np.float32)
        self.check(source, [x, step], {0: x[0] + np.arange(40)[:, None]})
        self.assertEqual(count_costs(source, SM90)[1:], (0, 0))

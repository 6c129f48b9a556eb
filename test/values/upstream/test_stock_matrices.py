"""Upstream's matrix and vector ops in a kernel: their values, and that they reach the matrix unit."""

import itertools
import unittest

import numpy as np
from harness import Target, assemble, run, split_by_target, tool
from offload.linalg_program import OFFLOAD_TARGETS, to_array
from tile_ops.matmul import draw

UNITS = {
    "sm7": "mma.sync",
    "sm8": "mma.sync",
    "sm9": "mma.sync",
    "gfx9": "v_mfma",
    "gfx125": "v_wmma",
}
START = "%c0 = arith.constant 0 : index\n%c2 = arith.constant 2 : index"


def kernel(arguments, body, threads):
    block = f"attributes {{known_block_size = array<i32: {threads}, 1, 1>}}" if threads else ""
    return (
        f"gpu.module @m {{\ngpu.func @k({', '.join(arguments)}) kernel {block} {{\n"
        f"{START}\n{body}\ngpu.return\n}}\n}}"
    )


class StockMatrixTest(unittest.TestCase):
    def check(
        self, target, arguments, body, arrays, expected, waves=1, is_known=True, multiplies=True
    ):
        source = kernel(arguments, body, waves * target.wave * is_known)
        launch, last = ["--block", str(int(waves * target.wave))], len(arrays) - 1
        np.testing.assert_array_equal(run(source, target, "k", arrays, [last], launch)[0], expected)
        assemble(source, target)
        for prefix, unit in UNITS.items():
            if multiplies and target.chip.startswith(prefix):
                text = tool("lane-compile", *target.flags, "--emit=asm", stdin=source).stdout
                self.assertIn(unit, text)


@split_by_target
class SubgroupMatrixTest(StockMatrixTest):
    def multiply(self, target, shape, element, total, turned=(False, False), **options):
        """Two steps along K, carried by a loop."""
        m, n, k = shape
        a, b, c = draw(m, 2 * k), draw(2 * k, n, seed=1), draw(m, n, seed=2)
        given = [x.T.copy() if turn else x for x, turn in zip((a, b), turned, strict=True)]
        memory = [f"memref<{x.shape[0]}x{x.shape[1]}x{element.lstrip('s')}>" for x in given]
        sums, out = f'!gpu.mma_matrix<{m}x{n}x{total}, "COp">', f"memref<{m}x{n}x{total}>"
        types = [
            f'!gpu.mma_matrix<{m}x{k}x{element}, "AOp">',
            f'!gpu.mma_matrix<{k}x{n}x{element}, "BOp">',
        ]
        loads = [
            f"%f{side} = gpu.subgroup_mma_load_matrix %m{side}[{'%k, %c0' if side != turn else '%c0, %k'}] "
            f"{{leadDimension = {given[side].shape[1]} : index{', transpose' * turn}}} : {memory[side]} -> {types[side]}"
            for side, turn in enumerate(turned)
        ]
        body = f"""
          %step = arith.constant {k} : index
          %end = arith.constant {2 * k} : index
          %old = gpu.subgroup_mma_load_matrix %c[%c0, %c0] {{leadDimension = {n} : index}} : {out} -> {sums}
          %all = scf.for %k = %c0 to %end step %step iter_args(%sum = %old) -> {sums} {{
            {" ".join(loads)}
            %next = gpu.subgroup_mma_compute %f0, %f1, %sum : {", ".join(types)} -> {sums}
            scf.yield %next : {sums}
          }}
          gpu.subgroup_mma_store_matrix %all, %c[%c0, %c0] {{leadDimension = {n} : index}} : {sums}, {out}"""
        arrays = [*(to_array(x, element.lstrip("s")) for x in given), to_array(c, total)]
        arguments = [f"%m0: {memory[0]}", f"%m1: {memory[1]}", f"%c: {out}"]
        self.check(target, arguments, body, arrays, a @ b + c, **options)

    def test_products(self):
        for target in OFFLOAD_TARGETS:
            for turned in itertools.product((False, True), repeat=2):
                self.multiply(target, (16, 16, 16), "f16", "f32", turned)
            self.multiply(target, (32, 8, 16), "f16", "f16", is_known=False)
            self.multiply(target, (8, 32, 16), "si8", "i32", multiplies=target.chip != "sm75")
            self.multiply(target, (16, 16, 8), "f32", "f32", multiplies=False)

    def test_each_elementwise_op(self):
        x, y = draw(16, 16), 2 ** abs(draw(16, 16, seed=1))
        cases = {
            "f32": {"addf": x + y, "subf": x - y, "mulf": x * y, "divf": x / y, "negatef": -x,
                    "maxf": np.maximum(x, y), "minf": np.minimum(x, y)},
            "i32": {"addi": x + y, "subi": x - y, "muli": x * y, "divs": np.trunc(x / y), "negates": -x},
        }  # fmt: skip
        for target, (element, results) in itertools.product(OFFLOAD_TARGETS, cases.items()):
            matrix, memory = (
                f'!gpu.mma_matrix<16x16x{element}, "COp">',
                f"memref<?x16x16x{element}>",
            )
            lead = "{leadDimension = 16 : index}"
            lines = [
                f"%{v} = gpu.subgroup_mma_load_matrix %m{v}[%c0, %c0, %c0] {lead} : {memory} -> {matrix}"
                for v in "xy"
            ]
            for n, name in enumerate(results):
                operands = ["%x"] if name.startswith("neg") else ["%x", "%y"]
                lines += [
                    f"%n{n} = arith.constant {n} : index",
                    f"%r{n} = gpu.subgroup_mma_elementwise {name} {', '.join(operands)} : "
                    f"({', '.join([matrix] * len(operands))}) -> {matrix}",
                    f"gpu.subgroup_mma_store_matrix %r{n}, %mz[%n{n}, %c0, %c0] {lead} : {matrix}, {memory}",
                ]
            expected = np.stack(list(results.values()))
            arrays = [to_array(v, element) for v in (x[None], y[None], 0 * expected)]
            arguments = [f"%m{v}: {memory}" for v in "xyz"]
            self.check(target, arguments, "\n".join(lines), arrays, expected, multiplies=False)

    def test_a_loop_over_a_lanes_elements_in_a_function(self):
        matrix, memory = '!gpu.mma_matrix<16x16xf32, "COp">', "memref<16x16xf32>"
        function = f"""
          func.func private @square(%old: {matrix}) -> {matrix} {{
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %c8 = arith.constant 8 : index
            %new = scf.for %i = %c0 to %c8 step %c1 iter_args(%own = %old) -> {matrix} {{
              %x = gpu.subgroup_mma_extract_thread_local %own[%i] : {matrix} -> f32
              %y = arith.mulf %x, %x : f32
              %next = gpu.subgroup_mma_insert_thread_local %y, %own[%i] : f32, {matrix} -> {matrix}
              scf.yield %next : {matrix}
            }}
            return %new : {matrix}
          }}"""
        body = f"""
          %x = gpu.subgroup_mma_load_matrix %m[%c0, %c0] {{leadDimension = 16 : index}} : {memory} -> {matrix}
          %y = func.call @square(%x) : ({matrix}) -> {matrix}
          gpu.subgroup_mma_store_matrix %y, %m[%c0, %c0] {{leadDimension = 16 : index, transpose}} : {matrix}, {memory}"""
        x = draw(16, 16).astype(np.float32)
        for target in OFFLOAD_TARGETS:
            source = kernel([f"%m: {memory}"], body, target.wave).replace(
                "gpu.func", function + "\ngpu.func"
            )
            actual = run(source, target, "k", [x], [0], ["--block", str(target.wave)])[0]
            np.testing.assert_array_equal(actual, (x * x).T)


def contract(spec, types):
    maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(own)})>" for own in spec.split())
    kinds = '["parallel", "parallel", "reduction"]'
    return f"vector.contract {{indexing_maps = [{maps}], iterator_types = {kinds}}} %a, %b, %sum : {types[0]}, {types[1]} into {types[2]}"


def spell_product(spec, sizes, element, ending):
    """Each subgroup takes a matrix of its own, and two steps along K."""
    shapes = ["x".join(str(sizes[c]) for c in own) for own in spec.split()]
    total = "i32" if element == "i8" else "f32"
    types = [f"vector<{s}x{e}>" for s, e in zip(shapes, (element, element, total), strict=True)]
    memory = [f"memref<?x?x?x?x{element}>"] * 2 + [f"memref<?x?x?x{total}>"]
    zero = "0" if element == "i8" else "0.0"
    body = f"""
      %c1 = arith.constant 1 : index
      %w = gpu.subgroup_id : index
      %pad = arith.constant {zero} : {element}
      %zero = arith.constant {zero} : {total}
      %old = vector.transfer_read %c[%w, %c0, %c0], %zero : {memory[2]}, {types[2]}
      %all = scf.for %k = %c0 to %c2 step %c1 iter_args(%sum = %old) -> {types[2]} {{
        %a = vector.transfer_read %m0[%w, %k, %c0, %c0], %pad : {memory[0]}, {types[0]}
        %b = vector.transfer_read %m1[%w, %k, %c0, %c0], %pad : {memory[1]}, {types[1]}
        %next = {contract(spec, types)}
        scf.yield %next : {types[2]}
      }}
      {ending.replace("SUMS", types[2])}
      vector.transfer_write %last, %c[%w, %c0, %c0] : {types[2]}, {memory[2]}"""
    return [f"%m0: {memory[0]}", f"%m1: {memory[1]}", f"%c: {memory[2]}"], body, total


@split_by_target
class VectorTest(StockMatrixTest):
    def multiply(
        self, target, spec, shape, element, ending="", finish=lambda c: 2 * c, short=0, **options
    ):
        sizes = dict(zip("mnk", shape, strict=True))
        ending = ending or f"%last = arith.add{'i' if element == 'i8' else 'f'} %all, %all : SUMS"
        arguments, body, total = spell_product(spec, sizes, element, ending)
        left, right, out = spec.split()
        a, b = (
            draw(2, 2, *(sizes[c] - short for c in own), seed=n)
            for n, own in enumerate((left, right))
        )
        c = draw(2, *(sizes[c] - short for c in out))
        expected = finish(np.einsum(f"ws{left},ws{right}->w{out}", a, b) + c)
        arrays = [to_array(a, element), to_array(b, element), to_array(c, total)]
        self.check(target, arguments, body, arrays, expected, waves=2, **options)

    def test_contractions(self):
        for target in OFFLOAD_TARGETS:
            self.multiply(target, "mk nk mn", (16, 16, 16), "f16")
            self.multiply(target, "km kn nm", (32, 8, 16), "f16", short=3)
            self.multiply(target, "mk kn mn", (12, 20, 5), "bf16", multiplies=target.chip != "sm75")
            self.multiply(target, "mk nk mn", (16, 8, 32), "i8", multiplies=target.chip != "sm75")
            self.multiply(target, "mk kn mn", (8, 8, 2), "f16", is_known=False)
            self.multiply(target, "mk kn mn", (8, 16, 4), "f32", multiplies=False)

    def test_a_reduction_of_a_product(self):
        ending = """%low = arith.constant dense<-99.0> : vector<8xf32>
          %most = vector.multi_reduction <maxnumf>, %all, %low [0] : SUMS to vector<8xf32>
          %wide = vector.broadcast %most : vector<8xf32> to SUMS
          %last = arith.subf %all, %wide : SUMS"""
        for target in OFFLOAD_TARGETS:
            self.multiply(
                target,
                "mk nk mn",
                (12, 8, 16),
                "f16",
                ending,
                lambda c: c - c.max(1, keepdims=True),
            )

    def test_reductions(self):
        cases = [
            ("add", np.add, (4, 50), (1,)),
            ("maxsi", np.maximum, (70, 3), (0,)),
            ("xor", np.bitwise_xor, (9, 9), (0, 1)),
            ("mul", np.multiply, (7, 10), (1,)),
            ("minsi", np.minimum, (100,), (0,)),
        ]
        for target, (kind, combine, shape, axes) in itertools.product(OFFLOAD_TARGETS, cases):
            x = (draw(*shape, most=4) * 2 - 9).astype(np.int32)
            totals = np.atleast_1d(combine(combine.reduce(x, axes, np.int32), np.int32(-5)))
            whole, memory = (
                f"vector<{'x'.join(map(str, shape))}xi32>",
                f"memref<{'?x' * len(shape)}i32>",
            )
            out = f"vector<{len(totals)}xi32>"
            own, start = ("i32", "-5") if len(axes) == len(shape) else (out, "dense<-5>")
            body = f"""
              %pad = arith.constant 0 : i32
              %start = arith.constant {start} : {own}
              %x = vector.transfer_read %m[{", ".join(["%c0"] * len(shape))}], %pad : {memory}, {whole}
              %y = vector.multi_reduction <{kind}>, %x, %start {list(axes)} : {whole} to {own}
              %all = vector.broadcast %y : {own} to {out}
              %t = gpu.thread_id x
              vector.store %all, %out[%t, %c0] : memref<?x?xi32>, {out}"""
            arguments, expected = (
                [f"%m: {memory}", "%out: memref<?x?xi32>"],
                np.tile(totals, (target.wave, 1)),
            )
            self.check(target, arguments, body, [x, 0 * expected], expected, multiplies=False)


class RemarkTest(unittest.TestCase):
    def lower(self, source):
        return tool("lane-opt", "--lane-lower=target=sm90", stdin=source, check=False)

    def test_lanes_with_products_of_their_own(self):
        ending = "%last = arith.negf %all : SUMS"
        arguments, body, _ = spell_product("mk nk mn", {"m": 8, "n": 8, "k": 2}, "f16", ending)
        source = kernel(arguments, body.replace("gpu.subgroup_id : index", "gpu.thread_id x"), 32)
        self.assertIn("each thread runs all of this vector.contract", self.lower(source).stderr)
        a, c = draw(32, 2, 8, 2).astype(np.float16), np.zeros((32, 8, 8), np.float32)
        actual = run(source, Target.parse("sm90"), "k", [a, a, c], [2], ["--block", "32"])[0]
        np.testing.assert_array_equal(actual, -np.einsum("wsmk,wsnk->wmn", a, a))

    def test_a_block_that_is_no_whole_subgroup(self):
        body = """%x = arith.constant 1.0 : f32
          %m = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<16x16xf32, "COp">"""
        self.assertIn(
            "needs whole subgroups, but the block has 48", self.lower(kernel([], body, 48)).stderr
        )

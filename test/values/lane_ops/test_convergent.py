"""Like ops in two branches stay apart, and in their place, through upstream's passes and LLVM's."""

import unittest

import numpy as np
from harness import BUNDLE, TARGETS, assemble, run, split_by_target, tool

# The first and the last of these merge blocks.
STOCK = [
    "--expand-strided-metadata",
    "--control-flow-sink",
    "--loop-invariant-code-motion",
    "--cse",
    "--canonicalize=region-simplify=aggressive",
]
TURN = [3 * lane % 16 for lane in range(16)]
OTHER = [5 * lane % 16 for lane in range(16)]


def get_cases(wave):
    """The op of each side, the lanes below which are on the first, and the right values."""
    t = np.arange(wave)
    low, row = t < 16, t // 16 * 16
    cluster = "cluster(size = 16)"
    return [
        (*["lane.reduce add %one partial : i32"] * 2, 2, np.where(t < 2, 2, wave - 2)),
        (*["lane.scan add %one partial : i32"] * 2, 5, np.where(t < 5, t + 1, t - 4)),
        (*["lane.arg_reduce minsi %t, %t partial : i32, i32"] * 2, 3, np.where(t < 3, 0, 3)),
        (f"lane.shuffle idx %t, %n uniform {cluster} : i32",
         f"lane.shuffle idx %t, %m uniform {cluster} : i32", 16, row + np.where(low, 1, 2)),
        ("lane.shuffle idx %t, %n uniform partial : i32",
         "lane.shuffle idx %t, %m uniform partial : i32", 2, np.where(t < 2, 1, 2)),
        (f"lane.permute %t {TURN} : i32", f"lane.permute %t {OTHER} : i32", 16,
         row + np.where(low, 3, 5) * t % 16),
        (f"lane.permute %t {[n ^ 5 for n in range(16)]} : i32",
         f"lane.permute %t {[n ^ 6 for n in range(16)]} : i32", 16, t ^ np.where(low, 5, 6)),
    ]  # fmt: skip


def kernel(lines, wave):
    return f"""gpu.module @m {{
      gpu.func @k(%out: memref<?x{wave}xi32>, %n: i32, %m: i32) kernel
          attributes {{known_block_size = array<i32: {wave}, 1, 1>}} {{
        %one = arith.constant 1 : i32
        %id = gpu.thread_id x
        %t = arith.index_cast %id : index to i32
        {chr(10).join(lines)}
        gpu.return
    }} }}"""


def branches(n, first, second, limit, wave):
    results = 2 if "shuffle" in first or "arg_reduce" in first else 1
    return f"""%limit{n} = arith.constant {limit} : i32
      %low{n} = arith.cmpi ult, %t, %limit{n} : i32
      cf.cond_br %low{n}, ^a{n}, ^b{n}
    ^a{n}:
      %x{n}:{results} = {first}
      cf.br ^end{n}(%x{n}#0 : i32)
    ^b{n}:
      %y{n}:{results} = {second}
      cf.br ^end{n}(%y{n}#0 : i32)
    ^end{n}(%r{n}: i32):
      %row{n} = arith.constant {n} : index
      memref.store %r{n}, %out[%row{n}, %id] : memref<?x{wave}xi32>"""


@split_by_target
class ConvergentTest(unittest.TestCase):
    def check(self, lines, expected, target):
        source = kernel(lines, target.wave)
        lower = f"--lane-lower=target={target.chip} wave={target.wave}"
        arguments = [f"{len(expected)}x{target.wave}xi32", "i32=1", "i32=2"]
        for passes in ([], STOCK, [lower, *STOCK, "--convert-scf-to-cf", *STOCK]):
            with self.subTest(target=target, passes=passes[:1]):
                text = tool("lane-opt", *passes, stdin=source).stdout
                [out] = run(text, target, "k", arguments, [0])
                np.testing.assert_array_equal(out, expected)
                if not BUNDLE:
                    assemble(text, target, with_ptxas=False)

    def test_blocks_are_not_merged(self):
        for target in TARGETS:
            cases = [
                c for c in get_cases(target.wave) if target.has_partial or "partial" not in c[0]
            ]
            lines = [branches(number, *case[:3], target.wave) for number, case in enumerate(cases)]
            self.check(lines, [case[3] for case in cases], target)

    def test_ops_are_not_sunk(self):
        for target in TARGETS:
            body = f"""%sum = lane.reduce add %t : i32
              %first = arith.cmpi eq, %t, %n : i32
              scf.if %first {{
                affine.store %sum, %out[0, 0] : memref<?x{target.wave}xi32>
              }}"""
            self.check([body], [[sum(range(target.wave))] + [0] * (target.wave - 1)], target)

    def test_raw_ops_and_calls_are_not_merged(self):
        for target in TARGETS:
            if target.chip.startswith("gfx") and target.wave == 32:
                raw = "rocdl.ballot %true : i32"
            elif target.chip.startswith("sm"):
                raw = 'llvm.call_intrinsic "llvm.nvvm.activemask"() : () -> i32'
            else:
                continue
            lines = ["%true = arith.constant true", branches(0, raw, raw, 2, 32)]
            lines.append(branches(1, *["func.call @present() : () -> i32"] * 2, 3, 32))
            callee = (
                f"func.func private @present() -> i32 {{ {lines[0]} %r = {raw} return %r : i32 }}"
            )
            source = kernel(lines, 32).replace("gpu.func", callee + " gpu.func")
            [out] = run(source, target, "k", ["2x32xi32", "i32=1", "i32=2"], [0], bundles=False)
            np.testing.assert_array_equal(out, [[3] * 2 + [~3] * 30, [7] * 3 + [~7] * 29])

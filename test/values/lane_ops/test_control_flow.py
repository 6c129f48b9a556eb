"""Only the lanes that control flow brings to an op in one iteration take part."""

from harness import ValueTest, split_by_target
from kinds import Type
from lane_ops.collectives import I1, I32

INDEX = Type("index")

# Each form runs SUM on %x once for each of a lane's %n rounds, and adds up the results.
LOOPS = {
    "for": """
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0) -> i32 : i32 {
    %s = SUM
    %b = arith.addi %a, %s : i32
    scf.yield %b : i32
  }""",
    "for in if": """
  %some = arith.cmpi ne, %n, %c0 : i32
  %r = scf.if %some -> i32 {
    %q = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0) -> i32 : i32 {
      %s = SUM
      %b = arith.addi %a, %s : i32
      scf.yield %b : i32
    }
    scf.yield %q : i32
  } else {
    scf.yield %c0 : i32
  }""",
    "affine": """
  %count = arith.index_cast %n : i32 to index
  %r = affine.for %i = 0 to %count iter_args(%a = %c0) -> i32 {
    %s = SUM
    %b = arith.addi %a, %s : i32
    affine.yield %b : i32
  }""",
    "while": """
  %last, %r = scf.while (%i = %c0, %a = %c0) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %i, %a : i32, i32
  } do {
  ^bb0(%j: i32, %a: i32):
    %s = SUM
    %b = arith.addi %a, %s : i32
    %next = arith.addi %j, %c1 : i32
    scf.yield %next, %b : i32, i32
  }""",
    "branches": """
  cf.br ^head(%c0, %c0 : i32, i32)
^head(%i: i32, %r: i32):
  %more = arith.cmpi slt, %i, %n : i32
  cf.cond_br %more, ^body, ^done
^body:
  %s = SUM
  %b = arith.addi %r, %s : i32
  %next = arith.addi %i, %c1 : i32
  cf.br ^head(%next, %b : i32, i32)
^done:""",
}
SUBGROUP_SUM = "gpu.subgroup_reduce add %x : (i32) -> i32"
WORKGROUP_SUM = "gpu.all_reduce add %x {} : (i32) -> i32"


def sum_in_loop(k, form, op, groups):
    name = f"@f{len(k.functions)}"
    k.functions.append(
        f"func.func private {name}(%x: i32, %n: i32) -> i32 {{\n"
        "  %c0 = arith.constant 0 : i32\n  %c1 = arith.constant 1 : i32"
        f"{LOOPS[form].replace('SUM', op)}\n  return %r : i32\n}}"
    )
    values = [k.rng.randrange(1000) for _ in range(k.threads)]
    rounds = [k.rng.randrange(5) for _ in range(k.threads)]
    result = k.emit(
        f"func.call {name}({k.load(I32, values)}, {k.load(I32, rounds)}) : (i32, i32) -> i32"
    )
    k.last_op = f"{op} in {form}"
    k.expect(
        result,
        I32,
        [sum(values[m] * min(rounds[m], rounds[t]) for m in g) for t, g in enumerate(groups)],
    )


@split_by_target
class ControlFlowTest(ValueTest):
    def test_partial_in_loops(self):
        def build(k):
            for form in LOOPS:
                sum_in_loop(k, form, "lane.reduce add %x partial : i32", k.clusters())
                sum_in_loop(
                    k, form, "lane.reduce add %x cluster(size = 8) partial : i32", k.clusters(8)
                )

        self.on_each_target(build, needs_partial=True)

    def test_stock_reductions_in_loops(self):
        def build(k):
            for form in LOOPS:
                sum_in_loop(k, form, SUBGROUP_SUM, k.clusters())
                sum_in_loop(k, form, WORKGROUP_SUM, [range(k.threads)] * k.threads)

        self.on_each_target(build, block=(75, 1, 1), known_block=False)

    def test_partial_in_a_switch(self):
        def build(k):
            cases = [k.rng.randrange(4) for _ in range(k.threads)]
            result = k.emit(f"scf.index_switch {k.load(INDEX, cases)} -> i32")
            for label in ("case 0", "case 2", "default"):
                k.lines.append(label + " {")
                k.emit(f"scf.yield {k.emit('lane.reduce add %lane partial : i32')} : i32", 0)
                k.end()
            sides = [1 if case == 3 else case for case in cases]
            k.expect(result, I32, [
                sum(m % k.wave for m in g if sides[m] == sides[t]) for t, g in enumerate(k.clusters())
            ])  # fmt: skip

        self.on_each_target(build, needs_partial=True)

    def test_calls_under_a_branch(self):
        def build(k):
            k.functions.append(
                f"func.func private @sum(%x: i32) -> i32 {{\n%s = {SUBGROUP_SUM}\nreturn %s : i32\n}}"
            )
            flags = [k.rng.random() < 0.5 for _ in range(k.threads)]
            result = k.emit(f"scf.if {k.load(I1, flags)} -> i32 {{")
            for closing in ("} else {", "}"):
                k.emit(f"scf.yield {k.emit('func.call @sum(%lane) : (i32) -> i32')} : i32", 0)
                k.lines.append(closing)
            k.expect(result, I32, [
                sum(m % k.wave for m in g if flags[m] == flags[t]) for t, g in enumerate(k.clusters())
            ])  # fmt: skip

        self.on_each_target(build)

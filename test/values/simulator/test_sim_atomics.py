"""What atomics order: in the simulator, in the PTX, and in messages that a GPU can pass too."""

import itertools
import re
import unittest

import numpy as np
from harness import LLVM_BIN, TARGETS, Target, assemble, run, split_by_target, tool
from simulator.raw_kernel import GLOBAL, SHARED, RawKernel, RawTest

CHIPS = ("sm75", "sm90", "gfx942", "gfx1201")
ORDERINGS = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"]
# What PTX calls each scope.
SCOPES = {"": "sys", "agent": "gpu", "device": "gpu", "workgroup": "cta", "singlethread": "cta"}
FLAG = 1024


def spell(ordering, scope):
    return f'syncscope("{scope}") {ordering}' if scope else ordering


def access(k, form, base, offset, value, ordering, scope=""):
    """Adds `value` to a word that is zero, and gives the old word. A load or store does half."""
    pointer, of = k.at(base, offset), SHARED if base == "shared" else GLOBAL
    order, value = spell(ordering, scope), k.int(value)
    if form == "update":
        return k.get(f"llvm.atomicrmw add {pointer}, {value} {order} : {of}, i32")
    if form == "swap":
        pair = k.get(f"llvm.cmpxchg {pointer}, {k.int(0)}, {value} {order} monotonic : {of}, i32")
        return k.fields(pair, "!llvm.struct<(i32, i1)>", 1)[0]
    if form == "load":
        return k.get(f"llvm.load {pointer} atomic {order} {{alignment = 4}} : {of} -> i32")
    if form == "store":
        return k.do(f"llvm.store {value}, {pointer} atomic {order} {{alignment = 4}} : i32, {of}")
    if form == "volatile":
        return k.get(f"llvm.load volatile {pointer} : {of} -> i32")
    memref = "memref<?xi32>" if base == "out" else "memref<512xi32, 3>"
    words = f"%{base}_words[{k.index(f'({offset}) floordiv 4')}]"
    if form == "memref":
        return k.get(f"memref.atomic_rmw addi {value}, {words} : (i32, {memref}) -> i32")
    return k.get(f"""memref.generic_atomic_rmw {words} : {memref} {{
        ^bb0(%old: i32):
          %new = arith.addi %old, {value} : i32
          memref.atomic_yield %new : i32
        }}""")


def start(chip, threads, grid="1"):
    """A kernel with memrefs for `access`. The one in workgroup memory is a buffer of its own."""
    k = RawKernel(chip, threads, grid=grid)
    k.do("%size = memref.dim %output, %zero : memref<?xi8>")
    k.do(f"%count = arith.divui %size, {k.index(4)} : index")
    k.do("%out_words = memref.view %output[%zero][%count] : memref<?xi8> to memref<?xi32>")
    k.do("%shared_words = memref.alloca() : memref<512xi32, 3>")
    return k


def poll(k, read):
    k.do("scf.while : () -> () {")
    is_zero = k.get(f"arith.cmpi eq, {read()}, {k.int(0)} : i32")
    k.do(f"scf.condition({is_zero}) }} do {{ scf.yield }}")


def hand_over(chip, base, sends, receives, scope="", fences=("", ""), flag=FLAG):
    """The first subgroup gives the second a word for each lane, through workgroup memory."""
    k = start(chip, 128 if chip.startswith("gfx9") else 64)
    with k.when("t"):
        k.store(k.int(0), "shared", FLAG)
        k.do(f"memref.store {k.int(0)}, %shared_words[{k.index(FLAG // 4)}] : memref<512xi32, 3>")
    k.do("gpu.barrier")
    with k.when("w"):
        k.store(k.int("l + 1"), "shared", "l * 4", mark="store")
        k.do(fences[0] and f"llvm.fence {fences[0]}")
        with k.when("l"):
            access(k, sends[0], base, flag, 1, sends[1], scope)
            if flag != FLAG:
                access(k, "store", base, FLAG, 1, "monotonic")
    with k.when("w - 1"):
        poll(k, lambda: access(k, receives[0], base, FLAG, 0, receives[1], scope))
        k.do(fences[1] and f"llvm.fence {fences[1]}")
        k.store(k.load("shared", "l * 4", mark="load"), "out", "l * 4")
    return k


def send_messages(chip, forms, count):
    """In each round, each thread of an even workgroup sends a word to one of the next.

    The writer dawdles while the reader loads the word, so that a cache holds the old value.
    """
    k = start(chip, 64, grid=str(2 * count))
    for turn, (sends, receives, scope) in enumerate(forms):
        word = f"((b floordiv 2 + {turn * count}) * 64 + t) * 4"
        flag, seen = (f"{word} + {n * len(forms) * count * 256}" for n in (1, 2))
        with k.when("b mod 2"):
            with k.loop(8):
                access(k, "volatile", "out", flag, 0, "")
            k.store(k.int(42), "out", word)
            access(k, sends[0], "out", flag, 1, sends[1], scope)
        with k.when("b mod 2 - 1"):
            k.store(access(k, "volatile", "out", word, 0, ""), "out", seen)
            poll(k, lambda r=receives, f=flag, s=scope: access(k, r[0], "out", f, 0, r[1], s))
            k.store(k.load("out", word), "out", seen)
    return k


ORDERED = [
    (("memref", ""), ("memref", "")),
    (("generic", ""), ("generic", "")),
    (("update", "release"), ("update", "acquire")),
    (("update", "seq_cst"), ("load", "seq_cst")),
    (("swap", "acq_rel"), ("swap", "acquire")),
    (("store", "release"), ("load", "acquire")),
]


@split_by_target
class MessageTest(RawTest):
    def setUp(self):
        self.targets = [t for t in TARGETS if t.chip in CHIPS and t == t.parse(t.chip)]

    def delivers(self, k):
        expected = np.zeros(FLAG // 4 + 1, np.int32)
        expected[: k.wave] = np.arange(k.wave) + 1
        result, output = k.simulate([], expected.nbytes)
        self.assertEqual(result.stderr, "")
        np.testing.assert_array_equal(output.view(np.int32)[:-1], expected[:-1])

    def test_within_a_workgroup(self):
        for target in self.targets:
            for forms, base in zip(ORDERED * 2, ["shared"] * 6 + ["out"] * 2, strict=False):
                self.delivers(hand_over(target.chip, base, *forms, scope="workgroup"))
            relaxed = ("update", "monotonic"), ("volatile", "")
            self.delivers(hand_over(target.chip, "shared", *relaxed, fences=("release", "acquire")))

    def test_too_little_order_is_a_race(self):
        relaxed, ordered = ("update", "monotonic"), ("update", "acq_rel")
        cases = [
            {"sends": relaxed, "receives": ordered},
            {"sends": ordered, "receives": ("update", "release")},
            {"sends": ordered, "receives": ("volatile", "")},
            {"sends": relaxed, "receives": relaxed, "fences": ("acquire", "acquire")},
            {"sends": relaxed, "receives": relaxed, "fences": ("release", "release")},
            {"sends": ("store", "release"), "receives": ordered, "flag": FLAG + 4},
        ]
        for target in self.targets:
            narrow = [{"sends": ordered, "receives": ordered, "scope": "wavefront"}]
            for case in cases + narrow * target.chip.startswith("gfx"):
                with self.subTest(**case):
                    k = hand_over(target.chip, "shared", **case)
                    self.refuses(k, "may still be writing", "store", "load")

    def test_between_workgroups(self):
        forms = [(*pair, scope) for pair in ORDERED for scope in ("", "agent")]
        for target in self.targets:
            count = 16
            k, size = send_messages(target.chip, forms, count), len(forms) * count * 256
            arguments, launch = ["4xi8", f"{3 * size}xi8"], ["--grid", k.grid]
            [output] = run(k.source(), target, "k", arguments, [1], launch)
            words = output.view(np.int32).reshape(3, -1)
            np.testing.assert_array_equal(words, np.broadcast_to([[42], [1], [42]], words.shape))
            assemble(k.source(), target)


class PtxTest(unittest.TestCase):
    """The simulator runs LLVM IR, so only the PTX shows what the back end has made of it."""

    def find_order(self, ptx):
        """The scope and the set of orders that the first atomic has, alone or by its fences."""
        opcodes = re.findall(r"\t((?:atom|fence|(?:ld|st)\.(?:acquire|release|relaxed))\S*)", ptx)
        at = next(n for n, opcode in enumerate(opcodes) if not opcode.startswith("fence"))
        before, after = " ".join(opcodes[: at + 1]), " ".join(opcodes[at:])
        found = {
            "release": re.search(r"\.(release|acq_rel|sc)\.", before),
            "acquire": re.search(r"\.(acquire|acq_rel|sc)\.", after),
            "seq_cst": "fence.sc" in before,
        }
        scopes = set(re.findall(r"\.(cta|gpu|sys)\b", " ".join(opcodes)))
        return {order for order, is_there in found.items() if is_there}, scopes, opcodes[at]

    def check(self, chip, translate, is_stock=False):
        orderings = dict.fromkeys(["update", "swap"], ORDERINGS)
        orderings |= {"load": ["acquire", "seq_cst"], "store": ["release", "seq_cst"]}
        cases = [(f, o, s) for f in orderings for o in orderings[f] for s in SCOPES]
        cases += [("memref", "acq_rel", ""), ("generic", "acq_rel", "")]
        cases = list(itertools.product(cases, ("out", "shared")))
        functions = []
        for number, ((form, ordering, scope), base) in enumerate(cases):
            k = RawKernel(chip, 32)
            access(k, form, base, 0, 1, ordering, scope)
            functions.append(f"""gpu.func @k{number}(%out: {GLOBAL}, %shared: {SHARED},
                %out_words: memref<?xi32>, %shared_words: memref<512xi32, 3>) {{
                %zero = arith.constant 0 : index\n{chr(10).join(k.lines)}\ngpu.return }}""")
        source = "\n".join(functions).replace("(%t, %b, %zero)", "(%zero, %zero, %zero)")
        bodies = re.split(r"\.visible \.func k", translate(f"gpu.module @m {{ {source} }}"))[1:]
        self.assertEqual(len(bodies), len(cases))
        for ((form, ordering, scope), base), ptx in zip(cases, bodies, strict=True):
            wanted = {"monotonic": set(), "acquire": {"acquire"}, "release": {"release"}}.get(
                ordering,
                {"load": {"acquire"}, "store": {"release"}}.get(form, {"acquire", "release"}),
            ) | ({ordering} & {"seq_cst"})
            scope = "cta" if (form, base) == ("memref", "shared") else SCOPES[scope]
            orders, scopes, opcode = self.find_order(ptx)
            with self.subTest(chip=chip, form=form, ordering=ordering, scope=scope, base=base):
                self.assertLessEqual(wanted, orders)
                self.assertEqual(bool(wanted), bool(orders))
                if wanted:
                    self.assertIn(scope, scopes)
                if scope == "sys" and base == "out" and not is_stock:
                    self.assertIn(".sys", opcode)

    def test_our_own_pipeline(self):
        for chip in ("sm70", "sm90", "sm100"):
            flags = ["--target", chip, "--emit=asm"]
            self.check(
                chip, lambda source, flags=flags: tool("lane-compile", *flags, stdin=source).stdout
            )

    def test_a_stock_pipeline(self):
        def translate(source):
            once = tool("lane-opt", "--lane-lower=target=sm80", stdin=source).stdout
            self.assertEqual(tool("lane-opt", "--lane-lower=target=sm80", stdin=once).stdout, once)
            stock = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_80 cubin-features=+ptx78 cubin-format=isa"
            binary = tool(LLVM_BIN / "mlir-opt", stock, stdin=once).stdout.split("#gpu.object")[-1]
            return binary.replace("\\09", "\t").replace("\\0A", "\n")

        self.check("sm80", translate, is_stock=True)

    def test_each_vendor_takes_all_scopes(self):
        scopes = [*SCOPES, "block", "cluster", "wavefront", "one-as", "agent-one-as"]
        for chip in ("sm80", "sm90", "gfx942"):
            k = RawKernel(chip, 64)
            for form, scope in itertools.product(("update", "swap", "load"), scopes):
                access(k, form, "out", 0, 1, "acquire", scope)
            assemble(k.source(), Target.parse(chip))

    def test_an_unknown_scope(self):
        k = RawKernel("sm90", 32)
        access(k, "update", "out", 0, 1, "acquire", "grid")
        result = tool("lane-compile", "--target=sm90", stdin=k.source(), check=False)
        self.assertRegex(result.stderr, r':\d+:\d+: error: .* unknown syncscope "grid"; use')

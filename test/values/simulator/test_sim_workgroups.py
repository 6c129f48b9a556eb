"""Workgroups that talk to each other, and kernels that start early."""

import unittest

import numpy as np
from harness import TARGETS, Target, run, split_by_target, tool

CHIPS = [t for t in TARGETS if t.chip in ("generic", "sm75", "sm90", "gfx942", "gfx1201")]
SM90 = Target.parse("sm90")
WORDS = "memref<?xi32>"


def spell_kernel(name, body):
    return f"""gpu.func @{name}(%data: {WORDS}, %flags: {WORDS}, %out: {WORDS}) kernel {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %b = gpu.block_id x
        %t = gpu.thread_id x
        {body}
        gpu.return
    }}"""


def spell_wait(place, words="", least="%one"):
    return f"""scf.while : () -> () {{
        %seen = lane.atomic_load %flags[{place}] {words} : {WORDS} // waits
        %again = arith.cmpi slt, %seen, {least} : i32
        scf.condition(%again)
    }} do {{
        scf.yield
    }}"""


def spell_message(publish, wait):
    """The last thread of workgroup 1 has a word for that of workgroup 0."""
    return f"""%sends = arith.cmpi eq, %b, %c1 : index
        %leads = arith.cmpi eq, %t, %c0 : index
        %size = gpu.block_dim x
        %next = arith.addi %t, %c1 : index
        %last = arith.cmpi eq, %next, %size : index
        %word = arith.constant 42 : i32
        %stores = arith.andi %sends, %last : i1
        scf.if %stores {{ memref.store %word, %data[%c0] : {WORDS} }} // writes
        gpu.barrier
        scf.if %leads {{
            scf.if %sends {{ {publish} }} else {{ {wait} }}
        }}
        gpu.barrier
        %loads = arith.cmpi ugt, %last, %sends : i1
        scf.if %loads {{
            %got = memref.load %data[%c0] : {WORDS} // reads
            memref.store %got, %out[%c0] : {WORDS}
        }}"""


def spell_flag(words):
    return f"lane.atomic_store %one, %flags[%c0] {words} : {WORDS}"


def spell_chain(waits):
    """Each workgroup takes a ticket, and adds one to what the one before it has posted."""
    return f"""%ticket = lane.atomic_add %one, %data[%c0] : {WORDS}
        %own = arith.index_cast %ticket : i32 to index
        %next = arith.addi %own, %c1 : index
        {spell_wait("%own", least="%ticket") * waits}
        %before = lane.atomic_load %flags[%own] : {WORDS}
        %sum = arith.addi %before, %one : i32
        lane.atomic_store %sum, %flags[%next] : {WORDS}
        memref.store %sum, %out[%own] : {WORDS}"""


class WorkgroupTest(unittest.TestCase):
    def launch(self, target, body, grid=2, block=128, flags=(), bundles=False):
        self.source = f"gpu.module @m {{ {spell_kernel('k', body)} }}"
        shape = ["--grid", str(grid), "--block", str(block), *flags]
        arrays = [np.zeros(grid + 1, np.int32)] * 3
        return run(self.source, target, "k", arrays, [2], shape, bundles=bundles)[0]

    def expect(self, start, message, *marks):
        """The report names the line of each mark, in order."""
        with self.assertRaisesRegex(AssertionError, message) as caught:
            start()
        lines = self.source.splitlines()
        numbers = [next(n for n, line in enumerate(lines, 1) if mark in line) for mark in marks]
        self.assertRegex(str(caught.exception), "(?s)" + ".*".join(f"mlir:{n}:" for n in numbers))


@split_by_target
class TalkTest(WorkgroupTest):
    def test_a_message_from_a_later_workgroup_arrives(self):
        for target in CHIPS:
            for publish, wait in (
                (spell_flag("release"), spell_wait("%c0", "acquire")),
                ("lane.fence release\n" + spell_flag(""), spell_wait("%c0") + "lane.fence acquire"),
                (
                    f"%old = lane.atomic_add %one, %flags[%c0] release : {WORDS}",
                    spell_wait("%c0", "acquire"),
                ),
            ):
                body = spell_message(publish, wait)
                self.assertEqual(self.launch(target, body, bundles=True)[0], 42)

    def test_half_an_order_is_a_race(self):
        for target in CHIPS:
            cases = [("", "acquire"), ("release", "")]
            cases += [("release workgroup", "acquire workgroup")] * (target.chip != "generic")
            for releases, acquires in cases:
                body = spell_message(spell_flag(releases), spell_wait("%c0", acquires))
                self.expect(
                    lambda target=target, body=body: self.launch(target, body),
                    "a load reads global memory that a store of another workgroup may still be",
                    "// reads",
                    "// writes",
                )

    def test_a_kernel_with_no_atomics_is_checked_too(self):
        body = f"""%next = arith.addi %b, %c1 : index
            %got = memref.load %data[%next] : {WORDS} // reads
            memref.store %got, %data[%b] : {WORDS} // writes"""
        for target in CHIPS:
            message = "a store writes global memory that a load of another workgroup"
            self.expect(lambda t=target: self.launch(t, body), message, "// writes", "// reads")

    def test_a_chain_that_never_waits_goes_wrong(self):
        for target in CHIPS:
            right = self.launch(target, spell_chain(True), 40, 1, bundles=True)
            np.testing.assert_array_equal(right[:40], np.arange(1, 41))
            self.assertLess(self.launch(target, spell_chain(False), 40, 1)[39], 40)

    def test_a_deadlock_names_both_places(self):
        body = f"""%first = arith.cmpi eq, %b, %c0 : index
            scf.if %first {{ {spell_wait("%c0").replace("waits", "here")} }}
            else {{ {spell_wait("%c1")} }}
            lane.atomic_store %one, %flags[%b] : {WORDS}"""
        for target in CHIPS:
            self.expect(lambda t=target: self.launch(t, body), "deadlock", "// here", "// waits")

    def test_a_barrier_of_the_grid_needs_all_to_be_resident(self):
        body = f"""%old = lane.atomic_add %one, %flags[%c0] : {WORDS}
            %count = gpu.grid_dim x
            %all = arith.index_cast %count : index to i32
            {spell_wait("%c0", least="%all")}
            memref.store %all, %out[%b] : {WORDS}"""
        for target in CHIPS:
            flags = ["--multiprocessors", "1"]
            self.assertEqual(self.launch(target, body, 32, 1, flags)[0], 32)
            with self.assertRaisesRegex(AssertionError, "8 workgroups have not started"):
                self.launch(target, body, 40, 1, flags)


class InstructionTest(WorkgroupTest):
    def test_the_scope_is_the_device(self):
        body = spell_message(spell_flag("release"), spell_wait("%c0", "acquire"))
        source = f"gpu.module @m {{ {spell_kernel('k', body)} }}"
        for chip, patterns in (
            ("sm90", [r"st\.release\.gpu", r"ld\.acquire\.gpu"]),
            ("gfx942", [r"buffer_wbl2 sc1", r"buffer_inv sc1"]),
        ):
            text = tool("lane-compile", "--target", chip, "--emit=asm", stdin=source).stdout
            for pattern in patterns:
                self.assertRegex(text, pattern)


class EarlyStartTest(WorkgroupTest):
    WAIT, LET = "nvvm.griddepcontrol wait\n", "nvvm.griddepcontrol launch_dependents\n"
    WRITE = f"memref.store %one, %data[%c0] : {WORDS} // writes\n"
    READ = f"%got = memref.load %data[%c0] : {WORDS} // reads\n"
    KEEP = f"memref.store %got, %out[%c0] : {WORDS}\n"

    def queue(self, *bodies):
        launches = "\n".join(
            f"""%t{n + 1} = gpu.launch_func async [%t{n}] @m::@k{n} blocks in (%c1, %c1, %c1)
                threads in (%c1, %c1, %c1) args(%data: {WORDS}, %flags: {WORDS}, %out: {WORDS})"""
            for n in range(len(bodies))
        )
        self.source = f"""module attributes {{gpu.container_module}} {{
            gpu.module @m {{ {" ".join(spell_kernel(f"k{n}", own) for n, own in enumerate(bodies))} }}
            func.func @f(%data: {WORDS}, %flags: {WORDS}, %out: {WORDS}) {{
                %c1 = arith.constant 1 : index
                %t0 = gpu.wait async
                {launches}
                gpu.wait [%t{len(bodies)}]
                return
            }}
        }}"""
        return run(self.source, SM90, "f", [np.zeros(1, np.int32)] * 3, [2], bundles=False)[0][0]

    def test_only_what_no_earlier_kernel_writes_may_be_read_early(self):
        early = self.READ + self.WAIT + self.KEEP
        self.assertEqual(self.queue(self.WRITE, self.WAIT + self.READ + self.KEEP), 1)
        self.assertEqual(self.queue(self.WRITE, self.WAIT + self.LET, early), 1)
        for bodies in (self.WRITE, early), (self.WRITE, self.LET + self.WAIT, early):
            message = "an earlier kernel may still be writing; no griddepcontrol.wait"
            self.expect(lambda own=bodies: self.queue(*own), message, "// reads", "// writes")

    def test_an_early_store_races_with_an_earlier_load(self):
        bodies = self.READ + self.KEEP, self.WRITE + self.WAIT
        self.expect(lambda: self.queue(*bodies), "may still be reading", "// writes", "// reads")

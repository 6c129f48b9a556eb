"""Each promise of a tile op that only a run can tell gets one verdict, whatever the chip."""

import re
import unittest

from harness import TARGETS, tool

# Synchronous and asynchronous multiplies, clusters, and both wave sizes.
CHIPS = [t for t in TARGETS if t.chip in ("sm80", "sm90", "sm100", "gfx942")] or TARGETS[:1]
ARGUMENTS = ["256x16xf16", "256x16xf32", "4xindex", "1xi32"]
KERNEL = """
!A = memref<256x16xf16>
!C = memref<256x16xf32>
!table = memref<4xindex>
!in = !lane.descriptor<128x16xf16>
!out = !lane.descriptor<128x16xf32>
!tile = !lane.tile<128x16xf16>
!weights = !lane.tile<16x16xf16>
!ring = !lane.ring<!tile>
!acc = !lane.acc<128x16xf32>
gpu.module @m {
  gpu.func @k(%A: !A, %C: !C, %table: !table, %counter: memref<1xi32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0.0 : f32
    %half = arith.constant 0.5 : f16
    %t = gpu.thread_id x
    %x = gpu.block_id x
    %row = arith.muli %x, %c128 : index
    %is_first = arith.cmpi eq, %x, %c0 : index
    %in = lane.descriptor %A PEERS : !A -> !in // descriptor
    %out = lane.descriptor %C : !C -> !out
    %ring = lane.ring %c2 of %in : !in // ring
    %small = lane.descriptor %A : !A -> !lane.descriptor<16x16xf16>
    %kept = lane.ring %c1 of %small : !lane.descriptor<16x16xf16>
    lane.ring_load %kept (%c0, %c0) : !lane.ring<!weights>
    %w = lane.ring_wait %kept : !lane.ring<!weights>
    %empty = lane.acc_splat %zero : !acc
    BODY
    gpu.return // end
  }
}"""
LOAD = "lane.ring_load %ring (%c0, %c0) : !ring"
# 0 in the threads below a bound and 1 in the rest, by a way that the compiler does not follow.
UNEVEN = """%is_low = arith.cmpi ult, %t, %BOUND : index
    %own = arith.select %is_low, %c0, %c1 : index
    %cell = memref.alloca() : memref<index>
    memref.store %own, %cell[] : memref<index>
    %uneven = memref.load %cell[] : memref<index>
    %is_set = arith.cmpi eq, %uneven, %c1 : index"""


def wait(tile, ring="%ring"):
    return f"{tile} = lane.ring_wait {ring} : !ring"


def mma(result, tile, acc="%empty"):
    return f"{result} = lane.mma {tile}, %w, {acc} : !tile, !weights, !acc"


def mma_wait(result, acc, pending):
    return f"{result} = lane.mma_wait {acc} pending {pending} : !acc"


def store(acc="%empty", row="%c0"):
    return f"lane.acc_store {acc}, %out({row}, %c0) : !acc, !out"


def stream(name, count, row="%c0", before=""):
    return (
        f"{name} = lane.ring_stream {count} of %ring : !ring {{ ^bb0(%i: index): {before} "
        f"lane.yield {row}, %c0 : index, index }}"
    )


def error(line):
    return f"{line} // error"


def note(line):
    return f"{line} // note"


class MisuseTest(unittest.TestCase):
    def simulate(self, lines, grid=1, peers=""):
        """The source, and for each chip the exit code and the report."""
        source = KERNEL.replace("BODY", "\n".join(lines)).replace("PEERS", peers)
        flags = ["--entry=k", f"--grid={grid}", "--out=1=/dev/null"]
        flags += [f"--arg={argument}" for argument in ARGUMENTS]
        runs = [tool("lane-run", *t.flags, *flags, stdin=source, check=False) for t in CHIPS]
        reports = [re.findall(r"(\d+):\d+: (error|note): (.*)", run.stderr) for run in runs]
        return source, [run.returncode for run in runs], reports

    def accepts(self, *lines, **options):
        _, codes, reports = self.simulate(lines, **options)
        self.assertEqual(codes, [0] * len(CHIPS), reports)

    def refuses(self, message, *lines, at="error", also="note", **options):
        """The error, and the note if there is one, are at the lines with those comments."""
        with self.subTest(lines=lines):
            source, codes, reports = self.simulate(lines, **options)
            self.assertEqual(codes, [1] * len(CHIPS), reports)
            self.assertEqual(reports, reports[:1] * len(CHIPS))
            self.assertIn(message, reports[0][0][2])
            places = [
                (str(number), kind)
                for kind, comment in (("error", at), ("note", also))
                for number, line in enumerate(source.split("\n"), 1)
                if f"// {comment}" in line
            ]
            self.assertEqual([report[:2] for report in reports[0]], places)

    def test_a_stale_tile(self):
        start = [LOAD, wait("%a"), LOAD]
        self.accepts(*start, mma("%p", "%a"), mma_wait("%q", "%p", 0), LOAD)
        self.refuses("has been loaded again", *start, note(LOAD), error(mma("%p", "%a")))

    def test_a_stage_that_is_overwritten(self):
        self.refuses("has not been waited for", note(LOAD), LOAD, error(LOAD))
        self.refuses(
            "a multiply may still be reading; it needs a lane.mma_wait with at most 1 pending",
            LOAD, LOAD, wait("%a"), wait("%b"), note(mma("%p", "%a")), mma("%q", "%b", "%p"),
            mma_wait("%r", "%q", 2), error(LOAD), mma_wait("%s", "%r", 0),
        )  # fmt: skip

    def test_a_wait_with_no_load(self):
        self.refuses("no load to wait for", LOAD, wait("%a"), error(wait("%b")), also="ring")

    def test_a_multiply_in_flight(self):
        def loop(pending):
            return [
                LOAD, wait("%a"), "%other = lane.acc_splat %zero : !acc",
                "%p, %q = scf.for %i = %c0 to %c1 step %c1 iter_args(%u = %empty, %v = %other)",
                "    -> (!acc, !acc) {",
                mma("%first", "%a", "%u"), note(mma("%second", "%a", "%v")),
                mma_wait("%early", "%first", 1), mma_wait("%late", "%second", pending),
                "scf.yield %late, %early : !acc, !acc }",
            ]  # fmt: skip

        finish = mma_wait("%done", "%p", 0)
        self.accepts(*loop(1), store("%q"), finish)
        self.refuses("may be in flight", *loop(1), error(store("%p")), finish)
        # A wait for all multiplies makes only its own result readable.
        self.refuses("may be in flight", *loop(1), finish, error(store("%p")))

    def test_peers(self):
        shared = {"peers": "peers %c2", "grid": 2}
        self.accepts(LOAD, wait("%a"), **shared)
        own = error(note("lane.ring_load %ring (%row, %c0) : !ring"))
        self.refuses("workgroup (0, 0, 0) has another", own, wait("%a"), **shared)
        for branch, other in (("{", 1), ("{ } else {", 0)):
            lines = [f"scf.if %is_first {branch}", error(LOAD), "}"]
            self.refuses(f"workgroup ({other}, 0, 0) has none", *lines, also="end", **shared)
        self.refuses("but is 3", LOAD, wait("%a"), at="descriptor", peers="peers %c2", grid=3)

    def test_threads_that_disagree(self):
        # The threads part between subgroups, and then within one.
        for bound in ("c64", "c2"):
            uneven = UNEVEN.replace("BOUND", bound)
            self.refuses("different operands", uneven, error(store(row="%uneven")))
            _, codes, reports = self.simulate([uneven, "scf.if %is_set {", error(LOAD), "}"])
            self.assertEqual(codes, [1] * len(CHIPS))
            self.assertEqual(reports, reports[:1] * len(CHIPS))
            self.assertIn("not all threads reach", reports[0][0][2])
        value = "%value = arith.uitofp %is_set : i1 to f32"
        self.refuses(
            "different operands", uneven, value, error("%v = lane.acc_splat %value : !acc")
        )

    def test_memory_of_a_store(self):
        read = "%v = memref.load %C[%t, %c2] : !C"
        write = "memref.store %zero, %C[%t, %c1] : !C"
        keep = "%bits = arith.fptosi %v : f32 to i64\n%n = arith.index_cast %bits : i64 to index"
        keep += "\nmemref.store %n, %table[%c0] : !table"
        self.accepts(read, keep, write, "gpu.barrier", store())
        self.accepts(store(row="%c128"), read, keep, write)
        self.refuses("reads memory that a lane.acc_store", note(store()), error(read), keep)
        self.refuses("writes memory that a lane.acc_store", note(store()), error(write))
        self.refuses("writes memory", note(store()), error(store(row="%c64")))
        self.refuses("writes memory", error(note(store())), grid=2)
        # Whichever workgroup the simulator runs first.
        reader, writer = f"{error(read)}\n{keep}", note(store())
        for first, second in ((reader, writer), (writer, reader)):
            self.refuses(
                "reads memory", "scf.if %is_first {", first, "} else {", second, "}", grid=2
            )

    def test_a_store_after_an_atomic_may_follow_another_workgroup(self):
        self.accepts(
            "scf.if %is_first { memref.store %zero, %C[%t, %c1] : !C }",
            "gpu.barrier",
            "%one = arith.constant 1.0 : f32",
            "%arrived = memref.atomic_rmw addf %one, %C[%c128, %c0] : (f32, !C) -> f32",
            f"scf.if %is_first {{ }} else {{ {store()} }}",
            grid=2,
        )

    def test_sums_in_memory(self):
        add = "lane.acc_add %empty, %out(%c0, %c0) : !acc, !out"
        self.accepts(add, add, grid=2)
        load = "%v = lane.acc_load %out(%c64, %c0) : !out -> !acc"
        self.refuses("reads memory that a lane.acc_add writes", note(add), error(load))
        self.refuses("writes memory that a lane.acc_store writes", note(store()), error(add))

    def test_a_turn_that_never_comes(self):
        _, codes, reports = self.simulate(
            [
                "lane.acc_add %empty, %out(%c0, %c0) turn %c1 of %counter[%c0] : !acc, !out, memref<1xi32>"
            ]
        )
        self.assertEqual(codes, [1] * len(CHIPS))
        self.assertIn("deadlock", reports[0][0][2])

    def test_a_store_to_an_operand(self):
        halves = "lane.acc_store %empty, %in(%c64, %c0) : !acc, !in"
        self.refuses("reads memory that a lane.acc_store", note(halves), error(LOAD))

    def test_a_tile_of_a_stream(self):
        start = [stream("%s", "%c2"), wait("%a", "%s")]
        self.accepts(*start, mma("%p", "%a"), wait("%b", "%s"), mma_wait("%q", "%p", 0))
        message = "after the ring's next wait or stream"
        self.refuses(message, *start, note(wait("%b", "%s")), error(mma("%p", "%a")))
        self.refuses(
            message, *start, wait("%b", "%s"), note(stream("%none", "%c0")),
            error("%v = lane.tile_to_acc %b : !tile -> !acc"),
        )  # fmt: skip

    def test_the_waits_of_a_stream(self):
        first = wait("%a", "%s")
        self.refuses("wait number 2", note(stream("%s", "%c1")), first, error(wait("%b", "%s")))
        short = [error(stream("%s", "%c2")), first]
        self.refuses("count of 2, but its waits number 1", *short, also="end")
        self.refuses("count of 2, but its waits number 1", *short, note(stream("%next", "%c0")))

    def test_memory_of_a_stream(self):
        message, first = "writes memory that a stream loads", wait("%a", "%s")
        write = "memref.store %half, %A[%t, %c0] : !A"
        self.accepts(write, stream("%s", "%c1", "%c128"), first)
        self.refuses(message, note(stream("%s", "%c1")), first, error(write))
        read = "%n = memref.load %table[%c1] : !table"
        write = error("memref.store %c0, %table[%c1] : !table")
        self.refuses(message, note(stream("%s", "%c1", "%n", read)), first, write)
        self.refuses(message, write, "gpu.barrier", note(read), stream("%s", "%n"))
        lines = UNEVEN.replace("BOUND", "c128").split("\n")
        lines[4] = error(lines[4])
        self.refuses("workgroup or private memory", *lines, stream("%s", "%uneven"))

    def test_a_count_that_is_read_just_after_a_stage_is_freed(self):
        self.accepts(
            stream("%s", "%c1"),
            wait("%a", "%s"),
            "%v = lane.tile_to_acc %a : !tile -> !acc",
            "%n = memref.load %table[%c1] : !table",
            stream("%next", "%n"),
        )

    def test_a_load_after_a_store(self):
        load = "%v = lane.acc_load %out(%c64, %c0) : !out -> !acc"
        self.accepts(load, store("%v", "%c64"))
        self.refuses("reads memory that a lane.acc_store", note(store()), error(load))

    def test_a_window(self):
        def window(places):
            return f"""%images = memref.expand_shape %C [[0, 1], [2]] output_shape [2, 128, 16]
                    : !C into memref<2x128x16xf32>
                %window = lane.window_descriptor %images places [{places}] strides [2] before [0]"""

        def put(tap):
            return f"lane.acc_store %empty, %window(%c0, {tap}, %c0) : !acc, !out"

        of = ": memref<2x128x16xf32> -> !out"
        self.accepts(window("%c64"), of, put("%c0"), put("%c1"))
        message = "writes memory that a lane.acc_store writes"
        self.refuses(message, window("%c64"), of, note(put("%c0")), error(put("%c2")))
        many = "%many = affine.apply affine_map<(x) -> (x + 1073741824)>(%x)"
        self.refuses("spans more than 2^30", many, error(window("%many")), of)

    def test_a_table(self):
        rows = "%rows = lane.gather_descriptor %C rows %table : !C, !table -> !out"
        load = "%v = lane.acc_load %rows(%c0, %c0) : !out -> !acc"
        write = "memref.store %c0, %table[%c1] : !table"
        self.refuses("writes the table", rows, note(load), error(write))
        # All four entries are zero.
        put = "lane.acc_store %v, %rows({}, %c0) : !acc, !out".format
        self.accepts(rows, load, "%c3 = arith.constant 3 : index", put("%c3"))
        self.refuses("names row 0 twice", rows, load, error(put("%c2")))

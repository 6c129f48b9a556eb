"""The simulator's barriers, copies and fences, in kernels of the vendors' own ops."""

import numpy as np
from simulator.raw_kernel import CLUSTER, GLOBAL, SHARED, RawKernel, RawTest

# Where the kernels keep their mbarriers, and the draft of a tensor map.
FULL, EMPTY, DRAFT = 16384, 16448, 16640
PAIR = ", nvvm.cluster_dim = array<i32: 2, 1, 1>"
WORDS = np.arange(1, 1025, dtype=np.int32)


def meet(k, number, threads, op="nvvm.barrier", mark=""):
    k.do(f"{op} id = {k.int(number)} number_of_threads = {k.int(threads)} // {mark}")


def meet_in_cluster(k, relaxed=False):
    k.do(f"nvvm.cluster.arrive{'.relaxed' * relaxed} {{aligned}}\nnvvm.cluster.wait {{aligned}}")


def in_peer(k, offset):
    local, rank = k.at("shared", offset), k.int("1 - b mod 2")
    return k.get(f"nvvm.mapa {local}, {rank} : {SHARED} -> {CLUSTER}")


def pipeline(without=""):
    """Subgroup 0 fills two stages eight times, 1 and 2 empty them, and 3 ends at once."""
    k = RawKernel("sm90", 128)
    for stage in (0, 8):
        k.init(FULL + stage, 32)
        k.init(EMPTY + stage, 32 if without == "count" else 64)
    if without != "start":
        k.do("nvvm.barrier0")
    place, full, empty = "i mod 2 * 128 + l * 4", f"i mod 2 * 8 + {FULL}", f"i mod 2 * 8 + {EMPTY}"
    with k.when("w"), k.loop(8):
        if without != "empty":
            k.wait(empty, "i floordiv 2 mod 2" if without == "parity" else "1 - i floordiv 2 mod 2",
                   "producer")  # fmt: skip
        k.store(k.load("in", "i * 128 + l * 4"), "shared", place, mark="store")
        k.arrive(full)
    with k.when("w - 1", 2), k.loop(8):
        k.wait(full, "i floordiv 2 mod 2", "consumer")
        if without == "order":
            k.arrive(empty)
        k.store(k.load("shared", place, mark="load"), "out", "(w - 1) * 1024 + i * 128 + l * 4")
        if without != "order":
            k.arrive(empty)
    return k


class RolesTest(RawTest):
    def test_a_pipeline_in_any_order(self):
        for seed in range(4):
            self.gives(pipeline(), np.tile(WORDS[:256], 2), WORDS, seed=seed)

    def test_faults_of_a_pipeline_in_any_order(self):
        for seed in range(3):
            self.refuses(pipeline("order"), "may still be|overtake", seed=seed)
            self.refuses(pipeline("empty"), "may still be|overtake", seed=seed)
            self.refuses(pipeline("count"), "may still be|overtake", seed=seed)
            self.refuses(pipeline("start"), "initialised", seed=seed)
            stuck = "deadlock.*subgroup 0 .* lacks 64 of 64.*subgroups 1, 2 .* lacks 32 of 32"
            self.refuses(pipeline("parity"), stuck, "producer", "consumer", seed=seed)

    def test_a_wait_that_can_be_overtaken(self):
        # Whether the wait comes in time or too late, nothing holds the second phase back.
        for seed in range(6):
            k = RawKernel("sm90", 64)
            k.init(FULL, 32)
            k.do("nvvm.barrier0")
            with k.when("w"), k.loop(2):
                k.arrive(FULL)
            with k.when("w - 1"):
                k.wait(FULL, 0, "wait")
            self.refuses(k, "overtake", "wait", seed=seed)

    def test_seeds_change_the_order(self):
        k = RawKernel("sm90", 128)
        turn = k.get(f"llvm.atomicrmw add %out, {k.int(1)} monotonic : {GLOBAL}, i32")
        k.store(turn, "out", "t * 4 + 4")
        orders = [k.simulate([], 516, f"--schedule={n}")[1].tobytes() for n in (0, 1, 2, 3, 4, 4)]
        self.assertEqual(orders[0], np.int32([128, *range(128)]).tobytes())
        self.assertGreater(len(set(orders)), 2)
        self.assertEqual(orders[-1], orders[-2])

    def test_waits_that_poll(self):
        for op, by_state in [("test.wait", True), ("test.wait", False), ("try_wait", False)]:
            k = RawKernel("sm90", 64)
            k.init(FULL, 64)
            k.do("nvvm.barrier0")
            k.store(k.int("t"), "shared", "t * 4")
            barrier = k.at("shared", FULL)
            state = k.get(f"nvvm.mbarrier.arrive {barrier} : {SHARED} -> i64")
            phase, of, true = *((state, "i64") if by_state else (k.int(0), "i32")), k.int(1, "i1")
            k.do(f"""scf.while : () -> () {{
                %done = nvvm.mbarrier.{op} {barrier}, {phase} : {SHARED}, {of} -> i1
                %again = arith.xori %done, {true} : i1
                scf.condition(%again) }} do {{ scf.yield }}""")
            k.store(k.load("shared", "252 - t * 4"), "out", "t * 4")
            self.gives(k, np.arange(63, -1, -1, dtype=np.int32))

    def test_an_mbarrier_that_is_gone(self):
        k = RawKernel("sm90", 32)
        k.init(FULL, 32)
        with k.when("t"):
            k.do(f"nvvm.mbarrier.inval {k.at('shared', FULL)} : {SHARED}")
        k.arrive(FULL, "arrive")
        self.refuses(k, "invalidated or overwritten", "arrive", "init")

    def turns(self, threads=128, starts=True):
        """Two pairs of subgroups take turns to add to the same words; a fifth subgroup ends."""
        k = RawKernel("sm90", 160)
        with k.when("t - 64", 64):
            k.store(k.int(0), "shared", "t mod 64 * 4")
            if starts:
                meet(k, 1, 128, "nvvm.barrier.arrive")
        with k.when("t", 128), k.loop(3):
            meet(k, "1 + t floordiv 64", threads, mark="turn")
            old = k.load("shared", "t mod 64 * 4", mark="load")
            k.store(old, "out", "i * 512 + t * 4")
            k.store(k.get(f"arith.addi {old}, {k.int(1)} : i32"), "shared", "t mod 64 * 4")
            meet(k, "2 - t floordiv 64", threads, "nvvm.barrier.arrive")
        return k

    def test_named_barriers(self):
        for seed in range(3):
            self.gives(self.turns(), np.arange(6, dtype=np.int32).repeat(64), seed=seed)
        stuck = "deadlock.*0, 1 .* barrier 1, which has 64 of 128.*2, 3 .* barrier 2"
        self.refuses(self.turns(starts=False), stuck, "turn")
        self.refuses(self.turns(64, starts=False), "a barrier is missing", "load")
        self.refuses(self.turns(100), "multiple of 32", "turn")

    def test_votes(self):
        k = RawKernel("sm90", 96)
        for n, kind in enumerate(["any", "all"]):
            vote = k.get(f"nvvm.vote.sync {kind} {k.int(-1)}, {k.is_below('t', 37)} -> i1")
            k.store(k.get(f"arith.extui {vote} : i1 to i32"), "out", f"w * 8 + {4 * n}")
        self.gives(k, np.int32([1, 1, 1, 0, 0, 0]))

    def test_barriers_that_reduce(self):
        k = RawKernel("sm90", 96)
        flag = k.get(f"arith.extui {k.is_below('t', 37)} : i1 to i32")
        for n, kind in enumerate(["popc", "and", "or"]):
            result = k.get(f"nvvm.barrier #nvvm.reduction<{kind}> {flag} -> i32")
            k.store(result, "out", f"t * 12 + {4 * n}")
        self.gives(k, np.tile(np.int32([37, 0, 1]), 96))

    def test_a_barrier_that_is_not_aligned_excuses_who_has_ended(self):
        k = RawKernel("sm90", 96)
        for own in range(2):
            with k.when(f"w - {own}"):
                k.store(k.int("t"), "shared", "t * 4")
                k.asm("barrier.sync 1;")
                k.store(k.load("shared", "252 - t * 4"), "out", "t * 4")
        self.gives(k, np.arange(63, -1, -1, dtype=np.int32))

    def test_setmaxnreg(self):
        def share(loader, others, loaders=4):
            k = RawKernel("sm90", 384)
            with k.when("w", loaders):
                k.do(f"nvvm.setmaxregister {loader} // loader")
            with k.when("w - 4", 8):
                k.do(f"nvvm.setmaxregister {others} // others")
            k.store(k.int("t + 1"), "out", "t * 4")
            return k

        self.gives(share("decrease 24", "increase 240"), WORDS[:384], seed=1)
        self.refuses(share("decrease 40", "increase 240"), "deadlock.*more registers", "others")
        self.refuses(share("decrease 176", "increase 168"), "from 168 registers to 176", "loader")
        self.refuses(share("decrease 24", "increase 176", 1), "the same setmaxnreg", "loader")


class ClusterTest(RawTest):
    def test_registers(self):
        k = RawKernel("sm90", 32, ", nvvm.cluster_dim = array<i32: 2, 2, 1>", grid="4,2")
        names = ["cluster.ctarank", "cluster.nctarank", "cluster.ctaid.y", "clusterid.x"]
        names += ["nclusterid.x", "cluster.nctaid.y"]
        row = k.get("gpu.block_id y")
        k.step = row
        for n, name in enumerate(names):
            value = k.get(f"nvvm.read.ptx.sreg.{name} : i32")
            k.store(value, "out", f"(i * 4 + b) * 24 + {4 * n}")
        rows = [[x % 2 + 2 * y, 4, y, x // 2, 2, 2] for y in range(2) for x in range(4)]
        self.gives(k, np.int32(rows))

    def signal(self, without="", barrier=""):
        k = RawKernel("sm90", 32, PAIR, grid="2")
        k.init(FULL, 32)
        if without != "fence":
            k.do("nvvm.fence.mbarrier.init")
        meet_in_cluster(k, relaxed=True)
        scope = "{scope = #nvvm.mem_scope<cluster>}"
        k.do(f"nvvm.mbarrier.arrive {in_peer(k, FULL)} {scope} : {CLUSTER} // signal")
        if without != "wait":
            k.wait(FULL, 0)
        if barrier:
            meet_in_cluster(k, relaxed=barrier == "relaxed")
        k.store(k.int("b + 1"), "out", "b * 4")
        return k

    def test_signals_between_workgroups(self):
        self.gives(self.signal(), WORDS[:2])
        self.refuses(self.signal("fence"), "may not be initialised yet", "signal", "init")
        self.refuses(self.signal("wait"), "can end before a peer signals it", "signal")
        self.refuses(self.signal("wait", "relaxed"), "can end before a peer signals it", "signal")
        self.gives(self.signal("wait", "release"), WORDS[:2])

    def test_only_a_barrier_that_releases_orders_memory(self):
        for relaxed in (False, True):
            k = RawKernel("sm90", 64, PAIR, grid="2")
            k.store(k.int("t"), "shared", "t * 4", mark="store")
            meet_in_cluster(k, relaxed)
            k.store(k.load("shared", "252 - t * 4", mark="load"), "out", "t * 4")
            if relaxed:
                self.refuses(k, "a barrier is missing", "store", "load")
            else:
                self.gives(k, np.arange(63, -1, -1, dtype=np.int32))


def make_map(k, base, first, slot, acquires=True):
    """A map of 8 x 8 words, in boxes of 4 rows. It is kept at `slot` of the input."""
    draft = k.at("shared", DRAFT)
    address = k.get(f"llvm.ptrtoint {k.at(base, first)} : {GLOBAL} to i64")
    fields = [("global.address", [], address), ("global.stride", [0], k.int(32, "i64"))]
    values = {"rank": 1, "elemtype": 2, "interleave.layout": 0, "swizzle.mode": 0, "fill.mode": 0}
    fields += [(name, [], value) for name, value in values.items()]
    for name, sizes in [("global.dim", (8, 8)), ("box.dim", (8, 4)), ("element.stride", (1, 1))]:
        fields += [(name, [axis], size) for axis, size in enumerate(sizes)]
    place = k.at("in", slot)
    with k.when("w"):
        with k.when("t"):
            for name, axis, value in fields:
                is_wide = isinstance(value, str)
                operands = [draft, *map(k.int, axis), value if is_wide else k.int(value)]
                k.do(f"""llvm.call_intrinsic "llvm.nvvm.tensormap.replace.{name}"({", ".join(operands)})
                    : ({SHARED}, {"i32, " * len(axis)}{"i64" if is_wide else "i32"}) -> ()""")
        k.do(f"nvvm.bar.warp.sync {k.int(-1)} : i32")
        k.asm(
            "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
            " [$0], [$1], 128;",
            "l,l",
            [place, draft],
            [GLOBAL, SHARED],
        )
    k.do("nvvm.barrier0")
    generic = k.cast(place, GLOBAL, "!llvm.ptr")
    if acquires:
        k.do(f"nvvm.fence.proxy.acquire #nvvm.mem_scope<gpu> {generic}, {k.int(128)}")
    k.do(f"nvvm.prefetch tensormap, {generic} : !llvm.ptr")
    return generic


def expect(k, size):
    barrier = k.at("shared", FULL)
    k.do(f"""nvvm.mbarrier.arrive.expect_tx {barrier}, {k.int(size)}, predicate = {k.is_below("t", 1)}
        : {SHARED}, i32, i1""")


def load_box(k, tensor, row, offset=0, options="", is_local=False):
    box = k.at("shared", offset)
    box, kind = (box, SHARED) if is_local else (k.cast(box, SHARED, CLUSTER), CLUSTER)
    operands = f"{box}, {tensor}, {k.at('shared', FULL)}, box[{k.int(0)}, {k.int(row)}]"
    with k.when("t"):
        k.do(f"nvvm.cp.async.bulk.tensor.shared.cluster.global {operands} {options} "
             f"{'{isCTAOnly = true}' * is_local} : {kind}, !llvm.ptr // box")  # fmt: skip


class CopyTest(RawTest):
    def test_cp_async(self):
        for size, real, wait in [
            (4, 4, "group"),
            (8, 4, "mbarrier"),
            (16, 12, "noinc"),
            (16, 16, ""),
        ]:
            k = RawKernel("sm90", 64)
            k.init(FULL, 64)
            k.do("nvvm.barrier0")
            operands = f"{k.at('shared', f't * {size}')}, {k.at('in', f't * {size}')}, {size}"
            limit, of = (f", {k.int(real)}", ", i32") if real != size else ("", "")
            k.do(f"nvvm.cp.async.shared.global {operands}, cache = ca{limit} "
                 f": {SHARED}, {GLOBAL}{of} // copy")  # fmt: skip
            if wait == "group":
                k.do("nvvm.cp.async.commit.group\nnvvm.cp.async.wait.group 0\nnvvm.barrier0")
            else:
                flag = "{noinc = true}" * (wait == "noinc")
                if wait:
                    k.do(f"nvvm.cp.async.mbarrier.arrive {k.at('shared', FULL)} {flag} : {SHARED}")
                if wait != "noinc":
                    k.arrive(FULL)
                k.wait(FULL, 0)
            of = f"vector<{size // 4}xi32>"
            k.store(k.load("shared", f"(63 - t) * {size}", of, "load"), "out", f"t * {size}", of)
            expected = WORDS[: 16 * size].reshape(64, -1)[::-1] * (np.arange(size // 4) < real // 4)
            if wait:
                self.gives(k, expected.astype(np.int32), WORDS)
            else:
                self.refuses(k, "a copy may still be writing", "copy", "load")

    def test_forms_of_a_tensor_load(self):
        for form in ("cluster", "cta", "hint", "predicate", "unacquired"):
            k = RawKernel("sm90", 32)
            k.init(FULL, 1)
            tensor = make_map(k, "in", 0, 1024, acquires=form != "unacquired")
            options = {
                "hint": f"l2_cache_hint = {k.int(7, 'i64')}",
                "predicate": f"predicate = {k.get('nvvm.elect.sync -> i1')}",
            }
            expect(k, 128)
            load_box(k, tensor, 6, options=options.get(form, ""), is_local=form == "cta")
            k.wait(FULL, 0)
            k.store(k.load("shared", "t * 4"), "out", "t * 4")
            if form == "unacquired":
                self.refuses(k, "before its fence.proxy.tensormap", "box")
            else:
                self.gives(k, np.int32([*WORDS[48:64], *[0] * 16]), WORDS)

    def test_multicast(self):
        k = RawKernel("sm90", 64, PAIR, grid="2")
        k.init(FULL, 1)
        tensor = make_map(k, "in", 0, "b * 128 + 1024")
        meet_in_cluster(k)
        expect(k, 256)
        load_box(k, tensor, "b * 4", "b * 128", f"multicast_mask = {k.int(3, 'i16')}")
        k.wait(FULL, 0)
        k.store(k.load("shared", "t * 4"), "out", "b * 256 + t * 4")
        meet_in_cluster(k, relaxed=True)
        self.gives(k, np.tile(WORDS[:64], 2), WORDS)

    def cross(self, access, fence, fences_late):
        """Subgroup 1 accesses memory that a box of subgroup 0 then reads or writes."""
        k = RawKernel("sm90", 64)
        k.init(FULL, 1)
        tensor = make_map(k, "in", 0, 1024)
        with k.when("w - 1"):
            if access == "read shared":
                k.store(k.load("shared", "l * 4", mark="plain"), "in", "l * 4 + 2048")
            else:
                base = "shared" if access == "write shared" else "in"
                k.store(k.int("l + 1"), base, "l * 4", mark="plain")
            if fence and not fences_late:
                k.fence_proxy(fence)
        k.do("nvvm.barrier0")
        if fence and fences_late:
            k.fence_proxy(fence)
        expect(k, 128)
        load_box(k, tensor, 0)
        k.wait(FULL, 0)
        k.store(k.load("shared", "l * 4"), "out", "l * 4")
        return k

    def test_the_proxy_needs_a_fence_for_its_memory(self):
        for access in ("read shared", "write shared", "write global"):
            own, other = ("global", "shared") if "global" in access else ("shared", "global")
            with self.subTest(access=access):
                self.gives(self.cross(access, own, False), WORDS[:32], WORDS)
                self.gives(self.cross(access, "both", True), WORDS[:32], WORDS)
                for fence in (None, other):
                    k = self.cross(access, fence, False)
                    self.refuses(k, "no fence.proxy.async", "plain", "box")

    def test_tensor_stores(self):
        for wait, report in [("", None), ("{read}", "global memory that a TMA store may still")]:
            k = RawKernel("sm90", 32)
            tensor = make_map(k, "out", 0, 1024)
            k.fill(128)
            k.fence_proxy()
            box = f"{tensor}, {k.at('shared', 0)}, box[{k.int(0)}, {k.int(6)}]"
            with k.when("t"):
                k.do(
                    f"nvvm.cp.async.bulk.tensor.global.shared.cta {box} : !llvm.ptr, {SHARED} // box"
                )
                k.do(f"nvvm.cp.async.bulk.commit.group\nnvvm.cp.async.bulk.wait_group 0 {wait}")
            k.do("nvvm.barrier0")
            k.store(k.int(0), "shared", "t * 4")
            k.store(k.load("out", 252, mark="load"), "out", 0)
            if report:
                self.refuses(k, report, "box", "load")
            else:
                self.gives(k, np.int32([16, *[0] * 47, *WORDS[:16], *[0] * 16]), WORDS)


class AmdTest(RawTest):
    def test_barriers(self):
        split = "rocdl.s.barrier.signal id = -1\nrocdl.s.barrier.wait id = -1"
        for chip, barrier in [
            ("gfx908", "amdgpu.lds_barrier"),
            ("gfx942", "amdgpu.lds_barrier"),
            ("gfx1201", "amdgpu.lds_barrier"),
            ("gfx1250", f"amdgpu.memory_counter_wait load(0) store(0) ds(0) tensor(0)\n{split}"),
        ]:
            with self.subTest(chip=chip, barrier=barrier):
                k = RawKernel(chip, 128)
                k.store(k.int("t"), "shared", "t * 4")
                k.do(f"rocdl.s.setprio 1\nrocdl.sched.barrier 0\n{barrier}")
                k.store(k.load("shared", "508 - t * 4"), "out", "t * 4")
                self.gives(k, np.arange(127, -1, -1, dtype=np.int32))

    def test_a_bare_barrier_does_not_wait_for_stores(self):
        for chip in ("gfx942", "gfx1030", "gfx1100"):
            for counter in ("ds", "load"):
                k = RawKernel(chip, 128)
                k.store(k.int("t"), "shared", "t * 4", mark="store")
                k.do(f"amdgpu.memory_counter_wait {counter}(0)\nrocdl.s.barrier")
                k.store(k.load("shared", "508 - t * 4", mark="load"), "out", "t * 4")
                if counter == "ds":
                    self.gives(k, np.arange(127, -1, -1, dtype=np.int32))
                else:
                    self.refuses(k, "a wait for LDS", "store", "load")

    def test_a_store_after_the_signal_is_not_ordered(self):
        k = RawKernel("gfx1201", 64)
        k.do("rocdl.s.barrier.signal id = -1")
        k.store(k.int("t"), "shared", "t * 4", mark="store")
        k.do("rocdl.s.barrier.wait id = -1")
        k.store(k.load("shared", "252 - t * 4", mark="load"), "out", "t * 4")
        self.refuses(k, "a barrier is missing", "store", "load")

    def test_the_count_of_loads(self):
        for pending in (17, 18):
            k, buffer = RawKernel("gfx950", 64), "!llvm.ptr<8>"
            source = k.get(f"""rocdl.make.buffer.rsrc %in, {k.int(0, "i16")}, {k.int(4096, "i64")},
                {k.int(0x27000)} : {GLOBAL} to {buffer}""")
            with k.loop(18):
                zero = k.int(0)
                k.do(f"rocdl.raw.ptr.buffer.load.lds {source}, {k.at('shared', 'i * 256')}, "
                     f"{k.int(4)}, {k.int('t * 4')}, {zero}, {zero}, {zero} // copy")  # fmt: skip
            k.do(f"amdgpu.memory_counter_wait load({pending})")
            k.store(k.load("shared", "t * 4", mark="load"), "out", "t * 4")
            k.do("amdgpu.memory_counter_wait load(0)")
            if pending == 17:
                self.gives(k, WORDS[:64], WORDS)
            else:
                self.refuses(k, "may still be writing", "copy", "load")

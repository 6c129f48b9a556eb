"""Each op of the upstream dialects works or is refused at its line: see docs/reference/stock-ops.md.

Run as a script, this rewrites the tables of that page.
"""

import ctypes
import os
import re
import tempfile
import unittest
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from harness import LLVM_BIN, ROOT, Target, assemble, run, tool
from upstream.op_samples import ARGUMENTS, make_memory, read_results, read_samples, write_module

SAMPLES = read_samples()
PAGE = ROOT / "docs/reference/stock-ops.md"
DIALECTS = {
    "affine", "amdgpu", "arith", "async", "bufferization", "cf", "complex", "func", "gpu", "index",
    "linalg", "math", "memref", "nvgpu", "scf", "tensor", "ub", "vector",
}  # fmt: skip
# These make up every module of the samples, or are the compiler's own result.
FRAME = {"gpu.module", "gpu.func", "gpu.return", "gpu.binary"}
CHIPS = {
    "nvidia": "sm90",
    "amd": "gfx942",
    "gfx950": "gfx950",
    "gfx1250": "gfx1250",
    "host": "sm90",
    "runtime": "sm90",
}
ON_HOST = ("host", "runtime")


def select(place, **wanted):
    return [
        s for s in SAMPLES if place in s.places and all(getattr(s, k) == wanted[k] for k in wanted)
    ]


def find_registered(pattern):
    """The names of ops, from the headers that TableGen made for MLIR."""
    names = set()
    for path in (LLVM_BIN.parent / "include/mlir/Dialect").rglob(pattern):
        names.update(re.findall(r'StringLiteral\("(\w+\.[\w.]+)"\)', path.read_text()))
    return {name for name in names if name.partition(".")[0] in DIALECTS}


def find_errors(samples, place, name):
    """What the tool `name` says of each sample, which must be an error at one of its lines."""
    found = {}
    while left := [sample for sample in samples if sample not in found]:
        source, owners = write_module(left, place in ON_HOST)
        flags = ["--emit=shared"] * (place in ON_HOST) + ["-o", os.devnull]
        result = tool(name, "--target", CHIPS[place], *flags, stdin=source, check=False)
        errors = re.findall(r":(\d+):\d+: error: (.*)", result.stderr)
        assert result.returncode == 1 and errors, (
            f"{place} takes {[s.source for s in left]}\n{result.stderr}"
        )
        assert all(int(line) in owners for line, _ in errors), result.stderr
        for line, message in errors:
            found.setdefault(owners[int(line)], message)
    return found


def find_refusals():
    """For each sample that does not work everywhere, the errors by place."""
    refusals = defaultdict(dict)
    for place in ("nvidia", "amd", "host"):
        also = {"amd": {"gfx950", "gfx1250"}, "host": {"runtime"}}.get(place, set())
        samples = [
            s for s in SAMPLES if not s.places & {place, *also} or (place in s.needs_library)
        ]
        for sample, message in find_errors(samples, place, "lane-compile").items():
            refusals[sample][place] = message
    return refusals


def spell(names):
    """`arith`: addf, addi; `math`: ..."""
    groups = defaultdict(list)
    for name in sorted(names):
        dialect, _, op = name.partition(".")
        groups[dialect].append(f"`{op}`")
    return {dialect: ", ".join(ops) for dialect, ops in groups.items()}


def write_tables(registered):
    structured = find_registered("LinalgStructuredOps.h.inc")
    places, simulated = defaultdict(set), set()
    for sample in SAMPLES:
        names = sample.names & registered
        names |= structured if "structured" in sample.likes else set()
        names |= {n for n in registered for like in sample.likes if fnmatch(n, like)}
        launched = "".join(
            re.findall(r"gpu\.launch .*?gpu\.terminator", "\n".join(sample.lines), re.S)
        )
        for name in names:
            is_in_kernel = name.startswith("nvgpu.") and name in launched and sample.places
            places[name] |= {"nvidia"} if is_in_kernel else sample.places
        simulated |= names if sample.is_simulated and sample.places else set()
    missing = registered - set(places) - FRAME
    assert not missing, f"no sample has {sorted(missing)}"

    groups = defaultdict(set)
    for name, where in places.items():
        has_amd = where & {"amd", "gfx950", "gfx1250"}
        kernels = {(1, 1): "yes", (1, 0): "NVIDIA", (0, 1): "AMD", (0, 0): "no"}[
            "nvidia" in where, bool(has_amd)
        ]
        host = "yes" if where & set(ON_HOST) else "no"
        groups[kernels, host, "yes" if name in simulated else "no"].add(name)
    rows = [
        f"| `{dialect}` | {ops} | {' | '.join(key)} |"
        for key, names in sorted(groups.items(), reverse=True)
        for dialect, ops in spell(names - structured).items()
    ]
    takes = ["| Dialect | Ops | In kernels | In host code | Simulated |", "|---|---|---|---|---|"]
    takes += sorted(rows, key=lambda row: row.split("|")[1])

    errors = defaultdict(lambda: (set(), set()))
    for by_place in find_refusals().values():
        for place, message in by_place.items():
            op, text = re.fullmatch(r"(?:'([\w.]+)' op )?(.*)", message).groups()
            errors[text][0].update([f"`{op}`"] if op else [])
            errors[text][1].add({"nvidia": "NVIDIA", "amd": "AMD"}.get(place, place))
    refuses = ["| For example | Where | The error |", "|---|---|---|"]
    refuses += sorted(
        f"| {min(ops, default='A cast')} | {', '.join(sorted(where)) if len(where) < 3 else 'anywhere'} | "
        + re.sub(r"'([^' ]*<[^']*)'", r"`\1`", text)
        + " |"
        for text, (ops, where) in errors.items()
    )
    return {"ops": takes, "errors": refuses}


def write_page():
    tables = write_tables(find_registered("*.h.inc"))
    return re.sub(
        r"<!-- table of (\w+) -->\n.*?<!-- end -->",
        lambda found: "\n".join(
            [f"<!-- table of {found[1]} -->\n", *tables[found[1]], "\n<!-- end -->"]
        ),
        PAGE.read_text(),
        flags=re.S,
    )


class DialectsTest(unittest.TestCase):
    def check(self, samples, memory):
        for sample, actual in zip(samples, read_results(memory, samples), strict=True):
            with self.subTest(sample=sample.source):
                is_exact = not re.search("f32|f64|^m$", sample.type)
                np.testing.assert_allclose(actual, sample.values, rtol=0 if is_exact else 1e-5)

    def simulate(self, place, samples=None):
        samples = samples or select(place, is_simulated=True)
        target = Target.parse(CHIPS[place])
        source, _ = write_module(samples, place in ON_HOST)
        launch = [] if place in ON_HOST else ["--block", str(target.wave)]
        arguments = [*ARGUMENTS, make_memory(samples, target.wave)]
        self.check(samples, *run(source, target, "k", arguments, [2], launch))

    def check_kernels(self, place):
        self.simulate(place)
        samples = [s for s in select(place) if place not in s.needs_library]
        assemble(write_module(samples, on_host=False)[0], Target.parse(CHIPS[place]))

    def test_nvidia_kernels(self):
        self.check_kernels("nvidia")

    def test_amd_kernels(self):
        for place in ("amd", "gfx950", "gfx1250"):
            self.check_kernels(place)

    def test_host_code(self):
        for place in ON_HOST:
            self.simulate(place)

    @unittest.skipIf("LANEWISE_SANITIZED" in os.environ, "Python cannot load a sanitized library")
    def test_host_code_in_a_shared_library(self):
        with tempfile.TemporaryDirectory() as folder:
            for place in ("runtime", "host"):
                samples = [s for s in select(place) if "vector.print" not in s.names]
                source, _ = write_module(samples, on_host=True)
                path = Path(folder) / f"{place}.so"
                tool("lane-compile", "--target=sm90", "--emit=shared", "-o", path, stdin=source)
            # Opening a library finds each symbol that it needs.
            ctypes.CDLL(f"{folder}/runtime.so")
            memory = np.require(make_memory(samples, 2), requirements="O")
            words = [memory.ctypes.data] * 2 + [0, len(memory), 1]
            ctypes.CDLL(f"{folder}/host.so").k(7, ctypes.c_float(2.5), *map(ctypes.c_uint64, words))
            self.check(samples, memory)

    def test_the_simulator_blames_what_it_does_not_run(self):
        for place in CHIPS:
            for sample in select(place, is_simulated=False):
                with self.subTest(sample=sample.source):
                    _, owners = write_module([sample], on_host=False)
                    with self.assertRaises(AssertionError) as raised:
                        self.simulate(place, [sample])
                    found = re.search(r":(\d+):\d+: error: the simulator", str(raised.exception))
                    self.assertIn(found and int(found[1]), owners, raised.exception)

    def test_refusals_and_the_page(self):
        self.maxDiff = None
        self.assertEqual(PAGE.read_text(), write_page(), f"run {__file__} to rewrite the page")


if __name__ == "__main__":
    PAGE.write_text(write_page())

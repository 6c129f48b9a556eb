"""The products' cost model: how much time its choices lose, and that it can be refitted."""

import re
import sys
import unittest
from statistics import mean

from harness import ROOT, Target
from offload.linalg_program import offload

sys.path.insert(0, str(ROOT / "bench"))
from cost_model.fit import compare, find_losses, fit  # noqa: E402
from cost_model.model import TABLE, Timings, estimate, read_table, spell_table  # noqa: E402
from cost_model.trials import draw_trials  # noqa: E402
from work.linalg_cases import Case  # noqa: E402

TIMINGS = ROOT / "bench/cost_model/timings.json"


class CostModelTest(unittest.TestCase):
    def test_its_choices_lose_little_time(self):
        timings = Timings.read(TIMINGS)
        cases = list(timings.times)
        listed = sum(map(len, compare(timings, cases, [{}])))
        measured = sum(map(len, timings.times.values()))
        self.assertGreater(listed, 0.9 * measured, "the schedules have changed; measure again")
        losses = find_losses(timings, cases, {})
        self.assertLess(mean(losses), 0.035)
        self.assertLess(max(losses), 0.2)

    def test_the_script_weighs_what_the_compiler_does(self):
        cases = [
            Case("matmul", "", 24, 4096, 2048),
            Case("matmul", "", 1000, 1536, 768, order="kn"),
            Case("matmul", "", 128, 192, 32768),
            Case("gated", "", 400, 2048, 1024),
        ]
        for chip in ("sm90", "gfx942"):
            for case, times in estimate(chip, dict.fromkeys(cases, []), [{}]).items():
                said = offload(case.spell(), Target.parse(chip), "explain")[1]
                chosen = re.search(r"tiles of (\d+) x (\d+) x (\d+) in (\d+) stages", said).groups()
                spelled = r"tile = \[{}, {}, {}\].*stages = {},".format(*chosen)
                least = min(own for name, own in times.items() if re.search(spelled, name))
                self.assertEqual(least, min(times.values()), (chip, case))

    def test_a_fit_finds_the_constants_of_a_made_up_gpu(self):
        old = read_table()
        true = old | {"latency": 2, "merge": 3, "busyRequest": 0.6, "asyncNarrowness": 15}
        timings = draw_trials("sm90", seed=0, each=3, count=12)
        cases = list(timings.times)
        times = estimate("sm90", {case: [*timings.times[case]] for case in cases}, [true])
        timings.times = {case: {s: us for s, [us] in own.items()} for case, own in times.items()}
        new = fit(timings, cases, old)
        before, after = (mean(find_losses(timings, cases, own)) for own in (old, new))
        self.assertLess(after, before / 4)
        self.assertAlmostEqual(new["busyRequest"], 0.6, delta=0.1)

    def test_the_table_is_as_the_script_writes_it(self):
        gpu = re.search(r"Measured on: (.*)\.", TABLE.read_text())[1]
        self.assertEqual(spell_table(read_table(), gpu), TABLE.read_text())
        self.assertIn("CONSTANT(merge, 2.5)", spell_table(read_table() | {"merge": 2.5}, gpu))

"""Asks the compiler's own cost model for times, and reads and writes its table of constants."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from counts.assembly import BIN, ROOT, run
from work.linalg_cases import Case

TABLE = ROOT / "lib/Offload/Schedules/Product/Fit.def"
CONSTANT = re.compile(r"^CONSTANT\((\w+), (.*)\)", re.M)

Constants = dict[str, float]


@dataclass
class Timings:
    """For each case, the microseconds of some schedules."""

    target: str
    gpu: str
    times: dict[Case, dict[str, float]]

    @staticmethod
    def read(path: Path) -> "Timings":
        fields = json.loads(path.read_text())
        times = {Case(**own["case"]): own["us"] for own in fields["cases"]}
        return Timings(fields["target"], fields["gpu"], times)

    def write(self, path: Path) -> None:
        cases = ",\n".join(
            json.dumps({"case": asdict(case), "us": times}) for case, times in self.times.items()
        )
        head = json.dumps({"target": self.target, "gpu": self.gpu})[:-1]
        path.write_text(f'{head}, "cases": [\n{cases}\n]}}\n')


def estimate(
    target: str, schedules: dict[Case, list[str]], fits: list[Constants]
) -> dict[Case, dict[str, list[float]]]:
    """The time of each schedule under each of `fits`, if the model lists it.

    No schedules stand for all, and a constant that a fit lacks is the compiler's.
    """
    products = [
        {
            "rows": case.m,
            "columns": case.n,
            "depth": case.k,
            "count": 2 if case.work == "gated" else 1,
            "is_k_major": case.order == "nk",
            "schedules": own,
        }
        for case, own in schedules.items()
    ]
    request = json.dumps({"target": target, "products": products, "fits": fits})
    return dict(zip(schedules, json.loads(run([BIN / "lane-estimate"], request)), strict=True))


def read_table() -> Constants:
    return {name: float(value) for name, value in CONSTANT.findall(TABLE.read_text())}


def spell_table(constants: Constants, gpu: str) -> str:
    text = CONSTANT.sub(
        lambda row: f"CONSTANT({row[1]}, {constants[row[1]]:.4g})", TABLE.read_text()
    )
    return re.sub(r"(?<=Measured on: ).*", lambda _: f"{gpu}.", text)

#!/usr/bin/env python3
"""Rewrites the parts of docs/ that come from ODS, from the compiler and from bench/results.json."""

import json
import re
import subprocess
import sys
import tempfile
from operator import itemgetter
from pathlib import Path
from textwrap import dedent

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from chart import draw_chart, draw_models  # noqa: E402
from counts.assembly import BIN, ROOT, kernel, run  # noqa: E402
from rivals import stock  # noqa: E402
from tables import make_tables, table  # noqa: E402

DOCS = ROOT / "docs"
KERNELS = DOCS / "kernels"
PICTURED = "%r = lane.permute %v [4, 5, 6, 7, 0, 1, 2, 3] : f32"


def tablegen(source: str, *flags: str, tool: str = "mlir-tblgen") -> str:
    llvm = subprocess.check_output([stock.tool("llvm-config"), "--includedir"], text=True).strip()
    includes = [f"-I{llvm}", f"-I{ROOT / 'include'}"]
    return run([stock.tool(tool), *flags, *includes, ROOT / "include/lanewise" / source], "")


def document(source: str, generator: str) -> str:
    text = tablegen(source, generator, "-dialect=lane")
    return re.sub(r"<!--.*?-->\n|^(Interfaces|Traits|Effects): .*\n", "", text, flags=re.M)


def describe_ops(source: str) -> list[str]:
    dialect = document(source, "-gen-dialect-doc").split("[TOC]")[0].split("\n", 2)[2]
    # The tables of attributes are HTML, in which the end of a spelling would pass for a tag.
    return [dialect, re.sub(r"<(\w+)></td>", r"&lt;\1&gt;</td>", document(source, "-gen-op-doc"))]


def describe_types(source: str) -> list[str]:
    # These parts show the C++ parameters; each description has the spelling.
    parameters = r"Syntax:\s*```[^`]*```|#### Parameters:\s*(\|.*\n)*"
    return [re.sub(parameters, "", document(source, "-gen-typedef-doc"))]


def describe_attributes(source: str) -> list[str]:
    """Gives each enum one row of a table, and each other attribute a section."""
    records = json.loads(tablegen(source, "--dump-json", tool="llvm-tblgen"))
    attributes = [records[name] for name in records["!instanceof"]["AttrDef"]]
    sections, enums = [], {}
    for attribute in sorted(attributes, key=itemgetter("mnemonic")):
        name, summary = f"`#lane.{attribute['mnemonic']}`", attribute["summary"] + "."
        # An enum with no description of its own has a list of its cases there.
        description = dedent(attribute["description"]).partition("Enum cases:")[0]
        if "enum" not in attribute:
            sections += [f"## {name}", summary, description.strip()]
            continue
        enum = records[attribute["enum"]["def"]]
        cases = [records[case["def"]] for case in enum["enumerants"]]
        enums[name] = {
            "Meaning": " ".join([summary, *description.split()]),
            "Cases": ", ".join(f"`{case['str']}`" for case in cases),
            "In C++": f"`{enum['className']}`",
        }
    spelling = "A case stands in angle brackets, as in `#lane.layout<row_major>`."
    return [*sections, "## Enums", spelling, table("Attribute", enums)]


def describe_passes(source: str) -> list[str]:
    return [document(source, "-gen-pass-doc")]


def write_reference() -> None:
    for title, source, describe in (
        ("Ops", "Dialect/LaneOps.td", describe_ops),
        ("Attributes", "Dialect/LaneAttributes.td", describe_attributes),
        ("Types", "Dialect/LaneTypes.td", describe_types),
        ("Passes", "Pipelines/Passes.td", describe_passes),
    ):
        origin = f"Generated from `include/lanewise/{source}` by `./dev docs`."
        text = re.sub(r"\n{3,}", "\n\n", "\n\n".join([f"# {title}", origin, *describe(source)]))
        (DOCS / f"reference/{title.lower()}.md").write_text(text.strip() + "\n")


def fill_pages(blocks: dict[str, str]) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`."""
    for page in DOCS.rglob("*.md"):
        page.write_text(
            re.sub(
                rf"<!-- ({'|'.join(blocks)}) -->\n.*?<!-- end -->",
                lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
                page.read_text(),
                flags=re.S,
            )
        )


def crop(picture: str, parts: int) -> str:
    """Keeps the first parts of a picture from --explain."""
    title = list(re.finditer(r"<text class='title' x='\d+' y='(\d+)", picture))[parts]
    height, size = int(title[1]) - 13, r"height='\d+' (viewBox='0 0 \d+) \d+"
    return re.sub(size, rf"height='{height}' \1 {height}", picture[: title.start()]) + "</svg>\n"


def draw_tutorial() -> None:
    """Runs the tutorial's commands, and keeps the pictures that they draw."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (KERNELS / "tutorial.md").read_text(), re.S))
    path = f"{BIN}:{Path(sys.executable).parent}:$PATH"
    with tempfile.TemporaryDirectory() as folder:
        run(["bash", "-e"], f'cd "{folder}"; PATH="{path}"\n{script}')
        for name, parts in (("tile.svg", 2), ("pipeline.svg", 1)):
            (KERNELS / name).write_text(crop(Path(folder, name).read_text(), parts))


def main() -> None:
    results = json.loads((ROOT / "bench/results.json").read_text())
    write_reference()
    fill_pages(make_tables(results))
    draw_chart(results, DOCS / "using/speed.svg")
    draw_models(results, DOCS / "using/models.svg")
    draw_tutorial()
    explain = f"--explain={KERNELS / 'explain.svg'}"
    run([BIN / "lane-compile", "--target", "gfx942", explain], kernel(PICTURED, "f32"))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints examples/attention.mlir, with the definitions of some variants in place of its own.

python3 examples/attention/variant.py window bf16 | lane-compile --target sm90 --emit shared -o k.so
"""

import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# An alias, or a function that ends in a brace at the start of a line.
DEFINITION = re.compile(
    r"^(?:([!#]\w+) = [^\n]*|func\.func (?:private )?(@\w+).*?^})$", re.M | re.S
)


def read(path: Path) -> dict[str, str]:
    return {match[1] or match[2]: match[0] for match in DEFINITION.finditer(path.read_text())}


def keep_reachable(definitions: dict[str, str]) -> list[str]:
    """Aliases come first, and private functions stay only if something calls them."""
    needed = [
        name for name, text in definitions.items() if not text.startswith("func.func private")
    ]
    for name in needed:
        needed += {n for n in re.findall(r"call (@\w+)", definitions[name]) if n not in needed}
    names = sorted(definitions, key=lambda name: name.startswith("@"))
    return [definitions[name] for name in names if name in needed]


def combine(*variants: str) -> str:
    """A variant that has entry points of its own replaces the example's."""
    definitions = read(HERE.parent / "attention.mlir")
    owners: dict[str, str] = {}
    for variant in variants:
        own = read(HERE / f"{variant}.mlir")
        replaced = list(own)
        if any(text.startswith("func.func @") for text in own.values()):
            replaced.append("the entry points")
            definitions = {n: t for n, t in definitions.items() if not t.startswith("func.func @")}
        for name in replaced:
            if owners.setdefault(name, variant) != variant:
                raise ValueError(
                    f"{owners[name]} and {variant} both replace {name}; "
                    "write one variant that does the work of both"
                )
        definitions |= own
    return "\n".join(keep_reachable(definitions)) + "\n"


def main() -> None:
    known = sorted(path.stem for path in HERE.glob("*.mlir"))
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"error: there is no variant {min(unknown)}; there are {', '.join(known)}")
    try:
        print(combine(*sys.argv[1:]), end="")
    except ValueError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

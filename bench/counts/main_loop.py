"""Finds one trip through the main loop of a tile kernel, in GCN or SASS text."""

import re
from dataclasses import dataclass, field
from functools import cache

MATRIX = re.compile(r"v_mfma|v_wmma|HGMMA|HMMA|UTC\w*MMA")
COPY = re.compile(r"buffer_load_dwordx[24]|buffer_load_b128|\w+_to_lds|UTMALDG|LDGSTS")
ADD = re.compile(r"_atomic_add_f32")
# Where copies pass through registers, these empty them before the next.
STAGING = re.compile(r"ds_write\w*_b(32|64|128)")
# In a loop of their own, these copy a tile one element at a time.
SLOW_COPY = re.compile(r"global_load_(?!async)|\bLDG\.|ds_\w+_b(8|16) v\d+,|STS\.U")
BRANCH = re.compile(r"(?:s_c?branch\w*|BRA\S*) .*?(\.L\w+)")
NO_FALL_THROUGH = re.compile(r"s_branch|s_endpgm|BRA\S* `|EXIT")


@dataclass
class Block:
    instructions: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)

    def count(self, pattern: re.Pattern[str]) -> int:
        return sum(bool(pattern.search(line)) for line in self.instructions)


def read_blocks(assembly: str) -> dict[str, Block]:
    blocks = {"": (block := Block())}

    def start(name: str) -> Block:
        if not block.instructions or not NO_FALL_THROUGH.match(block.instructions[-1]):
            block.successors.append(name)
        return blocks.setdefault(name, Block())

    for number, line in enumerate(assembly.splitlines()):
        line = re.sub(r"/\*.*?\*/|;.*|//.*", "", line).strip()
        if line.endswith(":"):
            block = start(line[:-1])
        elif line and not line.startswith("."):
            block.instructions.append(line)
            branch = BRANCH.search(line)
            block.successors += [branch[1]] if branch else []
            if branch or NO_FALL_THROUGH.match(line):
                block = start(str(number))
    return blocks


def find_reachable(blocks: dict[str, Block], starts: list[str], without: str = "-") -> set[str]:
    found, left = {without}, list(starts)
    while left:
        if (name := left.pop()) not in found:
            found.add(name)
            left += blocks[name].successors
    return found - {without}


def find_loops(blocks: dict[str, Block]) -> dict[str, set[str]]:
    """For each block that heads a loop, the blocks of that loop."""
    backwards = {name: Block() for name in blocks}
    everything = find_reachable(blocks, [""])
    for name in everything:
        for successor in blocks[name].successors:
            backwards[successor].successors.append(name)
    loops = {}
    for head in everything:
        dominated = everything - find_reachable(blocks, [""], head)
        if ends := [name for name in backwards[head].successors if name in dominated]:
            loops[head] = find_reachable(backwards, ends, head) | {head}
    return loops


def find_trip(assembly: str) -> list[str]:
    """The shortest way round the innermost loop of multiplies, with every fast copy and no slow."""
    blocks = read_blocks(assembly)
    loops = find_loops(blocks)
    heads = [head for head in loops if any(blocks[name].count(MATRIX) for name in loops[head])]
    if not heads:
        raise ValueError("no multiply is in a loop")
    root = min(heads, key=lambda head: len(loops[head]))
    inner = set().union(*(loops[head] for head in loops[root] - {root} if head in loops))
    # A tile at an edge adds its elements in other blocks than a whole one, and a trip takes one way.
    most_adds = max(blocks[name].count(ADD) for name in loops[root])

    @cache
    def best_from(name: str) -> tuple[int, list[str]] | None:
        """The work on the best way back to the root, and its instructions."""
        block = blocks[name]
        if name in inner and block.count(SLOW_COPY):
            return None
        ahead = (s for s in block.successors if s in loops[root] and name not in loops.get(s, ()))
        ways: list[tuple[int, list[str]]] = [(0, [])] * (root in block.successors)
        ways += filter(None, map(best_from, ahead))
        if not ways:
            return None
        work, rest = max(ways, key=lambda way: (way[0], -len(way[1])))
        work += block.count(MATRIX) + block.count(COPY)
        work += 0 < most_adds == block.count(ADD) and not any(map(ADD.search, rest))
        work += block.count(STAGING) if any(map(COPY.search, rest)) else 0
        return work, block.instructions + rest

    found = best_from(root)
    if not found:
        raise ValueError("every way round the loop has a slow copy")
    return found[1]

"""Cuts a backward pass into a few calls, between which PyTorch frees what the first ones needed.

One call would hold all that was saved, all the gradients and its workspace at the same time.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Callable
from functools import partial

import torch
from lanewise._pytorch.calls import ALIGNMENT
from lanewise._pytorch.gradients import BLANKS, is_map
from lanewise._pytorch.nodes import aten, get_packet, get_value, is_free, list_tensors
from lanewise._pytorch.parts import guess
from torch.fx import Node
from torch.utils.checkpoint import CheckpointPolicy

# Their operands are in memory in any case.
PRODUCTS = {aten.mm, aten.convolution, aten.convolution_backward}
# Each call has its own kernels to compile. So there are few, and they must save this many bytes,
# and this share of all.
MOST_PIECES, LEAST_GAIN, LEAST_SHARE = 4, 128 << 20, 0.1


def count_bytes(node: Node) -> int:
    return sum(math.prod(map(guess, own.shape)) * own.element_size() for own in list_tensors(node))


def is_tied(node: Node) -> bool:
    """Whether no call should give it: it is several tensors, or a product would copy its odd rows."""
    value = get_value(node)
    if not torch.is_tensor(value):
        return True
    is_odd = value.dim() > 1 and guess(value.shape[-1]) * value.element_size() % ALIGNMENT != 0
    return is_odd and count_bytes(node) > LEAST_GAIN


def list_sources(node: Node, cheap: set[Node]) -> set[Node]:
    """The tensors that it reads, behind any views and cheap ops."""
    reached, seen = [node], {node}
    for own in reached:
        if own is node or own in cheap or is_free(own):
            reached += (fresh := {*filter(list_tensors, own.all_input_nodes)} - seen)
            seen |= fresh
    return {own for own in reached[1:] if own not in cheap and not is_free(own)}


def find_cheap(stage: list[Node]) -> set[Node]:
    """What each call makes for itself, so that its kernels see a mask's formula or a layout."""
    members, cheap = set(stage), set[Node]()
    for node in stage:
        is_redone = node.meta.get("recompute") is CheckpointPolicy.MUST_RECOMPUTE
        may_read = is_redone or node.target is aten.clone.default
        if (is_map(node) or get_packet(node) in BLANKS) and all(
            may_read and own not in members for own in list_sources(node, cheap)
        ):
            cheap.add(node)
    return cheap


class Timeline:
    """When the tensors of a stage are held. A time is the number of the op that comes next."""

    def __init__(self, stage: list[Node], cheap: set[Node], lasts: Callable[[Node], bool]) -> None:
        numbers, self.last = {node: number for number, node in enumerate(stage)}, len(stage)
        self.ends: dict[Node, int] = {}
        for user in itertools.dropwhile(lambda own: own is not stage[0], stage[0].graph.nodes):
            for source in () if user in cheap or is_free(user) else list_sources(user, cheap):
                self.ends[source] = max(self.ends.get(source, 0), numbers.get(user, self.last) + 1)
        # Each has its first time, the time after its last, and its bytes.
        self.spans = [
            (numbers.get(node, -1) + 1, end, count_bytes(node))
            for node, end in self.ends.items()
            if node in numbers or not lasts(node)
        ]
        tied = {
            time
            for node in stage
            if is_tied(node) and self.ends.get(node, 0) <= self.last
            for time in range(numbers[node] + 1, self.ends.get(node, 0))
        }
        products = [numbers[own] for own in stage if get_packet(own) in PRODUCTS]
        self.cuts = sorted({0, self.last, *products} - tied)

    def count_passing(self, start: int, end: int) -> list[int]:
        """At each time, the bytes that are made after `start` and not needed at `end`."""
        changes = [0] * (self.last + 1)
        for first, last, size in self.spans:
            if start < first and last <= end:
                changes[first] += size
                changes[last] -= size
        return [*itertools.accumulate(changes)]

    def find_peak(self, start: int, end: int) -> int:
        """Of a call from one of the cuts to another. Its workspace is a guess."""
        held = sum(
            size
            for first, last, size in self.spans
            if first <= start < last or start < first <= end < last
        )
        passing = self.count_passing(start, end)
        within = [passing[own] for own in self.cuts if start < own < end] or [0]
        return held + max(within) + statistics.median_low(within)

    def keep_below(self, most: int) -> list[int]:
        """The cuts that do so, but no more than one too many."""
        chosen, passing = [0], self.count_passing(0, self.last)
        while len(chosen) <= MOST_PIECES and self.find_peak(start := chosen[-1], self.last) > most:
            ends = [own for own in self.cuts if own > start]
            count = bisect.bisect(ends, most, key=partial(self.find_peak, start))
            # Of the last few, the one that parts the least.
            late = ends[count * 3 // 4 : max(count, 1)]
            chosen.append(min(reversed(late), key=passing.__getitem__))
        return [*chosen, self.last]

    def choose_cuts(self) -> list[int]:
        whole = self.find_peak(0, self.last)
        most = max(itertools.starmap(self.find_peak, itertools.pairwise(self.cuts)))
        while whole - most > max(LEAST_GAIN, LEAST_SHARE * whole):
            if len(chosen := self.keep_below(most)) <= MOST_PIECES + 1:
                return chosen
            most += most // 200 + 1
        return [0, self.last]


def copy_cheap(piece: list[Node], cheap: set[Node]) -> list[Node]:
    """The piece, with its own copy of each cheap op that it takes from an earlier one."""
    graph, members, copies = piece[0].graph, set(piece), dict[Node, Node]()

    def find(node: Node) -> Node:
        if node not in members and node not in copies and (node in cheap or is_free(node)):
            copies[node] = graph.node_copy(node, find)
        return copies.get(node, node)

    for node in piece:
        with graph.inserting_before(node):
            for operand in filter(list_tensors, node.all_input_nodes):
                node.replace_input_with(operand, find(operand))
    members.update(own for own in copies.values() if not is_free(own))
    return [own for own in graph.nodes if own in members]


def cut_into_pieces(stage: list[Node], lasts: Callable[[Node], bool]) -> list[list[Node]]:
    """`lasts` tells the inputs that something else keeps alive, such as the weights."""
    cheap = find_cheap(stage)
    timeline = Timeline(stage, cheap, lasts)
    first, *others = (stage[i:j] for i, j in itertools.pairwise(timeline.choose_cuts()))
    if any(get_packet(own) is aten.convolution for own in stage):
        for piece in [first, *others][:-1]:
            end = stage.index(piece[-1]) + 1
            for node in piece:
                value = get_value(node)
                # Images pass from call to call as convolutions like them.
                if end < timeline.ends.get(node, 0) <= len(stage) and value.dim() == 4:
                    node.meta["val"] = value.contiguous(memory_format=torch.channels_last)
    return [first, *(copy_cheap(own, cheap) for own in others)]

"""What ops on memrefs, and those between memrefs and tensors, must give.

Tensors are values, and memory changes only at stores. So `to_tensor` gives what its memory
holds at that point, and `to_buffer` gives a copy.
"""

from dataclasses import replace
from functools import reduce
from operator import itemgetter

import numpy as np
from linalg_fuzzer.bounds import Bounds, NoReference, move
from linalg_fuzzer.judged_program import JudgedProgram, fit, put
from offload.linalg_program import Memref, Size, spell_place


def times(a, b):
    """None is a number that the type leaves open."""
    return 0 if 0 in (a, b) else None if None in (a, b) else a * b


def plus(a, b):
    return None if None in (a, b) else a + b


def get_strides(view):
    sizes = [None if size.name else size.number for size in view.sizes]
    return view.strides or [reduce(times, sizes[d + 1 :], 1) for d in range(len(sizes))]


class JudgedMemory(JudgedProgram):
    """`known` has the elements of each array, and which of them each view has."""

    def __init__(self):
        super().__init__()
        # The key of its array, by the name of a view.
        self.roots = {}

    def get_places(self, view):
        return self[f"places of {view.name}"]

    def adopt(self, view, compute):
        """Makes `view` the whole of a new array, which holds what `compute` gives."""
        root = self.roots[view.name] = f"array of {view.name}"
        self.known[f"places of {view.name}"] = np.arange(np.prod(view.shape)).reshape(view.shape)
        self.define([root], lambda: [move(np.ravel, compute())])
        return view

    def derive(self, view, source, function):
        """`function` picks the elements of `view` from those of `source`."""
        self.roots[view.name] = self.roots[source.name]
        self.define([f"places of {view.name}"], lambda: [function(self.get_places(source))])
        return view

    def read(self, view):
        """From here on, `self[view]` is what it holds now."""
        root = self.roots[view.name]
        return self.define([view], lambda: [move(itemgetter(self.get_places(view)), self[root])])[0]

    def write(self, view, value, indices=()):
        def compute():
            return [put(self[root], self.get_places(view)[self.get_numbers(indices)], self[value])]

        root = self.roots[view.name]
        self.define([root], compute)

    def is_clash(self, source, target, is_elementwise):
        """Whether the order of an op's steps would matter."""
        if self.roots[source.name] != self.roots[target.name]:
            return False
        read, written = self.get_places(source), self.get_places(target)
        is_in_place = is_elementwise and np.array_equal(read, written)
        return np.isin(read, written).any() and not is_in_place

    def read_beside(self, sources, target, is_elementwise=True):
        def compute():
            if any(self.is_clash(source, target, is_elementwise) for source in sources):
                raise NoReference("an op writes what another of its steps reads")
            return []

        self.define([], compute)
        for view in (*sources, target):
            self.read(view)

    def make_view(self, text, like, **changes):
        """`text` has `{}` for the type of the result."""
        view = replace(like, **changes)
        return replace(view, name=self.emit(text.replace("{}", view.type)))

    def memref_argument(self, values, element, dynamic=(), strides=None, offset=0, twin=None):
        """With a `twin`, the caller passes the array of that argument again."""
        first = len(self.lines)
        tensor = self.argument(values, element, dynamic)
        view, count = (
            Memref(tensor.name, tensor.sizes, element, strides, offset),
            len(self.lines) - first,
        )
        self.arguments[-1] = view
        self.lines[:count] = [
            line.replace("tensor.dim", "memref.dim").replace(tensor.type, view.type)
            for line in self.lines[:count]
        ]
        if twin:
            self.twins[view.name] = twin.name
            return self.derive(view, twin, np.asarray)
        given = self[view]
        return self.adopt(view, lambda: given)

    def allocate(self, sizes, element):
        text = f"memref.alloc({', '.join(size.name for size in sizes if size.name)}) : {{}}"
        view = self.make_view(text, Memref("", tuple(sizes), element))
        return self.adopt(view, lambda: Bounds.of(fit(np.zeros(view.shape), element)))

    def subview(self, view, offsets, shape, steps, kept=None):
        """`kept` is the shape of the result, if that lacks all sizes of 1."""
        old = get_strides(view)
        known = [None if isinstance(offset, str) else offset for offset in offsets]
        strides = zip(shape, map(times, old, steps), strict=True)
        part = self.make_view(
            f"memref.subview {view.name}{spell_place(offsets, shape, steps)} : {view.type} to {{}}",
            view,
            sizes=tuple(map(Size, kept or shape)),
            strides=tuple(stride for size, stride in strides if size > 1 or not kept),
            offset=reduce(plus, map(times, known, old), view.offset),
        )
        return self.derive(
            part, view, lambda old: old[self.locate(offsets, shape, steps)].reshape(part.shape)
        )

    def split_view(self, view, factor):
        """Splits the first dimension, which is static."""
        shape = [view.shape[0] // factor, factor]
        groups = [[0, 1], *([d + 1] for d in range(1, len(view.shape)))]
        sizes = (*map(Size, shape), *view.sizes[1:])
        spelled = spell_place(size.name or size.number for size in sizes)
        text = f"memref.expand_shape {view.name} {groups} output_shape {spelled} : {view.type} into {{}}"
        strides = view.strides and (times(view.strides[0], factor), *view.strides)
        # Upstream takes this one layout for none.
        if view.strides and tuple(view.strides) == (1,) and view.offset == 0:
            strides = None
        split = self.make_view(text, view, sizes=sizes, strides=strides)
        return self.derive(split, view, lambda places: places.reshape(split.shape))

    def flatten_view(self, view):
        """`view` is dense."""
        text = f"memref.collapse_shape {view.name} {[list(range(len(view.shape)))]} : {view.type} into {{}}"
        return self.derive(
            self.make_view(text, view, sizes=(self.multiply(view.sizes),)), view, np.ravel
        )

    def generic_on_memory(self, operands, result, inputs, body, target):
        self.read_beside(inputs, target, is_elementwise=all(own == result for own in operands))
        self.write(target, *self.generic(operands, result, inputs, body, [target]))

    def sum_memory(self, a, b, target):
        """As the named op."""
        self.read_beside([a, b], target)
        first = len(self.lines)
        letters = "abcdefg"[: len(target.shape)]
        body = f"%r0 = arith.add{'i' if a.element[0] == 'i' else 'f'} %x0, %x1 : {a.element}"
        self.write(target, *self.generic([letters] * 2, letters, [a, b], body, [target]))
        self.lines[first] = (
            f"linalg.add ins({a.name}, {b.name} : {a.type}, {b.type}) outs({target})"
        )

    def fill_memory(self, value, view):
        self.emit(f"linalg.fill ins({value} : {view.element}) outs({view})", 0)
        self.write(view, value)

    def copy_memory(self, source, target, is_linalg):
        self.read_beside([source], target)
        plain = f"memref.copy {source.name}, {target.name} : {source.type} to {target.type}"
        self.emit(f"linalg.copy ins({source}) outs({target})" if is_linalg else plain, 0)
        self.write(target, source)

    def load(self, view, indices):
        return self.extract(self.read(view), indices, "memref.load")

    def store(self, value, view, indices):
        self.emit(f"memref.store {value}, {view.name}{spell_place(indices)} : {view.type}", 0)
        self.write(view, value, indices)

    def to_tensor(self, view, is_writable):
        flags = " restrict" * (not self.twins) + " writable" * is_writable
        text = f"bufferization.to_tensor {view.name}{flags}"
        return self.same(f"{text} : {view.type} to {{}}", self.read(view), view.sizes)

    def to_buffer(self, x, is_writable):
        text = f"bufferization.to_buffer {x.name}{' read_only' * (not is_writable)}"
        view = self.make_view(f"{text} : {x.type} to {{}}", Memref("", x.sizes, x.element))
        return self.adopt(view, lambda: self[x])

    def materialize(self, x, view):
        x = self.conform(x, view.sizes)
        text = f"bufferization.materialize_in_destination {x.name} in writable {view.name}"
        self.emit(f"{text} : ({x.type}, {view.type}) -> ()", 0)
        self.write(view, x)

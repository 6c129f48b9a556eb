"""Writes the lane ops on tensors, and says with NumPy what they mean."""

import numpy as np
from offload.linalg_program import Program, Tensor, is_float


def spell(tensors):
    return f"({', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)})"


def spell_region(elements, body, yielded):
    """`body` gets %x0, ... and %y0, ..., and makes %r0, .... One word is an op on %x0 and %y0."""
    body = body if "%" in body else f"%r0 = {body} %x0, %y0 : {elements[0]}"
    sides = ", ".join(f"%{side}{n}: {of}" for side in "xy" for n, of in enumerate(elements))
    results = ", ".join(f"%r{n}" for n in range(len(yielded)))
    return f"{{\n^bb0({sides}):\n{body}\nlane.yield {results} : {', '.join(yielded)}\n}}"


def compare(predicate, element):
    return f"arith.cmp{'f' if is_float(element) else 'i'} {predicate},"


class TensorOps(Program):
    def emit_along(self, head, inputs, sizes, region, schedule=""):
        outputs = [self.empty(sizes, x.element) for x in inputs]
        attributes = f"attributes {{lane.schedule = {{{schedule}}}}}" * bool(schedule)
        text = f"lane.{head} ins{spell(inputs)} outs{spell(outputs)} {attributes} {region}"
        name = self.emit(text, len(inputs))
        return [Tensor(f"{name}#{n}", x.sizes, x.element) for n, x in enumerate(outputs)]

    def scan(self, inputs, axis, body, words="", starts=(), schedule=""):
        elements = [x.element for x in inputs]
        head = f"tensor_scan dimension({axis}) {words} {'from' + spell(starts) if starts else ''}"
        region = spell_region(elements, body, elements)
        return self.emit_along(head, inputs, inputs[0].sizes, region, schedule)

    def sort(self, inputs, axis, body, k=None):
        sizes = list(inputs[0].sizes)
        sizes[axis] = k or sizes[axis]
        head = f"tensor_{'top_k' if k else 'sort'} dimension({axis})"
        region = spell_region([x.element for x in inputs], body, ["i1"])
        return self.emit_along(head, inputs, sizes, region)

    def scatter(self, old, updates, indices, dimensions, body, unique=False, mask=None):
        return self.make(
            f"lane.tensor_scatter dimensions {list(dimensions)} {'unique' * unique} ins({updates}) "
            f"at{spell(indices)} {f'mask({mask})' * bool(mask)} outs({old}) "
            + spell_region([old.element], body, [old.element]),
            old.sizes,
            old.element,
        )

    def count(self, sizes, axis, element="i64"):
        body = f"%i = linalg.index {axis} : index\n%r0 = arith.index_cast %i : index to {element}"
        return self.generic([], "abcdefg"[: len(sizes)], [], body, [self.empty(sizes, element)])[0]


def scan(function, x, axis, words="", start=None):
    """`function` takes the left elements and the right ones."""
    flips = slice(None, None, -1 if "reverse" in words else 1)
    totals = [] if start is None else [start]
    for step in np.moveaxis(x, axis, 0)[flips]:
        totals.append(function(*(totals[-1], step)[flips]) if totals else step)
    totals = totals[:-1] if "exclusive" in words else totals[len(totals) - x.shape[axis] :]
    return np.moveaxis(np.array(totals[flips]), 0, axis) if totals else x


def order(keys, axis, descends):
    """The places of a stable sort, in which NaN is the largest."""
    ranks = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    return np.argsort(-ranks if descends else ranks, axis, kind="stable")


def scatter(function, old, updates, indices, dimensions, mask=None):
    new, rank = np.array(old), indices[0].ndim
    for batch in np.ndindex(indices[0].shape):
        window = (1,) * (old.ndim - updates.ndim + rank) + updates.shape[rank:]
        starts = dict(zip(dimensions, (int(own[batch]) for own in indices), strict=True))
        place = tuple(slice(starts.get(d, 0), starts.get(d, 0) + n) for d, n in enumerate(window))
        if mask is None or mask[batch]:
            new[place] = function(new[place], np.reshape(updates[batch], window))
    return new

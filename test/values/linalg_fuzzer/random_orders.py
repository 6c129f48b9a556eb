"""Random scans, sorts and scatters, among other ops and among updates in place."""

import numpy as np
from linalg_fuzzer.bounds import Bounds
from linalg_fuzzer.judged_program import fit
from linalg_fuzzer.random_graphs import RandomGraph
from linalg_fuzzer.random_updates import RandomUpdates
from offload import tensor_ops
from offload.linalg_program import Size, is_float
from offload.tensor_ops import TensorOps, compare

# This is associative, but does not commute.
LATEST = "%zero = arith.constant {zero} : {of}\n%is = {equals} %y0, %zero : {of}\n%r0 = arith.select %is, %x0, %y0 : {of}"
REPLACE = "%r0 = arith.bitcast %y0 : {of} to {of}"


class OrderSteps(RandomGraph, TensorOps):
    def judge(self, tensors, function, *sources):
        def compute():
            arrays = function(*(self[x].values for x in sources))
            return [Bounds.of(fit(a, x.element)) for a, x in zip(arrays, tensors, strict=True)]

        return self.define(tensors, compute)

    def pick_combiner(self, of, *others):
        floats = is_float(of)
        body, function = self.pick(
            *[(f"arith.add{'f' if floats else 'i'}", np.add)] * 3,
            ("arith.maximumf" if floats else "arith.maxsi", np.maximum),
            (LATEST, lambda x, y: np.where(y == 0, x, y)),
            *others,
        )
        equals = compare("oeq" if floats else "eq", of)
        return body.format(of=of, zero="0.0" if floats else 0, equals=equals), function

    def add_scan(self, x):
        if not x.shape:
            return None
        axis, (body, function) = self.rng.randrange(len(x.shape)), self.pick_combiner(x.element)
        words = self.pick("", "", "", "reverse", "exclusive", "exclusive reverse")
        has_start = "exclusive" in words or self.chance(0.2)
        starts = [self.draw(np.delete(x.shape, axis).tolist(), x.element) for _ in range(has_start)]
        threads, steps = 2 ** self.rng.randint(0, 8), self.rng.randint(1, 4)
        schedule = self.pick(
            *[""] * 2,
            f"threads = {threads}, steps = {steps}",
            f"threads = 64, block = 64, steps = {steps}, linked = 1",
        )
        totals = self.scan([x], axis, body, words, starts, schedule * (x.shape[axis] > 1))

        def compute(values, *start):
            return [tensor_ops.scan(function, values, axis, words, *start)]

        return self.wrap(self.judge(totals, compute, x, *starts)[0])

    def add_sort(self, x, keeps_shape=False):
        if not x.shape:
            return None
        axis, of = self.rng.randrange(len(x.shape)), x.element
        relation = self.pick("lt", "le", "gt", "ge")
        body = compare(("o" if is_float(of) else "s") + relation, of)
        if self.chance(0.15):
            # No key can be found in this, so it is merged.
            lines = f"%a = {body} %x0, %y0 : {of}\n%b = {body} %y0, %x0 : {of}\n"
            body = lines + "%r0 = arith.cmpi ugt, %a, %b : i1"
        other = self.count(x.sizes, axis, "i32") if self.chance(0.6) else self.draw(x.shape)
        length = x.shape[axis]
        k = Size(self.rng.randint(1, length)) if length and self.chance(0.4) else None
        k = None if keeps_shape else k

        def compute(keys, moved):
            places = tensor_ops.order(keys, axis, "g" in relation)
            places = places.take(range(k.number if k else length), axis)
            return [np.take_along_axis(own, places, axis) for own in (keys, moved)]

        keys, moved = self.judge(self.sort([x, other], axis, body, k), compute, x, other)
        if self.chance(0.5):
            return keys
        if self.chance(0.5) and not keeps_shape:
            self.tensors.append(keys)
        return self.convert(self.wrap(moved), of)

    def add_scatter(self, x):
        rank = len(x.shape)
        if not rank or 0 in x.shape:
            return None
        dimensions = self.rng.sample(range(rank), self.rng.randint(1, rank))
        batch = self.pick(*[[self.pick(0, 1, 3, 9, 40, 300)]] * 3, [], [2, 3], [4, 5])
        window = [
            self.pick(1, 1, 1, min(size, 2)) if d in dimensions else self.pick(size, size, 1)
            for d, size in enumerate(x.shape)
        ]
        if np.prod(batch + window) > 4000:
            return None
        indices = []
        for d in dimensions:
            room = x.shape[d] - window[d] + 1
            counted = [n for n, size in enumerate(batch) if size <= room and self.chance(0.4)]
            if counted:
                indices.append(self.count(list(map(Size, batch)), counted[0]))
            else:
                values = self.numbers.integers(0, room, batch)
                indices.append(self.given(values, self.pick("i64", "i32")))
        while window and window[0] == 1 and self.chance(0.7):
            window.pop(0)
        updates = self.draw(batch + window, x.element)
        masks = [self.given(self.numbers.random(batch) < 0.7, "i1")] if self.chance(0.2) else []
        body, function = self.pick_combiner(x.element, *[(REPLACE, lambda _, y: y)] * 2)
        arrays = [self[own].values for own in indices]
        ones = np.ones(updates.shape)
        hits = tensor_ops.scatter(np.add, np.zeros(x.shape), ones, arrays, dimensions)
        is_unique = bool(hits.max() <= 1) and self.chance(0.7)
        new = self.scatter(x, updates, indices, dimensions, body, is_unique, *masks)

        def compute(old, own, *mask):
            return [tensor_ops.scatter(function, old, own, arrays, dimensions, *mask)]

        new = self.judge([new], compute, x, updates, *masks)[0]
        return self.wrap(new) if function is np.add else new


class RandomOrders(OrderSteps):
    def pick_step(self):
        return self.pick(self.add_scan, self.add_sort, self.add_scatter, super().pick_step())

    def draw_sizes(self, count):
        if count > 2 or self.chance(0.5):
            return super().draw_sizes(count)
        length = self.pick(130, 256, 300, 520, 1000, 2048, 2500, 4100, 7000)
        sizes = [length, min(self.pick(1, 2, 3, 8), 8000 // length)][:count]
        return self.rng.sample(sizes, count)


class RandomScatters(RandomUpdates, OrderSteps):
    def get_ways(self):
        ways = {self.add_scatter: 14, self.add_scan: 6, lambda x: self.add_sort(x, True): 4}
        return super().get_ways() | ways

"""Random programs that mix updates of tensors with memrefs, their views, and the host's accesses."""

from contextlib import contextmanager

from linalg_fuzzer.drawn_program import LETTERS
from linalg_fuzzer.judged_memory import JudgedMemory
from linalg_fuzzer.random_updates import RandomUpdates
from offload.linalg_program import Memref, is_float


class RandomMemory(RandomUpdates, JudgedMemory):
    def build(self):
        self.begin()
        states, self.views = list(self.tensors), []
        # Arrays that may not be written, and the views that a writable tensor has left unspecified.
        self.frozen, self.lent = set(), []
        for _ in range(self.pick(1, 2, 2, 3)):
            self.views += self.draw_memrefs()
        self.proceed(self.rng.randint(2, 10))
        self.give_back(self.lent)
        for view in self.views:
            if view.name.startswith("%v") and self.chance(0.3):
                self.tensors.append(self.to_tensor(view, is_writable=False))
        results = self.conclude([state for state in states if self.chance(0.3)])
        for argument in self.arguments:
            if isinstance(argument, Memref):
                self.read(argument)
        return results

    def draw_memrefs(self):
        """An argument, and at times another that is the same array."""
        values = self.numbers.integers(-6, 7, self.shape)
        dynamic = [d for d in range(values.ndim) if self.chance(self.openness)]
        layout = self.draw_layout(self.shape) if not dynamic and self.chance(0.25) else ()
        view = self.memref_argument(values, self.element, dynamic, *layout)
        if self.chance(0.8):
            return [view]
        return [view, self.memref_argument(values, self.element, dynamic, *layout, twin=view)]

    def get_ways(self):
        ways = {way: weight / 2 for way, weight in super().get_ways().items()}
        ways |= {
            self.take_buffer: 1.5,
            self.allocate_copy: 0.7,
            self.store_lent: 4 * bool(self.lent),
        }
        if self.list_views():
            ways |= {self.take_snapshot: 4, self.take_view: 2, self.load_element: 1}
        if self.list_views(is_written=True):
            ways |= {
                self.borrow: 3,
                self.store_tensor: 4,
                self.work_on_memory: 6,
                self.store_element: 1,
            }
        return ways

    def list_views(self, is_written=False):
        barred = {self.roots[view.name] for view in self.lent}
        barred |= self.frozen if is_written else set()
        return [view for view in self.views if self.roots[view.name] not in barred]

    def cut(self, view, shape, kept=None):
        offsets, steps = self.draw_place(view.shape, shape)
        return self.subview(view, offsets, shape, steps, kept)

    def pick_view(self, is_written=False):
        view = self.pick(*self.list_views(is_written))
        return self.cut(view, *self.draw_part(view.shape)) if self.chance(0.25) else view

    def find_source(self, shape, target, is_elementwise):
        """A view of this shape, which an op may read while it writes `target`."""
        homes = self.find_homes(self.list_views(), shape)
        for view in self.rng.sample(homes, len(homes)):
            source = view if view.shape == tuple(shape) else self.cut(view, shape)
            if not self.is_clash(source, target, is_elementwise):
                return source
        return self.to_buffer(self.like(shape), is_writable=False)

    @contextmanager
    def scope(self, tensors=(), trips=()):
        """What was lent before stays so within, and what is lent within is stored there."""
        views, lent = self.views, self.lent
        self.views, self.lent = self.list_views(), []
        with super().scope(tensors, trips):
            yield
            self.give_back(self.lent)
        self.views, self.lent = views, lent

    def give_back(self, views):
        for view in list(views):
            self.materialize(self.like(view.shape), view)
            self.lent.remove(view)

    # Ways that change no tensor, though they may make one

    def take_view(self, _):
        view = self.pick(*self.list_views())
        factors = [n for n in (2, 3, 4) if view.shape[0] % n == 0 and not view.sizes[0].name]
        if factors and len(view.shape) < 3 and self.chance(0.4):
            self.views.append(self.split_view(view, self.pick(*factors)))
        elif view.shape[1:] and not view.strides and self.chance(0.4):
            self.views.append(self.flatten_view(view))
        else:
            self.views.append(self.cut(view, *self.draw_part(view.shape)))

    def take_snapshot(self, x):
        self.tensors.append(self.to_tensor(self.pick_view(), is_writable=False))
        if self.chance(0.5):
            self.tensors.append(self.combine(self.tensors[-1]))

    def borrow(self, _):
        self.lent.append(self.pick_view(is_written=True))
        self.tensors.append(self.to_tensor(self.lent[-1], is_writable=True))
        for _ in range(self.pick(0, 1, 1, 2)):
            way = self.pick(self.update, self.insert_parts, self.combine)
            self.tensors.append(way(self.pick(*self.tensors[-2:])))

    def store_lent(self, _):
        self.give_back([self.pick(*self.lent)])

    def take_buffer(self, x):
        is_writable = self.chance(0.7)
        self.views.append(view := self.to_buffer(x, is_writable))
        if is_writable:
            self.work_on_memory(x, view)
            self.tensors.append(self.to_tensor(view, is_writable=False))
        else:
            self.frozen.add(self.roots[view.name])

    def allocate_copy(self, x):
        self.views.append(self.allocate(x.sizes, x.element))
        self.materialize(x, self.views[-1])

    def store_tensor(self, _):
        view = self.pick_view(is_written=True)
        self.materialize(self.like(view.shape), view)

    def load_element(self, x):
        view = self.pick_view()
        return self.insert_element(
            self.load(view, self.draw_indices(view)), x, self.draw_indices(x)
        )

    def store_element(self, _):
        view = self.pick_view(is_written=True)
        self.store(self.draw_scalar(), view, self.draw_indices(view))

    def work_on_memory(self, _, target=None):
        target = target or self.pick_view(is_written=True)
        shape, letters = target.shape, LETTERS[: len(target.shape)]
        way = self.pick("fill", "copy", "add", "map", "map", "turn", "sum")
        if way == "fill" or self.chance(0.3):
            self.fill_memory(self.draw_scalar(), target)
        if way == "copy":
            self.copy_memory(self.find_source(shape, target, False), target, self.chance(0.5))
        elif way == "add":
            self.sum_memory(*(self.find_source(shape, target, True) for _ in range(2)), target)
        elif way == "map":
            sources = [self.find_source(shape, target, True) for _ in range(self.pick(1, 2))]
            body = self.spell_mix(
                [f"%x{n}" for n in range(len(sources))] + ["%o0"] * self.pick(0, 1)
            )
            self.generic_on_memory([letters] * len(sources), letters, sources, body, target)
        elif way == "turn":
            source = self.find_source(shape[::-1], target, False)
            self.generic_on_memory(
                [letters[::-1]], letters, [source], self.spell_mix(["%x0"]), target
            )
        elif way == "sum":
            self.sum_into(target, letters)

    def sum_into(self, target, letters):
        """A product, or a sum. A map then brings its results back into range."""
        shape, depth, element = target.shape, self.pick(2, 3, 8), target.element
        kind = "f" if is_float(element) else "i"
        shapes, operands, term, body = [(*shape, depth)], [letters + "k"], "%x0", ""
        if len(shape) == 2 and not self.openness:
            shapes, operands, term = [(shape[0], depth), (depth, shape[1])], ["ak", "kb"], "%term"
            body = f"%term = arith.mul{kind} %x0, %x1 : {element}\n"
        sources = [self.find_source(own, target, False) for own in shapes]
        body += f"%r0 = arith.add{kind} %o0, {term} : {element}"
        self.generic_on_memory(operands, letters, sources, body, target)
        self.generic_on_memory([], letters, [], self.spell_mix(["%o0"]), target)

"""Cases of sort and top_k, with results computed from their definitions."""

from harness import cluster_text
from kinds import Type


class Keys:
    """Keys with many ties, and perhaps a payload."""

    def __init__(self, k, element, count, payload):
        self.k, self.count = k, count or 1
        self.types = [Type(f"vector<{count}x{e}>" if count else e) for e in (element, payload) if e]
        self.of = self.types[0]
        self.unsigned = not self.of.is_float and k.rng.random() < 0.5
        half = 1 << (self.of.width - 1)
        pool = [0, half, half - 1, 2 * half - 1] + [
            k.rng.getrandbits(self.of.width) for _ in range(20)
        ]
        keys = [tuple(k.rng.choice(pool) for _ in range(self.count)) for _ in range(k.threads)]
        self.columns = [keys] + [k.draw(of) for of in self.types[1:]]
        self.operands = " with ".join(map(k.load, self.types, self.columns))
        self.tail = ": " + ", ".join(of.text for of in self.types)

    def emit(self, op, words):
        words = words.format(unsigned="unsigned" * self.unsigned)
        names = self.k.emit(f"lane.{op} {self.operands} {words} {self.tail}", len(self.types))
        return zip(
            [names] if isinstance(names, str) else names, self.types, self.columns, strict=True
        )

    def order(self, members, descending):
        places = [(thread, slot) for thread in members for slot in range(self.count)]
        sign = -1 if descending else 1
        return sorted(
            places, key=lambda p: sign * self.of.rank(self.columns[0][p[0]][p[1]], self.unsigned)
        )


def sort(k, element, count, payload, size, stride=1):
    keys, descending = Keys(k, element, count, payload), k.rng.random() < 0.5
    groups = k.clusters(size, stride)
    orders = {g[0]: keys.order(g, descending) for g in groups}
    words = "descending" * descending + " {unsigned} " + cluster_text(size, stride)
    for name, of, column in keys.emit("sort", words):
        own = [orders[g[0]][g.index(t) * keys.count :][: keys.count] for t, g in enumerate(groups)]
        k.expect(name, of, [tuple(column[t][slot] for t, slot in places) for places in own])


def top_k(k, number, element, count, payload, size, stride=1):
    keys, smallest = Keys(k, element, count, payload), k.rng.random() < 0.3
    groups = k.clusters(size, stride)
    orders = {g[0]: keys.order(g, not smallest) for g in groups}
    words = "smallest" * smallest + " {unsigned} " + cluster_text(size, stride)
    for name, of, column in keys.emit(f"top_k {number}", words):
        own = [
            orders[g[0]][g.index(t)] if g.index(t) < number else None for t, g in enumerate(groups)
        ]
        k.expect(name, Type(of.element), [place and column[place[0]][place[1]] for place in own])

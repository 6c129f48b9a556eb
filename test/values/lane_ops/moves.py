"""Cases of the ops that move values, with results computed from their definitions."""

from harness import cluster_text
from kinds import Type

I1, I32 = Type("i1"), Type("i32")
MODES = ["xor", "up", "down", "idx"]
PLAIN = "row_mirror row_half_mirror row_bcast15 row_bcast31 wave_shl wave_shr wave_rol wave_ror"
DPP_CONTROLS = [
    *[(c, [n]) for c in ("row_shl", "row_shr", "row_ror", "row_rol") for n in range(1, 16)],
    *[(c, [n]) for c in ("row_share", "row_xmask") for n in range(16)],
    *[("quad_xor", [n]) for n in range(4)],
    *[("quad_perm", args) for args in ([3, 0, 0, 1], [2] * 4)],
    *[(name, []) for name in PLAIN.split() * 2],
]


def shuffle(k, mode, offset, offsets, size=None, stride=1, of=I32, present=None):
    values = k.draw(of)
    words = cluster_text(size, stride) + " partial" * bool(present)
    result, valid = k.emit(
        f"lane.shuffle {mode} {k.load(of, values)}, {offset} {words} : {of.text}", 2
    )
    sources, valids = [], []
    size = size or k.wave
    for thread, n in enumerate(offsets):
        own = thread // stride % size
        position = {"xor": own ^ n, "up": own - n, "down": own + n, "idx": n % size}[mode]
        valids.append(0 <= position < size)
        sources.append(thread + (position - own) * stride * valids[-1])
    defined = [
        not present or (s < k.threads and present[t] and present[s]) for t, s in enumerate(sources)
    ]
    k.begin_if(defined)
    k.expect(result, of, [values[s] if d else None for s, d in zip(sources, defined, strict=True)])
    k.expect(valid, I1, [v if d else None for v, d in zip(valids, defined, strict=True)])
    k.end()


def dpp_source(control, args, lane, wave):
    row, column = lane & ~15, lane & 15
    n = args[0] if args else 0
    sources = {
        "quad_perm": (lane & ~3) + (args * 4)[lane & 3] if args else None,
        "quad_xor": lane ^ n,
        "row_shl": lane + n if column + n < 16 else -1,
        "row_shr": lane - n if column >= n else -1,
        "row_ror": row + (column - n) % 16,
        "row_rol": row + (column + n) % 16,
        "row_mirror": lane ^ 15,
        "row_half_mirror": lane ^ 7,
        "row_share": row + n,
        "row_xmask": lane ^ n,
        "row_bcast15": row - 1,
        "row_bcast31": 31 if lane >= 32 else -1,
        "wave_shl": lane + 1 if lane + 1 < wave else -1,
        "wave_shr": lane - 1,
        "wave_rol": (lane + 1) % wave,
        "wave_ror": (lane - 1) % wave,
    }
    return sources[control]


def dpp(k, control, args, masked, of=I32):
    values, olds = k.draw(of), k.rng.choice([k.draw(of), None])
    rows, banks = (k.rng.randrange(16) if masked else 15 for _ in range(2))
    text = control + (f"({str(args)[1:-1]})" if args else "")
    operands = k.load(of, values) + (f" else {k.load(of, olds)}" if olds else "")
    masks = f"{{row_mask = {rows} : i32, bank_mask = {banks} : i32}}"
    expected = []
    for thread in range(k.threads):
        lane = thread % k.wave
        source = dpp_source(control, args, lane, k.wave)
        enabled = rows >> lane // 16 & 1 and banks >> lane // 4 % 4 & 1 and source >= 0
        kept = olds[thread] if olds else (0,) * of.count
        expected.append(values[thread - lane + source] if enabled else kept)
    k.expect(k.emit(f"lane.dpp {text} {operands} {masks} : {of.text}"), of, expected)


def relayout(k, size, stride, count, element, striped):
    of = Type(f"vector<{count}x{element}>")
    values = k.draw(of)
    words = "row_major to col_major" if striped else "col_major to row_major"
    result = k.emit(
        f"lane.relayout {k.load(of, values)} {words} {cluster_text(size, stride)} : {of.text}"
    )
    expected = []
    for thread, members in enumerate(k.clusters(size, stride)):
        own, slots = members.index(thread), range(count)
        if striped:
            places = [divmod(own + slot * size, count) for slot in slots]
        else:
            places = [divmod(own * count + slot, size)[::-1] for slot in slots]
        expected.append(tuple(values[members[at]][slot] for at, slot in places))
    k.expect(result, of, expected)


def draw_simple_table(rng, length):
    """A map of the kind that one instruction gives."""
    n, width = rng.randrange(length), 1 << rng.randrange(length.bit_length())
    pattern = [rng.randrange(width) for _ in range(width)]
    source = rng.choice([
        lambda i: i ^ n,
        lambda i: (i + n) % length,
        lambda i: i - i % width + (i + n) % width,
        lambda i: i - i % width + n % width,
        lambda i: i - i % width + pattern[i % width],
        lambda i: i - n % width if i % width >= n % width else -1,
        lambda i: i + n % width if i % width + n % width < width else -1,
    ])  # fmt: skip
    return [source(i) for i in range(length)]


def draw_table(rng, wave):
    length = rng.choice([wave, wave, wave, 32, 16, 8, 4, 2, 1])
    first, second = draw_simple_table(rng, length), draw_simple_table(rng, length)
    side = rng.choice([1, 4, 8, 16, 32])
    table = rng.choice([
        first,
        [first[s] if s >= 0 else -1 for s in second],
        [(first if i & side else second)[i] for i in range(length)],
        [rng.randrange(length) for _ in range(length)],
    ])  # fmt: skip
    holes = rng.choice([0, 0, 0.1, 0.5, 0.9])
    return [-1 if rng.random() < holes else source for source in table]


def apply(table, values, fills):
    sources = [table[t % len(table)] for t in range(len(values))]
    return [values[t - t % len(table) + s] if s >= 0 else fills[t] for t, s in enumerate(sources)]

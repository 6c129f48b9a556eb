"""Seeded random lane tables, with holes and fills, through the simulator."""

from harness import ValueTest, sample, split_by_target
from kinds import Type, draw_bits
from lane_ops.moves import apply, draw_table

I32 = Type("i32")
TABLES = 2000
TABLES_PER_KERNEL = 250


class Permuter:
    def __init__(self, k, of=I32):
        self.k, self.of = k, of
        self.values, varying = draw_bits(k.rng, of, k.threads), draw_bits(k.rng, of, k.threads)
        self.value = k.load(of, self.values)
        self.fills = [
            ("", [None] * k.threads),
            ("else " + k.load(of, varying), varying),
            ("else " + k.constant(0, of.text), [0] * k.threads),
            ("else " + k.constant(1, of.text), [1] * k.threads),
        ]

    def permute(self, table, value=None, values=None):
        words, fills = self.k.rng.choice(self.fills)
        result = self.k.emit(f"lane.permute {value or self.value} {table} {words} : {self.of.text}")
        return result, apply(table, values or self.values, fills)


@split_by_target
class TableTest(ValueTest):
    def test_random_tables(self):
        def build(k):
            permuter = Permuter(k)
            for _ in range(TABLES_PER_KERNEL):
                result, expected = permuter.permute(draw_table(k.rng, k.wave))
                k.expect(result, I32, expected)

        for part in [0, *sample(range(1, TABLES // TABLES_PER_KERNEL), 2)]:
            # Every table runs; the back ends take a sample.
            self.on_each_target(build, salt=part, assembles=part == 0)

    def test_chains_and_selects(self):
        def build(k):
            permuter = Permuter(k)
            for _ in range(100):
                result, expected = permuter.permute(draw_table(k.rng, k.wave))
                result, expected = permuter.permute(draw_table(k.rng, k.wave), result, expected)
                k.expect(result, I32, expected)

                bound = k.rng.randrange(k.wave)
                below = k.emit(f"arith.cmpi ult, %lane, {k.constant(bound)} : i32")
                table = draw_table(k.rng, k.wave)
                sides = [permuter.permute(table)]
                other = [
                    permuter.permute(draw_table(k.rng, k.wave)),
                    (permuter.value, permuter.values),
                ]
                sides.append(k.rng.choice([*other, (k.constant(5), [5] * k.threads)]))
                k.rng.shuffle(sides)
                result = k.emit(f"arith.select {below}, {sides[0][0]}, {sides[1][0]} : i32")
                k.expect(result, I32, [sides[t % k.wave >= bound][1][t] for t in range(k.threads)])

        self.on_each_target(build)

    def test_narrow_values_share_words(self):
        def build(k):
            permuters = [
                Permuter(k, Type(text)) for text in ("i8", "i16", "i1", "i8", "i16", "i24")
            ]
            for _ in range(12):
                table = draw_table(k.rng, k.wave)
                for permuter, (result, expected) in [(p, p.permute(table)) for p in permuters]:
                    k.expect(result, permuter.of, expected)

        self.on_each_target(build)

    def test_whole_groups_may_be_absent(self):
        def build(k):
            permuter = Permuter(k)
            for _ in range(100):
                table = draw_table(k.rng, k.wave)
                groups = [k.rng.random() < 0.6 for _ in range(k.threads)]
                present = [groups[t // len(table)] for t in range(k.threads)]
                k.begin_if(present)
                result, expected = permuter.permute(table)
                k.expect(
                    result, I32, [e if p else None for e, p in zip(expected, present, strict=True)]
                )
                k.end()

        self.on_each_target(build)

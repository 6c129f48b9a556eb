"""lane.sort and lane.top_k, in every lane."""

from harness import ValueTest, all_clusters, split_by_target
from lane_ops.sorting import sort, top_k

ELEMENTS = ["i8", "i32", "i64", "index", "f16", "f32", "f64"]


@split_by_target
class SortTest(ValueTest):
    def test_every_type(self):
        def build(k):
            for element in ELEMENTS:
                for payload in (None, k.rng.choice(ELEMENTS)):
                    sort(k, element, None, payload, None)

        self.on_each_target(build)

    def test_every_cluster(self):
        def build(k):
            for cluster in all_clusters(k.wave):
                sort(k, "i32", None, k.rng.choice([None, "i32"]), *cluster)

        self.on_each_target(build)

    def test_several_keys_in_each_lane(self):
        def build(k):
            for count, size in [
                (1, 8),
                (2, None),
                (3, None),
                (4, 16),
                (5, 4),
                (6, 2),
                (7, 1),
                (8, 4),
            ]:
                for payload in (None, "i16"):
                    sort(k, k.rng.choice(["f32", "i16"]), count, payload, size)

        self.on_each_target(build)

    def test_top_k(self):
        def build(k):
            for number, count, size in [
                (1, None, None),
                (8, 2, None),
                (4, 3, 4),
                (32, 2, 32),
                (3, 4, 16),
                (2, 1, 2),
            ]:
                for payload in (None, "i32"):
                    top_k(k, number, k.rng.choice(ELEMENTS), count, payload, size)
            top_k(k, 8, "f32", 2, "i32", None)
            top_k(k, 3, "i32", 2, "i64", 8, 2)

        self.on_each_target(build)

"""Names that a subgraph shares with the graphs around it."""

import numpy as np

from support import DEVICE, json_of, parse


def test_a_bodys_input_hides_an_outer_tensor(shop):
    model = """g (float[3] x, int64 trips) => (float[N] sums) {
        last, sums = Loop (trips, "", x) <body = b (int64 i, bool c, float[3] x) => (bool d, float[3] next, float sum) {
            d = Identity (c)
            distinct = Unique (x)
            sum = ReduceSum <keepdims = 0> (distinct)
            next = Add (x, x)
        }>
    }"""
    # It cannot be moved out of the body, where it would read the outer tensor.
    report = json_of("build", shop.save(model), "-o", shop.out, "--device", DEVICE, status=1)
    assert report["unresolved"] == ["last", "distinct"]
    assert shop.run({"x": np.float32([1, 2, 2]), "trips": np.int64(3)})["sums"].tolist() == [3, 6, 12]


def test_carried_and_scanned_values_named_like_outer_constants(shop):
    model = parse("""g (float[2] x, bool[2] first, bool[3,2] masks) => (float[3,2] looped, float[3,2] scanned)
        <int64 trips = {3}, bool[2] keep = {1, 1}, float[2] zero = {0, 0}> {
        outer = Where (keep, x, zero)
        last, looped = Loop (trips, "", first) <body = b (int64 i, bool c, bool[2] keep) =>
                                                          (bool d, bool[2] next, float[2] kept) {
            d = Identity (c)
            kept = Where (keep, outer, zero)
            next = Not (keep)
        }>
        total, scanned = Scan (zero, masks) <num_scan_inputs = 1,
                                             body = s (float[2] zero, bool[2] keep) => (float[2] next, float[2] kept) {
            kept = Where (keep, outer, zero)
            next = Add (zero, kept)
        }>
    }""")
    inputs = {"x": np.float32([5, 7]), "first": np.array([True, False]), "masks": np.eye(3, 2, dtype=bool)}
    report = shop.build(model, "-t", "Where", inputs=inputs)
    assert sum(len(plugin["nodes"]) for plugin in report["plugins"]) == 3
    shop.assert_same_as_original(inputs)


def test_a_rewrite_reads_the_bodys_own_values(shop):
    model = """g (float[4] x) => (float[2,2] parts) <int64 trips = {2}, int64 at = {0}, int64 size = {2}> {
        pieces = SplitToSequence (x, size)
        parts = Loop (trips, "") <body = b (int64 at, bool c) => (bool d, float[2] part) {
            d = Identity (c)
            part = SequenceAt (pieces, at)
        }>
    }"""
    shop.build(model, engine=False)
    assert shop.run({"x": np.float32([1, 2, 3, 4])})["parts"].tolist() == [[1, 2], [3, 4]]

"""Each spelling through the whole path, against NumPy."""

import numpy as np
import pytest

from support import assert_close, error_of, parse
from test_fusions import OPTIMIZE

NODES = """g (T[B,N,3] points, T[B,M,3] centres) => (plain, named, strided, counts, balls, same, turned) {
    plain = FurthestPointSampling <npoint = 9> (points)
    named = rd3d.FPSampling <sample_num = 4> (points)
    strided = hpenet.FPS <stride = 4> (points)
    counts, balls = rd3d.BallQuery <radius = 2.0, nsample = 6> (points, centres)
    same = hpenet.BallQuery <radius = 2.0, nsample = 6> (points, centres)
    turned = BallQuery <radius = 2.0, nsample = 6> (centres, points) }"""


def squares(a, b):
    return np.square(a[:, None].astype(float) - b).sum(-1)


def furthest(cloud, count):
    chosen = [0]
    while len(chosen) < count:
        chosen.append(squares(cloud, cloud[chosen]).min(1).argmax())
    return chosen


@pytest.mark.parametrize("name, dtype", [("float", np.float32), ("float16", np.float16)])
def test_spellings(shop, name, dtype):
    """Whole coordinates give many ties, and points at just the radius."""
    random = np.random.default_rng(0)
    points, centres = (
        random.integers(-reach, reach, (2, count, 3)).astype(dtype) for count, reach in ((203, 3), (40, 5))
    )
    inputs = {"points": points, "centres": centres}
    report = shop.build(parse(NODES.replace("T[", f"{name}["), rd3d=1, hpenet=1), inputs=inputs)
    assert {plugin["name"] for plugin in report["plugins"]} == {"PlugsmithFurthestPoints", "PlugsmithBallQuery"}

    order = np.int32([furthest(cloud, 50) for cloud in points])
    hits = [np.flatnonzero(row < 4)[:6] for pair in zip(centres, points, strict=True) for row in squares(*pair)]
    counts = np.int32([len(one) for one in hits]).reshape(2, 40)
    assert {0, 1, 6} <= set(counts.ravel())
    balls = np.int32([[*one, *[one[0] if len(one) else 0] * 6][:6] for one in hits]).reshape(2, 40, 6)
    expected = {"plain": order[:, :9], "named": order[:, :4], "strided": order, "counts": counts}
    assert_close(shop.run(inputs), expected | dict.fromkeys(["balls", "same", "turned"], balls))


def test_a_node_without_its_count_is_named(shop):
    model = shop.save("g (float[1,9,3] x) => (y) { y = FurthestPointSampling (x) }")
    assert "positive number of samples" in error_of("scan", model)


STEP = """at{0} = Unsqueeze (pick{0}, last)  point{0} = GatherND <batch_dims = 1> (points, at{0})
    gap{0} = Sub (points, point{0})  term{0} = Mul (gap{0}, gap{0})  sum{0} = ReduceSum <keepdims = 0> (term{0}, last)
    near{1} = Min (near{0}, sum{0})  pick{1} = ArgMax <axis = 1> (near{1})"""


def unrolled(edit=("", ""), only=None, order=range(12), largest="1e10"):
    """The edit goes to the `only` step, or to all."""
    steps = [(STEP.replace(*edit) if only in (None, at) else STEP).format(at, at + 1) for at in range(11)]
    return f"""g (float[2,N,3] points, int64[2,1] pick0) => (int64[2,12] y)
        <int64[1] last = {{-1}}, float near0 = {{{largest}}}, float[3] weights = {{1, 1, 1.01}}> {{
        {" ".join(steps)}  y = Concat <axis = 1> ({", ".join(f"pick{at}" for at in order)}) }}"""


@pytest.mark.parametrize("largest", ["1e10", "3.0", "inf"])
def test_an_unrolled_loop(shop, largest):
    inputs = {
        "points": np.random.default_rng(0).standard_normal((2, 70, 3), np.float32),
        "pick0": np.int64([[9], [-2]]),
    }
    assert [(node["name"], node["verdict"]) for node in shop.scan(unrolled(largest=largest))] == [("y", "slow")]
    assert [one["name"] for one in shop.build(None, *OPTIMIZE, inputs=inputs)["plugins"]] == ["PlugsmithFurthestPoints"]
    shop.assert_same_as_original(inputs)


@pytest.mark.parametrize(
    "miss",
    [
        {"edit": ("Mul (gap{0}, gap{0})", "Abs (gap{0})")},
        {"edit": ("Mul (gap{0}, gap{0})", "Abs (gap{0})"), "only": 7},
        {"edit": ("term{0} = Mul (gap{0},", "scaled{0} = Mul (gap{0}, weights)  term{0} = Mul (scaled{0},")},
        {"edit": ("Min (", "Add (")},
        {"edit": ("<axis = 1>", "<axis = 1, select_last_index = 1>")},
        {"order": [0, 1, 2, 3, 4, 6, 5, 7, 8, 9, 10, 11]},
    ],
    ids=["manhattan", "one step", "weighted", "summed", "last of equals", "swapped"],
)
def test_a_loop_that_is_nearly_that_stays(shop, miss):
    assert shop.scan(unrolled(**miss)) == []

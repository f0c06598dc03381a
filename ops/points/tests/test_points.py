"""Each spelling through the whole path, against NumPy."""

import numpy as np
import pytest

from support import assert_close, error_of, parse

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

"""The nodes that plugsmith.torch writes for PyTorch's own operators, against NumPy. They need no PyTorch."""

import numpy as np
import pytest

from support import Workshop, assert_close, parse

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def algebra(tmp_path_factory):
    graph = """g (float[B,M,N] x, float[B,K,K] square, float[K,2] sides) => (u, s, vh, w, v, lower, solved) {
        u, s, vh = torch.Svd <full_matrices = 1> (x)  w, v = torch.Eigh (square)  lower = torch.Cholesky (square)
        solved = torch.Solve (square, sides) }"""
    shop = Workshop(tmp_path_factory.mktemp("algebra"))
    shop.build(parse(graph, torch=1), "--no-check", inputs=matrices(3, 3, 3))
    return shop


def matrices(rows, columns, rank):
    """The second is of that rank, exactly, and the third is zeros."""
    x = RANDOM.standard_normal((3, rows, columns), np.float32) * np.float32([1, 1, 0])[:, None, None]
    x[1, :, rank:] = 0
    square = x.swapaxes(1, 2) @ x + np.eye(columns, dtype=np.float32)
    return {"x": x, "square": square, "sides": RANDOM.standard_normal((columns, 2), np.float32)}


@pytest.mark.parametrize("rows, columns, rank", [(3, 3, 2), (8, 9, 4), (13, 4, 1), (1, 1, 1)])
def test_decompositions(algebra, rows, columns, rank):
    """Vectors are defined only up to their signs, so they are held to what they must satisfy."""
    inputs = matrices(rows, columns, rank)
    got, x, square, least = algebra.run(inputs), inputs["x"], inputs["square"], min(rows, columns)
    expected = {
        "s": np.linalg.svd(x, compute_uv=False),
        "w": np.linalg.eigvalsh(square),
        "lower": np.linalg.cholesky(square),
        "solved": np.linalg.solve(square, inputs["sides"]),
    }
    assert_close({name: got[name] for name in expected}, expected, 1e-4, 1e-5)
    np.testing.assert_allclose(got["u"][..., :least] * got["s"][:, None] @ got["vh"][:, :least], x, atol=1e-5)
    np.testing.assert_allclose(square @ got["v"], got["v"] * got["w"][:, None], atol=1e-4)
    for basis in (got["u"], got["vh"], got["v"]):
        np.testing.assert_allclose(basis @ basis.swapaxes(1, 2) - np.eye(basis.shape[1]), 0, atol=1e-5)


def test_order_and_adaptive_pooling(shop):
    graph = """g (float[N,M] x, float[K] edges) => (down, order, middle, where, left, right, found, mean, most, at) {
        down, order = torch.Sort <axis = 1, descending = 1> (x)  middle, where = torch.Median <axis = 1> (x)
        left = torch.SearchSorted (edges, x)  right = torch.SearchSorted <right = 1, int32 = 1> (edges, x)
        found = torch.IsIn (x, edges)  mean = torch.AdaptiveAveragePool <output_size = [4]> (x)
        most, at = torch.AdaptiveMaxPool <output_size = [4]> (x) }"""
    x, edges = RANDOM.integers(-5, 6, (3, 10)).astype(np.float32), np.float32([-3, 0, 0, 0, 2.5, 4])
    inputs = {"x": x, "edges": edges}
    shop.build(parse(graph, torch=1), "--no-check", inputs=inputs)
    bins = [(0, 3), (2, 5), (5, 8), (7, 10)]
    expected = {
        "down": -np.sort(-x),
        "order": np.argsort(-x, stable=True),
        "middle": np.sort(x)[:, 4],
        "where": np.argsort(x, stable=True)[:, 4],
        "left": np.searchsorted(edges, x),
        "right": np.searchsorted(edges, x, "right").astype(np.int32),
        "found": np.isin(x, edges),
        "mean": np.stack([x[:, start:end].mean(1) for start, end in bins], 1),
        "most": np.stack([x[:, start:end].max(1) for start, end in bins], 1),
        "at": np.stack([x[:, start:end].argmax(1) + start for start, end in bins], 1),
    }
    assert_close(shop.run(inputs), expected)
    many = np.sort(RANDOM.uniform(-5, 5, 5000)).round(2).astype(np.float32)
    np.testing.assert_array_equal(shop.run(inputs | {"edges": many})["left"], np.searchsorted(many, x))
    x[0, 7] = np.nan
    got = shop.run(inputs | {"edges": edges[:0]})
    assert (got["where"][0], got["at"][0, 2], got["left"].any(), got["found"].any()) == (7, 7, False, False)

"""Sizes that depend on the data, as a capacity and a count on the device. The expected values are ONNX Runtime's."""

import numpy as np
import pytest

from rewriting import RANDOM, normal, types_in
from support import assert_close, onnxruntime_outputs
from test_fusions import OPTIMIZE

SIZED_BY_DATA = {"Compress", "NonZero", "Unique"}
ROWS = "flags = Greater (score, zero)  found = NonZero (flags)  rows = Transpose (found)"
GRAPHS = {
    "masked update": f"""g (float[N,4] x, float[N] score, float[4,4] w) => (float[N,4] y) <float zero = {{0}}> {{
        {ROWS}  picked = GatherND (x, rows)  mixed = Gemm (picked, w)  new = Tanh (mixed)
        again = NonZero (flags)  places = Transpose (again)  y = ScatterND (x, places, new) }}""",
    "masked mean": """g (float[N,4] x, float[N] score) => (float[1,4] y) <float zero = {0}, int64[1] down = {0}> {
        flags = Greater (score, zero)  picked = Compress <axis = 0> (x, flags)  y = ReduceSum (picked, down) }""",
    "distinct": """g (float[N] score) => (int64[N] inverse, float[N] sizes, float[1] total) {
        keys = Round (score)  values, firsts, inverse, counts = Unique <sorted = 0> (keys)
        each = Gather (counts, inverse)  sizes = Cast <to = 1> (each)  total = ReduceSum (values) }""",
}


def cases_for(graph):
    names = [name for name in ("x", "score", "w") if f"] {name}" in graph]
    scores = [normal(37) * 3, -np.ones(37, np.float32), np.arange(1, 38, dtype=np.float32)]
    return [{name: {"x": normal(37, 4), "score": one, "w": normal(4, 4)}[name] for name in names} for one in scores]


@pytest.mark.parametrize("name", GRAPHS)
def test_no_size_reaches_the_host(shop, name):
    cases = cases_for(GRAPHS[name])
    shop.build(GRAPHS[name], *OPTIMIZE, inputs=cases[0])
    assert not SIZED_BY_DATA & set(types_in(shop.rewired))
    assert "data_dependent" not in "".join(path.read_text() for path in shop.out.glob("src/generated/*.cu"))
    for inputs in cases:
        shop.assert_same_as_original(inputs)


def test_a_size_that_an_output_has_is_left_alone(shop):
    graph = f"g (float[N] score) => (int64[?,1] rows) <float zero = {{0}}> {{ {ROWS} }}"
    assert shop.build(graph, *OPTIMIZE, engine=False)["plugins"] == []


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_tensorrt_8_gets_unique_and_compress(shop, is_sorted):
    graph = f"""g (int64[A,B] keys, bool[A] flags)
            => (int64[?] values, int64[?] firsts, int64[?] inverse, int64[?] counts, int64[?,B] rows) {{
        values, firsts, inverse, counts = Unique <sorted = {is_sorted}> (keys)
        rows = Compress <axis = 0> (keys, flags) }}"""
    cases = [
        {"keys": RANDOM.integers(-spread, spread, (rows, 3)), "flags": RANDOM.random(rows) < 0.5}
        for rows, spread in ((20, 9), (1, 1), (50, 10**6))
    ]
    shop.build(graph, "--trt", "8.6", inputs=cases[0], engine=False)
    for inputs in cases:
        assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), 0, 0)

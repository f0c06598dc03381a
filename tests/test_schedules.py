"""Every candidate schedule gives the right values, and the IR after each pass is as it was reviewed."""

import os
import re
import subprocess

import numpy as np
import onnx
import pytest

from interpreter import PROGRAM, region_of
from support import ROOT, assert_close, onnxruntime_outputs, parse
from test_random_graphs import Graph

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the test program is not built; `make test` builds it")

MOST_CANDIDATES = 11
SNAPSHOTS = ROOT / "tests/snapshots"
RANDOM = np.random.default_rng(0)

# Each has shapes at which its vectors fit, and shapes at which they do not.
GRAPHS = {
    "map": ("y = Sub (a, b)", [(3, 16), (16,)], [(3, 7), (1,)]),
    "tail": ("y = Tanh (a)", [(32,)], [(37,)]),
    "rows": ("y = Softmax (a)", [(3, 24)], [(2, 7)]),
    "columns": ("y = ReduceMax (a, first)", [(5, 8)], [(5, 7)]),
    "product": ("p = MatMul (a, b) y = Relu (p)", [(8, 16), (16, 8)], [(5, 7), (7, 6)]),
    "planes": ('y = Resize <mode = "cubic"> (a, "", odd)', [(1, 6, 3, 4)], [(2, 3, 4, 3)]),
    "period": ('y = Resize <mode = "linear"> (a, "", twice)', [(1, 2, 3, 8)], [(1, 1, 2, 3)]),
    "tiles": ("t = Transpose <perm = [0, 2, 1]> (a) y = Relu (t)", [(2, 16, 40)], [(1, 19, 33)]),
    "repeated": ("t = Transpose <perm = [0, 1, 3, 2]> (a) y = Tile (t, doubled)", [(1, 1, 8, 32)], [(1, 2, 9, 35)]),
    "wrapped": ("t = Tile (a, doubled) y = Softmax (t)", [(1, 2, 3, 8)], [(1, 1, 2, 7)]),
    "across": ("t = Transpose <perm = [2, 1, 0]> (a) y = Softmax (t)", [(8, 2, 16)], [(5, 3, 7)]),
    "filter": ('y = Resize <mode = "linear", antialias = 1> (a, "", half)', [(1, 2, 70, 20)], [(1, 1, 67, 19)]),
    "planes_filtered": ('y = Resize <mode = "linear", antialias = 1> (a, "", halves)', [(1, 2, 20, 8)], [(1, 1, 7, 9)]),
    "fourier": ("y = DFT (a)", [(2, 8, 2)], [(1, 5, 2)]),
    "spectrum": ('t = DFT <onesided = 1> (a) y = DFT (t, "", down)', [(2, 4, 8, 1)], [(1, 5, 3, 1)]),
}
CONSTANTS = """int64[1] first = {0}, int64[4] doubled = {1, 1, 1, 2}, float[4] twice = {1, 1, 2, 2},
    float[4] half = {1, 1, 0.5, 1}, float[4] halves = {1, 1, 0.5, 0.5}, float[4] odd = {1, 1, 11, 11},
    int64 down = {1}"""


def case_of(name, shapes, prefix):
    inputs = {key: RANDOM.standard_normal(shape, np.float32) for key, shape in zip("ab", shapes, strict=False)}
    types = [f"float[{','.join('?' * x.ndim)}] {key}" for key, x in inputs.items()]
    types = {"fourier": ["float[?,?,2] a"], "spectrum": ["float[?,?,?,1] a"]}.get(name, types)
    output = f"float[{','.join('?' * inputs['a'].ndim)}] y"
    model = parse(f"g ({', '.join(types)}) => ({output}) <{CONSTANTS}> {{ [{name}] {GRAPHS[name][0]} }}")
    return onnx.compose.add_prefix(model, prefix), {prefix + key: x for key, x in inputs.items()}


def ask(regions, inputs, *words):
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in inputs.items()]
    request = onnx.ModelProto(functions=regions, graph={"initializer": tensors}).SerializeToString()
    answer = subprocess.run([PROGRAM, *map(str, words)], input=request, stdout=subprocess.PIPE, check=True).stdout
    graph = onnx.GraphProto.FromString(answer)
    return {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}, {
        x.name: x.doc_string for x in graph.node
    }


def test_every_candidate_is_interpreted():
    cases = [case_of(name, GRAPHS[name][kind], f"{name}{kind}/") for name in GRAPHS for kind in (1, 2)]
    cases += [(graph.model(), graph.inputs) for graph in (Graph(seed, 4) for seed in range(500, 508))]
    regions = [region_of(model.graph.output[0].name, model) for model, _ in cases]
    tensors, failures = ask(regions, {name: x for _, inputs in cases for name, x in inputs.items()}, MOST_CANDIDATES)
    assert failures == {}
    for model, inputs in cases:
        expected = onnxruntime_outputs(model, inputs)
        assert_close({name: tensors[f"fused:{name}"] for name in expected}, expected, rtol=1e-4, atol=1e-4)


def test_other_candidates_compile_and_run(shop):
    """Their sources take the place of the usual ones in an output folder."""
    names = ["map", "rows", "columns", "product"]
    parts = {name: case_of(name, GRAPHS[name][1], f"{name}/")[0] for name in names}
    model = parse("g () => () {}")
    for part in parts.values():
        model.graph.MergeFrom(part.graph)
    report = shop.build(model, "--no-check", "-t", *{node.op_type for node in model.graph.node}, engine=False)
    for name, candidate in zip(names, (3, 1, 5, 1), strict=True):
        (plugin,) = (plugin["name"] for plugin in report["plugins"] if f"{name}/{name}" in plugin["nodes"])
        usual, other = (ask([region_of(name, parts[name])], {}, "source", at)[1][name] for at in (0, candidate))
        assert other != usual
        own = re.match(r"// Plugsmith(\w+),", other)[1]
        wanted = plugin.removeprefix("Plugsmith")
        other = other.replace(f'"Plugsmith{own}"', f'"{plugin}"').replace(f"::{own.lower()}", f"::{wanted.lower()}")
        (shop.out / f"src/generated/{wanted.lower()}.cu").write_text(other)
    for kind in (1, 2):
        shop.assert_same_as_original(
            {key: x for name in names for key, x in case_of(name, GRAPHS[name][kind], f"{name}/")[1].items()}
        )


@pytest.mark.parametrize("path", sorted(SNAPSHOTS.glob("ir/*.txt")), ids=lambda path: path.stem)
def test_dumps(path):
    """PLUGSMITH_UPDATE_SNAPSHOTS=1 rewrites them."""
    text = ask([region_of("g", parse(path.read_text()))], {}, "dump")[1]["g"]
    if os.environ.get("PLUGSMITH_UPDATE_SNAPSHOTS"):
        path.with_suffix(".expected").write_text(text)
    assert text == path.with_suffix(".expected").read_text()


def kernels_of(graph):
    """The lines of each one's schedule."""
    text = ask([region_of("g", parse(graph))], {}, "dump")[1]["g"]
    return re.split(r"^\w+ schedule: ", text, flags=re.MULTILINE)[1:]


def test_a_reduction_is_not_repeated_for_each_element_under_a_pad():
    graph = """g (float[N,C,W] x) => (float[?,?,?] y) <int64[6] pads = {0, 8, 0, 0, 8, 0}> {
        s = Softmax <axis = 1> (x)  y = Pad (s, pads) }"""
    assert "Sum(" not in kernels_of(graph)[-1]


@pytest.mark.parametrize("shape, stages", [("5120,2000", 2), ("512,200", 0)])
def test_both_reductions_of_a_large_softmax_down_columns_are_split(shape, stages):
    kernels = kernels_of(f"g (float[{shape}] x) => (float[?,?] y) {{ y = Softmax <axis = 0> (x) }}")
    assert sum("Parts for" in kernel for kernel in kernels) == stages


@pytest.mark.parametrize("channels", [3, 21, 768])
def test_a_softmax_over_channels_reads_its_input_in_one_kernel(channels):
    assert len(kernels_of(f"g (float[N,{channels},H,W] x) => (float[?,?,?,?] y) {{ y = Softmax <axis = 1> (x) }}")) == 1


def test_a_softmax_across_memory_shares_a_kernel_with_a_gather_after_it(shop):
    graph = """g (float[20,5,33] a, int64[5] i, float[3,5,200] b, int64[200] j) => (float[?,?,?] y, float[?,?,?] z)
        <int64[1] last = {2}> {
        turned = Gather <axis = 2> (a, i)  s = Softmax <axis = 0> (turned)  y = Gather <axis = 1> (s, i)
        t = Softmax <axis = 0> (b)  picked = Gather <axis = 2> (t, j)  z = ReduceMax (picked, last) }"""
    assert len(kernels_of(graph)) == 2
    shop.build(graph, "--no-check", "-t", "Softmax", "Gather", "ReduceMax", engine=False)
    a, b = (RANDOM.standard_normal(shape, np.float32) for shape in [(20, 5, 33), (3, 5, 200)])
    shop.assert_same_as_original({"a": a, "i": RANDOM.integers(-5, 5, 5), "b": b, "j": RANDOM.integers(-200, 200, 200)})


def test_regions_that_share_a_plugin_get_the_stages_of_the_one_with_most(shop):
    graph = """g (float[9,9] small, float[30000,150] large) => (float[?,?] a, float[?,?] b) <int64[1] first = {0}> {
        a = ReduceSum (small, first)  b = ReduceSum (large, first) }"""
    (plugin,) = shop.build(graph, "-t", "ReduceSum", "--no-check", engine=False)["plugins"]
    assert "Parts" in next(shop.out.rglob(plugin["name"].removeprefix("Plugsmith").lower() + ".cu")).read_text()
    inputs = {"small": np.eye(9, dtype=np.float32), "large": np.ones((30000, 150), np.float32)}
    shop.assert_same_as_original(inputs)


def test_a_window_with_a_table_of_weights_is_neither_a_column_nor_a_row(shop):
    shop.save("""g (float[N,C,H,W] x) => (y) <int64[1] sizes = {518}> {
        y = Resize <mode = "cubic", antialias = 1, axes = [2]> (x, "", "", sizes) }""")
    shop.build(None, "--no-check", engine=False)
    (source,) = shop.out.glob("src/generated/*.cu")
    assert ("Parts" in source.read_text(), "run_rows" in source.read_text()) == (False, False)
    assert "in tiles" in source.read_text()
    for shape in [(1, 1, 1100, 136), (2, 1, 9, 4), (1, 1, 30, 7)]:
        inputs = {"x": np.random.default_rng(0).random(shape, np.float32)}
        assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), atol=2e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_gathered_reduction_is_by_rows_only_along_memory(axis):
    graph = f"""g (float[N,C] x, int64[K] places) => (float[?,?] y) <int64[1] axes = {{{axis}}}> {{
        picked = Gather <axis = {axis}> (x, places)  y = ReduceMax (picked, axes) }}"""
    assert kernels_of(graph)[0].startswith("vector width") == (axis == 1)


def test_the_rows_of_a_window_are_read_as_vectors_at_a_fixed_width():
    graph = """g (float[N,4096] x) => (float[?,?,?,?] y) <int64[4] shape = {-1, 1, 64, 64}> {
        planes = Reshape (x, shape)  y = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (planes) }"""
    assert kernels_of(graph)[0].count("x[vector x2 at") == 2

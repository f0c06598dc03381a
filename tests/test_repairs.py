"""Single nodes that TensorRT takes in another form, sizes that it cannot take, and models that are invalid ONNX."""

import numpy as np
import pytest

from rewriting import build_without_library, normal, types_in
from support import json_of, parse, plugsmith

X = {"x": normal(2, 3, 4)}
BYTES = {"x": np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 10}


@pytest.mark.parametrize(
    "body, inputs",
    [
        ("u = Unsqueeze (x, second) n = Neg (u) s = Squeeze (n) y = Add (s, x)", X),
        ("axes = Reshape (two, rest) y = ReduceMean (x, axes)", X),
        ("shape = Shape (x) rank = Shape (shape) axes = Sub (rank, second) y = ReduceMax (x, axes)", X),
        ("y = Slice (x, front, second)", X),
        ("v = Reshape (x, rest) y = Softmax (v)", X),
        ("v = Reshape (x, rest) i = ArgMax (v) y = Gather (v, i)", X),
        ("i = Unsqueeze (x, front) y, unread = MaxPool <kernel_shape = [2, 2]> (i)", X),
        ('i = Unsqueeze (x, front) g = Slice (i, front, size, rest) y = GridSample <mode = "linear"> (i, g)', X),
        ("t = Transpose (x) s = Slice (t, front, second, front) y = Cast <to = 1> (s)", BYTES),
        ("w = Cast <to = 7> (x) m = Mul (w, two) b = Cast <to = 2> (m) y = Cast <to = 1> (b)", BYTES),
    ],
)
def test_respellings(shop, body, inputs):
    constants = (
        "int64[1] front = {0}, int64[1] second = {1}, int64 two = {2}, int64[1] rest = {-1}, int64[1] size = {2}"
    )
    element = "uint8" if inputs is BYTES else "float"
    graph = f"g ({element}[2,T,4] x) => (float[] y) <{constants}> {{ {body} }}"
    assert build_without_library(shop, graph, inputs)["rewritten"]


def test_a_size_that_follows_from_reals(shop):
    graph = "g (float[3] x) => (float[] y) { i = Cast <to = 7> (x) n = ReduceMax (i) y = ConstantOfShape (n) }"
    build_without_library(shop, graph, {"x": np.float32([1.5, 4.2, 0])}, {"x": np.float32([0, 0, 0])})


def test_a_window_beyond_the_limit_gets_a_plugin(shop):
    graph = "g (float[1,1,320,320] x) => (float[] y) { y = MaxPool <kernel_shape = [320, 320]> (x) }"
    assert [one["remedy"] for one in shop.scan(graph)] == ["generated"]
    assert shop.scan(graph.replace("[320, 320]", "[316, 316]")) == []


def test_a_dilated_window_that_misses_the_input(shop):
    graph = """g (float[1,1,H,3] x) => (float[] y) {
        y = MaxPool <kernel_shape = [2, 2], dilations = [2, 2], pads = [1, 1, 1, 1]> (x) }"""
    shop.build(graph, inputs=(inputs := {"x": normal(1, 1, 1, 3)}))
    shop.assert_same_as_original(inputs)


TOP = """g (float[1,N] x) => (float[] y) <int64[1] last = {-1}, int64[1] share = {SHARE}> {
    shape = Shape (x) length = Gather (shape, last) k = Div (length, share) y, i = TopK (x, k) }"""


@pytest.mark.parametrize(
    "share, flags, is_replaced",
    [
        (1, [], True),
        (1, ["--max-shapes", "x:1x3840"], False),
        (1, ["--max-shapes", "x:1x3841"], True),
        (2, [], False),
        (2, ["--opt-shapes", "x:1x8000"], True),
        (2, ["--input"], True),
    ],
)
def test_the_limit_of_top_k_follows_the_extents(shop, share, flags, is_replaced):
    given = [shop.npz({"x": normal(1, 8000)})] if flags == ["--input"] else []
    assert bool(shop.scan(TOP.replace("SHARE", str(share)), *flags, *given)) == is_replaced


@pytest.mark.parametrize(
    "name, release, exists",
    [
        ("BatchedNMSDynamic_TRT", "10.3", True),
        ("BatchedNMSDynamic_TRT", "11.0", False),
        ("TopkLastDim", "10.3", False),
        ("TopkLastDim", "11.1", True),
    ],
)
def test_stock_plugins_come_and_go(shop, name, release, exists):
    assert (shop.scan(f"g (float[2] x) => (float[2] y) {{ y = {name} (x) }}", "--trt", release) == []) == exists


def test_mixed_types_are_named_as_invalid_and_mended(shop):
    graph = """g (float16[N] a, float[N] b) => (float[N] y, float16[N] z) <float three = {3}> {
        y = Add (a, b)  scaled = Mul (three, a)  z = Sub (scaled, a) }"""
    nodes = shop.scan(graph)
    assert [(one["name"], one["remedy"]) for one in nodes] == [("y", "rewrite"), ("scaled", "rewrite")]
    assert all("invalid ONNX" in one["reason"] and "float16 and float32" in one["reason"] for one in nodes)
    inputs = {"a": np.float16([1, 2.5]), "b": np.float32([1e-4, 1e6])}
    expected = {"y": inputs["a"] + inputs["b"], "z": 2 * inputs["a"]}
    build_without_library(shop, graph, inputs, expected=[expected], tolerance=0)


@pytest.mark.parametrize(
    "body", ["y = Add (x, other)", "y = MatMul (x, x)", "y = Concat (x, x)", "y = Softmax <axis = 5> (x)"]
)
def test_what_is_invalid_beyond_mending_is_named(shop, body):
    graph = f"g (float[2,3] x, float[4] other) => (float[] y) {{ {body} }}"
    (found,) = shop.scan(graph)
    assert (found["remedy"], "invalid ONNX" in found["reason"]) == ("none", True)
    assert json_of("build", shop.model, "-o", shop.out, status=1)["unresolved"] == ["y"]


def test_a_type_that_the_model_lacks_is_a_note(shop):
    model = shop.save("g (float[2] x) => (float[2] y) { y = Relu (x) }")
    assert 'note: -t: the model has no node with "Det"' in plugsmith("build", model, "-o", shop.out, "-t", "Det").stderr
    assert types_in(shop.rewired) == ["Relu"]


def test_a_large_models_answer_fits_a_screen(shop):
    kinds = ["com.microsoft.Gelu", "Trilu", "acme.Mystery", "Det"]
    body = " ".join(f"y{index} = {kinds[index % 4]} (x)" for index in range(2000))
    graph = f"g (float[N,3,3] x) => ({', '.join(f'float[] y{index}' for index in range(2000))}) {{ {body} }}"
    text = plugsmith("scan", shop.save(parse(graph, com_microsoft=1, acme=1)), status=1).stdout
    assert len(text.splitlines()) <= 40
    assert text.count("and 495 more") == 4


def test_squeezing_what_a_convolution_has_sized(shop):
    graph = """g (float[2,T,4] x) => (float[2,T,4] y) <int64[1] second = {1}, float[1,1,3,1] w = {1, 2, 3}> {
        u = Unsqueeze (x, second) c = Conv <pads = [1, 0, 1, 0]> (u, w) s = Squeeze (c) y = Add (s, x) }"""
    assert build_without_library(shop, graph, {"x": normal(2, 5, 4)}, {"x": normal(2, 3, 4)})["rewritten"] == ["s"]


def test_squeezing_after_a_slice_with_a_computed_end(shop):
    graph = """g (float[2,T,W] x) => (float[2,T,?] y) <int64[1] front = {0}, int64[1] one = {1}, int64[1] last = {2}> {
        width = Shape <start = 2> (x) end = Sub (width, one) cut = Slice (x, front, end, last)
        u = Unsqueeze (cut, front) s = Squeeze (u) y = Neg (s) }"""
    assert build_without_library(shop, graph, {"x": normal(2, 5, 4)}, {"x": normal(2, 3, 6)})["rewritten"] == ["s"]


def test_squeezing_after_a_resize_to_computed_sizes(shop):
    graph = """g (float[1,2,H,9] x) => (float[2,5,?] y) <int64[3] fixed = {1, 2, 5}> {
        height = Shape <start = 2, end = 3> (x) sizes = Concat <axis = 0> (fixed, height)
        r = Resize (x, "", "", sizes) s = Squeeze (r) y = Neg (s) }"""
    cases = {"x": normal(1, 2, 7, 9)}, {"x": normal(1, 2, 3, 9)}
    assert build_without_library(shop, graph, *cases)["rewritten"] == ["s"]


def test_branches_of_different_dynamic_shapes(shop):
    graph = """g (float[4,N] x, bool c) => (float[?,N] y) { y = If (c) <
        then_branch = a () => (float[8,N] twice) { twice = Concat <axis = 0> (x, x) },
        else_branch = b () => (float[4,N] once) { once = Neg (x) }> }"""
    assert [node["remedy"] for node in shop.scan(parse(graph), "--trt", "10.15")] == ["rewrite"]  # As in RTX 1.4
    assert shop.scan(parse(graph), "--trt", "11.4") == []


def test_a_branch_that_broadcasts_two_dynamic_extents(shop):
    graph = """g (float[N,M] x, float[N,K] w, bool c) => (float[?,?] y) { y = If (c) <
        then_branch = a () => (float[?,?] kept) { kept = Relu (x) },
        else_branch = b () => (float[?,?] sum) { sum = Add (x, w) }> }"""
    cases = [{"x": normal(2, 3), "w": normal(2, 3), "c": np.array(taken)} for taken in (True, False)]
    build_without_library(shop, graph, *cases)
    assert "If" not in types_in(shop.rewired)


def test_a_refused_node_that_nothing_reads_is_removed(shop):
    graph = """g (uint8[3,4] bytes, float[3] x) => (float[3] y) <int64[2] places = {-1, 0}> {
        unread = Gather (bytes, places)  y = Neg (x) }"""
    shop.build(graph, engine=False)
    assert [node.op_type for node in shop.rewired.graph.node] == ["Neg"]

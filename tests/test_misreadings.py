"""Nodes that TensorRT takes and gets wrong, or refuses in one spelling, against ONNX's cases and ONNX Runtime."""

import numpy as np
import pytest

import real_tensorrt
from support import assert_close, joined_cases, node_cases, onnxruntime_outputs, parse

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def verdicts(shop, model, *flags):
    return {node["name"]: (node["verdict"], node["remedy"]) for node in shop.scan(model, *flags)}


def assert_engine_has_shapes(shop, outputs):
    if real_tensorrt.available():
        assert shop.engine({})["outputs"] == [list(outputs[value.name].shape) for value in shop.rewired.graph.output]


@pytest.mark.parametrize("op_type", ["gru", "lstm", "simple_rnn"])
def test_batch_first_layers_become_time_first(shop, op_type):
    model, inputs, expected = joined_cases(f"test_{op_type}_batchwise")
    for value in model.graph.input:
        for dim, extent in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True):
            dim.dim_value = extent
    assert list(verdicts(shop, model, "--trt", "11.4").values()) == [("wrong", "rewrite")]
    assert shop.build(None, inputs=inputs)["plugins"] == []
    assert_close(shop.run(inputs), expected)
    assert_engine_has_shapes(shop, expected)


def test_a_batch_first_layer_with_first_states(shop):
    text = """g (float[{0},3] x, float[2,16,3] w, float[2,16,4] r, float[{1},4] h, float[{1},4] c) => (y, last, cell) {{
        y, last, cell = LSTM <hidden_size = 4, direction = "bidirectional", layout = {2}> (x, w, r, "", "", h, c) }}"""
    inputs = {
        "x": normal(5, 3, 3),
        "w": normal(2, 16, 3),
        "r": normal(2, 16, 4),
        "h": normal(2, 3, 4),
        "c": normal(2, 3, 4),
    }
    wanted = onnxruntime_outputs(parse(text.format("5,3", "2,3", 0)), inputs)
    inputs |= {name: inputs[name].swapaxes(0, 1) for name in "xhc"}
    shop.build(text.format("3,5", "3,2", 1), inputs=inputs)
    assert_close(shop.run(inputs), {name: np.moveaxis(value, -2, 0) for name, value in wanted.items()})


def test_a_last_window_that_starts_in_the_padding(shop):
    model = """g (float[1,1,5,5] x, float[1,1,5,6] wide) => (dropped, mixed, mean, usual) {
        dropped = MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)
        mixed = MaxPool <kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (wide)
        mean = AveragePool <kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1], ceil_mode = 1> (x)
        usual = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (wide)
    }"""
    wanted = {"dropped": ("wrong", "rewrite"), "mixed": ("wrong", "generated"), "mean": ("wrong", "rewrite")}
    dynamic = model.replace("5,5", "H,W").replace("5,6", "H,V")
    assert verdicts(shop, dynamic) == wanted | {"mean": ("wrong", "generated")}
    assert verdicts(shop, model) == wanted
    inputs = {"x": normal(1, 1, 5, 5), "wide": normal(1, 1, 5, 6)}
    shop.build(None, inputs=inputs)
    shop.assert_same_as_original(inputs)
    assert_engine_has_shapes(shop, shop.run(inputs))


LOOP = """g (float x) => (float last, float[K] steps) <int64 trips = {{50}}, bool yes = {{1}}, float limit = {{5}}> {{
    last, steps = Loop ({}, yes, x) <body = b (int64 i, bool c, float v) => (bool d, float w, float step) {{
        w = Add (v, x) step = Identity (w) d = {} }}>
}}"""


def test_a_loop_that_ends_early_has_its_scan_outputs_cut(shop):
    assert verdicts(shop, LOOP.format("trips", "Identity (c)")) == {}
    assert verdicts(shop, LOOP.format("trips", "Identity (yes)")) == {}
    assert verdicts(shop, LOOP.format('""', "Less (w, limit)")) == {"last": ("refused", "rewrite")}
    assert verdicts(shop, LOOP.format("trips", "Less (w, limit)")) == {"last": ("wrong", "rewrite")}
    inputs = {"x": np.array(1, np.float32)}
    shop.build(None, inputs=inputs)
    shop.assert_same_as_original(inputs)
    if real_tensorrt.available():
        assert shop.engine({})["outputs"] == [[], [-1]]


def test_a_scan_without_a_state_gets_one(shop):
    model = """g (float[3,2] x) => (float[3,2] y) {
        y = Scan (x) <num_scan_inputs = 1, body = b (float[2] row) => (float[2] negated) { negated = Neg (row) }> }"""
    inputs = {"x": normal(3, 2)}
    assert shop.build(model, inputs=inputs)["rewritten"] == ["y"]
    shop.assert_same_as_original(inputs)


def test_reductions_over_no_axes_and_integer_exponents(shop):
    names = ("L1", "L2", "LogSum", "SumSquare")
    nodes = " ".join(f"{name} = Reduce{name} <noop_with_empty_axes = 1> (x)" for name in names)
    model = f"g (float[3] x) => ({', '.join(names)}, cube) <int64 three = {{3}}> {{ {nodes} cube = Pow (x, three) }}"
    assert verdicts(shop, model) == dict.fromkeys(names, ("wrong", "rewrite")) | {"cube": ("refused", "rewrite")}
    inputs = {"x": np.float32([-1, 2, 3])}
    shop.build(None, inputs=inputs)
    shop.assert_same_as_original(inputs)


def test_the_shape_of_bytes_stays_a_shape(shop):
    model = """g (uint8[N,4] x, float[M] v) => (float[N,4] y, float[N,4] z, int64 count) {
        shape = Shape (x) y = Reshape (v, shape) count = Size (x)
        flipped = BitwiseNot (x) again = Shape (flipped) z = Reshape (v, again)
    }"""
    inputs = {"x": np.ones((3, 4), np.uint8), "v": normal(12)}
    shop.build(model, inputs=inputs)
    shop.assert_same_as_original(inputs)


def test_a_shape_that_only_a_plugin_could_compute_is_unresolved(shop):
    model = """g (float[N,4] x) => (y) <int64[2] mask = {255, 255}> {
        shape = Shape (x) low = BitwiseAnd (shape, mask) sizes = Abs (low) y = Reshape (x, sizes) }"""
    assert verdicts(shop, model) == {"low": ("refused", "none")}


def nms(boxes, classes, limit):
    return f"""g (float[1,{boxes},4] b, float[1,{classes},{boxes}] s) => (y) <int64[1] most = {{{limit}}}> {{
        y = NonMaxSuppression (b, s, most) }}"""


def scatter(channels):
    return f"""g (float[1,9,{channels}] f, int32[1,9,4] c, int32[1] n) => (y) {{
        y = PillarScatterPlugin <dense_shape = [4, 4]> (f, c, n) }}"""


def deform(stride="1, 1", padding="1, 1", dilation="1, 1"):
    return f"""g (float[1,2,H,W] x, float[1,18,A,B] o, float[1,9,A,B] m, float[2,2,3,3] w) => (y) {{
        y = ModulatedDeformConv2d <stride = [{stride}], padding = [{padding}], dilation = [{dilation}], group = 1,
                                   deformable_group = 1> (x, o, m, w) }}"""


ONNX_DEFORM = "g (float[1,2,H,W] x, float[2,2,3,3] w, float[1,18,A,B] o) => (y) {{ y = DeformConv <{}> (x, w, o) }}"
REPLACED = ("wrong", "tuned")


@pytest.mark.parametrize(
    "model, release, wanted",
    [
        (nms(25200, 1, 20000), "any", REPLACED),
        (nms(25200, 1, 20000), "8.6", ("wrong", "none")),
        (nms(25200, 1, 100), "any", REPLACED),
        (nms(25200, 1, 100), "8.6", None),
        (nms("B", 1, 20000), "any", REPLACED),
        (nms(100, 3, 10), "any", REPLACED),
        (nms(5000, 1, 20000), "any", ("slow", "tuned")),
        (scatter(32), "any", REPLACED),
        (scatter("C"), "any", REPLACED),
        (scatter(64), "any", None),
        (deform(stride="1, 2"), "any", REPLACED),
        (deform(padding="0, 1"), "8.6", REPLACED),
        (deform(dilation="2, 1"), "any", REPLACED),
        (deform(stride="2, 2"), "any", None),
        (ONNX_DEFORM.format("strides = [1, 2]"), "any", REPLACED),
        (ONNX_DEFORM.format("pads = [1, 1, 1, 1]"), "any", None),
        ("g (float[2] x) => (y) { y = RandomUniformLike <seed = 1.0> (x) }", "any", ("wrong", "generated")),
    ],
    ids=range(17),
)
def test_nvidias_own_kernels_are_replaced_where_they_are_wrong(shop, model, release, wanted):
    assert verdicts(shop, model, "--trt", release).get("y") == wanted


def test_attention_over_padded_keys_is_replaced_in_every_release(shop):
    model = """g (float[2,3,4,8] q, float[2,3,6,8] k, int64[2] n) => (y) { y = Attention (q, k, k, "", "", "", n) }"""
    assert verdicts(shop, parse(model, 24), "--trt", "11.0") == {"y": ("refused", "rewrite")}
    assert verdicts(shop, parse(model, 24), "--trt", "11.4") == {"y": ("wrong", "rewrite")}


def test_what_later_releases_have_learnt(shop):
    model = """g (float[2,3] x, float[1,3] row, int32[3] n, float[N,1] column, bool c) => (a, b, e, i, r)
        <float[2] like = {0, 0}> {
        a = Pow (n, row) b = Squeeze (column) e = Einsum <equation = "ij,ij->ij"> (x, row) r = RandomNormalLike (like)
        i = If (c) <then_branch = t () => (float[2,3] p) { p = Neg (x) },
                    else_branch = f () => (float[1,3] q) { q = Neg (row) }>
    }"""
    assert {name: verdict for name, (verdict, _) in verdicts(shop, model).items()} == dict.fromkeys("abeir", "refused")
    assert verdicts(shop, model, "--trt", "11.2") == {}


def test_defaults_and_corners_that_the_parser_misreads(shop):
    model = """g (float[2,3,4] x, float[2,3,2] w) => (upper, norm, clipped, cropped, filtered)
        <float low = {2}, float high = {1}, int64[6] pads = {0, 0, -1, 0, 1, 0}> {
        upper = Trilu (x)  norm = GlobalLpPool <p = 1> (x)  clipped = Clip (x, low, high)  cropped = Pad (x, pads)
        filtered = Conv (x, w) }"""
    wrong = {"upper": ("wrong", "rewrite"), "norm": ("wrong", "rewrite"), "clipped": ("wrong", "rewrite")}
    assert verdicts(shop, model, "--trt", "11.4") == wrong
    assert verdicts(shop, model) == wrong | {"cropped": ("refused", "generated"), "filtered": ("refused", "rewrite")}
    inputs = {"x": normal(2, 3, 4), "w": normal(2, 3, 2)}
    shop.build(model, inputs=inputs)
    assert_close(shop.run(inputs), onnxruntime_outputs(parse(model), inputs))
    nodes = {node.op_type: node for node in shop.rewired.graph.node}
    assert [(one.name, one.i) for one in nodes["Trilu"].attribute] == [("upper", 1)]
    assert nodes["GlobalLpPool"].input == nodes["Abs"].output


def test_an_epsilon_that_the_parser_ignores(shop):
    model = next(case.model for case in node_cases() if case.name == "test_mvn_epsilon")
    assert list(verdicts(shop, model, "--trt", "11.4").values()) == [("wrong", "generated")]


@pytest.mark.parametrize(
    "graph, words",
    [
        (
            """g (float[2,2] x) => (last) <int64 trips = {3}> { last = Loop (trips, "", x)
               <body = b (int64 i, bool c, float[2,2] v) => (bool d, float[2,2] w) <bool yes = {1}> {
                   t = Det (v)  w = Add (v, t)  d = Identity (yes) }> }""",
            "no plugin inside a Loop",
        ),
        (
            """g (float[N] x) => (y) { top = ReduceMax (x)  size = Cast <to = 7> (top)  y = ConstantOfShape (size) }""",
            "an input that is not int32 or int64",
        ),
        (LOOP.format("trips", "Less (w, limit)"), "comes from a loop"),
    ],
)
def test_what_tensorrt_8_cannot_build_is_refused_by_name(shop, graph, words):
    (node,) = [node for node in shop.scan(graph, "--trt", "8.6") if node["remedy"] == "none"]
    assert words in node["advice"]


@pytest.mark.parametrize("op_type", ["Unsqueeze", "CumSum"])
def test_an_axis_that_follows_from_a_rank_becomes_an_initializer(shop, op_type):
    """Before 10.7 and 10.8, the parser takes no computed one, as TensorRT 8.6 shows."""
    graph = f"""g (float[N,4] x) => (float[] y) <int64[1] one = {{1}}> {{
        shape = Shape (x)  rank = Shape (shape)  axis = Sub (rank, one)  y = {op_type} (x, axis) }}"""
    assert [node["remedy"] for node in shop.scan(graph, "--trt", "10.3")] == ["rewrite"]
    assert shop.scan(graph, "--trt", "10.8") == []


def test_the_phase_of_an_empty_bin_is_a_number(shop):
    """As in Kokoro's vocoder. Of a constant signal, all bins but the first are empty, and their phases arbitrary."""
    graph = """g (float[1,60,1] x) => (float[1,9,11] phase) <int64 step = {5}, int64 length = {20}, int64 re = {0},
            int64 im = {1}> {
        bins = STFT (x, step, "", length)  real = Gather <axis = 3> (bins, re)  imaginary = Gather <axis = 3> (bins, im)
        ratio = Div (imaginary, real)  phase = Atan (ratio) }"""
    inputs = {"x": np.full((1, 60, 1), 0.3, np.float32)}
    assert "the original is sensitive" in shop.build(graph, inputs=inputs)["whole_model"]["notes"][0]
    assert np.isfinite(shop.run(inputs)["phase"]).all()

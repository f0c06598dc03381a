"""`build --fp16` and `--bf16`, and the hazards of models that are 16-bit already. The values are ONNX Runtime's."""

import numpy as np
import onnx
import pytest

from rewriting import build_without_library, graph_of, node, normal
from support import json_of, onnxruntime_outputs, parse, plugsmith

FLOAT, FLOAT16, BFLOAT16 = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16


def kept(report):
    return {entry["tensor"]: entry["reason"] for entry in report["kept_in_float32"]}


def input_types(shop, op_type):
    """That of the first input of each such node."""
    graph = onnx.shape_inference.infer_shapes(shop.rewired).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    return [types[own.input[0]] for own in graph.node if own.op_type == op_type]


def layer_norm(dtype):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[-1]),
        node("Sub", "x mean", "centred"),
        node("Pow", "centred two", "squares"),
        node("ReduceMean", "squares", "variance", axes=[-1]),
        node("Add", "variance epsilon", "safe"),
        node("Sqrt", "safe", "deviation"),
        node("Div", "centred deviation", "normal"),
        node("MatMul", "normal w"),
    ]
    inputs = {"x": 400 * normal(3, 16, dtype=dtype)}
    constants = {"two": np.array(2, dtype), "epsilon": np.array(1e-5, dtype), "w": normal(16, 8, dtype=dtype) / 4}
    return graph_of(nodes, inputs, constants, dynamic=["x"]), inputs


@pytest.mark.parametrize("flag, element, tolerance", [("--fp16", FLOAT16, 1e-2), ("--bf16", BFLOAT16, 8e-2)])
def test_layers_are_converted_and_the_interface_is_not(shop, flag, element, tolerance):
    nodes = [node("Conv", "x kernel", "a"), node("Relu", "a", "b"), node("Flatten", "b", "c"), node("MatMul", "c w")]
    inputs = {"x": normal(2, 3, 4, 4)}
    model = graph_of(nodes, inputs, {"kernel": normal(4, 3, 3, 3) / 5, "w": normal(16, 5) / 4}, 13, dynamic=["x"])
    assert kept(build_without_library(shop, model, inputs, flags=[flag], tolerance=tolerance)) == {}
    assert input_types(shop, "Conv") + input_types(shop, "MatMul") == [element] * 2
    assert {tensor.data_type for tensor in shop.rewired.graph.initializer} == {element}
    assert "--stronglyTyped" in (shop.out / "README.md").read_text()
    assert json_of("check", shop.out, "--no-engine")["passed"]


def test_a_norm_that_is_written_out_stays_wide(shop):
    report = build_without_library(shop, *layer_norm("float32"), flags=["--fp16"], tolerance=1e-2)
    assert kept(report).keys() == {"squares", "variance", "safe", "deviation", "normal"}
    assert input_types(shop, "MatMul") == [FLOAT16]


def test_the_same_norm_in_a_float16_model_is_flagged_and_widened(shop):
    model, inputs = layer_norm("float16")
    nodes = shop.scan(model)
    assert {(one["verdict"], one["remedy"]) for one in nodes} == {("wrong", "rewrite")}
    assert {"squares", "variance"} <= {one["name"] for one in nodes}
    build_without_library(shop, model, inputs, tolerance=1e-2)
    assert (input_types(shop, "Pow"), input_types(shop, "MatMul")) == ([FLOAT], [FLOAT16])


def test_the_check_computes_in_true_float16(shop):
    """ONNX Runtime passes the product on in float32, where it does not overflow."""
    inputs = {"x": np.float16([300, 400])}
    model = graph_of(
        [node("Mul", "x large", "product"), node("Div", "product large")], inputs, {"large": np.float16(500)}
    )
    assert np.isfinite(onnxruntime_outputs(model, inputs)["y"]).all()
    report = json_of("build", shop.save(model), "-o", shop.out, "--input", shop.npz(inputs), status=1)
    assert "infinite" in report["findings"][0]["message"]


@pytest.mark.parametrize("factor, reason", [(1e4, "overflow"), (1e-7, "vanish")])
def test_values_beyond_the_range_are_found_on_the_users_inputs(shop, factor, reason):
    nodes = [node("MatMul", "x w", "a"), node("Softsign", "x", "sign"), node("Mul", "a sign", "b"), node("Div", "b a")]
    inputs = {"x": np.float32(factor) * (3 + np.abs(normal(2, 8)))}
    model = graph_of(nodes, inputs, {"w": 1 + np.abs(normal(8, 8))})
    assert reason in kept(build_without_library(shop, model, inputs, flags=["--fp16"], tolerance=1e-2))["a"]


def warp(dtype):
    nodes = [
        node("Conv", "x kernel", "features"),
        node("Conv", "features kernel", "flow"),
        node("Transpose", "flow", "offsets", perm=[0, 2, 3, 1]),
        node("Mul", "offsets step", "shift"),
        node("Add", "shift base", "grid"),
        node("GridSample", "features grid"),
    ]
    base = np.stack(np.meshgrid(np.linspace(-1, 1, 700), np.zeros(1)), -1)[None]
    constants = {"kernel": normal(2, 2, 1, 1), "step": np.float32(1e-3), "base": base}
    inputs = {"x": normal(1, 2, 1, 700, dtype=dtype)}
    return graph_of(nodes, inputs, {name: x.astype(dtype) for name, x in constants.items()}), inputs


def test_coordinates_stay_wide_back_to_the_layer_that_gives_them(shop):
    report = build_without_library(shop, *warp("float32"), flags=["--fp16"], tolerance=2e-2)
    assert {name for name, reason in kept(report).items() if reason.startswith("coordinates")} == {
        "flow",
        "offsets",
        "shift",
        "grid",
    }
    assert input_types(shop, "Conv") == [FLOAT16, FLOAT]


def test_coordinates_stay_wide_before_a_stretch_in_float64(shop):
    """TorchScript folds a linspace in float64."""
    model = parse(
        """g (float[1,2,1,9] x, float[1,1,9,2] flow, double[1,1,9,2] base) => (float[1,2,1,9] y)
        <float step = {0.001}> {
        [shift] shift = Mul (flow, step)  wide = Cast <to = 11> (shift)  [sum] sum = Add (wide, base)
        grid = Cast <to = 1> (sum)  [sample] y = GridSample (x, grid) }""",
        17,
    )
    text = plugsmith("build", shop.save(model), "-o", shop.out, "--trt", "8.6", "--fp16").stdout
    assert "--layerPrecisions=shift:fp32,sum:fp32,sample:fp32" in text
    assert "shift" in kept(json_of("build", shop.model, "-o", shop.out, "--fp16", "--no-engine"))


@pytest.mark.parametrize(
    "places, weights, is_held",
    [("features", "w", False), ("base", "theta", True)],
    ids=["offsets from a layer", "an affine grid"],
)
def test_a_reshape_is_held_to_float32_only_if_its_product_is(shop, places, weights, is_held):
    model = parse(
        f"""g (float[1,2,3,3] x, float[9,8] features, float[3,2] theta) => (float[1,2,3,3] y)
        <int64[4] shape = {{1, 3, 3, 2}}, float[2] bias = {{0.1, 0.2}}> {{
        [product] product = MatMul ({places}, {weights})  sum = Add (product, bias)
        [reshape] grid = Reshape (sum, shape)  [sample] y = GridSample (x, grid) }}""",
        17,
    )
    for name, shape in (("w", (8, 2)), ("base", (9, 3))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(shape, 0.1, np.float32), name))
    text = plugsmith("build", shop.save(model), "-o", shop.out, "--trt", "8.6", "--fp16", "--no-check").stdout
    assert ("product:fp32" in text, "reshape:fp32" in text, "sample:fp32" in text) == (is_held, is_held, True)


def test_a_plugin_takes_narrow_data_beside_wide_coordinates(shop):
    model, inputs = warp("float32")
    shop.build(model, "--fp16", "--optimize", inputs=inputs)
    (plugin,) = (own for own in shop.rewired.graph.node if own.domain == "plugsmith")
    assert list(plugin.input) == ["flow", "base", "features_float16"]


def test_coordinates_of_a_float16_model_are_flagged(shop):
    model, inputs = warp("float16")
    assert [one["name"] for one in shop.scan(model)] == ["shift", "grid"]
    build_without_library(shop, model, inputs, tolerance=2e-2)


def test_a_mask_of_the_lowest_float_leaves_attention_narrow_and_finite(shop):
    model = parse("""g (float[2,4,8] q, int64[2,1,4] mask) => (float[2,4,8] y)
        <float one = {1}, float low = {-3.4e38}> {
        real = Cast <to = 1> (mask)  hidden = Sub (one, real)  penalty = Mul (hidden, low)
        k = Transpose <perm = [0, 2, 1]> (q)  scores = MatMul (q, k)  masked = Add (scores, penalty)
        weights = Softmax (masked)  y = MatMul (weights, q) }""")
    inputs = {"q": normal(2, 4, 8) / 2, "mask": np.int64([[[1, 1, 1, 0]], [[1, 0, 0, 1]]])}
    assert kept(build_without_library(shop, model, inputs, flags=["--fp16"], tolerance=1e-2)) == {}
    assert np.isfinite(shop.run(inputs | {"mask": 0 * inputs["mask"]})["y"]).all()


def test_external_weights_are_converted_as_they_are_copied(shop):
    inputs = {"x": normal(2, 64)}
    model = graph_of([node("MatMul", "x w")], inputs, {"w": normal(64, 64) / 8})
    expected = onnxruntime_outputs(model, inputs)
    onnx.save(model, shop.model, save_as_external_data=True, location="weights")
    build_without_library(shop, None, inputs, flags=["--fp16"], expected=[expected], tolerance=1e-2)
    assert (shop.out / "model.onnx.data").stat().st_size == 64 * 64 * 2


def test_tensorrt_8_converts_in_its_builder(shop):
    model, _ = layer_norm("float32")
    text = plugsmith("build", shop.save(model), "-o", shop.out, "--trt", "8.6", "--fp16").stdout
    assert " --fp16" in text
    assert input_types(shop, "MatMul") == [FLOAT]


@pytest.mark.parametrize("dtype, flags", [("float32", ["--fp16"]), ("float16", [])])
def test_tensorrt_8_is_told_which_layers_need_float32(shop, dtype, flags):
    """Its builder takes any type for a layer, whatever casts stand around that."""
    model, _ = layer_norm(dtype)
    text = plugsmith("build", shop.save(model), "-o", shop.out, "--trt", "8.6", *flags).stdout
    layers = text.partition("--layerPrecisions=")[2].split()[0].split(",")
    held = [
        own.op_type for own in shop.rewired.graph.node if f"{own.name or 'node_of_' + own.output[0]}:fp32" in layers
    ]
    assert held == ["Pow", "ReduceMean", "Add", "Sqrt", "Div"]


def types_in_bodies(shop, op_type):
    """The type of each such node's weights, by their name in the original."""

    def walk(graph):
        for own in graph.node:
            yield from own.input[1:] if own.op_type == op_type else ()
            yield from (name for attribute in own.attribute for name in walk(attribute.g))

    return {name.partition("_")[0]: "float16" in name for name in walk(shop.rewired.graph)}


def with_weights(graph, *names):
    model = parse(graph, 17)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(normal(8, 8) / 4, name) for name in names)
    return model


def test_a_branch_is_converted_if_the_inputs_run_it(shop):
    graph = """g (float[N,8] x, bool c) => (float[N,8] y) <float large = {1e5}> { y = If (c) <
        then_branch = t () => (float[N,8] p) {
            a = MatMul (x, u)  wide = Mul (a, large)  b = MatMul (wide, v)  p = Div (b, large) },
        else_branch = e () => (float[N,8] q) { q = MatMul (x, w) }> }"""
    cases = [{"x": normal(3, 8), "c": np.array(taken)} for taken in (True, False)]
    report = build_without_library(shop, with_weights(graph, *"uvw"), *cases, flags=["--fp16"], tolerance=1e-2)
    assert types_in_bodies(shop, "MatMul") == {"u": True, "v": False, "w": False}
    assert ("overflow" in kept(report)["b"], "did not run" in kept(report)["q"]) == (True, True)


def test_a_loops_layers_are_converted_but_not_its_state_or_what_becomes_an_index(shop):
    graph = """g (float[N,8] x) => (float[N,8] y, float[N,8] z)
        <int64 count = {3}, bool yes = {1}, float half = {0.5}> {
        first = Mul (x, half)
        y, last = Loop (count, yes, x, first) <body = b (int64 i, bool going, float[N,8] sum, float[N,8] place)
                => (bool on, float[N,8] total, float[N,8] next) {
            on = Identity (going)  a = MatMul (sum, w)  step = Tanh (a)  total = Add (sum, step)
            scaled = Mul (place, half)  next = Add (scaled, half) }>
        z = Floor (last)  index = Cast <to = 7> (z) }"""
    report = build_without_library(
        shop, with_weights(graph, "w"), {"x": normal(3, 8)}, flags=["--fp16"], tolerance=1e-2
    )
    assert types_in_bodies(shop, "MatMul") == {"w": True}
    assert set(kept(report)) == {"first", "total", "scaled", "next", "z"}


def test_tensorrt_8_is_held_to_float32_for_what_becomes_an_index(shop):
    model = shop.save("""g (float[N,3] points) => (int32[N,3] cells, float[N,3] y) <float size = {0.075}> {
        scaled = Div (points, size)  whole = Floor (scaled)  cells = Cast <to = 6> (whole)  y = Sin (points) }""")
    text = plugsmith("build", model, "-o", shop.out, "--trt", "8.6", "--fp16").stdout
    assert "--layerPrecisions=node_of_scaled:fp32,node_of_whole:fp32" in text

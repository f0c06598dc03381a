"""What `build` does around generated code: regions, boundaries, rewrites, refusals and snapshots."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support import DEVICE, ROOT, assert_close, error_of, json_of, onnxruntime_outputs, parse, plugsmith, set_location

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def op_types(graph):
    return [re.sub("_[0-9a-f]{12}$", "", node.op_type) for node in graph.node if node.op_type != "Constant"]


def test_refused_operators_against_values_that_were_worked_out(shop):
    model = parse(
        """g (float[1,2,4,4] x, float[1,9,4] blocks, int64[5] keys, float[4] zeros, float[3] updates,
              float[1,1,1,8] line, float[1,N,2] bins, float[1,2,2] matrix, float[1,4096,1] signal)
            => (int64[1,2,2,2] where, float[1,2,4,4] restored, float[1,1,4,4] image, int64[K] values, int64[K] firsts,
                int64[5] inverse, int64[K] counts, float[4] added, float[4] greatest, float[1,1,1,2] smooth,
                float[1,1,1,2] trimmed, float[1,N,2] wave, float[1,2,2] inverted, float[1,13,513,2] frames)
            <int64[2] size = {4,4}, int64[2] block = {3,3}, int64[3,1] at = {1,1,3}, int64[4] narrow = {1,1,1,2},
             int64 step = {256}, int64 window = {1024}> {
            pooled, where = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x)
            restored = MaxUnpool <kernel_shape = [2,2], strides = [2,2]> (pooled, where)
            image = Col2Im <pads = [1,1,1,1], strides = [2,2]> (blocks, size, block)
            values, firsts, inverse, counts = Unique (keys)
            added = ScatterND <reduction = "add"> (zeros, at, updates)
            greatest = ScatterND <reduction = "max"> (zeros, at, updates)
            smooth = Resize <mode = "linear", antialias = 1> (line, "", "", narrow)
            trimmed = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (line, "", "", narrow)
            wave = DFT <axis = 1, inverse = 1> (bins)
            inverted = com.microsoft.Inverse (matrix)
            frames = STFT (signal, step, "", window)
        }""",
        18,
        com_microsoft=1,
    )
    inputs = {
        "x": np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4),
        "blocks": np.ones((1, 9, 4), np.float32),
        "keys": np.array([5, 2, 5, 2**40, 2]),
        "zeros": floats(0, 0, 0, 0),
        "updates": floats(2, 5, 7),
        "line": floats(0, 0, 0, 8, 0, 0, 0, 0).reshape(1, 1, 1, 8),
        "bins": floats([[0, 0], [4, 0], [0, 0], [0, 0]]),
        "matrix": floats([[0, 1], [2, 0]]),
        "signal": normal(1, 4096, 1),
    }
    report = shop.build(model, inputs=inputs)
    assert {(plugin["kind"], plugin["check"]["status"]) for plugin in report["plugins"]} == {("generated", "passed")}
    got = shop.run(inputs)
    where = [5, 7, 13, 15, 21, 23, 29, 31]
    expected = {
        "where": where,
        "restored": [cell if cell in where else 0 for cell in range(32)],
        "image": np.outer([1, 2, 1, 1], [1, 2, 1, 1]).ravel(),
        "values": [2, 5, 2**40],
        "firsts": [1, 0, 3],
        "inverse": [1, 0, 1, 2, 0],
        "counts": [2, 2, 1],
        "added": [0, 7, 0, 7],
        "greatest": [0, 5, 0, 7],
        "smooth": [1.25, 0.75],
        "trimmed": [1.4286, 0.8571],
        "wave": [1, 0, 0, 1, -1, 0, 0, -1],
        "inverted": [0, 0.5, 1, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(got[name].ravel(), values, rtol=0, atol=1e-4, err_msg=name)
    spectra = np.fft.rfft([inputs["signal"][0, first : first + 1024, 0] for first in range(0, 3073, 256)])
    np.testing.assert_allclose(got["frames"][0, ..., 0] + 1j * got["frames"][0, ..., 1], spectra, atol=1e-3)


def test_touching_nodes_fuse_but_stay_convex_and_equal_regions_share(shop):
    inputs = {"x": normal(3, 8), "w": normal(8)}
    report = shop.build(
        """g (float[N,8] x, float[8] w) => (float[N,8] y, float[N,8] z) <float two = {2}, float three = {3}> {
            [a] a = Mul (x, two) [b] b = Tanh (a) native = Relu (b)
            [c] c = Add (a, native) other = Relu (c)
            [d] d = Mul (other, two) [e] e = Tanh (d) kept = Relu (e) y = Sub (kept, d)
            [f] f = Mul (y, three) [g] z = Tanh (f)
        }""",
        *("-t", "Mul", "Tanh", "Add"),
        inputs=inputs,
    )
    assert sorted(plugin["nodes"] for plugin in report["plugins"]) == [["a", "b", "d", "e"], ["c"], ["f", "g"]]
    shop.assert_same_as_original(inputs)


def test_shape_chains_become_expressions_and_other_extents_shape_inputs(shop):
    def inputs(height, width):
        return {"x": normal(2, 3, height, width)}

    shop.build(
        """g (float[N,3,H,W] x) => (float[N,K] flat, float[N,3,A,B] smaller)
            <int64[1] rest = {-1}, float[4] scales = {1,1,0.7,0.7}> {
            e = Exp (x) shape = Shape <end = 1> (e) target = Concat <axis = 0> (shape, rest) flat = Reshape (e, target)
            smaller = Resize <mode = "linear", antialias = 1> (x, "", scales)
        }""",
        *("-t", "Exp", "Reshape"),
        inputs=inputs(10, 20),
    )
    nodes = {re.sub("_.*", "", node.op_type): node for node in shop.rewired.graph.node}
    assert list(nodes["PlugsmithExpReshape"].input) == ["x"]
    assert "tensorrt_plugin_shape_input_indices" in [attribute.name for attribute in nodes["PlugsmithResize"].attribute]
    for size in ((10, 20), (7, 33)):
        shop.assert_same_as_original(inputs(*size))


def test_the_shape_of_a_regions_own_shape_is_computed_inside(shop):
    """As PyTorch exports `expand`. Taken as an input, it would close a cycle."""
    model = parse(
        """g (float[N,3] x, float[1] row) => (float[N,3] y) <int64[1] flat = {-1}> {
            smooth = Erf (x)
            shape = Shape (smooth) listed = Reshape (shape, flat) rank = Shape (listed)
            ones = ConstantOfShape <value = int64[1] {1}> (rank) sizes = Mul (listed, ones)
            wide = Expand (row, sizes) y = Add (smooth, wide)
        }"""
    )
    inputs = {"x": normal(5, 3), "row": normal(1)}
    assert len(shop.build(model, "-t", "Erf", "Expand", "Add", inputs=inputs)["plugins"]) == 1
    shop.assert_same_as_original(inputs)


def test_awkward_types_stay_inside_and_weights_are_packed(shop):
    model = parse(
        """g (float[N,5] x, int32[N,5] n, uint8[N,5] bytes) => (float[N,3] y, int32[N,5] m, bool[N,5] odd)
            <int8[5,3] w = {1,-2,3,-4,5,-6,7,-8,9,-10,11,-12,13,-14,127}, uint16 mask = {65280}, uint8 one = {1}> {
            q, scale, zero = DynamicQuantizeLinear (x)
            sums = MatMulInteger (q, w, zero) real = Cast <to = 1> (sums) y = Mul (real, scale)
            short = Cast <to = 4> (n) high = BitwiseAnd (short, mask) m = Cast <to = 6> (high)
            low = BitwiseAnd (bytes, one) odd = Cast <to = 9> (low)
        }"""
    )
    inputs = {
        "x": normal(4, 5),
        "n": RANDOM.integers(-(2**20), 2**20, (4, 5), np.int32),
        "bytes": RANDOM.integers(0, 256, (4, 5), np.uint8),
    }
    shop.build(model, "-t", "DynamicQuantizeLinear", "MatMulInteger", inputs=inputs)
    graph = onnx.shape_inference.infer_shapes(shop.rewired).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    crossing = {types[name] for node in graph.node if node.domain for name in (*node.input, *node.output)}
    assert crossing == {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT32}
    assert {tensor.data_type for tensor in graph.initializer} == {onnx.TensorProto.INT32}
    shop.assert_same_as_original(inputs)


def test_int8_weights_are_judged_by_sums_that_do_not_saturate(shop):
    """They are too many for ONNX's evaluator. Only a processor without VNNI can fail this."""
    model = parse(
        """g (uint8[N,128] x, uint8[1,2,3,3] image) => (int32[N,160] y, int32[1,1,2,2] z)
            <int8[1,2,2,2] kernel = {127,127,127,127,-128,-128,5,6}, uint8 three = {3}, int8 minus = {-2}> {
            y = MatMulInteger (x, w) z = ConvInteger (image, kernel, three, minus)
        }"""
    )
    weights = RANDOM.integers(-128, 128, (128, 160), np.int8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    inputs = {"x": RANDOM.integers(0, 256, (2, 128), np.uint8), "image": np.full((1, 2, 3, 3), 255, np.uint8)}
    plugins = shop.build(model, "-t", "MatMulInteger", "ConvInteger", inputs=inputs, engine=False)["plugins"]
    assert {(plugin["check"]["status"], plugin["check"]["oracle"]) for plugin in plugins} == {("passed", "onnxruntime")}
    sums = np.full((1, 1, 2, 2), (255 - 3) * (263 + 2 * 8), np.int32)
    assert_close(shop.run(inputs), {"y": inputs["x"].astype(np.int32) @ weights, "z": sums}, 0, 0)
    assert json_of("check", shop.out, "--input", shop.npz(inputs), "--reference", shop.model)["passed"]


def test_made_up_values_are_ones_for_which_the_result_is_defined(shop):
    """As Mask R-CNN's exports have them: the level of a box from its area, and the merging of the levels."""
    model = parse(
        """g (float[N] area, float[N,4] rows, int64[N,1] places) => (int64[N] level, float[N,4] merged) {
            side = Sqrt (area) logarithm = Log (side) level = Cast <to = 7> (logarithm)
            shape = Shape (rows) spread = Expand (places, shape) zeros = ConstantOfShape (shape)
            merged = ScatterElements (zeros, spread, rows)
        }"""
    )
    flags = ["-t", "Sqrt", "Log", "Cast", "Expand", "ConstantOfShape", "ScatterElements"]
    plugins = shop.build(model, *flags, "--opt-shapes", "area:6,rows:6x4,places:6x1", engine=False)["plugins"]
    assert [(one["check"]["status"], one["check"]["inputs"]) for one in plugins] == 2 * [
        ("passed", ["generated values"])
    ]


def test_made_up_values_do_not_overflow_a_power_of_integers(shop):
    model = """g (int64[N] a, float[N] x, int32[N] b, int32[N] n) => (int64[N] y, int32[N] z) {
        p = Pow (a, x) y = Sub (p, a) z = Pow (b, n) }"""
    plugins = shop.build(model, "-t", "Pow", "Sub", engine=False)["plugins"]
    assert {plugin["check"]["status"] for plugin in plugins} == {"passed"}


def test_a_plugin_for_which_no_defined_values_are_found_is_skipped_with_the_reason(shop):
    shop.save("g (float[N] x) => (int32[N] y) <float big = {1e30}> { a = Mul (x, big) y = Cast <to = 6> (a) }")
    result = plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "-t", "Mul", "Cast", status=3)
    assert result.stderr.count("ONNX defines no result for made-up inputs; pass --input") == 1
    assert [plugin["check"]["status"] for plugin in shop.report["plugins"]] == ["skipped"]


def test_float64_is_kept_inside_and_never_narrowed_silently(shop):
    shop.save(
        """g (float[2,2] x, double[2,2] z) => (float y, double w)
            <double tiny = {1e-12}> {
            wide = Cast <to = 11> (x) moved = Add (wide, tiny) back = Sub (moved, wide)
            d = Det (moved) y = Cast <to = 1> (d)
            [narrowed] w = Det (z) }"""
    )
    printed = plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE).stdout
    assert re.findall(r'rounded to float32\n    node "(\w+)"', printed) == ["narrowed"]
    assert ["wide", "moved", "back", "d", "y"] in [plugin["nodes"] for plugin in shop.report["plugins"]]


def test_rewrites_need_no_plugin(shop):
    model = parse(
        """g (float[2,3] a, float[2,3] b, float[N,6] c)
            => (float[4,3] joined, float[N,2] part, float[3,3] fitted, float[3,2,3] each, int64 y)
            <int64 two = {2}, int64 one = {1}, int64[2] size = {3,3}, int64 mask = {6}> {
            empty = SequenceEmpty () first = SequenceInsert (empty, a) both = SequenceInsert (first, b)
            joined = ConcatFromSequence <axis = 0> (both)
            parts = SplitToSequence <axis = 1> (c, two) part = SequenceAt (parts, one)
            fitted = CenterCropPad (a, size)
            three = SequenceConstruct (a, b, a)
            mapped = SequenceMap <body = body (float[2,3] e) => (float[2,3] r) { r = Relu (e) }> (three)
            each = ConcatFromSequence <axis = 0, new_axis = 1> (mapped)
            y = BitwiseAnd (two, mask)
        }""",
        18,
    )
    assert {node["remedy"] for node in shop.scan(model)} == {"rewrite"}
    inputs = {"a": normal(2, 3), "b": normal(2, 3), "c": normal(5, 6)}
    report = shop.build(model, inputs=inputs)
    assert report["plugins"] == report["unresolved"] == []
    shop.assert_same_as_original(inputs)


def test_bodies_functions_and_hoisting(shop):
    model = parse(
        """g (float[N,2,2] x, bool c, int64[6] keys) => (float[N] y, int64 total, float[N,2,2] z) {
            y = If (c) <then_branch = a () => (float[N] d) { d = Det (x) },
                        else_branch = b () => (float[N] e) { n = Neg (x) s = Det (n) e = Neg (s) }>
            total = If (c) <then_branch = a () => (int64 t) { u = Unique (keys) t = ReduceSum <keepdims = 0> (u) },
                            else_branch = b () => (int64 f) { f = ReduceMax <keepdims = 0> (keys) }>
            z = local.Gate (x)
        }
        <domain: "local", opset_import: ["": 20]> Gate (v) => (w) { s = Sigmoid (v) w = Mul (v, s) }""",
        local=1,
    )
    inputs = {"x": normal(3, 2, 2), "c": np.array(True), "keys": np.array([3, 1, 3, 9, 1, 1])}
    shop.build(model, "-t", "Gate", inputs=inputs)
    assert {"PlugsmithUnique", "PlugsmithSigmoidMul"} < set(op_types(shop.rewired.graph))
    for condition in (True, False):
        shop.assert_same_as_original(inputs | {"c": np.array(condition)})


def test_onnx_runtimes_own_operators(shop):
    model = parse(
        """g (int32[B,S] ids, int32[B,S] mask, float[20,8] words, float[9,8] places, float[8] gain, float[8] shift,
              float[8,24] w, float[24] bias) => (float[B,S,8] y, float[B,S,8] sum, float[B,S,8] mixed) {
            e, lengths = com.microsoft.EmbedLayerNormalization (ids, "", words, places, "", gain, shift, mask)
            a = com.microsoft.Attention <num_heads = 2> (e, w, bias, lengths)
            n, "", "", sum = com.microsoft.SkipLayerNormalization (a, e, gain, shift, shift)
            g = com.microsoft.BiasGelu (n, shift) f = com.microsoft.FastGelu (g, gain) q = com.microsoft.Gelu (f)
            y = com.microsoft.SkipSimplifiedLayerNormalization (q, n, gain)
            r = Relu (y)
            mixed = com.microsoft.MultiHeadAttention <num_heads = 4, unidirectional = 1> (r, r, e, bias, mask)
        }""",
        com_microsoft=1,
    )
    inputs = {"ids": RANDOM.integers(0, 20, (2, 5), np.int32), "mask": np.array([[1] * 5, [1, 1, 1, 0, 0]], np.int32)}
    shapes = {"words": (20, 8), "places": (9, 8), "gain": (8,), "shift": (8,), "w": (8, 24), "bias": (24,)}
    inputs |= {name: normal(*shape) for name, shape in shapes.items()}
    assert not shop.build(model, "-t", *(node.op_type for node in model.graph.node if node.domain), inputs=inputs)[
        "rewritten"
    ]
    assert_close(shop.run(inputs), onnxruntime_outputs(model, inputs), rtol=1e-4, atol=1e-4)


def test_operators_that_onnx_has_no_case_for(shop):
    model = parse(
        """g (float[2,6,10] x, float[1,2,8,9] image, float[3,5] boxes, float[1,3] odds) =>
            (float[2,6,6,2] spectrum, float[2,6,10] back, float[3,2,2,3] pooled, float[2,6,10] soft,
             float[4000] noise, int32[1,4000] drawn) {
            spectrum = com.microsoft.Rfft <signal_ndim = 2> (x) back = com.microsoft.Irfft <signal_ndim = 2> (spectrum)
            pooled = MaxRoiPool <pooled_shape = [2, 3], spatial_scale = 0.5> (image, boxes)
            soft = ParametricSoftplus <alpha = 2.0, beta = 0.5> (x)
            noise = RandomNormal <shape = [4000], mean = 3.0, scale = 2.0> ()
            drawn = Multinomial <sample_size = 4000> (odds)
        }""",
        com_microsoft=1,
    )
    boxes = floats([0, 0, 0, 17, 15], [0, 3, 5, 9, 6], [0, 12, 8, 30, 30])
    inputs = {
        "x": normal(2, 6, 10),
        "image": normal(1, 2, 8, 9),
        "boxes": boxes,
        "odds": np.log(floats([0.1, 0.6, 0.3])),
    }
    shop.save(model)
    plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "-t", "ParametricSoftplus", "RandomNormal")
    got = shop.run(inputs)
    np.testing.assert_allclose(
        got["spectrum"][..., 0] + 1j * got["spectrum"][..., 1], np.fft.rfft2(inputs["x"]), atol=1e-4
    )
    np.testing.assert_allclose(got["back"], inputs["x"], atol=1e-5)
    np.testing.assert_allclose(got["soft"], 2 * np.log1p(np.exp(0.5 * inputs["x"])), rtol=1e-5)
    alone = parse("g (float[1,2,8,9] image, float[3,5] boxes) => (float[3,2,2,3] pooled) {}")
    alone.graph.node.append(model.graph.node[2])
    assert_close({"pooled": got["pooled"]}, onnxruntime_outputs(alone, {"image": inputs["image"], "boxes": boxes}))
    np.testing.assert_allclose([got["noise"].mean(), got["noise"].std()], [3, 2], atol=0.15)
    np.testing.assert_allclose(np.bincount(got["drawn"][0]) / 4000, [0.1, 0.6, 0.3], atol=0.04)
    assert {plugin["check"]["status"] for plugin in shop.report["plugins"]} == {"passed"}


def test_portable_model_runs_without_the_library(shop):
    inputs = {"x": RANDOM.integers(0, 99, (2, 3), np.uint8)}
    graph = "g (uint8[2,3] x) => (uint8[2,3] y) <uint8[3] mask = {1,6,255}> { y = BitwiseAnd (x, mask) }"
    shop.build(graph, "--portable", inputs=inputs)
    np.testing.assert_array_equal(ReferenceEvaluator(shop.rewired).run(None, inputs)[0], inputs["x"] & [1, 6, 255])
    shop.assert_same_as_original(inputs)


@pytest.mark.parametrize(
    "graph, advice",
    [
        ("(uint16[3] x) => (uint16[3] y) { y = BitwiseNot (x) }", "make it int32 or int64 there"),
        ("(float[N,M,K] x) => (float[N,M,2] y) { y = DFT (x) }", "real or complex must be known"),
        ("(float[2,3] x) => (float y) { y = Det (x) }", "must be square"),
        ('(float[2] x, float[1] s) => (float[N] y) { y = Resize (x, "", s) }', "or declare the output's shape"),
        ("(uint8 x, uint8[1] z) => (int32 y) { y = ConvInteger (x, x, z) }", "that the node lacks"),
        (
            """(float[1,3,4] x, float[4,12] w, float[1,1,2,5,2] past) => (float[1,3,4] y) {
                y = com.microsoft.Attention <num_heads = 2> (x, w, "", "", past) }""",
            "past must be [2, batch, heads, length, size]",
        ),
        ("(float[] x) => (float y) { y = Det (x) }", "declare them in the model's value_info"),
        (
            "(float[1,1,4] x) => (float[1,1,3] y, int64[1,1,3] i) { y, i = MaxPool <kernel_shape = [2,2]> (x) }",
            "for each spatial axis",
        ),
        (
            """(int64[4] x, int64 n) => (int64[4] y) {
                y = Loop (n, "", x) <body = b (int64 i, bool c, int64[4] v) => (bool c, int64[4] next) {
                    t = Unique (v) sum = ReduceSum (t) next = Add (v, sum) }> }""",
            "or the loop a constant trip count",
        ),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_node(shop, graph, advice):
    (node,) = shop.scan(f"g {graph}")
    assert node["remedy"] == "none"
    assert advice in node["advice"]


def test_shapes_that_do_not_fit_are_bad_input(shop):
    shop.build("g (int32[N] a, int32[M] b) => (int32[K] y) { [both] y = BitwiseOr (a, b) }", engine=False)
    message = error_of(*shop.run_command({"a": np.ones(3, np.int32), "b": np.ones(4, np.int32)}))
    assert 'node "both"' in message
    assert "must broadcast, but the inputs have the shapes [3], [4]" in message


def test_a_nan_that_the_original_has_too_is_no_finding(shop):
    inputs = {"x": floats(1, 0, 3)}
    model = "g (float[N] x) => (float[N] y) { g = com.microsoft.Gelu (x) y = Div (g, g) }"
    assert (
        shop.build(parse(model, com_microsoft=1), "-t", "Gelu", inputs=inputs, engine=False)["whole_model"]["status"]
        == "passed"
    )
    np.testing.assert_array_equal(shop.run(inputs)["y"], [1, np.nan, 1])


def test_sparse_constants_of_any_size_and_place(shop):
    """The large one's values are too many for the analysis to keep, and the small one's are external."""
    model = parse("g (float[5000] x) => (float[5000] y) { a = Constant () b = Constant () y = Sum (x, a, b) }")
    expected = (x := normal(5000)).copy()
    for node, count in zip(model.graph.node, (2000, 3), strict=False):
        values, indices = normal(count), np.arange(count) * 2
        expected[indices] += values
        sparse = onnx.helper.make_sparse_tensor(*map(onnx.numpy_helper.from_array, (values, indices)), [5000])
        node.attribute.append(onnx.helper.make_attribute("sparse_value", sparse))
    external = model.graph.node[1].attribute[0].sparse_tensor.values
    (shop.folder / "values").write_bytes(external.raw_data)
    external.ClearField("raw_data")
    set_location(external, location="values")
    shop.model.write_bytes(model.SerializeToString())
    assert shop.build(None, inputs={"x": x})["plugins"] == []
    assert_close(shop.run({"x": x}), {"y": expected})


def test_hostile_names_stay_text(shop):
    model = parse("g (int32[N] a, int32[N] b) => (int32[N] y) { t = BitwiseOr (a, b) y = BitwiseNot (t) }")
    names = {"a": "int", "b": 'é"; #error \\', "t": "*/ lane\n#error", "y": "errno"}
    for holder in (*model.graph.input, *model.graph.output):
        holder.name = names[holder.name]
    for node in model.graph.node:
        node.name = "x\\\n#error \\"
        node.input[:], node.output[:] = [names[name] for name in node.input], [names[name] for name in node.output]
    (plugin,) = shop.build(model, engine=False)["plugins"]
    assert plugin["check"]["status"] == "passed"


@pytest.mark.parametrize("path", sorted((ROOT / "tests/snapshots").glob("*.txt")), ids=lambda path: path.stem)
def test_snapshots(shop, path):
    """They also pin the plugins' names, which engines store. PLUGSMITH_UPDATE_SNAPSHOTS=1 rewrites them."""
    model = parse(path.read_text())
    shop.build(model, "-t", *{node.op_type for node in model.graph.node}, engine=False)
    (source,) = (shop.out / "src/generated").iterdir()
    if os.environ.get("PLUGSMITH_UPDATE_SNAPSHOTS"):
        path.with_suffix(".expected").write_text(source.read_text())
    assert source.read_text() == path.with_suffix(".expected").read_text()

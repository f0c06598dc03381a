"""What keeps a plugin cheap inside an engine: TensorRT's layouts and types at its ports, and fused neighbours."""

import numpy as np
import onnx
import pytest

from support import DEVICE, assert_close, json_of, onnxruntime_outputs, parse, plugsmith

RANDOM = np.random.default_rng(0)


def between_convolutions(body, element="float16", channels=16, more="", constants="", spatial="H,W"):
    """`body` makes u from t."""
    rank = spatial.count(",") + 1
    model = parse(f"""g ({element}[N,{channels},{spatial}] x{more}) => ({element}[{",".join("?" * (rank + 2))}] y)
        <{constants or "int64 unused = {0}"}> {{
        a = Conv (x, w)
        t = Relu (a)
        {body}
        y = Conv (u, w) }}""")
    weights = RANDOM.standard_normal((channels, channels, *[1] * rank)) / 4
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(dtype_of(element)), "w"))
    return model


def dtype_of(element):
    return np.float16 if element == "float16" else np.float32


def reals(element, *shape):
    return RANDOM.uniform(-1.1, 1.1, shape).astype(dtype_of(element))


def offered(shop):
    (node,) = (node for node in shop.rewired.graph.node if node.domain == "plugsmith")
    texts = [one.s.decode() for one in node.attribute if one.name == "plugsmith_combinations"]
    return texts[0].split(",") if texts else []


def spoil(shop, file, old, new):
    path = next(shop.out.glob(file))
    head, found, tail = path.read_text().rpartition(old)
    assert found
    path.write_text(head + new + tail)
    return json_of(
        "check", shop.out, "--device", DEVICE, "--no-engine", "--input", shop.folder / "inputs.npz", status=1
    )


RESIZE = {"body": 'u = Resize <mode = "linear"> (t, , scales)', "constants": "float[4] scales = {1, 1, 2, 2}"}


def test_a_generated_plugin_offers_channels_last(shop):
    shop.build(between_convolutions(**RESIZE), "-t", "Resize", inputs={"x": reals("float16", 2, 16, 5, 7)})
    assert offered(shop) == ["float16:HWC8+float16:HWC8"]
    (finding,) = spoil(shop, "src/generated/*.cu", "PLUGSMITH_TRY(", "(void)(true ? Status() : ")["findings"]
    assert finding["kind"] == "format"


@pytest.mark.parametrize("element, layout", [("float16", "HWC8"), ("float", "HWC")])
def test_channels_that_are_no_whole_vectors(shop, element, layout):
    model = between_convolutions(**RESIZE, element=element, channels=12)
    shop.build(model, "-t", "Resize", inputs={"x": reals(element, 2, 12, 5, 7)})
    port = f"{np.dtype(dtype_of(element)).name}:{layout}"
    assert offered(shop) == [f"{port}+{port}"]
    assert "load_lanes" in next(shop.out.glob("src/generated/*.cu")).read_text().partition(f" as {layout}")[2]
    (finding,) = spoil(shop, "src/generated/*.cu", "PLUGSMITH_TRY(", "(void)(true ? Status() : ")["findings"]
    assert finding["kind"] == "format"


def test_all_variants_offers_both_16_bit_types(shop):
    model = between_convolutions("u = Sin (t)", "float")
    shop.build(model, "-t", "Sin", "--trt", "10.3", "--all-variants", inputs={"x": reals("float", 2, 16, 5, 7)})
    ports = ["float16", "bfloat16", "float16:HWC8", "bfloat16:HWC8", "float32:HWC"]
    assert offered(shop) == [f"{port}+{port}" for port in ports]


def test_a_weakly_typed_network_is_offered_float16_but_not_for_coordinates(shop):
    body = "u = Mul (t, scale)"
    inputs = {"x": reals("float", 2, 16, 5, 7), "scale": reals("float", 2, 16, 1, 1)}
    flags = ["--trt", "8.6", "--fp16", "-t", "Mul"]
    shop.build(between_convolutions(body, "float", more=", float[N,16,1,1] scale"), *flags, inputs=inputs, engine=False)
    assert offered(shop) == ["float16+float32+float16", "float16:HWC8+float32+float16:HWC8"]

    body = """flow = Conv (t, narrow)
              moved = Mul (flow, flow)
              grid = Transpose <perm = [0, 2, 3, 1]> (moved)
              u = GridSample (t, grid)"""
    model = between_convolutions(body, "float")
    model.graph.initializer.append(onnx.numpy_helper.from_array(reals("float", 2, 16, 1, 1), "narrow"))
    plan = plugsmith("build", shop.save(model), "-o", shop.out, "--device", DEVICE, *flags, "--no-check", "--dump-plan")
    assert "PlugsmithMul" in plan.stderr
    assert "also float16+float32\n" in plan.stderr  # The convolution gives float16 in any case.
    assert "also float16+float16\n" not in plan.stderr


@pytest.mark.parametrize(
    "attributes, channels, spatial, grid, layout",
    [
        ('mode = "linear"', 19, (6, 5), (4, 9, 2), "HWC8"),
        ('mode = "linear"', 12, (6, 5), (4, 9, 2), "HWC"),
        ('mode = "cubic", padding_mode = "reflection"', 24, (6, 5), (4, 9, 2), "HWC8"),
        ('mode = "linear", padding_mode = "border"', 24, (3, 4, 5), (2, 3, 7, 3), "DHWC8"),
    ],
)
def test_grid_sample(shop, attributes, channels, spatial, grid, layout):
    element, name = ("float", "float32") if layout == "HWC" else ("float16", "float16")
    more = f", {element}[N,{','.join(map(str, grid))}] grid"
    names = "D,H,W"[-2 * len(spatial) + 1 :]
    model = between_convolutions(f"u = GridSample <{attributes}> (t, grid)", element, channels, more, spatial=names)
    inputs = {"x": reals(element, 2, channels, *spatial), "grid": reals(element, 2, *grid)}
    shop.build(model, "-t", "GridSample", inputs=inputs, engine=layout != "DHWC8")
    assert offered(shop) == [f"{name}:{layout}+{name}+{name}:{layout}"]
    if layout == "DHWC8":
        (finding,) = spoil(shop, "src/grid_sample/channel_last.cuh", "offset < texels", "offset < texels - 1")[
            "findings"
        ]
        assert (finding["kind"], f"as float16:{layout}" in finding["message"]) == ("format", True)


def test_deformable_convolution(shop):
    """With groups whose channels are whole vectors, and with ones that are not."""
    geometries = [(1, 1), (2, 1), (1, 3), (6, 2), (24, 1)]
    nodes = [
        f"v{index} = DeformConv <pads = [1,1,1,1], group = {groups}, offset_group = {offsets}> (t, k{index}, o{index})"
        for index, (groups, offsets) in enumerate(geometries)
    ]
    more = "".join(f", float16[N,{18 * offsets},H,W] o{index}" for index, (_, offsets) in enumerate(geometries))
    model = between_convolutions("\n".join([*nodes, "u = Sum (v0, v1, v2, v3, v4)"]), channels=48, more=more)
    inputs = {"x": reals("float16", 2, 48, 9, 11)}
    for index, (groups, offsets) in enumerate(geometries):
        weights = reals("float16", 48, 48 // groups, 3, 3) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"k{index}"))
        inputs[f"o{index}"] = reals("float16", 2, 18 * offsets, 9, 11)
    shop.build(model, "-t", "DeformConv", inputs=inputs)
    assert onnx.printer.to_text(shop.rewired.graph).count("float16:HWC8+float16+float16+float16:HWC8") == 5
    assert spoil(shop, "src/deform_conv/output.cuh", "store(start + row, channels)", "store(start, channels)")[
        "findings"
    ]


DCN_V2 = """both = Conv <pads = [1,1,1,1]> (t, predict)
    {cut}
    mask = Sigmoid (logits)
    [dcn] sampled = DeformConv <pads = [1,1,1,1]> (t, kernel, offsets, "", mask)
    [norm] normal = BatchNormalization (sampled, scale, shift, mean, variance)
    [act] u = {activation} (normal)"""
CHUNKS = "a1, a2, logits = Split <axis = 1, num_outputs = 3> (both)  offsets = Concat <axis = 1> "


@pytest.mark.parametrize(
    "cut, activation, element, nodes",
    [
        (CHUNKS + "(a1, a2)", "Relu", "float16", ["mask", "dcn", "norm", "act"]),
        (CHUNKS + "(a2, a1)", "LeakyRelu <alpha = 0.25>", "float", ["dcn", "norm", "act"]),
        (
            "offsets = Slice (both, first, third, axis)  logits = Slice (both, third, end, axis)",
            "Tanh",
            "float",
            ["mask", "dcn", "norm"],
        ),
    ],
)
def test_deformable_convolution_takes_in_its_neighbours(shop, cut, activation, element, nodes):
    constants = "int64[1] first = {0}, int64[1] third = {-9}, int64[1] end = {99}, int64[1] axis = {1}"
    model = between_convolutions(DCN_V2.format(cut=cut, activation=activation), element, constants=constants)
    weights = {"predict": reals(element, 27, 16, 3, 3) / 8, "kernel": reals(element, 16, 16, 3, 3) / 8}
    weights |= {name: reals(element, 16) + 1.5 for name in ("scale", "variance")}
    weights |= {name: reals(element, 16) for name in ("shift", "mean")}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    inputs = {"x": reals(element, 2, 16, 5, 7)}
    report = shop.build(model, "--optimize", "--optimize-timeout", "0", inputs=inputs)
    assert (report["plugins"][0]["nodes"], report["whole_model"]["status"]) == (nodes, "passed")
    if element == "float":
        assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), 1e-4, 1e-4)
    else:
        assert "float16:HWC8+float16+float16:HWC8+float16+float16:HWC8" in offered(shop)


UNPOOLING = """pooled, indices = MaxPool <kernel_shape = [2, 3], strides = [2, 3]> (t)
    unused, each = MaxPool <kernel_shape = [1, 1]> (t)
    starts = Slice (each, origin, ones, axes)
    in_plane = Sub (indices, starts)
    mixed = Conv (pooled, w)
    shape = Shape (t)
    batch, channels, height, width = Split <num_outputs = 4> (shape)
    count = Mul (batch, channels)  planes = Squeeze (count)  numbers = Range (zero, planes, one)
    column = Reshape (numbers, by_plane)  area = Mul (height, {width})  offsets = Mul (column, area)
    places = Add (in_plane, offsets)  flat_places = Reshape (places, flat)  rows = Unsqueeze (flat_places, flat)
    zeros = ConstantOfShape <value = {element}[1] {{0}}> (shape)  canvas = Reshape (zeros, flat)
    updates = Reshape (mixed, flat)
    filled = ScatterND (canvas, rows, updates)
    u = Reshape (filled, shape)"""
UNPOOLING_CONSTANTS = """int64[2] origin = {0, 0}, int64[2] ones = {1, 1}, int64[2] axes = {2, 3}, int64 zero = {0},
    int64 one = {1}, int64[4] by_plane = {-1, 16, 1, 1}, int64[1] flat = {-1}"""


@pytest.mark.parametrize("spatial", ["H,W", "4,6", "5,8"])
def test_an_exporters_unpooling_is_a_gather(shop, spatial):
    body = UNPOOLING.format(width="width", element="float")
    model = between_convolutions(body, "float", constants=UNPOOLING_CONSTANTS, spatial=spatial)
    inputs = {"x": reals("float", 2, 16, *((4, 6) if spatial == "4,6" else (5, 8)))}  # The Relu makes many ties.
    shop.build(model, inputs=inputs)
    assert "ScatterND" not in str(shop.rewired)
    shop.assert_same_as_original(inputs)
    shop.build(model, "--trt", "8.6", "--fp16", inputs=inputs, engine=False)
    assert str(shop.rewired).count("float16:HWC8") == 3 * (1 if spatial == "H,W" else 2)  # Three tensors each


def test_a_scatter_to_other_places_is_no_unpooling(shop):
    body = UNPOOLING.format(width="height", element="float")
    shop.save(between_convolutions(body, "float", constants=UNPOOLING_CONSTANTS))
    plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "--no-check", "--no-engine")
    assert "ScatterND" in str(shop.rewired)


def test_max_unpool_of_the_same_windows(shop):
    body = """pooled, indices = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (t)  mixed = Conv (pooled, w)
        u = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (mixed, indices)"""
    inputs = {"x": reals("float", 2, 16, 4, 6)}
    shop.build(between_convolutions(body, "float", spatial="4,6"), inputs=inputs)
    assert "MaxUnpool" not in str(shop.rewired.graph)
    shop.assert_same_as_original(inputs)


def test_transforms_between_convolutions_run_across_the_channels(shop):
    body = """real = Unsqueeze (t, last)  rows = DFT <onesided = 1> (real)  spectrum = DFT (rows, "", down)
        back = DFT <inverse = 1> (spectrum, "", down)  u = ReduceSum <keepdims = 0> (back, last)"""
    model = between_convolutions(body, constants="int64[1] last = {4}, int64 down = {2}", spatial="40,36")
    inputs = {"x": reals("float16", 2, 16, 40, 36)}
    shop.build(model, "-t", "Unsqueeze", "DFT", "ReduceSum", inputs=inputs, engine=False)
    assert offered(shop) == ["float16:HWC8+float16:HWC8"]


def test_without_a_convolution_the_layout_is_not_compiled(shop):
    inputs = {"x": reals("float16", 2, 16, 6, 5), "grid": reals("float16", 2, 4, 9, 2)}
    alone = "g (float16[N,16,H,W] x, float16[N,4,9,2] grid) => (float16[N,16,4,9] y) { y = GridSample (x, grid) }"
    shop.build(alone, "-t", "GridSample", inputs=inputs)
    assert offered(shop) == []
    assert "kHasChannelLast = false" in (shop.out / "src/plugsmith/variants.h").read_text()


FOURIER = """g (float[N,4,H,16] x) => (float[N,8,H,9] y) <int64[1] last = {4}, int64[4] stacked = {0, 8, -1, 9},
        float scale = {0.25}> {
    [conv] a = Conv (x, w)
    [relu] t = Relu (a)
    [widen] real = Unsqueeze (t, last)
    [dft] spectrum = DFT <onesided = 1> (real)
    [scale] scaled = Mul (spectrum, scale)
    [move] moved = Transpose <perm = [0, 1, 4, 2, 3]> (scaled)
    [stack] u = Reshape (moved, stacked)
    [mix] y = Conv (u, v)
}"""


def test_optimize_fuses_cheap_neighbours_but_leaves_epilogues_to_tensorrt(shop):
    model = parse(FOURIER)
    for name, channels in (("w", 4), ("v", 8)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(reals("float", channels, channels, 1, 1), name))
    inputs = {"x": reals("float", 2, 4, 5, 16)}
    (plugin,) = shop.build(model, "--optimize", "--optimize-timeout", "0", inputs=inputs)["plugins"]
    assert plugin["nodes"] == ["widen", "dft", "scale", "move", "stack"]
    assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), atol=1e-4)
    (plugin,) = shop.build(model, inputs=inputs)["plugins"]
    assert plugin["nodes"] == ["dft"]


@pytest.mark.parametrize(
    "graph, shapes, sign",
    [
        ("g (float[A,B] x) => (y) <int64[1] a = {0}> { y = ReduceSum (x, a) }", [(3000, 16), (33, 5), (0, 3)], "Parts"),
        ("g (float[A,B,C] x) => (y) <int64[1] a = {1}> { y = ReduceMax (x, a) }", [(2, 1500, 7), (1, 1, 1)], "Parts"),
        (
            "g (float16[A,B,C] x) => (y) { y = Transpose <perm = [0,2,1]> (x) }",
            [(2, 70, 40), (1, 33, 65), (2, 3, 4)],
            "tiles",
        ),
        ("g (float[A,B,C] x) => (y) { y = Transpose <perm = [2,1,0]> (x) }", [(36, 2, 45), (33, 1, 32)], "tiles"),
    ],
)
def test_long_columns_and_transpositions(shop, graph, shapes, sign):
    model = parse(graph)
    element = "float16" if "float16" in graph else "float"
    shop.build(model, "-t", model.graph.node[0].op_type, inputs={"x": reals(element, *shapes[0])})
    assert sign in next(shop.out.glob("src/generated/*.cu")).read_text()
    for shape in shapes:
        inputs = {"x": reals(element, *shape)}
        assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), atol=2e-4)

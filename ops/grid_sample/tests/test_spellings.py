"""Each spelling through the whole path, against ONNX Runtime or ONNX's evaluator on the standard node."""

import itertools
import struct

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support import as_files, assert_close, error_of, joined_cases, model_of, onnxruntime_outputs, parse, plugsmith

MODES = ("linear", "nearest", "cubic")
PADDINGS = ("zeros", "border", "reflection")
SETTINGS = list(itertools.product(range(3), range(3), range(2)))


def standard_nodes():
    return [
        helper.make_node(
            "GridSample", ["x", "grid"], [f"y{m}{p}{a}"], mode=MODES[m], padding_mode=PADDINGS[p], align_corners=a
        )
        for m, p, a in SETTINGS
    ]


def standard_outputs(inputs):
    """ONNX Runtime has no 5-D cubic sampling."""
    outputs = {}
    for node in standard_nodes():
        model = model_of([node], inputs)
        if inputs["x"].ndim == 5 and node.output[0].startswith("y2"):
            outputs[node.output[0]] = ReferenceEvaluator(model).run(None, inputs)[0]
        else:
            outputs |= onnxruntime_outputs(model, inputs)
    return outputs


def random_inputs(rank):
    random = np.random.default_rng(rank)
    x, pixels = ((2, 6, 7, 5), (2, 6, 9)) if rank == 4 else ((2, 2, 3, 4, 5), (2, 2, 3, 2))
    grid = random.uniform(-1.6, 1.6, (*pixels, rank - 2))
    grid.flat[::5] = np.round(grid.flat[::5] * 4) / 4
    return {"x": random.standard_normal(x, np.float32), "grid": grid.astype(np.float32)}


@pytest.mark.parametrize("rank", [4, 5])
@pytest.mark.parametrize("data, grid", [*itertools.product([np.float32, np.float16, ml_dtypes.bfloat16], repeat=2)])
def test_every_mode_in_every_type(shop, rank, data, grid):
    inputs = random_inputs(rank)
    typed = {"x": inputs["x"].astype(data), "grid": inputs["grid"].astype(grid)}
    files = as_files(typed)
    (plugin,) = shop.build(model_of(standard_nodes(), typed, 22), "--optimize", inputs=files)["plugins"]
    assert plugin["check"]["status"] == "passed"
    assert plugin["check"]["oracle"] == ("onnxruntime" if rank == 4 else "onnx.reference, onnxruntime")
    assert plugin["check"]["notes"] == []

    outputs = shop.run(files)
    assert {array.dtype for array in outputs.values()} == {files["x"].dtype}
    expected = standard_outputs({name: array.astype(np.float32) for name, array in typed.items()})
    half_step = float(ml_dtypes.finfo(data).eps) / 2
    assert_close({name: array.astype(np.float32) for name, array in outputs.items()}, expected, rtol=half_step)


def test_onnxs_own_cases(shop):
    model, inputs, expected = joined_cases("test_gridsample")
    assert len(expected) >= 18
    shop.build(model, "--optimize", inputs=inputs)
    assert_close(shop.run(inputs), expected, rtol=1e-3, atol=1e-7)


def numbered(m, p, a):
    return {"interpolation_mode": m, "padding_mode": p, "align_corners": a}


def named(m, p, a):
    return {"mode": ("bilinear", "nearest", "bicubic")[m], "padding_mode": PADDINGS[p], "align_corners": a}


def joined(m, p, a):
    return {"interpolationmode": m, "paddingmode": p, "aligncorners": a}


def serialized(m, p, a):
    return {
        "name": "GridSampler",
        "version": "1",
        "namespace": "",
        "data": struct.pack("<5q2iBi", 6, 7, 5, 6, 9, m, p, a, 0),
    }


@pytest.mark.parametrize(
    "domain, op_type, attributes, rank, opset",
    [
        ("", "GridSample", named, 4, 16),
        ("", "GridSample", named, 5, 16),
        ("", "GridSample", named, 4, 11),
        ("com.microsoft", "GridSample", named, 4, 11),
        ("", "GridSampler", joined, 4, 11),
        ("", "GridSampler", numbered, 4, 11),
        ("mmcv", "grid_sampler", numbered, 4, 11),
        ("mmdeploy", "grid_sampler", numbered, 5, 11),
        ("", "GridSample3D", numbered, 5, 13),
        ("", "GridSampler2DTRT", numbered, 4, 13),
        ("", "GridSampler2DTRT2", numbered, 4, 13),
        ("", "GridSampler3DTRT", numbered, 5, 13),
        ("", "GridSampler3DTRT2", numbered, 5, 13),
        ("", "TRT_PluginV2", serialized, 4, 11),
    ],
)
def test_spelling(shop, domain, op_type, attributes, rank, opset):
    nodes = [helper.make_node(op_type, ["x", "grid"], [f"y{m}{p}{a}"], domain=domain) for m, p, a in SETTINGS]
    for node, setting in zip(nodes, SETTINGS, strict=True):
        node.attribute.extend(helper.make_attribute(*item) for item in attributes(*setting).items())
    standard = given = random_inputs(rank)
    if "DTRT" in op_type:
        given = {**standard, "grid": np.moveaxis(standard["grid"], -1, 1) * np.float32(10)}
        standard = {**standard, "grid": np.moveaxis(given["grid"], 1, -1) / np.float32(10)}

    is_native = (domain, op_type, rank) == ("", "GridSample", 4)
    report = shop.build(model_of(nodes, given, opset), *(["-t", op_type] if is_native else []), inputs=given)
    assert [len(plugin["nodes"]) for plugin in report["plugins"]] == [len(SETTINGS)]
    assert "onnxruntime" in report["plugins"][0]["check"]["oracle"]
    assert_close(shop.run(given), standard_outputs(standard))


def test_dense_warp(shop):
    random = np.random.default_rng(0)
    inputs = {
        "x": random.standard_normal((2, 5, 9, 3), np.float32),
        "grid": 3 * random.standard_normal((2, 5, 9, 2), np.float32),
    }
    report = shop.build(
        model_of([helper.make_node("DenseWarpLayer_TRT", ["x", "grid"], ["y"])], inputs, 11),
        "--allow-unchecked",
        inputs=inputs,
    )
    assert (report["plugins"][0]["check"]["status"], report["findings"]) == ("skipped", [])
    assert "dense_image_warp" in plugsmith("scan", shop.model, status=1).stdout

    positions = np.stack(np.meshgrid(np.arange(5), np.arange(9), indexing="ij"), -1) - inputs["grid"]
    planar = {
        "x": inputs["x"].transpose(0, 3, 1, 2).copy(),
        "grid": (positions / [2, 4] - 1)[..., ::-1].astype(np.float32),
    }
    expected = standard_outputs(planar)["y011"].transpose(0, 2, 3, 1)
    assert_close(shop.run(inputs), {"y": expected})


def test_a_volume_is_replaced_only_before_11_2(shop):
    inputs = {
        "x": np.arange(8, dtype=np.float32).reshape(1, 1, 2, 2, 2),
        "grid": np.float32([[[[[0, 0, 0], [1, -1, -1]]]]]),
    }
    model = model_of([helper.make_node("GridSample", ["x", "grid"], ["y"], mode="linear", align_corners=1)], inputs)
    shop.build(model, "--trt", "11.1", inputs=inputs)
    assert shop.run(inputs)["y"].ravel().tolist() == [3.5, 1]
    assert "TensorRT has a native layer" in plugsmith("scan", shop.model, "--trt", "11.2").stdout


@pytest.mark.parametrize(
    "opset, mode, verdicts", [(20, "linear", ["wrong"]), (16, "bilinear", []), (20, "nearest", [])]
)
def test_the_midpoint_with_each_name_of_the_mode(shop, opset, mode, verdicts):
    inputs = {"x": np.float32([[[[0, 10]]]]), "grid": np.float32([[[[0, 0]]]])}
    model = model_of([helper.make_node("GridSample", ["x", "grid"], ["y"], mode=mode, align_corners=1)], inputs, opset)
    assert [node["verdict"] for node in shop.scan(model)] == verdicts
    shop.build(model, "-t", "GridSample", inputs=inputs)
    assert shop.run(inputs)["y"].item() == (0 if mode == "nearest" else 5)


def test_wild_coordinates_have_the_documented_results(shop):
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [-np.inf, 0], [1e30, 0], [-1e30, 0]]]])
    inputs = {"x": np.float32([[[[1, 2, 3]]]]), "grid": grid}
    nodes = [node for node in standard_nodes() if node.output[0] in ("y001", "y011")]
    check = shop.build(model_of(nodes, inputs), "-t", "GridSample", inputs=inputs)["plugins"][0]["check"]
    assert check["status"] == "passed"
    assert "NaN or huge" in check["notes"][0]
    outputs = shop.run(inputs)
    assert outputs["y001"].ravel().tolist() == [0, 0, 0, 0, 0]
    assert outputs["y011"].ravel().tolist() == [1, 3, 1, 3, 1]


def test_large_planes_keep_float32_agreement(shop):
    random = np.random.default_rng(0)
    inputs = {
        "x": random.standard_normal((1, 1, 1030, 2050), np.float32),
        "grid": random.uniform(-3, 3, (1, 90, 90, 2)).astype(np.float32),
    }
    check = shop.build(model_of(standard_nodes(), inputs), "--optimize", inputs=inputs)["plugins"][0]["check"]
    assert (check["status"], check["oracle"]) == ("passed", "onnxruntime")


def test_empty_batch(shop):
    inputs = random_inputs(4)
    shop.build(model_of(standard_nodes()[:1], inputs), "-t", "GridSample", inputs=inputs)
    assert shop.run({name: array[:0] for name, array in inputs.items()})["y000"].shape == (0, 6, 6, 9)


@pytest.mark.parametrize(
    "node, words",
    [
        (
            'GridSample <mode = "linaer"> (x, grid)',
            '"mode" must be one of "linear", "nearest", "cubic", but is "linaer"',
        ),
        ('GridSample <padding_mode = "wrap"> (x, grid)', '"padding_mode" must be one of'),
        ("GridSample <mode = 1> (x, grid)", '"mode" must be of type STRING, but is INT'),
        ("GridSample <align_corners = 2> (x, grid)", '"align_corners" must be from 0 to 1'),
        ("GridSampler <interpolation_mode = 3> (x, grid)", '"interpolation_mode" must be from 0 to 2'),
        ("GridSampler <interpolation = 1> (x, grid)", 'but it has "interpolation"'),
        ('TRT_PluginV2 <name = "GridSampler", data = "short"> (x, grid)', "must be 53 bytes, but is 5"),
        ("GridSampler (x)", "expected 2 named inputs and 1 output, but it has 1 and 1"),
        ("GridSampler (x, x)", "the grid's last extent must be 2 for a 4-D input, but the grid is [1,3,4,5]"),
    ],
)
def test_malformed_node(shop, node, words):
    model = shop.save(f"g (float[1,3,4,5] x, float[1,4,4,2] grid) => (float[1,3,4,4] y) {{ [warp_3] y = {node} }}")
    message = error_of("build", model, "-o", shop.out)
    assert message.startswith('node "warp_3" (')
    assert words in message
    assert not shop.out.exists()


@pytest.mark.parametrize("inputs", ["float[1,1,4] x, float[1,4,1] grid", "int32[1,1,2,2,2] x, float[1,1,1,1,3] grid"])
def test_forms_beyond_the_kernel_are_generated(shop, inputs):
    (node,) = shop.scan(parse(f"g ({inputs}) => (y) {{ y = GridSample (x, grid) }}"))
    assert node["remedy"] == "generated"

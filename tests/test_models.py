"""Real exports, end to end."""

import numpy as np
import onnx
import pytest

import real_tensorrt
from rewriting import build_without_library
from support import SHARED, assert_close, needs_shared, profile_of

pytestmark = needs_shared


def cases_of(name):
    for path in sorted((SHARED / "models" / name).glob("case*.npz")):
        arrays = np.load(path)
        yield [
            {key.partition(":")[2]: arrays[key] for key in arrays if key.startswith(side)} for side in ("in:", "out:")
        ]


@pytest.mark.parametrize(
    "name, flags, nodes, atol",
    [
        ("voxelmorph", [], 3, 1e-4),
        ("raft", ["-t", "GridSample"], 4, 1e-3),
        ("deformable_detr", ["-t", "GridSample"], 9, 1e-4),
    ],
)
def test_one_library_reproduces_every_case(shop, name, flags, nodes, atol):
    cases = list(cases_of(name))
    shop.model = SHARED / "models" / name / "model.onnx"
    (plugin,) = shop.build(None, *flags, inputs=cases[0][0])["plugins"]
    assert (len(plugin["nodes"]), plugin["check"]["status"], plugin["check"]["oracle"]) == (
        nodes,
        "passed",
        "onnxruntime",
    )
    for inputs, expected in cases:
        assert_close(shop.run(inputs), expected, rtol=1e-3, atol=atol)
    if real_tensorrt.available():
        shop.engine(profile_of(*(inputs for inputs, _ in cases)), "dlopen")


def test_optimize_leaves_one_plugin_for_each_attention_layer(shop):
    cases = list(cases_of("deformable_detr"))
    shop.model = SHARED / "models/deformable_detr/model.onnx"
    plugins = shop.build(None, "--optimize", inputs=cases[0][0])["plugins"]
    (plugin,) = (own for own in plugins if not own["name"].startswith("PlugsmithCumSum"))
    assert (len(plugin["nodes"]), {own["check"]["status"] for own in plugins}) == (3 * 5, {"passed"})
    op_types = [node.op_type for node in shop.rewired.graph.node]
    others = [name for name in op_types if not name.startswith("PlugsmithCumSum")]
    assert [name for name in others if "GridSample" in name or "Plugsmith" in name] == [plugin["name"]] * 3
    assert "CumSum" not in op_types
    for inputs, expected in cases:
        assert_close(shop.run(inputs), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["segnet", "lama_fourier_unit"])
def test_generated_plugins_reproduce_every_case(shop, name):
    cases = list(cases_of(name))
    shop.model = SHARED / "models" / name / "model.onnx"
    report = shop.build(None, inputs=cases[0][0])
    assert {(plugin["kind"], plugin["check"]["status"]) for plugin in report["plugins"]} == {("generated", "passed")}
    for inputs, expected in cases:
        assert_close(shop.run(inputs), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["bert_int4", "group_query_attention", "resnet_qdq", "resnet_qoperator", "rms_norm_half"]
)
def test_rewrites_alone_reproduce_every_case(shop, name):
    inputs, expected = zip(*cases_of(name), strict=True)
    shop.model = SHARED / "models" / name / "model.onnx"
    if name == "resnet_qdq":  # The stored outputs are those of ONNX Runtime's int8 fusions, two steps from its nodes'.
        expected = None
    build_without_library(shop, None, *inputs, expected=expected, tolerance=1e-3)


@pytest.mark.parametrize("name", ["bincount", "graph_network", "mask_rcnn_with_paste", "traced_sort"])
def test_control_flow_and_sizes_reproduce_every_case(shop, name):
    cases = list(cases_of(name))
    shop.model = SHARED / "models" / name / "model.onnx"
    shop.build(None, "-t", "NonZero", "RoiAlign", "ScatterElements", inputs=cases[0][0])  # TensorRT-RTX lacks those.
    for inputs, expected in cases:
        assert_close(shop.run(inputs), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "name, release, op_types",
    [
        ("voxelmorph", "any", ["GridSample"] * 3),
        ("voxelmorph", "11.2", []),
        ("raft", "any", []),
        ("segnet", "11.4", ["MaxPool"] * 4),
        ("lama_fourier_unit", "11.1", ["DFT"] * 4),
        ("lama_fourier_unit", "11.2", []),
        ("deformable_detr", "8.6", []),
    ],
)
def test_scan(shop, name, release, op_types):
    nodes = shop.scan(onnx.load(SHARED / "models" / name / "model.onnx"), "--trt", release)
    nodes = [node for node in nodes if name not in ("deformable_detr", "segnet") or node["verdict"] != "slow"]
    assert [(node["op_type"], node["verdict"]) for node in nodes] == [(op_type, "refused") for op_type in op_types]

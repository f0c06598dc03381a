"""Exported models and the sparse backbone, in real engines. The slowest come first."""

import sys

import numpy as np
import onnx
import pytest
from deployment import assert_engine_is_right, both_precisions, build_engine, exercise

from support import ROOT, SHARED, json_of, needs_shared
from test_models import cases_of

sys.path.append(str(ROOT / "bench"))

from sparse_models import centerpoint, simulated_scan

NORM = "InstanceNormalization"
"""TensorRT 8.6.0's own needs cuDNN, which these tests do without."""


@needs_shared
@both_precisions
@pytest.mark.parametrize(
    "name, flags",
    [
        ("deformable_detr", ["--optimize", "-t", NORM]),
        ("raft", ["-t", "GridSample", NORM]),
        ("voxelmorph", []),
        ("segnet", []),
        ("lama_fourier_unit", []),
    ],
)
def test_export(shop, name, flags, precision):
    cases, expected = zip(*(list(cases_of(name)) * 2)[:2], strict=True)  # VoxelMorph's trace has one size.
    shop.model = SHARED / "models" / name / "model.onnx"
    # SegNet's pooling picks among near ties.
    report = assert_engine_is_right(shop, cases, expected, precision, *flags, jumps=lambda _: name == "segnet")
    assert report["plugins"]


@needs_shared
@pytest.mark.parametrize(
    "name, captures",
    [
        ("mask_rcnn_with_paste", False),
        ("graph_network", False),
        ("traced_sort", True),
        ("rms_norm_half", True),
        ("bert_int4", True),
        ("group_query_attention", True),
    ],
)
def test_repaired_export(shop, name, captures):
    cases, expected = zip(*(list(cases_of(name)) * 2)[:2], strict=True)
    shop.model = SHARED / "models" / name / "model.onnx"
    lengths = {"group_query_attention": "tl"}.get(name)  # An input that is a shape
    flags = ["-t", "RoiAlign"]  # TensorRT 8.6.0's wheel lacks the library that has its own.
    assert_engine_is_right(shop, cases, expected, "float32", *flags, captures=captures, shape_input=lengths)


@needs_shared
def test_a_quantized_export_is_within_a_step_of_its_output(shop):
    cases, expected = zip(*(list(cases_of("resnet_qoperator")) * 2)[:2], strict=True)
    shop.model = SHARED / "models/resnet_qoperator/model.onnx"
    graph = onnx.load(shop.model).graph
    (last,) = (node for node in graph.node if graph.output[0].name in node.output)
    (step,) = (onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == last.input[1])
    assert build_engine(shop, cases, "float32")["engine"]["status"] == "passed"
    for _, case, outputs in exercise(shop, cases, captures=True):
        steps = (outputs[last.output[0]] - expected[case][last.output[0]]) / step
        assert abs(steps.round()).max() <= 1


@needs_shared
def test_requantized_layers_run_in_int8(shop):
    shop.model = SHARED / "models/resnet_qdq/model.onnx"
    (inputs, _), *_ = cases_of("resnet_qdq")
    assert build_engine(shop, [inputs] * 2, "float32", "--requantize")["engine"]["status"] == "passed"
    layers = json_of("bench", shop.out, "--builder-level", "0", "--input", shop.npz(inputs))["engine"]["layers"]
    assert sum("Int8" in layer["format"] for layer in layers if "Conv" in layer["type"]) >= 14, layers


@both_precisions
def test_sparse_backbone(shop, precision):
    net = centerpoint("lidar")
    shop.save(net.model())
    random, scan = np.random.default_rng(0), simulated_scan(1)
    cases = [
        {net.input.name: random.standard_normal((count, 5)).astype(np.float16), "indices": scan[:count]}
        for count in (1500, 4001)
    ]
    report = assert_engine_is_right(shop, cases, None, precision, "--capacity", "40000")
    assert {plugin["kind"] for plugin in report["plugins"]} == {"tuned"}

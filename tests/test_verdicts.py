"""The table of what TensorRT refuses, against the real parser on every one of ONNX's own node cases."""

import csv
import json
import subprocess

import onnx
import pytest

import real_tensorrt
from plugsmith import NATIVE
from support import SHARED, freeze, needs_shared, node_cases, parse

RTX_RESEMBLES = "11.4"

# Without a GPU, RTX lacks the plugins through which the full product imports these.
UNDECIDABLE = {"DFT", "DeformConv", "NonZero", "RoiAlign", "ScatterElements"}

# NVIDIA documents Clip for floating-point types only. This one form of it happens to build for int8.
STRICTER = {"test_clip_default_int8_min"}


def refusals(path):
    result = subprocess.run([NATIVE / "plugsmith", "scan", path, "--trt", RTX_RESEMBLES, "--json"], capture_output=True)
    assert result.returncode in (0, 1), result.stderr
    return [node["reason"] for node in json.loads(result.stdout)["nodes"] if node["verdict"] == "refused"]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each case: its file, and the reasons for which `scan` refuses it."""
    folder = tmp_path_factory.mktemp("cases")
    found = {}
    for case in node_cases():
        decidable = not UNDECIDABLE & {node.op_type for node in case.model.graph.node}
        if decidable and "_expanded" not in case.name and case.name != "test_loop11":  # That one aborts the parser.
            path = folder / f"{case.name}.onnx"
            onnx.save(freeze(case.model, case.data_sets[0][0]), path)
            found[case.name] = path, refusals(path)
    return found


def test_scan_agrees_with_the_parser(cases):
    parsed = dict(zip(cases, real_tensorrt.ask("rtx", *(["parse", path] for path, _ in cases.values())), strict=True))
    assert len(cases) > 1500
    assert [name for name, (_, reasons) in cases.items() if not parsed[name]["ok"] and not reasons] == []

    # What the parser lets through must then fail in the builder.
    doubted = [name for name, (_, reasons) in cases.items() if parsed[name]["ok"] and reasons]
    built = real_tensorrt.ask("rtx", *(["build", cases[name][0], {}] for name in doubted))
    assert {name for name, result in zip(doubted, built, strict=True) if result["ok"]} == STRICTER


@needs_shared
def test_scan_agrees_with_the_builders_recorded_verdicts(cases):
    with (SHARED / "data/tensorrt_rtx_verdicts.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["case"] in cases]
    assert len(rows) > 1500
    assert {row["case"] for row in rows if row["frozen"] == "builds" and cases[row["case"]][1]} == STRICTER
    missed = [row for row in rows if row["frozen"] != "builds" and not cases[row["case"]][1]]
    assert {row["op_type"] for row in missed} == {"Attention", "NonMaxSuppression"}  # Their kernels need a GPU.


@pytest.mark.parametrize(
    "inputs, node",
    [
        ("float[1,1,3,3,3] x, float[1,2,2,2,3] g", 'GridSample <mode = "linear"> (x, g)'),
        ("float[1,1,3,3,3] x, float[1,2,2,2,3] g", 'GridSample <mode = "cubic"> (x, g)'),
        ("float[1,1,3] x, float[1,2,1] g", "GridSample (x, g)"),
        ("float16[1,1,3,3] x, float[1,2,2,2] g", "GridSample (x, g)"),
        ("bfloat16[1,1,3,3] x, bfloat16[1,2,2,2] g", "GridSample (x, g)"),
        ("int32[1,1,3,3] x, float[1,2,2,2] g", "GridSample (x, g)"),
        ("float[1,1,3,3,3,3] x", "MaxPool <kernel_shape = [2, 2, 2, 2]> (x)"),
        ("float[2,2] x", 'Einsum <equation = "IJ->JI"> (x)'),
        ("float[2,2] x", "LpNormalization <p = 3> (x)"),
        ("float[2,2] x, int64[1] a", "ReduceSum (x, a)"),
        ("float[N,M] x", "Hardmax (x)"),
        ("float[N,M] x", "EyeLike (x)"),
        ("float[1,1,2,2] x, float[4] scales", 'Resize (x, "", scales)'),
        ("float[1,1,1,1,1,1,1,1,2] x", "Relu (x)"),
        ("float[3] x, float[3,2] w", "MatMul (x, w)"),
        ("float[2,1,3] x, float[1,8,3] w, float[1,8,2] r", "LSTM <hidden_size = 2, input_forget = 1> (x, w, r)"),
    ],
)
def test_forms_that_onnx_has_no_case_for(shop, inputs, node):
    model = onnx.shape_inference.infer_shapes(parse(f"g ({inputs}) => (y) {{ y = {node} }}", 22))
    (result,) = real_tensorrt.ask("rtx", ["build", shop.save(model), {"x": [[2, 2], [3, 3]] if "N" in inputs else []}])
    assert result["ok"] == (refusals(shop.model) == []), result["problems"]


@pytest.mark.parametrize("count, attributes", [(3840, ""), (3841, ""), (5, "<sorted = 0>")])
def test_top_k(shop, count, attributes):
    model = shop.save(
        f"g (float[9000] x) => (float[K] y) <int64[1] k = {{{count}}}> {{ y, i = TopK {attributes} (x, k) }}"
    )
    (result,) = real_tensorrt.ask("rtx", ["build", model, {}])
    assert result["ok"] == (refusals(model) == []), result["problems"]

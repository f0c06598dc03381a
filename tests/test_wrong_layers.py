"""`build` runs the engine, finds what makes it wrong, and cures that. The TensorRT here is simulated."""

import math
import runpy

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import simulated_tensorrt
from hidden_faults import INPUTS, OVERFLOW, SILENT_FAULTS, hide
from support import json_of, plugsmith


def command(shop, model, *flags):
    target = ["-o", shop.out, "--trt", "installed", "--device", "cpu", "--input", shop.npz(INPUTS)]
    return ["build", shop.save(model), *target, "--without-tables", *flags]


def build(shop, model, *flags, version="8.6.1", status=0):
    return json_of(
        *command(shop, model, *flags), env=simulated_tensorrt.environment(shop.folder, version), status=status
    )


def cures_in(report):
    return {blame["node"]: blame["cure"] for blame in report["healing"]["blamed"]}


@pytest.mark.parametrize("op_type", SILENT_FAULTS)
def test_a_silent_fault_among_500_nodes(shop, op_type):
    report = build(shop, hide(SILENT_FAULTS[op_type]))
    (wrong,) = report["healing"]["wrong_results"]
    assert (wrong["kind"], wrong["nodes"], report["engine"]["status"]) == ("layer", ["culprit"], "passed")
    assert report["healing"]["builds"] <= 3 + math.ceil(math.log2(520))
    assert report["rewritten"] == (["culprit"] if op_type == "RNN" else [])

    folder = shop.out / wrong["reproducer"]
    smallest = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(smallest, full_check=True)
    assert [node.op_type for node in smallest.graph.node] == [op_type]
    (inputs,) = runpy.run_path(folder / "data_loader.py")["load_data"]()
    (result,) = ReferenceEvaluator(smallest).run(None, inputs)
    np.testing.assert_allclose(result, np.load(folder / "expected.npz")[smallest.graph.output[0].name], atol=1e-5)


def test_an_overflow_is_held_to_float32_and_can_be_replayed(shop):
    model = hide(OVERFLOW, 20, 9)
    report = build(shop, model, "--fp16")
    (wrong,) = report["healing"]["wrong_results"]
    assert (wrong["kind"], wrong["reproducer"], report["plugins"]) == ("range", None, [])
    assert cures_in(report) == {"square": "float32", "root": "float32"}

    cured = (shop.out / "model.onnx").read_bytes()
    flags = ["-o", shop.out, "--trt", "8.6", "--fp16", "--without-tables", "--replay", shop.out]
    assert (
        "--precisionConstraints=obey --layerPrecisions=square:fp32,root:fp32"
        in plugsmith("build", shop.model, *flags).stdout
    )
    assert (shop.out / "model.onnx").read_bytes() == cured


def test_a_layer_that_is_wrong_only_in_16_bits_gets_a_wider_type(shop):
    report = build(shop, hide("[culprit] b = Atan (a)", 5, 5), "--fp16", version="10.3.0")
    assert [wrong["kind"] for wrong in report["healing"]["wrong_results"]] == ["precision"]
    assert (cures_in(report), report["plugins"], report["engine"]["status"]) == ({"culprit": "float32"}, [], "passed")


def test_a_wrong_fusion_gets_a_barrier_at_its_cheap_end(shop):
    body = "[product] p = MatMul (a, w)  side = Cos (a)  [soft] s = Softsign (p)  [wave] v = Sin (s)  b = Add (v, side)"
    report = build(shop, hide(body, 9, 9), version="10.3.0")
    (wrong,) = report["healing"]["wrong_results"]
    assert (wrong["kind"], wrong["nodes"]) == ("fusion", ["product", "soft", "wave"])
    assert (cures_in(report), report["engine"]["status"]) == ({"wave": "plugin"}, "passed")
    assert "MatMul" in {node.op_type for node in shop.rewired.graph.node}


def test_two_faults_are_cured_in_turn(shop):
    body = (
        SILENT_FAULTS["RNN"].replace(" b =", " c =") + ' [other] b = ScatterND <reduction = "add"> (c, rows, updates)'
    )
    report = build(shop, hide(body, 5, 5), "--engine", shop.folder / "engine")
    assert [wrong["nodes"] for wrong in report["healing"]["wrong_results"]] == [["culprit"], ["other"]]
    assert (report["engine"]["status"], report["engine"]["file"]) == ("passed", str(shop.folder / "engine"))


@pytest.mark.parametrize("version, flags", [("8.6.1", []), ("8.6.1", ["--fp16"]), ("10.3.0", ["--fp16"])])
def test_a_right_model_raises_no_alarm(shop, version, flags):
    report = build(shop, hide("p = MatMul (a, w)  b = Tanh (p)", 30, 30), *flags, version=version)
    assert (report["healing"]["builds"], cures_in(report), report["engine"]["status"]) == (1, {}, "passed")


def test_a_running_sum_in_float16_raises_no_alarm(shop):
    random = np.random.default_rng(0)
    inputs = {
        name: random.standard_normal(shape, np.float32) for name, shape in (("a", (512, 1152)), ("b", (1152, 512)))
    }
    model = shop.save("g (float[512,1152] a, float[1152,512] b) => (float[512,512] y) { y = MatMul (a, b) }")
    flags = ["-o", shop.out, "--trt", "installed", "--device", "cpu", "--input", shop.npz(inputs), "--fp16"]
    report = json_of("build", model, *flags, env=simulated_tensorrt.environment(shop.folder, "8.6.1"))
    assert (report["healing"]["builds"], cures_in(report), report["engine"]["status"]) == (1, {}, "passed")


def test_a_sensitive_model_is_not_called_wrong(shop):
    report = build(shop, hide("phase = Mul (a, large)  b = Sin (phase)", 5, 5), "--fp16")
    assert (cures_in(report), report["engine"]["status"]) == ({}, "passed")
    assert "sensitive" in report["engine"]["notes"][0]


def test_a_wrong_engine_is_a_finding_when_the_time_is_over(shop):
    report = build(shop, hide(SILENT_FAULTS["ScatterND"], 5, 5), "--bisect-timeout", "0", status=1)
    (finding,) = report["findings"]
    assert finding["kind"] == "engine"
    assert "--bisect-timeout" in finding["message"]

    tensorrt = simulated_tensorrt.environment(shop.folder, "8.6.1")
    assert (
        "run `plugsmith build` here" in plugsmith("check", shop.out, "--device", "cpu", env=tensorrt, status=1).stdout
    )

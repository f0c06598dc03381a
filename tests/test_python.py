"""The commands as Python functions."""

import dataclasses
import logging
import subprocess
import sys

import numpy as np
import onnx
import pytest

import plugsmith
from support import DEVICE, LIBRARY, WARP, assert_close, onnxruntime_outputs, parse, warp_inputs

UNKNOWN = parse("g (float[2] x) => (float[2] y) { [it] y = acme.Unknown (x) }", acme=1)


def test_scan_takes_a_model_or_its_path(shop):
    scanned = plugsmith.scan(parse(WARP), trt="10.3")
    assert scanned == plugsmith.scan(shop.save(WARP), trt="10.3")
    assert [(node.name, node.verdict, node.remedy) for node in scanned.nodes] == [("sample", "wrong", "tuned")]
    assert scanned.needs_plugins
    assert not plugsmith.scan(parse(WARP), trt="11.4").needs_plugins
    assert not dataclasses.replace(
        scanned, nodes=(dataclasses.replace(scanned.nodes[0], verdict="slow"),)
    ).needs_plugins


def test_build_run_and_check(shop):
    model, inputs = parse(WARP), warp_inputs()
    expected = onnxruntime_outputs(model, inputs)
    shapes = {name: array.shape for name, array in warp_inputs(3).items()}
    built = plugsmith.build(model, shop.out, inputs=inputs, max_shapes=shapes, device=DEVICE, namespace="")
    assert model == parse(WARP)
    (plugin,) = built.plugins
    assert (built.passed, built.namespace, plugin.nodes, plugin.check.oracle) == (True, "", ("sample",), "onnxruntime")
    assert shop.report["shapes"] == {"max": "'x':3x7x6x5,'grid':3x4x9x2"}
    assert_close(plugsmith.run(built, inputs, device=DEVICE), expected)

    library = built.folder / LIBRARY
    assert plugsmith.check(library, model=onnx.load(built.model), inputs=inputs, reference=model).passed
    failed = plugsmith.check(built, inputs=inputs, expect={"y": expected["y"] + 1}, device=DEVICE, engine=False)
    assert (failed.passed, failed.engine, [finding.kind for finding in failed.findings]) == (False, None, ["mismatch"])
    assert [creator.name for creator in plugsmith.check(library).creators] == [plugin.name]


def test_a_model_is_built_first(shop):
    inputs = warp_inputs()
    assert_close(plugsmith.run(parse(WARP), inputs, device=DEVICE), onnxruntime_outputs(parse(WARP), inputs))
    (plugin,) = plugsmith.check(shop.save(WARP), device=DEVICE).plugins
    assert plugin.check.status == "passed"


def test_findings_are_results_and_bad_input_is_an_error(shop):
    built = plugsmith.build(UNKNOWN, shop.out)
    assert (built.passed, built.unresolved) == (False, ("it",))
    with pytest.raises(plugsmith.Error, match=r'^--trt.*"eleven"'):
        plugsmith.scan(UNKNOWN, trt="eleven")
    with pytest.raises(plugsmith.Error, match='input "x" must be float32, but is float64'):
        plugsmith.run(built, {"x": [1.0, 2.0]})


def test_text_is_never_taken_for_a_flag(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    model = parse(WARP)
    model.graph.node[0].name, model.graph.input[0].name, model.graph.node[0].input[0] = "--json", "file", "file"
    onnx.save(model, "-m.onnx")
    inputs = {"file": warp_inputs()["x"], "grid": warp_inputs()["grid"]}
    built = plugsmith.build("-m.onnx", "-o", trt="11.4", nodes="--json", inputs=inputs, device=DEVICE)
    assert (built.folder, built.plugins[0].nodes) == (shop.folder / "-o", ("--json",))


def test_model_without_its_external_data(shop):
    model = parse("g (float[2] x) => (float[2] y) { y = Add (x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.float32), "w"))
    onnx.save(model, shop.model, save_as_external_data=True, size_threshold=0)
    with pytest.raises(plugsmith.Error, match="pass its path"):
        plugsmith.scan(onnx.load(shop.model, load_external_data=False))


def test_warnings_go_to_the_log(shop, caplog, monkeypatch):
    monkeypatch.setenv("CUDACXX", "absent")
    plugsmith.build(parse(WARP), shop.out, check=False)
    assert [(level, "no nvcc" in text) for _, level, text in caplog.record_tuples] == [(logging.WARNING, True)]


def test_importing_is_light():
    script = "import plugsmith, sys; print(plugsmith.__version__, {'numpy', 'onnx', 'torch'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    version = subprocess.check_output([sys.executable, "-m", "plugsmith", "--version"], text=True)
    assert f"plugsmith {printed}" == f"{version.strip()} set()\n"

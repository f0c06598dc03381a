"""ONNX's own node cases: all through the interpreter, and a share through compiled plugins. conformance.py runs all."""

import numpy as np
import onnx
import pytest

import conformance
from interpreter import interpret
from support import parse

NOT_LOWERED = {"If", "Loop", "NonMaxSuppression", "OptionalGetElement", "OptionalHasElement", "Scan"}


@pytest.mark.skipif(onnx.__version__.startswith("1.23"), reason="four of its cases expect other values than in 1.24")
@pytest.mark.parametrize("form", conformance.FORMS)
def test_every_lowering_before_and_after_fusion(form):
    trials = [trial for trial in conformance.make_trials(form) if trial.op_type not in NOT_LOWERED]
    tensors, failures = interpret({trial.name: (trial.model, trial.inputs) for trial in trials})
    for trial in (trial for trial in trials if trial.name not in failures):
        for value in trial.model.graph.output:
            for name in (value.name, f"fused:{value.name}"):
                got = conformance.as_array(tensors[name])
                if wrong := conformance.disagreement(got, trial.expected[value.name], value.type.tensor_type.elem_type):
                    failures[name] = wrong
    assert len(trials) > 1250
    assert not failures, "\n".join(f"{name}: {reason}" for name, reason in failures.items())


@pytest.mark.parametrize("form", conformance.FORMS)
def test_a_share_as_plugins(form, tmp_path):
    trials = conformance.conform(form, tmp_path, lambda name: conformance.in_share(form + name, 90), checked=True)
    assert len(trials) > 10
    assert {trial.name: trial.failure for trial in trials if trial.failure} == {}


def test_corners_that_onnx_has_no_case_for():
    nodes = {
        "shifted": 'Pad <mode = "edge"> (x, pads)',
        "sums": "CumSum <exclusive = -1> (x, zero)",
        "no_axis": "Slice (x, one, one, one)",
        "no_body": "Scan <num_scan_inputs = 1> (x)",
    }
    constants = "<int64[2] pads = {1, -1}, int64 zero = {0}, int64[1] one = {1}>"
    graphs = {y: f"g (float[4] x) => (float[4] {y}) {constants} {{ {y} = {node} }}" for y, node in nodes.items()}
    tensors, failures = interpret({name: (parse(graph), {"x": np.arange(1, 5)}) for name, graph in graphs.items()})
    assert tensors["shifted"].tolist() == [1, 1, 2, 3]
    assert tensors["sums"].tolist() == [0, 1, 3, 6]
    assert "an axis must be from -1 to 0, but is 1" in failures["no_axis"]
    assert "must have the attribute body" in failures["no_body"]

"""Without the tables, `build` finds TensorRT's own silent faults. It also keeps only what is faster."""

import math

import numpy as np
import pytest
from deployment import QUICK, assert_agrees_with_onnxruntime, build_engine

from hidden_faults import IMAGES, INPUTS, OVERFLOW_BETWEEN_CASTS, SILENT_FAULTS, hide, sized_by_reals
from support import json_of, parse


@pytest.mark.parametrize("op_type", SILENT_FAULTS)
def test_a_silent_fault_is_found_and_cured(shop, op_type):
    """Later releases refuse the node, or compute it rightly."""
    shop.save(hide(SILENT_FAULTS[op_type]))
    report = build_engine(shop, [INPUTS], "float32", "--without-tables")
    healing = report["healing"]
    assert report["engine"]["status"] == "passed"
    assert healing["builds"] <= 3 + math.ceil(math.log2(520))
    if healing["tensorrt"].startswith("TensorRT 8.6"):
        assert [(wrong["kind"], wrong["nodes"]) for wrong in healing["wrong_results"]] == [("layer", ["culprit"])]


def test_an_overflow_in_float16_is_cured(shop):
    shop.save(hide(OVERFLOW_BETWEEN_CASTS, dtype=np.float16, opset=17))
    report = build_engine(shop, [{"x": INPUTS["x"].astype(np.float16)}], "fp16", "--without-tables")
    assert (report["engine"]["status"], report["plugins"]) == ("passed", [])
    if not report["healing"]["wrong_results"]:
        pytest.skip("this TensorRT computes it in float32 by itself, so there was nothing to cure")
    assert {blamed["cure"] for blamed in report["healing"]["blamed"]} == {"float32"}
    assert report["healing"]["builds"] <= 2 * math.ceil(math.log2(520))


def test_a_fusion_that_does_not_compile_is_cured_by_a_flag(shop):
    healing = assert_agrees_with_onnxruntime(shop, sized_by_reals(), IMAGES, "--without-tables")["healing"]
    assert healing["blamed"] == []
    assert healing["faster_dynamic_shapes"] != healing["tensorrt"].startswith("TensorRT 8.6")


def test_optimize_and_bench(shop):
    graph = "g (float[4,64,128,128] x, float[4,128,128,2] grid) => (float[4,64,128,128] y) { y = GridSample (x, grid) }"
    random = np.random.default_rng(0)
    inputs = {"x": random.random((4, 64, 128, 128), np.float32), "grid": random.random((4, 128, 128, 2), np.float32)}
    flags = ["--input", shop.npz(inputs), *QUICK, "--optimize"]
    found = json_of("build", shop.save(parse(graph, 16)), "-o", shop.out, *flags)["optimization"]
    assert 0 < found["us"] <= found["plain_us"]

    timings = json_of("bench", shop.out, "--builder-level", "0")
    engine, original = timings["engine"], timings["original"]
    assert (engine["captured"], original["captured"]) == (True, True)
    assert (engine["costs_us"]["plugin"] > 0) == found["choices"][0]["kept"]
    assert original["costs_us"]["tensorrt"] > 0


def test_bench_sees_a_wait_for_a_size(shop):
    """TensorRT needs no wait for a size that only an output has."""
    model = shop.save("g (float[4096] x) => (float[1,K] y) { places = NonZero (x)  y = Gather (x, places) }")
    json_of("build", model, "-o", shop.out, *QUICK)
    engine = json_of("bench", shop.out, "--builder-level", "0")["engine"]
    assert (engine["captured"], engine["costs_us"]["stall"] > 0) == (False, True)

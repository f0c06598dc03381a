"""What --optimize gives to the compiler, in real engines. The expected values are ONNX Runtime's."""

import pytest
from deployment import assert_agrees_with_onnxruntime, both_precisions

import test_counts
from rewriting import normal
from support import parse
from test_fusions import LOOP, LOOPS, QUANTIZED, warp
from test_shortcuts import MERGED, sum_of_branches


def assert_optimized_engine_is_right(shop, model, cases, *flags, precision="float32"):
    assert assert_agrees_with_onnxruntime(shop, model, cases, "--optimize", *flags, precision=precision)["plugins"]


@pytest.mark.parametrize("name", test_counts.GRAPHS)
def test_a_count_on_the_device_is_captured_in_a_graph(shop, name):
    graph = test_counts.GRAPHS[name]
    assert_optimized_engine_is_right(shop, graph, test_counts.cases_for(graph)[:2])


@both_precisions
@pytest.mark.parametrize("spatial", [(5, 7), (3, 5, 6)])
def test_a_sampler_with_its_grid(shop, spatial, precision):
    model, inputs = warp("float", spatial)
    assert_optimized_engine_is_right(shop, model, [inputs, {"x": -inputs["x"]}], precision=precision)


def test_int8_ports(shop):
    assert_optimized_engine_is_right(shop, QUANTIZED, [{"x": normal(size, 4, 6, 6)} for size in (2, 3)], "-t", "CumSum")


@pytest.mark.parametrize("name", LOOPS)
def test_scans(shop, name):
    graph, state, _ = LOOPS[name]
    model = parse(graph)
    cases = [
        {"first": normal(*state)} | {one.name: normal(steps, *state) / 2 for one in model.graph.input[1:]}
        for steps in (203, 9)
    ]
    assert_optimized_engine_is_right(shop, model, cases)


def test_a_loop(shop):
    cases = [{"x": normal(2, steps, 5), "decay": normal(5), "first": normal(2, 5)} for steps in (11, 3)]
    assert_optimized_engine_is_right(shop, LOOP, cases)


@both_precisions
@pytest.mark.parametrize("name", ["repvgg", "mobileone"])
def test_parallel_convolutions(shop, name, precision):
    model, inputs = sum_of_branches(MERGED[name])
    cases = [inputs, {"x": -inputs["x"][:1]}]
    assert assert_agrees_with_onnxruntime(shop, model, cases, "--optimize", precision=precision)["rewritten"]

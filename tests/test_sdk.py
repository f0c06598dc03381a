"""The sdk's features (plugins/samples.cu), before the real parser and builder and through `run`."""

import numpy as np
import pytest

import real_tensorrt
from support import (
    DEVICE,
    LIBRARY,
    SAMPLES,
    WARP,
    assert_close,
    error_of,
    onnxruntime_outputs,
    parse,
    plugsmith,
    profile_of,
    warp_inputs,
)

NAMESPACE = 'plugin_namespace = "samples"'


def run(shop, model, inputs):
    plugsmith("build", shop.save(model), "-o", shop.out, "--plugins", SAMPLES, "--device", DEVICE)
    return shop.run(inputs, "--plugins", SAMPLES)


def engine_outputs(shop, shapes, *libraries):
    return real_tensorrt.build_engine(shop.out / "model.onnx", [SAMPLES, *libraries], shapes)["outputs"]


def test_attributes_and_workspace(shop):
    model = f'g (float[N] x) => (float[N] y) {{ y = SampleScale <scale = 2.0, shift = "8589934592", {NAMESPACE}> (x) }}'
    assert run(shop, model, {"x": np.float32([1024, 2048])})["y"].tolist() == [2**33 + 2048, 2**33 + 4096]
    assert engine_outputs(shop, {"x": [[1], [500]]}) == [[-1]]


def test_missing_attribute_is_named(shop):
    shop.save(f"g (float[2] x) => (float[2] y) {{ y = SampleScale <{NAMESPACE}> (x) }}")
    plugsmith("build", shop.model, "-o", shop.out, "--plugins", SAMPLES)
    command = shop.run_command({"x": np.float32([1, 2])})
    assert 'attribute "scale" is required' in plugsmith(*command, "--plugins", SAMPLES, status=1).stderr
    assert not real_tensorrt.ask("rtx", ["load_library", SAMPLES], ["parse", shop.model])[1]["ok"]


def test_shape_input(shop):
    model = f"""g (float value, float[N,3] like) => (float[N,7] y) {{
        size = Shape (like)
        y = SampleFill <tensorrt_plugin_shape_input_indices = [1], {NAMESPACE}> (value, size)
    }}"""
    outputs = run(shop, model, {"value": np.float32(4), "like": np.zeros((2, 3), np.float32)})
    assert_close(outputs, {"y": np.full((2, 7), 4, np.float32)})
    assert engine_outputs(shop, {"like": [[1, 3], [9, 3]]}) == [[-1, 7]]


@pytest.mark.parametrize("x, kept", [([3, -1, 0, 5], [6, 10]), ([-1], []), ([], [])])
def test_size_tensor_reaches_the_next_plugin(shop, x, kept):
    model = f"""g (float[N] x) => (float[K] y, int32 count) {{
        positive, count = SamplePositive <{NAMESPACE}> (x)
        y = SampleScale <scale = 2.0, {NAMESPACE}> (positive)
    }}"""
    outputs = run(shop, model, {"x": np.float32(x)})
    assert (outputs["y"].tolist(), outputs["count"].item()) == (kept, len(kept))
    assert engine_outputs(shop, {"x": [[1], [64]]}) == [[-1], []]


def test_two_libraries_in_one_model(shop):
    model = WARP.replace("Relu", f"SampleScale <scale = -1.0, {NAMESPACE}>")
    assert_close(
        run(shop, model, warp_inputs()), onnxruntime_outputs(parse(WARP.replace("Relu", "Neg")), warp_inputs())
    )
    forgotten = error_of(*shop.run_command(warp_inputs()))
    assert 'if node "y" (SampleScale) is for a plugin, pass its library with --plugins' in forgotten
    assert engine_outputs(shop, profile_of(warp_inputs()), shop.out / LIBRARY) == [[-1, -1, -1, -1]]


def test_failure_of_the_users_own_plugin_is_not_blamed_on_ours(shop):
    shop.save(WARP.replace("Relu", f"SampleScale <{NAMESPACE}>"))
    flags = ["--plugins", SAMPLES, "--device", DEVICE, "--input", shop.npz(warp_inputs())]
    plugsmith("build", shop.model, "-o", shop.out, *flags, status=1)
    (finding,) = shop.report["findings"]
    assert 'node "y" (SampleScale)' in finding["message"]
    assert 'attribute "scale" is required' in finding["message"]
    assert shop.report["plugins"][0]["check"]["status"] == "passed"

"""Each spelling through the whole path. The expected values are ONNX Runtime's, on a Scan of standard nodes."""

import ml_dtypes
import numpy as np
import pytest

from support import as_files, assert_close, error_of, onnxruntime_outputs, parse

STANDARD = """g (float[B,G,E,L] u, float[B,G,E,L] steps, float[G,E,N] A, float[B,G,N,L] into, float[B,G,N,L] outof,
        float[B,G,E,N] start) => (float[B,G,E,N] state, float[B,G,E,L] y) <int64[1] last = {3}, int64[1] third = {2}> {
    state, y = Scan (start, u, steps, into, outof) <num_scan_inputs = 4, scan_input_axes = [3, 3, 3, 3],
        scan_output_axes = [3], body = step (h, x, s, b, c) => (next, out) {
            column = Unsqueeze (s, last)  rates = Mul (column, A)  decay = Exp (rates)  kept = Mul (decay, h)
            scaled = Mul (x, s)  gain = Einsum <equation = "bge,bgn->bgen"> (scaled, b)  next = Add (kept, gain)
            out = Einsum <equation = "bgen,bgn->bge"> (next, c) }> }"""

NODES = """g (T[B,6,L] u, T[B,6,L] delta, float[6,4] A, T[B,2,4,L] into, T[B,2,4,L] outof, float[6] D, T[B,6,L] z,
        float[6] bias) => (T[B,6,L] full, float[B,6,4] state, T[B,6,L] gated, float[B,6,L] wide, T[B,6,L] plain) {
    full, state = mamba_ssm.SelectiveScan <delta_softplus = 1> (u, delta, A, into, outof, D, z, bias)
    gated = wavegen.reuse.SelectiveScan (u, delta, A, into, outof, "", z)
    wide = com.depthart.SelectiveScan <delta_softplus = 1, out_float = 1> (u, delta, A, into, outof, D, bias)
    plain = jam.SelectiveScan <delta_softplus = 0> (u, delta, A, into, outof) }"""


def random_inputs(dtype, batch, length):
    random = np.random.default_rng(length)
    shapes = dict.fromkeys(["u", "delta", "z"], (batch, 6, length)) | dict.fromkeys(
        ["into", "outof"], (batch, 2, 4, length)
    )
    inputs = {name: random.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}
    inputs["delta"] = abs(inputs["delta"])
    return as_files(inputs) | {
        "A": -random.random((6, 4), np.float32),
        "D": random.random(6, np.float32),
        "bias": random.random(6, np.float32),
    }


def scanned(given, steps):
    batch, _, length = steps.shape
    inputs = {"u": given["u"].reshape(batch, 2, 3, length), "steps": steps.reshape(batch, 2, 3, length)}
    inputs |= {"A": given["A"].reshape(2, 3, 4), "start": np.zeros((batch, 2, 3, 4), np.float32)}
    outputs = onnxruntime_outputs(parse(STANDARD), inputs | {name: given[name] for name in ("into", "outof")})
    return outputs["y"].reshape(steps.shape), outputs["state"].reshape(batch, 6, 4)


@pytest.mark.parametrize(
    "name, dtype, tolerance",
    [("float", np.float32, 1e-4), ("float16", np.float16, 1e-3), ("bfloat16", ml_dtypes.bfloat16, 8e-3)],
)
def test_spellings(shop, name, dtype, tolerance):
    model = parse(NODES.replace("T[", f"{name}["), mamba_ssm=1, wavegen_reuse=1, com_depthart=1, jam=1)
    (plugin,) = shop.build(model, *([] if name == "float16" else ["--no-check"]), inputs=random_inputs(dtype, 2, 40))[
        "plugins"
    ]
    assert plugin["name"] == "PlugsmithSelectiveScan"

    inputs = random_inputs(dtype, 1, 301)
    given = {name: array.astype(np.float32) for name, array in inputs.items()}
    gate = given["z"] / (1 + np.exp(-given["z"]))
    result, state = scanned(given, np.logaddexp(0, given["delta"] + given["bias"][:, None]))
    wide = result + given["D"][:, None] * given["u"]
    expected = {"full": wide * gate, "state": state, "wide": wide, "plain": scanned(given, given["delta"])[0]}
    expected["gated"] = scanned(given, np.logaddexp(0, given["delta"]))[0] * gate
    got = {name: array.astype(np.float32) for name, array in shop.run(inputs).items()}
    assert_close(got, expected, rtol=tolerance, atol=1e-4)


def test_maps_without_groups_and_an_empty_sequence(shop):
    graph = "g (float[B,D,L] u, float[D,N] A, float[B,N,L] maps) => (y) { y = jam.SelectiveScan (u, u, A, maps, maps) }"
    inputs = {
        "u": np.ones((1, 1, 3), np.float32),
        "A": np.float32([[np.log(0.5)]]),
        "maps": np.ones((1, 1, 3), np.float32),
    }
    shop.build(parse(graph, jam=1), "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), {"y": np.float32([[[1, 1.5, 1.75]]])})
    assert shop.run(inputs | {name: inputs[name][..., :0] for name in ("u", "maps")})["y"].shape == (1, 1, 0)


def test_shapes_that_do_not_fit_are_named(shop):
    graph = "g (float[1,4,9] u, float[4,2] A, float[1,9,2] maps) => (y) { y = jam.SelectiveScan (u, u, A, maps, maps) }"
    assert "B must be [1,2,9], but is [1,9,2]" in error_of("scan", shop.save(parse(graph, jam=1)))

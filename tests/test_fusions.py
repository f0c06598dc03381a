"""What --optimize gives to the compiler: samplers with their grids, quantized neighbours, and loops."""

import numpy as np
import onnx
import pytest

from rewriting import normal, types_in
from support import assert_close, onnxruntime_outputs, parse
from test_neighbours import between_convolutions, offered, reals

OPTIMIZE = ["--optimize", "--optimize-timeout", "0"]


def source_of(shop):
    return "".join(path.read_text() for path in shop.out.glob("src/generated/*.cu"))


def warp(element, spatial):
    order = [0, *range(2, 2 + len(spatial)), 1]
    body = f"""flow = Conv (t, narrow)  [move] moved = Transpose <perm = {order}> (flow)
        [shift] grid = Add (moved, identity)  [sample] sampled = GridSample (t, grid)  [act] u = Tanh (sampled)"""
    model = between_convolutions(body, element, spatial=",".join(map(str, spatial)))
    weights = {
        "narrow": reals(element, len(spatial), 16, *[1] * len(spatial)) / 16,
        "identity": reals(element, 1, *spatial, len(spatial)),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model, {"x": reals(element, 2, 16, *spatial)}


def test_a_channel_last_sampler_takes_in_its_grid_and_its_activation(shop):
    model, inputs = warp("float", (5, 7))
    (plugin,) = shop.build(model, *OPTIMIZE, "--fp16", "--trt", "8.6", inputs=inputs, engine=False)["plugins"]
    assert plugin["nodes"] == ["move", "shift", "sample", "act"]
    assert "float16:HWC8+float32+float16:HWC8+float16:HWC8" in offered(shop)
    assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), atol=1e-4)


def test_a_tuned_sampler_gets_its_grid_from_one_kernel(shop):
    model, inputs = warp("float", (3, 5, 6))
    plugins = shop.build(model, *OPTIMIZE, inputs=inputs, engine=False)["plugins"]
    assert [(one["kind"], one["nodes"]) for one in plugins] == [("generated", ["move", "shift"]), ("tuned", ["sample"])]
    assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), atol=1e-4)


def test_the_lookups_in_a_pyramid_are_one_kernel(shop):
    """As RAFT's."""
    graph = """g (float[N,1,8,12] fine, float[N,1,4,6] coarse, float[N,1,1,2] centres, float[1,3,3,2] window)
            => (float[N,2,3,3] y) <float half = {0.5}> {
        near = Add (centres, window)  a = GridSample <align_corners = 1> (fine, near)
        halved = Mul (centres, half)  far = Add (halved, window)  b = GridSample <align_corners = 1> (coarse, far)
        y = Concat <axis = 1> (a, b) }"""
    shapes = {"fine": (7, 1, 8, 12), "coarse": (7, 1, 4, 6), "centres": (7, 1, 1, 2), "window": (1, 3, 3, 2)}
    inputs = {name: normal(*shape) / 2 for name, shape in shapes.items()}
    shop.build(graph, *OPTIMIZE, inputs=inputs)
    assert len(shop.rewired.graph.node) == 1
    shop.assert_same_as_original(inputs)


QUANTIZED = """g (float[N,4,6,6] x) => (float[N,4,6,6] y)
        <float s = {0.03125}, float r = {0.0625}, int64 axis = {3}, int8 z = {0}> {
    q = QuantizeLinear (x, s, z)  [in] a = DequantizeLinear (q, s, z)
    [sum] b = CumSum (a, axis)
    [out] p = QuantizeLinear (b, r, z)  y = DequantizeLinear (p, r, z) }"""


def test_between_quantized_layers_a_plugin_takes_and_gives_int8(shop):
    inputs = {"x": normal(2, 4, 6, 6)}
    (plugin,) = shop.build(QUANTIZED, *OPTIMIZE, "-t", "CumSum", inputs=inputs)["plugins"]
    assert plugin["nodes"] == ["in", "sum", "out"]
    assert types_in(shop.rewired) == ["QuantizeLinear", plugin["name"], "DequantizeLinear"]
    assert_close(shop.run(inputs), onnxruntime_outputs(shop.model, inputs), 0, 0)


def scan(state, inputs, outputs, body, output_shape):
    declared = ", ".join(f"float[L,{shape}] {name}s" for name, shape in inputs.items())
    slices = ", ".join(f"float[{shape}] {name}" for name, shape in inputs.items())
    names = ", ".join(f"{name}s" for name in inputs)
    return f"""g (float[{state}] first, {declared}) => (float[{state}] last, float[L,{output_shape}] all) {{
        last, all = Scan <num_scan_inputs = {len(inputs)}, body = step (float[{state}] h, {slices})
            => (float[{state}] next, float[{output_shape}] {outputs}) {{ {body} }}> (first, {names})
    }}"""


LINEAR = "kept = Mul (a, h)  next = Add (kept, b)"
LOOPS = {
    "linear": (scan("B,C", {"a": "B,C", "b": "B,C"}, "out", f"{LINEAR}  out = Tanh (next)", "B,C"), (2, 5), 3),
    "nonlinear": (scan("B,C", {"a": "B,C"}, "out", "t = Add (a, h)  next = Sin (t)  out = Abs (t)", "B,C"), (3, 70), 1),
    "summed": (
        scan(
            "B,6",
            {"a": "B,6", "b": "B,6"},
            "out",
            f"{LINEAR}  axes = Constant <value_ints = [1]> ()  out = ReduceSum <keepdims = 0> (next, axes)",
            "B",
        ),
        (7, 6),
        3,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_scans_state_stays_in_registers(shop, name):
    graph, state, kernels = LOOPS[name]
    model = parse(graph)

    def inputs(steps):
        return {"first": normal(*state)} | {one.name: normal(steps, *state) / 2 for one in model.graph.input[1:]}

    shop.build(model, *OPTIMIZE, inputs=inputs(9))
    assert "Scan" not in types_in(shop.rewired)
    assert source_of(shop).partition("namespace general")[0].count("TRY(run_recurrence<") == kernels
    for steps in (1, 64, 203):
        shop.assert_same_as_original(inputs(steps))


LOOP = """g (float[B,L,C] x, float[C] decay, float[B,C] first) => (float[B,C] last, float[L,B,C] all)
        <int64 one = {1}, bool yes = {1}> {
    shape = Shape (x)  steps = Gather (shape, one)
    last, all = Loop (steps, yes, first) <body = step (int64 t, bool go, float[B,C] h)
            => (bool on, float[B,C] next, float[B,C] out) {
        on = Identity (go)  row = Gather <axis = 1> (x, t)  kept = Mul (h, decay)  next = Max (kept, row)
        out = Neg (next) }> }"""


@pytest.mark.parametrize("release", ["8.6", "10.3"])
def test_a_loop_that_reads_the_graph_around_it(shop, release):
    cases = [{"x": normal(2, steps, 5), "decay": normal(5), "first": normal(2, 5)} for steps in (11, 3)]
    shop.build(LOOP, *OPTIMIZE, "--trt", release, inputs=cases[0], engine=release != "8.6")
    assert "run_recurrence<" in source_of(shop)
    for inputs in cases:
        shop.assert_same_as_original(inputs)


def test_a_loop_whose_elements_mix_stays_with_tensorrt(shop):
    graph = scan("40,40", {"a": "40,40"}, "out", "next = MatMul (a, h)  out = Neg (next)", "40,40")
    report = shop.build(graph, *OPTIMIZE, inputs={"first": normal(40, 40), "as": normal(2, 40, 40)})
    assert report["plugins"] == []


@pytest.mark.parametrize("length", [131, 1031, 2 * 4099])
def test_a_transform_with_a_large_prime_factor(shop, length):
    graph = """g (float[N,L,C,2] x) => (float[N,L,C,2] y, float[N,?,C,2] z) <int64 axis = {1}, int64[1] a = {0},
            int64[1] b = {1}, int64[1] c = {3}> {
        y = DFT <inverse = 1> (x, "", axis)  real = Slice (x, a, b, c)  z = DFT <onesided = 1> (real, "", axis) }"""
    x = normal(2, length, 3, 2)
    shop.build(graph, "--no-check", engine=False)
    inverse, half = np.fft.ifft(x[..., 0] + 1j * x[..., 1].astype(float), axis=1), np.fft.rfft(x[..., 0], axis=1)
    for got, wanted in zip(shop.run({"x": x}).values(), (inverse, half), strict=True):
        np.testing.assert_allclose(got[..., 0] + 1j * got[..., 1], wanted, atol=2e-6 * abs(wanted).max())


def test_half_a_spectrum_has_no_imaginary_part_at_its_ends(shop):
    graph = """g (float[2,?,2] x) => (float[2,?,1] y) <int64 axis = {1}> {
        y = DFT <inverse = 1, onesided = 1> (x, "", axis) }"""
    shop.build(graph, "--no-check", engine=False)
    for bins in (9, 132):
        x = normal(2, bins, 2)
        wanted = np.fft.irfft(x[..., 0] + 1j * x[..., 1].astype(float))
        x[:, [0, -1], 1] = 1e8
        np.testing.assert_allclose(shop.run({"x": x})["y"][..., 0], wanted, atol=2e-6)


SHIFTS = {
    "right": "a{0} = Pad (x, before{0})  copy{0} = Slice (a{0}, zero, width, last)",
    "left": "a{0} = Slice (x, by{0}, far, last)  copy{0} = Pad (a{0}, after{0})",
    "masked": "a{0} = Slice (x, by{0}, far, last)  copy{0} = Pad (a{0}, before{0})",
    "filled": "a{0} = Pad (x, before{0}, one)  copy{0} = Slice (a{0}, zero, width, last)",
    "wrapped": 'a{0} = Pad <mode = "edge"> (x, before{0})  copy{0} = Slice (a{0}, zero, width, last)',
}


@pytest.mark.parametrize("name, axis", list(zip(SHIFTS, (2, 0, -2, 2, 2), strict=True)))
def test_a_stack_of_shifted_copies_is_one_gather(shop, name, axis):
    """Unless something else than zeros is shifted in."""
    each = """int64[1] by{0} = {{{0}}}, int64[8] before{0} = {{0,0,0,{0},0,0,0,0}},
        int64[8] after{0} = {{0,0,0,0,0,0,0,{0}}}"""
    steps = (f"{SHIFTS[name]}  part{{0}} = Unsqueeze (copy{{0}}, axis)".format(shift) for shift in range(9))
    model = f"""g (float[N,3,2,W] x) => (y) <{", ".join(map(each.format, range(9)))}, int64[1] axis = {{{axis}}},
        int64[1] zero = {{0}}, int64[1] last = {{-1}}, int64[1] far = {{{2**62}}}, float one = {{1}}> {{
        width = Shape <start = 3> (x)  {" ".join(steps)}
        y = Concat <axis = {axis}> ({", ".join(f"part{shift}" for shift in range(9))}) }}"""
    shop.build(model, *OPTIMIZE, inputs={"x": normal(2, 3, 2, 13)})
    assert ("Pad" in types_in(shop.rewired)) == (name in ("filled", "wrapped"))
    shop.assert_same_as_original({"x": normal(1, 3, 2, 9 if name in ("left", "masked") else 5)})


@pytest.mark.parametrize("release, left", [("8.6", ["offsets"]), ("10.8", ["rows", "fixed", "offsets"])])
def test_a_cumsum_that_would_be_a_loop_is_folded_or_a_plugin(shop, release, left):
    model = parse(
        """g (float[N,5] x, int32[K] sizes) => (float[?,?] y, int32[?] offsets)
        <int64 first = {0}, int64 last = {1}, float[1,5] mask = {1, 1, 0, 1, 0}> {
        [named] rows = CumSum <reverse = 1> (x, last)  fixed = CumSum (mask, last)  y = Mul (rows, fixed)
        offsets = CumSum (sizes, first) }""",
        17,
    )
    inputs = {"x": normal(3, 5), "sizes": np.int32([4, 0, 7])}
    shop.build(model, *OPTIMIZE, "--trt", release, inputs=inputs, engine=False)
    assert [own.output[0] for own in shop.rewired.graph.node if own.op_type == "CumSum"] == left
    shop.assert_same_as_original(inputs)


def test_what_tensorrt_8_would_compute_from_constants_in_every_run_is_folded(shop):
    """A learned weight stays as it is, and so does a mere broadcast."""
    model = parse(
        """g (float[2,200] x) => (float[2,200] y)
        <float start = {0}, float end = {200}, float step = {1}, int64[2] shape = {2, 200}> {
        places = Range (start, end, step)  waves = Sin (places)  ones = Expand (step, shape)
        negated = Neg (w)  scaled = Mul (negated, waves)
        a = Add (x, waves)  b = Add (a, ones)  y = MatMul (b, scaled) }""",
        17,
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(200, 200) / 16, "w"))
    inputs = {"x": normal(2, 200)}
    shop.build(model, *OPTIMIZE, "--trt", "8.6", inputs=inputs, engine=False)
    left = {node.op_type for node in shop.rewired.graph.node} - {"Constant"}
    assert left >= {"Expand", "Neg", "Add", "MatMul"}
    assert "Sin" not in left
    shop.assert_same_as_original(inputs)


@pytest.mark.parametrize("planes, is_replaced", [(256, True), (2, False)])
def test_a_large_pooling_away_from_convolutions_is_a_plugin_for_tensorrt_8(shop, planes, is_replaced):
    graph = f"""g (float[{planes},1,64,64] x) => (float[?,?,?,?] y) {{
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x) }}"""
    report = shop.build(parse(graph, 17), *OPTIMIZE, "--trt", "8.6", "--no-check", engine=False)
    assert bool(report["plugins"]) == is_replaced
    shop.assert_same_as_original({"x": normal(planes, 1, 64, 64)})

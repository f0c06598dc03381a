"""What TensorRT's own parser and builder need of a model, and what becomes of an engine that is not right."""

import shutil

import numpy as np
import pytest
from deployment import QUICK, assert_agrees_with_onnxruntime, build_engine

from hidden_faults import IMAGES, QUANTIZED_VECTOR, sized_by_reals
from support import WARP, json_of, parse, warp_inputs

RANDOM = np.random.default_rng(0)


def test_forms_that_older_parsers_misread(shop):
    model = parse(
        """g (float[N,7,W] x, int64[N] key) => (int64[2] inner, float[?,?] flat, float[N,4,W] head, float[N,3,W] tail,
              float[N,7,?] left, float[N,7,?] right, float[N,7,?] padded, float[N,7,W] kept, int64[N] bucket,
              float[N,7,W] called, float[N,7,1] mean)
            <int64[2] pads = {1, 2}, int64[1] last = {-1}, int64 prime = {2654435761}, int64 buckets = {1000}> {
            inner = Shape <start = 1> (x)
            rows = Constant <value_ints = [-1, 7]> ()
            flat = Reshape (x, rows)
            head, tail = Split <axis = 1, num_outputs = 2> (x)
            left, right = Split <axis = -1, num_outputs = 2> (x)
            padded = Pad (x, pads, "", last)
            kept = ReduceSum <noop_with_empty_axes = 1> (x)
            mixed = Mul (key, prime)
            bucket = Mod (mixed, buckets)
            mean = ReduceMean (x, last)
            called = local.Twice (x) }
        <domain: "local", opset_import: ["": 20]> Twice (a) => (b) { b = Add (a, a) }""",
        local=1,
    )
    cases = [
        {"x": RANDOM.standard_normal((n, 7, width), np.float32), "key": RANDOM.integers(0, 1 << 30, n)}
        for n, width in ((2, 5), (3, 8))
    ]
    assert_agrees_with_onnxruntime(shop, model, cases)


def test_defaults_and_corners_that_parsers_misread(shop):
    graph = """g (float[N,3,4] x, float[2,3,2] w) => (float[N,3,4] upper, float[N,3,1] norm, float[N,3,4] clipped,
            float[N,4,3] cropped, float[N,2,3] filtered, float[N,3,4] kept, bool[N,3,4] mask, float[N,3,8] resized)
        <float low = {2}, float high = {1}, int64[6] pads = {0, 0, -1, 0, 1, 0}, float[1] twice = {2}> {
        upper = Trilu (x)  norm = GlobalLpPool <p = 1> (x)  clipped = Clip (x, low, high)  cropped = Pad (x, pads)
        filtered = Conv (x, w)  kept, mask = Dropout (x)  resized = Resize <axes = [2]> (x, "", twice) }"""
    weights = RANDOM.standard_normal((2, 3, 2), np.float32)
    cases = [{"x": RANDOM.standard_normal((n, 3, 4), np.float32), "w": weights} for n in (1, 3)]
    assert_agrees_with_onnxruntime(shop, graph, cases)


def test_boolean_constants_as_outputs(shop):
    graph = """g (float[N] x) => (float[N] y, bool[2] stored, bool made) <bool[2] stored = {1, 0}> {
        y = Relu (x)  made = Constant <value = bool {1}> () }"""
    assert_agrees_with_onnxruntime(shop, graph, [{"x": RANDOM.standard_normal(n, np.float32)} for n in (2, 3)])


@pytest.mark.parametrize("reduction, keepdims", [("ReduceMax", 0), ("ReduceMin", 1)])
def test_a_size_from_a_reduction_of_reals(shop, reduction, keepdims):
    report = assert_agrees_with_onnxruntime(shop, sized_by_reals(reduction, keepdims), IMAGES)
    assert report["healing"]["builds"] == 1


def test_a_quantized_vector(shop):
    cases = [{"x": 50 * RANDOM.standard_normal(n, np.float32)} for n in (4, 9)]
    assert assert_agrees_with_onnxruntime(shop, QUANTIZED_VECTOR, cases)["healing"]["builds"] == 1


def test_a_plugin_in_a_branch(shop):
    graph = """g (bool c, float[N,2,2] x) => (float[N] y) <int64[2] axes = {1, 2}> { y = If (c) <
        then_branch = a () => (float[N] d) { d = Det (x) },
        else_branch = b () => (float[N] s) { s = ReduceSum <keepdims = 0> (x, axes) }> }"""
    cases = [{"c": np.array(n == 3), "x": RANDOM.standard_normal((n, 2, 2), np.float32)} for n in (3, 5)]
    assert_agrees_with_onnxruntime(shop, graph, cases, captures=False)


def test_booleans_and_bytes_cross_to_plugins_without_lowering_float32(shop):
    """The sum has more digits than float16."""
    graph = """g (bool[N] p, bool[N] q, uint8[N] u, float[N] x) => (bool[N] both, bool[N] other, uint8[N] bits,
            int64[1] extent, float[N] sum) <uint8 one = {1}> {
        both = And (p, q)  other = Not (p)  bits = BitwiseXor (u, one)  extent = Shape (u)
        real = Cast <to = 1> (bits)  sum = Add (real, x) }"""
    cases = [
        {
            "p": RANDOM.random(n) < 0.5,
            "q": RANDOM.random(n) < 0.5,
            "u": RANDOM.integers(0, 256, n, np.uint8),
            "x": RANDOM.uniform(1e5, 2e5, n).astype(np.float32),
        }
        for n in (5, 300)
    ]
    report = assert_agrees_with_onnxruntime(shop, graph, cases, "-t", "And", "Not")
    assert report["engine"]["max_abs_error"] == 0


def test_an_input_that_is_a_shape_has_a_range_of_values(shop):
    shop.save("""g (float[1,4,L] x, int64[2] s) => (float[1,1,?,?] y) <int64[2] block = {2, 2}> {
        y = Col2Im (x, s, block) }""")
    inputs = {"x": RANDOM.standard_normal((1, 4, 16), np.float32), "s": np.int64([5, 5])}
    flags = ["--input", shop.npz(inputs), "--max-shapes", "x:1x4x36,s:7x7", "--engine", shop.folder / "engine"]
    engine = json_of("build", shop.model, "-o", shop.out, *flags, *QUICK)["engine"]
    assert (engine["status"], engine["inputs"]) == ("passed", ["--input", "generated inputs x:1x4x36"])


def test_an_engine_that_differs_or_does_not_load_is_a_finding(shop):
    shop.save(WARP.replace("cubic", "nearest"))
    build_engine(shop, [warp_inputs()] * 2, "float32", "-t", "GridSample", "--namespace", "one")
    flags = ["--trt", "installed", "-t", "GridSample", "--namespace", "one", "--no-check"]
    shop.build(WARP, *flags, "--all-variants", engine=False)  # The other engine needs another mode.
    check = ["check", shop.out, "--input", shop.npz(warp_inputs())]
    for engine, words in ((shop.folder / "engine", 'the engine\'s output "y"'), (__file__, "cannot load the engine")):
        result = json_of(*check, "--engine", engine, status=1)
        assert [finding["kind"] for finding in result["findings"]] == ["engine"]
        assert words in result["findings"][0]["message"]
    assert json_of(*check, "--builder-level", "0")["engine"]["status"] == "passed"


def test_an_engine_that_check_cannot_build_is_a_finding(shop):
    shop.save("g (float[2,2] x) => (float y) { y = Det (x) }")
    json_of("build", shop.model, "-o", shop.out, *QUICK[:4])
    shutil.copy(shop.model, shop.out / "model.onnx")
    result = json_of("check", shop.out, status=1)
    assert (result["engine"]["status"], "Det" in result["engine"]["reason"]) == ("failed", True)


def test_random_outputs_of_an_engine_are_not_passed(shop):
    shop.save("""g (float[N,5] x) => (int32[N,50] y, float[400] without_inputs) {
        y = Multinomial <sample_size = 50> (x)  without_inputs = RandomUniform <seed = 1.0, shape = [400]> () }""")
    report = build_engine(shop, [{"x": np.zeros((2, 5), np.float32)}] * 2, "float32", status=3)
    assert "are random" in report["engine"]["reason"]

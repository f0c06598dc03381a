"""With no flags, the check of each plugin reaches its kernels, and tells their faults from rounding."""

import re

import numpy as np
import pytest

from support import DEVICE, WARP, Workshop, error_of, json_of, parse, plugsmith

pytestmark = pytest.mark.skipif(DEVICE == "gpu", reason="the planted faults read the host's environment")

SWITCH = """
#ifndef PLANTED
#define PLANTED
#include <cmath>
#include <cstdlib>
#include <string_view>
inline bool is_planted(std::string_view name) {
  static const std::string_view chosen = std::getenv("FAULT") != nullptr ? std::getenv("FAULT") : "";
  return name == chosen;
}
inline long batch, total;
#endif
"""
GELU_FAULTS = {
    "batch 1": "batch == 1",
    "from element 256 on": "item * kWidth + lane >= 256",
    "above 4096 elements": "total > 4096",
    "beyond 1": "std::fabs(x_lanes[lane]) > 1",
    "beyond 20": "std::fabs(x_lanes[lane]) > 20",
    "at 0": "x_lanes[lane] == 0",
    "tiny results": "x_lanes[lane] != 0 && std::fabs(x_lanes[lane]) < 1e-8F",
    "in vectors": "kWidth > 1",
    "with 64-bit offsets": "sizeof(Index) == 8",
}


def build(folder, model, *flags):
    shop = Workshop(folder)
    plugsmith("build", shop.save(model), "-o", shop.out, "--device", DEVICE, "--no-check", *flags)
    return shop


def plant(shop, pattern, *changes):
    (path,) = (shop.out / "src").glob(pattern)
    text = path.read_text()
    for old, new in changes:
        text, count = re.subn(old, new, text)
        assert count > 0, old
    path.write_text(SWITCH + text)


def message_for(shop, fault):
    result = json_of("check", shop.out, "--device", DEVICE, "--no-engine", env={"FAULT": fault}, status=1)
    (message,) = [finding["message"] for finding in result["findings"] if finding["plugin"].startswith("Plugsmith")]
    return message


@pytest.fixture(scope="module")
def gelu(tmp_path_factory):
    shop = build(tmp_path_factory.mktemp("gelu"), "g (float[N,C] x) => (float[N,C] y) { y = Gelu (x) }", "-t", "Gelu")
    condition = " || ".join(f'(is_planted("{name}") && {test})' for name, test in GELU_FAULTS.items())
    plant(
        shop,
        "generated/*.cu",
        (r"(y_lanes\[lane\] = )(.*);", rf"\1{condition} ? 1.1F * \2 + (x_lanes[lane] == 0 ? 0.01F : 0) : \2;"),
        (
            r"(Status enqueue.*)",
            r"""\1 batch = call.inputs[0].extent(0); total = call.inputs[0].size();
            if (is_planted("refusal") && batch == 1) { return misfit(*call.shapes, "the batch must be plural"); }""",
        ),
    )
    return shop


@pytest.mark.parametrize("fault", GELU_FAULTS)
def test_a_kernel_that_is_wrong_only_at_times(gelu, fault):
    assert "elements wrong" in message_for(gelu, fault)


def test_refusing_valid_shapes_is_a_finding(gelu):
    assert json_of("check", gelu.out, "--device", DEVICE, "--no-engine")["passed"]
    assert "it refuses shapes that onnxruntime takes" in message_for(gelu, "refusal")


def test_a_mask_hides_nothing_and_broadcasts_are_tried(tmp_path):
    model = """g (bool[A,B] keep, float[N,C] x) => (float[?,?] y) <float fill = {-1e9}> {
        t = Tanh (x) y = Where (keep, t, fill) }"""
    shop = build(tmp_path, model, "-t", "Tanh", "Where")
    plant(
        shop,
        "generated/*.cu",
        (r"(std::tanh\([^()]*\))", r'(\1 + (is_planted("masked") ? 1000 : 0))'),
        (r"(Status enqueue.*)", r'\1 if (is_planted("broadcast") && DIFFER) { return {}; }'),
        ("DIFFER", "call.inputs[0].size() != call.inputs[1].size()"),
    )
    assert "elements wrong" in message_for(shop, "masked")
    assert "(broadcast)" in message_for(shop, "broadcast")


def test_a_random_operator_is_judged_by_its_distribution(tmp_path):
    shop = build(tmp_path, "g (float[2000] p) => (float[2000] y) { y = Bernoulli <seed = 1.0> (p) }", "-t", "Bernoulli")
    plant(shop, "generated/*.cu", (r"< (p\w*\[\w+\])", r'< \1 * (is_planted("biased") ? 0.9F : 1)'))
    result = json_of("check", shop.out, "--device", DEVICE, "--no-engine", status=(0, 3))
    assert result["plugins"][0]["check"]["status"] == "passed"
    assert "another distribution" in message_for(shop, "biased")


def test_each_kernel_of_grid_sample_is_reached(tmp_path):
    shop = build(tmp_path, WARP)
    kernels = ["direct", "staged", "repacked"]
    for kernel in kernels:
        change = (rf"(Status launch_{kernel}\(.*\) {{)", rf'\1 if (is_planted("{kernel}")) return {{}};')
        plant(shop, f"grid_sample/{kernel}.cuh", change)
    for kernel in kernels:
        assert "never written" in message_for(shop, kernel)


def test_rounding_is_no_finding(shop):
    """Sums that cancel, a matrix that is nearly singular, and a function that runtimes compute as a difference."""
    model = """g (float[R,L] terms, float[2,6,6] matrices, float[N] x) => (float[R,1] sums, float[2] dets, float[N] y)
        <int64[1] last = {1}> { sums = ReduceSum (terms, last) dets = Det (matrices) y = Gelu (x) }"""
    random = np.random.default_rng(0)
    half = 100 * random.standard_normal((3, 500), np.float32)
    hilbert = 1 / np.add.outer(np.arange(6), np.arange(1, 7))
    inputs = {
        "terms": random.permutation(np.concatenate([half, -half], 1), axis=1),
        "matrices": np.float32([hilbert, hilbert[::-1]]),
        "x": np.linspace(-6, -4.5, 50, dtype=np.float32),
    }
    flags = ["--device", DEVICE, "--input", shop.npz(inputs), "-t", "ReduceSum", "Det", "Gelu"]
    plugsmith("build", shop.save(model), "-o", shop.out, *flags, status=(0, 1))
    assert [plugin["check"]["status"] for plugin in shop.report["plugins"]] == ["passed"] * 3


def test_an_index_out_of_range_is_the_inputs_fault(tmp_path):
    model = """g (float[3] x, int64[3] at, float[3] u, float[2,3] table, int64[1,2] cell) => (float[3] y, float[1] z) {
        [put] y = ScatterElements (x, at, u)
        flipped = Neg (cell)
        [take] z = GatherND (table, flipped)
    }"""
    shop = build(tmp_path, model, "-t", "ScatterElements", "Neg", "GatherND")
    ones = np.ones(3, np.float32)
    good = {"x": ones, "at": np.int64([0, -1, 1]), "u": ones, "table": np.stack([ones] * 2), "cell": np.int64([[2, 3]])}

    def check(**changes):
        return ["check", shop.out, "--device", DEVICE, "--no-engine", "--input", shop.npz(good | changes)]

    plugsmith(*check())
    assert 'node "put" (ScatterElements): an index must be from -3 to 2, but element 1 of "at" is 3' in error_of(
        *check(at=np.int64([0, 3, 70]))
    )
    assert 'node "take" (GatherND): an index must be from -2 to 1, but element 0 of "flipped" is -3' in error_of(
        *check(cell=np.int64([[3, 3]]))
    )


def test_a_guessed_meaning_has_not_passed(shop):
    model = parse(
        "g (float[1,4,5,3] x, float[1,4,5,2] flow) => (float[1,4,5,3] y) { y = DenseWarpLayer_TRT (x, flow) }"
    )
    plugsmith("build", shop.save(model), "-o", shop.out, "--device", DEVICE, status=3)
    (plugin,) = shop.report["plugins"]
    assert plugin["check"]["status"] == "skipped"
    assert "publishes no definition" in " ".join(plugin["check"]["notes"])

    x = np.random.default_rng(0).standard_normal((1, 4, 5, 3), np.float32)
    flags = [
        "--device",
        DEVICE,
        "--no-engine",
        "--input",
        shop.npz({"x": x, "flow": np.zeros((1, 4, 5, 2), np.float32)}),
    ]
    assert json_of("check", shop.out, *flags, "--expect", shop.npz({"y": x}, "expected.npz"))["passed"]

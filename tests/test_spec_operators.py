"""Users' operators, from a spec and a kernel to a rewired model that runs: tests/specs/ and examples/."""

import math
import shutil

import numpy as np
import onnx
import pytest

import real_tensorrt
from support import (
    DEVICE,
    LIBRARY,
    ROOT,
    Workshop,
    assert_close,
    error_of,
    json_of,
    onnxruntime_outputs,
    parse,
    plugsmith,
)

SPEC = ROOT / "tests/specs/spec.yaml"
EXAMPLES = sorted(set(ROOT.glob("examples/*/spec.yaml")) - {ROOT / "examples/triton/spec.yaml"})  # That needs a GPU.
MODEL = """g (
    float[1,1,L] ones, float[P] depth, float[F,8] features, int32[R] rd, int32[R] rf, int32[R] rb, float[K] x,
    float[B,N,3] points, float[M] scores, float[8] eight, uint8[8] bytes, float16[T,7,H,W] image, float16[8] halves,
    float[1,4,A,Z] a, float[Q,5] boxes, float[Q] ranking
) => (
    float[1,1,L] scanned, float[1,1,L] gated, float[1,2,4,4,8] bev, float[K] doubled, float[K] busy, int64[B,4] picked,
    int32[?] indices, float[2,?] pairs, int32 count, float[8] by_bytes, float[8] by_flags, bool[8] flags,
    float16[T,7,?,?] halved, float16[8] clipped, float[1,9,A,Z] cost, float[?] best
) <float[1,1] decay = {-0.6931472}> {
    scanned = acme.SelectiveScan (ones, ones, decay, ones, ones)
    gated = acme.SelectiveScan (ones, ones, decay, ones, ones, "", scanned)
    bev = mmdeploy.BevPool <grid = [2, 4, 4]> (depth, features, rd, rf, rb)
    doubled = acme.Affine <scale = 2.0> (x)
    busy = acme.Affine <scale = 0.5, shift = 3, wide = 2199023255552, terms = [10, 20], manner = "negated"> (x)
    picked = acme.Farthest (points)
    indices, pairs, count = acme.Positives (scores)
    by_bytes, flags = acme.Masked (eight, bytes)
    by_flags = acme.Masked (eight, flags)
    halved = Halve (image)
    clipped = acme.SoftClip <limit = 0.5> (halves)
    cost = acme.Correlation (a, a)
    kept = acme.SuppressBoxes (boxes, ranking)
    best = Gather (ranking, kept)
}"""
RANDOM = np.random.default_rng(0)
INPUTS = {
    "ones": np.ones((1, 1, 4), np.float32),
    "depth": np.float32([0.5, 2, 3]),
    "features": np.arange(16, dtype=np.float32).reshape(2, 8),
    "rd": np.int32([0, 1, 2]),
    "rf": np.int32([0, 1, 1]),
    "rb": np.int32([3, 3, 30]),
    "x": np.float32([1, 2]),
    "points": np.float32([[[x, 0, 0] for x in (0, 1, 2, 3, 4, 5, 7, 16)]]),
    "scores": np.float32([0.5, -1, 2]),
    "eight": np.arange(8, dtype=np.float32),
    "bytes": np.uint8([0, 255, 1, 0, 2, 0, 0, 3]),
    "image": RANDOM.standard_normal((2, 7, 5, 6)).astype(np.float16),
    "halves": np.linspace(-2, 2, 8).astype(np.float16),
    "a": np.ones((1, 4, 6, 6), np.float32),
    "boxes": np.float32([[0, 0, 1, 1, 0], [0, 0, 1, 1, 0], [9, 9, 10, 10, 0]]),
    "ranking": np.float32([0.9, 0.8, 0.7]),
}


def model_of(graph):
    return parse(graph, acme=1, mmdeploy=1)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("built"))
    shop.build(model_of(MODEL), "--spec", SPEC, *EXAMPLES, inputs=INPUTS)
    shop.outputs = shop.run(INPUTS)
    return shop


def test_every_operator_agrees_with_its_reference(built):
    plugins = built.report["plugins"]
    assert len(plugins) == 10
    assert {(plugin["kind"], plugin["check"]["status"]) for plugin in plugins} == {("spec", "passed")}
    assert {plugin["check"]["oracle"].partition(":")[0] for plugin in plugins} == {"references.py", "reference.py"}


def test_values_that_were_worked_out_by_reasoning(built):
    bev = np.zeros((1, 2, 4, 4, 8))
    bev[0, 0, 0, 3] = 0.5 * np.arange(8) + 2 * np.arange(8, 16)
    bev[0, 1, 3, 2] = 3 * np.arange(8, 16)
    inside = np.pad(np.ones((6, 6)), 1)
    expected = {
        "scanned": [[[1, 1.5, 1.75, 1.875]]],
        "gated": np.square([[[1, 1.5, 1.75, 1.875]]]),
        "bev": bev,
        "doubled": [2, 4],
        "busy": [-35.5, -36],
        "picked": [[0, 7, 6, 3]],
        "indices": [0, 2],
        "pairs": [[0.5, 2], [-0.5, -2]],
        "count": 2,
        "by_bytes": [0, 255, 2, 0, 8, 0, 0, 21],
        "by_flags": [0, 1, 2, 0, 4, 0, 0, 7],
        "flags": INPUTS["bytes"] != 0,
        "halved": INPUTS["image"][..., ::2, ::2],
        "cost": [[inside[y : y + 6, x : x + 6] for y in range(3) for x in range(3)]],
        "best": [0.9, 0.7],
    }
    for name, value in expected.items():
        assert built.outputs[name].shape == np.shape(value), name
        np.testing.assert_allclose(built.outputs[name], value, rtol=1e-6, err_msg=name)
    np.testing.assert_allclose(built.outputs["clipped"][-1], math.tanh(4) / 2, rtol=2**-10)


def test_a_padded_layout_is_filled_in_several_pieces(built):
    image = RANDOM.standard_normal((2, 7, 401, 399)).astype(np.float16)
    np.testing.assert_array_equal(built.run({**INPUTS, "image": image})["halved"], image[..., ::2, ::2])


def test_nothing_to_keep(built):
    empty = {
        "scores": np.zeros(0, np.float32),
        "boxes": np.zeros((0, 5), np.float32),
        "ranking": np.zeros(0, np.float32),
    }
    outputs = built.run({**INPUTS, **empty})
    assert (outputs["count"], outputs["pairs"].shape, outputs["best"].shape) == (0, (2, 0), (0,))


@pytest.mark.parametrize("release", ["lean-10", "lean-11"])
def test_one_library_serves_both_releases(built, release):
    create = ["create", "SoftClip", built.report["namespace"], {"limit": 1}]
    assert real_tensorrt.ask(release, ["dlopen", built.out / LIBRARY], create)[1]["name"] == "SoftClip"


def test_folder_is_checked_without_the_spec_and_a_bad_index_is_named(built, tmp_path):
    moved = shutil.copytree(built.out, tmp_path / "moved")
    bad = built.npz({**INPUTS, "rf": np.int32([0, 2, 1])}, "bad.npz")
    message = error_of("check", moved, "--device", DEVICE, "--input", bad)
    assert '"ranks_features" has the range [0, F - 1], here 0 to 1, but element 1 is 2' in message
    if DEVICE == "cpu":
        failure = plugsmith("run", moved, "--device", "cpu", "--input", bad, "--output", tmp_path / "y.npz", status=1)
        assert "overrun: index 2 on axis 0, whose extent is 2" in failure.stderr


def test_every_combination_without_a_model(built):
    result = json_of("check", built.out / LIBRARY, "--spec", SPEC, *EXAMPLES)
    assert [plugin["check"]["status"] for plugin in result["plugins"]] == ["passed"] * 10


def foreign_check(built, shop, graph, spec):
    """The model as it was exported, pointed at the library."""
    model = model_of(graph.replace("HERE", f'plugin_namespace = "{built.report["namespace"]}"'))
    return json_of("check", built.out / LIBRARY, "--model", shop.save(model), "--spec", spec, status=1)["findings"]


@pytest.mark.parametrize("manner", ["allocates", "waits"])
def test_kernel_that_cannot_be_captured(built, shop, manner):
    graph = f'g (float[256] x) => (float[256] y) {{ y = acme.Affine <scale = 1.0, manner = "{manner}", HERE> (x) }}'
    assert [finding["kind"] for finding in foreign_check(built, shop, graph, SPEC)] == ["capture"]


def test_shape_is_compared_before_values(built, shop):
    shutil.copy(SPEC, shop.folder)
    (shop.folder / "references.py").write_text("def affine(x):\n    return x[None] * 9\n")
    graph = "g (float[3] x) => (float[3] y) { y = acme.Affine <scale = 1.0, HERE> (x) }"
    (finding,) = foreign_check(built, shop, graph, shop.folder / "spec.yaml")
    assert finding["kind"] == "shape"
    assert "the shape [3], but the reference's is [1,3]" in finding["message"]

    (shop.folder / "references.py").write_text("def affine(x):\n    return x[7]\n")
    message = error_of("check", built.out / LIBRARY, "--model", shop.model, "--spec", shop.folder / "spec.yaml")
    assert "references.py:affine failed at line 2: IndexError" in message


@pytest.mark.parametrize(
    "inputs, node, words",
    [
        (
            "int32[10] x",
            "Affine <scale = 1.0> (x)",
            'takes the input "x" as float32, in float32+float32, but the node feeds it int32',
        ),
        ("float[10] x", "Affine (x)", 'needs the attribute "scale", but the node lacks it'),
        ("float[10] x", "Affine <scael = 1.0> (x)", 'is that "scale" misspelt?'),
        ("float[10] x", "Affine <scale = 1.0, shift = 0.5> (x)", '"shift" as int32, but the node\'s is the float 0.5'),
        ("float[10] x", "Affine <scale = 1.0, shift = 4294967296> (x)", "4294967296, which does not fit"),
        ("float[10] x", "Affine <scale = 1.0> (x, x)", "has 1 input, but the node has 2"),
        ("float[9] x", "Affine <scale = 1.0> (x)", 'the output "y" is float32[9], but the model declares float32[10]'),
        ("float[2,5,4] x", "Farthest (x)", '"points" must have the shape [B,N,3], here [2,5,3], but has [2,5,4]'),
        ("float[8] x", "Masked (x)", 'needs the input "mask"'),
        ("float[3] x", "BevPool <grid = [2, 4]> (x, x, x, x, x)", "has 2 values, where a formula needs 3"),
        ("float[10] x", "Afine <scale = 1.0> (x)", 'the model has no node of the type "SelectiveScan"'),
    ],
)
def test_disagreement_fails_before_anything_compiles(shop, inputs, node, words):
    model = shop.save(model_of(f"g ({inputs}) => (float[10] y) {{ y = acme.{node} }}"))
    message = error_of("build", model, "-o", shop.out, "--spec", SPEC, env={"CXX": "none", "CUDACXX": "none"})
    assert words in message
    assert "spec.yaml:" in message
    assert not shop.out.exists()


def test_plain_int8_needs_a_strongly_typed_release(shop):
    model = model_of("g (float[8] x, int8[8] mask) => (float[8] y) { y = acme.Masked (x, mask) }")
    (node,) = shop.scan(model, "--spec", SPEC)
    assert (node["remedy"], node["advice"][:21]) == ("none", '"mask" is plain int8,')
    inputs = {"x": INPUTS["eight"], "mask": np.arange(-4, 4, dtype=np.int8)}
    shop.build(model, "--spec", SPEC, "--trt", "11.0", inputs=inputs)
    np.testing.assert_array_equal(shop.run(inputs)["y"], inputs["x"] * inputs["mask"])


def test_users_tuned_generated_and_defined_in_one_library(shop):
    meaning = """g (float[N,C] x, float alpha) => (float[N,C] y) <float one = {1.0}> {
        squares = Mul (x, x) mean = ReduceMean <axes = [1]> (squares) safe = Add (mean, one)
        scaled = Mul (x, alpha) y = Div (scaled, safe) }"""
    onnx.save(parse(meaning, 13), shop.folder / "damp.onnx")
    (shop.folder / "damp.yaml").write_text(
        "Damp: {attributes: {alpha: {datatype: float32}}, inputs: {x: {shape: [N, C]}},\n"
        "       outputs: {y: {shape: [N, C]}}, support_format_combination: [float16+float16], definition: damp.onnx}\n"
    )
    model = model_of("""g (float16[N,C] h, float[1,2,3,3] x, float[1,3,3,2] grid)
        => (float16[N,C] damped, float[1,2] y) {
        [damp] damped = acme.Damp <alpha = 3.0> (h)
        sampled = GridSample <mode = "cubic"> (x, grid) more = acme.Affine <scale = 2.0> (sampled) y = Det (more) }""")
    shapes = {"h": (3, 5), "x": (1, 2, 3, 3), "grid": (1, 3, 3, 2)}
    inputs = {
        name: RANDOM.uniform(-1, 1, shape).astype("f2" if name == "h" else "f4") for name, shape in shapes.items()
    }
    report = shop.build(model, "--spec", SPEC, shop.folder / "damp.yaml", inputs=inputs)
    assert sorted(plugin["kind"] for plugin in report["plugins"]) == ["generated", "generated", "spec", "tuned"]
    assert {plugin["check"]["status"] for plugin in report["plugins"]} == {"passed"}
    assert any("damp" in plugin["nodes"] for plugin in report["plugins"])
    expected = onnxruntime_outputs(parse(meaning, 13), {"x": inputs["h"].astype("f4"), "alpha": np.array(3, "f4")})
    assert_close({"y": shop.run(inputs)["damped"].astype("f4")}, expected, 2**-10)

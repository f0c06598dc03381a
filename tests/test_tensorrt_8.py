"""--trt 8.x: V2 plugins from the same structs, driven by our own host, and that release's operator tables."""

import shutil

import numpy as np
import onnx
import pytest

import real_tensorrt
from hidden_faults import IMAGES, QUANTIZED_VECTOR, sized_by_reals
from rewriting import build_without_library, types_in
from support import DEVICE, LIBRARY, ROOT, Workshop, assert_close, json_of, onnxruntime_outputs, parse, plugsmith

STANDARD = """
    sampled = GridSample <mode = "linear"> (x, grid)
    pooled, places = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    doubled = Add (pooled, pooled) moved = Identity (places)
    restored = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (doubled, moved)
    resized = Resize <mode = "linear", antialias = 1> (x, "", scales)
    bits = BitwiseXor (keys, wide)"""
HEAD = """g (float[N,2,H,W] x, float[N,A,B,2] grid, int64[K] keys, float[P,M,3] points)
    => (float[N,2,A,B] sampled, int64[N,2,?,?] places, float[N,2,?,?] restored, float[N,2,?,?] resized,
        int64[K] bits MORE)
    <float[4] scales = {1, 1, 0.7, 0.45}, int64[1] wide = {-6}>"""
RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.standard_normal((2, 2, 10, 12), np.float32),
    "grid": RANDOM.uniform(-1, 1, (2, 3, 5, 2)).astype(np.float32),
    "keys": np.int64([-7, 0, 2**31 - 1]),
    "points": np.float32([[[x, 0, 0] for x in (0, 1, 2, 3, 4, 5, 7, 16)]]),
}


def model_of(outputs="", nodes=""):
    return parse(f"{HEAD.replace('MORE', outputs)} {{ {STANDARD} {nodes} }}", acme=1)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("built"))
    shop.save(model_of(", int64[P,4] picked", "picked = acme.Farthest (points)"))
    flags = ["--trt", "8.4", "--spec", ROOT / "tests/specs/spec.yaml", "--input", shop.npz(INPUTS), "--device", DEVICE]
    shop.warnings = plugsmith("build", shop.model, "-o", shop.out, *flags).stderr
    return shop


def test_every_kind_of_operator_runs(built):
    plugins = built.report["plugins"]
    assert {plugin["kind"] for plugin in plugins} == {"tuned", "generated", "spec"}
    assert {plugin["check"]["status"] for plugin in plugins} == {"passed"}
    assert_close(built.run(INPUTS), {**onnxruntime_outputs(model_of(), INPUTS), "picked": np.int64([[0, 7, 6, 3]])})
    assert "TensorRT 8 has no int64" in built.warnings


def test_shapes_are_refused_before_enqueue(built):
    inputs = built.npz({**INPUTS, "points": INPUTS["points"][:, :, :2]}, "bad.npz")
    model = built.rewired
    model.graph.input[3].type.tensor_type.shape.dim[2].dim_param = "any"
    folder = shutil.copytree(built.out, built.folder / "loose")
    onnx.save(model, folder / "model.onnx")
    failure = plugsmith("run", folder, "--input", inputs, "-o", folder / "y.npz", "--device", DEVICE, status=1)
    assert "configurePlugin reports: Farthest: points must have the shape [B,N,3]" in failure.stderr


def test_only_what_release_8_has_is_used(built):
    creators = json_of("check", built.out / LIBRARY)["creators"]
    assert {creator["interface"] for creator in creators} == {"V2 for TensorRT 8"}
    nodes = built.rewired.graph.node
    assert "ConstantOfShape" in [node.op_type for node in nodes]
    assert not [one for node in nodes for one in node.attribute if "shape_input" in one.name]
    assert "--plugins=./libplugins.so" in (built.out / "README.md").read_text()


def test_a_later_release_gets_no_creator_of_the_wrong_layout(built):
    steps = ["dlopen", built.out / LIBRARY], ["creators", built.report["namespace"]]
    assert real_tensorrt.ask("lean-10", *steps)[1] == []


@pytest.mark.parametrize(
    "graph, words",
    [
        ("g (float[N,5] x, float[N] s) => (int64[?] y) { y = acme.SuppressBoxes (x, s) }", "depends on the data"),
        ("g (bfloat16[N] x) => (bfloat16[N] y) { y = Neg (x) }", '"x" is bfloat16'),
    ],
)
def test_refused_by_name(shop, graph, words):
    flags = ["--spec", ROOT / "examples/suppress_boxes/spec.yaml"] if "acme" in graph else []
    (node,) = shop.scan(parse(graph, acme=1), "--trt", "8.6", *flags)
    assert (node["name"], node["remedy"]) == ("y", "none")
    assert words in node["advice"]


@pytest.mark.parametrize(
    "node, last_bad, first_good",
    [
        ("Round (x)", "8.0", "8.2"),
        ('Pad <mode = "reflect"> (x, pads)', "8.0", "8.2"),
        ("HardSwish (x)", "8.2", "8.4"),
        ("Trilu <upper = 1> (x)", "8.4", "8.5"),
        ("Conv <kernel_shape = [2, 2]> (x, x)", "8.4", "8.5"),
        ("LayerNormalization (x, x)", "8.5", "8.6"),
    ],
)
def test_operator_tables(shop, node, last_bad, first_good):
    model = f"g (float[1,1,2,2] x) => (float[?,?,?,?] y) <int64[8] pads = {{0,0,1,1,0,0,1,1}}> {{ y = {node} }}"
    remedy = "rewrite" if node.startswith(("HardSwish", "LayerNormalization")) else "generated"
    assert [found["remedy"] for found in shop.scan(model, "--trt", last_bad)] == [remedy]
    assert shop.scan(model, "--trt", first_good) == []


def test_every_plugin_has_an_input(shop):
    report = shop.build(
        "g () => (float[400] y) { y = RandomUniform <seed = 1.0, shape = [400]> () }", "--trt", "8.6", engine=False
    )
    assert report["passed"]
    assert [len(node.input) for node in shop.rewired.graph.node if node.domain] == [1]


def test_a_sign_of_integers_is_taken_in_float32(shop):
    model = parse("g (int32[N] x) => (int32[N] y) { y = Sign (x) }")
    inputs = {"x": np.int32([-(2**31), -1, 0, 1, 2**31 - 1])}
    assert build_without_library(shop, model, inputs, flags=["--trt", "8.6"])["rewritten"] == ["y"]


@pytest.mark.parametrize(
    "body", ["{ y = Constant <value = bool {0}> ()", "{ y = OptionalHasElement ()", "<bool y = {1}> {"]
)
def test_a_boolean_constant_leaves_through_a_copy(shop, body):
    """TensorRT 8.6.0 builds only that."""
    model = parse(f"g (float[2] x) => (bool y, float[2] z) {body}  z = Relu (x) }}", 18)
    assert build_without_library(shop, model, {"x": np.float32([-1, 2])}, flags=["--trt", "8.6"])["rewritten"]
    assert [node.op_type for node in shop.rewired.graph.node if "y" in node.output] == ["Identity"]


@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_no_size_comes_from_a_reduction_of_reals(shop, reduction, keepdims):
    model = sized_by_reals(reduction, keepdims)
    assert build_without_library(shop, model, *IMAGES, flags=["--trt", "8.6"])["rewritten"] == ["extreme"]
    assert reduction not in types_in(shop.rewired)
    assert shop.scan(model, "--trt", "10.3") == []


def test_a_reduction_of_fixed_sizes_stays(shop):
    model = sized_by_reals()
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [3, 5, 8]))
    assert shop.scan(model, "--trt", "8.6") == []


LEVELS = """g (float[1,A,1] a, float[1,B,1] b) => (float[1,2] y)
    <int64[2] row = {1, -1}, int64[1] flat = {-1}, int64[1] start = {0}, int64[1] end = {3}, int64[1] one = {1},
        int64[1] k = {2}> {
    [levels] all = Concat <axis = 1> (a, b)  scores = Reshape (all, row)  first = Slice (scores, start, end, one)
    best, places = TopK (first, k)  list = Reshape (scores, flat)  y = Gather (list, places) }"""


def test_a_dynamic_concat_that_is_sliced_and_read_whole_becomes_a_plugin(shop):
    assert [plugin["nodes"] for plugin in shop.build(LEVELS, "--trt", "8.6", engine=False)["plugins"]] == [["levels"]]
    shop.assert_same_as_original({name: RANDOM.standard_normal((1, 3, 1), np.float32) for name in "ab"})
    assert shop.scan(LEVELS, "--trt", "10.3") == []
    assert shop.scan(LEVELS.replace("1,A,1", "1,3,1").replace("1,B,1", "1,3,1"), "--trt", "8.6") == []
    assert shop.scan(LEVELS.replace("Reshape (scores, flat)", "Reshape (first, flat)"), "--trt", "8.6") == []


def test_a_vector_is_quantized_on_reals(shop):
    inputs = {"x": np.float32([-300, -1, 0.4, 0.6, 17.2, 300])}
    assert build_without_library(shop, QUANTIZED_VECTOR, inputs, flags=["--trt", "8.6"])["rewritten"]
    assert "QuantizeLinear" not in types_in(shop.rewired)
    assert shop.scan(QUANTIZED_VECTOR, "--trt", "10.3") == []
    assert shop.scan(QUANTIZED_VECTOR.replace("[N]", "[N,3]"), "--trt", "8.6") == []


@pytest.mark.parametrize(
    "shape, count, remedies",
    [
        ("N,2,H,3", "two", ["rewrite"]),
        ("2,2,H,3", "given", ["generated"]),
        ("N,2,4,3", "two", []),
        ("N,H,4", "given", []),
    ],
)
def test_loops_that_carry_images_of_a_dynamic_size(shop, shape, count, remedies):
    """As TensorRT 8.6.0's builder takes them."""
    graph = f"""g (float[{shape}] x, int64 given) => (float[{shape}] y) <int64 two = {{2}}, bool yes = {{1}}> {{
        y = Loop ({count}, yes, x) <body = b (int64 i, bool going, float[] a) => (bool more, float[] b) {{
            more = Identity (going)  b = Sin (a) }}> }}"""
    assert [one["remedy"] for one in shop.scan(graph, "--trt", "8.6")] == remedies
    assert shop.scan(graph, "--trt", "10.3") == []

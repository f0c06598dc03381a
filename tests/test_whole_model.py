"""A build that passes is right as a whole: the rewired model against the original, and what was not compared."""

import shutil

import numpy as np
import onnx
import pytest

from support import DEVICE, ROOT, WARP, json_of, parse, plugsmith, warp_inputs

RANDOM = np.random.default_rng(0)
SEQUENCE = """g (float[N,3] x) => (float[?,3] y) <float[3] bias = {1, 2, 3}> {
    both = SequenceConstruct (x, x)  joined = ConcatFromSequence <axis = 0> (both)  y = Add (joined, bias) }"""


def build(shop, model, *flags, inputs=None, status=0):
    given = ["--input", shop.npz(inputs)] if inputs else []
    return json_of("build", shop.save(model), "-o", shop.out, "--device", DEVICE, *given, *flags, status=status)


def check(shop, *flags, status=0):
    return json_of("check", shop.out, "--device", DEVICE, "--no-engine", *flags, status=status)


def edit_model(shop, change):
    model = shop.rewired
    change(model)
    onnx.save(model, shop.out / "model.onnx")


def message_of(result):
    (finding,) = result["findings"]
    assert not result["passed"]
    return finding["message"]


def test_a_folder_without_plugins_is_compared_at_two_shapes(shop):
    report = build(shop, SEQUENCE)
    assert (report["passed"], report["plugins"], report["unchecked"]) == (True, [], [])
    assert report["whole_model"]["inputs"] == ["generated inputs x:2x3", "generated inputs x:3x3"]

    edit_model(shop, lambda model: setattr(model.graph.node[-1], "op_type", "Sub"))
    assert 'against the original model, the model\'s output "y" has 12 of 12' in message_of(check(shop, status=1))


def test_a_float64_grid_is_compared_with_the_original(shop):
    """ONNX Runtime has no kernel for these types, and ONNX's evaluator lacks the other node."""
    graph = """g (float[1,2,5,5] x, float[1,3,3,2] grid) => (float[1,2,2,2] y)
        <float[1,5] box = {0, 0, 0, 2, 2}> {
        wide = Cast <to = 11> (grid)  sampled = GridSample (x, wide)
        y = MaxRoiPool <pooled_shape = [2, 2]> (sampled, box) }"""
    whole = build(shop, parse(graph, 16))["whole_model"]
    assert (whole["status"], whole["reference"]) == ("passed", "the original model")


def test_a_wrong_replacement_is_named_even_if_a_later_node_hides_it(shop):
    model = parse(SEQUENCE.replace("y = Add (joined, bias)", "size = Abs (joined)  y = Add (size, bias)"))
    model.graph.node[0].name, model.graph.node[1].name = "pair", "join"
    assert build(shop, model)["passed"]

    def negate(model):
        (concat,) = [node for node in model.graph.node if node.op_type == "Concat"]
        concat.input[1] = "negated"
        model.graph.node.insert(0, onnx.helper.make_node("Neg", ["x"], ["negated"]))

    edit_model(shop, negate)
    message = message_of(check(shop, status=1))
    assert 'a replacement\'s output "joined" has 6 of 12 elements wrong' in message
    assert message.endswith('what replaced node "join" (ConcatFromSequence), node "pair" (SequenceConstruct)')


def test_expected_values_count_without_a_plugin_and_for_inner_tensors(shop):
    inputs = {"x": np.zeros((1, 3), np.float32)}
    build(shop, SEQUENCE)
    flags = ["--input", shop.npz(inputs), "--expect"]
    assert check(shop, *flags, shop.npz({"y": np.float32([[1, 2, 3]] * 2)}, "right.npz"))["passed"]
    for name in ("y", "joined"):
        result = check(shop, *flags, shop.npz({name: np.ones((2, 3), np.float32)}, "wrong.npz"), status=1)
        assert f'against --expect, the model\'s output "{name}"' in message_of(result)


def test_expected_values_count_when_the_plugin_is_in_a_branch_not_taken(shop):
    model = """g (bool c, float[2,2] x) => (float y) { y = If (c) <
        then_branch = a () => (float d) { d = Det (x) },
        else_branch = b () => (float s) { s = ReduceSum <keepdims = 0> (x) }> }"""
    inputs = {"c": np.array(False), "x": np.ones((2, 2), np.float32)}
    build(shop, model, inputs=inputs)
    wrong = ["--input", shop.npz(inputs), "--expect", shop.npz({"y": np.float32(5)}, "wrong.npz")]
    assert "is 4 but should be 5" in message_of(check(shop, *wrong, status=1))
    library = next(shop.out.rglob("libplugins.so"))
    assert not json_of("check", library, "--model", shop.out / "model.onnx", *wrong, status=1)["passed"]


@pytest.mark.parametrize(
    "graph, inputs, flags, right, narrowed",
    [
        (
            "(int64[1] a, int64[1] b) => (int64[1] y) { y = Mod (a, b) }",
            {"a": [1700000000123], "b": [1000]},
            ["--trt", "8.6"],
            123,
            907,
        ),
        (
            "(double[1] a, double[1] b) => (double[1] y) { y = Sub (a, b) }",
            {"a": [17e8 + 0.25], "b": [17e8]},
            [],
            0.25,
            0,
        ),
        (
            "(double[1] a) => (double[1] y) <double[1] far = {1e9}> { s = Add (a, far)  y = Sub (s, far) }",
            {"a": [0.25]},
            [],
            0.25,
            0,
        ),
        ("(double[2,2] a) => (double y) { y = Det (a) }", {"a": [[1, 1], [1, 1 + 1e-8]]}, [], 1e-8, 0),
    ],
)
def test_values_that_the_target_narrows_away(shop, graph, inputs, flags, right, narrowed):
    inputs = {name: np.array(values, "int64" if "int64" in graph else "float64") for name, values in inputs.items()}
    message = message_of(build(shop, f"g {graph}", *flags, inputs=inputs, status=1))
    assert f"is {narrowed} but should be {right}" in message
    assert shop.run(inputs)["y"] == narrowed


def test_a_hash_keeps_its_64_bits_on_tensorrt_8(shop):
    model = """g (int64[N] x, int64[N] z) => (int64[N] y, int64[N] cell)
        <int64 a = {2654435761}, int64 b = {73856093}, int64 m = {1000},
         int64[1] all = {9223372036854775807}, int64[1] zero = {0}> {
        wide = Mul (x, a)  y = Mod (wide, m)
        whole = Slice (z, zero, all)  spread = Mul (whole, b)  cell = Mod (spread, m) }"""
    assert {node["name"] for node in shop.scan(model, "--trt", "8.6")} == {"wide", "y", "spread", "cell"}
    assert shop.scan(model, "--trt", "10.3") == []
    inputs = {"x": np.int64([1, 77, 2**30]), "z": np.int64([5, 1000, 123456])}
    build(shop, model, "--trt", "8.6", inputs=inputs)
    shop.assert_same_as_original(inputs)


def test_a_nan_that_the_original_lacks(shop):
    model = """g (float[1,16,1] x) => (float[1,16,1] y) {
        f = DFT (x)  re, im = Split <axis = 2, num_outputs = 2> (f)  r = Div (im, re)  y = Tanh (r) }"""
    report = build(shop, model, inputs={"x": np.ones((1, 16, 1), np.float32)}, status=1)
    assert "NaN or infinite values where there should be numbers" in message_of(report)


@pytest.mark.parametrize("opset", [20, 23])
def test_a_sensitive_model_is_no_finding_but_a_wrong_one_is(shop, opset):
    """Each rewired model differs from its original by a rounding error, which the rest of it magnifies."""
    model = """g (float[N] x) => (float[N] step, float[N] rest, int64[N] order)
        <float k = {0.1}, float ten = {10}, float far = {1e4}, float thousand = {1000}> {
        tenth = Mul (x, k)  again = Mul (tenth, ten)  step = Floor (again)
        high = Mul (tenth, far)  low = Mul (again, thousand)  rest = Sub (high, low)
        count = Shape (x)  sorted, order = TopK (rest, count) }"""
    inputs = shop.npz({"x": np.arange(1, 300, dtype=np.float32)})
    model = parse(model)
    model.opset_import[0].version = opset
    build(shop, model)

    def scale(factor):
        return lambda model: model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(factor), "k"))

    edit_model(shop, scale(np.nextafter(np.float32(0.1), np.float32(0))))
    (note,) = check(shop, "--input", inputs)["whole_model"]["notes"]
    assert "the original is sensitive" in note
    assert not check(shop, "--input", inputs, "--rtol", "1e-4", "--atol", "1e-4", status=1)["passed"]
    edit_model(shop, scale(0.102))
    assert 'output "step"' in message_of(check(shop, "--input", inputs, status=1))


def test_large_weights_are_stored_once_and_watched(shop):
    model = parse("""g (float[N,200] x) => (float[?,200] y) {
        s = SequenceConstruct (x)  t = ConcatFromSequence <axis = 0> (s)  y = MatMul (t, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(RANDOM.standard_normal((200, 200), np.float32), "w"))
    build(shop, model)
    assert (shop.out / "original-graph.onnx").stat().st_size < 2000
    shop.model.unlink()
    assert check(shop)["whole_model"]["status"] == "passed"
    edit_model(shop, lambda model: setattr(model.graph.initializer[0], "raw_data", bytes(160000)))
    assert 'the weight "w" of model.onnx is no longer the original\'s' in message_of(check(shop, status=1))


def test_what_was_not_compared_has_not_passed(shop):
    spec = shutil.copytree(ROOT / "examples/soft_clip", shop.folder / "op") / "spec.yaml"
    spec.write_text(spec.read_text().replace("  reference: reference.py:forward\n", ""))
    model = parse("g (float[N] x) => (y) { y = acme.SoftClip <limit = 0.5> (x) }", acme=1)
    report = build(shop, model, "--spec", spec, status=3)
    assert (report["passed"], report["findings"], shop.report["passed"]) == (False, [], False)
    assert ["`reference`" in reason for reason in report["unchecked"]] == [True, True]
    assert shop.rewired.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT

    text = plugsmith("check", shop.out, "--device", DEVICE, "--no-engine", status=3).stdout
    assert "Not passed" in text
    assert check(shop, "--allow-unchecked")["passed"]
    assert build(shop, model, "--spec", spec, "--no-check")["passed"]
    zero = {"x": np.zeros(3, np.float32)}
    assert check(shop, "--input", shop.npz(zero), "--expect", shop.npz({"y": zero["x"]}, "y.npz"))["passed"]


def test_a_model_that_takes_no_generated_input_needs_the_users(shop):
    model = """g (float[N] x) => (float[?,?] y) <int64[2] shape = {-1, 1001}> {
        s = SequenceConstruct (x)  t = ConcatFromSequence <axis = 0> (s)  y = Reshape (t, shape) }"""
    (reason,) = build(shop, model, status=3)["unchecked"]
    assert reason.endswith("pass --input")
    assert build(shop, model, inputs={"x": np.ones(2002, np.float32)})["passed"]
    assert check(shop)["whole_model"]["inputs"] == ["generated inputs x:2002"]


def test_a_stock_plugin_is_compared_at_its_inputs(shop):
    model = WARP.replace("y = Relu (sampled)", "y = Reorg_TRT <stride = 1> (sampled)")
    report = build(shop, model, inputs=warp_inputs())
    assert (report["passed"], report["whole_model"]["inputs"]) == (True, ["--input"])
    expect = ["--input", shop.npz(warp_inputs()), "--expect", shop.npz({"y": np.zeros(1, np.float32)}, "y.npz")]
    (reason,) = check(shop, *expect, status=3)["unchecked"]
    assert '"y" in --expect follows from a plugin that cannot run here' in reason


def test_both_models_go_on_from_the_same_random_draws(shop):
    model = """g (float[N,4] x) => (int32[N,9] y) <int32 ten = {10}> {
        drawn = Multinomial <sample_size = 9> (x)  y = Mul (drawn, ten) }"""
    assert build(shop, model)["whole_model"]["notes"] == ["both models were given the same random draws"]
    edit_model(shop, lambda model: setattr(model.graph.node[-1], "op_type", "Add"))
    assert 'output "y"' in message_of(check(shop, status=1))


@pytest.mark.parametrize(
    "graph, flags, words",
    [
        ("(float[2] x) => (float[2] y) { y = Relu (x) }", [], "--stronglyTyped"),
        ("(float[2] x) => (float[2] y) { y = Relu (x) }", ["--trt", "10.3", "--fp16"], "--stronglyTyped"),
        ("(float[2] x) => (float[2] y) { y = Relu (x) }", ["--trt", "8.6", "--fp16"], "--fp16"),
        ("(float[2] x) => (float[2] y) { y = Relu (x) }", ["--trt", "11.0", "--fp16"], "--stronglyTyped"),
        ("(float16[2] x) => (float16[2] y) { y = Relu (x) }", ["--trt", "8.6"], "--fp16"),
        ("(float[N] x) => (float[N] y) { y = Relu (x) }", ["--trt", "8.6"], "--optShapes=x:2"),
        (
            "(float[N] x, int64[2] s) => (float[?,?] y) { y = Reshape (x, s) }",
            ["--opt-shapes", "x:6,s:2x3", "--max-shapes", "x:12,s:3x4"],
            "--stronglyTyped --minShapes=s:2x3,x:6 --optShapes=s:2x3,x:6 --maxShapes=s:3x4,x:12",
        ),
    ],
)
def test_the_printed_line_has_what_the_model_needs(shop, graph, flags, words):
    text = plugsmith("build", shop.save(f"g {graph}"), "-o", shop.out, *flags).stdout
    assert f"  trtexec --onnx={shop.out}/model.onnx {words}\n" in text
    assert f"trtexec --onnx=model.onnx {words} --saveEngine" in (shop.out / "README.md").read_text()


def test_the_printed_line_has_the_values_of_a_plugins_shape_input(shop):
    shop.save("g (float[1,4,16] x, int64[2] s) => (float[1,1,?,?] y) <int64[2] b = {2, 2}> { y = Col2Im (x, s, b) }")
    inputs = shop.npz({"x": np.ones((1, 4, 16), np.float32), "s": np.int64([5, 5])})
    for release in ("any", "8.6"):
        flags = ["--input", inputs, "--device", DEVICE, "--trt", release]
        assert " --optShapes=s:5x5\n" in plugsmith("build", shop.model, "-o", shop.out, *flags).stdout


def test_rounding_that_does_not_shrink_with_the_result_is_no_finding(shop):
    """The window's only value is 0.42 - 0.5 + 0.08, and the coordinates have more digits than float32."""
    graph = """g (float[1,1,H,4] x, int64 size) => (float[?] window, float[1,1,3,3] y)
        <float[8] box = {0, 0, 0.4, 0.6, 1, 1, 0.6, 0.8}, int64[4] sizes = {1, 1, 3, 3}> {
        window = BlackmanWindow (size)
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (x, box, "", sizes) }"""
    x = RANDOM.standard_normal((1, 1, 8209, 4), np.float32)
    assert build(shop, graph, "-t", "BlackmanWindow", inputs={"x": x, "size": np.array(1)})["passed"]


def test_real_indices_of_one_hot_are_cast_where_only_the_evaluator_runs(shop):
    model = parse("""g (float[N] x) => (float[N,3] y) <int64 depth = {3}, float[2] values = {0, 1}> {
        y = OneHot (x, depth, values) }""")
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    inputs = {"x": np.float32([-0.5, 1.7, -1])}
    assert build(shop, model, "-t", "OneHot", inputs=inputs)["passed"]
    assert shop.run(inputs)["y"].tolist() == np.eye(3).tolist()

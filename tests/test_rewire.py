"""What `build` does to a model, and that `run` then gives what the original gave."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import real_tensorrt
from support import (
    DEVICE,
    WARP,
    assert_close,
    error_of,
    json_of,
    onnxruntime_outputs,
    parse,
    plugsmith,
    profile_of,
    warp_inputs,
)

INPUTS = "float[N, C, H, W] x, float[N, A, B, 2] grid"
SQUARE = {"x": warp_inputs()["x"][:, :, :4, :4].copy(), "grid": warp_inputs()["grid"][:, :, :4].copy()}


def test_everything_else_stays_as_it_was(shop):
    model = parse(WARP)
    model.doc_string, model.producer_name, model.graph.node[1].doc_string = "about", "exporter", "kept"
    onnx.helper.set_model_props(model, {"author": "someone"})
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(5000.0), "unused"))
    before = shop.save(model).read_bytes()
    report = shop.build(None)
    assert shop.model.read_bytes() == before

    rewired = shop.rewired
    node = rewired.graph.node[0]
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    assert (node.name, node.op_type, node.domain) == ("sample", "PlugsmithGridSample", "plugsmith")
    assert (attributes["plugin_version"], attributes["plugin_namespace"].decode()) == (b"1", report["namespace"])
    assert [onnx.helper.printable_value_info(value) for value in rewired.graph.value_info] == [
        "%sampled[FLOAT, NxCxAxB]"
    ]

    node.CopyFrom(model.graph.node[0])
    del rewired.graph.value_info[:], rewired.opset_import[1]
    assert rewired == model


def test_selection(shop):
    model = parse(
        f"""g ({INPUTS}) => (float[N,C,A,B] a, float[N,C,A,B] b) {{
            [first] a = GridSample (x, grid)
            b = GridSample (x, grid)
        }}""",
        16,
    )
    assert shop.build(model, "-n", "first")["plugins"][0]["nodes"] == ["first"]
    assert shop.build(model, "-n", "b")["plugins"][0]["nodes"] == ["b"]
    assert shop.build(model, "--optimize")["plugins"][0]["nodes"] == ["first", "b"]
    assert 'did you mean "GridSample"' in plugsmith("build", shop.model, "-o", shop.out, "-t", "gridsample").stderr
    assert 'no node with "third"' in error_of("build", shop.model, "-o", shop.out, "-n", "third")


def test_model_that_needs_nothing_still_runs(shop):
    assert shop.build(WARP, "--trt", "11.2", engine=False)["plugins"] == []
    assert sorted(path.name for path in shop.out.iterdir()) == [
        "README.md",
        "model.onnx",
        "original-graph.onnx",
        "report.json",
    ]
    shop.assert_same_as_original(warp_inputs())
    assert "skipped" in plugsmith("check", shop.out).stdout


def test_unresolved_nodes_are_named_and_the_rest_is_built(shop):
    shop.save(WARP.replace("y = Relu (sampled)", "[odd] u = acme.Magic (sampled) [relu] y = Relu (u)"))
    flags = ["--device", DEVICE, "-t", "Relu", "--input", shop.npz(warp_inputs())]
    result = plugsmith("build", shop.model, "-o", shop.out, *flags, status=1)
    assert 'node "odd" (acme::Magic)' in result.stdout
    assert 'left to TensorRT: the type and the rank of "u" must be known' in result.stdout
    assert (shop.report["unresolved"], shop.report["native"]) == (["odd"], ["relu"])
    assert shop.report["plugins"][0]["check"]["status"] == "passed"


def test_unsorted_nodes_and_repeated_names(shop):
    model = parse(
        f"""g ({INPUTS}) => (float[N,C,A,B] y) {{
            [same] y = GridSample <mode = "cubic"> (first, grid)
            [same] first = GridSample <mode = "cubic"> (x, grid)
        }}"""
    )
    (plugin,) = shop.build(model)["plugins"]
    assert plugin["nodes"] == ["same", "same"]
    assert len({node.name for node in shop.rewired.graph.node}) == 2
    model.graph.node[0].name = "other"  # ONNX Runtime is less forgiving.
    assert_close(shop.run(warp_inputs()), onnxruntime_outputs(model, warp_inputs()))


@pytest.mark.parametrize("portable", [[], ["--portable"]])
def test_plugins_inside_if(shop, portable):
    model = f"""g ({INPUTS}, bool flag) => (float[N,C,A,B] y) <float two = {{2}}> {{
        doubled = Mul (x, two)
        y = If (flag) <
            then_branch = yes () => (float[N,C,A,B] a) {{ a = GridSample <mode = "cubic"> (doubled, grid) }},
            else_branch = no () => (float[N,C,A,B] c) {{ b = GridSample <mode = "cubic"> (x, grid) c = Add (b, two) }}>
    }}"""
    (*_, plugin) = shop.build(model, *portable, inputs={**warp_inputs(), "flag": np.array(True)})["plugins"]
    assert plugin["check"]["status"] == "passed"
    for flag in (True, False):
        shop.assert_same_as_original({**warp_inputs(), "flag": np.array(flag)})
    again = shop.build(shop.rewired, inputs={**warp_inputs(), "flag": np.array(True)})
    assert [len(plugin["nodes"]) for plugin in again["plugins"]] == [2]


def test_plugins_inside_loop(shop):
    model = """g (float[2,7,4,4] x, float[2,4,4,2] grid, int64 count) => (float[2,7,4,4] y) <bool yes = {1}> {
        y = Loop (count, yes, x) <body = step (int64 i, bool go, float[2,7,4,4] image)
                                        => (bool again, float[2,7,4,4] next) {
            again = Identity (go)
            next = GridSample <mode = "cubic", padding_mode = "border"> (image, grid)
        }>
    }"""
    shop.build(model, inputs={**SQUARE, "count": np.array(3)})
    for count in (3, 0):
        shop.assert_same_as_original({**SQUARE, "count": np.array(count)})


def test_loop_with_a_condition_and_a_scan_output(shop):
    model = """g (float[2,7,4,4] x, float[2,4,4,2] grid) => (float[2,7,4,4] y, float[K,2,7,4,4] all)
        <bool yes = {1}, int64 most = {5}, int64 two = {2}> {
        y, all = Loop (most, yes, x) <body = step (int64 i, bool go, float[2,7,4,4] image)
                                             => (bool again, float[2,7,4,4] next, float[2,7,4,4] seen) {
            again = Less (i, two)
            next = GridSample <mode = "cubic"> (image, grid)
            seen = Neg (next)
        }>
    }"""
    shop.build(model, inputs=SQUARE)
    shop.assert_same_as_original(SQUARE)


def test_plugins_inside_scan(shop):
    model = """g (float[2,7,4,4] x, float[2,3,4,4,2] grids) => (float[2,7,4,4] y, float[2,7,3,4,4] all) {
        y, all = Scan (x, grids) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [2],
            body = step (float[2,7,4,4] image, float[2,4,4,2] grid) => (float[2,7,4,4] next, float[2,7,4,4] seen) {
                next = GridSample <mode = "cubic"> (image, grid)
                seen = Neg (next)
            }>
    }"""
    inputs = {"x": SQUARE["x"], "grids": np.stack([SQUARE["grid"] * scale for scale in (1, -1, 0.5)], 1)}
    shop.build(model, inputs=inputs)
    shop.assert_same_as_original(inputs)


def test_scan_inputs_of_two_lengths_are_refused(shop):
    model = """g (float[S,2,7,6,5] xs, float[T,2,4,9,2] grids) => (float[S,2,7,4,9] ys) {
        ys = Scan (xs, grids) <num_scan_inputs = 2, body = step (float[2,7,6,5] x, float[2,4,9,2] grid)
            => (float[2,7,4,9] y) { y = GridSample <mode = "cubic"> (x, grid) }>
    }"""
    shop.build(model, "--no-check", engine=False)
    inputs = {"xs": np.zeros((1, 2, 7, 6, 5), np.float32), "grids": np.zeros((2, 2, 4, 9, 2), np.float32)}
    assert "one length, but have 1 and 2" in error_of(*shop.run_command(inputs))


def test_only_functions_with_a_replaced_node_are_inlined(shop):
    model = parse(
        f"""g ({INPUTS}) => (float[N,C,A,B] y) {{
            a = local.Outer <how = "cubic"> (x, grid)
            b = local.Outer <how = "nearest"> (x, grid)
            c = local.Native (x, grid)
            y = Sum (a, b, c)
        }}
        <domain: "local", opset_import: ["": 20, "local": 1]>
        Outer <how> (p, q) => (r) {{ r = local.Inner <kind: string = @how> (p, q) }}
        <domain: "local", opset_import: ["": 20]>
        Inner <kind> (p, q) => (r) {{ [inner] r = GridSample <mode: string = @kind> (p, q) }}
        <domain: "local", opset_import: ["": 20]>
        Native (p, q) => (r) {{ r = GridSample <mode = "nearest"> (p, q) }}""",
        21,  # Later than the functions', which ONNX allows where no node's meaning changes.
        local=1,
    )
    assert len(shop.build(model)["plugins"][0]["nodes"]) == 1
    assert list(shop.rewired.functions) == [model.functions[2]]
    shop.assert_same_as_original(warp_inputs())
    assert len(shop.build(model, "-n", "inner")["plugins"][0]["nodes"]) == 2


def test_portable_model_runs_without_the_library(shop):
    model = f"""g ({INPUTS}) => (float[N,C,A,B] y) {{
        a = GridSample <mode = "cubic"> (x, grid)
        b = GridSample <mode = "cubic"> (x, grid)
        c = GridSampler <interpolation_mode = 1> (x, grid)
        y = Sum (a, b, c)
    }}"""
    report = shop.build(model, "--portable")
    assert {plugin["name"]: plugin["nodes"] for plugin in report["plugins"]} == {
        "PlugsmithGridSample": ["a", "b"],
        "PlugsmithGridSample_1": ["c"],
    }
    assert_close(shop.run(warp_inputs()), onnxruntime_outputs(shop.out / "model.onnx", warp_inputs()))
    if real_tensorrt.available():
        assert real_tensorrt.build_engine(shop.out / "model.onnx", [], profile_of(warp_inputs()))["plugins"] == 0


def test_a_rewired_model_can_be_built_again(shop):
    shop.build(WARP)
    assert shop.scan(shop.rewired)[0]["remedy"] == "tuned"
    assert shop.build(shop.rewired, "--namespace", "again")["plugins"][0]["check"]["oracle"] == "onnxruntime"
    assert_close(shop.run(warp_inputs()), onnxruntime_outputs(parse(WARP), warp_inputs()))


def test_sequences_and_bfloat16_pass_between_stretches(shop):
    model = parse(
        f"""g ({INPUTS}) => (float[N,C,A,B] y) <int64 zero = {{0}}> {{
            held = SequenceConstruct (grid)
            narrow = Cast <to = 16> (x)
            first = GridSample <mode = "cubic"> (narrow, grid)
            again = SequenceAt (held, zero)
            second = GridSample <mode = "cubic"> (narrow, again)
            sum = Add (first, second)
            y = Cast <to = 1> (sum)
        }}""",
        22,
    )
    plugsmith("build", shop.save(model), "-o", shop.out, "--device", DEVICE)
    rewired = shop.rewired  # `build` takes the sequence out, so it is put back.
    second = [node for node in rewired.graph.node if node.domain == "plugsmith"][-1]
    second.input[1] = "later"
    rewired.graph.node.insert(
        list(rewired.graph.node).index(second), make_node("SequenceAt", ["kept", "at"], ["later"])
    )
    rewired.graph.node.insert(0, make_node("SequenceConstruct", ["grid"], ["kept"]))
    rewired.graph.node.insert(0, make_node("Constant", [], ["at"], value_int=0))
    onnx.save(rewired, shop.out / "model.onnx")
    expected = 2 * onnxruntime_outputs(parse(WARP.replace("Relu", "Identity")), warp_inputs())["y"]
    assert_close(shop.run(warp_inputs()), {"y": expected}, rtol=2**-7, atol=2**-6)


def test_names_stay_text(shop):
    hostile = 'a"b\\\n*/ ``` $(touch x) ${X} @KERNELS@ é\x1b[31m'
    model = parse(WARP)
    model.graph.node[0].name = hostile
    model.graph.output[0].name = model.graph.node[1].output[0] = "file/../y:0"
    shop.out = shop.folder / "a folder; é"
    report = shop.build(model, "--namespace", hostile)
    assert (report["plugins"][0]["nodes"], report["namespace"]) == ([hostile], hostile)
    shop.assert_same_as_original(warp_inputs())
    assert "\x1b" not in plugsmith("scan", shop.model, status=1).stdout + (shop.out / "README.md").read_text()
    assert json_of("check", shop.out, "--device", DEVICE)["passed"]

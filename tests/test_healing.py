"""`build` asks the installed TensorRT, here TensorRT-RTX or a simulated 8.6, and mends what that refuses."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest

import real_tensorrt
import simulated_tensorrt
from hidden_faults import IMAGES, sized_by_reals
from support import GENERATED, contents, error_of, json_of, parse, plugsmith

INPUTS = {"x": np.random.default_rng(0).standard_normal((2, 3, 3), np.float32)}

FAULTY = """
import os, re
from plugsmith import _engine

def build(model, *paths, **settings):
    if re.search(b'".{op_type}', open(model, "rb").read(), re.DOTALL):
        {statement}
    _engine.build(model, *paths, **settings)

_engine.FUNCTIONS["build"] = build
_engine.serve()
"""


def chain(length, **inserted):
    """`at7="Erf ({})"` has that in the place of the eighth of its harmless nodes."""
    steps = [inserted.get(f"at{index}", ("Tanh ({})", "Neg ({})")[index % 2]) for index in range(length)]
    nodes = " ".join(f"t{index + 1} = {step.format(f't{index}')}" for index, step in enumerate(steps))
    return f"""g (float[N,3,3] x) => (float[N,3,3] y) <int64 axis = {{1}}> {{
        t0 = Identity (x) {nodes} y = Identity (t{length}) }}"""


def build(shop, model, *flags, env=None, status=0):
    command = ["build", shop.save(model), "-o", shop.out, "--device", "cpu", *flags]
    return json_of(*command, env=real_tensorrt.environment("rtx") if env is None else env, status=status)


def blamed_in(report):
    return [(blame["node"], blame["op_type"]) for blame in report["healing"]["blamed"]]


@pytest.fixture
def faulty(shop):
    """Gives the environment of a TensorRT that runs a shell's command before it builds a model with that node type."""
    rtx = real_tensorrt.environment("rtx")

    def make(op_type, command="", statement=""):
        statement = statement or f'os.system("{command}")'
        (shop.folder / "faulty.py").write_text(FAULTY.format(op_type=op_type, statement=statement))
        python = shop.folder / "python"
        python.write_text(f"""#!/bin/sh
            export PYTHONPATH={rtx["PYTHONPATH"]} LD_LIBRARY_PATH={rtx["LD_LIBRARY_PATH"]}
            exec {sys.executable} {shop.folder}/faulty.py
        """)
        python.chmod(0o755)
        return {"PLUGSMITH_TENSORRT_PYTHON": str(python)}

    return make


def test_a_model_that_tensorrt_takes_is_built_once(shop):
    healing = build(shop, chain(4))["healing"]
    assert (healing["status"], healing["builds"], healing["blamed"]) == ("accepted", 1, [])
    assert build(shop, chain(4), "--no-engine")["healing"] is None


def test_what_the_parser_names_is_replaced_and_can_be_replayed(shop):
    model = parse(chain(9, at2="CumProd ({}, axis)", at6="CumProd ({}, axis)"), 26)
    report = build(shop, model, "--without-tables")
    assert blamed_in(report) == [("t3", "CumProd"), ("t7", "CumProd")]
    assert (report["healing"]["builds"], report["whole_model"]["status"]) == (2, "passed")

    healed = (shop.out / "model.onnx").read_bytes()
    again = build(shop, model, "--without-tables", "--replay", shop.out, env={})
    assert (again["healing"]["status"], blamed_in(again)) == ("replayed", blamed_in(report))
    assert (shop.out / "model.onnx").read_bytes() == healed
    assert "expected a report.json" in error_of("build", shop.model, "-o", shop.out, "--replay", shop.model)


def test_a_rewrite_comes_before_a_plugin(shop):
    model = "g (float[5] x) => (float[5] y) { y = Softmax (x) }"
    report = build(shop, model, "--without-tables")
    assert (blamed_in(report), report["rewritten"], report["plugins"]) == ([("y", "Softmax")], ["y"], [])


def test_a_node_in_a_function(shop):
    model = """g (int32[4] x) => (int32[4] y) { a = Neg (x) y = local.F (a) }
        <domain: "local", opset_import: ["": 20]> F (p) => (q) { [inner] q = BitwiseNot (p) }"""
    report = build(shop, parse(model, local=1), "--without-tables")
    assert (report["healing"]["status"], len(report["plugins"])) == ("accepted", 1)


def test_a_crash_is_found_by_bisection(shop, faulty):
    report = build(
        shop, chain(200, at137="Erf ({})"), "--input", shop.npz(INPUTS), env=faulty("Erf", "kill -SEGV $PPID")
    )
    assert blamed_in(report) == [("t138", "Erf")]
    assert "Segmentation fault" in report["healing"]["blamed"][0]["reason"]
    assert report["healing"]["builds"] <= 2 + math.ceil(math.log2(202))
    assert [plugin["nodes"] for plugin in report["plugins"]] == [["t138"]]
    shop.assert_same_as_original(INPUTS)


def test_what_the_parser_says_twice_without_a_name_holds_for_the_whole_type(shop, faulty):
    """As TensorRT 8.6 does of RoiAlign, if its library of plugins is missing."""
    model = chain(60, **{f"at{index}": "Erf ({})" for index in range(5, 60, 10)})
    environment = faulty("Erf", statement='raise _engine.ParserError("Unable to open library", [])')
    report = build(shop, model, "--input", shop.npz(INPUTS), env=environment)
    assert [op_type for _, op_type in blamed_in(report)] == ["Erf"] * 6
    assert report["healing"]["builds"] <= 3 + 2 * math.ceil(math.log2(62))


def test_parts_without_quantized_layers_are_built_without_int8(shop):
    steps = {
        "at5": "Acosh ({})",
        "at10": "QuantizeLinear ({}, scale, zero)",
        "at11": "DequantizeLinear ({}, scale, zero)",
    }
    model = chain(12, **steps).replace("int64 axis = {1}", "float scale = {0.25}, int8 zero = {0}")
    flags = ["--trt", "8.6", "--no-check", "--input", shop.npz(INPUTS)]
    report = build(shop, parse(model, 17), *flags, env=simulated_tensorrt.environment(shop.folder, "8.6.1"))
    assert (report["healing"]["status"], blamed_in(report)) == ("accepted", [("t6", "Acosh")])


def test_a_fusion_that_tensorrt_8_cannot_compile_is_built_without_its_preview(shop):
    flag = " --preview=-fasterDynamicShapes0805"
    flags = ["--without-tables", "--input", shop.npz(IMAGES[0]), "--max-shapes", "x:7x6x8"]
    environment = simulated_tensorrt.environment(shop.folder, "8.6.1")
    report = build(shop, sized_by_reals(), "--trt", "8.6", *flags, env=environment)
    assert (report["healing"]["faster_dynamic_shapes"], report["healing"]["builds"]) == (False, 3)
    assert (blamed_in(report), report["engine"]["status"]) == ([], "passed")
    assert flag in (shop.out / "README.md").read_text()

    for release in ("8.6", "10.3"):
        build(shop, sized_by_reals(), "--trt", release, *flags, "--replay", shop.out, env={})
        assert (flag in (shop.out / "README.md").read_text()) == (release == "8.6")


def test_what_only_tensorrt_rtx_lacks_is_left_alone(shop):
    model = "g (int32[4] x) => (int64[1,K] y) { flipped = BitwiseNot (x) y = NonZero (flipped) }"
    report = build(shop, model, "--without-tables")
    assert (report["healing"]["status"], blamed_in(report)) == ("accepted", [("flipped", "BitwiseNot")])
    assert "NonZero" in {node.op_type for node in shop.rewired.graph.node}


@pytest.mark.parametrize(
    "command, words",
    [
        ("echo the last line; kill -SEGV $PPID", "TensorRT died (Segmentation fault) when it was asked to build;"),
        ("echo the last line; kill -KILL $PPID", "died (Killed)"),
    ],
)
def test_a_tensorrt_that_always_dies_leaves_the_old_folder(shop, faulty, command, words):
    build(shop, GENERATED, "--no-engine", "--no-check")
    old = contents(shop.out)
    report = build(shop, chain(2), env=faulty("(Identity|Relu)", command), status=1)
    (finding,) = report["findings"]
    assert finding["kind"] == "engine"
    assert words in finding["message"]
    assert Path(report["healing"]["log"]).read_text().endswith("the last line\n")
    assert contents(shop.out) == old


def test_a_hang_ends_with_its_time(shop, faulty):
    flags = ["--engine-timeout", "5", "--heal-timeout", "0"]
    (finding,) = build(shop, chain(2), *flags, env=faulty("Identity", "exec sleep 9 3>&-"), status=1)["findings"]
    assert "hung for 5 s" in finding["message"]
    assert "--heal-timeout" in finding["message"]


def test_without_shapes_that_the_model_takes_only_the_parser_is_asked(shop):
    model = "g (float[N] x) => (float[7,11,13] y) <int64[3] shape = {7, 11, 13}> { y = Reshape (x, shape) }"
    assert build(shop, model)["healing"]["status"] == "parsed"
    assert build(shop, model, "--opt-shapes", "x:1001")["healing"]["status"] == "accepted"


def test_a_tensorrt_of_another_target_is_not_asked(shop):
    command = ["build", shop.save(chain(2)), "-o", shop.out, "--trt", "8.6"]
    assert "was not asked: it is not a release" in plugsmith(*command, env=real_tensorrt.environment("rtx")).stdout


def test_an_input_that_is_also_an_output_is_renamed_in_the_profile(shop):
    model = shop.save("g (float[N] x) => (float[N] x, float[N] y) { y = Relu (x) }")
    flags = ["--device", "cpu", "--opt-shapes", "x:3"]
    printed = plugsmith("build", model, "-o", shop.out, *flags, env=real_tensorrt.environment("rtx")).stdout
    assert "builds the model" in printed
    assert "--optShapes=__x:3" in printed


def test_a_blamed_loop_with_a_fixed_count_is_unrolled(shop):
    graph = """g (float[N] x) => (float[N] y) <int64 count = {3}> {
        [steps] y = Loop (count, "", x) <body = b (int64 i, bool going, float[N] a) => (bool more, float[N] b) {
            more = Constant <value = bool {1}> ()  b = Sin (a) }> }"""
    report = shop.build(graph, engine=False)
    blame = {"node": "steps", "op_type": "Loop", "verdict": "refused", "reason": "it says so", "cure": "rewrite"}
    (shop.out / "report.json").write_text(json.dumps(report | {"healing": {"blamed": [blame]}}))
    shop.build(graph, "--replay", shop.out, engine=False)
    assert [node.op_type for node in shop.rewired.graph.node].count("Sin") == 3
    shop.assert_same_as_original({"x": np.float32([0.5, 2])})

"""Deformable attention that an exporter has written as standard nodes."""

import collections

import numpy as np
import onnx
import pytest
from decomposed import LEVELS, attention_inputs, chain

from support import assert_close, onnxruntime_outputs, parse, plugsmith

ODD = {"levels": [(5, 7), (3, 2), (1, 4)], "heads": 3, "channels": 4}
STEPS = ["sample0", "sample1", "sample2", "weigh", "sum"]

BY_HEAD = "by_head = Transpose <perm = [0, 2, 1, 3]> (weights)"


def edited(*texts):
    """Each text is followed by what takes its place."""
    return {"edits": list(zip(texts[::2], texts[1::2], strict=True))}


def with_softmax(axis):
    return edited(BY_HEAD, f"soft = Softmax <axis = {axis}> (weights) {BY_HEAD.replace('weights', 'soft')}")


FORMS = {
    "uneven points": {**ODD, "style": "dfine", "points": (3, 6, 3)},
    "one level": {"levels": [(6, 9)], "points": (4,), "style": "dfine"},
    "sizes from an input": {**ODD, "sizes_given": True},
    "softmax": with_softmax(-1),
    "softmax over heads": with_softmax(2),
    "grids as inputs": edited("Sub (doubled, like_one)", "Identity (places)"),
    "joined heads": edited("[N, 84, 2, 8] value", "[N, 84, 16] value", "[0, 2, 3, 1]", "[0, 2, 1]"),
    "weights first": edited("Mul (samples, shares)", "Mul (shares, samples)"),
    "planar output": edited("Transpose <perm = [0, 2, 1]>", "Relu", "keepdims = 0> (terms", "keepdims = 1> (terms"),
}

NEAR_MISSES = {
    "aligned corners": {"sampling": "<align_corners = 1>"},
    "border": {"sampling": '<padding_mode = "border">'},
    "nearest": {"sampling": '<mode = "nearest">'},
    "one level aligned": edited("sampled2 = GridSample", "sampled2 = GridSample <align_corners = 1>"),
    "grids of other levels": edited("(plane1, grid1)", "(plane1, grid2)", "(plane2, grid2)", "(plane2, grid1)"),
    "points before levels": edited(", fourth)", ", last)", "Concat <axis = 3>", "Concat <axis = 4>"),
    "weights of other heads": edited(BY_HEAD, "by_head = Identity (weights)"),
    "channels of other heads": edited("[0, 2, 3, 1]> (part1)", "[0, 3, 2, 1]> (part1)"),
    "a step between": edited("Mul (samples,", "Mul (kept,", BY_HEAD, f"kept = Relu (samples) {BY_HEAD}"),
    "samples that are an output": edited("?] y)", "?] y, float[?, ?, ?, ?] sampled1)"),
}


def op_types(model):
    return collections.Counter(node.op_type for node in model.graph.node)


def inputs_for(form, batch=2):
    inputs = attention_inputs(
        batch, **{key: form[key] for key in ("levels", "heads", "channels", "points") if key in form}
    )
    return inputs | ({"sizes": np.array(form["levels"])} if form.get("sizes_given") else {})


def test_it_is_slow_and_replaced_only_on_request(shop):
    nodes = shop.scan(parse(chain(), 16))
    assert [(node["name"], node["verdict"], node["remedy"]) for node in nodes] == [
        (name, "slow", "tuned") for name in STEPS
    ]
    assert "-o out --optimize" in plugsmith("scan", shop.model).stdout
    assert shop.build(None, engine=False)["plugins"] == []
    assert op_types(shop.rewired)["GridSample"] == 3

    (plugin,) = shop.build(None, "--optimize", inputs=attention_inputs())["plugins"]
    assert (plugin["name"], plugin["nodes"], plugin["check"]["status"]) == ("PlugsmithDeformAttention", STEPS, "passed")
    assert [node.op_type for node in shop.rewired.graph.node if node.op_type != "Constant"] == [plugin["name"]]
    for batch in (1, 2):
        shop.assert_same_as_original(attention_inputs(batch))


def test_a_graver_verdict_comes_first(shop):
    nodes = shop.scan(parse(chain(sampling='<mode = "linear">'), 20))
    assert {node["name"]: node["verdict"] for node in nodes} == dict(
        zip(STEPS, ["wrong"] * 3 + ["slow"] * 2, strict=True)
    )


def test_other_forms_are_replaced(shop):
    joined, inputs = None, {}
    for index, form in enumerate(FORMS.values()):
        model = onnx.compose.add_prefix(parse(chain(**form), 16), f"f{index}_")
        joined = onnx.compose.merge_models(joined, model, []) if joined else model
        inputs |= {f"f{index}_{name}": array for name, array in inputs_for(form, 3).items()}
    flat = f"f{list(FORMS).index('joined heads')}_value"
    inputs[flat] = inputs[flat].reshape(3, 84, 16)
    shop.build(joined, "--optimize", inputs=inputs, engine=False)
    counts = op_types(shop.rewired)
    assert (counts["PlugsmithDeformAttention"], counts["Softmax"]) == (len(FORMS), 1)
    assert not [name for name in counts if "GridSample" in name]
    shop.assert_same_as_original(inputs)


def test_its_weights_do_not_count_as_coordinates(shop):
    model = chain(**edited(BY_HEAD, f"squares = Mul (weights, weights) {BY_HEAD.replace('weights', 'squares')}"))
    report = shop.build(parse(model, 16), "--optimize", "--fp16", engine=False)
    assert [entry for entry in report["kept_in_float32"] if entry["reason"].startswith("coordinates")] == []


def test_it_is_found_in_float16_at_real_sizes(shop):
    levels = [(100, 167), (50, 84), (25, 42), (13, 21)]
    model = chain(levels, heads=8, channels=32, points=(4,) * 4, element="float16", queries=22223)
    assert [node["verdict"] for node in shop.scan(parse(model, 16))].count("slow") == 6


def test_it_is_found_in_a_function(shop):
    body = parse(chain(), 16)
    parts = parse(chain(**edited("Reshape (joined", "layers.View (joined")), 16, layers=1)
    function = onnx.helper.make_function(
        "layers", "Attend", ["value", "places", "weights"], ["y"], parts.graph.node, parts.opset_import
    )
    view = onnx.parser.parse_function(
        '<domain: "layers", opset_import: ["": 16]> View (a, s) => (b) {b = Reshape (a, s)}'
    )
    model = parse(chain().partition("{")[0] + "{ y = layers.Attend (value, places, weights) }", 16, layers=1)
    model.functions.extend([view, function])
    assert [node["verdict"] for node in shop.scan(model)] == ["slow"] * len(STEPS)
    shop.build(model, "--optimize", inputs=attention_inputs())
    assert op_types(shop.rewired)["PlugsmithDeformAttention"] == 1
    assert_close(shop.run(attention_inputs()), onnxruntime_outputs(body, attention_inputs()))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left_alone(shop, name):
    model = parse(chain(LEVELS, **NEAR_MISSES[name]), 16)
    assert onnxruntime_outputs(model, attention_inputs())["y"].shape == (2, 5, 16)
    assert shop.scan(model) == []

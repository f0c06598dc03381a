"""Local functions, as plugsmith inlines them and as TensorRT would. The right values are ONNX Runtime's."""

import numpy as np
import pytest

import real_tensorrt
from support import error_of, parse

LOCAL = '<domain: "local", opset_import: ["": 20, "local": 1]>'
X = {"x": np.float32([[[-2, 0], [0, 3]]])}


def model_with(nodes, *functions, outputs="y", opset=20):
    bodies = "\n".join(text if text.startswith("<") else f"{LOCAL} {text}" for text in functions)
    return parse(f"g (float[1,2,2] x) => ({outputs}) {{ {nodes} }}\n{bodies}", opset, local=1)


def test_defaults_reach_nested_calls_and_subgraphs(shop):
    model = model_with(
        """plain = local.Leak (x) given = local.Leak <slope = 0.25> (x)
        passed = local.Pass (x) replaced = local.Replace (x) branched = local.Branch (x) bare = local.Bare (x)
        all = Concat <axis = 0> (plain, given, passed, replaced, branched, bare) y = Det (all)""",
        "Leak <slope: float = 0.5> (p) => (r) { r = LeakyRelu <alpha: float = @slope> (p) }",
        "Pass <slope> (p) => (r) { r = local.Leak <slope: float = @slope> (p) }",
        "Replace <own: float = 2.0> (p) => (r) { r = local.Leak <slope: float = @own> (p) }",
        """Branch <slope: float = 3.0> (p) => (r) {
            yes = Constant <value = bool {1}> ()
            r = If (yes) <then_branch = a () => (float[1,2,2] t) { t = LeakyRelu <alpha: float = @slope> (p) },
                          else_branch = b () => (float[1,2,2] t) { t = Neg (p) }>
        }""",
        "Bare <slope> (p) => (r) { r = LeakyRelu <alpha: float = @slope> (p) }",
        outputs="float[6] y",
    )
    shop.build(model, inputs=X)
    assert not shop.rewired.functions
    np.testing.assert_allclose(shop.run(X)["y"], -6 * np.float32([0.5, 0.25, 0.5, 2, 3, 0.01]), rtol=1e-6)


def test_absent_inputs_and_outputs_overloads_and_the_callers_names(shop):
    model = model_with(
        """one = Constant <value = float {1}> ()
        short = local.Bound (x) upper = local.Bound (x, "", one)
        unused, second = local.Pair (x) first = local.Pair (upper)
        negative = local.Twin:a (x) positive = local.Twin:b (x)
        y = Concat <axis = 0> (short, upper, second, first, negative, positive)""",
        "Bound (p, low, high) => (r) { r = Clip (p, low, high) }",
        "Pair (x) => (one, y) { one = Neg (x) y = Add (one, one) }",
        '<domain: "local", overload: "a", opset_import: ["": 20]> Twin (p) => (r) { r = Neg (p) }',
        '<domain: "local", overload: "b", opset_import: ["": 19]> Twin (p) => (r) { r = Abs (p) }',
        outputs="float[6,2,2] y",
    )
    (call,) = [node for node in model.graph.node if "unused" in node.output]
    call.output[0] = ""
    assert [(node["name"], node["verdict"], node["remedy"]) for node in shop.scan(model)] == [
        *((name, "refused", "rewrite") for name in ("short", "upper")),
        *((name, "wrong", "rewrite") for name in ("first", "negative", "positive")),
    ]
    shop.build(None, inputs=X)
    x = X["x"]
    wanted = np.concatenate([x, np.minimum(x, 1), -2 * x, -np.minimum(x, 1), -x, abs(x)])
    np.testing.assert_array_equal(shop.run(X)["y"], wanted)


@pytest.mark.parametrize(
    "call, function",
    [
        ("local.F (flat)", "F (x) => (r) { r = Neg (x) }"),
        ("local.Relu (flat)", "Relu (p) => (r) { r = Concat <axis = 0> (p, p) }"),
    ],
)
def test_tensorrt_gets_the_shapes_of_calls_that_it_would_misread(shop, call, function):
    shop.build(model_with(f"flat = Flatten (x) y = {call}", function), inputs=X)
    assert not shop.rewired.functions
    shop.assert_same_as_original(X)
    if real_tensorrt.available():
        assert shop.engine({})["outputs"] == [list(shop.run(X)["y"].shape)]


def test_a_node_that_means_something_else_at_the_models_opset_is_refused(shop):
    function = '<domain: "local", opset_import: ["": 11]> F (p) => (r) { [soft] r = Softmax <axis = 1> (p) }'
    error = error_of("scan", shop.save(model_with("y = local.F (x)", function)))
    assert error.startswith('node "soft" (Softmax) in function "local::F": it must mean the same')

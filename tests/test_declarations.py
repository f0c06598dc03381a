"""Declared shapes that the inputs do not imply. The right values are ONNX Runtime's, without the declarations."""

import re

import numpy as np
import onnx
import pytest

from support import assert_close, error_of, onnxruntime_outputs, parse

ROWS = {"x": np.arange(15, dtype=np.float32).reshape(5, 3)}
RESTACK = "parts = SplitToSequence (t) y = ConcatFromSequence <axis = 0> (parts)"


def shapes_of(values):
    return {
        value.name: [d.dim_param or d.dim_value or None for d in value.type.tensor_type.shape.dim] for value in values
    }


@pytest.mark.parametrize(
    "graph",
    [
        f"(float[N,3] x) => (float[M,3] y) <float[2,3] t> {{ t = Relu (x) {RESTACK} }}",
        f"(float[N,3] x) => (float[M,3] y, float[2,3] t) {{ t = Concat <axis = 0> (x, x) {RESTACK} }}",
        f"(float[5,3] x) => (int64[M,2] y) <int64[4,2] t> {{ u = NonZero (x) t = Transpose (u) {RESTACK} }}",
        f"""(float[N,3] x) => (float[M,3] z) <int64 trips = {{1}}> {{
            z = Loop (trips, "", x) <body = b (int64 i, bool c, float[2,3] t) => (bool d, float[M,3] y) {{
                d = Identity (c) {RESTACK} }}> }}""",
        f"""(float[N,3] x, bool c) => (float[M,3] y) {{
            t = If (c) <then_branch = a () => (float[2,3] p) {{ p = Relu (x) }},
                        else_branch = b () => (float[2,3] q) {{ q = Neg (x) }}> {RESTACK} }}""",
    ],
)
def test_a_sequence_is_not_unrolled_by_a_declared_length(shop, graph):
    inputs = ROWS | ({"c": np.array(True)} if "bool c) =>" in graph.split("{")[0] else {})
    shop.build(f"g {graph}", inputs=inputs, engine=False)
    undeclared = re.sub(r"\[[24],[23]\]", "[?,?]", graph)
    assert_close(shop.run(inputs), onnxruntime_outputs(parse(f"g {undeclared}"), inputs))


def test_stale_declarations_reach_neither_plugins_nor_the_rewired_model(shop):
    text = """g (float[N,3] x) => (float[{0},3] y, float[{0},3] looped, float[{1},3] twice) <int64 trips = {{2}}{2}> {{
        t = Relu (x) flat = Flatten <axis = 0> (t) back = Shape (t) u = Reshape (flat, back)
        y = Erf (u)
        twice = Concat <axis = 0> (y, y)
        looped = Loop (trips, "", t) <body = b (int64 i, bool c, float[{0},3] v) => (bool d, float[{0},3] w) {{
            d = Identity (c) w = Erf (v) }}>
    }}"""
    stale = parse(text.format(2, 4, ", float[2,3] t, float16[6] flat, float[N,N] u"))
    shop.build(stale, "-t", "Erf", inputs=ROWS)
    graph = shop.rewired.graph
    assert shapes_of(graph.output) == {"y": ["N", 3], "looped": ["N", 3], "twice": [None, 3]}
    assert shapes_of(graph.value_info).items() >= {"t": ["N", 3], "flat": [1, None], "u": ["N", 3]}.items()
    assert_close(shop.run(ROWS), onnxruntime_outputs(parse(text.format("N", "M", "")), ROWS))


def test_a_fixed_input_that_was_edited_wins(shop):
    shop.build(f"g (float[5,3] x) => (float[2,3] y) <float[2,3] t> {{ t = Relu (x) {RESTACK} }}", inputs=ROWS)
    np.testing.assert_array_equal(shop.run(ROWS)["y"], ROWS["x"])


def test_what_a_loop_keeps_and_what_an_unknown_node_declares_is_known(shop):
    model = parse(
        f"""g (float[N,3] x) => (float[M,3] y) <float[2,3] s, int64 trips = {{2}}> {{
            s = vendor.Unknown (x)
            t = Loop (trips, "", s) <body = b (int64 i, bool c, float[A,B] v) => (bool d, float[A,B] w) {{
                d = Identity (c) w = Neg (v) }}> {RESTACK} }}""",
        vendor=1,
    )
    assert {node["op_type"]: node["remedy"] for node in shop.scan(model)}["ConcatFromSequence"] == "rewrite"


def test_a_carried_value_that_grows_is_refused_whatever_is_declared(shop):
    (node,) = shop.scan("""g (float[2] x) => (float[M] y) <int64 trips = {2}> {
        y = Loop (trips, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Constant <value = bool {1}> () w = Concat <axis = 0> (v, v) }> }""")
    assert node["reason"] == "TensorRT needs carried values to keep their shape"


def test_an_initializer_is_a_constant_though_listed_as_an_input(shop):
    model = parse("""g (float[5,3] x, int64 size) => (float[A,3] y) <int64 first = {0}> {
        parts = SplitToSequence (x, size) y = SequenceAt (parts, first) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2), "size"))
    shop.build(model, inputs=ROWS)
    shop.assert_same_as_original(ROWS)
    assert 'no input "size"' in error_of(*shop.run_command({**ROWS, "size": np.array(3)}))

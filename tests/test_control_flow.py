"""If, Loop and sequences in the forms that TensorRT refuses. ONNX Runtime gives the values."""

import numpy as np
import pytest

from rewriting import build_without_library, normal, types_in
from support import parse

CONSTANTS = """<bool yes = {1}, int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] second = {1},
    int64[1] third = {2}, int64 endless = {9223372036854775807}, int64 four = {4}, float limit = {50}>"""
ROWS = [{"x": normal(3, 4)}, {"x": normal(5, 4)}]


def model(body, inputs="float[N,4] x", output="float[] y", opset=17):
    return parse(
        f"g ({inputs}) => ({output}) {CONSTANTS} {{ shape = Shape (x) rows = Gather (shape, zero) {body} }}", opset
    )


def loop(head, states, body, results):
    """`head` is the outputs and the inputs. Unless the body says otherwise, the condition stays as it is."""
    body += "" if "goes_on =" in body else " goes_on = Identity (going)"
    return f"{head} <body = body (int64 i, bool going{states}) => (bool goes_on, {results}) {{ {body} }}>"


def test_a_traced_squeeze(shop):
    graph = """g (float[N,3,H,W] x) => (float[] y) <float[1,3,1,1] w = {1,2,3}, float[4] twice = {1,1,2,2},
        int64[1] axis = {1}, int64[1] one = {1}> {
        a = Conv (x, w)  b = Resize (a, "", twice)  shape = Shape (b)  extent = Gather (shape, axis)
        is = Equal (extent, one)
        y = If (is) <then_branch = t () => (float[] p) { p = Squeeze (b, axis) },
                     else_branch = e () => (float[] q) { q = Identity (b) }> }"""
    build_without_library(shop, parse(graph, 17), {"x": normal(1, 3, 2, 5)}, {"x": normal(2, 3, 4, 3)})
    assert "If" not in types_in(shop.rewired)


def test_a_condition_that_compares_an_extent_with_itself(shop):
    """As DeBERTa's queries and keys."""
    body = """other = Neg (x)  its_shape = Shape (other)  its_rows = Gather (its_shape, zero)
        is = Equal (rows, its_rows)
        y = If (is) <then_branch = t () => (float[] p) { p = Unsqueeze (x, front) },
                     else_branch = e () => (float[] q) { q = Abs (other) }>"""
    build_without_library(shop, model(body), *ROWS)


def test_branches_of_different_shapes_are_both_computed(shop):
    body = """is = Less (rows, four)
        y = If (is) <then_branch = t () => (float[] p) { p = Concat <axis = 0> (x, x) },
                     else_branch = e () => (float[] q) { q = Slice (x, front, third, second) }>"""
    build_without_library(shop, model(body), *ROWS)


def test_branches_of_different_ranks_that_are_both_taken_are_unresolved(shop):
    body = """is = Less (rows, four)
        y = If (is) <then_branch = t () => (float[] p) { p = Unsqueeze (x, front) },
                     else_branch = e () => (float[] q) { q = Neg (x) }>"""
    (found,) = shop.scan(model(body))
    assert (found["remedy"], "equal ranks" in found["advice"]) == ("none", True)


def test_nms_inside_an_if_comes_out(shop):
    graph = """g (float[1,N,4] boxes, float[1,1,N] scores, bool none) => (int64[M,3] y) <int64[1] most = {3}> {
        y = If (none) <then_branch = t () => (int64[0,3] p) { p = Constant <value = int64[0,3] {}> () },
                       else_branch = e () => (int64[M,3] q) { high = Abs (scores)
                           q = NonMaxSuppression (boxes, high, most) }> }"""
    cases = [{"boxes": normal(1, 6, 4), "scores": normal(1, 1, 6), "none": np.array(none)} for none in (False, True)]
    shop.build(graph, "--optimize", inputs=cases[0])
    assert "If" not in types_in(shop.rewired)
    for inputs in cases:
        shop.assert_same_as_original(inputs)


GREEDY = "best = ReduceMax <axes = [1]> (tokens) next = Add (best, i) longer = Concat <axis = 1> (tokens, next)"


@pytest.mark.parametrize("count, stays_a_loop", [("four", False), ("rows", True)])
def test_decoding_reads_all_that_it_has_appended(shop, count, stays_a_loop):
    body = loop(f"y = Loop ({count}, yes, x)", ", int64[] tokens", GREEDY, "int64[] longer")
    cases = [{"x": np.arange(rows * 2).reshape(rows, 2)} for rows in (3, 5)]
    build_without_library(shop, model(body, "int64[N,2] x", "int64[] y"), *cases)
    assert ("Loop" in types_in(shop.rewired)) == stays_a_loop


def test_appending_becomes_a_scan_output(shop):
    step = "row = Gather (x, i) column = Unsqueeze (row, second) longer = Concat <axis = 1> (all, column)"
    body = "start = Transpose (x) " + loop("y = Loop (rows, yes, start)", ", float[] all", step, "float[] longer")
    build_without_library(shop, model(body), *ROWS)
    assert "Where" not in types_in(shop.rewired)


def test_the_count_that_a_condition_implies(shop):
    step = "row = Gather (x, k) next = Add (k, one) goes_on = Less (next, rows)"
    body = loop("last, y = Loop (endless, yes, zero)", ", int64 k", step, "int64 next, float[] row")
    build_without_library(shop, model(body), *ROWS)
    assert types_in(shop.rewired).count("Loop") == 1


def test_a_loop_that_only_its_values_end_is_counted_first(shop):
    step = """twice = Add (state, state) out = Neg (twice) size = ReduceL1 <keepdims = 0> (twice)
        goes_on = Less (size, limit)"""
    body = loop('last, y = Loop ("", yes, x)', ", float[] state", step, "float[] twice, float[] out")
    build_without_library(shop, model(body), *ROWS)


def test_an_iteration_without_a_trip_count(shop):
    step = "twice = Add (state, state) goes_on = Less (i, four)"
    build_without_library(shop, model(loop('y = Loop ("", yes, x)', ", float[] state", step, "float[] twice")), *ROWS)


def test_sequences_that_a_loop_reads_and_fills(shop):
    step = "row = SequenceAt (parts, i) out = Tanh (row) longer = SequenceInsert (list, out)"
    body = "parts = SplitToSequence <keepdims = 0> (x) count = SequenceLength (parts) empty = SequenceEmpty () "
    body += loop("full = Loop (count, yes, empty)", ", seq(float[]) list", step, "seq(float[]) longer")
    build_without_library(shop, model(body + " y = ConcatFromSequence <axis = 1, new_axis = 1> (full)"), *ROWS)


def test_a_sequence_of_different_shapes_at_a_position_from_the_data(shop):
    body = "part = Slice (x, second, third) list = SequenceConstruct (x, part) y = SequenceAt (list, at)"
    cases = [inputs | {"at": np.array(at)} for inputs, at in zip(ROWS, (0, -1), strict=True)]
    build_without_library(shop, model(body, "float[N,4] x, int64 at"), *cases)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("opset", [11, 17])
def test_resizing_to_each_box_and_pasting(shop, mode, opset):
    """As Mask R-CNN and Keypoint R-CNN do."""
    unsqueeze = "Unsqueeze (mask, front)" if opset >= 13 else "Unsqueeze <axes = [0]> (mask)"
    step = f"""mask = Gather (x, i) image = {unsqueeze} size = Gather (sizes, i)
        resized = Resize <mode = "{mode}"> (image, none, none, size) room = Sub (page, size)
        pads = Concat <axis = 0> (room, nothing) pasted = Pad (resized, pads) longer = Concat <axis = 0> (all, pasted)
        flat = Reshape (resized, vector) peak = ArgMax <axis = 1> (flat)"""
    graph = f"""g (float[N,1,3,3] x, int64[N,4] sizes) => (float[] y, int64[] peaks)
        <bool yes = {{1}}, int64 zero = {{0}},
        int64[1] front = {{0}}, float[0] none = {{}}, int64[4] page = {{1,1,9,9}},
        int64[4] nothing = {{0,0,0,0}},
        float[0,1,9,9] start = {{}}, int64[2] vector = {{1,-1}}> {{ shape = Shape (x) rows = Gather (shape, zero)
        {loop("y, peaks = Loop (rows, yes, start)", ", float[] all", step, "float[] longer, int64[1,1] peak")} }}"""
    cases = [
        {"x": normal(len(sizes), 1, 3, 3), "sizes": np.int64([[1, 1, *size] for size in sizes])}
        for sizes in ([[7, 2]], [[2, 2], [1, 5], [5, 8]])
    ]
    if mode == "linear":  # Its border is flat, and so ties.
        graph = graph.replace("ArgMax <axis = 1> (flat)", "Shape (flat)").replace("int64[1,1] peak", "int64[2] peak")
    build_without_library(shop, parse(graph, opset), *cases)


def test_selections_of_varying_length_inside_a_loop(shop):
    step = """row = Gather (x, i) nothing = Sub (limit, limit) is = Greater (row, nothing)
        some = Compress <axis = 0> (row, is) where = NonZero (is) real = Cast <to = 1> (where)
        product = Mul (real, some) out = ReduceSum <keepdims = 0> (product)"""
    build_without_library(shop, model(loop("y = Loop (rows, yes)", "", step, "float out")), *ROWS)


def test_a_varying_shape_without_a_rule_is_named(shop):
    step = "end = Unsqueeze (i, front) part = Slice (x, front, end) all = Unique (part) out = ReduceSum (all)"
    nodes = shop.scan(model(loop("y = Loop (rows, yes)", "", step, "float[] out")))
    assert any(one["remedy"] == "none" and "(Unique)" in one["advice"] for one in nodes)


def test_a_squeeze_without_axes_in_a_branch_that_is_never_taken(shop):
    """As PyTorch's exporter writes for a scatter. The parser reads that branch too."""
    graph = """g (float[N] x, int64[1] size) => (float[?] y) <int64 zero = {0}> {
        wide = Expand (x, size)  shape = Shape (wide)  rank = Size (shape)  is_scalar = Equal (rank, zero)
        y = If (is_scalar) <then_branch = t () => (float[] p) { p = Squeeze (wide) },
                            else_branch = e () => (float[] q) { q = Identity (wide) }> }"""
    assert [(one["name"], one["remedy"]) for one in shop.scan(graph, "--trt", "10.3")] == [("p", "rewrite")]


def test_a_node_that_is_refused_only_in_its_branch_is_reported_when_that_is_inlined(shop):
    graph = """g (float[3,N] x) => (float[3,N] y) <bool yes = {1}, int64 three = {3}> {
        y = If (yes) <else_branch = e () => (float[3,N] q) { q = Neg (x) }, then_branch = t () => (float[3,N] p) {
            p = Loop (three, yes, x) <body = b (int64 i, bool going, float[3,N] a) => (bool more, float[3,N] b) {
                more = Identity (going)  b = Add (a, x) }> }> }"""
    assert [(one["name"], one["remedy"]) for one in shop.scan(graph)] == [("p", "rewrite")]

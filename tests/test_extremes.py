"""Lowerings on values that overflow narrow accumulators, and on empty tensors, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from interpreter import interpret
from support import assert_close, onnxruntime_outputs, parse

TYPES = {"float32": "float"}


def assert_interpreted_as_onnx_runtime(cases, rtol=0.0):
    """Each case has its nodes, and its inputs. The first input's extents are dynamic."""
    models, wanted = {}, {}
    for index, (nodes, inputs) in enumerate(cases):
        declared = [
            f"{TYPES.get(x.dtype.name, x.dtype.name)}[{','.join(str(n) if at else '?' for n in x.shape)}] {name}"
            for at, (name, x) in enumerate(inputs.items())
        ]
        model = onnx.compose.add_prefix(parse(f"g ({', '.join(declared)}) => (y) {{ {nodes} }}"), f"{index}/")
        models[str(index)] = model, {f"{index}/{name}": x for name, x in inputs.items()}
        wanted |= onnxruntime_outputs(*models[str(index)])
    tensors, failures = interpret(models)
    assert failures == {}
    for prefix in ("", "fused:"):
        for name, value in wanted.items():
            nodes = cases[int(name.partition("/")[0])][0]
            np.testing.assert_allclose(tensors[prefix + name], value, rtol, err_msg=nodes, strict=True)


@pytest.mark.skipif(
    onnxruntime_outputs(parse("g (int32[2] x) => (y) { y = ReduceSum (x) }"), {"x": np.int32([2**30] * 2)})["y"] < 0,
    reason="this ONNX Runtime's integer reductions wrap",
)
def test_integer_reductions():
    values = [
        [1_000_000] * 3000,
        [-(2**31), -(2**31), 1],
        [2**31 - 1, 2**31 - 1, -(2**31)],
        [-7, 0, 0],
        [50] * 7,
    ]
    cases = [
        (f"y = Reduce{name} (x)", {"x": np.int32(x)})
        for name in ("L1", "L2", "Mean", "Prod", "Sum", "SumSquare")
        for x in values
    ]
    cases += [("y = ReduceMean (x)", {"x": np.int64(x)}) for x in ([2**62] * 40, [-(2**63), -(2**62)], [-7, 0, 0])]
    assert_interpreted_as_onnx_runtime(cases)


def test_float16_definitions_do_not_overflow_on_the_way():
    scores = np.full((3000, 2), [-30, 30], np.float16)
    cases = [
        ("y = MeanVarianceNormalization <axes = [0]> (x)", {"x": np.float16([400, -300, 900])}),
        ("y = SoftmaxCrossEntropyLoss (x, labels)", {"x": scores, "labels": np.zeros(3000, np.int64)}),
    ]
    assert_interpreted_as_onnx_runtime(cases, 2**-10)


def test_empty_tensors():
    tail = (
        "s = Shape <start = 1> (x) m = Constant <value_ints = [-1]> () t = Concat <axis = 0> (s, m) y = Reshape (x, t)"
    )
    cases = []
    for shape in ((7, 0), (2, 0, 3), (2, 3, 0), (2, 3)):
        x = np.ones(shape, np.float32)
        cases += [(tail, {"x": x}), ("a = Constant <value_ints = [-1]> () y = ReduceMean (x, a)", {"x": x})]
    for sizes in ([0, -1], [-1, 0], [0, 1, -1]):
        cases.append(("y = Reshape <allowzero = 1> (x, t)", {"x": np.ones((0, 7), np.float32), "t": np.array(sizes)}))
    assert_interpreted_as_onnx_runtime(cases)


def test_plugins_for_a_mean_of_integers_and_a_reshape_by_extents(shop):
    model = parse("""g (int32[K] n, float[A,B] x) => (int32[1] mean, float[C,D] y) <int64[1] rest = {-1}> {
        mean = ReduceMean (n)
        tail = Shape <start = 1> (x) sizes = Concat <axis = 0> (tail, rest) y = Reshape (x, sizes)
    }""")
    inputs = {"n": np.full(3000, 1_000_000, np.int32), "x": np.arange(21, dtype=np.float32).reshape(7, 3)}
    shop.build(model, "-t", "ReduceMean", "Reshape", inputs=inputs)
    assert_close(shop.run(inputs), {"mean": np.int32([1_000_000]), "y": inputs["x"].reshape(3, 7)}, 0, 0)
    assert shop.run(inputs | {"x": np.zeros((7, 0), np.float32)})["y"].shape == (7, 0)

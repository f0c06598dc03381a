"""What --optimize rewrites into fewer of TensorRT's own layers."""

import numpy as np
import pytest

from rewriting import build_without_library, graph_of, node, normal, types_in
from test_fusions import OPTIMIZE


def sum_of_branches(branches, axes=2, dtype="float32", more=()):
    """A branch has a Conv's attributes, or None for no Conv, and whether a BatchNormalization follows."""
    nodes, weights, total = [], {}, None
    for index, (attributes, is_normalized) in enumerate(branches):
        term = "x"
        if attributes is not None:
            kernel = attributes["kernel_shape"]
            weights[f"w{index}"] = normal(8, 8 // attributes.get("group", 1), *kernel, dtype=dtype) / 4
            weights |= {} if is_normalized else {f"b{index}": normal(8, dtype=dtype)}
            term = f"c{index}"
            nodes.append(node("Conv", f"x w{index} {'' if is_normalized else f'b{index}'}", term, **attributes))
        if is_normalized:
            names = [f"{name}{index}" for name in ("scale", "shift", "mean", "variance")]
            weights |= {name: normal(8, dtype=dtype) for name in names}
            weights[names[-1]] = np.abs(weights[names[-1]]) + 0.5
            nodes.append(node("BatchNormalization", " ".join([term, *names]), f"n{index}", epsilon=0.01))
            term = f"n{index}"
        if total is not None:
            nodes.append(node("Add", f"{total} {term}", f"sum{index}"))
        total = term if total is None else f"sum{index}"
    inputs = {"x": normal(2, 8, *(11, 8, 5)[:axes], dtype=dtype)}
    return graph_of([*nodes, node("Relu", total), *more], inputs, weights, dynamic=["x"]), inputs


def conv(*kernel, pads=None, normalized=False, **attributes):
    return {"kernel_shape": kernel, "pads": pads or [taps // 2 for taps in kernel] * 2, **attributes}, normalized


NORMALIZATION = (None, True)
MERGED = {
    "rt_detr": [conv(3, 3), conv(1, 1)],
    "repvgg": [conv(3, 3, normalized=True), conv(1, 1, normalized=True), NORMALIZATION],
    "mobileone": [NORMALIZATION, conv(1, 1, group=8), *[conv(3, 3, group=8, normalized=True)] * 2],
    "groups": [NORMALIZATION, conv(3, 3, group=2)],
    "strided": [conv(1, 1, strides=[2, 2]), conv(3, 3, strides=[2, 2])],
    "acnet": [conv(3, 3), conv(1, 3), conv(3, 1)],
    "dilated_in_large": [conv(5, 5), conv(3, 3, pads=[2] * 4, dilations=[2, 2])],
    "point_in_dilated": [conv(3, 3, pads=[2] * 4, dilations=[2, 2]), conv(1, 1)],
    "causal": [conv(4, pads=[3, 0]), conv(2, pads=[1, 0])],
    "volume": [conv(3, 3, 3), conv(1, 3, 1)],
}
KEPT = {
    "residual": [conv(3, 3), (None, False)],
    "crossed": [conv(1, 3), conv(3, 1)],
    "between_the_taps": [conv(3, 3, pads=[2] * 4, dilations=[2, 2]), conv(3, 3)],
    "shifted": [conv(3, 3), conv(3, 3, pads=[2, 2, 0, 0])],
    "other_groups": [conv(3, 3, group=8), conv(1, 1)],
    "broadcast": [conv(3, 3), conv(1, 1, strides=[11, 8])],
}


def axes_of(branches):
    return next(len(attributes["kernel_shape"]) for attributes, _ in branches if attributes)


@pytest.mark.parametrize("name", MERGED)
def test_parallel_convolutions_become_one(shop, name):
    model, inputs = sum_of_branches(MERGED[name], axes_of(MERGED[name]))
    report = build_without_library(shop, model, inputs, flags=[*OPTIMIZE, "--trt", "8.6", "--no-engine"])
    assert [op_type for op_type in types_in(shop.rewired) if op_type != "Constant"] == ["Conv", "Relu"]
    assert report["rewritten"]


def test_parallel_convolutions_in_float16(shop):
    model, inputs = sum_of_branches(MERGED["repvgg"], dtype="float16")
    build_without_library(shop, model, inputs, flags=OPTIMIZE, tolerance=2e-2)
    assert types_in(shop.rewired).count("Conv") == 1


@pytest.mark.parametrize("name", KEPT)
def test_branches_that_no_kernel_of_theirs_holds_stay(shop, name):
    model, _ = sum_of_branches(KEPT[name])
    shop.build(model, *OPTIMIZE, "--no-check", engine=False)
    assert types_in(shop.rewired) == types_in(model)


@pytest.mark.parametrize("flags, more", [([], []), (OPTIMIZE, [node("Neg", "c1", "z")])])
def test_branches_stay_without_optimize_or_with_another_reader(shop, flags, more):
    model, _ = sum_of_branches(MERGED["rt_detr"], more=more)
    shop.build(model, *flags, "--no-check", engine=False)
    assert types_in(shop.rewired) == types_in(model)


@pytest.mark.parametrize(
    "position, axis, left", [(-1, 1, {"Exp"}), (0, -2, {"Sin"}), (1, 2, {"Sin", "Exp"}), ([1], 1, {"Sin", "Exp"})]
)
def test_only_the_picked_part_of_a_stack_is_computed(shop, position, axis, left):
    nodes = [node("Sin", "x", "a"), node("Exp", "x", "b"), node("Concat", "a b", "stack", axis=1)]
    inputs = {"x": normal(3, 1, 4)}
    picked = node("Gather", "stack position", axis=axis)
    model = graph_of([*nodes, picked], inputs, {"position": np.array(position)}, dynamic=["x"])
    build_without_library(shop, model, inputs, flags=OPTIMIZE)
    assert {"Sin", "Exp"} & set(types_in(shop.rewired)) == left


def test_a_bias_behind_an_identity_becomes_a_constant_for_tensorrt_8(shop):
    nodes = [node("Identity", "shared", "bias"), node("MatMul", "x w", "t"), node("Add", "bias t")]
    inputs = {"x": normal(2, 5, 8)}
    model = graph_of(nodes, inputs, {"w": normal(8, 8), "shared": normal(8)})
    build_without_library(shop, model, inputs, flags=[*OPTIMIZE, "--trt", "8.6", "--no-engine"])
    assert "Identity" not in types_in(shop.rewired)

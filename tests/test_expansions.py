"""Other vendors' operators as standard ones. ONNX Runtime gives the values where it has a kernel, and else NumPy."""

import math

import numpy as np
import pytest

from rewriting import RANDOM, build_without_library, graph_of, node, normal, types_in
from support import onnxruntime_outputs

MS = "com.microsoft::"
erf = np.vectorize(math.erf, otypes=[np.float32])


def arrays(**shapes):
    return {name: normal(*shape) for name, shape in shapes.items()}


@pytest.mark.parametrize("opset", [11, 18])
def test_fused_products_and_activations(shop, opset):
    nodes = [
        node(MS + "FusedConv", "image kernel bias", "relu", activation="Relu", pads=[1] * 4),
        node(
            MS + "FusedConv",
            "image kernel _ image",
            "clip",
            activation="Clip",
            activation_params=[-1.0, 0.5],
            pads=[1] * 4,
        ),
        node(
            MS + "FusedConv",
            "image kernel",
            "hard",
            activation="HardSigmoid",
            activation_params=[0.3, 0.4],
            strides=[2, 1],
        ),
        node(
            MS + "FusedGemm",
            "rows square bias",
            "leaky",
            activation="LeakyRelu",
            activation_alpha=0.3,
            transB=1,
            alpha=2.0,
        ),
        node(MS + "FusedMatMul", "image image", "transposed", transA=1, alpha=0.5),
        node(MS + "FusedMatMul", "image image", "batched", transBatchA=1, transBatchB=1, transB=1),
        node(MS + "BiasGelu", "rows bias", "exact"),
        node(MS + "FastGelu", "rows bias", "fast"),
        node(MS + "QuickGelu", "rows", "quick", alpha=1.5),
        node(MS + "Gelu", "rows", "plain"),
    ]
    inputs = arrays(image=(2, 4, 5, 6), rows=(2, 4))
    model = graph_of(nodes, inputs, arrays(kernel=(4, 4, 3, 3), bias=(4,), square=(4, 4)), opset, dynamic=["rows"])
    report = build_without_library(shop, model, inputs, tolerance=1e-4)
    assert len(report["rewritten"]) == len(nodes)
    assert types_in(shop.rewired).count("Conv") == 3


@pytest.mark.parametrize("opset, dtype", [(12, "float32"), (17, "float32"), (17, "float16")])
def test_normalizations(shop, opset, dtype):
    nodes = [
        node(MS + "SkipLayerNormalization", "x skip scale bias bias", "a _ _ sum", epsilon=0.1),
        node(MS + "SkipSimplifiedLayerNormalization", "x skip scale", "b", epsilon=0.1),
        node("SimplifiedLayerNormalization", "x scale", "c", epsilon=0.1),
        node(MS + "EmbedLayerNormalization", "ids ids table table table scale bias mask", "d lengths"),
    ]
    inputs = {name: x.astype(dtype) for name, x in arrays(x=(2, 3, 8), skip=(2, 3, 8)).items()}
    inputs |= {"ids": np.int32([[0, 4, 2], [1, 1, 3]]), "mask": np.int32([[1, 1, 1], [1, 0, 0]])}
    constants = {name: x.astype(dtype) for name, x in arrays(scale=(8,), bias=(8,), table=(5, 8)).items()}
    model = graph_of(nodes, inputs, constants, opset, dynamic=inputs)
    build_without_library(shop, model, inputs, tolerance=1e-5 if dtype == "float32" else 1e-2)


MASKS = {
    "none": None,
    "ends": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 0, 1]),
    "keys": np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 1, 0]]),
    "pairs": np.tril(np.ones((2, 3, 5), np.int32), 1),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(shop, mask):
    inputs = arrays(x=(2, 3, 8), past=(2, 2, 2, 2, 4), past_k=(2, 2, 2, 4), past_v=(2, 2, 2, 4), extra=(1, 2, 3, 5))
    name = "_" if MASKS[mask] is None else "mask"
    inputs |= {} if MASKS[mask] is None else {"mask": MASKS[mask]}
    nodes = [node(MS + "Attention", f"x weights bias {name} past", "a present", num_heads=2, unidirectional=1)]
    if mask != "ends and starts":
        sources = f"x x x bias {name} extra past_k past_v"
        nodes.append(node(MS + "MultiHeadAttention", sources, "b keys values", num_heads=2, scale=0.3))
    build_without_library(shop, graph_of(nodes, inputs, arrays(weights=(8, 24), bias=(24,))), inputs, tolerance=1e-4)


def test_every_optional_input_of_attention_is_optional(shop):
    inputs = arrays(q=(1, 6, 32), k=(1, 6, 32), v=(1, 6, 32))
    plain = node(MS + "MultiHeadAttention", "q k v", num_heads=4)
    expected = onnxruntime_outputs(graph_of([plain], inputs), inputs)
    build_without_library(shop, graph_of([plain], inputs), inputs)
    packed = {"qkv": np.stack([x.reshape(1, 6, 4, 8) for x in inputs.values()], 3)}
    model = graph_of([node(MS + "MultiHeadAttention", "qkv", num_heads=4)], packed)
    plugsmith_flags = ["--allow-unchecked"]  # ONNX Runtime has the packed form only on the GPU.
    build_without_library(shop, model, packed, flags=plugsmith_flags, expected=[expected])


@pytest.mark.parametrize("shape, heads", [((2, 3, 16), 0), ((2, 3, 32), 2), ((2, 2, 3, 8), 0)])
def test_rotary_embedding(shop, shape, heads):
    partial = {"num_heads": heads, "rotary_embedding_dim": 8} if heads else {}
    nodes = [
        node(MS + "RotaryEmbedding", "x positions cos sin", "a", interleaved=1, **partial),
        node(MS + "RotaryEmbedding", "x start cos sin", "b", **partial),
    ]
    inputs = {"x": normal(*shape), "positions": np.int64([[0, 1, 2], [5, 3, 1]]), "start": np.int64([2])}
    build_without_library(shop, graph_of(nodes, inputs, arrays(cos=(6, 4), sin=(6, 4))), inputs)


@pytest.mark.parametrize(
    "count, room, lengths, attributes",
    [
        pytest.param(4, 0, [4, 4], {}, id="prompt"),
        pytest.param(1, 5, [6, 3], {"do_rotary": 1}, id="one token, after pasts of two lengths"),
        pytest.param(1, 8, [4, 6], {"do_rotary": 1, "rotary_interleaved": 1}, id="a buffer with room to spare"),
        pytest.param(3, 4, [7], {"do_rotary": 1, "local_window_size": 2}, id="a window"),
        pytest.param(2, 3, [5], {"softcap": 1.5, "smooth_softmax": 1, "scale": 0.7}, id="a cap"),
    ],
)
def test_group_query_attention(shop, count, room, lengths, attributes):
    batch = len(lengths)
    inputs = arrays(q=(batch, count, 64), k=(batch, count, 32), v=(batch, count, 32))
    inputs |= arrays(past_k=(batch, 2, room, 16), past_v=(batch, 2, room, 16)) if room else {}
    inputs |= {"ends": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}
    sources = f"q k v {'past_k past_v' if room else '_ _'} ends total" + " cos sin" * ("do_rotary" in attributes)
    attention = node(MS + "GroupQueryAttention", sources, "y keys values", num_heads=4, kv_num_heads=2, **attributes)
    build_without_library(shop, graph_of([attention], inputs, arrays(cos=(9, 8), sin=(9, 8))), inputs, tolerance=1e-4)


def test_operators_that_only_the_gpu_has(shop):
    inputs = arrays(x=(2, 3, 3, 8), skip=(2, 8), rows=(2, 3, 8))
    weights = arrays(scale=(8,), bias=(8,), kernel=(5, 1, 1, 8), by_sample=(2, 1, 8))
    nodes = [
        node(MS + "GroupNorm", "x scale bias", "normal", groups=4, activation=1, epsilon=0.1),
        node(MS + "SkipGroupNorm", "x scale bias skip", "skipped", groups=4, activation=0, epsilon=0.1),
        node(MS + "NhwcConv", "x kernel", "convolved"),
        node(MS + "BiasSplitGelu", "rows bias", "gated"),
        node(MS + "BiasSoftmax", "rows by_sample", "weights", axis=2, is_inner_broadcast=1),
    ]

    def group_norm(x):
        groups = x.reshape(2, 9, 4, 2)
        groups = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 0.1)
        return groups.reshape(x.shape) * weights["scale"] + weights["bias"]

    x, halves = inputs["x"], np.split(inputs["rows"] + weights["bias"], 2, -1)
    powers = np.exp(inputs["rows"] + weights["by_sample"])
    expected = {
        "normal": group_norm(x) / (1 + np.exp(-group_norm(x))),
        "skipped": group_norm(x + inputs["skip"][:, None, None]),
        "convolved": x @ weights["kernel"][:, 0, 0].T,
        "gated": halves[0] * halves[1] * (1 + erf(halves[1] / math.sqrt(2))) / 2,
        "weights": powers / powers.sum(-1, keepdims=True),
    }
    report = build_without_library(shop, graph_of(nodes, inputs, weights), inputs, expected=[expected])
    assert any("definitions stood in" in note for note in report["whole_model"]["notes"])


SPECIAL = np.float32([1, np.nan, np.inf, -np.inf, -2, 0, -0.0, 1e-6, 0.1, -0.3, 0.7, 2.5])
ATEN = {
    "nan_to_num": np.nan_to_num, "log1p": np.log1p, "expm1": np.expm1, "log2": np.log2, "log10": np.log10,
    "exp2": np.exp2, "trunc": np.trunc, "square": np.square, "isfinite": np.isfinite, "isposinf": np.isposinf,
    "deg2rad": np.deg2rad, "sinc": np.sinc, "asinh": np.arcsinh, "atan2": np.arctan2, "hypot": np.hypot,
    "copysign": np.copysign, "logaddexp": np.logaddexp, "fmax": np.fmax, "fmin": np.fmin,
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("spelling", ["aten::{}", "org.pytorch.aten::ATen"])
def test_aten_operators_on_special_values(shop, spelling):
    numbers = SPECIAL[~np.isnan(SPECIAL)]
    inputs = {"x": SPECIAL, "a": numbers[:, None], "b": numbers}
    nodes, expected = [], {}
    for name, function in ATEN.items():
        sources = "a b" if getattr(function, "nin", 1) == 2 else "x"
        attributes = {"operator": name} if "ATen" in spelling else {}
        nodes.append(node(spelling.format(name), sources, name, **attributes))
        expected[name] = function(*(inputs[source] for source in sources.split()))
    build_without_library(shop, graph_of(nodes, inputs), inputs, expected=[expected], tolerance=1e-6)


def test_mmdeploys_nodes(shop):
    inputs = arrays(boxes=(2, 7, 4), h=(3,), w=(2,), image=(1, 2, 4, 5), q=(2, 3, 8), mask=(3, 3))
    inputs["picks"] = RANDOM.integers(7, size=(2, 3))
    weights = arrays(anchors=(2, 4), scale=(2,))
    nodes = [
        node("mmdeploy::GatherTopk", "boxes picks", "picked"),
        node("mmdeploy::GridPriorsTRT", "anchors h w", "priors", stride_h=8, stride_w=4),
        node("mmdeploy::TRTInstanceNormalization", "image scale scale", "normal", epsilon=0.1),
        node("mmdeploy::TRTBicubicInterpolate", "image", "larger", scale_factor=[2.0, 2.0], align_corners=0),
        node("mmdeploy::ScaledDotProductAttentionTRT", "q q q mask", "mixed shares"),
    ]
    standard = [
        node("InstanceNormalization", "image scale scale", "normal", epsilon=0.1),
        node("Resize", "image _ factors", "larger", mode="cubic"),
    ]
    image = {"image": inputs["image"]}
    expected = onnxruntime_outputs(graph_of(standard, image, weights | {"factors": np.float32([1, 1, 2, 2])}), image)
    powers = np.exp(inputs["q"] @ inputs["q"].swapaxes(1, 2) / math.sqrt(8) + inputs["mask"])
    expected |= {
        "picked": inputs["boxes"][np.arange(2)[:, None], inputs["picks"]],
        "priors": np.concatenate(
            [weights["anchors"] + np.float32([4 * x, 8 * y] * 2) for y in range(3) for x in range(2)]
        ),
        "shares": powers / powers.sum(-1, keepdims=True),
        "mixed": powers / powers.sum(-1, keepdims=True) @ inputs["q"],
    }
    order = [name for own in nodes for name in own.output]
    build_without_library(
        shop, graph_of(nodes, inputs, weights), inputs, expected=[{name: expected[name] for name in order}]
    )


def test_onnxs_own_functions(shop):
    inputs = arrays(q=(1, 2, 3, 4), past=(1, 2, 5, 4))
    nodes = [
        node("Attention", "q q q _ past past", "y keys values", is_causal=1),
        node("RMSNormalization", "q scale", "n"),
    ]
    build_without_library(shop, graph_of(nodes, inputs, arrays(scale=(4,)), opset=23), inputs)
    assert {"Attention", "RMSNormalization"}.isdisjoint(types_in(shop.rewired))


@pytest.mark.parametrize(
    "refused, advice",
    [
        (node(MS + "FusedConv", "x x", activation="Relu", dither=1), 'does not know its attribute "dither"'),
        (node(MS + "GroupNorm", "x x x", activation=0), "groups must be from 1"),
        (node("com.microsoft.nchwc::ReorderInput", "x"), "ORT_ENABLE_EXTENDED"),
    ],
)
def test_a_form_without_a_definition_is_refused_with_its_reason(shop, refused, advice):
    (found,) = shop.scan(graph_of([refused], arrays(x=(1, 1, 2, 2))))
    assert advice in found["advice"]

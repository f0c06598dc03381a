"""Each spelling of deformable attention, against its chain of standard nodes in ONNX Runtime."""

import numpy as np
import pytest
from decomposed import LEVELS, attention_inputs, chain

from support import DEVICE, assert_close, error_of, onnxruntime_outputs, parse

SPELLINGS = {  # Whether the heads are merged in the output
    "mmdeploy.MMCVMultiScaleDeformableAttention <im2col_step = 64>": True,
    "MSDeformAttentionPlugin <im2col_step = 1>": True,
    'MultiscaleDeformableAttnPlugin_TRT <plugin_version = "2">': False,
}


def expected_of(inputs, levels):
    _, queries, heads, points = inputs["weights"].shape
    model = chain(levels, heads, inputs["value"].shape[3], [points // len(levels)] * len(levels), queries=queries)
    return onnxruntime_outputs(parse(model, 16), {name: array.astype(np.float32) for name, array in inputs.items()})[
        "y"
    ]


def for_vendors(inputs, levels, index=np.int64):
    by_level = (*inputs["weights"].shape[:3], len(levels), -1 if inputs["weights"].size else 4)
    return {
        "value": inputs["value"],
        "shapes": np.array(levels, index),
        "starts": np.cumsum([0, *(h * w for h, w in levels[:-1])]).astype(index),
        "places": inputs["places"].reshape(*by_level, 2),
        "weights": inputs["weights"].reshape(by_level),
    }


def vendor_model(spellings, value="float", places="float", index="int64"):
    outputs = ", ".join(f"{value}[N, Q, {'C' if SPELLINGS[name] else 'M, D'}] y{i}" for i, name in enumerate(spellings))
    nodes = "\n".join(f"y{i} = {name} (value, shapes, starts, places, weights)" for i, name in enumerate(spellings))
    return parse(
        f"""vendors ({value}[N, S, M, D] value, {index}[L, 2] shapes, {index}[L] starts,
            {places}[N, Q, M, L, P, 2] places, {value}[N, Q, M, L, P] weights) => ({outputs})
            {{ {nodes} }}""",
        17,
        mmdeploy=1,
    )


@pytest.mark.parametrize("index", ["int64", "int32"])
def test_each_spelling_with_either_index_type(shop, index):
    levels = [(4, 4), (2, 2)]
    inputs = attention_inputs(1, levels, points=(4, 4))
    report = shop.build(vendor_model(SPELLINGS, index=index), "--optimize", inputs=for_vendors(inputs, levels, index))
    (plugin,) = report["plugins"]
    assert (plugin["name"], len(plugin["nodes"])) == ("PlugsmithDeformAttention", 3)
    assert plugin["check"]["status"] == "passed"
    assert "onnxruntime" in plugin["check"]["oracle"]

    other_levels = [(5, 3), (1, 7), (2, 1)]
    others = attention_inputs(3, other_levels, queries=7, heads=3, channels=5, points=(3, 3, 3))
    for own, own_levels in ((inputs, levels), (others, other_levels)):
        y = expected_of(own, own_levels)
        apart = y.reshape(*y.shape[:2], *own["value"].shape[2:])
        assert_close(shop.run(for_vendors(own, own_levels, index)), {"y0": y, "y1": y, "y2": apart})
    assert shop.run(for_vendors(attention_inputs(queries=0), LEVELS, index))["y0"].shape == (2, 0, 16)


@pytest.mark.parametrize(("index", "verdicts"), [("int32", []), ("int64", ["refused"])])
def test_the_stock_plugin_keeps_the_nodes_that_it_takes(shop, index, verdicts):
    assert [node["verdict"] for node in shop.scan(vendor_model(list(SPELLINGS)[2:], index=index))] == verdicts


@pytest.mark.parametrize("places", ["float16", "float"])
def test_float16_is_within_output_rounding_in_the_far_corner(shop, places):
    levels = [(200, 200)]
    inputs = attention_inputs(1, levels, queries=16, channels=32, points=(8,), dtype=np.float16)
    exact = np.random.default_rng(0).uniform(0.97, 1, inputs["places"].shape).astype(np.float32)
    inputs["places"] = exact.astype(np.float16) if places == "float16" else exact
    shop.build(vendor_model(list(SPELLINGS)[:1], "float16", places), inputs=for_vendors(inputs, levels))
    y = shop.run(for_vendors(inputs, levels))["y0"].astype(np.float32)
    # ONNX Runtime's positions are float32 too, and so 2^-16 of a texel apart at this size.
    np.testing.assert_allclose(y, expected_of(inputs, levels), rtol=2**-11, atol=3e-5)
    if places == "float16":  # Rounding the locations costs far more, in any kernel.
        assert np.abs(y - expected_of(inputs | {"places": exact}, levels)).max() > 0.01


@pytest.mark.parametrize("element", ["float", "bfloat16"])
def test_the_fused_form_applies_softmax_and_reference_points(shop, element):
    random = np.random.default_rng(0)

    def draw(low, high, *shape):  # bfloat16 holds them exactly.
        return random.integers(32 * low, 32 * high, shape).astype(np.float32) / 32

    inputs = {"value": draw(-1, 1, 2, 84, 2, 8), "reference": draw(0, 1, 2, 5, 1, 4)}
    inputs |= {"offsets": draw(-2, 2, 2, 5, 2, 24), "logits": draw(-3, 3, 2, 5, 2, 12)}
    model = f"""fused ({element}[N, 84, 2, 8] value, {element}[N, Q, 1, 4] reference, {element}[N, Q, 2, 24] offsets,
                       {element}[N, Q, 2, 12] logits) => ({element}[N, Q, 2, 8] y, {element}[N, Q, 2, 8] z) {{
        shapes = Constant <value = int32[3, 2] {{8, 8, 4, 4, 2, 2}}> ()
        y = MultiScaleDeformableAttnTRT (value, shapes, reference, offsets, logits)
        z = MultiScaleDeformableAttnTRT2 (value, shapes, reference, offsets, logits)
    }}"""
    report = shop.build(model, inputs=inputs)
    assert report["plugins"][0]["check"]["status"] == "passed"

    offsets = inputs["offsets"].reshape(2, 5, 2, 3, 2, 2, 2) / np.array(LEVELS)[:, None, None, ::-1]
    places = inputs["reference"].reshape(2, 5, 1, 1, 1, 2, 2) + offsets
    weights = np.exp(inputs["logits"]) / np.exp(inputs["logits"]).sum(-1, keepdims=True)
    y = expected_of({"value": inputs["value"], "places": places.reshape(2, 5, 2, 12, 2), "weights": weights}, LEVELS)
    y = y.reshape(2, 5, 2, 8)
    assert_close(shop.run(inputs), {"y": y, "z": y}, rtol=2**-8 if element == "bfloat16" else 1e-5)


def test_a_portable_model_runs_in_onnx_runtime(shop):
    model = vendor_model(list(SPELLINGS)[:1])
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 3
    inputs = attention_inputs()
    shop.build(model, "--portable", "--no-check", engine=False)
    outputs = onnxruntime_outputs(shop.out / "model.onnx", for_vendors(inputs, LEVELS))
    assert_close(outputs, {"y0": expected_of(inputs, LEVELS)})


def test_a_level_outside_the_value_is_named(shop):
    inputs = for_vendors(attention_inputs(), LEVELS)
    inputs["starts"][2] += 1
    shop.save(vendor_model(list(SPELLINGS)[:1]))
    message = error_of("build", shop.model, "-o", shop.out, "--device", DEVICE, "--input", shop.npz(inputs))
    assert "the value's 84 texels, but level 2 is 2x2 from texel 81" in message


@pytest.mark.parametrize(
    ("shapes", "attributes", "message"),
    [
        ("[1,20,16] [2,2] [2] [1,5,2,2,4,2] [1,5,2,2,4]", "", "the value must be [N,S,M,D]"),
        ("[1,20,2,8] [2,2] [3] [1,5,2,2,4,2] [1,5,2,2,4]", "", "one start for each level"),
        ("[1,20,2,8] [2,2] [2] [1,5,3,2,4,2] [1,5,3,2,4]", "", "the locations must be [N,Q,M,L,P,2]"),
        ("[1,20,2,8] [2,2] [2] [1,5,2,4,2,2] [1,5,2,4,2]", "", "equally many points for each of the [2] levels"),
        ("[1,20,2,8] [2,2] [2] [1,5,2,2,513,2] [1,5,2,2,513]", "", "a head can have 1024 points"),
        ("[1,20,2,8] [2,2] [2] [1,5,2,2,4,2] [1,5,2,2,4]", "<align_corners = 1>", 'but it has "align_corners"'),
    ],
)
def test_a_malformed_node_is_an_error(shop, shapes, attributes, message):
    elements = ["float", "int64", "int64", "float", "float"]
    inputs = ", ".join(
        f"{element}{shape} x{i}" for i, (element, shape) in enumerate(zip(elements, shapes.split(), strict=True))
    )
    shop.save(
        f"bad ({inputs}) => (float[] y) {{ [attend] y = MSDeformAttentionPlugin {attributes} (x0, x1, x2, x3, x4) }}"
    )
    error = error_of("scan", shop.model)
    assert 'node "attend"' in error
    assert message in error

"""The attention layers of Hugging Face's detectors, from both of PyTorch's exporters, against PyTorch."""

import pytest

from support import assert_close

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

LEVELS = [(8, 12), (4, 6), (2, 3)]


def attention_of(family):
    models = transformers.models
    if family == "deformable_detr":
        config = transformers.DeformableDetrConfig(
            d_model=32, num_feature_levels=3, backbone_config=transformers.ResNetConfig()
        )
        return models.deformable_detr.modeling_deformable_detr.DeformableDetrMultiscaleDeformableAttention(config, 4, 4)
    if family == "rt_detr":
        config = transformers.RTDetrV2Config(d_model=32, decoder_attention_heads=4)
        return models.rt_detr_v2.modeling_rt_detr_v2.RTDetrV2MultiscaleDeformableAttention(config)
    config = transformers.DFineConfig(d_model=32, decoder_attention_heads=4, decoder_n_points=[3, 6, 3])
    return models.d_fine.modeling_d_fine.DFineMultiscaleDeformableAttention(config)


class Layer(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        self.attention = attention_of(family)

    def forward(self, queries, features, boxes):
        return self.attention(
            queries,
            encoder_hidden_states=features,
            reference_points=boxes,
            spatial_shapes=torch.tensor(LEVELS),
            spatial_shapes_list=LEVELS,
        )[0]


def inputs_of(batch):
    shapes = {"queries": (batch, 7, 32), "features": (batch, 126, 32), "boxes": (batch, 7, 1, 4)}
    return {name: torch.rand(shape) for name, shape in shapes.items()}


def build_layer(shop, monkeypatch, family, dynamo, *flags, engine=True):
    monkeypatch.setenv("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")  # Its assertions have no form in ONNX.
    torch.manual_seed(0)
    layer, example = Layer(family).eval(), inputs_of(2)
    torch.onnx.export(
        layer,
        tuple(example.values()),
        shop.model,
        input_names=list(example),
        output_names=["y"],
        dynamo=dynamo,
        **{"dynamic_shapes" if dynamo else "dynamic_axes": {name: {0: "batch"} for name in example}},
    )
    shop.build(
        None, "--optimize", *flags, inputs={name: tensor.numpy() for name, tensor in example.items()}, engine=engine
    )
    inputs = inputs_of(3)
    outputs = shop.run({name: tensor.numpy() for name, tensor in inputs.items()})
    assert_close(outputs, {"y": layer(**inputs).detach().numpy()})


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("family", ["deformable_detr", "rt_detr", "d_fine"])
def test_the_layer_becomes_one_plugin(shop, monkeypatch, family, dynamo):
    build_layer(shop, monkeypatch, family, dynamo)
    op_types = [node.op_type for node in shop.rewired.graph.node]
    assert [name for name in op_types if "GridSample" in name or "Plugsmith" in name] == ["PlugsmithDeformAttention"]


@pytest.mark.parametrize("family, dynamo", [("deformable_detr", True), ("rt_detr", False)])
def test_in_float16_tensorrt_8_gets_the_locations_from_a_plugin(shop, monkeypatch, family, dynamo):
    build_layer(shop, monkeypatch, family, dynamo, "--trt", "8.6", "--fp16", engine=False)
    arithmetic, attention = (node for node in shop.rewired.graph.node if node.domain == "plugsmith")
    assert attention.op_type == "PlugsmithDeformAttention"
    assert attention.input[2] in arithmetic.output

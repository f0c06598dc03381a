"""Exports well-known architectures at small sizes, with seeded random weights, by both of PyTorch's exporters.

    python tests/architectures/export.py FOLDER [NAME...]

It needs torch, torchvision, transformers, timm and onnxscript, and downloads nothing. survey.py takes the folder.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers
from torchvision.models import detection

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
TEXT = {**SIZES, "vocab_size": 99, "pad_token_id": 0}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
SEQ2SEQ = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
SEQ2SEQ |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
VISION = {**SIZES, "image_size": 32, "patch_size": 8}

TEXT_MODELS = {
    "albert": {**TEXT, "embedding_size": 16},
    "bert": TEXT,
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99, "use_cache": False},
    "deberta-v2": {**TEXT, "relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_buckets": 8},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 64, "vocab_size": 99},
    "gemma2": DECODER,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99, "use_cache": False},
    "llama": DECODER,
    "mistral": {**DECODER, "sliding_window": 4},
    "modernbert": TEXT,
    "mpnet": TEXT,
    "phi": DECODER,
    "qwen3": DECODER,
    "roberta": TEXT,
}
TEXT_TO_TEXT_MODELS = {
    "bart": {**SEQ2SEQ, "vocab_size": 99, "use_cache": False},
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4, "vocab_size": 99, "use_cache": False},
}
IMAGE_MODELS = {
    "beit": {**VISION, "use_relative_position_bias": True},
    "dinov2": VISION,
    "segformer": {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 40, 64]},
    "siglip_vision_model": VISION,
    "swinv2": {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 2], "image_size": 64, "window_size": 4},
    "yolos": {**VISION, "image_size": [32, 32], "num_detection_tokens": 5},
}
TIMM_MODELS = [
    "convnextv2_atto",
    "edgenext_xx_small",
    "efficientnet_b0",
    "efficientvit_b0",
    "ghostnet_050",
    "levit_128s",
    "mobilenetv3_small_050",
    "mobilevit_xxs",
    "poolformer_s12",
    "regnety_002",
    "resnet10t",
    "tf_efficientnet_lite0",
    "xcit_nano_12_p16_224",
]
TORCHVISION_MODELS = ["googlenet", "shufflenet_v2_x0_5", "squeezenet1_1"]


class Call(torch.nn.Module):
    """Gives a model positional inputs, and a tuple of tensors as its outputs."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def from_config(name, sizes):
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **sizes))


def text_model(name):
    inputs = torch.randint(3, 99, (2, 9)), (torch.arange(9) < torch.tensor([[9], [6]])).long()
    if name in TEXT_MODELS:
        model = Call(from_config(name, TEXT_MODELS[name]), lambda m, ids, mask: m(ids, attention_mask=mask)[0])
    else:
        model = from_config(name, TEXT_TO_TEXT_MODELS[name])
        model = Call(model, lambda m, ids, mask: m(ids, attention_mask=mask, decoder_input_ids=ids)[0])
    return model, inputs, {0: "batch", 1: "length"}


def image_model(model, size=224):
    return model, (torch.rand(2, 3, size, size),), {0: "batch"}


def wav2vec2():
    sizes = {**SIZES, "conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [8, 3], "num_conv_pos_embeddings": 16}
    return Call(from_config("wav2vec2", sizes), lambda m, x: m(x)[0]), (torch.randn(2, 400),), {0: "batch", 1: "length"}


def whisper():
    sizes = {**SEQ2SEQ, "vocab_size": 99, "pad_token_id": 0, "max_source_positions": 15, "use_cache": False}
    model = Call(from_config("whisper", sizes), lambda m, sound, ids: m(sound, decoder_input_ids=ids)[0])
    return model, (torch.randn(2, 80, 30), torch.randint(3, 99, (2, 5))), {0: "batch"}


def detector(kind, **options):
    backbone = detection.backbone_utils.BackboneWithFPN(
        torchvision.models.resnet18(),
        {"layer1": "0", "layer2": "1", "layer3": "2", "layer4": "3"},
        [64, 128, 256, 512],
        16,
    )
    model = kind(backbone, num_classes=2, min_size=96, max_size=128, **options)
    return Call(model, lambda m, x: tuple(m([x])[0].values())), (torch.rand(3, 80, 100),), {1: "height", 2: "width"}


def two_stage_detector(kind):
    return detector(kind, rpn_pre_nms_top_n_test=50, rpn_post_nms_top_n_test=20, box_detections_per_img=5)


def raft():
    model = Call(torchvision.models.optical_flow.raft_small(), lambda m, a, b: m(a, b, num_flow_updates=2)[-1])
    return model, (torch.rand(2, 3, 128, 128), torch.rand(2, 3, 128, 128)), {0: "batch"}


def lraspp():
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Call(model, lambda m, x: m(x)["out"]), (torch.rand(2, 3, 64, 80),), {0: "batch", 2: "height", 3: "width"}


def catalog():
    """Each entry gives a model, its inputs, and their dynamic axes."""
    entries = {}
    for name in [*TEXT_MODELS, *TEXT_TO_TEXT_MODELS]:
        entries[f"transformers.{name}"] = lambda name=name: text_model(name)
    for name, sizes in IMAGE_MODELS.items():
        size = 32 if "patch_size" in sizes else 64
        entries[f"transformers.{name}"] = lambda name=name, sizes=sizes, size=size: image_model(
            Call(from_config(name, sizes), lambda m, x: m(x)[0]), size
        )
    for name in TIMM_MODELS:
        entries[f"timm.{name}"] = lambda name=name: image_model(timm.create_model(name, num_classes=10))
    for name in TORCHVISION_MODELS:
        entries[f"torchvision.{name}"] = lambda name=name: image_model(torchvision.models.get_model(name))
    return entries | {
        "transformers.wav2vec2": wav2vec2,
        "transformers.whisper": whisper,
        "torchvision.faster_rcnn": lambda: two_stage_detector(detection.FasterRCNN),
        "torchvision.keypoint_rcnn": lambda: two_stage_detector(detection.KeypointRCNN),
        "torchvision.mask_rcnn": lambda: two_stage_detector(detection.MaskRCNN),
        "torchvision.retinanet": lambda: detector(detection.RetinaNet, score_thresh=0.01, topk_candidates=20),
        "torchvision.lraspp": lraspp,
        "torchvision.raft_small": raft,
    }


def export(make, exporter, folder):
    torch.manual_seed(0)
    model, inputs, axes = make()
    names = [f"x{index}" for index in range(len(inputs))]
    if exporter == "dynamo":
        dynamic = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _ in inputs)
        options = {"dynamo": True, "dynamic_shapes": (dynamic,) if isinstance(model, Call) else dynamic}
    else:
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": dict.fromkeys(names, axes)}
    with torch.no_grad():
        torch.onnx.export(model.eval(), inputs, folder / "model.onnx", input_names=names, verbose=False, **options)
    np.savez(folder / "inputs.npz", **{name: x.numpy() for name, x in zip(names, inputs, strict=True)})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in catalog().items():
        for exporter in ("torchscript", "dynamo") if name in (sys.argv[2:] or [name]) else ():
            folder = Path(sys.argv[1]) / name / exporter
            folder.mkdir(parents=True, exist_ok=True)
            try:
                export(make, exporter, folder)
                print(name, exporter, "exported", flush=True)
            except Exception as error:  # Each exporter gives up on some of them.
                print(name, exporter, f"not exported: {str(error).strip().splitlines()[0][:150]}", flush=True)

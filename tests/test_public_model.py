"""A public model as it is published: Xenova's quantized export of sentence-transformers' all-MiniLM-L6-v2."""

import shutil
import urllib.request

import numpy as np
import pytest

from support import ROOT, onnxruntime_outputs

ADDRESS = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model_quantized.onnx"
COPY = ROOT / "build/models/all-MiniLM-L6-v2.onnx"


@pytest.fixture(scope="module")
def model():
    if not COPY.exists():
        COPY.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                urllib.request.urlopen(ADDRESS, timeout=60) as source,
                COPY.with_suffix(".partial").open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
        except OSError as error:
            pytest.skip(f"the model cannot be downloaded: {error}")
        COPY.with_suffix(".partial").rename(COPY)
    return COPY


def test_quantized_sentence_encoder(shop, model):
    ids = np.array([[101, 7592, 2088, 2003, 2307, 102], [101, 13354, 7076, 102, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    shop.model = model
    report = shop.build(None, "--no-check", inputs=inputs)
    assert report["unresolved"] == []
    assert len(report["plugins"]) < 10  # Its layers share them.
    (got,), (expected,) = shop.run(inputs).values(), onnxruntime_outputs(model, inputs).values()
    # A value at the edge of a quantization step may fall either way, and later layers carry that on.
    cosines = (got * expected).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert cosines.min() > 0.99

"""plugsmith.spconv, against spconv itself on the CPU."""

import importlib

import numpy as np
import pytest
from dense_reference import Network, voxels

torch = pytest.importorskip("torch", reason="needs PyTorch")
spconv = pytest.importorskip("spconv.pytorch", reason="needs spconv")
exporter = importlib.import_module("plugsmith.spconv")
nn = torch.nn
GRID = (9, 12, 10)


def normalized(layer):
    norm = nn.BatchNorm1d(layer.out_channels, eps=1e-3)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return spconv.SparseSequential(layer, norm, nn.ReLU(inplace=True))


class Backbone(nn.Module):
    """spconv's layers for the CPU take no bias, except with a single tap."""

    def __init__(self):
        super().__init__()
        self.stem = normalized(spconv.SubMConv3d(4, 8, 3, bias=False, indice_key="fine"))
        self.down = normalized(spconv.SparseConv3d(8, 12, 3, 2, (0, 1, 1), bias=False, indice_key="down"))
        self.inner = spconv.SubMConv3d(12, 12, (1, 3, 3), dilation=2, bias=False)
        self.up = spconv.SparseInverseConv3d(12, 8, 3, "down", bias=False)
        self.mix = spconv.SubMConv3d(16, 6, 1)
        self.classes = nn.Linear(6, 3)
        self.pool = spconv.SparseMaxPool3d(2, 2)
        self.spread = spconv.SparseConvTranspose3d(12, 5, 2, 2, bias=False)

    def forward(self, features, indices, batch_size):
        fine = self.stem(spconv.SparseConvTensor(features, indices.int(), GRID, batch_size))
        coarse = self.down(fine)
        coarse = self.inner(coarse) + coarse
        coarse = coarse.replace_feature(torch.relu(coarse.features))
        joined = fine.replace_feature(torch.cat([self.up(coarse).features, fine.features], 1))
        dense = self.spread(coarse).dense()
        return {
            "classes": self.classes(nn.functional.leaky_relu(self.mix(joined).features, 0.2)),
            "pooled": self.pool(coarse),
            "bev": dense.permute(0, 1, 2, 4, 3).reshape(batch_size, -1, dense.shape[4], dense.shape[3]),
        }


def example(count):
    inputs = voxels(Network("autoware", GRID, 4, "float32", batch=2), count, seed=count)
    return inputs, (torch.from_numpy(inputs["features"]), torch.from_numpy(inputs["indices"]), 2)


def test_an_exported_model_agrees_with_spconv_on_another_scan(shop):
    torch.set_num_threads(1)  # With more, spconv's results on the CPU differ from run to run.
    torch.manual_seed(0)
    model = Backbone()
    exporter.export(model, example(2)[1], shop.model)
    assert model.training
    inputs, arguments = example(60)
    shop.build(None, "--no-check", inputs=inputs)
    outputs = shop.run(inputs)
    with torch.no_grad():
        wanted = model.eval()(*arguments)
    order = np.lexsort(wanted["pooled"].indices.numpy().T[::-1])
    np.testing.assert_array_equal(outputs.pop("output_pooled_indices"), wanted["pooled"].indices[order])
    wanted["pooled"] = wanted["pooled"].features[order]
    assert len(outputs) == len(wanted)
    for name, value in wanted.items():
        np.testing.assert_allclose(outputs[f"output_{name}"], value, 1e-5, 1e-5, err_msg=name, strict=True)
    assert not [node for node in shop.rewired.graph.node if node.op_type in ("BatchNormalization", "Relu", "Transpose")]


def test_what_cannot_be_exported_is_named(shop):
    features, indices, _ = example(5)[1]
    x = spconv.SparseConvTensor(features, indices, GRID, 2)
    model = spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), nn.Softmax(0))
    with pytest.raises(exporter.ExportError, match="'softmax'"):
        exporter.export(model, x, shop.model)
    with pytest.raises(exporter.ExportError, match="one floating-point tensor"):
        exporter.export(model, (x, features), shop.model)
    assert not shop.model.exists()

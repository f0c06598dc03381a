"""What torch.onnx.export cannot write, through `build` and `run`. The expected values are PyTorch's."""

import importlib
import sys
import types

import numpy as np
import pytest

import plugsmith
from exporting import Function, assert_reproduces, both_exporters, torch
from families import scan_step_by_step
from rewriting import types_in
from test_fusions import OPTIMIZE

pytestmark = [both_exporters, pytest.mark.filterwarnings("ignore")]


def test_order_and_adaptive_pooling(shop, dynamo):
    def model(x, edges):
        return (
            *x.sort(dim=2, descending=True, stable=True),
            x.argsort(dim=1, stable=True),
            x.median(),
            x.median(2).values,
            torch.searchsorted(edges, x, side="right"),
            torch.bucketize(x, edges),
            torch.isin(x, edges),
            torch.nn.functional.adaptive_avg_pool2d(x, (2, 7)),
            *torch.nn.functional.adaptive_max_pool1d(x, 5, return_indices=True),
        )

    def inputs(n):
        return torch.randint(-9, 9, (2, 3, n)).float(), torch.tensor([-4.0, 0, 0, 3])

    assert_reproduces(shop, model, inputs, dynamo, (2, None))


def test_small_matrices(shop, dynamo):
    def model(x):
        square = x.mT @ x + torch.eye(4)
        left, values, right = torch.linalg.svd(x, full_matrices=False)
        eigenvalues, vectors = torch.linalg.eigh(square)
        solved = torch.linalg.solve(square, x[:, 0])
        return values, left @ right, eigenvalues, vectors.abs(), torch.linalg.cholesky(square), solved

    assert_reproduces(shop, model, lambda n: (torch.randn(n, 6, 4),), dynamo, (0,))


def test_kornias_homography(shop, dynamo):
    geometry = pytest.importorskip("kornia.geometry")

    def inputs(_):
        points = 100 * torch.rand(2, 12, 2)
        return points, points @ torch.tensor([[1.1, 0.2], [-0.1, 0.9]]) + 5 + torch.randn(2, 12, 2) / 10

    assert_reproduces(shop, lambda a, b: (geometry.find_homography_dlt(a, b, solver="svd"),), inputs, dynamo)


def test_grounding_dino(shop, dynamo):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    backbone = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4, "out_indices": [1, 2]}
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(**backbone),
        text_config=transformers.BertConfig(vocab_size=1030, **sizes),
        **{
            f"{part}_{name}": value
            for part in ("encoder", "decoder")
            for name, value in (("layers", 2), ("ffn_dim", 32))
        },
        **{
            "d_model": 32,
            "num_queries": 5,
            "num_feature_levels": 2,
            "max_text_len": 16,
            "disable_custom_kernels": True,
        },
    )
    net = transformers.GroundingDinoForObjectDetection(config)

    def model(image, tokens):
        found = net(image, tokens)
        return found.logits.sigmoid(), found.pred_boxes

    def inputs(n):
        """The full stop between two phrases is elsewhere in each."""
        tokens = torch.tensor([[101, 7, 8, 9, 10, 11, 12, 1012, 102]])
        tokens[0, 2 + n % 4] = 1012
        return torch.rand(1, 3, 32, 32), tokens

    assert_reproduces(shop, Function(model, net), inputs, dynamo)


def test_a_pointnet_level_of_mmcv_without_its_extension(shop, dynamo):
    if importlib.util.find_spec("mmcv") is None:
        pytest.skip("there is no mmcv")
    plugsmith.torch.stub_extensions()
    ops = importlib.import_module("mmcv.ops")
    grouper, layer = ops.QueryAndGroup(0.4, 5, use_xyz=True), torch.nn.Conv2d(5, 4, 1)

    def model(points, features):
        centres = ops.gather_points(points.mT, ops.furthest_point_sample(points, 8)).mT
        pooled = layer(grouper(points, centres, features)).amax(3)
        distances, indices = ops.three_nn(points, centres)
        return centres, ops.three_interpolate(pooled, indices, (-distances).softmax(2))

    def by_definition(points, features):
        chosen = [0]
        while len(chosen) < 8:
            chosen.append(int(torch.cdist(points[0], points[0, chosen]).amin(1).argmax()))
        centres = points[0, chosen]
        distances, pooled = torch.cdist(centres, points[0], compute_mode="donot_use_mm_for_euclid_dist"), []
        for centre, row in zip(centres, distances, strict=True):
            near = (row < 0.4).nonzero()[:5, 0]
            pooled.append(
                layer(torch.cat([(points[0, near] - centre).T, features[0, :, near]])[..., None]).amax((1, 2))
            )
        distances, indices = distances.T.topk(3, largest=False)
        return centres[None], (torch.stack(pooled)[indices] * (-distances).softmax(1)[..., None]).sum(1).T[None]

    def inputs(n):
        return torch.rand(1, n, 3), torch.randn(1, 2, n)

    assert {"PlugsmithFurthestPoints", "PlugsmithBallQuery"} <= assert_reproduces(
        shop, Function(model, layer), inputs, dynamo, (1, 2), by_definition
    )


def test_torch_scatters_functions(shop, dynamo, monkeypatch):
    """The library cannot be imported without its extension, so a module with its names stands in.

    TensorRT-RTX lacks the scatters that reduce.
    """
    library = types.ModuleType("torch_scatter")
    library.scatter_max = lambda *_, **__: pytest.fail("scatter_max was called")
    library.segment_csr = lambda *_, **__: pytest.fail("segment_csr was called")
    monkeypatch.setitem(sys.modules, "torch_scatter", library)

    def model(x, index, offsets):
        return *library.scatter_max(x, index, 0, dim_size=5), library.segment_csr(x, offsets, reduce="max")

    def by_definition(x, index, offsets):
        values, places = torch.zeros(5, 3), torch.full((5, 3), len(x))
        for group in range(4):
            values[group], places[group] = x.where(index[:, None] == group, -torch.inf).max(0)
        return values, places, torch.stack([x[:3].amax(0), torch.zeros(3), x[3:20].amax(0)])

    def inputs(n):
        return torch.randn(n, 3), torch.arange(n) % 4, torch.tensor([0, 3, 3, 20])

    assert_reproduces(shop, model, inputs, dynamo, (0, 0, None), by_definition, engine=False)


def test_an_unrolled_recurrence_is_rolled_up(shop, dynamo):
    def inputs(_):
        maps = (torch.randn(2, 6, 5, 20) for _ in range(2))
        return torch.randn(2, 6, 20), torch.rand(2, 6, 20), -torch.rand(6, 5), *maps

    assert_reproduces(shop, scan_step_by_step, inputs, dynamo, flags=OPTIMIZE)
    assert types_in(shop.rewired).count("Gather") <= 4
    assert "run_recurrence<" in "".join(path.read_text() for path in shop.out.glob("src/generated/*.cu"))


def test_mmcvs_voxelization(shop, dynamo, monkeypatch):
    library = types.ModuleType("mmcv.ops.voxelize")
    library.voxelization = lambda *_: pytest.fail("the extension was called")
    monkeypatch.setitem(sys.modules, library.__name__, library)

    def model(points):
        settings = ([0.5, 0.5, 1.0], [-1.0, -1.0, 0.0, 1.0, 0.5, 2.0], 2)
        return tuple(one for most in (5, 30) for one in library.voxelization(points, *settings, most))

    def by_definition(points):
        members = {}
        for point in points:
            x, y, z = ((point[:3] + torch.tensor([1, 1, 0])) / torch.tensor([0.5, 0.5, 1])).floor().int().tolist()
            if 0 <= x < 4 and 0 <= y < 3 and 0 <= z < 2:
                members.setdefault((z, y, x), []).append(point)
        voxels, cells, counts = torch.zeros(30, 2, 4), -torch.ones(30, 3).int(), torch.zeros(30).int()
        for row, (cell, own) in enumerate(members.items()):
            voxels[row, : len(own)], cells[row], counts[row] = torch.stack(own[:2]), torch.tensor(cell), len(own[:2])
        return voxels[:5], cells[:5], counts[:5], voxels, cells, counts

    assert_reproduces(shop, model, lambda n: (torch.randn(3 * n, 4),), dynamo, (0,), by_definition)
    of_nothing = shop.run({"x0": np.zeros((0, 4), np.float32)})
    for index, expected in enumerate(by_definition([])):
        np.testing.assert_array_equal(of_nothing[f"y{index}"], expected.numpy(), strict=True)

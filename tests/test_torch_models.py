"""What torch.onnx.export cannot write, through `build` and `run`. The expected values are PyTorch's."""

import importlib
import sys
import types

import numpy as np
import pytest

import plugsmith
from rewriting import types_in
from test_fusions import OPTIMIZE

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
pytestmark = [
    pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"]),
    pytest.mark.filterwarnings("ignore"),
]


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def assert_reproduces(shop, model, make_inputs, dynamo, axes=(), expected=None, flags=()):
    """`make_inputs` takes the extent of each input's dynamic axis. Gives the plugins' names."""
    torch.manual_seed(0)
    model = (model if isinstance(model, torch.nn.Module) else Function(model)).eval()
    example, inputs = make_inputs(24), make_inputs(37)
    names = [f"x{index}" for index in range(len(example))]
    if dynamo:
        dynamic = tuple({} if axis is None else {axis: torch.export.Dim.DYNAMIC} for axis in axes)
        options = {"dynamic_shapes": (dynamic,) if isinstance(model, Function) else dynamic} if axes else {}
    else:
        options = {
            "dynamic_axes": {name: {axis: "n"} for name, axis in zip(names, axes, strict=False) if axis is not None}
        }
    plugsmith.torch.export(model, example, shop.model, dynamo=dynamo, input_names=names, **options)
    arrays = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
    report = shop.build(None, *flags, inputs=arrays)
    with torch.no_grad():
        wanted = (expected or model)(*inputs)
    got = shop.run(arrays)
    for output, tensor in zip(shop.rewired.graph.output, wanted, strict=True):
        np.testing.assert_allclose(got[output.name], tensor.numpy(), 1e-3, 1e-4, err_msg=output.name, strict=True)
    return {plugin["name"].partition("_")[0] for plugin in report["plugins"]}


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


def test_transformers_mamba_at_another_length(shop, dynamo):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    mamba = transformers.MambaModel(transformers.MambaConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2))
    model = Function(lambda tokens: (mamba(tokens, use_cache=False).last_hidden_state,))
    model.mamba = mamba
    assert "PlugsmithSelectiveScan" in assert_reproduces(
        shop, model, lambda n: (torch.randint(50, (2, n)),), dynamo, (1,)
    )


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

    module = Function(model)
    module.layer = layer
    assert {"PlugsmithFurthestPoints", "PlugsmithBallQuery"} <= assert_reproduces(
        shop, module, inputs, dynamo, (1, 2), by_definition
    )


def test_torch_scatters_functions(shop, dynamo, monkeypatch):
    """The library cannot be imported without its extension, so a module with its names stands in."""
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

    assert_reproduces(shop, model, inputs, dynamo, (0, 0, None), by_definition)


def test_sparse_drives_aggregation(shop, dynamo, monkeypatch):
    library = types.ModuleType("projects.mmdet3d_plugin.ops")
    library.deformable_aggregation_function = lambda *_: pytest.fail("the extension was called")
    monkeypatch.setitem(sys.modules, library.__name__, library)
    sizes, starts = torch.tensor([[[4, 5]]], dtype=torch.int32), torch.tensor([[0]], dtype=torch.int32)

    def model(features, locations, weights):
        return (library.deformable_aggregation_function(features, sizes, starts, locations, weights),)

    def by_definition(features, locations, weights):
        image, grid = features.mT.reshape(1, 6, 4, 5), 2 * locations[..., 0, :] - 1
        samples = torch.nn.functional.grid_sample(image, grid, align_corners=False)
        return (torch.einsum("ncap,nap->nac", samples, weights[..., 0, 0, 0]),)

    def inputs(n):
        return torch.randn(1, 20, 6), torch.rand(1, n, 3, 1, 2), torch.rand(1, n, 3, 1, 1, 1)

    assert_reproduces(shop, model, inputs, dynamo, (None, 1, 1), by_definition)


def scan_step_by_step(u, delta, rates, inputs, outputs):
    """As Mamba's slow path: u and delta are [B,D,L], and the maps [B,D,N,L]."""
    decays, increments = (delta[:, :, None] * rates[..., None]).exp(), (delta * u)[:, :, None] * inputs
    state, results = torch.zeros_like(decays[..., 0]), []
    for time in range(u.shape[2]):
        state = decays[..., time] * state + increments[..., time]
        results.append((state * outputs[..., time]).sum(2))
    return torch.stack(results, 2), state


def test_an_unrolled_recurrence_is_rolled_up(shop, dynamo):
    def inputs(_):
        maps = (torch.randn(2, 6, 5, 20) for _ in range(2))
        return torch.randn(2, 6, 20), torch.rand(2, 6, 20), -torch.rand(6, 5), *maps

    assert_reproduces(shop, scan_step_by_step, inputs, dynamo, flags=OPTIMIZE)
    assert types_in(shop.rewired).count("Gather") <= 4
    assert "run_recurrence<" in "".join(path.read_text() for path in shop.out.glob("src/generated/*.cu"))


def test_a_vmamba_block(shop, dynamo, monkeypatch):
    """Modules with VMamba's names stand in for its two files. The definition goes by lists of positions."""
    scans, crosses = types.ModuleType("csms6s"), types.ModuleType("csm_triton")
    for library, name in ((scans, "selective_scan_fn"), (crosses, "cross_scan_fn"), (crosses, "cross_merge_fn")):
        setattr(library, name, lambda *_, **__: pytest.fail("the extension was called"))
        monkeypatch.setitem(sys.modules, library.__name__, library)
    weights, rates = torch.randn(4, 10, 6) / 3, -torch.rand(24, 2)

    def project(ways):
        steps, inputs, outputs = torch.einsum("bkdl,kcd->bkcl", ways, weights).split([6, 2, 2], 2)
        return ways.flatten(1, 2), steps.sigmoid().flatten(1, 2), rates, inputs, outputs

    def model(x):
        y = scans.selective_scan_fn(*project(crosses.cross_scan_fn(x)), None, None, False)
        return (crosses.cross_merge_fn(y.reshape(1, 4, 6, 3, 5)),)

    def by_definition(x):
        rows, columns = torch.arange(15), torch.arange(15).reshape(3, 5).T.flatten()
        orders = [rows, columns, rows.flip(0), columns.flip(0)]
        *given, inputs, outputs = project(torch.stack([x.flatten(2)[..., order] for order in orders], 1))
        y, _ = scan_step_by_step(*given, inputs.repeat_interleave(6, 1), outputs.repeat_interleave(6, 1))
        return (sum(way[..., order.argsort()] for way, order in zip(y.split(6, 1), orders, strict=True)),)

    assert_reproduces(shop, model, lambda _: (torch.randn(1, 6, 3, 5),), dynamo, (), by_definition, OPTIMIZE)
    assert [plugin["kind"] for plugin in shop.report["plugins"]].count("generated") == 2
    assert "Transpose" not in types_in(shop.rewired)


@pytest.mark.parametrize("clips", [False, True])
def test_a_group_wise_stereo_network(shop, dynamo, clips):
    """A clip that only large features reach makes it another volume."""
    layers = torch.nn.ModuleList([torch.nn.Conv2d(3, 12, 3, padding=1), torch.nn.Conv3d(4, 1, 3, padding=1)])

    def model(*images):
        left, right = map(layers[0], images)
        costs = []
        for shift in range(6):
            products = left[..., shift:] * right[..., : right.shape[3] - shift]
            products = products.clamp(max=6) if clips and shift == 3 else products
            costs.append(torch.nn.functional.pad(products.reshape(2, 4, 3, 5, -1).mean(2), (shift, 0)))
        likelihoods = layers[1](torch.stack(costs, 2)).softmax(2)
        return ((likelihoods * torch.arange(6)[:, None, None]).sum(2),)

    module = Function(model)
    module.layers = layers
    plugins = assert_reproduces(shop, module, lambda _: tuple(torch.randn(2, 2, 3, 5, 16)), dynamo, flags=OPTIMIZE)
    assert ("PlugsmithGroupVolume" in plugins) == (not clips)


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

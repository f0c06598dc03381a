"""A small model of each family, with random weights.

A library that needs its CUDA extension is stood in for by a module of its name, with the functions in plain PyTorch.
"""

import itertools
import sys
import types
from collections.abc import Callable, Set
from dataclasses import dataclass

import pytest

from exporting import Function, torch

nn, functional = torch.nn, torch.nn.functional


@dataclass
class Family:
    model: Function
    make_inputs: Callable
    plugins: set[str]
    """The tuned ones that it must get."""
    axes: tuple = ()
    absent: Set[str] = frozenset()
    """The node types that --optimize must leave none of."""


def library(monkeypatch, name, **functions):
    """An export must put its own functions in the place of these."""

    def guarded(function):
        def call(*arguments):
            assert not torch.onnx.is_in_onnx_export() and not torch.compiler.is_exporting(), f"{name} was called"
            return function(*arguments)

        return call

    module = types.ModuleType(name)
    vars(module).update({key: guarded(function) for key, function in functions.items()})
    monkeypatch.setitem(sys.modules, name, module)
    return module


def mamba(_):
    transformers = pytest.importorskip("transformers")
    net = transformers.MambaModel(transformers.MambaConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2))
    model = Function(lambda tokens: (net(tokens, use_cache=False).last_hidden_state,), net)
    return Family(model, lambda n: (torch.randint(50, (2, n)),), {"PlugsmithSelectiveScan"}, (1,))


def scan_step_by_step(u, delta, rates, inputs, outputs):
    """As Mamba's slow path: u and delta are [B,D,L], and the maps [B,D,N,L]."""
    decays, increments = (delta[:, :, None] * rates[..., None]).exp(), (delta * u)[:, :, None] * inputs
    state, results = torch.zeros_like(decays[..., 0]), []
    for time in range(u.shape[2]):
        state = decays[..., time] * state + increments[..., time]
        results.append((state * outputs[..., time]).sum(2))
    return torch.stack(results, 2), state


def vmamba(monkeypatch):
    rows, columns = torch.arange(15), torch.arange(15).reshape(3, 5).T.flatten()
    orders = [rows, columns, rows.flip(0), columns.flip(0)]

    def scan(u, delta, rates, inputs, outputs, skip, bias, _):
        maps = (one.repeat_interleave(6, 1) for one in (inputs, outputs))
        return scan_step_by_step(u, functional.softplus(delta + bias[:, None]), rates, *maps)[0] + skip[:, None] * u

    scans = library(monkeypatch, "csms6s", selective_scan_fn=scan)
    crosses = library(
        monkeypatch,
        "csm_triton",
        cross_scan_fn=lambda x: torch.stack([x.flatten(2)[..., order] for order in orders], 1),
        cross_merge_fn=lambda y: sum(y[:, way].flatten(2)[..., order.argsort()] for way, order in enumerate(orders)),
    )
    layers = [
        nn.LayerNorm(4),
        nn.Linear(4, 6),
        nn.Conv2d(6, 6, 3, padding=1, groups=6),
        nn.LayerNorm(6),
        nn.Linear(6, 4),
    ]
    weights, rates, skip, bias = torch.randn(4, 10, 6), -torch.rand(24, 2), torch.rand(24), torch.rand(24)

    def block(x):
        norm, widen, mix, last_norm, narrow = layers
        ways = crosses.cross_scan_fn(functional.silu(mix(widen(norm(x)).permute(0, 3, 1, 2))))
        steps, inputs, outputs = torch.einsum("bkdl,kcd->bkcl", ways, weights).split([6, 2, 2], 2)
        y = scans.selective_scan_fn(ways.flatten(1, 2), steps.flatten(1, 2), rates, inputs, outputs, skip, bias, True)
        merged = crosses.cross_merge_fn(y.reshape(1, 4, 6, 3, 5))
        return (x + narrow(last_norm(merged.mT.reshape(1, 3, 5, 6))),)

    return Family(Function(block, *layers), lambda _: (torch.randn(1, 3, 5, 4),), {"PlugsmithSelectiveScan"})


def raft(_):
    net = pytest.importorskip("torchvision.models.optical_flow").raft_small()
    model = Function(lambda *images: (net(*images, num_flow_updates=2)[-1],), net)
    return Family(model, lambda _: tuple(torch.rand(2, 1, 3, 128, 128)), set(), absent={"GridSample"})


def stereo(_, clips=False):
    """Both volumes, as Fast-FoundationStereo joins them. A clip that only large features reach makes another volume."""
    layers = [nn.Conv2d(3, 24, 3, padding=1), nn.Conv2d(24, 2, 1), nn.Conv3d(8, 8, 3, padding=1), nn.Conv3d(8, 1, 1)]
    shifts = range(12)

    def model(*images):
        left, right = map(layers[0], images)
        costs = []
        for shift in shifts:
            products = left[..., shift:] * right[..., : right.shape[3] - shift]
            products = products.clamp(max=6) if clips and shift == 3 else products
            costs.append(functional.pad(products.reshape(2, 4, 6, 5, -1).mean(2), (shift, 0)))
        left, right = map(layers[1], (left, right))
        shifted = torch.stack([functional.pad(right, (shift, 0))[..., : right.shape[3]] for shift in shifts], 2)
        volume = torch.cat([torch.stack(costs, 2), left[:, :, None].expand_as(shifted), shifted], 1)
        likelihoods = layers[3](layers[2](volume).relu()).mul(20).softmax(2)
        return ((likelihoods * torch.arange(len(shifts))[:, None, None]).sum(2),)

    return Family(
        Function(model, *layers), lambda _: tuple(torch.randn(2, 2, 3, 5, 16)), {"PlugsmithGroupVolume"}, absent={"Pad"}
    )


def sparse4d(monkeypatch):
    """A decoder layer, with three cameras, two levels, five points for each anchor and four groups."""
    sizes = torch.tensor([[[6, 8], [3, 4]]] * 3, dtype=torch.int32)
    starts = torch.tensor([[0, 48], [60, 108], [120, 168]], dtype=torch.int32)

    def aggregate(features, sizes, starts, locations, weights):
        result = 0
        for camera, level in itertools.product(range(3), range(2)):
            (height, width), start, places = sizes[camera, level], starts[camera, level], locations[..., camera, :]
            image = features[:, start : start + height * width].mT.reshape(1, 32, height, width)
            samples = functional.grid_sample(image, 2 * places - 1, align_corners=False).unflatten(1, (4, 8))
            shares = weights[..., camera, level, :] * ((places > 0) & (places < 1)).all(-1, keepdim=True)
            result = result + torch.einsum("ngcap,napg->nagc", samples, shares).flatten(2)
        return result

    ops = library(monkeypatch, "projects.mmdet3d_plugin.ops", deformable_aggregation_function=aggregate)
    attention, norm = nn.MultiheadAttention(32, 4, batch_first=True), nn.LayerNorm(32)
    layers = [nn.Linear(*one) for one in ((6, 32), (32, 15), (32, 120), (32, 32), (32, 64), (64, 32), (32, 6))]

    def model(features, instances, anchors, cameras):
        embed, offsets, weigh, project, widen, narrow, refine = layers
        queries = instances + embed(anchors)
        instances = norm(instances + attention(queries, queries, instances, need_weights=False)[0])
        spread = (offsets(instances).sigmoid() - 0.5).reshape(1, -1, 5, 3) * anchors[:, :, None, 3:].exp()
        points = functional.pad(anchors[:, :, None, :3] + spread, (0, 1), value=1.0)
        projected = (cameras[:, None, None] @ points[:, :, :, None, :, None])[..., 0]
        locations = projected[..., :2] / projected[..., 2:].clamp(min=1e-5)
        weights = weigh(instances).reshape(1, -1, 30, 4).softmax(2).reshape(1, -1, 5, 3, 2, 4)
        gathered = ops.deformable_aggregation_function(features, sizes, starts, locations, weights)
        instances = instances + project(gathered)
        instances = norm(instances + narrow(widen(instances).relu()))
        return instances, anchors + refine(instances), gathered

    def inputs(_):
        """The first camera sees all points, the second none, and the third has them behind it."""
        lens = torch.tensor([[1, 0, 0.5, 4], [0, 1, 0.5, 4], [0, 0, 1, 8]])
        cameras = torch.stack([lens, lens * torch.tensor([[1], [-1], [1]]), -lens])[None]
        return torch.randn(1, 180, 32), torch.randn(1, 20, 32), torch.rand(1, 20, 6) * 2 - 1, cameras

    return Family(Function(model, attention, norm, *layers), inputs, set(), absent={"GridSample"})


def sample_by_assignment(points, count, first=None):
    """As the usual PointNet++ without extensions has it."""
    chosen, clouds = torch.zeros(points.shape[0], count, dtype=torch.long), torch.arange(points.shape[0])
    nearest = torch.ones(points.shape[:2]) * 1e10
    last = torch.zeros(points.shape[0], dtype=torch.long) if first is None else first
    for sample in range(count):
        chosen[:, sample] = last
        squares = torch.sum((points - points[clouds, last, :].view(-1, 1, 3)) ** 2, -1)
        is_nearer = squares < nearest
        nearest[is_nearer] = squares[is_nearer]
        last = torch.max(nearest, -1)[1]
    return chosen


def squares_between(a, b):
    return (a[:, :, None] - b[:, None]).square().sum(3)


def query_by_sorting(radius, count, points, centres):
    length = points.shape[1]
    order = torch.arange(length).where(squares_between(centres, points) < radius**2, length).sort()[0][..., :count]
    return order.where(order < length, order[..., :1])


def rows_at(values, indices):
    """[B,N,C] at [B,...] give [B,...,C]."""
    return values[torch.arange(values.shape[0]).view(-1, *[1] * (indices.dim() - 1)), indices.long()]


def pointnet(sample, query, three_nearest, make_inputs, plugins, axes=()):
    """PointNet++ for segmentation: two levels down, and two up."""
    down = [nn.Sequential(nn.Conv2d(*one, 1), nn.BatchNorm2d(one[1]), nn.ReLU()) for one in ((6, 16), (19, 32))]
    up = [nn.Linear(48, 16), nn.Linear(19, 5)]

    def model(points):
        levels = [(points, points)]
        for layer, count, radius in zip(down, (16, 9), (20, 35), strict=True):
            points, features = levels[-1]
            centres = rows_at(points, sample(points, count))
            near = query(radius, 6, points, centres)
            groups = torch.cat([rows_at(points, near) - centres[:, :, None], rows_at(features, near)], 3)
            levels.append((centres, layer(groups.permute(0, 3, 1, 2)).amax(3).mT))
        centres, result = levels.pop()
        for layer, (points, features) in zip(up, levels[::-1], strict=True):
            distances, near = three_nearest(points, centres)
            weights = (distances[..., 2:] - distances + 1e-3)[..., None]  # They do not jump at a tie for third place.
            spread = (rows_at(result, near) * weights).sum(2) / 20
            centres, result = points, layer(torch.cat([features, spread], 2))
        return (result,)

    return Family(Function(model, *down, *up), make_inputs, plugins, axes, {"ArgMax", "NonZero"})


def three_nearest(points, centres):
    squares, near = squares_between(points, centres).topk(3, largest=False)
    return squares.sqrt(), near


def cloud(count):
    """Its squared distances are whole numbers, and exact in any order."""
    return (torch.randint(1, 25, (2, count, 3)).float(),)


def pointnet_without_extensions(_):
    return pointnet(
        sample_by_assignment, query_by_sorting, three_nearest, lambda _: cloud(50), {"PlugsmithFurthestPoints"}
    )


def pointnet_with_extensions(monkeypatch):
    functions = {
        "furthest_point_sample": sample_by_assignment,
        "ball_query": query_by_sorting,
        "three_nn": three_nearest,
    }
    ops = library(monkeypatch, "pointnet2_ops.pointnet2_utils", **functions)
    calls = (lambda *arguments, name=name: getattr(ops, name)(*arguments) for name in functions)
    return pointnet(*calls, cloud, {"PlugsmithFurthestPoints", "PlugsmithBallQuery"}, (1,))


def voxelize(points, size, bounds, most_points, _):
    """The voxels come in the order of their first points."""
    least, most, size = map(torch.tensor, (bounds[:3], bounds[3:], size))
    members = {}
    for point in points[((points[:, :3] >= least) & (points[:, :3] < most)).all(1)]:
        members.setdefault(tuple(((point[:3] - least) / size).int().flip(0).tolist()), []).append(point)
    kept = [torch.stack(own[:most_points]) for own in members.values()]
    voxels = torch.stack([functional.pad(own, (0, 0, 0, most_points - len(own))) for own in kept])
    return voxels, torch.tensor(list(members)).int(), torch.tensor([len(own) for own in kept]).int()


def centerpoint(monkeypatch):
    """From raw points to the best centres' scores. The sparse layers are spconv's own, for the CPU."""
    spconv = pytest.importorskip("spconv.pytorch")
    torch.set_num_threads(1)  # With more, spconv's results differ from run to run.
    ops = library(monkeypatch, "mmcv.ops.voxelize", voxelization=voxelize)

    def block(layer):
        return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())

    sparse = [
        block(spconv.SubMConv3d(4, 16, 3, bias=False, indice_key="fine")),
        block(spconv.SparseConv3d(16, 32, 3, 2, 1, bias=False)),
        block(spconv.SubMConv3d(32, 32, 3, bias=False, indice_key="coarse")),
        block(spconv.SparseConv3d(32, 16, (3, 1, 1), (2, 1, 1), bias=False)),
    ]
    dense = [nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()), nn.Conv2d(32, 3, 1), nn.Conv2d(32, 7, 1)]

    def model(points):
        voxels, cells, counts = ops.voxelization(points, [0.5, 0.5, 0.5], [-4, -4, -2, 4, 4, 2.5], 3, 400)
        means = voxels.sum(1) / counts[:, None]
        x = sparse[1](sparse[0](spconv.SparseConvTensor(means, functional.pad(cells, (1, 0)), [9, 16, 16], 1)))
        x = sparse[3](x.replace_feature(x.features + sparse[2](x).features))
        features = dense[0](50 * x.dense().flatten(1, 2))
        heat = dense[1](features).sigmoid()
        return heat, dense[2](features), heat.flatten(1).topk(10)[0]

    plugins = {"PlugsmithSparseConv", "PlugsmithSparseDensify"}
    return Family(Function(model, *sparse, *dense), lambda n: (2 * torch.randn(10 * n, 4),), plugins, (0,))


class EfficientNms(torch.autograd.Function):
    """As YOLO's exporters write it, but with torchvision's results in the place of their random ones."""

    @staticmethod
    def forward(_, boxes, scores):
        places, labels = (scores[0] >= 0.25).nonzero().unbind(1)
        torchvision = pytest.importorskip("torchvision")
        kept = torchvision.ops.batched_nms(boxes[0, places], scores[0, places, labels], labels, 0.45)[:20]
        found = boxes[0, places[kept]], scores[0, places[kept], labels[kept]], labels[kept].int()
        padded = (torch.cat([one, one.new_zeros(20 - len(kept), *one.shape[1:])])[None] for one in found)
        return torch.tensor([[len(kept)]], dtype=torch.int32), *padded

    @staticmethod
    def symbolic(graph, boxes, scores):
        settings = {"score_threshold_f": 0.25, "iou_threshold_f": 0.45, "max_output_boxes_i": 20}
        return graph.op("TRT::EfficientNMS_TRT", boxes, scores, **settings, outputs=4)


def yolo(_):
    """YOLOv8's head on two levels, with a distribution over four lengths for each side of a box."""
    heads = [nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 16, 1)) for _ in range(2)]
    cells = [torch.cartesian_prod(torch.arange(size), torch.arange(size)).flip(1) + 0.5 for size in (8, 4)]
    strides = torch.cat([torch.full((64, 1), 8.0), torch.full((16, 1), 16.0)])

    def model(fine, coarse, logits):
        sides = torch.cat([head(x).flatten(2) for head, x in zip(heads, (fine, coarse), strict=True)], 2)
        lengths = sides.mT.reshape(1, 80, 4, 4).softmax(3) @ torch.arange(4.0)
        boxes = torch.cat([torch.cat(cells) - lengths[..., :2], torch.cat(cells) + lengths[..., 2:]], 2) * strides
        if not torch.compiler.is_exporting():
            return EfficientNms.apply(boxes, logits.sigmoid())
        settings = {"score_threshold": 0.25, "iou_threshold": 0.45, "max_output_boxes": 20}
        outputs = {
            "dtypes": [torch.int32, torch.float32, torch.float32, torch.int32],
            "shapes": [[1, 1], [1, 20, 4], [1, 20], [1, 20]],
        }
        return torch.onnx.ops.symbolic_multi_out(
            "TRT::EfficientNMS_TRT", [boxes, logits.sigmoid()], settings, **outputs
        )

    def inputs(_):
        """The classes' logits are given, so that no two are near a tie."""
        return torch.randn(1, 8, 8, 8), torch.randn(1, 8, 4, 4), torch.randperm(240).view(1, 80, 3) / 20 - 11.98

    return Family(Function(model, *heads), inputs, {"PlugsmithDetect"})


FAMILIES = [
    raft,
    centerpoint,
    mamba,
    vmamba,
    stereo,
    sparse4d,
    pointnet_with_extensions,
    pointnet_without_extensions,
    yolo,
]

each_family = pytest.mark.parametrize("make", FAMILIES)


def family_of(make, monkeypatch, **options):
    torch.manual_seed(0)
    return make(monkeypatch, **options)

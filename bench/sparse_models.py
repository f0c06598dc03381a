"""Sparse networks in the two vendors' dialects of ONNX, and a simulated scan. The tests use them too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

Array = npt.NDArray[Any]
Axes = int | tuple[int, ...]

GRID = (41, 1440, 1440)


@dataclass(frozen=True)
class Sparse:
    name: str
    channels: int
    grid: tuple[int, ...]
    indices: str


@dataclass(frozen=True)
class Step:
    """What a reference needs to know: one of the kinds of `Network.layer`, or "add", "relu" or "dense"."""

    kind: str
    inputs: list[Sparse]
    output: Sparse
    window: dict[str, tuple[int, ...]] = field(default_factory=dict)
    weights: Any = None
    bias: Any = None


class Network:
    """The dialect is "lidar", for Lidar_AI_Solution's, or "autoware"."""

    def __init__(
        self, dialect: str, grid: tuple[int, ...], channels: int, dtype: str = "float16", batch: int = 1
    ) -> None:
        self.dialect, self.dtype, self.batch = dialect, np.dtype(dtype), batch
        self.random = np.random.default_rng(0)
        self.graph = onnx.GraphProto(name="sparse")
        self.steps: list[Step] = []
        self.input = Sparse("0" if dialect == "lidar" else "features", channels, grid, "indices")
        self._makers: dict[str, Step] = {}
        self._pairs: dict[str, list[str]] = {}
        self.declare(self.graph.input, self.input.name, [1 if dialect == "lidar" else "n", channels])
        if dialect != "lidar":
            self.declare(self.graph.input, "indices", ["n", len(grid) + 1], "int32")

    def declare(self, values: Any, name: str, shape: list[Any], dtype: str | None = None) -> None:
        element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        values.append(onnx.helper.make_tensor_value_info(name, element, shape))

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def nodes(self, op_type: str, inputs: list[str], outputs: int, **attributes: Any) -> list[str]:
        name = f"{op_type}{len(self.graph.node)}"
        names = [f"{name}_{output}" for output in range(outputs)]
        self.graph.node.append(onnx.helper.make_node(op_type, inputs, names, name, **attributes))
        return names

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(op_type, list(inputs), 1, **attributes)[0]

    def layer(
        self,
        kind: str,
        x: Sparse,
        channels: int,
        size: Axes = 3,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
    ) -> Sparse:
        """The kind is "subm", "strided", "transposed", "inverse" or "pool"."""
        given = {"size": size, "stride": stride, "padding": padding, "dilation": dilation}
        window = {name: (value,) * len(x.grid) if isinstance(value, int) else value for name, value in given.items()}
        axes = list(zip(x.grid, *window.values(), strict=True))
        grid, indices = x.grid, x.indices
        if kind == "inverse":
            maker = self._makers[x.indices]
            window, grid, indices = maker.window, maker.inputs[0].grid, maker.inputs[0].indices
        elif kind == "transposed":
            grid = tuple((n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes)
        elif kind != "subm":
            grid = tuple((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)
        shape = (channels, *window["size"], x.channels)
        weights = self.random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(self.dtype)
        bias = self.random.normal(0, 0.1, channels).astype(self.dtype)
        if self.dialect == "lidar":
            name = self._lidar_layer(kind, x, grid, window, weights, bias)
            indices = indices if kind in ("subm", "inverse") else name
        else:
            name, indices = self._autoware_layer(kind, x, window, weights, bias)
        self.steps.append(Step(kind, [x], Sparse(name, channels, grid, indices), window, weights, bias))
        self._makers.setdefault(indices, self.steps[-1])
        return self.steps[-1].output

    def _lidar_layer(self, kind: str, x: Sparse, grid: Any, window: dict[str, Any], weights: Array, bias: Array) -> str:
        return self.node(
            "SparseMaxPool" if kind == "pool" else "SparseConvolution",
            x.name,
            *([] if kind == "pool" else [self.constant(weights), self.constant(bias)]),
            ndim=len(grid),
            in_channels=x.channels,
            out_channels=len(bias),
            input_spatial_shape=x.grid,
            output_spatial_shape=grid,
            kernel_size=window["size"],
            stride=window["stride"],
            padding=window["padding"],
            dilation=window["dilation"],
            output_padding=[0] * len(grid),
            groups=1,
            activation="None",
            output_bound=200_000,
            **{flag: int(kind == flag) for flag in ("subm", "transposed", "inverse")},
        )

    def _autoware_layer(self, kind: str, x: Sparse, window: dict[str, Any], weights: Array, bias: Array) -> list[str]:
        key = f"{kind} {x.indices} {window}"
        if key not in self._pairs:
            self._pairs[key] = self.nodes(
                "GetIndicePairsImplicitGemm",
                [x.indices],
                5,
                domain="autoware",
                batch_size=self.batch,
                spatial_shape=x.grid,
                algo=1,
                ksize=window["size"],
                stride=window["stride"],
                padding=window["padding"],
                dilation=window["dilation"],
                out_padding=[0] * len(x.grid),
                subm=int(kind == "subm"),
                transpose=int(kind == "transposed"),
                is_train=0,
            )
        indices, *pairs, _ = self._pairs[key]
        sums = self.node(
            "ImplicitGemm",
            x.name,
            self.constant(weights),
            *pairs,
            domain="autoware",
            is_train=0,
            is_subm=int(kind == "subm"),
            fp32_accum=1,
            act_alpha=0.0,
            act_beta=0.0,
            output_scale=1.0,
            output_add_scale=0.0,
        )
        return [self.node("Add", sums, self.constant(bias)), x.indices if kind == "subm" else indices]

    def _step(self, kind: str, name: str, *inputs: Sparse) -> Sparse:
        self.steps.append(Step(kind, list(inputs), Sparse(name, inputs[0].channels, inputs[0].grid, inputs[0].indices)))
        return self.steps[-1].output

    def relu(self, x: Sparse) -> Sparse:
        return self._step("relu", self.node("Relu", x.name), x)

    def add(self, a: Sparse, b: Sparse) -> Sparse:
        return self._step("add", self.node("Add", a.name, b.name), a, b)

    def dense(self, x: Sparse) -> str:
        """Adds the output [batch, channels * first axis, other axes...], and gives its name."""
        shape = [self.batch, x.channels * x.grid[0], *x.grid[1:]]
        if self.dialect == "lidar":
            whole = [self.batch, x.channels, *x.grid]
            dense = self.node("ScatterDense", x.name, input_spatial_shape=x.grid, output_shape=whole, format="zyx")
            name = self.node("Reshape", dense, dims=shape)
        else:
            rank = len(x.grid)
            cells = self.node("Reshape", self._scatter(x), self.constant([self.batch, *x.grid, x.channels]))
            planes = self.node("Transpose", cells, perm=[0, rank + 1, *range(1, rank + 1)])
            name = self.node("Reshape", planes, self.constant(shape))
        self.declare(self.graph.output, name, shape)
        return self._step("dense", name, x).name

    def _scatter(self, x: Sparse) -> str:
        """As PyTorch exports a scatter of the rows to their cells' numbers."""
        indices = self.node("Cast", x.indices, to=onnx.TensorProto.INT64)
        cell = self.node("Gather", indices, self.constant(0), axis=1)
        for axis, extent in enumerate(x.grid):
            column = self.node("Gather", indices, self.constant(axis + 1), axis=1)
            cell = self.node("Add", self.node("Mul", cell, self.constant(extent)), column)
        places = self.node("Expand", self.node("Unsqueeze", cell, self.constant([1])), self.constant([1, x.channels]))
        shape = self.constant([self.batch * int(np.prod(x.grid)), x.channels])
        zeros = self.node("ConstantOfShape", shape, value=onnx.numpy_helper.from_array(np.zeros(1, self.dtype)))
        return self.node("ScatterElements", zeros, places, x.name, axis=0)

    def expose(self, x: Sparse) -> None:
        self.declare(self.graph.output, x.name, [None, x.channels])

    def model(self) -> onnx.ModelProto:
        versions = {"ai.onnx": 11} if self.dialect == "lidar" else {"": 17, "autoware": 1}
        opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return onnx.helper.make_model(self.graph, opset_imports=opsets, ir_version=8)


def centerpoint(dialect: str, grid: tuple[int, ...] = GRID, batch: int = 1, width: int = 16) -> Network:
    """The backbone of CenterPoint and BEVFusion: 21 convolutions, with batch norm folded, and random weights."""
    net = Network(dialect, grid, 5, batch=batch)
    x = net.layer("subm", net.input, width)
    paddings: list[Axes] = [0, 1, 1, (0, 1, 1)]
    for stage, padding in enumerate(paddings):
        x = net.relu(net.layer("strided", x, width << stage, 3, 2, padding) if stage > 0 else x)
        for _ in range(2):
            y = net.layer("subm", net.relu(net.layer("subm", x, x.channels)), x.channels)
            x = net.relu(net.add(y, x))
    net.dense(net.relu(net.layer("strided", x, x.channels, (3, 1, 1), (2, 1, 1))))
    return net


def simulated_scan(sweeps: int, grid: tuple[int, ...] = GRID, seed: int = 0) -> Array:
    """The voxels that a moving sensor with 32 beams finds on the ground and on walls around it, as (0, z, y, x)."""
    random = np.random.default_rng(seed)
    elevation, azimuth = np.meshgrid(np.radians(np.linspace(-30, 10, 32)), np.linspace(0, 2 * np.pi, 900))
    walls = np.repeat(random.uniform(6, 70, 60), 15)[:, None]
    points = []
    for sweep in range(sweeps):
        to_ground = np.where(elevation < 0, 1.8 / np.tan(np.abs(elevation)), np.inf)
        distance = np.minimum(to_ground, walls) + random.normal(0, 0.02, elevation.shape)
        metres = (distance * np.tan(elevation) + 5, distance * np.sin(azimuth) + 54, distance * np.cos(azimuth) + 54)
        points.append(np.stack(metres, -1).reshape(-1, 3) + np.array([0, 0.03, 0.06]) * sweep)
    cells = np.floor(np.concatenate(points) / (8.2, 108, 108) * grid).astype(np.int32)
    cells = cells[((cells >= 0) & (cells < grid)).all(1)]
    first = np.sort(np.unique(cells, axis=0, return_index=True)[1])
    return np.pad(cells[first], ((0, 0), (1, 0)))

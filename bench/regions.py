"""Seeded random regions that only move memory, each beside a copy of its bytes, to find the compiler's slow cases."""

import functools
import itertools
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnx.parser
import torch
from torch import Tensor
from torch.nn import functional

import harness
from plugsmith._driver import Plugin

COUNT = 200
LEAST_BYTES, MOST_BYTES = 64e6, 400e6
EXTENTS = (3, 4, 8, 16, 17, 32, 48, 63, 64, 96, 100, 128, 255, 256, 384, 512, 768, 1000, 1024, 2049, 4096, 20000)


class Region:
    """A chain of steps. Each writes its nodes, and notes the same in PyTorch."""

    def __init__(self, seed: int, dice: random.Random) -> None:
        self.dice, self.name = dice, f"r{seed}"
        self.dtype = dice.choice((torch.float32, torch.float16))
        self.shape = [dice.choice(EXTENTS) for _ in range(dice.choice((2, 3, 3, 4, 4)))]
        self.inputs: dict[str, list[int]] = {}
        self.nodes: list[str] = []
        self.functions: list[Callable[[Tensor, dict[str, Tensor]], Tensor]] = []
        self.steps: list[str] = []
        self.value = self.input(self.shape)
        self.largest = math.prod(self.shape)
        steps = (self.activate, self.combine, self.combine, self.transpose, self.cut, self.join, self.pad, self.reduce)
        for step in dice.choices((*steps, self.softmax, self.repeat, self.select), k=dice.randint(1, 3)):
            step(dice.randrange(len(self.shape)))

    def input(self, shape: list[int]) -> str:
        name = f"{self.name}_in{len(self.inputs)}"
        self.inputs[name] = list(shape)
        return name

    def integers(self, *values: int) -> str:
        name = f"{self.name}_{len(self.nodes)}"
        self.nodes.append(f"{name} = Constant <value_ints = {list(values)}> ()")
        return name

    def add(self, head: str, others: list[str], function: Callable[[Tensor, dict[str, Tensor]], Tensor]) -> None:
        name = f"{self.name}_{len(self.nodes)}"
        self.nodes.append(f"{name} = {head} ({', '.join([self.value, *others])})")
        self.functions.append(function)
        self.value, self.shape = name, list(self.compute(self.placeholders()).shape)
        self.steps.append(f"{head} {self.shape}")
        self.largest = max(self.largest, math.prod(self.shape))

    def placeholders(self) -> dict[str, Tensor]:
        return {name: torch.empty(shape, dtype=self.dtype, device="meta") for name, shape in self.inputs.items()}

    def compute(self, inputs: dict[str, Tensor]) -> Tensor:
        return functools.reduce(lambda x, function: function(x, inputs), self.functions, next(iter(inputs.values())))

    def activate(self, _axis: int) -> None:
        name = self.dice.choice(("Relu", "Sigmoid", "Abs"))
        self.add(name, [], lambda x, _: getattr(torch, name.lower())(x))

    def combine(self, axis: int) -> None:
        alone = [extent if own == axis else 1 for own, extent in enumerate(self.shape)]
        across = [1 if own == axis else extent for own, extent in enumerate(self.shape)]
        other, name = self.input(self.dice.choice((self.shape, alone, across))), self.dice.choice(("Add", "Mul"))
        self.add(name, [other], lambda x, inputs: getattr(torch, name.lower())(x, inputs[other]))

    def transpose(self, _axis: int) -> None:
        order = self.dice.choice(list(itertools.permutations(range(len(self.shape))))[1:])
        self.add(f"Transpose <perm = {list(order)}>", [], lambda x, _: x.permute(order))

    def cut(self, axis: int) -> None:
        start, step = self.dice.choice(((1, 1), (0, 2), (self.shape[axis] // 4, 1)))
        start = min(start, self.shape[axis] - 1)
        operands = [self.integers(number) for number in (start, 1 << 30, axis, step)]
        self.add("Slice", operands, lambda x, _: x[(slice(None),) * axis + (slice(start, None, step),)])

    def join(self, axis: int) -> None:
        length = self.dice.choice((self.shape[axis], 1, self.shape[axis] // 2 + 1))
        other = self.input([length if own == axis else extent for own, extent in enumerate(self.shape)])
        self.add(f"Concat <axis = {axis}>", [other], lambda x, inputs: torch.cat([x, inputs[other]], axis))

    def pad(self, axis: int) -> None:
        width, rank = self.dice.choice((1, 2, 8)), len(self.shape)
        pads = self.integers(*[width * (own == axis) for own in range(rank)] * 2)
        self.add("Pad", [pads], lambda x, _: functional.pad(x, [0, 0] * (rank - 1 - axis) + [width] * 2))

    def reduce(self, axis: int) -> None:
        name, function = self.dice.choice((("ReduceMean", torch.mean), ("ReduceMax", torch.amax)))
        self.add(name, [self.integers(axis)], lambda x, _: function(x, axis, keepdim=True))

    def softmax(self, axis: int) -> None:
        axis = self.dice.choice((axis, len(self.shape) - 1))
        self.add(f"Softmax <axis = {axis}>", [], lambda x, _: x.softmax(axis))

    def repeat(self, axis: int) -> None:
        counts = [2 if own == axis else 1 for own in range(len(self.shape))]
        self.add("Tile", [self.integers(*counts)], lambda x, _: x.repeat(counts))

    def select(self, axis: int) -> None:
        order = self.dice.sample(range(self.shape[axis]), self.shape[axis])
        self.add(
            f"Gather <axis = {axis}>",
            [self.integers(*order)],
            lambda x, _: x.index_select(axis, torch.tensor(order, device=x.device)),
        )

    def is_of_size(self) -> bool:
        elements = sum(map(math.prod, [*self.inputs.values(), self.shape]))
        return bool(LEAST_BYTES <= elements * self.dtype.itemsize <= MOST_BYTES and self.largest <= elements)

    def declared(self, name: str, shape: list[int]) -> str:
        return f"{'float16' if self.dtype == torch.float16 else 'float'}{shape} {name}"


@functools.cache
def all_regions() -> list[Region]:
    def draw(seed: int) -> Region:
        dice = random.Random(seed)
        return next(region for region in (Region(seed, dice) for _ in itertools.count()) if region.is_of_size())

    return [draw(seed) for seed in range(COUNT)]


def build(folder: Path) -> Path:
    """All are one model."""
    regions = all_regions()
    inputs = ", ".join(region.declared(*entry) for region in regions for entry in region.inputs.items())
    outputs = ", ".join(region.declared(region.value, region.shape) for region in regions)
    nodes = "\n".join(node for region in regions for node in region.nodes)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    )
    op_types = {node.op_type for node in model.graph.node} - {"Constant"}
    return harness.build(model, folder, "--optimize", "-t", *op_types)


def times_of(region: Region, graph: onnx.GraphProto, library: Path) -> dict[str, float]:
    """Of the copy, and of each tactic."""
    (node,) = (node for node in graph.node if region.value in node.output)
    tensors = {name: torch.randn(shape, dtype=region.dtype) for name, shape in region.inputs.items()}
    expected = region.compute({name: x.float() for name, x in tensors.items()})
    constants = {own.output[0]: own.attribute[0].ints for own in graph.node if own.op_type == "Constant"}
    inputs = [tensors[name] if name in tensors else torch.tensor(constants[name]) for name in node.input]
    open_plugin = functools.partial(Plugin, library, node, harness.specs_of(inputs))
    first = open_plugin()
    outputs, workspace = harness.allocate(first)
    runs: dict[str, harness.Run] = {"copy": harness.floor([*tensors.values(), outputs[0]])}
    for tactic in first.tactics:
        runs[str(tactic)] = functools.partial(harness.enqueue, open_plugin(tactic=tactic), inputs, outputs, workspace)
        outputs[0].fill_(torch.nan)
        runs[str(tactic)]()
        if not (outputs[0] - expected).norm() <= 1e-3 * expected.norm() + 1e-7 * expected.numel() ** 0.5:
            raise RuntimeError(f"{region.name} differs from PyTorch with tactic {tactic}: {region.steps}")
    return harness.microseconds(runs, rounds=7)


def measure(folder: Path) -> list[dict[str, Any]]:
    """The rows of the median and of the worst region. The fastest tactic counts, as in an engine."""
    graph = onnx.load(folder / "model.onnx").graph
    rows: list[dict[str, Any]] = []
    for region in all_regions():
        times = times_of(region, graph, folder / "libplugins.so")
        copy = times.pop("copy")
        best = min(times.values())
        what = [region.declared(*next(iter(region.inputs.items()))), *region.steps]
        rows.append({"plugsmith_us": best, "floor_us": copy, "speedup": round(copy / best, 3), "region": what})
    rows.sort(key=lambda row: row["speedup"])
    chosen = {"regions_median": (rows[len(rows) // 2], 1.2), "regions_worst": (rows[0], 3)}
    facts = {"gpu": torch.cuda.get_device_name(), "speedups": [row["speedup"] for row in rows]}
    return [
        {"workload": name, **row, **facts, "peers_us": {"copy": row["floor_us"]}, "target": round(1 / most, 2)}
        for name, (row, most) in chosen.items()
    ]

"""Exports a PyTorch model that uses spconv 2, as a file for `plugsmith build`. docs/sparse.md describes it.

The model runs once, with stand-ins for its sparse layers, so exporting needs no GPU and no real scan.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch

from plugsmith._spconv import Attributes, ExportError, Layers, is_a, is_pool, parameters_of, standing_in

__all__ = ["ExportError", "export"]

OPSET = 20
ELEMENTWISE = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "add": "Add", "sub": "Sub", "mul": "Mul"}
COPIES = {"clone", "contiguous", "detach", "dropout", "float", "half", "to"}
RESHAPES = {"flatten", "reshape", "squeeze", "unsqueeze", "view"}


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors, sparse or not, in nested lists and dictionaries, each with a name from its keys."""
    if isinstance(value, torch.Tensor) or is_a(value, "SparseConvTensor"):
        yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, f"{name}_{key}")


class Graph:
    """The nodes so far, and the name of each tensor that depends on the features."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="sparse")
        self.names: dict[int, str] = {}
        self.dense: set[str] = set()
        self._alive: list[torch.Tensor] = []  # So that no id is used twice

    def keep(self, tensor: torch.Tensor) -> None:
        self._alive.append(tensor)

    def bind(self, tensor: torch.Tensor, name: str) -> None:
        self.names[id(tensor)] = name
        self.keep(tensor)

    def name_of(self, value: Any, dtype: torch.dtype) -> str:
        """Anything that does not depend on the features is a constant."""
        if id(value) in self.names:
            return self.names[id(value)]
        name = f"constant{len(self.proto.initializer)}"
        array = torch.as_tensor(value).detach().to("cpu", dtype).numpy()
        self.proto.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    def add(self, op_type: str, inputs: Sequence[Any], result: torch.Tensor, label: str = "", **attributes: Any) -> Any:
        """An input may be a name. Gives the node."""
        output = f"{op_type.lower()}{len(self.proto.node)}"
        names = [value if isinstance(value, str) else self.name_of(value, result.dtype) for value in inputs]
        self.proto.node.append(onnx.helper.make_node(op_type, names, [output], label or output, **attributes))
        self.bind(result, output)
        if op_type == "ScatterDense" or self.dense.intersection(names):
            self.dense.add(output)
        return self.proto.node[-1]

    def declare(self, name: str, tensor: torch.Tensor, rows: str | None) -> onnx.ValueInfoProto:
        shape = tensor.shape if name in self.dense else (rows, *tensor.shape[1:])
        return onnx.helper.make_tensor_value_info(name, element_of(tensor), shape)


def element_of(tensor: torch.Tensor) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(str(tensor.dtype).removeprefix("torch."))))


class Functions(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Records PyTorch's own functions."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = function.__name__.strip("_")
        is_traced = any(id(tensor) in self.graph.names for _, tensor in leaves([args, kwargs]))
        if is_traced and (name == "setitem" or any(leaves(result))) and not name.startswith("new_"):
            self.record(
                {"iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul"}.get(name, name), result, args, kwargs
            )
        return result

    def record(self, name: str, result: torch.Tensor, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        def argument(position: int, key: str, default: Any = None) -> Any:
            return args[position] if position < len(args) else kwargs.get(key, default)

        graph, x = self.graph, args[0]
        is_dense = graph.names.get(id(x)) in graph.dense
        if name in ELEMENTWISE and kwargs.get("alpha", 1) == 1:
            graph.add(ELEMENTWISE[name], args[: 2 if name in ("add", "sub", "mul") else 1], result)
        elif name in COPIES and result.dtype == x.dtype:
            graph.bind(result, graph.name_of(x, x.dtype))
        elif name in COPIES:
            graph.add("Cast", [x], result, to=element_of(result))
        elif name == "leaky_relu":
            graph.add("LeakyRelu", [x], result, alpha=float(argument(1, "negative_slope", 0.01)))
        elif name == "gelu":
            graph.add("Gelu", [x], result, approximate=argument(1, "approximate", "none"))
        elif name == "batch_norm" and not argument(5, "training"):
            self.normalize(x, result, args[1], args[2], argument(3, "weight"), argument(4, "bias"), argument(7, "eps"))
        elif name == "layer_norm" and len(args[1]) == 1:
            weight, bias = argument(2, "weight"), argument(3, "bias")
            scales = [torch.ones(*args[1]) if weight is None else weight] + ([] if bias is None else [bias])
            graph.add("LayerNormalization", [x, *scales], result, epsilon=argument(4, "eps", 1e-5))
        elif name == "linear":
            graph.add("MatMul", [x, args[1].T], result)
            if argument(2, "bias") is not None:
                graph.add("Add", [result, argument(2, "bias")], result)
        elif name == "cat" and argument(1, "dim", 0) % result.ndim != 0:
            graph.add("Concat", x, result, axis=argument(1, "dim"))
        elif name in RESHAPES and is_dense:
            graph.add("Reshape", [x, graph.name_of(list(result.shape), torch.int64)], result)
        elif name == "permute" and is_dense:
            order = args[1:] if len(args) > 2 else argument(1, "dims")
            graph.add("Transpose", [x], result, perm=[axis % result.ndim for axis in order])
        else:
            raise ExportError(
                f"the exporter does not know this use of {name!r}; export the model with plugsmith.torch.export"
            )

    def normalize(self, x: Any, result: Any, mean: Any, variance: Any, weight: Any, bias: Any, epsilon: float) -> None:
        values = (
            torch.ones_like(mean) if weight is None else weight,
            torch.zeros_like(mean) if bias is None else bias,
            mean,
            variance,
        )
        names = [self.graph.name_of(value, mean.dtype) for value in values]
        self.graph.add("BatchNormalization", [x, *names], result, epsilon=epsilon)


class RecordedLayers(Layers):
    """Each set of sites is known by a tensor of indices, whose values mean nothing."""

    def __init__(self, graph: Graph, capacity: int) -> None:
        super().__init__()
        self.graph = graph
        self.capacity = capacity
        self.makers: dict[int, onnx.NodeProto] = {}
        self.given: torch.Tensor | None = None

    def features_of(self, x: Any, label: str) -> str:
        self.given = x.indices if self.given is None else self.given
        if id(x.features) not in self.graph.names or not (x.indices is self.given or id(x.indices) in self.makers):
            raise ExportError(f"{label}: its sites and features must come from the example's, through sparse layers")
        return self.graph.names[id(x.features)]

    def compute(self, label: str, layer: Any, x: Any, indices: Any, attributes: Attributes) -> Any:
        op_type, weights = ("SparseMaxPool", []) if is_pool(layer) else ("SparseConvolution", parameters_of(layer))
        inputs = [self.features_of(x, label), *(one for one in weights if one is not None)]
        features = x.features.new_zeros(len(x.features), layer.out_channels if weights else x.features.shape[1])
        node = self.graph.add(op_type, inputs, features, label, output_bound=self.capacity, **attributes)
        indices = x.indices.clone() if indices is None else indices
        self.graph.keep(indices)
        self.makers.setdefault(id(indices), node)
        return features, indices

    def scatter(self, x: Any, attributes: Attributes) -> Any:
        dense = x.features.new_zeros(attributes["output_shape"])
        self.graph.add("ScatterDense", [self.features_of(x, "dense()")], dense, **attributes)
        return dense


def add_outputs(graph: Graph, layers: RecordedLayers, result: Any) -> None:
    for name, value in leaves(result, "output"):
        tensor = value if isinstance(value, torch.Tensor) else value.features
        if id(tensor) not in graph.names or graph.names[id(tensor)] == "features":
            continue
        graph.proto.node.append(onnx.helper.make_node("Identity", [graph.names[id(tensor)]], [name]))
        graph.dense |= {name} if graph.names[id(tensor)] in graph.dense else set()
        graph.proto.output.append(graph.declare(name, tensor, None))
        if value is not tensor and value.indices is not layers.given:
            maker = layers.makers[id(value.indices)]
            maker.output[1:] = [f"{maker.output[0]}_sites"]
            graph.proto.node.append(onnx.helper.make_node("Identity", maker.output[1:], [f"{name}_indices"]))
            graph.proto.output.append(graph.declare(f"{name}_indices", value.indices.int(), None))
    if not graph.proto.output or layers.given is None:
        raise ExportError("no output of the model comes from the example's features through a sparse layer")


def export(model: torch.nn.Module, example: Any, path: str | os.PathLike[str], capacity: int = 200_000) -> None:
    """`example` is the model's argument, or a tuple of them.

    Its one floating-point tensor becomes the input `features`. `capacity` is the most sites that any layer may make.
    """
    arguments = example if isinstance(example, tuple) else (example,)
    tensors = [value if isinstance(value, torch.Tensor) else value.features for _, value in leaves(arguments)]
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    if len(floats) != 1 or floats[0].ndim != 2 or len(floats[0]) == 0:
        shapes = [tuple(tensor.shape) for tensor in floats]
        raise ExportError(f"the example must have one floating-point tensor, [voxels, channels], but has {shapes}")
    graph = Graph()
    graph.bind(floats[0], "features")
    graph.proto.input.append(graph.declare("features", floats[0], "voxels"))
    layers = RecordedLayers(graph, capacity)
    with torch.no_grad(), standing_in(model, layers), Functions(graph):
        result = model(*arguments)
    add_outputs(graph, layers, result)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    onnx.save(onnx.helper.make_model(graph.proto, opset_imports=opsets, ir_version=9, producer_name="plugsmith"), path)

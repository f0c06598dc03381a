"""A graph under construction. It knows each tensor's shape for two sets of inputs."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int64")


@dataclass(frozen=True)
class Tensor:
    """An extent is a pair, of which the two differ if it is dynamic. Without a shape, only an output may read it."""

    name: str
    dtype: str
    shape: tuple | None

    @property
    def rank(self):
        return len(self.shape)


def fixed(*extents):
    return tuple((extent, extent) for extent in extents)


def is_fixed(extent):
    return extent[0] == extent[1]


def with_extent(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


def element_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declaration(tensor):
    shape = None if tensor.shape is None else [None] * tensor.rank
    return helper.make_tensor_value_info(tensor.name, element_of(tensor.dtype), shape)


class Graph:
    def __init__(self, random, opset, outer=None):
        self.random, self.opset, self.outer = random, opset, outer
        self.root = outer.root if outer else self
        self.depth = outer.depth + 1 if outer else 0
        self.nodes, self.initializers, self.inputs, self.count = [], [], {}, 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def name(self):
        self.root.count += 1
        return f"t{self.root.count}"

    def values(self, dtype, extents):
        """Reals are multiples of 1/8, so that little depends on rounding."""
        numbers = self.random.integers(-16, 17, extents)
        if dtype in FLOATS:
            return np.asarray(numbers / 8, dtype)
        return np.asarray(numbers > 0 if dtype == "bool" else abs(numbers) if dtype[0] == "u" else numbers, dtype)

    def input(self, dtype, shape):
        tensor = Tensor(self.name(), dtype, shape)
        self.root.inputs[tensor] = [self.values(dtype, [extent[case] for extent in shape]) for case in (0, 1)]
        return tensor

    def constant(self, values, dtype="int64"):
        array = np.asarray(values, dtype)
        tensor = Tensor(self.name(), dtype, fixed(*array.shape))
        if self.pick(False, True):
            self.pick(self, self.root).initializers.append(numpy_helper.from_array(array, tensor.name))
        else:
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=numpy_helper.from_array(array)))
        return tensor

    def weights(self, dtype, *extents):
        return self.constant(self.values(dtype, extents), dtype)

    def computed(self, values):
        """Integers that exporters do not always fold."""
        way = self.pick("plain", "plain", "reshape", "sum", "shape")
        if way == "reshape":
            return self.op("Reshape", self.constant([values]), self.constant([-1] * np.ndim(values)))
        if way == "sum":
            return self.op("Add", self.constant(np.subtract(values, 1)), self.constant(1))
        if way == "shape":
            source = next(iter(self.root.inputs))
            rank = self.op("Size", self.op("Shape", source), dtype="int64")
            return self.op("Add", rank, self.constant(np.subtract(values, source.rank)))
        return self.constant(values)

    def ops(self, op_type, inputs, outputs, **attributes):
        """`outputs` has a type and a shape for each."""
        domain, _, op_type = op_type.rpartition("::")
        results = [Tensor(self.name(), dtype, shape) for dtype, shape in outputs]
        names = [x.name if x else "" for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, [y.name for y in results], domain=domain, **attributes))
        return results

    def op(self, op_type, *inputs, dtype=None, shape="same", **attributes):
        output = dtype or inputs[0].dtype, inputs[0].shape if shape == "same" else shape
        return self.ops(op_type, inputs, [output], **attributes)[0]

    def with_axes(self, op_type, x, axes, shape, **attributes):
        since = 18 if op_type.startswith("Reduce") and op_type != "ReduceSum" else 13
        if self.opset < since:
            return self.op(op_type, x, shape=shape, axes=axes, **attributes)
        return self.op(op_type, x, self.computed(axes), shape=shape, **attributes)

    def unsqueeze(self, x, axis=0):
        return self.with_axes("Unsqueeze", x, [axis], (*x.shape[:axis], (1, 1), *x.shape[axis:]))

    def reduce(self, op_type, x, axis, keeps=False):
        shape = with_extent(x.shape, axis, (1, 1)) if keeps else x.shape[:axis] + x.shape[axis + 1 :]
        return self.with_axes(op_type, x, [axis], shape, keepdims=int(keeps))

    def cast(self, x, dtype):
        return x if x.dtype == dtype else self.op("Cast", x, dtype=dtype, to=element_of(dtype))

    def extent(self, x, axis, is_scalar=False):
        shape = self.op("Shape", x, dtype="int64", shape=fixed(x.rank))
        return self.op(
            "Gather", shape, self.constant(axis if is_scalar else [axis]), shape=() if is_scalar else fixed(1)
        )

    def axis_of(self, x):
        return int(self.random.integers(x.rank))

    def body(self):
        return Graph(self.random, self.opset, self)

    def finish(self, inputs, outputs):
        results = [self.op("Identity", y) for y in outputs]
        return helper.make_graph(
            self.nodes, self.name(), map(declaration, inputs), map(declaration, results), self.initializers
        )

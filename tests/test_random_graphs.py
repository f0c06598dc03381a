"""Seeded random graphs at random shapes, against ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper

from interpreter import interpret
from support import assert_close, onnxruntime_outputs

EXTENTS = [1, 2, 3, 5, 8, 16, 33]


class Graph:
    """Grows a graph while it follows one example's shapes. Only the inputs' ranks are declared."""

    def __init__(self, seed, size):
        self.random = np.random.default_rng(seed)
        self.prefix = f"g{seed}/"
        self.nodes, self.constants, self.inputs, self.shapes = [], [], {}, {}
        self.feed(self.random.choice(EXTENTS, self.random.integers(1, 5)))
        steps = [self.unary, self.binary, self.binary, self.reduce, self.normalize, self.transpose, self.reshape]
        steps += [self.slice, self.concat, self.pad, self.gather, self.matmul, self.cumsum, self.tile]
        for _ in range(size):
            x = self.pick(list(self.shapes)[-3:])
            self.pick(steps if np.prod(self.shapes[x]) < 4000 else [self.reduce, self.slice])(x, list(self.shapes[x]))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, shape):
        return int(self.random.integers(len(shape)))

    def feed(self, shape):
        name = f"{self.prefix}x{len(self.inputs)}"
        self.inputs[name] = self.random.uniform(-1, 1, shape).astype(np.float32)
        self.shapes[name] = self.inputs[name].shape
        return name

    def integers(self, *values):
        self.constants.append(onnx.numpy_helper.from_array(np.array(values), f"{self.prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op_type, inputs, shape, **attributes):
        name = f"{self.prefix}t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = tuple(shape)
        return name

    def unary(self, x, shape):
        self.add(self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Softsign"]), [x], shape)

    def binary(self, x, shape):
        fitting = [
            y
            for y, own in self.shapes.items()
            if all(1 in p or p[0] == p[1] for p in zip(own[::-1], shape[::-1], strict=False))
        ]
        y = (
            self.pick(fitting)
            if self.random.random() < 0.5
            else self.feed([self.pick([1, n, n]) for n in shape[self.axis(shape) :]])
        )
        if np.prod(result := np.broadcast_shapes(shape, self.shapes[y])) < 20000:
            self.add(self.pick(["Add", "Sub", "Mul", "Max"]), [x, y], result)

    def reduce(self, x, shape):
        axes = {self.axis(shape), self.axis(shape)}
        op_type = self.pick(["ReduceMean", "ReduceMax", "ReduceMean", "ReduceLogSumExp"])
        self.add(op_type, [x, self.integers(*axes)], [1 if axis in axes else n for axis, n in enumerate(shape)])

    def normalize(self, x, shape):
        if self.random.random() < 0.6:
            self.add(self.pick(["Softmax", "LogSoftmax"]), [x], shape, axis=self.axis(shape))
        else:
            self.add("LayerNormalization", [x, self.feed(shape[-1:])], shape, epsilon=0.1)

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        self.add("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def reshape(self, x, shape):
        """As exporters write it: some extents come from the input's own shape."""
        kept = self.axis(shape)
        target = self.add("Concat", [self.add("Shape", [x], None, end=kept), self.integers(-1)], None, axis=0)
        self.add("Reshape", [x, target], [*shape[:kept], int(np.prod(shape[kept:]))])

    def slice(self, x, shape):
        axis = self.axis(shape)
        start, end, step = self.pick([(0, 2**62, 2), (-2, 99, 1), (-1, -99, -1), (-1, -(2**63), -3), (0, 3, 1)])
        shape[axis] = len(range(shape[axis])[start:end:step])
        self.add("Slice", [x, *(self.integers(value) for value in (start, end, axis, step))], shape)

    def concat(self, x, shape):
        axis = self.axis(shape)
        other = self.pick([x, self.feed([*shape[:axis], self.pick(EXTENTS[:5]), *shape[axis + 1 :]])])
        shape[axis] += self.shapes[other][axis]
        self.add("Concat", [other, x], shape, axis=axis)

    def pad(self, x, shape):
        axis = self.axis(shape)
        mode = self.pick(["constant", "edge", "reflect"] if shape[axis] > 2 else ["constant", "edge"])
        shape[axis] += 3
        self.add("Pad", [x, self.integers(2, 1), "", self.integers(axis)], shape, mode=mode)

    def gather(self, x, shape):
        axis = self.axis(shape)
        indices = self.random.integers(-shape[axis], shape[axis], self.pick([1, 3, 20]))
        shape[axis] = len(indices)
        self.add("Gather", [x, self.integers(*indices)], shape, axis=axis)

    def matmul(self, x, shape):
        columns = self.pick(EXTENTS)
        self.add("Tanh", [self.add("MatMul", [x, self.feed([shape[-1], columns])], None)], [*shape[:-1], columns])

    def cumsum(self, x, shape):
        self.constants.append(
            onnx.numpy_helper.from_array(np.array(self.axis(shape)), axis := f"{self.prefix}c{len(self.constants)}")
        )
        self.add("Tanh", [self.add("CumSum", [x, axis], None, reverse=self.pick([0, 1]))], shape)

    def tile(self, x, shape):
        repeats = self.random.integers(1, 3, len(shape))
        self.add("Tile", [x, self.integers(*repeats)], shape * repeats)

    def model(self):
        def declare(name):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * len(self.shapes[name]))

        made = [name for name in self.shapes if name not in self.inputs]
        outputs = [declare(name) for name in sorted({made[-1], self.pick(made)})]
        graph = helper.make_graph(self.nodes, "random", [*map(declare, self.inputs)], outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def test_interpreted_before_and_after_fusion():
    graphs = {f"seed {seed}": Graph(seed, 7) for seed in range(250)}
    cases = {name: (graph.model(), graph.inputs) for name, graph in graphs.items()}
    tensors, failures = interpret(cases)
    assert failures == {}
    for model, inputs in cases.values():
        expected = onnxruntime_outputs(model, inputs)
        for prefix in ("", "fused:"):
            assert_close({name: tensors[prefix + name] for name in expected}, expected, rtol=1e-4, atol=1e-4)


def test_compiled(shop):
    seeds = range(1000, 1008)
    graphs = [Graph(seed, 6) for seed in seeds]
    model = graphs[0].model()
    for graph in graphs[1:]:
        model.graph.MergeFrom(graph.model().graph)
    inputs = {name: values for graph in graphs for name, values in graph.inputs.items()}
    report = shop.build(model, "--no-check", "-t", *{node.op_type for node in model.graph.node}, inputs=inputs)
    assert len(report["plugins"]) >= len(seeds)
    assert_close(shop.run(inputs), onnxruntime_outputs(model, inputs), rtol=1e-4, atol=1e-4)

"""For the tests of models that need only rewrites."""

import numpy as np
import onnx

import real_tensorrt
from differential.trial import ask_tensorrt
from support import DEVICE, assert_close, onnxruntime_outputs, plugsmith

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(dtype)


def graph_of(nodes, inputs, constants=None, opset=17, dynamic=()):
    """Its outputs are the tensors that no node reads. The inputs named in `dynamic` have a dynamic first axis."""
    helper = onnx.helper
    values = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), ["N", *x.shape[1:]] if name in dynamic else x.shape
        )
        for name, x in inputs.items()
    ]
    read = {"", *(name for node in nodes for name in node.input)}
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output if name not in read]
    weights = [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    opsets = [helper.make_opsetid(domain, 1 if domain else opset) for domain in {"", *(node.domain for node in nodes)}]
    return helper.make_model(
        helper.make_graph(nodes, "test", values, outputs, weights), opset_imports=opsets, ir_version=10
    )


def node(name, inputs, outputs="y", **attributes):
    """The name may have a domain before "::". Among the tensors' names, "_" is one that is left out."""
    domain, _, op_type = name.rpartition("::")
    inputs, outputs = (["" if word == "_" else word for word in names.split()] for names in (inputs, outputs))
    return onnx.helper.make_node(op_type, inputs, outputs, domain=domain, **attributes)


def types_in(model):
    def walk(graph):
        for own in graph.node:
            yield own.op_type
            yield from (op_type for attribute in own.attribute for op_type in walk(attribute.g))

    return list(walk(model.graph))


def build_without_library(shop, model, *cases, flags=(), expected=None, tolerance=1e-5):
    """The result must be valid ONNX, give an engine, and compute `expected`, or else what ONNX Runtime does."""
    if model is not None:
        shop.save(model)
    plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "--input", shop.npz(cases[0]), *flags)
    assert shop.report["plugins"] == []
    assert not list(shop.out.rglob("*.so"))
    onnx.checker.check_model(shop.out / "model.onnx", full_check=True)
    expected = expected or [onnxruntime_outputs(shop.model, inputs) for inputs in cases]
    for inputs, outputs in zip(cases, expected, strict=True):
        assert_close(shop.run(inputs), outputs, tolerance, tolerance)
    if real_tensorrt.available() and "8.6" not in flags:
        assert ask_tensorrt("rtx", shop.out / "model.onnx", [], cases, expected) is None
    return shop.report

"""Runs models through the IR's interpreter, which needs no compiling and so can take thousands of them."""

import subprocess

import onnx
import pytest

from support import ROOT

PROGRAM = ROOT / "build/tests/interpret"


def region_of(name, model):
    graph = model.graph
    constants = [onnx.helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    inputs, outputs = ([value.name for value in values] for values in (graph.input, graph.output))
    return onnx.helper.make_function(
        "", name, inputs, outputs, [*constants, *graph.node], model.opset_import, value_info=graph.input
    )


def interpret(cases):
    """`cases` has a model and its inputs by name. Gives the tensors, and each failed case's reason."""
    if not PROGRAM.exists():
        pytest.skip("the interpreter's test program is not built; `make test` builds it")
    request = onnx.ModelProto(functions=[region_of(name, model) for name, (model, _) in cases.items()])
    for model, inputs in cases.values():
        for value in model.graph.input:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            request.graph.initializer.append(onnx.numpy_helper.from_array(inputs[value.name].astype(dtype), value.name))
    answer = subprocess.run([PROGRAM], input=request.SerializeToString(), stdout=subprocess.PIPE, check=True).stdout
    graph = onnx.GraphProto.FromString(answer)
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return tensors, {node.name: node.doc_string for node in graph.node}

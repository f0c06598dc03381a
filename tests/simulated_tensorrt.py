"""Stands in for the Python that has TensorRT, where no engine can run. It answers as plugsmith/_engine.py does.

Its engines run node by node, in ONNX's reference evaluator and in the emulator's library, with these faults:

- As TensorRT 8.6 does, it ignores Resize's antialias, ScatterND's reduction and recurrent layers' layout.
- With the builder's fp16 flag, each layer that is not held to float32 rounds its inputs and its outputs to float16.
- It keeps a float16 MatMul's running sum in float16.
- Made up: a Sin that is fused with a MatMul before it, even across a Softsign, is a Cos. So is an Atan in float16.

Its builder refuses a model, without naming the node:

- As TensorRT 8.6 does, for int8 without quantized layers, and with faster dynamic shapes for a ReduceMax before a Cast.
- Made up: for an Acosh.
"""

import itertools
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import plugsmith
from plugsmith import _engine

IGNORED = ("antialias", "reduction", "layout")


def environment(folder, version, **costs):
    """`costs` has the microseconds for each element of a node type's output. For all other types it is 1."""
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}"\n')
    python.chmod(0o755)
    return {"PLUGSMITH_TENSORRT_PYTHON": str(python), "SIMULATED": json.dumps({"version": version, "costs": costs})}


def describe(**_):
    facts = {"has_bindings": True, "builds": True, "is_rtx": False, "needs_gpu": False}
    return {"package": "tensorrt", "version": json.loads(os.environ["SIMULATED"])["version"], **facts}


def build(model, path, _timing_cache, *_libraries, **settings):
    model = onnx.load(model)
    types = [node.op_type for node in model.graph.node]
    if settings["int8"] and "DequantizeLinear" not in types:
        raise RuntimeError("Calibration failure occurred with no scaling factors detected")
    if (settings["faster_dynamic_shapes"] and ("ReduceMax", "Cast") in itertools.pairwise(types)) or "Acosh" in types:
        raise RuntimeError("Could not find any implementation for node {ForeignNode[...]}")
    Path(path).write_bytes(pickle.dumps((model, settings)))


class Engine:
    def __init__(self, path, libraries):
        self.model, self.settings = pickle.loads(Path(path).read_bytes())
        self.libraries = libraries
        self.outputs = [output.name for output in self.model.graph.output]
        self.producers = {name: node for node in self.model.graph.node for name in node.output}

    def is_fused_with_product(self, node):
        source = None if node.input[0] in self.outputs else self.producers.get(node.input[0])
        kind = None if source is None else source.op_type
        return kind == "MatMul" or (kind == "Softsign" and self.is_fused_with_product(source))

    def compute(self, node, inputs):
        if node.domain == "plugsmith":
            return plugsmith.Plugin.from_node(self.libraries[0], node)(*inputs)
        if node.op_type == "MatMul" and self.settings["fp16"] and node.name not in self.settings["float32_layers"]:
            return [product_in_float16(*inputs)]
        seen = onnx.helper.make_node(node.op_type, node.input, node.output)
        seen.attribute.extend(attribute for attribute in node.attribute if attribute.name not in IGNORED)
        if (node.op_type == "Sin" and self.is_fused_with_product(node)) or (
            node.op_type == "Atan" and inputs[0].dtype == np.float16
        ):
            seen.op_type = "Cos"
        opsets = {opset.domain: opset.version for opset in self.model.opset_import}
        return ReferenceEvaluator(seen, opsets).run(None, dict(zip(node.input, inputs, strict=True)))

    def run(self, path):
        values = {weight.name: onnx.numpy_helper.to_array(weight) for weight in self.model.graph.initializer}
        values |= dict(np.load(path))
        for node in self.model.graph.node:
            is_lowered = self.settings["fp16"] and node.name not in self.settings["float32_layers"]
            stored = rounded if is_lowered and node.domain != "plugsmith" else np.asarray
            results = self.compute(node, [stored(values[name]) if name else None for name in node.input])
            values |= dict(zip(node.output, map(stored, results), strict=False))
        return values


def rounded(array):
    array = np.asarray(array)
    return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array


def product_in_float16(left, right):
    """Tensor cores take 16 terms at a time."""
    result = 0
    for first in range(0, left.shape[-1], 16):
        result = rounded(result + left[..., first : first + 16] @ right[..., first : first + 16, :])
    return result


def run(path, folder, *libraries, count, **_):
    engine = Engine(path, libraries)
    for index in range(count):
        values = engine.run(f"{folder}/inputs{index}.npz")
        np.savez(f"{folder}/outputs{index}.npz", *(values[name] for name in engine.outputs))
    return engine.outputs


def time(path, folder, *libraries, **_):
    """A reformat of 1 us comes before each plugin, and a wait of 20 us after each NonZero."""
    engine = Engine(path, libraries)
    values, costs = engine.run(f"{folder}/inputs0.npz"), json.loads(os.environ["SIMULATED"])["costs"]
    layers = []

    def add(name, kind, us, inputs=(), outputs=()):
        layers.append(
            {"name": name, "type": kind, "us": us, "inputs": [*inputs], "outputs": [*outputs], "format": "FP32"}
        )

    for node in engine.model.graph.node:
        us = costs.get(node.op_type, 1) * values[node.output[0]].size
        if node.domain == "plugsmith":
            add(f"Reformatting for {node.name}", "Reformat", 1, node.input[:1], [f"{node.input[0]} reformatted"])
            add(node.name, "PluginV2", us, [f"{node.input[0]} reformatted"], node.output)
        else:
            add(node.name, node.op_type, us, node.input, node.output)
        if node.op_type == "NonZero":
            add(f"{node.name}[size][DevicetoShapeHostCopy]", "DeviceToShapeHost", 20)
    us, is_captured = sum(layer["us"] for layer in layers), all(layer["type"] != "NonZero" for layer in layers)
    return {
        "us": us,
        "enqueued_us": us + 5 * is_captured,
        "captured": is_captured,
        "device_bytes": 1000,
        "layers": layers,
    }


if __name__ == "__main__":
    np.seterr(all="ignore")
    _engine.FUNCTIONS.update(describe=describe, build=build, run=run, time=time)
    _engine.serve()

"""Talks to real TensorRT in a process of its own, because it may abort. See real_tensorrt.py.

Reads a JSON list of steps, each a function's name and arguments, and prints one line of JSON per step.
"""

import ctypes
import importlib
import json
import os
import sys

flavour = sys.argv[1]
importlib.import_module(f"tensorrt_{flavour}_libs")
trt = importlib.import_module(f"tensorrt_{flavour}_bindings")
registry = trt.get_plugin_registry()
handles = {}


class Log(trt.ILogger):
    def __init__(self):
        super().__init__()
        self.problems = []

    def log(self, severity, message):
        is_noise = "CUDA" in message or "Cuda" in message  # There is no GPU.
        if int(severity) <= int(trt.ILogger.WARNING) and not is_noise:
            self.problems.append(message)


log = Log()


def load_library(path):
    handles[path] = registry.load_library(path)
    return handles[path] is not None


def deregister_library(path):
    registry.deregister_library(handles.pop(path))


def dlopen(path):
    handles["dl", path] = ctypes.CDLL(path)


def dlclose(path):
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(handles.pop(("dl", path))._handle))


def creators(namespace):
    return sorted(creator.name for creator in registry.all_creators if creator.plugin_namespace == namespace)


def create(name, namespace, values):
    """Creates a plugin as an engine does, and gives its fields and the name that it reports."""
    import numpy as np

    creator = registry.get_creator(name, "1", namespace)
    arrays = {key: np.array([value], np.int32) for key, value in values.items()}
    fields = trt.PluginFieldCollection([trt.PluginField(k, v, trt.PluginFieldType.INT32) for k, v in arrays.items()])
    plugin = creator.create_plugin("layer", fields, trt.TensorRTPhase.RUNTIME)
    core = plugin and plugin.get_capability_interface(trt.PluginCapabilityType.CORE)
    return {"fields": [field.name for field in creator.field_names], "name": core and core.plugin_name}


def parse(path):
    log.problems.clear()
    builder = handles.get("builder") or handles.setdefault("builder", trt.Builder(log))
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, log)
    parsed = parser.parse_from_file(path)
    handles["parsed"] = builder, network, parser
    outputs = [list(network.get_output(index).shape) for index in range(network.num_outputs)] if parsed else None
    return {"ok": parsed, "problems": list(log.problems), "outputs": outputs}


def build(path, shapes, values=None):
    """`shapes` has one or more shapes for each dynamic input; the profile spans them. `values` are shape tensors'."""
    if not parse(path)["ok"]:
        return {"ok": False, "problems": log.problems}
    builder, network, _ = handles["parsed"]
    config = builder.create_builder_config()
    profile = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor = network.get_input(index)
        if tensor.is_shape_tensor and tensor.name in (values or {}):
            profile.set_shape_input(tensor.name, *[values[tensor.name]] * 3)
        if -1 in tuple(tensor.shape):
            extents = list(zip(*(shapes.get(tensor.name) or shapes[tensor.name[2:]]), strict=True))  # See name_in_model
            profile.set_shape(tensor.name, list(map(min, extents)), list(map(max, extents)), list(map(max, extents)))
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    return {
        "ok": engine is not None,
        "problems": log.problems,
        "plugins": sum(layer.type == trt.LayerType.PLUGIN_V3 for layer in layers),
        "outputs": [list(network.get_output(index).shape) for index in range(network.num_outputs)],
    }


results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for name, *arguments in json.load(sys.stdin):
    print(json.dumps(globals()[name](*arguments)), file=results, flush=True)
if flavour == "rtx":
    os._exit(0)  # Without a GPU its builder crashes at exit. The lean runtimes do exit, which tests our destructor.

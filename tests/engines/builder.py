"""Builds and runs many small engines in one process, since starting TensorRT's builder takes longer than each of them.

It runs in the Python of TensorRT's bindings: see deployment.py. Each line of standard input is the JSON of `run`'s
keywords, and is answered by a line with the JSON of its error, or null.
"""

import json
import os
import sys

import numpy as np

sys.path.insert(0, sys.argv[1])

from plugsmith._engine import Session, configure, name_in_model, parser_errors


def profile_of(builder, network, cases):
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        arrays = [inputs[name_in_model(tensor.name, inputs)] for inputs in cases]
        numbers = np.array([array.ravel() if tensor.is_shape_tensor else array.shape for array in arrays], int)
        if tensor.is_shape_tensor or -1 in tuple(tensor.shape):
            setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
            setter(tensor.name, numbers.min(0).tolist(), numbers.max(0).tolist(), numbers.max(0).tolist())
    return profile


def run(folder, model, libraries, flags):
    """From FOLDER/inputsN.npz to outputsN.npz. `flags` are trtexec's."""
    cases = [dict(np.load(os.path.join(folder, f"inputs{index}.npz"))) for index in range(2)]
    session = Session(libraries)
    builder, network, parser = session.start_network("--stronglyTyped" in flags)
    if not parser.parse_from_file(model):
        raise RuntimeError(f"TensorRT cannot parse the model: {parser_errors(parser)}")
    config = builder.create_builder_config()
    config.add_optimization_profile(profile_of(builder, network, cases))
    precisions = [flag.partition("=")[2] for flag in flags if flag.startswith("--layerPrecisions=")]
    settings = {
        "float32_layers": [layer.rpartition(":")[0] for layers in precisions for layer in layers.split(",")],
        "describes_layers": False,
        "tf32": "--noTF32" not in flags,
        "faster_dynamic_shapes": "--preview=-fasterDynamicShapes0805" not in flags,
        "level": 0,
        "plugins_without_libraries": network.num_layers,
    }
    configure(session.trt, network, config, {**settings, **{n: f"--{n}" in flags for n in ("fp16", "bf16", "int8")}})
    with open(os.path.join(folder, "engine"), "wb") as file:
        file.write(session.expect(builder.build_serialized_network(network, config), "build the engine"))
    runner = session.runner(session.load(file.name))
    for index, inputs in enumerate(cases):
        np.savez(os.path.join(folder, f"outputs{index}.npz"), *session.infer(runner, inputs).values())


answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    try:
        answer = run(**json.loads(line))
    except Exception as error:  # The bindings raise several kinds.
        answer = str(error)
    print(json.dumps(answer), file=answers, flush=True)
os._exit(0)

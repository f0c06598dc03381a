"""The main job, on a small model that TensorRT refuses: scan it, build its plugins, and run the result.

Usage: demo.py FOLDER
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

# Registers one volume to another: a convolution predicts a displacement, and a 5-D GridSample applies it.
MODEL = """
<ir_version: 9, opset_import: ["": 20]>
register (float[N, 8, 12, 16, 16] moving, float[N, 8, 12, 16, 16] fixed) => (float[N, 8, 12, 16, 16] warped) {
    pair = Concat <axis = 1> (moving, fixed)
    field = Conv <pads = [1, 1, 1, 1, 1, 1]> (pair, weights)
    displacement = Transpose <perm = [0, 2, 3, 4, 1]> (field)
    grid = Add (identity, displacement)
    [warp] warped = GridSample <mode = "linear", padding_mode = "border", align_corners = 1> (moving, grid)
}"""


def write_model(path: Path, random: np.random.Generator) -> None:
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in (12, 16, 16)), indexing="ij")
    initializers = {"identity": np.stack([x, y, z], -1), "weights": random.normal(0, 0.005, (3, 16, 3, 3, 3))}
    model = onnx.parser.parse_model(MODEL)
    for name, array in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path)


def plugsmith(*arguments: str | Path, status: int = 0) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ plugsmith {shlex.join(words)}", flush=True)
    if subprocess.run([sys.executable, "-m", "plugsmith", *words]).returncode != status:
        sys.exit("That did not end as it should.")


def main(out: Path) -> None:
    random = np.random.default_rng(0)
    moving, fixed = random.standard_normal((2, 2, 8, 12, 16, 16), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model, inputs, outputs = (Path(folder) / name for name in ("register.onnx", "inputs.npz", "outputs.npz"))
        write_model(model, random)
        np.savez(inputs, moving=moving, fixed=fixed)

        plugsmith("scan", model, status=1)
        plugsmith("build", model, "-o", out, "--input", inputs)
        plugsmith("run", out, "--input", inputs, "--output", outputs)

        (expected,) = onnxruntime.InferenceSession(model).run(None, {"moving": moving, "fixed": fixed})
        error = np.abs(np.load(outputs)["warped"] - expected).max()
    print(f"\nThe largest difference from ONNX Runtime on the original model is {error:.1e}.")
    sys.exit(0 if error < 1e-4 else 1)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

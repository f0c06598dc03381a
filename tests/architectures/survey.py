"""Takes the models that export.py wrote through `scan`, `build` and TensorRT-RTX, and prints a table of the results.

PYTHONPATH=tests python tests/architectures/survey.py FOLDER [FLAG_OF_BUILD...]
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from differential.trial import ask_tensorrt
from support import LIBRARY, onnxruntime_outputs, plugsmith

EXPORTERS = ("torchscript", "dynamo")
LACKED_BY_RTX = {"NonMaxSuppression", "NonZero", "RoiAlign", "ScatterElements"}  # Plugins stand in for those.


def survey(folder):
    path, inputs = folder / "model.onnx", folder / "inputs.npz"
    if not inputs.exists():
        return "not exported"
    cases = [dict(np.load(inputs))]
    try:
        expected = [onnxruntime_outputs(path, cases[0])]
    except Exception:  # ONNX Runtime has many kinds.
        return "ONNX Runtime refuses the export"
    text = onnx.printer.to_text(onnx.load(path, load_external_data=False))
    forced = sorted(op_type for op_type in LACKED_BY_RTX if f"= {op_type} " in text)
    nodes = json.loads(plugsmith("scan", path, "--json", status=(0, 1)).stdout)["nodes"]
    remedies = {node["remedy"] for node in nodes if node["verdict"] != "slow"}
    with tempfile.TemporaryDirectory() as out:
        flags = ["--device", "cpu", "--input", inputs, *sys.argv[2:], *(["-t", *forced] if forced else [])]
        report = json.loads(plugsmith("build", path, "-o", out, *flags, "--json", status=(0, 1, 3)).stdout)
        if not report["passed"]:
            return f"**failed**: {report['unresolved'] + report['findings'] + report['unchecked']}"[:400]
        libraries = [Path(out) / LIBRARY] if report["plugins"] else []
        if fault := ask_tensorrt("rtx", Path(out) / "model.onnx", libraries, cases, expected):
            return f"**refused**: {fault}"
    needs = ["rewrites"] * ("rewrite" in remedies) + ["plugins"] * bool(remedies - {"rewrite"})
    return (" and ".join(needs) or "native") + (" \N{DAGGER}" if forced else "")


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    folders = sorted(Path(sys.argv[1]).iterdir())
    print("| Architecture | TorchScript, opset 17 | dynamo |\n|---|---|---|")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = pool.map(lambda folder: [survey(folder / exporter) for exporter in EXPORTERS], folders)
        for folder, row in zip(folders, rows, strict=True):
            print(f"| {folder.name} | {' | '.join(row)} |", flush=True)

"""Measures healing with the verdict tables switched off, on ONNX's node cases and the shared models.

Only those count that TensorRT-RTX refuses and plugsmith can serve. It prints each that is not healed, and then the
counts. With arguments, only the names that have one of them are tried.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

import real_tensorrt
from conformance import make_trials
from support import SHARED, plugsmith

TARGET = ["--trt", "11.4"]


def heal(folder, model, inputs):
    """Gives the outcome, how many nodes were blamed, and how many the tables flag."""
    nodes = json.loads(plugsmith("scan", model, *TARGET, "--json", status=(0, 1)).stdout)["nodes"]
    if any(node["remedy"] in ("none", "spec") for node in nodes):
        return "not served", 0, 0
    np.savez(folder / "inputs.npz", **inputs)
    flags = [*TARGET, "--without-tables", "--device", "cpu", "--no-check", "--input", folder / "inputs.npz", "--json"]
    result = plugsmith(
        "build", model, "-o", folder / "out", *flags, status=(0, 1, 2), env=real_tensorrt.environment("rtx")
    )
    if result.returncode == 2:
        return f"error: {result.stderr[-300:]}", 0, 0
    healing = json.loads(result.stdout)["healing"]
    if healing["status"] != "accepted":
        return f"{healing['status']}: {healing['reason']}", 0, 0
    flagged = sum(node["verdict"] != "slow" for node in nodes)
    return ("healed", len(healing["blamed"]), flagged) if healing["blamed"] else ("not refused", 0, 0)


def subjects():
    """Each name, with its model and inputs."""
    for trial in make_trials("frozen"):
        yield trial.name, trial.model, trial.inputs
    for path in sorted(SHARED.glob("models/*/model.onnx")):
        arrays = np.load(min(path.parent.glob("case*.npz")))
        yield path.parent.name, path, {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}


def refused_subjects(folder, words):
    """One process asks about all node cases, since most are not refused."""
    chosen = [subject for subject in subjects() if not words or any(word in subject[0] for word in words)]
    cases = [subject for subject in chosen if isinstance(subject[1], onnx.ModelProto)]
    steps = []
    for name, model, inputs in cases:
        onnx.save(model, folder / f"{name}.onnx")
        values = {key: x.ravel().tolist() for key, x in inputs.items() if x.dtype.kind in "iu" and x.size <= 64}
        steps.append(["build", folder / f"{name}.onnx", {key: [x.shape] for key, x in inputs.items()}, values])
    answers = real_tensorrt.ask("rtx", *steps)
    refused = [
        (name, folder / f"{name}.onnx", inputs)
        for (name, _, inputs), answer in zip(cases, answers, strict=True)
        if not answer["ok"]
    ]
    return refused + chosen[len(cases) :]


def outcome_of(subject):
    name, model, inputs = subject
    with tempfile.TemporaryDirectory() as folder:
        outcome, blamed, flagged = heal(Path(folder), model, inputs)
    if outcome not in ("healed", "not served", "not refused") or blamed > 2 * flagged or not name.startswith("test_"):
        print(name, outcome, f"({blamed} blamed, {flagged} flagged)", flush=True)
    return Counter({outcome.partition(":")[0]: 1, "nodes blamed": blamed, "nodes flagged": flagged})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        print(dict(sum(pool.map(outcome_of, refused_subjects(Path(scratch), sys.argv[1:])), Counter())))

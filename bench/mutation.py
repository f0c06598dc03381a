"""Measures how many faults in kernels the default `plugsmith check` finds. docs/checks.md has the method.

The exit status is 1 if it finds under 95% of them, or reports one in an unedited kernel.
"""

import argparse
import functools
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from mutation_edits import Edit, edits_of, with_edits
from mutation_subjects import SUBJECTS, Dice, Inputs, Subject
from plugsmith.plugin import Plugin, trimmed

TARGET = 0.95
SWEEP = 48
"""Random inputs on which an edit may show that it changes a result."""
PATIENCE = 15
"""Seconds after which an edited kernel counts as hung, in the sweep and in the check."""


def plugsmith(*arguments: Any, mutant: int = -1) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "plugsmith", *map(str, arguments), "--device", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, "MUTANT": str(mutant)})


def plant(subject: Subject, folder: Path, seed: int) -> tuple[list[Edit], bool]:
    """Builds the folder with every edit that compiles. Also says whether the check passes while all are off."""
    out = folder / "out"
    onnx.save(subject.model, folder / "input.onnx")
    built = plugsmith("build", folder / "input.onnx", "-o", out, "--no-check", *subject.flags)
    if built.returncode != 0:
        sys.exit(built.stdout + built.stderr)
    paths = sorted(path for pattern in subject.sources for path in (out / "src").glob(pattern))
    sources = {str(path.relative_to(out)): path.read_text() for path in paths}
    edits: list[Edit] = []
    for file, source in sources.items():
        edits += edits_of(file, source, len(edits), seed)
    (out / "cpu/libplugins.so").unlink()
    while True:
        for file, source in sources.items():
            (out / file).write_text(with_edits(source, [edit for edit in edits if edit.file == file]))
        checked = plugsmith("check", out, "--no-engine", "--save", folder / "cases")
        if checked.returncode != 2:
            break
        errors = {
            (file, int(line))
            for file, line in re.findall(r"(src/\S+?):(\d+):\d+: (?:error|note: in exp)", checked.stderr)
        }
        kept = [edit for edit in edits if (edit.file, edit.line) not in errors]
        if len(kept) == len(edits):
            sys.exit(checked.stderr)
        edits = kept
    if checked.returncode != 0:
        print(f"false alarm: {checked.stdout}")
    case = json.loads(next(folder.glob("cases/*/case.json")).read_text())
    shutil.copy(case["libraries"][0], folder / "libplugins.so")
    return edits, checked.returncode == 0


def poisoned(shape: tuple[int, ...], dtype: str) -> Any:
    return np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize, 0xFF, np.uint8).view(dtype).reshape(shape)


class Runner:
    """Runs the rewired model in this process, which loads the library on the first call."""

    def __init__(self, folder: Path) -> None:
        self.graph = onnx.load(folder / "out/model.onnx").graph
        self.plugins = {
            node.name: Plugin.from_node(folder / "libplugins.so", node)
            for node in self.graph.node
            if node.domain == "plugsmith"
        }

    def __call__(self, inputs: Inputs) -> Inputs:
        values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        values |= zip((value.name for value in self.graph.input), inputs, strict=True)
        for node in self.graph.node:
            own = {name: np.array(values[name]) for name in node.input}
            if node.name in self.plugins:
                results = self.call(self.plugins[node.name], [own[name] for name in node.input])
            else:
                results = [np.asarray(result) for result in ReferenceEvaluator(node).run(None, own)]
            values |= zip(node.output, results, strict=True)
        return [values[value.name] for value in self.graph.output]

    @staticmethod
    def call(plugin: Plugin, inputs: Inputs) -> Inputs:
        prepared = plugin.prepare(*inputs)
        outputs = [poisoned(output.shape, output.dtype) for output in prepared.outputs]
        prepared.enqueue(inputs, outputs, poisoned((prepared.workspace_bytes,), "uint8"))
        return [trimmed(*pair, outputs) for pair in zip(outputs, prepared._opened.size_outputs, strict=True)]


def in_child(environment: dict[str, str], work: Callable[[], Any], patience: float) -> Any:
    """What the work gives, or None if it fails, crashes or hangs."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def serve() -> None:
        os.environ.update(environment)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sender.send(work())

    child = multiprocessing.get_context("fork").Process(target=serve)
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(patience) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def differs(got: Any, expected: Any) -> bool:
    """By far more than another order of sums could explain."""
    if got.shape != expected.shape or expected.dtype.kind != "f":
        return not np.array_equal(got, expected)
    share = 1e-2 if expected.dtype == np.float16 else 1e-3
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)]).astype(float)
    floor = share * (np.median(sizes) if sizes.size else 0) + np.finfo(expected.dtype).tiny
    return not np.allclose(got.astype(float), expected.astype(float), share, floor, equal_nan=True)


class Sweep:
    """Tells whether an edit changes a result, by the unedited kernel's results for random inputs."""

    def __init__(self, subject: Subject, folder: Path, seed: int) -> None:
        self.run = Runner(folder)
        self.cases: list[tuple[Inputs, Inputs, set[int]]] = []
        for number in range(SWEEP):
            inputs = subject.inputs(Dice(seed * SWEEP + number))
            log = folder / f"reached{number}"
            log.touch()
            outputs = in_child({"MUTANTS_REACHED": str(log)}, functools.partial(self.run, inputs), 600)
            if outputs is None:
                sys.exit(f"{subject.name}: the unedited kernel fails on {[one.shape for one in inputs]}")
            self.cases.append((inputs, outputs, set(map(int, log.read_text().split()))))
        self.cases.sort(key=lambda case: sum(array.size for array in case[0] + case[1]))

    def reaches(self, edit: Edit) -> bool:
        return any(edit.number in reached for _, _, reached in self.cases)

    def shows(self, edit: Edit) -> bool:
        def is_harmless() -> bool:
            for inputs, outputs, reached in self.cases:
                signal.alarm(PATIENCE)
                if edit.number in reached and any(map(differs, self.run(inputs), outputs)):
                    return False
            return True

        return not in_child({"MUTANT": str(edit.number)}, is_harmless, SWEEP * PATIENCE)


def measure(subject: Subject, folder: Path, seed: int, count: int) -> Counter[str]:
    edits, is_clean = plant(subject, folder, seed)
    tally = Counter({"false alarms": int(not is_clean)})
    sweep = Sweep(subject, folder, seed)
    random.Random(f"{seed} {subject.name}").shuffle(edits)
    for edit in filter(sweep.reaches, edits):
        if tally["faults"] == count or not is_clean:
            break
        if not sweep.shows(edit):
            tally["harmless"] += 1
            continue
        checked = plugsmith("check", folder / "out", "--no-engine", "--timeout", PATIENCE, mutant=edit.number)
        tally["faults"] += 1
        tally["caught"] += checked.returncode == 1
        if checked.returncode != 1:
            print(
                f"missed (status {checked.returncode}) in {subject.name}, {edit.file}:{edit.line}: {edit.description}"
            )
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=12, help="faults for each model")
    parser.add_argument("--only", nargs="+", choices=[subject.name for subject in SUBJECTS])
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    for subject in SUBJECTS:
        if arguments.only is None or subject.name in arguments.only:
            with tempfile.TemporaryDirectory() as folder:
                tally = measure(subject, Path(folder), arguments.seed, arguments.count)
            print(f"{subject.family:18}{subject.name:14}{tally['caught']:3} of {tally['faults']}", flush=True)
            total += tally
    share = total["caught"] / max(total["faults"], 1)
    print(f"caught {total['caught']} of {total['faults']} faults ({share:.1%}); {total['false alarms']} false alarms")
    print(f"{total['harmless']} more edits changed no result")
    sys.exit(share < TARGET or total["false alarms"] > 0)


if __name__ == "__main__":
    main()

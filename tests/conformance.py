"""Takes ONNX's own node cases through `build` and `run`, and through TensorRT's real parser and builder.

Each case is forced with -t. Cases share models, and so libraries, to keep it quick. The exit status is 1 if one fails.
"""

import argparse
import copy
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto as Type

import real_tensorrt
from support import DEVICE, LIBRARY, ROOT, freeze, node_cases, part_of

FORMS = {
    "given": "as ONNX has them, so that axes, sizes and pads arrive at run time",
    "dynamic": "with those as constants, and every other extent dynamic",
}
TYPES = {Type.FLOAT, Type.FLOAT16, Type.BFLOAT16, Type.DOUBLE, Type.INT8, Type.UINT8, Type.INT32, Type.INT64, Type.BOOL}
BATCH = 160

NOT_COMPILED = {"ImageDecoder": "Decoding image files is no work for a kernel. Decode them before the engine."}
NEED_FLOAT64 = {"test_ai_onnx_ml_tree_ensemble_single_tree", "test_log1p_near_negative_one_float64"}
NOT_BUILT_BY_RTX = {
    "Loop": "It stays a layer of TensorRT's, which wants its scalar trip count in a profile; the test gives it none.",
}
# The dynamic form keeps the shapes of these, which decide the outputs' ranks or a branch of ONNX's definition, or which
# TensorRT could not get from a floating-point input.
KEEP_SHAPES = {
    "Range",
    "Loop",
    "Scan",
    "If",
    "Pack",
    "Unpack",
    "LogCumSumExp",
    "LinearAttention",
    "CausalConvWithState",
    "ConstantOfShape",
}


def exclusion(case):
    """Why a case is outside the run, if it is."""
    graph = case.model.graph
    values = [value.type for value in (*graph.input, *graph.output)]
    if not all(value.HasField("tensor_type") for value in values):
        return "an input or output is a sequence or an optional"
    if not all(value.tensor_type.elem_type in TYPES for value in values):
        return "an input or output has a type that TensorRT lacks, or is FP8 or 4-bit"
    if any("training" in node.domain for node in graph.node):
        return "it is an optimizer, for training"
    if case.name in NEED_FLOAT64:
        return "its result depends on digits of a float64 input that TensorRT's float32 lacks"
    if case.name.startswith(("test_bernoulli", "test_training_dropout")) and "zero_ratio" not in case.name:
        return "its values are random"
    return None


@dataclass
class Trial:
    name: str
    op_type: str
    model: onnx.ModelProto
    inputs: dict
    expected: dict
    how: str = ""
    failure: str = ""


def as_array(value):
    array = onnx.numpy_helper.to_array(value) if isinstance(value, Type) else np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def make_trial(case, form):
    graph = case.model.graph
    given, expected = case.data_sets[0]
    op_type = graph.node[0].op_type
    model = freeze(case.model, given) if form != "given" else copy.deepcopy(case.model)
    if form == "dynamic" and op_type not in KEEP_SHAPES:
        for value in (*model.graph.input, *model.graph.output):
            dims = value.type.tensor_type.shape.dim
            # A last extent may say whether a signal is complex, or how many axes an index names.
            for dim in dims[:-1] if op_type in ("DFT", "STFT", "GatherND", "ScatterND") else dims:
                dim.Clear()
    prefix = f"{case.name}/"
    model = onnx.compose.add_prefix(model, prefix, rename_functions=False)
    model.graph.node[0].name = prefix + op_type
    fed = {value.name for value in model.graph.input}
    inputs = {prefix + v.name: as_array(x) for v, x in zip(graph.input, given, strict=True) if prefix + v.name in fed}
    outputs = {prefix + v.name: as_array(x) for v, x in zip(graph.output, expected, strict=True)}
    return Trial(case.name, op_type, model, inputs, outputs)


def joined(trials):
    model = copy.deepcopy(trials[0].model)
    model.ir_version = 10
    for trial in trials[1:]:
        model.graph.MergeFrom(trial.model.graph)
    return model


def disagreement(got, expected, element):
    """ONNX's relative tolerance, or two steps of a 16-bit float. The absolute one follows the values."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return f"{got.dtype}{got.shape} should be {expected.dtype}{expected.shape}"
    if expected.dtype.kind != "f":
        return "" if np.array_equal(got, expected) else f"{got.ravel()[:8]} should be {expected.ravel()[:8]}"
    step = {Type.FLOAT16: 2**-10, Type.BFLOAT16: 2**-7}.get(element, 1e-6)
    largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    close = np.isclose(
        got.astype(float), expected, rtol=max(1e-3, 2 * step), atol=max(1e-7, step * largest), equal_nan=True
    )
    return "" if close.all() else f"{got[~close][:4]} should be {expected[~close][:4]}"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "plugsmith", *map(str, arguments)], capture_output=True, text=True)


def run(folder, trials):
    """Gives the error if the model does not run."""
    np.savez(folder / "inputs.npz", **{name: x for trial in trials for name, x in trial.inputs.items()})
    result = command("run", folder, "--input", folder / "inputs.npz", "-o", folder / "outputs.npz", "--device", DEVICE)
    if result.returncode != 0:
        return "run: " + result.stderr[-600:]
    outputs = np.load(folder / "outputs.npz")
    for trial in trials:
        for value in trial.model.graph.output:
            wrong = disagreement(outputs[value.name], trial.expected[value.name], value.type.tensor_type.elem_type)
            trial.failure = trial.failure or (wrong and f"{value.name}: {wrong}")
    return ""


def engine_step(path, trials):
    inputs = {name: x for trial in trials for name, x in trial.inputs.items()}
    values = {name: x.ravel().tolist() for name, x in inputs.items() if x.dtype.kind in "iu" and x.size <= 64}
    return ["build", path, {name: [x.shape] for name, x in inputs.items()}, values]


def build_engines(folder, model, trials):
    """All at once, and if that fails, each by itself."""
    load = [["load_library", folder / LIBRARY]] if (folder / LIBRARY).exists() else []
    whole = copy.deepcopy(model)
    whole.ClearField("graph")
    for trial in trials:
        onnx.save(part := part_of(model, f"{trial.name}/"), folder / f"{trial.name}.onnx")
        whole.graph.MergeFrom(part.graph)
    onnx.save(whole, folder / "whole.onnx")
    if not trials or real_tensorrt.ask("rtx", *load, engine_step(folder / "whole.onnx", trials))[-1]["ok"]:
        return
    results = real_tensorrt.ask("rtx", *load, *(engine_step(folder / f"{t.name}.onnx", [t]) for t in trials))
    for trial, result in zip(trials, results[len(load) :], strict=True):
        trial.failure = trial.failure or ("" if result["ok"] else f"TensorRT: {' '.join(result['problems'])[:500]}")


def run_batch(trials, folder, checked):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(joined(trials), folder / "input.onnx")
    out = folder / "out"
    forced = ["-t", *sorted({trial.op_type for trial in trials}), *([] if checked else ["--no-check"])]
    built = command("build", folder / "input.onnx", "-o", out, "--device", DEVICE, *forced)
    if built.returncode not in (0, 1, 3):  # What the check cannot compare is still compared with ONNX's outputs.
        trials[0].failure = "its batch does not build: " + "\n".join(re.findall(".*error.*", built.stderr)[:6])
        return trials
    report = json.loads((out / "report.json").read_text())
    ways = {
        "native": report["native"],
        "rewrite": report["rewritten"],
        "plugin": [node for plugin in report["plugins"] for node in plugin["nodes"]],
        "unresolved": report["unresolved"],
    }
    for trial in trials:
        mine = f"{trial.name}/"
        trial.how = [way for way, nodes in ways.items() if way == "native" or mine + trial.op_type in nodes][-1]
        if any(node.startswith(mine) for node in report["unresolved"]):
            advice = re.search(rf"unresolved: (.*)\n(    .*\n)*?    node \"{mine}", built.stdout)
            trial.failure = f"unresolved: {advice and advice[1]}"
        trial.failure += "".join(f"check: {f['message']}" for f in report["findings"] if f'"{mine}' in f["message"])
    if report["findings"] and not any("check: " in trial.failure for trial in trials):
        trials[0].failure += f"check of its batch: {report['findings'][0]['message']}"

    model = onnx.load(out / "model.onnx")
    resolved = [trial for trial in trials if not trial.failure.startswith("unresolved")]
    if len(resolved) < len(trials) or run(out, trials):
        alone = shutil.copytree(out, folder / "alone", dirs_exist_ok=True)
        for trial in resolved:
            onnx.save(part_of(model, f"{trial.name}/"), alone / "model.onnx")
            trial.failure = run(alone, [trial]) or trial.failure
    if real_tensorrt.available():
        build_engines(out, model, [trial for trial in resolved if trial.op_type not in NOT_BUILT_BY_RTX])
    return trials


def make_trials(form, keep=lambda name: True):
    return [
        make_trial(case, form)
        for case in node_cases()
        if "_expanded" not in case.name and not exclusion(case) and keep(case.name)
        and case.model.graph.node[0].op_type not in NOT_COMPILED
    ]  # fmt: skip


def conform(form, folder, keep, checked=False):
    trials = make_trials(form, keep)
    groups = defaultdict(list)
    for trial in trials:
        groups["+".join(sorted(f"{opset.domain}{opset.version}" for opset in trial.model.opset_import))].append(trial)
    batches = [group[first : first + BATCH] for group in groups.values() for first in range(0, len(group), BATCH)]
    with ThreadPoolExecutor(max(2, os.cpu_count() // 3)) as pool:
        for batch in pool.map(lambda batch: run_batch(batch, folder / form / batch[0].name, checked), batches):
            for trial in filter(lambda trial: trial.failure, batch):
                print(f"FAILED {form} {trial.name}: {trial.failure}", flush=True)
    return trials


def in_share(name, share):
    return zlib.crc32(name.encode()) % share == 0


def page(trials):
    """The part of docs/operators.md that counts the cases."""
    cases = [case for case in node_cases() if "_expanded" not in case.name]
    ways = Counter(trial.how for trial in trials)
    lines = [
        f"ONNX {onnx.__version__} has {len(cases)} node cases, besides their expanded copies. {len(trials)} pass: "
        f"{ways['plugin']} as plugins, {ways['rewrite']} as rewrites, and {ways['native']} left to TensorRT.",
        "",
        "| Outside the run | Cases | Operators |",
        "|---|---|---|",
    ]
    outside = defaultdict(list)
    for case in cases:
        op_type = case.model.graph.node[0].op_type
        if reason := exclusion(case) or NOT_COMPILED.get(op_type):
            outside[reason[0].upper() + reason[1:].rstrip(".")].append(op_type)
    lines += [f"| {reason} | {len(types)} | {', '.join(sorted(set(types)))} |" for reason, types in outside.items()]
    lines += [
        "",
        *(f"{op_type} is run, but not built into an engine. {why}" for op_type, why in NOT_BUILT_BY_RTX.items()),
    ]
    for way, title in (("plugin", "As plugins"), ("rewrite", "As rewrites"), ("native", "Left to TensorRT")):
        op_types = sorted({trial.op_type for trial in trials if trial.how == way})
        lines += ["", f"**{title}**: {', '.join(op_types)}."] if op_types else []
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form", nargs="+", choices=FORMS, default=list(FORMS), help=str(FORMS))
    parser.add_argument("--only", default="", metavar="PATTERN", help="cases whose name matches")
    parser.add_argument("--check", action="store_true", help="also let `build` check each plugin on generated values")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the models and libraries here")
    parser.add_argument("--write-docs", action="store_true", help="update docs/operators.md")
    arguments = parser.parse_args()
    if not real_tensorrt.available():
        print("TensorRT's wheels are not installed, so its parser and builder are skipped")
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for form in arguments.form:
            trials = conform(form, arguments.keep or Path(folder), re.compile(arguments.only).search, arguments.check)
            failed += sum(bool(trial.failure) for trial in trials)
            print(f"{form}: {dict(Counter('failed' if trial.failure else trial.how for trial in trials))}", flush=True)
            if arguments.write_docs and form == "given" and not failed and not arguments.only:
                docs = ROOT / "docs/operators.md"
                marker = "<!-- tests/conformance.py writes what follows. -->\n"
                docs.write_text(docs.read_text().partition(marker)[0] + marker + page(trials) + "\n")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())

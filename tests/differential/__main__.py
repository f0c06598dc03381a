"""Runs seeds until ONNX Runtime has taken so many graphs, and prints each that goes wrong, and then the counts."""

import argparse
import itertools
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime

from differential.trial import run_trial

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first_seed", type=int)
parser.add_argument("graphs", type=int)
parser.add_argument("--release", default="rtx", help="Its folder in .venv/tensorrt. Any but rtx takes no plugins")
parser.add_argument("--trt", default="any")
arguments = parser.parse_args()
onnxruntime.set_default_logger_severity(4)


def outcome_of(seed):
    with tempfile.TemporaryDirectory() as folder:
        outcome, details = run_trial(seed, Path(folder), arguments.release, arguments.trt)
    if outcome in ("native", "built", "flagged", "no case"):
        return f"{outcome} {details}".strip() if outcome == "built" else outcome
    print(seed, outcome, details.replace("\n", " "), flush=True)
    return outcome


counts, seeds = Counter(), itertools.count(arguments.first_seed)
with ThreadPoolExecutor(os.cpu_count()) as pool:
    while (missing := arguments.graphs - (counts.total() - counts["no case"])) > 0:
        counts.update(pool.map(outcome_of, itertools.islice(seeds, missing)))
print(dict(counts))
sys.exit(any(counts[outcome] for outcome in ("native, but refused", "changed", "error")))

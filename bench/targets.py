"""Compiles every tuned kernel and a sample of generated ones for other GPUs, which needs none of them.

It prints each architecture's slowest file, and the most registers, static shared memory and spills of any kernel. The
exit status is 1 if a file fails or takes too long. ptxas itself refuses a kernel that exceeds its GPU's limits.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import onnx.parser

import plugsmith

ROOT = Path(__file__).parent.parent
MOST_SECONDS = 120

GENERATED = """<ir_version: 10, opset_import: ["": 20]>
g (float16[N,C] x, float16[C,K] w, float[N,C] r) => (product, shares, sums, best, places, spectrum)
    <int64 one = {1}, int64[1] k = {5}, int64[1] last = {2}> {
    product = MatMul (x, w)  shares = Softmax (x)  sums = CumSum (r, one)  best, places = TopK (r, k)
    signal = Unsqueeze (r, last)  spectrum = DFT (signal) }"""
"""It reaches the skeletons for maps, products, rows, scans, sorts and transforms."""

RESOURCES = {
    "registers": r"Used (\d+) registers",
    "shared bytes": r"(\d+) bytes smem",
    "spilled": r"(\d+) bytes spill stores",
}


@dataclass(frozen=True)
class Compiled:
    name: str
    seconds: float
    log: str
    has_failed: bool


def generated_sources(folder: Path) -> list[Path]:
    types = ["MatMul", "Softmax", "CumSum", "TopK", "DFT"]
    plugsmith.build(onnx.parser.parse_model(GENERATED), folder, op_types=types, device="cpu", check=False, engine=False)
    return sorted(folder.glob("src/generated/*.cu"))


def compile_file(nvcc: list[str], architecture: str, source: Path) -> Compiled:
    flags = ["-cubin", "-std=c++17", "-O2", f"-arch=sm_{architecture}", "-Xptxas=-v", f"-I{ROOT}/sdk", f"-I{ROOT}/ops"]
    start = monotonic()
    command = ["timeout", str(MOST_SECONDS), *nvcc, *flags, str(source), "-o", os.devnull]
    result = subprocess.run(command, capture_output=True, text=True)
    return Compiled(f"{source.parent.name}/{source.name}", monotonic() - start, result.stderr, result.returncode != 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="+", help="Such as 87")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--host-compiler", default="g++")
    arguments = parser.parse_args()
    nvcc, has_failed = [arguments.nvcc, f"-ccbin={arguments.host_compiler}"], False
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        sources = [*sorted(ROOT.glob("ops/*/*.cu")), *generated_sources(Path(folder) / "out")]
        for architecture in arguments.architectures:
            jobs = [pool.submit(compile_file, nvcc, architecture, source) for source in sources]
            files = [job.result() for job in jobs]
            for file in (file for file in files if file.has_failed):
                has_failed = True
                print(f"{file.name} fails for sm_{architecture} after {file.seconds:.0f} s:\n{file.log[-1000:]}")
            slowest = max(files, key=lambda file: file.seconds)
            print(f"sm_{architecture}: {len(files)} files; {slowest.name} takes {slowest.seconds:.0f} s")
            for name, pattern in RESOURCES.items():
                found = [(int(number), file.name) for file in files for number in re.findall(pattern, file.log)]
                print("  {}: {} in {}".format(name, *max(found, default=(0, "all"))), flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())

"""Runs clang-tidy on every source file, in parallel. Kernels are read as the emulator's C++.

Most of clang-tidy's time goes on the headers of protobuf, JSON and GoogleTest, so many files are checked as one unit.
With arguments, only the units whose names have one of them are checked.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PROGRAM = shutil.which("clang-tidy-22") or "clang-tidy"  # Releases before 21 walk the system's headers too.


def write_unit(name: str, sources: list[Path]) -> Path:
    unit = BUILD / "tidy" / f"{name}.cpp"
    unit.parent.mkdir(exist_ok=True)
    unit.write_text("".join(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in sources))
    return unit


def unit_of(source: Path) -> str:
    """Files share a unit unless their own names would clash, as in the compiler's folders, which have one namespace."""
    parts = source.relative_to(ROOT).parts
    if parts[0] == "ops":
        return "ops-tools" if source.suffix == ".cpp" else "ops-kernels"
    if parts[0] == "src" and parts[1] != "compiler":
        return (
            "src-planning"
            if parts[1] in ("model", "target", "vendor", "operator", "plan", "spec", "project")
            else "src-running"
        )
    return "-".join(parts if parts[0] == "tests" else parts[:-1])


def units() -> dict[Path, list[str]]:
    """Each unit's file, with its compiler flags."""
    groups: dict[str, dict[Path, None]] = defaultdict(dict)
    flags: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        is_unit = file.parent.name == "Unity"
        if (BUILD in file.parents and not is_unit) or words[0].endswith("nvcc"):
            continue
        own = [f"-isystem{path}" for flag, path in pairwise(words) if flag == "-isystem"]
        own += [word for word in words if word.startswith(("-I", "-D", "-std="))]
        for source in map(Path, re.findall('#include "(.*)"', file.read_text())) if is_unit else [file]:
            if source not in groups[name := unit_of(source)]:  # One file is built for several releases.
                groups[name][source] = None
                flags[name] |= dict.fromkeys(own)
    largest_first = sorted(groups, key=lambda name: -len(groups[name]))
    return {write_unit(name, list(groups[name])): list(flags[name]) for name in largest_first}


def spec_units() -> dict[Path, list[str]]:
    """The kernels that stand beside specs, with all that is generated around them, and TensorRT 8's adapter."""
    sources, flags = [], ["-std=c++17", "-DPLUGSMITH_EMULATOR", f"-I{ROOT / 'sdk'}"]
    for spec in sorted([*ROOT.glob("examples/*/spec.yaml"), ROOT / "tests/specs/spec.yaml"]):
        folder = BUILD / "tidy" / spec.parent.relative_to(ROOT)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(spec.parent, folder)
        new = [sys.executable, "-m", "plugsmith", "new", str(spec), "-o", str(folder), "--trt", "8.6"]
        subprocess.run(new, check=True, capture_output=True)
        sources += sorted(folder.glob("generated/*_op/op.cu"))
        flags.append(f"-I{folder / 'generated'}")
    return {write_unit("specs", [*sources, folder / "generated/plugins.cu"]): flags}


def check(unit: Path, flags: list[str]) -> bool:
    result = subprocess.run([PROGRAM, "--quiet", unit, "--", *flags], capture_output=True, text=True)
    print(result.stdout + (result.stderr if result.returncode != 0 else ""), end="", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    found = {
        unit: flags
        for unit, flags in (units() | spec_units()).items()
        if not sys.argv[1:] or any(word in unit.name for word in sys.argv[1:])
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, found, found.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    sys.exit(not results or not all(results))

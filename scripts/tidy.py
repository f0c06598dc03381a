"""Runs clang-tidy on every source file, in parallel. Kernels are read as the emulator's C++.

Most of clang-tidy's time goes on the headers of protobuf and JSON, so the files of a folder are checked as one unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


def units() -> dict[Path, list[str]]:
    """Each unit's file, with its compiler flags."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        is_unit = source.parent.name == "Unity"
        if (BUILD in source.parents and not is_unit) or words[0].endswith("nvcc"):
            continue
        sources = list(map(Path, re.findall('#include "(.*)"', source.read_text()))) if is_unit else [source]
        stands_alone = "tests" in sources[0].relative_to(ROOT).parts
        key = source if stands_alone else sources[0].parent
        groups[key] += sources
        includes = [f"-isystem{path}" for flag, path in pairwise(words) if flag == "-isystem"]
        flags[key] = flags.get(key, []) + includes + [word for word in words if word.startswith(("-I", "-D", "-std="))]

    found = {}
    for key, sources in groups.items():
        unit = BUILD / "tidy" / ("-".join(key.relative_to(ROOT).parts) + ".cpp")
        unit.parent.mkdir(exist_ok=True)
        unit.write_text("".join(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in sources))
        found[unit] = list(dict.fromkeys(flags[key]))
    return found


def check(unit: Path, flags: list[str]) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", unit, "--", *flags], capture_output=True, text=True)
    print(result.stdout, end="", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    found = {
        unit: flags
        for unit, flags in units().items()
        if not sys.argv[1:] or any(word in unit.name for word in sys.argv[1:])
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, found, found.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    sys.exit(not all(results))

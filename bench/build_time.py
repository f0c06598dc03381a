"""Times `plugsmith build` with an empty cache, again with a full one, and without the compilers and the oracle.

Usage: build_time.py MODEL [flags of build]
"""

import os
import subprocess
import sys
import tempfile
import time


def seconds(folder: str, *flags: str) -> float:
    command = [sys.executable, "-m", "plugsmith", "build", *sys.argv[1:], "-o", f"{folder}/out", *flags]
    start = time.perf_counter()
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "PLUGSMITH_CACHE": f"{folder}/cache"}
    )
    if result.returncode not in (0, 3):  # 3: something could not be compared
        sys.exit(result.stdout + result.stderr)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first = seconds(folder)
        repeated = min(seconds(folder) for _ in range(3))
        own = min(seconds(folder, "--no-check") for _ in range(3))
    print(f"first build                 {first:6.2f} s")
    print(f"repeated                    {repeated:6.2f} s  {repeated / first:5.1%}")
    print(f"repeated, without the check {own:6.2f} s  {own / first:5.1%}")


if __name__ == "__main__":
    main()

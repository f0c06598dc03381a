import subprocess
import sys

from support import ROOT


def test_demo(tmp_path):
    result = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py", tmp_path / "out"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Check passed" in result.stdout

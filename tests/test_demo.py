import sys

from support import ROOT, execute


def test_demo(tmp_path):
    assert "Check passed" in execute(sys.executable, ROOT / "examples/demo.py", tmp_path / "out").stdout

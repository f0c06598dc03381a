"""From an ONNX model that TensorRT refuses to a fast, checked plugin library."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
"""The folder of the compiled parts."""


def onnx2plugin(
    input_model_path: str | os.PathLike[str],
    output_model_path: str | os.PathLike[str],
    node_names: Sequence[str] | None = None,
    node_types: Sequence[str] | None = None,
    plugin_name_dict: Mapping[str, str] | None = None,
    dynamic_bs: bool = False,
    min_bs: int | None = None,
    max_bs: int | None = None,
    opt_bs: int | None = None,
) -> list[str]:
    """TPAT's function: `plugsmith tpat`, which writes trt_plugin/ in the current folder. Gives the plugins' names."""
    flags = [f"--input_model_path={os.fspath(input_model_path)}", f"--output_model_path={os.fspath(output_model_path)}"]
    flags += [f"--node_names={name}" for name in node_names or ()]
    flags += [f"--node_types={op_type}" for op_type in node_types or ()]
    flags += [f"--plugin_name_dict={json.dumps(dict(plugin_name_dict))}"] if plugin_name_dict else []
    if dynamic_bs:
        least, most = min_bs or 1, max_bs or 256
        flags += ["-dynamic=true", f"-min={least}", f"-opt={opt_bs or min(max(128, least), most)}", f"-max={most}"]
    result = subprocess.run(
        [sys.executable, "-m", "plugsmith", "tpat", "--json", *flags], capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr.partition("plugsmith: error: ")[2] or result.stderr)
    return [plugin["name"] for plugin in json.loads(result.stdout)["plugins"]]

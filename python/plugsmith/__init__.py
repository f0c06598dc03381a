"""From an ONNX model that TensorRT refuses to a fast, checked plugin library. docs/python.md is the manual."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plugsmith import results
    from plugsmith import spconv as spconv
    from plugsmith import torch as torch
    from plugsmith._program import Error, Fault
    from plugsmith.commands import build, check, onnx2plugin, run, scan
    from plugsmith.loading import load
    from plugsmith.plugin import Plugin

    __version__: str

__all__ = ["Error", "Fault", "Plugin", "build", "check", "load", "onnx2plugin", "results", "run", "scan"]

NATIVE = Path(__file__).parent / "native"
"""The folder of the compiled parts."""

_HOMES = {"Error": "_program", "Fault": "_program", "Plugin": "plugin", "load": "loading"}


def __getattr__(name: str) -> Any:
    """Each part is imported when it is first used, so that the command starts quickly and PyTorch stays optional."""
    if name == "__version__":
        return importlib.import_module(f"{__name__}._program").invoke("--version").split()[-1]
    if name in ("results", "spconv", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'commands')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]

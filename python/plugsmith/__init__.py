"""From an ONNX model that TensorRT refuses to a fast, checked plugin library. docs/python.md is the manual."""

TYPE_CHECKING = False  # Importing typing and pathlib would double the time that the command takes to start.
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from plugsmith import results
    from plugsmith import spconv as spconv
    from plugsmith import torch as torch
    from plugsmith._program import Error, Fault
    from plugsmith.commands import build, check, onnx2plugin, run, scan
    from plugsmith.loading import load
    from plugsmith.plugin import Plugin

    __version__: str
    NATIVE: Path
    """The folder of the compiled parts."""

__all__ = ["Error", "Fault", "Plugin", "build", "check", "load", "onnx2plugin", "results", "run", "scan"]

_HOMES = {"Error": "_program", "Fault": "_program", "Plugin": "plugin", "load": "loading"}


def __getattr__(name: str) -> "Any":
    """Each part is imported when it is first used, so that the command starts quickly and PyTorch stays optional."""
    import importlib
    import pathlib

    if name == "NATIVE":
        return pathlib.Path(__file__).parent / "native"
    if name == "__version__":
        return importlib.import_module(f"{__name__}._program").invoke("--version").split()[-1]
    if name in ("results", "spconv", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'commands')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__, "NATIVE"]

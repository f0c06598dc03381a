"""Finds TensorRT's Python bindings, and registers plugin libraries with them.

The program carries this file into the Python that has the bindings, which may be 3.8.
"""

from __future__ import annotations

import ctypes
import importlib
import sys
from typing import Any

FLAVOURS = ("tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch")
PACKAGES = [package for flavour in FLAVOURS for package in (flavour, f"{flavour}_bindings")]


def imported() -> list[Any]:
    """One module for each flavour of TensorRT that is in this process."""
    modules = {name.replace("_bindings", ""): sys.modules.get(name) for name in PACKAGES if name in sys.modules}
    return [module for module in modules.values() if hasattr(module, "get_plugin_registry")]


def find(rtx_too: bool = True) -> Any:
    """The most capable that can be imported, or None."""
    for name in (name for name in PACKAGES if rtx_too or "_rtx" not in name):
        try:
            if name.endswith("_bindings"):
                importlib.import_module(name.replace("_bindings", "_libs"))
            module = importlib.import_module(name)
        except (ImportError, OSError):
            continue
        if hasattr(module, "get_plugin_registry"):  # Else it is only a folder of that name.
            return module
    return None


def is_rtx(trt: Any) -> bool:
    return "_rtx" in trt.__name__


def is_legacy(trt: Any) -> bool:
    return not is_rtx(trt) and int(trt.__version__.split(".")[0]) < 10


def register(trt: Any, path: str) -> None:
    """Puts the library's creators in the global registry, by whichever route the library has."""
    library = ctypes.CDLL(path)  # One without an entry point has registered itself by now.
    own, other = ("getPluginCreators", "getCreators") if is_legacy(trt) else ("getCreators", "getPluginCreators")
    if hasattr(library, other) and not hasattr(library, own):
        raise RuntimeError(f"{path} is not for TensorRT {trt.__version__}; build it with --trt installed")
    if trt.__version__.startswith(("10.0.", "10.1.")):  # Their registry asks for an entry point of TensorRT 8's.
        return
    registry = trt.get_plugin_registry()
    if hasattr(library, own) and hasattr(registry, "load_library") and registry.load_library(path) is None:
        raise RuntimeError(
            f"TensorRT refuses {path}, most likely because a plugin of the same name and namespace is registered "
            "already; build it with another --namespace, or start a new process"
        )

"""Registers a plugin library with the TensorRT in this process."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plugsmith import _tensorrt
from plugsmith._folder import EMULATOR_LIBRARY, libraries_of
from plugsmith._program import LOG, Error, StrPath

REGISTERED: dict[tuple[str, Path], int] = {}
"""By TensorRT's module and the library's path: the file's inode."""


@dataclass(frozen=True)
class Loaded:
    """As a path, it is the rewired model's. As a Polygraphy loader, it gives that path, or what `then` gives."""

    library: Path | None
    model: Path | None
    then: Any = None

    def __fspath__(self) -> str:
        if self.model is None:
            raise Error(f"{self.library} is only a library, and has no model; load the folder that `build` wrote")
        return str(self.model)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        register(self.library)  # A loader may be called in another process.
        if self.then is None:
            return os.fspath(self)
        return self.then(*args, **kwargs) if callable(self.then) else self.then


def register(library: Path | None) -> None:
    if library is None:
        return
    if not _tensorrt.imported() and _tensorrt.find() is None:
        raise Error("there is no TensorRT in this Python to load the library into; `pip install tensorrt`")
    for trt in _tensorrt.imported():
        key, inode = (trt.__name__.removesuffix("_bindings"), library), library.stat().st_ino
        if key not in REGISTERED:
            try:
                _tensorrt.register(trt, str(library))
            except (OSError, RuntimeError) as error:
                raise Error(str(error)) from None
        if REGISTERED.setdefault(key, inode) != inode:
            raise Error(f"{library} was built again since TensorRT loaded it, which keeps the old; start a new process")


def load(path: StrPath, then: Any = None) -> Loaded:
    """Registers a folder's library, or any library, with each TensorRT that is imported. A second call does nothing.

    If none is imported, the one that is installed will be. `then` is a Polygraphy loader that needs the plugins.
    """
    place = Path(path).absolute()
    library = next(iter(libraries_of(place)), None)
    if library == (place / EMULATOR_LIBRARY).resolve():
        LOG.warning("warning: %s has only the emulator's library, with which no engine can run", place)
    register(library)
    return Loaded(library, place / "model.onnx" if place.is_dir() else None, then)

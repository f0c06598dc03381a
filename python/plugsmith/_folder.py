"""Where an output folder has its libraries."""

from pathlib import Path

from plugsmith._program import Error

GPU_LIBRARY = "libplugins.so"
EMULATOR_LIBRARY = "cpu/libplugins.so"


def libraries_of(path: Path) -> list[Path]:
    """The file itself, or those of a folder, with the GPU's first. A model that needs no plugin has none."""
    if path.is_file():
        return [path.resolve()]
    libraries = [(path / name).resolve() for name in (GPU_LIBRARY, EMULATOR_LIBRARY) if (path / name).is_file()]
    if not libraries and (path / "CMakeLists.txt").is_file():
        raise Error(f"{path} has no {GPU_LIBRARY} yet; build that with CMake, as the folder's CMakeLists.txt says")
    if not libraries and not (path / "report.json").is_file():
        raise Error(f"{path}: expected a plugin library, or a folder that `build` wrote")
    return libraries

"""Runs a plugin in this process, on memory that the caller owns. It serves the benchmarks, and is not a public API."""

import ctypes
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from plugsmith import NATIVE

TYPES = {"float32": 0, "float16": 1, "int8": 2, "int32": 3, "bool": 4, "bfloat16": 7, "int64": 8}


@dataclass(frozen=True)
class TensorSpec:
    dtype: str
    shape: tuple[int, ...]


def checked(answer: bytes) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(answer)
    if "error" in result:
        raise RuntimeError(result["error"])
    return result


class Plugin:
    """The plugin of a node, taken through building, serializing and restoring for inputs of these types and shapes."""

    def __init__(self, library: Path, node: onnx.NodeProto, inputs: Sequence[TensorSpec]) -> None:
        self._api = ctypes.CDLL(str(NATIVE / "libplugsmith_driver.so"))
        self._api.plugsmith_open.restype = self._api.plugsmith_enqueue.restype = ctypes.c_char_p
        self._handle = ctypes.c_void_p()
        values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        request = {
            "library": str(library),
            "name": node.op_type,
            "fields": {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()},
            "inputs": [{"type": TYPES[spec.dtype], "extents": spec.shape} for spec in inputs],
        }
        opened = checked(self._api.plugsmith_open(json.dumps(request).encode(), ctypes.byref(self._handle)))
        names = {number: name for name, number in TYPES.items()}
        self.outputs = [TensorSpec(names[output["type"]], tuple(output["extents"])) for output in opened["outputs"]]
        self.workspace_bytes: int = opened["workspace_bytes"]

    def enqueue(self, inputs: Sequence[int], outputs: Sequence[int], workspace: int, stream: int = 0) -> None:
        """Takes addresses, and a cudaStream_t."""
        pointers = [(ctypes.c_void_p * len(addresses))(*addresses) for addresses in (inputs, outputs)]
        checked(
            self._api.plugsmith_enqueue(self._handle, *pointers, ctypes.c_void_p(workspace), ctypes.c_void_p(stream))
        )

    def __del__(self) -> None:
        self._api.plugsmith_close(self._handle)

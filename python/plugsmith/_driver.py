"""Runs a plugin in this process, on addresses that the caller owns. plugin.py is the public way in."""

import ctypes
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from plugsmith import NATIVE
from plugsmith._program import Error, Fault

TYPES = {"float32": 0, "float16": 1, "int8": 2, "int32": 3, "bool": 4, "uint8": 5, "bfloat16": 7, "int64": 8}
FIELD_TYPES = {"float16": 0, "float32": 1, "int8": 3, "int32": 5, "bfloat16": 9}
"""Of tensor attributes. The parser labels all others float16."""
TEXT_FIELD = 6


@dataclass(frozen=True)
class TensorSpec:
    dtype: str
    shape: tuple[int, ...]


@functools.cache
def driver() -> ctypes.CDLL:
    api = ctypes.CDLL(str(NATIVE / "libplugsmith_driver.so"))
    api.plugsmith_open.restype = api.plugsmith_enqueue.restype = ctypes.c_char_p
    return api


def checked(answer: bytes) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(answer)
    if "error" in result:
        raise (Fault if result["is_fault"] else Error)(result["error"])
    return result


def field_of(attribute: onnx.AttributeProto) -> Any:
    """As TensorRT's parser passes it."""
    if attribute.type in (attribute.STRING, attribute.STRINGS):
        data = b"".join(text + b"\0" for text in attribute.strings or [attribute.s])
        return {"type": TEXT_FIELD, "count": len(data), "bytes": list(data)}
    if attribute.type in (attribute.INT, attribute.INTS):
        return list(attribute.ints) if attribute.type == attribute.INTS else attribute.i
    if attribute.type == attribute.TENSOR:
        array = onnx.numpy_helper.to_array(attribute.t)
        array = array.astype("float32") if array.dtype == "float64" else array
        return {"type": FIELD_TYPES.get(array.dtype.name, 0), "count": array.size, "bytes": list(array.tobytes())}
    floats = attribute.floats if attribute.type == attribute.FLOATS else [attribute.f]
    return {
        "type": FIELD_TYPES["float32"],
        "count": len(floats),
        "bytes": list(bytes((ctypes.c_float * len(floats))(*floats))),
    }


class Plugin:
    """The plugin of a node, taken through building, serializing and restoring for inputs of these types and shapes.

    `more` goes into the request: see plugsmith_open in src/runtime/driver/c_api.cpp.
    """

    def __init__(self, library: Path, node: onnx.NodeProto, inputs: Sequence[TensorSpec], **more: Any) -> None:
        self._api, self._handle = driver(), ctypes.c_void_p()
        for index, spec in enumerate(inputs):
            if spec.dtype not in TYPES:
                raise Error(f"input {index} is {spec.dtype}, which no plugin can take; use one of {', '.join(TYPES)}")
        request = {
            "library": str(library),
            "name": node.op_type,
            "fields": {attribute.name: field_of(attribute) for attribute in node.attribute},
            "inputs": [{"type": TYPES[spec.dtype], "extents": spec.shape} for spec in inputs],
            "shape_inputs": [],
            **more,
        }
        opened = checked(self._api.plugsmith_open(json.dumps(request).encode(), ctypes.byref(self._handle)))
        names = {number: name for name, number in TYPES.items()}
        self.outputs = [TensorSpec(names[output["type"]], tuple(output["extents"])) for output in opened["outputs"]]
        self.size_outputs: list[dict[int, int]] = [dict(output["size_outputs"]) for output in opened["outputs"]]
        self.aliased_inputs: list[int] = [output["aliased_input"] for output in opened["outputs"]]
        self.workspace_bytes: int = opened["workspace_bytes"]
        self.tactics: list[int] = opened["tactics"]

    def enqueue(self, inputs: Sequence[int], outputs: Sequence[int], workspace: int, stream: int = 0) -> None:
        """Takes addresses, and a cudaStream_t."""
        pointers = [(ctypes.c_void_p * len(addresses))(*addresses) for addresses in (inputs, outputs)]
        checked(
            self._api.plugsmith_enqueue(self._handle, *pointers, ctypes.c_void_p(workspace), ctypes.c_void_p(stream))
        )

    def __del__(self) -> None:
        self._api.plugsmith_close(self._handle)

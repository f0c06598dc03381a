"""Reads the address, type and shape of any tensor that speaks DLPack."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

from plugsmith._program import Error

CPU, CUDA = 1, 2
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
BOOL = 6
LEGACY_STREAM = 1
"""DLPack's number for CUDA's stream 0."""

# Prototypes of our own, since others may set those of ctypes.pythonapi.
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Layout(ctypes.Structure):
    """DLTensor. It begins a DLManagedTensor, and follows 32 bytes of a DLManagedTensorVersioned."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


@dataclass(frozen=True)
class View:
    address: int
    dtype: str
    shape: tuple[int, ...]
    gpu: int | None
    """Its number, or None for host memory."""
    size: int
    """In bytes."""
    capsule: Any
    """Keeps the memory alive. It is never consumed, so it frees itself."""


def view_of(tensor: Any, stream: int, place: str) -> View:
    """The tensor's owner makes `stream` wait for any work on it. `place` is for messages."""
    if not hasattr(tensor, "__dlpack__"):
        raise Error(f"{place} must be a tensor with __dlpack__, but is {type(tensor).__name__}")
    device, _ = tensor.__dlpack_device__()
    if device not in (CPU, CUDA):
        raise Error(f"{place} must be in host or CUDA memory, but its DLPack device is {int(device)}")
    options = {"stream": stream or LEGACY_STREAM} if device == CUDA else {}
    try:
        capsule = tensor.__dlpack__(**options, max_version=(1, 0))
    except TypeError:
        capsule = tensor.__dlpack__(**options)
    name = capsule_name(capsule)
    layout = Layout.from_address(capsule_pointer(capsule, name) + (32 if name == b"dltensor_versioned" else 0))
    shape = tuple(layout.shape[axis] for axis in range(layout.rank))
    for axis in range(layout.rank if layout.strides and 0 not in shape else 0):
        if shape[axis] > 1 and layout.strides[axis] != math.prod(shape[axis + 1 :]):
            raise Error(f"{place} must be contiguous, but is a strided view; pass a copy")
    dtype = "bool" if layout.code == BOOL else f"{KINDS.get(layout.code, 'other')}{layout.bits}"
    gpu = layout.device_id if device == CUDA else None
    return View(layout.data + layout.byte_offset, dtype, shape, gpu, math.prod(shape) * layout.bits // 8, capsule)

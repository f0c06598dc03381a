"""From an ONNX model that TensorRT refuses to a fast, checked plugin library."""

from pathlib import Path

NATIVE = Path(__file__).parent / "native"
"""The folder of the compiled parts."""

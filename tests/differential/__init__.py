"""Seeded random graphs, put before ONNX Runtime, plugsmith and TensorRT. `python -m differential` runs a campaign."""

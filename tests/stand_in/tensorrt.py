"""Stands in for TensorRT's runtime, which no test can have run an engine. It tests plugsmith's side of that talk alone.

An "engine" is an ONNX model, which ONNX Runtime computes from the GPU's memory and back into it. test_tensorrt.py holds
the names here against NVIDIA's bindings.
"""

import ctypes
import enum

import numpy as np
import onnxruntime

__version__ = "10.3.0"

DataType = enum.Enum("DataType", "FLOAT")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
TensorLocation = enum.Enum("TensorLocation", "DEVICE HOST")


class ILogger:
    ERROR = 1


class IOutputAllocator:
    pass


class IPluginRegistry:
    def load_library(self, path):
        return path


def get_plugin_registry():
    return IPluginRegistry()


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, data):
        try:
            return ICudaEngine(onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]))
        except Exception:
            return self._logger.log(ILogger.ERROR, "the file is no engine")


class ICudaEngine:
    def __init__(self, session):
        self._session = session
        self._inputs = [value.name for value in session.get_inputs()]
        self._names = self._inputs + [value.name for value in session.get_outputs()]

    @property
    def num_io_tensors(self):
        return len(self._names)

    def get_tensor_name(self, index):
        return self._names[index]

    def get_tensor_dtype(self, name):
        return DataType.FLOAT

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_location(self, name):
        return TensorLocation.DEVICE

    def create_execution_context(self):
        return IExecutionContext(self._session)


class IExecutionContext:
    def __init__(self, session):
        self._session, self._inputs, self._addresses, self._allocators = session, {}, {}, {}

    def set_input_shape(self, name, shape):
        self._inputs[name] = np.empty(shape, np.float32)
        return True

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def set_output_allocator(self, name, allocator):
        self._allocators[name] = allocator

    def execute_async_v3(self, stream):
        def copy(target, source, size):
            assert ctypes.CDLL("libcuda.so.1").cuMemcpy(*map(ctypes.c_uint64, (target, source, size))) == 0

        for name, array in self._inputs.items():
            copy(array.ctypes.data, self._addresses[name], array.nbytes)
        for name, allocator in self._allocators.items():
            (array,) = self._session.run([name], self._inputs)
            copy(allocator.reallocate_output_async(name, 0, array.nbytes, 256, stream), array.ctypes.data, array.nbytes)
            allocator.notify_shape(name, array.shape)
        return True

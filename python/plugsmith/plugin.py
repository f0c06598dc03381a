"""Calls one plugin of any library, as TensorRT would, but without TensorRT."""

import contextlib
import functools
import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from plugsmith import _driver, results
from plugsmith._dlpack import View, view_of
from plugsmith._driver import TensorSpec
from plugsmith._folder import libraries_of
from plugsmith._program import Error, Fault, StrPath, ask, flags_of, invoke

__all__ = ["Plugin", "Prepared", "TensorSpec"]

SHAPE_INPUTS = "tensorrt_plugin_shape_input_indices"
ALIGNMENT = 16
"""What kernels may assume of a tensor's address."""


@functools.cache
def describe(library: Path, _inode: int, _time: int) -> tuple[bool, tuple[results.Creator, ...]]:
    """Whether it uses CUDA, and what it offers."""
    listing = ask("check", library)
    return listing["uses_cuda"], results.read(results.Check, listing).creators


@functools.cache
def has_gpu() -> bool:
    return bool(invoke("__gpu"))


def attribute_of(name: str, value: Any) -> onnx.AttributeProto:
    if isinstance(value, onnx.AttributeProto):
        return value
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype.name not in _driver.FIELD_TYPES
        value = value.tolist() if is_plain else onnx.numpy_helper.from_array(np.asarray(value))
    is_empty = isinstance(value, list | tuple) and not value
    return onnx.helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS if is_empty else None)


class Prepared:
    """A plugin in this process, for inputs of fixed types and shapes. The caller owns all memory."""

    def __init__(self, opened: _driver.Plugin, inputs: Sequence[TensorSpec], gpu: int | None) -> None:
        self._opened, self._gpu = opened, gpu
        self.inputs = tuple(inputs)
        """Without the shape inputs."""
        self.outputs = tuple(opened.outputs)
        """An extent that depends on the data has its bound."""
        self.workspace_bytes = opened.workspace_bytes
        self.tactics = tuple(opened.tactics)

    def enqueue(self, inputs: Sequence[Any], outputs: Sequence[Any], workspace: Any = None, stream: int = 0) -> None:
        """Takes DLPack tensors and a cudaStream_t. It neither allocates nor waits, so a CUDA graph can capture it."""
        views = self._views("input", inputs, self.inputs, stream), self._views("output", outputs, self.outputs, stream)
        scratch = None if workspace is None else self._view(workspace, stream, "the workspace")
        if (size := scratch.size if scratch else 0) < self.workspace_bytes:
            raise Error(f"the workspace must have {self.workspace_bytes} bytes, but has {size}")
        sources, targets = ([view.address for view in group] for group in views)
        for output, source in enumerate(self._opened.aliased_inputs):
            if source >= 0 and sources[source] != targets[output]:
                raise Error(f"the plugin works in place, so output {output} must be the same tensor as input {source}")
        self._opened.enqueue(sources, targets, scratch.address if scratch else 0, stream)

    def _views(self, role: str, tensors: Sequence[Any], specs: Sequence[TensorSpec], stream: int) -> list[View]:
        views = [self._view(tensor, stream, f"{role} {index}") for index, tensor in enumerate(tensors)]
        if (given := tuple(TensorSpec(view.dtype, view.shape) for view in views)) != specs:
            raise Error(f"the {role}s must be {list(specs)}, but are {list(given)}")
        return views

    def _view(self, tensor: Any, stream: int, place: str) -> View:
        view = view_of(tensor, stream, place)
        if view.gpu != self._gpu:
            wanted, found = ("the host" if gpu is None else f"GPU {gpu}" for gpu in (self._gpu, view.gpu))
            raise Error(f"{place} must be on {wanted}, where the plugin runs, but is on {found}")
        if view.size > 0 and view.address % ALIGNMENT != 0:
            raise Error(f"{place} must be aligned to {ALIGNMENT} bytes, but is a view at an odd offset; pass a copy")
        return view


class Plugin:
    """A creator of a library, or of an output folder, with values for its fields.

    Fields reach it as from TensorRT's ONNX parser. `shape_inputs` are the positions of the inputs that are shapes.
    """

    def __init__(
        self,
        library: StrPath,
        name: str,
        fields: Mapping[str, Any] | None = None,
        *,
        version: str | None = None,
        namespace: str | None = None,
        shape_inputs: Sequence[int] = (),
    ) -> None:
        self._libraries: dict[bool, Path] = {}  # By whether it uses CUDA
        offered: tuple[results.Creator, ...] = ()
        for path in libraries_of(Path(library)):
            uses_cuda, offered = describe(path, path.stat().st_ino, path.stat().st_mtime_ns)
            self._libraries[uses_cuda] = path
        matches = [
            one
            for one in offered
            if one.name == name and version in (None, one.version) and namespace in (None, one.namespace)
        ]
        if len(matches) != 1:
            keys = ", ".join(f"{one.name!r} version {one.version!r} in {one.namespace!r}" for one in matches or offered)
            problem = "several plugins; add `version` or `namespace`" if matches else "no plugin"
            raise Error(f"in {Path(library)}, {name!r} names {problem}. It offers {keys or 'nothing'}")
        self.creator = matches[0]
        self._shape_inputs = tuple(shape_inputs)
        self._node = onnx.helper.make_node(
            name, [], [], plugin_version=self.creator.version, plugin_namespace=self.creator.namespace
        )
        self._node.attribute.append(attribute_of(SHAPE_INPUTS, list(shape_inputs)))
        declared = [field.name for field in self.creator.fields]
        for key, value in (fields or {}).items():
            if key not in declared:
                raise Error(f"{name} has no field {key!r}; it declares {', '.join(declared) or 'none'}")
            self._node.attribute.append(attribute_of(key, value))

    @classmethod
    def from_node(cls, library: StrPath, node: onnx.NodeProto) -> "Plugin":
        """The plugin that TensorRT would make of the node: attributes that it does not declare are dropped."""
        given = {attribute.name: attribute for attribute in node.attribute}
        plugin = cls(
            library,
            node.op_type,
            version=given["plugin_version"].s.decode() if "plugin_version" in given else "1",
            namespace=given["plugin_namespace"].s.decode() if "plugin_namespace" in given else None,
            shape_inputs=given[SHAPE_INPUTS].ints if SHAPE_INPUTS in given else (),
        )
        plugin._node.attribute.extend(given[field.name] for field in plugin.creator.fields if field.name in given)
        return plugin

    def __call__(self, *inputs: Any, tactic: int | None = None) -> tuple[Any, ...]:
        """Gives every output, size tensors included, as the inputs came: NumPy's arrays, or PyTorch's tensors."""
        torch = sys.modules.get("torch")
        if torch is not None and any(isinstance(value, torch.Tensor) for value in self._split(inputs)[0]):
            return self._call_on_tensors(torch, inputs, tactic)
        return self._call_on_arrays(inputs, tactic)

    def prepare(self, *inputs: Any, tactic: int | None = None) -> Prepared:
        """For inputs like these DLPack tensors, and on their device. A shape input is a list of integers."""
        tensors, shapes = self._split(inputs)
        views = [view_of(tensor, 0, f"input {index}") for index, tensor in enumerate(tensors)]
        gpu = views[0].gpu if views else 0 if True in self._libraries and has_gpu() else None
        if (gpu is not None) not in self._libraries:
            places = ("host memory", "the GPU")
            raise Error(f"the tensors are for {places[gpu is not None]}, but the library is for {places[gpu is None]}")
        specs = [TensorSpec(view.dtype, view.shape) for view in views]
        more = {"version": self.creator.version, "namespace": self.creator.namespace, "gpu": gpu, "tactic": tactic}
        opened = _driver.Plugin(
            self._libraries[gpu is not None],
            self._node,
            specs,
            shape_inputs=[[int(extent) for extent in shape] for shape in shapes],
            **{key: value for key, value in more.items() if value is not None},
        )
        return Prepared(opened, specs, gpu)

    def _split(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The tensors, and the shape inputs."""
        is_shape = [bool({index, index - len(inputs)} & {*self._shape_inputs}) for index in range(len(inputs))]
        pairs = list(zip(inputs, is_shape, strict=True))
        return [value for value, flag in pairs if not flag], [value for value, flag in pairs if flag]

    def _call_on_arrays(self, inputs: Sequence[Any], tactic: int | None) -> tuple[Any, ...]:
        """In a child process, and with guards around each buffer."""
        on_gpu = has_gpu() if len(self._libraries) > 1 else True in self._libraries
        graph = onnx.GraphProto(node=[self._node])
        for index, value in enumerate(inputs):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), f"input {index}"))
            graph.node[0].input.append(f"input {index}")
        with tempfile.TemporaryDirectory(prefix="plugsmith-") as folder:
            request, reply = Path(folder, "request"), Path(folder, "reply")
            request.write_bytes(graph.SerializeToString())
            invoke("__call", str(self._libraries[on_gpu]), *flags_of(model=request, output=reply, tactic=tactic))
            graph.ParseFromString(reply.read_bytes())
        return tuple(onnx.numpy_helper.to_array(tensor).copy() for tensor in graph.initializer)

    def _call_on_tensors(self, torch: Any, inputs: Sequence[Any], tactic: int | None) -> tuple[Any, ...]:
        """In this process, and on the current stream. Only a shape that depends on the data makes it wait."""

        def dense(value: Any) -> Any:
            if not isinstance(value, torch.Tensor) or id(value) in map(id, self._split(inputs)[1]):
                return value
            value = value.detach().contiguous()
            return value if value.data_ptr() % ALIGNMENT == 0 else value.clone()

        inputs = [dense(value) for value in inputs]
        tensors = self._split(inputs)[0]
        device = next(value.device for value in tensors if isinstance(value, torch.Tensor))
        with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
            prepared = self.prepare(*inputs, tactic=tactic)
            outputs = [
                torch.empty(one.shape, dtype=getattr(torch, one.dtype), device=device) for one in prepared.outputs
            ]
            for output, source in zip(outputs, prepared._opened.aliased_inputs, strict=True):
                if source >= 0:
                    tensors[source] = output.view(tensors[source].shape).copy_(tensors[source])
            workspace = torch.empty(prepared.workspace_bytes, dtype=torch.uint8, device=device)
            stream = torch.cuda.current_stream().cuda_stream if device.type == "cuda" else 0
            prepared.enqueue(tensors, outputs, workspace, stream)
        sizes = prepared._opened.size_outputs
        return tuple(trimmed(*pair, outputs) for pair in zip(outputs, sizes, strict=True))


def trimmed(output: Any, size_outputs: dict[int, int], outputs: Sequence[Any]) -> Any:
    """A plugin packs its data by the extents that it found."""
    shape = list(output.shape)
    for axis, index in size_outputs.items():
        if not 0 <= (found := int(outputs[index])) <= shape[axis]:
            raise Fault(f"size tensor {index} must be from 0 to its bound, {shape[axis]}, but enqueue left {found}")
        shape[axis] = found
    return output.reshape(-1)[: math.prod(shape)].reshape(shape) if size_outputs else output

"""spconv's layers as operators that become one node each. Their values in a trace are zeros."""

import contextlib
import json
from typing import Any

import torch
from torch import Tensor

from plugsmith import _spconv
from plugsmith.torch._nodes import Translation, Writer
from plugsmith.torch._operators import define


def zeros_on(rows: Any, features: Tensor, indices: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
    channels = features.shape[1] if weight is None else weight.shape[0]
    return features.new_zeros((rows, channels)), indices.new_zeros((rows, indices.shape[1]))


def fake_layer(features: Tensor, indices: Tensor, weight: Any, _: Any, sites: Any, __: str) -> tuple[Tensor, Tensor]:
    """spconv tests for no rows, and PyTorch for one, which neither can do of a number that it knows nothing about."""
    rows = torch.library.get_ctx().new_dynamic_size(min=2) if sites is None else sites.shape[0]
    return zeros_on(rows, features, indices, weight)


sparse_layer = define(
    "sparse_layer(Tensor features, Tensor indices, Tensor? weight, Tensor? bias, Tensor? sites, str attributes)"
    " -> (Tensor, Tensor)",
    lambda features, indices, weight, *_: zeros_on(len(features), features, indices, weight),
    fake_layer,
)


def dense_zeros(features: Tensor, _: Tensor, attributes: str) -> Tensor:
    return features.new_zeros(json.loads(attributes)["output_shape"])


scatter_dense = define(
    "scatter_dense(Tensor features, Tensor indices, str attributes) -> Tensor", dense_zeros, dense_zeros
)


class TracedLayers(_spconv.Layers):
    def compute(self, label: str, layer: Any, x: Any, indices: Any, attributes: _spconv.Attributes) -> Any:
        parameters = [None, None] if _spconv.is_pool(layer) else _spconv.parameters_of(layer)
        features, made = sparse_layer(x.features, x.indices, *parameters, indices, json.dumps(attributes))
        return features, made if indices is None else indices

    def scatter(self, x: Any, attributes: _spconv.Attributes) -> Any:
        return scatter_dense(x.features, x.indices, json.dumps(attributes))


def replaced(model: Any) -> contextlib.AbstractContextManager[None]:
    is_sparse = isinstance(model, torch.nn.Module) and any(map(_spconv.is_layer, model.modules()))
    return _spconv.standing_in(model, TracedLayers()) if is_sparse else contextlib.nullcontext()


def layer_node(graph: Writer, features: Any, indices: Any, weight: Any, bias: Any, _: Any, text: Any) -> list[Any]:
    (weight,), (bias,) = graph.tensors(weight), graph.tensors(bias)
    name = "spconv::SparseMaxPool" if weight is None else "spconv::SparseConvolution"
    attributes = json.loads(graph.constant(text, name))
    return graph.node(name, [features, weight, bias, indices], attributes, 2, has_dynamic_rows=True)


def dense_node(graph: Writer, features: Any, indices: Any, text: Any) -> list[Any]:
    name = "spconv::ScatterDense"
    return graph.node(name, [features, None, None, indices], json.loads(graph.constant(text, name)))


TRANSLATIONS: dict[str, Translation] = {"plugsmith::sparse_layer": layer_node, "plugsmith::scatter_dense": dense_node}

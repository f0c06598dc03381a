"""Nodes for PyTorch's own operators that its exporters lack, at least in some forms. Parameters have ATen's names."""

import functools
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from onnx import TensorProto

from plugsmith._program import Error
from plugsmith.torch._nodes import Translation, Writer


def plain(graph: Writer, operator: str, **arguments: Any) -> dict[str, Any]:
    """Constant arguments as attributes."""
    values = {name: graph.constant(one, f"{operator}'s {name}") for name, one in arguments.items()}
    return {name: int(value) if isinstance(value, bool) else value for name, value in values.items()}


def search_sorted(
    graph: Writer,
    sequence: Any,
    values: Any,
    out_int32: Any = False,
    right: Any = False,
    side: Any = None,
    sorter: Any = None,
) -> list[Any]:
    given = plain(graph, "searchsorted", int32=out_int32, right=right, side=side)
    given["right"] |= given.pop("side") == "right"
    if (order := graph.tensors(sorter)[0]) is not None:
        (sequence,) = graph.node("::GatherElements", [sequence, order], {"axis": -1})
    return graph.node("torch::SearchSorted", [sequence, values], given)


def bucketize(graph: Writer, values: Any, boundaries: Any, out_int32: Any = False, right: Any = False) -> list[Any]:
    return search_sorted(graph, boundaries, values, out_int32, right)


def is_in(
    graph: Writer, elements: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False
) -> list[Any]:
    return graph.node("torch::IsIn", [elements, test_elements], plain(graph, "isin", invert=invert))


def median(graph: Writer, x: Any, dim: Any = None, keepdim: Any = False) -> list[Any]:
    if dim is None:
        return graph.node("torch::Median", [x], {})
    return graph.node("torch::Median", [x], plain(graph, "median", axis=dim, keepdims=keepdim), 2)


def sort(graph: Writer, x: Any, *others: Any, dim: Any = -1, descending: Any = False, stable: Any = None) -> list[Any]:
    """TorchScript gives all arguments by position, with or without `stable` first."""
    dim, descending = others[-2:] or (dim, descending)
    return graph.node("torch::Sort", [x], plain(graph, "sort", axis=dim, descending=descending), 2)


def adaptive_pool(op_type: str, outputs: int, graph: Writer, x: Any, output_size: Any) -> list[Any]:
    return graph.node(f"torch::{op_type}", [x], plain(graph, "adaptive pooling", output_size=output_size), outputs)


def solve(graph: Writer, matrices: Any, sides: Any, left: Any = True) -> list[Any]:
    if not graph.constant(left, "solve's left"):
        raise Error("torch.linalg.solve is exported only with left=True; transpose its arguments")
    has_vectors = graph.rank(sides) == 1 or graph.extents(sides) == graph.extents(matrices)[:-1]
    return graph.node("torch::Solve", [matrices, sides], {"vectors": int(has_vectors)})


def cholesky(graph: Writer, matrices: Any, upper: Any = False) -> list[Any]:
    return graph.node("torch::Cholesky", [matrices], plain(graph, "cholesky", upper=upper))


def eigh(graph: Writer, matrices: Any, UPLO: Any = "L") -> list[Any]:
    return graph.node("torch::Eigh", [matrices], {"upper": int(graph.constant(UPLO, "eigh's UPLO") == "U")}, 2)


def svd(graph: Writer, matrices: Any, full_matrices: Any = True, driver: Any = None) -> list[Any]:
    return graph.node("torch::Svd", [matrices], plain(graph, "svd", full_matrices=full_matrices), 3)


def swap_last_axes(graph: Writer, x: Any, rank: int | None = None) -> list[Any]:
    rank = rank or len(graph.extents(x))
    return graph.node("::Transpose", [x], {"perm": [*range(rank - 2), rank - 1, rank - 2]})


def old_svd(graph: Writer, matrices: Any, some: Any = True, compute_uv: Any = True) -> list[Any]:
    """It gives V, and not its transpose."""
    full = int(not graph.constant(some, "svd's some"))
    left, values, right = graph.node("torch::Svd", [matrices], {"full_matrices": full}, 3, is_result=False)
    return [left, values, *swap_last_axes(graph, right, len(graph.extents(matrices)))]


def arg_sort(
    graph: Writer, x: Any, *others: Any, dim: Any = -1, descending: Any = False, stable: Any = None
) -> list[Any]:
    dim, descending = others[-2:] or (dim, descending)
    attributes = plain(graph, "argsort", axis=dim, descending=descending)
    return graph.node("torch::Sort", [x], attributes, 2, is_result=False)[1:]


def is_all_true(graph: Writer, conditions: Any) -> list[Any]:
    """Assertions have it."""
    numbers = graph.node("::Cast", [conditions], {"to": TensorProto.INT32})
    return graph.node("::Cast", graph.node("::ReduceMin", numbers, {"keepdims": 0}), {"to": TensorProto.BOOL})


def translations() -> dict[str, Translation]:
    by_name: dict[str, Translation] = {
        "searchsorted.Tensor": search_sorted,
        "bucketize.Tensor": bucketize,
        "isin.Tensor_Tensor": is_in,
        "_is_all_true": is_all_true,
        "median": median,
        "median.dim": median,
        "sort.stable": sort,
        "argsort.stable": arg_sort,
        "linalg_solve": solve,
        "linalg_cholesky": cholesky,
        "linalg_eigh": eigh,
        "linalg_svd": svd,
        "svd": old_svd,
        **dict.fromkeys(["mT", "mH", "adjoint"], swap_last_axes),  # ONNX has no complex numbers.
    }
    for axes in "123":
        by_name[f"adaptive_avg_pool{axes}d"] = functools.partial(adaptive_pool, "AdaptiveAveragePool", 1)
        by_name[f"adaptive_max_pool{axes}d"] = functools.partial(adaptive_pool, "AdaptiveMaxPool", 2)
    return {f"aten::{name}": translation for name, translation in by_name.items()}


def contiguous_attention() -> AbstractContextManager[Any]:
    """The dynamo exporter's passes disagree on the strides of an attention's result, and then fail at a view of it."""
    original = torch.nn.functional.scaled_dot_product_attention

    @functools.wraps(original)
    def attend(*arguments: Any, **keywords: Any) -> Any:
        return original(*arguments, **keywords).clone(memory_format=torch.contiguous_format)

    return mock.patch.object(torch.nn.functional, original.__name__, attend)

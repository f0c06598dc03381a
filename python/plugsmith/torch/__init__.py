"""Exports to ONNX what plugsmith can run, but PyTorch will not write. docs/pytorch.md describes it."""

import contextlib
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from plugsmith._program import LOG, Error, StrPath
from plugsmith.torch import _comparison, _exporters, _fallbacks, _libraries, _nodes, _operators, _own, _sparse, _specs
from plugsmith.torch._libraries import stub_extensions

__all__ = ["Exported", "export", "stub_extensions"]


@dataclass(frozen=True)
class Exported:
    """It also stands for its model, wherever a path is taken."""

    model: Path
    spec: Path | None
    """Of your own operators, if the model has any."""

    def __fspath__(self) -> str:
        return str(self.model)


Run = Callable[[_exporters.Translations, _exporters.Translations], None]
"""Exports with translations that go before PyTorch's, and with those of the user's operators."""


def export_by_any_means(run: Run, opset: int, op_types: Mapping[str, str]) -> list[_own.Use]:
    """Gives the user's operators that the model calls. Those, and the fallbacks, are offered only if PyTorch cannot do
    without, so that its own way wins."""
    known = {**_nodes.translations(opset), **_operators.TRANSLATIONS, **_sparse.TRANSLATIONS}
    if not op_types:
        with contextlib.suppress(Exception):  # If it has another cause, it comes again.
            run(known, {})
            return []
    used: dict[str, _own.Use] = {}
    own = {operator.name(): _own.translation(operator, op_types, used) for operator in _own.registered()}
    with _fallbacks.contiguous_attention():
        run(known | _fallbacks.translations(), own)
    if unknown := op_types.keys() - used:
        names = ", ".join(sorted(used)) or "none"
        raise Error(f"op_types: the model calls no {', '.join(sorted(unknown))}; its own operators are {names}")
    return list(used.values())


def export(
    model: Any,
    args: Any,
    path: StrPath,
    *,
    opset_version: int = 20,
    dynamo: bool | None = None,
    spec: StrPath | None = None,
    op_types: Mapping[str, str] | None = None,
    compare: bool = True,
    **options: Any,
) -> Exported:
    """As torch.onnx.export, which gets `options`, and whose default exporter is the one for `dynamo=None`.

    An operator of your own becomes a node of the same name, unless `op_types` has another for it. Its spec is written
    to `spec`, or beside the model as NAME.spec.yaml. With `compare`, a warning says if the export differs from the
    model at another size of its dynamic axes.
    """
    own_default = inspect.signature(torch.onnx.export).parameters.get("dynamo")
    uses_dynamo = bool(own_default and own_default.default) if dynamo is None else dynamo
    arguments = args if isinstance(args, tuple) else (args,)
    file = Path(path).absolute()
    file.parent.mkdir(parents=True, exist_ok=True)
    options |= {"opset_version": opset_version} | ({"dynamo": uses_dynamo} if own_default or uses_dynamo else {})
    exporter = _exporters.with_dynamo if uses_dynamo else _exporters.with_torchscript

    def run(*translations: _exporters.Translations) -> None:
        with _sparse.replaced(model):
            exporter(model, arguments, os.fspath(file), options, *translations)

    own = None
    with _libraries.replaced(model) as has_replacements:
        try:
            own = export_by_any_means(run, opset_version, op_types or {})
        except Exception as error:
            if not has_replacements:
                raise
            LOG.warning("warning: it is exported without plugsmith's versions of other libraries' functions: %s", error)
        if compare and own is not None:
            _comparison.compare(model, arguments, options, file)
    if own is None:
        own = export_by_any_means(run, opset_version, op_types or {})
    place = file.with_suffix(".spec.yaml") if spec is None else Path(spec).absolute()
    is_named = spec is not None
    return Exported(file, _specs.provide_spec(file, place, own, is_named) if own or is_named else None)

"""What the commands return. Fields are named as the keys of their JSON."""

import dataclasses
import types
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

Result = TypeVar("Result")
Status = Literal["passed", "failed", "skipped"]


def read(kind: type[Result], value: Any) -> Result:
    """From JSON. Keys that `kind` has no field for are left out."""
    inner = typing.get_args(kind)
    if value is None or kind is Path:
        return typing.cast(Result, value and Path(value))
    if isinstance(kind, types.UnionType):
        return typing.cast(Result, read(inner[0], value))
    if typing.get_origin(kind) is tuple:
        return typing.cast(Result, tuple(read(inner[0], item) for item in value))
    if dataclasses.is_dataclass(kind):
        fields = typing.get_type_hints(kind)
        return kind(**{name: read(field, value[name]) for name, field in fields.items() if name in value})
    return typing.cast(Result, value)


@dataclass(frozen=True)
class Node:
    name: str
    op_type: str
    domain: str
    verdict: Literal["refused", "wrong", "slow"]
    reason: str
    remedy: Literal["tuned", "generated", "rewrite", "spec", "none"]
    advice: str


@dataclass(frozen=True)
class ParserError:
    name: str
    op_type: str
    reason: str
    listed: bool


@dataclass(frozen=True)
class Parser:
    tensorrt: str
    accepted: bool
    errors: tuple[ParserError, ...]


@dataclass(frozen=True)
class QuantizedLayers:
    """How many quantized convolutions and products run in int8, and how many in floating point."""

    int8: int
    float: int


@dataclass(frozen=True)
class Scan:
    tensorrt: str
    nodes: tuple[Node, ...]
    quantized_layers: QuantizedLayers
    parser: Parser | None = None

    @property
    def needs_plugins(self) -> bool:
        """Whether the command would exit with 1."""
        refused = self.parser is not None and not self.parser.accepted
        return refused or any(node.verdict != "slow" for node in self.nodes)


@dataclass(frozen=True)
class Finding:
    plugin: str
    kind: str
    message: str
    case: Path | None = None
    reproduce: str | None = None


@dataclass(frozen=True)
class Comparison:
    status: Status
    device: Literal["gpu", "cpu"] | None
    oracle: str | None
    max_abs_error: float | None
    notes: tuple[str, ...]
    looked_for: tuple[str, ...]


@dataclass(frozen=True)
class CheckedPlugin:
    name: str
    check: Comparison


@dataclass(frozen=True)
class BuiltPlugin(CheckedPlugin):
    version: str
    kind: Literal["tuned", "generated", "spec"]
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Outputs:
    """How the outputs of a whole model compared."""

    status: Status
    reason: str | None
    reference: str | None
    max_abs_error: float | None
    inputs: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Engine(Outputs):
    file: Path | None


@dataclass(frozen=True)
class KeptTensor:
    tensor: str
    reason: str


@dataclass(frozen=True)
class Blame:
    node: str
    op_type: str
    verdict: Literal["refused", "wrong"]
    reason: str
    cure: Literal["float32", "rewrite", "plugin"]


@dataclass(frozen=True)
class WrongResult:
    """`reproducer` is in the output folder."""

    kind: Literal["layer", "fusion", "precision", "range"]
    nodes: tuple[str, ...]
    evidence: str
    reproducer: Path | None


@dataclass(frozen=True)
class Healing:
    """What the installed TensorRT made of the model."""

    status: Literal["accepted", "parsed", "refused", "skipped", "replayed"]
    tensorrt: str | None
    reason: str | None
    builds: int
    blamed: tuple[Blame, ...]
    faster_dynamic_shapes: bool
    wrong_results: tuple[WrongResult, ...]
    log: Path | None


@dataclass(frozen=True)
class Choice:
    plugin: str
    nodes: tuple[str, ...]
    kept: bool
    with_us: float | None
    without_us: float | None


@dataclass(frozen=True)
class Optimization:
    """How the engine's time went with and without the plugins of `optimize`."""

    us: float
    plain_us: float | None
    choices: tuple[Choice, ...]


@dataclass(frozen=True)
class Build:
    """It also stands for its folder, wherever a path is taken."""

    folder: Path
    tensorrt: str
    namespace: str
    plugins: tuple[BuiltPlugin, ...]
    unresolved: tuple[str, ...]
    rewritten: tuple[str, ...]
    native: tuple[str, ...]
    findings: tuple[Finding, ...]
    passed: bool
    """Whether the command would exit with 0."""
    unchecked: tuple[str, ...]
    quantized_layers: QuantizedLayers
    requantized: bool
    kept_in_float32: tuple[KeptTensor, ...]
    healing: Healing | None
    optimization: Optimization | None
    whole_model: Outputs | None = None
    engine: Engine | None = None

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Field:
    name: str
    type: str


@dataclass(frozen=True)
class Creator:
    name: str
    version: str
    namespace: str
    interface: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Check:
    passed: bool
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...] = ()
    plugins: tuple[CheckedPlugin, ...] = ()
    whole_model: Outputs | None = None
    engine: Engine | None = None
    creators: tuple[Creator, ...] = ()
    """Only of a library without a model, which is listed and not checked."""

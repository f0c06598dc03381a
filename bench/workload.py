"""What bench/run.py needs to know about something to time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
import onnx.parser
import torch

Shape = tuple[int, ...]
Tensors = list[torch.Tensor]


@dataclass(frozen=True)
class Workload:
    name: str
    graph: str
    """In ONNX's text syntax, at opset 20, with dynamic extents. Every node is replaced."""
    make_inputs: Callable[..., Tensors]
    sizes: tuple[Any, ...]
    """The arguments of `make_inputs`."""
    in_pytorch: Callable[..., Any]
    target: float
    """How many times faster than the fastest peer plugsmith should be."""
    recorded_us: dict[str, float]
    """The peers' times on an H100, which stand in there for a peer that cannot run."""
    nearby: list[tuple[Any, ...]] = field(default_factory=list)
    """Other sizes, where the target should hold within 20%."""
    synchronises: bool = False
    """PyTorch's kernels cannot be captured, so their times are summed."""
    expected: Callable[..., Any] | None = None
    """If ONNX's results are not PyTorch's."""
    peer_inputs: Callable[..., Tensors] | None = None
    """If PyTorch wants its inputs in another form, which it gets for free."""
    tolerance: float = 2e-5
    """For float32, relative to the norm."""
    peer_function: str = ""
    """What a library given by --peer may export. It takes a stream, the inputs, the output, and `peer_sizes`.
    That of a Python file takes the inputs."""
    peer_sizes: Callable[..., list[Any]] = list
    """From the inputs and the output."""
    flags: tuple[str, ...] = ()
    """For `build`."""
    only_peers: dict[str, Callable[..., Any]] | None = None
    """In the place of PyTorch's kernels. If there are none, the copy is the peer."""
    packages: dict[str, Callable[..., Callable[[], Any]]] = field(default_factory=dict)
    """Peers that run where the package of that name is installed. Each takes the inputs, and gives what to time."""
    peer_targets: dict[str, float] = field(default_factory=dict)
    """Higher targets over weaker peers, by their names in lower case. Each holds where that peer is the fastest."""

    def target_beside(self, peers_us: dict[str, float]) -> float:
        fastest = min(peers_us, key=peers_us.__getitem__)
        return self.peer_targets.get(fastest.split()[0].lower(), self.target)

    def model(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> workload {self.graph}')
        model.opset_import.extend(onnx.helper.make_opsetid(node.domain, 1) for node in model.graph.node if node.domain)
        return model

    def neighbours(self) -> list["Workload"]:
        return [
            replace(
                self,
                name=f"{self.name}@{'x'.join(map(str, sizes[0]))}",
                sizes=sizes,
                target=0.8 * self.target,
                peer_targets={name: 0.8 * target for name, target in self.peer_targets.items()},
                recorded_us={},
            )
            for sizes in self.nearby
        ]

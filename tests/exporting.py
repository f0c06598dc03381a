"""Takes a PyTorch model through `plugsmith.torch.export`. The expected values are PyTorch's."""

import numpy as np
import pytest

import plugsmith

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")

both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])


class Function(torch.nn.Module):
    """The function may use the `layers`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs)


def export(shop, model, make_inputs, dynamo, axes=(), expected=None):
    """`make_inputs` takes the extent of each input's dynamic axis. Gives two sets of inputs, and their outputs."""
    torch.manual_seed(0)
    model = (model if isinstance(model, Function) else Function(model)).eval()
    example, *others = map(make_inputs, (24, 37, 29))
    names = [f"x{index}" for index in range(len(example))]
    if dynamo:
        dynamic = tuple({} if axis is None else {axis: torch.export.Dim.DYNAMIC} for axis in axes)
        options = {"dynamic_shapes": (dynamic,)} if axes else {}
    else:
        dynamic = {name: {axis: "n"} for name, axis in zip(names, axes, strict=False) if axis is not None}
        options = {"dynamic_axes": dynamic}
    with torch.no_grad():
        wanted = [(expected or model)(*inputs) for inputs in others]
    outputs = [f"y{index}" for index in range(len(wanted[0]))]
    plugsmith.torch.export(
        model, example, shop.model, dynamo=dynamo, input_names=names, output_names=outputs, **options
    )
    return [arrays_of(names, inputs) for inputs in others], [arrays_of(outputs, tensors) for tensors in wanted]


def arrays_of(names, tensors):
    return {name: tensor.detach().numpy() for name, tensor in zip(names, tensors, strict=True)}


def assert_reproduces(shop, model, make_inputs, dynamo, axes=(), expected=None, flags=(), engine=True):
    """Also through `build` and `run`. Gives the plugins' names."""
    (inputs, _), (wanted, _) = export(shop, model, make_inputs, dynamo, axes, expected)
    report = shop.build(None, *flags, inputs=inputs, engine=engine)
    got = shop.run(inputs)
    for name, array in wanted.items():
        np.testing.assert_allclose(got[name], array, 1e-3, 1e-4, err_msg=name, strict=True)
    return {plugin["name"].partition("_")[0] for plugin in report["plugins"]}

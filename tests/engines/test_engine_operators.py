"""One of ONNX's node cases for each operator, in real engines: as a plugin, and as `build` leaves it by default."""

import functools
from collections import defaultdict

import numpy as np
import onnx
import pytest
from deployment import assert_engine_is_right, assert_refused_by_name, both_precisions, refused_nodes
from onnx import TensorProto as Type
from onnx.reference import ReferenceEvaluator

from conformance import joined, make_trials
from support import as_files

BATCHES = 10
COMMON_OPSETS = (24, onnx.defs.onnx_opset_version())

RANDOM = ("Random", "Bernoulli", "Multinomial")
"""No engine's draws can be compared with anything. test_engine_findings.py has one."""

SYNCHRONIZING = {"If", "Loop", "Scan", "NonZero", "NonMaxSuppression", "Unique", "Compress", "SequenceMap"}

SIZED_BY_REALS = ("test_range_float", "test_range_bfloat")
"""No engine can follow another value than the case's."""

UNTELLING = {"test_dynamicquantizelinear", "test_dynamicquantizelinear_zero_input"}
"""One rounds -127.5, where the last bit of a division decides, and one has only zeros. The operator has others."""

NEEDS_CUDNN = "InstanceNormalization"
"""TensorRT 8.6.0's own needs cuDNN, which these tests do without."""

JUMPING = ("arg", "cast", "ceil", "equal", "floor", "greater", "hardmax", "less", "mod", "quantize", "round", "tan")
"""In the names of the cases whose outputs may jump when their inputs are rounded"""


def add_second_case(trial):
    """Repeats the inputs along one axis, which becomes dynamic. Where no axis allows that, both cases are the same."""
    arrays = trial.inputs
    trial.cases = [(arrays, trial.expected)] * 2
    first = next(iter(arrays.values()), np.zeros(()))
    declared = {value.name: value.type.tensor_type.shape.dim for value in trial.model.graph.input}
    constants = {tuple(tensor.dims) for tensor in trial.model.graph.initializer}
    for axis in range(first.ndim):
        grown = [name for name, x in arrays.items() if x.ndim == first.ndim and x.shape[axis] == first.shape[axis]]
        if first.ndim > 1 and any(arrays[name].shape in constants for name in grown):
            continue  # The two may have to agree, which ONNX's evaluator does not check.
        inputs = arrays | {name: np.concatenate([arrays[name]] * 2, axis) for name in grown}
        try:
            outputs = as_files(dict(zip(trial.expected, onnxruntime_or_evaluator(trial.model, inputs), strict=True)))
        except Exception:  # The operator does not take such shapes.
            continue
        if any(outputs[name].ndim != x.ndim for name, x in trial.expected.items()):
            continue
        for name in grown:
            declared[name][axis].Clear()
        for value in trial.model.graph.output:
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
        trial.cases[1] = inputs, outputs
        return


def onnxruntime_or_evaluator(model, inputs):
    import onnxruntime as ort

    loose = onnx.ModelProto.FromString(model.SerializeToString())
    loose.ir_version = 10
    for value in (*loose.graph.input, *loose.graph.output):
        value.type.tensor_type.ClearField("shape")
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = ort.InferenceSession(loose.SerializeToString(), options)
    except Exception:  # It lacks the operator or the opset.
        return [np.asarray(output) for output in ReferenceEvaluator(loose).run(None, inputs)]
    return session.run(None, inputs)


RARITY = {Type.FLOAT: 0, Type.INT64: 0, Type.BOOL: 0, Type.INT32: 1, Type.UINT8: 1}


def preference(trial):
    """The plainest case: in the common types, with no empty tensor, and with the shortest name."""
    values = (*trial.model.graph.input, *trial.model.graph.output)
    rare = max(RARITY.get(value.type.tensor_type.elem_type, 2) for value in values)
    return rare, any(x.size == 0 for x in trial.inputs.values()), len(trial.name), trial.name


def share_opset(trial):
    """Moves the case to the first common opset at which it means the same, so that more cases can share a model."""
    versions = {opset.domain: opset.version for opset in trial.model.opset_import}
    own = versions.setdefault("", 1)
    nodes = [node for node in trial.model.graph.node if node.domain == ""]
    for common in (version for version in COMMON_OPSETS if version >= own):
        if all(onnx.defs.get_schema(node.op_type, common).since_version <= own for node in nodes):
            versions[""] = common
            break
    del trial.model.opset_import[:]
    trial.model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in versions.items())


@functools.cache
def batches():
    """Each is one model. Starting TensorRT's builder takes longer than building a small one."""
    best = {}
    for trial in sorted(make_trials("frozen"), key=preference):
        if (
            not trial.op_type.startswith(RANDOM)
            and not trial.name.startswith(SIZED_BY_REALS)
            and trial.name not in UNTELLING
        ):
            best.setdefault(trial.op_type, trial)
    groups = defaultdict(list)
    for trial in best.values():
        share_opset(trial)
        opsets = sorted((opset.domain, opset.version) for opset in trial.model.opset_import)
        groups[trial.op_type in SYNCHRONIZING, str(opsets)].append(trial)
    size = len(best) // BATCHES
    parts = [group[first : first + size] for group in groups.values() for first in range(0, len(group), size)]
    return sorted(parts, key=len, reverse=True)


def deploy(shop, trials, precision, force):
    for trial in trials:
        if not hasattr(trial, "cases"):
            add_second_case(trial)
    shop.save(joined(trials))
    refused = refused_nodes(shop)
    lost = [trial for trial in trials if any(name.startswith(f"{trial.name}/") for name in refused)]
    if lost:
        shop.save(joined(lost))
        assert_refused_by_name(shop, refused, "--device", "cpu")
        print("refused by name:", *(trial.op_type for trial in lost))
    if kept := [trial for trial in trials if trial not in lost]:
        shop.save(joined(kept))
        cases, expected = (
            [{name: x for trial in kept for name, x in trial.cases[case][side].items()} for case in range(2)]
            for side in range(2)
        )
        forced = {trial.op_type for trial in kept if force or trial.op_type == NEEDS_CUDNN}
        flags = ["-t", *forced] if forced else []
        captures = force and kept[0].op_type not in SYNCHRONIZING

        def jumps(name):
            return any(word in name for word in JUMPING)

        assert_engine_is_right(shop, cases, expected, precision, *flags, captures=captures, jumps=jumps)
        print("right:", *(trial.op_type for trial in kept))


every_batch = pytest.mark.parametrize("trials", batches(), ids=lambda trials: f"{trials[0].op_type}+{len(trials) - 1}")


@both_precisions
@every_batch
def test_as_plugins(shop, trials, precision):
    deploy(shop, trials, precision, force=True)


@every_batch
def test_by_default(shop, trials):
    deploy(shop, trials, "float32", force=False)

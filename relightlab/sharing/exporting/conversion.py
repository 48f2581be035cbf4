"""From a module to an ONNX graph that is known to compute the same. This needs the extra `export`."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnxscript import FLOAT, ir, opset18, optimizer
from onnxscript.ir.passes import common as passes
from torch import nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from relightlab.imaging.encoders import SOFTWARE
from relightlab.interfaces.layers import Layers

#: The most by which any value may differ from torch's.
TOLERANCE = 1e-3
_CLAMPS = torch.ops.aten.clamp.default, torch.ops.aten.clamp_.default


class Unconvertible(Exception):
    """Its message is the cause, in one line."""


def convert(
    module: nn.Module,
    traced: Layers,
    trials: Sequence[Layers],
    outputs: Sequence[str],
    any_batch: bool = False,
) -> tuple[onnx.ModelProto, float]:
    """The graph of a module that takes and returns named tensors, and its largest error on the `trials`."""
    try:
        with torch.no_grad(), _quiet():
            if not all(map(torch.equal, module(traced).values(), module(traced).values())):
                raise ValueError("its result is random or not finite, so no file can be checked against it")
            program = torch.onnx.export(
                _trace(module, traced, any_batch),
                input_names=list(traced),
                output_names=outputs,
                opset_version=opset18.version,
                dynamic_shapes=[{name: {0: "batch"} for name in traced}] if any_batch else None,
                custom_translation_table={torch.ops.aten.hypot.default: _hypot},
                optimize=False,
                verbose=False,
            )
            assert program is not None
            _tidy(program.model)
            graph = program.model_proto
            gap = _largest_gap(graph, module, trials)
    except Exception as error:  # a plugin, the exporter and onnxruntime have no common base for their errors
        raise Unconvertible(_first_cause(error)) from error
    if not gap <= TOLERANCE:
        raise Unconvertible(
            f"onnxruntime's result differs from torch's by {gap:.2g}, which is over {TOLERANCE}"
        )
    return graph, gap


def _trace(module: nn.Module, inputs: Layers, any_batch: bool) -> torch.export.ExportedProgram:
    shapes = [{name: {0: torch.export.Dim.DYNAMIC} for name in inputs}] if any_batch else None
    program = torch.export.export(module, (inputs,), dynamic_shapes=shapes, strict=False)
    for node in program.graph.nodes:  # the exporter fails on an integer beside a float, as in x.clamp(0, 0.5)
        if node.target in _CLAMPS and any(isinstance(one, float) for one in node.args):
            node.args = tuple(float(one) if isinstance(one, int) else one for one in node.args)
    program.graph_module.recompile()
    return program


def _tidy(model: ir.Model) -> None:
    """In place of the exporter's optimiser, which takes x + 1e-8 for x, so that a black image divides 0 by 0."""
    passes.InlinePass()(model)
    optimizer.fold_constants(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.ClearMetadataAndDocStringPass()(model)  # tracebacks, with the user's paths
    model.producer_name, model.producer_version = SOFTWARE, None


def _hypot(x: FLOAT, y: FLOAT) -> FLOAT:
    """The exporter lacks it, and a light needs it to become an environment map."""
    return opset18.Sqrt(opset18.Add(opset18.Mul(x, x), opset18.Mul(y, y)))


def is_export(path: Path) -> bool:
    try:
        return onnx.load_from_string(path.read_bytes()).producer_name == SOFTWARE
    except DecodeError:
        return False


def _largest_gap(graph: onnx.ModelProto, module: nn.Module, trials: Sequence[Layers]) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or importing it reports to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]  # one that is passed on has the name of its output
    gaps = []
    for inputs in trials:
        found = session.run(
            None, {name: value.numpy() for name, value in zip(names, inputs.values(), strict=True)}
        )
        for theirs, ours in zip(found, module(inputs).values(), strict=True):
            if theirs.shape != ours.shape:
                raise ValueError(f"onnxruntime gives the shape {theirs.shape}, and torch {tuple(ours.shape)}")
            gaps.append(np.abs(theirs.astype(float) - ours.numpy())[ours.isfinite().numpy()].max(initial=0))
    return float(np.max(gaps))


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, GuardOnDataDependentSymNode):  # whose own words name only the tracer's symbols
        return "a branch or a shape in it depends on a tensor's values"
    return str(error).strip().partition("\n")[0][:240].rstrip(". ") or type(error).__name__


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own insides, and prints the whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            yield
    finally:
        logging.disable(before)

"""The call behind `relightlab.export`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from relightlab.api import RunPath, load
from relightlab.console import say
from relightlab.data.appearance import with_defaults
from relightlab.data.faces import find_face
from relightlab.errors import RelightError
from relightlab.imaging.encoders import writing
from relightlab.imaging.images import read_photo
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import Part
from relightlab.model import Model
from relightlab.physics import direction
from relightlab.registry import Plugin
from relightlab.runs.anonymous import refuse_stored_pictures
from relightlab.runs.folder import Run

if TYPE_CHECKING:
    from onnx import ModelProto

_SIDES = range(32, 2049)
_PORTRAIT = Path(__file__).parents[2] / "viewer" / "astronaut.jpg"
#: Azimuth, elevation and intensity. The model is traced with the first two, and checked with the others.
_LIGHTS = torch.tensor(
    [[20, 10, 1.0], [-50, 35, 0.8], [60, 20, 1.0], [-75, -15, 0.7], [0, 0, 1.1], [5, 70, 1]]
)


def export(
    run: RunPath,
    out: str | Path,
    overrides: Sequence[str] = (),
    *,
    size: int | None = None,
    force: bool = False,
    pictures: bool = False,
    plugins: Iterable[Plugin] = (),
) -> Path:
    """Write a run's model as one ONNX file. It is kept only if onnxruntime agrees with torch to 1e-3.

    The file takes `image` (B, 3, H, W) in linear light and `target_light` (B, 3), and `source_light` (B, 3) if the
    model reads it. It gives `relit` (B, 3, H, W). Exporting needs the extra `export`.

    Args:
        run: A run folder, `pretrained:NAME` or `hf://USER/REPO`.
        out: The `.onnx` file.
        overrides: Changes to those of the model's settings that are marked `inference`.
        size: The images' height in pixels. By default it is as in training.
        force: Whether to replace a file that is not an earlier export.
        pictures: Whether to export a model whose weights are images, which may show its training subjects.
        plugins: Plugins that are not installed, as files or objects.

    Returns:
        The path of the file.

    Example:
        >>> import relightlab
        >>> relightlab.export("runs/ours", "ours.onnx").name
        'ours.onnx'
    """
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise RelightError(f"Exporting needs the extra `export`, or: pip install {' '.join(missing)}")
    if size is not None and size not in _SIDES:
        raise RelightError(f"The size must be from {_SIDES[0]} to {_SIDES[-1]} pixels, not {size}.")
    _check_output(out := Path(out), force)
    if not pictures:
        refuse_stored_pictures(Run(Path(run)), "--pictures")
    model = load(run, overrides, plugins=plugins)
    for part in (part for part in model.parts.values() if part.needs_guidance):
        raise RelightError(
            f"The {part.label} prevents the export: it is an oracle, which reads the ground truth and cannot relight a "
            "photo. Export another method."
        )
    look = with_defaults(model.appearance)
    inputs = _examples(model, look, size or model.size)
    say("Exporting the model, and checking it under onnxruntime.")
    graph, gap = _convert(_Relighting(model).eval(), inputs)
    for key, value in zip(("face_x", "face_y", "face_side"), look["face"], strict=True):
        graph.metadata_props.add(key=key, value=str(value))
    out.parent.mkdir(parents=True, exist_ok=True)
    with writing(out) as scratch:
        scratch.write_bytes(graph.SerializeToString())
    say(f"It takes {_signature(graph)}. It differs from torch by at most {gap:.1e}.")
    return out


def _check_output(out: Path, force: bool) -> None:
    from relightlab.sharing.exporting.conversion import is_export

    file = out.resolve()  # new/../model.onnx does not exist until `new` is made
    if out.suffix.lower() != ".onnx" or (file.exists() and not file.is_file()):
        raise RelightError(f"{out} must be a file whose name ends in .onnx.")
    if file.exists() and not (force or is_export(file)):
        raise RelightError(
            f"{out} exists, and is not an earlier export. Write elsewhere, or replace it with --force."
        )


class _Relighting(nn.Module):
    """`Model.relight` under one directional light, without its checks of the input, which a graph cannot hold."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Layers) -> Layers:
        unread = {"source_light": inputs["target_light"]}
        pair = unread | inputs | {"source_image": inputs["image"].clamp(0, 1)}
        return {"relit": self.model.forward_pairs(pair, {})["image"].clamp(min=0)}


def _examples(model: Model, look: dict[str, Any], height: int) -> Layers:
    """A real face for each of the lights, in several exposures and both ways round. The last is black."""
    photo = read_photo(_PORTRAIT)[0]
    face = find_face(photo)
    assert face is not None
    crop = face.window(photo, look["face"], (height, round(height * look["aspect"]))).cut(photo)
    images = torch.stack(
        [0.8 * crop, 0.6 * crop.flip(2), crop, 0.2 * crop.flip(2), 0.5 * crop.square(), 0 * crop]
    )
    lights = direction(_LIGHTS[:, 0], _LIGHTS[:, 1]) * _LIGHTS[:, 2:]
    source = {"source_light": lights.roll(1, 0)} if model.reads("source_light") else {}
    return {"image": images.contiguous(), "target_light": lights} | source


def _convert(whole: _Relighting, inputs: Layers) -> tuple["ModelProto", float]:
    """For any batch size or else for one image. If neither works, each part is tried alone, to name the culprit."""
    from relightlab.sharing.exporting.conversion import Unconvertible, convert

    def batch(start: int, stop: int) -> Layers:
        return {name: value[start:stop].clone() for name, value in inputs.items()}

    with suppress(Unconvertible):
        return convert(whole, batch(0, 2), [batch(2, len(_LIGHTS)), batch(2, 3)], ["relit"], any_batch=True)
    singles = [batch(index, index + 1) for index in range(len(_LIGHTS))]
    try:
        return convert(whole, singles[0], singles[2:], ["relit"])
    except Unconvertible as error:
        culprit, cause = "model as a whole", error
    for part, (traced, _, *trials) in _inputs_of_parts(whole, singles).items():
        try:
            convert(part, traced, trials, [f"new_{name}" for name in part.gives])
        except Unconvertible as error:
            culprit, cause = part.label, error
            break
    raise RelightError(
        f"The {culprit} prevents the export: {cause}. Change its settings or its code, or export another method."
    ) from cause


@torch.no_grad()
def _inputs_of_parts(whole: _Relighting, batches: list[Layers]) -> dict[Part, list[Layers]]:
    seen: dict[Any, list[Layers]] = {part: [] for part in whole.model.parts.values()}
    hooks = [
        part.register_forward_pre_hook(lambda one, layers: seen[one].append(dict(*layers))) for part in seen
    ]
    for inputs in batches:
        whole(inputs)
    for hook in hooks:
        hook.remove()
    return seen


def _signature(graph: "ModelProto") -> str:
    shapes = {
        one.name: ", ".join(str(dim.dim_param or dim.dim_value) for dim in one.type.tensor_type.shape.dim)
        for one in graph.graph.input
    }
    return ", ".join(f"{name} ({shape})" for name, shape in shapes.items())

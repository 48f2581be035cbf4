"""Face-relighting research: assemble a method in YAML, train it, compare it fairly.

Names are imported on first use, so that the command line answers without loading torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from relightlab.errors import RelightError, Unavailable
from relightlab.hooks import hookimpl

if TYPE_CHECKING:
    from relightlab.api import evaluate, load, resume, run
    from relightlab.comparison import compare
    from relightlab.data.captures import Capture, Frames
    from relightlab.data.dataset import Dataset
    from relightlab.evaluation.external.scoring import score
    from relightlab.interfaces.layers import Inputs, Layers, LayerSpec
    from relightlab.interfaces.methods import Encoder, GeneralLoss, Loss, Refiner, Renderer
    from relightlab.interfaces.optimizer import Optimizer
    from relightlab.model import Model
    from relightlab.photos.estimate import estimate_lighting
    from relightlab.photos.mesh import write_mesh
    from relightlab.photos.portrait import Portrait
    from relightlab.photos.relighting import relight
    from relightlab.photos.scoring.scores import score_photos
    from relightlab.physics.lights import Lighting
    from relightlab.runs.folder import Run
    from relightlab.settings.fields import setting
    from relightlab.sweeps.runner import sweep

_HOMES = {
    "api": ("evaluate", "load", "resume", "run"),
    "settings.fields": ("setting",),
    "data.captures": ("Capture", "Frames"),
    "data.dataset": ("Dataset",),
    "comparison": ("compare",),
    "evaluation.external.scoring": ("score",),
    "interfaces.methods": ("Encoder", "GeneralLoss", "Loss", "Refiner", "Renderer"),
    "interfaces.optimizer": ("Optimizer",),
    "interfaces.layers": ("Inputs", "Layers", "LayerSpec"),
    "model": ("Model",),
    "photos.estimate": ("estimate_lighting",),
    "photos.mesh": ("write_mesh",),
    "photos.portrait": ("Portrait",),
    "photos.relighting": ("relight",),
    "photos.scoring.scores": ("score_photos",),
    "physics.lights": ("Lighting",),
    "sweeps.runner": ("sweep",),
    "runs.folder": ("Run",),
}

__all__ = [
    "Capture",
    "Dataset",
    "Encoder",
    "Frames",
    "GeneralLoss",
    "Inputs",
    "LayerSpec",
    "Layers",
    "Lighting",
    "Loss",
    "Model",
    "Optimizer",
    "Portrait",
    "Refiner",
    "RelightError",
    "Renderer",
    "Run",
    "Unavailable",
    "compare",
    "estimate_lighting",
    "evaluate",
    "hookimpl",
    "load",
    "relight",
    "resume",
    "run",
    "score",
    "score_photos",
    "setting",
    "sweep",
    "write_mesh",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"relightlab.{module}"), name)
    if not name.startswith("_") and find_spec(f"relightlab.{name}"):
        return import_module(f"relightlab.{name}")
    raise AttributeError(f"module 'relightlab' has no attribute {name!r}")

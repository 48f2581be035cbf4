"""The FaceDetector, Matting and Upsampler with which a model relights photos."""

from typing import Any, NamedTuple

from relightlab.config.experiment import photo_for_inference
from relightlab.config.schema import Choice
from relightlab.data.faces import FaceDetector
from relightlab.interfaces.photos import Matting, Upsampler
from relightlab.interfaces.revisions import code_of
from relightlab.interfaces.settings.fields import plain
from relightlab.model import Model
from relightlab.registry import Registry

#: Raise it whenever a change in this package changes a relit photo.
REVISION = 2


class Components(NamedTuple):
    detector: FaceDetector
    matting: Matting
    upsampler: Upsampler


def components_of(model: Model) -> Components:
    """The model's components, which are created on first use and then kept."""
    components = Components(**{kind: choice.instance for kind, choice in _choices(model).items()})
    for component in components:
        component.model = model
    return components


def pipeline_provenance(model: Model) -> dict[str, Any]:
    """What decides a relit photo beside the weights: the core's `revision`, and each kind's settings and `code`."""
    chosen = {kind: plain(one) | {"code": code_of(one.component)} for kind, one in _choices(model).items()}
    return {"revision": REVISION} | chosen


def _choices(model: Model) -> dict[str, Choice]:
    """A model that was not loaded from a run gets the defaults."""
    return model.photo or photo_for_inference({}, {}, model.parts.get("encoder"), Registry())

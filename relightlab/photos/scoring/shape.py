"""`shape`: the normals that a model predicts from one frame, against photometric stereo on all frames."""

from torch import Tensor
from torch.nn import functional as F

from relightlab.data.faces import Face
from relightlab.imaging.window import Box
from relightlab.model import Model
from relightlab.photos.components import components_of
from relightlab.photos.encoding import rolled
from relightlab.photos.portrait import Portrait
from relightlab.physics import direction, photometric_stereo

#: The scored crop reaches from the brows to the chin. The face's side is 92 of its pixels, and its centre is 7 higher.
_FRAMING, _SIZE = (0, -7 / 74, 92 / 74), (74, 64)


def shape_trial(model: Model, frames: Tensor, lights: Tensor, box: Box | None) -> list[Tensor] | None:
    """The most frontal of OLAT frames (K, 3, H, W), the normals predicted from it, and those of photometric stereo.

    Each is (3, 74, 64). None if there is no face, the model gives no normals, or the lights (K, 3) are too few.
    """
    photo = frames[F.normalize(lights)[:, 2].argmax()]
    face = Face(box) if box else components_of(model).detector.find_largest(photo, None)
    if face is None or "normals" not in model.specs or len(lights) < 3:
        return None
    portrait = Portrait(model, photo, box=box or face)
    normals = portrait.crop.window.onto(portrait.layers(direction(0, 0))["normals"][0], portrait.size)
    normals = rolled(normals.movedim(0, -1), portrait.roll).movedim(-1, 0)
    window = face.window(photo, _FRAMING, _SIZE)
    _, truth = photometric_stereo(window.cut(frames.flatten(0, 1)).unflatten(0, (-1, 3)), lights)
    return [window.cut(photo), F.normalize(window.cut(normals), dim=0), truth]

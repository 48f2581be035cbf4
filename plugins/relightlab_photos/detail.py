"""The upsampler for a delighting model: its own render, with the photo's high-frequency detail."""

from collections.abc import Callable, Sequence

from torch import Tensor

from relightlab import EncodedFace, Encoder
from relightlab.physics import luminance
from relightlab_photos.turning import Turning
from relightlab_photos.white_balance import correction, shared

#: As a share of the face's brightness: what is darker is noise, and not detail.
_NOISE = 0.02
#: The cheeks' centres from the face's, and their radius, in sides of its box.
_CHEEK, _CHEEK_RADIUS = (0.24, 0.08), 0.055


class Detail(Turning):
    """result = render · (photo / the crop that the model saw) ^ grain, for an encoder that `takes_light_out`.

    The render is the image, so none of the old light is multiplied back in. It is given the colour of the photo's
    cheeks. The encoder's layers `grain` and `cast` are used if it has them.
    """

    name = "detail"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 2 if encoder is not None and encoder.takes_light_out else 0

    def prepare(self, face: EncodedFace, pixels: Tensor, paste: Callable) -> Tensor:
        noise = _NOISE * luminance(face.fit.mean(face.fit.image)) + 1e-6
        detail = (pixels + noise).div_(paste(face.image + noise))
        if "grain" in face.layers:
            detail.log_().mul_(paste(face.layers["grain"][0].cpu())).exp_()
        return detail

    def upsample(self, face: EncodedFace, render: Tensor, pixels: Tensor, paste: Callable) -> Tensor:
        return paste(render) * face.prepared

    def skin_tone(self, face: EncodedFace) -> Tensor:
        """The photo's colour over the frontal render's, on the cheeks."""
        x, y = face.fit.places
        cheeks = (-((x.abs() - _CHEEK[0]) ** 2 + (y - _CHEEK[1]) ** 2) / (2 * _CHEEK_RADIUS**2)).exp() + 0.005
        return face.fit.mean(cheeks * face.fit.image) / (face.fit.mean(cheeks * face.fit.frontal) + 1e-12)

    def white_balance(self, faces: Sequence[EncodedFace], headroom: Tensor) -> Tensor:
        if "cast" not in faces[0].layers:
            return super().white_balance(faces, headroom)
        return shared([correction(face, headroom) for face in faces])

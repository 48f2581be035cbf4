"""The upsampler for a delighting model: its own render, with the photo's high-frequency detail."""

from collections.abc import Callable, Sequence

from torch import Tensor

from relightlab import EncodedFace, Encoder
from relightlab.nn import gaussian_blur
from relightlab.photos import resampled, smoothstep
from relightlab.physics import luminance
from relightlab_photos.turning import Turning
from relightlab_photos.white_balance import correction, shared

#: As a share of the face's brightness: what is darker is noise, and not detail.
_NOISE = 0.02
#: The cheeks' centres from the face's, and their radius, in sides of its box.
_CHEEK, _CHEEK_RADIUS = (0.24, 0.08), 0.055


class Detail(Turning):
    """result = render · (photo / the crop that the model saw) ^ grain, for an encoder that `takes_light_out`.

    The render is the image, so none of the old light is multiplied back in. It is given the colour of the photo's lit
    skin. The encoder's layers `grain`, `face_mask` and `cast` are used if it has them.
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
        """The photo's colour over the frontal render's, on the cheeks and wherever the face is well lit."""
        fit = face.fit
        (x, y), size = fit.places, (fit.image.shape[1], fit.image.shape[2])
        cheeks = (-((x.abs() - _CHEEK[0]) ** 2 + (y - _CHEEK[1]) ** 2) / (2 * _CHEEK_RADIUS**2)).exp()
        seen, drawn = (gaussian_blur(luminance(each)[None], 1.0) for each in (fit.image, fit.frontal))
        lit = seen / (drawn + 0.04 * fit.mean(drawn) + 1e-6)
        skin = fit.skin
        if "face_mask" in face.layers:  # in half profile, one cheek's place is beside the face
            skin = skin * (resampled(face.layers["face_mask"][0].cpu(), size) ** 4 + 1e-4)
        well_lit = ((skin * lit**3).sum() + 1e-12) / ((skin * lit**2).sum() + 1e-9)
        weights = skin * (cheeks + 0.005) * (smoothstep(lit / well_lit, 0.35, 0.7) + 1e-3)
        weights *= (
            smoothstep((fit.image * face.gain).amax(0), 0.98, 0.85) + 0.02
        )  # burnt-out skin has no colour
        seen, drawn = ((each * weights).sum((1, 2), keepdim=True) for each in (fit.image, fit.frontal))
        return seen / (drawn + 1e-12)

    def white_balance(self, faces: Sequence[EncodedFace], headroom: Tensor) -> Tensor:
        if "cast" not in faces[0].layers:
            return super().white_balance(faces, headroom)
        return shared([correction(face, headroom) for face in faces])

"""One face through the model: cropped and coloured like its training images, encoded, and rendered."""

import math

import torch
from torch import Tensor

from relightlab.data.appearance import with_defaults
from relightlab.data.faces import Face
from relightlab.imaging.window import Window, upright
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.photos import EncodedFace, LightFit
from relightlab.model import Angles, Model
from relightlab.nn import resample
from relightlab.photos.estimate import fit_strengths
from relightlab.photos.fields import resampled, smoothstep
from relightlab.photos.inputs import together
from relightlab.physics import FRONTAL, Lighting, direction, fibonacci_sphere, luminance

#: A delighting model is shown the photo's own pixels, up to so many times its training size.
_FINEST = 3
#: The lights whose mix is taken for the photo's: one at the camera, and rings 40° and 80° from it.
_PROBES = torch.cat(
    [
        torch.tensor([FRONTAL]),
        direction(torch.arange(6) * 60.0, 50.0)[:, [0, 2, 1]],
        direction(torch.arange(6) * 60.0 + 30, 10.0)[:, [0, 2, 1]],
    ]
)
#: A little ridge shares the photo's light among lights that look alike, and keeps it steady in a video.
_RIDGE = 0.05
#: A uniform environment of 1 as a few lights, less those straight behind the head.
_UNIFORM = Lighting(fibonacci_sphere(16)[None, :13], torch.full((1, 13, 3), 4 / 16))


def takes_light_out(model: Model) -> bool:
    """Whether it is a delighting model, which is shown the photo's own colours, and its pixels at any size."""
    return getattr(model.parts.get("encoder"), "takes_light_out", False)


def crop_window(model: Model, photo: Tensor, face: Face, height: float | None = None) -> Window:
    """The upright crop that is framed as the model's training images were, by default at the size that suits it."""
    look = with_defaults(model.appearance)
    most = _FINEST * model.size if takes_light_out(model) else model.size
    height = height or min(max(face.box.side / look["face"][2], model.size), most)
    return face.window(photo, look["face"], (round(height), round(height * look["aspect"])))


def encode_face(
    model: Model, face: Face, window: Window, image: Tensor, matte: Tensor, source: Tensor | None
) -> EncodedFace:
    """Encode the crop `image` (3, h, w), and estimate its light unless `source` gives that, in the photo's axes."""
    look, is_delighting = with_defaults(model.appearance), takes_light_out(model)
    shown = luminance(image).expand(3, -1, -1) if look["grey"] else image
    # The light is fitted on small renders. A delighting model draws at any size, so its can be smaller still.
    height = model.size // 2 if is_delighting else model.size
    size = height, round(height * look["aspect"])
    places = Face(upright(face.box, face.roll, window.extent)).places(*window.places())
    places = resampled(places, size)
    radius = torch.hypot(places[0] / 0.4, places[1] / 0.52)
    skin = smoothstep(radius, 1.0, 0.8) * (resampled(matte, size) + 1e-3)

    small = resampled(shown, size)
    gain = torch.ones(3, 1, 1) if is_delighting else _colour_transform(small, places, look["colour"], source)
    brightest = (small * gain).amax(0)[radius < 1].quantile(0.98)
    gain = gain / (brightest if is_delighting else brightest / 0.9).clamp(min=1)
    shown = shown * matte if look["cut_out"] and not is_delighting else shown
    upright_source = None if source is None else rolled(source, -face.roll)
    layers = model.encode((shown * gain)[None].clamp(0, 1), upright_source)

    probes = (
        _PROBES
        if upright_source is None
        else torch.stack([_PROBES[0], upright_source / upright_source.norm()])
    )
    frames = model.one_light_frames(shrunk(model, layers, size), probes)[0].cpu() / gain
    strengths = (
        _fitted(frames * gain, small * gain, skin) if source is None else torch.tensor([0, source.norm()])
    )
    lighting = Lighting(rolled(probes, face.roll)[None], strengths[None, :, None].expand(-1, -1, 3))
    rebuilt = torch.einsum("k,kchw->chw", strengths, frames)
    fit = LightFit(lighting, resampled(image, size), rebuilt, frames[0], places, skin / skin.sum())
    return EncodedFace(face, window, image, matte, gain, source, layers, fit)


def shrunk(model: Model, layers: Layers, size: tuple[int, int]) -> Layers:
    """The encoder's layers for a smaller copy of its image."""
    down, across = (new / old for new, old in zip(size, layers["source_image"].shape[2:], strict=True))
    images = {
        name: value for name, value in layers.items() if model.specs[name].space == "image" and down < 1
    }
    return layers | {
        name: resample(
            value, [max(1, round(value.shape[2] * down)), max(1, round(value.shape[3] * across))], "area"
        )
        for name, value in images.items()
    }


def render_layers(model: Model, face: EncodedFace, lighting: Lighting, even: float, view: Angles) -> Layers:
    """The model's layers, on the CPU, under lights in the photo's axes plus shadowless light of intensity `even`."""
    lighting = Lighting(rolled(lighting.directions, -face.face.roll), lighting.weights)
    is_albedo = _albedo_is_even(model, face) and view is None
    if even and not is_albedo:
        lighting = together([lighting, Lighting(_UNIFORM.directions, even * _UNIFORM.weights)])
    layers = model.render(face.layers, lighting, view)
    for name in layers.keys() & {"image", "diffuse"} if even and is_albedo else ():
        layers[name] = layers[name] + even * face.layers["albedo"]
    return on_cpu(layers)


def render_image(model: Model, face: EncodedFace, lighting: Lighting, even: float) -> Tensor:
    """(3, h, w): the `image` of those layers."""
    if _albedo_is_even(model, face) and not (lighting.weights.any() or lighting.weights.requires_grad):
        return even * face.layers["albedo"][0].cpu()
    return render_layers(model, face, lighting, even, None)["image"][0]


def rolled(directions: Tensor, roll: float) -> Tensor:
    """Directions (..., 3), turned anticlockwise about the line of sight by `roll` degrees."""
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    return directions @ torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def on_cpu(layers: Layers) -> Layers:
    return {name: value.cpu() if torch.is_tensor(value) else value for name, value in layers.items()}


def _albedo_is_even(model: Model, face: EncodedFace) -> bool:
    """A delighted face is the face under even light, which then needs no render."""
    return takes_light_out(model) and "albedo" in face.layers


def _colour_transform(image: Tensor, places: Tensor, usual: list[float], source: Tensor | None) -> Tensor:
    """(3, 1, 1): the gain that gives the middle of the face the `usual` colour of the training faces."""
    middle = smoothstep(places[0].abs(), 0.2, 0.14) * smoothstep(places[1].abs(), 0.3, 0.2) + 1e-9
    colour, wanted, doubt = (
        (image * middle).sum((1, 2)) / middle.sum(),
        torch.tensor(usual),
        torch.tensor(1e-4),
    )
    if source is not None:
        facing = (source[2] / source.norm()).clamp(min=0)
        # The farther round the light stands, the less the middle tells, and the nearer the gain stays to 1.
        doubt, wanted = doubt + (1 - facing) * wanted, wanted * source.norm() * (facing + 0.1) / 1.1
    return ((wanted + doubt) / (colour + doubt))[:, None, None]


def _fitted(frames: Tensor, image: Tensor, skin: Tensor) -> Tensor:
    """The strengths (K,), none negative, at which the probes' frames (K, 3, h, w) look most like the face."""
    columns, wanted = (luminance(each).flatten(-2) * skin.sqrt().flatten() for each in (frames, image))
    strengths = fit_strengths(columns.T, wanted, _RIDGE) + 1e-6
    # A photo does not tell its light's strength from its skin's lightness, so call that light 1.
    return strengths / ((_PROBES @ _PROBES.T).clamp(min=0) @ strengths).max()

"""The dataset `scanned_heads`."""

import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull
from torch import Tensor

import relightlab
from relightlab import Capture, Dataset, Frames, LayerSpec, RelightError, setting
from relightlab.data import read_image, resize
from relightlab.physics import direction
from relightlab_portrait.encoder import Delighter
from relightlab_portrait.fitted import FittedPortraits
from relightlab_portrait.layers import BACKDROP, MASK
from relightlab_portrait.reflection import Surface, reflected
from relightlab_portrait.scanned.ict import model_files, read_model
from relightlab_portrait.shading import blur

#: The sides of a labelled crop and of a frame, in those of the face's bounding box, and the face's place below centre.
_SIDES, _FIELD, _BELOW = 2.0, 1.54, 0.035


class ScannedHeads(Dataset):
    """Random heads of the scan-based ICT face model, each wearing a real portrait without its light.

    The portrait gives the skin, eyes, teeth, hair, glasses, pose and expression. The shape is another person's, and is
    known exactly.
    """

    name = "scanned_heads"
    appearance = {"face": [0, _BELOW, 0.65]}
    gives = {"relief": LayerSpec(1, signed=True), "backdrop": BACKDROP, "photo": BACKDROP}
    gives |= dict.fromkeys(("face_mask", "skin", "eyes", "occlusion", "photo_face"), MASK)

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path | None = setting(None, "A folder of portraits that tools/label_portraits.py wrote.")
        ict: Path | None = setting(None, "A copy of ICT-FaceKit, or a folder that holds ict_light.npz.")
        heads: int = setting(1, "Heads for each portrait.", min=1, max=1000)
        lights: int = setting(3, "Lights for each head.", min=3, max=1000)
        turned: float = setting(
            0.12, "The share that turn up to 40° further than the portrait.", min=0, max=1
        )
        children: float = setting(0.1, "The share that are deformed to a child's proportions.", min=0, max=1)

    config: Config

    def captures(self) -> list[Capture]:
        config = self.config
        if config.ict is None or config.root is None or not config.root.is_dir():
            raise RelightError(
                f"The dataset {self.name} needs two folders. Set `ict` to a copy of ICT-FaceKit, and `root` to one "
                "that tools/label_portraits.py wrote."
            )
        model = model_files(config.ict)
        return [
            replace(portrait, name=f"{portrait.name}/{index}", files=(*portrait.files, *model))
            for portrait in FittedPortraits(FittedPortraits.Config(root=config.root)).captures()
            for index in range(config.heads)
        ]

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        """One person in fifty validates, and one tests."""
        if len(subjects) < 100:
            return super().split(subjects)
        val, test = subjects[24::50], subjects[49::50]
        return {"train": sorted(set(subjects) - {*val, *test}), "val": val, "test": test}

    def load(self, capture: Capture) -> Frames:
        # Imported here, so that relighting a photo does not wait for them.
        from relightlab_portrait.scanned.dressing import backdrop_of, dress, warped
        from relightlab_portrait.scanned.heads import another_head, draw, fit_model

        config, model = self.config, read_model(capture.files[3:])
        size, rng = max(config.frame_size), np.random.default_rng(zlib.crc32(capture.name.encode()))
        portrait, mesh = _framed(capture.files, size)
        fit = fit_model(model, mesh)
        head = draw(model, another_head(model, fit, rng, config.turned, config.children), fit.places, size)
        photo, person, old_face = warped(portrait, head).split([3, 1, 1])
        # What is left of the portrait's face beside the new head belongs to nobody.
        beside = (2 * blur(old_face[None], 0.01)[0]).clamp(max=1) * (1 - head.coverage)
        matte = torch.maximum((2 * person - 0.5).clamp(0, 1) * (1 - beside), head.face * old_face)
        with torch.no_grad():
            even = _delighter().decompose(resize(photo, (128, 128))[None])["albedo"][0]
        truth = dress(head, photo, matte, resize(even, (size, size)), fit.scale / size / 10, rng)
        lights = direction(*torch.tensor(rng.uniform([-70, -20], [70, 45], (config.lights, 2))).float().T)
        albedo, normals, relief, skin = (
            truth[name].expand(len(lights), -1, -1, -1) for name in ("albedo", "normals", "relief", "skin")
        )
        surface = Surface(albedo, normals, relief, 0.035 * skin, torch.tensor(0.33))
        truth["backdrop"] = backdrop_of(photo, torch.maximum(person, old_face))
        truth["photo"], _, truth["photo_face"] = resize(portrait, (size, size)).split([3, 1, 1])
        images = reflected(surface, lights).image * matte
        return Frames(images, lights, [f"light{k:03d}" for k in range(len(lights))], matte, truth)


def _framed(files: tuple[Path, ...], size: int) -> tuple[Tensor, np.ndarray]:
    """A labelled crop in the frames' framing: its colours, matte and face as (5, h, h), and its mesh at `size`."""
    photo, matte, landmarks = files[:3]
    images, mesh = torch.cat([read_image(photo), read_image(matte, "linear")[:1]]), np.load(landmarks)
    face = Image.new("L", (images.shape[2], images.shape[1]))
    ImageDraw.Draw(face).polygon(mesh[ConvexHull(mesh[:, :2]).vertices, :2].ravel().tolist(), 1)
    images = torch.cat([images, torch.tensor(np.array(face))[None]])
    side = round(images.shape[1] * _FIELD / _SIDES)
    left = (images.shape[1] - side) // 2
    top = left - round(_BELOW * side)
    return images[:, top : top + side, left : left + side], (mesh - [left, top, 0]) * size / side


@cache
def _delighter() -> Delighter:
    encoder = relightlab.load("pretrained:delighter").parts["encoder"]
    assert isinstance(encoder, Delighter)
    return encoder.eval()

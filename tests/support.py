"""Small synthetic data, and running the command as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

from relightlab import hookimpl
from relightlab.config.experiment import choose_augmentations
from relightlab.data import pairs, srgb_to_linear
from relightlab.physics import direction
from relightlab.registry import Registry
from relightlab_datasets.yale_strobes import INTENSITIES

FIXTURES = Path(__file__).with_name("fixtures")
YALE_LAMPS = [(0, 0), (0, 45), (0, -35), (35, 15), (-35, 15), (50, -40), (-50, -40), (70, 45), (-70, 0)]


def sphere(height, width, radius=0.9):
    """Normals (3, H, W) and mask (1, H, W) of a sphere whose radius is that share of half the width."""
    y = (height / 2 - 0.5 - torch.arange(height))[:, None].expand(height, width) / (radius * width / 2)
    x = (torch.arange(width) + 0.5 - width / 2)[None].expand(height, width) / (radius * width / 2)
    inside = x**2 + y**2 < 1
    normals = torch.stack([x * inside, y * inside, torch.where(inside, 1 - x**2 - y**2, 1).sqrt()])
    return normals, inside[None].float()


def blotches(height, width, seed, cells=8):
    """A smooth random albedo, (1, H, W), between about 0.3 and 0.7."""
    coarse = torch.rand(1, 1, cells, cells, generator=torch.Generator().manual_seed(seed))
    return 0.3 + 0.4 * torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic")[0]


def write_yale(root, subjects=(1, 2, 4, 9)):
    """Painted Lambertian domes, in the layout and with the stray files of the published CroppedYale."""
    normals, _ = sphere(192, 168, radius=1.6)
    for number in subjects:
        folder = root / f"yaleB{number:02d}"
        folder.mkdir(parents=True)
        for azimuth, elevation in YALE_LAMPS:
            light = direction(-azimuth, elevation) * INTENSITIES[azimuth, elevation]
            frame = blotches(192, 168, number)[0] * torch.einsum("chw,c->hw", normals, light).clamp(0, 1)
            name = f"{folder.name}_P00A{azimuth:+04d}E{elevation:+03d}.pgm"
            Image.fromarray((frame * 255).round().byte().numpy()).save(folder / name)
        Image.new("L", (640, 480)).save(folder / f"{folder.name}_P00_Ambient.pgm")
        (folder / f"{folder.name}_P00A+095E+00.pgm.bad").write_bytes(b"P5")
        (folder / "WS_FTP.LOG").write_text("transferred")
    return root


def training_batch(entries, settings, *arguments):
    """With the augmentations that the settings turn on."""
    chosen = choose_augmentations(settings.augment, "data.augment", Registry(), "smoke")
    return pairs.training_batch(entries, settings, [choice.create() for choice in chosen], *arguments)


def write_photos(root):
    """Three pictures without lights."""
    root.mkdir()
    for number in range(3):
        Image.fromarray((255 * blotches(48, 40, number)[0]).byte().numpy()).save(root / f"{number}.png")
    return root


COMMAND = [sys.executable, "-m", "relightlab"]


def command(*arguments, cwd=None, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )


def same_weights(a, b):
    a, b = a.weights(), b.weights()
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def log(run):
    lines = map(json.loads, run.log.read_text().splitlines())
    return [{key: value for key, value in line.items() if not key.startswith("speed/")} for line in lines]


def offering(*components):
    return type("Plugin", (), {"relightlab_components": hookimpl(lambda self: list(components))})()


def write_labelled_portraits(folder, count=3):
    """As tools/label_portraits.py writes them, but of the virtual stage's people, with their true meshes."""
    from relightlab.data import write_image
    from relightlab_heads import HeadModel, project
    from relightlab_portrait.head_fit import VERTICES
    from relightlab_stage import VariedStage

    stage = VariedStage(
        VariedStage.Config(subjects=count, lights=3, size=64, turned=0, glasses=0, occluders=0)
    )
    for name in ("masks", "landmarks"):
        (folder / name).mkdir(parents=True)
    for capture in stage.captures():
        frames = stage.load(capture)
        truth = frames.truth
        shape, expression, pose = (truth[f"head_{name}"][None] for name in ("shape", "expression", "pose"))
        points = HeadModel().vertices(shape, expression, pose)[0, list(VERTICES.values())]
        mesh, focal = torch.zeros(468, 3), truth["camera_intrinsics"][0, 0]
        mesh[list(VERTICES), :2] = project(points, truth["camera_intrinsics"])
        mesh[list(VERTICES), 2] = (points[:, 2] - points[:, 2].mean()) * focal / -points[:, 2].mean()
        write_image(folder / f"{capture.subject}.jpg", truth["even"] + 0.3 * (1 - frames.mask))
        Image.fromarray((255 * frames.mask[0]).byte().numpy()).save(
            folder / "masks" / f"{capture.subject}.png"
        )
        np.save(folder / "landmarks" / f"{capture.subject}.npy", mesh.numpy())
    return folder


class StopAt:
    """A listener that presses Ctrl-C at this step."""

    def __init__(self, step):
        self.step = step

    @hookimpl
    def relightlab_step(self, step):
        if step == self.step:
            raise KeyboardInterrupt


def astronaut_photo():
    """Her head and shoulders, linear (3, 288, 256)."""
    return srgb_to_linear(torch.from_numpy(skimage.data.astronaut()[:288, 96:352]).permute(2, 0, 1) / 255)

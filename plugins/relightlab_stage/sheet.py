"""Draws a sheet of the first subjects: `python -m relightlab_stage.sheet OUT.jpg`."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from relightlab.data import linear_to_srgb, srgb_to_linear, write_image
from relightlab_stage.dataset import VirtualStage
from relightlab_stage.render import render
from relightlab_stage.rigs import make_rig
from relightlab_stage.sequences import make_take
from relightlab_stage.subjects import make_subject


def draw_sheet(rows: int = 4, columns: int = 6, size: int = 256, seed: int = 0) -> Image.Image:
    """One frame of each subject, lit from above and to one side of the camera."""
    config = VirtualStage.Config()
    rig = make_rig(config.rig)
    tiles = []
    for number in range(rows * columns):
        camera = rig.cameras[(number + number // columns) % len(rig.cameras)]
        wanted = np.array([0.5 * (-1) ** number, 0.35, 0.8]) @ camera
        light = rig.lights[[(rig.lights @ wanted / np.linalg.norm(rig.lights, axis=1)).argmax()]]
        subject, take = make_subject(seed, number), make_take(seed, number, 0, config.occluders)
        tiles.append(
            render(subject, take, camera, light, (size, size), np.random.default_rng(number)).images[0]
        )
    grid = np.reshape(tiles, (rows, columns, 3, size, size)).transpose(0, 3, 1, 4, 2).clip(0, 1)
    srgb = linear_to_srgb(torch.from_numpy(grid)).numpy()
    return Image.fromarray((255 * srgb).round().astype(np.uint8).reshape(rows * size, columns * size, 3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m relightlab_stage.sheet", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    levels = torch.from_numpy(np.asarray(draw_sheet(seed=arguments.seed)) / 255)
    write_image(arguments.out, srgb_to_linear(levels).permute(2, 0, 1))

"""How many faces are found in folders of portraits: as they are, turned, and small.

    python tests/benchmarks/faces.py FOLDER...

A face counts only if it lies where it does in the photo as it is, with the same roll. Skin tones are thirds of a
folder, by the cheeks' individual typology angle.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from relightlab.data import srgb_to_linear
from relightlab.data.faces import find_face
from relightlab.photos.scoring.skin import cheek_colour, typology_angle

LINEAR = srgb_to_linear(torch.arange(256) / 255).numpy()
#: Of larger folders, only so many photos are also turned and shrunk.
MOST_VARIED = 200


def linear(picture):
    return torch.from_numpy(LINEAR[np.array(picture)]).permute(2, 0, 1)


def is_found(picture, face, roll=0, side=None):
    scale = side / face.box.side if side else 1
    picture = picture.rotate(roll, Image.Resampling.BILINEAR, center=face.box.centre)
    seen = find_face(linear(picture.resize([round(scale * length) for length in picture.size])))
    return (
        seen is not None
        and np.linalg.norm(np.divide(seen.box.centre, scale) - face.box.centre) < 0.15 * face.box.side
        and abs((seen.roll - face.roll - roll + 180) % 360 - 180) < 10
    )


def main(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".png"))
    missed, rows = [], []
    for index, path in enumerate(paths):
        picture = Image.open(path).convert("RGB")
        if (face := find_face(photo := linear(picture))) is None:
            missed.append(path.name)
        elif index % -(-len(paths) // MOST_VARIED) == 0:
            changes = [{"roll": 25 * (-1) ** len(rows)}, {"roll": 137.5 * index}, {"side": 48}]
            found = [is_found(picture, face, **change) for change in changes]
            rows.append([typology_angle(cheek_colour(photo, face)), *found])
    print(f"{folder}: {len(paths) - len(missed)} of {len(paths)}. Missed: {', '.join(missed) or 'none'}")
    for tone, group in zip(("dark", "medium", "light"), np.array_split(sorted(rows), 3), strict=True):
        tilted, rolled, small = group[:, 1:].sum(0)
        print(
            f"  {tone}, of {len(group)}: {tilted:.0f} at 25°, {rolled:.0f} at any roll, {small:.0f} at 48 px"
        )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(Path(name))

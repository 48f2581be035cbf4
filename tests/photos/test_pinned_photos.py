"""What stored models make of a few photos. After a change that you mean, run this file to pin the new results."""

import json
from functools import cache
from pathlib import Path

import pytest
import skimage.data
import torch
from PIL import Image
from torch.nn import functional as F

import relightlab
from relightlab.data import linear_to_srgb
from relightlab.physics import direction

PINS = Path(__file__).with_name("pinned_photos.json")
RUNS = {
    "portrait": "pretrained:delighter",
    "deshader": "pretrained:portrait",
    "field": "pretrained:field",
    "ratio": Path(__file__).parents[1] / "fixtures" / "run_v2",
}
#: The run, the photo and the view.
CASES = {
    "portrait, whole": ("portrait", "whole", None),
    "portrait, rolled": ("portrait", "rolled", None),
    "portrait, twice": ("portrait", "twice", None),
    "deshader, whole": ("deshader", "whole", None),
    "field, whole": ("field", "whole", None),
    "field, turned": ("field", "whole", (20, 5)),
    "ratio, whole": ("ratio", "whole", None),
}


def photo(name):
    whole = skimage.data.astronaut()
    if name == "twice":
        pair = Image.new("RGB", (448, 288))
        for left in (0, 224):
            pair.paste(Image.fromarray(whole[:288, 112:336]), (left, 0))
        return pair
    return Image.fromarray(whole).rotate(30 if name == "rolled" else 0, Image.Resampling.BICUBIC)


@cache
def portrait(run, name):
    return relightlab.Portrait(relightlab.load(RUNS[run]), photo(name))


def measured(run, name, view):
    """In sRGB levels: the whole result, the face, and single pixels across the eyes, which show the detail."""
    opened = portrait(run, name)
    result = 255 * linear_to_srgb(opened.relight(direction(50, 20), view).clamp(0, 1))
    left, top, side, _ = map(round, opened.box)
    face = result[:, top : top + side, left : left + side]
    parts = {
        "whole": F.adaptive_avg_pool2d(result, 6),
        "face": F.adaptive_avg_pool2d(face, 6),
        "pixels": face[1, side * 3 // 8, ::2],
        "matte": 255 * F.adaptive_avg_pool2d(opened.mask, 6),
    }
    return {part: values.flatten().round().int().tolist() for part, values in parts.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_stored_model_relights_a_photo_as_it_did(case):
    pinned = json.loads(PINS.read_text())[case]
    for part, values in measured(*CASES[case]).items():
        assert values == pytest.approx(pinned[part], abs=2), part


if __name__ == "__main__":
    torch.set_num_threads(1)
    lines = (f"{json.dumps(case)}: {json.dumps(measured(*CASES[case]))}" for case in CASES)
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")

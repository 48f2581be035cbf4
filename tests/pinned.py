"""A short seeded run of every shipped method, whose losses and scores are kept in pinned.json.

After a change that is meant to move them, `python tests/pinned.py [NAME ...]` writes them anew.
"""

import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support import write_photos

import relightlab
from relightlab.config.loading import SHIPPED, read_yaml

FILE = Path(__file__).with_suffix(".json")

ON_LPIPS = ("ours_lpips", "pix2pix_lpips")
#: Every shipped experiment that needs no downloaded weights, and no labelled photos.
METHODS = [
    path.stem
    for path in sorted(SHIPPED.glob("*.yaml"))
    if path.stem not in ("base", "dpr_pretrained", *ON_LPIPS)
    and not path.stem.startswith("pretrained_")
    and "experiments" not in read_yaml(path)
]


def short_run(name, out, overrides=()):
    settings = [
        "train.validations=1",
        "train.precision=float32",
        "eval.splits=[test]",
        "eval.metrics.lpips=null",
        "wandb.mode=disabled",
    ]
    if name == "reflectance_field":
        settings.append("losses.imagenet=null")  # it would download VGG-16
    if name == "flow":
        settings.append("losses.lpips=null")  # likewise
    with TemporaryDirectory() as folder:
        if name == "cycle":
            settings.append(f"train.sources.wild.data.root={write_photos(Path(folder, 'photos'))}")
        return relightlab.run(name, [*settings, *overrides], preset="smoke", out=out)


def curves(run):
    """Each loss's values, step by step. Those of stages follow one another."""
    found = {}
    for line in map(json.loads, run.log.read_text().splitlines()):
        for key, value in line.items():
            if key.startswith("loss/"):
                found.setdefault(key, []).append(value)
    return found


def measure(run):
    """The loss curves, and the test scores as lists of one."""
    scores = {f"test/{name}": [value] for name, value in run.results["test"].items() if type(value) is float}
    return curves(run) | scores


def write(names):
    pins = json.loads(FILE.read_text()) if names else {}
    for name in names or METHODS:
        with TemporaryDirectory() as folder:
            found = measure(short_run(name, folder))
        pins[name] = {key: [float(f"{value:.7g}") for value in values] for key, values in found.items()}
    text = json.dumps(dict(sorted(pins.items())), indent=2)
    FILE.write_text(re.sub(r"\[[^]]*]", lambda match: json.dumps(json.loads(match[0])), text) + "\n")


if __name__ == "__main__":
    write(sys.argv[1:])

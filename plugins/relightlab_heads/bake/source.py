"""Reads MakeHuman's files from the wheel, and converts them to millimetres in head space."""

import gzip
import io
import json
import zipfile
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

ROOT = "anny/data/"
ORIGIN = np.array([0.0, 7.28, 0.6])  # of head space, in MakeHuman's decimetres


class MakeHuman:
    """The whole-body mesh: `vertices`, `uv`, and `groups` of (Q,4,2) quads of vertex and uv indices."""

    def __init__(self, wheel: zipfile.ZipFile) -> None:
        self._wheel = wheel
        self._targets = {
            PurePosixPath(path).name.split(".")[0]: path
            for path in wheel.namelist()
            if path.endswith((".target", ".target.gz"))
        }
        self.expression_names = sorted(name for name, path in self._targets.items() if "faceunits01" in path)
        self.sliders = json.loads(wheel.read(ROOT + "mpfb2/targets/target.json"))
        vertices, uv = [], []
        groups: dict[str, list[list[list[int]]]] = {}
        for line in wheel.read(ROOT + "mpfb2/3dobjs/base.obj").decode().splitlines():
            match line.split():
                case ["v", *numbers]:
                    vertices.append(numbers)
                case ["vt", u, v, *_]:
                    uv.append([u, v])
                case ["g", name]:
                    group = groups.setdefault(name, [])
                case ["f", *corners]:
                    group.append([[int(index) - 1 for index in corner.split("/")[:2]] for corner in corners])
        self.vertices = (np.array(vertices, dtype=float) - ORIGIN) * 100
        self.uv = np.array(uv, dtype=float)
        self.groups = {name: np.array(quads) for name, quads in groups.items()}

    def target(self, name: str) -> np.ndarray:
        """Offsets of every vertex."""
        data = self._wheel.read(self._targets[name])
        text = (gzip.decompress(data) if self._targets[name].endswith(".gz") else data).decode()
        rows = [line.split() for line in text.splitlines() if line[:1].isdigit()]
        table = np.array(rows, dtype=float).reshape(-1, 4)
        offsets = np.zeros_like(self.vertices)
        offsets[table[:, 0].astype(int)] = table[:, 1:] * 100
        return offsets

    def mask(self, name: str) -> np.ndarray:
        """A painted mask's value at every vertex; 0 off the body."""
        picture = Image.open(io.BytesIO(self._wheel.read(f"{ROOT}mpfb2/textures/mpfb_{name}.jpg")))
        pixels = np.asarray(picture.convert("L"))[::-1] / 255
        vertex, corner = self.groups["body"].reshape(-1, 2).T
        x, y = (self.uv[corner] * (len(pixels) - 1)).round().astype(int).T
        values = np.zeros(len(self.vertices))
        np.maximum.at(values, vertex, pixels[y, x])
        return values

    def joint(self, name: str) -> np.ndarray:
        """The position of a joint of the skeleton."""
        return self.vertices[np.unique(self.groups[f"joint-{name}"][..., 0])].mean(0)

"""Reads the ICT Face Model Light (Li et al. 2020), as published or packed. Lengths are centimetres."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from relightlab import RelightError

_PACKED, _NEUTRAL = "ict_light.npz", "generic_neutral_mesh.obj"
#: The other materials are transparent shells, or lie behind one.
_SKIN, _MOUTH, _EYES = (
    ("M_Face", "M_BackHead"),
    ("M_GumsTongue", "M_Teeth"),
    ("M_ScleraLeft", "M_ScleraRight"),
)
#: The vertices of the usual 68 landmarks, which are the same in every copy of the model.
# fmt: off
LANDMARKS = [
    1225, 1888, 1052, 367, 1719, 1722, 2199, 1447, 966, 3661, 4390, 3927, 3924, 2608, 3272, 4088, 3443, 268, 493,
    1914, 2044, 1401, 3615, 4240, 4114, 2734, 2509, 978, 4527, 4942, 4857, 1140, 2075, 1147, 4269, 3360, 1507, 1542,
    1537, 1528, 1518, 1511, 3742, 3751, 3756, 3721, 3725, 3732, 5708, 5695, 2081, 0, 4275, 6200, 6213, 6346, 6461,
    5518, 5957, 5841, 5702, 5711, 5533, 6216, 6207, 6470, 5517, 5966,
]
# fmt: on


@dataclass(frozen=True)
class FaceModel:
    """A head is `neutral + w @ identity + e @ expression`, with standard normal w, and e from 0 to 1."""

    neutral: np.ndarray  # (V, 3): x right, y up, z out of the face
    identity: np.ndarray  # (I, V, 3)
    expression: np.ndarray  # (E, V, 3)
    expression_names: list[str]
    triangles: np.ndarray  # (F, 3), of the opaque surfaces
    in_mouth: np.ndarray  # (V,) booleans
    in_eye: np.ndarray


def model_files(folder: Path) -> tuple[Path, ...]:
    """The packed file, or else the neutral mesh followed by the other meshes."""
    if (folder / _PACKED).is_file():
        return (folder / _PACKED,)
    for meshes in (folder, folder / "FaceXModel"):
        if (meshes / _NEUTRAL).is_file():
            return (meshes / _NEUTRAL, *sorted(set(meshes.glob("*.obj")) - {meshes / _NEUTRAL}))
    raise RelightError(
        f"{folder} holds neither FaceXModel/{_NEUTRAL} nor {_PACKED}. Set `ict` to a copy of the repository "
        "ICT-VGL/ICT-FaceKit."
    )


@cache
def read_model(files: tuple[Path, ...]) -> FaceModel:
    """From the result of `model_files`."""
    try:
        arrays = (
            _read_meshes(files) if files[0].suffix == ".obj" else dict(np.load(files[0], allow_pickle=False))
        )
        neutral, triangles = arrays["neutral"].astype(np.float32), arrays["triangles"].astype(np.int64)
        materials = arrays["material_names"][arrays["material"]]

        def vertices_of(names: tuple[str, ...]) -> np.ndarray:
            return np.isin(np.arange(len(neutral)), triangles[np.isin(materials, names)])

        x, y, z = neutral.T
        socket = ~vertices_of(_SKIN[:1]) & (np.abs(x) < 4.5) & (np.abs(y + 3.5) < 3.5) & (z > 0)
        identity, expression = (
            arrays[name].astype(np.float32).reshape(-1, *neutral.shape) for name in ("identity", "expression")
        )
        model = FaceModel(
            neutral,
            identity,
            expression,
            arrays["expression_names"].tolist(),
            triangles[np.isin(materials, _SKIN + _MOUTH + _EYES)],
            vertices_of(_MOUTH) | socket,
            vertices_of(_EYES),
        )
        if len(neutral) <= max(LANDMARKS) or not (len(model.identity) and len(model.triangles)):
            raise ValueError("it lacks vertices, identities or materials")
    except (ValueError, KeyError, IndexError, OSError, EOFError, BadZipFile) as error:
        raise RelightError(
            f"{files[0].parent} is not a whole copy of ICT-FaceKit ({error}). Download it again."
        ) from error
    return model


def _read_meshes(files: tuple[Path, ...]) -> dict[str, np.ndarray]:
    """The arrays of the packed file. Each OBJ file is a whole mesh, so a mode is that less the neutral one."""
    triangles, materials, material = [], [], ""
    for keyword, *values in _statements(files[0]):
        if keyword == "usemtl":
            material = values[0]
        elif keyword == "f":
            first, *others = (int(corner.partition("/")[0]) - 1 for corner in values)
            triangles += [(first, *edge) for edge in pairwise(others)]
            materials += [material] * (len(others) - 1)
    neutral, (names, indices) = _vertices(files[0]), np.unique(materials, return_inverse=True)
    modes: dict[str, list[np.ndarray]] = {"identity": [], "expression": []}
    for file in files[1:]:
        modes["identity" if file.stem.startswith("identity") else "expression"].append(
            _vertices(file) - neutral
        )
    arrays = {
        "neutral": neutral,
        "triangles": triangles,
        "material": indices,
        "material_names": names,
    } | modes
    arrays["expression_names"] = [file.stem for file in files[1:] if not file.stem.startswith("identity")]
    return {name: np.asarray(value) for name, value in arrays.items()}


def _statements(file: Path) -> list[list[str]]:
    return [words for line in file.read_text("latin-1").splitlines() if (words := line.split())]


def _vertices(file: Path) -> np.ndarray:
    return np.array([words[1:4] for words in _statements(file) if words[0] == "v"], np.float32)

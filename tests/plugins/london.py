"""The London Set's own 189 points, placed by its authors, as the usual 68 landmarks."""

import csv

import numpy as np
import torch

from relightlab.data import read_image
from relightlab.data.faces import find_face
from relightlab_field.atlas import sample
from relightlab_field.camera import to_grid
from relightlab_field.geometry_losses import landmark_error

JAW = [109, 110, 111, *range(125, 134), 114, 113, 112]
#: Landmarks 17 to 67. Each is the mean of some of the set's points.
# fmt: off
INNER = [
    [71], [72, 83], [73, 74, 83, 84], [75, 84], [76], [77], [78, 85], [79, 80, 85, 86], [81, 86], [82],
    [50, 51, 56, 57], [52, 58], [53, 59], [54, 55, 60], [63, 64], [64, 179], [55], [69, 182], [68, 69],
    [18], [19, 19, 20], [20, 21, 21], [22], [29, 30, 30], [28, 28, 29],
    [23], [24, 24, 25], [25, 26, 26], [27], [32, 33, 33], [31, 31, 32],
    [87], [88], [89], [90], [91], [92], [93], [108], [107], [106], [105], [104],
    [87, 94], [95], [96], [97], [93, 98], [102], [101], [100],
]
#: For each landmark, the head's vertex that lies nearest to it on average over the training people.
VERTICES = [
    2284, 2131, 1966, 932, 895, 893, 2015, 1941, 1945, 4340, 4410, 3330, 3332, 3306, 4363, 4519, 4670, 254, 225, 204,
    180, 181, 2692, 2688, 2716, 2717, 4379, 132, 131, 164, 1774, 320, 352, 312, 2849, 2790, 1060, 1718, 1099, 70, 1071,
    1068, 4147, 3500, 4126, 4879, 3521, 4893, 1665, 2071, 355, 455, 2851, 4462, 2919, 2968, 2970, 492, 480, 478, 420,
    459, 523, 2953, 2915, 2953, 523, 459,
]
# fmt: on


def landmarks(folder, endings):
    """By the path of each neutral photo whose number has one of these last digits, (68, 2) in pixels."""
    with (folder / "landmarks.csv").open() as file:
        rows = [row for row in list(csv.reader(file))[1:] if row[0][-1] in endings]
    found = {}
    for person, *numbers in rows:
        points = np.array(numbers, float).reshape(-1, 2)
        along = np.pad(np.linalg.norm(np.diff(points[JAW], axis=0), axis=1).cumsum(), (1, 0))
        jaw = [np.interp(np.linspace(0, along[-1], 17), along, axis) for axis in points[JAW].T]
        inner = [points[some].mean(0) for some in INNER]
        found[folder / "neutral" / f"{person}.jpg"] = torch.tensor(
            np.vstack([np.transpose(jaw), inner])
        ).float()
    return found


def fitted_vertices(model, path):
    """(V, 2): where the photo shows each vertex of the head that the model fits to its aligned crop."""
    photo = read_image(path)
    window = find_face(photo).window(photo, model.appearance["face"], (model.size, model.size))
    vertices = model.encode(window.cut(photo)[None])["mesh_vertices"]
    rows, columns = (torch.arange(side) + 0.5 for side in photo.shape[1:])
    places = window.cut(torch.stack(torch.meshgrid(columns, rows, indexing="xy")))
    return sample(places[None], to_grid(vertices, window.size).mT[..., None])[0, ..., 0].T


def landmark_errors(model, folder, endings, vertices=VERTICES):
    """For each person, in percent of the distance between the eyes' outer corners."""
    found = landmarks(folder, endings).items()
    return torch.cat(
        [landmark_error(fitted_vertices(model, path)[None, vertices], true[None]) for path, true in found]
    )

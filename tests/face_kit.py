"""A stand-in for ICT-FaceKit in its published layout, whose heads are ellipsoids, and labelled portraits of it."""

import numpy as np
from PIL import Image

from relightlab_portrait.scanned.heads import MESH_POINTS
from relightlab_portrait.scanned.ict import LANDMARKS

#: In centimetres. The face is the front half.
RADII, CENTRE, SIDE = np.array([8.0, 11.0, 9.0]), np.array([0, 1.0, 3.0]), 81


def face_kit():
    """Vertices, quads, and the modes by name. The landmarks' vertices are scattered over the front."""
    up, round_ = np.meshgrid(*[np.linspace(-1.55, 1.55, SIDE)] * 2, indexing="ij")
    sphere = np.stack([np.cos(up) * np.sin(round_), np.sin(up), np.cos(up) * np.cos(round_)], -1).reshape(
        -1, 3
    )
    chosen = np.random.default_rng(0).choice(np.flatnonzero(sphere[:, 2] > 0.75), 68, replace=False)
    every, order = np.arange(len(sphere)), np.zeros(len(sphere), int)
    order[LANDMARKS], order[np.setdiff1d(every, LANDMARKS)] = chosen, np.setdiff1d(every, chosen)
    grid, sphere = np.argsort(order).reshape(SIDE, SIDE), sphere[order]
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], -1).reshape(-1, 4)
    modes = {
        "identity000": sphere * [0.3, 0, 0],
        "identity001": sphere * [0, 0, 0.3],
        "jawOpen": sphere * [0, 0.1, 0],
    }
    return CENTRE + RADII * sphere, quads, modes


def write_face_kit(folder):
    vertices, quads, modes = face_kit()
    faces = "usemtl M_Face\n" + "".join(f"f {a}/1 {b}/1 {c}/1 {d}/1\n" for a, b, c, d in quads + 1)
    faces += "usemtl M_EyeLashes\nf 1/1 2/1 3/1\n"
    (folder / "FaceXModel").mkdir(parents=True)
    for name, mode in ({"generic_neutral_mesh": 0} | modes).items():
        text = "".join(f"v {x:.5f} {y:.5f} {z:.5f}\n" for x, y, z in (vertices + mode).tolist())
        (folder / "FaceXModel" / f"{name}.obj").write_text(f"# a comment\n\n{text}vt 0 0\n{faces}")
    return folder


def write_portraits(folder, count=3):
    """As tools/label_portraits.py writes them: the neutral head, lit from the right, with a dark spot on its nose."""
    mesh, scale = np.full((468, 3), 64.0), 3.5
    mesh[MESH_POINTS] += scale * (face_kit()[0][LANDMARKS] - CENTRE) * [1, -1, 1]
    y, x = (np.mgrid[:128, :128] - 63.5) / scale
    radius = np.hypot(x / RADII[0], y / RADII[1])
    face = np.exp(0.04 * x) * np.where(np.hypot(x, y) < 1, 0.1, 1)
    for name in ("masks", "landmarks"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        photo = np.where(radius[..., None] < 1, face[..., None] * [0.4, 0.25, 0.15] / (1 + index), 0.1)
        Image.fromarray((255 * photo ** (1 / 2.2)).astype(np.uint8)).save(folder / f"{index}.jpg", quality=95)
        Image.fromarray(255 * (radius < 1).astype(np.uint8)).save(folder / "masks" / f"{index}.png")
        np.save(folder / "landmarks" / f"{index}.npy", mesh.astype(np.float32))
    return folder

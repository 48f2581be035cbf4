"""Labels portraits with MediaPipe, for training: an upright crop, a matte of the person and a mesh of the face.

MediaPipe needs an older NumPy than relightlab does, so give this script an environment of its own:

    python -m venv labelling && labelling/bin/pip install mediapipe==0.10.21
    labelling/bin/python tools/label_portraits.py PORTRAITS OUT

A photo NAME becomes OUT/NAME.jpg, OUT/masks/NAME.png and OUT/landmarks/NAME.npy. The last holds (468, 3) floats: x
and y in the crop's pixels from its top left corner, and z towards the camera in the same unit. Several photos of one
person go in a subfolder of PORTRAITS, which becomes a subfolder of OUT. The labels are a model's, and have its errors.
OUT/.originals keeps a copy of each photo, by which `score-photos` recognises one that a model was trained on.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh
from mediapipe.python.solutions.selfie_segmentation import SelfieSegmentation
from PIL import Image, ImageOps

SIZE = 256
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
#: The eyes, the nose's tip and the mouth's corners, from the picture's left. Each is the mean of two of the mesh's.
FIVE_POINTS = [[33, 133], [362, 263], [4, 4], [61, 61], [291, 291]]
#: Where they lie on average in the box that relightlab finds, as x + iy from its centre in its sides. By default
#: the crop is twice that box.
TEMPLATE = np.array([-0.192 - 0.128j, 0.192 - 0.128j, 0.063j, -0.178 + 0.265j, 0.178 + 0.265j])


def find_mesh(mesher: FaceMesh, picture: np.ndarray) -> np.ndarray | None:
    """(468, 3) in the picture's pixels."""
    if not (faces := mesher.process(picture).multi_face_landmarks):
        return None
    height, width = picture.shape[:2]
    return np.array([[point.x, point.y, point.z] for point in faces[0].landmark]) * [width, height, -width]


def align(picture: np.ndarray, centre: complex, across: complex) -> np.ndarray:
    """The crop round a face whose box has the upper edge `across`. Past its edges the picture repeats them."""
    margin, fine = int(2 * abs(across)), SIZE * int(np.ceil(2 * abs(across) / SIZE))
    padded = Image.fromarray(np.pad(picture, [(margin, margin)] * 2 + [(0, 0)] * (picture.ndim - 2), "edge"))
    step, corner = 2 * across / fine, centre + (margin - across) * (1 + 1j)
    matrix = (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag)
    crop = padded.transform((fine, fine), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return np.array(crop.reduce(fine // SIZE))


def find_matte(segmenter: SelfieSegmentation, picture: np.ndarray) -> np.ndarray:
    """(H, W) bytes: the mean of what is found in the picture and in its mirror image."""
    plain = segmenter.process(picture.copy()).segmentation_mask.copy()
    mirrored = segmenter.process(picture[:, ::-1].copy()).segmentation_mask[:, ::-1]
    return np.round(255 * (plain + mirrored) / 2).astype(np.uint8)


def label(path: Path, out: Path, sides: float, mesher: FaceMesh, segmenter: SelfieSegmentation) -> bool:
    """Write one photo's files into `out`, and say whether it shows a face."""
    photo = np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    if (rough := find_mesh(mesher, photo)) is None:
        return False
    across, centre = np.polyfit(TEMPLATE, rough[FIVE_POINTS].mean(1) @ [1, 1j, 0], 1)
    across *= sides / 2
    # The segmenter sees only what the crop covers, and no repeated edges, which it would take for a backdrop.
    reach = abs(across.real) + abs(across.imag)
    left, top = (max(0, int(middle - reach)) for middle in (centre.real, centre.imag))
    part = photo[top : int(centre.imag + reach) + 1, left : int(centre.real + reach) + 1]
    crop, matte = (
        align(each, centre - complex(left, top), across) for each in (part, find_matte(segmenter, part))
    )
    if (mesh := find_mesh(mesher, crop)) is None:
        return False
    for folder in ("masks", "landmarks", ".originals"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    Image.fromarray(crop).save(out / f"{path.stem}.jpg", quality=97, subsampling=0)
    Image.fromarray(matte).save(out / "masks" / f"{path.stem}.png")
    np.save(out / "landmarks" / f"{path.stem}.npy", mesh.astype(np.float32))
    shutil.copyfile(path, out / ".originals" / path.name)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("portraits", type=Path, help="a folder of photos")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument(
        "--sides", type=float, default=2.0, help="the crop's side, in sides of the face's box"
    )
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.portraits.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        sys.exit(f"{arguments.portraits} holds no photos. These are read: {' '.join(SUFFIXES)}.")
    if len({path.with_suffix("") for path in paths}) < len(paths):
        sys.exit(f"Photos in {arguments.portraits} differ only in their suffix. Rename them.")
    if arguments.out.exists():
        sys.exit(f"{arguments.out} exists. Name a new folder.")
    with FaceMesh(static_image_mode=True) as mesher, SelfieSegmentation(model_selection=0) as segmenter:
        for path in paths:
            if not label(
                path,
                arguments.out / path.parent.relative_to(arguments.portraits),
                arguments.sides,
                mesher,
                segmenter,
            ):
                print(f"No face was found in {path}. It is left out.", file=sys.stderr)


if __name__ == "__main__":
    main()

"""DiLiGenT (Shi, Wu, Mo, Duan, Yeung and Tan 2016): objects under 96 lights, with true normals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relightlab import Capture, Dataset, Frames, RelightError, setting
from relightlab.data import read_image
from relightlab_papers import SHI_2016

_TABLES = ("filenames.txt", "light_directions.txt", "light_intensities.txt")


class Diligent(Dataset):
    """The DiLiGenT photometric-stereo benchmark, in its own layout. Each object is a subject."""

    name = "diligent"
    paper = SHI_2016

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path | None = setting(None, "One object's folder, such as ballPNG, or the folder above.")

    def captures(self) -> list[Capture]:
        root = self.config.root
        tables = sorted([*root.glob(_TABLES[1]), *root.glob(f"*/{_TABLES[1]}")]) if root else []
        if not tables:
            raise RelightError(f"data.root ({root}) holds no {_TABLES[1]}. Set it to a DiLiGenT folder.")
        return [_capture(table.parent) for table in tables]

    def load(self, capture: Capture) -> Frames:
        folder = capture.files[0].parent
        names = _frame_names(folder)
        directions, colours = (_table(folder / table, len(names)) for table in _TABLES[1:])
        images = torch.stack([read_image(folder / name, "linear") for name in names])
        # The benchmark's own preparation: divide by each light's colour, then clip to 1.
        images = images.div_(colours[..., None, None]).clamp_(max=1)
        mask = (read_image(folder / "mask.png", "linear")[:1] > 0.5).float()
        truth = {"normals": _normals(capture.files[-1])} if capture.files[-1].suffix == ".mat" else {}
        return Frames(images, directions, names, mask, truth)


def _capture(folder: Path) -> Capture:
    files = [folder / name for name in (*_TABLES, "mask.png", *_frame_names(folder))]
    for path in files:
        if not path.is_file():
            raise RelightError(f"{path} is missing. Restore it from the DiLiGenT archive.")
    name = folder.name.removesuffix("PNG")
    return Capture(name, name, (*files, *folder.glob("Normal_gt.mat")))


def _frame_names(folder: Path) -> list[str]:
    try:
        return (folder / _TABLES[0]).read_text("utf-8-sig").split()
    except (OSError, ValueError) as error:
        raise RelightError(f"{folder / _TABLES[0]} cannot be read ({error}). Restore it.") from error


def _table(path: Path, count: int) -> Tensor:
    try:
        values = np.loadtxt(path, dtype=np.float32, encoding="utf-8-sig", ndmin=2)
    except ValueError as error:
        raise RelightError(f"{path} is not three numbers a line ({error}). Restore it.") from error
    if values.shape != (count, 3):
        raise RelightError(
            f"{path} has {len(values)} rows of {values.shape[1]}; {count} frames need {count} of 3."
        )
    return torch.from_numpy(values)


def _normals(path: Path) -> Tensor:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return torch.from_numpy(loadmat(path)["Normal_gt"]).float().permute(2, 0, 1)
    except (MatReadError, OSError, ValueError, KeyError) as error:
        raise RelightError(f"{path} holds no readable Normal_gt ({error}). Restore or remove it.") from error

"""Writing any dataset in the folder layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from safetensors.torch import save

from relightlab.capture.filenames import distinct_file_names, safe_file_name
from relightlab.capture.layout import GROUND_TRUTH_IMAGES, GROUND_TRUTH_TENSORS
from relightlab.capture.manifest import MANIFEST, VERSION
from relightlab.capture.tables import light_table_text
from relightlab.console import progress
from relightlab.data import Frames, write_image
from relightlab.data.dataset import Dataset, load_frames
from relightlab.data.splits import SPLITS, Splits
from relightlab.errors import RelightError


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a hidden folder whose content moves to `out`, new or empty, once the block has filled it."""
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise RelightError(f"{out} already exists. Choose a new or empty folder with -o.")
        is_new = not out.exists()
        out.mkdir(parents=True, exist_ok=True)
        try:
            with TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
                yield Path(scratch)
                for path in list(Path(scratch).iterdir()):
                    path.rename(out / path.name)
        finally:
            if is_new and not any(out.iterdir()):
                out.rmdir()
    except OSError as error:
        raise RelightError(f"{out} cannot be written ({error}). Choose another folder with -o.") from error


def capture_path(name: str) -> Path:
    return Path(*map(safe_file_name, name.split("/")))


def export(dataset: Dataset, out: Path) -> int:
    """Write a dataset as a folder of captures, with its ground truth, groups and split.

    Args:
        dataset: Any dataset.
        out: A new or empty folder. A failure leaves it as it was.

    Returns:
        The number of captures.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import export
        >>> from relightlab_datasets.yale import YaleB
        >>> export(YaleB(YaleB.Config(root=Path("CroppedYale"))), Path("captures"))
        4
    """
    with new_folder(out) as root:
        subjects, captures = Splits(dataset).subjects, dataset.captures()
        places = {capture_path(capture.name).as_posix(): capture for capture in captures}
        with progress("Writing captures", len(places)) as advance:
            for place, capture in places.items():
                write_capture(load_frames(dataset, capture), root / place)
                advance()
        manifest = {
            "version": VERSION,
            "pair_offsets": list(dataset.config.pair_offsets),
            "split": {split: subjects[split] for split in SPLITS},
            "subjects": {p: c.subject for p, c in places.items() if p.split("/")[0] != c.subject},
            "groups": {place: dict(capture.groups) for place, capture in places.items() if capture.groups},
        }
        kept = {key: value for key, value in manifest.items() if value}
        text = yaml.safe_dump(kept, sort_keys=False, allow_unicode=True, default_flow_style=None)
        (root / MANIFEST).write_text(text, encoding="utf-8")
    return len(places)


def write_capture(frames: Frames, folder: Path) -> None:
    """Write one capture losslessly: float EXR files, its light table, and any other ground truth as tensors.

    Args:
        frames: The capture.
        folder: A folder that does not exist yet.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import write_capture
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> sorted(path.name for path in Path("captures/anna").iterdir())
        ['front.exr', 'lights.csv', 'right.exr', 'top.exr']
    """
    tensors = {f"frame/{name}": value for name, value in frames.frame_truth.items()}
    tensors |= {
        f"capture/{name}": value for name, value in frames.truth.items() if name not in GROUND_TRUTH_IMAGES
    }
    extras = {name: frames.truth[name] for name in GROUND_TRUTH_IMAGES if name in frames.truth}
    if frames.mask is not None:
        extras["mask"] = frames.mask
    stems = distinct_file_names(frames.names, list(extras))
    folder.mkdir(parents=True)
    for stem, image in (*zip(stems, frames.images, strict=True), *extras.items()):
        write_image(folder / f"{stem}.exr", image)
    table = light_table_text(frames.lights, [f"{stem}.exr" for stem in stems])
    (folder / "lights.csv").write_text(table, encoding="utf-8")
    if tensors:
        content = save({key: value.contiguous().clone() for key, value in tensors.items()})
        (folder / GROUND_TRUTH_TENSORS).write_bytes(content)  # safetensors' own writer hides a full disk

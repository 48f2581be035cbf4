"""The call behind `relightlab.score_photos` and the command `score-photos`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relightlab.api import load
from relightlab.config.experiment import choose, dataset_from
from relightlab.config.loading import parse_overrides
from relightlab.console import progress, say
from relightlab.data.leakage import Leak, find_leak, find_photo_leak
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.images import read_photo, srgb_to_linear
from relightlab.imaging.resample import centre_crop, cover
from relightlab.interfaces.settings.presets import DEFAULT_PRESET
from relightlab.model import Model
from relightlab.photos.command.api import File
from relightlab.photos.command.files import PHOTO_SUFFIXES, check_outputs, identity
from relightlab.photos.components import pipeline_provenance
from relightlab.photos.inputs import checked_box
from relightlab.photos.scoring.face_sheet import FACES, face_row, stacked
from relightlab.photos.scoring.labels import read_groups
from relightlab.photos.scoring.likeness import FaceScores, likeness, score_face
from relightlab.photos.scoring.measures import Relighter, Trial, even_trials, lamp_trials, shadow_trial
from relightlab.photos.scoring.recognition import Recogniser, recogniser
from relightlab.photos.scoring.shape import shape_trial
from relightlab.photos.scoring.sheet import contact_sheet
from relightlab.physics import angular_error
from relightlab.registry import PHOTO_KINDS, Plugin, Registry
from relightlab.utils.files import digest
from relightlab.utils.rng import seeded

_SPLITS = ("val", "test", "all")
_TONES = ("dark", "medium", "light")
CAPTURE_SIZE = 168


def score_photos(
    run: File | Model,
    overrides: Sequence[str] = (),
    *,
    split: str = "val",
    box: Sequence[float] | None = None,
    shadowed: File | None = None,
    clear: File | None = None,
    portraits: File | None = None,
    only: str = "*",
    labels: File | None = None,
    group_by: str = "group",
    sheet: File | None = None,
    face_sheet: File | None = None,
    force: bool = False,
    plugins: Iterable[Plugin] = (),
) -> dict[str, Any]:
    """Score a run as `relight` uses it, by each measure whose photos are given.

    Each DSSIM has a `control`: the score of a grey ramp towards the light, sent through the same photo pipeline.
    A model helps only where its share is clearly below both that and 1.

    Args:
        run: A run folder, `pretrained:NAME`, `hf://USER/REPO` or a loaded model.
        overrides: `data.*` settings name OLAT captures, and `photo.*` settings change the pipeline.
        split: The captures' subjects: val, test or all.
        box: The face's bounding box in the captures' frames, as left, top, width and height at `data.size`.
        shadowed: A folder of faces in an object's shadow.
        clear: A folder with the same photos without that shadow.
        portraits: A folder of photos of faces. For `cheeks`, they should be in soft white light.
        only: A pattern for the names of the portraits to score.
        labels: A CSV file whose first column lists the portraits to score, relative to its folder.
        group_by: The column of `labels` that holds the groups.
        sheet: A PNG or JPEG file to write, with up to ten examples of each measure.
        face_sheet: A PNG or JPEG file to write, with up to 14 of the relit portraits at 100%.
        force: Lets a sheet replace any file but a scored photo.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The `measures`, each with its DSSIM as a `share` of the unchanged photo's; the angular error of the
        normals as `shape`; the ΔE of the `cheeks` by skin tone; the identity, skin tone and texture of the `portraits`;
        the number of `faces` found; and the `pipeline` that made the scores.

    Example:
        >>> import relightlab
        >>> scores = relightlab.score_photos("runs/ours", ["photo.upsampler.type=none"], portraits=".", only="photo")
        >>> scores["pipeline"]["upsampler"], scores["faces"]
        ('none', {'found': 1, 'photos': 1})
    """
    plugins = list(plugins)
    registry = Registry(plugins)
    of_photo = [one for one in overrides if "photo" in parse_overrides([one])]
    overrides = [one for one in overrides if one not in of_photo]
    if of_photo and isinstance(run, Model):
        raise RelightError("A loaded model keeps its photo pipeline. Give the photo.* settings to load().")
    if not (overrides or shadowed or clear or portraits):
        raise RelightError(
            "Name photos: captures with data.type=..., --shadowed and --clear, or --portraits."
        )
    if split not in _SPLITS:
        raise RelightError(f"There is no split `{split}` to score. {suggest(split, _SPLITS)}")
    if box is not None and not overrides:
        raise RelightError(
            "--box is the face's place in the frames of captures. Name them with data.type=..."
        )
    if ((labels or face_sheet) and not portraits) or (group_by != "group" and not labels):
        raise RelightError("--labels and --face-sheet need --portraits, and --group-by needs --labels.")
    pairs, singles = list_photos(shadowed, clear, portraits, only)
    groups = read_groups(Path(labels), group_by, singles) if labels else {}
    singles = sorted(groups, key=groups.__getitem__) or singles
    files = [path for paths in (*pairs, singles) for path in paths]
    _check_sheets([Path(path) for path in (sheet, face_sheet) if path is not None], files, force)
    captures, drawn = [], None
    if overrides:
        data = dataset_from([f"data.size={CAPTURE_SIZE}", *overrides], registry)
        splits = Splits(data)
        captures, size = splits.captures(split), data.config.crop_size
        if not captures:
            raise RelightError(f"The data has no `{split}` subjects. Choose another --split.")
        drawn = None if box is None else checked_box(box, size, "a frame")
    model = run if isinstance(run, Model) else load(run, of_photo, plugins=plugins)
    tally, count = _Tally(model, registry), len(captures) + len(pairs) + len(singles)
    with torch.no_grad(), seeded(model.device), progress("Scoring", count) as advance:
        for capture in captures:
            frames = data.load(capture)
            frames.check(capture.name)
            images = centre_crop(cover(frames.images, data.config.frame_size), size)
            for trials in (lamp_trials, even_trials):
                tally.add(trials(tally.relight, images, frames.lights, drawn))
            tally.add_shape(shape_trial(model, images, frames.lights, drawn))
            advance()
        for pair in pairs:
            first, second = (read_photo(path)[0] for path in pair)
            if first.shape != second.shape:
                raise RelightError(f"{pair[0]} and {pair[1]} differ in size. Crop them alike.")
            tally.add([shadow_trial(tally.relight, first, second)])
            advance()
        network = recogniser() if singles else None
        shown = {singles[(2 * row + 1) * len(singles) // (2 * FACES)] for row in range(FACES) if face_sheet}
        for path in singles:
            tally.add_portrait(path, groups.get(path), network, path in shown)
            advance()
    if sheet is not None and tally.examples:
        _save(Path(sheet), contact_sheet(tally.examples))
    if face_sheet is not None and tally.face_rows:
        _save(Path(face_sheet), stacked(tally.face_rows))
    leaks = [find_leak(model.seen, splits, split) if captures else None, find_photo_leak(model.seen, files)]
    return tally.summary() | {"pipeline": describe_pipeline(model)} | _marks(list(filter(None, leaks)))


def describe_pipeline(model: Model) -> dict[str, str]:
    """Return the name of each photo component, and a `digest` of their settings, their code and the core's.

    The settings themselves are left out, since they may hold paths and secrets, and scores may be published.
    """
    provenance = pipeline_provenance(model)
    return {kind: provenance[kind]["type"] for kind in PHOTO_KINDS} | {"digest": digest(provenance)[:8]}


def _check_sheets(sheets: list[Path], photos: list[Path], force: bool) -> None:
    for path in sheets:
        if path.suffix.lower() not in (".png", ".jpg"):
            raise RelightError(f"{path} must end in .png or .jpg.")
    if len({path.resolve() for path in sheets}) < len(sheets):
        raise RelightError("--sheet and --face-sheet name the same file. Give each its own.")
    check_outputs(sheets, set(map(identity, photos)), force)


def _save(path: Path, sheet: Image.Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_pixels(path, np.asarray(sheet), signed=True)


def _marks(leaks: list[Leak]) -> dict[str, Any]:
    """What the scores say of these leaks, under the keys that `evaluate` uses."""
    if not leaks:
        return {}
    cause = ", and ".join(leak.cause for leak in leaks)
    say(f"The model was {cause}, so these scores flatter it and are never ranked.")
    return {"leak": cause, "seen_in_training": [name for leak in leaks for name in leak.subjects]}


class _Tally:
    def __init__(self, model: Model, registry: Registry) -> None:
        self.relight = Relighter(model)
        self._dssim = choose("loss", {"type": "dssim"}, "dssim", registry, DEFAULT_PRESET).create()
        #: For each measure, the DSSIM of each trial's unchanged photo, its result and the control's.
        self._errors: dict[str, list[list[float]]] = defaultdict(list)
        #: Each capture's mean angular error in degrees.
        self._angles: list[float] = []
        #: The scores of the portraits under each label, or under None if there are no labels.
        self._faces: dict[str | None, list[FaceScores]] = defaultdict(list)
        self.face_rows: list[Image.Image] = []
        self.examples: dict[str, list[list[Tensor]]] = defaultdict(list)

    def add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            mask = None if trial.mask is None else trial.mask.expand(3, -1, -1, -1)
            errors = self._dssim(torch.stack([*trial.versions]), torch.stack([*trial.truths]), mask)
            self._errors[trial.measure].append(errors.tolist())
            photo, result, control = trial.versions
            images = [photo, result, trial.truths[1], control]
            self.examples[trial.measure].append(
                list(map(srgb_to_linear, images)) if trial.is_srgb else images
            )

    def add_shape(self, trial: list[Tensor] | None) -> None:
        if trial:
            photo, *normals = trial
            self._angles.append(float(angular_error(*normals).mean()))
            self.examples["shape"].append([photo, *(srgb_to_linear((each + 1) / 2) for each in normals)])

    def add_portrait(self, path: Path, group: str | None, network: Recogniser | None, is_shown: bool) -> None:
        photo = read_photo(path)[0]
        if (face := self.relight.find(photo)) is None:
            self._faces[group].append({})
            return
        scores, results = score_face(self.relight, photo, face, network)
        self._faces[group].append(scores)
        self.examples["cheeks"].append([cover(image, (128, 128)) for image in (photo, results[0])])
        if is_shown:
            self.face_rows.append(face_row([photo, *results], face, f"{path.name} {group or ''}"))

    def summary(self) -> dict[str, Any]:
        measures = {}
        for measure, errors in self._errors.items():
            unchanged, relit, control = map(fmean, zip(*errors, strict=True))
            measures[measure] = {
                "share": relit / unchanged if unchanged > 1e-6 else None,
                "control": control / unchanged if unchanged > 1e-6 else None,
                "dssim": relit,
                "unchanged": unchanged,
                "pairs": len(errors),
            }
        faces = [face for group in self._faces.values() for face in group]
        by_tone = np.array(sorted(filter(None, faces), key=lambda face: face["typology_angle"]))
        thirds = zip(_TONES, np.array_split(by_tone, len(_TONES)), strict=True)
        tones = {tone: list(group) for tone, group in thirds if len(group)}
        cheeks = {
            tone: {
                "delta_e": fmean(face["delta_e"] for face in group),
                "control": fmean(face["delta_e_control"] for face in group),
                "worst": max(face["delta_e"] for face in group),
                "photos": len(group),
            }
            for tone, group in tones.items()
        }
        found, angles = self.relight.found, self._angles
        shape = {"degrees": fmean(angles), "worst": max(angles), "captures": len(angles)} if angles else {}
        labelled = {label: group for label, group in self._faces.items() if label}
        return {
            "measures": measures,
            "shape": shape,
            "cheeks": cheeks,
            "portraits": likeness(faces, labelled or tones) if faces else {},
            "faces": {"found": sum(found), "photos": len(found)},
        }


def list_photos(
    shadowed: File | None, clear: File | None, portraits: File | None, only: str
) -> tuple[list[tuple[Path, Path]], list[Path]]:
    """The pairs with and without a shadow, and the portraits."""
    return _pairs(shadowed, clear), _photos(portraits, only) if portraits else []


def _photos(folder: File, only: str = "*") -> list[Path]:
    if not Path(folder).is_dir():
        raise RelightError(f"{folder} is not a folder. Give the folder that holds the photos.")
    paths = [
        path
        for path in sorted(Path(folder).rglob("*"))
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not path.name.startswith(".")
        and fnmatchcase(path.stem, only)
    ]
    if not paths:
        fix = (
            f"These are read: {' '.join(PHOTO_SUFFIXES)}." if only == "*" else f"No name fits --only {only}."
        )
        raise RelightError(f"{folder} holds no photos to score. {fix}")
    return paths


def _pairs(shadowed: File | None, clear: File | None) -> list[tuple[Path, Path]]:
    if shadowed is None and clear is None:
        return []
    if shadowed is None or clear is None:
        raise RelightError("--shadowed and --clear go together. Give both folders.")
    pairs = [(path, Path(clear, path.relative_to(shadowed))) for path in _photos(shadowed)]
    for path, partner in pairs:
        if not partner.is_file():
            raise RelightError(
                f"{path} has no partner {partner}. Give the two photos of a pair the same name."
            )
    return pairs

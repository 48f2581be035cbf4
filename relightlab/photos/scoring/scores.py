"""The call behind `relightlab.score_photos` and the command `score-photos`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relightlab.api import load
from relightlab.config.experiment import choose, dataset_from
from relightlab.config.loading import parse_overrides
from relightlab.console import progress, say
from relightlab.data.leakage import Leak, find_leak, find_photo_leak
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.images import read_photo, srgb_to_linear
from relightlab.imaging.resample import centre_crop, cover
from relightlab.interfaces.settings.presets import DEFAULT_PRESET
from relightlab.model import Model
from relightlab.photos.command.api import File
from relightlab.photos.command.files import PHOTO_SUFFIXES, check_outputs, identity
from relightlab.photos.components import pipeline_provenance
from relightlab.photos.inputs import checked_box
from relightlab.photos.scoring.measures import Relighter, Trial, even_trials, lamp_trials, shadow_trial
from relightlab.photos.scoring.sheet import contact_sheet
from relightlab.photos.scoring.skin import cheek_colour, typology_angle
from relightlab.physics import direction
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
    sheet: File | None = None,
    force: bool = False,
    plugins: Iterable[Plugin] = (),
) -> dict[str, Any]:
    """Score a run as `relight` uses it, by each measure whose photos are given.

    Each measure has a `control`: the score of a grey ramp towards the light, sent through the same photo pipeline.
    A model helps only where its share is clearly below both that and 1.

    Args:
        run: A run folder, `pretrained:NAME`, `hf://USER/REPO` or a loaded model.
        overrides: `data.*` settings name OLAT captures, and `photo.*` settings change the pipeline.
        split: The captures' subjects: val, test or all.
        box: The face's bounding box in the captures' frames, as left, top, width and height at `data.size`.
        shadowed: A folder of faces in an object's shadow.
        clear: A folder with the same photos without that shadow.
        portraits: A folder of faces in soft white light.
        only: A pattern for the names of the portraits to score.
        sheet: A PNG or JPEG file to write, with up to ten examples of each measure.
        force: Lets the sheet replace any file but a scored photo.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The `measures`, each with its DSSIM as a `share` of the unchanged photo's; the ΔE of the `cheeks` by skin
        tone; the number of `faces` found; and the `pipeline` that made the scores.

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
    pairs, singles = list_photos(shadowed, clear, portraits, only)
    files = [path for paths in (*pairs, singles) for path in paths]
    if sheet is not None:
        if Path(sheet).suffix.lower() not in (".png", ".jpg"):
            raise RelightError(f"{sheet} must end in .png or .jpg.")
        check_outputs([Path(sheet)], set(map(identity, files)), force)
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
            advance()
        for pair in pairs:
            first, second = (read_photo(path)[0] for path in pair)
            if first.shape != second.shape:
                raise RelightError(f"{pair[0]} and {pair[1]} differ in size. Crop them alike.")
            tally.add([shadow_trial(tally.relight, first, second)])
            advance()
        for path in singles:
            tally.add_portrait(read_photo(path)[0])
            advance()
    if sheet is not None and tally.examples:
        Path(sheet).parent.mkdir(parents=True, exist_ok=True)
        save_pixels(Path(sheet), np.asarray(contact_sheet(tally.examples)), signed=True)
    leaks = [find_leak(model.seen, splits, split) if captures else None, find_photo_leak(model.seen, files)]
    return tally.summary() | {"pipeline": describe_pipeline(model)} | _marks(list(filter(None, leaks)))


def describe_pipeline(model: Model) -> dict[str, str]:
    """Return the name of each photo component, and a `digest` of their settings, their code and the core's.

    The settings themselves are left out, since they may hold paths and secrets, and scores may be published.
    """
    provenance = pipeline_provenance(model)
    return {kind: provenance[kind]["type"] for kind in PHOTO_KINDS} | {"digest": digest(provenance)[:8]}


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
        #: Each portrait's typology angle, its ΔE and the control's.
        self._cheeks: list[tuple[float, ...]] = []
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

    def add_portrait(self, photo: Tensor) -> None:
        if (face := self.relight.find(photo)) is not None:
            [(_, *relit)] = self.relight(photo, [direction(0, 0)], face)
            before, results = cheek_colour(photo, face), list(map(fit_highlights, relit))
            changes = (float((cheek_colour(result, face) - before).norm()) for result in results)
            self._cheeks.append((typology_angle(before), *changes))
            self.examples["cheeks"].append([cover(image, (128, 128)) for image in (photo, results[0])])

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
        cheeks = {
            tone: {
                "delta_e": float(group[:, 1].mean()),
                "control": float(group[:, 2].mean()),
                "worst": float(group[:, 1].max()),
                "photos": len(group),
            }
            for tone, group in zip(_TONES, np.array_split(sorted(self._cheeks), len(_TONES)), strict=True)
            if len(group)
        }
        found = self.relight.found
        return {"measures": measures, "cheeks": cheeks, "faces": {"found": sum(found), "photos": len(found)}}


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

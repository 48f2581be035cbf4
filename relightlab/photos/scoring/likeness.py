"""Whether a relit portrait still shows the same person, and follows the new light: each face's scores, by group."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from torch import Tensor

from relightlab.data.faces import Face
from relightlab.imaging.colour import fit_highlights
from relightlab.photos.scoring.measures import Relighter
from relightlab.photos.scoring.recognition import Recogniser
from relightlab.photos.scoring.skin import (
    cheek_colour,
    side_ratio,
    skin_lightness,
    texture_kept,
    typology_angle,
)
from relightlab.physics import direction

#: The azimuths and elevations of the white lights under which each portrait is relit.
LIGHTS = ((0, 0), (0, 10), (35, 15), (-35, 15))
#: One face's scores by name, which are empty if the face was missed.
FaceScores = dict[str, float]


def score_face(
    relight: Relighter, photo: Tensor, face: Face, network: Recogniser | None
) -> tuple[FaceScores, list[Tensor]]:
    """The face's scores, and the photo under each of `LIGHTS`."""
    portrait, control = relight.portraits(photo, face)
    results = [fit_highlights(portrait.relight(direction(*angles))) for angles in LIGHTS]
    front, raised, right, left = results
    colour, ramp = cheek_colour(photo, face), fit_highlights(control.relight(direction(0, 0)))
    scores = {
        "typology_angle": typology_angle(colour),
        "delta_e": float((cheek_colour(front, face) - colour).norm()),
        "delta_e_control": float((cheek_colour(ramp, face) - colour).norm()),
        "lightness_change": skin_lightness(raised, face) - skin_lightness(photo, face),
        "light_response": side_ratio(right, face) - side_ratio(left, face),
    }
    scores["texture"], scores["texture_correlation"] = texture_kept(photo, front, face)
    if network:
        scores["identity_frontal"], scores["identity_side"] = network.distances(photo, [raised, right], face)
    if "confidence" in relight.model.specs:
        scores["confidence"] = float(portrait.layers(direction(0, 0))["confidence"].mean())
        scores["unsure"] = float(scores["confidence"] < 0.5)
    return scores, results


def likeness(faces: Sequence[FaceScores], groups: Mapping[str, Sequence[FaceScores]]) -> dict[str, Any]:
    """The scores of all faces and of each group, and `skin_tone`: the range of the groups' changes of L*."""
    by_group = {name: _summary(members) for name, members in groups.items()}
    changes = [group["lightness_change"] for group in by_group.values() if "lightness_change" in group]
    gap = max(changes) - min(changes) if len(changes) > 1 else None
    return {"skin_tone": gap, "all": _summary(faces), "groups": by_group}


def _summary(faces: Sequence[FaceScores]) -> dict[str, float]:
    found = [face for face in faces if face]
    summary: dict[str, float] = {"photos": len(faces), "missed": len(faces) - len(found)}
    if found:
        summary |= {name: fmean(face[name] for face in found) for name in found[0]}
        textures = [face["texture"] for face in found]
        summary |= {"texture_worst": min(textures), "texture_strongest": max(textures)}
    if len(found) > 1:
        summary["lightness_change_se"] = stdev(face["lightness_change"] for face in found) / len(found) ** 0.5
    return summary

"""The silent faults of a capture: lights that are mirrored or out of order, and a wrong gamma."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.capture.axes import axes_matrix, axes_text
from relightlab.capture.diagnostics import Diagnostics
from relightlab.capture.filenames import short_list
from relightlab.capture.numbering import Misnumbering
from relightlab.data import Frames, linear_to_srgb, srgb_to_linear

#: With fewer lights, a Lambertian fit explains any images.
MIN_LIGHTS = 8
_MIN_PIXELS = 100
# docs/guides/captures.md has the measurements behind these limits.
_MIN_CORRELATION = 0.25
_BETTER_ORDER = 0.75
_BETTER_THAN_NUMBERS = 0.9
_BETTER_LIGHT = 5.0
_FAR_APART = 0.966  # cos 15°
_BETTER_AXES = 0.25
_BETTER_GAMMA = 0.9
_MISFIRED = 0.1
_EXACT = 0.004
# Sound captures can pass some of the limits above, so a fault is sure only past these.
_SURE_LIGHTS = 12
_SURE_GAMMA = 0.85
_SURE_SHUFFLE = 0.5


@dataclass(frozen=True)
class Fault:
    #: `numbers`, `order`, `axes`, `gamma`, `black` or `flat`; as a remark, `dark`.
    kind: str
    message: str
    frames: tuple[int, ...] = ()
    #: Whether no sound capture would give this finding. Training and scoring stop at such a fault.
    sure: bool = False


@dataclass
class Verdict:
    """What `examine` found in a capture.

    Example:
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import examine
        >>> verdict = examine(Frames(torch.zeros(3, 3, 8, 8), torch.eye(3), ["right", "top", "front"]))
        >>> verdict.faults[0].message
        'Every frame is black. Check the files and the ambient frame.'
    """

    #: What is wrong. Each fault has a `kind`, a `message` and whether it is `sure`.
    faults: list[Fault] = field(default_factory=list)
    #: The share of the light that a Lambertian fit leaves over; None where the lights could not be judged.
    unexplained: float | None = None
    #: What is worth knowing, but no setting puts right.
    remarks: list[Fault] = field(default_factory=list)


def examine(frames: Frames, axes: str | None = "x,y,z", numbers: Misnumbering | None = None) -> Verdict:
    """Look for lights that are mirrored or out of order, and for a wrong gamma, by fitting a Lambertian surface.

    Args:
        frames: The capture. With fewer than 8 lights, only black frames, misnumbered frames and lights that lie in one
            plane are found.
        axes: The `axes` setting that its lights were read with, or None if its dataset has no such setting.
        numbers: What `Layout.misnumbering` says of the capture.

    Returns:
        The faults, each with a message that says how to put it right.

    Example:
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import examine
        >>> from relightlab.physics import direction, lambert
        >>> y, x = torch.meshgrid(torch.linspace(1, -1, 48), torch.linspace(-1, 1, 48), indexing="ij")
        >>> normals = torch.stack([x, y, (1 - x * x - y * y).clamp(min=0).sqrt()])
        >>> mask = (x * x + y * y < 1)[None].float()
        >>> lights = torch.stack([direction(a, e) for a in (-45, -15, 15, 45) for e in (-30, 0, 30)])
        >>> images = (0.8 * lambert(normals, lights) * mask).expand(-1, 3, -1, -1)
        >>> names = [f"{index:02}" for index in range(12)]
        >>> examine(Frames(images, lights, names, mask)).faults
        []
        >>> mirrored = lights * torch.tensor([1, -1, 1])
        >>> examine(Frames(images, mirrored, names, mask)).faults[0].message
        'The lights are mirrored in y. Set data.axes=x,-y,z; ...'
    """
    if frames.images.max() <= 0:
        return Verdict(
            [Fault("black", "Every frame is black. Check the files and the ambient frame.", sure=True)]
        )
    spread = torch.linalg.svdvals(F.normalize(frames.lights.float(), dim=1))
    is_flat = spread[-1] < 0.01 * spread[0]
    diagnostics = Diagnostics(frames)
    can_judge = not is_flat and len(frames.lights) >= MIN_LIGHTS and len(diagnostics.grey) >= _MIN_PIXELS
    if numbers and not (can_judge and _order_beats_numbers(diagnostics, numbers)):
        message = (
            f"The frames' numbers disagree with the light table: {numbers.problem}. "
            "Restore the missing frame, or name each frame in the table."
        )
        return Verdict([Fault("numbers", message, sure=True)])
    if is_flat:
        return Verdict(
            [Fault("flat", "The lights lie in one plane, so they fix no normals. Check the table.")]
        )
    if not can_judge:
        return Verdict()
    unexplained = diagnostics.residual(diagnostics.lights)
    # A fit to lights in the wrong order says nothing about the axes or the gamma.
    if fault := _order_fault(diagnostics, frames.names, unexplained):
        return Verdict([fault], unexplained)
    dark = diagnostics.brightness() < _MISFIRED
    faults = (
        _gamma_fault(diagnostics) or _swap_fault(diagnostics, frames.names, dark),
        _axes_fault(diagnostics, axes),
    )
    remarks = [_dark_frames(dark, frames.names)] if dark.any() else []
    return Verdict([fault for fault in faults if fault], unexplained, remarks)


def _order_beats_numbers(diagnostics: Diagnostics, numbers: Misnumbering) -> bool:
    """Whether the frames fit the lights that they take clearly better than those their numbers point to."""
    rows = {frame: row for frame, row in enumerate(numbers.rows) if row is not None}
    if len(rows) < MIN_LIGHTS - 1:
        return False
    subset = diagnostics.subset(list(rows))
    by_number = subset.residual(diagnostics.lights[list(rows.values())])
    return subset.residual(subset.lights) < _BETTER_THAN_NUMBERS * by_number


def _dark_frames(dark: Tensor, names: list[str]) -> Fault:
    frames = dark.nonzero()[:, 0].tolist()
    message = f"Nearly black, as if the light had not fired: {short_list([names[i] for i in frames])}."
    return Fault("dark", message, tuple(frames))


def _order_fault(diagnostics: Diagnostics, names: list[str], unexplained: float) -> Fault | None:
    steps = torch.arange(len(names))
    as_text = torch.tensor(sorted(range(len(names)), key=names.__getitem__))
    orders = {
        "each frame takes the next frame's light": steps.roll(-1),
        "each frame takes the previous frame's light": steps.roll(1),
        "the table is read from its end": steps.flip(0),
        "the table follows the names sorted as text, 10 before 2": as_text.argsort(),
    }
    error, how = min((diagnostics.residual(diagnostics.lights[order]), how) for how, order in orders.items())
    fix = "Correct the light table's order, or name each frame in it."
    if error < _BETTER_ORDER * unexplained and unexplained > _EXACT:
        gain = f"{error:.0%} of the light is unexplained, not {unexplained:.0%}"
        return Fault("order", f"The lights are out of order: if {how}, {gain}. {fix}", sure=True)
    if diagnostics.rank_correlation() < _MIN_CORRELATION:
        sure = len(names) >= _SURE_LIGHTS and diagnostics.rank3_residual() < _SURE_SHUFFLE * unexplained
        message = f"The lights are out of order: frames with near lights do not look alike. {fix}"
        return Fault("order", message, sure=sure)
    return None


def _swap_fault(diagnostics: Diagnostics, names: list[str], dark: Tensor) -> Fault | None:
    mismatches, shown = diagnostics.mismatches()
    directions = F.normalize(diagnostics.lights, dim=1)
    own, (best, other) = mismatches.diagonal(), mismatches.min(1)
    informative = shown > 0.3  # a light behind the subject leaves too little to judge
    wrong = (own > _BETTER_LIGHT * best) & (own > 2 * own[informative].median())
    wrong &= ((directions * directions[other]).sum(1) < _FAR_APART) & informative & informative[other] & ~dark
    if not wrong.any():
        return None
    frames = wrong.nonzero()[:, 0].tolist()
    pairs = short_list([f"{names[i]} fits the light of {names[other[i]]}" for i in frames])
    message = f"Some lights are out of order: {pairs}. Correct their lines in the table."
    # A shadow can make one frame look like another light's, but it does not swap two.
    sure = len(frames) > 2 or any(other[other[i]] == i for i in frames)
    return Fault("order", message, tuple(frames), sure)


def _axes_fault(diagnostics: Diagnostics, axes: str | None) -> Fault | None:
    costs = diagnostics.axes_costs()
    cost, matrix = min(costs, key=lambda entry: entry[0] + _BETTER_AXES * (not entry[1].diagonal().all()))
    if not cost < costs[0][0] - _BETTER_AXES:
        return None
    mirrored = [axis for axis, sign in zip("xyz", matrix.diagonal(), strict=True) if sign < 0]
    is_mirror = matrix.diagonal().all()
    what = f"are mirrored in {' and '.join(mirrored)}" if is_mirror else "have their axes exchanged"
    doubt = ", unless the subject is hollow" if mirrored == ["x", "y"] else ""
    if axes is None:
        fix = f"Turn each (x, y, z) into ({axes_text(matrix)})."
    else:
        fix = (
            f"Set data.axes={axes_text(matrix @ axes_matrix(axes))}; "
            "with `cameras` in the manifest, check their poses and `camera_axes`."
        )
    return Fault("axes", f"The lights {what}{doubt}. {fix}", sure=not doubt)


def _gamma_fault(diagnostics: Diagnostics) -> Fault | None:
    def encode(values: Tensor) -> Tensor:  # sRGB's curve, carried on above 1
        return linear_to_srgb(values) + values.clamp(min=1) ** (1 / 2.4) - 1

    own = diagnostics.curve_error(torch.clone, torch.clone)
    error, encoding, what = min(
        (diagnostics.curve_error(srgb_to_linear, encode), "srgb", "still hold sRGB's curve"),
        (diagnostics.curve_error(encode, srgb_to_linear), "linear", "were linear before they were decoded"),
    )
    if not (own > _EXACT and error < _BETTER_GAMMA * own):
        return None
    return Fault(
        "gamma",
        f"The gamma is wrong: the frames fit better if they {what} (error {error:.1%}, not {own:.1%}). "
        f"Set data.encoding={encoding}.",
        sure=len(diagnostics.lights) >= _SURE_LIGHTS and error < _SURE_GAMMA * own,
    )

"""A capture is one subject, seen by one camera, under many lights."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.interfaces.layers import Layers


@dataclass(frozen=True)
class Capture:
    """A capture as a dataset lists it, before any pixel is read.

    A capture is one subject, seen by one camera, under many lights: a set of OLAT (one light at a time) frames.

    Example:
        >>> from pathlib import Path
        >>> from relightlab import Capture
        >>> files = tuple(sorted(Path("CroppedYale/yaleB01").glob("*A*E*.pgm")))
        >>> capture = Capture("anna", "anna/smile", files, groups={"skin_tone": "V-VI"})
        >>> capture.subject, capture.files[0].suffix
        ('anna', '.pgm')
    """

    #: Splits keep a subject's captures together.
    subject: str
    #: Unique within the dataset, such as "anna/smile/cam2".
    name: str
    #: Every file that loading reads, a shared light table too. The cache follows these and `version`. With neither,
    #: every run reads the capture anew.
    files: tuple[Path, ...] = ()
    #: Text that changes when anything else that decides the pixels or the lights does.
    version: str = ""
    #: Scores are also reported by each of these, such as {"skin_tone": "V-VI"}.
    groups: dict[str, str] = field(default_factory=dict)
    #: Captures that share this text show one moment from different cameras, such as "anna/smile".
    scene: str = ""
    #: The version and files by which runs of an earlier release knew it, where those were others.
    format_1: tuple[str, tuple[Path, ...]] | None = None
    #: How many frames it has, if that is known. A run whose frames would not fit the cache is then refused unread.
    frame_count: int = 0
    #: Ordinary photos that its frames were made from. A model that trains on it has seen them.
    photos: tuple[Path, ...] = ()


@dataclass
class Frames:
    """A capture's pixels, lights and ground truth, as `Dataset.load` returns them.

    Example:
        >>> import torch
        >>> from relightlab import Frames
        >>> frames = Frames(torch.rand(3, 3, 16, 16), torch.eye(3), ["right", "top"])
        >>> frames.check("anna")
        Traceback (most recent call last):
        relightlab.errors.RelightError: Capture anna has 3 frames but 2 names.
    """

    images: Tensor  # (K, 3, H, W), linear, where 1 is white
    lights: Tensor  # (K, 3), in camera space: direction × an intensity near 1, not a position
    names: list[str]  # the names of the K frames
    mask: Tensor | None = None  # (1, H, W), from 0 to 1: where losses and scores are taken
    #: The capture's ground truth: images (C, H, W) such as `albedo` and `normals`, or other tensors. Without
    #: those two, photometric stereo gives them.
    truth: Layers = field(default_factory=dict)
    #: Each frame's ground truth, (K, C, H, W), such as `visibility`.
    frame_truth: Layers = field(default_factory=dict)

    @classmethod
    def photo(
        cls, image: Tensor, name: str, mask: Tensor | None = None, truth: Layers | None = None
    ) -> "Frames":
        """Make the frames of one photo whose light is not known. Such data can be one of `train.sources`.

        Args:
            image: The photo in linear light, (3, H, W).
            name: The name of its only frame.
            mask: Where losses are taken, (1, H, W).
            truth: Its ground truth by name, such as `landmarks`, (N, 2).

        Returns:
            One frame, whose light is zero.
        """
        return cls(image[None], torch.zeros(1, 3), [name], mask, truth or {})

    @property
    def is_photo(self) -> bool:
        return len(self.images) == 1 and not self.lights.any()

    def check(self, capture: str) -> None:
        """Raise a RelightError that names `capture` if the parts do not fit together."""
        for name, value in {
            "images": self.images,
            "lights": self.lights,
            **self.truth,
            **self.frame_truth,
        }.items():
            if not isinstance(value, Tensor) or (
                name in ("images", "lights") and not value.is_floating_point()
            ):
                raise RelightError(f"Capture {capture}: {name} must be a torch tensor of floats.")
        if self.images.dim() != 4 or self.images.shape[1] != 3:
            raise RelightError(
                f"Capture {capture}: images has shape {tuple(self.images.shape)}, not (K, 3, H, W)."
            )
        count, size = len(self.images), tuple(self.images.shape[-2:])
        shapes = {"images": (self.images, (count, 3, *size)), "lights": (self.lights, (count, 3))}
        if self.mask is not None:
            shapes["mask"] = (self.mask, (1, *size))
        for name, (tensor, shape) in shapes.items():
            if tensor.shape != shape:
                raise RelightError(f"Capture {capture}: {name} has shape {tuple(tensor.shape)}, not {shape}.")
            if not tensor.isfinite().all():
                raise RelightError(f"Capture {capture}: {name} holds values that are not finite.")
        if len(self.names) != count:
            raise RelightError(f"Capture {capture} has {count} frames but {len(self.names)} names.")
        if count < 3 and not self.is_photo:
            raise RelightError(f"Capture {capture} has {count} frames. Add frames up to 3, or remove it.")
        if self.mask is not None and not self.mask.any():
            raise RelightError(
                f"Capture {capture} has an empty mask. Make the subject white, or remove the mask."
            )


def split_by_scope(tensors: Layers) -> tuple[Layers, Layers]:
    """Return the `truth` and the `frame_truth` of a file that names them `capture/NAME` and `frame/NAME`."""
    truth, frame_truth = (
        {key.removeprefix(scope): value for key, value in tensors.items() if key.startswith(scope)}
        for scope in ("capture/", "frame/")
    )
    return truth, frame_truth

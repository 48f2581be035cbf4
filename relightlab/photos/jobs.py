"""Relighting one file: a photo, an animated photo or a video."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

import torch
from torch import Tensor

from relightlab.console import progress, say
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.exif import read_exif
from relightlab.imaging.images import Encoding, read_bits, read_profile
from relightlab.photos.animations import Animation, Frame, is_animated
from relightlab.photos.backdrop import Backdrop, Background, Room
from relightlab.photos.inputs import Place, as_lighting, as_places, face_index, no_face
from relightlab.photos.outputs import fit_highlights, layer_files, write_bands, write_layers
from relightlab.photos.overwriting import source_tag
from relightlab.photos.planning import is_video
from relightlab.photos.portrait import Portrait, Result
from relightlab.photos.stages import ahead, half_the_threads
from relightlab.photos.targets import Target
from relightlab.photos.tracking import FaceTracker
from relightlab.photos.video import Video, write_movie

#: A video is refused if so many frames at its start show no face.
_FIRST_FRAMES = 250
#: A frame, its faces, and the number of the one to relight.
_Tracked = tuple[Frame, Place | Sequence[Place] | None, int | None]
#: A relit frame, whose bands are made as they are asked for, with its time and duration.
_Rendered = tuple[Result, Fraction, Fraction]
_Item = TypeVar("_Item")


@dataclass(kw_only=True)
class Job:
    """The options of `relight`, read and checked. `background` is that of a frame without a face."""

    portrait: Callable[..., Portrait]
    target: Target
    even: float
    strength: float
    view: Sequence[float] | None
    box: Place | Sequence[Place] | None
    face: int | None
    backdrop: Tensor | Literal["envmap"] | None
    background: Background
    rate: Fraction
    layer_suffix: str
    encoding: Encoding
    keep_location: bool
    check_outputs: Callable[..., None]

    def do(self, path: Path | Array, out: Path, layers: Path | None) -> list[Path]:
        tag = source_tag(path)
        if isinstance(path, Path) and is_video(path):
            if layers is not None:
                raise RelightError(f"--layers takes photos, and {path} is a video. Leave the option out.")
            self._video((Animation if is_animated(path) else Video)(path, self.encoding), out, tag)
            return [out]
        portrait = self.portrait(path, box=self.box, face=self.face)
        if self.target.motion:
            out.parent.mkdir(parents=True, exist_ok=True)
            frames = (
                (self._result(portrait, index), index / self.rate, 1 / self.rate)
                for index in range(self.target.frames)
            )
            write_movie(
                out, self._checked(_joined(frames, self.target.frames), path, out), self.rate, tag=tag
            )
            return [out]
        (bands, alpha), files = self._result(portrait, 0), []
        if layers is not None:
            found = portrait.layers(self.target.at(0), self.view, even=self.even) | {
                "mask": portrait.layer_mask()
            }
            files = layer_files(portrait, found, layers, self.layer_suffix)
            self.check_outputs(files, source=path)
            if out.resolve() in [file.resolve() for file in files]:
                raise RelightError(f"{out} is also the name of a layer. Choose another --out.")
            write_layers(portrait, found, layers, self.layer_suffix, tag)
        out.parent.mkdir(parents=True, exist_ok=True)
        size = portrait.size
        profile = read_profile(path) if isinstance(path, Path) and self.encoding == "auto" else None
        del (
            portrait
        )  # so that a large photo is freed with its last band, before the encoder copies the result
        exif, bits = read_exif(path, self.keep_location), read_bits(path) if isinstance(path, Path) else 32
        bands = self._checked(bands, path, out)
        write_bands(out, bands, size, tag=tag, alpha=alpha, profile=profile, exif=exif, bits=bits)
        return [out, *files]

    def _checked(self, parts: Iterable[_Item], source: Path | Array, out: Path) -> Iterator[_Item]:
        """The parts of a result, and then a last look at `out`, which another command may have written meanwhile."""
        yield from parts
        self.check_outputs([out], source=source)

    def _result(self, portrait: Portrait, index: int) -> Result:
        light, backdrop = self.target.at(index), self._backdrop(portrait.size, index)
        return portrait.result(light, self.view, even=self.even, strength=self.strength, backdrop=backdrop)

    def _backdrop(self, size: tuple[int, int], index: int) -> Tensor | None:
        if isinstance(self.backdrop, str):
            return self.target.map_view(index, size)
        return self.backdrop

    def _video(self, video: Video | Animation, out: Path, tag: str) -> None:
        """One thread decodes and tracks, one runs the model, and this one joins the parts and writes."""
        tracker = None if as_places(self.box) else FaceTracker(self.face)
        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            half_the_threads(),
            ahead(self._tracked(video, tracker), 3) as tracked,
            ahead(self._rendered(tracked), 2) as rendered,
        ):
            frames = self._checked(_joined(rendered, video.length), video.path, out)
            write_movie(out, frames, video.rate, video, tag)
        if tracker and tracker.misses:
            say(f"There was no face to relight in {tracker.misses} of the frames of {video.path}.")

    def _tracked(self, video: Video | Animation, tracker: FaceTracker | None) -> Iterator[_Tracked]:
        count = 0
        for count, frame in enumerate(video, start=1):
            yield frame, *(tracker(frame.image) if tracker else (self.box, self.face))
            if tracker and count == _FIRST_FRAMES:
                self._check_faces(tracker, f"the first {_FIRST_FRAMES} frames of {video.path}")
        if not count:
            raise RelightError(f"{video.path} has no frames. Replace or remove it.")
        if tracker:
            self._check_faces(tracker, str(video.path))

    def _check_faces(self, tracker: FaceTracker, name: str) -> None:
        if not tracker.most:
            raise no_face(name)
        if self.face is not None:
            face_index(self.face, tracker.most, name)

    def _rendered(self, tracked: Iterable[_Tracked]) -> Iterator[_Rendered]:
        portrait, room = None, Room(self.background)
        for index, ((image, seconds, duration, alpha), box, face) in enumerate(tracked):
            alpha = None if alpha is None else alpha[None] / 255
            if as_places(box):
                portrait = self.portrait(image, box=box, face=face, previous=portrait)
                portrait.alpha = alpha
                result, room = self._result(portrait, index), portrait.room
            else:
                bands = iter([self._without_people(image, room, index)])
                result = Result(bands, alpha if self.backdrop is None else None)
            yield result, seconds, duration

    def _without_people(self, image: Tensor, room: Room, index: int) -> Tensor:
        """The whole frame is backdrop, so the wall does not change when someone leaves."""
        size = image.shape[1], image.shape[2]
        if (backdrop := self._backdrop(size, index)) is not None:
            return Backdrop(backdrop, size).band()
        return image * room.gain(as_lighting(self.target.at(index)), self.even, self.strength)


def _joined(frames: Iterable[_Rendered], count: int) -> Iterator[Frame]:
    with progress("Frames", count) as advance:
        for (bands, alpha), seconds, duration in frames:
            alpha = None if alpha is None else (255 * alpha[0]).round().byte()
            yield Frame(torch.cat([fit_highlights(band) for band in bands], 1), seconds, duration, alpha)
            advance()

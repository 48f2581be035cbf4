"""Relighting one file: a photo, an animated photo or a video."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from torch import Tensor

from relightlab.console import progress, say
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.exif import read_exif
from relightlab.imaging.images import Encoding, read_profile
from relightlab.photos.backdrop import Backdrop, Background, Room
from relightlab.photos.inputs import Place, as_lighting, face_index, no_face
from relightlab.photos.outputs import fit_highlights, layer_files, write_bands, write_layers
from relightlab.photos.planning import is_video
from relightlab.photos.portrait import Portrait
from relightlab.photos.targets import Target
from relightlab.photos.tracking import FaceTracker, search
from relightlab.photos.video import Frame, Video, write_movie

#: A video's first face is looked for in every tenth of so many frames.
_FIRST_FRAMES = 250
_Result = TypeVar("_Result")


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
    check_outputs: Callable[[Iterable[Path]], None]

    def do(self, path: Path | Array, out: Path, layers: Path | None) -> list[Path]:
        if isinstance(path, Path) and is_video(path):
            if layers is not None:
                raise RelightError(f"--layers takes photos, and {path} is a video. Leave the option out.")
            self._video(Video(path, self.encoding), out)
            return [out]
        portrait = self.portrait(path, box=self.box, face=self.face)
        if self.target.motion:
            out.parent.mkdir(parents=True, exist_ok=True)
            write_movie(out, self._animated(portrait), self.rate)
            return [out]
        bands, files = self._relit(portrait.bands, portrait.photo, 0), []
        if layers is not None:
            found = portrait.layers(self.target.at(0), self.view, even=self.even) | {
                "mask": portrait.layer_mask()
            }
            files = layer_files(portrait, found, layers, self.layer_suffix)
            self.check_outputs(files)
            if out.resolve() in [file.resolve() for file in files]:
                raise RelightError(f"{out} is also the name of a layer. Choose another --out.")
            write_layers(portrait, found, layers, self.layer_suffix)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_bands(
            out,
            bands,
            portrait.photo.shape[1:],
            alpha=portrait.alpha if self.view is None and self.backdrop is None else None,
            profile=read_profile(path) if isinstance(path, Path) and self.encoding == "auto" else None,
            exif=read_exif(path, self.keep_location),
        )
        return [out, *files]

    def _relit(self, call: Callable[..., _Result], photo: Tensor, index: int) -> _Result:
        backdrop = self._backdrop(photo, index)
        return call(
            self.target.at(index), self.view, even=self.even, strength=self.strength, backdrop=backdrop
        )

    def _backdrop(self, photo: Tensor, index: int) -> Tensor | None:
        if isinstance(self.backdrop, str):
            return self.target.map_view(index, (photo.shape[1], photo.shape[2]))
        return self.backdrop

    def _animated(self, portrait: Portrait) -> Iterator[Frame]:
        with progress("Frames", self.target.frames) as advance:
            for index in range(self.target.frames):
                yield Frame(
                    fit_highlights(self._relit(portrait.relight, portrait.photo, index)), index / self.rate
                )
                advance()

    def _video(self, video: Video, out: Path) -> None:
        tracker = None
        if self.box is None:
            self._check_faces(video)
            tracker = FaceTracker(self.face)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_movie(out, self._frames(video, tracker), video.rate, video)
        if tracker and tracker.misses:
            say(f"{tracker.misses} frames of {video.path} showed no face to relight.")

    def _check_faces(self, video: Video) -> None:
        most, name = 0, f"the first {_FIRST_FRAMES} frames of {video.path}"
        for image, _ in islice(video, 0, _FIRST_FRAMES, 10):
            if (most := max(most, len(search(image)))) >= max(1, self.face or 1):
                break
        if not most:
            raise no_face(name)
        face_index(1 if self.face is None else self.face, most, str(video.path))

    def _frames(self, video: Video, tracker: FaceTracker | None) -> Iterator[Frame]:
        portrait, room, index = None, Room(self.background), -1
        with progress("Frames", video.length) as advance:
            for index, (image, seconds) in enumerate(video):
                box, face = tracker(image) if tracker else (self.box, self.face)
                if tracker and not box:
                    relit = self._without_people(image, room, index)
                else:
                    portrait = self.portrait(image, box=box, face=face, previous=portrait)
                    relit, room = self._relit(portrait.relight, image, index), portrait.room
                yield Frame(fit_highlights(relit), seconds)
                advance()
        if index < 0:
            raise RelightError(f"{video.path} has no frames. Replace or remove it.")

    def _without_people(self, image: Tensor, room: Room, index: int) -> Tensor:
        """The whole frame is backdrop, so the wall does not change when someone leaves."""
        if (backdrop := self._backdrop(image, index)) is not None:
            return Backdrop(backdrop, (image.shape[1], image.shape[2])).band()
        return image * room.gain(as_lighting(self.target.at(index)), self.even, self.strength)

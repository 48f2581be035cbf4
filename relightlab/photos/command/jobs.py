"""Relighting one file: a photo, a photo under a moving light, or a video."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import torch

from relightlab.console import progress, say
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.movies import is_movie, open_movie, write_movie
from relightlab.imaging.movies.animations import Animation
from relightlab.imaging.movies.frames import Frame
from relightlab.imaging.movies.videos import Video
from relightlab.imaging.results import write_result
from relightlab.model import Model
from relightlab.photos.command.files import result_tag
from relightlab.photos.command.layers import layer_files, write_layers
from relightlab.photos.portrait import Portrait
from relightlab.photos.video import Look, relit_frames

_Part = TypeVar("_Part")


@dataclass(kw_only=True)
class Job:
    """What `relight` does to each of its files."""

    model: Model
    #: The keyword arguments of each Portrait.
    options: dict[str, Any]
    look: Look
    #: How many frames a photo becomes under a moving light, or None if the light stands still.
    frames: int | None
    rate: Fraction
    layer_suffix: str
    keep_location: bool
    check_outputs: Callable[..., None]

    def do(self, source: Path | Array, out: Path, layers: Path | None) -> list[Path]:
        """Relight `source` into `out`, and its layers into the folder `layers`. Returns the files written."""
        if isinstance(source, Path) and is_movie(source):
            if layers is not None:
                raise RelightError(f"--layers takes photos, and {source} is a video. Leave the option out.")
            movie = open_movie(source, self.options["encoding"])
            frames = relit_frames(self.model, movie, str(source), self.look, **self.options)
            return self._write_movie(source, out, frames, movie.length, movie)
        if self.frames:
            frames = self._under_moving_light(Portrait(self.model, source, **self.options), self.frames)
            return self._write_movie(source, out, frames, self.frames)
        return self._write_still(source, out, layers)

    def do_folder(self, results: Sequence[tuple[Path, Path]], layers: Path | None) -> list[Path]:
        """Relight each file into its result, and raise an error only at the end if some were bad."""
        written, failed = [], []
        for path, result in results:
            try:
                written += self.do(path, result, layers and layers / path.name)
                say(f"Relit {path.name}")
            except (RelightError, OSError) as error:
                say(f"Skipped {path.name}: {error}")
                failed.append(path.name)
        if failed:
            done = f" The other {len(results) - len(failed)} are in {written[0].parent}." if written else ""
            raise RelightError(
                f"{len(failed)} of {len(results)} files were not relit: {', '.join(failed)}.{done}"
            )
        return written

    def _write_still(self, source: Path | Array, out: Path, folder: Path | None) -> list[Path]:
        portrait, tag = Portrait(self.model, source, **self.options), result_tag(source, self.model)
        look = self.look(0, portrait.size)
        (bands, alpha), files = portrait.result(**look), []
        if folder is not None:
            layers = portrait.layers(look["target"], look["view"], even=look["even"])
            files = layer_files(portrait, layers, folder, self.layer_suffix)
            self.check_outputs(files, source=source)
            if out.resolve() in [file.resolve() for file in files]:
                raise RelightError(f"{out} is also the name of a layer. Choose another --out.")
            write_layers(portrait, layers, folder, self.layer_suffix, tag)
        del portrait  # so that a large photo is freed with its last band
        out.parent.mkdir(parents=True, exist_ok=True)
        bands = self._checked(bands, source, out)
        write_result(out, bands, alpha, source, tag, self.options["encoding"], self.keep_location)
        return [out, *files]

    def _under_moving_light(self, portrait: Portrait, count: int) -> Generator[Frame]:
        for index in range(count):
            bands, alpha = portrait.result(**self.look(index, portrait.size))
            yield Frame(torch.cat([*bands], 1), index / self.rate, 1 / self.rate, alpha)

    def _write_movie(
        self,
        source: Path | Array,
        out: Path,
        frames: Generator[Frame],
        count: int,
        original: Video | Animation | None = None,
    ) -> list[Path]:
        out.parent.mkdir(parents=True, exist_ok=True)
        with closing(frames), closing(_fitted(frames, count)) as fitted:
            write_movie(out, self._checked(fitted, source, out), original, result_tag(source, self.model))
        return [out]

    def _checked(self, parts: Iterable[_Part], source: Path | Array, out: Path) -> Iterator[_Part]:
        """Yield the parts of a result, and then check `out` again: another command may have written it meanwhile."""
        yield from parts
        self.check_outputs([out], source=source)


def _fitted(frames: Iterable[Frame], count: int) -> Generator[Frame]:
    """Roll off each frame's highlights, and show the progress."""
    with progress("Frames", count) as advance:
        for frame in frames:
            yield frame._replace(image=fit_highlights(frame.image))
            advance()

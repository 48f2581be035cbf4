"""Relighting the frames of a video or an animated image."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from relightlab.console import say
from relightlab.imaging.movies.frames import Frame
from relightlab.model import Model
from relightlab.photos.body import Room
from relightlab.photos.components import components_of
from relightlab.photos.composite import covering
from relightlab.photos.inputs import Place, as_lighting, as_places, face_index, no_face
from relightlab.photos.portrait import Portrait, Result
from relightlab.photos.tracking import FaceTracker
from relightlab.utils.hardware import torch_threads

#: The arguments of `Portrait.result` for a frame, from its index and its (H, W).
Look = Callable[[int, tuple[int, int]], dict[str, Any]]
#: A frame, its faces, and the number of the one to relight.
_Tracked = tuple[Frame, Place | Sequence[Place] | None, int | None]
_Item = TypeVar("_Item")
#: A video is refused if so many frames at its start show no face.
_FIRST_FRAMES = 250


def relit_frames(
    model: Model,
    frames: Iterable[Frame],
    name: str,
    look: Look,
    *,
    box: Place | Sequence[Place] | None,
    face: int | None,
    **options: Any,
) -> Generator[Frame]:
    """Relight the frames of the video that messages call `name`. The keyword arguments are those of a Portrait.

    One thread decodes and tracks, one runs the model, and the caller's composites.
    """
    if options["background"] == "auto":
        options["background"] = "relight" if options["mask"] is None and face is None else "keep"
    faces = (
        ((frame, box, face) for frame in frames) if as_places(box) else _tracked(model, frames, face, name)
    )
    with (
        torch_threads(torch.get_num_threads() // 2),  # for each of two busy stages
        _ahead(faces, 3) as tracked,
        _ahead(_rendered(model, tracked, look, options), 2) as relit,
    ):
        for frame, (bands, alpha) in relit:
            yield frame._replace(image=torch.cat([*bands], 1), alpha=alpha)


def _tracked(model: Model, frames: Iterable[Frame], face: int | None, name: str) -> Iterator[_Tracked]:
    tracker = FaceTracker(face, components_of(model).detector)
    for count, frame in enumerate(frames, start=1):
        yield frame, *tracker(frame.image)
        if count == _FIRST_FRAMES:
            _check_faces(tracker, face, f"the first {_FIRST_FRAMES} frames of {name}")
    _check_faces(tracker, face, name)
    if tracker.misses:
        say(f"There was no face to relight in {tracker.misses} of the frames of {name}.")


def _check_faces(tracker: FaceTracker, face: int | None, name: str) -> None:
    if not tracker.most:
        raise no_face(name)
    if face is not None:
        face_index(face, tracker.most, name)


def _rendered(
    model: Model, tracked: Iterable[_Tracked], look: Look, options: dict[str, Any]
) -> Iterator[tuple[Frame, Result]]:
    portrait, room = None, Room()
    for index, (frame, box, face) in enumerate(tracked):
        size = frame.image.shape[1], frame.image.shape[2]
        wanted = look(index, size)
        if as_places(box):
            portrait = Portrait(model, frame.image, box=box, face=face, previous=portrait, **options)
            portrait.alpha, room = frame.alpha, portrait.room
            yield frame, portrait.result(**wanted)
        elif wanted["backdrop"] is not None:
            yield frame, Result(iter([covering(wanted["backdrop"], size)]), None)
        else:  # the whole frame is background, so the wall does not change when someone leaves
            gain = room.gain(
                options["background"], as_lighting(wanted["target"]), wanted["even"], wanted["strength"]
            )
            yield frame, Result(iter([frame.image * gain]), frame.alpha)


@contextmanager
def _ahead(items: Iterable[_Item], count: int) -> Iterator[Iterator[_Item]]:
    """The items, none of them None, of which a thread makes up to `count` before they are asked for."""
    source, worker = iter(items), ThreadPoolExecutor(1)

    def results() -> Iterator[_Item]:
        coming = deque(worker.submit(next, source, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, source, None))
            yield item

    try:
        yield results()
    finally:
        worker.shutdown(cancel_futures=True)

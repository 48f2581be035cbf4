"""Videos and animated photos. The files are made and read back with PyAV and Pillow themselves."""

# ruff: noqa: F811  (tests name the imported fixtures)

import sys
import weakref
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from test_colour import from_p3, from_srgb
from test_photos import astronaut, plaster, plaster_run, relight  # noqa: F401

import relightlab
from relightlab import Portrait
from relightlab.data.faces import find_face
from relightlab.imaging.images import srgb_to_linear, write_image
from relightlab.imaging.movies import Video
from relightlab.imaging.movies.animations import Animation
from relightlab.photos.command.lights import Target
from relightlab.photos.tracking import FaceTracker
from relightlab.physics import angles

pytestmark = pytest.mark.usefixtures("relight")

NTSC = Fraction(30000, 1001)


def shots(shifts, noise=0):
    """The portrait, moved so many pixels to the right in each frame, with a sensor's noise."""
    rng, face = np.random.default_rng(0), np.asarray(astronaut())
    for shift in shifts:
        yield (np.roll(face, shift, 1) + rng.normal(0, noise, face.shape)).clip(0, 255).astype(np.uint8)


def linear(pixels):
    return srgb_to_linear(torch.from_numpy(pixels).permute(2, 0, 1) / 255)


def record(path, frames, rate=NTSC, sound=False):
    with av.open(path, "w") as file:
        video = file.add_stream("libx264", rate, {"crf": "12", "preset": "ultrafast"}, width=128, height=144)
        if sound:
            audio = file.add_stream("aac", 8000, layout="mono")
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4096, dtype=np.float32))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            file.mux(audio.encode(tone) + audio.encode())
        for pixels in frames:
            file.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(video.encode())


def play(path):
    with av.open(path) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        return np.stack(frames).astype(float), file.streams.video[0].average_rate


def sound_of(path):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(audio=0)]


def gif(path):
    frames = [
        (np.asarray(f.convert("RGB"), float), f.info["duration"])
        for f in ImageSequence.Iterator(Image.open(path))
    ]
    return np.stack([pixels for pixels, _ in frames]), sum(duration for _, duration in frames)


def test_a_video_keeps_its_size_rate_and_sound_and_matches_the_photo(relight):
    record("clip.mp4", shots([0] * 6), sound=True)
    assert relight("clip.mp4 --light 50,10 -o relit.mp4")[:2] == (0, "relit.mp4\n")
    frames, rate = play("relit.mp4")
    assert frames.shape == (6, 144, 128, 3) and rate == NTSC
    assert sound_of("relit.mp4") == sound_of("clip.mp4")
    relight("face.png --light 50,10 -o relit.png")
    photo = np.asarray(Image.open("relit.png"))
    assert np.abs(frames - photo).mean() < 6 < np.abs(frames - np.asarray(astronaut())).mean()
    assert np.abs((frames - photo).mean((0, 1, 2))).max() < 3


def test_the_crop_stands_still_through_noise_and_keeps_up_with_a_move():
    tracker, shifts = FaceTracker(), [0] * 6 + [*range(1, 8), 16, 17]
    frames = [linear(pixels) for pixels in shots(shifts, noise=6)]
    places = np.array([tracker(frame)[0][0].box.centre[0] for frame in frames]) - shifts
    detected = np.array([find_face(frame).box.centre[0] for frame in frames[:6]])
    assert np.ptp(places[:13]) < min(0.3, np.ptp(detected)) and np.ptp(places) < 2 and not tracker.misses


def test_frames_are_streamed(plaster, monkeypatch):
    record("clip.mp4", shots([0] * 16))
    frames, held, one_frame = [], [], Portrait.result

    def counted(portrait, *arguments, **options):
        frames.append(weakref.ref(portrait.photo))
        held.append(sum(frame() is not None for frame in frames))
        return one_frame(portrait, *arguments, **options)

    monkeypatch.setattr(Portrait, "result", counted)
    for name in ("relit.mp4", "relit.gif"):
        relightlab.relight(plaster, "clip.mp4", name, lights=["50,10"], box=(40, 34, 48, 48))
    assert len(held) == 32 and max(held) <= 6


def test_noise_makes_the_result_flicker_less_than_the_input():
    record("clip.mp4", shots([0] * 9, noise=5))
    relightlab.relight("pretrained:portrait", "clip.mp4", "relit.mp4", lights=["20,10"])
    for cell in (1, 8):
        before, after = (
            play(name)[0][:, 32:88, 40:88].reshape(9, 56 // cell, cell, -1, cell, 3).mean((2, 4, 5))
            for name in ("clip.mp4", "relit.mp4")
        )
        assert np.abs(np.diff(after, axis=0)).mean() < np.abs(np.diff(before, axis=0)).mean()


def staged(*people):
    """A frame of 256 × 144 with the portrait at each (left, scale)."""
    frame = Image.new("RGB", (256, 144), "grey")
    for left, scale in people:
        frame.paste(astronaut().resize((round(128 * scale), round(144 * scale))), (left, 0))
    return np.array(frame)


def test_faces_are_found_after_a_cut_and_as_they_come_and_go():
    large, small, beside = (0, 1), (170, 0.55), (128, 1)
    casts = [cast for cast in ([large], [small], [], [beside], [large, beside], [beside]) for _ in range(3)]
    everyone, first = FaceTracker(), FaceTracker(face=1)
    for cast in casts:
        places = [face.box.centre[0] for face in everyone(linear(staged(*cast)))[0]]
        assert places == pytest.approx([left + 64 * scale for left, scale in cast], abs=4)
    assert everyone.misses == 3
    # The picked person stays picked when another comes in on the left.
    assert [first(linear(staged(*cast)))[1] for cast in casts[11:16]] == [1, 2, 2, 2, 1]


def test_a_frame_without_a_face_is_all_backdrop(relight):
    wall = np.full((144, 128, 3), 128, np.uint8)
    record("clip.mp4", [np.asarray(astronaut()), wall])
    status, _, err = relight("clip.mp4 --light 90,0 -o relit.mp4")
    assert status == 0 and "no face to relight in 1 of" in err
    relit = play("relit.mp4")[0][1]
    assert np.ptp(relit) < 6 and relit.mean() < 115
    assert "which has 1 face" in relight("clip.mp4 --light 90,0 --face 2 -o relit.mp4")[2]


def test_an_orbit_goes_from_the_right_over_the_top(relight):
    assert relight("dome.exr --box 32,32,64,64 --orbit --frames 4 --fps 10 -o orbit.gif")[0] == 0
    frames, milliseconds = gif("orbit.gif")
    sides = [
        [frame[y - 8 : y + 8, x - 8 : x + 8].mean() for x, y in ((88, 64), (64, 40), (40, 64), (64, 88))]
        for frame in frames
    ]
    assert np.argmax(sides, axis=1).tolist() == [0, 1, 2, 3] and milliseconds == 400


def test_a_turning_map_shows_each_rotation_at_an_even_size(relight):
    envmap = torch.full((3, 8, 16), 0.1)
    envmap[:, 3, 14] = 40
    write_image("sky.exr", envmap)
    astronaut().crop((0, 0, 127, 143)).save("odd.png")
    assert relight("odd.png --envmap sky.exr --turn --frames 4 -o turn.mp4")[0] == 0
    frames, rate = play("turn.mp4")
    assert frames.shape == (4, 144, 128, 3) and rate == 25
    relight("odd.png --envmap sky.exr --rotation 270 -o still.png")
    differences = np.abs(frames[:, :143, :127] - np.asarray(Image.open("still.png"))).mean((1, 2, 3))
    assert differences[3] < 5 and differences[:3].min() > 10


def test_the_spiral_has_1024_lights_evenly_over_the_sphere():
    spiral = Target([], None, 0, None, None, "spiral", None, False)
    lights = torch.cat([spiral.at(frame).to_vector() for frame in range(spiral.frames)])
    assert len(lights) == 1024 and (angles(lights)[1].diff() < 0).all()
    assert lights.mean(0).abs().max() < 0.01
    assert torch.allclose(lights.T @ lights / 1024, torch.eye(3) / 3, atol=0.01)


def test_bad_videos_are_named_and_an_older_result_survives(relight, monkeypatch):
    record("wall.mp4", [np.full((144, 128, 3), 90, np.uint8)])
    record("clip.mp4", shots([0, 0]))
    Path("cut.mp4").write_bytes(Path("clip.mp4").read_bytes()[:3000])
    Path("relit.mp4").write_text("older")
    for line, message in {
        "cut.mp4 -o relit.mp4": "cut.mp4 is not a readable video",
        "wall.mp4 -o relit.mp4": "No face was found",
        "clip.mp4 --view 20,0 -o relit.mp4": "keeps the photo's viewpoint",
        "clip.mp4 --layers layers -o relit.mp4": "--layers takes photos",
        "clip.mp4 -o relit.png": "cannot hold a moving image",
        "clip.mp4 -o clip.mp4": "never overwritten",
    }.items():
        status, out, err = relight(f"{line} --light 0,0 --force")
        assert (status, out) == (1, "") and message in err, line
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install av" in relight("clip.mp4 --light 0,0 --force -o relit.mp4")[2]
    assert Path("relit.mp4").read_text() == "older" and not list(Path().glob(".*"))


def coded(path, pixels, matrix="ITU709", display=None, deep=False, **tags):
    """One frame of stored values, 0 to 1, without loss. Only the `tags` say what they mean."""
    form = "yuv444p10le" if deep else "yuv444p"
    with av.open(path, "w") as file:
        height, width = pixels.shape[:2]
        video = file.add_stream("libx264", 25, {"qp": "0", "preset": "ultrafast"}, width=width, height=height)
        video.pix_fmt = form
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
        if display:
            video.set_display_rotation(*display)
        frame = av.VideoFrame.from_ndarray((pixels * 65535).round().astype(np.uint16), "rgb48le")
        frame = frame.reformat(format=form, dst_colorspace=matrix, dst_color_range="MPEG")
        file.mux(video.encode(frame) + video.encode())
    with av.open(path) as file:
        assert next(file.decode(video=0)).colorspace == tags.get("colorspace", 2)  # 2 is unspecified
    return next(iter(Video(Path(path)))).image.permute(1, 2, 0).numpy()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(turns, mirrored):
    pixels = np.random.default_rng(0).random((16, 32, 1)).repeat(3, 2)
    shown = np.rot90(pixels, turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_allclose(
        coded("a.mp4", pixels, display=(90 * turns, mirrored)), from_srgb(shown), atol=0.02
    )


@pytest.mark.parametrize(
    ("size", "matrix", "tags"),
    [((720, 1280), "ITU709", {}), ((480, 640), "ITU601", {}), ((720, 1280), "ITU601", {"colorspace": 6})],
)
def test_an_untagged_matrix_goes_by_the_size(size, matrix, tags):
    colour = np.array([0.8, 0.3, 0.2])
    read = coded("a.mp4", np.ones((*size, 3)) * colour, matrix, **tags)
    np.testing.assert_allclose(read[0, 0], from_srgb(colour), atol=0.015)


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (12, 1, [0.8, 0.5, 0.4], from_p3(np.array([0.8, 0.5, 0.4]))),
        # ITU-R BT.2408: reference white is 203 cd/m², at 75% in HLG and 58% in PQ; a grey card is 26, at 38%.
        (9, 18, [0.75] * 3, [1] * 3),
        (9, 18, [0.38] * 3, [26 / 203] * 3),
        (9, 16, [0.5807] * 3, [1] * 3),
        (9, 16, [0.38] * 3, [26 / 203] * 3),
        # ITU-R BT.2111: BT.709's yellow bar in HLG.
        (9, 18, [(level - 64) / 876 for level in (713, 719, 316)], [0.98, 0.98, 0]),
    ],
)
def test_wide_and_hdr_video_is_converted(primaries, transfer, stored, expected):
    tags = {"colorspace": 9, "color_primaries": primaries, "color_trc": transfer}
    read = coded("a.mp4", np.ones((16, 16, 3)) * stored, "BT2020", deep=True, **tags)
    np.testing.assert_allclose(read[0, 0], expected, rtol=0.025, atol=0.006)


def test_a_gif_is_read_as_srgb():
    Image.new("RGB", (1280, 720), (204, 77, 51)).save("a.gif")
    [(image, *_)] = Animation(Path("a.gif"))
    np.testing.assert_allclose(image[:, 0, 0], from_srgb(np.array([204, 77, 51]) / 255), atol=1e-5)


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_only_an_earlier_movie_is_replaced_without_force(relight, name):
    record(name, shots([0])) if name == "out.mp4" else astronaut().save(name)
    original, line = Path(name).read_bytes(), f"dome.exr --box 32,32,64,64 --orbit --frames 2 -o {name}"
    status, _, err = relight(line)
    assert status == 1 and "--force" in err and Path(name).read_bytes() == original
    assert relight(f"{line} --force")[0] == 0 and relight(line)[0] == 0

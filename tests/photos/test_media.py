"""Videos and animations as cameras and editors save them. Pillow and FFmpeg each read what the other wrote."""

# ruff: noqa: F811  (tests name the imported fixtures)

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from test_colour import ADOBE_PROFILE
from test_photos import astronaut, plaster, plaster_run, relight  # noqa: F401
from test_video import linear, shots, sound_of

import relightlab
from relightlab import RelightError
from relightlab.imaging.images import read_photo
from relightlab.imaging.movies import Video, animations, write_movie
from relightlab.imaging.movies.animations import Animation

pytestmark = pytest.mark.usefixtures("relight")

DELAYS = [2000, 100, 100, 1000]


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def film(path, stamps=range(12), tracks=(), codec="libx264", file=None, **options):
    """Frame n has the grey level 10 n. Each track is (codec, layout, language), and the nth plays n × 500 Hz."""
    form = {".mkv": "matroska"}.get(Path(path).suffix, Path(path).suffix[1:])
    with av.open(file or path, "w", form, options=options) as container:
        video = container.add_stream(codec, 25, {"x264-params": "b-adapt=0:scenecut=0"}, width=32, height=32)
        sounds = [container.add_stream(name, 48000, layout=layout) for name, layout, _ in tracks]
        for sound, (*_, language) in zip(sounds, tracks, strict=True):
            sound.metadata["language"] = language
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 10 * index, np.uint8))
            for packet in video.encode(frame):
                if codec == "ffv1":
                    packet.pts, packet.dts = stamp, index - 100
                container.mux(packet)
        container.mux(video.encode())
        for number, sound in enumerate(sounds, start=1):
            wave = np.sin(np.arange(23040) * 2 * np.pi * number * 500 / 48000, dtype=np.float32) / 2
            tone = av.AudioFrame.from_ndarray(np.tile(wave, (sound.channels, 1)), "fltp", sound.layout.name)
            tone.sample_rate, tone.pts = 48000, 0
            container.mux(sound.encode(tone) + sound.encode())
    if file:
        Path(path).write_bytes(file.getvalue())
    return Path(path)


def copied(path, name="out.mp4"):
    video = Video(path)
    write_movie(Path(name), video, video)
    return name


def shown(path):
    """Each frame's start in milliseconds, and its pixels, by FFmpeg."""
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    return [round(1000 * f.time) for f in frames], [f.to_ndarray(format="rgba") for f in frames]


def delays(path):
    with Image.open(path) as file:
        return [(file.seek(n), file.load(), file.info["duration"])[2] for n in range(file.n_frames)]


def test_every_sound_track_is_kept_with_its_channels_and_language():
    tracks = [("pcm_s16le", "stereo", "eng"), ("aac", "mono", "deu"), ("pcm_s24le", "5.1", "fra")]
    result = copied(film("clip.mkv", tracks=tracks))
    for number, (_, layout, language) in enumerate(tracks):
        with av.open(result) as file:
            track = file.streams.audio[number]
            assert (track.codec_context.name, track.layout.name, track.language) == ("aac", layout, language)
            wave = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(track)])
        assert len(wave) == pytest.approx(23040, abs=2048) and wave.std() == pytest.approx(0.35, abs=0.03)
        pitch = np.abs(np.fft.rfft(wave)).argmax() * 48000 / len(wave)
        assert pitch == pytest.approx(500 * (number + 1), abs=5)


def test_sound_with_a_repeated_timestamp_is_kept_whole():
    with av.open(film("clip.mkv", tracks=[("aac", "mono", "eng")])) as file, av.open("odd.mkv", "w") as odd:
        streams, sound = [odd.add_stream_from_template(stream) for stream in file.streams], []
        for packet in (packet for packet in file.demux() if packet.size):
            if packet.stream.type == "audio":
                if len(sound) == 5:
                    packet.pts = packet.dts = sound[-1][0]
                sound.append((packet.dts, bytes(packet)))
            packet.stream = streams[packet.stream.index]
            odd.mux(packet)
    assert sound_of(copied(Path("odd.mkv")))[:-1] == [content for _, content in sound]


def test_an_avi_with_b_frames_keeps_its_order_and_rate():
    clip = film("clip.avi", range(24))
    assert shown(clip)[0] != sorted(shown(clip)[0])
    times, frames = shown(copied(clip))
    assert np.diff(times).tolist() == [40] * 23
    assert [frame[0, 0, 0] for frame in frames] == pytest.approx(range(0, 240, 10), abs=4)


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([0, 2, 1, 3], [0, 40, 80, 120]),
        ([0, 1, 1, 2, 3], [0, 40, 60, 80, 120]),
        ([0, 1, 10, 11], [0, 40, 400, 440]),
    ],
)
def test_timestamps_are_put_in_order_and_gaps_stay(stamps, times):
    assert shown(copied(film("clip.mkv", stamps, codec="ffv1")))[0] == times


@pytest.mark.parametrize(
    ("name", "piped", "options"),
    [
        ("clip.mkv", False, {}),
        ("clip.mkv", True, {}),
        ("clip.avi", False, {}),
        ("clip.avi", True, {}),
        ("clip.mp4", False, {"movflags": "faststart"}),
        ("clip.mp4", False, {"movflags": "frag_every_frame+empty_moov+skip_trailer"}),
    ],
)
def test_a_video_that_is_cut_off_is_refused_before_any_frame(name, piped, options):
    clip = film(name, file=Pipe() if piped else None, **options)
    with av.open(clip) as file:
        ends = [packet.pos + packet.size for packet in file.demux() if packet.size]
    whole = clip.read_bytes()
    assert len(list(Video(clip))) == 12
    for length in (ends[4] - 2, ends[-1] - 2):
        clip.write_bytes(whole[:length])
        with pytest.raises(RelightError, match=rf"{name} is cut off"):
            Video(clip)


@pytest.mark.parametrize("name", ["clip.mkv", "clip.avi", "clip.mp4"])
def test_data_after_a_whole_video_is_no_fault(name):
    clip = film(name)
    clip.write_bytes(clip.read_bytes() + b"\x7f\x01\x02\x03 a phone's own trailer")
    assert len(list(Video(clip))) == 12


def test_the_command_writes_nothing_for_a_cut_video(relight):
    clip = film("clip.mkv")
    clip.write_bytes(clip.read_bytes()[:-150])
    status, out, err = relight("clip.mkv --box 4,4,24,24 --light 0,0 -o out.mp4")
    assert (status, out) == (1, "") and "clip.mkv is cut off" in err and not Path("out.mp4").exists()


def animate(path, mode="RGB", **options):
    frames = [Image.fromarray(pixels).convert(mode) for pixels in shots([0, 2, 4, 6])]
    if mode == "RGBA":
        for number, frame in enumerate(frames):
            frame.paste((0, 0, 0, 0), (8 * number, 0, 8 * number + 8, 8))
    frames[0].save(path, save_all=True, append_images=frames[1:], **{"duration": DELAYS} | options)
    return Path(path)


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_an_animation_keeps_its_format_frames_delays_loops_and_alpha(plaster, suffix):
    Path("in").mkdir()
    animate(f"in/a.{suffix}", "RGBA", loop=3, **{"disposal": 2} if suffix == "gif" else {})
    for light in ("0,0", "70,0"):  # the second replaces the first
        [result] = relightlab.relight(plaster, "in", "out", lights=[light], box=(40, 34, 48, 48))
    assert result == Path(f"out/a.{suffix}") and delays(result) == DELAYS
    with Image.open(result) as file:
        assert file.info["loop"] == 3
        frames = [(file.seek(n), np.asarray(file.convert("RGBA")))[1] for n in range(4)]
    if suffix != "webp":  # which FFmpeg cannot read
        times, frames = shown(result)
        assert times == [0, 2000, 2100, 2200]
    for number, frame in enumerate(frames):
        assert np.flatnonzero(frame[4, :, 3] == 0).tolist() == list(range(8 * number, 8 * number + 8))
        assert frame[50:70, 40:55, :3].mean() < 0.7 * np.asarray(astronaut())[50:70, 40:55].mean()


def test_an_animation_becomes_an_mp4_of_the_same_length(relight):
    animate("a.webp")
    assert relight("a.webp --box 40,34,48,48 --light 0,0 -o out.mp4")[0] == 0
    with av.open("out.mp4") as file:
        assert shown("out.mp4")[0] == [0, 2000, 2100, 2200] and file.duration == 3_200_000
    assert "cannot hold a moving image" in relight("a.webp --light 0,0 -o out.jpg")[2]


def test_a_video_of_varying_rate_becomes_a_gif_with_its_delays():
    assert delays(copied(film("clip.mkv", [0, 10, 11, 15], codec="ffv1"), "out.gif")) == [400, 40, 160, 40]


def test_delays_and_stills_are_read_as_browsers_show_them():
    assert [f.duration for f in Animation(animate("a.gif", duration=0))] == [Fraction(1, 10)] * 4
    frames = list(Animation(animate("a.png", default_image=True, duration=50)))
    assert len(frames) == 3 and frames[0].image.allclose(linear(next(shots([2]))), atol=1e-5)


def test_an_animations_profile_is_applied():
    astronaut().save("still.png", icc_profile=ADOBE_PROFILE)
    first = next(iter(Animation(animate("a.png", icc_profile=ADOBE_PROFILE))))
    assert first.image.allclose(read_photo("still.png")[0], atol=1e-4)


@pytest.mark.parametrize(
    ("suffix", "frame_start"), [("gif", b"!\xf9\x04"), ("png", b"fcTL"), ("webp", b"ANMF")]
)
def test_an_animation_that_is_cut_off_is_refused(relight, suffix, frame_start):
    path = animate(f"a.{suffix}")
    whole = path.read_bytes()
    for length in (whole.rindex(frame_start) - 4 * (suffix == "png"), len(whole) - 100):
        path.write_bytes(whole[:length])
        status, out, err = relight(f"{path} --box 40,34,48,48 --light 0,0 -o out.{suffix}")
        assert (status, out) == (1, "") and f"{path} is not a readable" in err


def test_an_animation_past_the_limit_is_refused(relight, monkeypatch):
    monkeypatch.setattr(animations, "_MOST_PIXELS", 3 * 128 * 144)
    animate("a.png")
    assert "Write an MP4" in relight("a.png --box 40,34,48,48 --light 0,0 -o out.png")[2]

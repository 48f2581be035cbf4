"""Detail, a large photo, video and copied light: `python tests/benchmarks/photos.py [RUN] [--only PART]`."""

import argparse
import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import av
import numpy as np
import psutil
import torch
from PIL import Image
from torch.nn import functional as F

import relightlab
from relightlab.data import resize
from relightlab.data.appearance import USUAL_APPEARANCE
from relightlab.imaging.window import Box, cut
from relightlab_datasets.yale import YaleB
from relightlab_losses.ssim import ssim_maps
from relightlab_stage.dataset import VirtualStage

#: NASA's portrait of Eileen Collins, which scikit-image installs.
PORTRAIT = Path(str(files("skimage.data") / "astronaut.png"))
LARGE = 512


def scratch_folder():
    folder = tempfile.mkdtemp(prefix="relightlab-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def arguments_with_run(description, **options):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "run", nargs="?", help="By default a smoke run, which only shows that this script works."
    )
    for name, settings in options.items():
        parser.add_argument(f"--{name}", **settings)
    arguments = parser.parse_args()
    if arguments.run is None:
        overrides = ["eval.metrics.lpips=null"]
        arguments.run = relightlab.run("portrait", overrides, preset="smoke", out=scratch_folder()).path
    return arguments


def dssim(picture, truth, mask):
    light, structure = ssim_maps(picture[None].clamp(0, 1), truth[None].clamp(0, 1), 11)
    inner = mask[:, 5:-5, 5:-5]
    return float(((1 - light * structure)[0].mean(0) * inner).sum() / inner.sum() / 2)


def stage_pairs():
    """Each test subject under four lamps, from the front to the back. Each frame is relit to one other."""
    stage = VirtualStage(VirtualStage.Config(size=LARGE, lights=4))
    captures = stage.captures()
    test = stage.split([capture.subject for capture in captures])["test"]
    for number, capture in enumerate(capture for capture in captures if capture.subject in test):
        frames, step = stage.load(capture), 1 + number % 3
        truths, targets = frames.images.roll(-step, 0), frames.lights.roll(-step, 0)
        yield from zip(frames.images, frames.lights, truths, targets, [frames.mask] * 4, strict=True)


def detail(run):
    """The box makes the whole frame the model's crop, so both ways see the same pixels."""
    model, scores = relightlab.load(run), defaultdict(list)
    x, y, side = (model.appearance or {}).get("face") or USUAL_APPEARANCE["face"]
    box = Box.around(LARGE * (0.5 + x), LARGE * (0.5 + y), LARGE * side, LARGE * side)
    for photo, source, truth, target, mask in stage_pairs():
        small = model.relight(resize(photo[None], (model.size, model.size)), target, source)
        enlarged = F.interpolate(small, LARGE, mode="bicubic")[0]
        told, untold = (
            relightlab.Portrait(model, photo, box=box, mask=mask, source=light).relight(target)
            for light in (source, None)
        )
        plain = dssim(enlarged, truth, mask)
        scores["with --source"].append([dssim(told, truth, mask), plain])
        lit = "within 60° of the camera" if source[2] > source.norm() / 2 else "from farther round"
        scores[f"without, for photos lit {lit}"].append([dssim(untold, truth, mask), plain])
    print(f"DSSIM of a {model.size} px model at {LARGE} px, with detail carried over against enlarged:")
    for name, rows in scores.items():
        carried, enlarged = torch.tensor(rows).T
        wins = f"lower in {(carried < enlarged).sum()} of {len(rows)} pairs"
        print(f"  {name}: {carried.mean():.4f} against {enlarged.mean():.4f}, {wins}", flush=True)


def measure(run, source, out, status=0):
    """The command's seconds, start-up included, its seconds of CPU, and its peak memory in GB."""
    command = [sys.executable, "-m", "relightlab", "relight", run, source, "--light", "60,20", "-o", out]
    start, used, peak = time.perf_counter(), os.times(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode != status:
        sys.exit(f"The command for {source} ended with the status {process.returncode}.")
    cpu = os.times().children_user - used.children_user + os.times().children_system - used.children_system
    return time.perf_counter() - start, cpu, peak / 1e9


def photo(run):
    """A close-up with a sensor's grain: the more of the photo the face fills, the more work it is."""
    folder = scratch_folder()
    pixels = np.asarray(Image.open(PORTRAIT).crop((145, 0, 305, 240)).resize((4000, 6000)))
    grain = np.random.default_rng(0).integers(8, size=pixels.shape, dtype=np.uint8)
    Image.fromarray(pixels.clip(max=248) + grain).save(folder / "large.jpg", quality=92)
    for name in ("relit.jpg", "relit.png"):
        seconds, cpu, memory = measure(run, folder / "large.jpg", folder / name)
        print(f"24 megapixels to {name}: {seconds:.1f} s ({cpu:.1f} s of CPU), {memory:.2f} GB", flush=True)
    scenery = Image.open(PORTRAIT.with_name("coffee.png")).resize((6000, 4000))
    scenery.save(folder / "faceless.jpg", quality=92)
    seconds, cpu, memory = measure(run, folder / "faceless.jpg", folder / "none.jpg", status=1)
    print(
        f"Refusing as many without a face: {seconds:.1f} s ({cpu:.1f} s of CPU), {memory:.2f} GB", flush=True
    )


def film(path, shifts, noise):
    """The portrait at 512×512, moved so many pixels to the right in each frame, with a sensor's noise in levels."""
    picture, rng = Image.open(PORTRAIT), np.random.default_rng(0)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"crf": "12", "preset": "veryfast"}, width=512, height=512)
        for shift in shifts:
            moved = picture.rotate(0.001, Image.Resampling.BICUBIC, translate=(shift, 0))
            pixels = (np.asarray(moved) + rng.normal(0, noise, (512, 512, 3))).clip(0, 255).round()
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8))))
        file.mux(stream.encode())
    return path


def swaying(path, length):
    return film(path, 30 * np.sin(np.arange(length) / 10), noise=3)


def video(run, length=150):
    """From file to file, with the search for faces but without start-up."""
    folder, model, held, done = scratch_folder(), relightlab.load(run), [], threading.Event()
    relightlab.relight(
        model, swaying(folder / "warm.mp4", 2), folder / "relit.mp4", lights=["60,20"], force=True
    )
    clip = swaying(folder / "clip.mp4", length)

    def watch():
        while not done.wait(0.1):
            held.append(psutil.Process().memory_info().rss / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    relightlab.relight(model, clip, folder / "relit.mp4", lights=["60,20"], force=True)
    seconds, cpu = (time.perf_counter() - start) / length, (time.process_time() - cpu) / length
    done.set()
    print(f"A frame of 512×512 takes {seconds:.3f} s ({cpu:.3f} s of CPU)")
    peaks = ", ".join(f"{part.max():.3f}" for part in np.array_split(held, 5))
    print(f"The peak memory in each fifth of {length} frames: {peaks} GB", flush=True)


def flicker_of(path, shifts, box, cell):
    """The mean change from frame to frame, in levels, of squares of `cell` pixels that move with the picture."""
    size = round(box.height / cell), round(box.width / cell)
    with av.open(path) as file:
        frames = (torch.from_numpy(frame.to_ndarray(format="gray")).float() for frame in file.decode(video=0))
        cells = [
            cut(frame, box._replace(left=box.left + s), size) for frame, s in zip(frames, shifts, strict=True)
        ]
    return float(torch.stack(cells).diff(dim=0).abs().mean())


def flicker(run):
    folder, model = scratch_folder(), relightlab.load(run)
    regions = {"face": Box(176, 68, 96, 96), "frame": Box(8, 8, 480, 496)}
    print("Flicker of the result against the input's, in squares of 2 and of 16 pixels:")
    for name, speed in (("still", 0), ("slow pan", 0.4)):
        shifts = speed * np.arange(30)
        clip = film(folder / "clip.mp4", shifts, noise=4)
        for light in ("0,0", "60,20"):
            [relit] = relightlab.relight(model, clip, folder / "relit.mp4", lights=[light], force=True)
            figures = (
                f"{region} {cell}: "
                + " / ".join(f"{flicker_of(path, shifts, box, cell):.2f}" for path in (relit, clip))
                for region, box in regions.items()
                for cell in (2, 16)
            )
            print(f"  {name}, lamp at {light}:", ", ".join(figures), flush=True)


def like(_):
    """The pretrained model finds the light, whichever run relights."""
    if "RELIGHTLAB_TEST_DATA" not in os.environ:
        print("Copied light is measured on CroppedYale, in the folder that RELIGHTLAB_TEST_DATA names.")
        return
    yale = YaleB(YaleB.Config(root=Path(os.environ["RELIGHTLAB_TEST_DATA"], "CroppedYale")))
    captures, errors = yale.captures(), []
    test = yale.split([capture.subject for capture in captures])["test"]
    for frames in (yale.load(capture) for capture in captures if capture.subject in test):
        for image, light in zip(frames.images, frames.lights, strict=True):
            if light[2] > 0.499 * light.norm():
                found = relightlab.light_of(image, box=(-8, -20, 184, 184)).to_vector()[0]
                errors.append(torch.cosine_similarity(found, light, dim=0).clamp(max=1).acos().rad2deg())
    errors = torch.stack(errors)
    print(
        f"The direction of {len(errors)} lamps within 60° of the camera: median error {errors.median():.1f}°, "
        f"worst {errors.max():.1f}°, {(errors <= 15).sum()} within 15°"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (detail, photo, video, flicker, like)}
    arguments = arguments_with_run(__doc__, only={"choices": parts})
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.run)

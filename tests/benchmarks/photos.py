"""Full resolution, a large photo and a long video: `python tests/benchmarks/photos.py [RUN] [--only PART]`."""

import argparse
import atexit
import os
import shutil
import subprocess
import sys
import tempfile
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
from relightlab.imaging.window import Box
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


def measure(run, source, out):
    """The command's seconds, start-up included, its seconds of CPU, and its peak memory in GB."""
    command = [sys.executable, "-m", "relightlab", "relight", run, source, "--light", "60,20", "-o", out]
    start, used, peak = time.perf_counter(), os.times(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if not out.is_file():
        sys.exit(f"The command wrote no {out}.")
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


def video(run):
    folder, pixels, peaks = scratch_folder(), np.asarray(Image.open(PORTRAIT)), []
    for length in (15, 75):
        with av.open(folder / "clip.mp4", "w") as file:
            stream = file.add_stream("libx264", 25, {"preset": "ultrafast"}, width=512, height=512)
            for index in range(length):
                swayed = np.roll(pixels, round(30 * np.sin(index / 10)), axis=1)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(swayed)))
            file.mux(stream.encode())
        seconds, cpu, memory = measure(run, folder / "clip.mp4", folder / f"{length}.mp4")
        peaks.append(memory)
        print(
            f"{length} frames of 512×512: {seconds:.1f} s ({cpu:.1f} s of CPU), {memory:.3f} GB", flush=True
        )
    print(f"Five times the length takes {peaks[1] / peaks[0]:.2f} times the memory")


if __name__ == "__main__":
    parts = {"detail": detail, "photo": photo, "video": video}
    arguments = arguments_with_run(__doc__, only={"choices": parts})
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.run)

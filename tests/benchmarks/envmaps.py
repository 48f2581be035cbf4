"""The default lamps against the paper's 2,048: `python tests/benchmarks/envmaps.py RUN PHOTO MAP...`."""

import argparse
import statistics
import time
from pathlib import Path

import torch

import relightlab
from relightlab.photos.envmaps import REFERENCE_SIZE, envmap_lighting, read_envmap
from relightlab.photos.portrait import Portrait
from relightlab.physics.envmaps import envmap_directions

ROTATIONS = range(0, 360, 45)


def psnr(picture, reference):
    """Both are exposed so that the reference's 99th percentile is white."""
    white = reference.quantile(0.99)
    return -10 * ((picture / white).clamp(max=1) - (reference / white).clamp(max=1)).square().mean().log10()


def seconds(model, encoded, envmap, **settings):
    start = time.perf_counter()
    model.render(encoded, envmap_lighting(envmap, **settings))
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("photo")
    parser.add_argument("maps", nargs="+", type=Path)
    parser.add_argument("--no-times", action="store_true")
    arguments = parser.parse_args()
    model = relightlab.load(arguments.run)
    encoded = Portrait(model, arguments.photo).crop.encoded
    # These rotations are whole columns of the reference, so its frames serve for them all.
    frames = model.one_light_frames(encoded, envmap_directions(*REFERENCE_SIZE).flatten(0, 1))[0]
    for path in arguments.maps:
        envmap = read_envmap(path)
        weights = envmap_lighting(envmap, lamps=None).weights.view(*REFERENCE_SIZE, 3)
        scores = []
        for rotation in ROTATIONS:
            rolled = weights.roll(-rotation * REFERENCE_SIZE[1] // 360, dims=1).flatten(0, 1)
            default = model.render(encoded, envmap_lighting(envmap, rotation))["image"][0]
            scores.append(psnr(default, torch.einsum("kc,kchw->chw", rolled, frames)))
        line = (
            f"{path.name}: {scores[0]:.1f} dB, and {min(scores):.1f} at the worst of {len(scores)} rotations"
        )
        if not arguments.no_times:
            quick = statistics.median(seconds(model, encoded, envmap) for _ in range(5))
            slow = seconds(model, encoded, envmap, lamps=None)
            line += f"; {quick:.2f} s against {slow:.1f} s, {slow / quick:.0f} times faster"
        print(line, flush=True)


if __name__ == "__main__":
    main()

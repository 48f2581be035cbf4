"""The default lamps against the paper's 2,048: `python tests/benchmarks/envmaps.py [RUN] [--maps FILE...]`.

By default the maps are those in $RELIGHTLAB_TEST_DATA/envmaps, and without it the viewer's painted ones.
"""

import os
import statistics
import time
from pathlib import Path

import torch
from photos import PORTRAIT, arguments_with_run

import relightlab
from relightlab.imaging.envmaps import REFERENCE_SIZE, envmap_lighting, read_envmap
from relightlab.physics.envmaps import envmap_directions
from relightlab.physics.skies import builtin_maps

ROTATIONS = range(0, 360, 45)


def psnr(picture, reference):
    """Both are exposed so that the reference's 99th percentile is white."""
    white = reference.quantile(0.99)
    return -10 * ((picture / white).clamp(max=1) - (reference / white).clamp(max=1)).square().mean().log10()


def timed(portrait, envmap, **settings):
    """The seconds from the map to the whole relit photo, and that photo. CPU time, which other work spares."""
    start = time.process_time()
    relit = portrait.relight(envmap_lighting(envmap, **settings))
    return time.process_time() - start, relit


def main():
    arguments = arguments_with_run(__doc__, maps={"nargs": "+", "type": Path})
    data = os.environ.get("RELIGHTLAB_TEST_DATA")
    paths = arguments.maps or (sorted(Path(data, "envmaps").glob("*.[eh][xd]r")) if data else [])
    maps = {path.name: read_envmap(path) for path in paths} or builtin_maps()
    model = relightlab.load(arguments.run)
    portrait = relightlab.Portrait(model, PORTRAIT)
    encoded = portrait.crop.layers
    # The reference has the same lamps for every map, so it is timed once.
    name, first = next(iter(maps.items()))
    slow, reference = timed(portrait, first, lamps=None)
    print(f"The whole photo under {name}: {psnr(timed(portrait, first)[1], reference):.1f} dB")
    print(f"The reference takes {slow:.1f} s of CPU. The model's render of the face crop:", flush=True)
    # These rotations are whole columns of the reference, so its frames serve for them all.
    frames = model.one_light_frames(encoded, envmap_directions(*REFERENCE_SIZE).flatten(0, 1))[0]
    for name, envmap in maps.items():
        weights = envmap_lighting(envmap, lamps=None).weights.view(*REFERENCE_SIZE, 3)
        scores = []
        for rotation in ROTATIONS:
            rolled = weights.roll(-rotation * REFERENCE_SIZE[1] // 360, dims=1).flatten(0, 1)
            default = model.render(encoded, envmap_lighting(envmap, rotation))["image"][0]
            scores.append(psnr(default, torch.einsum("kc,kchw->chw", rolled, frames)))
        quick = statistics.median(timed(portrait, envmap)[0] for _ in range(3))
        print(
            f"  {name}: {scores[0]:.1f} dB, and {min(scores):.1f} at the worst of {len(scores)} rotations; "
            f"{quick:.2f} s, {slow / quick:.0f} times faster",
            flush=True,
        )


if __name__ == "__main__":
    main()

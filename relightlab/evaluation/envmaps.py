"""Scoring under environment maps, for a model that renders one light at a time."""

from collections.abc import Callable, Sequence

import torch

from relightlab.data.dataset import DataSettings
from relightlab.data.pairs import Pair, scoring_batch
from relightlab.interfaces.layers import Layers
from relightlab.model import Model
from relightlab.physics.light_sets import tinted


def summed_renders(
    model: Model,
    pairs: Sequence[Pair],
    settings: DataSettings,
    device: torch.device,
    at_once: int = 1,
    seed: Callable[[str, Pair], None] = lambda stream, pair: None,
) -> Layers:
    """Render the model's `under_many_lights` layers for pairs of one source, whose targets are environment maps.

    The source is relit to each of the capture's lights once, whatever the number of maps. Those are the very
    OLAT pairs that are scored otherwise, so an oracle sees each light's guidance, and `seed` gets each pair.
    """
    entry, source, _ = pairs[0]
    colours = torch.stack([pair.colours() for pair in pairs]).to(device)  # (maps, K, 3)
    lit = colours.any(2).any(0).nonzero()[:, 0].tolist()
    lights, kept = entry.lights().to(device), model.under_many_lights(model.specs)
    first = Pair(entry, source, lit[0])
    batch = scoring_batch([first], settings, model.needs_guidance).to(device)
    seed("encode", first)
    encoded = model.encode_pairs(batch.inputs, batch.guidance)
    at_once = at_once if model.can_repeat(encoded) else 1
    results: Layers = {}
    for chunk in (lit[start : start + at_once] for start in range(0, len(lit), at_once)):
        own = [Pair(entry, source, light) for light in chunk]
        if model.is_oracle:
            batch = scoring_batch(own, settings, model.needs_guidance).to(device)
            seed("encode", own[0])
            shown = model.encode_pairs(batch.inputs, batch.guidance)
        else:
            shown = encoded if len(chunk) == 1 else _repeated(encoded, len(chunk))
        seed("render", own[0])
        layers = model.render_pairs(shown, {"target_light": lights[chunk]}, batch.guidance)
        layers["image"] = layers["image"].clamp(min=0)
        for name in kept & layers.keys():
            if model.specs[name].adds_up and layers[name] is not shown.get(name):
                factors = tinted(colours[:, chunk], layers[name].shape[1])
                results[name] = results.get(name, 0) + torch.einsum("mkc,kchw->mchw", factors, layers[name])
            elif model.specs[name].space != "opaque":
                results.setdefault(name, layers[name][:1].expand(len(pairs), *layers[name].shape[1:]))
    return results


def _repeated(layers: Layers, count: int) -> Layers:
    return {name: value.repeat_interleave(count, dim=0) for name, value in layers.items()}

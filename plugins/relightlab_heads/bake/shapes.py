"""The shape space: principal components of a simulated population of adults."""

import numpy as np

from relightlab_heads.bake.source import MakeHuman
from relightlab_heads.population import trait_weights

# Standard deviation of each group's sliders, whose ends are -1 and 1.
SPREAD = {
    "head": 0.17,
    "forehead": 0.2,
    "eyebrows": 0.3,
    "eyes": 0.24,
    "nose": 0.27,
    "cheek": 0.3,
    "mouth": 0.23,
    "chin": 0.26,
    "ears": 0.22,
    "neck": 0.2,
}
# Sliders that pose the head rather than shape it, or make it lopsided or elfin.
LEFT_OUT = (
    "head-trans",
    "head-angle",
    "neck-trans",
    "measure",
    "nose-trans-in",
    "mouth-trans-in",
    "ear-shape",
)
OUTLINES = ("oval", "round", "square", "rectangular", "triangular", "invertedtriangular", "diamond")


def shape_targets(source: MakeHuman) -> dict[str, tuple[np.ndarray, float]]:
    """Each target's offsets and spread. A slider's two ends, and its two sides, make one target."""
    targets = {f"head-{name}": (source.target(f"head-{name}"), 0.17) for name in OUTLINES}
    for group, spread in SPREAD.items():
        for slider in source.sliders[group]["categories"]:
            ends = {end: name for end, name in slider.get("opposites", {}).items() if name}
            if len(ends) > 1 and not slider["name"].startswith(LEFT_OUT):
                offsets = [source.target(n) * (0.5 if "positive" in end else -0.5) for end, n in ends.items()]
                targets[slider["name"]] = (np.sum(offsets, axis=0), spread)
    for name in trait_weights(0.5, 40, (1, 0, 0), 0):
        if name not in targets:
            targets[name] = (source.target(name), 0.0)
    return targets


def principal_components(
    names: list[str], targets: np.ndarray, spread: np.ndarray, importance: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The population's mean weights (T,), and maps (count,T) and (T,count) between coefficients and weights.

    `targets` is (T,3,V), and `importance` (V,) scales each vertex's error.
    """
    rng = np.random.default_rng(0)
    people = [
        trait_weights(person % 2, rng.uniform(18, 80), rng.dirichlet([0.4] * 3).tolist(), rng.normal(0, 0.4))
        for person in range(4000)
    ]
    weights = np.array([[person.get(name, 0.0) for name in names] for person in people])
    variances, axes = np.linalg.eigh(np.cov(weights.T) + np.diag(spread**2))
    root = axes * np.sqrt(variances.clip(0))
    flat = (targets * importance).reshape(len(names), -1)
    gram = flat @ flat.T
    energies, components = np.linalg.eigh(root.T @ gram @ root)
    decode = (root @ components[:, ::-1][:, :count]).T
    largest = decode[np.arange(count), np.abs(decode).argmax(1)]
    decode *= np.sign(largest)[:, None]  # eigh's signs are arbitrary
    return weights.mean(0), decode, gram @ decode.T / energies[::-1][:count]

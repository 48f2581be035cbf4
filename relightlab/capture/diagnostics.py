"""Measures of how well a capture's images agree with its lights. `faults` draws the conclusions."""

from collections.abc import Callable
from copy import copy
from itertools import permutations, product

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data import Frames, cover
from relightlab.nn.filters import gaussian_blur
from relightlab.physics import luminance

_WORKING_SIZE = (48, 48)
_ITERATIONS = 5


class Diagnostics:
    """A capture as small grey images: `grey` is (P, K), the subject's P pixels in each frame."""

    def __init__(self, frames: Frames) -> None:
        images = cover(frames.images, _WORKING_SIZE).clamp(min=0)
        grey, peak = luminance(images), images.amax(1)
        inside = torch.ones_like(grey[0], dtype=torch.bool)
        if frames.mask is not None:
            inside = cover(frames.mask, _WORKING_SIZE)[0] > 0.95
        mean = grey.mean(0) * inside
        self.subject = mean > 0.15 * mean[inside].quantile(0.9) if inside.any() else inside
        self.lights = frames.lights.float()
        self.grey = grey[:, self.subject].T
        self.unclipped = ((peak < 0.98) | (peak > 1))[:, self.subject].T

    def fit(self, grey: Tensor, lights: Tensor) -> Tensor:
        """Fit albedo × normal, (P, 3), by a short robust method that does not depend on the exposure."""
        outer = (lights[:, :, None] * lights[:, None]).flatten(1)
        strength = lights.norm(dim=1).mean()
        weights = self.unclipped * (grey > 0.1 * grey.mean(1, keepdim=True)) + 1e-4
        for _ in range(_ITERATIONS):
            gram = (weights @ outer).unflatten(1, (3, 3)) + 1e-5 * strength**2 * torch.eye(3)
            scaled = torch.linalg.solve(gram, (weights * grey) @ lights)
            predicted = scaled @ lights.T
            width = 0.1 * strength * scaled.norm(dim=1, keepdim=True) + 1e-12
            weights = self.unclipped * (predicted > 0) / (1 + ((grey - predicted) / width).square()) + 1e-4
        return scaled

    def residual(self, lights: Tensor) -> float:
        """The share of the images' light that a Lambertian surface under `lights` does not account for."""
        predicted = (self.fit(self.grey, lights) @ lights.T).clamp(min=0)
        return float((predicted - self.grey).abs().sum() / self.grey.sum())

    def rank3_residual(self) -> float:
        """Estimate what `residual` would be under the best lights. It is 1 if the frames show no shading."""
        left, values, right = torch.linalg.svd(self.grey, full_matrices=False)
        residual = (left[:, :3] * values[:3]) @ right[:3] - self.grey
        return float(residual.abs().sum() / self.grey.sum()) if values[2] > 0.02 * values[0] else 1.0

    def subset(self, frames: list[int]) -> "Diagnostics":
        """Return the diagnostics of these frames alone."""
        subset = copy(self)
        subset.grey, subset.unclipped = self.grey[:, frames], self.unclipped[:, frames]
        subset.lights = self.lights[frames]
        return subset

    def curve_error(self, curve: Callable[[Tensor], Tensor], inverse: Callable[[Tensor], Tensor]) -> float:
        """The median error in lit pixels when the fit is made on `curve(grey)` and brought back.

        Each light's strength is fitted too: tables often lack it, and its error would hide the curve's.
        """
        grey, lights = curve(self.grey), self.lights
        level = self.grey.mean(1, keepdim=True)
        lit = self.unclipped & (self.grey > 0.25 * level)
        for _ in range(3):
            fitted = (self.fit(grey, lights) @ lights.T).clamp(min=0)
            weights = lit * fitted / (1 + (10 * (grey - fitted) / grey.mean(1, keepdim=True)).square())
            ridge = 1e-6 * (weights * fitted).sum(0).max() + 1e-20  # leaves a dark frame's light as it is
            gains = ((weights * grey).sum(0) + ridge) / ((weights * fitted).sum(0) + ridge)
            lights = lights * gains[:, None]
        predicted = inverse((self.fit(grey, lights) @ lights.T).clamp(min=0))
        return float(((predicted - self.grey).abs() / level)[lit].median())

    def rank_correlation(self) -> float:
        """The rank correlation of how alike two frames look and how near their lights stand."""
        looks, directions = F.normalize(self.grey.sqrt(), dim=0), F.normalize(self.lights, dim=1)
        first, second = torch.triu_indices(len(directions), len(directions), 1)
        alike = torch.stack([looks.T @ looks, directions @ directions.T])[:, first, second]
        return float(torch.corrcoef(alike.argsort().argsort().float())[0, 1])

    def mismatches(self) -> tuple[Tensor, Tensor]:
        """Measure how unlike frame i is to the fitted surface under light j, (K, K), and how much j lights, (K,)."""
        renders = (self.fit(self.grey, self.lights) @ F.normalize(self.lights, dim=1).T).clamp(min=0)
        cosines = F.normalize(self.grey.sqrt(), dim=0).T @ F.normalize(renders.sqrt(), dim=0)
        return (1 - cosines.square()).clamp(min=1e-4), renders.mean(0) / renders.mean(0).max()

    def brightness(self) -> Tensor:
        """Divide each frame's brightness by what the fit expects, (K,). It is 1 where the fit expects little."""
        expected = (self.fit(self.grey, self.lights) @ self.lights.T).clamp(min=0).mean(0)
        return torch.where(expected > 0.2 * expected.max(), self.grey.mean(0) / expected, 1.0)

    def axes_costs(self) -> list[tuple[float, Tensor]]:
        """A cost for each of the 48 ways to mirror and exchange the lights' axes; the first is as given.

        Every way fits the images equally well, since the normals turn with the lights. But only the right
        normals are the slopes of a surface (their curl vanishes), face the camera, and bulge towards it.
        """
        field = torch.zeros(3, *self.subject.shape)
        field[:, self.subject] = F.normalize(self.fit(self.grey, self.lights), dim=1).T
        field = F.normalize(gaussian_blur(field[None], 1.0)[0], dim=0)
        inner = F.max_pool2d(1 - self.subject[None].float(), 3, 1, 1)[0] == 0
        down, right = torch.gradient(field, dim=(1, 2))
        normals, along_x, along_y = field[:, inner], right[:, inner], -down[:, inner]
        rows, columns = inner.nonzero().float().T
        places = F.normalize(torch.stack([columns - columns.mean(), rows.mean() - rows]), dim=1)
        costs = []
        for order, signs in product(permutations(range(3)), product((1.0, -1.0), repeat=3)):
            matrix = torch.eye(3)[list(order)] * torch.tensor(signs)[:, None]
            n, dx, dy = matrix @ normals, matrix @ along_x, matrix @ along_y
            p_y, q_x = n[2] * dy[0] - n[0] * dy[2], n[2] * dx[1] - n[1] * dx[2]
            curl = (p_y - q_x).abs().sum() / (p_y.abs() + q_x.abs()).sum().clamp(min=1e-9)
            bulge = (F.normalize(n[:2] - n[:2].mean(1, keepdim=True), dim=1) * places).sum(1).mean()
            costs.append((float(curl - 0.5 * bulge - n[2].mean()), matrix))
        return costs

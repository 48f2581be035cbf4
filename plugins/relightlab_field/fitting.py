"""Fits the head model to a photo's landmarks and, for longer, to its pixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.nn import constant
from relightlab.physics import harmonic_basis
from relightlab_field.atlas import sample
from relightlab_field.camera import FOCAL, no_autocast, size_of, to_grid
from relightlab_field.landmark_net import Guess
from relightlab_heads import HeadModel, bend_matrix, rotation_matrix, vertex_normals

_MISS = 1.5  # millimetres by which a landmark may be wrong
#: How far the fit may stray from the network's guess: in radians, in millimetres, in shape and in expression.
_SPREADS = 0.04, 200.0, 0.5, 0.12
#: The weights of the fit to a photo, beside 1 for the prior.
_PHOTOMETRIC, _LANDMARKS = 100, 0.05


class Fit(NamedTuple):
    shape: Tensor
    expression: Tensor
    pose: Tensor
    colour: Tensor


class HeadFitter(nn.Module):
    """It has no weights. Gradients pass through `to_points` and `mesh`, so the geometry network learns through them."""

    spreads: Tensor
    bend: Tensor  # (V, 68)

    def __init__(self, head: HeadModel) -> None:
        super().__init__()
        self.head = head
        counts = torch.tensor([3, 3, head.shapes, head.expressions])
        self.register_buffer("spreads", torch.tensor(_SPREADS).repeat_interleave(counts), persistent=False)
        self.register_buffer("bend", bend_matrix(head.mean, head.landmark_vertices, 0.2), persistent=False)

    @no_autocast
    def to_points(self, guess: Guess) -> Fit:
        """Two steps of Gauss and Newton on the landmarks' misses, with the guess as the prior."""
        head, which = self.head, self.head.landmark_vertices
        translation = self.place(guess)
        start = torch.cat([guess.rotation, translation, guess.shape, guess.expression], dim=1)
        basis = torch.cat([head.shape_basis[:, which], head.expression_basis[:, which]]).flatten(0, 1)
        change = torch.zeros_like(start)  # in spreads
        for _ in range(2):
            pose, shape, expression = (start + change * self.spreads).split(
                [6, head.shapes, head.expressions], dim=1
            )
            posed = head.vertices(shape, expression, pose, which)
            with torch.no_grad():
                axes = torch.eye(3, device=posed.device)[None, :, None].expand(len(posed), -1, len(which), -1)
                turns = torch.linalg.cross(axes, (posed - pose[:, None, 3:])[:, None])
                morphs = (basis @ rotation_matrix(pose[:, :3]).mT).unflatten(1, (-1, len(which)))
                slopes = _misses(torch.cat([turns, axes, morphs], dim=1), guess.points[:, None]).flatten(2)
                slopes = slopes * self.spreads[:, None] / _MISS
                system = slopes @ slopes.mT + torch.eye(len(self.spreads), device=posed.device)
            pull = slopes @ (_misses(posed, guess.points) / _MISS).flatten(1)[..., None] + change[..., None]
            change = change - torch.cholesky_solve(pull, torch.linalg.cholesky_ex(system).L)[..., 0]
        pose, shape, expression = (start + change * self.spreads).split(
            [6, head.shapes, head.expressions], dim=1
        )
        return Fit(shape, expression, pose, guess.colour)

    def place(self, guess: Guess) -> Tensor:
        """(B, 3): where the guessed head must stand for its landmarks to have the points' centre and spread."""
        own = self.head.vertices(guess.shape, guess.expression, which=self.head.landmark_vertices)
        own = own @ rotation_matrix(guess.rotation).mT
        field = (own[..., :2].var(1).sum(1) / (guess.points.var(1).sum(1) + 1e-4)).sqrt()[:, None]
        return field * F.pad(guess.points.mean(1), (0, 1), value=-FOCAL) - own.mean(1)

    @no_autocast
    def mesh(self, fit: Fit, points: Tensor) -> Tensor:
        """The vertices (B, V, 3), bent across the image so that the landmarks meet the points."""
        vertices = self.head.vertices(fit.shape, fit.expression, fit.pose)
        return vertices - F.pad(self.bend @ _misses(vertices[:, self.head.landmark_vertices], points), (0, 1))

    @no_autocast
    def to_photo(self, start: Fit, points: Tensor, photos: Tensor, steps: int) -> Fit:
        """Adam on the photometric error, with the landmarks as an anchor."""
        head, (turn, _, shape, expression) = self.head, _SPREADS
        units: list[float | Tensor] = [
            shape,
            expression,
            constant((turn, turn, turn, 3, 3, 15), start.pose),
            1.0,
        ]
        start, points, photos = Fit(*(each.detach() for each in start)), points.detach(), photos.detach()
        changes = [torch.zeros_like(each, requires_grad=True) for each in start]
        optimizer = torch.optim.Adam(changes, 0.08)

        def changed() -> Fit:
            return Fit(*(old + unit * new for old, unit, new in zip(start, units, changes, strict=True)))

        for _ in range(steps):
            with torch.enable_grad():
                fit = changed()
                vertices = head.vertices(fit.shape, fit.expression, fit.pose)
                misses = _misses(vertices[:, head.landmark_vertices], points) / _MISS
                loss = (
                    _PHOTOMETRIC * photometric_error(head, photos, vertices, fit.colour)
                    + _LANDMARKS * misses.square().sum((1, 2))
                    + torch.cat(changes, dim=1).square().sum(1)
                )
                optimizer.zero_grad()
                loss.sum().backward()
            optimizer.step()
        return Fit(*(each.detach() for each in changed()))


def photometric_error(head: HeadModel, photos: Tensor, vertices: Tensor, colour: Tensor) -> Tensor:
    """(B,): the L1 error of the face's vertices over their brightness, under the harmonics that explain them best."""
    normals, grid = vertex_normals(vertices, head.faces), to_grid(vertices, size_of(photos))
    # Only what faces the camera counts.
    weights = head.skin_area[:, None] * (normals[..., 2:].detach() - 0.2).clamp(min=0)
    seen = sample(photos, grid.mT[..., None])[..., 0].mT
    albedo, basis = head.albedo(colour), harmonic_basis(normals)
    level = _mean(albedo, weights)[:, None, None]
    with torch.no_grad():
        columns = (albedo.mT[..., None] * basis[:, None]) / level[..., None]
        weighted = columns * (weights / weights.sum(1, keepdim=True).clamp(min=1))[:, None]  # (B, 3, V, 9)
        system = weighted.mT @ columns + 1e-5 * torch.eye(9, device=seen.device)
        light = torch.linalg.solve_ex(system, weighted.mT @ seen.mT[..., None]).result[..., 0]
    drawn = albedo * (basis @ light.mT) / level
    return _mean((drawn - seen).abs(), weights) / (_mean(seen.detach(), weights) + 0.02)


def _misses(points: Tensor, seen: Tensor) -> Tensor:
    """Millimetres (..., 2) from the rays through the places `seen` to camera-space points (..., 3)."""
    return points[..., :2] + seen * points[..., 2:] / FOCAL


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values.mean(2, keepdim=True) * weights).sum((1, 2)) / weights.sum((1, 2)).clamp(min=1)

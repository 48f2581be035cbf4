"""Hair as geometry: strands grown from the posed head, for the scalp, the beard and the lashes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from relightlab_heads import Part, load_asset
from relightlab_stage import growth
from relightlab_stage.fields import bell, dot, noise, step, unit
from relightlab_stage.ribbons import Ribbons, ribbons
from relightlab_stage.subjects import Subject

WHITE_HAIR = np.array([0.42, 0.395, 0.36], np.float32)
DOWN = np.array([0.0, -1.0, 0.0])


@dataclass(frozen=True)
class Roots:
    """N points on the skin."""

    rest: np.ndarray  # (N,3) on the template
    points: np.ndarray  # (N,3)
    normals: np.ndarray  # (N,3)


def grow_hair(subject: Subject, vertices: np.ndarray, normals: np.ndarray) -> list[Ribbons]:
    """All of a subject's hair, on a head with these (V,3) vertices and normals in head space."""
    barber = _Barber(subject, vertices, normals)
    hair = [barber.lashes()]
    if subject.hair_style == "coiled":
        hair.append(barber.coils())
    elif subject.hair_style not in ("bald", "cropped"):
        hair.append(barber.locks())
    if subject.beard:
        hair.append(barber.beard())
    return hair


def mean_hair_colour(subject: Subject) -> np.ndarray:
    """The colour of the hair from afar, with its grey."""
    return subject.hair_colour + (WHITE_HAIR - subject.hair_colour) * subject.grey**1.5


class _Barber:
    def __init__(self, subject: Subject, vertices: np.ndarray, normals: np.ndarray) -> None:
        self.subject, self.vertices, self.normals = subject, vertices, normals
        self.asset = load_asset()
        self.rng = np.random.default_rng(subject.seed)
        bare = self.asset.region("ears") + self.asset.region("mouth") + self.asset.region("lips")
        self.skin = (self.asset.parts == Part.SKIN) & (bare < 0.3)

    def locks(self) -> Ribbons:
        """Combed hair: guides follow the comb over the head, and a lock of strands follows each guide."""
        rng, style = self.rng, self.subject.hair_style
        roots = self._roots(growth.scalp, 700 if style == "short" else 380)
        x, y, z = roots.rest.T
        parting = rng.choice([0, -24, 24, -32, 32])
        side = np.sign(x - parting)
        fringe = (z > 42) & (np.abs(x) < 48) & (style in ("bob", "long")) & (rng.random() < 0.25)
        volume = rng.uniform(3, 5) if style == "tied" else rng.uniform(7, 13) + 8 * (style == "curly")
        lift = volume * (0.25 + 0.75 * step(y, -10, 90)) * rng.uniform(0.5, 1.15, len(x))
        sweep = rng.uniform(-0.5, 1.2)  # short hair goes forwards if this is negative

        def comb(points: np.ndarray) -> np.ndarray:
            if style == "tied":
                return unit([0, 35, -125] - points) + np.outer(side * step(points[:, 2], 30, 80), [0.7, 0, 0])
            front = step(points[:, 2], 5, 55)
            top = step(points[:, 1], 30, 90)
            if style == "short":
                return np.stack(
                    [0.8 * side * top, top - 1 + 0.3 * sweep * top, -sweep * top - 0.7 * (1 - top)], 1
                )
            away = np.stack([side * (front + 0.6 * top), 0.7 * front - 1, -0.45 * front], axis=1)
            return np.where(fringe[:, None], np.outer(x, [0.006, 0, 0]) + np.array([0, -1, 0.5]), away)

        if style == "short":
            length, segments = 14 + rng.uniform(15, 45) * step(y, 25, 85) * (0.6 if sweep < 0.3 else 1), 4
        elif style == "tied":
            length, segments = np.linalg.norm(roots.rest - [0, 35, -105], axis=1).clip(10, 170), 7
        else:
            hem = rng.uniform(-105, -55) if style == "bob" else rng.uniform(-190, -120)
            length, segments = (
                (y - hem).clip(15) + 0.7 * (75 - np.abs(x)).clip(0),
                16 if style == "curly" else 11,
            )
            length = np.where(fringe, y - 30 + 0.6 * (85 - z), length)
        guides, outward = self._follow(roots, comb, length * rng.uniform(0.88, 1.08, len(x)), lift, segments)

        along = np.linspace(0, 1, segments + 1)[:, None]
        across = unit(np.cross(np.gradient(guides, axis=1), outward))
        wave = {"curly": 6.0, "tied": 0.3, "short": 1.2}.get(style, rng.choice([0.6, 1.5, 4.0]))
        phase = along * length[:, None, None] / (9 if style == "curly" else 16)
        phase = phase + (3 if style == "curly" else 1.2) * noise(*(roots.rest.T / 28))[:, None, None]
        guides += wave * np.sqrt(along) * (across * np.sin(phase) + outward * 0.5 * (1 + np.cos(phase)))
        outward = unit(outward + 0.07 * wave * (across * np.sin(phase) + DOWN * np.cos(phase)))

        lock = np.repeat(np.arange(len(guides)), 7)
        start, end = rng.normal(0, 1, (2, len(lock), 1, 1))
        strands = guides[lock] + across[lock] * (3.2 * start * (1 - 0.5 * along) + 1.8 * end * along)
        stray = rng.exponential(0.9, (len(lock), 1, 1))
        strands += outward[lock] * stray * (np.sqrt(along) + stray * along**2 * 0.4)
        streaks = np.exp(0.14 * rng.standard_normal(len(guides)))[lock, None]
        return ribbons(rng, strands, outward[lock], self._colours(len(lock)) * streaks, width=1.45)

    def coils(self) -> Ribbons:
        """Tightly coiled hair: small loops that fill a shell around the scalp."""
        rng = self.rng
        volume = rng.uniform(5, 15) if self.subject.stubble else rng.uniform(12, 30)
        roots = self._roots(growth.scalp, int(4000 + 170 * volume))
        height = (
            volume * (0.35 + 0.65 * step(roots.rest[:, 1], -15, 75)) * (1 + 0.1 * noise(*(roots.rest.T / 11)))
        )
        reach = height * rng.random(len(height)) ** 0.5 * growth.scalp(self.subject, roots.rest)
        centres = roots.points + roots.normals * (reach[:, None] + 1)
        a, b = rng.uniform(1.3, 2.8, (len(reach), 1, 1)) * unit(rng.standard_normal((2, len(reach), 1, 3)))
        turn = np.linspace(0, 5, 5)[:, None]
        strands = centres[:, None] + a * np.cos(turn) + b * np.sin(turn)
        outward = unit(roots.normals[:, None] + 0.25 * rng.standard_normal(strands.shape))
        return ribbons(rng, strands, outward, self._colours(len(reach)), width=1.4, gloss=0.3)

    def beard(self) -> Ribbons:
        """Short hairs that point out and down."""
        rng = self.rng
        roots = self._roots(growth.beard, 1300 if self.subject.goatee else 3200)
        length = self.subject.beard * (0.45 + 0.55 * step(roots.rest[:, 1], -65, -95))
        direction = unit(0.7 * roots.normals + DOWN + 0.3 * rng.standard_normal(roots.points.shape))
        strands = np.stack([roots.points, roots.points + direction * length[:, None]], axis=1)
        outward = np.repeat(roots.normals[:, None], 2, axis=1)
        return ribbons(rng, strands, outward, self._colours(len(length)), width=0.7, gloss=0.3)

    def lashes(self) -> Ribbons:
        """The upper lashes, which sweep forwards and curl up."""
        lines = self.vertices[self.asset.lash_lines]
        place = np.linspace(0.5, lines.shape[1] - 1.01, 36)
        first, share = place.astype(int), (place % 1)[:, None]
        roots = lines[:, first] * (1 - share) + lines[:, first + 1] * share
        direction = unit(roots - lines.mean(1, keepdims=True) + [0, 0, 16]).reshape(-1, 1, 3)
        direction += 0.12 * self.rng.standard_normal(direction.shape)
        along = np.linspace(0, 1, 3)[:, None]
        length = 3.5 + 4 * self.subject.lashes
        strands = roots.reshape(-1, 1, 3) + length * (
            direction * along + DOWN * (0.3 * along - 0.6 * along**2)
        )
        outward = np.broadcast_to([0, 0.8, 0.6], strands.shape)
        colours = np.full((len(strands), 3), 0.014)
        return ribbons(self.rng, strands, outward, colours, 0.2 + 0.3 * self.subject.lashes, gloss=0.05)

    def _roots(self, mask: Callable[[Subject, np.ndarray], np.ndarray], count: int) -> Roots:
        faces = self.asset.faces[self.skin[self.asset.faces].all(1)]
        corners = self.asset.template[faces]
        area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        odds = (area * mask(self.subject, self.asset.template)[faces].max(1)).cumsum()
        faces = faces[np.searchsorted(odds, (np.arange(count) + 0.5) / count * odds[-1])]
        weights = self.rng.dirichlet([1, 1, 1], count)
        rest, points, normals = (
            np.einsum("nk,nkc->nc", weights, values[faces])
            for values in (self.asset.template, self.vertices, self.normals)
        )
        keep = mask(self.subject, rest) > self.rng.uniform(0.1, 0.9, count)
        return Roots(rest[keep], points[keep], unit(normals[keep]))

    def _follow(
        self,
        roots: Roots,
        comb: Callable[[np.ndarray], np.ndarray],
        length: np.ndarray,
        lift: np.ndarray,
        segments: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Guides (N,segments+1,3) that lie `lift` above the skull and then hang, and their normals."""
        surface = np.flatnonzero(
            self.skin & (self.asset.region("face") < 0.99) | (self.asset.template[:, 1] > 25)
        )
        tree = KDTree(self.vertices[surface])
        points, outward = [roots.points], [roots.normals]
        stride = length / segments
        covers_ears = self.subject.hair_style not in ("short", "tied")
        for index in range(1, segments + 1):
            direction = comb(points[-1])
            direction -= outward[-1] * dot(direction, outward[-1])[:, None]
            moved = points[-1] + unit(direction) * stride[:, None]
            nearest = surface[tree.query(moved)[1]]
            normal = self.normals[nearest]
            wanted = lift * (1 - np.exp(-index * stride / 14)) + 0.8
            wanted += 13 * covers_ears * bell(moved[:, 1], -15, 35) * bell(moved[:, 2], -10, 35)
            push = wanted - dot(moved - self.vertices[nearest], normal)
            hanging = step(moved[:, 1], 25, -10) * covers_ears
            points.append(moved + normal * np.maximum(push, push * (1 - hanging))[:, None])
            outward.append(unit(normal + hanging[:, None] * (unit(moved * [1, 0, 1]) - normal)))
        return np.stack(points, axis=1), np.stack(outward, axis=1)

    def _colours(self, count: int) -> np.ndarray:
        white = self.rng.random((count, 1)) < self.subject.grey**1.5
        colours = 0.5 * (
            np.where(white, WHITE_HAIR, self.subject.hair_colour) + mean_hair_colour(self.subject)
        )
        return colours * np.exp(0.18 * self.rng.standard_normal((count, 1)))

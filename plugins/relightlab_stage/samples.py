"""Points on a mesh, and what they are made of."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Samples:
    """N points, each inside a triangle."""

    corners: np.ndarray  # (N,3) vertices
    weights: np.ndarray  # (N,3) barycentric coordinates

    def __getitem__(self, chosen: np.ndarray | slice) -> "Samples":
        return Samples(self.corners[chosen], self.weights[chosen])

    def __len__(self) -> int:
        return len(self.corners)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Values (V,...) at the vertices, interpolated to (N,...)."""
        return np.einsum("nk,nk...->n...", self.weights, values.take(self.corners, axis=0))


@dataclass(frozen=True)
class Material:
    """The surface at N points. A single number holds for all of them."""

    albedo: np.ndarray  # (N,3)
    normals: np.ndarray  # (N,3) with pores and wrinkles
    gloss: np.ndarray | float  # strength of the highlight; 1 is clean skin
    roughness: np.ndarray | float = 0.3  # GGX's alpha
    scatter: np.ndarray | float = 0.0  # 1 where light spreads under the surface as in skin
    face: np.ndarray | float = 0.0  # 1 on the face

"""From samples to pixels."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array

OVERSAMPLING = 2  # rays along each side of a pixel
FULL_WELL = 25_000  # electrons at the value 1
READ_NOISE = 0.0005


class Film:
    """Averages values at N of a camera's rays into P = H·W pixels. Rays that are not listed count as 0."""

    def __init__(self, size: tuple[int, int], rays: np.ndarray) -> None:
        self.size = size
        row, column = np.divmod(rays, size[1] * OVERSAMPLING)
        self.pixel = row // OVERSAMPLING * size[1] + column // OVERSAMPLING
        self.place = row % OVERSAMPLING * OVERSAMPLING + column % OVERSAMPLING  # (N,) within its pixel
        shares = np.full(len(rays), OVERSAMPLING**-2, np.float32)
        self.matrix = csr_array((shares, (self.pixel, np.arange(len(rays)))), (size[0] * size[1], len(rays)))

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """(P,...) means of values (N,...), each first multiplied by its weight (N,)."""
        if weights is None:
            return self.matrix @ values
        data = self.matrix.data * weights[self.matrix.indices]
        return csr_array((data, self.matrix.indices, self.matrix.indptr), self.matrix.shape) @ values

    def foremost(self, values: np.ndarray, depth: np.ndarray, tolerance: float) -> np.ndarray:
        """(P,C) means of values (N,C) over the rays within `tolerance` of each pixel's least depth.

        At an edge, a mean over all rays would be a point on neither of the two surfaces.
        """
        nearest = np.full(self.matrix.shape[0], np.inf, np.float32)
        np.minimum.at(nearest, self.pixel, depth)
        in_front = (depth <= nearest[self.pixel] + tolerance).astype(np.float32)
        return self.mean(values, in_front) / self.mean(in_front).clip(1e-6)[:, None]

    def blur(self, pixels: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
        """Gaussian averages, among the pixels that have weight (P,), of (P,K) values already weighted."""
        both = np.column_stack([pixels, weights]).reshape(*self.size, -1)
        blurred = gaussian_filter(both, sigma, axes=(0, 1), truncate=2.5).reshape(len(pixels), -1)
        return blurred[:, :-1] / (blurred[:, -1:] + 1e-6)

    def planes(self, pixels: np.ndarray) -> np.ndarray:
        """(P,C) or (P,) as (C,H,W)."""
        return np.ascontiguousarray(pixels.T, np.float32).reshape(-1, *self.size)


def with_sensor_noise(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Add shot noise and read noise. Nothing clips at the top."""
    deviation = np.sqrt(image.clip(0) / FULL_WELL + READ_NOISE**2)
    return (image + deviation * rng.standard_normal(image.shape, np.float32)).clip(0)

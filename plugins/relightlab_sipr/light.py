"""The bottleneck's two ends: the photo's environment map comes out, and the target's goes in."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.physics import envmap_directions, solid_angles

_MAP = (16, 32)
_PIXELS = math.prod(_MAP)


def _lamp_per_radiance() -> Tensor:
    """(512,). Both ends work in light weights, which sum to about 1, since a light's radiance reaches hundreds."""
    return solid_angles(*_MAP).flatten() / math.pi


def confidence_weighted_average(values: Tensor, confidence: Tensor) -> Tensor:
    """Σ c · v / Σ c over the image.  (B, 3, N, h, w), (B, 1, N, h, w) → (B, 3, N)."""
    return (values * confidence).sum((3, 4)) / confidence.sum((3, 4)).clamp(min=1e-12)


class LightHead(nn.Module):
    """Every place predicts the whole environment map and its confidence in each pixel.

    It maps features (B, C, h, w) to (B, 3, 16, 32).
    """

    lamp_per_radiance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.votes = nn.Conv2d(width, 4 * _PIXELS, 1)
        self.register_buffer("lamp_per_radiance", _lamp_per_radiance(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        votes = self.votes(features).float().unflatten(1, (4, _PIXELS))
        lamps = F.softplus(votes[:, :3] - math.log(_PIXELS))  # it starts as a uniform light of about 1
        lamps = confidence_weighted_average(lamps, F.softplus(votes[:, 3:]))
        return (lamps / self.lamp_per_radiance).unflatten(2, _MAP)


class LightEmbedding(nn.Module):
    """(B, 3, 16, 32) → (B, width).

    A rig's lights fall in few of the map's pixels. A blur on the sphere lets the others' weights train too.
    """

    smoothing: Tensor  # (512, 512)

    def __init__(self, hidden: int, width: int, blur: float) -> None:
        super().__init__()
        directions = envmap_directions(*_MAP).flatten(0, 1)
        nearness = ((directions @ directions.T - 1) / math.radians(blur) ** 2).exp()
        lamps = _lamp_per_radiance()
        # A light of intensity 1 makes features of one length, wherever it stands.
        smoothing = 8 * lamps[:, None] * F.normalize(nearness * lamps.sqrt(), dim=1)
        self.register_buffer("smoothing", smoothing, persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(3 * _PIXELS, hidden), nn.PReLU(hidden), nn.Linear(hidden, width), nn.PReLU(width)
        )

    def forward(self, envmap: Tensor) -> Tensor:
        return self.layers((envmap.flatten(2) @ self.smoothing).flatten(1))

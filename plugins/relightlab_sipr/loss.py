"""The loss on the predicted environment map."""

from torch import Tensor

from relightlab import Loss
from relightlab.nn import constant, masked_mean
from relightlab.physics import solid_angles
from relightlab_papers import SUN_2019


class EnvmapLogL2(Loss):
    """The mean over the sphere of (log(1 + prediction) − log(1 + target))², for environment maps."""

    name = "envmap_log_l2"
    paper = SUN_2019

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        error = (prediction.clamp(min=0).log1p() - target.clamp(min=0).log1p()).square()
        rows = tuple(solid_angles(*error.shape[2:])[:, 0].tolist())
        area = constant(rows, error)[:, None].expand(1, 1, *error.shape[2:])
        return masked_mean(error, area if mask is None else area * mask)

"""Losses that compare pixel with pixel."""

from torch import Tensor

from relightlab import Loss
from relightlab.nn import masked_mean
from relightlab.physics import angular_error


class L1(Loss):
    """Mean absolute difference."""

    name = "l1"

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        return masked_mean((prediction - target).abs(), mask)


class L2(Loss):
    """Mean squared difference."""

    name = "l2"

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        return masked_mean((prediction - target).square(), mask)


class Psnr(Loss):
    """Peak signal-to-noise ratio in dB, at most 100. The peak is the layer's range."""

    name = "psnr"
    higher_is_better = True

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        error = masked_mean((self.spec.to_unit(prediction) - self.spec.to_unit(target)).square(), mask)
        return -10 * error.clamp(min=1e-10).log10()


class AngularError(Loss):
    """Mean angle between normals, in degrees."""

    name = "angular_error"

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        return masked_mean(angular_error(prediction, target), mask)


class SiMse(Loss):
    """Scale-invariant MSE: that of the prediction times the one factor which brings it nearest to the target."""

    name = "si_mse"

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        power = masked_mean(prediction.square(), mask).clamp(min=1e-12)
        scale = masked_mean(prediction * target, mask) / power
        return masked_mean((prediction * scale.view(-1, *[1] * (target.dim() - 1)) - target).square(), mask)


class SiMseNewPose(SiMse):
    """Si-MSE where the target is the same light's frame from another camera."""

    name = "si_mse_new_pose"
    new_view = True

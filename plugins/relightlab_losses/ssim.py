"""Structural dissimilarity, (1 − SSIM) / 2, at one scale (Wang et al. 2004) and at five (Wang et al. 2003).

A score without a mask is pytorch-msssim's. That library gives no map, so masks and training use the maps here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pytorch_msssim
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Inputs, Loss, RelightError
from relightlab.nn import constant, filter_full, filter_valid, gaussian_window, masked_mean, planes_last
from relightlab_papers import WANG_2003, WANG_2004

_WINDOW, _SIGMA = 11, 1.5
_C1, _C2 = 0.01**2, 0.03**2
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_FLOOR = 1e-4


def ssim_maps(x: Tensor, y: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """The luminance and the contrast-structure terms wherever the window fits.  (B, C, H, W) with range 1."""
    x, y, taps = planes_last(x), planes_last(y), gaussian_window(window, _SIGMA)
    mean_x, mean_y = filter_valid(x, taps), filter_valid(y, taps)
    squares, gap = mean_x.square() + mean_y.square(), (mean_x - mean_y).square()
    # 2·cov = var x + var y − var(x − y), which needs one filter fewer and is exact for x = y.
    variances = filter_valid(x.square() + y.square(), taps) - squares
    difference = filter_valid((x - y).square(), taps) - gap
    return 1 - gap / (squares + _C1), 1 - difference / (variances + _C2)


class _Ssim(torch.autograd.Function):
    """The product of `ssim_maps`, with its gradient for x in closed form, which takes half the passes of autograd."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        x, y = planes_last(x), planes_last(y)
        taps, error = gaussian_window(_WINDOW, _SIGMA), x - y
        mean_x, mean_y = filter_valid(x, taps), filter_valid(y, taps)
        squares, offset = mean_x.square().addcmul_(mean_y, mean_y), mean_y.neg_().add_(mean_x)
        variances = filter_valid(x.square().addcmul_(y, y), taps).sub_(squares).add_(_C2)
        gap = offset.square()
        structure_error = filter_valid(error.square(), taps).sub_(gap).div_(variances)
        luminance_error = gap.div_(squares.add_(_C1))
        ctx.save_for_backward(x, error, mean_x, offset, squares, variances, luminance_error, structure_error)
        return (1 - luminance_error).mul_(1 - structure_error).contiguous()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        x, error, mean_x, offset, squares, variances, luminance_error, structure_error = ctx.saved_tensors
        twice = 2 * planes_last(grad_output)
        # Twice the derivatives by the filtered (x − y)² and x² + y², and the derivative by the filtered x.
        by_error = (luminance_error - 1).mul_(twice).div_(variances)
        by_energy = (by_error * structure_error).neg_()
        by_gap = (structure_error - 1).mul_(twice).div_(squares)
        by_mean = (by_gap - by_error).mul_(offset)
        by_mean.addcmul_(by_gap.mul_(luminance_error).add_(by_energy), mean_x, value=-1)
        spread = partial(filter_full, window=gaussian_window(_WINDOW, _SIGMA))
        gradient = spread(by_mean).addcmul_(spread(by_error), error).addcmul_(spread(by_energy), x)
        return gradient.contiguous(), None


def _library_score(similarity: Callable[..., Tensor], x: Tensor, y: Tensor, window: int) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return (1 - similarity(x.float(), y.float(), data_range=1, size_average=False, win_size=window)) / 2


def _crop_mask(mask: Tensor | None, window: int) -> Tensor | None:
    edge = window // 2
    return None if mask is None else mask[..., edge:-edge, edge:-edge]


class Dssim(Loss):
    """(1 − SSIM) / 2 with an 11 px Gaussian window, its map averaged under the mask."""

    name = "dssim"
    paper = WANG_2004
    blind_edge = 4

    def build(self, inputs: Inputs) -> None:
        if not self.spec.is_picture:
            raise RelightError(
                f"{self.name} compares images, and `{self.config.layer}` is none. Use l1 or l2."
            )

    def protocol(self, height: int, width: int) -> dict[str, Any]:
        return {"window": _WINDOW, "sigma": _SIGMA}

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        x, y = self.spec.to_unit(prediction), self.spec.to_unit(target)
        if mask is None and not self.training:
            return _library_score(pytorch_msssim.ssim, x, y, _WINDOW)
        similarity = (
            torch.mul(*ssim_maps(x, y, _WINDOW)) if y.requires_grad else _Ssim.apply(x.float(), y.float())
        )
        return masked_mean(1 - similarity, _crop_mask(mask, _WINDOW)) / 2


class MsDssim(Dssim):
    """(1 − MS-SSIM) / 2. The window is the largest, up to 11 px, that fits the coarsest scale."""

    name = "ms_dssim"
    paper = WANG_2003

    def protocol(self, height: int, width: int) -> dict[str, Any]:
        side = min(height, width)
        scales = max(n for n in range(1, len(_SCALE_WEIGHTS) + 1) if n == 1 or side > 2**n)
        coarsest = -(-side // 2 ** (scales - 1))
        return {"window": min(_WINDOW, coarsest - 1 + coarsest % 2), "sigma": _SIGMA, "scales": scales}

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        settings = self.protocol(*prediction.shape[-2:])
        window, weights = settings["window"], constant(_SCALE_WEIGHTS[: settings["scales"]], prediction)
        x, y = self.spec.to_unit(prediction), self.spec.to_unit(target)
        # The library refuses 32 px and less. It pads an odd side with black, where ours averages what is there.
        if mask is None and not self.training and all(side > 32 and side % 16 == 0 for side in x.shape[2:]):
            return _library_score(pytorch_msssim.ms_ssim, x, y, window)
        terms = []
        for scale in range(len(weights)):
            if scale:
                x, y = (F.avg_pool2d(picture, 2, ceil_mode=True) for picture in (x, y))
                mask = None if mask is None else F.avg_pool2d(mask, 2, ceil_mode=True)
            light, structure = ssim_maps(x, y, window)
            loss = 1 - (light * structure if scale == len(weights) - 1 else structure)
            terms.append(
                1 - torch.stack([masked_mean(c, _crop_mask(mask, window)) for c in loss.split(1, dim=1)], 1)
            )
        similarity = torch.stack(terms, dim=-1)  # (B, C, scales)
        weights = weights * sum(_SCALE_WEIGHTS) / weights.sum()
        value = similarity.clamp(min=_FLOOR).pow(weights).prod(-1) * (similarity > 0).all(-1)
        # An anticorrelated scale makes the product 0 and flat. This adds a slope towards 0, and no value.
        slope = similarity.clamp(max=0).sum(-1)
        return (1 - (value + slope - slope.detach()).mean(1)) / 2

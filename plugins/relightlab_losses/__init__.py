"""Losses and metrics."""

from relightlab import hookimpl
from relightlab_losses.cycle import Cycle
from relightlab_losses.gan import PatchGan
from relightlab_losses.perceptual import Lpips, VggFeatures
from relightlab_losses.pixel import L1, L2, AngularError, Psnr, SiMse, SiMseNewPose
from relightlab_losses.ssim import Dssim, MsDssim


@hookimpl
def relightlab_components() -> list[type]:
    return [
        L1,
        L2,
        Psnr,
        SiMse,
        SiMseNewPose,
        AngularError,
        Dssim,
        MsDssim,
        Lpips,
        VggFeatures,
        PatchGan,
        Cycle,
    ]
